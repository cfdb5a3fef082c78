"""The public functions. Each imports what is heavy when it is called."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from explorer.space.read import load_space
from explorer.space.space import Space

__all__ = ["Space", "evaluate", "load_space"]

SpaceLike = Space | str | PathLike[str] | Mapping[str, Any]


def as_space(space: SpaceLike) -> Space:
    """A loaded space from a loaded space, a path or a dict."""
    return space if isinstance(space, Space) else load_space(space)


def evaluate(space: SpaceLike, draws: int = 256, seed: int = 0) -> dict[str, Any]:
    """Score the one design that a space describes, and return its result columns."""
    from explorer.scoring.score import evaluate_design

    loaded = as_space(space)
    return evaluate_design(loaded, loaded.only_design(), draws=draws, seed=seed)
