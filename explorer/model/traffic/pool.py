"""Equal replicas under a stream: their capacity, how full their batches get, and the wait for a place.

Uncited forms are our own.
"""

from functools import cached_property

import numpy as np

from explorer.model.arrays import TINY, Array, some
from explorer.model.network.rates import UNLIMITED
from explorer.model.traffic.demand import LEVELS, Demand
from explorer.model.traffic.pace import FEWEST_STEPS, Pace, along, batches, largest, lone_s, on_rungs
from explorer.model.traffic.queues import MOST_LOAD, Stream, overload_s
from explorer.model.traffic.sizes import sizes_of

_USABLE_ROOM = 0.7  # of what the mean batch leaves: a half under random arrivals, and all of it in a burst


class Pool:
    """`per_s` requests come to all the replicas together, and in a burst no more than `ceiling_per_s`.

    Each runs at most `most` at once, and starts prompts in one step of `interval`. The curves `batch`,
    `plain_s` (a step with no prompt) and `mean_s` (with those that keep the batch so full) follow the rungs.
    """

    def __init__(
        self,
        demand: Demand,
        pace: Pace,
        per_s: Array,
        replicas: Array,
        most: Array = np.inf,
        interval: Array = 1.0,
        ceiling_per_s: Array = UNLIMITED,
    ) -> None:
        read, decode = pace
        self.pace, self.interval, self.sizes = pace, interval, sizes_of(demand, read)
        self.stream, self.steps = (
            Stream(demand, per_s / replicas, replicas),
            np.maximum(decode.steps, FEWEST_STEPS),
        )
        # No more can run than full steps of prompts keep running.
        self.cap = np.minimum(np.minimum(decode.most, most), self.steps * read.full / read.chunks)
        self.ceiling_per_s = ceiling_per_s / replicas
        self.only_reads = not some(decode.steps)
        rungs, step_s = batches(decode.most), on_rungs(decode.step_s)
        if self.only_reads:
            rungs, step_s = np.asarray(rungs)[-1:], step_s[-1:]
        self.batch = np.asarray(np.minimum(rungs, self.cap))
        self.plain_s = np.where(rungs > self.cap, along(rungs, step_s, self.cap), step_s)
        per_step = self.batch / self.steps
        each_s = self.sizes.prompt_s(lone_s(pace, self.batch, self.plain_s), per_step, interval)
        self.mean_s = np.maximum(self.plain_s + per_step * each_s, TINY)
        self.most_per_s: Array = per_step[-1] / self.mean_s[-1]  # of one replica; Little (1961)
        self.load = self.stream.per_s / self.most_per_s
        self._running: dict[str, Array] = {}
        self._plain: dict[str, Array] = {}
        self._waits: dict[str, Array] = {}

    @cached_property
    def _reading(self) -> Array:
        """The share of a full replica's time."""
        share: Array = 1 - self.plain_s[-1] / self.mean_s[-1]
        return share

    @cached_property
    def _cv2(self) -> Array:
        """Of all that a request takes of a full replica."""
        return self._reading**2 * self.sizes.cv2 + (1 - self._reading) ** 2 * self.stream.demand.held_cv2

    def running(self, level: str) -> Array:
        """The batch that a request is part of: itself, and those that came within a request's stay."""
        if self.only_reads:
            return self.cap
        if level not in self._running:
            batch, stay_s = self.batch, self.steps * self.mean_s
            # A larger batch slows the steps, and so lasts: the swings that matter are longer than one stay.
            slope_s = (stay_s[-1] - stay_s[0]) / np.maximum(batch[-1] - batch[0], 1)
            feedback = np.clip(self.stream.per_s * slope_s, 0, MOST_LOAD)
            leaving = (1 - 1 / (1 + self.stream.demand.outputs.cv2)) / 2
            cv2 = leaving + feedback * (self._cv2 - leaving)
            others = self.stream.crowd(level, stay_s / (1 - feedback), cv2, self._reading) * (1 - feedback)
            passed = self.ceiling_per_s * stay_s
            others = np.minimum(others, passed + 2 * np.sqrt(passed))
            self._running[level] = largest(batch, 1 + others - batch)
        return self._running[level]

    def plain_at(self, level: str) -> Array:
        if level not in self._plain:
            self._plain[level] = along(self.batch, self.plain_s, self.running(level))
        return self._plain[level]

    def mean_at(self, level: str) -> Array:
        return along(self.batch, self.mean_s, self.running(level))

    @cached_property
    def _room(self) -> Array:
        taken = self.stream.per_s * self.steps * self.mean_at("mean")
        return _USABLE_ROOM * np.maximum(self.cap - taken - 1, 0)

    def place_wait_s(self, level: str) -> Array:
        """For room in the batch and the KV cache. Part of a backlog fits in what the mean batch leaves."""
        if level not in self._waits:
            ahead = self.stream.ahead(level, self.load, self._cv2, self._reading)
            if LEVELS[level]:
                waiting = np.maximum(ahead - self._room, 0)
            else:
                waiting = ahead * np.exp(-self._room / np.maximum(ahead, TINY))
            self._waits[level] = waiting / self.most_per_s + overload_s(level, self.load)
        return self._waits[level]
