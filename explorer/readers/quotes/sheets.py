"""A CSV file or a workbook, as rows of cells."""

import csv
import io
import math
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from explorer.errors import InputError
from explorer.readers.quotes.columns import header_strength
from explorer.readers.text import decoded, read_bytes

MAX_FILE_BYTES = 20_000_000
MAX_UNPACKED_BYTES = 10_000_000  # without the pictures, which are never opened
MAX_ROWS = 5000
MAX_COLUMNS = 60
MAX_LETTERS = 2000  # of a cell
UNCALCULATED = "#FORMULA"
ZIP = b"PK\x03\x04"

_TITLE_LINES = 100
_LOCAL_ENCODINGS = ("gb18030", "cp932", "big5", "cp949", "cp1251")  # in which Excel saves CSV there
_OTHER_FORMATS = {b"\xd0\xcf\x11\xe0": "an old or a password-protected workbook", b"%PDF": "a PDF"}


class Cell(NamedTuple):
    text: str = ""
    number: float | None = None  # where a workbook holds one; the text then has the sign of its format


class Row(NamedTuple):
    sheet: str  # empty in a CSV file
    number: int
    cells: tuple[Cell, ...]

    @property
    def where(self) -> str:
        return f"{self.sheet}!{self.number}" if self.sheet else str(self.number)

    @property
    def texts(self) -> list[str]:
        return [cell.text for cell in self.cells]

    def cell(self, column: int | None) -> Cell:
        return self.cells[column] if column is not None and column < len(self.cells) else Cell()


def read_rows(path: Path, named: tuple[str, ...] = ()) -> list[Row]:
    """Those that hold something, of every visible sheet. `named` are headings that the user has named."""
    data = read_bytes(path, MAX_FILE_BYTES)
    for start, name in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise InputError(f"{path}: this is {name}; save the quote as XLSX or CSV")
    rows = _workbook(path, data) if data.startswith(ZIP) else _text_rows(path, data, named)
    if len(rows) > MAX_ROWS:
        raise _too_long(path)
    return rows


def _too_long(path: Path) -> InputError:
    return InputError(f"{path}: more than the limit of {MAX_ROWS:,} rows; is it a quote?")


def _tidy(text: str) -> str:
    return " ".join("".join(one if one.isprintable() else " " for one in text[:MAX_LETTERS]).split())


def best_header(text: str, named: tuple[str, ...] = ()) -> tuple[int, str]:
    """The strength of the line that is most like a header, and its delimiter."""
    lines = [line[:MAX_LETTERS] for line in text.split("\n", _TITLE_LINES)[:_TITLE_LINES]]

    def strength(delimiter: str) -> int:
        rows = (line.replace('"', "").split(delimiter)[:MAX_COLUMNS] for line in lines if delimiter in line)
        return max((header_strength(cells, named) for cells in rows), default=0)

    # With no header, the commonest delimiter still gives the cells that an error can show.
    best = max(",;\t|", key=lambda one: (strength(one), sum(one in line for line in lines)))
    return strength(best), best


def text_of(path: Path, data: bytes, named: tuple[str, ...] = ()) -> str:
    """In the encoding that shows a header."""
    texts, fault = [], None
    try:
        texts.append(decoded(data, path))
    except InputError as error:
        fault = error
    if not data.isascii() and data.decode(errors="ignore").encode() != data:
        for encoding in _LOCAL_ENCODINGS:
            with suppress(UnicodeDecodeError):
                texts.append(re.sub("\r\n?", "\n", data.decode(encoding)))
    best = max(texts, key=lambda text: best_header(text, named)[0], default="")
    if fault and not best_header(best, named)[0]:
        raise fault
    return best


def _text_rows(path: Path, data: bytes, named: tuple[str, ...]) -> list[Row]:
    text = text_of(path, data, named)
    delimiter = best_header(text, named)[1]
    # Strict, since an unclosed quote would swallow the rows after it; but spaces may follow a closing one.
    text = re.sub(rf'" +(?=[{delimiter}\n]|$)', '"', text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = list[Row](), 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                rows.append(Row("", line, tuple(Cell(_tidy(cell)) for cell in cells[:MAX_COLUMNS])))
            if len(rows) > MAX_ROWS:
                break
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}; look for a stray or unclosed quote") from None
    return rows


def _check_size(path: Path, data: bytes) -> None:
    """A member is never unpacked beyond the size that the archive declares for it."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        sizes = {one: one.file_size for one in archive.infolist()}
    pictures = sum(
        min(size, 2 * one.compress_size) for one, size in sizes.items() if "/media/" in one.filename
    )
    if (size := sum(sizes.values())) - pictures > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path}: unpacks to {size:,} bytes, over the limit of {MAX_UNPACKED_BYTES:,}; save the "
            "quote's sheets alone"
        )


def _filled_cells(path: Path, data: bytes, *, values: bool) -> Iterator[tuple[Any, Any]]:
    """Each with its sheet. A merged cell is its first corner alone, so no price is counted twice."""
    import openpyxl

    with closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=values)) as book:
        count = 0
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # which some programs state wrongly
            for row in islice(sheet.iter_rows(), 2**20):
                filled = [(sheet, cell) for cell in row[:MAX_COLUMNS] if cell.value is not None]
                if (count := count + bool(filled)) > MAX_ROWS:
                    raise _too_long(path)
                yield from filled


def _workbook(path: Path, data: bytes) -> list[Row]:
    from explorer.readers.quotes.formulas import Calculator

    try:
        _check_size(path, data)
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that are not read
            written, stored = (
                {
                    (sheet.title, cell.row, cell.column): (cell.value, cell.number_format, sheet.sheet_state)
                    for sheet, cell in _filled_cells(path, data, values=values)
                }
                for values in (False, True)
            )
    except InputError:
        raise
    except Exception as error:  # the reader passes on whatever its parsers raise
        raise InputError(
            f"{path}: is damaged, or no XLSX workbook ({error}); save it as XLSX or CSV"
        ) from None
    formulas = {place: one[0] for place, one in written.items() if str(one[0]).startswith("=")}
    # A program that writes a formula stores nothing for it, or zero.
    known = {place: one[0] for place, one in stored.items() if one[0] or place not in formulas}
    calculator, rows = Calculator(known, formulas), dict[tuple[str, int], dict[int, Cell]]()
    calculated = any(place in known for place in formulas)
    for place, (_, form, state) in written.items():
        if (value := calculator.value(place)) is None:
            value = "" if calculated else UNCALCULATED
        if state == "visible":
            rows.setdefault(place[:2], {})[place[2]] = _cell(value, form or "")
    return [
        Row(*key, tuple(cells.get(column + 1, Cell()) for column in range(max(cells))))
        for key, cells in rows.items()
        if any(cell.text for cell in cells.values())
    ]


def _cell(value: Any, form: str) -> Cell:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < math.inf:
        return Cell(_tidy(str(value)))
    if "%" in form:
        return Cell(f"{value * 100:.10g}%", value * 100.0)
    shown = re.findall(r'\[\$([^\]-]*)[^\]]*\]|"([^"]*)"|([$€£¥₹₩])', form.partition(";")[0])
    return Cell(_tidy(f"{value:.15g} {''.join(map(''.join, shown))}"), float(value))
