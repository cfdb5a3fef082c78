"""Two designs under the same draws: only what differs, and how surely."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from explorer.analysis.current import CHANGED, current
from explorer.analysis.drivers import more_gpu_hours, most_moved
from explorer.analysis.subject import (
    NEGLIGIBLE,
    Named,
    Row,
    cost_sign,
    drawn_values,
    headline_columns,
    named,
    plain_objectives,
    relative_change,
    runs,
)
from explorer.runs.run import Run
from explorer.schema.batch import Vector
from explorer.schema.columns import Column
from explorer.space.space import Space
from explorer.wording import listed, percent, relative, span
from explorer.words import format as fmt
from explorer.workloads.kinds import COLUMNS, KNOBS, column_named, split_prefix

CLEAR_SHARE = 0.75  # a design that wins fewer of the draws cannot be told from the other

_WHOLES = {"time": "step_time_s", "tpot": "tpot_ms"}
_RESTATE_SPEED = ("step_time_s", "tokens_per_s", "mfu", "goodput", "mean_gpus")


class Difference(TypedDict):
    name: str
    a: Any
    b: Any


class Paired(TypedDict):
    column: str
    unit: str
    objective: bool
    winner: str | None  # "A" or "B"; None where they cannot be told apart
    p_a_better: float
    p_b_better: float
    difference_p10: float  # B less A, over all draws
    difference_p50: float
    difference_p90: float
    sentence: str  # its range is the P10 to P90 of the margin, over the draws that the leader wins


class Comparison(TypedDict):
    a: Named
    b: Named
    draws: int
    knobs: list[Difference]
    figures: list[Difference]  # at nominal figures; empty, as `paired` is, where either cannot run
    paired: list[Paired]
    more_gpu_hours: dict[str, float]  # by workload of a mix: what its work takes on B beyond A, relative
    verdict: str


def compare(run: Run, a: str, b: str) -> Comparison:
    space, (rows, changed) = run.space, current(run, [run.row(a), run.row(b)])
    both_run = all(map(runs, rows))
    paired = _paired(run, rows) if both_run else []
    knobs = ["option", *(name for name, knob in KNOBS.items() if both_run or knob.section == "cluster")]
    figures = ["bottleneck", "evidence", *(name for name, one in COLUMNS.items() if one.group != "Verdict")]
    for name, one in space.workload.prefixed.items() if both_run else ():
        (figures if isinstance(one, Column) else knobs).append(name)
    more = more_gpu_hours(space.workload, rows[1], rows[0]) if both_run else {}
    return Comparison(
        a=named(space, rows[0]),
        b=named(space, rows[1]),
        draws=run.draws,
        knobs=list(_differences(rows, knobs, least=0)),
        figures=list(_differences(rows, figures, least=NEGLIGIBLE)) if both_run else [],
        paired=paired,
        more_gpu_hours=more,
        verdict=" ".join([*_verdict(rows, paired), *_who_gains(more, rows[0]), *[CHANGED] * changed]),
    )


def _differences(rows: Sequence[Row], names: Sequence[str], least: float) -> Iterator[Difference]:
    for name in names:
        a, b = (row[name] for row in rows)
        if a == b or (isinstance(a, float) and isinstance(b, float) and abs(relative_change(b, a)) < least):
            continue
        # A part is judged against its whole, or two that are next to nothing would differ greatly.
        own = split_prefix(name)[1]
        whole = _WHOLES.get(own.partition("_")[0])
        if whole and abs(a - b) < least * rows[0][name.removesuffix(own) + whole]:
            continue
        yield Difference(name=name, a=a, b=b)


def _paired(run: Run, rows: Sequence[Row]) -> list[Paired]:
    space, objectives = run.space, plain_objectives(run.space)
    columns = [
        name
        for name in headline_columns(space)
        if name in objectives or split_prefix(name)[1] not in _RESTATE_SPEED
    ]
    scorer = run.scorer
    drawn = drawn_values(scorer, scorer.stored(rows), scorer.drawn(run.draws, run.seed), columns, run.draws)
    return [pair(space, name, *drawn[name]) for name in columns]


def pair(space: Space, column: str, a: Vector, b: Vector) -> Paired:
    """From each design's value in each draw."""
    unit, sign = fmt.unit(column), cost_sign(space, column)
    size = np.maximum(np.abs(a), np.abs(b))
    leads = {"A": sign * (b - a), "B": sign * (a - b)}
    margins = {name: lead[lead > 1e-12 * size] for name, lead in leads.items()}
    shares = {name: len(margin) / len(a) for name, margin in margins.items()}
    leader = max(shares, key=shares.__getitem__)
    sentence, winner = f"They are equal on {column} in every draw.", None
    if shares[leader]:
        wins = f"has {'lower' if sign > 0 else 'higher'} {column}"
        least, most = np.quantile(margins[leader], [0.1, 0.9]).tolist()
        if sign > 0 and (declared := column_named(column)) and declared.wins and not declared.more_is_better:
            wins = declared.wins + (f" ({owner})" if (owner := split_prefix(column)[0]) else "")
        by = (
            f"{100 * least:.2g} to {100 * most:.2g} points"
            if fmt.is_share(column)
            else span(least, most, unit)
        )
        sentence = f"{leader} {wins} in {percent(shares[leader])} of draws, by {by}"
        if np.quantile(np.abs(a - b), 0.9) < NEGLIGIBLE * np.median(size):
            sentence += f": under {NEGLIGIBLE:.1%}, which is too little to tell them apart."
        elif shares[leader] < CLEAR_SHARE:
            sentence += ": too seldom to tell them apart."
        else:
            sentence, winner = sentence + ".", leader
    low, middle, high = np.quantile(b - a, [0.1, 0.5, 0.9]).tolist()
    return Paired(
        column=column,
        unit=unit,
        objective=column in plain_objectives(space),
        winner=winner,
        p_a_better=shares["A"],
        p_b_better=shares["B"],
        difference_p10=low,
        difference_p50=middle,
        difference_p90=high,
        sentence=sentence,
    )


def _who_gains(more: Mapping[str, float], a: Row) -> Iterator[str]:
    if len(more) > 1 and (chief := most_moved(more, a)):
        each = [f"{name} {relative(share, signed=True)}" for name, share in more.items()]
        yield f"The difference matters most to {chief}. GPU-hours on B against A: {listed(each)}."


def _verdict(rows: Sequence[Row], paired: Sequence[Paired]) -> Iterator[str]:
    if rows[0]["design_id"] == rows[1]["design_id"]:
        yield "A and B are the same design."
        return
    won = {
        name: [p["column"] for p in paired if p["objective"] and p["winner"] == name]
        for name in ("A", "B", None)
    }
    if won["A"] and won["B"]:
        yield f"It is a trade: A wins on {listed(won['A'])}, and B on {listed(won['B'])}."
    elif winner := "A" if won["A"] else "B" if won["B"] else None:
        yield f"{winner} wins on {listed(won[winner])}."
    if won[None]:
        yield f"They cannot be told apart on {listed(won[None], 'or')}."
    for name, row in zip("AB", rows, strict=True):
        if not row["feasible"]:
            yield f"{name} {'breaks a limit' if runs(row) else 'cannot run, and has no figures'}."
