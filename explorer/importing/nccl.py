"""The output of nccl-tests and rccl-tests: a row for each size of each test."""

import math
import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from explorer.importing.reading import COLLECTIVES, Cells, Reading, stated
from explorer.importing.text import last, sections

_TYPE = r"(?:float|double|half|bfloat16|u?int(?:8|32|64)?|char|f(?:p|loat)?8\w*|bf8)"
_REAL = r"\d+(?:\.\d+)?(?:e[+-]?\d+)?"
_RATE = r"(\d+\.\d\d|\d{4}\.\d)(?!\d)"  # new versions keep to six characters
_ERRORS = r"(N/A|\d(?:\.\d+)?e[+-]\d+|\d+)(?![\d.])"
_TIMING = rf"\s+({_REAL})\s+{_RATE}\s+{_RATE}(?:[ \t]+{_ERRORS})?"
_HEAD = rf"(?<![\d.])(\d{{1,16}})[ \t]+\d+[ \t]+{_TYPE}\b"
ROW = re.compile(rf"{_HEAD}(?:\s+([a-z]+))?(?:\s+(-?\d+))??{_TIMING}(?:{_TIMING})?")
_DEVICE = re.compile(r"Rank +(\d+) +(?:Group +(\d+) +)?Pid +\d+ +on +(\S+) +device +\d+ +\[[^\]\n]*\] *(.*)")
_OPENING = re.compile(
    r"nThread:? \d|[nr]ccl-tests:? [Vv]ersion|Collective test starting|Using devices|out-of-place"
)
_CLOSING = re.compile(r"Avg bus bandwidth.*(?:[\s#]*Collective test concluded.*)?")
# The library's own messages land in the middle of a row.
_CHATTER = re.compile(r"[A-Za-z][\w.-]{0,80}:\d+:\d+ \[\d+\] [^\n]*?[NR]CCL (?:INFO|WARN)[^\n]*")

_NAMES = {
    "all_reduce": "all.?reduce", "all_gather": "all.?gather", "reduce_scatter": "reduce.?scatter",
    "all_to_allv": "all.?to.?allv", "all_to_all": "all.?(?:to|2).?all", "send_recv": "send.?recv",
    "broadcast": "broadcast", "reduce": "reduce", "scatter": "scatter", "gather": "gather",
    "hypercube": "hypercube",
}  # fmt: skip
_NAME = "|".join(f"(?P<{name}>{pattern})" for name, pattern in _NAMES.items())
# Bus bandwidth is algorithm bandwidth times this, times (ranks - 1) / ranks.
_PASSES = {"all_reduce": 2, "all_gather": 1, "reduce_scatter": 1, "all_to_all": 1}
_MODELLED = (*_PASSES, "send_recv")


class _Row(NamedTuple):
    point: Cells
    operation: str | None
    rooted: bool
    factor: tuple[float, float]  # the least and the most that busbw / algbw can be, given their rounding


def _rounding(figure: str) -> float:
    digits, _, power = figure.partition("e")
    return 0.6 * 10.0 ** min(int(power or 0) - len(digits.partition(".")[2]), 30)


def _row(match: re.Match[str]) -> _Row | None:
    """None unless its figures agree with each other, which those of a broken line do not."""
    size, time_us, algbw, busbw = int(match[1]), float(match[4]), float(match[5]), float(match[6])
    rounding, of_algbw, of_busbw = map(_rounding, match.group(4, 5, 6))
    least, most = (size / max(time_us + side, 1e-9) / 1e3 for side in (rounding, -rounding))
    if size and not least - of_algbw <= algbw <= most + of_algbw:
        return None
    factor = ((busbw - of_busbw) / most, (busbw + of_busbw) / least) if least else (0.0, math.inf)
    in_place = float(match[8]) if match[8] else None
    point = {"bytes": size, "time_us": time_us, "busbw_gb_s": busbw, "in_place_time_us": in_place}
    return _Row(stated(point), match[2], not (match[3] or "-").startswith("-"), factor)


def _is_wrong(match: re.Match[str]) -> bool:
    """A count of wrong elements. Old versions print a rounding error there, which is far below 1."""
    return any(float(count) >= 1 for count in (match[7], match[11]) if count not in (None, "N/A"))


def _starts(text: str) -> list[int]:
    """Where each further test begins: after the last one's summary, or else at its own heading."""
    starts = []
    for before, after in pairwise(ROW.finditer(text)):
        between = before.end(), after.start()
        if closed := _CLOSING.search(text, *between):
            starts.append(closed.end())
        elif _OPENING.search(text, *between) or int(after[1]) < int(before[1]):
            starts.append(before.end())
    return starts


def _collective(head: str, file_name: str, rows: list[_Row], reading: Reading) -> None:
    """As the test says; else as its figures show; else by the name of the file."""
    low, high = max(row.factor[0] for row in rows), min(row.factor[1] for row in rows)

    def possible(pattern: str, text: str) -> list[str]:
        """Only an all-reduce has more bus than algorithm bandwidth, and among several ranks never less."""
        found = {match.lastgroup or "" for match in re.finditer(pattern, text, re.IGNORECASE)}
        return [name for name in found if (not 0.4 < high < 0.99 if name == "all_reduce" else low < 1.01)]

    sums = rows[0].operation not in (None, "none")
    named = possible(rf"test starting: (?:{_NAME})_perf", head) or possible(rf"(?:{_NAME})_perf", head)
    hinted = possible(_NAME, file_name)
    if len(named) == 1 or low > 1.01:
        reading.cells["collective"] = named[0] if named else "all_reduce"
    elif len(hinted) == 1:
        reading.usual["collective"] = hinted[0]
    elif rows[0].rooted and high >= 0.999:
        reading.cells["collective"] = "reduce" if sums else "broadcast"
    elif sums and low > 0.4 and high < 0.999:
        reading.usual["collective"] = "reduce_scatter"


def _ranks(collective: str | None, rows: list[_Row]) -> tuple[float, float]:
    """The fewest and the most that give the printed bus bandwidths."""
    low, high = max(row.factor[0] for row in rows), min(row.factor[1] for row in rows)
    if collective not in _PASSES or low > high or low >= _PASSES[collective]:
        return 1, math.inf
    low, high = low / _PASSES[collective], high / _PASSES[collective]
    return math.ceil(1 / (1 - low)), math.floor(1 / (1 - high)) if high < 1 else math.inf


def _machine(head: str, rows: list[_Row], reading: Reading) -> None:
    listing = head[max(head.rfind("Using devices"), 0) :]
    devices = {int(rank): rest for rank, *rest in _DEVICE.findall(listing)}
    # Under NCCL_TESTS_SPLIT, each group runs a collective of its own.
    hosts = Counter(host for group, host, _ in devices.values() if group in ("", "0"))
    fewest, most = _ranks(reading.get("collective"), rows)
    if devices and len(devices) == max(devices) + 1 and fewest <= hosts.total() <= most:
        reading.cells |= {"gpus": hosts.total(), "_hosts": len(hosts), "_host_gpus": max(hosts.values())}
    elif fewest == most:
        reading.derive("gpus", int(most), "collective")
        reading.notes.append(f"there is no whole list of devices; gpus is {most:,.0f}, by busbw over algbw")
    elif devices:
        reading.notes.append("the list of devices is not whole")
    if len(names := {name.strip() for *_, name in devices.values()} - {""}) == 1:
        reading.cells["_device"] = names.pop()
    elif names:
        reading.cells["_device"] = " and ".join(sorted(names))


def _fabric(text: str, reading: Reading) -> None:
    if reading.get("_hosts") == 1:
        return
    if len(links := set(re.findall(r"\[\d+\]\w+:\d+/(IB|RoCE)\b", text))) == 1:
        reading.usual["scale_out"] = {"IB": "infiniband", "RoCE": "roce"}[links.pop()]
    # Not made the row's fabric: a fall-back to sockets is the fault that an acceptance test should find.
    if last(r"Using network (\w+)", text) == "Socket":
        reading.usual.pop("scale_out", None)
        reading.notes.append("NCCL used TCP sockets, and no RDMA; if that is meant, give --set scale_out=tcp")


def _test(line: int, text: str, file_name: str) -> Reading:
    reading, matches = Reading(COLLECTIVES, "nccl-tests", line), list(ROW.finditer(text))
    if re.search(r"cputime\s+algbw", text):
        reading.notes.append("a test that reports the CPU's time is left out; run it without -C")
        return reading
    wrong = sum(map(_is_wrong, matches))
    rows = [row for match in matches if not _is_wrong(match) and (row := _row(match))]
    if wrong:
        reading.notes.append(f"the results are WRONG at {wrong:,} of the sizes, which are left out")
    elif re.search(r"Out of bounds values *: *\d+ FAILED", text):
        reading.notes.append("the test says that its check of the results FAILED")
    if broken := len(re.findall(_HEAD, text)) - len(rows) - wrong:
        reading.notes.append(f"rows that are cut off, or whose figures disagree, are left out: {broken:,}")
    if not rows:
        return reading
    head = text[: matches[0].start()]
    _collective(head, file_name, rows, reading)
    if reading.get("collective") not in (None, *_MODELLED):
        reading.notes.append(f"{reading.get('collective')} is left out, as the model has no such collective")
        return reading
    _machine(head, rows, reading)
    reading.points = [row.point for row in rows]
    return reading


def read_nccl(text: str, file_name: str) -> list[Reading]:
    if "busbw" not in text and not ROW.search(text):
        return []
    quiet = _CHATTER.sub("", text) if "CCL " in text else text
    if not ROW.search(quiet):
        return [_test(1, quiet, file_name)] if "out-of-place" in text else []
    pieces = sections(quiet, _starts(quiet))
    # A file's name can tell the collective of one test only.
    readings = [_test(line, piece, file_name if len(pieces) == 1 else "") for line, piece in pieces]
    lines = text.split("\n")
    for reading, stop in zip(readings, [*(line for line, _ in pieces[1:]), len(lines)], strict=True):
        _fabric("\n".join(lines[reading.line - 1 : stop]), reading)
    return readings
