"""Limits on quantiles and on `p_within_limits`, held under the real draws.

A solver works at nominal figures. So each plan that it finds is put under the draws, which show how far
inside a limit its nominal value must lie, and the design is solved again within that.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from explorer.cluster.records import map_arrays
from explorer.model.arrays import Array
from explorer.schema.batch import Vector
from explorer.schema.columns import split_quantile
from explorer.scoring.limits import Goals, quantiles, within_limits
from explorer.space.space import Space
from explorer.workloads.goals import Bound, Bounds
from explorer.workloads.kinds import COLUMNS

MOST_TRIES = 8
FIRST_RETREAT = 0.0005  # beyond what the draws ask for, after a miss; it grows with each in a row
WORTH_A_TRY = 0.003  # the least that a bound is loosened by


class Checked(NamedTuple):
    """A row for each design."""

    miss: Vector  # of the limits that the plan moves
    slowness: Vector
    bounds: Bounds  # that gave the plan
    next_bounds: Bounds
    beyond: tuple[Vector, ...]  # for each bound, the nominal value of the latest plan to miss; else NaN
    again: Vector
    misses: Vector  # the tries in a row that have missed, with this one


def joined(checks: Sequence[Checked]) -> Checked:
    return map_arrays(
        lambda *parts: parts[0] if isinstance(parts[0], str) else np.concatenate(parts), *checks
    )


def _worst_draws(space: Space, goals: Goals, drawn: Mapping[str, Vector]) -> list[Vector]:
    """For each bound, its value in a draw that is just bad enough for the confidence to hold.

    A draw is as bad as its highest rank on any bound; one that breaks a limit which no plan moves is lost.
    """
    signed = [drawn[one.column] * (1 if one.side == "max" else -1) for one in goals.bounds]
    ranks = np.max(
        [one.argsort(1).argsort(1) * (np.ptp(one, 1, keepdims=True) > 0) for one in signed], axis=0
    )
    moved = {one.column for one in goals.bounds}
    others = {name: limit for name, limit in space.limits.items() if split_quantile(name)[0] not in moved}
    draws = ranks.shape[1]
    ranks = np.sort(np.where(within_limits(others, drawn), ranks, draws - 1), axis=1)
    rank = ranks[:, [min(int(np.ceil(goals.confidence * draws)), draws) - 1]]
    worst = [np.take_along_axis(np.sort(values, axis=1), rank, axis=1) for values in signed]
    return [np.abs(values) for values in worst]


def check(
    space: Space,
    goals: Goals,
    bounds: Bounds,
    beyond: Sequence[Array],
    nominal: Mapping[str, Vector],
    drawn: Mapping[str, Vector],
    misses: Array,
) -> Checked:
    """Of the plans that were solved within `bounds`, after so many `misses` in a row."""
    speed = nominal[space.workload.speed][:, 0]
    miss, stuck, looser = np.zeros((3, len(speed), 1))
    worst = _worst_draws(space, goals, drawn) if goals.confidence else []
    if goals.confidence:
        share = np.mean(within_limits(space.limits, drawn) + 0 * speed[:, None], axis=1, keepdims=True)
        miss += np.maximum(1 - share / goals.confidence, 0)
    used, next_bounds, next_beyond = [], [], []
    for at, (limit, quantile, was) in enumerate(zip(goals.bounds, goals.shares, bounds, strict=True)):
        value, sign = nominal[limit.column], 1 if limit.side == "max" else -1
        held = value if quantile is None else quantiles(drawn[limit.column], (quantile,))
        miss += np.maximum(limit.excess(held), 0)
        held = sign * np.maximum(sign * held, sign * worst[at]) if worst else held
        missed = limit.excess(held) > 0
        ratio = np.divide(value, held, out=np.ones_like(value), where=held > 0)
        inside = limit.value * ratio * (1 - sign * missed * FIRST_RETREAT * 3**misses)
        # Where plans lie far apart, one plan's margin says little of the next: try halfway to the last miss.
        halfway = (was.value + beyond[at]) / 2
        apart = ~missed & (was.excess(value) < -WORTH_A_TRY)
        inside = np.where(apart, sign * np.fmax(sign * inside, sign * halfway), inside)
        next_beyond.append(np.where(missed, value, beyond[at]))
        stuck += was.excess(value) > 0
        looser += was.excess(inside) > WORTH_A_TRY
        used.append(Bound(*was[:2], was.value + 0 * value))
        next_bounds.append(Bound(*was[:2], inside))
    again = np.where(miss > 0, (stuck == 0) | (looser > 0), looser > 0)
    slowness = -speed if COLUMNS[space.workload.speed].more_is_better else speed
    after = tuple(next_bounds), tuple(next_beyond), again[:, 0], (miss > 0) * (misses + 1)
    return Checked(miss[:, 0], slowness, tuple(used), *after)
