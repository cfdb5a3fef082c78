"""The best deployment of one design: most output within the latency limits, or else the nearest miss."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from explorer.model.arrays import Array, count_up
from explorer.model.serving.fleet import domains_taken, replicas_beside, replicas_in
from explorer.model.serving.pools import Pools, split
from explorer.model.serving.records import Plan, Stack, Traffic
from explorer.model.serving.replica import (
    MOST_LOAD,
    Prefiller,
    Service,
    aggregated,
    decoder,
    most_running,
    prefiller,
)
from explorer.scoring.figures import map_arrays
from explorer.scoring.machine import Machine
from explorer.scoring.serving.conditions import aggregated_reuse, pool_availability, split_reuse
from explorer.scoring.serving.inputs import Deployment
from explorer.scoring.serving.promise import Promise

# Requests for each attention group; then multiples of the best, finer above it, where a limit cuts in.
COARSE_RUNGS = 2.0 ** np.arange(15)
FINE_RUNGS = 2.0 ** np.concatenate([np.arange(-7, 0) / 8, np.arange(24) / 24])
# Lower loads of the prefill pool cost GPUs, and shorten its queue.
PREFILL_LOADS = (0.75, 0.5)


class Problem(NamedTuple):
    """One design, as scalars."""

    stack: Stack
    machine: Machine
    traffic: Traffic
    concurrency: int | None
    promise: Callable[[Array], Promise]  # from a column of replica sizes

    @property
    def domains(self) -> Array:
        return self.machine.hw.cluster.gpus // self.stack.domain


class Options(NamedTuple):
    """A column of deployments."""

    deployment: Deployment
    cost: Array  # minus the requests a second where the promise is kept; else the miss, which is above 0

    def one(self, index: int) -> Deployment:
        deployment: Deployment = map_arrays(
            lambda field: field[index, 0] if np.ndim(field) else field, self.deployment
        )
        return deployment


def cost_of(promise: Promise, service: Service, scale: Array = 1.0) -> Array:
    miss = promise.miss(service.ttft_s, service.tpot_s)
    return np.where(miss > 0, miss, -scale * service.requests_s)


def _least(cost: Array, record: Any) -> Any:
    """From each row, the cell of the least cost, as a column. Of equals, the first."""
    at = (np.arange(len(cost)), *np.unravel_index(cost.reshape(len(cost), -1).argmin(axis=1), cost.shape[1:]))
    return map_arrays(lambda field: np.broadcast_to(field, cost.shape)[at][:, None], record)


class _Loaded(NamedTuple):
    concurrency: Array
    service: Service
    cost: Array


def _best_load(problem: Problem, plans: Plan, promise: Promise, serve: Callable[[Array], Service]) -> _Loaded:
    """Each plan's best concurrency, which is at most what its KV cache holds."""

    def best_of(concurrency: Array) -> _Loaded:
        service = serve(concurrency)
        cost = cost_of(promise, service)
        best: _Loaded = _least(cost, _Loaded(concurrency, service, cost))
        return best

    if problem.concurrency:
        return best_of(np.full(plans.tp.shape, float(problem.concurrency)))
    most = np.maximum(np.floor(most_running(problem.stack, plans, problem.traffic) / plans.attention_dp), 1)
    coarse = best_of(plans.attention_dp * np.minimum(COARSE_RUNGS, most)).concurrency / plans.attention_dp
    return best_of(plans.attention_dp * np.clip(np.round(coarse * FINE_RUNGS), 1, most))


def aggregated_options(problem: Problem, plans: Plan) -> Options:
    """Each plan, with as many replicas as fit."""
    stack, machine, traffic = problem[:3]
    replicas = replicas_in(plans, problem.domains, stack.domain)

    def serve(concurrency: Array) -> Service:
        found = aggregated_reuse(stack, machine, traffic, plans, replicas, concurrency)
        return aggregated(stack, plans, traffic, concurrency, found)

    concurrency, _, cost = _best_load(problem, plans, problem.promise(plans.gpus), serve)
    pools = Pools(plans, 0.0, plans, replicas, np.True_)
    cost = np.where(cost < 0, cost * replicas * pool_availability(machine, pools), cost)
    return Options(Deployment(pools, concurrency), cost)


def _best_of_each_size(plans: Plan, cost: Array) -> Array:
    order = np.lexsort((cost[:, 0], plans.gpus[:, 0]))
    return order[np.unique(plans.gpus[order, 0], return_index=True)[1]]


def _prefillers(problem: Problem, plans: Plan, in_domain: Array) -> tuple[Plan, Prefiller]:
    """Of each size, the fastest that keeps the first token in time when it is busy; along a second axis."""
    stack, machine, traffic = problem[:3]
    front = prefiller(stack, plans, traffic, split_reuse(stack, machine, traffic, plans, in_domain))
    miss = problem.promise(plans.gpus).miss(front.fetch_s + (1 + MOST_LOAD / 2) * front.crowded_s, 0.0)
    kept = _best_of_each_size(plans, np.where(miss > 0, miss, -front.requests_s))

    def across(field: Array) -> Array:
        return np.broadcast_to(field, plans.tp.shape)[kept][None]

    return map_arrays(across, plans), map_arrays(across, front)


def _decode_counts(stack: Stack, pools: Pools, front: Prefiller, back: Service, domains: Array) -> Array:
    """Along a third axis: the counts around the one that balances the pools, and some that favour prefill."""
    gpus, decode, prefill = domains * stack.domain, pools.decode, pools.prefill
    decode_gpus, prefill_gpus = (
        np.where(plan.gpus > stack.domain, domains_taken(plan, stack.domain) * stack.domain, plan.gpus)
        for plan in (decode, prefill)
    )

    def balanced(load: float) -> Array:
        return gpus / (decode_gpus + prefill_gpus * back.requests_s / (load * front.requests_s))

    even = balanced(MOST_LOAD)
    prefillers = (gpus - even * decode_gpus) / prefill_gpus
    left = [
        (gpus - count * prefill_gpus) / decode_gpus for count in (count_up(prefillers), np.floor(prefillers))
    ]
    counts = np.floor(np.concatenate([even, even + 1, *left, *map(balanced, PREFILL_LOADS)], axis=2))
    return np.clip(counts, 1, np.maximum(replicas_in(decode, domains, stack.domain), 1))


def _sized(problem: Problem, pools: Pools, front: Prefiller, loaded: _Loaded, promise: Promise) -> Options:
    """For each decode replica, the best prefill replica and the sizes of the two pools."""
    stack, machine, traffic = problem[:3]
    domains, copies = (1.0, problem.domains) if pools.in_domain else (problem.domains, 1.0)
    counts = _decode_counts(stack, pools, front, loaded.service, domains)
    beside = replicas_beside(pools.prefill, pools.decode, counts, domains, stack.domain)
    pools = pools._replace(prefill_replicas=copies * np.maximum(beside, 1), decode_replicas=copies * counts)
    service = split(stack, traffic, pools, front, loaded.service).service
    cost = np.where(beside >= 1, cost_of(promise, service, pool_availability(machine, pools)), np.inf)
    best: Options = _least(cost, Options(Deployment(pools, loaded.concurrency), cost))
    return best


def split_options(problem: Problem, decode: Plan, prefill: Plan, networked: bool) -> Iterator[Options]:
    """For the best decode replica of each size: both pools in every domain, or joined by the network."""
    stack, traffic, promise = problem.stack, problem.traffic, problem.promise(decode.gpus)
    loaded = _best_load(
        problem, decode, promise._replace(ttft_s=np.inf), partial(decoder, stack, decode, traffic)
    )
    kept = _best_of_each_size(decode, loaded.cost)[:, None]
    decode, promise, loaded = (
        map_arrays(lambda field: field[kept], one) for one in (decode, promise, loaded)
    )
    chosen = None
    for in_domain in (np.True_, np.False_) if networked and problem.domains > 1 else (np.True_,):
        # The fabric matters to a prefill replica only for fetching prefixes.
        if chosen is None or traffic.prefix_tokens:
            chosen = _prefillers(problem, prefill, in_domain)
        yield _sized(problem, Pools(chosen[0], 0.0, decode, 0.0, in_domain), chosen[1], loaded, promise)


def trimmed(problem: Problem, one: Deployment) -> Deployment:
    """Where prefill or the transfer sets the rate, the least concurrency with which decode keeps up."""
    if problem.concurrency or not one.split:
        return one
    (stack, machine, traffic), pools = problem[:3], one.pools
    groups = pools.decode.attention_dp
    rungs = groups * np.round(np.geomspace(1, one.concurrency / groups, 256))
    found = split_reuse(stack, machine, traffic, pools.prefill, pools.in_domain)
    front, back = (
        prefiller(stack, pools.prefill, traffic, found),
        decoder(stack, pools.decode, traffic, rungs),
    )
    requests_s = split(stack, traffic, pools, front, back).service.requests_s
    return one._replace(concurrency=rungs[np.argmax(requests_s >= requests_s[-1])])
