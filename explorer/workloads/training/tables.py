"""Tables of plans with their work and a lower bound, shared by designs that differ only beyond the domain."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from explorer.cluster.records import leaves, map_arrays, rows_of, shared
from explorer.model.arrays import Array
from explorer.model.hardware import Accelerator
from explorer.model.network.rates import Network
from explorer.model.training.memory import Memory, memory
from explorer.model.training.records import Job, Plan, Settings, Software
from explorer.model.training.step import NO_SPILL_COST, floor_s, layer_time_s, step
from explorer.model.training.work import Pacing, Work, pacing, work
from explorer.schema.batch import Vector
from explorer.workloads.training.candidates import MEMORY, Scope, layouts
from explorer.workloads.training.savings import Savings, fitted

CHUNK_CELLS = 8192
CACHE_BYTES = 400e6
FIRST_LAYOUTS = 128
GROWTH = 4

_PACING, _REST = len(Plan._fields), len(Plan._fields + Pacing._fields)  # places in a cell
_WIDTH = _REST + len(Work._fields) - 1
_SHARD = [Plan._fields.index(name) for name in ("tp", "cp", "ep", "expert_tp", "micro_batch")]


class Spec(NamedTuple):
    """All that a table may read. Its values are the table's key, so no knob can be left out of that."""

    scope: Scope
    room_bytes: Array
    gpu: Accelerator
    settings: Settings
    software: Software
    net: Network  # under a perfect scale-out fabric


class Layouts(NamedTuple):
    plans: Vector  # a row for each field of Plan
    shards: Vector  # the same for the different ways to split one layer
    shard: Vector  # of each layout
    rejected: Counter[str]


class Queue(NamedTuple):
    """Plans in order of a lower bound on the seconds for a sequence."""

    cells: Vector  # a row for each plan: the fields of Plan, and then those of Work
    bound_s: Vector


def in_order(cells: Vector, bound_s: Vector, reach_s: float = np.inf) -> Queue:
    order = np.argsort(bound_s)[: np.count_nonzero(bound_s <= reach_s)]
    return Queue(cells[order], bound_s[order])


def unpack(rows: Vector) -> tuple[Plan, Work]:
    cells = rows.T.copy()
    return Plan(*cells[:_PACING]), Work(Pacing(*cells[_PACING:_REST]), *cells[_REST:])


def chunks(count: int) -> list[slice]:
    return [slice(start, start + CHUNK_CELLS) for start in range(0, count, CHUNK_CELLS)]


class Table:
    """Layouts in order of a floor: no recompute, and no traffic between stages or replicas.

    Most are hopeless, so they become plans only as designs reach them.
    """

    def __init__(self, found: Layouts, floors_s: Array) -> None:
        self._plans, self._order = found.plans, np.argsort(floors_s).astype(np.int32)
        self._floors_s = np.append(np.take(floors_s, self._order), np.nan)
        self._built = 0
        self.queue = Queue(np.empty((0, _WIDTH)), np.empty(0))
        self.rejected = found.rejected.copy()  # whole once every layout is built, as is the next
        self.least_bytes = np.inf  # the smallest memory of any plan tried

    @property
    def floor_s(self) -> float:
        """Under every plan that is not in the queue yet; NaN if there is none."""
        return float(self._floors_s[self._built])

    def waiting(self, reach_s: float) -> Vector:
        """The layouts to build next: those within reach, but neither few nor too many at once."""
        wanted = int(self._floors_s.searchsorted(reach_s, "right"))
        stop = min(max(wanted, 2 * self._built), max(GROWTH * self._built, FIRST_LAYOUTS))
        return self._plans[:, self._order[self._built : stop]]

    def add(self, layouts: int, plans: Queue) -> None:
        self._built += layouts
        cells, bound_s = (np.concatenate(pair) for pair in zip(self.queue, plans, strict=True))
        self.queue = in_order(cells, bound_s)

    @property
    def size_bytes(self) -> int:
        return self.queue.cells.nbytes + self._plans.nbytes + self._floors_s.nbytes


def _one(nest: Any, design: int) -> Any:
    return map_arrays(lambda values: values.item(design if values.ndim else 0), map_arrays(np.asarray, nest))


def _end_to_end(spec: Spec, parts: Mapping[int, Vector]) -> Iterator[tuple[Vector, Spec, Plan]]:
    """Plans of several designs, a chunk at a time: their designs, those designs' specs, and the plans."""
    owners = np.repeat(list(parts), [part.shape[1] for part in parts.values()])
    plans = np.hstack(list(parts.values())).astype(float)
    few = shared(rows_of(spec, (np.array(list(parts)), 0)))
    places = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts.values()])
    for chunk in chunks(len(owners)):
        yield owners[chunk], rows_of(few, places[chunk]), Plan(*plans[:, chunk])


class Tables:
    """The tables of one job, keeping the most recently used. New ones are built together."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._tables: OrderedDict[bytes, Table] = OrderedDict()
        self._layouts = lru_cache(maxsize=128)(self._lay_out)

    def _lay_out(self, scope: Scope) -> Layouts:
        rejected: Counter[str] = Counter()
        plans = layouts(self._job, scope, rejected)
        codes = np.ravel_multi_index(plans[_SHARD], plans[_SHARD].max(axis=1, initial=0) + 1)
        _, first, shard = np.unique(codes, return_index=True, return_inverse=True)
        return Layouts(plans, plans[:, first], shard, rejected)

    def _work(self, spec: Spec, plan: Plan, held: Memory) -> Work:
        return work(self._job, plan, spec.settings, spec.gpu, spec.software, spec.scope.domain, held)

    @staticmethod
    def keys(spec: Spec, count: int) -> list[bytes]:
        fields = list(leaves(spec))
        values = np.empty((count, len(fields)))
        for place, field in enumerate(fields):
            values[:, place, None] = field
        return [row.tobytes() for row in values]

    def of(self, spec: Spec, keys: Mapping[int, bytes]) -> dict[int, Table]:
        """The tables of these designs."""
        new = {key: design for design, key in keys.items() if key not in self._tables}
        if new:
            self._tables.update(zip(new, self._begin(spec, list(new.values())), strict=True))
        for key in set(keys.values()):
            self._tables.move_to_end(key)
        return {design: self._tables[key] for design, key in keys.items()}

    def _begin(self, spec: Spec, designs: Sequence[int]) -> Iterator[Table]:
        """A layer's time is worked out once for each way to split it, whatever the pipeline and the size."""
        found = {design: self._layouts(_one(spec.scope, design)) for design in designs}
        times_s = [np.empty((2, 0))]
        for _, own, shard in _end_to_end(spec, {design: one.shards for design, one in found.items()}):
            savings = own.scope.savings
            least = (np.maximum(code, 0) for code in (savings.zero_stage, savings.recompute))
            shard = shard._replace(
                pp=2.0, vpp=2.0, **dict(zip(("zero_stage", "recompute"), least, strict=True))
            )
            load = self._work(own, shard, Memory(*np.zeros(len(Memory._fields))))
            times_s.append(np.array([layer_time_s(own.net, shard, load), load.head_s]))
        ends = np.cumsum([one.shards.shape[1] for one in found.values()])
        for (design, one), (layer_s, head_s) in zip(
            found.items(), np.hsplit(np.hstack(times_s), ends), strict=False
        ):
            plan = Plan(*one.plans.astype(float))
            paced = pacing(self._job, plan, *rows_of((spec.settings, spec.software), (design, 0)))
            yield Table(one, floor_s(paced, plan, layer_s[one.shard], head_s[one.shard]) / plan.global_batch)

    def grow(
        self, spec: Spec, tables: Mapping[Table, int], reach_s: Sequence[float]
    ) -> Iterator[tuple[Table, Queue]]:
        """Each table, given with the design that reaches furthest in it, and the plans that it gains."""
        alike: dict[Savings, dict[int, Table]] = defaultdict(dict)
        for table, design in tables.items():
            alike[_one(spec.scope.savings, design)][design] = table
        for savings, some in alike.items():
            waiting = {design: table.waiting(reach_s[design]) for design, table in some.items()}
            parts = [self._plans(*chunk, savings, some) for chunk in _end_to_end(spec, waiting)]
            owners, cells, bound_s = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
            for design, table in some.items():
                added = in_order(cells.T[owners == design], bound_s[owners == design])
                table.add(waiting[design].shape[1], added)
                yield table, added

    def _plans(
        self, owners: Vector, spec: Spec, layout: Plan, savings: Savings, tables: Mapping[int, Table]
    ) -> tuple[Vector, Vector, Vector]:
        found = fitted(self._job, layout, spec.settings, spec.room_bytes, savings)
        too_large = found.least_bytes > spec.room_bytes
        for design in np.unique(owners).tolist():
            table, own = tables[design], owners == design
            table.rejected[MEMORY] += int(too_large[own].sum())
            table.least_bytes = min(table.least_bytes, found.least_bytes[own].min())
        cells, bound_s = (
            np.empty((_WIDTH, len(found.layout))),
            np.empty(len(found.layout)),
        )
        for chunk in chunks(len(found.layout)):
            own_spec, plan = rows_of(spec, found.layout[chunk]), rows_of(found.plan, chunk)
            load = self._work(own_spec, plan, memory(self._job, plan, own_spec.settings))
            for row, values in zip(cells, leaves((plan, load)), strict=True):
                row[chunk] = values
            bound_s[chunk] = step(own_spec.net, plan, load, NO_SPILL_COST).total / plan.global_batch
        return owners[found.layout], cells, bound_s

    def trim(self) -> None:
        size_bytes = sum(table.size_bytes for table in self._tables.values())
        while size_bytes > CACHE_BYTES and len(self._tables) > 1:
            size_bytes -= self._tables.popitem(last=False)[1].size_bytes
