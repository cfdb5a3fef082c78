"""The time to a request's first token and between its others, over the requests of a pool, in closed form.

The forms are our own. Their factors were set against the replay, which docs/traffic.md holds them to.
"""

from typing import NamedTuple

import numpy as np

from explorer.model.arrays import TINY, Array, some
from explorer.model.traffic.demand import LEVELS
from explorer.model.traffic.pace import RUNGS, largest, lone_s
from explorer.model.traffic.pool import Pool
from explorer.model.traffic.queues import MOST_LOAD, Spread, overload_s, total_s

_BLOCKED_SHARE = 0.6  # of a tail, the requests that wait behind a long prompt; the others are long themselves
_USUAL_ANSWER, _SHORT_ANSWER = 0.6, 0.92  # the shares of the answers that are longer


class _Steps(NamedTuple):
    """Beside a batch of some size."""

    plain_s: Array
    alone_s: Array  # that a prompt adds if it meets no other
    full_s: Array  # that prompts add to a full step
    service_s: Array  # of a prompt in a queue, with the decoding that goes on beside it
    round_s: Array  # from one chance to start prompts to the next
    filled: Array  # the share of the time that the prompts would take in full steps
    busy: Array  # and that they do take


def _steps(pool: Pool, level: str) -> _Steps:
    read, per_s, packed_s = pool.pace.reading, pool.stream.per_s, pool.sizes.packed_s()
    plain_s, in_step = pool.plain_at(level), read.full / read.chunks
    alone_s, held_s = lone_s(pool.pace, pool.running(level), plain_s), pool.interval * plain_s
    filled = np.minimum(per_s * read.each_s, MOST_LOAD)
    first_s = np.maximum(alone_s - read.each_s, 0) / read.chunks * np.minimum(per_s * (alone_s + held_s), 1)
    round_s = np.minimum((held_s + first_s) / (1 - filled), held_s + packed_s * in_step)
    each_s = pool.sizes.prompt_s(alone_s, per_s * round_s / pool.interval, pool.interval)
    busy = np.clip(per_s * each_s, TINY, MOST_LOAD)
    return _Steps(plain_s, alone_s, packed_s * in_step, packed_s + plain_s / in_step, round_s, filled, busy)


def _queue_s(pool: Pool, level: str, steps: _Steps) -> Array:
    """Other requests' prompts: those ahead, the one under way, and those that join its last step."""
    read, sizes, stream = pool.pace.reading, pool.sizes, pool.stream
    load, share = stream.per_s * steps.service_s, LEVELS[level]
    wait_s = steps.service_s * stream.ahead(level, load, sizes.cv2)
    if share is None:
        stall_s = (
            steps.busy
            * np.minimum(sizes.alone_s(steps.alone_s, 1 + sizes.cv2), steps.full_s)
            / 2
            * (read.lanes > 1)
        )
    else:
        # With even gaps, the prompt before has a head start.
        even = stream.regularity / (1 + stream.demand.burstiness**2 / stream.servers)
        start_s = np.maximum(even / (2 * stream.per_s) - steps.round_s, 0)
        stall_s = np.minimum(sizes.alone_s(steps.alone_s, sizes.left(share / steps.busy)), steps.full_s)
        stall_s = stall_s - start_s * (1 - steps.busy)
        # One long prompt makes the tail: Pakes (1975), doi:10.2307/3212870.
        busy = np.clip(load, TINY, MOST_LOAD)
        rare = share / busy * (_BLOCKED_SHARE * (1 - busy) if level == "p99" else 1)
        wait_s = np.maximum(wait_s, steps.service_s * sizes.left(rare) - start_s * (1 - steps.filled))
    wait_s = np.maximum(wait_s, stall_s)
    joining = stream.crowd("p50" if level == "p50" else "mean", wait_s + steps.round_s / 2, 0.0)
    if some(pool.interval > 1):  # those that were held with it
        held = stream.crowd(level, steps.round_s, sizes.cv2) * (1 - 1 / pool.interval)
        joining = np.maximum(joining, held)
    room_s = np.maximum(steps.full_s - read.each_s, 0) * (0.75 if level == "p99" else 0.5)
    wait_s = wait_s + np.minimum(read.each_s * joining, room_s) + overload_s(level, load)
    return wait_s if pool.only_reads else np.maximum(wait_s, pool.place_wait_s(level))


def _own_s(pool: Pool, level: str, steps: _Steps) -> Spread:
    """The steps that read its own prompt. Each lasts as long as the longest prompt in it."""
    read, sizes = pool.pace.reading, pool.sizes
    crowded_s = steps.alone_s + steps.filled * np.maximum(read.each_s * read.lanes - steps.alone_s, 0)
    together = 1 + (read.lanes > 1) * pool.stream.per_s * steps.round_s

    def time_s(tokens: Array, work: Array, share: float) -> Array:
        chunks = np.maximum(tokens / sizes.tokens * read.chunks * np.minimum(read.lanes / read.full, 1), 1)
        longest = sizes.work(sizes.exceeded_by(1 - (1 - share) ** (1 / together)))
        beside_s = np.minimum(sizes.alone_s(steps.alone_s, longest), steps.full_s)
        return np.maximum(sizes.alone_s(crowded_s, work), beside_s) + chunks * steps.plain_s

    mean_s = time_s(sizes.tokens, 1.0, 0.4)
    if (share := LEVELS[level]) is None:
        return mean_s, mean_s
    tokens = sizes.exceeded_by(share)
    return mean_s, time_s(tokens, sizes.work(tokens), share)


def first_token_s(pool: Pool, level: str) -> Array:
    """From reaching a replica to the end of the prompt."""
    steps, share = _steps(pool, level), LEVELS[level]
    held_s = pool.interval * steps.plain_s
    held_s = held_s + (1 - 1 / pool.interval) * (steps.round_s - held_s) * (level == "p99")
    held_s = held_s * -np.expm1(-np.maximum(pool.running(level) - 1, 0))  # an idle replica starts at once
    turn = held_s * (1 + steps.busy) / 2, held_s * np.minimum((1 - (share or 0.5)) * (1 + steps.busy), 1)
    mean_s = _queue_s(pool, "mean", steps)
    queue = mean_s, _queue_s(pool, level, steps) if share else mean_s
    return total_s(level, _own_s(pool, level, steps), turn, queue)


def step_s(pool: Pool, level: str) -> Array:
    """The mean of a request's steps: longer in a large batch, and where prompts interrupt a short answer."""
    read, sizes, outputs = pool.pace.reading, pool.sizes, pool.stream.demand.outputs
    if not some(read.each_s) or outputs.mean <= 1:  # no prompt, or no token after the first
        return pool.plain_at(level)
    usual_s, plain_s, packed_s = pool.mean_at("p50"), pool.plain_at("p50"), sizes.packed_s()
    each_s = (usual_s - plain_s) * pool.steps / pool.running("p50")
    full_s = packed_s * read.full / read.chunks
    first_s = np.maximum(lone_s(pool.pace, pool.running("p50"), plain_s) - read.each_s, 0) / read.chunks
    first_s = first_s * (1 + np.sqrt(sizes.cv2)) / pool.interval

    def interrupted_s(longer: float, at: str, plain_s: Array) -> Array:
        """The prompts that come during an answer are read in its steps, and so make room for more."""
        count = np.maximum((outputs.exceeded_by(longer) - 1) * pool.steps / (outputs.mean - 1), 1)
        tried_s = plain_s + RUNGS * full_s
        per_step = pool.stream.crowd(at, count * tried_s, sizes.cv2) / count
        added_s = np.minimum(each_s * per_step, first_s + packed_s * per_step)
        return largest(tried_s, plain_s + added_s - tried_s)

    if level in ("mean", "p50"):
        return interrupted_s(0.5, level, pool.plain_at(level))
    # The worst hundredth: of the usual answers, or a tenth of the shortest.
    hit_s = np.maximum(
        interrupted_s(_USUAL_ANSWER, "p99", plain_s), interrupted_s(_SHORT_ANSWER, "p90", plain_s)
    )
    both_s = usual_s + np.hypot(np.maximum(pool.mean_at(level) - usual_s, 0), np.maximum(hit_s - usual_s, 0))
    return np.minimum(both_s, pool.plain_at(level) + full_s)
