"""The time of one training step: a plan's work on a design's links."""

from typing import NamedTuple

import numpy as np

from explorer.model import tiers as memory_tiers
from explorer.model.arrays import Array, choose, exposed, soft_max
from explorer.model.network.collectives import Group, all_gather_s, all_reduce_s, all_to_all_s, place, send_s
from explorer.model.network.rates import Network
from explorer.model.training.records import Plan
from explorer.model.training.work import Work


class Spill(NamedTuple):
    """Where offloaded tensors go."""

    tiers: memory_tiers.Tiers
    nic_share: Array  # of the host link, taken by the NICs while they are busy


NO_SPILL_COST = Spill(memory_tiers.BOUNDLESS, 0.0)


class Step(NamedTuple):
    """Exposed seconds, which add up to the step."""

    compute: Array
    bubble: Array
    tp: Array
    cp: Array
    ep: Array
    pp: Array
    dp: Array
    optimizer: Array
    offload: Array
    straggler: Array

    @property
    def total(self) -> Array:
        return sum(self)


def _overlapped_s(net: Network, group: Group, time_s: Array, window_s: Array) -> Array:
    """Even a hidden transfer slows the kernels beside it, by the cores that it holds."""
    share = np.where(group.domains > 1, net.out_compute_share, net.up_compute_share)
    return exposed(time_s, window_s) + share * np.minimum(time_s, window_s)


def _reduce_s(net: Network, group: Group, size_bytes: Array, scattered: Array, halves: float) -> Array:
    """An all-reduce, or so many reduce-scatters and all-gathers."""
    return choose(
        scattered,
        lambda: halves * all_gather_s(net, group, size_bytes),
        lambda: all_reduce_s(net, group, size_bytes),
    )


def _gradient_s(net: Network, plan: Plan, work: Work) -> tuple[Array, Array]:
    """Exposed and total time of the data-parallel traffic. The first and last layer's has nothing to hide behind."""
    sharded = plan.zero_stage >= 1
    dense = place(plan.dp * plan.cp, plan.tp, work.domain_gpus)
    call_s = _reduce_s(net, dense, work.dp_dense_bytes, sharded, 1)
    if np.any(work.dp_expert_bytes):
        experts = place(plan.expert_dp, plan.ep * plan.expert_tp, work.domain_gpus)
        call_s = call_s + (work.dp_expert_bytes > 0) * _reduce_s(
            net, experts, work.dp_expert_bytes, sharded, 1
        )
    total_s = work.dp_count * call_s
    ends_s = total_s / work.most_layers
    return ends_s + _overlapped_s(net, dense, total_s - ends_s, work.dp_window_s), (
        dense.domains > 1
    ) * total_s


def _offload_s(work: Work, spill: Spill, nic_busy_s: Array) -> Array:
    moving_s = work.offload_moved_bytes * memory_tiers.seconds_per_byte(spill.tiers, work.offload_held_bytes)
    # NIC traffic on the same PCIe link takes its part of the window first.
    return exposed(moving_s, exposed(work.offload_window_s, spill.nic_share * nic_busy_s))


def step(net: Network, plan: Plan, work: Work, spill: Spill) -> Step:
    micro_batches, domain_gpus = work.micro_batches, work.domain_gpus
    tensor = place(plan.tp, 1.0, domain_gpus)
    tp_s = work.tp_count * _reduce_s(net, tensor, work.tp_bytes, work.tp_scattered, 2)
    tp_s = _overlapped_s(net, tensor, tp_s, work.tp_window_s)
    context = place(plan.cp, plan.tp, domain_gpus)
    cp_s = _overlapped_s(
        net, context, work.cp_count * all_gather_s(net, context, work.cp_bytes), work.cp_window_s
    )
    ep_s = ep_busy_s = 0.0
    if np.any(plan.ep > 1):
        experts = place(plan.ep, plan.expert_tp, domain_gpus)
        ep_total_s = work.ep_count * all_to_all_s(net, experts, work.ep_bytes, work.ep_merged_share)
        ep_s = _overlapped_s(net, experts, ep_total_s, work.ep_window_s)
        ep_busy_s = (experts.domains > 1) * ep_total_s * micro_batches * work.most_layers
    stages = place(plan.pp, plan.tp * plan.cp * plan.dp, domain_gpus)
    pp_s = exposed(2 * plan.vpp * send_s(net, stages, work.pp_bytes), work.pp_window_s)
    dp_s, dp_busy_s = _gradient_s(net, plan, work)

    traffic_s = tp_s + cp_s + ep_s
    layer_s = soft_max(work.layer_s + traffic_s, work.launch_s)
    mean_stage_s = work.mean_layers * layer_s + work.head_s / plan.pp
    slowest_stage_s = np.maximum(work.most_layers * layer_s, work.last_layers * layer_s + work.head_s)
    # The first micro-batch crosses every stage; the others follow at the slowest stage's pace.
    pipeline_s = (micro_batches - 1) * slowest_stage_s + (1 + work.bubble) * mean_stage_s
    layer_runs = micro_batches * work.mean_layers
    return Step(
        compute=micro_batches * mean_stage_s - layer_runs * traffic_s,
        bubble=exposed(pipeline_s, micro_batches * mean_stage_s),
        tp=layer_runs * tp_s,
        cp=layer_runs * cp_s,
        ep=layer_runs * ep_s,
        pp=(micro_batches + work.bubble) * pp_s,
        dp=dp_s,
        optimizer=work.optimizer_s,
        offload=_offload_s(work, spill, ep_busy_s + dp_busy_s) if np.any(work.offload_moved_bytes) else 0.0,
        straggler=work.straggler_share * pipeline_s,
    )
