"""The result columns of solved serving designs, at nominal figures or under draws."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from explorer.cluster.allocation import Allocation
from explorer.cluster.machine import Machine
from explorer.cluster.records import map_arrays
from explorer.model.arrays import HOUR_S, Array
from explorer.model.reliability import failures
from explorer.model.serving.memory import chance_of_fitting, kv_capacity, kv_capacity_tokens, memory
from explorer.model.serving.pools import split
from explorer.model.serving.prefix import Reuse
from explorer.model.serving.records import Plan, Stack, Traffic
from explorer.model.serving.replica import Service, aggregated, decoder, prefiller
from explorer.schema.batch import Vector
from explorer.workloads.serving import conditions
from explorer.workloads.serving.designs import ServingDesigns
from explorer.workloads.serving.inputs import Deployment, Problem
from explorer.workloads.serving.words import PARTS

FULL = 0.97  # of the engine's `most_load`: the load from which a path is called the bottleneck


class Served(NamedTuple):
    service: Service  # of the whole cluster, with every replica up
    found: Reuse
    fetchers: Array  # attention groups that fetch prefixes
    transfer_s: Array
    link_load: Array


def _together(stack: Stack, machine: Machine, traffic: Traffic, one: Deployment) -> Served:
    plan, replicas = one.pools.decode, one.pools.decode_replicas
    found = conditions.aggregated_reuse(stack, machine, traffic, plan, replicas, one.concurrency)
    service = aggregated(stack, plan, traffic, one.concurrency, found, one.held_prompts)
    service = service._replace(requests_per_s=replicas * service.requests_per_s)
    return Served(service, found, replicas * plan.attention_dp, 0.0, 0.0)


def _apart(stack: Stack, allocation: Allocation, traffic: Traffic, one: Deployment) -> Served:
    pools = one.pools._replace(prefill_replicas=np.maximum(one.pools.prefill_replicas, 1))
    found = conditions.split_reuse(stack, allocation, traffic, pools.prefill, pools.in_domain)
    prefill = prefiller(stack, pools.prefill, traffic, found)
    joined = split(stack, traffic, pools, prefill, decoder(stack, pools.decode, traffic, one.concurrency))
    fetchers = pools.prefill_replicas * pools.prefill.attention_dp
    return Served(joined.service, found, fetchers, joined.transfer_s, joined.link_load)


def served(own: Problem, one: Deployment) -> Served:
    together = partial(_together, own.stack, own.allocation.machine, own.traffic, one)
    if not np.any(one.split):
        return together()
    apart = _apart(own.stack, own.allocation, own.traffic, one)
    return apart if np.all(one.split) else map_arrays(partial(np.where, one.split), apart, together())


def replica_columns(own: Problem, plan: Plan, concurrency: Array) -> dict[str, Array]:
    """Of a replica that decodes, whatever else is deployed."""
    stack, traffic = own.stack, own.traffic
    held, live_bytes = memory(stack, plan), conditions.live_kv_bytes(stack, plan, traffic, concurrency)
    return plan._asdict() | {
        "concurrency": concurrency,
        "replica_gpus": plan.gpus,
        "mtbf_hours": 1 / failures(*own.allocation.machine, plan.gpus).total / HOUR_S,
        "memory_gb": (held.weights + held.working + live_bytes) / 1e9,
        "memory_weights_gb": held.weights / 1e9,
        "memory_working_gb": held.working / 1e9,
        "memory_kv_gb": live_bytes / 1e9,
        "kv_capacity_requests": kv_capacity(stack, plan, traffic),
        "kv_capacity_tokens": kv_capacity_tokens(stack, plan),
        "p_fits": chance_of_fitting(stack, plan, traffic),
    }


def outcomes(own: Problem, one: Deployment, error: Array = 1.0) -> dict[str, Array]:
    machine, rates = own.allocation.machine, own.allocation.rates
    service, found, fetchers, transfer_s, link_load = served(own, one)
    up, ms = conditions.pool_availability(machine, one.pools), 1e3 * error
    requests_per_s = service.requests_per_s * up / (error * (1 + own.headroom))
    tokens_per_s = requests_per_s * own.traffic.output_tokens
    return replica_columns(own, one.pools.decode, one.concurrency) | {
        "output_tokens_per_s": tokens_per_s,
        "requests_per_s": requests_per_s,
        "ttft_ms": ms * service.ttft_s,
        "tpot_ms": ms * service.tpot_s,
        "user_tokens_per_s": 1 / (error * service.tpot_s),
        "usd_per_million_tokens": 1e6 * rates.usd_per_busy_s / tokens_per_s,
        "rent_usd_per_million_tokens": 1e6 * rates.rental_usd_per_s / tokens_per_s,
        "availability": up,
        "prefix_hit_rate": found.hit_rate,
        "prefix_fetch_ms": ms * found.fetch_s,
        "prefix_fetch_load": service.requests_per_s * found.fetch_s / fetchers,
        "kv_transfer_ms": ms * transfer_s,
        "kv_transfer_load": link_load,
        **{f"tpot_{name}_ms": ms * part for name, part in service.decoding._asdict().items()},
        "tpot_prefill_ms": ms * np.maximum(service.tpot_s - service.decoding.total, 0),
    }


def bottlenecks(solved: ServingDesigns, columns: Mapping[str, Array], most_load: Array) -> Vector:
    """The first that holds: a full path, prefill for most of the time, a full KV cache, the longest part."""
    prefill_share = solved.prefill_gpus / solved.gpus_used + columns["tpot_prefill_ms"] / columns["tpot_ms"]
    in_order = {
        "prefix fetch": columns["prefix_fetch_load"] >= FULL * most_load,
        "KV transfer": columns["kv_transfer_load"] >= FULL * most_load,
        "prefill": prefill_share > 0.5,
        "KV capacity": solved.concurrency + solved.attention_dp > columns["kv_capacity_requests"],
    }
    longest = np.argmax(np.broadcast_arrays(*(columns[one.column] for one in PARTS.values())), axis=0)
    return np.select(list(in_order.values()), list(in_order), np.array(list(PARTS))[longest])
