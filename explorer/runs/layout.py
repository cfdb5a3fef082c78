"""The names in a run folder, and how its files are read. docs/runs.md describes the format."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from explorer.errors import ExplorerError, InputError

FORMAT_VERSION = 1
META = "run.json"
DESIGNS = "designs"
FRONT = "front.parquet"
FRONT_TODAY = "front_today.parquet"
PICTURE = "pareto.png"
REPORT = "report.html"
COMPLETE = "complete"
UNFINISHED = "unfinished"

_REQUIRED = ("status", "space", "seed", "draws")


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
    if version != FORMAT_VERSION or any(key not in meta for key in _REQUIRED):
        raise InputError(f"{folder} is not a run: `explorer sweep` did not write its {META}")
    return dict(meta)


def part_paths(folder: Path, meta: dict[str, Any]) -> list[Path]:
    """The parts in the order of scoring: those that a finished run lists, or else those there so far."""
    if meta["status"] == COMPLETE:
        return [folder / DESIGNS / name for name in meta["parts"]]
    found = (folder / DESIGNS).glob("*.parquet")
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
