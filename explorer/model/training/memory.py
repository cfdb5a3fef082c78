"""Memory on the fullest GPU: the first pipeline stage, which holds most activations, or the last."""

from typing import NamedTuple

import numpy as np

from explorer.model import transformer as tf
from explorer.model.arrays import Array
from explorer.model.training import pipeline
from explorer.model.training.records import (
    ACTIVATIONS,
    FULL,
    NO_RECOMPUTE,
    OPTIMIZER,
    WEIGHTS,
    Job,
    Plan,
    Settings,
)
from explorer.model.training.weights import Weights, kv_split, moe_share, plain_mlp_width, weights

WEIGHT_BYTES = 2.0
OPTIMIZER_BYTES = 12.0  # Adam: a master copy and two moments, in 32 bits
RUNTIME_BYTES = 2.5e9  # the driver's context and the collective library's buffers
FRAGMENTATION = 0.03


class Memory(NamedTuple):
    """Bytes. What is offloaded is not in the other parts."""

    weights: Array
    gradients: Array
    optimizer: Array
    activations: Array
    working: Array  # gathered layers, gradient buffers and logits
    offloaded: Array

    @property
    def total(self) -> Array:
        return self.weights + self.gradients + self.optimizer + self.activations + self.working


def usable_bytes(hbm_bytes: Array) -> Array:
    """The most that a plan may allocate."""
    return (hbm_bytes - RUNTIME_BYTES) / (1 + FRAGMENTATION)


def layer_activation_bytes(job: Job, plan: Plan, settings: Settings) -> tuple[Array, Array]:
    """For one micro-batch: what a layer keeps for the backward pass, and what it needs while it runs."""
    shape, tp = job.shape, plan.tp
    narrow = np.maximum(settings.element_bytes, 1)  # matmul inputs are kept in their own format
    residual = shape.hidden / np.where(settings.sequence_parallel, tp, 1)
    head_width = tf.qk_dim(shape) + tf.v_dim(shape)
    kv_heads = np.where(shape.kv_lora_rank > 0, shape.heads, shape.kv_heads)
    attention = 2 * head_width * (shape.heads / tp + kv_heads / kv_split(shape, tp))
    copies = moe_share(shape) * shape.experts_per_token
    width = (plain_mlp_width(shape) + copies * shape.expert_ffn_hidden) / tp
    kept = (
        4 * residual
        + attention
        + 2 * (tf.mlp_matrices(shape) - 1) * width
        + copies * shape.hidden * (narrow + 2) * plan.expert_tp / tp
    )
    # Selective recompute drops what is cheap to rebuild: scores, norm outputs and the activation function's output.
    scores = np.where(settings.flash_attention, 0, 5 * shape.heads * job.seq_len / tp)
    cheap = scores + narrow * (2 * residual + width)
    tokens = plan.micro_batch * job.seq_len / plan.cp
    stored = np.where(plan.recompute == FULL, 2 * residual, kept + (plan.recompute == NO_RECOMPUTE) * cheap)
    return tokens * stored, tokens * (kept + cheap)


def _state_bytes(
    job: Job, plan: Plan, settings: Settings, w: Weights, layers: Array, tables: Array
) -> Memory:
    """Weights, gradients and optimizer state of a stage, with dense and expert tensors sharded apart."""
    dense, expert = layers * w.dense + tables * w.embedding, layers * w.expert
    dense_dp = plan.dp * plan.cp
    whole, shard = dense + expert, dense / dense_dp + expert / plan.expert_dp
    lora, adapters = job.lora_rank > 0, layers * w.adapter
    trained, trained_shard = np.where(lora, adapters, whole), np.where(lora, adapters / dense_dp, shard)
    stage = plan.zero_stage
    return Memory(
        weights=WEIGHT_BYTES * (np.where(stage >= 3, shard, whole) + adapters),
        gradients=settings.grad_bytes * np.where(stage >= 2, trained_shard, trained),
        optimizer=OPTIMIZER_BYTES * np.where(stage >= 1, trained_shard, trained),
        activations=0.0,
        working=0.0,
        offloaded=0.0,
    )


def _offload(memory: Memory, offload: Array, layer_bytes: Array) -> Memory:
    """Offloading the weights takes their gradients and optimizer state too. Two layers stay, to overlap copies."""
    state_stays = offload != WEIGHTS
    kept = Memory(
        weights=memory.weights * state_stays,
        gradients=memory.gradients * state_stays,
        optimizer=memory.optimizer * (state_stays & (offload != OPTIMIZER)),
        activations=np.where(
            offload == ACTIVATIONS, np.minimum(memory.activations, 2 * layer_bytes), memory.activations
        ),
        working=memory.working,
        offloaded=0.0,
    )
    return kept._replace(offloaded=memory.total - kept.total)


def memory(job: Job, plan: Plan, settings: Settings) -> Memory:
    shape, w = job.shape, weights(job, plan)
    stored, running = layer_activation_bytes(job, plan, settings)
    alone = plan.pp == 1
    copies = np.where(settings.dualpipe & ~alone, 2, 1)  # DualPipe holds a stage from each direction
    gathers = (plan.zero_stage >= 3) | (plan.offload == WEIGHTS)
    buffers = WEIGHT_BYTES * (w.dense + w.expert) * np.where(gathers, 3, 1) + (running - stored) * (
        stored < running
    )
    logits = 6 * plan.micro_batch * job.seq_len / plan.cp * shape.vocab / plan.tp + WEIGHT_BYTES * w.embedding

    def stage(layers: Array, tables: Array, in_flight: Array, has_head: Array) -> Memory:
        state = _state_bytes(job, plan, settings, w, copies * layers, tables)
        held = state._replace(activations=layers * in_flight * stored, working=buffers + has_head * logits)
        return _offload(held, plan.offload, stored)

    both_tables = np.where(shape.tied_embeddings, 1, 2)
    first = stage(
        pipeline.most_layers(shape.layers, plan.pp),
        np.where(alone | settings.dualpipe, both_tables, 1),
        pipeline.micro_batches_in_flight(plan, settings.dualpipe),
        alone | settings.dualpipe,
    )
    last = stage(pipeline.last_stage_layers(shape.layers, plan.pp), 1, 1, True)
    first_is_fuller = first.total >= last.total
    fullest = Memory(*(np.where(first_is_fuller, a, b) for a, b in zip(first, last, strict=True)))
    return fullest._replace(offloaded=np.maximum(first.offloaded, last.offloaded))
