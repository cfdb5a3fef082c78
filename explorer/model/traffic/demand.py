"""What the model keeps of a stream of requests: a few tables, whose size does not grow with the stream.

Times are counted in mean gaps between arrivals, so the tables hold at any rate.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.model.arrays import TINY, Array

Table = tuple[float, ...]

# Where the tables are given.
LOADS = 1 / (1 + np.exp(-np.linspace(-7, 5, 41)))
WINDOWS = np.geomspace(1e-3, 1e7, 41)  # mean gaps
SHARES = np.concatenate([np.geomspace(1e-3, 0.25, 20), np.linspace(0.3, 1, 8)])  # of the requests
CACHE_SHARES = np.geomspace(1e-5, 1, 41)  # of the working set

# The share of the requests that fare worse; None stands for the mean.
LEVELS = {"mean": None, "p50": 0.5, "p90": 0.1, "p99": 0.01}


class Requests(NamedTuple):
    """A stream, in order of arrival. Request i has the blocks from `block_ends[i - 1]` to `block_ends[i]`."""

    arrival_s: NDArray[Any]
    input_tokens: NDArray[Any]
    output_tokens: NDArray[Any]
    blocks: NDArray[Any] | None = None  # the hashes of the prompts' blocks, end to end
    block_ends: NDArray[Any] | None = None
    block_tokens: float = 0


@dataclass(frozen=True)
class Lengths:
    """A distribution of lengths in tokens."""

    moments: Table  # the first four
    above: Table  # the length that each of SHARES of the requests exceed
    left: Table  # the length past which each of SHARES of all the tokens lie
    left_squared: Table  # and of all the pairs of tokens

    @property
    def mean(self) -> float:
        return self.moments[0]

    @property
    def cv2(self) -> float:
        """The squared coefficient of variation."""
        return max(self.moments[1] / self.mean**2 - 1, 0.0)

    def exceeded_by(self, share: Array) -> Array:
        return np.interp(np.log(np.maximum(share, TINY)), np.log(SHARES), self.above, right=0.0)

    def outlasted_by(self, share: Array, *, squared: bool = False) -> Array:
        lengths = self.left_squared if squared else self.left
        return np.interp(np.log(np.maximum(share, TINY)), np.log(SHARES), lengths)


@dataclass(frozen=True)
class Arrivals:
    """How requests bunch, as they see it themselves; a table for each of LEVELS."""

    backlogs: dict[str, Table]  # found ahead, at one server that is busy for each of LOADS of the time
    crowds: dict[str, Table]  # other arrivals in each of WINDOWS beside one

    def backlog(self, level: str, load: Array) -> Array:
        at: Array = np.clip(load, LOADS[0], LOADS[-1])
        return np.expm1(
            np.interp(np.log(at / (1 - at)), np.log(LOADS / (1 - LOADS)), np.log1p(self.backlogs[level]))
        )

    def crowd(self, level: str, window: Array) -> Array:
        """Past the last window, the rate is the mean."""
        counts: Array = np.interp(
            np.log(np.maximum(window, TINY)), np.log(WINDOWS), np.log1p(self.crowds[level])
        )
        return np.asarray(np.expm1(counts) * np.maximum(window / WINDOWS[-1], 1))


@dataclass(frozen=True)
class Demand:
    """Lengths and arrivals are those of the busiest hour."""

    requests_per_s: float  # the mean
    peak_to_mean: float
    hours: Table  # the load of each 24th of the time over the peak's, from the busiest down
    burstiness: float
    input_tokens: float  # means over all hours
    output_tokens: float
    prompt_arrivals: Arrivals  # with each request weighed by the prompts around it
    answer_arrivals: Arrivals
    prompts: Lengths
    fresh: Lengths  # what is left of prompts whose prefix is found
    outputs: Lengths
    held_input_tokens: float  # the mean prompt of the requests that are decoding
    held_cv2: float  # of the tokens that a request holds, times its steps
    longest_tokens: float  # of a request, prompt and answer
    working_set_tokens: float = 0.0
    hits: Table = ()  # of the reusable tokens, those found in a cache of each of CACHE_SHARES

    @property
    def peak_per_s(self) -> float:
        return self.requests_per_s * self.peak_to_mean

    @property
    def prefix_fraction(self) -> float:
        return 1 - self.fresh.mean / self.prompts.mean

    def hit_rate(self, cached_share: Array) -> Array:
        """With no table, all prefixes are equally popular."""
        return np.interp(cached_share, [0, *CACHE_SHARES], [0, *self.hits]) if self.hits else cached_share
