"""A vendor's quote, as lines that add up to its total."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from pathlib import Path
from typing import Any, TypedDict

from explorer.catalog.entries import Catalog
from explorer.errors import InputError
from explorer.model.plant.scope import KINDS, gap_groups, kind_named
from explorer.readers.quotes import totals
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
from explorer.readers.quotes.kinds import (
    included_by_notes,
    kinds_of,
    section_kind,
    supports_servers,
    years_in,
)
from explorer.readers.quotes.sheets import ZIP, Cell, Row, best_header, read_rows, text_of
from explorer.readers.quotes.tables import DISCOUNT, LINE, Entry, Form, Table, entries_of, split_tables
from explorer.readers.quotes.words import plain, says

_MOST_READINGS = 16
_GLANCE_BYTES = 16_384
_GLANCE_ROLES = 3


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


def _scale(table: Table, tables: Sequence[Table]) -> float:
    """A heading's unit holds for the other amounts of its sheet, unless they name a currency of their own."""
    own = [one for one in tables if one.sheet == table.sheet]
    if titled := scale_in(note for note in _notes(own) if len(note) < 120):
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


def _given_kind(entry: Entry, groups: Mapping[str, str]) -> str | None:
    for key, name in groups.items():
        if _is_meant(key, entry):
            return kind_named(name)
    return None


def _is_meant(key: str, entry: Entry) -> bool:
    if re.fullmatch(r"(.+!)?\d+", key):
        return key in (entry.where, entry.where.rpartition("!")[2])
    return plain(key) in plain(f"{entry.text} {entry.part}")


def _placed(entries: Sequence[Entry], catalog: Catalog, hints: Hints) -> Iterator[tuple[list[str], str]]:
    """Each entry's kinds, and how they were found."""
    whole = sum(one.amount or 0 for one in entries if not one.left_out)
    bundle: tuple[str, list[str]] | None = None
    for entry in entries:
        has_gpus = named_in(catalog, entry.text) is not None
        kinds, how = kinds_of(entry.text, has_gpus=has_gpus), "by its words"
        if given := _given_kind(entry, hints.groups):
            kinds, how = [given], "as named"
        elif entry.role == DISCOUNT or (entry.amount or 0) < 0:
            kinds = [DISCOUNT]
        elif has_gpus and (entry.amount or 0) > whole / 2 and kinds[:1] != ["servers"]:
            kinds = ["servers", *(kind for kind in kinds if kind in ("support", "installation"))]
        elif kinds in ([], ["drives"]) and (titled := section_kind(entry.section)):
            kinds, how = [titled], "by its section"
        elif not kinds and named_in(catalog, entry.part):
            kinds, how = ["servers"], "by its part number"
        if entry.amount:
            bundle = (entry.where, kinds)
        elif bundle and not given:
            kinds, how = kinds or bundle[1][:1], f"in the price of line {bundle[0]}"
        yield kinds, entry.left_out or (how if kinds else "not placed")


def _line(entry: Entry, kinds: list[str], how: str, divisor: float) -> QuoteLine:
    return QuoteLine(
        line=entry.where,
        description=entry.text,
        quantity=entry.quantity,
        unit_price=None if entry.unit_price is None else round(entry.unit_price / divisor, 4),
        total=round((entry.amount or 0.0) / divisor, 2),
        group=KINDS[kinds[0]].group if kinds else None,
        kinds=kinds,
        how=how,
    )


def _support(pairs: Sequence[tuple[Entry, QuoteLine]], noted: str | None) -> tuple[float | None, list[str]]:
    """The term of the dearest support for the servers."""
    own = [(entry, line) for entry, line in pairs if "support" in line["kinds"]]
    own = [pair for pair in own if pair[1]["kinds"][0] == "servers" or supports_servers(pair[0].text)]
    own.sort(key=lambda pair: -pair[1]["total"] * (pair[1]["kinds"][0] != "servers"))
    told = [years_in(one.text, one.quantity, one.unit) or years_in(one.part) for one, _ in own]
    terms = [years for years in (*told, years_in(noted or "")) if years]
    if own and not terms:
        return None, [
            f"Line {own[0][0].where} gives no term for the support, so ours is charged too; "
            f"name its years {by('support_years')}."
        ]
    several = (
        [f"It has support for several terms; that of the dearest line, {terms[0]:g} years, is taken."]
        if len(set(terms)) > 1
        else []
    )
    return (float(terms[0]) if terms else None), several


def _accelerators(
    pairs: Sequence[tuple[Entry, QuoteLine]], catalog: Catalog, found: totals.Sum
) -> tuple[str | None, int | None, list[str]]:
    servers = [
        Offered(
            one.where,
            named_in(catalog, one.text, one.quantity or 1) or named_in(catalog, one.part),
            one.quantity or 1,
            line["total"],
        )
        for one, line in pairs
        if line["group"] in ("servers", None)
    ]
    sheets = dict.fromkeys(one.where.rpartition("!")[0] for one in servers if one.named and one.total)
    if len(sheets) > 1 and not found.stated:
        raise InputError(
            f"has servers on several sheets ({', '.join(sheets)}), and no total of them all; "
            f"name the sheet {by('sheet')}"
        )
    name, gpus, doubts = gpus_in(servers)
    uncounted = {one.where for one, _ in pairs if one.quantity is None and one.amount}
    doubts += [
        f"Line {one.where} has no quantity, and is taken as one."
        for one in servers
        if one.named and one.where in uncounted
    ]
    return name, gpus, doubts


def _quote(name: str, rows: Sequence[Row], catalog: Catalog, hints: Hints) -> Quote:
    tables = split_tables(rows, hints.columns)
    found, doubts = _added(tables, hints)
    notes = _notes(tables)
    currency, unsure = _currency(tables, notes, hints)
    for key in hints.groups:
        if not any(_is_meant(key, entry) for entry in found.entries):
            raise InputError(f"no line has the number or the words {key!r}")
    headings = [one.header.headings[at] for one in tables if one.header for at in one.header.all(*MONEY)]
    clauses = [
        part for note in (*headings, *notes) for part in re.split(r"[;。]|(?<=[a-z]{5})\. ", plain(note))
    ]
    taxed = [part for part in clauses if tax_basis(part) or says("rows", "tax", part)]
    said = next(filter(None, map(tax_basis, taxed)), "")
    divisors = totals.tax_divisors(found, said, next(filter(None, map(share_in, taxed)), None), hints.tax)
    placed = zip(found.entries, _placed(found.entries, catalog, hints), divisors, strict=True)
    every = [(entry, _line(entry, *kinds, divisor)) for entry, kinds, divisor in placed]
    pairs = [(entry, line) for entry, line in every if not entry.left_out]
    lines = [line for _, line in pairs]
    total = round(
        sum(
            (one.amount or 0) / divisor
            for one, divisor in zip(found.entries, divisors, strict=True)
            if not one.left_out
        ),
        2,
    )
    accelerator, gpus, uncounted = _accelerators(pairs, catalog, found)
    noted = included_by_notes(notes)
    years, terms = (
        (hints.support_years, [])
        if hints.support_years is not None
        else _support(pairs, noted.get("support"))
    )
    covers = [kind for kind in KINDS if kind in noted or any(kind in line["kinds"] for line in lines)]
    switches, storage = (
        [one for one in lines if one["kinds"][:1] == [kind]] for kind in ("switches", "storage")
    )
    doubts += [
        f"Line {one.where}{':' * one.doubt[0].isdigit()} {one.doubt}." for one, _ in pairs if one.doubt
    ]
    doubts += [
        f"Line {one.where} stands below the total, and is not counted."
        for one, _ in every
        if one.left_out == totals.BELOW
    ]
    return Quote(
        file=name,
        currency=currency,
        total=total,
        stated_total=found.stated.amount if found.stated else None,
        checked=bool(found.stated) and found.agrees,
        tax_removed=round(found.total - total, 2) + 0.0,
        accelerator=accelerator,
        gpus=gpus,
        knobs=dict(
            stated_knobs(
                [one["description"] for one in switches],
                [(one["description"], one["quantity"]) for one in storage],
            )
        ),
        support_years=years,
        lines=lines,
        left_out=[line for entry, line in every if entry.left_out],
        unplaced=[line["line"] for line in lines if line["group"] is None],
        covers=covers,
        gaps=gap_groups(covers),
        warnings=[*doubts, *unsure, *uncounted, *terms],
    )
