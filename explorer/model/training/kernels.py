"""GPU time of one layer and of the output head, for one micro-batch, forward and backward."""

from typing import NamedTuple

import numpy as np

from explorer.model import transformer as tf
from explorer.model.arrays import Array
from explorer.model.hardware import Accelerator
from explorer.model.precision import matmul_flop_s
from explorer.model.training.records import FULL, NO_RECOMPUTE, SELECTIVE, Job, Plan, Settings, Software
from explorer.model.training.weights import attention_weights, moe_share, plain_mlp_width

# An unfused softmax, mask and dropout move each score this many bytes, forward and backward.
SCORE_BYTES = 30.0
LOGIT_BYTES = 16.0


class Kernels(NamedTuple):
    """Seconds for a mean layer, recomputation included."""

    matmul_s: Array  # projections and the plain MLP
    expert_s: Array
    attention_s: Array
    elementwise_s: Array
    launch_s: Array  # on the host, side by side with the rest
    head_s: Array

    @property
    def layer_s(self) -> Array:
        return self.matmul_s + self.expert_s + self.attention_s + self.elementwise_s


def _matmul_s(
    gpu: Accelerator, software: Software, element_bytes: Array, *, rows: Array, weights: Array, edges: Array
) -> Array:
    """One pass of `rows` tokens over matrices with `weights` entries, whose sides add up to `edges`."""
    arithmetic_s = 2 * rows * weights / (matmul_flop_s(gpu, element_bytes) * software.gemm_efficiency)
    cast_bytes = (element_bytes < 2) * software.cast_passes * rows * edges / 2
    return (
        arithmetic_s + (software.gemm_traffic * 2 * (weights + rows * edges) + cast_bytes) / gpu.hbm_bytes_s
    )


def _attention_s(job: Job, plan: Plan, settings: Settings, gpu: Accelerator, software: Software) -> Array:
    """The forward pass. Unfused attention computes the masked half too, and keeps the scores in memory."""
    shape = job.shape
    keys = np.where(settings.flash_attention, tf.attended_tokens(shape, job.seq_len), job.seq_len)
    scores = plan.micro_batch * job.seq_len * keys * shape.heads / (plan.cp * plan.tp)
    flop_s = matmul_flop_s(gpu, 2.0) * software.attention_efficiency
    softmax_s = np.where(settings.flash_attention, 0.5 / gpu.softmax_op_s, SCORE_BYTES / 3 / gpu.hbm_bytes_s)
    return scores * (2 * (tf.qk_dim(shape) + tf.v_dim(shape)) / flop_s + softmax_s)


def kernels(job: Job, plan: Plan, settings: Settings, gpu: Accelerator, software: Software) -> Kernels:
    shape, tp, narrow = job.shape, plan.tp, settings.element_bytes
    tokens = plan.micro_batch * job.seq_len / plan.cp
    sparse, matrices, width = moe_share(shape), tf.mlp_matrices(shape), plain_mlp_width(shape)
    again = plan.recompute == FULL
    # Frozen weights need the gradient of their input, but none of their own.
    passes = np.where(job.lora_rank > 0, 2, 3)
    stretch = 1 + again / 3 + (plan.recompute == SELECTIVE) / 12

    heads_width = (shape.heads + shape.kv_heads) * (tf.qk_dim(shape) + tf.v_dim(shape))
    plain_weights = attention_weights(shape, tp) + tf.mlp_parameters(shape, width) / tp
    plain_edges = np.where(width > 0, 4, 2) * shape.hidden + (heads_width + matrices * width) / tp
    plain_s = _matmul_s(gpu, software, narrow, rows=tokens, weights=plain_weights, edges=plain_edges)

    local_experts = shape.experts / plan.ep
    routed = tokens * shape.experts_per_token * plan.expert_tp / tp
    expert_width = shape.expert_ffn_hidden / plan.expert_tp
    one_expert_s = _matmul_s(
        gpu,
        software,
        narrow,
        rows=routed / np.maximum(local_experts, 1),
        weights=tf.mlp_parameters(shape, expert_width),
        edges=2 * shape.hidden + matrices * expert_width,
    )

    residual = tokens * shape.hidden / np.where(settings.sequence_parallel, tp, 1)
    activation = (tokens * width / tp + sparse * routed * expert_width) * (3 * matrices - 1)
    moved = (
        software.elementwise_passes * residual
        + activation
        + software.routing_passes * sparse * routed * shape.hidden
    )

    vocab = shape.vocab / tp
    head_s = _matmul_s(
        gpu, software, 2.0, rows=tokens, weights=shape.hidden * vocab, edges=shape.hidden + vocab
    )
    # A fused backward pass rebuilds the scores itself; an unfused one rebuilds them under any recompute.
    attention_passes = np.where(settings.flash_attention, 3.5 + again, 3 + (plan.recompute != NO_RECOMPUTE))
    return Kernels(
        matmul_s=(passes + again) * plain_s,
        expert_s=(passes + again) * sparse * local_experts * one_expert_s / software.expert_efficiency,
        attention_s=attention_passes * _attention_s(job, plan, settings, gpu, software),
        elementwise_s=stretch * 2 * moved / gpu.hbm_bytes_s,
        launch_s=stretch * (software.layer_launch_s + sparse * software.moe_launch_s),
        head_s=passes * head_s + LOGIT_BYTES * tokens * vocab / gpu.hbm_bytes_s,
    )
