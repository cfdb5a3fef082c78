"""The waits of the queues that share some GPUs. Designs that a queue cannot tell apart share a replay."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from explorer.model.arrays import DAY_S, HOUR_S, YEAR_S
from explorer.model.queue import calendar, records, steady, waits
from explorer.model.queue.calendar import Loans, Phase
from explorer.model.queue.records import Pool
from explorer.schema.batch import Vector
from explorer.workloads.jobs.columns import SIZES
from explorer.workloads.jobs.kind import Jobs

STEP = 0.005  # of the logarithm of the run times, from one rung to the next
SHAPE_STEP = 0.1  # the same for the run times of one size of job, beside those of all
# Designs and draws lie between rungs that they share: up to each load, every so many.
RUNGS_APART = {0.35: 64, 0.6: 32, 0.85: 16, 0.97: 8}
REACH = 160  # rungs below a design's own, past which waits are taken to fall no further
LONG_CYCLE_S = 28 * DAY_S  # in each phase of such a cycle, a queue that keeps up forgets the one before
NEVER_S = YEAR_S  # the wait in a draw in which the queue grows without end
SHORT_S = 600.0  # waits go evenly between two replays up to about here, and beyond it in proportion
MOST_REPLAYED = 3_000_000  # jobs in one lap


class Line(NamedTuple):
    """One queue. Its run times are stretched by a factor at each of `sizes`, and evenly between those."""

    work: Jobs
    rank: int
    sizes: tuple[int, ...]

    def weights(self) -> Vector:
        """Of each of `sizes` in each job's factor."""
        places, sizes = np.log(self.work.stream.gpus), np.log(self.sizes)
        return np.array([np.interp(places, sizes, one) for one in np.eye(len(sizes))])


class Setting(NamedTuple):
    """All that the queues see of a design, at nominal figures."""

    pool: Pool
    loans: Loans
    stretches: tuple[float, ...]  # at each size of each queue

    @property
    def mean_gpus(self) -> float:
        return self.pool.gpus - self.loans.mean_held


class Waits(NamedTuple):
    """A row for each factor on the run times."""

    load: Vector  # demand over what is there; over what is got through, where the queue grows
    hours: Vector  # by each queue and then all, by each of SIZES and then all, by FIGURES


class Replays:
    def __init__(self, lines: Sequence[Line]) -> None:
        self._streams = streams = [line.work.stream for line in lines]
        self._weights = [line.weights() for line in lines]
        # The GPUs that each stretch keeps busy, if it is 1.
        self.demands = [
            w @ (one.run_s * one.gpus) / one.span_s for w, one in zip(self._weights, streams, strict=True)
        ]
        self._given_gpus = float(np.concatenate(self.demands).sum())
        counts = [len(one.gpus) for one in streams]
        self._gpus = np.concatenate([one.gpus for one in streams])
        self._ranks = np.repeat([line.rank for line in lines], counts)
        size_class = np.searchsorted([most for _, most in SIZES.values()], self._gpus)
        self._groups = np.repeat(np.arange(len(lines)), counts) * len(SIZES) + size_class
        self._span_s, self._peak_s = max(one.span_s for one in streams), steady.busiest_s(streams)
        self._most_s = MOST_REPLAYED / sum(len(one.gpus) / one.span_s for one in streams)
        self.largest = int(self._gpus.max())
        self._tiled = lru_cache(8)(lambda length_s: steady.tiled(streams, length_s))
        self._replay = lru_cache(2048)(self._replayed)
        self._rung = lru_cache(16_384)(self._at_rung)

    def demand_gpus(self, stretches: Sequence[float]) -> float:
        return float(np.concatenate(self.demands) @ stretches)

    def _level(self, stretches: Sequence[float]) -> float:
        return self.demand_gpus(stretches) / self._given_gpus

    def _replayed(
        self, pool: Pool, hours: tuple[int, ...], phases: tuple[Phase, ...], shape: tuple[int, ...], rung: int
    ) -> tuple[Vector, float]:
        """The histograms of the waits, and the growth of the backlog."""
        stretches = np.exp(SHAPE_STEP * np.array(shape))
        stretches *= np.exp(STEP * rung) / self._level(stretches.tolist())
        each = np.split(stretches, np.cumsum([len(one) for one in self._weights[:-1]], dtype=int))
        run_s = [one.run_s * (by @ w) for one, by, w in zip(self._streams, each, self._weights, strict=True)]
        length_s, lent = sum(one.length_s for one in phases), np.max([one.held for one in phases], 0)
        submit_s, at = self._tiled(self._span_s * round(length_s / self._span_s))
        holds = calendar.holds_of(phases, lent, hours, pool.gpus - int(lent.sum()) - hours[0], self._peak_s)
        jobs = records.Jobs(submit_s, np.concatenate(run_s)[at], self._gpus[at], self._ranks[at])
        lap = steady.steady_lap(jobs, holds, pool, length_s)
        found = waits.histograms(lap.wait_s, self._groups[at], len(self._streams) * len(SIZES))
        return found.reshape(2, len(self._streams), len(SIZES), -1), lap.growth

    def _load(self, rung: Vector | float, gpus: float) -> Vector:
        return np.asarray(self._given_gpus * np.exp(STEP * rung) / max(gpus, 1e-9))

    def _tightest_gpus(self, setting: Setting) -> float:
        """While every run holds its most; none if the largest job must wait for one to end."""
        gpus = setting.pool.gpus - sum(max(one.gpus) for one in setting.loans.runs)
        fits = self.largest <= records.largest_job(gpus, setting.pool.server)
        return fits * (gpus - float(np.mean(setting.loans.hours)))

    def _at_rung(self, setting: Setting, rung: float) -> tuple[float, Vector]:
        """The share of the work by which the queue falls behind, and the waits."""
        (pool, loans, stretches), level = setting, self._level(setting.stretches)
        never = np.full((len(self._streams) + 1, len(SIZES) + 1, len(waits.FIGURES)), NEVER_S)
        if self._load(rung, setting.mean_gpus) >= 1 - 1e-9:
            return 0.0, never
        shape = tuple(np.round(np.log(np.array(stretches) / level) / SHAPE_STEP).astype(int).tolist())
        phases, growth = calendar.phases_of(loans.runs, self._span_s), np.inf
        lengths_s = [one.length_s for one in phases]
        if sum(lengths_s) >= LONG_CYCLE_S and self._load(rung, self._tightest_gpus(setting)) < max(
            RUNGS_APART
        ):
            pools = [pool._replace(gpus=pool.gpus - sum(one.held)) for one in phases]
            alone = (Phase(self._span_s, ()),)
            each, growths = zip(
                *(self._replay(one, loans.hours, alone, shape, round(rung)) for one in pools), strict=True
            )
            found, growth = np.average(each, axis=0, weights=lengths_s), max(growths)
        if growth:  # a backlog may build up in one phase, and drain in another
            played = calendar.played(phases, self._span_s, self._most_s)
            found, growth = self._replay(pool, loans.hours, played, shape, round(rung))
        for axis in (1, 2):
            found = np.concatenate([found, found.sum(axis, keepdims=True)], axis)
        return growth, never if growth else waits.figures_s(*found)

    def _rungs(self, setting: Setting, own: float) -> Vector:
        """Those that are replayed if need be, and last the one at which the demand is all that there is.

        Near that, waits are too steep to interpolate, and replays too slow for every draw: a design there
        has one of its own.
        """
        full = np.log(setting.mean_gpus / self._given_gpus) / STEP
        rungs = np.arange(64 * np.floor((own - REACH) / 64), full)
        loads = self._load(rungs, self._tightest_gpus(setting))
        apart = np.select([loads < most for most in RUNGS_APART], list(RUNGS_APART.values()), 0)
        kept = (apart > 0) & (rungs % apart.clip(1) == 0)
        shared = rungs[kept]
        above = shared[shared >= own]
        if len(above) and not self._rung(setting, above[0])[0]:
            return np.append(shared, full)
        lower = [] if len(shared) else [np.floor(own) - 32]
        return np.unique([*lower, *shared[shared < own - 1], own, full]).clip(max=full)

    def waits(self, setting: Setting, factors: Vector) -> Waits:
        """With every run time stretched by each of these further factors."""
        own = round(np.log(self._level(setting.stretches)) / STEP, 6)
        rungs, wanted = self._rungs(setting, own), (own + np.log(factors) / STEP).round(6)
        place = np.interp(wanted, rungs, np.arange(len(rungs)))
        needed, ends = np.unique([np.floor(place), np.ceil(place)], return_inverse=True)
        growths, waits_s = map(
            np.array, zip(*(self._rung(setting, rungs[int(at)]) for at in needed), strict=True)
        )
        (below, above), logs = ends.reshape(2, -1), np.log1p(waits_s / SHORT_S)
        between_s = SHORT_S * np.expm1(
            logs[below] + (logs[above] - logs[below]) * (place % 1)[:, None, None, None]
        )
        # Where fragments are lost, a load of under 1 can be too much.
        growth = growths[np.where((place % 1 < 0.5) & (wanted != own), below, above)]
        load = np.maximum(self._load(wanted, setting.mean_gpus), (growth > 0) / (1 - growth.clip(max=0.9)))
        return Waits(load, np.where(load[:, None, None, None] >= 1, NEVER_S, between_s) / HOUR_S)


@lru_cache(4)
def replays_of(lines: tuple[Line, ...]) -> Replays:
    """A what-if on prices has a scorer of its own, but the same queues."""
    return Replays(lines)
