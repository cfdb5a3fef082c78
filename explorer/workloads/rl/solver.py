"""The best plan of each design: the best of each side at several sizes, and then the best pair of them."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from explorer.cluster.allocation import Allocation
from explorer.cluster.buildable import Refusal, first_broken
from explorer.cluster.figures import Figures
from explorer.cluster.records import best_of_each, column, map_arrays, per_design, rows_of
from explorer.model.serving.fleet import replicas_in
from explorer.model.serving.records import Plan
from explorer.schema.batch import Vector
from explorer.schema.knobs import Knob
from explorer.workloads.base import Options, Solution
from explorer.workloads.goals import Bounds, miss, tightest
from explorer.workloads.rl import outcomes, refusals
from explorer.workloads.rl.designs import RlDesigns
from explorer.workloads.rl.inputs import (
    ROLLOUT_KNOBS,
    Problem,
    Task,
    engines_of,
    problem_of,
    with_profile,
    without_lenders,
)
from explorer.workloads.rl.sizes import sizes_of
from explorer.workloads.serving import inputs as serving
from explorer.workloads.serving.candidates import candidates, plans_of
from explorer.workloads.training.designs import TrainingDesigns
from explorer.workloads.training.inputs import codes_of, plan_of
from explorer.workloads.training.refusals import rules as training_rules
from explorer.workloads.training.solver import TrainingSolver

MOST_DESIGNS = 64  # that are solved at once
CHUNK_REPLICAS = 2048
SHAPES_KEPT = 3  # of replicas, at each size
# The columns that the trainer's plan settles alone, so that its solver can keep within their bounds.
_OF_TRAINER = {"memory_gb", "memory_reserved_gb", "p_fits", "dp"} | {
    name for name, one in TrainingDesigns.attributes.items() if isinstance(one, Knob)
}


class Trainers(NamedTuple):
    """In order of their designs. Each of `plans` has its `trainer_gpus`."""

    owner: Vector
    plans: RlDesigns
    result: outcomes.Trainer


class Generators(NamedTuple):
    """Likewise."""

    owner: Vector
    gpus: Vector  # that are set aside
    replicas: Vector
    plan: Plan
    result: outcomes.Generator

    @property
    def columns(self) -> dict[str, Any]:
        return dict(zip(ROLLOUT_KNOBS, self.plan, strict=True)) | {"rollout_replicas": self.replicas}


def _columns(nest: Any, count: int) -> Any:
    return map_arrays(lambda values: np.broadcast_to(values, (count, 1)), nest)


def _flat(lists: Sequence[Sequence[int]]) -> tuple[Vector, Vector]:
    """Each size's design, and the sizes as a column."""
    return np.repeat(np.arange(len(lists)), list(map(len, lists))), column([n for one in lists for n in one])


def _crossed(first: Vector, second: Vector) -> tuple[Vector, Vector]:
    """The places of every two rows with one owner. The second owners are in order."""
    starts, stops = second.searchsorted(first), second.searchsorted(first, "right")
    counts = stops - starts
    places = np.repeat(np.arange(len(first)), counts)
    return places, np.arange(len(places)) - (counts.cumsum() - counts - starts)[places]


class _Search:
    """For some designs. It notes a refusal wherever one of them has nothing left."""

    def __init__(
        self, task: Task, figures: Figures, designs: RlDesigns, allocation: Allocation, bounds: Bounds
    ) -> None:
        self.refused = first_broken(designs, refusals.rules(designs, allocation.gpus))
        self.rejected: Counter[str] = Counter()  # shapes of a replica, for the first design
        self._task, self._catalog, self._bounds = task, figures.catalog, bounds
        self._designs = designs = with_profile(figures.catalog, designs)
        self._allocation, count = allocation, len(designs)
        self._problem: Problem = problem_of(figures, task.update.job.shape, designs, allocation)
        self.refused |= first_broken(designs, training_rules(task.update, designs, self._problem.trainer))
        self._gpus = per_design(allocation.gpus, count)
        self._in_turns = per_design(np.asarray(self._problem.in_turns), count)
        limited = per_design(np.floor(tightest(bounds, "gpus_used", "max", allocation.gpus)), count).clip(1)
        given = np.nan_to_num(np.hstack([designs.trainer_gpus, designs.rollout_gpus])).astype(int).tolist()
        self._sizes: list[list[list[int]]] = []
        for at in range(count):
            # Where a limit leaves nothing that runs, the usual sizes show by how much it is missed.
            totals = () if at in self.refused else {int(self._gpus[at]), int(limited[at])}
            found = [sizes_of(gpus, bool(self._in_turns[at]), *given[at]) for gpus in totals]
            self._sizes.append([sorted({n for one in found for n in one[side]}) for side in (0, 1)])

    def _lost(self, owners: Vector) -> list[int]:
        return sorted(set(range(len(self._designs))) - set(owners.tolist()) - self.refused.keys())

    def trainers(self, solver: TrainingSolver) -> Trainers | None:
        owner, gpus = _flat([one[0] for one in self._sizes])
        if not len(owner):
            return None
        bounds = rows_of(tuple(one for one in self._bounds if one.column in _OF_TRAINER), owner)
        allocation = rows_of(without_lenders(self._allocation), owner)._replace(gpus=gpus)
        solved, unsolved = solver.solve(
            self._designs.take(owner).filled(trainer_gpus=gpus), allocation, bounds
        )
        runs = np.delete(np.arange(len(owner)), list(unsolved))
        for at in self._lost(owner[runs]):
            largest = int(owner.searchsorted(at, "right")) - 1
            self.refused[at] = refusals.of_trainer(unsolved[largest], gpus[largest, 0])
        if not len(runs):
            return None
        plans, owner = RlDesigns(solved.cells), owner[runs]
        plan, job = plan_of(plans), self._task.update.job
        result = outcomes.trainer(job, self._task.loop, rows_of(self._problem, owner), plan)
        result = _columns(result, len(owner))
        kept = best_of_each([owner, *np.nan_to_num(plan)], [plans.trainer_gpus])  # a plan on its fewest GPUs
        kept = np.sort(kept[(result.outside_bytes <= result.room_bytes)[kept, 0]])
        for at in self._lost(owner[kept]):
            least = np.where(owner == at, result.outside_bytes[:, 0], np.inf).argmin()
            self.refused[at] = refusals.no_room_outside(
                result.outside_bytes[least, 0], result.room_bytes[least, 0]
            )
        return Trainers(owner[kept], plans.take(kept), rows_of(result, kept)) if len(kept) else None

    def generators(self) -> Generators | None:
        loop, problem, count = self._task.loop, self._problem, len(self._designs)
        valid = plans_of(self._catalog, self._task.update.job.shape, engines_of(self._catalog, self._designs))
        served = serving.Problem(problem.stack, self._allocation, outcomes.longest_of(loop))
        found = candidates(served, [plans for plans, _ in valid])
        self.rejected = valid[0][1] + found.rejected(0)
        shape_owner, shapes = found.usable(~np.isin(np.arange(count), list(self.refused)))
        size_owner, sizes = _flat([one[1] for one in self._sizes])
        size, shape = _crossed(size_owner, shape_owner)
        owner, gpus, plan = size_owner[size], sizes[size], rows_of(shapes, shape)
        domain, lag = rows_of((problem.stack.domain, problem.lag), owner)
        # A replica with no sample would be idle.
        replicas = np.minimum(replicas_in(plan, gpus / domain, domain), loop.samples * np.maximum(lag, 1))
        kept = best_of_each([shape, replicas], [gpus]) if len(owner) else owner
        kept = np.sort(kept[replicas[kept, 0] >= 1])
        for at in self._lost(owner[kept]):
            reasons = list(valid[at][1] + found.rejected(at)) if at not in shape_owner else []
            hbm_bytes = per_design(problem.stack.hbm_bytes, count)[at]
            self.refused[at] = refusals.no_replica(found, at, reasons, self._sizes[at][1][-1], hbm_bytes)
        if not len(kept):
            return None
        owner, gpus, replicas, plan, size = rows_of((owner, gpus, replicas, plan, size), kept)
        return self._fastest(
            Generators(owner, gpus, replicas, plan, self._timed(owner, plan, replicas)), size
        )

    def _timed(self, owner: Vector, plan: Plan, replicas: Vector) -> outcomes.Generator:
        parts = []
        for chunk in (slice(at, at + CHUNK_REPLICAS) for at in range(0, len(owner), CHUNK_REPLICAS)):
            problem, own = rows_of(self._problem, owner[chunk]), rows_of(plan, chunk)
            result = outcomes.generator(self._task.loop, problem, own, replicas[chunk])
            parts.append(_columns(result, len(owner[chunk])))
        joined: outcomes.Generator = map_arrays(lambda *some: np.concatenate(some), *parts)
        return joined

    def _fastest(self, found: Generators, size: Vector) -> Generators:
        """At each size, the few that are within the bounds and generate soonest."""
        own = found.columns | {"rollout_kv_samples": found.result.kv_samples, "p_fits": found.result.p_fits}
        missed = per_design(miss(rows_of(self._bounds, found.owner), own), len(size))
        order = np.lexsort([np.ravel(found.result.rollout.total), missed, size])
        rank = np.arange(len(size)) - size[order].searchsorted(size[order])
        return rows_of(found, order[rank < SHAPES_KEPT])

    def pairs(
        self, solver: TrainingSolver, traded: Collection[str] = ()
    ) -> tuple[Vector, Options[RlDesigns]]:
        """Every pair that the GPUs hold, with its design: by design, and then the fastest first."""
        train = self.trainers(solver)
        generate = self.generators() if train else None
        if train is None or generate is None:
            return self._nothing(traded)
        first, second = _crossed(train.owner, generate.owner)
        needed = train.plans.trainer_gpus[first, 0] + generate.gpus[second, 0]
        owner = train.owner[first]
        first, second, owner = rows_of(
            (first, second, owner), self._in_turns[owner] | (needed <= self._gpus[owner])
        )
        for at in self._lost(owner):
            least = (
                train.plans.trainer_gpus[train.owner == at].min(),
                generate.gpus[generate.owner == at].min(),
            )
            self.refused[at] = refusals.no_split(*least, self._gpus[at])
        if not len(owner):
            return self._nothing(traded)
        problem, sides = (
            rows_of(self._problem, owner),
            (rows_of(train.result, first), rows_of(generate, second)),
        )
        problem = problem._replace(
            trainer=problem.trainer._replace(checkpoint=codes_of(train.plans, "checkpoint")[first])
        )
        own = sides[1].columns | {
            "rollout_gpus": np.where(problem.in_turns, np.nan, sides[1].gpus),
            "gpus_used": outcomes.gpus_used(problem, sides[0], sides[1].result),
        }
        columns = outcomes.outcome(self._task, problem, sides[0], sides[1].result, 1.0) | own
        for name in {*traded, *(one.column for one in self._bounds)} - columns.keys():
            columns[name] = getattr(train.plans, name)[first]
        order = np.lexsort([np.ravel(columns["gpus_used"]), np.ravel(columns["days_to_train"]), owner])

        def pick(places: Vector) -> RlDesigns:
            chosen = order[places]
            return train.plans.take(first[chosen]).filled(
                **{k: np.asarray(v)[chosen] for k, v in own.items()}
            )

        missed = per_design(miss(rows_of(self._bounds, owner), columns), len(owner))
        values = {name: np.nan_to_num(per_design(columns[name], len(owner)))[order] for name in traded}
        return owner[order], Options(missed[order], values, pick, self.rejected)

    def _nothing(self, traded: Collection[str]) -> tuple[Vector, Options[RlDesigns]]:
        none = np.empty(0, int)
        return none, Options(none, dict.fromkeys(traded, none), self._designs.take, self.rejected)


class RlSolver:
    def __init__(self, task: Task, nominal: Figures) -> None:
        self._task, self._figures, self._trainer = task, nominal, TrainingSolver(task.update, nominal)

    def solve(self, designs: RlDesigns, allocation: Allocation, bounds: Bounds) -> Solution[RlDesigns]:
        solved, refused = [designs.take(slice(0))], dict[int, Refusal]()
        for start in range(0, len(designs), MOST_DESIGNS):
            some = slice(start, start + MOST_DESIGNS)
            search = _Search(
                self._task, self._figures, designs.take(some), *rows_of((allocation, bounds), some)
            )
            owner, options = search.pairs(self._trainer)
            if len(owner):
                solved.append(options.pick(best_of_each([owner], [options.miss])))
            refused |= {start + at: one for at, one in search.refused.items()}
        return Solution(RlDesigns.joined(solved), refused)

    def options(
        self, design: RlDesigns, allocation: Allocation, bounds: Bounds, traded: Collection[str]
    ) -> Options[RlDesigns]:
        return _Search(self._task, self._figures, design, allocation, bounds).pairs(self._trainer, traded)[1]
