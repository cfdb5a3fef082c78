"""Benchmarks whose requests come at a set rate, however the server fares. They only judge the tails."""

from typing import NamedTuple

import numpy as np

from explorer.model.arrays import Array
from explorer.model.serving.pools import Pools
from explorer.model.serving.records import Stack, Traffic
from explorer.model.traffic import fleet as fleets
from explorer.model.traffic.demand import Demand
from explorer.model.traffic.fleet import Fleet
from explorer.readers.tables import Row
from explorer.schema.keys import read_value
from explorer.space.document import located
from explorer.validation.kind import Measure
from explorer.validation.rows import amount
from explorer.validation.serving_modes import REUSED, Rates
from explorer.workloads.goals import Bound, Bounds
from explorer.workloads.serving.kind import Serving
from explorer.workloads.serving.traffic.figures import Pattern, demand_from, with_prefixes
from explorer.workloads.serving.traffic.outcomes import service_columns
from explorer.workloads.serving.traffic.strain import cost_of

MODE = "open-loop"
_FIGURES = ("requests_per_s", "burstiness", "input_cv", "output_cv")
_LIMITS = {"ttft_limit_ms": "ttft_p99_ms", "tpot_limit_ms": "tpot_p99_ms"}
COLUMNS = (*_FIGURES, *_LIMITS, "prefill_interval")
TAILS = tuple(
    Measure(name, f"predicted_{name}", fitted=False)
    for name in ("ttft_p50_ms", "ttft_p99_ms", "tpot_p50_ms", "tpot_p99_ms")
)
ADDED = (*(one.predicted for one in TAILS), "predicted_load")
HALVINGS = 10


class OpenLoop(NamedTuple):
    """A mode for one row. With no rate, it finds the highest within the limits, as MLPerf's Server does."""

    pattern: Pattern  # its rate is 0 where it is to be found
    request: Traffic
    limits: Bounds
    split: bool
    interval: float  # prompts start in one step of so many

    def _demand(self) -> Demand:
        input_tokens, output_tokens, prefix_tokens, _ = map(float, self.request)
        demand = demand_from(self.pattern, input_tokens, output_tokens)
        return with_prefixes(demand, prefix_tokens / input_tokens, 0.0) if prefix_tokens else demand

    def rates(self, stack: Stack, traffic: Traffic, pools: Pools, in_flight: Array) -> Rates:
        demand, most = self._demand(), in_flight / pools.decode_replicas
        names = ("ttft_ms", "tpot_ms", *(one.column for one in TAILS))

        def fleet(per_s: Array) -> Fleet:
            if self.split:
                return fleets.apart(stack, demand, pools, per_s, REUSED, most=most)
            return fleets.together(
                stack, demand, pools, per_s, lambda _: REUSED, most=most, interval=self.interval
            )

        def highest() -> Array:
            high = 1 / fleet(1.0).load
            low = 0 * high
            for _ in range(HALVINGS):
                middle = (low + high) / 2
                met = cost_of(self.limits, service_columns(fleet(middle), _LIMITS.values())) <= 0
                low, high = np.where(met, middle, low), np.where(met, high, middle)
            return np.where(low > 0, low, high)

        per_s = self.pattern.requests_per_s or highest()
        found = service_columns(fleet(per_s), names)
        tails = (*(found[one.column] for one in TAILS), found["load"])
        served = per_s / np.maximum(found["load"], 1)
        return Rates(served, found["ttft_ms"] / 1e3, found["tpot_ms"] / 1e3, tails=tails)


def open_loop(row: Row, request: Traffic, *, split: bool) -> OpenLoop:
    figures = {}
    for name in _FIGURES:
        if (value := row.number(name)) is not None:
            with located(f"{row.where}: {name}"):
                figures[name] = read_value(Serving.keys[name], value)
    given = {column: amount(row, column) for column in _LIMITS}
    limits = tuple(Bound(_LIMITS[column], "max", most) for column, most in given.items() if most)
    if "requests_per_s" not in figures and not limits:
        raise row.error(
            "requests_per_s", "is missing; an open loop needs it, or ttft_limit_ms or tpot_limit_ms"
        )
    interval = max(amount(row, "prefill_interval") or 1, 1)
    return OpenLoop(Pattern(**{"requests_per_s": 0.0} | figures), request, limits, split, interval)


def added_columns(rates: Rates, error: Array) -> dict[str, Array]:
    """NaN in every other mode."""
    return dict(zip(ADDED, (error * one for one in rates.tails or [np.nan] * len(ADDED)), strict=True))
