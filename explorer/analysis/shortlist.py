"""From a front of any size to about ten designs that differ materially."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from explorer.analysis.gaps import relative_gaps
from explorer.analysis.subject import money_column
from explorer.analysis.subsets import best_first, costs, eligible, front_of, outline, whole_rows
from explorer.runs.run import Run
from explorer.schema.columns import split_quantile
from explorer.scoring.pareto import Costs, non_dominated
from explorer.space.space import Space
from explorer.words.describe import describe
from explorer.workloads.kinds import column_named, more_is_better

SIZE = 10
ENOUGH = 7  # past this many, a poor bargain is not listed just to fill the list
MATERIAL = 0.05  # designs of one kind differ materially once an objective is this share apart
SLIVER = 0.3  # how much of a gain elsewhere makes up for a loss, in telling a poor bargain
WORST_BARGAIN = 5  # a gain under the margin is not worth a loss of this many margins
KNEE = "knee"
RECOMMENDED = "recommended"

_KIND = ("option", "accelerator", "scale_up", "scale_out")
_TIME_UNITS = ("days", "s", "ms", "tokens/s")

Row = dict[str, Any]


class Extreme(NamedTuple):
    column: str
    sense: str


def extremes(space: Space) -> dict[str, Extreme]:
    """What each mark is the best of. `cheapest` and `fastest` go by an objective where there is one."""
    wanted = [Extreme(*objective) for objective in space.objectives.items()]
    money = [one for one in wanted if _unit(one.column).startswith("USD") and one.sense == "minimize"]
    money.sort(key=lambda one: split_quantile(one.column)[0] not in ("capex_usd", "purchase_usd"))
    speed = [one for one in wanted if _unit(one.column) in _TIME_UNITS]
    usual = space.workload.speed
    money.append(Extreme(money_column(space), "minimize"))
    speed.append(Extreme(usual, "maximize" if more_is_better(usual) else "minimize"))
    marks = {"cheapest": money[0], "fastest": speed[0]}
    others = [one for one in wanted if one not in marks.values()]
    return marks | {f"{'least' if one.sense == 'minimize' else 'most'} {one.column}": one for one in others}


def _unit(column: str) -> str:
    declared = column_named(column)
    return declared.unit if declared else ""


def spread_of(run: Run, *, where: str | None = None, today: bool = False) -> list[Row]:
    """About ten designs of a front, its ends and its knee first.

    A single objective has a single best design, so there the runners-up of other kinds follow it.
    """
    space, front = run.space, _worthwhile(run, where, today=today)
    if front.is_empty():
        return []
    if len(space.objectives) == 1:
        best = front.row(0, named=True)
        return [best, *runners_up(run, [best], where=where, today=today)]
    first = [*marks_of(front, space), *(_also_overall(run, front, where) if today else ())]
    return [front.row(at, named=True) for at in _spread(front, space, first)]


def _worthwhile(run: Run, where: str | None, *, today: bool) -> pl.DataFrame:
    front = best_first(front_of(run, where=where, today=today), run.space.objectives)
    on_sale = (front["maturity"] == "shipping").to_numpy()
    return front.filter(~_slivers(costs(front, run.space.objectives), on_sale, run.space.advice.margin))


def _slivers(values: Costs, on_sale: NDArray[np.bool_], margin: float) -> NDArray[np.bool_]:
    """The designs that gain less than the margin on one that stays, and lose far more.

    >>> _slivers(np.array([[100.0, 50.0], [161.0, 49.3]]), np.array([True, True]), 0.02).tolist()
    [False, True]
    """
    poor = np.zeros(len(values), bool)
    for at in np.argsort(_logs(values).sum(axis=1), kind="stable") if margin and len(values) else ():
        if not poor[at]:
            loss = relative_gaps(values, values[at])
            beaten = (loss.min(axis=1) > -margin) & (loss.max(axis=1) > WORST_BARGAIN * margin)
            poor |= beaten & (on_sale[at] | ~on_sale)
    return poor


def distinct(space: Space, rows: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """The first design, and those others that are neither twins of an earlier one nor poor bargains."""
    frame = pl.DataFrame([{name: row[name] for name in space.objectives} for row in rows])
    values, on_sale = (
        costs(frame, space.objectives),
        np.array([row["maturity"] == "shipping" for row in rows]),
    )
    kinds = np.array([[str(row[knob]) for knob in _KIND] for row in rows])
    # With one objective, the runners-up are listed for all that they lose.
    poor = _slivers(values, on_sale, space.advice.margin * (len(space.objectives) > 1))
    ends, kept = values.argmin(axis=0), [0]
    for at in (np.flatnonzero(~poor[1:]) + 1).tolist():
        gaps = relative_gaps(values[kept], values[at])
        near = abs(gaps).max(axis=1) <= (space.advice.margin if at in ends else MATERIAL)
        beaten = (gaps.max(axis=1) <= 0) & (len(space.objectives) > 1)
        alike = (kinds[kept] == kinds[at]).all(axis=1) & (on_sale[kept] == on_sale[at])
        if not (alike & (near | beaten)).any() and (len(kept) < SIZE or at in ends):
            kept.append(at)
    return [rows[at] for at in kept]


def whole_front(run: Run, *, where: str | None = None, today: bool = False) -> list[Row]:
    """Every row of the same front, with `description` and `marks`."""
    front = best_first(front_of(run, where=where, today=today), run.space.objectives)
    marks = marks_of(front, run.space) if len(front) else {}
    rows = enumerate(front.to_dicts())
    return [described(row, run.space) | {"marks": marks.get(at, [])} for at, row in rows]


def runners_up(
    run: Run, listed: Sequence[Mapping[str, Any]], *, where: str | None = None, today: bool = False
) -> list[Row]:
    """What fills a list up: the best design of each kind that it lacks, other accelerators first."""
    objectives, kind = run.space.objectives, [*_KIND, "gpus"]
    found = outline(run, eligible(run, where=where, today=today), *kind).drop_nulls(list(objectives))
    ranked = best_first(found, objectives).unique(kind, keep="first", maintain_order=True).to_dicts()
    chosen = list(listed)
    for knobs in (_KIND[:2], ("option", "accelerator", "gpus"), kind):
        for row in ranked:
            if len(chosen) < SIZE and all(any(row[knob] != one[knob] for knob in knobs) for one in chosen):
                chosen.append(row)
    ids = [row["design_id"] for row in chosen[len(listed) :]]
    return [described(row, run.space) for row in whole_rows(run, ids).to_dicts()]


def described(row: Row, space: Space) -> Row:
    return {"design_id": row["design_id"], "description": describe(row, space), "marks": []} | row


def marks_of(front: pl.DataFrame, space: Space) -> dict[int, list[str]]:
    """By place in the frame, which is sorted best first."""
    marks: dict[int, list[str]] = {}
    for name, (column, sense) in extremes(space).items():
        place = front[column].arg_min() if sense == "minimize" else front[column].arg_max()
        if place is not None:
            marks.setdefault(place, []).append(name)
    bend = knee(costs(front, space.objectives))
    if bend is not None:
        marks.setdefault(bend, []).append(KNEE)
    return marks


def knee(front: Costs) -> int | None:
    """The best compromise: the least sum of the objectives, each scaled to 0..1, short of the ends.

    >>> knee(np.array([[1.0, 100.0], [2.0, 30.0], [6.0, 20.0], [10.0, 10.0]]))
    1
    """
    scaled = _scaled(front, np.abs(front).max(axis=0) / 2)
    ends = scaled[scaled.argmin(axis=0)]
    inner = ~(scaled[:, None] == ends).all(axis=2).any(axis=1)
    if at_stake(front).sum() < 2 or not inner.any():
        return None
    return int(np.where(inner, scaled.sum(axis=1), np.inf).argmin())


def at_stake(front: Costs) -> NDArray[np.bool_]:
    """The objectives that differ materially from one end of a front to the other."""
    return np.asarray(np.ptp(front, axis=0) > MATERIAL * np.abs(front).max(axis=0))


def _scaled(front: Costs, least_span: Costs | float) -> Costs:
    """From 0 to 1, but for an objective that moves by less than a factor of two, which counts for less."""
    span = np.maximum(np.ptp(front, axis=0), least_span)
    return np.asarray((front - front.min(axis=0)) / np.where(span > 0, span, 1))


def _logs(values: Costs) -> Costs:
    """In proportions where it can be: 30 against 60 days is as far as 150 against 300."""
    signs = np.sign(values)
    one_sign = abs(signs.sum(axis=0)) == len(values)
    return np.where(one_sign, signs * np.log(abs(values).clip(1e-300)), values)


def _also_overall(run: Run, today: pl.DataFrame, where: str | None) -> list[int]:
    """Where today's front has designs of the overall list, so that the two lists differ only as they must."""
    front = _worthwhile(run, where, today=False)
    listed = front["design_id"].gather(_spread(front, run.space, list(marks_of(front, run.space))))
    return today["design_id"].is_in(listed.implode()).arg_true().to_list()


def _spread(front: pl.DataFrame, space: Space, first: Sequence[int]) -> list[int]:
    """These places, then again and again the design least like those chosen, while one differs enough."""
    values = costs(front, space.objectives)
    scaled = _scaled(_logs(values), np.log(2))
    kinds = np.column_stack([front[knob].fill_null("").rank("dense") for knob in _KIND])
    # Of two that fill the same gap, take the one on sale, and not one that pays much for a sliver of gain.
    bargain = non_dominated(scaled + SLIVER * scaled.sum(axis=1, keepdims=True))
    appeal = np.where(front["maturity"] == "shipping", 1, 0.7) * np.where(bargain, 1, 0.3)
    chosen = list(dict.fromkeys(first))[: SIZE + 1]  # eight objectives make eleven marks
    while len(chosen) < SIZE:
        other_kind = kinds[:, None] != kinds[chosen]
        mine, theirs = values[:, None], values[chosen]
        apart = (abs(mine - theirs) > MATERIAL * np.maximum(abs(mine), abs(theirs))).any(axis=2)
        material = (apart | other_kind.any(axis=2)).all(axis=1)
        unseen = other_kind.all(axis=1)  # a value of the knob that the list lacks
        if len(chosen) >= ENOUGH:
            material &= bargain | unseen.any(axis=1)
        if not material.any():
            break
        distance = np.linalg.norm(scaled[:, None] - scaled[chosen], axis=2).min(axis=1) * appeal
        distance += 2.0 * unseen[:, :2].any(axis=1) + 0.1 * unseen[:, 2:].any(axis=1)
        chosen.append(int(np.where(material, distance, -1).argmax()))
    return chosen
