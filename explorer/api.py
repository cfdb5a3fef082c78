"""The public functions. Each imports what is heavy when it is called."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from explorer.space.read import load_space
from explorer.space.space import Space

if TYPE_CHECKING:
    from explorer.runs.run import Run

__all__ = ["evaluate", "load_space", "open_run", "sweep"]

SpaceLike = Space | str | PathLike[str] | Mapping[str, Any]


def as_space(space: SpaceLike) -> Space:
    """A loaded space from a loaded space, a path or a dict."""
    return space if isinstance(space, Space) else load_space(space)


def evaluate(space: SpaceLike, draws: int = 256, seed: int = 0) -> dict[str, Any]:
    """Score the one design that a space describes, and return its result columns."""
    from explorer.scoring.score import evaluate_design

    loaded = as_space(space)
    return evaluate_design(loaded, loaded.only_design(), draws=draws, seed=seed)


def sweep(
    space: SpaceLike,
    out: str | PathLike[str],
    *,
    trials: int | None = None,
    exhaustive: bool = False,
    draws: int | None = None,
    seed: int | None = None,
    resume: bool = False,
    workers: int | None = None,
    address: str | None = None,
    ray: bool = True,
    islands: int | None = None,
    report: bool = True,
    progress: bool = False,
) -> "Run":
    """Search a space, write the run folder `out`, and open it. With nothing feasible, the front is empty.

    The options are those of `explorer sweep`. Left out, `trials` (5,000), `draws` (256), `seed` (0) and
    `islands` (8) take their defaults, or the values of the run that is resumed.
    """
    from explorer.search.settings import Request
    from explorer.search.sweep import run_sweep

    request = Request(trials, exhaustive, draws, seed, islands, resume, ray, workers, address)
    run_sweep(as_space(space), Path(out).expanduser(), request, progress=progress)
    return open_run(out)


def open_run(path: str | PathLike[str]) -> "Run":
    """Open the folder that a sweep wrote."""
    from explorer.runs import run

    return run.open_run(path)
