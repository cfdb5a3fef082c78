"""Each design's deployment: the one that delivers most within the bounds."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.cluster.allocation import Allocation
from explorer.cluster.buildable import Refusal
from explorer.cluster.records import best_of_each, map_arrays, per_design, rows_of, shared
from explorer.model.serving.memory import budget_bytes
from explorer.schema.batch import Vector
from explorer.workloads.base import Options, Solution
from explorer.workloads.goals import Bound, Bounds
from explorer.workloads.serving import refusals
from explorer.workloads.serving.candidates import Candidates, candidates, plans_of
from explorer.workloads.serving.designs import ServingDesigns
from explorer.workloads.serving.inputs import Problem, with_deployment, with_profile
from explorer.workloads.serving.loads import Deployments, Field, aggregated_options, most_concurrency
from explorer.workloads.serving.outcomes import outcomes
from explorer.workloads.serving.split import split_options

CHUNK_DESIGNS = 64
RUNG_RATIO = 1.2  # along a trade


def _ladder(least: float, most: float) -> Vector:
    return np.unique(np.geomspace(least, most, int(np.log(most / least) / np.log(RUNG_RATIO)) + 2).round())


def joined_deployments(groups: list[Deployments]) -> Deployments:
    def stacked(*fields: Vector) -> Vector:
        pairs = zip(fields, groups, strict=True)
        return np.concatenate([np.broadcast_to(field, one.cost.shape) for field, one in pairs])

    owner = np.concatenate([one.owner for one in groups])
    return Deployments(owner, *map_arrays(stacked, *(one[1:] for one in groups)))


@dataclass(frozen=True)
class ServingSolver:
    catalog: Catalog
    shape: Any
    problem_of: Callable[[ServingDesigns, Allocation], Problem]

    def _together(self, problem: Problem, field: Field, only_best: bool) -> Deployments:
        return aggregated_options(problem, field, only_best=only_best)

    def _apart(
        self, problem: Problem, decoders: Field, prefillers: Field, only_best: bool
    ) -> Iterator[Deployments]:
        return split_options(problem, decoders, prefillers, only_best=only_best)

    def _deployments(
        self, designs: ServingDesigns, problem: Problem, found: Candidates, only_best: bool
    ) -> Iterator[Deployments]:
        either = designs.is_open(ServingDesigns.disaggregated)
        may_join, may_split = ~designs.disaggregated[:, 0], (either | designs.disaggregated)[:, 0]
        if len((together := Field(*found.usable(may_join))).owner):
            yield self._together(problem, together, only_best)
        if len((decoders := Field(*found.usable(may_split))).owner):
            prompts = problem._replace(traffic=problem.traffic._replace(output_tokens=0.0))
            valid = [plans for plans, _ in plans_of(self.catalog, self.shape, designs, prefill=True)]
            if len((prefillers := Field(*candidates(prompts, valid).usable(may_split))).owner):
                yield from self._apart(problem, decoders, prefillers, only_best)

    def _weigh(
        self, designs: ServingDesigns, allocation: Allocation, bounds: Bounds, only_best: bool = False
    ) -> tuple[Problem, Candidates, Deployments | None]:
        concurrency = shared(np.fmax(designs.concurrency, 0))
        if not designs.is_open(ServingDesigns.ttft_target_ms).all():
            bounds += (Bound("ttft_ms", "max", designs.ttft_target_ms),)  # NaN misses nothing
        problem = self.problem_of(designs, allocation)._replace(concurrency=concurrency, bounds=bounds)
        found = candidates(problem, [plans for plans, _ in plans_of(self.catalog, self.shape, designs)])
        groups = list(self._deployments(designs, problem, found, only_best))
        return problem, found, joined_deployments(groups) if groups else None

    def _solve(
        self, designs: ServingDesigns, allocation: Allocation, bounds: Bounds
    ) -> Solution[ServingDesigns]:
        problem, found, weighed = self._weigh(designs, allocation, bounds, only_best=True)
        solved, left = designs.take(slice(0)), set(range(len(designs)))
        if weighed:
            owner, chosen, _ = rows_of(weighed, best_of_each([weighed.owner], [weighed.cost]))
            solved, left = with_deployment(designs.take(owner), chosen), left - set(owner.tolist())
        room_bytes = per_design(budget_bytes(problem.stack), len(designs))

        def refusal(at: int) -> Refusal:
            row = designs.row(at) | {"gpus": int(per_design(allocation.gpus, len(designs))[at])}  # the job's
            if "" in found.fault[found.owner == at]:
                return refusals.no_pools(row)
            invalid = plans_of(self.catalog, self.shape, designs)[at][1]
            return refusals.no_candidate(row, found, at, invalid, room_bytes[at])

        return Solution(solved, {at: refusal(at) for at in left})

    def solve(
        self, designs: ServingDesigns, allocation: Allocation, bounds: Bounds
    ) -> Solution[ServingDesigns]:
        designs, solved, refused = with_profile(self.catalog, designs), [], dict[int, Refusal]()
        for start in range(0, len(designs), CHUNK_DESIGNS):
            some = slice(start, start + CHUNK_DESIGNS)
            part = self._solve(designs.take(some), *shared(rows_of((allocation, bounds), some)))
            solved.append(part.solved)
            refused |= {start + at: refusal for at, refusal in part.refusals.items()}
        return Solution(ServingDesigns.joined(solved), refused)

    def options(
        self, design: ServingDesigns, allocation: Allocation, bounds: Bounds, traded: Collection[str]
    ) -> Options[ServingDesigns]:
        """Each plan at its best load; and where something is traded, on ladders of loads and TTFTs."""
        design, (allocation, bounds) = with_profile(self.catalog, design), shared((allocation, bounds))
        problem, found, weighed = self._weigh(design, allocation, bounds)
        rejected = plans_of(self.catalog, self.shape, design)[0][1] + found.rejected(0)
        if weighed is None:
            return Options(np.empty(0), {}, design.take, rejected)
        ladders = {}
        if traded and not problem.concurrency:
            most = most_concurrency(problem, weighed.deployment.pools.decode).max()
            ladders["concurrency"] = _ladder(1, most)
        if "ttft_ms" in traded and design.is_open(ServingDesigns.ttft_target_ms):
            # With separate pools, the shape and the load of the prefill pool set it.
            ttft_ms = outcomes(problem, rows_of(weighed.deployment, weighed.cost.argmin(0)))["ttft_ms"]
            ladders["ttft_target_ms"] = _ladder(1, max(np.max(ttft_ms), 1))
        groups, variants = [weighed], [design]
        for knob, rungs in ladders.items():
            variant = design.take(np.zeros(len(rungs), int)).filled(**{knob: rungs})
            if more := self._weigh(variant, allocation, bounds, only_best=knob != "concurrency")[2]:
                groups.append(more._replace(owner=more.owner + sum(map(len, variants))))
                variants.append(variant)
        weighed, designs = joined_deployments(groups), ServingDesigns.joined(variants)
        order = np.lexsort((np.ravel(weighed.deployment.concurrency), weighed.cost[:, 0]))
        owner, ranked, cost = rows_of(weighed, order)
        columns = outcomes(problem, ranked) | ranked.columns if traded else {}
        return Options(
            cost[:, 0].clip(0),
            {name: per_design(columns[name], len(cost)) for name in columns if name in traded},
            lambda places: with_deployment(designs.take(owner[places]), rows_of(ranked, places)),
            rejected,
        )
