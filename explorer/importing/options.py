"""A program's options by name, from a command line or from the way that a log prints them."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from explorer.importing.reading import Cells, Reading, stated, whole
from explorer.importing.shell import DEFAULTED, UNKNOWN, unmarked

_FLAG = re.compile(r"(--[A-Za-z][\w.-]*|-[A-Za-z]{1,3})(?:=(.*))?", re.DOTALL)
_OVERRIDE = re.compile(r"\+*((?:[a-z_]+\.)+\w+|mixed_precision)=(.*)", re.DOTALL)
_PAIR = re.compile(
    r"""(?<![\w.])['"]?(\w{1,60})['"]?(?:=|: )('[^'\n]*'|"[^"\n]*"|\{[^{}\n]*\}|[^,\s(){}]+)"""
)
# The ends of the names of flags that take a value.
_VALUED = re.compile(
    r"(size|degree|len|length|layers|heads|groups|experts|topk|iters|steps|samples|tokens|interval|embeddings"
    r"|lr|decay|seed|split|style|type|dtype|format|stage|name|path|dir|folder|file|prefix|save|load|model|module"
    r"|config|project|nodes|node|gpus|rank|addr|address|host|port|endpoint|id|key|utilization|\b(?!c$)[a-z]{1,2})$"
)


class Options:
    """Names have underscores. A flag with no value holds "true"."""

    def __init__(self, values: Mapping[str, Any], *, open_ended: bool = False) -> None:
        self.values = {name: str(value) for name, value in values.items()}
        self.open_ended = open_ended  # further options may come from a variable that the file does not set

    def has(self, *names: str) -> bool:
        return any(name in self.values for name in names)

    def text(self, *names: str) -> str | None:
        """Of the first name that has a value which is known."""
        for value in (self.values[name] for name in names if name in self.values):
            if UNKNOWN not in value and (bare := unmarked(value).strip(" '\"")) not in ("", "None", "null"):
                return bare
        return None

    def word(self, *names: str) -> str | None:
        """The first word alone: what follows may be the program that a launcher starts."""
        firsts = {name: self.values[name].partition(" ")[0] for name in names if name in self.values}
        return Options(firsts).text(*names)

    def count(self, *names: str) -> int | None:
        return whole((self.word(*names) or "").strip("[]"))

    def on(self, *names: str) -> bool:
        return any((self.word(name) or "false").lower() not in ("false", "0") for name in names)

    def unknown(self) -> list[str]:
        return [name for name, value in self.values.items() if UNKNOWN in value.partition(" ")[0]]


def flags_of(words: Iterable[str]) -> Options:
    """The last of a repeated flag holds, as in argparse."""
    values: dict[str, list[str]] = {}
    name, before, open_ended = "", "", False
    for word in words:
        marks = "".join(mark for mark in (UNKNOWN, DEFAULTED) if mark in word)
        if flag := _FLAG.fullmatch(unmarked(word).strip("'\"")) or _OVERRIDE.fullmatch(unmarked(word)):
            name = flag[1].lstrip("-").replace("-", "_")
            values[name] = [marks] if flag[2] is None else [marks, flag[2]]
        else:
            # A variable where no value is awaited may stand for any flags.
            awaited = (len(values[name]) == 1 and _VALUED.search(name)) if name else before in ("", "serve")
            open_ended |= UNKNOWN in word and not unmarked(word) and not awaited
            values.get(name, []).append(word)
        before = word
    joined = {name: marks + (" ".join(rest) or "true") for name, (marks, *rest) in values.items()}
    return Options(joined, open_ended=open_ended)


def pairs_of(text: str) -> Options:
    """From `Namespace(a=1, b='x')` or `{'a': 1}`. The first of a name holds, as later ones are nested."""
    return Options(dict(reversed(_PAIR.findall(text))))


def read_options(
    reading: Reading, options: Options, given: Callable[[Options], Cells], defaults: Cells
) -> list[str]:
    """Put what the options say into the reading, and return the options that only a run would settle.

    A cell is known if it is the same whatever those turn out to be.
    """
    cells, blocking = stated(given(options)), []
    possible = defaults | cells
    for name in options.unknown():
        written = unmarked(options.values[name]).split()
        trials = [given(Options(options.values | {name: value})) for value in (*written, "true", "2", "3")]
        if moved := {key for one in trials for key in one if one[key] not in (None, cells.get(key))}:
            possible = {key: value for key, value in possible.items() if key not in moved}
            blocking.append(name)
    firm = {name: text.replace(DEFAULTED, UNKNOWN) for name, text in options.values.items()}
    sure = given(Options(firm))
    for name, value in possible.items():
        if name in cells and sure.get(name) == value:
            reading.cells.setdefault(name, value)
        elif name in cells or not options.open_ended:
            reading.usual.setdefault(name, value)
    if blocking:
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in blocking)
        reading.notes.append(f"only running the script would settle {flags}")
    if options.open_ended:
        reading.notes.append(
            "the command has a variable that the script does not set, so no default is taken"
        )
    return blocking
