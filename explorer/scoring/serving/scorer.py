"""Serving's side of scoring: solve each design's deployment, then give its columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from explorer.model.arrays import Array
from explorer.model.serving.records import Plan
from explorer.scoring.buildable import Refusal
from explorer.scoring.figures import Figures, map_arrays
from explorer.scoring.machine import Machine, machine_of
from explorer.scoring.plant import Plant
from explorer.scoring.serving import outcomes, refusals, solver
from explorer.scoring.serving.candidates import OPEN, Candidates, Given, candidates, valid_plans
from explorer.scoring.serving.inputs import FAMILY, deployment_columns, stack_of, traffic_of, with_profile
from explorer.scoring.serving.promise import Promises
from explorer.scoring.serving.solver import Options, Problem
from explorer.scoring.training.inputs import shape_arrays
from explorer.space.space import Design, Space

TOO_SLOW = "misses a limit on ttft_ms or tpot_ms"


class _Weighed(NamedTuple):
    """Every option of a design, best first."""

    found: Candidates
    places: list[tuple[Options, int]]
    costs: Array


class ServingScorer:
    family = FAMILY

    def __init__(self, space: Space, figures: Figures) -> None:
        self._space, self._figures, self._promises = space, figures, Promises(space)

    def problems(self, designs: Sequence[Design]) -> Iterator[tuple[Design, Problem]]:
        """Each design with its profile's settings, and as the solver sees it."""
        workload = self._space.workload
        filled = [with_profile(self._space.catalog, design) for design in designs]
        machine = machine_of(self._figures, filled)
        stack = stack_of(self._figures, shape_arrays(workload.shape), filled, machine)
        for index, design in enumerate(filled):
            own = (map_arrays(partial(_scalar, index), record) for record in (stack, machine))
            promise = partial(self._promises.of, design)
            yield design, Problem(next(own), next(own), traffic_of(workload), design["concurrency"], promise)

    def _candidates(
        self, design: Design, problem: Problem, given: Given, *, prefill: bool = False
    ) -> Candidates:
        valid, invalid = valid_plans(self._space.workload.shape, given)
        traffic = problem.traffic._replace(output_tokens=0.0) if prefill else problem.traffic
        found = candidates(
            problem.stack, traffic, valid, gpus=design["gpus"], networked=design["scale_out"] != "none"
        )
        return found._replace(rejected=invalid + found.rejected)

    def _options(self, design: Design, problem: Problem, plans: Plan) -> Iterator[Options]:
        if not design["disaggregated"]:
            yield solver.aggregated_options(problem, plans)
        if design["disaggregated"] is not False:
            prefill = self._candidates(design, problem, OPEN, prefill=True).plans
            if len(prefill.tp):
                yield from solver.split_options(problem, plans, prefill, design["scale_out"] != "none")

    def _weigh(self, design: Design, problem: Problem) -> _Weighed:
        found = self._candidates(design, problem, tuple(design[knob] for knob in Plan._fields))
        groups = list(self._options(design, problem, found.plans)) if len(found.plans.tp) else []
        places = [(options, index) for options in groups for index in range(len(options.cost))]
        costs = np.concatenate([[], *(options.cost[:, 0] for options in groups)])
        order = np.argsort(costs, kind="stable")
        return _Weighed(found, [places[at] for at in order if np.isfinite(costs[at])], costs[order])

    def _solve(self, design: Design, problem: Problem) -> Design | Refusal:
        found, places, _ = self._weigh(design, problem)
        if places:
            return _row(design, problem, *places[0])
        return refusals.no_pools(design) if len(found.plans.tp) else refusals.no_candidate(design, found)

    def solve(self, designs: Sequence[Design]) -> list[Design | Refusal]:
        """Where no deployment keeps the latency limits, the nearest one, which the limits then judge."""
        return [self._solve(*one) for one in self.problems(designs)] if designs else []

    def ranked(self, design: Design, top: int) -> tuple[list[Design], Counter[str]]:
        """The best deployments within the latency limits, or else the nearest; and the rest by reason."""
        ((design, problem),) = self.problems([design])
        found, places, costs = self._weigh(design, problem)
        kept = int((costs < 0).sum())
        others = Counter({TOO_SLOW: len(places) - kept, refusals.NO_ROOM_FOR_POOLS: len(costs) - len(places)})
        return [
            _row(design, problem, *place) for place in places[: min(top, max(kept, 1))]
        ], found.rejected + others

    def outcomes(
        self, figures: Figures, rows: Sequence[Design], machine: Machine, plant: Plant, *, parts: bool
    ) -> dict[str, Array]:
        return outcomes.outcomes(figures, self._space.workload, rows, machine, plant)

    def bottlenecks(self, rows: Sequence[Design], machine: Machine, columns: dict[str, Array]) -> list[str]:
        return outcomes.bottlenecks(rows, columns)


def _scalar(index: int, field: Array) -> Array:
    return field[index, 0] if getattr(field, "ndim", 0) else field


def _row(design: Design, problem: Problem, options: Options, index: int) -> Design:
    return design | deployment_columns(solver.trimmed(problem, options.one(index)))
