"""What a kind of workload provides. docs/extending.md shows how to add one."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar, cast

from explorer.catalog.entries import Catalog
from explorer.cluster.allocation import Allocation
from explorer.cluster.buildable import Refusal
from explorer.cluster.claims import Claim, Timing
from explorer.cluster.figures import Figures
from explorer.cluster.machine import looked_up
from explorer.model.arrays import Array
from explorer.model.transformer import Shape, parameters
from explorer.schema.batch import Declared, Vector, declared, each
from explorer.schema.bounds import MAX_GPUS
from explorer.schema.columns import Column
from explorer.schema.designs import Designs
from explorer.schema.keys import Key
from explorer.schema.knobs import Knob
from explorer.workloads.goals import Bounds

Plans = TypeVar("Plans", bound=Designs)
Row = Mapping[str, Any]
Parts = tuple[str, str, str, dict[str, float]]  # a breakdown's key, title and unit, and its parts

LONGEST_TOKENS = 2**27
JOB_GPUS = Key(
    "int",
    "GPUs",
    "The GPUs that the job may use; it bears their share of the costs of ownership",
    "the whole cluster",
    max=MAX_GPUS,
    kilo=None,
)
_CHECKPOINT_BYTES = 14  # for each parameter: bf16 weights, an fp32 copy and two fp32 moments


class Cause(NamedTuple):
    """A value of the column `bottleneck`."""

    column: str  # that measures it
    what: str
    remedy: str


class Solution(NamedTuple, Generic[Plans]):
    solved: Plans  # the designs that run, in order, each with its plan filled in
    refusals: dict[int, Refusal]  # the others, by place


class Options(NamedTuple, Generic[Plans]):
    """The plans of one design that run, the fastest first."""

    miss: Vector  # of the bounds
    traded: dict[str, Vector]
    pick: Callable[[Vector], Plans]  # the design once for each of these places, with that plan filled in
    rejected: Counter[str]  # the other plans, by reason


class Solver(Protocol[Plans]):
    """Works at nominal figures. It may keep what designs share, but no answer may depend on that."""

    def solve(self, designs: Plans, allocation: Allocation, bounds: Bounds) -> Solution[Plans]:
        """Each design's fastest plan within the bounds, or else the nearest to them."""

    def options(
        self, design: Plans, allocation: Allocation, bounds: Bounds, traded: Collection[str]
    ) -> Options[Plans]:
        """The plans of one design: all that could be the best on the columns `traded` are among them."""


class Pickled:
    """A dataclass that goes to Ray's workers as its fields. What it has cached may hold functions."""

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(cast(Any, self))}


class Work(Pickled, ABC):
    """What a cluster is for: one job, a queue of them, or a mix. Its record is a dataclass."""

    kind: ClassVar[str]
    spellings: ClassVar[tuple[str, ...]] = ()
    keys: ClassVar[dict[str, Key]] = {}  # of [workload] and the tables within it
    designs: ClassVar[type[Any]]  # its Designs, which declares its knobs and the columns of a solved plan
    in_step: ClassVar[bool] = True  # whether all of its GPUs wait for the slowest
    targets: ClassVar[dict[str, str]] = {}  # by column, the plan knob that keeps a given plan under it
    proven: ClassVar[dict[str, Any]] = {}  # values of solved knobs whose others widen the model's error

    gpus: int | None = None
    columns: Mapping[str, Column]  # those that `outcomes` gives, and `designs` does not declare
    prefixed: Mapping[str, Declared] = {}  # the columns that only this record has
    objectives: tuple[str, ...]  # to minimize, where the file gives none
    speed: str  # the column that the solver makes best
    shown: tuple[str, ...] = ()  # beside the objectives, in any list of designs
    caveat: str  # under one design's figures
    promise: str = "draws {power_kw}"  # what a recommended design does, with columns in braces
    legend: str = ""  # under a list of designs
    spread: tuple[str, ...] = ()  # columns that get _p10, _p50 and _p90 beside the headlines
    most: Mapping[str, float] = {}  # limits that hold whatever the file says
    qualifiers: Mapping[str, str] = {}  # by column, what its title must add

    @classmethod
    def faults(cls, values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        """Each key that is wrong beside the others, and why."""
        yield from ()

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind} | {
            name: value._asdict() if hasattr(value, "_asdict") else value
            for name, value in asdict(cast(Any, self)).items()
            if (name, value) != ("gpus", None)  # so that the runs of a release can be resumed
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], spare: Collection[str] = ()) -> Self:
        """`spare` names the fields of other kinds that may be stored beside its own."""
        records: dict[str, Any] = {one.name: one.type for one in fields(cast(Any, cls))}
        values = {k: v for k, v in saved.items() if k in records or k not in (*spare, "kind")}
        return cls(**{k: records[k](**v) if isinstance(v, dict) else v for k, v in values.items()})

    @property
    def dataset_bytes(self) -> float:
        return 0.0

    @property
    def least_storage_tb(self) -> float:
        return 0.0

    @abstractmethod
    def question(self) -> str: ...

    def lacks(self, column: str) -> str | None:
        """Why this job leaves a column of its kind empty, if it does."""
        return None

    def notes(self, row: Row) -> Iterator[str]:
        """What `explain` and the report say of one design, beside its figures."""
        yield from ()

    def plan_of_older(self, row: Row) -> dict[str, Any]:
        """For a row from before some plan knob was solved: the value that it then stood for."""
        return {}

    def software_used(self, row: Row) -> list[tuple[str, str]]:
        """The kind and the name of each catalogue entry."""
        return []

    def software_cautions(self, catalog: Catalog, row: Row) -> Iterator[str]:
        """Why the software that a result row names cannot run it as it was scored, in sentences."""
        yield from ()


@dataclass(frozen=True)
class Workload(Work, Generic[Plans]):
    """A job, with the values of its keys as fields; and, as its class, all that differs between kinds."""

    model: str
    shape: Shape
    gpus: int | None = field(default=None, kw_only=True)  # for a kind that has `JOB_GPUS` among its keys

    software: ClassVar[str]  # the catalogue kind that the knob `software` names
    plan_headings: ClassVar[tuple[str, ...]]  # the columns of `explorer plans`, each as NAME or NAME:HEADING
    unusable: ClassVar[Sequence[tuple[str, Any, str]]] = ()  # a shared knob, a value that it refuses, and why

    @classmethod
    def of(cls, model: str, shape: Shape, values: Mapping[str, Any]) -> Self:
        """From the keys that were given, once they are found sound."""
        return cls(model, shape, **values)

    def values(self) -> dict[str, Any]:
        """Undo `of`, leaving out what need not be said."""
        return {name: getattr(self, name) for name in self.keys if getattr(self, name)}

    @property
    def least_storage_tb(self) -> float:
        """Room for the data set with a margin, and for four checkpoints."""
        size_bytes = 1.25 * self.dataset_bytes + 4 * _CHECKPOINT_BYTES * float(parameters(self.shape))
        return float(-(-size_bytes // 1e12))

    @abstractmethod
    def solver(self, nominal: Figures) -> Solver[Plans]: ...

    @abstractmethod
    def claim(self, catalog: Catalog, solved: Plans) -> Claim: ...

    @abstractmethod
    def outcomes(
        self, figures: Figures, solved: Plans, allocation: Allocation, error: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        """Its columns, with times stretched by the model's `error`. Those not `wanted` may be left out."""

    @abstractmethod
    def bottlenecks(
        self, catalog: Catalog, solved: Plans, allocation: Allocation, columns: Mapping[str, Array]
    ) -> Vector: ...

    @abstractmethod
    def bottleneck_words(self, row: Row) -> str: ...

    @abstractmethod
    def breakdowns(
        self, figures: Figures, solved: Plans, allocation: Allocation, row: Row
    ) -> Iterator[Parts]:
        """Where one design's time and memory go."""

    def timing(self, solved: Plans, columns: Mapping[str, Array]) -> Timing:
        """What its nominal columns add to its claim."""
        return Timing()

    def held_gpus(self, solved: Plans) -> Vector | None:
        """In each 24th of a day, the busiest first, as (designs, 24); None if it always holds them all."""
        return None

    def own_reason(self, row: Row) -> tuple[str, str] | None:
        """For a row that breaks a limit: `violated` and `reason`, where it can say them better."""
        return None

    def with_able_software(self, catalog: Catalog, designs: Plans) -> Plans:
        """For a file that names no software: with other than the default, where that cannot run the work."""
        return designs

    def stand_in(self, catalog: Catalog, design: Row) -> str | None:
        """The software to try where the file names none, and no plan of the default fits in memory."""
        return None

    def plan_faults(self, catalog: Catalog, solved: Plans) -> list[str]:
        """What one design's plan needs, and its software cannot do; each completes "it cannot"."""
        return []

    def software_used(self, row: Row) -> list[tuple[str, str]]:
        return [(self.software, row["software"])]

    def software_cautions(self, catalog: Catalog, row: Row) -> Iterator[str]:
        name, part = row["software"], row["accelerator"]
        profile, vendor = catalog.entry(self.software, name), catalog.entry("accelerator", part)["vendor"]
        if vendor not in profile.get("vendors", [vendor]):
            if vendor in profile.get("ported_to", []):
                yield f"{name} runs on {part} only as the vendor's port, whose features and speed may lag."
            else:
                yield f"{name} is not known to run on {part}. The figures assume software that is as good."
        if row["gpus_used"] and (faults := self.plan_faults(catalog, self.designs.of([row]))):
            yield (
                f"The plan is scored as given, but {name} cannot {', or '.join(faults)}. "
                "Leave those knobs to the solver, or name other software."
            )

    def parts(self, group: str, row: Row) -> dict[str, float]:
        """The columns of a group, under the first clause of their meanings."""
        columns = [column for column in self.columns.values() if column.group == group]
        return {column.meaning.partition(";")[0]: row[column.name] for column in columns}


def has_trait(catalog: Catalog, software: str, designs: Designs, trait: str, if_absent: bool) -> Vector:
    """Of each design's profile. Those of users, and of older runs, may not declare it."""
    return each(
        lambda name: catalog.entry(software, name).get(trait, if_absent), designs.software, dtype=bool
    )


def with_traits(catalog: Catalog, software: str, designs: Plans) -> Plans:
    """With the software's own setting for each such knob that is open."""
    knobs = [one for one in declared(type(designs), Knob).values() if one.trait and one.section == "plan"]
    usual = {one.name: looked_up(catalog, software, designs.software, one.name, object) for one in knobs}
    return designs.filled_where_open(**usual)
