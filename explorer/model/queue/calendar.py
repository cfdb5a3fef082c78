"""When the GPUs that other work lends to a queue are to be had. The forms are our own."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.model.arrays import DAY_S
from explorer.model.queue.records import Holds

TICKS = 128  # in a period; runs that are as long in these share a replay


class Runs(NamedTuple):
    """Runs that follow each other on the same GPUs, once in each period."""

    period_s: float
    times_s: tuple[float, ...]
    gpus: tuple[int, ...]

    @property
    def mean_gpus(self) -> float:
        return float(np.dot(self.times_s, self.gpus) / max(self.period_s, sum(self.times_s)))


class Loans(NamedTuple):
    """What is lent, and when it is with its owners. All periods begin together, which is the worst case."""

    runs: tuple[Runs, ...] = ()
    hours: tuple[int, ...] = (0,)  # the GPUs that serving takes back in each part of a day, the most first

    @property
    def gpus(self) -> int:
        return sum(max(one.gpus) for one in self.runs) + self.hours[0]

    @property
    def mean_held(self) -> float:
        return sum(one.mean_gpus for one in self.runs) + float(np.mean(self.hours))


class Phase(NamedTuple):
    length_s: float
    held: tuple[int, ...]  # by each of the runs


def phases_of(runs: Sequence[Runs], span_s: float) -> list[Phase]:
    """Over the longest period, in which the shorter ones come a whole number of times."""
    cycle_s, changes = max((one.period_s for one in runs), default=span_s), []
    for one in runs:
        times, whole_s = round(cycle_s / one.period_s), max(one.period_s, sum(one.times_s))
        ticks = [max(round(TICKS * time_s / whole_s), 1) for time_s in one.times_s]
        starts = np.minimum([0, *accumulate(ticks)], TICKS) / TICKS
        changes.append(
            (np.add.outer(np.arange(times), starts).ravel() / times, np.tile([*one.gpus, 0], times))
        )
    edges = np.unique(np.concatenate([[0, 1], *(starts for starts, _ in changes)]).round(9))
    return [
        Phase(
            cycle_s * float(end - start),
            tuple(int(gpus[starts.searchsorted((start + end) / 2) - 1]) for starts, gpus in changes),
        )
        for start, end in pairwise(edges)
    ]


def played(phases: Sequence[Phase], span_s: float, most_s: float) -> tuple[Phase, ...]:
    """The phases over a whole number of passes of the jobs, which come again every `span_s`."""
    cycle_s = sum(one.length_s for one in phases)
    times, passes = max(round(span_s / cycle_s), 1), max(round(min(cycle_s, most_s) / span_s), 1)
    return (
        tuple(Phase(one.length_s * passes * span_s / (times * cycle_s), one.held) for one in phases) * times
    )


def _spells(
    phases: Sequence[Phase], lent: Sequence[int], hours: Sequence[int], first: int, peak_s: float
) -> Iterator[tuple[float, float, int, int]]:
    """Each owner takes the last of its GPUs first."""
    ends_s = list(accumulate((one.length_s for one in phases), initial=0.0))
    for at, gpus in enumerate(lent):
        first, since = first + gpus, 0
        for now in range(1, len(phases) + 1):
            if now == len(phases) or phases[now].held[at] != phases[since].held[at]:
                yield ends_s[since], ends_s[now], first - phases[since].held[at], first
                since = now
    for parts, (more, fewer) in enumerate(pairwise([*hours, 0]), 1):
        half_s, past = DAY_S * parts / len(hours) / 2, first + hours[0]
        for noon_s in np.arange(peak_s - DAY_S, ends_s[-1] + DAY_S, DAY_S) if more > fewer else ():
            yield max(noon_s - half_s, 0), min(noon_s + half_s, ends_s[-1]), past - more, past - fewer


def holds_of(
    phases: Sequence[Phase], lent: Sequence[int], hours: Sequence[int], first: int, peak_s: float
) -> Holds:
    """The lent GPUs begin at `first`: those of each of the runs, then serving's, which peaks at `peak_s`."""
    spells = sorted(one for one in _spells(phases, lent, hours, first, peak_s) if one[0] < one[1])
    table: NDArray[Any] = np.array([one for one in spells if one[2] < one[3]], float).reshape(-1, 4).T.copy()
    return Holds(table[0], table[1], table[2].astype(np.int64), table[3].astype(np.int64))
