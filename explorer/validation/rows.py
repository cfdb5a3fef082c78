"""From the cells of a row to a model's shape and a design."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from explorer.catalog.entries import Catalog, fold
from explorer.cluster.figures import Figures
from explorer.cluster.records import Nest, column, map_arrays
from explorer.errors import InputError
from explorer.model.transformer import Shape
from explorer.readers.hf_config import resolve_model
from explorer.readers.tables import Row
from explorer.schema.designs import CLUSTER_KNOBS, Design
from explorer.schema.quantities import parse_quantity
from explorer.space.design import resolve_design
from explorer.space.document import located
from explorer.workloads.kinds import KNOBS, read_knob

CLUSTER_COLUMNS = tuple(CLUSTER_KNOBS)
_WITH_UNIT = re.compile(r"(?P<number>[\d.,' ]{0,40}\d(e[+-]?\d+)?) ?(?P<unit>[^\W\d_][^\d]{0,20})")
_UNITS = {
    "tokens_per_s": "tokens/s", "_per_s": "1/s", "_s": "s", "_ms": "ms", "_us": "us", "_gb": "GB",
    "bytes": "bytes", "tokens": "tokens", "seq_len": "tokens", "_batch": "sequences",
}  # fmt: skip


def amount(row: Row, column: str) -> float | None:
    """A number in the unit that ends the column's name. A cell may have its own: `17.9 s`, `8k`."""
    parts = _WITH_UNIT.fullmatch(row.text(column) or "")
    if parts is None:
        return row.number(column)
    unit = next((unit for end, unit in _UNITS.items() if column.endswith(end)), "")
    typed = re.sub(r"(?i)^tok(en)?s? ?(/|per) ?s(ec)?$", "tokens/s", parts["unit"])
    typed = (
        re.sub(r"^([KMG])$", r"\1iB", typed) if unit == "bytes" else typed.removesuffix("/it")
    )  # as in logs
    try:
        scale = parse_quantity(f"1 {typed}", unit, kilo=1024 if unit == "tokens" else None).value
    except InputError as error:
        raise row.error(column, str(error)) from None
    return scale * (replace(row, cells=row.cells | {column: parts["number"]}).number(column) or 0)


def count(row: Row, column: str, most: float) -> int | None:
    number = amount(row, column) if _WITH_UNIT.fullmatch(row.text(column) or "") else row.integer(column)
    if number is not None and number % 1:
        raise row.error(column, "must be a whole number")
    if number is not None and not 1 <= number <= most:
        raise row.error(column, f"must be from 1 to {most:,.0f}")
    return None if number is None else int(number)


def required(row: Row, column: str, most: float) -> int:
    number = count(row, column, most)
    if number is None:
        raise row.error(column, "is needed")
    return number


def stacked(records: Sequence[Nest]) -> Nest:
    """Records of scalars as one record of columns."""
    return map_arrays(
        lambda *some: column(some, bool if isinstance(some[0], bool | np.bool_) else float), *records
    )


class Reader:
    """Reads the rows of one table. `models` come before the catalogue's."""

    def __init__(self, catalog: Catalog, models: Mapping[str, Shape]) -> None:
        self.catalog, self.figures = catalog, Figures(catalog)
        self._models = {fold(name): (name, shape) for name, shape in models.items()}
        self._resolved: dict[str, tuple[str, Shape]] = {}

    def model(self, row: Row) -> tuple[str, Shape]:
        """A name, or the path of a config.json relative to the table."""
        spelling = row.text("model")
        if spelling is None:
            raise row.error("model", "is needed")
        if spelling not in self._resolved:
            try:
                self._resolved[spelling] = self._models.get(fold(spelling)) or resolve_model(
                    spelling, self.catalog, row.path.parent
                )
            except InputError as error:
                raise InputError(f"{row.where}: {error}; or give its shape with --models") from None
        return self._resolved[spelling]

    def knob(self, row: Row, column: str, kind: str = "training", name: str | None = None) -> Any:
        """A cell as the value of the knob `name`, by default the column's own. None leaves it open."""
        name, raw = name or column, row.text(column)
        if raw is None:
            return None
        value: Any = raw
        if KNOBS[name].type == "bool" and fold(raw) not in ("auto", "native"):
            value = row.flag(column)
        elif KNOBS[name].type != "str" and not any(letter.isalpha() for letter in raw):
            value = row.number(column)  # the table knows its decimal mark; the knob knows units
        with located(f"{row.where}: {column} is {raw[:80]!r}"):
            return read_knob(name, value, self.catalog, kind)

    def design(self, row: Row, columns: Iterable[str], kind: str = "training", **fixed: Any) -> Design:
        """The reference design with these columns' knobs, and then `fixed`. `gpus` is never rounded."""
        knobs = {name: self.knob(row, name, kind) for name in columns} | fixed
        for name in ("accelerator", "gpus"):
            if knobs[name] is None:
                raise row.error(name, "is needed")
        return resolve_design(self.catalog, knobs, kind, round_gpus=False)


def joined(row: Row, design: Design) -> Design:
    """A design all of whose GPUs work together."""
    if design["scale_out"] == "none" and design["gpus"] > design["scale_up_domain"]:
        raise row.error("scale_out", f"{design['gpus']:,} GPUs do not fit one scale-up domain")
    return design
