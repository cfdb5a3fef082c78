"""A batch scheduler, event by event: first come first served within a rank, with EASY backfill.

The first job that cannot start has servers reserved, and others may pass it only where they leave those free
in time. Run times are known exactly. All that is compiled together stands here, as the compiler's cache sees
no change in another file.
"""

import heapq
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.model.queue.compiled import compiled, inner
from explorer.model.queue.records import Holds, Jobs, Pool

BACKFILL_DEPTH = 200  # waiting jobs that are tried whenever GPUs come free
_WORD = 62  # servers in each word of a set
_NONE = -1

Vector = NDArray[Any]


class _Gpus(NamedTuple):
    """Who has each GPU. A job of up to a server lies in one; a larger one takes empty servers, and those
    in one scale-up domain if it fits one."""

    server: int  # GPUs in each
    domain_servers: int
    server_of: Vector
    holder: Vector
    until_s: Vector
    following: Vector  # the holder's next GPU
    first: Vector  # of each holder
    free: Vector  # in each server
    by_free: Vector  # for each such count, the set of servers; then the reserved ones
    empty: Vector  # servers in each domain; then in all


@inner
def _count(gpus: _Gpus, at: int, change: int) -> None:
    was, word, bit = gpus.free[at], at // _WORD, 1 << (at % _WORD)
    gpus.free[at] = was + change
    gpus.by_free[was, word] &= ~bit
    gpus.by_free[was + change, word] |= bit
    emptied = int(was + change == gpus.server) - int(was == gpus.server)
    gpus.empty[at // gpus.domain_servers] += emptied
    gpus.empty[-1] += emptied


@inner
def _take(gpus: _Gpus, gpu: int, job: int, until_s: float) -> None:
    gpus.holder[gpu], gpus.until_s[gpu] = job, until_s
    gpus.following[gpu], gpus.first[job] = gpus.first[job], gpu


@inner
def _release(gpus: _Gpus, job: int) -> None:
    freed, gpu, gpus.first[job] = 0, gpus.first[job], _NONE
    while gpu != _NONE:
        gpus.holder[gpu], gpus.until_s[gpu] = _NONE, -np.inf
        freed, at, gpu = freed + 1, gpus.server_of[gpu], gpus.following[gpu]
        if gpu == _NONE or gpus.server_of[gpu] != at:
            _count(gpus, at, freed)
            freed = 0


@inner
def _fullest_with_room(gpus: _Gpus, size: int, outlasts: bool) -> int:
    """Best fit, and of equals the first: the last servers are the ones that are only lent."""
    for free in range(size, gpus.server + 1):
        for word in range(gpus.by_free.shape[1]):
            found = gpus.by_free[free, word] & ~(gpus.by_free[-1, word] * outlasts)
            if found:
                return word * _WORD + math.frexp(float(found & -found))[1] - 1
    return _NONE


@inner
def _is_open(gpus: _Gpus, at: int, outlasts: bool) -> bool:
    reserved = gpus.by_free[-1, at // _WORD] >> (at % _WORD) & 1
    return bool(gpus.free[at] == gpus.server and not (outlasts and reserved))


@inner
def _block(gpus: _Gpus, servers: int) -> int:
    """The servers among which a job of so many must lie."""
    return gpus.domain_servers if servers <= gpus.domain_servers else len(gpus.free)


@inner
def _first_of_block(gpus: _Gpus, servers: int, outlasts: bool) -> int:
    """Of the fullest block that has so many empty servers."""
    block, best, least = _block(gpus, servers), _NONE, len(gpus.free) + 1
    for start in range(0, len(gpus.free) * (gpus.empty[-1] >= servers), block):
        room = gpus.empty[start // block if block == gpus.domain_servers else -1]
        if outlasts and room >= servers:
            room = 0
            for at in range(start, min(start + block, len(gpus.free))):
                room += _is_open(gpus, at, outlasts)
        if servers <= room < least:
            best, least = start, room
    return best


@inner
def _place(gpus: _Gpus, job: int, size: int, until_s: float, outlasts: bool) -> bool:
    """A job that `outlasts` the head's wait keeps off the servers that are reserved for it."""
    several = size > gpus.server
    if several:
        at = _first_of_block(gpus, -(-size // gpus.server), outlasts)
    else:
        at = _fullest_with_room(gpus, size, outlasts)
    if at == _NONE:
        return False
    while size:
        if not several or _is_open(gpus, at, outlasts):
            taken, gpu = min(size, gpus.free[at]), at * gpus.server
            _count(gpus, at, -taken)
            for _ in range(taken):
                while gpus.holder[gpu] != _NONE:
                    gpu += 1
                _take(gpus, gpu, job, until_s)
            size -= taken
        at += 1
    return True


@inner
def _least(values: Vector, first: int, past: int, count: int, kept: Vector) -> float:
    """The greatest of the `count` least of these values, by insertion into `kept`."""
    for at in range(count):
        kept[at] = np.inf
    for at in range(first, past):
        place = count - 1
        if values[at] < kept[place]:
            while place and kept[place - 1] > values[at]:
                kept[place] = kept[place - 1]
                place -= 1
            kept[place] = values[at]
    return float(kept[count - 1])


@inner
def _reserve(gpus: _Gpus, size: int, ready_s: Vector, spare: Vector) -> float:
    """The servers on which a job can start soonest, and when. The two arrays are room to work in."""
    servers, total = -(-size // gpus.server), len(gpus.free)
    for at in range(total):
        if size < gpus.server:
            ready_s[at] = _least(gpus.until_s, at * gpus.server, (at + 1) * gpus.server, size, spare)
            continue
        latest_s = -np.inf
        for gpu in range(at * gpus.server, (at + 1) * gpus.server):
            latest_s = max(latest_s, gpus.until_s[gpu])
        ready_s[at] = latest_s
    block, soonest_s, first = total if servers == 1 else _block(gpus, servers), np.inf, 0
    for start in range(0, total, block):
        time_s = _least(ready_s, start, min(start + block, total), servers, spare)
        if time_s < soonest_s:
            soonest_s, first = time_s, start
    for word in range(gpus.by_free.shape[1]):
        gpus.by_free[-1, word] = 0
    # Those that are still busy first, which leaves the free ones to backfill.
    for empty in range(2):
        for at in range(first, min(first + block, total)):
            if servers and ready_s[at] <= soonest_s and (ready_s[at] == -np.inf) == empty:
                gpus.by_free[-1, at // _WORD] |= 1 << (at % _WORD)
                servers -= 1
    return float(soonest_s)


@compiled
def _all_free(pool: Pool, holders: int) -> _Gpus:
    servers, domain_servers = -(-pool.gpus // pool.server), max(pool.domain // pool.server, 1)
    size = servers * pool.server
    gpus = _Gpus(
        pool.server,
        domain_servers,
        np.arange(size) // pool.server,
        np.full(size, _NONE),
        np.full(size, -np.inf),
        np.full(size, _NONE),
        np.full(holders + 1, _NONE),
        np.zeros(servers, np.int64),
        np.zeros((pool.server + 2, servers // _WORD + 1), np.int64),
        np.zeros(-(-servers // domain_servers) + 1, np.int64),
    )
    for at in range(servers):
        _count(gpus, at, pool.server)
    for gpu in range(pool.gpus, size):  # the rest of the last server is another's
        _take(gpus, gpu, holders, np.inf)
        _count(gpus, servers - 1, -1)
    return gpus


class _Queue(NamedTuple):
    """One list holds all that wait: a mark for each rank, with that rank's jobs behind it in order."""

    jobs: Jobs
    after: Vector  # each job, and then each mark
    last: Vector  # of each rank
    left_s: Vector
    wait_s: Vector  # less the time now, while it waits
    end_s: Vector  # of each job, and then of each hold; infinite while it waits


@inner
def _enqueue(queue: _Queue, job: int) -> int:
    """Returns what stands before it."""
    after, last, rank = queue.after, queue.last, queue.jobs.rank[job]
    before = last[rank] if last[rank] < job else len(after) - len(last) + rank
    while _NONE < after[before] < job:
        before = after[before]
    after[job], after[before] = after[before], job
    if before == last[rank]:
        last[rank] = job
    return int(before)


@inner
def _take_back(gpus: _Gpus, queue: _Queue, holds: Holds, at: int, lost_s: float) -> None:
    holder, now_s = len(queue.left_s) + at, holds.start_s[at]
    for gpu in range(holds.first[at], holds.past[at]):
        job = gpus.holder[gpu]
        if job != _NONE:
            _release(gpus, job)
            queue.left_s[job] = min(queue.end_s[job] - now_s + lost_s, queue.left_s[job])
            queue.wait_s[job] -= now_s
            queue.end_s[job] = np.inf
            _enqueue(queue, job)
        _take(gpus, gpu, holder, holds.end_s[at])
        _count(gpus, gpus.server_of[gpu], -1)
    queue.end_s[holder] = holds.end_s[at]


@compiled
def replay(jobs: Jobs, holds: Holds, pool: Pool) -> tuple[Vector, Vector]:
    """Each job's time in the queue, and its end. Every job must fit the pool.

    A job on GPUs that are taken back keeps its place in the queue, and loses `pool.lost_s` of its work.
    """
    count, ranks, size_of = len(jobs.gpus), jobs.rank.max() + 1, jobs.gpus
    gpus = _all_free(pool, count + len(holds.start_s))
    after, last = np.full(count + ranks, _NONE), np.arange(count, count + ranks)
    for rank in range(1, ranks):
        after[count + rank - 1] = count + rank
    left_s, wait_s, end_s = jobs.run_s.copy(), -jobs.submit_s, np.full(len(gpus.first), np.inf)
    queue, ends = _Queue(jobs, after, last, left_s, wait_s, end_s), [(np.inf, 0)]
    ready_s, spare = np.empty(len(gpus.free)), np.empty(max(size_of.max(), pool.server))
    arrived, held, head, reserved_for, reserved_s = 0, 0, _NONE, _NONE, 0.0
    while True:
        arrives_s = jobs.submit_s[arrived] if arrived < count else np.inf
        holds_s = holds.start_s[held] if held < len(holds.start_s) else np.inf
        changes_s = min(holds_s, ends[0][0])
        now_s, before, tries = min(arrives_s, changes_s), count, BACKFILL_DEPTH
        if now_s == np.inf:
            return wait_s, end_s[:count]
        while ends[0][0] == now_s:
            _, ended = heapq.heappop(ends)
            if end_s[ended] == now_s:
                _release(gpus, ended)
        while held < len(holds.start_s) and holds.start_s[held] == now_s:
            _take_back(gpus, queue, holds, held, pool.lost_s)
            heapq.heappush(ends, (holds.end_s[held], count + held))
            held, reserved_for = held + 1, _NONE
        if now_s < changes_s:
            place = _enqueue(queue, arrived)
            if head != _NONE and jobs.rank[arrived] >= jobs.rank[head]:  # no other job can start
                before, tries = place, 1
            arrived += 1
        if tries > 1:
            head = _NONE
        too_large, too_large_to_outlast = pool.gpus + 1, pool.gpus + 1
        while after[before] != _NONE and tries and too_large > 1 and (pool.backfill or head == _NONE):
            job = after[before]
            if job >= count:
                before = job
                continue
            size, until_s = size_of[job], now_s + left_s[job]
            if head not in (_NONE, reserved_for) and size < too_large:
                reserved_for, reserved_s = head, _reserve(gpus, size_of[head], ready_s, spare)
            outlasts = head != _NONE and until_s > reserved_s
            may_fit = size < too_large and not (outlasts and size >= too_large_to_outlast)
            if may_fit and _place(gpus, job, size, until_s, outlasts):
                wait_s[job] += now_s
                end_s[job], after[before] = until_s, after[job]
                heapq.heappush(ends, (until_s, job))
                if last[jobs.rank[job]] == job:
                    last[jobs.rank[job]] = before
                if head == _NONE:
                    reserved_for = _NONE
                continue
            too_large_to_outlast = min(too_large_to_outlast, size)
            too_large = too_large if outlasts else min(too_large, size)
            head, before, tries = job if head == _NONE else head, job, tries - 1
