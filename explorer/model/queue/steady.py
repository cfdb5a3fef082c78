"""The waits of jobs that come again and again, once the queue no longer shows its start. Our own method."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.model.arrays import DAY_S
from explorer.model.queue.records import Holds, Jobs, Pool, Stream

SLIGHT_BACKLOG = 0.002  # of a lap's work

Vector = NDArray[Any]


class Lap(NamedTuple):
    wait_s: Vector
    growth: float  # the share of the work that a queue which never empties falls behind by; else 0


def tiled(streams: Sequence[Stream], length_s: float) -> tuple[Vector, Vector]:
    """The times of submission in order, and each job's place among those of all the streams, end to end."""
    times, places, first = [], [], 0
    for one in streams:
        laps = np.arange(np.ceil(length_s / one.span_s - 1e-9))
        submit_s = np.add.outer(laps * one.span_s, one.submit_s).ravel()
        times.append(submit_s[: submit_s.searchsorted(length_s)])
        places.append(first + np.arange(len(times[-1])) % len(one.gpus))
        first += len(one.gpus)
    order = np.argsort(submit_s := np.concatenate(times), kind="stable")
    return submit_s[order], np.concatenate(places)[order]


def busiest_s(streams: Sequence[Stream]) -> float:
    """The time of day around which most jobs come, as a circular mean."""
    turn = sum(np.exp(2j * np.pi * one.submit_s / DAY_S).sum() / one.span_s for one in streams)
    return float(np.angle(turn) / (2 * np.pi) % 1 * DAY_S)


def _from_earlier_laps(jobs: Jobs, length_s: float) -> Jobs:
    """Those that would still run as a lap begins, had none waited."""
    ends_s = jobs.submit_s + jobs.run_s
    late = np.flatnonzero(ends_s > length_s)
    copies = np.ceil(ends_s[late] / length_s).astype(int) - 1
    job = late.repeat(copies)
    laps = 1 + np.arange(len(job)) - (np.cumsum(copies) - copies).repeat(copies)
    return Jobs(np.zeros(len(job)), ends_s[job] - laps * length_s, jobs.gpus[job], 0 * job)


def _lap(carried: Jobs, jobs: Jobs, holds: Holds, pool: Pool, length_s: float) -> tuple[Vector, Jobs, float]:
    """The waits of its own jobs, what is left at its end, and the share of its work that has not started."""
    from explorer.model.queue.scheduler import replay

    both = Jobs(*map(np.concatenate, zip(carried, jobs, strict=True)))
    wait_s, end_s = replay(both, holds, pool)
    left = np.flatnonzero(end_s > length_s)
    waits = end_s[left] - both.run_s[left] > length_s
    left, waits = left[np.argsort(waits, kind="stable")], np.sort(waits)
    left_s = np.minimum(end_s[left] - length_s, both.run_s[left])
    rest = Jobs(np.zeros(len(left)), left_s, both.gpus[left], both.rank[left] * waits)
    return wait_s, rest, float(left_s[waits] @ rest.gpus[waits] / (jobs.run_s @ jobs.gpus))


def steady_lap(jobs: Jobs, holds: Holds, pool: Pool, length_s: float) -> Lap:
    """The first lap; or where that leaves a backlog, a second that starts with it."""
    again = Holds(holds.start_s + length_s, holds.end_s + length_s, holds.first, holds.past)
    holds, count = Holds(*map(np.concatenate, zip(holds, again, strict=True))), len(jobs.gpus)
    wait_s, rest, backlog = _lap(_from_earlier_laps(jobs, length_s), jobs, holds, pool, length_s)
    if backlog < SLIGHT_BACKLOG:
        return Lap(wait_s[-count:], 0.0)
    wait_s, last, _ = _lap(rest, jobs, holds, pool, length_s)
    started_s = np.maximum.accumulate(np.append(rest.submit_s, jobs.submit_s) + wait_s)
    empties = np.any(started_s[-count - 1 : -1] <= jobs.submit_s)
    growth = (last.run_s @ last.gpus - rest.run_s @ rest.gpus) / (jobs.run_s @ jobs.gpus)
    return Lap(wait_s[-count:], 0.0 if empties or growth < SLIGHT_BACKLOG else float(growth))
