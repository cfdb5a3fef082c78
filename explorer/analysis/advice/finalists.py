"""The best design that is sure enough: of each accelerator or option, and of each answer to the question."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from explorer.analysis.advice.bench import Bench
from explorer.analysis.advice.rule import MATURITIES, Rule, beats, costs_of_row, standing, wins_on_lead
from explorer.analysis.advice.undo import Start, undone
from explorer.analysis.choices import choices_of, design_from, next_sizes, option_knobs
from explorer.analysis.subject import Row
from explorer.analysis.subsets import best_first, costs, outline
from explorer.schema.designs import Design
from explorer.space.space import Space

MOST_KINDS = 6  # beside the best of each vendor
MOST_VALUES = 8  # of a knob that is asked about
HEDGED_AT_ONCE = 4
MOST_HEDGED = 24
SIZES = (3, 3)  # tried below and above a design's own, since a plan suits some sizes better than others

KIND = ("option", "accelerator")
Standing = Callable[[Row], tuple[float, ...]]


class Finalists(NamedTuple):
    kinds: list[Row]  # the best first
    answers: dict[str, list[Row]]  # for each knob that is asked about, the best with each other value


def asked_knobs(space: Space) -> list[str]:
    """Those of `decide`; by default the first that has choices, unless accelerators or options compete."""
    if space.advice.decide or space.axes.keys() & {*KIND}:
        return [knob for knob in space.advice.decide if knob in space.axes and knob not in KIND]
    return [knob for knob in space.axes if knob != "gpus"][:1]


def _ranked(bench: Bench, rule: Rule, among: pl.Expr) -> pl.DataFrame:
    """In the order of `standing`."""
    space, columns = bench.space, (*KIND, "vendor", "gpus", "maturity", "p_within_limits")
    found = outline(bench.run, among, *columns, *asked_knobs(space)).drop_nulls(list(space.objectives))
    found = best_first(found, space.objectives)
    return found.with_columns(
        _wait=pl.col("maturity").replace_strict(MATURITIES, range(len(MATURITIES))),
        _doubt=(space.advice.confidence - 1e-12 - pl.col("p_within_limits")).clip(0),
        _score=pl.Series(rule.score(costs(found, space.objectives))),
    ).sort("_wait", "_doubt", "_score", maintain_order=True)


def _surest(bench: Bench, rank: Standing, groups: Sequence[pl.DataFrame]) -> list[Row]:
    """The best of each group, once those that only lack the odds have been tried with a safer plan."""
    best = bench.stored([group["design_id"][0] for group in groups])
    if not bench.can_hedge:
        return best
    waiting = [
        group.filter(pl.col("_doubt") > 0, pl.col("_wait") == pl.col("_wait").min())
        .sort("_score", maintain_order=True)
        .unique([*KIND, "gpus"], keep="first", maintain_order=True)
        for group in groups
    ]
    for start in range(0, MOST_HEDGED, HEDGED_AT_ONCE):
        # A safer plan scores no better, so a design that is behind a sure one stays so.
        tried = [
            (at, one["design_id"])
            for at, group in enumerate(waiting)
            for one in group.slice(start, HEDGED_AT_ONCE).to_dicts()
            if (one["_wait"], 0, one["_score"]) < rank(best[at])[:3]
        ]
        for (at, _), row in zip(tried, bench.hedged(bench.stored([one for _, one in tried])), strict=True):
            best[at] = min(best[at], row or best[at], key=rank)
    return best


def resized(space: Space, row: Row, down: int, up: int) -> list[Design]:
    """The same design at the next few sizes of the file, either way."""
    own, found = choices_of(space, row), []
    for steps, way in ((down, min), (up, max)) if "gpus" not in option_knobs(space, own) else ():
        choices = own
        for _ in range(steps if "gpus" in space.axes else 0):
            choices = choices | {"gpus": way([choices["gpus"], *next_sizes(space, choices)])}
            found.append(design_from(space, choices))
    return list({one["design_id"]: one for one in found if one["gpus"] != row["gpus"]}.values())


def _settled(
    bench: Bench, rank: Standing, starts: Sequence[Start], sizes: tuple[int, int] = (1, 1)
) -> list[Row]:
    """Undone; and since the search seldom scores such plain designs, moved in size while that gains."""
    rows = undone(bench, starts)
    moving = list(range(len(rows)))
    while moving:
        near, before = [(at, one) for at in moving for one in resized(bench.space, rows[at], *sizes)], [*rows]
        for (at, _), row in zip(near, bench.rows([one for _, one in near]), strict=True):
            rows[at] = min(rows[at], row or rows[at], key=rank)
        moving = [at for at in moving if rows[at] is not before[at]]
    return undone(bench, [start._replace(row=row) for start, row in zip(starts, rows, strict=True)])


def _with_ties_broken(space: Space, rule: Rule, kinds: Sequence[Row]) -> list[Row]:
    """Each gives way to one that is as sure, as good on the goal, and clearly better on the rest."""
    if not kinds:
        return []
    first, rank = kinds[0], partial(standing, space, rule)
    better = [
        row
        for row in kinds[1:]
        if rank(row)[:2] == rank(first)[:2]
        and beats(rule, space.advice.margin, costs_of_row(space, row), costs_of_row(space, first))
    ]
    first = better[0] if better else first
    return [first, *_with_ties_broken(space, rule, [row for row in kinds if row is not first])]


def _held_to_records(space: Space, rule: Rule, kinds: Sequence[Row]) -> list[Row]:
    """A search finds the model's errors, so a lead over all published runs does not win alone."""
    first, rank = kinds[0], partial(standing, space, rule)
    for row in kinds[1:]:
        if rank(row)[:2] == rank(first)[:2] and wins_on_lead(space, rule, first, row):
            first = row
    return [first, *(row for row in kinds if row is not first)]


def finalists(bench: Bench, rule: Rule, among: pl.Expr) -> Finalists:
    ranked, rank = _ranked(bench, rule, among), partial(standing, bench.space, rule)
    groups = ranked.partition_by(*KIND, maintain_order=True)
    bare = sorted(_surest(bench, rank, groups), key=rank)
    vendors = [row["vendor"] for row in bare]
    bare = [row for at, row in enumerate(bare) if at < MOST_KINDS or row["vendor"] not in vendors[:at]]
    kinds = sorted(_settled(bench, rank, [Start(row, as_sure=True) for row in bare], SIZES), key=rank)
    kinds = _held_to_records(bench.space, rule, _with_ties_broken(bench.space, rule, kinds))
    answers = {}
    for knob in asked_knobs(bench.space):
        others = ranked.filter(pl.col(knob).ne_missing(kinds[0][knob]), pl.col(knob).is_not_null())
        rows = _surest(bench, rank, others.partition_by(knob, maintain_order=True)[:MOST_VALUES])
        starts = [Start(row, as_sure=True, kept=(knob,)) for row in rows]
        plain = undone(bench, starts) if knob == "gpus" else _settled(bench, rank, starts)
        # Undoing another knob can void this one.
        rows = [new if new[knob] == old[knob] else old for old, new in zip(rows, plain, strict=True)]
        answers[knob] = sorted(rows, key=rank)
    return Finalists(kinds, answers)
