"""The month of a software release."""

import re
from dataclasses import dataclass

from explorer.catalog.entries import Catalog, fold
from explorer.errors import InputError
from explorer.schema.knobs import Knob

_MONTH = re.compile(r"(?:(20\d\d)[-/.](\d\d?)(?:[-/.]\d\d?)?|(\d\d)\.(\d\d)(?:\.\d+)?)")


def read_month(raw: object) -> str:
    """From a month, a day, or a container's tag.

    >>> read_month("2025/9"), read_month("2025-09-30"), read_month("25.09")
    ('2025-09', '2025-09', '2025-09')
    """
    found = None if isinstance(raw, float) else _MONTH.fullmatch(str(raw).strip())
    year, month = (int(part) for part in found.groups() if part) if found else (0, 0)
    if not 1 <= month <= 12:
        raise InputError('must be a year and a month in quotes, such as "2025-09"')
    return f"{2000 + year % 100}-{month:02}"


def years_between(earlier: str, later: str) -> float:
    first, second = (12 * int(month[:4]) + int(month[5:]) for month in map(read_month, (earlier, later)))
    return (second - first) / 12


@dataclass(eq=False)
class MonthKnob(Knob):
    def read(self, raw: object, catalog: Catalog) -> str | None:
        return None if isinstance(raw, str) and fold(raw) in self.open_words else read_month(raw)
