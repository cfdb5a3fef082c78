"""Rows of a title, one figure and a note."""

import math

from explorer.analysis.bill import scalar
from explorer.exports.workbook.cells import Cell, Style
from explorer.model.arrays import HOUR_S, YEAR_S, Array
from explorer.wording import currency

Line = list[Cell]
Range = tuple[float, float]

ANY, SHARE = (0.0, math.inf), (0.0, 1.0)
WIDTHS = (48, 16, 60)
YEAR_H = f"{YEAR_S / HOUR_S:g}"


def _line(title: str, cell: Cell, note: str) -> Line:
    code = f", {currency().code.upper()}" * (cell.style in ("money", "rate"))
    return [Cell(title + code), cell, Cell(note, "note")]


def given(title: str, name: str, value: Array, style: Style, within: Range | None, note: str = "") -> Line:
    """It is an input if it has a range."""
    return _line(title, Cell(scalar(value), style, name=name, within=within), note)


def result(title: str, name: str, value: Array, style: Style, formula: str, note: str = "") -> Line:
    return _line(title, Cell(scalar(value), style, formula, name), note)


def heading(title: str) -> list[Line]:
    return [[], [Cell(title, "head"), Cell("", "head")]]
