"""Which workload of a mix takes how much of a cluster, and which of them each of its parts is there for."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TypedDict

import numpy as np

from explorer.analysis.bill import scalar
from explorer.analysis.subject import Row
from explorer.cluster.machine import Machine
from explorer.model.hardware import Accelerator
from explorer.scoring.mix.scorer import MixScorer
from explorer.scoring.score import Scorer
from explorer.wording import listed, percent, relative
from explorer.workloads.base import Work
from explorer.workloads.jobs.columns import SIZE_WORDS
from explorer.workloads.mix.kind import Mix
from explorer.workloads.mix.member import Member

NOTABLE = 0.01  # of a workload's GPU-hours
# Each part: the record that holds its rates, and those.
_PARTS = {
    "arithmetic": (
        "gpu",
        (*(name for name in Accelerator._fields if name.endswith(("_flop_per_s", "_op_per_s"))),),
    ),
    "HBM bandwidth": ("gpu", ("hbm_bytes_per_s",)),
    "scale-up fabric": ("gpu", ("scale_up_bytes_per_s",)),
    "scale-out network": ("cluster", ("nic_bytes_per_s",)),
    "shared storage": ("cluster", ("shared_bytes_per_s", "storage_nic_bytes_per_s")),
}


class SizeWaits(TypedDict):
    size: str
    mean_hours: float
    p95_hours: float


class Share(TypedDict):
    name: str
    kind: str
    gpus: int
    mean_gpus: float
    share: float  # of the cluster's GPU-hours
    set_by: str
    waits: list[SizeWaits]  # of a queue


class Driver(TypedDict):
    part: str
    workload: str | None  # that would take the most further GPU-hours; None if none would notice
    more_gpu_hours: dict[str, float]  # by workload, relative, were the part half as fast


def _set_by(mix: Mix, member: Member) -> str:
    if member.work.gpus:
        return "the file"
    if mix.is_sized(member):
        return "its deadline" if member.deadline_days else "its next run" if member.is_run else "its traffic"
    return "what is left"


def _waits(member: Member, row: Row) -> Iterator[SizeWaits]:
    own = member.own(row)
    for size, words in SIZE_WORDS.items():
        if (mean_hours := own.get(f"wait_{size}_mean_hours")) is not None:
            yield SizeWaits(size=words, mean_hours=mean_hours, p95_hours=own[f"wait_{size}_p95_hours"])


def shares_of(mix: Work, row: Row) -> list[Share]:
    if not isinstance(mix, Mix):
        return []
    return [
        Share(
            name=one.name,
            kind=one.work.kind,
            gpus=row[one.column("gpus")],
            mean_gpus=row[one.column("mean_gpus")],
            share=row[one.column("mean_gpus")] / row["gpus"],
            set_by=f"after {one.after}, " * bool(one.after) + _set_by(mix, one),
            waits=list(_waits(one, row)),
        )
        for one in mix.members
    ]


def more_gpu_hours(mix: Work, row: Row, base: Row) -> dict[str, float]:
    """By workload: what the same work takes in one row beyond the other, relative."""
    members = mix.members if isinstance(mix, Mix) else ()
    return {one.name: scalar(one.effort(row) / one.effort(base)) - 1 for one in members}


def most_moved(more: Mapping[str, float], base: Row) -> str | None:
    """The workload whose change comes to the most GPU-hours, if any is notable."""
    notable = [name for name, share in more.items() if abs(share) >= NOTABLE]
    return max(notable, key=lambda name: abs(more[name]) * base[f"{name}_mean_gpus"], default=None)


def _halved(record: str, rates: tuple[str, ...], machine: Machine) -> Machine:
    part = getattr(machine.hw, record)
    slower = part._replace(**{name: np.divide(getattr(part, name), 2) for name in rates})
    return machine._replace(hw=machine.hw._replace(**{record: slower}))


def drivers_of(scorer: Scorer, row: Row) -> list[Driver]:
    """The shares and the plans stay as they are."""
    if not isinstance(scorer, MixScorer) or len(scorer.mix.members) < 2:
        return []
    found = []
    for part, (record, rates) in _PARTS.items():
        solved = scorer.stored([row], partial(_halved, record, rates))
        more = more_gpu_hours(scorer.mix, {**row, **scorer.trace(solved, scorer.nominal).columns}, row)
        found.append(Driver(part=part, workload=most_moved(more, row), more_gpu_hours=more))
    return found


def driver_words(shares: list[Share], drivers: list[Driver]) -> Iterator[str]:
    if not drivers:
        return
    largest, *_ = ranked = sorted(shares, key=lambda one: -one["share"])
    held = [
        f"{one['name']} {percent(one['share'])} ({one['gpus']:,} GPUs: {one['set_by']})" for one in ranked
    ]
    yield f"The size is mostly for {largest['name']}. Of the GPU-hours, {listed(held)}."
    for name in dict.fromkeys(one["workload"] for one in drivers if one["workload"]):
        own = [one for one in drivers if one["workload"] == name]
        more = listed([relative(one["more_gpu_hours"][name]) for one in own], "or")
        parts = listed([f"the {one['part']}" for one in own])
        yield f"{name} drives {parts}: at half the rate, it would take {more} more GPU-hours."
    if idle := [f"the {one['part']}" for one in drivers if not one["workload"]]:
        yield f"No workload would lose {NOTABLE:.0%} with {listed(idle, 'or')} at half the rate."
