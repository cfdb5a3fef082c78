"""One job of a mix, scored as a space of its own on so many of the cluster's GPUs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from explorer.cluster.allocation import Allocation, Clusters, allocate
from explorer.cluster.buildable import Refusal
from explorer.cluster.records import shared
from explorer.schema.batch import Vector, each
from explorer.schema.designs import Designs
from explorer.scoring.score import Scorer, Solved, Trace
from explorer.space.design import usual_software
from explorer.space.goals import Limit
from explorer.space.space import Space
from explorer.workloads.base import Workload
from explorer.workloads.kinds import KNOBS, PLAN_KNOBS, knobs_of
from explorer.workloads.mix.member import Member

_OF_THE_MIX = ("gpus", "mean_gpus", "days_to_finish")


class Found(NamedTuple):
    places: Vector  # of the designs that run
    solved: Solved | None
    refusals: dict[int, Refusal]


def job_space(
    space: Space,
    work: Workload[Any],
    plan: Mapping[str, Any],
    limits: Mapping[str, Limit] = {},
    objectives: Mapping[str, str] = {},
) -> Space:
    """The mix's clusters with this one job, whose `plan` overrides the mix's."""
    known = knobs_of(work.kind)

    def kept(knobs: Mapping[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in knobs.items() if k == "option" or (k in known and k not in plan)}

    return replace(
        space,
        workload=work,
        fixed=kept(space.fixed) | dict(plan),
        axes=kept(space.axes),
        options={name: one._replace(knobs=kept(one.knobs)) for name, one in space.options.items()},
        objectives=dict(objectives) or dict.fromkeys(work.objectives, "minimize"),
        limits=dict(limits),
    )


def member_space(space: Space, member: Member, work: Workload[Any]) -> Space:
    """With its own limits and objectives, but for those that no plan of its own decides."""

    def own(goals: Mapping[str, Any]) -> dict[str, Any]:
        found = member.own(goals).items()
        return {name: one for name, one in found if not name.startswith(_OF_THE_MIX) or name == "gpus_used"}

    return job_space(space, work, member.plan, own(space.limits), own(space.objectives))


class Job:
    def __init__(self, space: Space, plan: Mapping[str, Any]) -> None:
        self.scorer = Scorer(space)
        self._plan = {name: KNOBS[name].value if one is None else one for name, one in plan.items()}

    def designs(self, mixed: Designs) -> Designs:
        """The designs of the mix, with this job's knobs."""
        space, kind = self.scorer.space, self.scorer.job.designs
        none = np.full(len(mixed), None)
        own: Designs = kind({name: mixed.cells.get(name, none) for name in kind.attributes})
        own = own.filled(**{name: np.array(value, object) for name, value in self._plan.items()})
        usual = usual_software(space.catalog, space.workload.kind)
        return own.filled(software=each(lambda name: name or usual, own.software, dtype=object))

    def share(self, clusters: Clusters, gpus: Vector) -> Clusters:
        return clusters._replace(
            job_gpus=shared(gpus.astype(float)[:, None]), in_step=self.scorer.job.in_step
        )

    def solve(self, mixed: Designs, clusters: Clusters, gpus: Vector, draws: int, seed: int) -> Found:
        solved, _, refusals = self.scorer.solve(self.designs(mixed), self.share(clusters, gpus), draws, seed)
        return Found(np.delete(np.arange(len(mixed)), list(refusals)), solved, refusals)


def own_plan(plan: Mapping[str, Any]) -> dict[str, Any]:
    """Open in every other knob, whatever the mix's `[plan]` says."""
    return {name: plan.get(name) for name in PLAN_KNOBS if name in knobs_of("training")}


def allocation_of(part: Solved, whole: Trace) -> Allocation:
    """From the whole cluster under some figures."""
    clusters = part.clusters
    return allocate(whole.allocation.machine, whole.plant, clusters.job_gpus, in_step=clusters.in_step)
