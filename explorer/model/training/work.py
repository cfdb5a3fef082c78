"""All that a plan asks of the GPUs and the links. It does not depend on the network, so designs share it."""

from typing import NamedTuple

import numpy as np

from explorer.model import transformer as tf
from explorer.model.arrays import Array
from explorer.model.hardware import Accelerator
from explorer.model.training import pipeline
from explorer.model.training.kernels import kernels
from explorer.model.training.memory import OPTIMIZER_BYTES, WEIGHT_BYTES, Memory, layer_activation_bytes
from explorer.model.training.records import (
    ACTIVATIONS,
    FULL,
    OPTIMIZER,
    WEIGHTS,
    Job,
    Plan,
    Settings,
    Software,
    domain_gpus_used,
)
from explorer.model.training.weights import kv_split, moe_share, plain_mlp_width, weights

ACTIVATION_BYTES = 2.0


class Work(NamedTuple):
    """Counts and windows are for one layer and one micro-batch, unless they are the step's `dp_` or `offload_`."""

    domain_gpus: Array
    micro_batches: Array
    mean_layers: Array
    most_layers: Array
    last_layers: Array
    bubble: Array
    layer_s: Array
    launch_s: Array
    head_s: Array
    tp_bytes: Array
    tp_count: Array  # all-reduces
    tp_scattered: Array  # each as a reduce-scatter and an all-gather
    tp_window_s: Array
    cp_bytes: Array
    cp_count: Array  # all-gathers
    cp_window_s: Array
    ep_bytes: Array
    ep_count: Array  # all-to-alls
    ep_merged_share: Array
    ep_window_s: Array
    pp_bytes: Array
    pp_window_s: Array  # for a stage
    dp_dense_bytes: Array  # in each call
    dp_expert_bytes: Array
    dp_count: Array
    dp_window_s: Array
    optimizer_s: Array
    offload_held_bytes: Array
    offload_moved_bytes: Array  # each way
    offload_window_s: Array
    straggler_share: Array


def expected_maximum(count: Array) -> Array:
    """Of `count` standard normals; within 3% from 8 to a million."""
    log = np.log(count)
    return np.sqrt(np.maximum(2 * log - np.log1p(2 * np.pi * log / 2) + 0.1 * (log > 0), 0))


def _merged_share(top_k: Array, domains: Array) -> Array:
    """A token travels once to each domain that it visits, however many of its experts are there."""
    copies = np.maximum(top_k, 1)
    return domains * (1 - (1 - 1 / domains) ** copies) / copies


def _gradient_calls(job: Job, plan: Plan, settings: Settings) -> tuple[Array, Array, Array]:
    """For each layer in a step: collectives, and their mean bytes for each weight and each adapter weight."""
    stage, micro_batches = plan.zero_stage, plan.micro_batches
    reductions = np.where(stage >= 2, micro_batches, 1)
    gathers = np.where(stage >= 3, 2 * micro_batches, stage >= 1)
    calls = reductions + gathers
    trained = (reductions * settings.grad_bytes + gathers * WEIGHT_BYTES) / calls
    frozen = (stage >= 3) * gathers * WEIGHT_BYTES / calls
    return calls, np.where(job.lora_rank > 0, frozen, trained), trained


def _offload_traffic(plan: Plan, memory: Memory, shard: Array, activation_bytes: Array) -> Array:
    """Bytes each way in a step. Offloaded weights come in for both passes of every micro-batch."""
    optimizer = OPTIMIZER_BYTES * shard
    streamed = optimizer + plan.micro_batches * np.maximum(memory.offloaded - optimizer, 0)
    return (
        (plan.offload == OPTIMIZER) * optimizer
        + (plan.offload == ACTIVATIONS) * (memory.offloaded > 0) * plan.micro_batches * activation_bytes
        + (plan.offload == WEIGHTS) * streamed
    )


def work(
    job: Job,
    plan: Plan,
    settings: Settings,
    gpu: Accelerator,
    software: Software,
    domain: Array,
    memory: Memory,
) -> Work:
    shape, sparse = job.shape, moe_share(job.shape)
    k, w = kernels(job, plan, settings, gpu, software), weights(job, plan)
    micro_batches, layer_s = plan.micro_batches, k.layer_s
    tokens = plan.micro_batch * job.seq_len / plan.cp
    layers = pipeline.most_layers(shape.layers, plan.pp)
    stage_s = layers * layer_s
    passes = 2 + (plan.recompute == FULL)
    domain_gpus = domain_gpus_used(
        tp=plan.tp, cp=plan.cp, ep=plan.ep, expert_tp=plan.expert_tp, domain=domain
    )
    split_mlp = np.where(plan.expert_tp > 1, 1, np.where(shape.shared_expert_ffn_hidden > 0, 1, 1 - sparse))
    kv_heads = np.where(shape.kv_lora_rank > 0, shape.heads, shape.kv_heads)
    kv_width = kv_heads / kv_split(shape, plan.tp) * (tf.qk_dim(shape) + tf.v_dim(shape))

    calls, weight_bytes, adapter_bytes = _gradient_calls(job, plan, settings)
    tables = np.where((plan.pp == 1) & ~shape.tied_embeddings, 2, 1)
    dense = w.dense + tables * w.embedding / layers
    dense_dp = plan.dp * plan.cp
    shard = layers * np.where(
        job.lora_rank > 0,
        w.adapter / np.where(plan.zero_stage >= 1, dense_dp, 1),
        np.where(plan.zero_stage >= 1, dense / dense_dp + w.expert / plan.expert_dp, dense + w.expert),
    )
    # Gradients are ready only in the last backward pass, which interleaving spreads over a round of the pipeline.
    overlapped = np.where(
        plan.zero_stage >= 2, micro_batches, np.minimum(np.where(plan.vpp > 1, plan.pp, 1), micro_batches)
    )
    stored_bytes, _ = layer_activation_bytes(job, plan, settings)
    return Work(
        domain_gpus=domain_gpus,
        micro_batches=micro_batches,
        mean_layers=shape.layers / plan.pp,
        most_layers=layers,
        last_layers=pipeline.last_stage_layers(shape.layers, plan.pp),
        bubble=pipeline.bubble_micro_batches(plan, settings.dualpipe),
        layer_s=layer_s,
        launch_s=k.launch_s,
        head_s=k.head_s,
        tp_bytes=ACTIVATION_BYTES * tokens * shape.hidden,
        tp_count=passes * (1 + split_mlp * ((plain_mlp_width(shape) > 0) | (plan.expert_tp > 1))),
        tp_scattered=settings.sequence_parallel,
        tp_window_s=settings.tp_overlap * software.tp_overlap_share * k.matmul_s,
        cp_bytes=ACTIVATION_BYTES * plan.micro_batch * job.seq_len * kv_width,
        cp_count=passes + 1,
        cp_window_s=software.cp_overlap_share * k.attention_s,
        ep_bytes=ACTIVATION_BYTES * tokens / plan.tp * shape.experts_per_token * shape.hidden,
        ep_count=2 * passes * sparse,
        ep_merged_share=_merged_share(
            shape.experts_per_token, np.ceil(plan.ep * plan.expert_tp / domain_gpus)
        ),
        ep_window_s=np.where(settings.dualpipe & (plan.pp > 1), 1, software.ep_overlap_share) * layer_s,
        pp_bytes=ACTIVATION_BYTES * tokens * shape.hidden / plan.tp,
        pp_window_s=software.pp_overlap_share * stage_s * ((plan.vpp > 1) | settings.dualpipe),
        dp_dense_bytes=dense * weight_bytes + w.adapter * adapter_bytes,
        dp_expert_bytes=w.expert * weight_bytes,
        dp_count=calls * layers,
        dp_window_s=software.dp_overlap_share * overlapped * stage_s,
        # Adam reads and writes its state, reads the gradient and writes the weight.
        optimizer_s=software.step_overhead_s
        + shard * (2 * OPTIMIZER_BYTES + 2 * settings.grad_bytes + WEIGHT_BYTES) / gpu.hbm_bytes_s,
        offload_held_bytes=memory.offloaded,
        offload_moved_bytes=_offload_traffic(plan, memory, shard, layers * stored_bytes),
        # Activations must leave during the forward pass; optimizer state can move during the last backward one.
        offload_window_s=stage_s
        * np.where(
            plan.offload == OPTIMIZER, 2 / 3, np.where(plan.offload == WEIGHTS, 2 / 3, 1 / 3) * micro_batches
        ),
        straggler_share=software.jitter * expected_maximum(plan.gpus),
    )
