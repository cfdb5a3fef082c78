"""The plan in torchtitan's settings, from its TOML config or from its flags."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

from explorer.importing.options import Options, read_options
from explorer.importing.reading import TRAINING, Cells, Reading

PROGRAM = "torchtitan"
SOFTWARE = "pytorch-2025"
_DEGREES = {
    "tp": "tensor_parallel_degree", "cp": "context_parallel_degree", "pp": "pipeline_parallel_degree",
    "ep": "expert_parallel_degree", "_replicas": "data_parallel_replicate_degree",
    "_shards": "data_parallel_shard_degree", "_stage_batch": "pipeline_parallel_microbatch_size",
    "_chunk_layers": "pipeline_parallel_layers_per_stage",
}  # fmt: skip
_DEFAULTS = {"tp": 1, "cp": 1, "pp": 1, "ep": 1, "_replicas": 1, "_stage_batch": 1, "tp_overlap": False}
_DEFAULTS |= {"_accumulation": 1}


def _anywhere(key: str) -> tuple[str, ...]:
    """Releases moved these between sections."""
    return tuple(f"{section}.{key}" for section in ("parallelism", "training", "experimental", "compile"))


def _precision(args: Options) -> str | None:
    said = f"{args.text('model.converters')} {args.word('config')}".lower()
    if "fp4" in said:
        return "fp4"
    return "fp8" if re.search(r"float8|fp8|\bmx\b", said) or args.on("float8.enable_float8_linear") else None


def _chunks(args: Options) -> int | None:
    if parts := args.text(*_anywhere("module_fqns_per_model_part")):
        return (
            parts.count("]") - 1
            if "[" in parts
            else sum("." in part or "," in part for part in parts.split())
        )
    points = re.findall(r"layers\.\d+", args.text(*_anywhere("pipeline_parallel_split_points")) or "")
    return len(points) + 1 if points else None


def _plan(args: Options) -> Cells:
    cells: Cells = {name: args.count(*_anywhere(key)) for name, key in _DEGREES.items()}
    name, flavor = args.word("model.name"), args.word("model.flavor")
    config = re.sub(r"_(float8|mxfp8|nvfp4)$", "", args.word("config") or "")
    way = (args.word("activation_checkpoint.mode") or "").lower()
    unsplit = args.on("parallelism.no_enable_sequence_parallel")
    return cells | {
        "_model": f"{name} {flavor}" if name and flavor else config or None,
        "seq_len": args.count("training.seq_len"),
        "global_batch": args.count("training.global_batch_size"),
        "_local_batch": args.count("training.local_batch_size", "training.batch_size"),
        "_chunks": _chunks(args),
        "_schedule": args.word(*_anywhere("pipeline_parallel_schedule")),
        "_reshard": args.word(*_anywhere("fsdp_reshard_after_forward")),
        "precision": _precision(args),
        "recompute": way if way in ("none", "selective", "full") else None,
        "_recompute_every": args.count("activation_checkpoint.selective_ac_option"),
        "offload": "weights" if args.on("training.enable_cpu_offload") else None,
        "optimizer_precision": "bf16" if args.word("training.dtype") == "bfloat16" else None,
        "loss_chunks": args.count("loss.num_chunks"),
        "sequence_parallel": False if unsplit else None,
        "tp_overlap": args.on(*_anywhere("enable_async_tensor_parallel")) or None,
    }


def torchtitan_reading(args: Options, line: int = 0, *, whole: bool) -> Reading:
    """Flags only override a config, so only the config is `whole`, and has defaults for the rest."""
    reading = Reading(TRAINING, PROGRAM, line, usual={"software": SOFTWARE})
    read_options(reading, args, _plan, _DEFAULTS | {"precision": "bf16"} if whole else {})
    return reading


def _flat(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def read_torchtitan_config(text: str, file_name: str) -> list[Reading]:
    sections = set(re.findall(r"(?m)^\s*\[+(\w+)\]", text))
    keys = re.search(r"(?m)^\s*(\w+_parallel_\w*degree|flavor|local_batch_size)\s*=", text)
    if not (keys and sections & {"training", "parallelism"}) or sections & {"workload", "cluster"}:
        return []
    return [torchtitan_reading(Options(dict(_flat(tomllib.loads(text)))), whole=True)]
