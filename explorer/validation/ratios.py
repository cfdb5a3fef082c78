"""The error of the ratio between two accelerators on one job, on which a choice between them rests."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from explorer.validation.kind import Measure, Outcome

Pair = tuple[str, str]


def ratio_misses(
    outcomes: Sequence[Outcome], measure: Measure, job: Sequence[str]
) -> list[tuple[Pair, float]]:
    """Log of predicted over measured ratio, for each two accelerators that one source ran one job on.

    `job` names the columns that must agree. A part's several runs of a job count as their median.
    """
    jobs: dict[tuple[Any, ...], dict[str, list[float]]] = {}
    for one in outcomes:
        key = (one.case.labels.get("source"), *map(one.row.text, job))
        miss = np.log(one.predicted[measure.predicted] / one.measured[measure.column])
        jobs.setdefault(key, {}).setdefault(one.case.labels["accelerator"], []).append(miss)
    return [
        ((first, second), float(np.median(parts[first]) - np.median(parts[second])))
        for parts in jobs.values()
        for first, second in combinations(sorted(parts, reverse=True), 2)
    ]


def _errors(misses: Sequence[float]) -> dict[str, float]:
    """A ratio has no natural way up, so its error is that of the larger over the smaller."""
    sizes = np.expm1(np.abs(misses))
    return {
        "rows": len(misses),
        "median_error": float(np.median(sizes)),
        "p90_error": float(np.quantile(sizes, 0.9)),
    }


def ratio_errors(outcomes: Sequence[Outcome], measure: Measure, job: Sequence[str]) -> dict[str, Any] | None:
    """None where no job ran on two accelerators. `bias` is that of the first over the second."""
    misses = ratio_misses(outcomes, measure, job) if job else []
    pairs: dict[str, list[float]] = {}
    for pair, miss in sorted(misses):
        pairs.setdefault(" over ".join(pair), []).append(miss)
    by = {name: _errors(some) | {"bias": float(np.expm1(np.median(some)))} for name, some in pairs.items()}
    return _errors([miss for _, miss in misses]) | {"by": {"pair": by}} if misses else None
