"""Separate pools for prefill and decode, joined by a transfer of each prompt's KV cache."""

from typing import NamedTuple

import numpy as np

from explorer.model.arrays import Array
from explorer.model.serving.records import Plan, Stack, Traffic
from explorer.model.serving.replica import MOST_LOAD, Prefiller, Service, queue_wait, transfer_s


class Pools(NamedTuple):
    prefill: Plan
    prefill_replicas: Array
    decode: Plan
    decode_replicas: Array
    in_domain: Array  # every domain has both pools, so transfers stay on the scale-up fabric

    @property
    def gpus(self) -> Array:
        return self.prefill_replicas * self.prefill.gpus + self.decode_replicas * self.decode.gpus


class Split(NamedTuple):
    service: Service  # of the whole cluster
    transfer_s: Array
    link_load: Array
    most_requests_s: Array  # that prefill and the transfer let through


def prefill_s(stack: Stack, front: Prefiller, load: Array) -> Array:
    """From a request's arrival until its prompt is done, at this share of the replica's highest rate."""
    # Steps fill up as the load grows. A prompt waits for the one under way, and for those ahead of it.
    prompt_s = front.alone_s + load * (front.crowded_s - front.alone_s)
    turns = np.maximum(load / 2, queue_wait(load, np.maximum(front.prompts, 1)))
    return stack.engine.request_s + front.fetch_s + turns * np.maximum(prompt_s, front.fetch_s) + prompt_s


def split(
    stack: Stack,
    traffic: Traffic,
    pools: Pools,
    front: Prefiller,
    back: Service,
    most_load: Array = MOST_LOAD,
) -> Split:
    """The slowest of prefill, transfer and decode sets the rate. The first two are held to `most_load`."""
    send_s, take_s = (
        transfer_s(stack, plan, traffic, pools.in_domain) for plan in (pools.prefill, pools.decode)
    )
    senders = pools.prefill_replicas * pools.prefill.attention_dp
    transfers_s = np.minimum(senders / send_s, pools.decode_replicas * pools.decode.attention_dp / take_s)
    prefills_s = pools.prefill_replicas * front.requests_s
    most_s = most_load * np.minimum(prefills_s, transfers_s)
    requests_s = np.minimum(pools.decode_replicas * back.requests_s, most_s)
    load, link_load, move_s = requests_s / prefills_s, requests_s / transfers_s, np.maximum(send_s, take_s)
    ttft_s = prefill_s(stack, front, load) + move_s * (1 + queue_wait(link_load)) + back.ttft_s + back.tpot_s
    return Split(Service(requests_s, ttft_s, back.tpot_s, back.decoding), move_s, link_load, most_s)
