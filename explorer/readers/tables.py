"""Read a table of measurements or of models as people and spreadsheets save it."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from explorer.catalog.contradictions import FLAGS
from explorer.catalog.entries import Catalog, fold
from explorer.catalog.models import checked_shape, match_model, shape_of
from explorer.errors import InputError, suggest
from explorer.model.transformer import Shape
from explorer.readers.text import read_text

MAX_TABLE_BYTES = 20_000_000
MAX_ROWS = 100_000
MAX_COLUMNS = 500
_TITLE_LINES = 100  # how far down the header may be
_DELIMITERS = ",;\t|"
_BLANKS = {"", "-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "null", "\\n"}
_TRUE = {"true", "t", "yes", "y", "on", "1", "1.0", "wahr", "vrai", "verdadero", "vero", "waar", "是"}
_FALSE = {"false", "f", "no", "n", "off", "0", "0.0", "falsch", "faux", "falso", "onwaar", "否"}
_TOTALS = {"total", "totals", "subtotal", "grandtotal", "sum", "average", "mean", "median"}
_MODEL_NOTES = ("published_params", "source", "note")


def _pattern(mark: str, separator: str) -> re.Pattern[str]:
    group = rf"(?P<group>[{separator} '_])"
    grouped = rf"[1-9]\d{{0,2}}(?={group})((?P=group)\d\d)*((?P=group)\d\d\d)+"  # pairs: 1,00,000
    return re.compile(rf"[+-]?((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?", re.IGNORECASE)


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = str.maketrans("\u2212\uff0e\u2019\u00a0\u2009\u202f", "-.'   ")


def readings(cell: str) -> dict[str, float]:
    """The finite number that the cell holds under each decimal mark that fits it: 1,024 has two."""
    text = cell.translate(_PLAIN)
    numbers = {
        mark: float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(",", "."))
        for mark, pattern in _NUMBER.items()
        if len(text) < 100 and pattern.fullmatch(text)
    }
    return {mark: number for mark, number in numbers.items() if math.isfinite(number)}


def _proven_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks of those cells that can be read in one way only."""
    found = (readings(cell) for cell in set(cells) if "," in cell or "." in cell)
    return {mark for numbers in found if len(numbers) == 1 for mark in numbers}


@dataclass(frozen=True)
class Row:
    """One row. Each reader gives None for a blank or absent cell."""

    path: Path
    line: int
    cells: dict[str, str]  # as written, by normalised column name
    marks: Mapping[str, str | None]  # each column's decimal mark, where the table shows it

    @property
    def where(self) -> str:
        return f"{self.path}, line {self.line}"

    def text(self, name: str) -> str | None:
        cell = self.cells.get(name, "").strip()
        return None if cell.casefold() in _BLANKS else cell

    def number(self, name: str) -> float | None:
        return self._number(name, whole=False)

    def integer(self, name: str) -> int | None:
        number = self._number(name, whole=True)
        if number is not None and not number.is_integer():
            raise self.error(name, "must be a whole number")
        return None if number is None else int(number)

    def flag(self, name: str) -> bool | None:
        cell = self.text(name)
        if cell is not None and cell.casefold() not in _TRUE | _FALSE:
            raise self.error(name, "must be true or false")
        return None if cell is None else cell.casefold() in _TRUE

    def error(self, name: str, problem: str) -> InputError:
        """An error that names this cell, to be followed by what is wrong with it."""
        cell = self.cells.get(name, "").strip()
        return InputError(f"{self.where}: {name} is {cell[:80]!r}, but {problem}")

    def _number(self, name: str, *, whole: bool) -> float | None:
        cell = self.text(name)
        if cell is None:
            return None
        numbers = readings(cell)
        if not numbers:
            raise self.error(name, "must be a finite number, with no unit")
        if (mark := self.marks.get(name)) in numbers:
            return numbers[mark]
        choices = {number for number in numbers.values() if number.is_integer() or not whole}
        if len(choices) > 1:
            small, large = sorted(choices)
            raise self.error(name, f"that could mean {small:g} or {large:g}; write {small:.4f} or {large:g}")
        return min(choices or numbers.values())


@dataclass(frozen=True)
class Table:
    path: Path
    columns: tuple[str, ...]  # normalised: "Step time (s)" is step_time_s
    header: tuple[str, ...]  # as written, in the same order
    rows: tuple[Row, ...]


def read_table(path: Path | str, known_columns: Collection[str], aliases: Mapping[str, str] = {}) -> Table:
    """The table under the line that names most of `known_columns`. Other columns are kept.

    `aliases` are other names for them, each of which holds unless the table has that column already.
    """
    path = Path(path)
    text = read_text(path, max_bytes=MAX_TABLE_BYTES)
    known = {_letters(name): name for name in known_columns}
    others = {_letters(alias): name for alias, name in aliases.items()}
    delimiter, skipped = _find_header(path, text, known | others)
    records = _records(path, text.split("\n", skipped)[-1], delimiter, skipped)
    line, header = next(records)
    body = _body(path, header, records)
    # Spreadsheets pad a table with columns that hold nothing.
    kept = [i for i, name in enumerate(header) if name.strip() or any(cells[i].strip() for _, cells in body)]
    columns = _column_names(f"{path}, line {line}", [header[i] for i in kept], known)
    for at, name in enumerate(columns):
        if (ours := others.get(_letters(name), name)) not in columns and name not in known_columns:
            columns = (*columns[:at], ours, *columns[at + 1 :])
    rows = [(line, {name: cells[i] for name, i in zip(columns, kept, strict=True)}) for line, cells in body]
    marks = _decimal_marks([cells for _, cells in rows], set(columns) & set(known_columns), delimiter)
    return Table(path, columns, tuple(header[i] for i in kept), tuple(Row(path, *row, marks) for row in rows))


def read_models(path: Path | str, catalog: Catalog | None = None) -> dict[str, Shape]:
    """Shapes by name, from a table with a `model` column and columns named as the fields of Shape.

    A row that agrees with the catalogue's model in every column also has what the table has no column for.
    """
    known = ("model", *Shape._fields, *_MODEL_NOTES)
    table = read_table(path, known)
    absent = [name for name in known if name not in table.columns]
    for name in table.columns:
        # A misspelt optional column would silently give another model.
        if name not in known and (remedy := suggest(name, absent)).startswith("did you mean"):
            raise InputError(f"{path}: unknown column {name!r}; {remedy}")
    shapes: dict[str, Shape] = {}
    seen: dict[str, Shape] = {}
    for row in table.rows:
        model = row.text("model")
        if model is None:
            raise row.error("model", "each row needs a name")
        shapes[model] = _shape(row)
        if catalog and (entry := match_model(catalog, model)):
            listed, given = shape_of(entry), [name for name in Shape._fields if name not in absent]
            if all(getattr(listed, name) == getattr(shapes[model], name) for name in given):
                shapes[model] = listed
        if seen.setdefault(fold(model), shapes[model]) != shapes[model]:
            raise row.error("model", "an earlier row gives that name another shape")
    return shapes


def _shape(row: Row) -> Shape:
    values = {name: row.flag(name) if name in FLAGS else row.integer(name) for name in Shape._fields}
    given = {name: value for name, value in values.items() if value is not None}
    return checked_shape(given, row.where)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _find_header(path: Path, text: str, known: Mapping[str, str]) -> tuple[str, int]:
    """The delimiter, and the number of lines above the header. A `sep=;` line is just one more of those."""
    lines = text.split("\n", _TITLE_LINES)[:_TITLE_LINES]
    scores = {
        (delimiter, index): len(known.keys() & map(_letters, line.split(delimiter, MAX_COLUMNS)))
        for index, line in enumerate(lines)
        for delimiter in _DELIMITERS
    }
    best = max(scores, key=scores.__getitem__)
    if scores[best] < min(2, len(known)):
        raise InputError(
            f"{path}: found no header; one of the first {_TITLE_LINES} lines must name the columns "
            f"({', '.join(islice(known.values(), 8))}, ...), with commas, semicolons or tabs between them"
        )
    return best


def _records(path: Path, text: str, delimiter: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line that it starts on."""
    # Strict, since an unclosed quote would swallow the rows after it; but spaces may follow a closing one.
    padded = re.sub(rf'" +(?=[{delimiter}\n]|$)', '"', text)
    reader = csv.reader(io.StringIO(padded), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS and any(cells[MAX_COLUMNS:]):
                raise InputError(f"{path}, line {line}: more than the limit of {MAX_COLUMNS} columns")
            yield line, cells[:MAX_COLUMNS]
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}; look for a stray or unclosed quote") from None


def _body(
    path: Path, header: list[str], records: Iterator[tuple[int, list[str]]]
) -> list[tuple[int, list[str]]]:
    """The rows that hold data, each as wide as the header."""
    body = []
    for line, cells in records:
        if not _holds_data(cells, header):
            continue
        if "".join(cells[len(header) :]).strip():
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under a header of {len(header)}; "
                "put quotes around a cell that holds the delimiter"
            )
        body.append((line, (cells + [""] * len(header))[: len(header)]))
        if len(body) > MAX_ROWS:
            raise InputError(f"{path}: more than the limit of {MAX_ROWS:,} rows; split the table")
    if not body:
        raise InputError(f"{path}: there is a header but no rows")
    return body


def _holds_data(cells: list[str], header: list[str]) -> bool:
    """False for an empty row, a repeated header, a comment, a code fence and a row of totals."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    if not filled or cells == header:
        return False
    if filled[0].startswith(("#", "```")) and len(cells) != len(header):
        return False
    return not (_letters(filled[0]) in _TOTALS and all(map(readings, filled[1:])))


def _column_names(where: str, header: Sequence[str], known: Mapping[str, str]) -> tuple[str, ...]:
    names: list[str] = []
    for position, written in enumerate(header, 1):
        name = known.get(_letters(written)) or re.sub(r"[\W_]+", "_", written.casefold()).strip("_")
        if name in names and name in known.values():
            raise InputError(f"{where}: the column {name} appears twice; remove one")
        names.append(name if name and name not in names else f"column_{position}")
    return tuple(names)


def _decimal_marks(
    rows: Sequence[Mapping[str, str]], columns: set[str], delimiter: str
) -> dict[str, str | None]:
    """Each column's mark: the one that its own cells prove, or else the one that the whole table does."""
    proven = {name: _proven_marks(row[name].strip() for row in rows) for name in columns}
    shared: set[str] = set().union(*proven.values())
    marks = {}
    for name in columns:
        choices = proven[name] or shared
        # Where commas part the cells and none is inside one, a point is a decimal point.
        if "," not in proven[name] and delimiter == "," and not any("," in row[name] for row in rows):
            choices = {","} if choices == {","} else {"."}
        marks[name] = next(iter(choices)) if len(choices) == 1 else None
    return marks
