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


class Known(NamedTuple):
    """What a design's tries have shown. The first two are for each bound, and NaN until there is one."""

    beyond: tuple[Array, ...]  # the nominal value of the latest plan to miss
    cleared: tuple[Array, ...]  # the latest bound to give a plan that held
    misses: Array = 0.0  # the latest tries in a row

    @classmethod
    def nothing(cls, bounds: Bounds) -> "Known":
        return cls((np.nan,) * len(bounds), (np.nan,) * len(bounds))


class Checked(NamedTuple):
    """A row for each design."""

    miss: Vector  # of the limits that the plan moves
    slowness: Vector
    bounds: Bounds  # that gave the plan
    next_bounds: Bounds
    known: Known
    again: Vector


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
    known: Known,
    nominal: Mapping[str, Vector],
    drawn: Mapping[str, Vector],
) -> Checked:
    """Of the plans that were solved within `bounds`."""
    speed = nominal[space.workload.speed][:, 0]
    miss, stuck, looser, settled = np.zeros((4, len(speed), 1))
    worst = _worst_draws(space, goals, drawn) if goals.confidence else []
    if goals.confidence:
        share = np.mean(within_limits(space.limits, drawn) + 0 * speed[:, None], axis=1, keepdims=True)
        miss += np.maximum(1 - share / goals.confidence, 0)
    used, next_bounds, beyond = [], [], []
    for at, (limit, quantile, was) in enumerate(zip(goals.bounds, goals.shares, bounds, strict=True)):
        value, sign = nominal[limit.column], 1 if limit.side == "max" else -1
        held = value if quantile is None else quantiles(drawn[limit.column], (quantile,))
        miss += np.maximum(limit.excess(held), 0)
        held = sign * np.maximum(sign * held, sign * worst[at]) if worst else held
        missed = limit.excess(held) > 0
        ratio = np.divide(value, held, out=np.ones_like(value), where=held > 0)
        inside = limit.value * ratio * (1 - sign * missed * FIRST_RETREAT * 3**known.misses)
        # Where plans lie far apart, one plan's margin says little of the next: try halfway to the last miss.
        halfway = (was.value + known.beyond[at]) / 2
        apart = ~missed & (was.excess(value) < -WORTH_A_TRY)
        inside = np.where(apart, sign * np.fmax(sign * inside, sign * halfway), inside)
        # Nor is there anything new within a bound that has been tried: go halfway from it to this miss.
        tried = missed & (sign * inside <= sign * known.cleared[at])
        inside = np.where(tried, (known.cleared[at] + value) / 2, inside)
        settled += tried & (abs(value / known.cleared[at] - 1) < WORTH_A_TRY)
        beyond.append(np.where(missed, value, known.beyond[at]))
        stuck += was.excess(value) > 0
        looser += was.excess(inside) > WORTH_A_TRY
        used.append(Bound(*was[:2], was.value + 0 * value))
        next_bounds.append(Bound(*was[:2], inside))
    again = np.where(miss > 0, (stuck + settled == 0) | (looser > 0), looser > 0)
    slowness = -speed if COLUMNS[space.workload.speed].more_is_better else speed
    cleared = (np.where(miss > 0, old, one.value) for old, one in zip(known.cleared, used, strict=True))
    known = Known(tuple(beyond), tuple(cleared), (miss > 0) * (known.misses + 1))
    return Checked(miss[:, 0], slowness, tuple(used), tuple(next_bounds), known, again[:, 0])
