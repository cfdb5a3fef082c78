"""A deployment under a stream: one pool for both phases, or one for each. Uncited forms are our own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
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
from explorer.model.traffic.queues import Stream, total_s


class Link(NamedTuple):
    """Paths that each move one prompt's KV cache at a time."""

    paths: Array
    mean_s: Array = 0.0

    def load(self, per_s: Array) -> Array:
        return per_s * self.mean_s / self.paths

    def time_s(self, demand: Demand, per_s: Array, level: str) -> Array:
        if not some(self.mean_s):
            return 0.0
        return Stream(demand, per_s / self.paths, self.paths).through_link_s(level, self.mean_s)


NO_LINK = Link(1.0)


@dataclass(frozen=True)
class Fleet:
    """With both phases on the same replicas, `front` is `back`."""

    stack: Stack
    per_s: Array
    front: Pool
    back: Pool
    fetch: Link
    transfer: Link = NO_LINK

    @property
    def load(self) -> Array:
        links = np.maximum(self.fetch.load(self.per_s), self.transfer.load(self.per_s))
        load: Array = np.maximum(np.maximum(self.front.load, self.back.load), np.maximum(links, TINY))
        return load

    def _stages_s(self, level: str) -> list[Array]:
        """Those on the way to a first token that do not depend on each other."""
        demand, read_s = self.front.stream.demand, tails.first_token_s(self.front, level)
        stages = [read_s + self.transfer.time_s(demand, self.per_s, level)]  # both long where the prompt is
        if some(self.fetch.mean_s):
            stages.append(self.fetch.time_s(demand, self.per_s, level))
        return (
            stages
            if self.front is self.back
            else [*stages, self.stack.engine.handoff_s + joining_s(self.back, level)]
        )

    @cached_property
    def _means_s(self) -> list[Array]:
        return self._stages_s("mean")

    def ttft_s(self, level: str) -> Array:
        stages = self._means_s if level == "mean" else self._stages_s(level)
        if level == "p99" and len(stages) > 1:
            stages = [total_s(level, *zip(self._means_s, stages, strict=True))]
        return self.stack.engine.request_s + sum(stages)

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
    reuse_beside: Callable[[Array], Reuse],
    *,
    most: Array = np.inf,
    interval: Array = 1.0,
    error: Array = 1.0,
) -> Fleet:
    """Prefixes share the HBM with the batch, so their reuse depends on its size."""
    plan, replicas = pools.decode, pools.decode_replicas
    decoding = pace.decoding(stack, plan, demand)

    def pool_with(found: Reuse) -> Pool:
        both = Pace(pace.reading(stack, plan, demand, found.hit_rate, decoding), decoding)
        return Pool(demand, both.stretched(error), per_s, replicas, most, interval)

    pool = pool_with(found := reuse_beside(np.minimum(most, decoding.most)))
    if demand.prefix_fraction:
        full, found = found, reuse_beside(pool.running("p99"))
        pool = pool_with(found) if some(found.hit_rate != full.hit_rate) else pool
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
    transfer, front = (
        transfer_link(stack, demand, pools),
        Pool(demand, reading, per_s, pools.prefill_replicas),
    )
    return Fleet(
        stack,
        per_s,
        front,
        Pool(demand, decoding, per_s, pools.decode_replicas, most, ceiling_per_s=per_s / front.load),
        Link(pools.prefill_replicas * pools.prefill.attention_dp, error * found.fetch_s),
        transfer._replace(mean_s=error * transfer.mean_s),
    )
