"""Sheets of cells, written as XLSX. Only a cell's `formula` is ever taken for one."""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import Literal, NamedTuple

import xlsxwriter

from explorer.wording import Currency

Style = Literal["text", "title", "head", "note", "count", "number", "share", "money", "rate"]

_MOST_CHARACTERS = 32_767  # in a cell
_FORMATS: dict[Style, dict[str, object]] = {
    "text": {"text_wrap": True, "align": "left", "indent": 1},
    "title": {"bold": True, "font_size": 14},
    "head": {"bold": True, "bottom": 1, "text_wrap": True, "align": "left", "indent": 1},
    "note": {"font_color": "#555555", "align": "left", "indent": 1},
    "count": {"num_format": "#,##0"},
    "number": {"num_format": "#,##0.00;-#,##0.00;-"},
    "share": {"num_format": "0.0%;-0.0%;-"},
    "money": {"num_format": "#,##0;-#,##0;-"},
    "rate": {"num_format": "#,##0.000"},
}
_INPUT = {"bg_color": "#FFF6D5", "font_color": "#0000C0"}


class Cell(NamedTuple):
    """`value` is what the formula gives, for the programs that do not calculate. Money is in USD."""

    value: str | float
    style: Style = "text"
    formula: str = ""
    name: str = ""  # by which formulas know it
    within: tuple[float, float] | None = None  # an input, and its range
    bold: bool = False


class Sheet(NamedTuple):
    name: str
    widths: Sequence[float]
    rows: Sequence[Sequence[Cell]]
    has_header: bool = True
    printed_columns: int = 0  # if not all


def xlsx(sheets: Sequence[Sheet], shown: Currency) -> bytes:
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        for sheet in sheets:
            page = book.add_worksheet(sheet.name)
            page.set_landscape()
            page.set_paper(9)  # A4
            page.fit_to_pages(1, 0)
            if sheet.printed_columns:
                page.print_area(0, 0, len(sheet.rows) - 1, sheet.printed_columns - 1)
            if sheet.has_header:
                page.freeze_panes(1, 0)
                page.repeat_rows(0)
            for column, width in enumerate(sheet.widths):
                page.set_column(column, column, width)
            for row, cells in enumerate(sheet.rows):
                page.set_row(row, _height(cells, sheet.widths))
                for column, cell in enumerate(cells):
                    _write(book, page, (row, column), cell, shown)
    return file.getvalue()


def _height(cells: Sequence[Cell], widths: Sequence[float]) -> float:
    """In points. Not every program fits a row to its wrapped text."""
    lines = [
        len(textwrap.wrap(str(cell.value)[:1000], int(width) - 2)) if cell.style in ("text", "head") else 1
        for cell, width in zip(cells, widths, strict=False)
    ]
    return 20 if cells and cells[0].style == "title" else 15 * min(max([1, *lines]), 8)


def _write(
    book: xlsxwriter.Workbook,
    page: xlsxwriter.worksheet.Worksheet,
    at: tuple[int, int],
    cell: Cell,
    shown: Currency,
) -> None:
    look = book.add_format(
        {"valign": "top", "bold": cell.bold} | _FORMATS[cell.style] | (_INPUT if cell.within else {})
    )
    if cell.value == "":
        page.write_blank(*at, None, look)
        return
    if isinstance(cell.value, str):
        page.write_string(*at, cell.value[:_MOST_CHARACTERS], look)
        return
    value = cell.value / shown.usd if cell.style in ("money", "rate") else cell.value
    if cell.formula:
        page.write_formula(*at, f"={cell.formula}", look, value)
    else:
        page.write_number(*at, float(f"{value:.13g}"), look)
    if cell.name:
        book.define_name(cell.name, f"={page.name}!{xlsxwriter.utility.xl_rowcol_to_cell(*at, True, True)}")
    if cell.within:
        least, most = cell.within
        rule = {"criteria": "between", "minimum": least, "maximum": most}
        words = f"Give a number from {least:g}" + f" to {most:g}" * math.isfinite(most) + "."
        rule = rule if math.isfinite(most) else {"criteria": ">=", "value": least}
        page.data_validation(*at, *at, {"validate": "decimal", "error_message": words, **rule})
