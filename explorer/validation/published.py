"""The published tables that the shipped constants are fitted to. They do not ship."""

from pathlib import Path

from explorer.catalog.entries import Catalog
from explorer.errors import InputError
from explorer.readers.tables import Table, read_models
from explorer.validation.measurements import Measurements, measurements_of, read_known_table
from explorer.validation.rows import Reader

# Collectives come first, since steps are made of them; and RL last, since it is made of the others.
TABLES = {
    "collectives": "collectives.csv",
    "training": "training-runs.csv",
    "serving": "serving-runs.csv",
    "rl": "rl-runs.csv",
}


def read_published(folder: Path, kind: str, catalog: Catalog) -> Measurements:
    """The tables of one kind in the folder and below it, as one, with the shapes of every models.csv."""
    tables = [read_known_table(path) for path in sorted(folder.rglob(TABLES[kind]), key=_depth)]
    if not tables:
        raise InputError(f"{folder}: there is no {TABLES[kind]}")
    columns = tuple(dict.fromkeys(name for table in tables for name in table.columns))
    rows = tuple(row for table in tables for row in table.rows)
    shapes = {
        name: shape
        for path in sorted(folder.rglob("models.csv"), key=_depth)
        for name, shape in read_models(path, catalog).items()
    }
    return measurements_of(Table(tables[0].path, columns, columns, rows), Reader(catalog, shapes)).for_a_fit()


def _depth(path: Path) -> tuple[int, Path]:
    return len(path.parts), path
