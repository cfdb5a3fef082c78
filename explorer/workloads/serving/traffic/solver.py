"""Each design's deployment under traffic: the one that meets the demand and the bounds with most to spare."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from explorer.cluster.allocation import Allocation
from explorer.cluster.records import best_of_each, per_design, rows_of, shared
from explorer.model.serving.pools import Pools
from explorer.model.serving.replica import most_running
from explorer.model.traffic.demand import Demand
from explorer.model.traffic.pace import held_request
from explorer.schema.batch import Vector
from explorer.workloads.base import Options
from explorer.workloads.goals import Bounds, miss, tightest
from explorer.workloads.serving.candidates import plans_of
from explorer.workloads.serving.designs import ServingDesigns
from explorer.workloads.serving.inputs import Deployment, Problem, with_deployment, with_profile
from explorer.workloads.serving.loads import Deployments, Field, least, most_replicas
from explorer.workloads.serving.solver import ServingSolver
from explorer.workloads.serving.traffic.outcomes import outcomes
from explorer.workloads.serving.traffic.split import least_of_each, split_pools
from explorer.workloads.serving.traffic.strain import columns_of, cost_of

INTERVALS = (1, 4, 8, 16)
UNBOUNDED_HOLD = 0.5  # where nothing limits the first token, prompts are held only if that doubles the margin
# A lower cap on the batch keeps steps short in a burst, and makes its requests queue.
CAPS = 0.75 ** np.arange(1, 13)
CAPPED_PLANS = 4  # of a design that has no deployment within the bounds
_EASED_BY_CAP = ("tpot_", "user_tokens", "memory_", "running_")


@dataclass(frozen=True)
class TrafficSolver(ServingSolver):
    demand: Demand

    def _scored(self, problem: Problem, owner: Vector, pools: Pools, intervals: Sequence[int]) -> Deployments:
        """At the best interval, with the largest batch; or a smaller one, where a design then misses less."""
        own, demand = rows_of(problem, owner), self.demand
        most = tightest_cap(own, pools, demand) + np.zeros((len(owner), 1))
        one = Deployment(pools, most, prefill_interval=np.array([intervals], float))
        fleet, columns = columns_of(own, demand, one)
        cost = np.array(cost_of(own.bounds, columns))
        if not any(bound.column.startswith("ttft_") for bound in own.bounds):
            cost = np.where((cost < 0) & (one.prefill_interval > 1), UNBOUNDED_HOLD * cost, cost)
        figures = (one.prefill_interval, fleet.back.running("p99"), cost, *columns.values())
        interval, running, cost, *best = map(np.asarray, least(cost, figures))
        one, columns = one._replace(prefill_interval=interval), dict(zip(columns, best, strict=True))
        eased = [bound for bound in own.bounds if bound.column.startswith(_EASED_BY_CAP)]
        others = [bound for bound in own.bounds if not bound.column.startswith(_EASED_BY_CAP)]
        met = np.bincount(owner, cost[:, 0] <= 0)[owner, None] > 0
        hopeful = ~met & (miss(eased, columns) > 0) & (miss(others, columns) == 0) & (own.concurrency == 0)
        if len(again := np.flatnonzero(hopeful & (columns["load"] < 1))):
            again = again[least_of_each(owner[again], cost[again], CAPPED_PLANS)]
            own, some, running = rows_of((own, one, running), again)
            caps = np.hstack([some.concurrency, np.maximum(np.floor(running * CAPS), 1)])
            costs = np.asarray(
                cost_of(own.bounds, columns_of(own, demand, some._replace(concurrency=caps))[1])
            )
            np.asarray(one.concurrency)[again], cost[again] = least(costs, (caps, costs))
        return Deployments(owner, one, cost)

    def _together(self, problem: Problem, field: Field, only_best: bool) -> Deployments:
        owner, plans = field
        pools = Pools(plans, 0.0, plans, most_replicas(rows_of(problem, owner), plans), np.True_)
        return self._scored(problem, owner, pools, INTERVALS)

    def _apart(
        self, problem: Problem, decoders: Field, prefillers: Field, only_best: bool
    ) -> Iterator[Deployments]:
        for owner, pools in split_pools(problem, self.demand, decoders, prefillers, only_best=only_best):
            found = self._scored(problem, owner, pools, (1,))
            yield rows_of(found, best_of_each([owner, *pools.decode], [found.cost]))

    def options(
        self, design: ServingDesigns, allocation: Allocation, bounds: Bounds, traded: Collection[str]
    ) -> Options[ServingDesigns]:
        """Each plan once for one pool, and once for each fabric between two. The demand sets the load."""
        design, (allocation, bounds) = with_profile(self.catalog, design), shared((allocation, bounds))
        problem, found, weighed = self._weigh(design, allocation, bounds)
        rejected = plans_of(self.catalog, self.shape, design)[0][1] + found.rejected(0)
        if weighed is None:
            return Options(np.empty(0), {}, design.take, rejected)
        pools = weighed.deployment.pools
        keys = [*pools.decode, 1.0 * (pools.prefill_replicas > 0), 1.0 * pools.in_domain]
        best = best_of_each(keys, [weighed.cost])
        owner, ranked, cost = rows_of(weighed, best[np.argsort(weighed.cost[best, 0], kind="stable")])
        columns = outcomes(problem, self.demand, ranked, 1.0, traded) | ranked.columns if traded else {}
        return Options(
            cost[:, 0].clip(0),
            {name: per_design(columns[name], len(cost)) for name in columns if name in traded},
            lambda places: with_deployment(design.take(owner[places]), rows_of(ranked, places)),
            rejected,
        )


def tightest_cap(own: Problem, pools: Pools, demand: Demand) -> Vector:
    """What is given, or else what the KV cache and the engine admit, within a limit on `concurrency`."""
    most = np.maximum(np.floor(most_running(own.stack, pools.decode, held_request(demand))), 1)
    return np.where(
        own.concurrency > 0, own.concurrency, np.floor(tightest(own.bounds, "concurrency", "max", most))
    )
