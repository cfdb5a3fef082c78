"""The accelerator that a quote names, how many it holds, and what it states of its fabric and storage."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from explorer.catalog.entries import Catalog, Entry
from explorer.readers.quotes.amounts import amount_of
from explorer.readers.quotes.sheets import Cell
from explorer.readers.quotes.words import any_of, in_digits, names, says

_TIMES = r"(?:x|\*|块|张|颗|卡|基|枚)"
_COUNT = r"(?<![\w.])(?<!\d,(?=\d{3}))(?<!\b\d,)(\d{1,5})"
_TRAILS = (
    r"(?:[ \-]?(?:sxm\d?|pcie|nvl|oam|gpu|npu|\d+ ?gb?|hbm\d?e?|[1-4](?= ?[x*])))*"  # "H100 SXM5 80GB x 8"
)
_FORMS = ("pcie", "nvl")


class Named(NamedTuple):
    entry: Entry | None  # None for a form of the chip that the catalogue lacks
    each: int | None  # the GPUs in one unit, where the line tells
    card: bool  # a bare accelerator, and no server
    assumed: bool = False  # `each` is the usual number


class Offered(NamedTuple):
    """A line of servers or accelerators."""

    where: str
    named: Named | None
    quantity: float
    total: float


def _spaced(text: str) -> str:
    """Digits and Latin letters apart from Chinese ones, which count as word characters."""
    return re.sub(r"(?<=[^\x00-\x7f])(?=[0-9a-z])", " ", in_digits(text))


def _mention(catalog: Catalog, text: str) -> tuple[Entry, re.Match[str]] | None:
    found = []
    for entry in catalog.entries("accelerator").values():
        for name in (entry.name, *entry.aliases):
            body = r"[ \-_]?".join(map(re.escape, re.findall(r"[a-z]+|\d+", name.casefold())))
            if match := re.search(
                rf"(?:(?<![a-z0-9])|(?<=\dx)){body}(?:(?![\da-wyz])|(?<=\db)(?=\d\b))", text
            ):
                found.append((entry, match))
    return min(found, key=lambda one: (one[1].start(), -one[1].end()), default=None)


def _form(catalog: Catalog, entry: Entry, text: str, match: re.Match[str]) -> Entry | None:
    """ "H100 80GB PCIe" is not the H100 that its first word names."""
    chip, near = entry.name.partition("-")[0], re.split(r"[,;]", text[match.start() : match.end() + 24])[0]
    form = next((form for form in _FORMS[::-1] if re.search(rf"{form}(?![a-z]|\d\d)", near)), None)
    if form and "sxm" in entry.name and not re.search("sxm|hgx|dgx", text):
        return catalog.match("accelerator", f"{chip}-{form}")
    size = re.search(r"(\d+) ?gb", near)
    sized = size and catalog.match("accelerator", f"{chip}-{size[1]}gb")
    return sized if sized and ("sxm" in sized.name) == ("sxm" in entry.name) else entry


def _number(pattern: str, text: str) -> int | None:
    found = re.search(pattern, text)
    return int(found[1]) if found else None


def _each(text: str, match: re.Match[str], usual: int, quantity: float) -> int | None:
    """The GPUs in one unit of a line, by the counts that its words give."""
    before, after = text[: match.start()], text[match.end() :]
    times = re.search(rf"{_COUNT} ?(?:\) ?|{_TIMES} ?|(?<= ))(?:{any_of('makers')}[ \-]*)*$", before)
    direct = int(times[1]) if times else _number(rf"^{_TRAILS} ?[x*] ?(\d\d?)(?![\w.]| ?[gt]b)", after)
    rack = _number(r"nvl ?(\d\d+)(?!\d| ?gb)", text)
    told = rack or _number(rf"{_COUNT}[ \-]?(?:x ?)?{any_of('cues', 'gpus')}", text)
    if times and direct and direct != told:
        words = text[times.start() : match.end()]
        if rack or "dgx" in words or ("hgx" in words and direct not in (4, usual)):  # "4 x DGX B200"
            unit = told if told and told != direct * usual else usual
            return unit * (1 if direct == quantity else direct)
    if direct and told and direct != told:
        return told if told % direct == 0 and told > usual else None
    hosts = _number(rf"{_COUNT} ?(?:x ?|-)?(?:(?:gpu|compute) )?{any_of('cues', 'hosts')}", text)
    count = direct or told
    return count * hosts if count and hosts and count <= usual and hosts != quantity else count


def named_in(catalog: Catalog, description: str, quantity: float = 1.0) -> Named | None:
    text = _spaced(description)
    if (mention := _mention(catalog, text)) is None:
        return None
    entry, match = mention
    form, usual = _form(catalog, entry, text, match), int(entry["gpus_per_server"])
    if each := _each(text, match, usual, quantity):
        return Named(form, each, card=False)
    if re.search("[dh]gx", text) and not entry["rack_servers"]:
        hosts = _number(rf"{_COUNT}[ \-]?{any_of('cues', 'hosts')}", text) if quantity == 1 else None
        return Named(form, usual * (hosts or 1), card=False, assumed=True)
    is_server = says("kinds", "server", text.replace("server edition", ""))
    housed = is_server or says("cues", "system", text) or "rack" in names("kinds", text)
    is_card = says("cues", "card", text) and not (
        housed or re.search(r"\du\b", text) or entry["rack_servers"]
    )
    return Named(form, 1 if is_card else None, card=is_card)


def _held(lines: Sequence[Offered], at: int, usual: int) -> float:
    """The GPUs of one line. A part of a server may be counted for each server, or for all of them."""
    line = lines[at]
    assert line.named and line.named.each
    gpus = line.quantity * line.named.each
    host = next(
        (one for one in reversed(lines[:at]) if one.total and not (one.named and one.named.card)), None
    )
    if not line.total and host and gpus <= usual and (gpus == usual or gpus % host.quantity):
        return gpus * host.quantity
    return gpus


def gpus_in(lines: Sequence[Offered]) -> tuple[str | None, int | None, list[str]]:
    """The accelerator on which most is spent, their number, and what is doubtful about them."""
    named = [(one, one.named) for one in lines if one.named]
    if not named:
        return None, None, ["No line names an accelerator of the catalogue."]
    dearest, chip = max(named, key=lambda pair: pair[0].total)
    if chip.entry is None:
        return None, None, [f"Line {dearest.where} names a form of the accelerator that the catalogue lacks."]
    name, usual = chip.entry.name, int(chip.entry["gpus_per_server"])
    same = {one.where for one, its in named if its.entry is chip.entry}
    doubts = [
        f"Line {one.where} has another accelerator. Its price counts, and its GPUs do not."
        for one, _ in named
        if one.where not in same and one.total
    ]
    counted = [
        (at, one, one.named)
        for at, one in enumerate(lines)
        if one.where in same and one.named and one.named.each
    ]
    # Servers, the cards in them and a bundle's parts may each name the same GPUs.
    views = [
        [
            (one, its, _held(lines, at, usual))
            for at, one, its in counted
            if (bool(one.total), its.card) == view
        ]
        for view in ((True, False), (True, True), (False, False), (False, True))
    ]
    views = sorted(filter(None, views), key=lambda view: all(its.assumed for _, its, _ in view))
    counts = [sum(gpus for *_, gpus in view) for view in views]
    priced = {
        count
        for count, view in zip(counts, views, strict=True)
        if view[0][0].total and not view[0][1].assumed
    }
    untold = [one for one, its in named if one.where in same and one.total and not its.each]
    if (
        not counts
        or len(priced) > 1
        or counts[0] % 1
        or counts[0] <= 0
        or (untold and views[0][0][0].total and not views[0][0][1].card)
    ):
        return (
            name,
            None,
            [*doubts, f"Line {(untold or [dearest])[0].where} does not tell how many GPUs there are."],
        )
    doubts += [
        f"Line {one.where} gives no count of GPUs, and is taken to have the usual {its.each} in each."
        for one, its, _ in views[0]
        if its.assumed
    ]
    if others := [count for count in counts if count != counts[0]]:
        doubts.append(
            f"The servers have {counts[0]:,.0f} GPUs, which is taken, but their parts {others[0]:,.0f}."
        )
    return name, int(counts[0]), doubts


def stated_knobs(
    switches: Sequence[str], storage: Sequence[tuple[str, float | None]]
) -> Iterator[tuple[str, Any]]:
    """Only what can be read in one way: one kind of switch, and one lot of storage with one size."""
    fabrics = {name for text in switches for name in names("fabrics", text)}
    fabrics -= {"roce"} if "spectrum-x" in fabrics else set()
    if len(fabrics) == 1:
        yield "scale_out", fabrics.pop()
    if len(storage) != 1 or (storage[0][1] or 1) != 1:
        return
    text, number = storage[0][0], r"(\d+(?:[.,]\d+)*) ?"
    for knob, unit in (("shared_storage_tb", r"([TP])B(?![/a-zA-Z])"), ("shared_storage_gb_s", r"([GT])B/s")):
        found = re.findall(number + unit, text)
        if len(found) == 1 and not re.search(
            rf"[x*\u00d7] ?{number}{unit}|{number}{unit} ?[x*\u00d7]|\d \d{{3}} ?{unit}", text
        ):
            amount = amount_of(Cell(found[0][0]))
            if amount and len(values := set(amount.readings.values())) == 1 and (size := values.pop()):
                yield knob, size * (1000 if found[0][1] == ("P" if knob.endswith("tb") else "T") else 1)
