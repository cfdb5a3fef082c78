"""A departure from the reference design must earn its place: those that do not are undone."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from explorer.analysis.advice.bench import Bench
from explorer.analysis.advice.rule import MATURITIES, costs_of_row, doubt, is_money
from explorer.analysis.choices import Choices, choices_of, design_from, option_knobs
from explorer.analysis.gaps import relative_gaps
from explorer.analysis.subject import Row
from explorer.cluster.departures import KNOBS
from explorer.runs.run import Run
from explorer.schema.designs import Design
from explorer.space.space import Space
from explorer.words.format import is_wait

SLIGHT_WAIT_H = 0.25  # a replay cannot tell such a difference from chance
FEW = 4  # departures; with more, single steps come first


class Start(NamedTuple):
    row: Row
    as_sure: bool = False  # its odds must not fall below the confidence
    kept: Collection[str] = ()  # departures that stay whatever they earn


def open_knobs(space: Space, choices: Choices) -> list[str]:
    """The cluster knobs that the search chose, and not the file or an option."""
    own = option_knobs(space, choices)
    return [knob for knob in KNOBS[2:] if knob in space.axes and knob not in own]


def open_departures(run: Run, row: Row, choices: Choices) -> dict[str, Any]:
    """Each with the reference value."""
    found = run.scorer.references.departures([row[knob] for knob in KNOBS])
    knobs = open_knobs(run.space, choices)
    own = {knob: found[knob] for knob in knobs if knob in found}
    if own.keys() == found.keys():
        return own
    # A departure can go by another name than the knob that made it: `drives = 0` is `local_storage = none`.
    now = design_from(run.space, choices)
    plain = {knob: design_from(run.space, choices | {knob: None})[knob] for knob in knobs if knob not in own}
    return own | {knob: value for knob, value in plain.items() if value != now[knob]}


def _offered(values: Sequence[Any], wanted: Any, now: Any) -> Any:
    """What the file offers of the reference value: itself, or the nearest number, or else no change."""
    if None in values or wanted in values:
        return None if None in values else wanted
    if not wanted or isinstance(wanted, str | bool):
        return now
    return min(reversed(values), key=lambda value: round(abs(math.log((value or 1e-30) / wanted)), 9))


def keeping(space: Space, choices: Choices, kept: Collection[str], *, offered: bool = True) -> Design:
    """With just these departures; and where only what is `offered` will do, as few others as can be."""
    plain = {knob: None for knob in open_knobs(space, choices) if knob not in kept}
    ideal = design_from(space, choices | plain)
    if not offered:
        return ideal
    return design_from(space, choices | {k: _offered(space.axes[k], ideal[k], choices[k]) for k in plain})


def _steps(run: Run, start: Start) -> list[Design]:
    """The design with each departure undone alone; and as some only pay together, all, or all but one."""
    choices = choices_of(run.space, start.row)
    own = [knob for knob in open_departures(run, start.row, choices) if knob not in start.kept]
    left = [{*own} - {knob} for knob in own]
    left += [set(), *({knob} for knob in own)] if 1 < len(own) <= FEW else []
    return [keeping(run.space, choices, {*some, *start.kept}) for some in left]


def _price(space: Space, start: Start, row: Row) -> float:
    """The most that a step loses on any objective; infinite if it may not be taken."""
    was = start.row
    later = MATURITIES.index(row["maturity"]) > MATURITIES.index(was["maturity"])
    if later or (start.as_sure and doubt(space, row) > doubt(space, was)):
        return math.inf
    gaps = relative_gaps(costs_of_row(space, row), costs_of_row(space, was))
    if space.existing_gpus and row["purchase_usd"] <= was["purchase_usd"]:  # what is owned is paid for
        gaps = gaps * [not is_money(name) for name in space.objectives]
    gaps = gaps * [
        not is_wait(name) or abs(row[name] - was[name]) >= SLIGHT_WAIT_H for name in space.objectives
    ]
    loss = float(gaps.max())
    return loss if loss < space.advice.margin or loss <= 0 else math.inf


def undone(bench: Bench, starts: Sequence[Start]) -> list[Row]:
    """Each design with its departures undone, the cheapest first, while one costs less than the margin."""
    now, seen = list(starts), [{start.row["design_id"]} for start in starts]
    live = list(range(len(now)))
    while live:
        steps = [(at, one) for at in live for one in _steps(bench.run, now[at])]
        steps = [(at, one) for at, one in steps if one["design_id"] not in seen[at]]
        cheapest: dict[int, tuple[float, Row]] = {}
        for (at, _), row in zip(steps, bench.rows([one for _, one in steps]), strict=True):
            if row and (price := _price(bench.space, now[at], row)) < cheapest.get(at, (math.inf,))[0]:
                cheapest[at] = price, row
        for at, (_, row) in cheapest.items():
            now[at] = now[at]._replace(row=row)
            seen[at].add(row["design_id"])
        live = list(cheapest)
    return [start.row for start in now]
