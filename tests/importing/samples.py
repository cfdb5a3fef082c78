"""Made-up files in the layouts that the programs write."""

import json

import explorer


def imported(folder, files, *sets):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return explorer.import_files([folder / name for name in files], folder / "table.csv", sets=sets)


def cells(row, names):
    return tuple(row.get(name) for name in names.split())


def lacking(result, *, needed=True):
    return [one["column"] for one in result.summary["lacks"] if one["needed"] == needed]


def notes(result):
    return " ".join(result.summary["notes"])


def wrapped(text, width):
    """As a terminal breaks lines."""
    lines = text.split("\n")
    return "\n".join(line[at : at + width] for line in lines for at in range(0, len(line) or 1, width))


def prefixed(text, prefix):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def interleaved(label, *texts):
    """As hosts that run at once write to one file."""
    hosts = [prefixed(text, label.format(host)).splitlines(True) for host, text in enumerate(texts, 1)]
    return "".join(line for lines in zip(*hosts, strict=True) for line in lines)


def nccl(name="all_reduce", hosts=2, each=8, device="NVIDIA H100 80GB HBM3", slower=1.0, titled=True):
    ranks = hosts * each
    factor = {"all_reduce": 2, "broadcast": ranks / (ranks - 1)}.get(name, 1) * (ranks - 1) / ranks
    operation = "sum" if "reduce" in name else "none"
    lines = [f"# Collective test starting: {name}_perf"] * titled + ["# nThread 1 nGpus 1", "# Using devices"]
    lines += [
        f"#  Rank {rank:2} Group  0 Pid  77 on gpu{rank // each} device {rank % each} [0000:1b:00] {device}"
        for rank in range(ranks)
    ]
    lines.append("#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong")
    for size, time_us in ((2**10, 31.25), (2**26, 371.5), (2**30, 4321.0), (2**33, 34000.0)):
        time_us *= slower
        rate = size / time_us / 1e3
        timing = f"{time_us:9.2f} {rate:7.2f} {rate * factor:7.2f}      0"
        lines.append(f"{size:12} {size // 4:13}     float {operation:>7}      -1 {timing} {timing}")
    return "\n".join([*lines, "# Out of bounds values : 0 OK", "# Avg bus bandwidth    : 300.1", ""])


ARGUMENTS = {
    "add_bias_linear": False, "bf16": True, "context_parallel_size": 1, "ffn_hidden_size": 5632, "fp8": None,
    "global_batch_size": 64, "group_query_attention": True, "hidden_size": 2048, "micro_batch_size": 2,
    "num_attention_heads": 16, "num_experts": None, "num_layers": 24, "num_query_groups": 4,
    "pipeline_model_parallel_size": 2, "recompute_granularity": None, "seq_length": 4096, "swiglu": True,
    "tensor_model_parallel_size": 2, "untie_embeddings_and_output_weights": True,
    "use_distributed_optimizer": True, "virtual_pipeline_model_parallel_size": None, "vocab_size": 32000,
    "world_size": 16,
}  # fmt: skip


def megatron_start(**changes):
    dump = "".join(
        f"  {key} {'.' * (48 - len(key))} {value}\n" for key, value in (ARGUMENTS | changes).items()
    )
    return f"{'-' * 24} arguments {'-' * 24}\n{dump}{'-' * 20} end of arguments {'-' * 21}\n"


def megatron_steps(times_ms=(9000, 2600, 2010, 1990, 2000, 2000), first=1, batch=64):
    return "".join(
        f" [2026-01-05 10:00:00] iteration {step:8}/    1000 | consumed samples: {step * batch:8} | elapsed "
        f"time per iteration (ms): {time_ms:.1f} | global batch size: {batch:5} | lm loss: 9.1E+00 | "
        "number of skipped iterations:   0 |\n"
        for step, time_ms in enumerate(times_ms, first)
    )


def titan(*messages):
    return prefixed("\n".join(messages) + "\n", "[rank0]:[titan] 2026-01-05 10:00:00,123 - root - INFO - ")


TITAN_START = titan(
    "Starting job: a trial",
    "Building 3-D device mesh with ['dp_replicate', 'dp_shard', 'tp'], [2, 8, 2]",
    "Building llama3 8B with TransformerModelArgs(dim=4096, n_layers=32, n_heads=32, n_kv_heads=8, "
    "vocab_size=128256, multiple_of=1024, ffn_dim_multiplier=1.3, max_seq_len=8192)",
    "CUDA capacity: NVIDIA H200 with 139.72GiB memory",
    "\x1b[34mModel llama3 8B \x1b[31msize: 8,030,261,248 total parameters\x1b[39m",
    "Applied selective activation checkpointing to the model",
    "Trainer is initialized with local batch size 2, global batch size 64, gradient accumulation steps 2, "
    "sequence length 8192, total steps 50 (warmup 10)",
    "Training starts at step 1",
)


def titan_steps(rates=(900, 8190, 8192, 8194)):
    return titan(
        *(
            f"\x1b[31mstep: {max(10 * at, 1):2}  \x1b[32mloss:  8.1  grad_norm:  1.2  memory: 50.00GiB"
            f"(35.8%)  \x1b[34mtps: {rate:,}  tflops: 400.1  \x1b[35mmfu: 40.00%\x1b[39m"
            for at, rate in enumerate(rates)
        )
    )


TITAN_CONFIG = """
[model]
name = "llama3"
flavor = "8B"
converters = ["float8"]
[training]
local_batch_size = 2
seq_len = 8192
[parallelism]
data_parallel_shard_degree = -1
tensor_parallel_degree = 2
[activation_checkpoint]
mode = "selective"
selective_ac_option = "2"
"""

SCRIPT = """#!/bin/bash
#SBATCH --nodes=2
touch was-run  # don't
GPUS_PER_NODE=8
export TP=${TP:-2}
PP=2; SIZE=small
case $SIZE in
  tiny|small) LAYERS=24 ;;
  *) LAYERS=48 ;;
esac
if [ "$PP" -gt 1 ]; then
  CHUNKS="--num-layers-per-virtual-pipeline-stage 4"
else
  CHUNKS="--no-overlap-p2p-communication"
fi
MODEL_ARGS=(
    --num-layers $LAYERS  # the model's depth
    --hidden-size 2048 --ffn-hidden-size 5632 --num-attention-heads 16
    # --num-experts 8
    --group-query-attention --num-query-groups 4 --swiglu --disable-bias-linear
    --untie-embeddings-and-output-weights --vocab-size 32000
)
OPTIONS=" \\
    --seq-length=4096 \\
    --micro-batch-size 2 \\
    --global-batch-size $((GPUS_PER_NODE * 8)) --bf16"
OPTIONS+=" --use-distributed-optimizer --save $(pwd)/out"
CMD="torchrun --nnodes $SLURM_NNODES --nproc_per_node $GPUS_PER_NODE pretrain_gpt.py"
CMD="$CMD ${MODEL_ARGS[@]} $OPTIONS"
echo $CMD
srun bash -c "$CMD --tensor-model-parallel-size $TP --pipeline-model-parallel-size $PP $CHUNKS" 2>&1 | tee log
"""

DEEPSPEED = json.dumps(
    {
        "train_batch_size": 256,
        "train_micro_batch_size_per_gpu": 4,
        "gradient_accumulation_steps": 2,
        "bf16": {"enabled": True},
        "zero_optimization": {"stage": 2, "offload_optimizer": {"device": "cpu"}},
    }
)

SERVED = """============ Serving Benchmark Result ============
Successful requests:                     200
Benchmark duration (s):                  50.00
Total input tokens:                      204700
Total generated tokens:                  50000
Request throughput (req/s):              4.00
Output token throughput (tok/s):         1000.00
Peak output token throughput (tok/s):    1500.00
---------------Time to First Token----------------
Mean TTFT (ms):                          110.00
P99 TTFT (ms):                           300.00
-----Time per Output Token (excl. 1st token)------
Mean TPOT (ms):                          10.00
P99 TPOT (ms):                           12.00
==================================================
"""
SAVED = {
    "model_id": "meta-llama/Llama-3.1-8B-Instruct", "num_prompts": 200, "completed": 200, "duration": 50.0,
    "request_rate": "inf", "max_concurrency": 10, "total_input_tokens": 204700, "total_output_tokens": 50000,
    "output_throughput": 1000.0, "mean_ttft_ms": 110.0, "mean_tpot_ms": 10.0,
}  # fmt: skip
AIPERF = {
    "time_to_first_token": {"unit": "sec", "avg": 0.11, "p99": 0.3},
    "inter_token_latency": {"unit": "ms", "avg": 10.0, "p99": 12.0},
    "input_sequence_length": {"unit": "tokens", "avg": 1023.5},
    "output_sequence_length": {"unit": "tokens", "avg": 250},
    "output_token_throughput": {"unit": "tokens/sec", "avg": 1000},
    "warmup_metrics": {"time_to_first_token": {"unit": "ms", "avg": 9000}},
    "input_config": {"endpoint": {"model_names": ["Qwen/Qwen3-32B-FP8"]}, "loadgen": {"concurrency": 10}},
}
