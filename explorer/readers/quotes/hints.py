"""What the user says of a quote's file, and how an error asks for it."""

from collections.abc import Mapping
from typing import NamedTuple


class Hints(NamedTuple):
    groups: Mapping[str, str] = {}  # by a line's number, or words of its description
    columns: Mapping[str, str] = {}  # a heading, letter or number for some of columns.NAMEABLE
    sheet: str | None = None
    currency: str | None = None
    decimal: str | None = None
    tax: float | None = None  # the rate that the prices include
    trust: str | None = None  # "lines" or "total", where they disagree
    support_years: float | None = None


def by(hint: str) -> str:
    """Where a hint is given, to follow a remedy."""
    flag = hint.replace("_", "-") if hint == "support_years" else hint.removesuffix("s")
    return f"(--{flag}, or {'quote_' * (hint != 'support_years')}{hint} in an option)"
