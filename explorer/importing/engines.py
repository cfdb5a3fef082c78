"""How a vLLM or SGLang server was set up, from its command or from what it prints as it starts."""

import re
from dataclasses import replace

from explorer.importing.options import Options, pairs_of, read_options
from explorer.importing.reading import SERVING, Cells, Reading, positive, product, quotient

_PRINTED = {
    "vllm": r"LLM engine \([^)\n]*\) with config: (.*)|non-default args: (.*)",
    "sglang": r"server_args=(?:ServerArgs\()?(.*)",
}
_FORMATS = {
    "fp4": "fp4", "fp8": "fp8|float8", "int4": "awq|gptq|int4|w4a16", "int8": "int8",
    "bf16": "bf16|bfloat16", "fp16": "fp16|float16|half",
}  # fmt: skip
_DEFAULTS = {"tp": 1, "pp": 1, "attention_dp": 1, "ep": 1}
_PLAN = tuple(_DEFAULTS)


def number_format(text: str | None) -> str | None:
    """The one that a setting, or a checkpoint's name, speaks of."""
    return next((name for name, words in _FORMATS.items() if re.search(words, text or "", re.I)), None)


def _shared(args: Options) -> Cells:
    return {
        "_checkpoint": args.word("model_path", "model", "model_tag"),
        "weight_precision": number_format(args.word("quantization", "q")),
        "kv_precision": number_format(args.word("kv_cache_dtype")),
        "pp": args.count("pipeline_parallel_size", "pp_size", "pp"),
        # Of the activations; a quantized checkpoint says for itself what its weights are.
        "_dtype": None if args.word("quantization", "q") else number_format(args.word("dtype")),
    }


def _vllm(args: Options) -> Cells:
    tp, dp = args.count("tensor_parallel_size", "tp"), args.count("data_parallel_size", "dp")
    drafts = pairs_of(args.text("speculative_config") or "").count("num_speculative_tokens")
    role = pairs_of(args.text("kv_transfer_config") or "").word("kv_role")
    return _shared(args) | {
        "tp": tp,
        "_ranks_dp": dp,
        "ep": (tp or 1) * (dp or 1) if args.on("enable_expert_parallel") else None,
        "gpu_memory_utilization": positive(args.word("gpu_memory_utilization")),
        "spec_tokens": drafts or args.count("num_speculative_tokens", "num_spec_tokens"),
        "_role": {"kv_producer": "prefill", "kv_consumer": "decode"}.get(role or ""),
    }


def _sglang(args: Options) -> Cells:
    # Its tensor group is the whole stage, and attention's groups lie within it.
    stage, dp = (
        args.count("tp_size", "tp", "tensor_parallel_size"),
        args.count("dp_size", "dp", "data_parallel_size"),
    )
    within = args.on("enable_dp_attention")
    groups = dp if within else args.count("attn_dp_size")
    spread = args.on("enable_ep_moe", "enable_deepep_moe") or args.word("moe_a2a_backend") not in (
        None,
        "none",
    )
    role = args.word("disaggregation_mode")
    return _shared(args) | {
        "tp": quotient(stage, groups or 1),
        "attention_dp": groups,
        "_replicas": None if within else dp,
        "ep": stage if spread else args.count("ep_size", "ep", "expert_parallel_size"),
        "spec_tokens": args.count("speculative_num_steps") if args.text("speculative_algorithm") else None,
        "_role": role if role in ("prefill", "decode") else None,
    }


def engine_reading(engine: str, args: Options, line: int) -> Reading:
    reading = Reading(SERVING, "server", line, {"engine": engine})
    if elsewhere := args.text("config"):
        reading.notes.append(f"the server's options in {elsewhere} are not read, so no default is taken")
    read_options(reading, args, _vllm if engine == "vllm" else _sglang, {} if elsewhere else _DEFAULTS)
    return reading


def as_deployment(servers: list[Reading]) -> list[Reading]:
    """A server for prefill and one for decode are one deployment."""
    roles = {server.get("_role"): server for server in servers}
    if not {"prefill", "decode"} <= roles.keys():
        return servers
    prefill, decode = roles["prefill"], roles["decode"]
    names = (*_PLAN, "_ranks_dp")

    def of_prefill(cells: Cells) -> Cells:
        return {re.sub("^_?", r"\g<0>prefill_", name): cells[name] for name in names if name in cells}

    cells = decode.cells | of_prefill(prefill.cells) | {"disaggregated": True}
    return [replace(decode, cells=cells, usual=decode.usual | of_prefill(prefill.usual))]


def printed_server(text: str, line: int) -> Reading | None:
    """The last that started in this text."""
    for engine, pattern in _PRINTED.items():
        values: dict[str, str] = {}
        for match in re.finditer(pattern, text):
            # vLLM prints the options that were given, and then more of them as its engine starts.
            anew = engine == "sglang" or match[0].startswith("non-default")
            values = ({} if anew else values) | pairs_of(match[match.lastindex or 1]).values
        values.pop("config", None)  # a server prints the options that it found there
        if Options(values).has("model", "model_path", "model_tag"):
            return engine_reading(engine, Options(values), line)
    return None


def server_gpus(reading: Reading) -> int | None:
    """Of the one server that the files describe."""
    dp = reading.get("_ranks_dp") or product(reading.get("attention_dp"), reading.get("_replicas") or 1)
    return product(reading.get("tp"), reading.get("pp"), dp)
