"""A table of measurements, read into cases, and the model's predictions for them."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.catalog.load import load_catalog
from explorer.cluster.figures import Figures, latin_hypercube
from explorer.errors import InputError
from explorer.outputs import PathName
from explorer.readers.tables import Row, Table, read_models, read_table
from explorer.schema.batch import Vector
from explorer.space.files import open_space, with_includes
from explorer.space.overrides import apply_overrides
from explorer.validation.collectives import COLLECTIVES
from explorer.validation.headings import ALIASES, check_headings, usable_aliases
from explorer.validation.kind import Case, Kind
from explorer.validation.rl import RL
from explorer.validation.rows import Reader, amount
from explorer.validation.serving import SERVING
from explorer.validation.training import TRAINING

KINDS = (TRAINING, COLLECTIVES, SERVING, RL)


DRAWS = 256
CHUNK_CELLS = 131_072
_NOTES = ("id", "source", "source_key", "note", "assumed", "year", "assumptions", "problem")
_MOST_WARNINGS = 5


@dataclass(frozen=True)
class Measurements:
    kind: Kind
    catalog: Catalog
    table: Table
    problems: dict[int, str]  # by the row's place in the table
    rows: list[Row]  # the others
    cases: list[Case]
    measured: dict[str, Vector]  # a value for each case; NaN where there is none

    def only(self, places: Sequence[int]) -> "Measurements":
        return replace(
            self,
            rows=[self.rows[place] for place in places],
            cases=[self.cases[place] for place in places],
            measured={name: values[list(places)] for name, values in self.measured.items()},
        )

    def for_a_fit(self) -> "Measurements":
        """With the rows that only check the model among the problems."""
        checks = {id(row) for row, case in zip(self.rows, self.cases, strict=True) if not case.fitted}
        why = {
            place: f"{row.where}: such a row checks the model, and is left out of a fit"
            for place, row in enumerate(self.table.rows)
            if id(row) in checks
        }
        kept = self.only([at for at, case in enumerate(self.cases) if case.fitted])
        return replace(kept, problems=dict(sorted((self.problems | why).items())))

    @property
    def sources(self) -> list[str]:
        return [row.text("source_key") or row.text("source") or "" for row in self.rows]

    @property
    def publishers(self) -> list[str]:
        """Sources whose keys begin with one word, or that cite one repository, are not independent."""
        words = [re.split(r"[-_ /]", source)[0] for source in self.sources]
        names, owners = {word: word for word in words}, dict[str, str]()
        for word, row in zip(words, self.rows, strict=True):
            for repository in re.findall(r"([\w.-]+/[\w.-]+)@", row.text("source") or "")[:1]:
                kept, merged = sorted([names[word], names[owners.setdefault(repository, word)]])
                names = {one: kept if name == merged else name for one, name in names.items()}
        return [names[word] for word in words]


def catalog_with(include: Sequence[PathName]) -> Catalog:
    """The shipped catalogue under the figures of these files, as a space file's `include` reads them."""
    if not include:
        return load_catalog()
    paths = [include] if isinstance(include, str | PathLike) else include
    top = open_space({"include": [str(path) for path in paths]}, ())
    catalog = apply_overrides(load_catalog(), with_includes(top), {})
    top.source.raise_problems()
    return catalog


def _columns(kind: Kind) -> list[str]:
    measured = (measure.column for measure in kind.measures)
    return [*kind.required, *kind.optional, *measured, *kind.added, *_NOTES]


def _kind_of(table: Table) -> Kind:
    marks = [len(set(kind.marks) & set(table.columns)) for kind in KINDS]
    for kind, count in zip(KINDS, marks, strict=True):
        if count and kind.one_mark_tells:
            return kind
    if marks.count(max(marks)) > 1:
        needs = "; ".join(f"{kind.name}: {', '.join(kind.required)}" for kind in KINDS)
        raise InputError(f"{table.path}: the columns do not tell what was measured. Each kind needs: {needs}")
    return KINDS[marks.index(max(marks))]


def _measured(rows: Sequence[Row], column: str) -> Vector:
    """A bad measurement is left out, and its row is still predicted."""
    values, faults = np.full(len(rows), np.nan), []
    for place, row in enumerate(rows):
        try:
            number = amount(row, column)
            if number is not None and not 1e-30 < number < 1e30:
                raise row.error(column, "must be above zero, and of a size that can be measured")
            values[place] = np.nan if number is None else number
        except InputError as error:
            faults.append(f"{error}; it is left out of the errors")
    if len(faults) > _MOST_WARNINGS:
        faults[_MOST_WARNINGS:] = [f"and so are {len(faults) - _MOST_WARNINGS:,} more cells of {column}"]
    for fault in faults:
        warnings.warn(fault, stacklevel=2)
    return values


def measurements_of(table: Table, reader: Reader) -> Measurements:
    kind = _kind_of(table)
    known = _columns(kind)
    wanted = [name for name in known if name not in (*kind.added, *_NOTES)]
    check_headings(table, kind.name, known, wanted, kind.required)
    problems, rows, cases = {}, [], []
    for place, row in enumerate(table.rows):
        try:
            cases.append(kind.case(row, reader))
            rows.append(row)
        except InputError as error:
            problems[place] = str(error)
    measured = {measure.column: _measured(rows, measure.column) for measure in kind.measures}
    for name, values in measured.items():
        values[[name in case.given for case in cases]] = np.nan
    return Measurements(kind, reader.catalog, table, problems, rows, cases, measured)


def read_known_table(path: PathName) -> Table:
    known = dict.fromkeys(name for kind in KINDS for name in _columns(kind))
    table = read_table(Path(path).expanduser(), known, ALIASES)
    kept = usable_aliases(table)
    return table if kept == ALIASES else read_table(table.path, known, kept)


def read_measurements(path: PathName, models: PathName | None, catalog: Catalog) -> Measurements:
    table = read_known_table(path)
    shapes = read_models(Path(models).expanduser(), catalog) if models else {}
    return measurements_of(table, Reader(catalog, shapes))


def predict(kind: Kind, figures: Figures, cases: Sequence[Case], width: int) -> dict[str, Vector]:
    """Each predicted column as (cases, width), under figures that are rows of that width."""
    size = max(CHUNK_CELLS // width, 1)
    parts: dict[str, list[Vector]] = {}
    for start in range(0, len(cases), size):
        inputs = [case.inputs for case in cases[start : start + size]]
        for name, values in kind.predict(figures, inputs).items():
            parts.setdefault(name, []).append(np.broadcast_to(values, (len(inputs), width)))
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}


def predictions(kind: Kind, catalog: Catalog, cases: Sequence[Case]) -> list[dict[str, Any]]:
    """Each case's added columns, with the draws of `evaluate` behind the quantiles."""
    columns = {name: values[:, 0] for name, values in predict(kind, Figures(catalog), cases, 1).items()}
    spread = [measure.predicted for measure in kind.measures if measure.spread]
    if spread and cases:
        drawn = predict(kind, Figures(catalog, latin_hypercube(DRAWS, 0)), cases, DRAWS)
        for name in spread:
            columns[f"{name}_p10"], columns[f"{name}_p90"] = np.quantile(drawn[name], [0.1, 0.9], axis=1)
    rows = zip(*(columns[name].tolist() for name in kind.added), strict=True) if cases else ()
    return [
        {name: value if np.isfinite(value) else None for name, value in zip(kind.added, row, strict=True)}
        for row in rows
    ]
