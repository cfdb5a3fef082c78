"""What a run's files do not say, and the `--set` that gives it."""

from collections.abc import Iterator

from explorer.importing.reading import SERVING, Cells
from explorer.validation.kind import Kind
from explorer.validation.pace import FABRIC, SETTINGS

_VALUES = {
    "accelerator": "NAME", "model": "NAME", "software": "NAME", "engine": "vllm|sglang|NAME",
    "collective": "all_reduce|all_gather|reduce_scatter|all_to_all|send_recv",
    "precision": "bf16|fp8", "weight_precision": "bf16|fp8|fp4", "kv_precision": "bf16|fp8",
    "recompute": "none|selective|full", "scale_out": "infiniband|roce",
    "mode": "offline|closed-loop|open-loop",
}  # fmt: skip


def remedy(column: str) -> str:
    return f"--set {column}={_VALUES.get(column, 'N')}"


def needed(kind: Kind, row: Cells) -> list[str]:
    """Those without which the row cannot be predicted."""
    by_mode = {"closed-loop": ["concurrency"], "open-loop": ["requests_per_s"]}.get(row.get("mode", ""), [])
    names = [*kind.required, *["output_tokens"] * (kind.name == SERVING), *by_mode]
    return [name for name in names if name not in row]


def wanted(kind: Kind, row: Cells, domain_gpus: int | None) -> Iterator[str]:
    names = [*SETTINGS.get(kind.name, ()), *["mode"] * (kind.name == SERVING)]
    if kind.name != SERVING and row.get("gpus", 0) > row.get("scale_up_domain", domain_gpus or 8):
        names += FABRIC
    names += ["spec_tokens", "spec_accept_len"] * (row.get("speculative") == "mtp")
    names += ["prefill_gpus"] * bool(row.get("disaggregated"))
    return (name for name in names if name not in row)
