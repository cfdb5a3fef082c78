"""The deployments worth weighing, with their costs, for several designs at once: a row for each."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from explorer.model.arrays import Array, count_up
from explorer.model.serving import replica
from explorer.model.serving.fleet import domains_taken, replicas_beside, replicas_in
from explorer.model.serving.pools import Pools, split
from explorer.model.serving.records import Plan
from explorer.model.serving.replica import MOST_LOAD, Prefiller, Service
from explorer.scoring.figures import map_arrays
from explorer.scoring.serving.conditions import aggregated_reuse, pool_availability, split_reuse
from explorer.scoring.serving.inputs import Deployment, Problem, rows_of
from explorer.scoring.serving.promise import Promise

# Concurrencies, as exponents of the most that fits: a ladder, then ever finer ones around the best.
LADDERS = (np.arange(9) / 8, *(np.arange(-3, 4) / (8 * 4**depth) for depth in (1, 2, 3)))
PREFILL_LOADS = (0.75, 0.5)  # below the highest: they cost GPUs, and shorten the prefill pool's queue
TRIMS = np.linspace(0, 1, 257)  # exponents of a concurrency that is higher than it need be


class Field(NamedTuple):
    """Plans that their designs can run."""

    owner: Array
    plans: Plan
    promise: Promise


class Options(NamedTuple):
    owner: Array
    deployment: Deployment
    cost: Array  # minus the rate if the promise is kept; else the miss; infinite if there is no room


class _Loaded(NamedTuple):
    concurrency: Array
    service: Service
    cost: Array


def cost_of(promise: Promise, service: Service, scale: Array = 1.0) -> Array:
    miss = promise.miss(service.ttft_s, service.tpot_s)
    return np.where(miss > 0, miss, -scale * service.requests_s)


def _least(cost: Array, record: Any) -> Any:
    """From each row, the cell of the least cost, as a column. Of equals, the first."""
    at = np.arange(len(cost)), cost.argmin(axis=1)
    return map_arrays(lambda field: np.broadcast_to(field, cost.shape)[at][:, None], record)


def best_of_each(cost: Array, *keys: Array) -> Array:
    """For each set of rows that agree in the keys, the row of the least cost; in the order of the keys."""
    flat = np.array([np.ravel(key) for key in keys])
    order = np.lexsort((np.ravel(cost), *flat[::-1]))
    return order[np.diff(flat[:, order], prepend=-1).any(axis=0)]


def _best_load(own: Problem, field: Field, serve: Callable[[Array], Service]) -> _Loaded:
    """Each plan's best concurrency: the same for every attention group, and within the KV cache."""
    groups = field.plans.attention_dp
    most = np.maximum(np.floor(replica.most_running(own.stack, field.plans, own.traffic) / groups), 1)
    exponent = np.zeros_like(most)
    for ladder in LADDERS:
        exponents = np.clip(exponent + ladder, 0, 1)
        concurrency = np.where(own.concurrency > 0, own.concurrency, groups * np.round(most**exponents))
        service = serve(concurrency)
        cost = cost_of(field.promise, service)
        exponent = _least(cost, exponents)
    best: _Loaded = _least(cost, _Loaded(concurrency, service, cost))
    return best


def aggregated_options(problem: Problem, field: Field) -> Options:
    """Each plan with as many replicas as fit; prompts start at once, or one for each group and stage."""
    lanes = field.plans.attention_dp * field.plans.pp
    several = np.flatnonzero(lanes > 1)
    field = rows_of(field, np.concatenate([np.arange(len(lanes)), several]))
    held, own, plans = np.vstack([np.ones_like(lanes), lanes[several]]), problem.at(field.owner), field.plans
    replicas = replicas_in(plans, own.domains, own.stack.domain)

    def serve(concurrency: Array) -> Service:
        found = aggregated_reuse(own.stack, own.machine, own.traffic, plans, replicas, concurrency)
        return replica.aggregated(own.stack, plans, own.traffic, concurrency, found, held)

    concurrency, _, cost = _best_load(own, field, serve)
    pools = Pools(plans, 0.0, plans, replicas, np.True_)
    cost = np.where(cost < 0, cost * replicas * pool_availability(own.machine, pools), cost)
    return Options(field.owner, Deployment(pools, concurrency, held), cost)


def _decoders(problem: Problem, field: Field) -> tuple[Field, _Loaded]:
    """Of each size, the one that decodes most within the promise."""
    own, untimed = problem.at(field.owner), field._replace(promise=field.promise._replace(ttft_s=np.inf))
    loaded = _best_load(own, untimed, partial(replica.decoder, own.stack, field.plans, own.traffic))
    kept = best_of_each(loaded.cost, field.owner, field.plans.gpus)
    return rows_of(field, kept), rows_of(loaded, kept)


def _prefiller(own: Problem, plans: Plan, in_domain: Array) -> Prefiller:
    found = split_reuse(own.stack, own.machine, own.traffic, plans, in_domain)
    return replica.prefiller(own.stack, plans, own.traffic, found)


def _prefillers(problem: Problem, field: Field, in_domain: Array) -> tuple[Field, Prefiller]:
    """Of each size, the fastest that keeps the first token in time when it is busy."""
    front = _prefiller(problem.at(field.owner), field.plans, in_domain)
    miss = field.promise.miss(front.fetch_s + (1 + MOST_LOAD / 2) * front.crowded_s, 0.0)
    kept = best_of_each(np.where(miss > 0, miss, -front.requests_s), field.owner, field.plans.gpus)
    return rows_of(field, kept), rows_of(front, kept)


def _decode_counts(pools: Pools, front: Prefiller, back: Service, domains: Array, domain: Array) -> Array:
    """Side by side: the counts around the one that balances the pools, and some that favour prefill."""
    gpus = domains * domain
    decode_gpus, prefill_gpus = (
        np.where(plan.gpus > domain, domains_taken(plan, domain) * domain, plan.gpus)
        for plan in (pools.decode, pools.prefill)
    )

    def balanced(load: float) -> Array:
        return gpus / (decode_gpus + prefill_gpus * back.requests_s / (load * front.requests_s))

    even = balanced(MOST_LOAD)
    prefillers = (gpus - even * decode_gpus) / prefill_gpus
    left = [
        (gpus - count * prefill_gpus) / decode_gpus for count in (count_up(prefillers), np.floor(prefillers))
    ]
    counts = np.floor(np.hstack([even, even + 1, *left, *map(balanced, PREFILL_LOADS)]))
    return np.clip(counts, 1, np.maximum(replicas_in(pools.decode, domains, domain), 1))


def _sized(own: Problem, decode: Field, loaded: _Loaded, pools: Pools, front: Prefiller) -> Options:
    """The best sizes of the pools for each pair of replicas; then each decode replica's best pair."""
    domains, copies = (1.0, own.domains) if pools.in_domain else (own.domains, 1.0)
    counts = _decode_counts(pools, front, loaded.service, domains, own.stack.domain)
    beside = replicas_beside(pools.prefill, pools.decode, counts, domains, own.stack.domain)
    pools = pools._replace(prefill_replicas=copies * np.maximum(beside, 1), decode_replicas=copies * counts)
    service = split(own.stack, own.traffic, pools, front, loaded.service).service
    cost = np.where(
        beside >= 1, cost_of(decode.promise, service, pool_availability(own.machine, pools)), np.inf
    )
    options = Options(decode.owner, _least(cost, Deployment(pools, loaded.concurrency)), _least(cost, cost))
    best: Options = rows_of(options, best_of_each(options.cost, decode.owner, pools.decode.gpus))
    return best


def split_options(problem: Problem, decode: Field, prefill: Field) -> Iterator[Options]:
    """With both pools in every domain; and with pools that the scale-out network joins."""
    decode, loaded = _decoders(problem, decode)
    own = problem.at(decode.owner)
    for in_domain in (np.True_, np.False_):
        # The fabric matters to a prefill replica only for fetching prefixes.
        if in_domain or problem.traffic.prefix_tokens:
            chosen, front = _prefillers(problem, prefill, in_domain)
        possible = in_domain | (own.networked & (own.domains > 1))
        back_at, front_at = np.nonzero(possible & (decode.owner[:, None] == chosen.owner))
        if len(back_at):
            paired = rows_of(decode, back_at)
            pools = Pools(rows_of(chosen.plans, front_at), 0.0, paired.plans, 0.0, in_domain)
            yield _sized(
                problem.at(paired.owner), paired, rows_of(loaded, back_at), pools, rows_of(front, front_at)
            )


def least_concurrency(own: Problem, chosen: Deployment) -> Array:
    """Where prefill or the transfer sets the rate, the least with which decode keeps up."""
    solved = chosen.split & (own.concurrency == 0)
    if not solved.any():
        return chosen.concurrency
    pools, groups = (
        chosen.pools._replace(prefill_replicas=np.maximum(chosen.pools.prefill_replicas, 1)),
        chosen.pools.decode.attention_dp,
    )
    rungs = groups * np.round(np.maximum(chosen.concurrency / groups, 1) ** TRIMS)
    front = _prefiller(own, pools.prefill, pools.in_domain)
    back = replica.decoder(own.stack, pools.decode, own.traffic, rungs)
    requests_s = split(own.stack, own.traffic, pools, front, back).service.requests_s
    return np.where(solved, _least(requests_s < requests_s[:, -1:], rungs), chosen.concurrency)
