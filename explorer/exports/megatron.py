"""A training design as flags of Megatron-LM's pretrain_gpt.py."""

import shlex
from collections.abc import Iterator

from explorer.analysis.subject import Row
from explorer.errors import InputError
from explorer.exports.launch import (
    Assumed,
    Launch,
    check_splits,
    checkpoint_steps,
    layers_in_a_chunk,
    micro_batches,
    shard_replicas,
    stage_layers,
    steps,
)
from explorer.exports.megatron_model import model_flags, unexpressed
from explorer.model.training.pipeline import group_size
from explorer.model.transformer import Shape
from explorer.wording import listed
from explorer.workloads.training.kind import Training

_PRECISIONS = {
    "bf16": ["--bf16"],
    "fp16": ["--fp16"],
    "fp8": ["--bf16", "--fp8-format hybrid", "--fp8-recipe tensorwise"],
    "fp4": ["--bf16", "--fp4-format e2m1", "--fp4-recipe nvfp4"],
}
_FAST_FOLDERS = {"local": "/tmp/checkpoints", "memory": "/dev/shm/checkpoints"}
SHARDING = {2: "optim_grads", 3: "optim_grads_params"}


def megatron_launch(work: Training, row: Row, assumed: Assumed) -> Launch:
    if work.lora_rank:
        other = "megatron-bridge" if work.method == "lora" else "torchtitan"
        raise InputError(
            f"Megatron-LM's pretrain_gpt.py has no LoRA, and would train every weight; try --to {other}"
        )
    check_plan(work, row)
    shape = work.shape
    flags = [
        *_parallelism(shape, row),
        *_pipeline(work, row),
        *_sharding(row),
        *_memory(shape, row),
        *_PRECISIONS[row["precision"]],
        *_run(work, row),
        *_checkpoints(row, assumed),
        *model_flags(shape),
        *_kernels(shape, row, assumed),
        '"$@"',
    ]
    # Overlap of tensor and context traffic needs one queue; that of experts needs several, and so does FSDP.
    queues = 32 if _overlaps(row, assumed) else int(row["tp"] * row["cp"] > 1 and row["zero_stage"] < 2)
    environment = (f"CUDA_DEVICE_MAX_CONNECTIONS={queues}",) * bool(queues)
    notes = [*_notes(shape, row), *_checkpoint_notes(row, assumed), *_expert_notes(row, assumed)]
    return Launch("Megatron Core 0.21.0", "pretrain_gpt.py", flags, notes, environment)


def check_plan(work: Training, row: Row) -> None:
    """What would stop Megatron Core, under any launcher."""
    if row["offload"] == "weights":
        raise InputError(
            "this plan keeps its weights outside the GPUs, which Megatron-LM cannot do; try --to torchtitan, "
            "or a design with more memory"
        )
    if row["zero_stage"] >= 2 and row["pp"] > 1:
        raise InputError(
            f"this plan has ZeRO {row['zero_stage']} and pp {row['pp']}, but Megatron's default FSDP has no "
            "pipeline; leave zero_stage or pp to the solver"
        )
    if row["vpp"] > 1 and micro_batches(row) < row["pp"]:
        raise InputError(
            f"Megatron-LM cannot interleave {micro_batches(row)} micro-batches over {row['pp']} stages; "
            "leave vpp to the solver"
        )
    if row["dp"] * row["cp"] * row["tp"] // shard_replicas(row) % (row["ep"] * row["expert_tp"]):
        raise InputError(
            f"Megatron cannot spread experts over {row['ep'] * row['expert_tp']} ranks and shard over "
            f"{row['shard_gpus']}; leave ep to the solver"
        )
    check_splits(work, row, "Megatron-LM", sequence_parallel=uses_sequence_parallel(work.shape, row))


def uses_sequence_parallel(shape: Shape, row: Row) -> bool:
    return bool(row["tp"] > 1 and (row["sequence_parallel"] or shape.experts))


def _parallelism(shape: Shape, row: Row) -> Iterator[str]:
    yield f"--tensor-model-parallel-size {row['tp']}"
    yield f"--pipeline-model-parallel-size {row['pp']}"
    yield f"--context-parallel-size {row['cp']}"
    if shape.experts:
        yield f"--expert-model-parallel-size {row['ep']}"
        yield f"--expert-tensor-parallel-size {row['expert_tp']}"
    if uses_sequence_parallel(shape, row):
        yield "--sequence-parallel"
        yield from ["--tp-comm-overlap"] * row["tp_overlap"]


def pipeline_layout(shape: Shape, row: Row, mtp_layers: int = 0) -> str:
    """Empty where the layers divide evenly among the chunks."""
    if shape.layers % (row["pp"] * row["vpp"]) == 0:
        return ""
    chunks = stage_layers(int(shape.layers), row["pp"], row["vpp"])
    return f"E{'|'.join(f't*{n}' if n > 2 else 't' * n for n in chunks)}{'m' * mtp_layers}L"


def _pipeline(work: Training, row: Row) -> Iterator[str]:
    pp, vpp, count = row["pp"], row["vpp"], micro_batches(row)
    if layout := pipeline_layout(work.shape, row, work.mtp_layers):
        yield f"--pipeline-model-parallel-layout {shlex.quote(layout)}"
    elif vpp > 1:
        yield f"--num-virtual-stages-per-pipeline-rank {vpp}"
    if vpp > 1 and count % pp:
        yield f"--microbatch-group-size-per-virtual-pipeline-stage {group_size(count, pp)}"


def _has_bf16_state(row: Row) -> bool:
    return bool(row["optimizer_precision"] == "bf16" and row["zero_stage"] >= 1)


def _sharding(row: Row) -> Iterator[str]:
    stage = row["zero_stage"]
    yield "--overlap-grad-reduce"
    if stage >= 1:
        yield from ("--use-distributed-optimizer", "--overlap-param-gather")
    if stage >= 2:
        yield from ("--use-megatron-fsdp", "--ckpt-format fsdp_dtensor")
        yield f"--data-parallel-sharding-strategy {SHARDING[stage]}"
    if (replicas := shard_replicas(row)) > 1:
        yield f"--num-distributed-optimizer-instances {replicas}"
    if _has_bf16_state(row):
        yield from ("--exp-avg-dtype bf16", "--exp-avg-sq-dtype bf16")
    if _has_bf16_state(row) or (row["offload"] == "optimizer" and _offloads(row)):
        yield "--use-precision-aware-optimizer"
    if row["grad_precision"] == "bf16" and row["precision"] != "fp16":
        yield "--grad-reduce-in-bf16"


def _offloads(row: Row) -> bool:
    """Whether Megatron can do the offload that the plan asks for."""
    if row["offload"] == "optimizer":
        return bool(row["zero_stage"] >= 1)
    return (row["offload"], row["pp"], row["recompute"]) == ("activations", 1, "none")


def offloaded_layers(shape: Shape, row: Row) -> int:
    """Megatron Core keeps at least one layer's activations on the GPU."""
    return int(min(row["offload_layers"] or shape.layers, shape.layers - 1))


def recomputed_modules(shape: Shape, row: Row) -> list[str]:
    """Under selective recompute."""
    return [
        "layernorm",
        *["core_attn"] * (not row["flash_attention"]),
        *["moe_act"] * bool(shape.experts),
        *["mla_up_proj"] * bool(shape.kv_lora_rank),
    ]


def _memory(shape: Shape, row: Row) -> Iterator[str]:
    if row["recompute"] == "full":
        some = layers_in_a_chunk(shape, row)
        yield from ("--recompute-granularity full", f"--recompute-method {'block' if some else 'uniform'}")
        yield f"--recompute-num-layers {some or 1}"
    elif row["recompute"] == "selective":
        yield "--recompute-granularity selective"
        yield f"--recompute-modules {' '.join(recomputed_modules(shape, row))}"
    if _offloads(row) and row["offload"] == "optimizer":
        yield "--optimizer-cpu-offload"
    elif _offloads(row):
        yield f"--cpu-offloading-num-layers {offloaded_layers(shape, row)}"
    if not row["flash_attention"]:
        yield "--attention-backend unfused"


def _run(work: Training, row: Row) -> Iterator[str]:
    yield f"--micro-batch-size {row['micro_batch']}"
    yield f"--global-batch-size {row['global_batch']}"
    yield f"--seq-length {work.seq_len}"
    yield f"--max-position-embeddings {work.seq_len}"
    yield f"--train-iters {steps(work, row)}"
    yield from ("--hidden-dropout 0", "--attention-dropout 0")
    yield from [f"--mtp-num-layers {work.mtp_layers}"] * bool(work.mtp_layers)


def _replica_jump(row: Row, assumed: Assumed) -> int:
    """Ranks between the two copies of a checkpoint, which are on two servers; 0 if they do not pair up."""
    half, odd = divmod(row["gpus_used"], 2)
    return 0 if odd or half < assumed.gpus_per_server else int(half)


def _checkpoints(row: Row, assumed: Assumed) -> Iterator[str]:
    yield from (f'--{verb} "${{CHECKPOINTS:-checkpoints}}"' for verb in ("save", "load"))
    yield f"--save-interval {assumed.shared_steps}"
    if folder := _FAST_FOLDERS.get(row["checkpoint"]):
        yield from (
            "--non-persistent-ckpt-type local",
            f"--non-persistent-save-interval {checkpoint_steps(row)}",
        )
        yield f'--non-persistent-local-ckpt-dir "${{LOCAL_CHECKPOINTS:-{folder}}}"'
        if jump := _replica_jump(row, assumed):
            yield from ("--replication", f"--replication-jump {jump}")
    if row["async_checkpoint"]:
        yield from ("--async-save", "--use-persistent-ckpt-worker")


def _overlaps(row: Row, assumed: Assumed) -> bool:
    paired = row["vpp"] > 1 or row["pp"] == 1
    return bool(assumed.profile.get("overlaps_experts") and row["ep"] > 1 and paired)


def _dispatcher(row: Row, assumed: Assumed) -> str | None:
    """The library that sends a token once to each domain, where the profile has one that suits the plan."""
    ranks = row["ep"] * row["expert_tp"]
    if not assumed.profile.get("fused_kernels") or row["ep"] == 1 or row["vendor"] != "nvidia":
        return None
    if row["precision"] == "fp16" or not (8 % ranks == 0 or ranks % 8 == 0):
        return None
    return "hybridep" if row["scale_up_domain"] > assumed.gpus_per_server else "deepep"


def _kernels(shape: Shape, row: Row, assumed: Assumed) -> Iterator[str]:
    """Those that the profile's speed was measured with."""
    fused = assumed.profile.get("fused_kernels", False)
    yield from ["--cross-entropy-loss-fusion"] * fused
    if not shape.experts:
        return
    yield "--moe-grouped-gemm"
    yield from ["--moe-permute-fusion", "--moe-router-fusion", "--moe-router-dtype fp32"] * fused
    if backend := _dispatcher(row, assumed):
        yield from ("--moe-token-dispatcher-type flex", f"--moe-flex-dispatcher-backend {backend}")
    else:
        yield "--moe-token-dispatcher-type alltoall"
    yield from ["--overlap-moe-expert-parallel-comm"] * _overlaps(row, assumed)


def _checkpoint_notes(row: Row, assumed: Assumed) -> Iterator[str]:
    yield "Set CHECKPOINTS to a folder on shared storage."
    if row["checkpoint"] == "shared":
        return
    where = "on the local drives" if row["checkpoint"] == "local" else "in a RAM disk"
    yield f"Set LOCAL_CHECKPOINTS to a folder {where}. Those checkpoints need nvidia-resiliency-ext."
    if row["gpus_used"] > assumed.gpus_per_server and not _replica_jump(row, assumed):
        yield "Not expressed: their second copy on another server, as these ranks do not pair up."


def _expert_notes(row: Row, assumed: Assumed) -> Iterator[str]:
    if row["ep"] == 1:
        return
    yield "The step time assumes a balanced router; to time it alone, add --moe-router-force-load-balancing."
    if backend := _dispatcher(row, assumed):
        yield f"The dispatcher needs the DeepEP library, with its {backend} kernels."
    elif assumed.profile.get("fused_kernels"):
        yield "Not expressed: a fused dispatcher, as none suits this plan. Expect slower expert traffic."


def _notes(shape: Shape, row: Row) -> Iterator[str]:
    if beyond := unexpressed(shape):
        yield f"Not expressed: the model, which has {listed(beyond)}. Use its own flags and script."
    else:
        yield (
            "Of the model, only the sizes are known here: check the activation, biases and the order of "
            "layers, and add the flags for norms, positions, routing and any sliding window."
        )
    if (written := layers_in_a_chunk(shape, row) * row["pp"] * row["vpp"]) > (row["recompute_layers"] or 0):
        yield f"Not expressed: {row['recompute_layers']} recomputed layers. Equal chunks make it {written}."
    if (row["loss_chunks"] or 1) > 1:
        yield "Not expressed: a chunked loss. Without it, the plan may not fit."
    if row["optimizer_precision"] == "bf16" and not _has_bf16_state(row):
        yield "Not expressed: bf16 optimizer state, which needs ZeRO 1 or more. The plan may not fit."
    if row["attention_precision"] == "fp8":
        yield "Not expressed: FP8 attention. Set fp8_dot_product_attention in the model's config."
    if row["dispatch_precision"] == "fp8" and row["ep"] > 1:
        yield "Not expressed: FP8 dispatch. See --moe-dispatch-fwd-dtype, which needs fused kernels."
    if row["precision"] == "fp8":
        yield "The step time assumes no one FP8 recipe: mxfp8 or blockwise may suit the hardware better."
    if row["recompute"] == "selective" and row["flash_attention"] and not shape.experts:
        yield "Not expressed: recomputing the MLP's activation function alone. Expect to need more memory."
    if row["offload"] != "none" and not _offloads(row):
        yield f"Not expressed: offload of the {row['offload']} with this plan. Without it, it may not fit."
    if row["tp"] > 1 and shape.experts and not row["sequence_parallel"]:
        yield "Sequence parallelism is on, unlike in the plan: Megatron requires it for experts with tp."
    if row["tp"] > 1 and row["tp_overlap"] and not uses_sequence_parallel(shape, row):
        yield "Not expressed: tp_overlap, which needs sequence parallelism."
