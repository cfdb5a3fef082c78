"""A vendor's quote, as lines that add up to its total."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice, product
from pathlib import Path
from typing import Any, TypedDict

from explorer.catalog.entries import Catalog
from explorer.errors import InputError
from explorer.model.plant.scope import KINDS, gap_groups
from explorer.readers.quotes import cover, totals
from explorer.readers.quotes.amounts import (
    AmbiguousError,
    amount_of,
    currency_in,
    decimal_mark,
    scale_in,
    share_in,
)
from explorer.readers.quotes.columns import MONEY, header_strength, price_columns, role_of, tax_basis
from explorer.readers.quotes.hardware import Offered, gpus_in, named_in, stated_knobs
from explorer.readers.quotes.hints import Hints, by
from explorer.readers.quotes.kinds import included_by_notes, sentences_of
from explorer.readers.quotes.placing import Place, places_of
from explorer.readers.quotes.sheets import ZIP, Cell, Row, best_header, read_rows, text_of
from explorer.readers.quotes.tables import LINE, Entry, Form, Table, entries_of, split_tables
from explorer.readers.quotes.words import plain, says

_MOST_READINGS = 16
_GLANCE_BYTES = 16_384
_GLANCE_ROLES = 3
_EAST_ASIAN = "[\u3040-\ud7af]"  # whose writers have no decimal comma


class QuoteLine(TypedDict):
    """Amounts are before tax, and in the quote's currency."""

    line: str  # its number, after the sheet's name in a workbook
    description: str
    quantity: float | None
    unit_price: float | None
    total: float
    group: str | None  # None for a line that cannot be placed
    kinds: list[str]  # what it is, and then what else it covers
    how: str  # it was placed, or why it is left out


class Quote(TypedDict):
    file: str
    currency: str
    total: float  # after discounts, before tax
    stated_total: float | None  # as the file has it
    checked: bool  # whether the lines add up to that
    tax_removed: float
    accelerator: str | None
    gpus: int | None
    knobs: dict[str, Any]  # what else it states of the cluster
    support_years: float | None
    lines: list[QuoteLine]
    left_out: list[QuoteLine]
    unplaced: list[str]  # line numbers
    covers: list[str]  # kinds
    gaps: list[str]  # groups
    warnings: list[str]


def looks_like_quote(path: Path | str) -> bool:
    """Whether a file has a header with a quantity and a price, and amounts under it. It never raises."""
    try:
        with Path(path).open("rb") as file:
            start = file.read(_GLANCE_BYTES)
        if start.startswith(ZIP):
            rows = [row.texts for row in read_rows(Path(path))]
        else:
            text = text_of(Path(path), start if len(start) < _GLANCE_BYTES else start.rpartition(b"\n")[0])
            delimiter = best_header(text)[1]
            rows = list(csv.reader(text.split("\n")[:100], delimiter=delimiter))
    except (OSError, ValueError, csv.Error):
        return False
    for at, row in enumerate(rows):
        roles = [role_of(cell.strip()) for cell in row] if header_strength(row) >= _GLANCE_ROLES else []
        below = (
            cell
            for one in rows[at + 1 : at + 6]
            for role, cell in zip(roles, one, strict=False)
            if role in MONEY
        )
        if "quantity" in roles and any(amount_of(Cell(cell.strip())) for cell in below):
            return True
    return False


def read_quote(path: Path | str, catalog: Catalog, hints: Hints = Hints()) -> Quote:  # noqa: B008, a tuple
    path = Path(path)
    rows = read_rows(path, tuple(name for name in hints.columns.values() if len(name) > 2))
    try:
        return _quote(path.name, _of_sheet(rows, hints.sheet), catalog, hints)
    except InputError as error:
        raise InputError(f"{path}{', ' if str(error).startswith('line ') else ': '}{error}") from None


def _of_sheet(rows: list[Row], sheet: str | None) -> list[Row]:
    chosen = [row for row in rows if sheet is None or plain(row.sheet) == plain(sheet)]
    if not chosen:
        sheets = ", ".join(dict.fromkeys(row.sheet for row in rows)) or "none"
        raise InputError(f"has no sheet {sheet!r}; it has {sheets}" if rows else "is empty")
    return chosen


def _notes(tables: Sequence[Table]) -> list[str]:
    """Titles, terms and remarks: the rows without an amount in them."""
    rows = [
        row
        for table in tables
        for row in table.rows
        if table.header is None or not any(map(amount_of, row.cells))
    ]
    return [" ".join(filter(None, row.texts)) for row in rows]


def _readings(tables: Sequence[Table], mark: str | None) -> list[tuple[totals.Sum, list[Entry]]]:
    """One for each way in which the columns of prices may be meant."""
    headers = list(dict.fromkeys(table.header for table in tables if table.header))
    scales = [_scale(one, tables) for one in tables]
    found = []
    for choice in islice(product(*map(price_columns, headers)), _MOST_READINGS):
        columns = dict(zip(headers, choice, strict=True))
        read = [
            entries_of(one, Form(*(columns[one.header] if one.header else (None, None)), mark, scale))
            for one, scale in zip(tables, scales, strict=True)
        ]
        entries = totals.in_order(read)
        found.append((totals.add_up(entries), entries))
    return found


def _under_its_mark(tables: Sequence[Table], mark: str | None) -> list[tuple[totals.Sum, list[Entry]]]:
    """Where no cell proves the decimal mark, the arithmetic may."""
    cells = [
        row.cell(at) for one in tables if one.header for row in one.rows for at in one.header.all(*MONEY)
    ]
    try:
        return _readings(tables, mark or decimal_mark(cells))
    except AmbiguousError:
        headings = "".join(text for one in tables if one.header for text in one.header.headings)
        if re.search(_EAST_ASIAN, headings) and not any("." in one.text for one in cells if amount_of(one)):
            return _readings(tables, ".")
        both = [pair for mark in ".," for pair in _readings(tables, mark)]
        sound = [pair for pair in both if pair[0].agrees and not any(one.doubt for one in pair[0].entries)]
        if len(sound) != 1:
            raise
        return sound


def _added(tables: Sequence[Table], hints: Hints) -> tuple[totals.Sum, list[str]]:
    """Where the headings leave the price open, the stated total settles it."""
    headers = [table.header for table in tables if table.header]
    if not any(header.all(*MONEY) for header in headers):
        raise InputError(
            f"found no {'column of prices' if headers else 'header'}; a quote needs a row that names a "
            f"description and a price or a total. If it has one, name the columns {by('columns')}"
        )
    found = _under_its_mark(tables, hints.decimal)
    agreeing = [pair for pair in found if pair[0].agrees]
    borne_out = [pair for pair in agreeing if pair[0].stated] or agreeing
    if len({round(one.total) for one, _ in borne_out}) > 1:
        headings = [
            one.headings[at] for one in headers if len(price_columns(one)) > 1 for at in one.all(*MONEY)
        ]
        raise InputError(
            f"no total shows whether {' or '.join(map(repr, dict.fromkeys(headings)))} is the price of a "
            f"unit or of a line; name the columns {by('columns')}, as unit_price or total"
        )
    best, entries = (borne_out or found)[0]
    if best.total <= 0:
        raise InputError("has no priced lines that add up to more than zero")
    if best.agrees:
        return best, [] if best.stated else [
            "It states no total, so the lines could not be checked against one."
        ]
    words = totals.disagreement(best, entries)
    if hints.trust is None or (hints.trust == "total" and not best.stated):
        raise InputError(f"{words}; ask the vendor, or say which to trust, lines or total {by('trust')}")
    if hints.trust == "total" and best.stated and best.stated.amount:
        tax = sum(one.amount or 0 for one in best.taxes) * (best.stated.basis != "before")
        rest = Entry(
            LINE,
            best.stated.where,
            "What the lines do not account for",
            best.stated.amount - tax - best.total,
        )
        best = best._replace(entries=[*best.entries, rest], total=best.stated.amount - tax)
    return best, [f"{words[0].upper()}{words[1:]}. As you asked, we trust the {hints.trust}."]


def _has_a_sign(cell: Cell) -> bool:
    return bool(amount_of(cell) and currency_in([[], [cell.text]]))


def _scale(table: Table, tables: Sequence[Table]) -> float:
    """A heading's unit holds for the other amounts of its sheet, unless they name a currency of their own."""
    own = [one for one in tables if one.sheet == table.sheet]
    signed = [any(_has_a_sign(cell) for row in one.rows for cell in row.cells) for one in own]
    if table.header is None and signed[0] and not any(signed[1:]) and own[1:]:  # the total, written in full
        return 1.0
    if titled := scale_in((f": {note}" for note in _notes(own)), in_prose=True):
        return titled
    headings = [one.header.headings[at] for one in own if one.header for at in one.header.all(*MONEY)]
    plainly = any(currency_in([[text]]) and not scale_in([text]) for text in headings)
    return 1.0 if plainly else scale_in(headings) or 1.0


def _currency(tables: Sequence[Table], notes: Sequence[str], hints: Hints) -> tuple[str, list[str]]:
    if hints.currency:
        return hints.currency, []
    headed = [(one.header, one.rows) for one in tables if one.header]
    cells = [row.cell(at) for header, rows in headed for row in rows for at in header.all(*MONEY)]
    amounts = [cell.text for cell in cells if amount_of(cell)]
    amounts += [row.cell(header.first("currency")).text for header, rows in headed for row in rows]
    headings = [header.headings[at] for header, _ in headed for at in header.all(*MONEY)]
    labels = [
        text
        for _, rows in headed
        for row in rows
        for text in row.texts
        if says("rows", "total", text) and len(text) < 40
    ]
    declared = [note for note in notes if says("cues", "currency", note)]
    if code := currency_in([amounts, headings, labels, declared, notes]):
        return code, []
    if not any(says("cues", "english", text) for header, _ in headed for text in header.headings):
        raise InputError(f"does not say what money it is in; name the currency {by('currency')}")
    return "USD", ["It names no currency, and is taken to be in US dollars."]


def _said_of_tax(tables: Sequence[Table], notes: Sequence[str]) -> tuple[str, float | None]:
    """Whether notes put the prices before tax or with it, and the rate that they or the headings give."""
    taxed = [part for part in sentences_of(notes) if tax_basis(part) or says("rows", "tax", part)]
    headings = [text for one in tables if one.header for text in one.header.headings if tax_basis(text)]
    rates = filter(None, map(share_in, (*headings, *taxed)))
    return next(filter(None, map(tax_basis, taxed)), ""), next(rates, None)


def _line(entry: Entry, place: Place, divisor: float) -> QuoteLine:
    return QuoteLine(
        line=entry.where,
        description=entry.text,
        quantity=entry.quantity,
        unit_price=None if entry.unit_price is None else round(entry.unit_price / divisor, 4),
        total=round((entry.amount or 0.0) / divisor, 2),
        group=KINDS[place.kinds[0]].group if place.kinds else None,
        kinds=place.kinds,
        how=place.how,
    )


def _accelerators(
    placed: Sequence[tuple[Entry, Place]], catalog: Catalog, found: totals.Sum
) -> tuple[str | None, int | None, list[str]]:
    servers, doubts = [], []
    for one, place in placed:
        if one.left_out or place.kinds[:1] not in ([], ["servers"]):
            continue
        named = named_in(catalog, one.text, one.quantity or 1) or named_in(catalog, one.part)
        if named and not place.holds_gpus:
            doubts.append(f"Line {one.where} names GPUs but is too cheap to hold them; they are not counted.")
        elif named and one.amount and one.quantity is None:
            doubts.append(f"Line {one.where} has no quantity, and is taken as one.")
        servers.append(
            Offered(one.where, named if place.holds_gpus else None, one.quantity or 1, one.amount or 0)
        )
    # They may be alternatives, which must not be added up.
    priced = [one.where for one in servers if one.named and one.total]
    sheets = dict.fromkeys(where.rpartition("!")[0] for where in priced)
    if len(sheets) > 1 and (found.in_parts or not found.stated):
        raise InputError(
            f"has servers on several sheets ({', '.join(sheets)}), and no total of them all; "
            f"name the sheet {by('sheet')}"
        )
    if len(priced) > 1 and found.in_parts:
        raise InputError("has several totals, and none of them all; keep one offer in each file")
    name, gpus, uncounted = gpus_in(servers)
    return name, gpus, doubts + uncounted


def _doubts(entries: Sequence[Entry]) -> Iterator[str]:
    for one in entries:
        if one.left_out == totals.BELOW:
            yield f"Line {one.where} stands below the total, and is not counted."
        elif one.doubt and not one.left_out:
            yield f"Line {one.where}: {one.doubt}."


def _quote(name: str, rows: Sequence[Row], catalog: Catalog, hints: Hints) -> Quote:
    tables = split_tables(rows, hints.columns)
    (found, unchecked), notes = _added(tables, hints), _notes(tables)
    currency, unsure = _currency(tables, notes, hints)
    divisors = totals.tax_divisors(found, *_said_of_tax(tables, notes), hints.tax)
    placed = list(zip(found.entries, places_of(found.entries, catalog, hints.groups), strict=True))
    every = [
        (one, _line(one, place, divisor)) for (one, place), divisor in zip(placed, divisors, strict=True)
    ]
    pairs = [(entry, line) for entry, line in every if not entry.left_out]
    lines, noted = [line for _, line in pairs], included_by_notes(notes)
    total = round(sum(line["total"] for line in lines), 2)
    accelerator, gpus, uncounted = _accelerators(placed, catalog, found)
    counted = [(entry, place) for entry, place in placed if not entry.left_out]
    years, terms = cover.support_years(counted, noted.get("support"), hints.support_years)
    covers = [kind for kind in KINDS if kind in noted or any(kind in line["kinds"] for line in lines)]
    switches = [one["description"] for one in lines if one["kinds"][:1] == ["switches"]]
    storage = [(one["description"], one["quantity"]) for one in lines if one["kinds"][:1] == ["storage"]]
    return Quote(
        file=name,
        currency=currency,
        total=total,
        stated_total=found.stated.amount if found.stated else None,
        checked=bool(found.stated) and found.agrees,
        tax_removed=round(found.total - total, 2) if max(divisors) > 1 else 0.0,
        accelerator=accelerator,
        gpus=gpus,
        knobs=dict(stated_knobs(switches, storage)),
        support_years=years,
        lines=lines,
        left_out=[line for entry, line in every if entry.left_out],
        unplaced=[line["line"] for line in lines if line["group"] is None],
        covers=covers,
        gaps=gap_groups(covers),
        warnings=[*unchecked, *_doubts(found.entries), *unsure, *uncounted, *terms, *cover.thin(counted)],
    )
