"""An `[[option]]`'s price: typed with its terms, or read from a vendor's file."""

import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from explorer.catalog.entries import Catalog
from explorer.errors import InputError, suggest
from explorer.model.plant.scope import KINDS, MAIN, Terms, gap_kinds, kind_named
from explorer.readers.quotes.columns import NAMEABLE
from explorer.readers.quotes.hints import Hints, by
from explorer.readers.quotes.read import Quote, read_quote
from explorer.schema.currencies import currency_code, rates_of, usd_for
from explorer.schema.keys import Key, choices, read_name, read_value
from explorer.schema.quantities import parse_quantity
from explorer.space.document import Table
from explorer.space.files import locate

# A price that is this many times off ours has most likely been read in the wrong unit.
ODD_PRICE_RATIO = 3

_YEARS = Key("float", "years", "", name="support_years", positive=False, max=50)
_TAX = Key("float", "", "", name="quote_tax", positive=False, max=1, share=True)
_TRUST = Key("str", "", "", name="quote_trust", choices=choices("lines", "total"))


class Option(NamedTuple):
    """A whole offer. A quoted price replaces the bill of materials for the hardware that it covers."""

    knobs: dict[str, Any]
    price_usd: float | None = None
    terms: Terms = Terms()
    quote: Quote | None = None  # the file that it comes from, as it was understood

    def to_dict(self) -> dict[str, Any]:
        """Without what older run folders lack, so that those can be resumed."""
        saved: dict[str, Any] = {"knobs": self.knobs, "price_usd": self.price_usd}
        if self.terms != Terms():
            saved["terms"] = self.terms._asdict() | {"gaps": list(self.terms.gaps)}
        return saved | ({"quote": self.quote} if self.quote else {})

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Option":
        terms = Terms(**saved.get("terms", {}))
        return cls(
            dict(saved["knobs"]),
            saved["price_usd"],
            terms._replace(gaps=tuple(terms.gaps)),
            saved.get("quote"),
        )


def _text(raw: object) -> str:
    return read_name(str(raw) if type(raw) is int else raw)


def _pairs(raw: object, example: str) -> dict[str, str]:
    if not isinstance(raw, dict):
        raise InputError(f"must be a table, such as {example}")
    return {_text(key): _text(value) for key, value in raw.items()}


def _groups(raw: object) -> dict[str, str]:
    pairs = _pairs(raw, '{ 12 = "storage", "Model X" = "switches" }')
    return {key: kind_named(name.casefold()) for key, name in pairs.items()}


def _columns(raw: object) -> dict[str, str]:
    pairs = _pairs(raw, '{ total = "Sell price", quantity = "C" }')
    for role in pairs:
        if role not in NAMEABLE:
            raise InputError(f"{role!r} is no column of a quote; {suggest(role, NAMEABLE)}")
    return pairs


def _currency(raw: object) -> str:
    code = currency_code(read_name(raw), {}) or read_name(raw)
    if not re.fullmatch("[A-Za-z]{3}", code):
        raise InputError("is no currency; give its code, such as EUR")
    return code.upper()


def _tax(raw: object) -> float:
    try:
        return float(read_value(_TAX, raw))
    except InputError:
        raise InputError("must be a share, such as 13% or 0.13") from None


def _decimal(raw: object) -> str:
    if raw not in (".", ","):
        raise InputError('must be "." or ","')
    return str(raw)


# How each of the hints is read. In an option, all but the last start with `quote_`.
HINTS: dict[str, Callable[[Any], Any]] = {
    "groups": _groups,
    "columns": _columns,
    "sheet": _text,
    "currency": _currency,
    "decimal": _decimal,
    "tax": _tax,
    "trust": partial(read_value, _TRUST),
    "support_years": partial(read_value, _YEARS),
}
_OF_A_FILE = {f"quote_{name}": name for name in HINTS if name != "support_years"}
_TERMS = ("gaps", "support_years", "support_usd")
PRICE_KEYS = ("price_usd", "quote", *_OF_A_FILE, *_TERMS)


def _price(catalog: Catalog, raw: Any) -> float:
    if isinstance(raw, dict):
        raise InputError("a quote is certain; give one number")
    price_usd = parse_quantity(raw, "USD", rates_of(catalog)).value
    if price_usd <= 0:
        raise InputError("must be above zero; leave it out to use the bill of materials")
    return price_usd


def _gaps(raw: object) -> tuple[str, ...]:
    """A group is all of it. Its main part alone, where that has the same name, is `storage_only`."""
    names = [read_name(one).casefold() for one in (raw if isinstance(raw, list) else [raw])]
    known = [*MAIN, *(name for name in gap_kinds(MAIN) if name not in MAIN), "storage_only"]
    for name in names:
        if name not in known:
            raise InputError(f"{name!r} cannot be a gap; {suggest(name, known)}")
    parts = [name.removesuffix("_only") for name in names]
    return tuple(name for name, kind in KINDS.items() if name in parts or kind.group in names)


def gap_names(terms: Terms) -> list[str]:
    """Undo `_gaps`."""
    whole = [group for group in MAIN if {*gap_kinds([group])} <= {*terms.gaps}]
    parts = [name for name in terms.gaps if KINDS[name].group not in whole]
    return [*whole, *(name + "_only" * (name in MAIN) for name in parts)]


def terms_of(quote: Quote, price_usd: float) -> Terms:
    """Support takes its share of any discount."""
    paid = [line for line in quote["lines"] if line["group"] != "discount"]
    support = sum(line["total"] for line in paid if line["group"] == "support")
    share = min(support / max(sum(line["total"] for line in paid), 1e-9), 1)
    gaps = gap_kinds(quote["gaps"], quote["covers"])
    return Terms(gaps, quote["support_years"] or 0.0, float(round(share * price_usd)))


def knobs_of_quote(quote: Quote, owned_gpus: int = 0) -> dict[str, Any]:
    """A quote for an extension tells neither all the GPUs nor all the storage."""
    knobs = {"accelerator": quote["accelerator"], "gpus": quote["gpus"] and quote["gpus"] + owned_gpus}
    knobs |= {name: value for name, value in quote["knobs"].items() if not (owned_gpus and "storage" in name)}
    return {name: value for name, value in knobs.items() if value}


def doubts_of(quote: Quote, catalog: Catalog, price_usd: float | None) -> list[str]:
    """Those of the reading, and those that take the catalogue."""
    doubts = list(quote["warnings"])
    if places := quote["unplaced"]:
        doubts.append(
            f"Not placed: line{'s' * (len(places) > 1)} {', '.join(places)}. The price counts, but fills no "
            f"gap, which may then be paid for twice; name the group {by('groups')}."
        )
    if quote["accelerator"] and (gpus := quote["gpus"]):
        chip = catalog.entry("accelerator", quote["accelerator"])
        if gpus % (unit := max(chip["gpus_per_server"], chip["scale_up_domain"])):
            doubts.append(
                f"Its {gpus:,} GPUs are no whole number of our units of {unit}. They are rounded up at the "
                "same price, which flatters the offer."
            )
        ratio = price_usd and price_usd / gpus / (chip["system_price_usd"] / chip["system_gpus"])
        if ratio and not 1 / ODD_PRICE_RATIO < ratio < ODD_PRICE_RATIO:
            doubts.append(
                f"It costs {ratio:.2g} times our price of the servers for {gpus:,} GPUs; check its currency, "
                "its unit and the count."
            )
    return doubts


def _file(table: Table, catalog: Catalog, years: float | None, raw: object) -> tuple[Quote, float]:
    given = {name: table.read(key, HINTS[name]) for key, name in _OF_A_FILE.items()}
    hints = Hints(**{name: value for name, value in given.items() if value is not None}, support_years=years)
    quote = read_quote(locate(read_name(raw), table, "quote"), catalog, hints)
    if "price_usd" in table:
        return quote, 0.0
    return quote, round(quote["total"] * usd_for(quote["currency"].lower(), rates_of(catalog)), 2)


def read_offer(table: Table, catalog: Catalog, knobs: dict[str, Any], owned_gpus: int) -> Option:
    """What the option gives itself prevails over its file."""
    price_usd = table.read("price_usd", partial(_price, catalog))
    years, terms, quote = table.read("support_years", HINTS["support_years"]), Terms(), None
    for key in _OF_A_FILE if "quote" not in table else ():
        if key in table:
            table.refuse(key, 'applies only with quote = "FILE"')
    for key in _TERMS if "quote" not in table and "price_usd" not in table else ():
        if key in table:
            table.refuse(key, "applies only with a price_usd or a quote")
    if read := table.read("quote", partial(_file, table, catalog, years)):
        quote, price_usd = read[0], price_usd or read[1]
        terms, stated = terms_of(quote, price_usd), knobs_of_quote(quote, owned_gpus)
        doubts = doubts_of(quote, catalog, price_usd)
        doubts += [
            f"It gives {name} = {value}, but the option's {knobs[name]} is taken at the same price."
            for name, value in stated.items()
            if knobs.get(name, value) != value
        ]
        knobs = stated | knobs
        for doubt in doubts:
            warnings.warn(f"{quote['file']}: {doubt}", stacklevel=2)
    gaps, support_usd = table.read("gaps", _gaps), table.read("support_usd", partial(_price, catalog))
    if support_usd and price_usd and support_usd >= price_usd:
        table.refuse("support_usd", "is a part of the price, and must be below it")
    terms = Terms(
        terms.gaps if gaps is None else gaps, years or terms.support_years, support_usd or terms.support_usd
    )
    return Option(knobs, price_usd, terms, quote)


def support_share_of(option: Option | None) -> float | None:
    """Of a quote's file, whose support takes its share of a new price. A typed `support_usd` stays."""
    if not (option and option.quote and option.price_usd):
        return None
    usd = option.terms.support_usd
    return usd / option.price_usd if usd == terms_of(option.quote, option.price_usd).support_usd else None


def at_price(option: Option, usd: float) -> Option:
    share = support_share_of(option)
    terms = option.terms if share is None else option.terms._replace(support_usd=share * usd)
    return option._replace(price_usd=usd, terms=terms)
