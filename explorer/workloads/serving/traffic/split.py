"""Separate pools under traffic: how many GPUs go to each, and in replicas of which shape."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from explorer.cluster.records import best_of_each, map_arrays, rows_of
from explorer.model.arrays import Array
from explorer.model.serving.fleet import replicas_beside, replicas_in
from explorer.model.serving.pools import Pools
from explorer.model.serving.step import tokens_per_step
from explorer.model.traffic import pace, tails
from explorer.model.traffic.demand import Demand
from explorer.model.traffic.fleet import Link, joining_s, transfer_link
from explorer.model.traffic.pace import Pace
from explorer.model.traffic.pool import Pool
from explorer.schema.batch import Vector
from explorer.workloads.goals import tightest
from explorer.workloads.serving.conditions import split_reuse
from explorer.workloads.serving.inputs import Deployment, Problem
from explorer.workloads.serving.loads import Field
from explorer.workloads.serving.traffic.outcomes import LEVELS, peak_per_s, with_popularity
from explorer.workloads.serving.traffic.strain import bounded, cost_of

# The prefill pool's share of the GPUs, as log odds; and then around the best of these.
SHARES, NEARBY = np.linspace(-3.6, 3.6, 19), np.linspace(-0.3, 0.3, 7)
KEPT = 8  # of a design's pairs by the estimate, which are then scored in full
MOST_WEIGHED = 96  # of a design's pairs, by their load and their shortest step


class _Fronts(NamedTuple):
    """Prefill pools."""

    field: Field
    replicas: Vector  # in one copy
    odds: Vector
    load: Vector
    ttft_ms: tuple[Array, ...]  # for each limit on it


class Pairs(NamedTuple):
    owner: Vector
    pools: Pools
    odds: Vector
    estimate: Vector


def _ttft_names(own: Problem) -> dict[str, str]:
    return {f"ttft_{end}": level for end, level in LEVELS.items() if f"ttft_{end}" in bounded(own)}


class _Splitter:
    def __init__(self, problem: Problem, demand: Demand, decoders: Field, prefillers: Field) -> None:
        self.problem, self.demand, self.decoders, self.prefillers = problem, demand, decoders, prefillers
        self.per_s, self.count = (
            peak_per_s(problem, demand, 1.0),
            1 + max(decoders.owner.max(), prefillers.owner.max()),
        )
        self.back = Pace(
            decoding=pace.decoding(rows_of(problem.stack, decoders.owner), decoders.plans, demand, apart=True)
        )

    def join_by(self, in_domain: np.bool_) -> None:
        problem, demand, own = self.problem, self.demand, rows_of(self.problem, self.prefillers.owner)
        self.in_domain, self.room = in_domain, problem.room(in_domain)
        if in_domain or demand.prefix_fraction:  # the fabric matters to a prefill replica only for prefixes
            plans = self.prefillers.plans
            found = split_reuse(own.stack, own.allocation, pace.mean_request(demand), plans, in_domain)
            self.found = with_popularity(demand, found)
            self.front = Pace(reading=pace.reading(own.stack, plans, demand, self.found.hit_rate))

    def _fronts(self, odds: Vector) -> _Fronts:
        """For each design and share, the best shape."""
        owner, plans = self.prefillers
        room, domain = rows_of((self.room, self.problem.stack.domain), owner)
        gpus = np.clip(np.round(room.gpus / (1 + np.exp(-odds[owner]))), 1, room.gpus - 1)
        counts = np.array(replicas_in(plans, np.maximum(gpus, 0) / domain, domain))
        # A shape that is too large for every share still gets the last.
        counts[:, -1:] = np.maximum(counts[:, -1:], plans.gpus < room.gpus)
        at, share = np.nonzero(counts >= 1)
        count = counts[at, share, None]
        once = best_of_each([at, count], [share])  # neighbouring shares often hold as many
        scored = at[once]
        own, field, front, found, copies = rows_of(
            (rows_of(self.problem, owner), self.prefillers, self.front, self.found, room.copies), scored
        )
        pool = Pool(self.demand, front, self.per_s, count[once] * copies)
        fetch = Link(count[once] * copies * field.plans.attention_dp, found.fetch_s)
        times = {
            name: 1e3 * (tails.first_token_s(pool, level) + fetch.time_s(self.demand, self.per_s, level))
            for name, level in _ttft_names(own).items()
        }
        load = np.maximum(pool.load, fetch.load(self.per_s))
        shape = {f"prefill_{name}": size for name, size in field.plans._asdict().items()}
        cost = np.asarray(cost_of(own.bounds, times | shape | {"load": load}))
        same = np.searchsorted(once, np.arange(len(at)), side="right") - 1
        best = best_of_each([owner[at], share], [cost[same]])
        places, first = np.unique(same[best], return_index=True)
        fronts = _Fronts(field, count[once], load, load, tuple(times.values()))
        return rows_of(fronts, places)._replace(odds=odds[owner[at], share][best[first], None])

    def pairs(self, odds: Vector, only_best: bool) -> Pairs | None:
        """Each decode replica beside each of its design's prefill pools, with an estimate of the cost."""
        fronts = self._fronts(odds)
        back_at, front_at = np.nonzero(self.decoders.owner[:, None] == fronts.field.owner)
        (owner, plans), fronts = rows_of(self.decoders, back_at), rows_of(fronts, front_at)
        bounds, domain, room = rows_of((self.problem.bounds, self.problem.stack.domain, self.room), owner)
        prefill = fronts.field.plans
        count = (
            np.minimum(
                replicas_beside(plans, prefill, fronts.replicas, room.domains, domain),
                np.minimum(
                    (room.gpus - fronts.replicas * prefill.gpus) // plans.gpus,
                    tightest(bounds, "dp", "max", np.inf) / room.copies,
                ),
            )
            // 1
        )
        if not len(fit := np.flatnonzero(count >= 1)):
            return None
        pools = Pools(prefill, fronts.replicas * room.copies, plans, count * room.copies, self.in_domain)
        if only_best:
            fit = fit[self._hopeful(*rows_of((owner, back_at, pools, fronts.load), fit))]
        owner, back_at, pools, fronts = rows_of((owner, back_at, pools, fronts), fit)
        estimate = self._estimate(rows_of(self.problem, owner), rows_of(self.back, back_at), pools, fronts)
        best = least_of_each(back_at, estimate, 2)
        return rows_of(Pairs(owner, pools, fronts.odds, estimate), best)

    def _hopeful(self, owner: Vector, back_at: Vector, pools: Pools, front_load: Vector) -> Vector:
        """By a floor under the cost: the batch is at least the one that the shortest steps would give."""
        decoding, bounds = rows_of(self.back.decoding, back_at), rows_of(self.problem.bounds, owner)
        per_s, step_s = self.per_s / pools.decode_replicas, pace.on_rungs(decoding.step_s)
        load = np.maximum(per_s * decoding.steps * step_s[-1] / decoding.most, front_load)
        least_s = pace.along(pace.batches(decoding.most), step_s, per_s * decoding.steps * step_s[0])
        tpot_ms = 1e3 * least_s / rows_of(tokens_per_step(self.problem.stack), owner)
        columns = {f"tpot_{end}": tpot_ms for end in LEVELS} | {"user_tokens_per_s": 1e3 / tpot_ms}
        sizes = Deployment(pools, np.nan).columns
        return least_of_each(owner, cost_of(bounds, columns | sizes | {"load": load}), MOST_WEIGHED)

    def _estimate(self, own: Problem, back: Pace, pools: Pools, fronts: _Fronts) -> Vector:
        most = np.where(own.concurrency > 0, own.concurrency, np.inf)
        pool = Pool(
            self.demand, back, self.per_s, pools.decode_replicas, most, ceiling_per_s=self.per_s / fronts.load
        )
        link, names = transfer_link(own.stack, self.demand, pools), bounded(own)
        columns = Deployment(pools, np.nan).columns
        columns["load"] = np.maximum(np.maximum(pool.load, fronts.load), link.load(self.per_s))
        for (name, level), front_ms in zip(_ttft_names(own).items(), fronts.ttft_ms, strict=True):
            moved_s = link.time_s(self.demand, self.per_s, level)
            columns[name] = front_ms + 1e3 * (
                own.stack.engine.request_s + own.stack.engine.handoff_s + moved_s + joining_s(pool, level)
            )
        for end, level in LEVELS.items():
            if f"tpot_{end}" in names or (level == "mean" and "user_tokens_per_s" in names):
                columns[f"tpot_{end}"] = 1e3 * pool.plain_at(level) / tokens_per_step(own.stack)
        if "tpot_ms" in columns:
            columns["user_tokens_per_s"] = 1e3 / columns["tpot_ms"]
        return np.asarray(cost_of(own.bounds, columns))


def least_of_each(groups: Vector, cost: Array, count: int) -> Vector:
    """The rows of each group's least costs."""
    order = np.lexsort((np.ravel(cost), groups))
    kept: Vector = order[np.arange(len(order)) - groups[order].searchsorted(groups[order]) < count]
    return kept


def split_pools(
    problem: Problem, demand: Demand, decoders: Field, prefillers: Field, *, only_best: bool
) -> Iterator[tuple[Vector, Pools]]:
    """Those worth scoring, and their owners: with both pools in every domain, and joined by the network."""
    splitter = _Splitter(problem, demand, decoders, prefillers)
    for in_domain in (np.True_, np.False_):
        splitter.join_by(in_domain)
        if not np.any(splitter.room.gpus > 1):
            continue
        if (found := splitter.pairs(np.tile(SHARES, (splitter.count, 1)), only_best)) is None:
            continue
        best, centre = best_of_each([found.owner], [found.estimate]), np.zeros((splitter.count, 1))
        centre[found.owner[best]] = found.odds[best]
        if np.any(splitter.room.gpus > 8) and (nearby := splitter.pairs(centre + NEARBY, only_best)):
            found = map_arrays(
                lambda *both: np.concatenate(both) if np.ndim(both[0]) else both[0], found, nearby
            )
        yield rows_of(
            found[:2], least_of_each(found.owner, found.estimate, KEPT) if only_best else slice(None)
        )
