"""The exact best plan of each design: within the bounds, the one that finishes soonest, failures included."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from explorer.cluster.allocation import Allocation
from explorer.cluster.buildable import Refusal, first_broken
from explorer.cluster.figures import Figures
from explorer.cluster.records import best_of_each, per_design, rows_of
from explorer.model.arrays import DAY_S, Array
from explorer.model.network.rates import with_perfect_scale_out
from explorer.model.reliability import flap_stall_share
from explorer.model.training.records import Plan
from explorer.model.training.room import CLEAR_CHANCE, EVEN_CHANCE, usable_bytes
from explorer.schema.batch import Vector, distinct_of
from explorer.workloads.base import Options, Row, Solution
from explorer.workloads.goals import Bounds, miss, tightest
from explorer.workloads.training import refusals
from explorer.workloads.training.candidates import DEGREES, Scope
from explorer.workloads.training.designs import COLUMNS, TrainingDesigns
from explorer.workloads.training.inputs import Problem, Task, plan_of, problem_of, with_plan, with_profile
from explorer.workloads.training.outcomes import outcome, progress
from explorer.workloads.training.savings import Savings
from explorer.workloads.training.scan import Found, Scan
from explorer.workloads.training.tables import Spec, Table, Tables, chunks

MOST_TABLES = 96  # alive at once, beyond what the cache holds
MOST_SEARCHING = 16  # designs that look far from their shortest step at once
FIRST_MARGIN = 1.003  # a plan with idle GPUs has about the goodput of one without
MOST_SLACK = 4.0  # past it, every plan is weighed
NO_ROOM = "needs more room than the offload or checkpoint tiers have"
# No plan is better on this column than one that finishes sooner, unless its step is near the shortest too.
_NEAR = {"tokens_per_s"}
_OF_MEMORY = {"memory_gb", "memory_reserved_gb", "p_fits"}
_FOLLOWING = {name for name, column in COLUMNS.items() if column.follows_speed}
_SIMPLER = [Plan._fields.index(name) for name in ("offload", "recompute", *DEGREES, "zero_stage")]


class Weighed(NamedTuple):
    """Plans with their whole outcome."""

    owner: Vector
    plans: Vector
    time_s: Vector
    cost_s: Vector  # calendar seconds for a sequence; infinite if it cannot run
    miss: Vector  # infinite too
    checkpoint: Vector
    goodput: Vector
    offload_bytes: Vector
    offload_room_bytes: Vector
    traded: Vector  # a row for each such column

    def at(self, places: Vector) -> "Weighed":
        return Weighed(*(values[..., places] for values in self))

    @property
    def costs(self) -> list[Vector]:
        """In turn. Ties go to the simpler plan, so that nothing depends on the order of the scan."""
        return [self.cost_s, self.time_s, *self.plans[_SIMPLER]]


def _joined(parts: list[Weighed]) -> Weighed:
    return Weighed(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def _room_bytes(problem: Problem, bounds: Bounds, chance: float) -> Array:
    gpu, hbm_bytes = problem.allocation.machine.hw.gpu, problem.allocation.machine.hw.cluster.hbm_bytes
    likely = usable_bytes(gpu, hbm_bytes, np.minimum(tightest(bounds, "p_fits", "min", chance), 1))
    reserved = 1e9 * tightest(bounds, "memory_reserved_gb", "max", np.inf)
    held = (reserved - gpu.runtime_bytes) / (1 + np.maximum(problem.software.cached_share, gpu.fragmentation))
    limited = np.minimum(
        1e9 * tightest(bounds, "memory_gb", "max", np.inf), np.where(reserved < hbm_bytes, held, np.inf)
    )
    return np.minimum(likely, limited)


def spec_of(
    task: Task,
    problem: Problem,
    given: Plan,
    bounds: Bounds,
    traded: Collection[str] = (),
    chance: float = CLEAR_CHANCE,
) -> Spec:
    """A bound can move the candidates: to less memory, fewer GPUs or smaller batches.

    They fit in memory with at least this chance.
    """
    allocation, hw, (least, most) = problem.allocation, problem.allocation.machine.hw, task.batches
    most_batch = np.floor(
        np.maximum(tightest(bounds, "global_batch", "max", np.fmin(most, problem.batch_cap)), least)
    )
    named = {one.column for one in bounds} | {*traded}
    every = "zero_stage" in named or bool(_OF_MEMORY & {*traded})
    savings = given.zero_stage, given.offload, given.recompute, given.recompute_layers, given.offload_layers
    codes = (np.fmax(code, -1) for code in savings)
    scope = Scope(
        gpus=np.maximum(np.floor(tightest(bounds, "gpus_used", "max", allocation.gpus)), 1),
        domain=hw.cluster.domain,
        most_dp=np.floor(tightest(bounds, "dp", "max", allocation.gpus)),
        least_batch=np.minimum(np.ceil(tightest(bounds, "global_batch", "min", least)), most_batch),
        most_batch=most_batch,
        smaller_batches="step_time_s" in named,
        given=tuple(np.fmax(getattr(given, knob), 0) for knob in DEGREES),
        savings=Savings._make([*codes, every, problem.runner]),
    )
    net = with_perfect_scale_out(allocation.net)
    return Spec(scope, _room_bytes(problem, bounds, chance), hw.gpu, problem.settings, problem.software, net)


class _Search:
    """For one batch. Plans near the shortest step are weighed in full, and further ones only if need be."""

    def __init__(
        self, task: Task, tables: Tables, problem: Problem, spec: Spec, bounds: Bounds, count: int
    ) -> None:
        self._task, self._problem, self._bounds = task, problem, bounds
        self.scan = Scan(tables, spec, problem, count)
        machine, gpus = problem.allocation.machine, problem.allocation.gpus
        kept = progress(task, problem, gpus)[0] / (1 + flap_stall_share(*machine, gpus))
        self.slack = FIRST_MARGIN / per_design(kept, count).clip(1 / MOST_SLACK, 1)

    def weigh(self, found: Found, traded: Collection[str] = ()) -> Weighed:
        task, wanted = self._task, {*traded, *(one.column for one in self._bounds)}
        figures = np.empty((6 + len(traded), len(found.owner)))
        for chunk in chunks(len(found.owner)):
            problem, bounds = rows_of((self._problem, self._bounds), (found.owner[chunk], 0))
            plan = Plan(*found.plans[:, chunk])
            columns, tier, room_bytes = outcome(task, problem, plan, 1.0, wanted)
            columns |= plan._asdict() | {"gpus_used": plan.gpus}
            goodput, offload_bytes = columns["goodput"], 1e9 * columns["offload_gb"]
            barred = np.where((offload_bytes <= room_bytes) & (goodput > 0), 0, np.inf)
            cost_s = columns["days_to_train"] * (DAY_S * task.job.seq_len / task.tokens)
            values = (
                cost_s + barred,
                miss(bounds, columns) + barred,
                tier,
                goodput,
                offload_bytes,
                room_bytes,
            )
            for row, one in zip(figures, (*values, *map(columns.__getitem__, traded)), strict=True):
                row[chunk] = one
        return Weighed(*found, *figures[:6], figures[6:])  # type: ignore[call-arg]

    def best(self, tables: Mapping[int, Table]) -> Iterator[Weighed]:
        """Of each design that has a candidate. Where none of them runs, the one nearest to that."""
        weighed = self.weigh(self.scan.within(tables, self.slack))
        short = weighed.offload_bytes / weighed.offload_room_bytes + (weighed.goodput <= 0) * 1e30
        short = np.where(np.isinf(weighed.cost_s), short, 0)
        best = weighed.at(best_of_each([weighed.owner], [weighed.miss, short, *weighed.costs]))
        cost_s = np.where(best.miss > 0, np.inf, best.cost_s)
        if all(one.column in _NEAR and one.side == "min" for one in self._bounds):
            cost_s = weighed.cost_s[best_of_each([weighed.owner], [weighed.cost_s])]
        slack, needed = self.slack[best.owner], cost_s / self.scan.least_s[best.owner]
        yield best.at(needed <= slack)
        wider = 1.1 + 8 * (slack - 1)  # a far plan that meets the bounds shows how far is worth looking
        self.slack[best.owner] = np.maximum(
            slack, np.minimum(needed, np.where(wider > MOST_SLACK, np.inf, wider))
        )
        left = best.owner[needed > slack].tolist()
        for start in range(0, len(left), MOST_SEARCHING):
            yield from self.best({at: tables[at] for at in left[start : start + MOST_SEARCHING]})


class TrainingSolver:
    def __init__(self, task: Task, nominal: Figures) -> None:
        self._task, self._figures, self._tables = task, nominal, Tables(task.job)

    def solve(
        self, designs: TrainingDesigns, allocation: Allocation, bounds: Bounds
    ) -> Solution[TrainingDesigns]:
        task, designs = self._task, with_profile(self._figures.catalog, designs)
        problem, given = problem_of(self._figures, designs, allocation), plan_of(designs)
        refused = first_broken(designs, refusals.rules(task, designs, problem))
        left, found = [at for at in range(len(designs)) if at not in refused], []
        # Where the bounds leave no candidate that runs, the usual ones show by how much they are missed.
        for narrowing in (bounds, ()) if bounds else ((),):
            edge = spec_of(task, problem, given, narrowing, chance=EVEN_CHANCE)
            edge_bytes, searched, left = per_design(edge.room_bytes, len(designs)), left, []
            # Plans near the edge of the memory are for designs that have no other.
            for spec in (spec_of(task, problem, given, narrowing), edge):
                search, near = _Search(task, self._tables, problem, spec, bounds, len(designs)), []
                for tables in self._in_groups(spec, searched, len(designs)):
                    best = _joined(list(search.best(tables)))
                    found.append(best.at(np.isfinite(best.cost_s)))
                    for at in sorted(tables.keys() - set(found[-1].owner.tolist())):
                        if spec is not edge and tables[at].least_bytes <= edge_bytes[at]:
                            near.append(at)
                            continue
                        left.append(at)
                        nearest = best.at(best.owner == at)
                        refused[at] = _refusal(designs.row(at), nearest, rows_of(edge, (at, 0)), tables[at])
                if not (searched := near):
                    break
            if not left:
                break
        if not found:
            return Solution(designs.take(slice(0)), refused)
        best = _joined(found)
        solved = set(best.owner.tolist())
        return Solution(
            _filled(designs, best.at(np.argsort(best.owner))),
            {at: refused[at] for at in refused.keys() - solved},
        )

    def _in_groups(self, spec: Spec, places: list[int], count: int) -> Iterator[dict[int, Table]]:
        keys = self._tables.keys(spec, count)
        groups = distinct_of([keys[at] for at in places])[1] // MOST_TABLES
        for group in np.unique(groups):
            yield self._tables.of(spec, {at: keys[at] for at in np.array(places)[groups == group].tolist()})
            self._tables.trim()

    def options(
        self, design: TrainingDesigns, allocation: Allocation, bounds: Bounds, traded: Collection[str]
    ) -> Options[TrainingDesigns]:
        task, design = self._task, with_profile(self._figures.catalog, design)
        problem = problem_of(self._figures, design, allocation)
        for chance in (CLEAR_CHANCE, EVEN_CHANCE):
            spec = spec_of(task, problem, plan_of(design), bounds, traded, chance)
            search = _Search(task, self._tables, problem, spec, bounds, 1)
            (tables,) = self._in_groups(spec, [0], 1)
            if _NEAR & {*traded} and {*traded} <= _NEAR | _FOLLOWING:
                list(search.best(tables))
            else:
                search.slack[0] = np.inf
            weighed = search.weigh(search.scan.within(tables, search.slack), traded)
            runs = np.isfinite(weighed.cost_s)
            if runs.any():
                break
        weighed = weighed.at(np.lexsort(weighed.costs[::-1])[: runs.sum()])

        def pick(places: Vector) -> TrainingDesigns:
            plans = _filled(design, weighed.at(places))
            varies = "step_time_s" in traded and len(set(task.batches)) > 1
            return plans.filled(batch_cap=plans.global_batch) if varies else plans

        return Options(
            weighed.miss,
            dict(zip(traded, weighed.traded, strict=True)),
            pick,
            tables[0].rejected + Counter({NO_ROOM: int((~runs).sum())}),
        )


def _refusal(design: Row, nearest: Weighed, spec: Spec, table: Table) -> Refusal:
    if not len(nearest.owner):
        return refusals.no_candidate(design, spec, table)
    return refusals.none_runs(
        design, nearest.goodput[0], nearest.offload_bytes[0], nearest.offload_room_bytes[0]
    )


def _filled(designs: TrainingDesigns, best: Weighed) -> TrainingDesigns:
    return with_plan(designs.take(best.owner), Plan(*best.plans), checkpoint=best.checkpoint)
