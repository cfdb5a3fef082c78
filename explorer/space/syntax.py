"""TOML text to plain values, with the line of each key and a remedy for the usual slips."""

import re
import tomllib
from collections.abc import Collection, Mapping
from os import PathLike, fspath
from typing import Any

from explorer.errors import InputError, suggest
from explorer.schema.bounds import MAX_NESTING, check_bound

KeyPath = tuple[str | int, ...]

_PART = r"""(?:[A-Za-z0-9_-]+|"[^"\n]*"|'[^'\n]*')"""
_DOTTED = rf"{_PART}(?:[ \t]*\.[ \t]*{_PART})*"
_HEADER = re.compile(rf"\s*(\[\[?)\s*({_DOTTED})\s*\]\]?\s*(?:#.*)?$")
_ASSIGNMENT = re.compile(rf"\s*({_DOTTED})\s*=")
_TOO_DEEP = f"is nested above the limit of {MAX_NESTING} levels"
_SYNONYMS = {"minimise": "minimize", "maximise": "maximize", "catalogue": "catalog", "options": "option"}


def key_name(spelling: str) -> str:
    """A key in any case, with spaces or dashes for underscores, in its own spelling."""
    name = re.sub(r"[\s_-]+", "_", spelling.strip().casefold())
    return _SYNONYMS.get(name, name)


def suggest_key(word: str, known: Collection[str]) -> str:
    """As `suggest`, but a word of a longer key ("price", "days") finds that key."""
    holding = [repr(key) for key in known if f"_{word}_" in f"_{key}_"]
    return f"did you mean {' or '.join(holding[:4])}?" if holding else suggest(word, known)


def split_key(dotted: str) -> list[str]:
    return [part.strip("\"'") for part in re.findall(r"""\s*("[^"]*"|'[^']*'|[^.\s][^.]*)""", dotted)]


def parse_toml(text: str, label: str) -> dict[str, Any]:
    # The parser's work grows with the square of a dotted key's length, so this is looked at first.
    if re.search(rf"(?:\.[ \t]*{_PART}[ \t]*){{{8 * MAX_NESTING}}}", text):
        raise InputError(f"{label}: {_TOO_DEEP}")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{label}: {_TOO_DEEP}") from None
    except ValueError as error:
        if (mended := _without_paste_marks(text)) != text:
            return parse_toml(mended, label)
        raise InputError(_syntax_message(str(error), text, label)) from None


def _without_paste_marks(text: str) -> str:
    """What comes along from a web page or a chat: no-break spaces and a Markdown fence. Lines stay put."""
    spaced = re.sub("[\u00a0\u2000-\u200a\u202f\u3000]", " ", re.sub("[\u200b\ufeff]", "", text))
    return re.sub(r"(?m)^`{3}[a-z]*[ \t]*$", "", spaced)


def _syntax_message(error: str, text: str, label: str) -> str:
    place = re.search(r" \(at line (\d+), column \d+\)$", error)
    lines = text.rstrip().split("\n")
    number = min(int(place[1]), len(lines)) if place else len(lines)
    cause, line = re.sub(r" \(at [^()]*\)$", "", error), lines[number - 1].strip()
    if not place and "end of document" not in error:
        return f"{label}: not valid TOML: {cause.partition(';')[0]}"
    return (
        f"{label}, line {number}: not valid TOML: {cause}, in {line[:100]!r}; {_syntax_remedy(cause, line)}"
    )


def _syntax_remedy(cause: str, line: str) -> str:
    if re.search("[\u201c\u201d\u2018\u2019]", line):
        return 'use straight quotes (") in place of curly ones'
    if "twice" in cause or "overwrite" in cause:
        return "give each section and key once"
    if "\\" in line:
        return "write paths with / or in single quotes"
    if re.search(r"=\s*(True|False|TRUE|FALSE)\b", line):
        return "write true and false in lower case"
    if "=" not in line and ":" in line:
        return "a space file is TOML, with key = value under [section]"
    return 'write key = value, with text and quantities in quotes ("h100", "15T") and decimals with a point'


def key_lines(text: str) -> dict[KeyPath, int]:
    """The line on which each section and key first appears. Keys inside { } have their table's line."""
    lines: dict[KeyPath, int] = {}
    section: KeyPath = ()
    counts: dict[KeyPath, int] = {}
    for number, line in enumerate(text.split("\n"), start=1):
        if header := _HEADER.match(line):
            path = section = tuple(map(key_name, split_key(header[2])))
            if header[1] == "[[":
                counts[path] = counts.get(path, -1) + 1
                path = section = (*path, counts[path])
            elif path[:1] in counts:  # a table within the latest of those
                path = section = (path[0], counts[path[:1]], *path[1:])
        elif assignment := _ASSIGNMENT.match(line):
            path = (*section, *map(key_name, split_key(assignment[1])))
        else:
            continue
        for end in range(1, len(path) + 1):
            lines.setdefault(path[:end], number)
    return lines


def plain(value: Any, label: str, depth: int = 0) -> Any:
    """A copy in the types that TOML gives, from whatever a script built. None leaves a key out."""
    if depth > MAX_NESTING:
        raise InputError(f"{label}: {_TOO_DEEP}")
    if hasattr(value, "tolist"):  # NumPy arrays and scalars
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item, label, depth + 1) for key, item in value.items() if item is not None}
    if isinstance(value, range):
        check_bound("choices", len(value), least=0)
    if isinstance(value, list | tuple | range):
        return [plain(item, label, depth + 1) for item in value]
    return fspath(value) if isinstance(value, PathLike) else value
