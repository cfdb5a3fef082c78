"""One design, and its ranked plans, as plain text within 80 columns."""

from collections.abc import Mapping, Sequence
from typing import Any

from explorer.schema.columns import Column
from explorer.scoring.plans import Plans
from explorer.words import format as fmt
from explorer.words.describe import describe, plan_lines
from explorer.words.prose import WIDTH, aligned, wrapped
from explorer.workloads.base import Work, Workload
from explorer.workloads.kinds import COLUMNS, PLAN_KNOBS, split_prefix

_SHORT = {"selective": "sel", "optimizer": "opt", "activations": "act", "weights": "wts", "none": "-"}


def examples_text(questions: Mapping[str, str]) -> str:
    width = max(map(len, questions)) + 2
    return "\n".join(wrapped(question, name.ljust(width)) for name, question in questions.items())


def _figure_lines(row: Mapping[str, Any], workload: Work) -> list[str]:
    """By group, and then by workload. A part that is zero is left out."""
    lines: list[str] = []
    group = ""
    for name, column in {**COLUMNS, **workload.prefixed}.items():
        owner, own = split_prefix(name)
        is_part = own.startswith(("time_", "capex_")) and name != "capex_usd"
        if not isinstance(column, Column) or column.group == "Verdict" or row[name] is None:
            continue
        if is_part and abs(row[name]) < 1e-6:
            continue
        if (heading := f"{owner}_*" if owner else column.group) != group:
            group = heading
            lines += ["", f"{group:32}{'':20}{'' if lines else 'P10-P90'}".rstrip()]
        value = fmt.value(name, row[name], with_unit=True)
        lines.append(f"  {own:30}{value:>18}  {fmt.interval(name, row)}".rstrip())
    return lines


def design_text(row: Mapping[str, Any], workload: Work, notes: Sequence[str] = ()) -> str:
    verdict = "Feasible." if row["feasible"] else f"Not feasible: {row['reason']}."
    said = [f"{describe(row)} [{row['design_id']}, {row['maturity']}]", verdict]
    if row["maturity_reason"]:
        said.append(f"Cannot be bought today: {row['maturity_reason']}.")
    said += notes
    figures = []
    if row["bottleneck"] is not None:
        knobs = [name for name in workload.prefixed or PLAN_KNOBS if split_prefix(name)[1] in PLAN_KNOBS]
        plans = plan_lines({knob: row[knob] for knob in knobs if row[knob] is not None}, fmt.value)
        said += [*plans, f"Bottleneck: {row['bottleneck']}. Evidence: {row['evidence']}."]
        figures = [*_figure_lines(row, workload), "", wrapped(workload.caveat)]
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
