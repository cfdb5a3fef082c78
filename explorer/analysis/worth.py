"""What each knob is worth: the best front with each of its values."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, product
from typing import Any, TypedDict

import numpy as np

from explorer.analysis.filler import Filler
from explorer.analysis.gaps import least_at_equal, relative_gaps
from explorer.analysis.pool import Pool, spread_out
from explorer.analysis.subject import NEGLIGIBLE, Named, Row, cost_sign, named
from explorer.errors import InputError, suggest
from explorer.runs.run import Run
from explorer.scoring.pareto import Costs
from explorer.space.space import Space
from explorer.wording import listed, relative, setting
from explorer.words.describe import describe, value_name
from explorer.workloads.kinds import KNOBS

EFFORT = 1500
MOST_OF_A_SIZE = 16
SLIGHT = 0.01
MOST_POINTS = 40  # of a front, as reported and as compared against


class Point(Named):
    in_run: bool  # false for a design that was scored only for this comparison
    values: dict[str, float]  # of each objective


class ValueWorth(TypedDict):
    """Gaps are relative, and medians over places along the front. `gpus` has none.

    `worse_by` and `nearest` are against the overall front, whichever value that has at each place.
    """

    value: Any
    on_front: int  # designs of the overall front that have this value
    worse_by: dict[str, float | None]  # on each objective, while no worse on the others; None if it seldom is
    nearest: dict[str, float]  # change in each objective from a front design to the nearest with this value
    change: dict[str, float | None]  # in each objective, against the knob's baseline; empty with no design
    summary: str
    front: list[Point]  # empty where no design with this value is feasible


class KnobWorth(TypedDict):
    knob: str
    no_effect: int  # designs of the overall front to which the knob makes no difference
    baseline: Any  # the value that `change` is from
    baseline_design: str | None  # where the changes come all at once, from this design; else each at no loss
    slight: bool  # no value changes an objective by as much as SLIGHT
    summary: str
    values: list[ValueWorth]


class Worth(TypedDict):
    objectives: dict[str, str]
    front_designs: int  # on the overall front, with the extra designs
    fair: bool  # false where the effort ran out before every value was tried at the same places
    extra_designs: int
    extra_on_front: int  # above zero, the sweep had not found the whole front
    knobs: list[KnobWorth]


def worth(run: Run, knob: str | None = None, effort: int | None = None) -> Worth:
    """For one knob, or all that the run varied. `effort` bounds the extra designs that are scored."""
    effort = EFFORT if effort is None else effort
    if effort < 0:
        raise InputError(f"--effort is {effort}, but must not be negative")
    pool = Pool(run, list(run.space.axes) if knob is None else [_varied(run, knob)])
    if run.meta.get("search", {}).get("exact"):
        anchors, fair = spread_out(pool.front_of(pool.best_rows()), MOST_POINTS), True
    else:
        filler = Filler(pool, effort)
        anchors = filler.fill_in()
        fair = filler.fair
    front = pool.best_rows()
    return Worth(
        objectives=dict(run.space.objectives),
        front_designs=len(front),
        fair=fair,
        extra_designs=len(pool.extra),
        extra_on_front=sum(row["design_id"] in pool.extra for row in front),
        knobs=[_knob_worth(pool, name, front, anchors) for name in pool.knobs],
    )


def _varied(run: Run, knob: str) -> str:
    name, axes = knob.removeprefix("cluster.").removeprefix("plan."), run.space.axes
    if name in axes:
        return name
    if not axes:
        raise InputError(f"{run.path} varied no knob; give {knob!r} a list of values, and sweep again")
    remedy = "give it a list of values and sweep again, or choose from " + ", ".join(axes)
    raise InputError(f"{run.path} did not vary {knob!r}; {remedy if name in KNOBS else suggest(name, axes)}")


def _knob_worth(pool: Pool, knob: str, overall: Sequence[Row], anchors: Sequence[Row]) -> KnobWorth:
    fronts = pool.fronts(knob)
    # A size is a place along the front, and not a rival of the other sizes.
    references = [] if knob == "gpus" else pool.references(fronts, anchors)
    matches = [pool.matches(row, knob) for row in overall]
    if references and not all(matches):
        references = _spanned_by_all(pool, fronts, anchors) or references
    worse_by = _worse_by(pool, fronts, references)
    values = []
    for value, front in fronts.items():
        one = ValueWorth(
            value=KNOBS[knob].open_words[0] if value is None else value,
            on_front=sum(value in match for match in matches),
            worse_by=worse_by.get(value, dict.fromkeys(pool.space.objectives)),
            nearest=_nearest(pool, front, references),
            change={},
            summary="",
            front=[_point(pool, row) for row in spread_out(front, MOST_POINTS)],
        )
        values.append(one)
    no_effect = sum(not match for match in matches)
    result = KnobWorth(
        knob=knob,
        no_effect=no_effect,
        baseline=None,
        baseline_design=None,
        slight=False,
        summary="",
        values=values,
    )
    if references:
        _hold_against_a_baseline(pool, result, list(fronts.values()), references)
    for one in values:
        one["summary"] = _value_summary(pool.space, result, one, len(overall))
    result["summary"] = _knob_summary(pool.space, result, len(overall))
    return result


def _spanned_by_all(pool: Pool, fronts: Mapping[Any, Sequence[Row]], anchors: Sequence[Row]) -> list[Row]:
    """A value's front can end where the knob stops making a difference. Beyond that, it would seem dear."""
    ends = np.min([pool.costs(rows).max(axis=0) for rows in fronts.values() if rows], axis=0)
    best = pool.front_of([row for rows in fronts.values() for row in rows])
    within = relative_gaps(pool.costs(best), ends).max(axis=1) <= SLIGHT
    return (
        pool.closest([row for row, kept in zip(best, within, strict=True) if kept], anchors)
        if any(within)
        else []
    )


def _hold_against_a_baseline(
    pool: Pool, knob: KnobWorth, fronts: Sequence[Sequence[Row]], references: Sequence[Row]
) -> None:
    """The value that is most on the front. Each objective is taken with the rest equal, if all can be."""
    space, found = pool.space, [pair for pair in zip(knob["values"], fronts, strict=True) if pair[1]]
    base, rows = min(
        found,
        key=lambda pair: (
            -pair[0]["on_front"],
            pool.recommended not in [one["design_id"] for one in pair[1]],
        ),
    )
    anchors, signs = pool.closest(rows, references), [cost_sign(space, name) for name in space.objectives]
    targets, changes = pool.costs(anchors), []
    if len(signs) == 1 or (len(signs) == 2 and len(rows) > 1):
        of_the_base = least_at_equal(*_segments(pool, rows), targets)
        for _, front in found:
            least = least_at_equal(*_segments(pool, front), targets)
            changes.append(list(map(_typical, least.T, of_the_base.T)))
    if not changes or any(set(one) == {None} for one in changes):
        anchor = next(
            (one for one in rows if one["design_id"] == pool.recommended), anchors[len(anchors) // 2]
        )
        nearest = pool.costs(
            [anchor if front is rows else pool.closest(front, [anchor])[0] for _, front in found]
        )
        changes = relative_gaps(nearest, pool.costs([anchor])).tolist()
        knob["baseline_design"] = describe(anchor, space)
    for (one, _), gaps in zip(found, changes, strict=True):
        one["change"] = {
            name: gap and sign * gap for name, sign, gap in zip(space.objectives, signs, gaps, strict=True)
        }
    knob["baseline"] = base["value"]
    knob["slight"] = len(found) == len(fronts) and all(map(_is_close, knob["values"]))


def _is_close(one: ValueWorth) -> bool:
    return all(abs(gap or 0) < SLIGHT for gap in one["change"].values())


def _typical(costs: Costs, base: Costs) -> float | None:
    reached = np.isfinite(costs)
    return float(np.median(relative_gaps(costs[reached], base[reached]))) if reached.mean() > 0.5 else None


def _point(pool: Pool, row: Row) -> Point:
    values = {name: row[name] for name in pool.space.objectives}
    return Point(**named(pool.space, row), in_run=row["design_id"] not in pool.extra, values=values)


def _segments(pool: Pool, front: Sequence[Row]) -> tuple[Costs, Costs]:
    """Sizes come in steps. Without those between, a value that is 1% dearer would seem a step slower."""
    pairs = [(place, place) for place in range(len(front))]
    by_size: dict[tuple[str, int], list[int]] = {}
    for place, row in enumerate(front):
        by_size.setdefault((row["accelerator"], row["gpus"]), []).append(place)
    for smaller, larger in pairwise(sorted(by_size)):
        if smaller[0] == larger[0]:
            pairs += product(
                spread_out(by_size[smaller], MOST_OF_A_SIZE), spread_out(by_size[larger], MOST_OF_A_SIZE)
            )
    costs, (starts, ends) = pool.costs(front), np.array(pairs).T
    return costs[starts], costs[ends]


def _worse_by(
    pool: Pool, fronts: Mapping[Any, Sequence[Row]], references: Sequence[Row]
) -> dict[Any, dict[str, float | None]]:
    """With three objectives or more, a design seldom equals all the others, and the gaps would be chance."""
    if not references or len(pool.space.objectives) > 2:
        return {}
    targets = pool.costs(references)
    least = {value: least_at_equal(*_segments(pool, rows), targets) for value, rows in fronts.items() if rows}
    best = np.min(list(least.values()), axis=0)

    return {
        value: dict(zip(pool.space.objectives, map(_typical, costs.T, best.T), strict=True))
        for value, costs in least.items()
    }


def _nearest(pool: Pool, front: Sequence[Row], references: Sequence[Row]) -> dict[str, float]:
    """From the reference that is matched neither best nor worst, so that the pair is a real one."""
    if not front or not references:
        return {}
    gaps = relative_gaps(pool.costs(pool.closest(front, references)), pool.costs(references))
    middle = gaps[np.argsort(gaps.max(axis=1))[len(gaps) // 2]].tolist()
    return {
        name: cost_sign(pool.space, name) * gap
        for name, gap in zip(pool.space.objectives, middle, strict=True)
    }


def _changes(knob: KnobWorth, one: ValueWorth) -> str:
    """As its row of the table has them."""
    changes = [
        f"{relative(gap, signed=True)} {name}" for name, gap in one["change"].items() if gap is not None
    ]
    return listed(changes, "and" if knob["baseline_design"] else "or")


def _value_summary(space: Space, knob: KnobWorth, one: ValueWorth, front_designs: int) -> str:
    if not one["front"]:
        return "No feasible design in which it makes a difference was found."
    count = one["on_front"]
    place = f"In {count:,} of the front's {front_designs:,} designs" if count else "Never on the front"
    if not one["change"] or one["value"] == knob["baseline"]:
        return f"{place}{'; the baseline' * bool(one['change'])}."
    if all(abs(gap or 0) < NEGLIGIBLE for gap in one["change"].values()):
        return f"{place}; typically as good as {setting(knob['baseline'])}."
    equal = ", with the rest equal" * (len(space.objectives) > 1 and not knob["baseline_design"])
    return f"{place}; against {setting(knob['baseline'])}, typically {_changes(knob, one)}{equal}."


def _knob_summary(space: Space, knob: KnobWorth, front_designs: int) -> str:
    if not front_designs:
        return "No design is feasible."
    used = [value_name(knob["knob"], one["value"]) for one in knob["values"] if one["on_front"]]
    words = [
        *_verdict(space, knob),
        f"The front uses {'only ' * (len(used) == 1)}{listed(used)}." * bool(used),
    ]
    if knob["no_effect"]:
        words.append(
            f"It makes no difference to {knob['no_effect']:,} of the front's {front_designs:,} designs."
        )
    return " ".join(filter(None, words))


def _verdict(space: Space, knob: KnobWorth) -> Iterator[str]:
    """From the figures of the table, and no others."""

    def losses(one: ValueWorth) -> list[float]:
        return [cost_sign(space, name) * gap for name, gap in one["change"].items() if gap is not None]

    def name(one: ValueWorth) -> str:
        sold = any(point["maturity"] == "shipping" for point in one["front"])
        return value_name(knob["knob"], one["value"]) + " (not on sale)" * (not sold)

    values = [one for one in knob["values"] if one["change"]]
    behind = [one for one in values if not _is_close(one)]
    if len(values) < 2:
        return
    if not behind:
        yield f"The choice is typically worth under {SLIGHT:.0%}."
    elif better := [one for one in behind if min(losses(one)) <= -SLIGHT and max(losses(one)) < SLIGHT]:
        best = min(better, key=lambda one: min(losses(one)))
        baseline = value_name(knob["knob"], knob["baseline"])
        yield f"{name(best)} is typically better than {baseline}, with {_changes(knob, best)}."
    elif any(min(losses(one)) <= -SLIGHT for one in behind):
        yield "Its values trade one objective for another."
    else:
        close = listed([name(one) for one in values if _is_close(one)], "or")
        following = min(behind, key=lambda one: min(losses(one)))
        yield f"Typically best: {close}; next is {name(following)}, with {_changes(knob, following)}."
