"""The best load of each of many deployments, and the options that do both phases on one replica."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from explorer.cluster.records import Nest, map_arrays, rows_of
from explorer.model.arrays import Array
from explorer.model.serving import replica
from explorer.model.serving.fleet import replicas_in
from explorer.model.serving.pools import Pools
from explorer.model.serving.records import Plan
from explorer.model.serving.replica import Service
from explorer.schema.batch import Vector
from explorer.workloads.goals import miss, tightest
from explorer.workloads.serving.conditions import aggregated_reuse, pool_availability
from explorer.workloads.serving.inputs import Deployment, Problem
from explorer.workloads.serving.outcomes import outcomes

FIRST_RUNGS = 12
FINEST_STEP = 2e-4  # of the concurrency: a request apart, up to 5,000
OVERFILL = 2  # times what can run: the others wait for their first token, and keep the batch full
NEAR_TIE = 0.01  # of deployments that miss about equally, the fastest is the nearest
_SLO = ("ttft_ms", "tpot_ms", "user_tokens_per_s")

Columns = Callable[[], dict[str, Array]]


class Field(NamedTuple):
    """Plans that their designs can run."""

    owner: Vector
    plans: Plan


class Deployments(NamedTuple):
    owner: Vector
    deployment: Deployment
    cost: Vector  # minus the rate within the bounds; else the miss


def cost_of(own: Problem, rate: Array, others: Columns, **latencies_s: Array) -> Vector:
    """Held against the bounds on these columns. Most are latencies, so `others` is seldom called."""
    columns = {f"{name}_ms": 1e3 * time_s for name, time_s in latencies_s.items()}
    if "tpot" in latencies_s:
        columns["user_tokens_per_s"] = 1 / latencies_s["tpot"]
    if any(bound.column not in _SLO for bound in own.bounds):
        columns = others() | columns
    missed = miss(own.bounds, columns)
    return np.where(missed > 0, missed * np.maximum(rate, 1e-9) ** -NEAR_TIE, -rate)


def least(cost: Vector, nest: Nest) -> Nest:
    """From each row, the cell of the least cost, as a column. Of equals, the first."""
    at = np.arange(len(cost)), cost.argmin(axis=1)
    return map_arrays(lambda field: np.broadcast_to(field, cost.shape)[at][:, None], nest)


def most_concurrency(own: Problem, plans: Plan) -> Vector:
    most: Vector = np.ceil(OVERFILL * np.maximum(replica.most_running(own.stack, plans, own.traffic), 1))
    return most


def best_load(
    own: Problem, one: Deployment, cost_at: Callable[..., Vector], *more: Any, rivals: Vector | None
) -> tuple[Vector, Vector]:
    """Each row's best concurrency and its cost: from a ladder, and then ever finer ones around the best.

    `cost_at` takes the problem, the deployment and `more`. A row stays coarse once it cannot beat
    another with the same `rivals`, as no rate grows faster than the concurrency.
    """
    most = most_concurrency(own, one.pools.decode)
    centre, best, live = np.ones_like(most), np.empty_like(most), np.arange(len(most))
    step, rungs = (
        np.log(most) / FIRST_RUNGS,
        np.arange(FIRST_RUNGS + 1 if np.any(own.concurrency == 0) else 1),
    )
    while len(live):
        # At least a request apart, so that the last ladder leaves none out.
        apart = np.maximum(np.abs(centre[live] * np.expm1(step * rungs)).round(), np.abs(rungs))
        tried = (centre[live] + np.sign(rungs) * apart).clip(1, most[live])
        tried = np.where(own.concurrency > 0, own.concurrency, tried)
        cost = cost_at(own, one._replace(concurrency=tried), *more)
        centre[live], best[live] = least(cost, (tried, cost))
        gap = np.expm1(step)
        unsettled = (centre[live] * gap > 1) & (gap > FINEST_STEP) & (own.concurrency == 0)
        if rivals is not None:
            to_beat = np.zeros(rivals.max() + 1)
            np.minimum.at(to_beat, rivals, best[:, 0])
            unsettled &= (best[live] > 0) | (
                best[live] * (1 + gap + 1 / centre[live]) <= to_beat[rivals[live], None]
            )
        live, step, own, one, more = rows_of((live, step / 4, own, one, more), np.flatnonzero(unsettled))
        rungs = np.arange(-3, 4)
    return centre, best


def whole_cost(own: Problem, one: Deployment, service: Service, scale: Array) -> Vector:
    def others() -> dict[str, Array]:
        return outcomes(own, one) | one.columns

    return cost_of(own, scale * service.requests_per_s, others, ttft=service.ttft_s, tpot=service.tpot_s)


def _aggregated_cost(own: Problem, one: Deployment, up: Array) -> Vector:
    plans, replicas = one.pools.decode, one.pools.decode_replicas
    found = aggregated_reuse(own.stack, own.allocation.machine, own.traffic, plans, replicas, one.concurrency)
    service = replica.aggregated(own.stack, plans, own.traffic, one.concurrency, found, one.held_prompts)
    return whole_cost(own, one, service, replicas * up)


def most_replicas(own: Problem, plans: Plan) -> Array:
    room = tightest(own.bounds, "dp", "max", replicas_in(plans, own.domains, own.stack.domain))
    replicas: Array = np.maximum(np.minimum(room, own.most_gpus / plans.gpus) // 1, 1)
    return replicas


def aggregated_options(problem: Problem, field: Field, *, only_best: bool) -> Deployments:
    """Each plan with as many replicas as may be; prompts start at once, or one for each group and stage."""
    lanes = np.asarray(field.plans.attention_dp * field.plans.pp)
    several = np.flatnonzero(lanes > 1)
    owner, plans = rows_of(field, np.concatenate([np.arange(len(lanes)), several]))
    own = rows_of(problem, owner)
    pools = Pools(plans, 0.0, plans, most_replicas(own, plans), np.True_)
    one, up = (
        Deployment(pools, 0.0, np.vstack([np.ones_like(lanes), lanes[several]])),
        pool_availability(own.allocation.machine, pools),
    )
    concurrency, cost = best_load(own, one, _aggregated_cost, up, rivals=owner if only_best else None)
    return Deployments(owner, one._replace(concurrency=concurrency), cost)
