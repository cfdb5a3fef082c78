"""Recognise a currency by its sign, code or name. Only dollars are ever taken at face value."""

import re
from collections.abc import Mapping

from explorer.catalog.entries import Catalog
from explorer.errors import InputError

Rates = Mapping[str, float]  # USD for one unit, by lower-case currency code

RATE_PREFIX = "usd_per_"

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
    return {
        key.removeprefix(RATE_PREFIX): figure.value
        for key, figure in figures.items()
        if re.fullmatch(RATE_PREFIX + "[a-z]{3}", key) and figure.unit.count("/") <= 1
    }


def currency_code(spelling: str, rates: Rates) -> str | None:
    """The code meant by a sign, code or name; None if it is no currency."""
    word = spelling.casefold()
    if word == "¥":
        if "cny" in rates and "jpy" in rates:
            raise InputError("¥ could be yuan or yen, and both have a rate; write CNY or JPY")
        return "jpy" if "jpy" in rates else "cny"
    return word if word in rates else _CODES.get(word)


def usd_for(code: str, rates: Rates) -> float:
    if code == "usd":
        return 1.0
    if code not in rates:
        raise InputError(
            f"{code.upper()} has no exchange rate; give the dollars that one {code.upper()} buys, "
            f"as {code} = RATE under [assumptions.usd_per]"
        )
    return rates[code]
