"""The numbers of a quote: their decimal mark, sign, scale and currency."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from explorer.errors import InputError
from explorer.readers.quotes.hints import by
from explorer.readers.quotes.sheets import Cell
from explorer.readers.quotes.words import any_of, names, plain
from explorer.readers.tables import readings

_DIGITS = r"\d(?:[\d.,' \u2019]*\d)?(?:e[+-]?\d+)?"
_SUFFIXES = {"k": 1e3, "千": 1e3, "万": 1e4, "萬": 1e4, "m": 1e6, "mio": 1e6, "million": 1e6, "亿": 1e8}
_MOST = 1e15


class AmbiguousError(InputError):
    """A number that the other decimal mark makes a thousand times larger."""


class Amount(NamedTuple):
    readings: dict[str, float]  # by decimal mark
    scale: float | None = None  # where the cell has its own

    def value(self, mark: str | None, scale: float = 1.0) -> float:
        """Where nothing shows the mark, 285.000 is whole: no price has three decimals, but in thousands."""
        scale, values = self.scale or scale, set(self.readings.values())
        if mark in self.readings:
            return self.readings[mark] * scale
        if len(values) > 1 and scale != 1:
            small, large = sorted(values, key=abs)
            raise AmbiguousError(f"could mean {small:g} or {large:g}; name the decimal mark {by('decimal')}")
        return max(values, key=abs) * scale


def amount_of(cell: Cell) -> Amount | None:
    """None for a cell that is not money alone."""
    if "%" in cell.text:
        return None
    if cell.number is not None:
        scale = next(iter(names("scales", cell.text)), None)
        return Amount(dict.fromkeys(".,", cell.number), float(scale) if scale else None)
    if len(cell.text) > 40 or not re.search(r"\d", cell.text):
        return None
    text = re.sub(r"(?<=\d)[.,][-\u2013]+", "", plain(cell.text))  # 1.200,- has no cents
    text = re.sub(rf"{any_of('currencies')}|[$¥*]|\bkr\b\.?|\brs\b\.?|(/ ?|\b)(ea|each)\b", "", text)
    minus = r"[-\u2212\u2013▲△]"
    found = re.fullmatch(
        rf"((?:{minus}|[(+ ])*)({_DIGITS}) ?({'|'.join(_SUFFIXES)})?\.?((?:{minus}|[) ])*)", text
    )
    if not found or not (numbers := readings(found[2])) or max(numbers.values()) > _MOST:
        return None
    sign = -1 if re.search(rf"{minus}|\(", found[1] + found[4]) else 1
    return Amount({mark: sign * number for mark, number in numbers.items()}, _SUFFIXES.get(found[3]))


def count_of(cell: Cell) -> Amount | None:
    """A quantity may have its unit after it: "36 ea", "16台"."""
    found = re.fullmatch(rf"(?:x ?)?(-?{_DIGITS})\D{{0,20}}", plain(cell.text))
    return amount_of(cell if cell.number is not None or not found else Cell(found[1]))


def share_in(text: str) -> float | None:
    """The percentage that some words state."""
    found = re.search(r"(\d+(?:[.,]\d+)?) ?%", plain(text))
    return float(found[1].replace(",", ".")) / 100 if found else None


def decimal_mark(cells: Iterable[Cell]) -> str | None:
    """The one that the cells prove."""
    amounts = filter(None, map(amount_of, cells))
    marks = {mark for one in amounts if len(one.readings) == 1 for mark in one.readings}
    return marks.pop() if len(marks) == 1 else None


def scale_in(texts: Iterable[str], *, in_prose: bool = False) -> float | None:
    """The unit that headings or titles give to amounts. An amount, in digits or in words, gives none."""
    lead = (
        rf"(?:[:(]|{any_of('cues', 'unit')}) ?(?:{any_of('currencies')} ?)?"
        if in_prose
        else r"(?<![\d.,])(?<!\d )"
    )
    found = (one[1] for text in texts for one in re.finditer(rf"{lead}({any_of('scales')})", plain(text)))
    return next((float(names("scales", words)[0]) for words in found), None)


def currency_in(tiers: Sequence[Sequence[str]]) -> str | None:
    """From the first tier of texts that names one: the amounts, say, then the headings, then the titles."""
    signs = ""
    for texts in tiers:
        codes = list(dict.fromkeys(code for text in texts for code in _codes(text)))
        bare = {sign for text in texts for sign in "$¥" if sign in plain(text) and not _codes(text)}
        codes = [code for code in codes if not signs or code in _WRITTEN_WITH[signs[0]]]
        strays = [sign for sign in bare if codes and codes[0] not in _WRITTEN_WITH[sign] and not signs]
        if len(codes) > 1 or (texts is tiers[0] and (strays or len(bare) > 1)):
            if texts is not tiers[0] and signs == "$" and "USD" in codes:
                return "USD"
            remedy = (
                "convert the lines to one" if texts is tiers[0] else f"name the currency {by('currency')}"
            )
            raise InputError(f"has several currencies ({', '.join([*codes, *sorted(bare)])}); {remedy}")
        if codes:
            return codes[0]
        signs += "".join(sorted(bare))
    if signs[:1] == "¥":
        return "JPY" if re.search("[\u3040-\u30ff]|単価|見積", "".join(map("".join, tiers))) else "CNY"
    return "USD" if signs else None


_WRITTEN_WITH = {"$": ("USD", "CAD", "AUD", "SGD", "HKD", "TWD", "NZD", "MXN"), "¥": ("CNY", "JPY")}


def _codes(text: str) -> list[str]:
    return names("currencies", re.sub(any_of("cues", "not_money"), "", plain(text)))
