"""One design, and its ranked plans, as plain text within 80 columns."""

from collections.abc import Mapping, Sequence
from typing import Any

from explorer.scoring.plans import Plans
from explorer.words import format as fmt
from explorer.words.describe import describe
from explorer.words.prose import WIDTH, aligned, wrapped
from explorer.workloads.base import Workload
from explorer.workloads.kinds import COLUMNS, PLAN_KNOBS

_SHORT = {"selective": "sel", "optimizer": "opt", "activations": "act", "weights": "wts", "none": "-"}


def examples_text(questions: Mapping[str, str]) -> str:
    width = max(map(len, questions)) + 2
    return "\n".join(wrapped(question, name.ljust(width)) for name, question in questions.items())


def _figure_lines(row: Mapping[str, Any]) -> list[str]:
    """By group. A part that is zero is left out."""
    lines: list[str] = []
    group = ""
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


def design_text(row: Mapping[str, Any], workload: Workload[Any], notes: Sequence[str] = ()) -> str:
    verdict = "Feasible." if row["feasible"] else f"Not feasible: {row['reason']}."
    said = [f"{describe(row)} [{row['design_id']}, {row['maturity']}]", verdict]
    if row["maturity_reason"]:
        said.append(f"Cannot be bought today: {row['maturity_reason']}.")
    said += notes
    figures = []
    if row["bottleneck"] is not None:
        plan = (f"{knob}={fmt.value(knob, row[knob])}" for knob in PLAN_KNOBS if row[knob] is not None)
        said += [f"Plan: {', '.join(plan)}", f"Bottleneck: {row['bottleneck']}. Evidence: {row['evidence']}."]
        figures = [*_figure_lines(row), "", wrapped(workload.caveat)]
    return "\n".join([*(wrapped(text, indent="  ") for text in said), *figures])


def plans_text(design: Mapping[str, Any], ranked: Plans, workload: Workload[Any]) -> str:
    lines = [wrapped(describe(design)), ""]
    if ranked.plans:
        # Precision and software are never solved, so they differ only where the file lists several.
        best, chosen = ranked.plans[0], ("precision", "software")
        alike = [name for name in chosen if all(plan[name] == best[name] for plan in ranked.plans)]
        if alike:
            lines.insert(1, wrapped(", ".join(f"{name}={best[name]}" for name in alike)))
        columns = {name: name for name in chosen if name not in alike}
        columns |= {one.split(":")[0]: one.split(":")[-1] for one in workload.plan_headings}
        cells = [[fmt.value(name, plan.get(name)) for name in ("rank", *columns)] for plan in ranked.plans]
        rows = [["#", *columns.values()], *([_SHORT.get(cell, cell) for cell in row] for row in cells)]
        roomy = aligned(rows)
        lines += roomy if len(roomy[0]) <= WIDTH else aligned(rows, gap=" ")
    else:
        lines.append(wrapped(f"No plan: {ranked.reason}."))
    if ranked.rejected:
        lines += ["", "Rejected", *(f"{count:>9,}  {reason}" for reason, count in ranked.rejected.items())]
    return "\n".join(lines)
