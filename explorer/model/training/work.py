"""What a plan asks of the GPUs and the links, whatever the network. Uncited forms are our own."""

from typing import NamedTuple

import numpy as np

from explorer.model import transformer as tf
from explorer.model.arrays import Array, expected_maximum, some
from explorer.model.blocks import mixer, mlp
from explorer.model.hardware import Accelerator
from explorer.model.training import pipeline
from explorer.model.training.kernels import Kernels, kernels, rates
from explorer.model.training.memory import Memory, layer_activation_bytes, offloaded_share
from explorer.model.training.records import (
    ACTIVATIONS,
    FP32_STATE_BYTES,
    OPTIMIZER,
    WEIGHTS,
    Job,
    Plan,
    Settings,
    Software,
    domain_gpus_used,
    shard_ranks,
)
from explorer.model.training.weights import WEIGHT_BYTES, Weights, frozen_bytes, weights

ACTIVATION_BYTES = 2.0

Fields = dict[str, Array]


class Pacing(NamedTuple):
    """How micro-batches pass through the stages, whatever a layer takes."""

    micro_batches: Array
    mean_layers: Array
    most_layers: Array
    last_layers: Array
    bubble: Array
    pp_share: Array
    pp_handover_s: Array  # for a stage
    straggler_share: Array


class Work(NamedTuple):
    """Counts and times are for one layer and one micro-batch, but for the step's `dp_` and `offload_`.

    A `_share` of traffic is the part that can run beside other work.
    """

    pacing: Pacing
    domain_gpus: Array
    layer_s: Array
    launch_s: Array
    head_s: Array
    uneven_s: Array
    tp_bytes: Array
    tp_count: Array  # all-reduces
    tp_scattered: Array  # 1 if each runs as a reduce-scatter and an all-gather
    tp_window_s: Array
    tp_share: Array
    cp_bytes: Array
    cp_count: Array  # all-gathers
    cp_window_s: Array
    cp_share: Array
    ep_bytes: Array
    ep_count: Array  # all-to-alls
    ep_merged_share: Array
    ep_share: Array
    pp_bytes: Array
    dp_dense_bytes: Array  # in each call
    dp_expert_bytes: Array
    dp_dense_ranks: Array  # in those calls
    dp_expert_ranks: Array
    dp_dense_shard_bytes: Array  # of a rank's gradients, which the replicas of a shard sum once in a step
    dp_expert_shard_bytes: Array
    dp_count: Array
    dp_end_share: Array  # of the traffic: the first and last bucket's, which has nothing to hide behind
    dp_micro_batches: Array  # beside which the rest can run
    dp_share: Array
    optimizer_s: Array
    offload_held_bytes: Array
    offload_moved_bytes: Array  # each way
    offload_window_s: Array


def _tensor(job: Job, plan: Plan, settings: Settings, software: Software, k: Kernels) -> Fields:
    shape = job.shape
    whole_experts = (plan.expert_tp <= 1) & (shape.shared_expert_ffn_hidden == 0)
    # With sequence parallelism, the half of the traffic that gathers a matmul's input is already in FP8.
    gathered = np.where(settings.sequence_parallel, np.maximum(settings.element_bytes, 1), ACTIVATION_BYTES)
    share = np.maximum(settings.tp_overlap * software.tp_overlap_share, software.tp_backward_share)
    return {
        "tp_bytes": (gathered + ACTIVATION_BYTES) / 2 * plan.tokens(job) * shape.hidden,
        "tp_count": (2 + plan.recomputed(job)) * (tf.sublayers(shape) - whole_experts * mlp.moe_share(shape)),
        "tp_scattered": 1.0 * settings.sequence_parallel,
        "tp_window_s": k.matmul_s,
        "tp_share": share * np.where(job.lora_rank > 0, software.lora_overlap_share, 1),
    }


def _context(job: Job, plan: Plan, software: Software, k: Kernels) -> Fields:
    """Keys and values go round in each pass, and their gradients come back.

    A recurrence trades its rank's tokens for heads instead, and back, as in Ulysses (arXiv:2309.14509).
    """

    def width(one: mixer.Mixer) -> Array:
        keys = mixer.local_kv_width(one, plan.tp) / one.reach.compression
        return keys + (one.scan.width > 0) * one.gate_width / (plan.tp * plan.cp)

    return {
        "cp_bytes": ACTIVATION_BYTES * plan.micro_batch * job.seq_len * tf.layer_mean(job.shape, width),
        "cp_count": 3 + plan.recomputed(job),
        "cp_window_s": k.attention_s,
        "cp_share": software.cp_overlap_share,
    }


def _experts(
    job: Job, plan: Plan, settings: Settings, gpu: Accelerator, software: Software, domain_gpus: Array
) -> Fields:
    """A merging dispatcher sends a token once to each domain, however many of its experts are there."""
    shape = job.shape
    copies, domains = np.maximum(shape.experts_per_token, 1), np.ceil(plan.ep * plan.expert_tp / domain_gpus)
    merged = mlp.parts_reached(shape, domains) / copies
    element_bytes = ACTIVATION_BYTES - settings.fp8_dispatch / 2  # the combining half stays in 16 bits
    size_bytes = (
        element_bytes * plan.tokens(job) / plan.tp * shape.experts_per_token * mlp.routed_width(shape)
    )
    efficiency = np.where(domains > 1, software.dispatch_efficiency, software.local_dispatch_efficiency)
    unpaired = settings.overlaps_experts & np.logical_not(pipeline.overlaps_experts(plan, settings))
    share = software.ep_overlap_share * np.where(unpaired, software.unpaired_overlap_share, 1)
    return {
        "ep_bytes": size_bytes / (efficiency * gpu.expert_port_maturity),
        "ep_count": 2 * (2 + plan.recomputed(job)) * mlp.moe_share(shape),
        "ep_merged_share": 1 - software.dispatch_merging * (1 - merged),
        "ep_share": np.where(settings.dualpipe & (plan.pp > 1), 1, share),
    }


def pacing(job: Job, plan: Plan, settings: Settings, software: Software) -> Pacing:
    """Plain 1F1B waits for each send; only a schedule with other work at hand can hide one."""
    layers = job.shape.layers
    return Pacing(
        micro_batches=plan.micro_batches,
        mean_layers=layers / plan.pp,
        most_layers=pipeline.most_layers(layers, plan.pp),
        last_layers=pipeline.last_stage_layers(layers, plan.pp),
        bubble=pipeline.bubble_micro_batches(layers, plan, settings.dualpipe),
        pp_share=software.pp_overlap_share * ((plan.vpp > 1) | settings.dualpipe),
        pp_handover_s=(plan.pp > 1) * plan.vpp * software.handover_s,
        straggler_share=software.jitter * expected_maximum(plan.gpus),
    )


def _gradients(job: Job, plan: Plan, settings: Settings, software: Software, w: Weights) -> Fields:
    """`w.dense` has its share of the embedding tables."""
    stage, micro_batches = plan.zero_stage, plan.micro_batches
    layers = pipeline.most_layers(job.shape.layers, plan.pp)
    reductions = np.where(stage >= 2, micro_batches, 1)
    gathers = np.where(stage >= 3, 2 * micro_batches, stage >= 1)
    calls = reductions + gathers
    dense_ranks, expert_ranks = shard_ranks(plan, settings)
    dense_ranks = np.where(stage >= 1, dense_ranks, plan.dp * plan.cp)
    expert_ranks = np.where(stage >= 1, expert_ranks, plan.expert_dp)
    summed_bytes = settings.grad_bytes * layers
    trained_bytes = (reductions * settings.grad_bytes + gathers * WEIGHT_BYTES) / calls
    frozen = (stage >= 3) * gathers * frozen_bytes(job, settings) / calls
    weight_bytes = np.where(job.lora_rank > 0, frozen, trained_bytes)
    bucket_weights = software.bucket_weights_per_rank * dense_ranks
    wanted = bucket_weights / np.where(job.lora_rank > 0, w.adapter, w.dense)
    bucket_layers = np.where(stage >= 2, 1, np.clip(wanted, 1, layers))
    # Gradients are ready only in the last backward pass, which interleaving spreads over a round.
    last_round = np.minimum(1 + (plan.pp - 1) * (1 - 1 / plan.vpp), micro_batches)
    return {
        "dp_dense_bytes": bucket_layers * (w.dense * weight_bytes + w.adapter * trained_bytes),
        "dp_expert_bytes": bucket_layers * w.expert * weight_bytes,
        "dp_dense_ranks": dense_ranks,
        "dp_expert_ranks": expert_ranks,
        "dp_dense_shard_bytes": summed_bytes * np.where(job.lora_rank > 0, w.adapter, w.dense) / dense_ranks,
        "dp_expert_shard_bytes": summed_bytes * (job.lora_rank == 0) * w.expert / expert_ranks,
        "dp_count": calls * layers / bucket_layers,
        "dp_end_share": bucket_layers / layers,
        "dp_micro_batches": np.where(stage >= 2, micro_batches, last_round),
        "dp_share": software.dp_overlap_share,
    }


def _stepped_weights(job: Job, plan: Plan, settings: Settings, w: Weights) -> Array:
    """Of a layer: those that this rank's optimizer updates."""
    dense_dp, expert_dp = (np.where(plan.zero_stage >= 1, ranks, 1) for ranks in shard_ranks(plan, settings))
    return np.where(job.lora_rank > 0, w.adapter / dense_dp, w.dense / dense_dp + w.expert / expert_dp)


def _offload(job: Job, plan: Plan, settings: Settings, held: Memory, stepped: Array, k: Kernels) -> Fields:
    """Offloaded weights come in for both passes of every micro-batch."""
    layers, micro_batches = pipeline.most_layers(job.shape.layers, plan.pp), plan.micro_batches
    moved_bytes: Array = 0.0
    if some(plan.offload):
        optimizer = settings.state_bytes * stepped
        streamed = optimizer + micro_batches * np.maximum(held.offloaded - optimizer, 0)
        activations = (
            (held.offloaded > 0) * micro_batches * layers * layer_activation_bytes(job, plan, settings)[0]
        )
        moved_bytes = (
            (plan.offload == OPTIMIZER) * optimizer
            + offloaded_share(job, plan) * activations
            + (plan.offload == WEIGHTS) * streamed
        )
    # Activations must leave during the forward pass; optimizer state can move during the last backward one.
    passes = np.where(plan.offload == ACTIVATIONS, 1 / 3, 2 / 3)
    return {
        "offload_held_bytes": held.offloaded,
        "offload_moved_bytes": moved_bytes,
        "offload_window_s": layers
        * k.layer_s
        * passes
        * np.where(plan.offload == OPTIMIZER, 1, micro_batches),
    }


def work(
    job: Job,
    plan: Plan,
    settings: Settings,
    gpu: Accelerator,
    software: Software,
    domain: Array,
    memory: Memory,
) -> Work:
    """A plan's kernel times and traffic. Designs that differ only in their network can share it."""
    w, paced = weights(job, plan), pacing(job, plan, settings, software)
    k, layers = kernels(job, plan, settings, gpu, software, w), paced.most_layers
    domain_gpus = domain_gpus_used(
        tp=plan.tp, cp=plan.cp, ep=plan.ep, expert_tp=plan.expert_tp, domain=domain
    )
    tables = np.where((plan.pp == 1) & np.logical_not(job.shape.tied_embeddings), 2, 1)
    w = w._replace(dense=w.dense + tables * w.embedding / layers)
    stepped = layers * _stepped_weights(job, plan, settings, w)
    # Smaller state is read and written for less.
    update_bytes = software.optimizer_bytes - 2 * (FP32_STATE_BYTES - settings.state_bytes)
    update_s = stepped * update_bytes / rates(settings, gpu, software).bytes_per_s
    return Work(
        domain_gpus=domain_gpus,
        pacing=paced,
        layer_s=k.layer_s,
        launch_s=k.launch_s,
        head_s=k.head_s,
        uneven_s=k.uneven_s,
        optimizer_s=software.step_overhead_s + update_s,
        pp_bytes=ACTIVATION_BYTES * plan.tokens(job) * tf.stream_width(job.shape) / plan.tp,
        **_tensor(job, plan, settings, software, k),
        **_context(job, plan, software, k),
        **_experts(job, plan, settings, gpu, software, domain_gpus),
        **_gradients(job, plan, settings, software, w),
        **_offload(job, plan, settings, memory, stepped, k),
    )
