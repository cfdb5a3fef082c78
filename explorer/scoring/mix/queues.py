"""A mix's queues on its designs: how long their jobs take there, and how long they wait."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from explorer.cluster.allocation import Clusters
from explorer.cluster.buildable import Refusal
from explorer.cluster.figures import Figures
from explorer.cluster.records import per_design
from explorer.errors import InputError
from explorer.model.arrays import Array
from explorer.model.queue.calendar import Loans
from explorer.model.queue.records import Pool, largest_job
from explorer.model.queue.waits import FIGURES
from explorer.model.serving.fleet import availability
from explorer.schema.batch import Vector
from explorer.schema.designs import Designs
from explorer.scoring.mix.jobs import Job, allocation_of, job_space, own_plan
from explorer.scoring.score import Row, Scorer, Solved, Trace
from explorer.space.space import Space
from explorer.wording import listed, number
from explorer.workloads.jobs.columns import SIZES
from explorer.workloads.jobs.kind import Jobs
from explorer.workloads.jobs.replays import Line, Setting, replays_of
from explorer.workloads.mix.member import Member

USUAL_LOAD = 0.85  # at which a queue that must ask for its GPUs is taken to run


class Timed:
    """A typical job of one size, on the designs and on the GPUs on which the run times hold."""

    def __init__(self, space: Space, member: Member, work: Jobs, gpus: int) -> None:
        self.key, self.gpus, self._bound = f"{member.name}:{gpus}", gpus, work.given.get("gpu_bound", 1.0)
        plan, like, part = (
            own_plan(member.plan),
            replace(work.like(gpus), gpus=gpus),
            work.given.get("measured_on"),
        )
        self.job = Job(job_space(space, like, plan), plan)
        self._before: tuple[Scorer, Solved | None] | None = None
        if part:
            knobs = {"accelerator": part, "gpus": gpus, "offload": "none", "software": plan["software"]}
            then = Scorer(Space(space.name, space.catalog, like, knobs, {}, {}, {}, {}))
            designs, clusters, _ = then.bind([then.space.only_design()])
            self._before = then, then.solve(designs, clusters, 1, 0)[0]
        self._step_before_s = lru_cache(2)(self._measured_step_s)

    @property
    def ran(self) -> bool:
        return self._before is None or self._before[1] is not None

    def _measured_step_s(self, figures: Figures) -> Array:
        assert self._before and self._before[1]
        return self._before[0].trace(self._before[1], figures, ()).columns["step_time_s"]

    def stretch(self, part: Solved, figures: Figures, whole: Trace) -> Array:
        """Of its run time: by its speed, by work lost to failures, and by servers that are in repair."""
        allocation = allocation_of(part, whole)
        columns, (hw, layout) = self.job.scorer.outcomes(part, figures, allocation, ()), allocation.machine
        slower = columns["step_time_s"] / self._step_before_s(figures) if self._before else 1.0
        up = availability(hw, layout, hw.gpu.gpus_per_server, hw.cluster.gpus)
        return np.asarray((1 + self._bound * (slower - 1)) / (columns["goodput"] * up))


def _timed(space: Space, member: Member, work: Jobs) -> list[Timed]:
    found = [Timed(space, member, work, gpus) for gpus in work.timed_sizes]
    if not any(one.ran for one in found):
        raise InputError(
            f"{member.name}: {work.model} does not train on {found[-1].gpus} {work.given['measured_on']}, so "
            'its jobs cannot be like that; name a smaller model, or add method = "lora"'
        )
    return [one for one in found if one.ran]


class Queues:
    """Those that share some GPUs, under one scheduler."""

    def __init__(self, space: Space, members: Sequence[Member]) -> None:
        self.members, self.name = members, listed([one.name for one in members])
        self._works = works = [one.work for one in members if isinstance(one.work, Jobs)]
        self.timed = [_timed(space, one, work) for one, work in zip(members, works, strict=True)]
        ranks = sorted({one.priority for one in members}, reverse=True)
        self._replays = replays_of(
            tuple(
                Line(work, ranks.index(one.priority), tuple(size.gpus for size in timed))
                for one, work, timed in zip(members, works, self.timed, strict=True)
            )
        )
        self.priority, self.own_gpus, self.largest = ranks[0], works[0].gpus, self._replays.largest
        self._backfill = space.catalog.entry("assumptions", "default").get("scheduler") != "fifo"

    def stretches(self, parts: Mapping[str, Solved], nominal: Figures, whole: Trace, count: int) -> Vector:
        """A row for each design."""
        each = (one.stretch(parts[one.key], nominal, whole) for timed in self.timed for one in timed)
        return np.column_stack([per_design(one, count) for one in each])

    def demands(self, stretches: Vector) -> Vector:
        """The GPUs that each queue keeps busy, as (queues, designs)."""
        weights = self._replays.demands
        each = np.split(stretches, np.cumsum([len(one) for one in weights[:-1]], dtype=int), axis=1)
        return np.array([(some * weight).sum(axis=1) for some, weight in zip(each, weights, strict=True)])

    def settings(
        self, designs: Designs, clusters: Clusters, gpus: Vector, loans: Sequence[Loans], stretches: Vector
    ) -> Vector:
        hw, found = clusters.machine.hw, np.empty(len(designs), object)
        shape = [
            per_design(one, len(designs))
            for one in (hw.gpu.gpus_per_server, hw.cluster.domain, hw.site.restart_s)
        ]
        for at, (server, domain, lost_s) in enumerate(zip(*shape, strict=True)):
            pool = Pool(
                int(gpus[at]) + loans[at].gpus, int(server), int(domain), self._backfill, float(lost_s)
            )
            found[at] = Setting(pool, loans[at], tuple(stretches[at].tolist()))
        return found

    def too_small(self, design: Row, pool_gpus: int, server: int) -> Refusal | None:
        """A job that never starts has no wait to count, so leaving it out would flatter a small cluster."""
        room = min(pool_gpus, design["scale_up_domain"]) if design["scale_out"] == "none" else pool_gpus
        room = largest_job(room, server)
        if self.largest <= room:
            return None
        over = sum(int((work.stream.gpus > room).sum()) for work in self._works)
        return Refusal(
            "gpus",
            self.largest / max(room, 1) - 1,
            f"{self.name}: jobs of up to {self.largest:,} GPUs are larger than the {room:,} that one gets "
            f"here ({over:,} of them); add GPUs, or leave those out with max_job_gpus",
        )

    def refusal(self, design: Row, setting: Setting) -> Refusal | None:
        demand, room = self._replays.demand_gpus(setting.stretches), setting.mean_gpus
        column, load = self.members[0].column("offered_load"), demand / max(room, 1e-9)
        if small := self.too_small(design, setting.pool.gpus, setting.pool.server):
            return small
        if (stuck := load if load >= 1 else float(self._replays.waits(setting, np.ones(1)).load[0])) < 1:
            return None
        lost = " Jobs take whole servers, and the fragments that they leave are lost." * (load < 1)
        return Refusal(
            column,
            stuck - 1,
            f"{self.name}: overloaded, so the queue grows without end. Its jobs need a mean of "
            f"{number(demand)} GPUs, and it has {number(room)}.{lost} Take more or faster GPUs",
        )

    def slowdowns(self, solved: Solved, figures: Figures, whole: Trace) -> list[Array]:
        """Of each queue, beside its nominal run times, by the size of job that takes most of its time."""
        if not figures.drawn and solved.stretch == 1:
            return [1.0] * len(self.members)
        nominal, first, found = np.array([one.stretches for one in solved.settled[self.name]]), 0, []
        for timed, demand in zip(self.timed, self._replays.demands, strict=True):
            one = timed[int(demand.argmax())]
            part = solved.parts[one.key]._replace(stretch=solved.stretch)
            found.append(one.stretch(part, figures, whole) / nominal[:, [first + demand.argmax()]])
            first += len(timed)
        return found

    def columns(self, settings: Vector, slowdowns: Sequence[Array], more_held: Array) -> dict[str, Array]:
        """With their prefixes. Other work holds `more_held` GPUs beyond its nominal mean."""
        usual = self.demands(np.array([one.stretches for one in settings]))[:, :, None]
        demands, room = (
            [one * by for one, by in zip(usual, slowdowns, strict=True)],
            np.array([[one.mean_gpus] for one in settings]),
        )
        factors = sum(demands) / usual.sum(axis=0) * room / np.maximum(room - more_held, 1e-3 * room)
        loads, hours = map(np.array, zip(*map(self._replays.waits, settings, factors), strict=True))
        columns: dict[str, Array] = {}
        for at, (member, work) in enumerate(zip(self.members, self._works, strict=True)):
            own: dict[str, Array] = {
                f"wait_{size}{figure}_hours": hours[:, :, at, row, place]
                for row, size in enumerate([*(f"{name}_" for name in SIZES), ""])
                for place, figure in enumerate(FIGURES)
            }
            own |= {
                "offered_load": loads,
                "mean_gpus": demands[at] / np.maximum(loads, 1),
                "speedup": work.stream.demand_gpus / demands[at],
                "jobs_replayed": float(len(work.stream.gpus)),
                "jobs_left_out": float(sum(work.left_out.values())),
            }
            columns |= {member.column(k): v for k, v in own.items() if k in self._filled[at]}
        return columns | {f"wait_{one}_hours": hours[:, :, -1, -1, at] for at, one in enumerate(FIGURES)}

    @cached_property
    def _filled(self) -> list[set[str]]:
        return [
            {name for name in work.columns if not work.lacks(name)} | {"mean_gpus"} for work in self._works
        ]

    @property
    def jobs_per_s(self) -> float:
        return sum(len(work.stream.gpus) / work.stream.span_s for work in self._works)
