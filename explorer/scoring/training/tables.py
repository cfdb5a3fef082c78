"""A table of plans, with their work and a lower bound, for all designs that differ only beyond the domain."""

from collections import Counter, OrderedDict
from typing import Any, NamedTuple

import numpy as np

from explorer.model.arrays import Array
from explorer.model.network.rates import network, with_perfect_scale_out
from explorer.model.training.memory import memory
from explorer.model.training.records import Plan, Software
from explorer.model.training.step import NO_SPILL_COST, step
from explorer.model.training.work import Work, work
from explorer.scoring.figures import Figures, map_arrays
from explorer.scoring.machine import machine_of
from explorer.scoring.training.candidates import candidates, take
from explorer.scoring.training.inputs import job_of, settings_of
from explorer.space.schema import PLAN_KNOBS
from explorer.space.space import Design, Workload

CHUNK_CELLS = 8192
CACHE_BYTES = 250e6

_GROUP_KNOBS = (
    "accelerator", "gpus", "scale_up", "scale_up_domain", "link_encryption", "in_network_reduction", "hbm_gb",
    *(knob for knob in PLAN_KNOBS if knob not in ("checkpoint", "async_checkpoint")),
)  # fmt: skip


class PlanTable(NamedTuple):
    """Plans in order of their bound."""

    cells: Array  # a row for each field of Plan and Work, and a last one for the place in `sizes`
    bound_s: Array  # for each sequence: no design of the group runs the plan faster
    sizes: Array  # the different numbers of GPUs that the plans use
    rejected: Counter[str]
    least_bytes: float


def unpack(cells: Array) -> tuple[Plan, Work, Array]:
    count = len(Plan._fields)
    return Plan(*cells[:count]), Work(*cells[count:-1]), cells[-1].astype(int)


def _scalar(value: Array) -> Array:
    return np.ravel(value)[0]


def build_table(figures: Figures, workload: Workload, design: Design) -> PlanTable:
    job, settings = job_of(workload), map_arrays(_scalar, settings_of([design]))
    found = candidates(workload, design, settings)
    hw, layout = machine_of(figures, [design])
    net = map_arrays(_scalar, with_perfect_scale_out(network(hw, layout)))
    software = figures.bind(Software, "software", design["software"])
    sizes, size_index = np.unique(found.plan.gpus, return_inverse=True)
    cells = np.empty((len(Plan._fields) + len(Work._fields) + 1, len(size_index)))
    bound_s = np.empty(len(size_index))
    for start in range(0, len(size_index), CHUNK_CELLS):
        part = slice(start, start + CHUNK_CELLS)
        plan = take(found.plan, part)
        load = work(
            job, plan, settings, hw.gpu, software, design["scale_up_domain"], memory(job, plan, settings)
        )
        bound_s[part] = step(net, plan, load, NO_SPILL_COST).total / plan.global_batch
        for row, values in zip(cells, (*plan, *load, size_index[part]), strict=True):
            row[part] = values
    order = np.argsort(bound_s, kind="stable")
    return PlanTable(cells.take(order, axis=1), bound_s[order], sizes, found.rejected, found.least_bytes)


class Tables:
    """The tables of one workload at one set of figures, keeping the most recently used."""

    def __init__(self, figures: Figures, workload: Workload) -> None:
        self._figures, self._workload = figures, workload
        self._tables: OrderedDict[tuple[Any, ...], PlanTable] = OrderedDict()
        self._bytes = 0

    def of(self, design: Design) -> PlanTable:
        key = tuple(design[knob] for knob in _GROUP_KNOBS)
        if key not in self._tables:
            self._tables[key] = build_table(self._figures, self._workload, design)
            self._bytes += self._tables[key].cells.nbytes
            while self._bytes > CACHE_BYTES and len(self._tables) > 1:
                self._bytes -= self._tables.popitem(last=False)[1].cells.nbytes
        self._tables.move_to_end(key)
        return self._tables[key]
