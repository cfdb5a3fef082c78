"""Servers that take requests in turn: the work that comes in a while, and the work that waits.

A level is one of `LEVELS`. The factors that have no source were set against the replay.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from explorer.model.arrays import HOUR_S, TINY, Array
from explorer.model.traffic.demand import LEVELS, LOADS, Arrivals, Demand

MOST_LOAD = float(LOADS[-1])  # past it, an hour is too short for a queue to settle
_SCORES = {"p90": 1.2816, "p99": 2.3263}  # of the normal distribution
_BUNCHING = 0.85  # of the variance of arrivals, the part that stays of uneven length do not smooth away
_OVERSHOOT = 0.5826  # Siegmund (1979), doi:10.2307/1426955
_TAIL_NORM = 2.25  # the tails of independent times add as normal ones do at 2, and as the longest at infinity
_MOST_SKEW = 2.0  # of a mean over a median, past which rare long times do not move the median
_MEDIAN_PULL = 0.3  # of a sum of skewed times, from the sum of their medians to that of their means

Spread = tuple[Array, Array]  # a time's mean, and its value at some level


class Stream(NamedTuple):
    """What one of the servers gets."""

    demand: Demand
    per_s: Array
    servers: Array

    def _blend(self, reading: Array, value: Callable[[Arrivals], Array]) -> Array:
        """For one server, of work that is for this share the reading of prompts."""
        found = value(self.demand.prompt_arrivals)
        if self.demand.answer_arrivals != self.demand.prompt_arrivals and np.any(reading < 1):
            found = reading * found + (1 - reading) * value(self.demand.answer_arrivals)
        return found / self.servers

    @property
    def regularity(self) -> Array:
        """Taking turns evens out the gaps."""
        return 1 - 1 / self.servers

    def crowd(self, level: str, window_s: Array, cv2: Array, reading: Array = 1.0) -> Array:
        """The work that comes in a window around a request's arrival, in mean requests of this spread."""
        mean = self.per_s * window_s
        count = self._blend(reading, lambda one: one.crowd(level, mean * self.servers))
        if level == "mean":
            return count
        if level == "p50":
            return count / np.sqrt(1 + cv2 / np.maximum(count, 1))
        by_chance: Array = cv2 * count + self.regularity * np.minimum(count, 1 / 6)
        bunched: Array = np.maximum(count - mean, 0)
        return mean + np.sqrt(_BUNCHING * bunched**2 + _SCORES[level] ** 2 * by_chance)

    def ahead(self, level: str, load: Array, cv2: Array, reading: Array = 1.0) -> Array:
        """The work that a request finds waiting, in mean requests: from bursts, and from uneven sizes.

        The latter in the diffusion limit: Kingman (1962), doi:10.1111/j.2517-6161.1962.tb00465.x.
        """
        share = LEVELS[level]
        busy: Array = np.clip(load, TINY, MOST_LOAD)
        bursts = self._blend(reading, lambda one: one.backlog(level, busy))
        bursts = bursts - self.regularity * np.minimum(bursts, 1) / 2
        if level == "p50":  # the longest few make the variance, and do not move the median
            cv2 = cv2 / np.sqrt(1 + cv2 * (1 - busy))
        scale: Array = np.maximum(cv2 * busy / (2 * (1 - busy)), TINY)
        short: Array = _OVERSHOOT * np.sqrt(cv2) * self.regularity
        if share is None:
            return bursts + scale * np.exp(-short / scale)
        return bursts + np.maximum(scale * np.log(busy / share) - short, 0)

    def through_link_s(self, level: str, mean_s: Array) -> Array:
        """Waiting for a link and moving over it, in a time that follows the prompt's length."""
        prompts, load = self.demand.prompts, self.per_s * mean_s

        def parts(at: str) -> tuple[Array, Array]:
            own = prompts.exceeded_by(share) / prompts.mean if (share := LEVELS[at]) else 1.0
            return mean_s * own, mean_s * self.ahead(at, load, prompts.cv2) + overload_s(at, load)

        means = parts("mean")
        return total_s(level, *zip(means, means if level == "mean" else parts(level), strict=True))


def overload_s(level: str, load: Array) -> Array:
    """The wait behind a queue that builds up all through the hour."""
    return HOUR_S * (1 - (LEVELS[level] or 0.5)) * np.maximum(load - MOST_LOAD, 0)


def total_s(level: str, *parts: Spread) -> Array:
    """Of independent times."""
    means: Array = sum(mean for mean, _ in parts)
    if level not in _SCORES:
        medians: Array = sum(value for _, value in parts)
        return medians ** (1 - _MEDIAN_PULL) * np.minimum(means, _MOST_SKEW * medians) ** _MEDIAN_PULL
    tails = sum(np.maximum(value - mean, 0) ** _TAIL_NORM for mean, value in parts)
    return means + tails ** (1 / _TAIL_NORM)
