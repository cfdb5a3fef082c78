"""The waits of the queues that share some GPUs. Designs that a queue cannot tell apart share a replay."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from explorer.model.arrays import HOUR_S, YEAR_S
from explorer.model.queue import calendar, steady, waits
from explorer.model.queue.calendar import Loans, Phase
from explorer.model.queue.records import Jobs, Pool, Stream
from explorer.schema.batch import Vector, distinct_of
from explorer.workloads.jobs.columns import SIZES

STEP = 0.005  # of the logarithm of the run times, between one replay and the next
SHAPE_STEP = 0.04  # the same for the run times of one size of job, beside those of all
# Draws lie between a design's own replay and some of these, which other designs share: in steps of COARSE.
COARSE, KNOTS = 16, (-8, -4, -1, 0, 1, 2, 3, 5, 8)
NEVER_S = YEAR_S  # the wait in a draw in which the queue grows without end
SHORT_S = 600.0  # waits go evenly between two replays up to about here, and beyond it in proportion
MOST_REPLAYED = 3_000_000  # jobs in one lap


class Line(NamedTuple):
    """One queue. Its run times are stretched by a factor at each of `sizes`, and evenly between those."""

    stream: Stream
    rank: int
    sizes: tuple[int, ...]

    def weights(self) -> Vector:
        """Of each of `sizes` in each job's factor."""
        places, sizes = np.log(self.stream.gpus), np.log(self.sizes)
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
        self._streams = streams = [line.stream for line in lines]
        self._weights = [line.weights() for line in lines]
        # The GPUs that each stretch keeps busy, if it is 1.
        self.demands = [
            w @ (one.run_s * one.gpus) / one.span_s for w, one in zip(self._weights, streams, strict=True)
        ]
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
        self._knot = lru_cache(16_384)(self._at_knot)

    def demand_gpus(self, stretches: Sequence[float]) -> float:
        return float(np.concatenate(self.demands) @ stretches)

    def _level(self, stretches: Sequence[float]) -> float:
        return self.demand_gpus(stretches) / float(np.concatenate(self.demands).sum())

    def _replayed(
        self, pool: Pool, hours: tuple[int, ...], phases: tuple[Phase, ...], shape: tuple[int, ...], rung: int
    ) -> tuple[Vector, float]:
        """Histograms for each state of the loans, and the growth of the backlog."""
        stretches = np.exp(SHAPE_STEP * np.array(shape))
        stretches *= np.exp(STEP * rung) / self._level(stretches.tolist())
        each = np.split(stretches, np.cumsum([len(one) for one in self._weights[:-1]], dtype=int))
        run_s = [one.run_s * (by @ w) for one, by, w in zip(self._streams, each, self._weights, strict=True)]
        ends_s, lent = np.cumsum([one.length_s for one in phases]), np.max([one.held for one in phases], 0)
        submit_s, at = self._tiled(round(float(ends_s[-1]), 3))
        holds = calendar.holds_of(phases, lent, hours, pool.gpus - int(lent.sum()) - hours[0], self._peak_s)
        jobs = Jobs(submit_s, np.concatenate(run_s)[at], self._gpus[at], self._ranks[at])
        lap = steady.steady_lap(jobs, holds, pool, ends_s[-1])
        states, state = distinct_of([one.held for one in phases])
        state = state.repeat(np.diff(submit_s.searchsorted([*ends_s[:-1], np.inf]), prepend=0))
        groups = len(self._streams) * len(SIZES)
        found = waits.histograms(lap.wait_s, state * groups + self._groups[at], len(states) * groups)
        return found.reshape(2, len(states), len(self._streams), len(SIZES), -1), lap.growth

    def _at_knot(self, setting: Setting, rung: int) -> tuple[float, Vector]:
        pool, loans, stretches = setting
        level = self._level(stretches)
        demand = self.demand_gpus(stretches) * np.exp(STEP * rung) / level
        never = np.full((len(self._streams) + 1, len(SIZES) + 1, len(waits.FIGURES)), NEVER_S)
        if (load := demand / setting.mean_gpus) >= 1:
            return load, never
        phases = calendar.phases_of(loans.runs, self._span_s)
        tightest = pool.gpus - max(sum(one.held) for one in phases) - np.mean(loans.hours)
        settles = demand < calendar.SETTLES_BELOW * tightest and self.largest <= tightest
        played = calendar.played(phases, self._span_s, self._most_s, settles=settles)
        shape = tuple(np.round(np.log(np.array(stretches) / level) / SHAPE_STEP).astype(int).tolist())
        found, growth = self._replay(pool, loans.hours, played, shape, rung)
        if growth:
            return 1 / (1 - min(growth, 0.9)), never
        states = dict.fromkeys(one.held for one in played)
        real, shown = (
            [sum(one.length_s for one in some if one.held == held) for held in states]
            for some in (phases, played)
        )
        found = np.einsum("hs...,s->h...", found, np.divide(real, shown))
        for axis in (1, 2):
            found = np.concatenate([found, found.sum(axis, keepdims=True)], axis)
        return load, waits.figures_s(*found)

    def waits(self, setting: Setting, factors: Vector) -> Waits:
        """With every run time stretched by each of these further factors."""
        own = round(np.log(self._level(setting.stretches)) / STEP)
        knots = np.unique([own, *(COARSE * (own // COARSE + one) for one in KNOTS)])
        rungs = own + np.log(factors) / STEP
        rungs = np.where(abs(rungs - own) < 1e-6, own, rungs)
        place = np.interp(rungs, knots, np.arange(len(knots)))
        needed, ends = np.unique([np.floor(place), np.ceil(place)], return_inverse=True)
        loads, waits_s = zip(*(self._knot(setting, int(knots[int(at)])) for at in needed), strict=True)
        (below, above), along = ends.reshape(2, -1), place % 1

        def between(logs: Vector) -> Vector:
            return np.asarray(logs[below] + ((logs[above] - logs[below]).T * along).T)

        offered = self.demand_gpus(setting.stretches) / setting.mean_gpus * factors
        # Where fragments are lost, a load of under 1 can be too much.
        stuck = np.exp(between(np.log(loads))) * np.exp(STEP * (rungs - rungs.clip(knots[0], knots[-1])))
        load = np.where(stuck >= 1, np.maximum(stuck, offered), offered)
        hours = SHORT_S * np.expm1(between(np.log1p(np.array(waits_s) / SHORT_S)))
        return Waits(load, np.where(load[:, None, None, None] >= 1, NEVER_S, hours) / HOUR_S)
