"""What each kind of serving benchmark measures, from the model of a replica."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from explorer.model.arrays import Array
from explorer.model.network.rates import UNLIMITED
from explorer.model.serving import replica
from explorer.model.serving.pools import Pools, split
from explorer.model.serving.prefix import Reuse
from explorer.model.serving.records import Stack, Traffic

SETTLING_ROUNDS = 8
REUSED = Reuse(hit_rate=1.0)  # a row gives the share of its prompts that was found in the cache


class Rates(NamedTuple):
    """Of all the GPUs. NaN is what the benchmark does not have."""

    requests_per_s: Array
    ttft_s: Array
    tpot_s: Array
    burst_s: Array = 0.0  # how much longer a client's first request waits, since all of them start together
    queue_s: Array = 0.0  # of `ttft_s`, the wait for a pool that is full
    tails: tuple[Array, ...] = ()  # of an open loop


# The last argument is the requests in flight on all replicas together; UNLIMITED where none is given.
Mode = Callable[[Stack, Traffic, Pools, Array], Rates]


def _spread_over(pools: Pools, serve: Callable[[Array], replica.Service], in_flight: Array) -> Rates:
    """With fewer requests than replicas, some stand idle."""
    busy = np.minimum(pools.decode_replicas, in_flight)
    service = serve(in_flight / busy)
    return Rates(
        busy * service.requests_per_s, np.where(in_flight < UNLIMITED, service.ttft_s, np.nan), service.tpot_s
    )


def continuous(stack: Stack, traffic: Traffic, pools: Pools, in_flight: Array) -> Rates:
    """Groups start a prompt each together. A lone one with every request at hand fills its steps."""
    plan = pools.decode
    held = np.where((in_flight < UNLIMITED) | (plan.attention_dp > 1), plan.attention_dp, UNLIMITED)
    rates = _spread_over(
        pools, lambda count: replica.aggregated(stack, plan, traffic, count, REUSED, held), in_flight
    )
    admitted = np.minimum(in_flight / pools.decode_replicas, replica.most_running(stack, plan, traffic))
    prefills_per_s = replica.prefiller(stack, plan, traffic, REUSED).requests_per_s
    return rates._replace(burst_s=np.maximum(admitted - 1, 0) / 2 / prefills_per_s)


def static_batch(stack: Stack, traffic: Traffic, pools: Pools, in_flight: Array) -> Rates:
    return _spread_over(
        pools, lambda size: replica.static_batch(stack, pools.decode, traffic, size), in_flight
    )


def decode_only(stack: Stack, traffic: Traffic, pools: Pools, in_flight: Array) -> Rates:
    rates = _spread_over(pools, lambda count: replica.decoder(stack, pools.decode, traffic, count), in_flight)
    return rates._replace(ttft_s=np.nan)


def prefill_only(stack: Stack, traffic: Traffic, pools: Pools, in_flight: Array) -> Rates:
    """The table's plan is the one in `pools.decode`, as in every mode."""
    front = replica.prefiller(stack, pools.decode, traffic, REUSED)
    return Rates(pools.decode_replicas * front.requests_per_s, front.crowded_s, np.nan)


def disaggregated(stack: Stack, traffic: Traffic, pools: Pools, in_flight: Array) -> Rates:
    """A closed loop over both pools: the requests that wait for their first token are not decoding."""
    front = replica.prefiller(stack, pools.prefill, traffic, REUSED)
    most = pools.decode_replicas * np.maximum(replica.most_running(stack, pools.decode, traffic), 1)
    decoding = np.minimum(in_flight, most)
    for _ in range(SETTLING_ROUNDS):
        busy = pools._replace(decode_replicas=np.minimum(pools.decode_replicas, decoding))
        back = replica.decoder(stack, pools.decode, traffic, decoding / busy.decode_replicas)
        joined = split(stack, traffic, busy, front, back, most_load=1.0)
        decode_s = traffic.output_tokens * back.tpot_s
        requests_per_s = np.minimum(in_flight / (joined.service.ttft_s + decode_s), most / decode_s)
        requests_per_s = np.minimum(requests_per_s, joined.most_requests_per_s)
        decoding = requests_per_s * decode_s
    ttft_s = np.where(in_flight < UNLIMITED, in_flight / requests_per_s - decode_s, np.nan)
    burst_s = (np.minimum(in_flight, most) - 1) / 2 / (pools.prefill_replicas * front.requests_per_s)
    return Rates(requests_per_s, ttft_s, back.tpot_s, burst_s, np.maximum(ttft_s - joined.service.ttft_s, 0))
