"""The stated limits on sizes. Each is set above real use, and checked before memory is taken."""

from typing import NamedTuple

from explorer.errors import InputError

MAX_FILE_BYTES = 1_000_000
MAX_NESTING = 12
MAX_INCLUDES = 32
MAX_CHOICES = 1_000
MAX_OPTIONS = 1_000
MAX_ENTRIES = 500
MAX_OBJECTIVES = 8
MAX_GPUS = 4_194_304
MAX_TRIALS = 10_000_000
MAX_DRAWS = 65_536
MAX_GRID = 20_000_000


class Bound(NamedTuple):
    most: int
    what: str
    remedy: str


BOUNDS = {
    "file_bytes": Bound(MAX_FILE_BYTES, "bytes in a space file or an included file", "check the path"),
    "nesting": Bound(MAX_NESTING, "levels of tables and lists", "no key of a space file is that deep"),
    "includes": Bound(MAX_INCLUDES, "included files", "merge some of them"),
    "choices": Bound(MAX_CHOICES, "choices for one knob", "list fewer"),
    "options": Bound(MAX_OPTIONS, "[[option]] tables", "list knobs under [cluster] instead"),
    "entries": Bound(MAX_ENTRIES, "catalogue entries of one kind in a file", "keep those that are used"),
    "objectives": Bound(MAX_OBJECTIVES, "objectives", "turn some into limits"),
    "workloads": Bound(16, "[[workload]] tables", "join some of them"),
    "jobs": Bound(5_000_000, "jobs in all the queues over the longest one's span", "cut the longest trace"),
    "gpus": Bound(MAX_GPUS, "GPUs", "ask for fewer"),
    "trials": Bound(MAX_TRIALS, "trials", "lower --trials"),
    "draws": Bound(MAX_DRAWS, "draws", "lower --draws"),
    "grid": Bound(MAX_GRID, "combinations in an exhaustive sweep", "fix some knobs, or drop --exhaustive"),
}


def check_bound(name: str, count: int, *, least: int = 1) -> int:
    """The count, if it is within the limit of this name in BOUNDS."""
    most, what, remedy = BOUNDS[name]
    if count < least:
        raise InputError(f"{name} is {count}, but must be at least {least}")
    if count > most:
        raise InputError(f"{count:,} {what} is above the limit of {most:,}; {remedy}")
    return count
