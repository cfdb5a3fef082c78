"""From designs to the records of the training, serving and RL models."""

from typing import NamedTuple

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.cluster.allocation import Allocation
from explorer.cluster.figures import Figures
from explorer.cluster.records import shared
from explorer.model.arrays import Array, Flags
from explorer.model.rl.records import Framework, Loop
from explorer.model.serving.records import Plan, Stack
from explorer.model.transformer import Shape
from explorer.schema.batch import each
from explorer.schema.designs import Designs
from explorer.workloads.rl.designs import SYNC, RlDesigns, lag_of
from explorer.workloads.serving import inputs as serving
from explorer.workloads.serving.designs import ServingDesigns
from explorer.workloads.training import inputs as training

ROLLOUT_KNOBS = tuple(f"rollout_{name}" for name in Plan._fields)


class Task(NamedTuple):
    """The whole run, whatever it runs on."""

    update: training.Task  # one optimizer step, over packed sequences
    loop: Loop
    steps: float


class Problem(NamedTuple):
    """All that a plan is weighed against, with a row for each design."""

    trainer: training.Problem
    stack: Stack
    framework: Framework
    lag: Array

    @property
    def in_turns(self) -> Flags:
        return np.equal(self.lag, 0)


def with_profile(catalog: Catalog, designs: RlDesigns) -> RlDesigns:
    designs = RlDesigns(training.with_profile(catalog, designs).cells)
    return designs.filled_where_open(
        rl_mode=SYNC,
        rollout_precision=designs.precision,
        rollout_software=catalog.entry("rl", "default")["engine"],
    )


def engines_of(catalog: Catalog, designs: RlDesigns) -> ServingDesigns:
    """The side that generates, as serving describes it. The designs have been through `with_profile`."""
    cells = dict.fromkeys(ServingDesigns.attributes, np.full(len(designs), None))
    cells |= {name: designs.cells[name] for name in Designs.attributes if name != "attention_precision"}
    cells |= {name: designs.cells[f"rollout_{name}"] for name in (*Plan._fields, "precision", "software")}
    return serving.with_profile(catalog, ServingDesigns(cells).filled(speculative="none"))


def without_lenders(allocation: Allocation) -> Allocation:
    """GPUs that do not train hold a KV cache, and so have no memory to lend."""
    hw = allocation.machine.hw
    cluster = hw.cluster._replace(pool_bytes=np.where(hw.cluster.pool_in_peers, 0.0, hw.cluster.pool_bytes))
    return allocation._replace(machine=allocation.machine._replace(hw=hw._replace(cluster=cluster)))


def problem_of(figures: Figures, shape: Shape, designs: RlDesigns, allocation: Allocation) -> Problem:
    """The designs have been through `with_profile`."""
    framework, lag = figures.bind(Framework, "rl", "default"), shared(each(lag_of, designs.rl_mode))
    stack = serving.stack_of(figures, shape, engines_of(figures.catalog, designs), allocation)
    share = stack.engine.gpu_memory_utilization * np.where(lag == 0, framework.colocated_share, 1)
    stack = stack._replace(engine=stack.engine._replace(gpu_memory_utilization=share))
    return Problem(training.problem_of(figures, designs, without_lenders(allocation)), stack, framework, lag)


def replica_of(designs: RlDesigns) -> Plan:
    return Plan(*(getattr(designs, name) for name in ROLLOUT_KNOBS))
