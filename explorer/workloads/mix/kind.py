"""A mix as a space's workload: its members, its columns, and the limits that it holds to in any case."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from explorer.catalog.entries import Catalog
from explorer.errors import InputError, suggest
from explorer.schema.batch import Declared
from explorer.schema.designs import Designs
from explorer.wording import listed, percent
from explorer.workloads.base import Row, Work, Workload
from explorer.workloads.jobs.columns import WAIT_COLUMNS
from explorer.workloads.jobs.kind import Jobs
from explorer.workloads.kinds import KNOBS, MIX, PLAN_KNOBS, split_prefix
from explorer.workloads.mix.columns import COLUMNS
from explorer.workloads.mix.member import DAYS, Member

MixDesigns: type[Designs] = type("MixDesigns", (Designs,), {name: KNOBS[name] for name in PLAN_KNOBS})
_WAIT = "wait_p95_hours"


def _chief(member: Member) -> tuple[str, ...]:
    """The columns that say how well it is served."""
    if isinstance(member.work, Jobs):
        return (_WAIT,)
    if member.is_run:
        return ("days_to_finish" if member.after else DAYS,)
    return member.work.shown[:2] if member.work.most else (member.work.speed,)


def _promise(member: Member) -> str:
    first, *others = (f"{{{member.column(name)}}}" for name in _chief(member))
    if isinstance(member.work, Jobs):
        return f"starts 95% of {member.name}'s jobs within {first}"
    if member.is_run:
        return f"finishes {member.name} in {first}" + " from the start" * bool(member.after)
    return f"serves {member.name} " + (f"with a TTFT p99 of {first}" if others else f"at {first}")


@dataclass(frozen=True)
class Mix(Work):
    members: tuple[Member, ...]

    kind, designs, columns = MIX, MixDesigns, COLUMNS
    caveat = "Each workload bears the cost of the GPU-hours that it holds, and its part of the idle ones."
    legend = "A p95 or p99 is over jobs or requests, and a P90 over the draws."

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "members": [one.to_dict() for one in self.members]}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], spare: Collection[str] = ()) -> Self:
        return cls(tuple(map(Member.from_dict, saved["members"])))

    def member(self, name: str) -> Member:
        members = {one.name: one for one in self.members}
        if name not in members:
            raise InputError(f"there is no workload named {name!r}; {suggest(name, members)}")
        return members[name]

    @property
    def queues(self) -> list[Member]:
        return [one for one in self.members if isinstance(one.work, Jobs)]

    @property
    def planned(self) -> list[tuple[Member, Workload[Any]]]:
        """Those with a plan of their own: all but the queues."""
        return [(one, one.work) for one in self.members if isinstance(one.work, Workload)]

    @cached_property
    def chains(self) -> list[list[Member]]:
        """Those with a plan, in groups that take turns on the same GPUs."""
        chains: list[list[Member]] = []
        for one, _ in self.planned:
            if one.after:
                next(chain for chain in chains if chain[-1].name == one.after).append(one)
            else:
                chains.append([one])
        return chains

    def takes_more(self, chain: Sequence[Member]) -> bool:
        """Whether these take what is left, and not the fewest GPUs that will do.

        Beside a queue, their next turn is a deadline.
        """
        settled = (one.work.gpus or one.deadline_days or one.work.most for one in chain)
        return not (all(settled) or (chain[0].runs_per_year and self.queues))

    def is_sized(self, member: Member) -> bool:
        return not member.work.gpus and any(member in one and not self.takes_more(one) for one in self.chains)

    def sharing_hints(self, violated: str) -> Iterator[str]:
        """Where other shares might meet a workload's limit on the same cluster."""
        owner = split_prefix(violated)[0]
        takers = [
            one[0].name for one in self.chains if self.takes_more(one) and owner not in (m.name for m in one)
        ]
        if takers and (owner or violated in WAIT_COLUMNS):
            yield f"What is left is shared with {listed(takers)}: gpus, deadline_days or priority change that"
        if owner and sum(bool(chain[0].runs_per_year) for chain in self.chains) > 1:
            yield "Runs are taken to coincide; with `after`, they take turns on the same GPUs"

    @cached_property
    def prefixed(self) -> Mapping[str, Declared]:  # type: ignore[override]
        return {one.column(name): column for one in self.members for name, column in one.columns.items()}

    @cached_property
    def most(self) -> Mapping[str, float]:  # type: ignore[override]
        most = {one.column(name): top for one in self.members for name, top in one.work.most.items()}
        most |= {one.column("offered_load"): 1.0 for one in self.queues}
        most |= {one.column(DAYS): one.deadline_days for one in self.members if one.deadline_days}
        for chain in self.chains:
            if period_days := chain[0].period_days:
                column = chain[-1].column(_chief(chain[-1])[0])
                most[column] = min(period_days, most.get(column, period_days))
        return most

    @cached_property
    def objectives(self) -> tuple[str, ...]:  # type: ignore[override]
        """Beside the money, what the GPUs that are left over go to."""
        lasts = [chain[-1] for chain in self.chains if self.takes_more(chain)]
        runs = [one.column(_chief(one)[0]) for one in lasts if one.is_run]
        waits = [one.column(_WAIT) for one in self.queues]
        served = [one.column(one.work.objectives[0]) for one in lasts if not one.is_run]
        return (*[*([_WAIT] if len(waits) > 1 else waits), *runs, *served][:3], "tco_usd")

    @cached_property
    def speed(self) -> str:  # type: ignore[override]
        first = min(self.members, key=lambda one: (self.is_sized(one), not one.is_run))
        return first.column(_chief(first)[0])

    @cached_property
    def shown(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("utilization", *(one.column(_chief(one)[0]) for one in self.members))

    @cached_property
    def spread(self) -> tuple[str, ...]:  # type: ignore[override]
        names = ["utilization", *[*WAIT_COLUMNS][::2] * (len(self.queues) > 1)]
        for one in self.members:
            cost = "run_cost_usd" if one.is_run else "usd_per_million_tokens"
            own = (*_chief(one), DAYS, cost, "wait_mean_hours", *one.work.most, "mean_gpus")
            names += [one.column(name) for name in own if name in one.columns]
        return tuple(dict.fromkeys(names))

    @cached_property
    def promise(self) -> str:  # type: ignore[override]
        return f"{listed([*map(_promise, self.members)])}, with {{utilization}} of its GPU-hours at work"

    @property
    def dataset_bytes(self) -> float:
        return sum(one.work.dataset_bytes for one in self.members)

    @property
    def least_storage_tb(self) -> float:
        return sum(one.work.least_storage_tb for one in self.members)

    def question(self) -> str:
        if len(self.members) == 1:
            return self.members[0].work.question()
        names = [
            f"{one.name} ({one.work.model if one not in self.queues else 'a queue'})" for one in self.members
        ]
        return f"Run {listed(names)} on one cluster"

    def lacks(self, column: str) -> str | None:
        if column in WAIT_COLUMNS and not self.queues:
            return 'needs a workload with kind = "jobs"'
        owners = ((one, name) for one in self.members for name in one.columns if one.column(name) == column)
        return next((one.work.lacks(name) for one, name in owners), None)

    def notes(self, row: Row) -> Iterator[str]:
        for one in self.queues:
            yield from (f"{one.name}: {note}" for note in one.work.notes(row))
        if row["free_gpus"]:
            yield f"{row['free_gpus']:,} GPUs ({percent(row['free_gpus'] / row['gpus'])}) have no work."

    def software_used(self, row: Row) -> list[tuple[str, str]]:
        return [used for one, work in self.planned for used in work.software_used(one.row(row)) if used[1]]

    def software_cautions(self, catalog: Catalog, row: Row) -> Iterator[str]:
        for one, work in self.planned if row["bottleneck"] else ():
            yield from (f"{one.name}: {said}" for said in work.software_cautions(catalog, one.row(row)))
