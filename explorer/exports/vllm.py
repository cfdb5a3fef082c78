"""A serving design as `vllm serve` commands."""

import json
import math
from collections.abc import Iterator

from explorer.analysis.subject import Row
from explorer.errors import InputError
from explorer.exports.serving import BOTH, HEAD, MODEL, NODE_RANK, PREFILL, Engine, Replica, Served

_DTYPES = {"bf16": "bfloat16", "fp16": "float16"}
_KV_DTYPES = _DTYPES | {"fp8": "fp8", "fp4": "nvfp4"}


def _json(**values: object) -> str:
    return f"'{json.dumps(values)}'"


def _parallel(one: Replica) -> Iterator[str]:
    if one.ep not in (1, one.tp * one.attention_dp):
        raise InputError(
            f"vLLM spreads experts over all {one.tp * one.attention_dp} GPUs of a stage or over none, and "
            f"this plan has ep = {one.ep}; give one of the two, or export --to sglang"
        )
    yield f"--tensor-parallel-size {one.tp}"
    if one.pp > 1:
        yield f"--pipeline-parallel-size {one.pp}"
    if one.attention_dp > 1:
        yield f"--data-parallel-size {one.attention_dp}"
    if one.ep > 1:
        yield "--enable-expert-parallel"
    if one.spare_experts:
        yield f"--enable-eplb --eplb-config {_json(num_redundant_experts=one.spare_experts)}"
    if one.servers > 1:
        yield f'--nnodes {one.servers} --node-rank {NODE_RANK} --master-addr "{HEAD}"'
        if one.attention_dp > 1:
            yield '--data-parallel-address "$HEAD"'
        yield '$([ "$NODE_RANK" = 0 ] || echo --headless)'


def _command(served: Served, one: Replica, row: Row) -> Iterator[str]:
    if one.role != BOTH:
        yield 'VLLM_NIXL_SIDE_CHANNEL_HOST="${VLLM_NIXL_SIDE_CHANNEL_HOST:-$(hostname)}"'
    yield f"exec vllm serve {MODEL}"
    yield from _parallel(one)
    if row["precision"] in _DTYPES:
        yield f"--dtype {_DTYPES[row['precision']]}"
    elif row["precision"] == "fp8":
        yield "--quantization fp8"
    as_weights = row["kv_precision"] == row["precision"] and row["precision"] in _DTYPES
    yield f"--kv-cache-dtype {'auto' if as_weights else _KV_DTYPES[row['kv_precision']]}"
    yield f"--gpu-memory-utilization {one.whole_share:g}"
    yield f"--max-model-len {served.longest_tokens}"
    # Both are for each data-parallel rank, and the tokens of a step include those that decode.
    sequences = math.ceil((one.most_running or 0) / one.attention_dp)
    if sequences:
        yield f"--max-num-seqs {sequences}"
    yield f"--max-num-batched-tokens {max(served.chunk_tokens, sequences * (1 + served.drafts))}"
    if one.interval > 1:
        yield f"--prefill-schedule-interval {one.interval}"
    if served.work.prefix_fraction:
        yield "--enable-prefix-caching"
    if served.drafts and served.work.shape.mtp_layers:
        yield f"--speculative-config {_json(method='mtp', num_speculative_tokens=served.drafts)}"
    elif served.drafts:
        config = _json(method="eagle3", model="DRAFT", num_speculative_tokens=served.drafts)
        yield "--speculative-config " + config.replace("DRAFT", "'\"${DRAFT:?set DRAFT}\"'")
    if one.role != BOTH:
        role = "kv_producer" if one.role == PREFILL else "kv_consumer"
        yield f"--kv-transfer-config {_json(kv_connector='NixlConnector', kv_role=role)}"


def vllm_engine(served: Served, row: Row) -> Engine:
    commands = {one.role: list(_command(served, one, row)) for one in served.replicas}
    commands["router"] = [
        f"exec vllm-router --policy {served.routing}" + " --vllm-pd-disaggregation" * served.split
    ]
    notes = {
        "Replicas on one server each need a VLLM_NIXL_SIDE_CHANNEL_PORT of their own.": served.split,
        "vLLM also holds back the later chunks of a long prompt; the figures assume that it does not.": any(
            one.interval > 1 and served.longest_tokens > served.chunk_tokens for one in served.replicas
        ),
        "The figures assume an all-to-all made for the fabric: choose it with --all2all-backend.": any(
            min(one.ep, one.attention_dp) > 1 for one in served.replicas
        ),
    }
    usage = "--prefill URL --decode URL ..." if served.split else "--worker-urls URL ..."
    return Engine(
        "vLLM 0.36 and vllm-router 0.1", commands, usage, [note for note, holds in notes.items() if holds]
    )
