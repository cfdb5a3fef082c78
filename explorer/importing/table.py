"""From files to a measurement table, with an account of what they lacked."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from explorer.catalog.entries import Catalog
from explorer.catalog.load import load_catalog
from explorer.errors import InputError
from explorer.importing import completing, lacks
from explorer.importing.formats import File, read_file
from explorer.importing.joining import runs_of
from explorer.importing.models import Models
from explorer.importing.names import accelerator_named
from explorer.importing.pointer import what_is
from explorer.importing.reading import COLLECTIVES, SERVING, TRAINING, Cells, Reading, stated
from explorer.importing.sets import Sets, apply_sets, read_sets
from explorer.outputs import PathName, check_outputs, write_file
from explorer.readers.tables import MAX_ROWS, Row, Table
from explorer.validation.kind import Kind
from explorer.validation.measurements import KINDS
from explorer.validation.rows import Reader
from explorer.wording import listed
from explorer.words.format import csv_cell, csv_text

_COMPLETE = {
    TRAINING: completing.complete_training,
    COLLECTIVES: completing.complete_collectives,
    SERVING: completing.complete_serving,
}


@dataclass(frozen=True)
class Imported:
    """What `explorer.import_files` returns."""

    summary: dict[str, Any]  # what `--json` prints
    rows: list[Cells]  # None is a blank cell
    csv: str


def _kind(files: Sequence[File]) -> Kind:
    kinds: dict[str, list[str]] = {}
    for file in files:
        for name in dict.fromkeys(one.kind for one in file.readings):
            kinds.setdefault(name, []).append(str(file.path))
    if len(kinds) > 1:
        parts = (
            f"{name} ({', '.join(paths[:3])}{', ...' * bool(paths[3:])})" for name, paths in kinds.items()
        )
        raise InputError(
            f"a table holds one kind of run, and these are {listed(list(parts))}; import each apart"
        )
    return next(kind for kind in KINDS if kind.name in kinds)


def _rows(run: Reading, given: Cells, models: Models) -> list[Cells]:
    catalog = models.catalog
    if device := run.get("_device"):
        if name := accelerator_named(device, catalog):
            run.cells["accelerator"] = name
        elif "accelerator" not in given:
            run.notes.append(f"the device {device!r} is none of `explorer catalog accelerator`")
    apply_sets(run, given)
    shape = None if run.kind == COLLECTIVES else models.settle(run, given.get("model"))
    _COMPLETE[run.kind](run, catalog, shape)
    assumed = [name for name in stated(run.usual) if name not in run.cells and not name.startswith("_")]
    said = {"assumed": ";".join(assumed) or None, "source": " + ".join(run.sources)}
    rows = (stated(run.usual | run.cells | point | said) for point in run.points or [{}])
    return [
        {name: _rounded(cell) for name, cell in row.items() if not name.startswith("_") and name != "vocab"}
        for row in rows
    ]


def _rounded(cell: Any) -> Any:
    if not isinstance(cell, float):
        return cell
    return int(cell) if cell.is_integer() and abs(cell) < 1e15 else float(f"{cell:.8g}")


def _columns(kind: Kind, rows: Sequence[Cells]) -> list[str]:
    present = dict.fromkeys(
        [*kind.required, kind.measures[0].column, *(name for row in rows for name in row)]
    )
    order = [*kind.required, *kind.optional, *(measure.column for measure in kind.measures)]
    return list(dict.fromkeys([*(name for name in order if name in present), *present]))


def _by_source(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    found: dict[str, dict[str, None]] = {}
    for key, source in pairs:
        found.setdefault(key, {})[source] = None
    return {key: list(sources) for key, sources in found.items()}


def _lacks(kind: Kind, rows: Sequence[Cells], catalog: Catalog) -> list[dict[str, Any]]:
    def domain(row: Cells) -> int | None:
        part = catalog.match("accelerator", row.get("accelerator", ""))
        return part["scale_up_domain"] if part else None

    needed = _by_source((name, row["source"]) for row in rows for name in lacks.needed(kind, row))
    wanted = _by_source(
        (name, row["source"]) for row in rows for name in lacks.wanted(kind, row, domain(row))
    )
    return [
        {"column": name, "needed": name in needed, "set": lacks.remedy(name), "sources": sources}
        for name, sources in (needed | wanted).items()
    ]


def _problems(kind: Kind, table: Table, rows: Sequence[Cells], catalog: Catalog) -> list[str]:
    """What `validate` would refuse in rows that lack nothing, so that it is heard of now."""
    reader, found = Reader(catalog, {}), []
    for row, cells in zip(table.rows, rows, strict=True):
        try:
            if not lacks.needed(kind, cells):
                kind.case(row, reader)
        except InputError as error:
            found.append(f"{cells['source']}: {str(error).removeprefix(f'{row.where}: ')}")
    return list(dict.fromkeys(found))


def _as_table(path: Path, columns: list[str], rows: Sequence[Cells]) -> Table:
    marks = dict.fromkeys(columns, ".")
    cells = ({name: str(csv_cell(row.get(name))) for name in columns} for row in rows)
    read = tuple(Row(path, line, one, marks) for line, one in enumerate(cells, 2))
    return Table(path, tuple(columns), tuple(columns), read)


def _notes(files: Sequence[File], runs: Sequence[Reading]) -> list[str]:
    readings = [*(one for file in files for one in file.readings), *runs]
    notes = [(note, one.sources[0]) for one in readings for note in one.notes]
    for file in (file for file in files if any(one.points for one in file.readings)):
        idle = (one for one in file.readings if not (one.points or one.notes))
        notes += [("a run with no timed step is left out", one.sources[0]) for one in idle]
    return [
        f"{sources[0]}{f' and {len(sources) - 1:,} more' * bool(sources[1:])}: {note}"
        for note, sources in _by_source(notes).items()
    ]


def _paths(files: Sequence[PathName] | PathName, out: Path | None) -> list[Path]:
    names = files if isinstance(files, Iterable) and not isinstance(files, str) else [files]
    paths = list({path.resolve(): path for name in names for path in [Path(name).expanduser()]}.values())
    if not paths:
        raise InputError("name at least one file to import")
    check_outputs([out], inputs=paths)
    # As in `--out *.log`, where the shell makes the first log the table.
    if out and (what := what_is(out)):
        raise InputError(f"{out}: is {what}, and was left as it is; name another file to write")
    if out and out.suffix.lower() in (".json", ".xlsx", ".parquet"):
        raise InputError(f"{out}: the table is CSV; name a file that ends in .csv")
    return paths


def import_table(names: Sequence[PathName] | PathName, out: PathName | None, sets: Sets) -> Imported:
    target = None if out is None else Path(out).expanduser()
    files, catalog = [read_file(path) for path in _paths(names, target)], load_catalog()
    kind, runs = _kind(files), runs_of(files)
    if not runs:
        raise InputError(
            "; ".join(_notes(files, [])) or f"{files[0].path}: is {files[0].what}, with no result"
        )
    given, models = read_sets(sets, kind, catalog), Models(catalog, target.parent if target else Path())
    rows = [row for run in runs for row in _rows(run, given, models)]
    if len(rows) > MAX_ROWS:
        raise InputError(f"these files make more than a table's limit of {MAX_ROWS:,} rows; import fewer")
    columns = _columns(kind, rows)
    text = csv_text(columns, ([row.get(name) for name in columns] for row in rows))
    problems = []
    if target:
        for path, config in models.configs.items():
            if not path.exists():
                write_file(path, config)
        write_file(target, text)
        problems = _problems(kind, _as_table(target, columns, rows), rows, catalog)
    elif models.configs:
        warnings.warn("with no `out`, the model's config.json is not written", stacklevel=3)
    summary = {
        "kind": kind.name,
        "table": str(target) if target else None,
        "rows": len(rows),
        "measured_rows": sum(kind.measures[0].column in row for row in rows),
        "files": [{"path": str(file.path), "is": file.what} for file in files],
        "configs": [str(path) for path in models.configs] if target else [],
        "warmup_steps": sum(row.get("warmup_steps", 0) for row in rows),
        "lacks": _lacks(kind, rows, catalog),
        "assumed": _by_source(
            (name, str(csv_cell(row[name])))
            for row in rows
            for name in row.get("assumed", "").split(";")
            if name
        ),
        "notes": _notes(files, runs),
        "problems": problems,
    }
    return Imported(summary, [{name: row.get(name) for name in columns} for row in rows], text)
