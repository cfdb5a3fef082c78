"""Separate pools for prefill and decode: pair their replicas, size the pools, and set the load."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from explorer.cluster.records import best_of_each, rows_of
from explorer.model.arrays import Array, count_up
from explorer.model.serving import replica
from explorer.model.serving.fleet import domains_taken, replicas_beside, replicas_in
from explorer.model.serving.pools import Pools, prefill_s, split
from explorer.model.serving.replica import Prefiller, Service
from explorer.schema.batch import Vector
from explorer.workloads.goals import tightest
from explorer.workloads.serving.conditions import pool_availability, split_reuse
from explorer.workloads.serving.inputs import Deployment, Problem
from explorer.workloads.serving.loads import Deployments, Field, best_load, cost_of, least, whole_cost
from explorer.workloads.serving.outcomes import replica_columns

LOAD_STEPS = 36
PAIRS = 2  # of each decode replica by each estimate, which are rough; their loads are then solved


class _Prefill(NamedTuple):
    """A prefill replica at the highest load that keeps the first token in time."""

    replica: Prefiller
    load: Array
    ttft_s: Array


def _decode_cost(own: Problem, one: Deployment) -> Vector:
    plans = one.pools.decode
    service = replica.decoder(own.stack, plans, own.traffic, one.concurrency)
    others = partial(replica_columns, own, plans, one.concurrency)
    return cost_of(own, service.requests_per_s, others, tpot=service.tpot_s)


def _prefillers(problem: Problem, field: Field, in_domain: np.bool_) -> tuple[Field, _Prefill]:
    """Of each size, the one that prefills most within the bounds."""
    own = rows_of(problem, field.owner)
    found = split_reuse(own.stack, own.allocation, own.traffic, field.plans, in_domain)
    one = replica.prefiller(own.stack, field.plans, own.traffic, found)
    loads = own.stack.engine.most_load * np.arange(1, LOAD_STEPS + 1) / LOAD_STEPS
    ttft_s = prefill_s(own.stack, one, loads)
    shape = {f"prefill_{name}": size for name, size in field.plans._asdict().items()}
    cost = cost_of(own, loads * one.requests_per_s, shape.copy, ttft=ttft_s)
    kept = best_of_each([field.owner, field.plans.gpus], [cost.min(axis=1)])
    return rows_of((field, least(cost, _Prefill(one, loads, ttft_s))), kept)


def _decode_counts(pools: Pools, prefill: _Prefill, decode: Service, gpus: Array, domain: Array) -> Array:
    """Side by side: the counts that follow from rounding either pool of the balanced split up or down."""
    decode_gpus, prefill_gpus = (
        np.where(plan.gpus > domain, domains_taken(plan, domain) * domain, plan.gpus)
        for plan in (pools.decode, pools.prefill)
    )
    ratio = decode.requests_per_s / (prefill.load * prefill.replica.requests_per_s)
    even = gpus / (decode_gpus + prefill_gpus * ratio)
    left = [
        (gpus - rounded * prefill_gpus) / decode_gpus
        for rounded in (count_up(even * ratio), np.floor(even * ratio))
    ]
    return np.floor(np.hstack([even, even + 1, *left]))


def _sized(
    own: Problem, pools: Pools, prefill: _Prefill, decode: Service, hopeful: Vector
) -> tuple[Pools, Vector]:
    """The best sizes of the pools for each pair of replicas, and a first estimate of their cost."""
    domain, (domains, gpus, copies) = own.stack.domain, own.room(pools.in_domain)
    most = tightest(own.bounds, "dp", "max", copies * replicas_in(pools.decode, domains, domain)) // copies
    counts = np.minimum(_decode_counts(pools, prefill, decode, gpus, domain), most).clip(1)
    beside = replicas_beside(pools.prefill, pools.decode, counts, domains, domain)
    beside = np.minimum(beside, np.maximum((gpus - counts * pools.decode.gpus) // pools.prefill.gpus, 1))
    pools = pools._replace(prefill_replicas=copies * np.maximum(beside, 1), decode_replicas=copies * counts)
    # A concurrency that is solved can be lowered until the prefill pool has its load, unless 1 is too many.
    solved = hopeful & (own.concurrency == 0)
    most_load = np.where(solved, prefill.load, own.stack.engine.most_load)
    service = split(own.stack, own.traffic, pools, prefill.replica, decode, most_load).service
    rate = service.requests_per_s * pool_availability(own.allocation.machine, pools)
    ttft_s, sizes = np.where(solved, prefill.ttft_s, service.ttft_s), Deployment(pools, np.nan)
    fits = (beside >= 1) & (pools.gpus <= own.allocation.gpus)
    cost = np.where(fits, cost_of(own, rate, lambda: sizes.columns, ttft=ttft_s, tpot=service.tpot_s), np.inf)
    return least(cost, (pools, cost))


def _split_cost(own: Problem, one: Deployment, prefill: Prefiller, up: Array) -> Vector:
    decode = replica.decoder(own.stack, one.pools.decode, own.traffic, one.concurrency)
    return whole_cost(own, one, split(own.stack, own.traffic, one.pools, prefill, decode).service, up)


def split_options(
    problem: Problem, decoders: Field, prefillers: Field, *, only_best: bool
) -> Iterator[Deployments]:
    """For each decode replica: both pools in every domain, and pools that the network joins."""
    own, alone = rows_of(problem, decoders.owner), Pools(decoders.plans, 0.0, decoders.plans, 1.0, True)
    concurrency = best_load(own, Deployment(alone, 0.0), _decode_cost, rivals=None)[0]
    decoding = replica.decoder(own.stack, decoders.plans, own.traffic, concurrency)
    for in_domain in (np.True_, np.False_):
        # The fabric matters to a prefill replica only for fetching prefixes.
        if in_domain or problem.traffic.prefix_tokens:
            chosen, prefilling = _prefillers(problem, prefillers, in_domain)
        possible = own.room(in_domain).gpus > 0
        decode_at, prefill_at = np.nonzero(possible & (decoders.owner[:, None] == chosen.owner))
        if not len(decode_at):
            continue
        decode_at, prefill_at = decode_at.repeat(2), prefill_at.repeat(2)
        hopeful = np.arange(len(decode_at)) % 2 == 0
        (owner, plans), decode = rows_of((decoders, decoding), decode_at)
        prefill, pools = (
            rows_of(prefilling, prefill_at),
            Pools(rows_of(chosen.plans, prefill_at), 0.0, plans, 0.0, in_domain),
        )
        pools, estimate = _sized(rows_of(problem, owner), pools, prefill, decode, hopeful[:, None])
        groups = 2 * decode_at + hopeful
        best = np.lexsort((estimate[:, 0], groups))
        best = best[np.arange(len(best)) - groups[best].searchsorted(groups[best]) < PAIRS]
        kept = best[np.isfinite(estimate[best, 0])]
        owner, pools, prefill, decode_at = rows_of((owner, pools, prefill, decode_at), kept)
        if len(owner):
            # Where prefill sets the rate, this finds the least concurrency that keeps up.
            placed, rivals = rows_of(problem, owner), owner if only_best else None
            up = pool_availability(placed.allocation.machine, pools)
            concurrency, cost = best_load(
                placed, Deployment(pools, 0.0), _split_cost, prefill.replica, up, rivals=rivals
            )
            found = Deployments(owner, Deployment(pools, concurrency), cost)
            yield rows_of(found, best_of_each([decode_at], [cost]))
