"""The latencies that a plan must keep at nominal figures, so that the file's limits hold."""

from typing import NamedTuple

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.model.arrays import Array
from explorer.scoring.figures import Figures, latin_hypercube
from explorer.scoring.model_error import error_factor
from explorer.scoring.serving.inputs import FAMILY
from explorer.space.columns import QUANTILES
from explorer.space.space import Design, Space

MARGIN_DRAWS = 1024
# On top of the model's error: the hardware's uncertain figures, and the noise of a quantile of few draws.
ALLOWANCE = 1.06
ROUNDING = 1 + 1e-9


class Promise(NamedTuple):
    ttft_s: Array
    tpot_s: Array

    def miss(self, ttft_s: Array, tpot_s: Array) -> Array:
        """Relative shortfalls, summed; 0 where both are kept."""
        return sum(
            np.maximum(one * ROUNDING / most - 1, 0) for one, most in zip((ttft_s, tpot_s), self, strict=True)
        )


def _bounds_s(space: Space, name: str) -> list[tuple[float, float | None]]:
    """Each upper limit on a latency, with the share of the draws that must meet it; None for nominal."""
    limits, found = space.limits, []
    confidence = limits["p_within_limits"].min if "p_within_limits" in limits else None
    for suffix, share in {"": None, **QUANTILES}.items():
        if name + suffix in limits and (most := limits[name + suffix].max) is not None:
            found += [(max(most / 1e3, 1e-9), one) for one in dict.fromkeys((share, confidence or share))]
    return found


class Promises:
    def __init__(self, space: Space) -> None:
        self._catalog: Catalog = space.catalog
        self._bounds = [_bounds_s(space, name) for name in ("ttft_ms", "tpot_ms")]
        self._robust = any(share for bounds in self._bounds for _, share in bounds)
        self._drawn = Figures(space.catalog, latin_hypercube(MARGIN_DRAWS, 0))

    def of(self, design: Design, replica_gpus: Array) -> Promise:
        """For a column of replica sizes, since the model errs more beyond the measured ones."""
        sizes, index = np.unique(replica_gpus, return_inverse=True)
        rows = [design | {"replica_gpus": size, "gpus_used": size} for size in sizes] if self._robust else []
        errors = error_factor(self._drawn, rows, [FAMILY] * len(rows)) if rows else 1.0

        def most_s(limit_s: float, share: float | None) -> Array:
            if share is None:
                return limit_s
            margins = np.quantile(np.broadcast_to(errors, (len(rows), MARGIN_DRAWS)), share, axis=1)
            return limit_s / (ALLOWANCE * margins[index.reshape(replica_gpus.shape)])

        tightest = [np.full(replica_gpus.shape, np.inf) for _ in self._bounds]
        for most, bounds in zip(tightest, self._bounds, strict=True):
            for bound in bounds:
                np.minimum(most, most_s(*bound), out=most)
        return Promise(*tightest)
