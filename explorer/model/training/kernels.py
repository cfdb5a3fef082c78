"""GPU time of one layer and of the head, for one micro-batch's two passes. Uncited forms are our own."""

from typing import NamedTuple

import numpy as np

from explorer.model import transformer as tf
from explorer.model.arrays import Array, expected_maximum, some
from explorer.model.blocks import mixer, mlp
from explorer.model.blocks.mixer import Mixer
from explorer.model.hardware import Accelerator
from explorer.model.precision import matmul_flop_per_s
from explorer.model.training import pipeline
from explorer.model.training.records import SELECTIVE, Job, Plan, Settings, Software
from explorer.model.training.weights import Weights, adapter_parameters

DEQUANTIZED_BYTES = 4.5  # a four-bit weight is read, written in 16 bits, and read again
GROUPED_EXPERTS = 32  # on one rank: where `expert_efficiency` holds. Each doubling adds the same time


class Kernels(NamedTuple):
    """Seconds for a mean layer, recomputation included."""

    matmul_s: Array  # projections and the plain MLP
    expert_s: Array
    attention_s: Array
    elementwise_s: Array
    launch_s: Array  # on the host, side by side with the rest
    head_s: Array
    uneven_s: Array  # what the slowest stage takes beyond so many mean layers

    @property
    def layer_s(self) -> Array:
        return self.matmul_s + self.expert_s + self.attention_s + self.elementwise_s


class Rates(NamedTuple):
    """What this software gets from this accelerator, hour after hour."""

    bf16_flop_per_s: Array
    flop_per_s: Array  # at the plan's precision
    grouped_flop_per_s: Array  # of several experts in one matmul
    attention_flop_per_s: Array
    bytes_per_s: Array
    tuning: Array  # of this port and release, over the profile's own


def rates(settings: Settings, gpu: Accelerator, software: Software) -> Rates:
    """Sustained rates. Experts are never slower than in BF16, and no tuning beats the hardware."""
    bf16 = matmul_flop_per_s(gpu, 2.0) * gpu.sustained_share
    low_precision = (
        matmul_flop_per_s(gpu, settings.element_bytes)
        * gpu.sustained_share
        * gpu.low_precision_sustained_ratio
    )
    grouped = np.maximum(low_precision * gpu.low_precision_expert_ratio, bf16)
    tuning = gpu.port_maturity * np.exp(software.yearly_gain * settings.release_years)
    return Rates(
        bf16_flop_per_s=bf16 * software.gemm_efficiency,
        flop_per_s=np.where(settings.element_bytes < 2, low_precision, bf16) * software.gemm_efficiency,
        grouped_flop_per_s=np.where(settings.element_bytes < 2, grouped, bf16) * software.gemm_efficiency,
        attention_flop_per_s=bf16 * np.minimum(software.attention_efficiency * tuning, 1),
        bytes_per_s=gpu.hbm_bytes_per_s * np.minimum(gpu.streaming_share * tuning, 1),
        tuning=tuning,
    )


def _traffic_s(settings: Settings, software: Software, rate: Rates, elements: Array) -> Array:
    """Moving a matmul's inputs and outputs, and casting the inputs. FP4 takes more scaling than FP8."""
    cast_bytes = (settings.element_bytes < 2) * software.cast_bytes / (2 * settings.element_bytes)
    return elements * (2 * software.gemm_traffic + cast_bytes) / rate.bytes_per_s


def _plain_s(job: Job, plan: Plan, settings: Settings, software: Software, rate: Rates, w: Weights) -> Array:
    """One pass over the projections and the plain MLP. Each matmul ends on a part-filled wave of tiles."""
    shape, tokens, width = job.shape, plan.tokens(job), mlp.plain_width(job.shape)
    heads_width = tf.layer_mean(shape, mixer.projected_width)
    matmuls: Array = 2 * np.where(width > 0, tf.sublayers(shape), tf.mixer_share(shape))
    edges = matmuls * shape.hidden + (heads_width + mlp.matrices(shape) * width) / plan.tp
    idle = software.gemm_tail * (edges + matmuls * tokens) / 3
    return 2 * (tokens * w.dense + idle) / rate.flop_per_s + _traffic_s(
        settings, software, rate, tokens * edges
    )


def _routed_tokens(job: Job, plan: Plan, software: Software) -> Array:
    """Token copies on the fullest rank. Many experts on a rank even out each other's load."""
    shape = job.shape
    spread = software.routing_spread * np.sqrt(plan.ep / np.maximum(shape.experts, 1))
    mean = plan.tokens(job) * shape.experts_per_token * plan.expert_tp / plan.tp
    return mlp.moe_share(shape) * mean * (1 + spread * expected_maximum(plan.ep))


def _experts_s(
    job: Job, plan: Plan, settings: Settings, gpu: Accelerator, software: Software, rate: Rates, routed: Array
) -> Array:
    """One pass. Several experts on a rank need a grouped matmul; each is padded, and has its own tail."""
    shape, sparse = job.shape, mlp.moe_share(job.shape)
    width, local = shape.expert_ffn_hidden / plan.expert_tp, np.maximum(shape.experts / plan.ep, 1)
    rows = routed + sparse * local * software.expert_padding
    slowdown = 1 + (1 / software.expert_efficiency - 1) * np.log(local) / np.log(GROUPED_EXPERTS)
    edges = 2 * mlp.routed_width(shape) + mlp.matrices(shape) * width
    idle = software.gemm_tail * (sparse * local * edges + 2 * routed) / 3
    flop_per_s = np.where(local > 1, rate.grouped_flop_per_s, rate.flop_per_s) * gpu.expert_port_maturity
    arithmetic_s: Array = 2 * (rows * mlp.expert_parameters(shape, width) * slowdown + idle) / flop_per_s
    return arithmetic_s + _traffic_s(settings, software, rate, routed * edges)


def _attention_s(
    one: Mixer, job: Job, plan: Plan, settings: Settings, gpu: Accelerator, software: Software, rate: Rates
) -> Array:
    """Unfused attention computes the masked half too, and keeps the scores in memory."""
    fused, width = settings.flash_attention, mixer.prefill_dim(one)
    keys = np.minimum(mixer.mean_keys(one.reach, job.seq_len) + software.edge_keys * plan.cp, job.seq_len)
    scores = plan.tokens(job) * np.where(fused, keys, job.seq_len) * mixer.tiled_heads(one, plan.tp)
    if one.selects:  # it has no softmax, and learns only from the few keys that it chose
        ranking_s = plan.tokens(job) * keys * mixer.RANKED_BYTES / rate.bytes_per_s
        return (1 + plan.recomputed(job)) * (scores * 2 * width / rate.attention_flop_per_s + ranking_s)
    vector_ops = software.softmax_ops + software.attention_vector_ops * width
    softmax_s = np.where(fused, vector_ops / gpu.softmax_op_per_s, software.score_bytes / rate.bytes_per_s)
    # A fused backward pass rebuilds the scores itself; an unfused one rebuilds them under any recompute.
    passes = np.where(fused, 3.5, 3 + (plan.recompute == SELECTIVE)) + plan.recomputed(job)
    gain = np.where(settings.fp8_attention & fused & (gpu.fp8_flop_per_s > 0), software.fp8_attention_gain, 1)
    return passes * scores * (2 * width / (gain * rate.attention_flop_per_s) + softmax_s)


def _scan_s(one: Mixer, job: Job, plan: Plan, software: Software, rate: Rates) -> Array:
    """A recurrence in chunks. Its backward pass rebuilds the chunks' states."""
    moved_bytes = mixer.scan_bytes(one.scan, software.scan_passes)
    token_s = one.scan.flops / rate.attention_flop_per_s + moved_bytes / rate.bytes_per_s
    return (3.5 + plan.recomputed(job)) * plan.tokens(job) / plan.tp * token_s


def _moved_bytes(job: Job, plan: Plan, settings: Settings, software: Software, routed: Array) -> Array:
    """By norms, residuals, the activation function, routing and adapters, forward and backward."""
    shape, tokens = job.shape, plan.tokens(job)
    stream = tf.stream_width(shape) * tf.sublayers(shape) / 2
    residual = tokens * stream / np.where(settings.sequence_parallel, plan.tp, 1)
    inner = tokens * mlp.plain_width(shape) / plan.tp + routed * shape.expert_ffn_hidden / plan.expert_tp
    adapted = (
        tokens * adapter_parameters(job) / (np.maximum(job.lora_rank, 1) * plan.tp)
        if some(job.lora_rank)
        else 0.0
    )
    return 2 * (
        software.elementwise_passes * residual
        + software.activation_passes * inner * (3 * mlp.matrices(shape) - 1)
        + software.routing_passes * routed * mlp.routed_width(shape)
        + software.adapter_passes * adapted
    )


def _weight_bytes(job: Job, plan: Plan, settings: Settings, gpu: Accelerator, software: Software) -> Array:
    """Moved for each weight and micro-batch, however few its tokens: reading it, and summing its gradient.

    A frozen FP8 weight is kept in one layout only, and some matmul units need the other going backward.
    """
    transposed = (
        (job.lora_rank > 0) * (settings.narrow_lora & (settings.element_bytes < 2)) * gpu.transpose_bytes
    )
    summed = (job.lora_rank == 0) * 2 * settings.grad_bytes
    return (
        software.weight_traffic * (4 + summed) + transposed + (plan.zero_stage >= 3) * software.gather_bytes
    )


def _launch_s(job: Job, plan: Plan, settings: Settings, software: Software) -> Array:
    shape = job.shape
    experts_s = (
        software.moe_launch_s + (software.sort_launch_s + software.expert_launch_s / plan.ep) * shape.experts
    )
    casts = np.where(settings.element_bytes < 2, software.low_precision_launches, 1)
    return casts * (software.layer_launch_s * tf.sublayers(shape) / 2 + mlp.moe_share(shape) * experts_s)


def _head_s(job: Job, plan: Plan, software: Software, rate: Rates, passes: Array) -> Array:
    """The head stays in BF16."""
    logits = plan.tokens(job) * job.shape.vocab / plan.tp
    return logits * (
        passes * 2 * job.shape.hidden / rate.bf16_flop_per_s + software.logit_bytes / rate.bytes_per_s
    )


def kernels(
    job: Job, plan: Plan, settings: Settings, gpu: Accelerator, software: Software, w: Weights
) -> Kernels:
    """Kernel times of a mean layer. Selective recompute: Korthikanti et al. (2022), arXiv:2205.05198."""
    rate, routed = rates(settings, gpu, software), _routed_tokens(job, plan, software)
    full, selective = plan.recomputed(job), plan.recompute == SELECTIVE
    # Frozen weights need the gradient of their input, but none of their own.
    passes = np.where(job.lora_rank > 0, 2, 3)
    matmul_passes = passes + full + selective * settings.selective_matmuls
    expert_passes = passes + full + selective * (settings.selective_matmuls > 0)  # no grouped matmul is kept
    stretch = 1 + (full + selective * software.selective_elementwise) / 3
    expanding = tf.layer_mean(job.shape, lambda one: one.expanding_parameters)
    rebuilt_s = selective * 2 * plan.tokens(job) * expanding / (plan.tp * rate.flop_per_s)
    weight_s = _weight_bytes(job, plan, settings, gpu, software) / rate.bytes_per_s
    expanding_s = job.quantized * (passes + full) * DEQUANTIZED_BYTES / rate.bytes_per_s
    moved_s = _moved_bytes(job, plan, settings, software, routed) / rate.bytes_per_s
    mixing_s = [
        _scan_s(one, job, plan, software, rate)
        if some(one.scan.width)
        else _attention_s(one, job, plan, settings, gpu, software, rate)
        for one in tf.mixers(job.shape)
    ]
    mean = Kernels(
        matmul_s=matmul_passes * _plain_s(job, plan, settings, software, rate, w) + rebuilt_s,
        expert_s=expert_passes * _experts_s(job, plan, settings, gpu, software, rate, routed),
        attention_s=tf.mean_of(job.shape, mixing_s),
        elementwise_s=stretch * (moved_s + mlp.moe_share(job.shape) * software.moe_sync_s)
        + (w.dense + w.expert) * (weight_s + expanding_s),
        launch_s=stretch * _launch_s(job, plan, settings, software) / rate.tuning,
        head_s=_head_s(job, plan, software, rate, passes) + settings.loss_chunks * w.embedding * weight_s,
        uneven_s=0.0,
    )
    if some(job.mtp_layers):  # each has a layer, a projection of two hidden states to one, and the head again
        joining_s = passes * 4 * plan.tokens(job) * job.shape.hidden**2 / (plan.tp * rate.flop_per_s)
        mean = mean._replace(head_s=mean.head_s + job.mtp_layers * (mean.head_s + mean.layer_s + joining_s))
    if len(mixing_s) == 1 and not some(job.shape.no_mlp_layers):
        return mean
    weight_pass_s = matmul_passes * 2 * plan.tokens(job) / rate.flop_per_s
    kinds_s = [
        time_s + mixer.parameters(one, plan.tp) * weight_pass_s
        for one, time_s in zip(tf.mixers(job.shape), mixing_s, strict=True)
    ]
    stage_layers = pipeline.most_layers(job.shape.layers, plan.pp)
    return mean._replace(uneven_s=tf.uneven(job.shape, stage_layers, kinds_s, mean.layer_s))
