"""One design, and its ranked plans, as plain text within 80 columns."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from explorer.analysis.describe import describe
from explorer.scoring.plans import Plans
from explorer.space.columns import COLUMNS
from explorer.space.schema import PLAN_KNOBS
from explorer.views import format as fmt

WIDTH = 80

_PLAN_COLUMNS = {
    "training": {
        "tp": "tp", "cp": "cp", "pp": "pp", "vpp": "vpp", "ep": "ep", "dp": "dp", "micro_batch": "mb",
        "zero_stage": "ZeRO", "recompute": "recomp", "offload": "offld", "gpus_used": "GPUs", "memory_gb": "GB",
        "mfu": "MFU", "days_to_train": "days",
    },
    "serving": {
        "tp": "tp", "pp": "pp", "ep": "ep", "attention_dp": "att dp", "dp": "dp", "concurrency": "conc",
        "disaggregated": "split", "memory_gb": "GB", "ttft_ms": "TTFT ms", "tpot_ms": "TPOT ms",
        "output_tokens_per_s": "tokens/s",
    },
}  # fmt: skip
_SHORT = {"selective": "sel", "optimizer": "opt", "activations": "act", "weights": "wts", "none": "-"}
_NOTES = {
    "training": "The model assumes the software profile above; plain settings are slower than tuned ones.",
    "serving": "Latencies are means at steady load.",
}


def _wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, cells)) for cells in zip(header, *rows, strict=True)]
    gap = "  " if sum(widths) + 2 * (len(widths) - 1) <= WIDTH else " "
    return [gap.join(map(str.rjust, row, widths)) for row in (header, *rows)]


def examples_text(questions: Mapping[str, str]) -> str:
    width = max(map(len, questions)) + 2
    return "\n".join(
        textwrap.fill(name.ljust(width) + question, WIDTH, subsequent_indent=" " * width)
        for name, question in questions.items()
    )


def _figure_lines(row: Mapping[str, Any]) -> list[str]:
    """By group. A part that is zero is left out."""
    lines, group = [], ""
    for name, column in COLUMNS.items():
        is_part = name.startswith(("time_", "capex_")) and name != "capex_usd"
        if column.group == "Verdict" or row[name] is None or (is_part and abs(row[name]) < 1e-6):
            continue
        if column.group != group:
            group = column.group
            lines += ["", f"{group:32}{'':20}{'' if lines else 'P10-P90'}".rstrip()]
        value = fmt.value(name, row[name], with_unit=True)
        lines.append(f"  {name:30}{value:>18}  {fmt.interval(name, row)}".rstrip())
    return lines


def design_text(row: Mapping[str, Any], kind: str) -> str:
    verdict = "Feasible." if row["feasible"] else f"Not feasible: {row['reason']}."
    lines = [_wrapped(f"{describe(row)} [{row['design_id']}, {row['maturity']}]"), _wrapped(verdict)]
    if row["bottleneck"] is None:
        return "\n".join(lines)
    plan = ", ".join(f"{knob}={fmt.value(knob, row[knob])}" for knob in PLAN_KNOBS if row[knob] is not None)
    lines += [_wrapped(f"Plan: {plan}"), f"Bottleneck: {row['bottleneck']}. Evidence: {row['evidence']}."]
    return "\n".join([*lines, *_figure_lines(row), "", _wrapped(_NOTES[kind])])


def plans_text(design: Mapping[str, Any], ranked: Plans, kind: str) -> str:
    lines = [_wrapped(describe(design)), ""]
    if ranked.plans:
        columns = _PLAN_COLUMNS[kind]
        cells = [[fmt.value(name, plan.get(name)) for name in ("rank", *columns)] for plan in ranked.plans]
        lines += _table(["#", *columns.values()], [[_SHORT.get(cell, cell) for cell in row] for row in cells])
    else:
        lines.append(_wrapped(f"No plan: {ranked.reason}."))
    if ranked.rejected:
        lines += ["", "Rejected", *(f"{count:>9,}  {reason}" for reason, count in ranked.rejected.items())]
    return "\n".join(lines)
