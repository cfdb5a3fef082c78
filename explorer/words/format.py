"""Figures and column names as people read them."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from explorer.schema.batch import Declared
from explorer.schema.columns import split_quantile
from explorer.wording import MISSING, count, currency, hours, money, number, percent
from explorer.workloads.kinds import KNOBS, declared_as, split_prefix

_OF_A_LIST = {
    "p_on_front": Declared("float", "", "", title="On front", share=True),
    "p_near_front": Declared("float", "", "", title="Near front", share=True),
}
_NONE: Mapping[str, str] = {}
_UNDECLARED = Declared("float", "", "")
_UNIT_SUFFIX = re.compile(r"_(usd|gb_s|s|ms|kw|mwh|gb|tb|gbps|hours|tonnes)$")
_CAPITALS = {"gpus": "GPUs", "nics": "NICs", "rl": "RL"} | {
    word: word.upper()
    for word in ("gpu", "nic", "cpu", "hbm", "it", "kv", "mfu", "mtbf", "tp", "pp", "vpp", "cp", "ep", "dp")
}


def _declared(column: str) -> Declared:
    return declared_as(column) or _OF_A_LIST.get(column, _UNDECLARED)


def is_share(column: str) -> bool:
    """Whether the column is read as a percentage."""
    return _declared(column).share


def is_wait(column: str) -> bool:
    return "wait_" in _declared(column).name


def unit(column: str) -> str:
    """The declared unit of a result column or knob; empty where it has none."""
    return _declared(column).unit


def within_sentence(words: str) -> str:
    return words if words[:2].isupper() or words.startswith("ZeRO") else words[:1].lower() + words[1:]


def title(column: str, qualifiers: Mapping[str, str] = _NONE) -> str:
    """A column's name in words, with what a workload's `qualifiers` add to it.

    >>> title("capex_usd"), title("days_to_train_p90"), title("it_power_kw")
    ('Capex', 'Days to train, P90', 'IT power')
    """
    owner, rest = split_prefix(column)
    plain, quantile = split_quantile(rest)
    words = " ".join(_CAPITALS.get(word, word) for word in _UNIT_SUFFIX.sub("", plain).split("_"))
    name = _declared(column).title or words
    name = f"{_CAPITALS.get(owner, owner)} {within_sentence(name)}" if owner else name
    name = name[:1].upper() + name[1:]
    return ", ".join(filter(None, (name, qualifiers.get(plain), quantile[1:].upper())))


def label(column: str, qualifiers: Mapping[str, str] = _NONE) -> str:
    """The title with its unit, for an axis.

    >>> label("capex_usd"), label("days_to_train"), label("mfu")
    ('Capex (USD)', 'Days to train', 'MFU (%)')
    """
    name, measure = title(column, qualifiers), "%" if is_share(column) else unit(column)
    measure = measure.replace("USD", currency().code.upper())
    said = measure == "NICs" or measure.lower() in name.lower().replace(",", "").split()
    return f"{name} ({measure})" if measure and not said else name


def heading(column: str, qualifiers: Mapping[str, str] = _NONE) -> str:
    """The title over values that `value` writes: with the unit, unless they carry it."""
    return (title if unit(column).startswith("USD") or is_share(column) or is_wait(column) else label)(
        column, qualifiers
    )


def value(column: str, amount: Any, *, with_unit: bool = False) -> str:
    """A value of any column or knob. Money and shares always carry their sign.

    >>> value("capex_usd", 4.95e7), value("mfu", 0.3947), value("power_kw", 2916.2, with_unit=True)
    ('$49.5M', '39.5%', '2,916 kW')
    """
    if amount is None or (isinstance(amount, float) and not math.isfinite(amount)):
        return MISSING
    if isinstance(amount, bool):
        return "yes" if amount else "no"
    if isinstance(amount, str):
        return amount
    if is_share(column):
        return percent(amount, 1 if _declared(column).name in ("mfu", "goodput", "spare_fraction") else 0)
    if is_wait(column):
        return hours(amount)
    measure = unit(column)
    if measure.startswith("USD"):
        return money(amount)
    if isinstance(amount, int) or abs(amount) >= 1000:
        text = count(amount)
    else:
        text = f"{amount:g}" if column in KNOBS else number(amount)
    return f"{text} {measure}" if with_unit and measure else text


def interval(column: str, row: Mapping[str, Any]) -> str:
    """A column's P10 to P90, or nothing where the row has none or they are the same.

    >>> interval("capex_usd", {"capex_usd_p10": 4.44e7, "capex_usd_p90": 5.76e7})
    '$44.4M-$57.6M'
    """
    plain = split_quantile(column)[0]
    low, high = (value(plain, row.get(plain + suffix)) for suffix in ("_p10", "_p90"))
    return "" if low == high else f"{low}{' to ' if '-' in low + high else '-'}{high}"


def csv_cell(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers stay numbers.

    >>> csv_cell("=1+1"), csv_cell(-2.5), csv_cell(None), csv_cell(["knee", "cheapest"])
    ("'=1+1", -2.5, '', 'knee; cheapest')
    """
    if isinstance(cell, list | tuple):
        cell = "; ".join(map(str, cell))
    if cell is None or (isinstance(cell, float) and not math.isfinite(cell)):
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    if not isinstance(cell, str):
        return cell
    text = re.sub("\r\n?", "\n", cell)  # a bare carriage return would go unquoted, and start a new row
    return "'" + text if text[:1] in ("\t", "\n") or text.lstrip()[:1] in ("=", "+", "-", "@") else text


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A whole CSV file, in which no cell is a formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([csv_cell(cell) for cell in row] for row in (header, *rows))
    return text.getvalue()
