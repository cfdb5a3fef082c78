"""One workload of a mix, and what it asks of the cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from explorer.model.arrays import DAY_S, YEAR_S
from explorer.schema.batch import Declared
from explorer.schema.columns import QUANTILES
from explorer.schema.keys import Key, keys
from explorer.workloads.base import Pickled, Row, Workload
from explorer.workloads.jobs.kind import Jobs
from explorer.workloads.kinds import KINDS, PLAN_KNOBS, columns_of, knobs_of
from explorer.workloads.mix.columns import FOLLOWING_COLUMNS, OF_A_JOB, SHARE_COLUMNS, UNUSED

WORKS: dict[str, type[Workload[Any]] | type[Jobs]] = {**KINDS, Jobs.kind: Jobs}
DAYS = "days_to_train"

# fmt: off
MEMBER_KEYS = keys(
    name=Key("str", "", "The prefix of its columns", "its kind"),
    priority=Key("float", "", "Where GPUs are short, the higher goes first; what is left over is shared in "
                 "proportion to it", "1", max=1e9),
)
RUN_KEYS = keys(
    deadline_days=Key("float", "days", "The longest that a run may take. Its GPUs are solved for this, "
                      "unless `gpus` is given", "none", min=1e-3, max=3650),
    runs_per_year=Key("float", "", "Between runs, its GPUs are lent to the queues", "back to back", min=0.1,
                      max=1000),
    after=Key("str", "", "An earlier run, which it follows on the same GPUs, and as often", "none"),
)
# fmt: on


def is_run(kind: str) -> bool:
    """Whether such work ends."""
    return kind in KINDS and DAYS in KINDS[kind].columns


@dataclass(frozen=True)
class Member(Pickled):
    name: str
    work: Workload[Any] | Jobs
    plan: dict[str, Any] = field(default_factory=dict, hash=False)  # overrides [plan]
    priority: float = 1.0
    deadline_days: float | None = None
    runs_per_year: float | None = None
    after: str | None = None

    @property
    def is_run(self) -> bool:
        return is_run(self.work.kind)

    @property
    def period_days(self) -> float | None:
        return self.runs_per_year and YEAR_S / DAY_S / self.runs_per_year

    @cached_property
    def knobs(self) -> list[str]:
        own = knobs_of(self.work.kind) if self.work.kind in KINDS else ()
        return [name for name in PLAN_KNOBS if name in own]

    @cached_property
    def columns(self) -> dict[str, Declared]:
        """Without the prefix."""
        if isinstance(self.work, Jobs):
            return {**SHARE_COLUMNS, **self.work.columns}
        knobs, moved = knobs_of(self.work.kind), columns_of(self.work.kind)
        return {
            **SHARE_COLUMNS,
            **(FOLLOWING_COLUMNS if self.after else {}),
            **OF_A_JOB,
            **{name: knobs[name] for name in self.knobs},
            **{name: column for name, column in moved.items() if name not in UNUSED},
        }

    def column(self, name: str) -> str:
        return f"{self.name}_{name}"

    def own(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Those of its columns, without the prefix."""
        names = (name + end for name in self.columns for end in ("", *QUANTILES))
        return {name: values[key] for name in names if (key := self.column(name)) in values}

    def row(self, row: Row) -> dict[str, Any]:
        """A mix's row, as that of this job alone on the same cluster."""
        return {**row, **self.own(row), "gpus": row["gpus"]}

    def effort(self, row: Row) -> Any:
        """In proportion to the GPU-hours that its work takes."""
        own = self.own(row)
        if isinstance(self.work, Jobs):
            return 1 / own["speedup"]
        if self.is_run:
            return own["gpus_used"] * own[DAYS]
        return own["gpus_used"] / own[self.work.speed]

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*MEMBER_KEYS, *RUN_KEYS, "plan")} | {
            "work": self.work.to_dict()
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Member":
        work = saved["work"]
        return cls(**{**saved, "work": WORKS[work["kind"]].from_dict(work)})
