"""The result columns of deployments in the busiest hour, at nominal figures or under draws."""

from collections.abc import Collection
from typing import Any

import numpy as np

from explorer.cluster.records import Nest, map_arrays
from explorer.model.arrays import TINY, Array
from explorer.model.serving.memory import chance_of_fitting, reusable_tokens
from explorer.model.serving.prefix import Reuse
from explorer.model.serving.step import Batch, step, tokens_per_step
from explorer.model.traffic import fleet as fleets
from explorer.model.traffic import money, pace
from explorer.model.traffic.demand import Demand
from explorer.model.traffic.fleet import Fleet
from explorer.schema.batch import Vector
from explorer.workloads.serving import conditions
from explorer.workloads.serving.inputs import Deployment, Problem
from explorer.workloads.serving.outcomes import replica_columns

LEVELS = {"ms": "mean", "p50_ms": "p50", "p99_ms": "p99"}  # by the end of a column's name
LATENCIES = tuple(f"{time}_{end}" for time in ("ttft", "tpot") for end in LEVELS)
SERVICE = (*LATENCIES, "user_tokens_per_s", "load")
# Every call gives these. The others cost more, and are left out unless one of them is wanted.
ALWAYS = ("ttft_ms", "tpot_ms", "ttft_p99_ms", "tpot_p99_ms", "load")


def peak_per_s(own: Problem, demand: Demand, up: Array) -> Array:
    """The replicas that are up take the share of those that are not."""
    return demand.peak_per_s * (1 + own.headroom) / up


def with_popularity(demand: Demand, even: Reuse) -> Reuse:
    """From the share of the prefixes that the tiers hold. A hit is fetched as fast as the mean one held."""
    hit_rate = demand.hit_rate(even.hit_rate)
    return Reuse(hit_rate, even.fetch_s * hit_rate / np.maximum(even.hit_rate, TINY))


def cached_reuse(own: Problem, demand: Demand, one: Deployment, running: Array) -> Reuse:
    """By the share of the working set. Prefixes get the HBM that so many running requests leave."""
    pools, request = one.pools, pace.mean_request(demand)
    if np.all(one.split):
        return conditions.split_reuse(own.stack, own.allocation, request, pools.prefill, pools.in_domain)
    longer = pace.context(demand) / (request.input_tokens + request.output_tokens / 2)
    machine, replicas = own.allocation.machine, pools.decode_replicas
    return conditions.aggregated_reuse(own.stack, machine, request, pools.decode, replicas, running * longer)


def fleet_of(own: Problem, demand: Demand, one: Deployment, error: Array = 1.0) -> Fleet:
    """Of deployments that all have one pool, or all two."""
    per_s = peak_per_s(own, demand, conditions.pool_availability(own.allocation.machine, one.pools))
    given = (own.stack, demand, one.pools, per_s)

    def found(running: Array) -> Reuse:
        return with_popularity(demand, cached_reuse(own, demand, one, running))

    if np.all(one.split):
        return fleets.apart(*given, found(0.0), most=one.concurrency, error=error)
    return fleets.together(*given, found, most=one.concurrency, interval=one.prefill_interval, error=error)


def service_columns(fleet: Fleet, names: Collection[str]) -> dict[str, Array]:
    """`load`, and those of SERVICE that are named."""
    columns = {"load": fleet.load}
    for end, level in LEVELS.items():
        if f"ttft_{end}" in names:
            columns[f"ttft_{end}"] = 1e3 * fleet.ttft_s(level)
        if f"tpot_{end}" in names or (level == "mean" and "user_tokens_per_s" in names):
            columns[f"tpot_{end}"] = 1e3 * fleet.tpot_s(level)
    return columns | ({"user_tokens_per_s": 1e3 / columns["tpot_ms"]} if "tpot_ms" in columns else {})


def _prices(own: Problem, demand: Demand, one: Deployment, fleet: Fleet) -> dict[str, Array]:
    """The cost goes to the phases by their GPUs or, where they share them, by their time at the peak."""
    pools, rates, read = one.pools, own.allocation.rates, fleet.front.pace.reading
    if fleet.front is fleet.back:
        reading = 1 - fleet.back.plain_at("mean") / fleet.back.mean_at("mean")
        parts: list[tuple[Array, Array]] = [(1.0, pools.decode_replicas)]
    else:
        reading = pools.prefill_replicas * pools.prefill.gpus / pools.gpus
        parts = [(reading, pools.prefill_replicas), (1 - reading, pools.decode_replicas)]
    request = pace.mean_request(demand)
    prefix = reusable_tokens(own.stack, request.prefix_tokens) / request.input_tokens
    cached, work = read.hit_rate * prefix, money.cached_work(prefix, read.hit_rate, read.attention_share)
    usd = 1e6 * rates.usd_per_s / demand.requests_per_s
    input_usd = usd * reading / demand.input_tokens
    hybrid = money.own_the_bases(demand, parts, rates.usd_per_s / np.maximum(rates.rental_usd_per_s, TINY))
    used = pools.gpus / own.allocation.gpus  # idle GPUs are neither owned nor rented
    hybrid_usd_per_s = used * (hybrid.owned * rates.usd_per_s + hybrid.rented * rates.rental_usd_per_s)
    return {
        "usd_per_million_input_tokens": input_usd * (1 - cached * work) / (1 - cached),
        **({"usd_per_million_cached_tokens": input_usd * work} if demand.prefix_fraction else {}),
        "usd_per_million_output_tokens": usd * (1 - reading) / demand.output_tokens,
        "cached_share": cached,
        "base_gpus": np.round(hybrid.owned * pools.gpus),
        "hybrid_usd_per_million_tokens": 1e6
        * hybrid_usd_per_s
        / (demand.requests_per_s * demand.output_tokens),
    }


def _details(own: Problem, demand: Demand, one: Deployment, fleet: Fleet, tpot_ms: Array) -> dict[str, Array]:
    plan, back, held = one.pools.decode, fleet.back, own._replace(traffic=pace.held_request(demand))
    parts = step(own.stack, plan, Batch(np.maximum(back.running("mean"), 1), pace.context(demand)))
    plain_ms = np.minimum(1e3 * back.plain_at("mean") / tokens_per_step(own.stack), tpot_ms)
    return replica_columns(held, plan, back.running("p99")) | {
        "concurrency": one.concurrency,
        "p_fits": chance_of_fitting(own.stack, plan, own.traffic),
        "running_p99_requests": back.running("p99"),
        "prefix_hit_rate": fleet.front.pace.reading.hit_rate,
        "prefix_fetch_ms": 1e3 * fleet.fetch.mean_s,
        "prefix_fetch_load": fleet.fetch.load(fleet.per_s),
        "kv_transfer_ms": 1e3 * fleet.transfer.mean_s,
        "kv_transfer_load": fleet.transfer.load(fleet.per_s),
        **{f"tpot_{name}_ms": plain_ms * part / parts.total for name, part in parts._asdict().items()},
        "tpot_prefill_ms": tpot_ms - plain_ms,
    }


def _alike(
    own: Problem, demand: Demand, one: Deployment, error: Array, wanted: Collection[str]
) -> dict[str, Array]:
    fleet, rates = fleet_of(own, demand, one, error), own.allocation.rates
    columns = service_columns(fleet, {*ALWAYS, *wanted})
    load, tokens_per_s = fleet.load / (1 + own.headroom), demand.requests_per_s * demand.output_tokens
    served = money.served_share(demand, load) if np.any(load > 1) else 1.0
    columns |= {
        "output_tokens_per_s": served * tokens_per_s,
        "requests_per_s": served * demand.requests_per_s,
        "usd_per_million_tokens": 1e6 * rates.usd_per_s / tokens_per_s,
        "rent_usd_per_million_tokens": 1e6 * rates.rental_usd_per_s / tokens_per_s,
        "mean_load": load * float(np.mean(demand.hours)),
        "capacity_requests_per_s": demand.peak_per_s / load,
        "availability": conditions.pool_availability(own.allocation.machine, one.pools),
    }
    if columns.keys() >= set(wanted):
        return columns
    return columns | _prices(own, demand, one, fleet) | _details(own, demand, one, fleet, columns["tpot_ms"])


def _rows(nest: Nest, some: Vector) -> Nest:
    """`rows_of`, where figures that are drawn have one row for all the designs."""
    return map_arrays(lambda one: one[some] if np.ndim(one) == 2 and len(one) == len(some) else one, nest)


def outcomes(
    own: Problem, demand: Demand, one: Deployment, error: Array, wanted: Collection[str]
) -> dict[str, Array]:
    """`own.traffic` is the longest request."""
    if np.all(one.split) or not np.any(one.split):
        return _alike(own, demand, one, error, wanted)
    split, columns = np.ravel(one.split), dict[str, Any]()
    for some in (split, ~split):
        part, deployment, stretch = _rows((own, one, error), some)
        for name, values in _alike(part, demand, deployment, stretch, wanted).items():
            width = np.atleast_2d(values).shape[1]
            if name not in columns or columns[name].shape[1] < width:
                columns[name] = np.zeros((len(split), width)) + columns.get(name, 0.0)
            columns[name][some] = values
    return columns
