"""The names in a run folder, and how its files are read. docs/runs.md describes the format."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import NoneType
from typing import Any, TypedDict, get_args

import pyarrow as pa
import pyarrow.parquet as pq

from explorer.errors import ExplorerError, InputError
from explorer.model.plant.scope import KINDS as QUOTED_KINDS
from explorer.workloads.kinds import KINDS, MIX
from explorer.workloads.mix.member import WORKS

FORMAT_VERSION = 1
META = "run.json"
DESIGNS = "designs"
PICKED = "picked.parquet"  # the part with the picks that the search had not scored
FRONT = "front.parquet"
FRONT_TODAY = "front_today.parquet"
PICTURE = "pareto.png"
REPORT = "report.html"
COMPLETE = "complete"
UNFINISHED = "unfinished"


class Picks(TypedDict):
    """The designs that answer a run, by id."""

    rule: str
    weights: list[float]
    kinds: list[str]  # the best of each accelerator or option; the first is the recommended design
    answers: dict[str, list[str]]  # for each knob that is asked about, the best with each other value
    short: list[str]
    today: list[str]


def _each(names: str, form: object) -> dict[str, Any]:
    return dict.fromkeys(names.split(), form)


# What every run.json of this format holds. A form is a type, a range, a pattern, [the form of each item],
# (one of several forms), or a table of forms, in which "*" stands for every key.
_NUMBER, _COUNT, _POSITIVE = int | float, range(2**63), range(1, 2**63)
_SHAPE = {
    **_each("layers hidden heads kv_heads head_dim vocab", _POSITIVE),
    **_each("ffn_hidden experts experts_per_token expert_ffn_hidden shared_expert_ffn_hidden", _COUNT),
    **_each("dense_layers q_lora_rank kv_lora_rank qk_rope_dim v_head_dim sliding_window", _COUNT),
    **_each("gated_mlp tied_embeddings", bool) | _each("sliding_layers other_parameters", _NUMBER),
}
_DATA = _each("sample_bytes decoded_bytes dataset_tb decode_ms prefetch_batches", _NUMBER)
_WORKLOAD = {
    "kind": "|".join(KINDS),
    "shape": _SHAPE,
    "data": _DATA | {"layout": str, "loader_workers": int | None},
    **_each("model method", str),
    **_each("seq_len global_batch_min global_batch_max lora_rank input_tokens output_tokens", _COUNT),
    **_each("tokens prefix_fraction prefix_working_set_tokens headroom", _NUMBER),
}
_MEMBER: dict[str, Any] = {"name": str, "plan": dict, "priority": _NUMBER, "after": str | None}
_MEMBER |= _each("deadline_days runs_per_year", _NUMBER | None)
_MEMBER["work"] = {"kind": "|".join(WORKS), "model": str, "shape": _SHAPE}
_FIGURE = _each("value low high", _NUMBER) | _each("unit basis source", str)
_ENTRY = {"aliases": [str], "about": str, "origin": str, "traits": dict, "figures": {"*": _FIGURE}}
_KIND = "|".join(QUOTED_KINDS)
_TERMS = {"gaps": [_KIND], **_each("support_years support_usd", _NUMBER)}
_LINE = _each("line description how", str) | _each("quantity unit_price", _NUMBER | None)
_LINE |= {"total": _NUMBER, "group": str | None, "kinds": [_KIND]}
_QUOTE = _each("file currency", str) | _each("total tax_removed", _NUMBER) | _each("lines left_out", [_LINE])
_QUOTE |= _each("unplaced covers gaps warnings", [str]) | _each("stated_total support_years", _NUMBER | None)
_QUOTE |= {"checked": bool, "accelerator": str | None, "gpus": int | None, "knobs": dict}
_SPACE = {
    "name": str,
    "workload": dict,
    "fixed": dict,
    "axes": [{"knob": str, "choices": [str | _NUMBER | bool | None]}],
    "options": [{"name": str, "knobs": dict, "price_usd": _NUMBER | None, "terms": _TERMS, "quote": _QUOTE}],
    "objectives": [{"column": str, "direction": "minimize|maximize"}],
    "limits": [{"column": str, **_each("min max", _NUMBER | None)}],
    **{"existing_gpus": _COUNT, "gpus_range": ([_POSITIVE], NoneType), "least_storage_tb": _NUMBER},
    "advice": _each("margin confidence", _NUMBER) | {"decide": [str]},
    "catalog": {"*": {"fields": {"*": dict}, "entries": {"*": _ENTRY}}},
}
_RUN = {"status": f"{COMPLETE}|{UNFINISHED}", "seed": _COUNT, "draws": _POSITIVE, "versions": {"*": str}}
_RUN |= {"search": {"trials": _COUNT, "exhaustive": bool, "islands": _POSITIVE}, "space": _SPACE}
_ENDING = {"exact": bool, "late_gain": _NUMBER, "still_moving": bool}
_PICKS = {"rule": "goal|value|knee", "weights": [_NUMBER], "answers": {"*": [str]}}
_FINISHED = {**_each("designs deployments picked", _COUNT), "parts": [r"[\w-]+\.parquet"], "search": _ENDING}
_FINISHED["picks"] = _PICKS | _each("kinds short today", [str])
_LATER = {"deployments", "picked", "picks", "space.advice"}  # which older runs lack
_OPTIONAL = re.compile(r"space\.options\[\d+\]\.(terms|quote)")


class DamagedFileError(ExplorerError):
    """A Parquet file of a run is missing, cut short or corrupt."""

    def __init__(self, path: Path) -> None:
        state = "damaged" if path.exists() else "missing"
        super().__init__(f"{path} is {state}; run the same `explorer sweep` with --resume to recompute it")


def read_meta(folder: Path) -> dict[str, Any]:
    """The run's `run.json`, if this release can read it."""
    path = folder / META
    if not path.is_file():
        problem = f"it has no {META}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a run: {problem}. Give the --out folder of `explorer sweep`")
    try:
        meta = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}); restore it, or sweep again") from None
    version = meta.get("format_version") if isinstance(meta, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {version}, from a newer explorer; this one reads up to "
            f"version {FORMAT_VERSION}. Upgrade ai-cluster-explorer"
        )
    if version != FORMAT_VERSION:
        raise InputError(f"{folder} is not a run: `explorer sweep` did not write its {META}")
    for form in (_RUN, _FINISHED if meta.get("status") == COMPLETE else {}):
        for fault in _faults(meta, form, ""):
            raise damaged_meta(folder, fault)
    workload = meta["space"]["workload"]
    form = {"members": [_MEMBER]} if workload.get("kind") == MIX else _WORKLOAD
    for fault in _faults(workload, form, "space.workload"):
        raise damaged_meta(folder, fault)
    return dict(meta)


def damaged_meta(folder: Path, fault: str) -> InputError:
    return InputError(
        f"{folder} is not a run that can be read: in {META}, {fault}; restore it, or sweep again"
    )


def _faults(value: Any, form: Any, key: str) -> Iterator[str]:
    if isinstance(form, dict) and isinstance(value, dict):
        for name, inner in (dict.fromkeys(value, form["*"]) if "*" in form else form).items():
            path = f"{key}.{name}".lstrip(".")
            missing = [f"{path} is missing"] * (path not in _LATER and not _OPTIONAL.fullmatch(path))
            yield from _faults(value[name], inner, path) if name in value else missing
    elif isinstance(form, list) and isinstance(value, list):
        for place, item in enumerate(value):
            yield from _faults(item, form[0], f"{key}[{place}]")
    elif isinstance(form, tuple):
        yield from min((list(_faults(value, one, key)) for one in form), key=len)
    elif not (
        (type(value) is int and value in form) if isinstance(form, range)
        else (isinstance(value, str) and re.fullmatch(form, value)) if isinstance(form, str)
        else type(value) in (get_args(form) or [form])
    ):  # fmt: skip
        yield f"{key} cannot be {json.dumps(value)[:60]}"


def part_paths(folder: Path, meta: dict[str, Any]) -> list[Path]:
    """The parts in the order of scoring: those that a finished run lists, or else those there so far."""
    if meta["status"] == COMPLETE:
        return [folder / DESIGNS / name for name in meta["parts"]]
    found = (path for path in (folder / DESIGNS).glob("*.parquet") if path.name != PICKED)
    return sorted(found, key=lambda path: (path.name.startswith("grid"), path.name))


def read_table(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    """Some or all columns of a Parquet file, with its checksums verified."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            return file.read(columns, use_threads=False)
    except PermissionError:
        raise
    except (OSError, ValueError, pa.ArrowException):
        raise DamagedFileError(path) from None
