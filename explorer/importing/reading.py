"""What a file says of one run, before it is joined with other files and with `--set`."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

TRAINING, COLLECTIVES, SERVING = "training", "collectives", "serving"

# By column of the table. A name that starts with "_" only serves to work out others.
Cells = dict[str, Any]


@dataclass
class Reading:
    kind: str
    program: str
    line: int = 0  # where the run starts in its file, if the file has lines to tell runs apart by
    cells: Cells = field(default_factory=dict)  # what the file states, or what follows from that
    usual: Cells = field(default_factory=dict)  # the program's defaults, which all else overrides
    shape: dict[str, Any] = field(default_factory=dict)  # as the keys of a config.json
    points: list[Cells] = field(default_factory=list)  # a row's measurements each; a launch file has none
    notes: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    host: str = ""  # where several wrote runs of their own into one file

    def get(self, name: str) -> Any:
        return self.cells.get(name, self.usual.get(name))

    def derive(self, name: str, value: Any, *grounds: str) -> None:
        """Fill a blank. What rests on a default is no surer than the default."""
        if value is not None and name not in self.cells:
            sure = all(ground in self.cells for ground in grounds)
            (self.cells if sure else self.usual)[name] = value


def stated(cells: Mapping[str, Any]) -> Cells:
    return {name: value for name, value in cells.items() if value is not None}


def number(value: Any) -> float | None:
    """A finite number as programs print it, with commas between thousands; else None."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    text = str(value).strip()
    if re.fullmatch(r"\d{1,3}(,\d{3})+(\.\d+)?", text):
        text = text.replace(",", "")
    try:
        return found if math.isfinite(found := float(text)) else None
    except ValueError:
        return None


def positive(value: Any) -> float | None:
    found = number(value)
    return found if found and found > 0 else None


def whole(value: Any) -> int | None:
    """Above zero: programs write 0, -1 and "auto" for what they work out themselves."""
    found = positive(value)
    return int(found) if found and found.is_integer() and found < 2**53 else None


def quotient(top: int | None, bottom: int | None) -> int | None:
    return whole(top / bottom) if top and bottom else None


def product(*factors: int | None) -> int | None:
    return math.prod(factor or 0 for factor in factors) or None
