"""When another command fails on a log, a launch file or a quote, say what the file is."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from explorer.errors import InputError
from explorer.importing.formats import read_file
from explorer.readers.quotes.read import looks_like_quote

_MOST_CANDIDATES = 200
_END_BYTES = 4_000_000


def _ends(path: Path) -> bytes:
    """Enough of a large file to tell what it is, without holding up an error."""
    with path.open("rb") as file:
        start = file.read(_END_BYTES)
        file.seek(max(path.stat().st_size - _END_BYTES, len(start)))
        return start + file.read(_END_BYTES)


def what_is(path: Path) -> str | None:
    """Such as "a Megatron log"; None for a file that `import` does not read."""
    with suppress(InputError, OSError, ValueError):
        if path.is_file():  # and so no pipe, which was read once already
            return read_file(path, _ends(path)).what
    return None


def pointer(message: str, arguments: Sequence[str]) -> str | None:
    """A better message, if this one is about such a file. It may be an argument, or named in a space file."""
    named = [argument.rpartition("=")[2] for argument in arguments]
    named += re.split(r"[:,;] |\n|['\"]", message) + re.split(r"[\s:,;'\"]+", message)
    for name in list(dict.fromkeys(name.strip() for name in named))[:_MOST_CANDIDATES]:
        if not name or str(path := Path(name)) not in message:
            continue
        if what := what_is(path):
            return (
                f"{path}: this is {what}, which this command does not read. "
                f"`explorer import {shlex.quote(str(path))} --out table.csv` makes a measurement table "
                "of it, for `validate` and `calibrate`"
            )
        if "quote" not in arguments and name in arguments and looks_like_quote(path):
            return (
                f"{path}: this is a vendor's quote. `explorer quote {shlex.quote(str(path))}` reads it, "
                "and so does `quote` in an [[option]] of a space file"
            )
    return None
