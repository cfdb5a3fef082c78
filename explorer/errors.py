"""The errors that a user can mend, and help in wording them."""

import difflib
from collections.abc import Iterable


class ExplorerError(Exception):
    """A failure with a known cause. The command prints it without a traceback."""


class InputError(ExplorerError, ValueError):
    """Bad input. The message names the file, key, value and remedy."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A remedy for an unknown name: the nearest known one, or else the choices."""
    names = list(known)
    near = difflib.get_close_matches(word.lower(), names, n=1, cutoff=0.6)
    if near:
        return f"did you mean {near[0]!r}?"
    return "choose from " + ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
