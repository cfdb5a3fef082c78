"""Numbers and lists as they are written in a sentence."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

MISSING = "-"

_SCALES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))
_UNITLESS = ("", "fraction", "ratio", "count")
_SIGNS = {"usd": "$", "eur": "€", "gbp": "£", "cny": "¥", "jpy": "JP¥", "inr": "₹", "krw": "₩"}


class Currency(NamedTuple):
    code: str = "usd"
    usd: float = 1.0  # that one unit buys

    @property
    def sign(self) -> str:
        return _SIGNS.get(self.code, f"{self.code.upper()} ")


_SHOWN = ContextVar("currency", default=Currency())  # noqa: B039, a tuple


def currency() -> Currency:
    """The one in which money is now written."""
    return _SHOWN.get()


@contextmanager
def money_in(shown: Currency) -> Iterator[None]:
    """Amounts are dollars throughout, and are converted only as they are written."""
    token = _SHOWN.set(shown)
    try:
        yield
    finally:
        _SHOWN.reset(token)


def number(amount: float, digits: int = 3) -> str:
    """With this many significant digits, or all of the whole part.

    >>> [number(x) for x in (1234.5, 30.04, 0.01234, 9.996, 0, 2.5e-7)]
    ['1,234', '30.0', '0.0123', '10.0', '0', '2.5e-07']
    """
    if not math.isfinite(amount):
        return MISSING
    if abs(amount) < 1e-4 or abs(amount) >= 1e15:
        return f"{amount + 0:.{digits}g}"
    exponent = int(f"{amount:.{digits - 1}e}".partition("e")[2])
    return f"{amount:,.{max(digits - 1 - exponent, 0)}f}"


def money(usd: float, digits: int = 3) -> str:
    """Dollars, in the currency that is shown.

    >>> [money(x) for x in (49_507_972, 999_900, -1250, 1.973, 0.0421, 0)]
    ['$49.5M', '$1.00M', '-$1.25k', '$1.97', '$0.0421', '$0']
    """
    if not math.isfinite(usd):
        return MISSING
    return f"{'-' if usd < 0 else ''}{currency().sign}{scaled(abs(usd) / currency().usd, digits)}"


def whole_money(usd: float) -> str:
    """Every digit, and no sign."""
    return f"{usd / currency().usd:z,.0f}"


def hours(time_h: float) -> str:
    """A wait.

    >>> [hours(x) for x in (0, 0.001, 0.2, 5.25)]
    ['0 s', '3.6 s', '12 min', '5.25 h']
    """
    if time_h < 1 / 3600:
        return "0 s" if time_h == 0 else "<1 s"
    if time_h < 1:
        return f"{number(time_h * 60, 2)} min" if time_h >= 1 / 60 else f"{number(time_h * 3600, 2)} s"
    return f"{number(time_h)} h"


def percent(share: float, decimals: int = 0) -> str:
    """A share that is never rounded to none or all.

    >>> percent(0.676), percent(0.998), percent(0.001), percent(1)
    ('68%', '>99%', '<1%', '100%')
    """
    if not math.isfinite(share):
        return MISSING
    step = 0.01 / 10**decimals
    if 0 < share <= step / 2:
        return f"<{step:.{decimals}%}"
    return f">{1 - step:.{decimals}%}" if 1 - step / 2 <= share < 1 else f"{share:,.{decimals}%}"


def scaled(amount: float, digits: int) -> str:
    rounded = abs(float(f"{amount:.{digits - 1}e}"))
    scale, letter = next((step for step in _SCALES if rounded >= step[0]), (1.0, ""))
    return number(amount / scale, digits) + letter


def count(amount: float, digits: int = 3) -> str:
    """A count in full, or from a million up with a letter.

    >>> count(1152), count(15e12), count(5_652_053)
    ('1,152', '15T', '5.65M')
    """
    return f"{amount:,.0f}" if abs(amount) < 1e6 else re.sub(r"\.0+(?=\D)", "", scaled(amount, digits))


def relative(share: float, *, signed: bool = False) -> str:
    """A difference or a part as a percentage, with a decimal where it is small."""
    return f"{share:{'+' if signed else ''}z,.{0 if abs(share) >= 0.0995 else 1}%}"


def unit_suffix(unit: str) -> str:
    """What follows a figure. Money has its sign in front, and a pure number has nothing."""
    if unit.startswith("USD"):
        return unit.removeprefix("USD")
    return "" if unit in _UNITLESS else f" {unit}"


def amount(value: float, unit: str) -> str:
    return (money(value) if unit.startswith("USD") else number(value)) + unit_suffix(unit)


def span(low: float, high: float, unit: str) -> str:
    """Such as "4.10 to 11.0 days"."""
    if amount(low, unit) == amount(high, unit):
        return amount(high, unit)
    return f"{money(low) if unit.startswith('USD') else number(low)} to {amount(high, unit)}"


def setting(value: Any) -> str:
    """A knob's value, as it is typed."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:,.10g}"
    return "none" if value is None else str(value)


def listed(items: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
