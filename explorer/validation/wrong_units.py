"""Measurements that are so far from any prediction that their unit must be another."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from explorer.errors import InputError
from explorer.validation.measurements import Measurements

FAR = 30.0  # no software is so much slower than another
NEAR = 4.0  # of a factor between units
_SECONDS = {"minutes": 60.0, "seconds": 1.0, "milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}
_BYTES = {"GB": 1e9, "MB": 1e6, "kB": 1e3, "bytes": 1.0}
_UNITS = {"s": ("seconds", _SECONDS), "ms": ("milliseconds", _SECONDS), "us": ("microseconds", _SECONDS)}
_UNITS["gb"] = ("GB", _BYTES)


def _cause(column: str, ratio: float) -> str:
    own, sizes = _UNITS.get("" if column.endswith("_per_s") else column.rpartition("_")[2], ("", {}))
    for name, size in sizes.items():
        if 1 / NEAR < ratio * size / sizes[own] < NEAR:
            return f"they look like {name}, but the column is in {own}. Convert them, or add the unit"
    return "check their unit, and that the other cells describe those runs"


def check_units(data: Measurements, predicted: Sequence[Mapping[str, Any]], *, fitting: bool) -> None:
    """Warns; but before a fit, refuses a fitted column in which at least half are so far off."""
    for measure in data.kind.measures:
        ratios = data.measured[measure.column] / np.array(
            [one[measure.predicted] for one in predicted], float
        )
        ratios[[not case.fitted for case in data.cases]] = np.nan  # an overloaded open loop has no scale
        far = np.flatnonzero((ratios > FAR) | (ratios < 1 / FAR))
        most = 2 * len(far) >= np.isfinite(ratios).sum()
        # A queue can hold a first token up for any time.
        if not len(far) or not (most or measure.fitted):
            continue
        ratio = float(np.quantile(ratios[far], 0.5, method="lower"))
        size = f"about {ratio:,.0f} times" if ratio > 1 else f"about 1/{1 / ratio:,.0f} of"
        message = (
            f"{data.rows[far[0]].where}: {measure.column} is {size} the prediction, in {len(far):,} of "
            f"{np.isfinite(ratios).sum():,} rows; {_cause(measure.column, ratio)}"
        )
        if fitting and most and measure.fitted:
            raise InputError(message)
        warnings.warn(message, stacklevel=2)
