"""Memory on the fullest GPU, of the first or the last pipeline stage. Uncited forms are our own."""

from typing import NamedTuple

import numpy as np

from explorer.model import transformer as tf
from explorer.model.arrays import TINY, Array, Flags, some
from explorer.model.blocks import mixer, mlp
from explorer.model.blocks.mixer import Mixer
from explorer.model.training import pipeline
from explorer.model.training.records import (
    ACTIVATIONS,
    FULL,
    OPTIMIZER,
    SELECTIVE,
    WEIGHTS,
    Job,
    Plan,
    Settings,
    shard_ranks,
)
from explorer.model.training.weights import WEIGHT_BYTES, Weights, frozen_bytes, weights

FP32_BYTES = 4.0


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


def _mixer_bytes(one: Mixer, job: Job, plan: Plan, settings: Settings) -> tuple[Array, Array]:
    """For each token: what a mixer keeps, and the part of that which is cheap to rebuild."""
    heads = mixer.local_heads(one, plan.tp)
    inputs = 2 * (heads * one.qk_dim + mixer.local_kv_width(one, plan.tp))
    others = 2 * (heads * one.v_dim + one.latent_width + (one.gate_width + one.scan.width) / plan.tp)
    scores = np.where(settings.flash_attention, 0, 5 * heads * job.seq_len)
    return inputs + others + scores, (one.expanding_parameters > 0) * inputs + scores


def layer_activation_bytes(job: Job, plan: Plan, settings: Settings) -> tuple[Array, Array]:
    """For one micro-batch: what a layer keeps for the backward pass, and what it needs while it runs.

    Korthikanti et al. (2022), arXiv:2205.05198, table 2, without the dropout masks of the residual stream.
    The terms for gated MLPs, grouped and latent attention, experts and FP8 are our own.
    """
    shape, tp = job.shape, plan.tp
    input_bytes = np.maximum(settings.element_bytes, 1)  # matmul inputs are kept in their own format
    ranks = np.where(settings.sequence_parallel, tp, 1)
    residual, norms = tf.stream_width(shape) / ranks, tf.sublayers(shape)
    kinds = [_mixer_bytes(one, job, plan, settings) for one in tf.mixers(shape)]
    attention, cheap_attention = (tf.mean_of(shape, part) for part in zip(*kinds, strict=True))
    copies = mlp.moe_share(shape) * shape.experts_per_token
    width = (mlp.plain_width(shape) + copies * shape.expert_ffn_hidden) / tp
    # A frozen matrix with no adapter needs no gradient, and so not its input.
    mlp_inputs = (job.lora_rank == 0) | job.adapts_mlp
    normed = np.where(mlp_inputs, norms, 1) * shape.hidden / ranks
    # Norm outputs and the activation function's output are cheap to rebuild too.
    cheap = cheap_attention + input_bytes * (normed + mlp_inputs * width)
    narrow = settings.narrow_lora & (job.lora_rank > 0) & shape.gated_mlp
    inner_bytes = np.where(narrow, input_bytes, 2) * (mlp.matrices(shape) - 1)
    routed = copies * mlp.routed_width(shape) * plan.expert_tp / tp
    dense = 2 * norms * residual + (attention - cheap_attention)
    costly = dense + inner_bytes * width + input_bytes * routed
    selected = costly
    if some(by_operation := settings.selective_matmuls > 0):
        # Kept: the layer's input, attention's output, some matmuls' outputs, and what all-to-alls bring.
        output = 2 * tf.layer_mean(shape, lambda one: mixer.local_heads(one, tp) * one.v_dim)
        products = dense - output + inner_bytes * mlp.plain_width(shape) / tp
        kept = (
            2 * residual + output + (1 - settings.selective_matmuls) * products + (plan.ep > 1) * 4 * routed
        )
        selected = np.where(by_operation, np.minimum(kept, costly + cheap), costly)
    whole, tokens = costly + cheap, plan.tokens(job)
    redone = (plan.recompute == FULL) * pipeline.chunk_share(shape.layers, plan.recompute_layers, plan)
    stored = np.where(plan.recompute == SELECTIVE, selected, whole - redone * (whole - 2 * residual))
    return tokens * stored, tokens * whole


def _state_bytes(
    job: Job, plan: Plan, settings: Settings, w: Weights, layers: Array, tables: Array
) -> Memory:
    """Weights, gradients and optimizer state of a stage, with dense and expert tensors sharded apart."""
    dense, expert = layers * w.dense + tables * w.embedding, layers * w.expert
    dense_dp, expert_dp = shard_ranks(plan, settings)
    whole, shard = dense + expert, dense / dense_dp + expert / expert_dp
    lora, adapters = job.lora_rank > 0, layers * w.adapter
    trained, trained_shard = np.where(lora, adapters, whole), np.where(lora, adapters / dense_dp, shard)
    stage = plan.zero_stage
    has_master = settings.state_bytes > 2 * WEIGHT_BYTES  # without one, all is held in 16 bits
    whole_grad_bytes = np.where(settings.whole_gradients_fp32 & has_master, FP32_BYTES, settings.grad_bytes)
    weight_bytes = frozen_bytes(job, settings)
    table_bytes = (WEIGHT_BYTES - weight_bytes) * tables * w.embedding  # which stay in 16 bits
    held_bytes = np.where(
        stage >= 3, weight_bytes * shard + table_bytes / dense_dp, weight_bytes * whole + table_bytes
    )
    return Memory(
        weights=held_bytes + WEIGHT_BYTES * adapters,
        gradients=np.where(stage >= 2, settings.grad_bytes * trained_shard, whole_grad_bytes * trained),
        optimizer=settings.state_bytes * np.where(stage >= 1, trained_shard, trained),
        activations=0.0,
        working=0.0,
        offloaded=0.0,
    )


def offloaded_share(job: Job, plan: Plan) -> Array:
    """Share of the layers whose activations leave the GPU."""
    return (plan.offload == ACTIVATIONS) * np.fmin(plan.offload_layers / job.shape.layers, 1)


def _offload(memory: Memory, offload: Array, share: Array, layer_bytes: Array) -> Memory:
    """Offloaded weights take their gradients and optimizer state along. Two layers stay, to hide copies."""
    state_stays = offload != WEIGHTS
    kept = Memory(
        weights=memory.weights * state_stays,
        gradients=memory.gradients * state_stays,
        optimizer=memory.optimizer * (state_stays & (offload != OPTIMIZER)),
        activations=memory.activations - share * np.maximum(memory.activations - 2 * layer_bytes, 0),
        working=memory.working,
        offloaded=0.0,
    )
    return kept._replace(offloaded=memory.total - kept.total)


def _stage_weights(job: Job, w: Weights, layers: Array, *, last: bool) -> Weights:
    """Experts alternate with other layers, or follow a few dense ones, of which the last stage has none."""
    shape, sparse = job.shape, mlp.moe_share(job.shape)
    alternating = tf.most_on_stage(shape, mlp.moe_layers(shape), layers) / np.maximum(layers, 1)
    share = np.where(sparse > 0.5, 1 if last else sparse, alternating)
    return w._replace(expert=w.expert * share / np.maximum(sparse, TINY))


def end_stages(job: Job, plan: Plan, settings: Settings) -> tuple[Memory, Memory]:
    """The first stage, which bounds all but the last, and the last, which counts only in a pipeline."""
    shape, w = job.shape, weights(job, plan)
    stored, running = layer_activation_bytes(job, plan, settings)
    alone = np.equal(plan.pp, 1)
    copies = np.where(settings.dualpipe & ~alone, 2, 1)  # DualPipe holds a stage from each direction
    gathers = (plan.zero_stage >= 3) | (plan.offload == WEIGHTS)
    buffers = WEIGHT_BYTES * (w.dense + w.expert) * np.where(gathers, 3, 1) + (running - stored)
    chunk_logits = plan.tokens(job) / settings.loss_chunks * shape.vocab / plan.tp
    logits = (1 + job.mtp_layers) * settings.kept_logit_bytes * chunk_logits + WEIGHT_BYTES * w.embedding
    leaving = offloaded_share(job, plan)

    def stage(w: Weights, layers: Array, tables: Array, in_flight: Array, has_head: Flags) -> Memory:
        state = _state_bytes(job, plan, settings, w, copies * layers + has_head * job.mtp_layers, tables)
        held = state._replace(
            optimizer=state.optimizer / np.where(plan.zero_stage >= 1, copies, 1),
            activations=(in_flight + has_head * job.mtp_layers) * stored,
            working=buffers + has_head * logits,
        )
        return _offload(held, plan.offload, leaving, stored)

    both_ends = alone | settings.dualpipe
    on_first, on_last = pipeline.layers_in_flight(shape.layers, plan, settings)
    most, fewest = (
        pipeline.most_layers(shape.layers, plan.pp),
        pipeline.last_stage_layers(shape.layers, plan.pp),
    )
    first = stage(
        _stage_weights(job, w, most, last=False),
        most,
        np.where(both_ends & np.logical_not(shape.tied_embeddings), 2, 1),
        on_first,
        both_ends,
    )
    last = stage(_stage_weights(job, w, fewest, last=True), fewest, 1, on_last, True)
    return first, last


def memory(job: Job, plan: Plan, settings: Settings) -> Memory:
    """Bytes on the fullest GPU, with Adam. ZeRO's stages: Rajbhandari et al. (2020), arXiv:1910.02054."""
    (first, last), alone = end_stages(job, plan, settings), np.equal(plan.pp, 1)
    last_is_fuller = ~alone & (last.total > first.total)
    fullest = Memory(*(np.where(last_is_fuller, b, a) for a, b in zip(first, last, strict=True)))
    return fullest._replace(offloaded=np.maximum(first.offloaded, ~alone * last.offloaded))
