"""Waits as histograms, which can be weighed and summed after the replay."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

BINS_PER_E = 24  # so a bin is 4% wide
BINS = 18 * BINS_PER_E  # from none to two years
LEVELS = {"p50": 0.5, "p95": 0.95}
FIGURES = ("mean", *LEVELS)

Vector = NDArray[Any]


def histograms(wait_s: Vector, group: Vector, groups: int) -> Vector:
    """The count of the jobs and the sum of their waits, as (2, groups, BINS)."""
    cells, waited = group * BINS, np.flatnonzero(wait_s > 0)
    cells[waited] += np.ceil(np.log1p(wait_s[waited]) * BINS_PER_E).clip(1, BINS - 1).astype(int)
    both = [np.bincount(cells, weights, groups * BINS) for weights in (None, wait_s)]
    return np.array(both, np.float32).reshape(2, groups, BINS)


def figures_s(counts: Vector, sums_s: Vector) -> Vector:
    """FIGURES along the last axis, in place of the bins. A percentile is the mean wait of its bin."""
    below = counts.cumsum(axis=-1)
    total = below[..., -1:]
    at = np.stack([(below >= level * total).argmax(axis=-1) for level in LEVELS.values()], axis=-1)
    waits_s = np.concatenate([sums_s.sum(axis=-1, keepdims=True), np.take_along_axis(sums_s, at, -1)], -1)
    jobs = np.concatenate([total, np.take_along_axis(counts, at, -1)], -1)
    return np.asarray(waits_s / np.maximum(jobs, 1e-30))
