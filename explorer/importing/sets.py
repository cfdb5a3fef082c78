"""`--set COLUMN=VALUE`: checked as the table's own cell would be."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from explorer.catalog.entries import Catalog
from explorer.errors import InputError, suggest
from explorer.importing.reading import SERVING, TRAINING, Cells, Reading
from explorer.readers.tables import Row
from explorer.validation.headings import ALIASES
from explorer.validation.kind import Kind
from explorer.validation.rows import Reader, amount, count
from explorer.workloads.kinds import KNOBS

Sets = Sequence[str] | Mapping[str, Any]

_WORDS = (
    "model", "collective", "mode", "engine", "date", "method", "lora_targets", "kv_offload", "oom",
    "id", "note", "source_key",
)  # fmt: skip
_COUNTS = ("seq_len", "global_batch", "dp", "vocab", "concurrency", "lora_rank", "year")
_MOST = 2**31


def _value(name: str, text: str, kind: Kind, catalog: Catalog) -> Any:
    row = Row(Path(), 0, {name: text}, {name: "."})
    knob = "precision" if name == "weight_precision" else name
    try:
        if name in _WORDS:
            return text
        if name in _COUNTS:
            return count(row, name, _MOST)
        if knob in KNOBS:
            return Reader(catalog, {}).knob(row, name, SERVING if kind.name == SERVING else TRAINING, knob)
        return value if (value := amount(row, name)) is None or value % 1 else int(value)
    except InputError as error:
        raise InputError(f"--set {str(error).removeprefix(f'{row.where}: ')}") from None


def read_sets(sets: Sets, kind: Kind, catalog: Catalog) -> Cells:
    if isinstance(sets, Mapping):
        sets = [f"{name}={value}" for name, value in sets.items()]
    known = [
        *kind.required,
        *kind.optional,
        *(one.column for one in kind.measures),
        "id",
        "note",
        "source_key",
    ]
    known += {TRAINING: ["vocab"], SERVING: ["year"]}.get(kind.name, [])
    given: Cells = {}
    for assignment in [sets] if isinstance(sets, str) else sets:
        written, _, text = (part.strip() for part in assignment.partition("="))
        if not (written and text):
            raise InputError(f"--set {assignment!r}: write COLUMN=VALUE, such as accelerator=h100-sxm")
        name = written.lower().replace("-", "_")
        name = "weight_precision" if (kind.name, name) == (SERVING, "precision") else ALIASES.get(name, name)
        if name not in known:
            raise InputError(
                f"--set {written}: a {kind.name} table has no such column; {suggest(name, known)}"
            )
        given[name] = _value(name, text.strip("'\""), kind, catalog)
    return {name: value for name, value in given.items() if value is not None}


def apply_sets(run: Reading, given: Cells) -> None:
    """They fill blanks and replace defaults. What a file states holds, as one `--set` serves many files."""
    for name, value in given.items():
        own = run.cells.get(name, next((point[name] for point in run.points if name in point), value))
        if own != value:
            run.notes.append(f"--set {name}={value} is not applied, as the file says {own}")
        elif name != "model":
            run.cells[name] = value
