"""A log's text, without what terminals and launchers add to it."""

import gzip
import io
import re
import zlib
from itertools import groupby
from pathlib import Path
from statistics import median

from explorer.errors import InputError
from explorer.readers.text import decoded

MAX_LOG_BYTES = 500_000_000
_WIDTHS = range(60, 251)  # of a terminal
_MOST_PIECES = 5  # of a wrapped line, as a rule

# Colours come with their escape, with a stand-in for it, or without it after a copy and paste.
_COLOUR = re.compile(
    r"\x1b\[[0-9;?]*[A-Za-z]|(?:\^\[|\\033|\\x1b|\\e|#033|\u241b|\ufffd)?\[\d{1,2}(?:;\d{1,3})*m"
)
_FENCE = re.compile(r"(?m)^```\w*$")  # around what was copied from a page
_HOST = r"\[\d+,\d+\](?= ?<std)| *\d+(?:\.\d+){0,3}: |\[pod/[^\]\n]*\] |[A-Za-z][\w.-]*\d: "
_PREFIX = re.compile(
    rf"(?m)^(?:{_HOST}| ?<std(?:out|err)>:|\[(?:default|rank) ?\d+\]:|\d{{4}}-\d\d-\d\dT[\d:.]+Z )+"
)


def log_text(data: bytes, path: Path) -> str:
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_LOG_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path}: cannot be unpacked ({error})") from None
        if len(data) > MAX_LOG_BYTES:
            raise InputError(f"{path}: unpacks to more than the limit of {MAX_LOG_BYTES:,} bytes")
    try:
        text = decoded(data, path)
    except InputError:
        # Ranks that share a file cut each other's characters, and a crash leaves runs of zeros.
        text = re.sub("\r\n?", "\n", data.replace(b"\0", b"").decode(errors="replace"))
    return _FENCE.sub("", _COLOUR.sub("", text)).replace("\u00a0", " ")


def unprefixed(text: str) -> str:
    """Without the rank or the host that a launcher puts before each line."""
    return _PREFIX.sub("", text)


def by_host(text: str) -> dict[str, dict[int, str]]:
    """The lines that a launcher put each host's or task's name before, by their numbers."""
    hosts: dict[str, dict[int, str]] = {}
    labelled = re.compile(_HOST)
    for number, line in enumerate(text.split("\n"), 1):
        if label := labelled.match(line):
            hosts.setdefault(label[0].strip(" :[]"), {})[number] = line
    return hosts


def unwrapped(text: str) -> str:
    """With the lines that a terminal seems to have broken joined. Lines keep their numbers."""
    lines = text.split("\n")
    width = max(map(len, lines))
    runs = [len(list(run)) for full, run in groupby(lines, lambda line: len(line) == width) if full]
    # A table's rows are also of one width, but come in long runs.
    if width in _WIDTHS and len(runs) >= 3 and median(runs) < _MOST_PIECES:
        start, broken = 0, False
        for at, line in enumerate(list(lines)):
            if broken and not _PREFIX.match(line) and _outline(line) != _outline(lines[start]):
                lines[start], lines[at] = lines[start] + line, ""
            else:
                start = at
            broken = len(line) == width
    return "\n".join(lines)


def _outline(line: str) -> str:
    return re.sub(r"[\d\s.]+", "0", line[:60])[:12]


def line_of(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def last(pattern: str, text: str) -> str | None:
    """The pattern's one group, where it last matches."""
    found = re.findall(pattern, text)
    return found[-1] if found else None


def sections(text: str, starts: list[int]) -> list[tuple[int, str]]:
    """The text cut at these positions, each piece with the line that it starts on."""
    pieces, line = [], 1
    for start, stop in zip([0, *starts], [*starts, len(text)], strict=True):
        if text[start:stop].strip():
            pieces.append((line, text[start:stop]))
        line += text.count("\n", start, stop)
    return pieces
