"""Recognise a quote's header, and what each column holds."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from explorer.errors import InputError
from explorer.readers.quotes.words import hits, names, plain, says

NAMEABLE = ("description", "quantity", "unit_price", "total", "discount", "category")
MONEY = ("total", "unit_price", "price")

_LONGEST_HEADING = 60
# Of several in one heading, the first here holds: "Total price" is a total, and "Item quantity" a quantity.
_ORDER = (
    "quantity", "unit_price", "total", "note", "price", "discount", "tax", "currency", "optional",
    "description", "category", "detail", "part", "unit", "item",
)  # fmt: skip


class Header(NamedTuple):
    headings: tuple[str, ...]
    roles: tuple[str, ...]  # empty for a column that is not read

    def all(self, *roles: str) -> list[int]:
        return [at for at, role in enumerate(self.roles) if role in roles]

    def first(self, role: str) -> int | None:
        return next(iter(self.all(role)), None)


def tax_basis(text: str, *, of_money: bool = False) -> str:
    """Whether prices are "before" tax or "with" it, where the words say. Of money, "net" is enough."""
    if says("rows", "tax", text) or says("tax", "alone", text):
        found = names("tax", text)
    else:
        found = [
            basis
            for basis, cue in (("before", "net"), ("with", "gross"))
            if of_money and says("cues", cue, text)
        ]
    return next((basis for basis in ("before", "with") if basis in found), "")


def role_of(heading: str) -> str:
    if len(heading) > _LONGEST_HEADING or re.search(r"[1-9]\d\d", heading):
        return ""
    # What stands in brackets is a unit or a remark, unless it is all that tells two prices apart.
    inside = names("columns", " ".join(re.findall(r"\((.*?)\)", plain(heading))))
    name = re.sub(r"\(.*?\)", " ", plain(heading))
    found = [hit.name for hit in hits("columns", name)]
    found += [role for role in inside if role in MONEY and "price" in found]
    if name.strip() == "unit":
        return "unit"
    if "unit" in found and "price" in found:
        found.append("unit_price")
    role = next((role for role in _ORDER if role in found), "")
    if role in MONEY and "tax" in found and not tax_basis(name):
        return "tax"
    if role in MONEY and "discount" in found and not says("prices", "paid", name):
        return "discount"
    return "total" if role == "tax" and tax_basis(name) else role


def header_strength(cells: Sequence[str], named: Sequence[str] = ()) -> int:
    """The number of roles that a row names; 0 if it is no header."""
    if any(re.fullmatch(r"\W{0,4}\d[\d\W]*", cell.strip()) for cell in cells):
        return 0
    if named and {plain(one) for one in named} <= {plain(cell) for cell in cells}:
        return len(_ORDER)
    roles = {role_of(cell.strip()) for cell in cells} - {""}
    texts = roles & {"description", "item", "detail", "category", "part"}
    is_header = (texts and roles & {*MONEY, "quantity"}) or ("quantity" in roles and roles & {*MONEY})
    return len(roles) if is_header else 0


def column_number(name: str) -> int | None:
    """From 0, of a column that is named by its letter or its number."""
    if re.fullmatch(r"[A-Z]", name):
        return ord(name) - ord("A")
    return int(name) - 1 if re.fullmatch(r"[1-9]\d?", name) else None


def header_of(cells: Sequence[str], columns: Mapping[str, str]) -> Header:
    """The user's `columns` give a heading, a letter or a number for some roles."""
    roles, headings = [role_of(cell) for cell in cells], [plain(cell) for cell in cells]
    places = {}
    for role, name in columns.items():
        at = headings.index(plain(name)) if plain(name) in headings else column_number(name)
        if at is None or at >= len(cells):
            raise InputError(f"no column is called {name!r}; the header has {', '.join(filter(None, cells))}")
        places[at] = role
    taken = {*columns, *(MONEY if columns.keys() & {*MONEY} else ())}
    roles = [places.get(at, "" if role in taken else role) for at, role in enumerate(roles)]
    return Header(tuple(cells), tuple(roles))


def price_columns(header: Header) -> list[tuple[int | None, int | None]]:
    """The likeliest columns of the unit price and the line's total; several where headings cannot tell."""

    def rank(at: int) -> tuple[bool, int]:
        heading = header.headings[at]
        found = names("prices", heading)
        return tax_basis(heading, of_money=True) == "with", 1 if "list" in found else -("paid" in found)

    def best(*roles: str) -> list[int | None]:
        least = min(map(rank, header.all(*roles)), default=None)
        return [at for at in header.all(*roles) if rank(at) == least] or [None]

    if header.all("total"):
        return [(best("unit_price", "price")[0], total) for total in best("total")]
    if header.all("unit_price"):
        units = best("unit_price", "price")
        own = [at for at in units if at in header.all("unit_price")]
        if not own:  # "Unit list price" beside "Net price"
            return [pair for at in units for pair in ((at, None), (None, at))]
        return [(unit, total) for unit in own for total in [at for at in units if at not in own] or [None]]
    return [pair for at in best("price") for pair in dict.fromkeys(((at, None), (None, at)))]
