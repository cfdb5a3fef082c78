"""The plan that Megatron's arguments describe, whether a script passes them or a log prints them."""

import re

from explorer.importing.megatron_shape import DECIDING, megatron_shape
from explorer.importing.options import Options, read_options
from explorer.importing.reading import TRAINING, Cells, Reading

_COUNTS = {
    "gpus": ("world_size",),
    "dp": ("data_parallel_size",),
    "tp": ("tensor_model_parallel_size", "model_parallel_size"),
    "pp": ("pipeline_model_parallel_size",),
    "cp": ("context_parallel_size", "ds_sequence_parallel_size"),
    "ep": ("expert_model_parallel_size", "moe_expert_parallel_size"),
    "vpp": ("virtual_pipeline_model_parallel_size", "num_virtual_stages_per_pipeline_rank"),
    "micro_batch": ("micro_batch_size",),
    "global_batch": ("global_batch_size",),
    "seq_len": ("seq_length", "encoder_seq_length"),
    "mtp_layers": ("mtp_num_layers",),
    "offload_layers": ("cpu_offloading_num_layers",),
    "_layers": ("num_layers",),
    "_chunk_layers": ("num_layers_per_virtual_pipeline_stage",),
    "_shard_replicas": ("num_distributed_optimizer_instances",),
}
_SHARDING = {"no_shard": 0, "optim": 1, "optim_grads": 2, "optim_grads_params": 3}
# What Megatron does without a flag. Attention is left open: its default changed with the releases.
_DEFAULTS = {
    "tp": 1, "pp": 1, "cp": 1, "ep": 1, "vpp": 1, "zero_stage": 0, "recompute": "none",
    "sequence_parallel": False, "tp_overlap": False, "grad_precision": "fp32",
}  # fmt: skip


def _switch(args: Options, name: str) -> bool | None:
    return args.on(name) if args.text(name) else None


def _precision(args: Options) -> str | None:
    recipe = args.word("mixed_precision") or ""
    if args.on("fp4", "fp4_format") or "fp4" in recipe:
        return "fp4"
    if args.on("fp8", "fp8_format", "fp8_hybrid", "fp8_e4m3") or "fp8" in recipe:
        return "fp8"
    return next((name for name in ("bf16", "fp16") if args.on(name) or name in recipe), None)


def _zero_stage(args: Options) -> int | None:
    if args.on("deepspeed"):  # whose own config decides
        return None
    if args.on("use_torch_fsdp2"):
        return 3
    if args.on("use_megatron_fsdp", "use_custom_fsdp"):
        return _SHARDING.get(args.word("data_parallel_sharding_strategy") or "")
    return None if (sharded := _switch(args, "use_distributed_optimizer")) is None else int(sharded)


def _recompute(args: Options) -> Cells:
    way = args.word("recompute_granularity")
    # For some releases, the method alone switched it on.
    if args.on("checkpoint_activations", "activations_checkpoint_method") and way != "selective":
        way = "full"
    elif args.on("recompute_activations"):
        way = "selective"
    elif way is None and args.has("recompute_granularity", "checkpoint_activations"):
        way = "none"
    block = way == "full" and args.word("recompute_method", "activations_checkpoint_method") == "block"
    some = args.count("recompute_num_layers", "activations_checkpoint_num_layers")
    return {"recompute": way, "_chunk_recomputed": some if block else None}


def _flash_attention(args: Options) -> bool | None:
    backend = (args.word("attention_backend") or "").rpartition(".")[2]
    if backend in ("unfused", "local"):
        return False
    if backend or args.on(*(f"use_flash_attn{end}" for end in ("", "_v1", "_v2", "_v3", "_triton"))):
        return True
    # Transformer Engine fuses attention without being asked.
    return {"transformer_engine": True, "local": False}.get(args.word("transformer_impl") or "")


def _grad_precision(args: Options) -> str | None:
    if args.on("grad_reduce_in_bf16"):
        return "bf16"
    wide = _switch(args, "accumulate_allreduce_grads_in_fp32")
    return None if wide is None else "fp32" if wide else "bf16"


def _layout_chunks(layout: str | None) -> int | None:
    """The stages in a layout such as `Et*3|(tt|)*29,m|L`."""
    if not layout or "|" not in layout:
        return None
    repeats = re.findall(r"\(([^()]*)\)\*(\d{1,4})", layout)
    return 1 + layout.count("|") + sum(part.count("|") * (int(times) - 1) for part, times in repeats)


def _plan(args: Options) -> Cells:
    cells: Cells = {name: args.count(*flags) for name, flags in _COUNTS.items()}
    offload = "activations" if cells["offload_layers"] else None
    narrow = (args.word("exp_avg_dtype") or "").endswith(("bf16", "bfloat16"))
    spread = (cells["ep"] or 1) > 1 or (args.count("num_experts") or 1) > 1
    return cells | {
        "precision": _precision(args),
        "attention_precision": "fp8" if args.on("fp8_dot_product_attention") else None,
        "expert_tp": args.count("expert_tensor_parallel_size") if spread else None,
        "zero_stage": _zero_stage(args),
        **_recompute(args),
        "offload": "optimizer" if args.on("optimizer_cpu_offload", "cpu_optimizer") else offload,
        "optimizer_precision": "bf16" if narrow else None,
        "sequence_parallel": _switch(args, "sequence_parallel"),
        "tp_overlap": _switch(args, "tp_comm_overlap"),
        "flash_attention": _flash_attention(args),
        "grad_precision": _grad_precision(args),
        "_chunks": _layout_chunks(args.text("pipeline_model_parallel_layout")),
    }


def megatron_reading(args: Options, line: int, *, whole: bool = True) -> Reading:
    """`whole` says that these are all the arguments, so that one which is absent has its default."""
    reading, defaults = Reading(TRAINING, "Megatron", line), dict(_DEFAULTS) if whole else {}
    if args.on("deepspeed"):
        defaults.pop("zero_stage", None)
        if (stage := args.word("zero_stage") or "") in ("0", "1", "2", "3"):
            reading.usual["zero_stage"] = int(stage)
    if args.on("fp16") and whole:
        defaults["grad_precision"] = "bf16"  # the table's name for 16 bits
    read_options(reading, args, _plan, defaults)
    if reading.get("pp") == 1:
        reading.derive("vpp", 1, "pp")
    # Sizes that a script leaves open must not give way to Megatron's defaults.
    sizes = Reading(TRAINING, "")
    blocking = set(read_options(sizes, args, megatron_shape, {})) - {"vocab_size", "max_position_embeddings"}
    reading.shape = megatron_shape(args) if whole or all(args.has(*names) for names in DECIDING) else {}
    if reading.shape and (blocking or args.open_ended):
        reading.shape["_beyond"] = "the script leaves part of it open"
    return reading
