"""The result columns of training plans, at nominal figures or under draws. The solver weighs these too."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from explorer.cluster.allocation import Allocation
from explorer.model import transformer as tf
from explorer.model.arrays import DAY_S, HOUR_S, Array, count_up
from explorer.model.network.rates import network
from explorer.model.precision import peak_flop_per_s
from explorer.model.reliability import failures, flap_stall_share
from explorer.model.tiers import capacity_bytes, host_bytes_per_s, memory_tiers
from explorer.model.training import loader
from explorer.model.training.checkpoints import COPIES_KEPT, best_progress
from explorer.model.training.memory import Memory, memory
from explorer.model.training.records import Job, Plan
from explorer.model.training.room import chance_of_fitting, reserved_bytes
from explorer.model.training.step import Spill, Step, step
from explorer.model.training.work import Work, work
from explorer.schema.batch import Vector
from explorer.workloads.training.designs import PARTS, RL_PARTS
from explorer.workloads.training.inputs import Problem, Task
from explorer.workloads.training.words import DATA_STAGES, OVERHEADS

NOTABLE_SHARE = 0.1  # of the calendar time; below it, no overhead is called the bottleneck


class Stepped(NamedTuple):
    """A step whose data always arrives in time."""

    memory: Memory
    work: Work
    spill: Spill
    parts: Step
    step_s: Array
    flap_share: Array

    @property
    def offload_room_bytes(self) -> Array:
        return capacity_bytes(self.spill.tiers)


class Outcome(NamedTuple):
    columns: dict[str, Array]
    checkpoint: Array  # the tier taken, as an index into CHECKPOINTS
    offload_room_bytes: Array


def spill_of(allocation: Allocation, gpus_used: Array) -> Spill:
    (hw, layout), net = allocation.machine, allocation.net
    apart = hw.gpu.coherent_host & ~hw.cluster.pool_over_scale_out
    nic_share = np.where(apart, 0, np.minimum(net.out_bytes_per_s / host_bytes_per_s(hw), 1))
    return Spill(memory_tiers(hw, layout, net, gpus_used), nic_share, hw.host.offload_stall_share)


def stepped(job: Job, problem: Problem, plan: Plan) -> Stepped:
    """The job may have a row for each plan."""
    allocation, held = problem.allocation, memory(job, plan, problem.settings)
    hw, spill = allocation.machine.hw, spill_of(allocation, plan.gpus)
    load = work(job, plan, problem.settings, hw.gpu, problem.software, hw.cluster.domain, held)
    parts = step(allocation.net, plan, load, spill)
    return Stepped(held, load, spill, parts, parts.total, flap_stall_share(*allocation.machine, plan.gpus))


def memory_columns(problem: Problem, held: Memory) -> dict[str, Array]:
    hw, allocated = problem.allocation.machine.hw, held.total
    room = hw.gpu, hw.cluster.hbm_bytes, allocated
    return {
        "memory_gb": allocated / 1e9,
        "memory_reserved_gb": reserved_bytes(*room, problem.software.cached_share) / 1e9,
        "p_fits": chance_of_fitting(*room),
    }


def model_flops_per_token(job: Job) -> Array:
    """Forward and backward, with causal attention and no recompute. Frozen weights get no gradient."""
    shape, passes = job.shape, np.where(job.lora_rank > 0, 2, 3)
    flops: Array = passes * tf.matmul_flops_per_token(shape) + 3 * tf.attention_flops_per_token(
        shape, job.seq_len
    )
    head: Array = passes * 2 * tf.embedding_parameters(shape)
    return flops + job.mtp_layers * (head + (flops - head) / shape.layers)


def _loader_arguments(task: Task, allocation: Allocation, gpus_used: Array) -> dict[str, Array]:
    hw = allocation.machine.hw
    return {
        "servers": count_up(gpus_used / hw.gpu.gpus_per_server),
        "shared_free_bytes": hw.cluster.shared_bytes - COPIES_KEPT * task.checkpoint_bytes,
    }


def progress(task: Task, problem: Problem, gpus_used: Array) -> tuple[Array, Array, Array, Array]:
    """Goodput, the checkpoints' interval and tier, and the interruptions a second."""
    allocation = problem.allocation
    rates = failures(*allocation.machine, gpus_used)
    best, tier = best_progress(
        *allocation.machine,
        allocation.net,
        rates,
        gpus=gpus_used,
        size_bytes=task.checkpoint_bytes,
        asynchronous=problem.asynchronous,
        tier=problem.checkpoint,
    )
    return *best, tier, rates.total


def run_columns(allocation: Allocation, run_s: Array) -> dict[str, Array]:
    """Those that follow from the calendar time of a run."""
    rates = allocation.rates
    return {
        "days_to_train": run_s / DAY_S,
        "days_to_result": (allocation.lead_s + run_s) / DAY_S,
        "run_cost_usd": run_s * rates.usd_per_busy_s,
        "rent_cost_usd": run_s * rates.rental_usd_per_s,
        "energy_mwh": run_s * rates.busy_w / (1e6 * HOUR_S),
        "carbon_tonnes": run_s * rates.busy_w * allocation.machine.hw.site.carbon_g_per_j / 1e6,
    }


def outcome(task: Task, problem: Problem, plan: Plan, error: Array, wanted: Collection[str]) -> Outcome:
    """The step's parts cost a second pass, on a network that loses nothing, so they must be `wanted`."""
    allocation, one = problem.allocation, stepped(task.job, problem, plan)
    hw = allocation.machine.hw
    goodput, interval_s, tier, failures_per_s = progress(task, problem, plan.gpus)
    step_tokens = plan.global_batch * task.job.seq_len
    peak = plan.gpus * peak_flop_per_s(hw.gpu, problem.settings.element_bytes)
    ideal_s = step_tokens * model_flops_per_token(task.job) / peak
    error = np.maximum(error, ideal_s / one.step_s)  # however far the model errs, no GPU beats its peak
    busy_s = error * one.step_s * (1 + one.flap_share)
    feed = loader.feed(hw, task.dataset, **_loader_arguments(task, allocation, plan.gpus))
    data_s = loader.data_wait_s(feed, busy_s, plan.global_batch)
    step_s = busy_s + data_s
    run_s = task.tokens / step_tokens * step_s / np.maximum(goodput, 1e-200)
    columns = {
        "step_time_s": step_s,
        "tokens_per_s": step_tokens / step_s,
        "mfu": ideal_s / step_s,
        **memory_columns(problem, one.memory),
        "offload_gb": one.memory.offloaded / 1e9,
        "mtbf_hours": 1 / failures_per_s / HOUR_S,
        "checkpoint_interval_s": interval_s,
        "goodput": goodput,
        **run_columns(allocation, run_s),
    }
    if any(name in wanted for name in PARTS):
        lossless = step(network(*allocation.machine, lossless=True), plan, one.work, one.spill)
        columns |= {f"time_{name}_s": error * part for name, part in zip(Step._fields, lossless, strict=True)}
        columns["time_retransmit_s"] = np.maximum(busy_s - error * lossless.total, 0)
        columns["time_data_s"] = data_s
        columns |= dict.fromkeys(RL_PARTS, 0.0)
    return Outcome(columns, tier, one.offload_room_bytes)


def _slowest_data_stage(task: Task, allocation: Allocation, gpus_used: Array) -> Vector:
    """In the epochs that take longest in all."""
    hw, arguments = allocation.machine.hw, _loader_arguments(task, allocation, gpus_used)
    first, later = (
        np.stack(np.broadcast_arrays(*loader.stages(hw, task.dataset, first_epoch=is_first, **arguments)))
        for is_first in (True, False)
    )
    later_matter_more = np.maximum(task.dataset.epochs - 1, 0) * later.max(axis=0) > first.max(axis=0)
    stage: Vector = np.where(later_matter_more, later.argmax(axis=0), first.argmax(axis=0))
    return stage


def bottlenecks(
    task: Task, allocation: Allocation, gpus_used: Vector, columns: Mapping[str, Array]
) -> Vector:
    """The overhead that takes most calendar time, or "compute" where none takes much."""
    goodput = columns["goodput"]
    shares = [goodput * columns[one.column] / columns["step_time_s"] for one in OVERHEADS.values()]
    largest = np.argmax(np.broadcast_arrays(NOTABLE_SHARE + 0 * gpus_used, *shares, 1 - goodput), axis=0)
    names: Vector = np.array(["compute", *OVERHEADS, "failures"], object)[largest]
    if "data" not in names:
        return names
    stages = np.array(DATA_STAGES, object)[_slowest_data_stage(task, allocation, gpus_used)]
    return np.where(names == "data", "data: " + stages, names)
