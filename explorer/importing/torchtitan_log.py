"""The log of torchtitan: what it says as it starts, and its steps."""

import math
import re
from typing import Any

from explorer.importing.options import pairs_of
from explorer.importing.reading import TRAINING, Cells, Reading, positive, quotient, stated, whole
from explorer.importing.steps import Step, measured, ran_out
from explorer.importing.text import last, sections
from explorer.importing.torchtitan_plan import PROGRAM, SOFTWARE

# The rate counts only with a further field behind it, since a line may be cut anywhere.
_STEP = re.compile(
    r"(?<!validate )step:\s*(\d{1,12})\s+loss:(?:(?!step:)[\s\S]){0,200}?memory:\s*(\d+\.\d+)\s*GiB\S*\s+"
    r"[tw]ps:\s*([\d,.]+)\s+(?=tflops|mfu)(?:tflops:\s*\S+\s+)?(?:mfu:\s*(\d+\.\d+)%)?"
)
_OPENING = re.compile(r"Starting job:|Building (?:\d-D )?device mesh with")
_UNDER_WAY = re.compile(
    r"Training starts at step|Trainer (?:is )?initialized|Traceback \(most|step:\s*\d+\s+loss"
)


def _starts(text: str) -> list[int]:
    """Every rank prints the opening lines, so they start a run only once the last one got under way."""
    starts: list[int] = []
    previous = 0
    for match in _OPENING.finditer(text):
        if not starts or _UNDER_WAY.search(text, previous, match.start()):
            starts.append(match.start())
        previous = match.start()
    return starts


def _mesh(text: str) -> Cells:
    if listed := last(r"device mesh with parallelism: (.*\n)", text):
        sizes = {name: int(size) for name, size in re.findall(r"(\w+)=(\d{1,9})\b", listed)}
        if "tp" not in sizes:  # the line is cut
            return {}
    elif found := re.search(r"-D device mesh with [\[(]([^\])]*)[\])], [\[(]([\d, ]*)[\])]", text):
        names, counts = re.findall(r"\w+", found[1]), re.findall(r"\d{1,9}", found[2])
        sizes = dict(zip(names, map(int, counts), strict=False))
        if not all(re.fullmatch(r"dp(_replicate|_shard\w*)?|[tcp]p", name) for name in sizes):
            return {"gpus": math.prod(sizes.values())}  # a fork's, whose other axes hold ranks too
        if "dp" in sizes and "Applied DDP" in text:  # old releases call either kind of axis so
            sizes["dp_replicate"] = sizes.pop("dp")
    else:
        return {}
    replicas = sizes.get("dp_replicate", 1)
    shards = math.prod(size for name, size in sizes.items() if name == "dp" or name.startswith("dp_shard"))
    cells = {name: sizes.get(name, 1) for name in ("tp", "cp", "pp")}
    gpus = replicas * shards * math.prod(cells.values())
    # Where the mesh lends ranks to the experts, their degree also depends on a setting that it does not show.
    ep = None if "dp_shard_in_ep" in sizes else sizes.get("ep", 1)
    return cells | {"gpus": gpus, "_replicas": replicas, "_shards": shards, "ep": ep}


def _llama_shape(printed: str) -> dict[str, Any]:
    args = pairs_of(printed)
    hidden, heads, multiple = args.count("dim"), args.count("n_heads"), args.count("multiple_of")
    if not (hidden and heads and multiple and args.count("n_layers")) or "moe" in printed.lower():
        return {}
    width = int((positive(args.word("ffn_dim_multiplier")) or 1) * (hidden * 8 // 3))
    values = {
        "model_type": "llama",
        "num_hidden_layers": args.count("n_layers"),
        "hidden_size": hidden,
        "intermediate_size": -(-width // multiple) * multiple,
        "num_attention_heads": heads,
        "num_key_value_heads": args.count("n_kv_heads") or heads,
        "vocab_size": args.count("vocab_size"),
        "tie_word_embeddings": args.on("enable_weight_tying"),
    }
    return stated(values)


def _settings(text: str, line: int) -> Reading:
    def count(pattern: str) -> int | None:
        return whole(last(pattern, text))

    local = count(r"local batch size:? (\d+),")
    seq_len = count(r"(?:sequence|maximum context) length:? (\d+),")
    batch = count(r"global batch size:? (\d+),") or quotient(count(r"(\d+) tokens per train step"), seq_len)
    way = last(r"(?i)Applied (selective|full) ?(?:activation checkpointing|AC)", text)
    narrow = re.search(
        r"(?i)(float8|mxfp8|(?:nv|mx)fp4)[\w ]* training active|Swapped to (Float8|MX)Linear", text
    )
    cells = _mesh(text) | {
        "_device": last(r"capacity: (.+?) with [\d.]+ ?GiB", text),
        "_model": last(r"Model ([\w/.]+ [\w.-]+) +size:", text)
        or last(r"Building (\w+ [\w.-]+) with \w+\(", text),
        "_parameters": count(r"size: ([\d,]+) total parameters"),
        "_local_batch": local,
        "global_batch": batch,
        "seq_len": seq_len,
        "_chunks": count(r"microbatches and (\d+) stages"),
        "_stage_batch": quotient(local, count(r"pipeline schedule \w+ with (\d+) microbatches")),
        "recompute": way and way.lower(),
        "precision": narrow and ("fp4" if "fp4" in narrow[0].lower() else "fp8"),
        "offload": "weights" if "Applied CPU Offloading" in text else None,
        "tp_overlap": True
        if re.search(r"Applied .*Async Tensor Parallel|Async TP is enabled", text)
        else None,
    }
    reading = Reading(TRAINING, PROGRAM, line, stated(cells), {"software": SOFTWARE})
    # It says when it applies these, so silence means something only where the start is all there.
    if "gpus" in reading.cells and "Training starts at step" in text:
        reading.usual["tp_overlap"] = False
        reading.usual |= {} if re.search(r"(?i)float8|fp8|fp4", text) else {"precision": "bf16"}
        reading.usual |= {} if re.search("checkpointing to|budget option", text) else {"recompute": "none"}
    reading.shape = _llama_shape(last(r"Building llama\w* \S+ with \w+\((.*)\)", text) or "")
    return reading


def _steps(text: str) -> list[Step]:
    steps = []
    for step, memory_gib, rate, mfu in _STEP.findall(text):
        if tokens_per_s := positive(rate):
            figures = {"reserved_memory_gb": float(memory_gib) * 2**30 / 1e9, "mfu": float(mfu or 0) / 100}
            steps.append(
                Step(int(step), 1 / tokens_per_s, {name: one for name, one in figures.items() if one})
            )
    return steps


def read_torchtitan_log(text: str, file_name: str) -> list[Reading]:
    if not (_STEP.search(text) or _mesh(text)):
        return []
    runs = []
    for line, piece in sections(text, _starts(text)):
        reading, steps = _settings(piece, line), _steps(piece)
        if ran_out(steps, piece) and reading.cells:
            reading.points = [{"oom": True}]
        elif not steps and re.search(r"step:\s*\d+\s+loss", piece):
            reading.notes.append(
                "its steps are not read, as they lack `memory`, `tps` and `mfu` in that order"
            )
        if steps or reading.cells:
            runs.append((reading, steps, "Training starts at step" in piece))
    return measured(runs, "_gpu_s_per_token")
