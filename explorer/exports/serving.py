"""What the scripts of the serving engines share: a design's replicas, and a role for each pool."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from explorer.analysis.replay import deployed
from explorer.analysis.subject import Row
from explorer.errors import InputError
from explorer.exports.launch import comment
from explorer.model.arrays import Array
from explorer.model.serving.memory import drafts, memory
from explorer.model.serving.records import Plan
from explorer.scoring.score import Scorer
from explorer.workloads.serving.candidates import splits_evenly
from explorer.workloads.serving.kind import Serving
from explorer.workloads.serving.traffic.kind import TrafficServing, interval_of

BOTH, PREFILL, DECODE = "replica", "prefill", "decode"
_PAGE_TOKENS = 64
MODEL = '"${MODEL:?set MODEL to the checkpoint}"'
NODE_RANK, HEAD = '"${NODE_RANK:?set NODE_RANK, from 0}"', "${HEAD:?set HEAD to the address of node 0}"


class Replica(NamedTuple):
    """One of a pool, in whole numbers."""

    role: str
    replicas: int
    tp: int
    attention_dp: int
    pp: int
    ep: int
    servers: int
    most_running: int | None  # None where it only reads prompts
    interval: int
    spare_experts: int  # copies that fill the places left over
    static_share: float  # of the HBM: the weights and the KV cache
    whole_share: float  # and the working memory, so that the cache gets the room that it was scored with

    @property
    def gpus(self) -> int:
        return self.tp * self.attention_dp * self.pp


class Served(NamedTuple):
    """What a design's figures rest on, beyond its row."""

    work: Serving
    replicas: list[Replica]
    chunk_tokens: int
    longest_tokens: int
    drafts: int

    @property
    def split(self) -> bool:
        return len(self.replicas) > 1

    @property
    def routing(self) -> str:
        """A policy that both routers have."""
        return "cache_aware" if self.work.prefix_fraction else "round_robin"


class Engine(NamedTuple):
    """Commands hold numbers and fixed words alone. A name that the user gave is only ever a comment."""

    checked_against: str
    commands: dict[str, list[str]]  # by role, and "router": the lines of one command
    router_usage: str
    notes: list[str]


def served_by(scorer: Scorer, work: Serving, row: Row, engine: str) -> Served:
    own, deployment = deployed(scorer, work, row)
    stack, pools = own.stack, deployment.pools
    per_server = scorer.space.catalog.entry("accelerator", row["accelerator"])["gpus_per_server"]

    def share(size_bytes: Array) -> float:
        return math.floor(round(1e3 * float(np.ravel(size_bytes / stack.hbm_bytes)[0]), 6)) / 1e3

    def replica(role: str, count: int, plan: Plan) -> Replica:
        tp, attention_dp, pp, ep = (int(size) for size in plan)
        if not splits_evenly(work.shape, tp):
            raise InputError(
                f"{engine} cannot split the KV heads and the MLP over tp = {tp}; leave tp to the solver"
            )
        gpus, held = tp * attention_dp * pp, memory(stack, plan)
        servers = next(n for n in range(math.ceil(gpus / per_server), gpus + 1) if gpus % n == 0)
        most = min(row["concurrency"], int(stack.engine.max_batch) * attention_dp * pp)
        static = held.weights + held.kv_room
        return Replica(
            role, count, tp, attention_dp, pp, ep, servers,
            most_running=None if role == PREFILL else most,
            interval=interval_of(work, row) if role == BOTH else 1,
            spare_experts=-int(work.shape.experts) % ep,
            static_share=share(static),
            whole_share=share(static + held.working),
        )  # fmt: skip

    replicas = [replica(DECODE if row["disaggregated"] else BOTH, row["dp"], pools.decode)]
    if row["disaggregated"]:
        replicas.insert(0, replica(PREFILL, row["prefill_replicas"], pools.prefill))
    longest = int((own.traffic.input_tokens + own.traffic.output_tokens) // _PAGE_TOKENS + 1) * _PAGE_TOKENS
    return Served(work, replicas, int(stack.engine.chunk_tokens), longest, int(drafts(stack)))


def prediction(work: Serving, row: Row) -> str:
    if isinstance(work, TrafficServing):
        figures = f"a TTFT p99 of {row['ttft_p99_ms']:,.0f} ms and a TPOT p99 of {row['tpot_p99_ms']:.3g} ms"
    else:
        figures = f"{row['output_tokens_per_s']:,.0f} output tokens a second at {row['tpot_ms']:.3g} ms each"
    return f"Design {row['design_id']}, predicted to give {figures}."


def _usage(served: Served, engine: Engine) -> Iterator[str]:
    yield f"The flags are those of {engine.checked_against}. Further ones, such as --port, are passed on."
    for one in served.replicas:
        gpus = f"{one.gpus} GPU{'s' * (one.gpus > 1)}"
        where = f"on {gpus} of its own (CUDA_VISIBLE_DEVICES)"
        if one.servers > 1:
            where = f"on {gpus}: run it on each of {one.servers} servers, with NODE_RANK and HEAD set"
        yield f"`sh FILE {one.role}` starts a replica {where}. The design has {one.replicas:,}."
    yield f"`sh FILE router {engine.router_usage}` stands before them."


def _notes(served: Served, row: Row) -> Iterator[str]:
    work, precision = served.work, row["precision"]
    form = f" that is quantized to {precision.upper()}; the engine reads the format from it"
    form = {"bf16": "", "fp16": "", "fp8": ", in FP8 or to be quantized on loading"}.get(precision, form)
    yield f"Set MODEL to a checkpoint of {work.model}{form}."
    yield f"The longest request planned for takes a context of {served.longest_tokens:,} tokens."
    if row["kv_transfer"] == "scale-up":
        yield "Every scale-up domain holds both pools: pair replicas within one."
    if served.drafts and not work.shape.mtp_layers:
        yield "The model has no draft head of its own: set DRAFT to an EAGLE-3 head for it."
    if row["prefix_fetch_ms"]:
        yield "Not expressed: the tiers beyond HBM that hold prefixes. The hit rate needs them set up."
    if not row["software"].startswith("vllm"):
        yield f"The figures are those of {row['software']}; for this engine's, take software vllm-2026."
    if row["vendor"] != "nvidia":
        yield f"On {row['accelerator']}, use the vendor's build, whose flags may differ."


def script(served: Served, row: Row, heading: Sequence[str], engine: Engine) -> str:
    """For `sh`. With one pool, the role may be left out."""
    roles = "|".join(engine.commands)
    lines = [
        f"role={'' if served.split else BOTH}",
        f'case "$1" in {roles}) role=$1; shift ;; esac',
        'case "$role" in',
    ]
    for role, command in engine.commands.items():
        lines += [f"{role})", "  " + " \\\n    ".join([*command, '"$@"']), "  ;;"]
    lines += ["*)", f'  echo "usage: sh $0 {roles} [ARGUMENTS]" >&2', "  exit 2", "  ;;", "esac"]
    return (
        comment([*heading, *_usage(served, engine), *_notes(served, row), *engine.notes])
        + "\n".join(lines)
        + "\n"
    )
