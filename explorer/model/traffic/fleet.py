"""A deployment under a stream: one pool for both phases, or one for each. Uncited forms are our own."""

from typing import NamedTuple

import numpy as np

from explorer.model.arrays import TINY, Array, some
from explorer.model.serving.pools import Pools
from explorer.model.serving.prefix import Reuse
from explorer.model.serving.records import Stack
from explorer.model.serving.replica import transfer_s
from explorer.model.serving.step import tokens_per_step
from explorer.model.traffic import pace, tails
from explorer.model.traffic.demand import Demand
from explorer.model.traffic.pace import Pace
from explorer.model.traffic.pool import Pool
from explorer.model.traffic.queues import Spread, Stream, total_s


class Link(NamedTuple):
    """Paths that each move one prompt's KV cache at a time."""

    count: Array
    mean_s: Array = 0.0

    def load(self, per_s: Array) -> Array:
        return per_s * self.mean_s / self.count

    def time_s(self, demand: Demand, per_s: Array, level: str) -> Spread:
        if not some(self.mean_s):
            return 0.0, 0.0
        stream = Stream(demand, per_s / self.count, self.count)
        return stream.through_link_s("mean", self.mean_s), stream.through_link_s(level, self.mean_s)


class Fleet(NamedTuple):
    """With both phases on the same replicas, `front` is `back`."""

    stack: Stack
    per_s: Array
    front: Pool
    back: Pool
    fetch: Link
    transfer: Link = Link(1.0)

    @property
    def load(self) -> Array:
        links = np.maximum(self.fetch.load(self.per_s), self.transfer.load(self.per_s))
        return np.maximum(np.maximum(self.front.load, self.back.load), np.maximum(links, TINY))

    def ttft_s(self, level: str) -> Array:
        demand, back = self.front.stream.demand, self.back
        parts = [self.fetch.time_s(demand, self.per_s, level)] * some(self.fetch.mean_s)
        read_s = tails.first_token_s(self.front, level)
        if self.front is back and not parts:
            return self.stack.engine.request_s + read_s
        mean_s = read_s if level == "mean" else tails.first_token_s(self.front, "mean")
        moved = self.transfer.time_s(demand, self.per_s, level)  # long where the prompt is
        parts.append((mean_s + moved[0], read_s + moved[1]))
        if self.front is not back:
            parts.append((joining_s(back, "mean"), joining_s(back, level)))
        total = sum(value for _, value in parts) if level == "p50" else total_s(level, *parts)
        return self.stack.engine.request_s + total

    def tpot_s(self, level: str) -> Array:
        return tails.step_s(self.back, level) / tokens_per_step(self.stack)


def joining_s(pool: Pool, level: str) -> Array:
    """In a pool that only decodes: a place in the batch, the step under way, and the first of its own."""
    return pool.place_wait_s(level) + pool.plain_at(level) * (2 if level == "p99" else 1.5)


def together(
    stack: Stack,
    demand: Demand,
    pools: Pools,
    per_s: Array,
    found: Reuse,
    *,
    most: Array = np.inf,
    interval: Array = 1.0,
    error: Array = 1.0,
) -> Fleet:
    plan, replicas = pools.decode, pools.decode_replicas
    decoding = pace.decoding(stack, plan, demand)
    both = Pace(pace.reading(stack, plan, demand, found.hit_rate, decoding), decoding).stretched(error)
    pool = Pool(demand, both, per_s, replicas, most, interval)
    return Fleet(stack, per_s, pool, pool, Link(replicas * plan.attention_dp, error * found.fetch_s))


def transfer_link(stack: Stack, demand: Demand, pools: Pools) -> Link:
    """At the pace of the slower end, on as many paths as the busier pool has."""
    request = pace.mean_request(demand)
    send_s, take_s = (
        transfer_s(stack, plan, request, pools.in_domain) for plan in (pools.prefill, pools.decode)
    )
    senders = pools.prefill_replicas * pools.prefill.attention_dp
    per_s = np.minimum(senders / send_s, pools.decode_replicas * pools.decode.attention_dp / take_s)
    move_s = np.maximum(send_s, take_s)
    return Link(per_s * move_s, move_s)


def apart(
    stack: Stack,
    demand: Demand,
    pools: Pools,
    per_s: Array,
    found: Reuse,
    *,
    most: Array = np.inf,
    error: Array = 1.0,
) -> Fleet:
    reading = Pace(reading=pace.reading(stack, pools.prefill, demand, found.hit_rate)).stretched(error)
    decoding = Pace(decoding=pace.decoding(stack, pools.decode, demand, apart=True)).stretched(error)
    transfer = transfer_link(stack, demand, pools)
    return Fleet(
        stack,
        per_s,
        Pool(demand, reading, per_s, pools.prefill_replicas),
        Pool(demand, decoding, per_s, pools.decode_replicas, most),
        Link(pools.prefill_replicas * pools.prefill.attention_dp, error * found.fetch_s),
        transfer._replace(mean_s=error * transfer.mean_s),
    )
