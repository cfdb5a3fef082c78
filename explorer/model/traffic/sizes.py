"""Prompts of mixed lengths: their work, and what they cost where lanes wait for the longest.

Uncited forms are our own.
"""

from typing import NamedTuple

import numpy as np

from explorer.model.arrays import TINY, Array, expected_maximum, some
from explorer.model.traffic.demand import Demand
from explorer.model.traffic.pace import Reading


class Sizes(NamedTuple):
    """Work is counted in mean prompts. It has a part that is linear in the length, and a square one."""

    demand: Demand
    reading: Reading
    tokens: Array  # left to read of the mean prompt
    linear: Array
    square: Array
    cv2: Array  # of the work
    depth_cv: Array  # of how far into its prompt a chunk lies

    def work(self, tokens: Array) -> Array:
        return tokens * (self.linear + self.square * tokens)

    def exceeded_by(self, share: Array) -> Array:
        """The tokens of a long prompt: one that misses the cache, if there are enough of those."""
        missed = self.demand.prompts.exceeded_by(share / np.maximum(1 - self.reading.hit_rate, TINY))
        return np.maximum(missed, self.demand.fresh.exceeded_by(share))

    def left(self, share: Array) -> Array:
        """The work left of the prompt under way, as it is exceeded in this share of the time on prompts."""
        whole, fresh, missed = self.demand.prompts, self.demand.fresh, 1 - self.reading.hit_rate

        def length(power: int) -> Array:
            of_misses = missed * whole.moments[power - 1]
            total = of_misses + (1 - missed) * fresh.moments[power - 1]
            miss = whole.outlasted_by(share * total / np.maximum(of_misses, TINY), squared=power == 2)
            return np.maximum(miss, fresh.outlasted_by(share, squared=power == 2))

        return self.linear * length(1) + self.square * length(2) ** 2

    def slope_s(self, alone_s: Array) -> Array:
        """Of what a lone prompt adds, the part that grows with its work."""
        return np.clip(alone_s, self.reading.each_s, self.reading.lanes * self.reading.each_s)

    def alone_s(self, mean_s: Array, work: Array) -> Array:
        """What a lone prompt of so much work adds, if the mean one adds `mean_s`."""
        return np.maximum(mean_s + self.slope_s(mean_s) * (work - 1), mean_s * np.minimum(work, 1))

    def prompt_s(self, alone_s: Array, per_step: Array, interval: Array) -> Array:
        """What a prompt adds on average, if `per_step` come at random and start in one step of `interval`.

        Lanes move in lockstep: the longest prompt holds them all up, and the others ride along.
        """
        read = self.reading
        together = np.maximum(per_step * np.maximum(interval, read.chunks), 1e-6)
        count = together / -np.expm1(-together)
        unfilled = np.clip((read.full - per_step * read.chunks) / np.maximum(read.full - 1, 1e-6), 0, 1)
        waiting_s = (alone_s - read.each_s) * unfilled / count
        if not some(read.lanes > 1):
            return read.each_s + waiting_s
        busy, in_lane = np.minimum(count, read.lanes), np.maximum(read.full / read.lanes, 1)
        # Full chunks differ too: one that lies deep in a long prompt attends to more keys.
        deep = read.attention_share * _longest(busy, self.depth_cv)
        uneven = _longest(count, np.sqrt(self.cv2))
        if some(interval > 1):
            # Of the many that were held, the longest is far out in the tail, and it goes on alone.
            giant = np.minimum(self.work(self.exceeded_by(0.4 / count)), count) - 1
            unready = (read.lanes / read.ready - 1) / np.maximum(read.lanes - 1, 1) * (count - 1)
            uneven = np.where(interval > 1, np.maximum(uneven, giant) + unready, uneven)
        uneven = np.minimum(uneven, in_lane * interval * (1 + deep) - 1) * np.maximum(
            unfilled, 1 - 1 / interval
        )
        waiting_s = waiting_s * np.where(read.lanes > 1, (1 + np.exp((1 - count) / read.lanes)) / 2, 1)
        waiting_s = waiting_s + (self.slope_s(alone_s) - read.each_s) * uneven / count
        return read.each_s * (1 + (1 - unfilled) * deep / np.sqrt(in_lane)) + waiting_s

    def packed_s(self) -> Array:
        """The same in full steps."""
        return self.prompt_s(self.reading.each_s, self.reading.full / self.reading.chunks, 1.0)


def _longest(count: Array, cv: Array) -> Array:
    """By how much the largest of so many skewed amounts exceeds their mean: at most by all the others."""
    few, most = 1.2 * cv * expected_maximum(count), count - 1
    return few * most / np.maximum(np.hypot(few, most), TINY)


def sizes_of(demand: Demand, read: Reading) -> Sizes:
    pairs = zip(demand.prompts.moments, demand.fresh.moments, strict=True)
    first, second, third, fourth = (whole + read.hit_rate * (fresh - whole) for whole, fresh in pairs)
    linear, square = (1 - read.attention_share) / first, read.attention_share / second
    cv2 = np.maximum(linear**2 * second + 2 * linear * square * third + square**2 * fourth - 1, 0)
    depth_cv2 = 4 / 3 * first * third / second**2 - 1 - 1 / (3 * read.chunks**2)
    return Sizes(demand, read, first, linear, square, cv2, np.sqrt(np.maximum(depth_cv2, 0)))
