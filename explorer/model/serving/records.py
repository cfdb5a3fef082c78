"""What the serving model is given, in base units."""

from typing import NamedTuple

from explorer.model.arrays import Array, Flags
from explorer.model.hardware import Accelerator
from explorer.model.network.rates import Network
from explorer.model.transformer import Shape


class Engine(NamedTuple):
    """An entry of the catalogue's kind `engine`, which says what the fields mean."""

    gemm_efficiency: Array
    fp4_efficiency: Array
    dequantize_efficiency: Array
    expert_half_width: Array
    expert_padding_tokens: Array
    attention_efficiency: Array
    fp8_attention_gain: Array
    sparse_efficiency: Array
    ported_efficiency: Array
    weight_efficiency: Array
    kv_efficiency: Array
    serial_share: Array
    elementwise_passes: Array
    routing_passes: Array
    routing_diversity: Array
    routing_skew: Array
    layer_s: Array
    moe_layer_s: Array
    latent_layer_s: Array
    indexer_layer_s: Array
    draft_s: Array
    step_s: Array
    sequence_s: Array
    prefill_layer_s: Array
    prefill_moe_layer_s: Array
    request_s: Array
    collective_latency: Array
    crossing_s: Array
    crossing_efficiency: Array
    ep_overlap_share: Array
    gather_share: Array
    handoff_s: Array
    pipeline_efficiency: Array
    transfer_efficiency: Array
    gpu_memory_utilization: Array
    context_bytes: Array
    peer_buffers_bytes: Array
    sampler_bytes: Array
    expert_chunk_tokens: Array
    reserve_spread: Array
    kv_share: Array
    reserved_output_share: Array
    chunk_tokens: Array
    max_batch: Array
    draft_tokens: Array
    draft_acceptance: Array
    most_load: Array
    hidden_buffers: Array
    softmax_ops: Array
    scan_passes: Array


class Port(NamedTuple):
    """An entry of the catalogue's kind `port`: the engines' kernels on one family of GPUs."""

    maturity: Array
    yearly_gain: Array
    attention_speed: Array
    expert_speed: Array
    block_fp8_speed: Array
    tile_ratio: Array
    fixed_ratio: Array
    draft_ratio: Array
    exchange_s: Array
    exchange_efficiency: Array


class Settings(NamedTuple):
    """The user's choices, which are never solved."""

    weight_bytes: Array
    attention_bytes: Array  # of the weights in the mixers
    integer: Flags
    kv_bytes: Array
    speculative: Array
    accept_len: Array  # tokens from a step; 0 where they follow from the engine's `draft_acceptance`
    ported: Flags  # whether the engine's kernels were first written for another vendor's GPUs


class Stack(NamedTuple):
    """A model, on an engine, on a machine: all that a plan is weighed against."""

    shape: Shape
    settings: Settings
    engine: Engine
    gpu: Accelerator
    net: Network
    hbm_bytes: Array
    domain: Array
    port: Port


class Traffic(NamedTuple):
    """The mean request."""

    input_tokens: Array
    output_tokens: Array
    prefix_tokens: Array = 0.0  # of the input, those that can be reused
    working_set_tokens: Array = 0.0


class Plan(NamedTuple):
    """One replica. In a stage, attention runs on `attention_dp` groups of `tp` GPUs; experts, on them all."""

    tp: Array
    attention_dp: Array
    pp: Array
    ep: Array

    @property
    def stage_gpus(self) -> Array:
        return self.tp * self.attention_dp

    @property
    def expert_tp(self) -> Array:
        return self.stage_gpus / self.ep

    @property
    def gpus(self) -> Array:
        return self.stage_gpus * self.pp
