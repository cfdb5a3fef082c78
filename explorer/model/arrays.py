"""The model's array types, and the few numerical helpers that it shares. Uncited forms are our own."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A scalar or a NumPy array; every formula broadcasts.
Array: TypeAlias = float | NDArray[Any]
Flags: TypeAlias = bool | np.bool_ | NDArray[np.bool_]

TINY = 1e-30
LOGISTIC_SCALE = 1.702  # brings the logistic curve within 0.01 of the normal distribution's
HOUR_S = 3600.0
DAY_S = 24 * HOUR_S
YEAR_S = 365 * DAY_S


def soft_max(a: Array, b: Array) -> Array:
    """The longer of two times that run side by side, plus some jitter where they are close (a 4-norm)."""
    a2, b2 = a * a, b * b
    return np.sqrt(np.sqrt(a2 * a2 + b2 * b2))


def exposed(time_s: Array, window_s: Array) -> Array:
    """What is left of a transfer once it has hidden behind `window_s` of other work."""
    return np.maximum(time_s - window_s, 0.0)


def count_up(x: Array) -> Array:
    """A ceiling that forgives rounding error, so that 3.0000000001 parts are 3."""
    return np.ceil(x - 1e-9)


def some(values: Array | Flags) -> bool:
    """`np.any`, at a fifth of its cost for each call."""
    return bool(np.count_nonzero(values))


def choose(condition: Flags, if_true: Callable[[], Array], if_false: Callable[[], Array]) -> Array:
    """`np.where` that skips a branch which no element takes."""
    if (count := np.count_nonzero(condition)) == np.size(condition):
        return if_true()
    return np.where(condition, if_true(), if_false()) if count else if_false()


def expected_maximum(count: Array) -> Array:
    """Of `count` standard normals; within 3% from 8 to a million."""
    log = np.log(count)
    square: Array = np.maximum(2 * log - np.log1p(np.pi * log) + 0.1 * (log > 0), 0)
    return np.sqrt(square)
