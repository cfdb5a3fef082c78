"""Who gets which of one cluster's GPUs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

SERVER_GPUS = 8


class Ask(NamedTuple):
    priority: float
    bare: float  # the GPUs that will just do; infinite if no number will
    sure: float  # with room for our uncertainty
    takes_more: bool = False
    most: float = math.inf  # that it can use


def apportioned(gpus: int, weights: Sequence[float]) -> list[int]:
    """In whole servers as far as they go, with the rest to the heaviest."""
    unit = SERVER_GPUS if gpus >= SERVER_GPUS * sum(weights) / min(weights) else 1
    parts = [unit * math.floor(gpus * one / sum(weights) / unit + 1e-9) for one in weights]
    parts[weights.index(max(weights))] += gpus - sum(parts)
    return parts


def granted(gpus: int, asks: Sequence[Ask]) -> list[int]:
    """By priority, first what will just do and then the margins. What is left goes to those that take more.

    One that nothing will satisfy comes last, so that it is not the others that fail.
    """
    order = sorted(range(len(asks)), key=lambda at: (math.isinf(asks[at].bare), -asks[at].priority))
    grants = [0] * len(asks)
    for level in ("bare", "sure"):
        # Where no size is sure, more GPUs are not what it lacks, unless nobody else would use them.
        for at in (at for at in order if level == "bare" or math.isfinite(asks[at].sure)):
            grants[at] += int(
                min(max(min(getattr(asks[at], level), asks[at].most) - grants[at], 0), gpus - sum(grants))
            )
    takers = [at for at in order if asks[at].takes_more] or [at for at in order if math.isinf(asks[at].sure)]
    while (takers := [at for at in takers if grants[at] < asks[at].most]) and (left := gpus - sum(grants)):
        for at, part in zip(takers, apportioned(left, [asks[at].priority for at in takers]), strict=True):
            grants[at] = int(min(grants[at] + part, asks[at].most))
    return grants
