"""The GPUs that a mix's runs and services hold over time, and so what they lend to its queues."""

from collections.abc import Mapping, Sequence

import numpy as np

from explorer.cluster.records import per_design
from explorer.model.arrays import DAY_S, Array
from explorer.model.queue.calendar import Loans, Runs
from explorer.schema.batch import Vector
from explorer.scoring.score import Solved
from explorer.workloads.base import Workload
from explorer.workloads.mix.kind import Mix
from explorer.workloads.mix.member import DAYS, Member

PARTS_OF_A_DAY = 24


def share_of(part: Solved) -> Vector:
    """As a column."""
    assert part.clusters.job_gpus is not None
    return per_design(part.clusters.job_gpus, len(part.designs))[:, None]


def held_by_hour(member: Member, part: Solved) -> Vector:
    """Of a service, as (hours, designs), the busiest first."""
    assert isinstance(member.work, Workload)
    held = member.work.held_gpus(part.designs)
    return np.tile(share_of(part).T, (PARTS_OF_A_DAY, 1)) if held is None else held.T


def run_columns(
    chain: Sequence[Member], parts: Mapping[str, Solved], columns: Mapping[str, Array]
) -> dict[str, Array]:
    """From each run's days. Runs that cannot keep their pace hold their GPUs all the time."""
    found: dict[str, Array] = {}
    days = [columns[one.column(DAYS)] for one in chain]
    period_days = np.maximum(chain[0].period_days or 0, sum(days))
    for at, one in enumerate(chain):
        found[one.column("mean_gpus")] = share_of(parts[one.name]) * days[at] / period_days
        if one.after:
            found[one.column("days_to_finish")] = sum(days[: at + 1])
    return found


def loans_of(mix: Mix, parts: Mapping[str, Solved], columns: Mapping[str, Array], count: int) -> list[Loans]:
    """Of each design, from the nominal days of its runs."""
    runs: list[list[Runs]] = [[] for _ in range(count)]
    hours = np.zeros((PARTS_OF_A_DAY, count))
    for chain in mix.chains:
        if not chain[0].is_run:
            hours += held_by_hour(chain[0], parts[chain[0].name])
        elif chain[0].period_days or len(chain) > 1:
            times_s = np.column_stack([DAY_S * per_design(columns[one.column(DAYS)], count) for one in chain])
            gpus = np.hstack([share_of(parts[one.name]) for one in chain]).astype(int)
            for own, some_s, sizes in zip(runs, times_s.tolist(), gpus.tolist(), strict=True):
                own.append(
                    Runs(DAY_S * (chain[0].period_days or 0) or sum(some_s), tuple(some_s), tuple(sizes))
                )
    taken_back = (hours - hours[-1]).astype(int).T.tolist()
    return [Loans(tuple(own), tuple(day)) for own, day in zip(runs, taken_back, strict=True)]


def unused_gpus(mix: Mix, parts: Mapping[str, Solved]) -> Array:
    """Of the services' shares, what no replica needs even at the peak."""
    services = [(one, parts[one.name]) for one, _ in mix.planned if not one.is_run]
    return sum(share_of(part)[:, 0] - held_by_hour(one, part)[0] for one, part in services)
