"""One forward pass of a replica, over decoding sequences and prefill chunks. Uncited forms are our own."""

from typing import NamedTuple

import numpy as np

from explorer.model import transformer as tf
from explorer.model.arrays import TINY, Array, Flags, choose, expected_maximum, some
from explorer.model.blocks import mixer, mlp
from explorer.model.blocks.mixer import Mixer
from explorer.model.network.collectives import all_gather_s, all_reduce_s, all_to_all_s, place, send_s
from explorer.model.network.rates import Network
from explorer.model.precision import matmul_flop_per_s, peak_flop_per_s
from explorer.model.serving import memory as held
from explorer.model.serving.memory import BF16_BYTES, drafts
from explorer.model.serving.records import Plan, Stack

SERVER_RANKS = 8  # the most that engines fuse an all-reduce for, and those at which `exchange_us` holds


class Span(NamedTuple):
    """Where in their sequences the tokens of prompts lie."""

    tokens: Array = 1.0
    prefix_tokens: Array = 0.0
    hit_rate: Array = 0.0  # the share of prompts that start after the prefix


class Batch(NamedTuple):
    """All that a replica works on at once."""

    sequences: Array = 0.0  # that are decoding
    context: Array = 0.0  # their mean length
    chunks: Array = 0.0  # of prompts
    chunk_tokens: Array = 0.0
    span: Span = Span()
    ragged: Array = 0.0  # 1 if chunks arrive at random, 0 if they are dealt out evenly
    pipelined: Flags = True  # whether it is cut into a micro-batch for each stage


class Step(NamedTuple):
    """Seconds until every sequence has its next token."""

    matmul: Array  # projections, the plain MLP, the head and element-wise work
    experts: Array
    attention: Array
    tp: Array
    ep: Array
    pp: Array
    overhead: Array

    @property
    def total(self) -> Array:
        return self.matmul + self.experts + self.attention + self.tp + self.ep + self.pp + self.overhead


class _Tokens(NamedTuple):
    """The fullest micro-batch, and in it the fullest attention group."""

    stage: Array
    stage_prompt: Array
    group: Array
    group_sequences: Array
    group_chunks: Array


def tokens_per_step(stack: Stack) -> Array:
    """Mean tokens from a step, if drafts are accepted independently, and only after those before them.

    Leviathan et al. (2023), arXiv:2211.17192, equation 1.
    """
    accepted, given = stack.engine.draft_acceptance, stack.settings.accept_len
    return np.where(given > 0, given, (1 - accepted ** (drafts(stack) + 1)) / (1 - accepted))


def distinct_hit(bins: Array, chance: Array, tries: Array) -> Array:
    """Bins that are hit, where each try hits each bin with this chance."""
    return bins * (1 - (1 - chance) ** tries)


def _fullest(count: Array, lanes: Array, ragged: Array = 0.0) -> Array:
    """Lanes move in lockstep, so the fullest one sets the pace."""
    return np.maximum((count + ragged * (lanes - 1)) / lanes, np.minimum(count, 1))


def _tokens(stack: Stack, plan: Plan, batch: Batch) -> _Tokens:
    micro_batches = np.where(batch.pipelined, plan.pp, 1)
    lanes, queries = micro_batches * plan.attention_dp, 1 + drafts(stack)
    stage_prompt = _fullest(batch.chunks, micro_batches, batch.ragged) * batch.chunk_tokens
    sequences, chunks = _fullest(batch.sequences, lanes), _fullest(batch.chunks, lanes, batch.ragged)
    return _Tokens(
        stage=_fullest(batch.sequences, micro_batches) * queries + stage_prompt,
        stage_prompt=stage_prompt,
        group=sequences * queries + chunks * batch.chunk_tokens,
        group_sequences=sequences,
        group_chunks=chunks,
    )


def _roofline_s(stack: Stack, arithmetic_s: Array, traffic_s: Array) -> Array:
    """The roofline of Williams et al. (2009), doi:10.1145/1498765.1498785, with imperfect overlap."""
    return np.maximum(arithmetic_s, traffic_s) + stack.engine.serial_share * np.minimum(
        arithmetic_s, traffic_s
    )


def _matmul_s(stack: Stack, element_bytes: Array, *, products: Array, weights: Array) -> Array:
    """`products` multiplications, which read `weights` different weights."""
    gpu, engine = stack.gpu, stack.engine
    integer = stack.settings.integer & (element_bytes == stack.settings.weight_bytes)
    # INT4 is only stored so, and dequantized for the arithmetic.
    operand_bytes = np.where(integer & (element_bytes < 1), BF16_BYTES, element_bytes)
    flop_per_s = matmul_flop_per_s(gpu, operand_bytes, integer) * engine.gemm_efficiency
    dequantized = (element_bytes < operand_bytes) | (peak_flop_per_s(gpu, element_bytes, integer) == 0)
    flop_per_s = flop_per_s * np.where(
        dequantized, engine.dequantize_efficiency, np.where(element_bytes < 1, engine.fp4_efficiency, 1)
    )
    s_per_weight = held.weight_bytes(stack, element_bytes) / (gpu.hbm_bytes_per_s * engine.weight_efficiency)
    # The FP8 checkpoints of mixtures of experts have a scale for each block, which not all units can apply.
    scaled = (element_bytes == 1) & (stack.settings.weight_bytes == 1) & (stack.shape.experts > 0)
    speed = np.where(scaled, stack.port.block_fp8_speed, 1)
    return _roofline_s(stack, products * (2 / (flop_per_s * speed)), weights * (s_per_weight / speed))


def _plain_s(stack: Stack, plan: Plan, tokens: Array) -> Array:
    """One layer's projections, plain MLP and element-wise work."""
    shape = stack.shape
    attention, plain = tf.mixer_parameters(shape, plan.tp), mlp.plain_parameters(shape) / plan.tp
    moved = stack.engine.elementwise_passes * tf.stream_width(shape) * tf.sublayers(shape) / 2
    moved = moved + (2 * mlp.matrices(shape) - 1) * mlp.plain_width(shape) / plan.tp
    return (
        _matmul_s(stack, stack.settings.attention_bytes, products=tokens * attention, weights=attention)
        + _matmul_s(stack, stack.settings.weight_bytes, products=tokens * plain, weights=plain)
        + tokens * moved * (BF16_BYTES / stack.gpu.hbm_bytes_per_s)
    )


def _imbalance(stack: Stack, plan: Plan, tokens: Array) -> Array:
    """The busiest expert rank's load over the mean: chance, which fades as tokens grow, and lasting skew."""
    mean = np.maximum(tokens * stack.shape.experts_per_token / plan.ep, TINY)
    spread = np.sqrt((1 - 1 / plan.ep) / mean + stack.engine.routing_skew**2)
    return np.minimum(1 + expected_maximum(plan.ep) * spread, plan.ep)


def _experts_s(stack: Stack, plan: Plan, tokens: Array) -> Array:
    """One sparse layer, on the busiest rank. Only the experts that some token visits are read."""
    shape, engine = stack.shape, stack.engine
    load = tokens * _imbalance(stack, plan, tokens)
    routed = load * shape.experts_per_token / plan.ep
    # Tokens of one batch favour the same experts, so they count for fewer independent ones.
    independent = 1 + (load - 1) * (engine.routing_diversity + (1 - engine.routing_diversity) / tokens)
    chance = shape.experts_per_token / np.maximum(shape.experts, 1)
    touched = distinct_hit(held.local_experts(shape, plan), chance, independent)
    width = shape.expert_ffn_hidden / plan.expert_tp
    expert = mlp.expert_parameters(shape, width)
    # Each expert's rows are padded to whole tiles, and a thin matrix uses the units poorly.
    rows = routed + touched * (engine.expert_padding_tokens * stack.port.tile_ratio)
    products = rows * mlp.expert_parameters(shape, width + engine.expert_half_width * stack.port.tile_ratio)
    routing_s = routed * (
        engine.routing_passes * mlp.routed_width(shape) * BF16_BYTES / stack.gpu.hbm_bytes_per_s
    )
    return (
        _matmul_s(stack, stack.settings.weight_bytes, products=products, weights=touched * expert) + routing_s
    )


def _prompt_keys(one: Mixer, span: Span) -> Array:
    """That a new token of a prompt attends to, a cached prefix's included."""
    keys = mixer.mean_keys(one.reach, span.tokens)
    if not some(cached := span.hit_rate * span.prefix_tokens):
        return keys
    spared = cached * mixer.mean_keys(one.reach, np.maximum(span.prefix_tokens, 1))
    return (span.tokens * keys - spared) / (span.tokens - cached)


def _attention_s(stack: Stack, plan: Plan, one: Mixer, batch: Batch) -> tuple[Array, Array]:
    """One layer's time for a decoding sequence, and for a token of a prompt."""
    gpu, engine = stack.gpu, stack.engine
    fp8 = ((stack.settings.kv_bytes < 2) | one.fp8) & (gpu.fp8_flop_per_s > 0)
    flop_per_s = matmul_flop_per_s(gpu, BF16_BYTES) * engine.attention_efficiency
    flop_per_s = flop_per_s * np.where(fp8, engine.fp8_attention_gain, 1)
    heads, keys = mixer.tiled_heads(one, plan.tp), mixer.read_keys(one.reach, batch.context)
    sequence_s = _roofline_s(
        stack,
        keys * (heads * (1 + drafts(stack)) * 2 * one.decode_dim / flop_per_s),
        keys * (held.entry_bytes(stack, one, plan.tp) / (gpu.hbm_bytes_per_s * engine.kv_efficiency)),
    )
    softmax_s: Array = engine.softmax_ops / gpu.softmax_op_per_s
    ranking_s: Array = 0.0
    if one.selects:
        softmax_s, ranking_s = 0.0, mixer.RANKED_BYTES / (gpu.hbm_bytes_per_s * engine.kv_efficiency)
        sequence_s = sequence_s + (1 + drafts(stack)) * keys * ranking_s
    speed = np.where(mixer.chooses(one) | one.selects, engine.sparse_efficiency, 1)
    if not some(batch.chunks):
        return sequence_s / speed, 0.0
    key_s = heads * (2 * mixer.prefill_dim(one) / flop_per_s + softmax_s) + ranking_s
    return sequence_s / speed, _prompt_keys(one, batch.span) * (key_s / speed)


def _scan_s(stack: Stack, plan: Plan, one: Mixer) -> tuple[Array, Array]:
    """The same for a recurrence. A step reads the state, and writes one for each token that it tries."""
    gpu, engine = stack.gpu, stack.engine
    bytes_per_s = gpu.hbm_bytes_per_s * engine.kv_efficiency
    arithmetic_s = one.scan.flops / (matmul_flop_per_s(gpu, BF16_BYTES) * engine.attention_efficiency)
    token_s = arithmetic_s + mixer.scan_bytes(one.scan, engine.scan_passes) / bytes_per_s
    return (2 + drafts(stack)) * one.scan.state_bytes / (plan.tp * bytes_per_s), token_s / plan.tp


def _mixing_s(stack: Stack, plan: Plan, batch: Batch, tokens: _Tokens) -> list[Array]:
    """One layer of each kind of mixer, without its projections."""
    kinds = (
        _scan_s(stack, plan, one) if some(one.scan.width) else _attention_s(stack, plan, one, batch)
        for one in tf.mixers(stack.shape)
    )
    speed = _tuning(stack) * stack.port.attention_speed
    sequences = tokens.group_sequences / speed
    prompt_tokens = tokens.group_chunks * batch.chunk_tokens / speed
    return [sequences * sequence_s + prompt_tokens * token_s for sequence_s, token_s in kinds]


def _engine_network(stack: Stack, own: Flags = True) -> Network:
    """Engines bring their `own` collectives for small messages, launched from a CUDA graph."""
    net, share = stack.net, np.where(own, stack.engine.collective_latency, 1)
    library = net.library._replace(launch_s=net.library.launch_s * share)
    return net._replace(library=library, up_step_s=net.up_step_s * share)


def _tp_s(stack: Stack, plan: Plan, tokens: _Tokens) -> Array:
    """A mean layer's all-reduces. Each one that leaves a domain also waits for the NICs' own signalling."""
    shape, group = stack.shape, place(plan.tp, 1.0, stack.domain)
    size_bytes = tokens.group * shape.hidden * BF16_BYTES
    crossing_s = (group.domains > 1) * stack.engine.crossing_s
    fused_s = all_reduce_s(_engine_network(stack, plan.tp <= SERVER_RANKS), group, size_bytes) + crossing_s
    if not some(dealt := mlp.moe_share(shape) * (plan.attention_dp > 1) * (plan.tp > 1)):
        return tf.sublayers(shape) * fused_s
    # Around an exchange, the ranks deal out their tokens and gather them again, by the library's collectives.
    dealing_s = 2 * (all_gather_s(stack.net, group, size_bytes) + crossing_s)
    return np.maximum(tf.sublayers(shape) - 2 * dealt, 0) * fused_s + dealt * dealing_s


def _wire_s(stack: Stack, plan: Plan, tokens: _Tokens) -> Array:
    """A dispatch and a combine, at the busiest rank. A token goes once to each rank with an expert of its."""
    shape, settings, group = stack.shape, stack.settings, place(plan.stage_gpus, 1.0, stack.domain)
    copies = plan.expert_tp * mlp.parts_reached(shape, plan.ep)
    # Tokens are sent in the format of the experts' arithmetic, and come back in 16 bits.
    native = peak_flop_per_s(stack.gpu, settings.weight_bytes, settings.integer) > 0
    native = native & np.logical_not(settings.integer & (settings.weight_bytes < 1))
    element_bytes = (np.where(native, settings.weight_bytes, BF16_BYTES) + BF16_BYTES) / 2
    sent = tokens.group / plan.tp * copies * _imbalance(stack, plan, tokens.stage)
    # Prompt tokens cross the fabric in bulk, and once for each domain; decoding cannot wait for that.
    merged = np.minimum(mlp.parts_reached(shape, group.domains) / copies, 1)
    bulk_share, net = tokens.stage_prompt / tokens.stage, _engine_network(stack)
    net = net._replace(
        up_bytes_per_s=net.up_bytes_per_s * stack.port.exchange_efficiency,
        out_bytes_per_s=net.out_bytes_per_s * (1 - (1 - bulk_share) * (1 - stack.engine.crossing_efficiency)),
    )
    size_bytes = sent * (mlp.routed_width(shape) * element_bytes)
    return 2 * all_to_all_s(net, group, size_bytes, 1 - (1 - merged) * bulk_share)


def _ep_s(stack: Stack, plan: Plan, tokens: _Tokens, busy_s: Array, overhead_s: Array) -> Array:
    """A step's exposed exchanges, beside `busy_s` of kernels."""
    exchanges = (stack.shape.layers + drafts(stack)) * mlp.moe_share(stack.shape) * (plan.attention_dp > 1)
    wire_s, across = exchanges * _wire_s(stack, plan, tokens), plan.stage_gpus > stack.domain
    waiting_s = stack.port.exchange_s / stack.port.maturity * np.log(plan.stage_gpus) / np.log(SERVER_RANKS)
    fixed_s: Array = 2 * exchanges * (waiting_s + across * stack.engine.crossing_s)
    if not some(across):  # inside a domain, the GPU itself moves the data
        return wire_s + fixed_s
    # NICs can move one half of a batch while the GPU works on the other. Each half reads the weights and
    # launches the kernels, so a small batch is left whole.
    weights_per_s = stack.gpu.hbm_bytes_per_s * stack.engine.weight_efficiency
    again_s = plan.pp * held.held_weights(stack, plan) / weights_per_s + overhead_s
    hidden_s = across * stack.engine.ep_overlap_share * np.minimum(wire_s, busy_s + again_s)
    return wire_s + fixed_s - np.maximum(hidden_s - again_s, 0)


def _tuning(stack: Stack) -> Array:
    """Plain matmuls come from the vendor's library, whose rate is measured; attention and experts do not."""
    return stack.port.maturity * np.where(stack.settings.ported, stack.engine.ported_efficiency, 1)


def _overhead_s(stack: Stack, batch: Batch, tokens: _Tokens, layers: Array) -> Array:
    shape, engine, port = stack.shape, stack.engine, stack.port

    def mixer_s(one: Mixer) -> Array:
        """Latent attention, a recurrence and an indexer each add a few small kernels to a layer."""
        latent = one.latent_width + one.scan.width > 0
        return latent * engine.latent_layer_s + one.selects * engine.indexer_layer_s

    special_s = mlp.moe_share(shape) * engine.moe_layer_s + tf.layer_mean(shape, mixer_s)
    usual = tf.sublayers(shape) / 2
    launches_s = usual * engine.prefill_layer_s + mlp.moe_share(shape) * engine.prefill_moe_layer_s
    layer_s = usual * engine.layer_s + special_s * port.fixed_ratio / _tuning(stack)
    layer_s = layer_s + (batch.chunks > 0) * launches_s
    host_s = engine.step_s + drafts(stack) * engine.draft_s * port.draft_ratio
    return host_s + engine.sequence_s * tokens.group_sequences + layers * layer_s


def step(stack: Stack, plan: Plan, batch: Batch) -> Step:
    """Seconds of one step, by cause. The batch must not be empty."""
    shape, tokens, sparse = stack.shape, _tokens(stack, plan, batch), mlp.moe_share(stack.shape)
    # Each draft passes one more layer and the head.
    layers, head = shape.layers + drafts(stack), tf.embedding_parameters(shape) / plan.tp
    logits = tokens.group_sequences + tokens.group_chunks
    head_s = (1 + drafts(stack)) * _matmul_s(stack, BF16_BYTES, products=logits * head, weights=head)
    matmul_s = layers * _plain_s(stack, plan, tokens.group) + head_s
    speed = _tuning(stack) * stack.port.expert_speed
    experts_s = layers * sparse / speed * _experts_s(stack, plan, tokens.stage) if some(sparse) else 0.0
    mixing_s = _mixing_s(stack, plan, batch, tokens)
    attention_s, overhead_s = layers * tf.mean_of(shape, mixing_s), _overhead_s(stack, batch, tokens, layers)
    busy_s = matmul_s + experts_s + attention_s
    ep_s = _ep_s(stack, plan, tokens, busy_s, overhead_s) if some(plan.attention_dp > 1) else 0.0
    flat = Step(matmul_s, experts_s, attention_s, layers * _tp_s(stack, plan, tokens), ep_s, 0.0, overhead_s)
    pp_s = choose(plan.pp > 1, lambda: _pipeline_s(stack, plan, flat, tokens, mixing_s), lambda: 0.0)
    return flat._replace(pp=pp_s)


def _pipeline_s(stack: Stack, plan: Plan, flat: Step, tokens: _Tokens, mixing_s: list[Array]) -> Array:
    """Sends between stages, and waiting for the longest stage."""
    stages = place(plan.pp, plan.stage_gpus, stack.domain)
    shape, layers = stack.shape, held.stage_layers(stack.shape, plan)
    layer_s = flat.total / shape.layers
    slowest_s = layers * layer_s
    if len(mixing_s) > 1:
        slowest_s = slowest_s + tf.uneven(shape, layers, mixing_s, layer_s)
    waiting_s = plan.pp * slowest_s / stack.engine.pipeline_efficiency - flat.total
    hidden_bytes = tokens.group * tf.stream_width(shape) * BF16_BYTES
    return waiting_s + (plan.pp - 1) * send_s(stack.net, stages, hidden_bytes / plan.tp)
