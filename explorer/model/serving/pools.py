"""Disaggregated serving: pools for prefill and decode, joined by a transfer of each prompt's KV cache.

The arrangement is DistServe's: Zhong et al. (2024), arXiv:2401.09670. Uncited forms are our own.
"""

from typing import NamedTuple

import numpy as np

from explorer.model.arrays import Array, Flags
from explorer.model.serving.records import Plan, Stack, Traffic
from explorer.model.serving.replica import Prefiller, Service, queue_wait, transfer_s


class Pools(NamedTuple):
    prefill: Plan
    prefill_replicas: Array
    decode: Plan
    decode_replicas: Array
    in_domain: Flags  # every domain has both pools, so transfers stay on the scale-up fabric

    @property
    def gpus(self) -> Array:
        return self.prefill_replicas * self.prefill.gpus + self.decode_replicas * self.decode.gpus


class Split(NamedTuple):
    service: Service  # of the whole cluster
    transfer_s: Array
    link_load: Array
    most_requests_per_s: Array  # that prefill and the transfer let through


def prefill_s(stack: Stack, prefill: Prefiller, load: Array) -> Array:
    """Time from a request's arrival until its prompt is done, at this share of the replica's highest rate."""
    # Steps fill up as the load grows. A prompt waits for the one under way, and for those ahead of it.
    prompt_s = prefill.alone_s + load * (prefill.crowded_s - prefill.alone_s)
    turns: Array = np.maximum(load / 2, queue_wait(stack.engine, load, np.maximum(prefill.prompts, 1)))
    turn_s: Array = np.maximum(prompt_s, prefill.fetch_s)
    return stack.engine.request_s + prefill.fetch_s + turns * turn_s + prompt_s


def split(
    stack: Stack,
    traffic: Traffic,
    pools: Pools,
    prefill: Prefiller,
    decode: Service,
    most_load: Array | None = None,
) -> Split:
    """The service at the pace of the slowest of decode, and of prefill and transfer at `most_load`."""
    send_s, take_s = (
        transfer_s(stack, plan, traffic, pools.in_domain) for plan in (pools.prefill, pools.decode)
    )
    senders = pools.prefill_replicas * pools.prefill.attention_dp
    transfers_per_s = np.minimum(senders / send_s, pools.decode_replicas * pools.decode.attention_dp / take_s)
    prefills_per_s = pools.prefill_replicas * prefill.requests_per_s
    most_load = stack.engine.most_load if most_load is None else most_load
    most_per_s = most_load * np.minimum(prefills_per_s, transfers_per_s)
    requests_per_s = np.minimum(pools.decode_replicas * decode.requests_per_s, most_per_s)
    load, link_load, move_s = (
        requests_per_s / prefills_per_s,
        requests_per_s / transfers_per_s,
        np.maximum(send_s, take_s),
    )
    moved_s = stack.engine.handoff_s + move_s * (1 + queue_wait(stack.engine, link_load))
    ttft_s = prefill_s(stack, prefill, load) + moved_s + decode.ttft_s + decode.tpot_s
    return Split(
        Service(requests_per_s, ttft_s, decode.tpot_s, decode.decoding), move_s, link_load, most_per_s
    )
