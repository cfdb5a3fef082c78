"""What one GPU of a replica holds: weights, buffers and the KV cache. Uncited forms are our own."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from explorer.model import transformer as tf
from explorer.model.arrays import LOGISTIC_SCALE, Array, count_up, some
from explorer.model.blocks import mixer, mlp
from explorer.model.blocks.mixer import Mixer
from explorer.model.precision import stored_bytes
from explorer.model.serving.records import Plan, Stack, Traffic

BF16_BYTES = 2.0  # the embedding, the head, routers and activations
INT4_SCALE_BYTES = 2.5 / 128  # a 16-bit scale and a zero point for each group of 128 weights
EXPANDED_KEYS = 65_536  # latent entries that vLLM turns back into keys and values at once, for a prompt


class Memory(NamedTuple):
    """Bytes on the fullest GPU."""

    weights: Array
    working: Array
    kv_room: Array  # negative where the rest does not fit


def stage_layers(shape: tf.Shape, plan: Plan) -> Array:
    """Layers on the fullest pipeline stage."""
    return count_up(shape.layers / plan.pp)


def local_experts(shape: tf.Shape, plan: Plan) -> Array:
    """Experts on one rank. Where `ep` does not divide them, the free places hold copies."""
    return count_up(shape.experts / plan.ep)


def drafts(stack: Stack) -> Array:
    """Tokens that speculative decoding drafts in a step; 0 without it."""
    return stack.settings.speculative * stack.engine.draft_tokens


def weight_bytes(stack: Stack, element_bytes: Array) -> Array:
    """One weight in a checkpoint, with its share of the scales."""
    grouped = stack.settings.integer & (element_bytes < 1)
    return np.where(grouped, element_bytes + INT4_SCALE_BYTES, stored_bytes(element_bytes))


def entry_bytes(stack: Stack, one: Mixer, tp: Array) -> Array:
    """One entry of one layer's KV cache, on one rank."""
    return mixer.cache_width(one, tp) * np.where(one.fp8, 1, stored_bytes(stack.settings.kv_bytes))


def kv_bytes(stack: Stack, plan: Plan, context: Array, states: Array = 1.0) -> Array:
    """One sequence's KV cache on the fullest of its GPUs, with so many copies of any recurrent state."""
    shape, layers = stack.shape, stage_layers(stack.shape, plan)
    return sum(
        tf.most_on_stage(shape, one.layers, layers)
        * (
            entry_bytes(stack, one, plan.tp) * mixer.kept_keys(one.reach, context)
            + states * one.scan.state_bytes / plan.tp
        )
        for one in tf.mixers(shape)
    )


def reusable_tokens(stack: Stack, prefix_tokens: Array) -> Array:
    """The part of a prefix that a cache can serve. A recurrent state is kept only at the end of a block.

    Engines page both in one pool, so a block is the tokens whose keys take as much room as a layer's state.
    """
    kinds = tf.mixers(stack.shape)
    if not some(state_bytes := sum(one.scan.state_bytes * (one.layers > 0) for one in kinds)):
        return prefix_tokens
    token_bytes = reduce(np.maximum, (entry_bytes(stack, one, 1.0) * (one.layers > 0) for one in kinds))
    block = np.where(token_bytes > 0, count_up(state_bytes / np.maximum(token_bytes, 1)), 1)
    return prefix_tokens - prefix_tokens % np.maximum(block, 1)


def held_weights(stack: Stack, plan: Plan) -> Array:
    """Bytes on the fullest GPU. Speculative decoding adds one layer's."""
    shape, layers = stack.shape, stage_layers(stack.shape, plan)
    element_bytes = weight_bytes(stack, stack.settings.weight_bytes)
    layer_bytes = (
        tf.mixer_parameters(shape, plan.tp) * weight_bytes(stack, stack.settings.attention_bytes)
        + mlp.plain_parameters(shape) / plan.tp * element_bytes
        + tf.unsplit_parameters(shape) * BF16_BYTES
    )
    expert_width = local_experts(shape, plan) * shape.expert_ffn_hidden / plan.expert_tp
    sparse_layers = tf.most_on_stage(shape, mlp.moe_layers(shape), layers) + stack.settings.speculative
    tables = np.where(shape.tied_embeddings | (plan.pp > 1), 1, 2)
    weights = (layers + stack.settings.speculative) * layer_bytes
    weights = weights + sparse_layers * mlp.expert_parameters(shape, expert_width) * element_bytes
    return weights + tables * BF16_BYTES * tf.embedding_parameters(shape) / plan.tp


def _working(stack: Stack, plan: Plan) -> Array:
    """What the engine finds in use, beyond the weights, at the peak of its largest step."""
    shape, engine = stack.shape, stack.engine
    chunk_bytes = engine.chunk_tokens * BF16_BYTES
    widest = np.where(mlp.moe_share(shape) < 1, shape.ffn_hidden, shape.shared_expert_ffn_hidden)
    forward = chunk_bytes * (engine.hidden_buffers * shape.hidden + mlp.matrices(shape) * widest / plan.tp)
    expanded = (shape.kv_lora_rank > 0) * shape.heads / plan.tp * (shape.head_dim + shape.v_head_dim)
    forward = forward + EXPANDED_KEYS * expanded * BF16_BYTES
    sampling = chunk_bytes * shape.hidden + engine.sampler_bytes * shape.vocab
    # The experts' kernels keep two workspaces, each with a row for every copy of every token.
    inner, outer = shape.expert_ffn_hidden / plan.expert_tp, mlp.routed_width(shape)
    copies = np.minimum(engine.chunk_tokens * plan.attention_dp, engine.expert_chunk_tokens)
    copies = copies * shape.experts_per_token
    workspaces = copies * BF16_BYTES * (np.maximum(inner, outer) + np.maximum(2 * inner, outer))
    fixed: Array = engine.context_bytes + (plan.stage_gpus > 1) * engine.peer_buffers_bytes
    peak: Array = np.maximum(forward, sampling) + workspaces
    return peak + fixed


def budget_bytes(stack: Stack) -> Array:
    """The engine's share of the HBM."""
    return stack.engine.gpu_memory_utilization * stack.hbm_bytes


def memory(stack: Stack, plan: Plan) -> Memory:
    """By vLLM's rule at start-up: the KV cache gets what the weights and a trial step leave of the budget."""
    weights, working = held_weights(stack, plan), _working(stack, plan)
    return Memory(weights, working, stack.engine.kv_share * (budget_bytes(stack) - weights - working))


def request_bytes(stack: Stack, plan: Plan, traffic: Traffic) -> Array:
    """What the engine sets aside for a running request, on each GPU of its attention group.

    A recurrent state cannot be rolled back, so each draft has one of its own.
    """
    reserved = traffic.input_tokens + stack.engine.reserved_output_share * traffic.output_tokens
    return kv_bytes(stack, plan, reserved, 1 + drafts(stack))


def excess_bytes(stack: Stack, plan: Plan, traffic: Traffic) -> Array:
    """Memory that a GPU lacks for the weights and one request at its full length; at most 0 if they fit."""
    longest = kv_bytes(stack, plan, traffic.input_tokens + traffic.output_tokens, 1 + drafts(stack))
    return (longest - memory(stack, plan).kv_room) / stack.engine.kv_share


def chance_of_fitting(stack: Stack, plan: Plan, traffic: Traffic) -> Array:
    """That the engine starts. The weights are known; what it reserves moves with its release and settings."""
    spread = np.maximum(stack.engine.reserve_spread * _working(stack, plan), 1)
    overrun: Array = np.tanh(LOGISTIC_SCALE / 2 * excess_bytes(stack, plan, traffic) / spread)
    return (1 - overrun) / 2


def kv_capacity_tokens(stack: Stack, plan: Plan) -> Array:
    """Of one replica. As in vLLM's log, sliding layers count as full ones. NaN for a model with no keys."""
    token_bytes = kv_bytes(stack, plan, 1.0, states=0.0)
    return plan.attention_dp * memory(stack, plan).kv_room / np.where(token_bytes > 0, token_bytes, np.nan)


def kv_capacity(stack: Stack, plan: Plan, traffic: Traffic) -> Array:
    """Requests whose KV cache one replica holds."""
    return plan.attention_dp * memory(stack, plan).kv_room / request_bytes(stack, plan, traffic)
