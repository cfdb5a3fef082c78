"""The headings of a measurement table: frameworks' names for ours, and those that are not read."""

import re
import warnings
from collections.abc import Collection, Sequence
from difflib import get_close_matches

from explorer.errors import InputError
from explorer.readers.tables import Table
from explorer.wording import listed

MOST_NAMED = 12

_DEGREES = {
    "tp": "tensor", "pp": "pipeline", "cp": "context", "ep": "expert", "dp": "data",
    "vpp": "virtual_pipeline", "expert_tp": "expert_tensor",
}  # fmt: skip
_ENDS = ("parallel", "parallelism", "parallel_size", "model_parallel_size", "parallel_degree")
_OTHERS = {
    "vpp": "vp",
    "expert_tp": "etp",
    "model": "model_name",
    "accelerator": "gpu_type gpu_name gpu_model accelerator_type",
    "gpus": "num_gpus n_gpus gpu_count world_size",
    "seq_len": "seq_length sequence_length",
    "global_batch": "global_batch_size gbs",
    "micro_batch": "micro_batch_size mbs",
    "step_time_s": "iteration_time_s iter_time_s step_time_sec step_time_seconds",
    "input_tokens": "isl input_len input_length",
    "output_tokens": "osl output_len output_length",
    "concurrency": "max_concurrency",
    "output_tokens_per_s": "output_throughput",
    "ttft_ms": "mean_ttft_ms",
    "tpot_ms": "mean_tpot_ms",
}
# From another name for a column to ours.
ALIASES = {
    **{f"{word}_{end}": name for name, word in _DEGREES.items() for end in _ENDS},
    **{f"{name}_{end}": name for name in _DEGREES for end in ("size", "degree")},
    **{other: name for name, others in _OTHERS.items() for other in others.split()},
}


def usable_aliases(table: Table) -> dict[str, str]:
    """Without those of a degree that holds a framework's own codes, such as 0, -1, None or true."""

    def has_codes(name: str) -> bool:
        return any(not re.fullmatch(r"[1-9]\d*(\.0)?", row.text(name) or "1") for row in table.rows)

    coded = [name for name in (*_DEGREES, "micro_batch", "concurrency") if has_codes(name)]
    return {alias: name for alias, name in ALIASES.items() if name not in coded}


def check_headings(
    table: Table, kind: str, known: Collection[str], wanted: Sequence[str], required: Sequence[str]
) -> None:
    """A column that is not read would silently be solved, or take the reference design."""
    absent, hints, unread = [name for name in wanted if name not in table.columns], {}, []
    for name, written in zip(table.columns, table.header, strict=True):
        if name in known or name.startswith(("source", "predicted_")):
            continue
        longer = [one for one in absent if name.startswith(f"{one}_") or one.startswith(f"{name}_")]
        near = get_close_matches(name, absent, n=1, cutoff=0.75) or longer
        if near and near[0] not in hints:
            hints[near[0]] = written
        elif any(row.text(name) for row in table.rows):
            unread.append(repr(written[:40]))
    for name in required:
        if name not in table.columns:
            remedy = f"rename {hints[name]!r}" if name in hints else "add it"
            raise InputError(f"{table.path}: a {kind} table needs the column {name}; {remedy}")
    for name, written in hints.items():
        units = " Mind its unit." * name.endswith(("_s", "_ms", "_us", "_gb"))
        warnings.warn(
            f"{table.path}: the column {written!r} is not read; did you mean {name}?{units}", stacklevel=2
        )
    if len(unread) > MOST_NAMED:
        unread[MOST_NAMED:] = [f"{len(unread) - MOST_NAMED:,} more"]
    if unread:
        these = "the columns {} are" if len(unread) > 1 else "the column {} is"
        warnings.warn(
            f"{table.path}: {these.format(listed(unread))} not read in a {kind} table", stacklevel=2
        )
