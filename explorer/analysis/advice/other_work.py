"""What a departure would lose on work that the space did not ask about."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypedDict

from explorer.analysis.subject import Row, runs
from explorer.schema.designs import CLUSTER_KNOBS
from explorer.scoring.score import Scorer
from explorer.space.read import load_space
from explorer.space.space import Space
from explorer.workloads.training.kind import Training


class Probe(NamedTuple):
    name: str
    least_gpus: int
    workload: dict[str, Any]


def _training(model: str, seq_len: int, batch: int, **more: Any) -> dict[str, Any]:
    batches = {"min": batch * 7 // 8, "max": batch * 9 // 8}
    return {"model": model, "tokens": "1T", "seq_len": seq_len, "global_batch": batches} | more


_IMAGES = {"sample_bytes": 400_000, "decoded_bytes": 150_528, "dataset_tb": 10, "decode_ms": 8}
# Of each sort, the first that the cluster is large enough for.
_EXPERTS = (
    Probe("DeepSeek-V3 training", 256, _training("deepseek-v3", 4096, 15_360)),
    Probe("Qwen3-30B-A3B training", 1, _training("qwen3-30b-a3b", 4096, 512)),
)
_DENSE = (
    Probe("Llama 3 70B training", 64, _training("llama3-70b", 8192, 2048)),
    Probe("Llama 3 8B training", 1, _training("llama3-8b", 8192, 256)),
)
_DATA = (
    Probe("a pipeline of 10 TB of images", 1, _training("mpt-350m", 256, 16_384, tokens="32B", data=_IMAGES)),
)
# The knobs that each sort of work leans on. Cooling, the power feed and spares treat all work alike.
_OF_STEP = ("scale_", "in_network", "link_", "optics", "hbm", "power_cap")
_FEEDS = ("storage", "drive", "host", "cpu", "memory_pool")


class Loss(TypedDict):
    work: str
    slower: float | None  # than without the departure; None where the work then cannot run at all


@lru_cache(maxsize=8)
def _scorer(of: Scorer, name: str) -> Scorer:
    workload = next(probe.workload for probe in (*_EXPERTS, *_DENSE, *_DATA) if probe.name == name)
    return Scorer(of.space.with_workload(load_space({"workload": workload}, need_cluster=False)))


def _probes(space: Space, knob: str, gpus: int) -> list[Probe]:
    in_step = CLUSTER_KNOBS[knob].of_fabric or knob.startswith(_OF_STEP)
    sorts = (_EXPERTS, _DENSE) if in_step else (_DATA,) * any(word in knob for word in _FEEDS)
    probes = [next(probe for probe in sort if probe.least_gpus <= gpus) for sort in sorts]
    own = space.workload.model if isinstance(space.workload, Training) else None
    return [probe for probe in probes if probe.workload["model"] != own]


def losses(scorer: Scorer, knob: str, row: Row, plain: Row) -> Sequence[Loss]:
    """At nominal figures, each with its own best plan. `plain` is the design without the departure."""
    found, precision = [], "fp8" if row["precision"] in ("fp8", "fp4") else "bf16"
    for probe in _probes(scorer.space, knob, row["gpus"]):
        other = _scorer(scorer, probe.name)
        clusters = [{name: one[name] for name in ("option", *CLUSTER_KNOBS)} for one in (row, plain)]
        designs = [other.space.resolve(one | {"precision": precision}) for one in clusters]
        lean, usual = other.rows(designs, draws=1, seed=0)
        if runs(usual):
            slower = lean["days_to_train"] / usual["days_to_train"] - 1 if runs(lean) else None
            found.append(Loss(work=probe.name, slower=slower))
    return found
