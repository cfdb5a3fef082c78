"""From designs to the training model's records, and back."""

from functools import partial
from typing import NamedTuple

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.cluster.allocation import Allocation
from explorer.cluster.figures import Figures
from explorer.cluster.machine import looked_up
from explorer.cluster.records import shared
from explorer.model.arrays import Array, Flags
from explorer.model.precision import FORMAT_BYTES
from explorer.model.training.checkpoints import BYTES_PER_PARAMETER, CHECKPOINTS
from explorer.model.training.loader import Dataset
from explorer.model.training.records import (
    FP32_STATE_BYTES,
    OFFLOAD,
    RECOMPUTE,
    Job,
    Plan,
    Settings,
    Software,
)
from explorer.model.training.weights import trained_parameters
from explorer.schema.batch import Vector, distinct_of, each
from explorer.schema.months import years_between
from explorer.workloads.base import has_trait, with_traits
from explorer.workloads.training.designs import COUNTED_WAYS, TrainingDesigns
from explorer.workloads.training.runnable import Abilities, Runner

OLDEST_RELEASE_YEARS = 1.0  # before its profile; no measured run is further
_NAMED = {"recompute": RECOMPUTE, "offload": OFFLOAD, "checkpoint": CHECKPOINTS}


class Task(NamedTuple):
    """The whole run, whatever it runs on."""

    job: Job
    dataset: Dataset
    tokens: float
    batches: tuple[int, int]  # the least and the most sequences in a step

    @property
    def checkpoint_bytes(self) -> Array:
        return BYTES_PER_PARAMETER * trained_parameters(self.job)


class Problem(NamedTuple):
    """All that a plan is weighed against, with a row for each design."""

    allocation: Allocation
    settings: Settings
    software: Software
    checkpoint: Array  # an index into CHECKPOINTS; NaN for the best
    asynchronous: Flags
    batch_cap: Array  # NaN for none
    runner: Runner


def with_profile(catalog: Catalog, designs: TrainingDesigns) -> TrainingDesigns:
    # Under loss scaling, gradients are summed in 16 bits.
    scaled = (designs.precision == "fp16") & designs.is_open(TrainingDesigns.grad_precision)
    designs = designs.filled(grad_precision=np.where(scaled, "bf16", designs.grad_precision))
    # A count of no layers turns that way of saving memory off, and any other count asks for it.
    for knob, way in COUNTED_WAYS.items():
        given, layers = getattr(designs, knob), getattr(designs, f"{knob}_layers")
        designs = designs.filled(**{knob: np.where((given == way) & (layers == 0), "none", given)})
        designs = designs.filled_where_open(**{knob: np.where(layers > 0, way, np.array(None))})
    state = each(
        lambda name: catalog.entry("software", name).get("optimizer_precision"),
        designs.software,
        dtype=object,
    )
    return with_traits(catalog, "software", designs.filled_where_open(optimizer_precision=state))


def codes_of(designs: TrainingDesigns, knob: str) -> Vector:
    values: Vector = getattr(designs, knob)
    return each(lambda name: name and _NAMED[knob].index(name), values) if knob in _NAMED else values


def _release_years(catalog: Catalog, software: str, release: str | None) -> float:
    """By which a release is newer than its profile. No trend is followed past the last measured month."""
    profile = catalog.entry("software", software)
    if release is None or "release" not in profile:
        return 0.0
    ends = release, profile.get("last_release", profile["release"])
    return max(min(years_between(profile["release"], month) for month in ends), -OLDEST_RELEASE_YEARS)


def problem_of(figures: Figures, designs: TrainingDesigns, allocation: Allocation) -> Problem:
    """The designs have been through `with_profile`."""

    def state_bytes(software: str, precision: str | None) -> float:
        profile = figures.catalog.entry("software", software)
        return float(profile.get("bf16_state_bytes", 4)) if precision == "bf16" else FP32_STATE_BYTES

    settings = Settings(
        element_bytes=each(FORMAT_BYTES.get, designs.precision),
        grad_bytes=each(FORMAT_BYTES.get, designs.grad_precision),
        dualpipe=designs.schedule == "dualpipe",
        sequence_parallel=designs.sequence_parallel,
        tp_overlap=designs.tp_overlap,
        flash_attention=designs.flash_attention,
        selective_matmuls=looked_up(figures.catalog, "software", designs.software, "selective_matmuls"),
        kept_logit_bytes=looked_up(figures.catalog, "software", designs.software, "kept_logit_bytes"),
        overlaps_experts=has_trait(figures.catalog, "software", designs, "overlaps_experts", False),
        whole_gradients_fp32=has_trait(figures.catalog, "software", designs, "whole_gradients_fp32", False),
        narrow_lora=has_trait(figures.catalog, "software", designs, "narrow_lora", False),
        state_bytes=each(state_bytes, designs.software, designs.optimizer_precision),
        shard_gpus=np.nan_to_num(designs.shard_gpus, nan=np.inf),
        loss_chunks=np.fmax(designs.loss_chunks, 1),
        fp8_attention=designs.attention_precision == "fp8",
        fp8_dispatch=designs.dispatch_precision == "fp8",
        release_years=each(partial(_release_years, figures.catalog), designs.software, designs.release),
    )
    software = figures.bind(Software, "software", designs.software)
    others = shared((codes_of(designs, "checkpoint"), designs.async_checkpoint, designs.batch_cap))
    runner = runner_of(figures.catalog, designs)
    return Problem(allocation, shared(settings), software, *others, runner)


def runner_of(catalog: Catalog, designs: TrainingDesigns) -> Runner:
    """The designs have been through `with_profile`."""
    names, index = distinct_of(designs.cells["software"].tolist())
    profiles = [catalog.entry("software", name) for name in names]
    able = np.array([[one.get(trait, True) for one in profiles] for trait in Abilities._fields], bool)
    can = Abilities(*(able[:, index, None] if len(names) > 1 else able[:, 0]))
    kernels = designs.sequence_parallel, designs.flash_attention, designs.schedule == "dualpipe"
    savings = (
        designs.optimizer_precision == "bf16",
        designs.loss_chunks > 1,
        np.nan_to_num(designs.shard_gpus, nan=np.inf),
    )
    return shared(Runner(can, *kernels, *savings))


def plan_of(designs: TrainingDesigns) -> Plan:
    """NaN where a knob is open."""
    return Plan(*(codes_of(designs, knob) for knob in Plan._fields))


def with_plan(designs: TrainingDesigns, plan: Plan, **others: Array) -> TrainingDesigns:
    codes = plan._asdict() | others
    named = {
        knob: np.array(_NAMED[knob])[np.asarray(codes[knob], int)] for knob in codes.keys() & _NAMED.keys()
    }
    return designs.filled(**codes | named, gpus_used=plan.gpus)
