"""A training job, how it is split, and the software that runs it. Uncited forms are our own."""

from typing import NamedTuple

import numpy as np

from explorer.model.arrays import Array, Flags, some
from explorer.model.transformer import Shape

RECOMPUTE = ("none", "selective", "full")
OFFLOAD = ("none", "optimizer", "activations", "weights")
NO_RECOMPUTE, SELECTIVE, FULL = range(3)
NO_OFFLOAD, OPTIMIZER, ACTIVATIONS, WEIGHTS = range(4)
FP32_STATE_BYTES = 12.0  # Adam: a master copy and two moments


class Job(NamedTuple):
    shape: Shape
    seq_len: Array
    lora_rank: Array  # 0 trains every weight
    adapts_mlp: Flags = True
    quantized: Flags = False  # QLoRA: frozen weights in four bits, which are expanded for each matmul
    mtp_layers: Array = 0.0  # of a multi-token prediction head that is trained too


class Plan(NamedTuple):
    """What the solver chooses. Ranks are numbered tp, cp, dp, pp; the experts' expert_tp, ep, dp, pp."""

    tp: Array
    cp: Array
    pp: Array
    vpp: Array
    ep: Array
    expert_tp: Array
    dp: Array
    micro_batch: Array
    global_batch: Array
    zero_stage: Array
    recompute: Array  # an index into RECOMPUTE
    offload: Array  # an index into OFFLOAD
    recompute_layers: Array = np.nan  # of the model's, under FULL; NaN for all
    offload_layers: Array = np.nan  # the same under ACTIVATIONS

    @property
    def gpus(self) -> Array:
        return self.tp * self.cp * self.pp * self.dp

    @property
    def micro_batches(self) -> Array:
        return np.ceil(self.global_batch / (self.dp * self.micro_batch))

    @property
    def expert_dp(self) -> Array:
        return np.maximum(self.tp * self.cp * self.dp / (self.ep * self.expert_tp), 1)

    def tokens(self, job: Job) -> Array:
        """Of one micro-batch, on one context-parallel rank."""
        return self.micro_batch * job.seq_len / self.cp

    def recomputed(self, job: Job) -> Array:
        """Share of the layers whose forward pass runs twice."""
        return (self.recompute == FULL) * np.fmin(self.recompute_layers / job.shape.layers, 1)


class Settings(NamedTuple):
    """What the user or the software profile chooses."""

    element_bytes: Array  # of the matmuls' inputs
    grad_bytes: Array
    dualpipe: Flags
    sequence_parallel: Flags
    tp_overlap: Flags
    flash_attention: Flags
    selective_matmuls: Array
    kept_logit_bytes: Array
    overlaps_experts: Flags = False
    whole_gradients_fp32: Flags = False
    narrow_lora: Flags = False
    state_bytes: Array = FP32_STATE_BYTES  # the optimizer's, for a weight
    shard_gpus: Array = np.inf
    loss_chunks: Array = 1.0
    fp8_attention: Flags = False
    fp8_dispatch: Flags = False
    release_years: Array = 0.0  # by which the software is newer than its profile


class Software(NamedTuple):
    """A software profile's constants; the catalogue says what each means."""

    gemm_efficiency: Array
    gemm_traffic: Array
    gemm_tail: Array
    weight_traffic: Array
    gather_bytes: Array
    cast_bytes: Array
    attention_efficiency: Array
    softmax_ops: Array
    attention_vector_ops: Array
    score_bytes: Array
    elementwise_passes: Array
    activation_passes: Array
    logit_bytes: Array
    expert_efficiency: Array
    expert_padding: Array
    routing_passes: Array
    routing_spread: Array
    dispatch_efficiency: Array
    local_dispatch_efficiency: Array
    dispatch_merging: Array
    layer_launch_s: Array
    moe_launch_s: Array
    expert_launch_s: Array
    low_precision_launches: Array
    moe_sync_s: Array
    handover_s: Array
    tp_overlap_share: Array
    tp_backward_share: Array
    cp_overlap_share: Array
    ep_overlap_share: Array
    pp_overlap_share: Array
    dp_overlap_share: Array
    optimizer_bytes: Array
    step_overhead_s: Array
    jitter: Array
    sort_launch_s: Array
    adapter_passes: Array
    lora_overlap_share: Array
    unpaired_overlap_share: Array
    yearly_gain: Array
    cached_share: Array
    edge_keys: Array
    selective_elementwise: Array
    bucket_weights_per_rank: Array
    scan_passes: Array
    fp8_attention_gain: Array


def shard_ranks(plan: Plan, settings: Settings) -> tuple[Array, Array]:
    """Ranks over which ZeRO shards a dense tensor, and an expert. Beyond those there are replicas.

    Hybrid sharding: Zhao et al. (2023), arXiv:2304.11277.
    """
    ranks = plan.dp * plan.cp
    if not some(settings.shard_gpus < ranks):
        return ranks, plan.expert_dp
    dense = np.minimum(ranks, settings.shard_gpus)
    return dense, np.maximum(plan.expert_dp * dense / ranks, 1)


def domain_gpus_used(*, tp: Array, cp: Array, ep: Array, expert_tp: Array, domain: Array) -> Array:
    """GPUs of each domain that a plan uses: no tensor, context or expert group straddles two in part.

    So each group either divides the share of a domain that is used, or is made of whole such shares.
    """
    dense, experts, size = (np.asarray(one).astype(np.int64) for one in (tp * cp, ep * expert_tp, domain))
    common = np.gcd(dense, experts)
    both, small, large = dense * experts // common, np.minimum(dense, experts), np.maximum(dense, experts)
    used: Array = 1.0 * (size // both * both)
    if np.all(used):
        return used
    # Of the larger group: what it shares with the domain, with the smaller group, and its fitting halves.
    halved = large / 2 ** np.ceil(np.log2(np.maximum(large / size, 1)))
    for share in (np.gcd(large, size), np.gcd(large, 2 ** np.log2(size).astype(int)), common, halved, 1):
        nests = (share <= size) & (share % 1 == 0) & ((share % small == 0) | (small % share == 0))
        used = np.where(both <= size, used, np.maximum(used, nests * share))
    return used


def usual_expert_tp(shape: Shape, tp: Array, ep: Array, domain: Array) -> Array:
    """Ranks that split an expert: `tp` where expert parallelism is off or has run out, else 1.

    In the second case they stay whole if splitting would push the all-to-all out of the domain.
    """
    run_out = (ep >= shape.experts) & ((ep * tp <= domain) | (ep > domain))
    return np.where((shape.experts > 0) & ((ep == 1) | run_out), tp, 1.0)
