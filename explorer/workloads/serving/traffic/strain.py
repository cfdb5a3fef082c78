"""What the solver minimizes under traffic. All of a design's deployments cost the same, so it buys margin."""

from collections.abc import Mapping

import numpy as np

from explorer.model.arrays import Array
from explorer.model.traffic.demand import Demand
from explorer.model.traffic.fleet import Fleet
from explorer.workloads.goals import Bounds, miss
from explorer.workloads.serving.inputs import Deployment, Problem
from explorer.workloads.serving.traffic.outcomes import SERVICE, fleet_of, outcomes, service_columns

_PACE = "user_tokens_per_s"


def cost_of(bounds: Bounds, columns: Mapping[str, Array]) -> Array:
    """Within the bounds, from -1 up to 0: the strain less 1. Else the miss, of which an overload is a part.

    The strain is about 1 over the slowdown at which a limit would break, as latencies grow with
    1 / (1 - load). With no limit on latency it is the load.
    """
    load: Array = columns["load"]
    nearest: Array = 0.0
    for one in bounds:
        if one.column in columns and one.column in SERVICE and (one.column == _PACE) == (one.side == "min"):
            nearest = (
                nearest if one.column == "load" else np.fmax(nearest, 1 + one.excess(columns[one.column]))
            )
    missed = miss(bounds, columns) + np.maximum(load - 1, 0)
    return np.where(missed > 0, missed, (nearest - 1) * (1 - load))


def bounded(own: Problem) -> set[str]:
    return {one.column for one in own.bounds}


def columns_of(own: Problem, demand: Demand, one: Deployment) -> tuple[Fleet, dict[str, Array]]:
    """Those that the bounds name."""
    fleet, names = fleet_of(own, demand, one), bounded(own)
    if names <= {*SERVICE, *one.columns}:
        return fleet, service_columns(fleet, names) | one.columns
    return fleet, outcomes(own, demand, one, 1.0, names) | one.columns
