"""The jobs of a mix, each as a space of its own with a row of its own. A single workload is its own job."""

import json
from dataclasses import replace
from typing import Any, NamedTuple

from explorer.analysis.subject import Row
from explorer.errors import InputError
from explorer.scoring.mix.jobs import member_space
from explorer.scoring.score import Scorer
from explorer.space.design import usual_software
from explorer.space.results import given_text
from explorer.space.space import Space
from explorer.space.syntax import key_name
from explorer.wording import listed
from explorer.workloads.base import Work, Workload
from explorer.workloads.mix.kind import Mix
from explorer.workloads.mix.member import Member


class Alone(NamedTuple):
    name: str  # empty for a space's only workload
    scorer: Scorer
    row: Row

    def said(self, sentence: str) -> str:
        return f"{self.name}: {sentence}" if self.name else sentence


def _alone(space: Space, member: Member, work: Workload[Any], row: Row) -> Alone:
    own = member_space(space, member, replace(work, gpus=row[member.column("gpus")]))
    given = json.loads(row["given"]) | member.plan
    given["software"] = given.get("software") or usual_software(space.catalog, work.kind)
    text = given_text((knob, given.get(knob)) for knob in member.knobs)
    return Alone(member.name, Scorer(own), member.row(row) | {"given": text})


def jobs_of(scorer: Scorer, row: Row) -> list[Alone]:
    """Of a row that has figures, those with a plan: the one with the most GPU-hours first."""
    if not isinstance(mix := scorer.space.workload, Mix):
        return [Alone("", scorer, row)]
    planned = sorted(mix.planned, key=lambda one: -row[one[0].column("mean_gpus")])
    return [_alone(scorer.space, member, work, row) for member, work in planned]


def chosen_work(work: Work, name: str | None, kind: str | None = None) -> tuple[str, Work]:
    """The workload of this name; or without one, the only one that is of this kind, or that has a plan."""
    if not isinstance(work, Mix):
        if name is not None:
            raise InputError(f"--workload {name}: the space has only one workload; leave it out")
        return "", work
    if name is not None:
        if (member := work.member(key_name(name))) in work.queues:
            raise InputError(f"--workload {name}: a queue has no plan of its own; `explain` shows its waits")
        return member.name, member.work
    found = [(one.name, own) for one, own in work.planned if kind in (None, own.kind)]
    if not found:
        raise InputError(f"no workload of this mix {f'is {kind}' if kind else 'has a plan of its own'}")
    if len(found) > 1:
        raise InputError(
            f"name one workload of the mix: --workload {listed([one for one, _ in found], 'or')}"
        )
    return found[0]


def job_named(scorer: Scorer, row: Row, name: str) -> Alone:
    return next(one for one in jobs_of(scorer, row) if one.name == name)
