"""A serving design as SGLang commands."""

from collections.abc import Iterator

from explorer.analysis.subject import Row
from explorer.errors import InputError
from explorer.exports.serving import BOTH, HEAD, MODEL, NODE_RANK, PREFILL, Engine, Replica, Served

_DTYPES = {"bf16": "bfloat16", "fp16": "float16"}
_KV_DTYPES = {"bf16": "bf16", "fp16": "auto", "fp8": "fp8_e4m3", "fp4": "nvfp4"}
_EXCHANGES = {"nvidia": "deepep", "amd": "mori"}
_RENDEZVOUS_PORT = 25000


def _parallel(one: Replica, vendor: str) -> Iterator[str]:
    # SGLang's tensor group is the whole stage, and attention's groups lie within it.
    yield f"--tp-size {one.tp * one.attention_dp}"
    if one.pp > 1:
        yield f"--pp-size {one.pp}"
    if one.attention_dp > 1:
        yield f"--attn-dp-size {one.attention_dp}"
    if one.ep > 1:
        yield f"--ep-size {one.ep}"
    if one.attention_dp > 1 and one.ep == one.tp * one.attention_dp and vendor in _EXCHANGES:
        yield f"--moe-a2a-backend {_EXCHANGES[vendor]}"
    if one.spare_experts:
        yield f"--ep-num-redundant-experts {one.spare_experts}"
    if one.servers > 1:
        yield f'--nnodes {one.servers} --node-rank {NODE_RANK} --dist-init-addr "{HEAD}:{_RENDEZVOUS_PORT}"'


def _speculation(served: Served, one: Replica) -> Iterator[str]:
    if one.pp > 1 and one.role != PREFILL:
        raise InputError(
            "SGLang does not draft in a pipeline that decodes; set plan.pp = 1, or export --to vllm"
        )
    if served.work.shape.mtp_layers:
        yield "--speculative-algorithm EAGLE"
    else:
        yield '--speculative-algorithm EAGLE3 --speculative-draft-model-path "${DRAFT:?set DRAFT}"'
    yield f"--speculative-num-steps {served.drafts} --speculative-eagle-topk 1"
    yield f"--speculative-num-draft-tokens {served.drafts + 1}"


def _command(served: Served, one: Replica, row: Row) -> Iterator[str]:
    yield f"exec python3 -m sglang.launch_server --model-path {MODEL}"
    yield from _parallel(one, row["vendor"])
    if row["precision"] in _DTYPES:
        yield f"--dtype {_DTYPES[row['precision']]}"
    elif row["precision"] == "fp8":
        yield "--quantization fp8"
    yield f"--kv-cache-dtype {_KV_DTYPES[row['kv_precision']]}"
    yield f"--mem-fraction-static {one.static_share:g}"
    yield f"--context-length {served.longest_tokens}"
    # Both are for the whole replica, and are shared out among attention's groups.
    if one.most_running:
        yield f"--max-running-requests {one.most_running + -one.most_running % one.attention_dp}"
    yield f"--chunked-prefill-size {served.chunk_tokens * one.attention_dp}"
    if one.role == BOTH and not served.drafts:
        yield "--enable-mixed-chunk"
    if one.interval > 1:
        yield f"--prefill-decode-interval {one.interval - 1}"
    if served.drafts:
        yield from _speculation(served, one)
    if one.role != BOTH:
        yield f"--disaggregation-mode {one.role}"


def sglang_engine(served: Served, row: Row) -> Engine:
    commands = {one.role: list(_command(served, one, row)) for one in served.replicas}
    router = f"exec python3 -m sglang_router.launch_router --policy {served.routing}"
    commands["router"] = [router + " --pd-disaggregation" * served.split]
    notes = {
        "Prefill replicas on one server each need their own --disaggregation-bootstrap-port.": served.split,
        "Before SGLang 1.0, --attn-dp-size N is --dp-size N --enable-dp-attention.": any(
            one.attention_dp > 1 for one in served.replicas
        ),
    }
    usage = "--prefill URL BOOTSTRAP_PORT --decode URL ..." if served.split else "--worker-urls URL ..."
    return Engine(
        "SGLang 1.0 and sglang-router 0.3", commands, usage, [note for note, holds in notes.items() if holds]
    )
