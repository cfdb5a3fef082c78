"""A quote's rows as tables of entries: lines, discounts, taxes and the totals that it states."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from typing import NamedTuple

from explorer.errors import InputError
from explorer.readers.quotes.amounts import amount_of, count_of, scale_in, share_in
from explorer.readers.quotes.columns import (
    MONEY,
    Header,
    column_number,
    header_of,
    header_strength,
    role_of,
    tax_basis,
)
from explorer.readers.quotes.kinds import included_by_notes
from explorer.readers.quotes.sheets import MAX_LETTERS, UNCALCULATED, Cell, Row
from explorer.readers.quotes.words import any_of, hits, names, plain, says, without

LINE, DISCOUNT, TAX, TOTAL, SUBTOTAL = "line", "discount", "tax", "total", "subtotal"


class Entry(NamedTuple):
    role: str
    where: str
    text: str
    amount: float | None  # None for what has no price of its own
    quantity: float | None = None
    unit_price: float | None = None
    unit: str = ""
    section: str = ""  # its category, or the title above it
    part: str = ""
    left_out: str = ""  # why it is not counted
    tax_rate: float | None = None
    basis: str = ""  # "before" tax or "with" it, where its label or its column says so
    doubt: str = ""
    included: bool = False  # it has no price, and says that it needs none


@dataclass
class Table:
    header: Header | None  # None for the rows above a sheet's first header
    sheet: str
    rows: list[Row] = field(default_factory=list)


class Form(NamedTuple):
    """How a table's amounts are read."""

    unit_price: int | None
    total: int | None
    mark: str | None
    scale: float


def split_tables(rows: Sequence[Row], columns: Mapping[str, str]) -> list[Table]:
    named = tuple(name for name in columns.values() if column_number(name) is None)
    tables: list[Table] = []
    for sheet, own in groupby(rows, lambda row: row.sheet):
        left = list(own)
        tables.append(Table(None, sheet))
        while left:
            row, *left = left
            texts = row.texts
            if left and _heads_two_rows(row, left[0]):
                texts = _joined(texts, left.pop(0).texts)
            if header_strength(texts, named) or _heads_named_columns(row, left, columns, tables[-1]):
                own_columns = columns if all(plain(one) in map(plain, texts) for one in named) else {}
                tables.append(Table(header_of(texts, own_columns), sheet))
            else:
                tables[-1].rows.append(row)
    for name in named:
        headings = [text for one in tables if one.header for text in one.header.headings if text]
        if plain(name) not in map(plain, headings):
            raise InputError(
                f"no header has a column {name!r}" + f"; it has {', '.join(headings)}" * bool(headings)
            )
    return [table for table in tables if table.rows or table.header]


def _heads_named_columns(row: Row, below: Sequence[Row], columns: Mapping[str, str], table: Table) -> bool:
    """In a language that is not known, the header is the first row with words in each numbered column."""
    places = [column_number(name) for name in columns.values()]
    if table.header or not below or len(places) < 2 or None in places:
        return False
    return all(row.cell(at).text and not amount_of(row.cell(at)) for at in places)


def _heads_two_rows(upper: Row, lower: Row) -> bool:
    """As where "Price" is merged over "Unit" and "Total"."""
    below = [text for text in lower.texts if text]
    if sum(map(bool, upper.texts)) < 3 or len(below) < 2 or any(map(amount_of, upper.cells + lower.cells)):
        return False
    headings = all(role_of(text) or names("currencies", text) or tax_basis(text) for text in below)
    joined = header_strength(_joined(upper.texts, lower.texts))
    return headings and joined > header_strength(lower.texts) and any(map(role_of, upper.texts))


def _joined(upper: Sequence[str], lower: Sequence[str]) -> list[str]:
    texts, over = [], ""
    for top, bottom in zip_longest(upper, lower, fillvalue=""):
        over = top or (over if bottom else "")
        texts.append(f"{bottom} {over}".strip())
    return texts


def label_role(label: str) -> str:
    """What a row is by its words alone. A total is the whole quote's if nothing more is said of it."""
    found = names("rows", label)
    if not found:
        return LINE
    if "payment" in found and TOTAL not in found:
        return "payment"
    summed = TOTAL in found or SUBTOTAL in found
    if TAX in found and (found[0] == TAX or summed) and (not summed or not tax_basis(label)):
        return TAX
    if DISCOUNT in found and not (summed and says("cues", "after", label)):
        return DISCOUNT
    if summed:
        remarks = re.findall(
            r"\(.*?\)", plain(label)
        )  # "(duty excluded)" makes no subtotal, but "(storage)" does
        named = re.sub(r"\(.*?\)", "", plain(label)) if all(map(tax_basis, remarks)) else label
        rest = without(named, "tax", "rows", "currencies", "scales", "plain")
        return (
            TOTAL
            if SUBTOTAL not in found and not re.sub("[壹贰叁肆伍陆柒捌玖拾佰仟万亿零整 ]", "", rest)
            else SUBTOTAL
        )
    return TAX if TAX in found and not names("kinds", label) else LINE


def _stated(row: Row, form: Form) -> Iterator[Entry]:
    """A total, a tax or a discount outside the columns: its label, and then its amount."""
    cells = [cell for cell in row.cells if cell.text]
    if len(cells) == 1:
        cells = [Cell(part.strip()) for part in re.split("[:\uff1a]", cells[0].text)]
    label = " ".join(cell.text for cell in cells if not amount_of(cell))
    amounts = list(filter(None, map(amount_of, cells)))
    role = label_role(label)
    if amounts and role not in (LINE, "payment") and not says("cues", "identifier", label):
        amount = amounts[-1].value(form.mark, scale_in([label], in_prose=True) or form.scale)
        yield Entry(
            role, row.where, label, amount, tax_rate=share_in(label), basis=tax_basis(label, of_money=True)
        )


def _continued(rows: Sequence[Row], header: Header) -> list[Row]:
    """A description may go on in the rows below it: "- 8 x H200", or "including installation"."""
    found: list[Row] = []
    described = header.all("item", "description", "detail")
    for row in rows:
        filled = [at for at, cell in enumerate(row.cells) if cell.text]
        text = plain(row.cell(filled[0]).text)
        goes_on = re.search(
            rf"^[-+•·]|^{any_of('marks', 'included')}|\d ?[x*](?![a-z])|(?<![a-z])x ?\d", text
        )
        counted = found and count_of(found[-1].cell(header.first("quantity")))
        if (
            counted
            and goes_on
            and len(filled) == 1
            and (at := filled[0]) in described
            and at < len(found[-1].cells)
        ):
            cells = list(found[-1].cells)
            cells[at] = Cell(
                f"{cells[at].text}, {row.cells[at].text.lstrip('-+•· ')}".lstrip(", ")[:MAX_LETTERS]
            )
            found[-1] = found[-1]._replace(cells=tuple(cells))
        else:
            found.append(row)
    return found


def entries_of(table: Table, form: Form) -> list[Entry]:
    if table.header is None:
        return [entry for row in table.rows for entry in _stated(row, form)]
    entries, title, category = list[Entry](), "", ""
    for row in _continued(table.rows, table.header):
        category = row.cell(table.header.first("category")).text or category  # it may be merged downwards
        entry = _entry(row, table.header, form)
        if entry is None:
            stated = list(_stated(row, form))
            entries += stated
            if not stated and _is_title(row):
                title, category = " ".join(filter(None, row.texts)), ""
        elif entry.role != "payment":
            optional = entry.role == LINE and says("marks", "optional", f"{title} {category} {table.sheet}")
            absent = entry.role == LINE and entry.amount is None and says("marks", "absent", title)
            reason = entry.left_out or "optional" * optional or "not included" * absent
            entries.append(entry._replace(section=category or title or table.sheet, left_out=reason))
            title = title if entry.role in (LINE, DISCOUNT) else ""
    return entries


def _is_title(row: Row) -> bool:
    texts = [text for text in row.texts if re.search(r"[^\W\d]", text)]
    return 0 < len(texts) <= 2 and len(texts[-1]) <= 80 and not texts[0].startswith(("-", "•", "·", "*"))


def _money(row: Row, header: Header, at: int | None, form: Form) -> float | None:
    if at is None or not (cell := row.cell(at)).text:
        return None
    try:
        if amount := amount_of(cell):
            return amount.value(form.mark, scale_in([header.headings[at]]) or form.scale)
        if cell.text == UNCALCULATED:
            raise InputError("is a formula with no stored result; open the workbook and save it")
        if cell.text.startswith(("#", "=")) or (re.match(r"\W*\d", cell.text) and "%" not in cell.text):
            raise InputError("is no amount")
    except InputError as error:
        shown = "" if cell.text == UNCALCULATED else f" {cell.text[:40]!r}"
        raise type(error)(f"line {row.where}: {header.headings[at] or 'the cell'}{shown} {error}") from None
    return None


def _description(row: Row, header: Header) -> str:
    cells = [row.cell(at) for at in header.all("item", "description", "detail")]
    texts = [cell.text for cell in cells if not (amount_of(cell) or re.fullmatch(r"[\d.]+|\W*", cell.text))]
    return ", ".join(dict.fromkeys(texts))


def _remarks(row: Row, header: Header) -> Iterator[str]:
    """What other columns add to a description: a term, and the services that a note says are included."""
    for at, heading in enumerate(header.headings):
        text, role = row.cell(at).text, header.roles[at]
        units = [unit for unit in names("terms", heading) if unit in ("years", "months")]
        if units and role in ("detail", "") and re.fullmatch(r"[1-9]\d?", text):
            yield f"{text} {units[0]}"
        elif role == "note" and included_by_notes([text]):
            yield text


def _entry(row: Row, header: Header, form: Form) -> Entry | None:
    """None for a title or a note."""
    if not row.sheet and any(row.texts[len(header.roles) :]) and any(map(amount_of, row.cells)):
        raise InputError(
            f"line {row.where}: more cells than the header; put quotes around a cell with the delimiter"
        )
    counted = row.cell(header.first("quantity"))
    quantity = count.value(form.mark) if (count := count_of(counted)) else None
    words = [cell.text for cell in row.cells if re.search(r"[^\W\d]|%", cell.text) and not amount_of(cell)]
    label = " ".join(words)
    text = _description(row, header) or label
    sums = label_role(label) != LINE and quantity is None  # whose label may stand in any column
    unit_price = (
        None
        if sums and not amount_of(row.cell(form.unit_price))
        else _money(row, header, form.unit_price, form)
    )
    total = _money(row, header, form.total, form)
    role = label_role(label if sums else text)
    if role != LINE and not sums and not _is_all_label(text, role, quantity, unit_price, total):
        role = LINE
    if role != LINE:
        amount = unit_price if total is None else total
        if role == DISCOUNT and total is None and unit_price is not None:
            amount = unit_price * (quantity or 1)
        if amount is None and not (role in (DISCOUNT, TAX) and share_in(label) and len(label) < 40):
            return None
        basis = tax_basis(label, of_money=True)
        return Entry(role, row.where, label if sums else text, amount, tax_rate=share_in(label), basis=basis)
    priced = " ".join(row.cell(at).text for at in header.all(*MONEY))
    if not (quantity is not None or total or unit_price or names("marks", priced)):
        return None
    text = ", ".join([text, *(one for one in _remarks(row, header) if one not in text)])
    included = "included" in names("marks", label)
    entry = Entry(LINE, row.where, text, total, quantity, unit_price, included=included)
    unit = f"{counted.text} {row.cell(header.first('unit')).text}"
    part = " ".join(row.cell(at).text for at in header.all("part"))
    entry = _priced(entry._replace(unit=unit, part=part), row, header, form)
    reason = _left_out(entry, row, header, form)
    if reason and entry.amount and entry.amount < 0 < (unit_price or 0):  # in brackets, as it is not added
        entry = entry._replace(amount=-entry.amount, doubt="")
    return entry._replace(left_out=reason)


def _is_all_label(
    text: str, role: str, quantity: float | None, unit_price: float | None, total: float | None
) -> bool:
    """With a quantity, "Total care support" and "Server, after discount" are lines."""
    if role == DISCOUNT:
        return (total or unit_price or 0) < 0 or not names("kinds", text)
    if role == SUBTOTAL:
        return (
            unit_price is None
            and hits("rows", text)[0].start == 0
            and (SUBTOTAL in names("rows", text) or not names("kinds", text))
        )
    return not names("kinds", text) and (role != TOTAL or unit_price is None or quantity == 1)


def _share(cell: Cell, heading: str, form: Form) -> float | None:
    """Of a column of discounts or taxes; None where it holds an amount."""
    if "%" in cell.text:
        return share_in(cell.text)
    if not (amount := amount_of(cell)):
        return None
    value = abs(amount.value(form.mark))
    if "%" in heading or says("cues", "rate", heading):
        return value if value < 1 and "%" not in heading else value / 100
    return value if value < 1 else None


def _is_among(amount: float, ways: Sequence[float], count: float) -> bool:
    return any(abs(way - amount) <= 0.005 * count + 0.001 * abs(amount) for way in ways)


def _tax_in(total: float, row: Row, header: Header, form: Form) -> float:
    """What a line's columns of tax come to, if its total holds them: their amounts, or else their rates."""
    shares = {at: _share(row.cell(at), header.headings[at], form) for at in header.all("tax")}
    amount = sum(_money(row, header, at, form) or 0 for at, share in shares.items() if share is None)
    return amount or total - total / (1 + sum(filter(None, shares.values())))


def _priced(entry: Entry, row: Row, header: Header, form: Form) -> Entry:
    """With the line's total, and the unit price that is paid."""
    quantity, unit_price, total = entry.quantity, entry.unit_price, entry.amount
    off, taxed = header.first("discount"), header.first("tax")
    share = None if off is None else _share(row.cell(off), header.headings[off], form)
    rate = None if taxed is None else _share(row.cell(taxed), header.headings[taxed], form)
    column = header.headings[next((at for at in (form.total, form.unit_price) if at is not None), 0)]
    entry = entry._replace(tax_rate=rate, basis=tax_basis(column))
    if (
        quantity is None
        and unit_price
        and total
        and (times := round(total / unit_price, 3)) > 1
        and not times % 1
    ):
        entry, quantity = entry._replace(quantity=times), times
    if unit_price is not None:
        count = 1 if quantity is None else quantity
        listed = count * unit_price
        less = abs(_money(row, header, off, form) or 0) if share is None else listed * share
        if total is None and share is None and less < min(100, listed / 1000):  # too little to be money
            less = listed * less / 100
        # A discount may be for the line or for each, in per cent, or the share that is left, as 折扣 is.
        ways = [listed - less, listed, listed - less * count, listed * (1 - less / 100), less or listed]
        if total is None and form.total is not None and names("marks", row.cell(form.total).text):
            return entry
        if total is None:
            total = listed if says("prices", "paid", column) else ways[0]
        elif total and not _is_among(total, ways, count):
            net = total - _tax_in(total, row, header, form)
            if not (net and _is_among(net, ways, count)):
                doubt = f"{count:,.10g} at {unit_price:,.2f} is {ways[0]:,.2f}, but its total is {total:,.2f}"
                return entry._replace(doubt=doubt)
            entry = entry._replace(basis="with", tax_rate=total / net - 1)
        elif not entry.basis and form.unit_price is not None:  # the total is on the unit price's footing
            entry = entry._replace(basis=tax_basis(header.headings[form.unit_price]))
    each = total / quantity if total is not None and quantity else unit_price
    return entry._replace(amount=total, unit_price=each)


def _left_out(entry: Entry, row: Row, header: Header, form: Form) -> str:
    described = header.all("item", "description", "detail")
    beside = " ".join(
        cell.text for at, cell in enumerate(row.cells) if at not in described or len(cell.text) < 12
    )
    optional = any_of("marks", "optional")
    flagged = re.fullmatch(any_of("marks", "yes"), plain(row.cell(header.first("optional")).text))
    if flagged or re.search(rf"^\W*{optional}|[(\[【] ?{optional}|\W{optional}\W*$", plain(entry.text)):
        return "optional"
    if says("marks", "optional", beside):
        return "optional"
    if entry.quantity == 0 and not entry.amount:
        return "none is ordered"
    if not entry.amount and "absent" in names("marks", f"{entry.text} {beside}"):
        return "not included"
    return "not in the total" * says("marks", "absent", row.cell(form.total).text)
