"""Recognise a currency by its sign, code or name. Only dollars are ever taken at face value."""

import re
from collections.abc import Mapping

from explorer.catalog.entries import Catalog, Figure
from explorer.catalog.load import load_catalog
from explorer.errors import InputError, suggest
from explorer.wording import Currency

Rates = Mapping[str, float]  # USD for one unit, by lower-case currency code

RATE_PREFIX = "usd_per_"
_DEAREST_USD = 4  # no currency is worth more, so a higher rate has been typed upside down

_SPELLINGS = {
    "usd": ("$", "us$", "dollar", "dollars", "美元"),
    "cny": ("rmb", "yuan", "renminbi", "元", "人民币", "cn¥", "rmb¥"),
    "eur": ("€", "euro", "euros"),
    "gbp": ("£", "pound", "pounds"),
    "jpy": ("yen", "円", "jp¥"),
    "inr": ("₹", "rupee", "rupees"),
    "krw": ("₩", "won"),
    "aud": ("a$", "au$"),
    "brl": ("r$",),
    "cad": ("c$", "ca$"),
    "hkd": ("hk$",),
    "sgd": ("s$",),
    "twd": ("nt$",),
    **dict.fromkeys(("aed", "chf", "dkk", "ils", "mxn", "myr", "nok", "nzd", "pln", "sar", "sek", "zar"), ()),
}
_CODES = {spelling: code for code, spellings in _SPELLINGS.items() for spelling in (code, *spellings)}


def rates_of(catalog: Catalog) -> dict[str, float]:
    figures = catalog.entry("assumptions", "default").figures
    return {key.removeprefix(RATE_PREFIX): figure.value for key, figure in figures.items() if is_rate(key)}


def is_rate(key: str) -> bool:
    """Whether this figure of the assumptions is an exchange rate, as `usd_per_cny` is."""
    return re.fullmatch(RATE_PREFIX + "[a-z]{3}", key) is not None


def with_rate(catalog: Catalog, code: str, rate: Figure) -> Catalog:
    """The shipped catalogue, with this catalogue's assumptions and one more exchange rate among them."""
    if not 0 < rate.low <= rate.high <= _DEAREST_USD:
        raise InputError(
            f"must be the dollars that one {code.upper()} buys (as cny = 0.14, not 7.1), above 0 and at most "
            f"{_DEAREST_USD}"
        )
    assumptions = catalog.to_dict()["assumptions"]
    meaning = f"Dollars that one {code.upper()} buys"
    field = {"unit": "ratio", "meaning": meaning, "positive": True, "optional": True}
    assumptions["fields"].setdefault(RATE_PREFIX + code, field)
    declared = load_catalog().with_saved({"assumptions": assumptions})
    return declared.with_entry("assumptions", "default", {RATE_PREFIX + code: rate})


def currency_code(spelling: str, rates: Rates) -> str | None:
    """The code meant by a sign, code or name; None if it is no currency."""
    word = spelling.casefold()
    if word == "¥":
        if "cny" in rates and "jpy" in rates:
            raise InputError("¥ could be yuan or yen, and both have a rate; write CNY or JPY")
        return "jpy" if "jpy" in rates else "cny"
    return word if word in rates else _CODES.get(word)


def shown_code(spelling: str, rates: Rates) -> str:
    """The code of a currency in which money can be shown."""
    if (code := currency_code(spelling, rates)) is None:
        raise InputError(f"is no currency; {suggest(spelling.casefold(), [*_SPELLINGS, *rates])}")
    usd_for(code, rates)
    return code


def shown_currency(catalog: Catalog) -> Currency:
    code = catalog.entry("assumptions", "default").get("currency", "usd")
    return Currency(code, usd_for(code, rates_of(catalog)))


def usd_for(code: str, rates: Rates) -> float:
    if code == "usd":
        return 1.0
    if code not in rates:
        raise InputError(
            f"{code.upper()} has no exchange rate; give the dollars that one {code.upper()} buys, "
            f"as {code} = RATE under [assumptions.usd_per]"
        )
    return rates[code]
