"""Where a workload's demand comes from: the figures of `[workload.traffic]`, or a trace."""

import hashlib
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from explorer.errors import InputError
from explorer.model.traffic.demand import Arrivals, Demand, Lengths, Requests
from explorer.model.traffic.summary import demand_of
from explorer.workloads.serving.traffic.figures import Pattern, demand_from, with_prefixes

_NOTABLE = 0.05  # a change of a trace's lengths that is worth a warning
_STRAY = 20  # times the 99th percentile


def pattern_of(given: Mapping[str, Any]) -> Pattern:
    return Pattern(**{name: given[name] for name in Pattern._fields if name in given})


def digest_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from None


def trace_requests(path: Path, given: Mapping[str, Any]) -> Requests:
    """At the trace's own pace, with its lengths stretched to any means that are given."""
    from explorer.readers.requests import read_requests

    requests = read_requests(path)
    for name in ("input_tokens", "output_tokens"):
        if name in given:
            tokens = getattr(requests, name)
            stretch = given[name] / tokens.mean()
            if abs(stretch - 1) > _NOTABLE:
                warnings.warn(
                    f"{path.name}: its lengths are stretched from a mean of {tokens.mean():,.0f} to "
                    f"{name} = {given[name]:,}; leave {name} out to keep them",
                    stacklevel=2,
                )
            requests = requests._replace(**{name: np.maximum(np.round(stretch * tokens), 1)})
            if name == "input_tokens":
                requests = requests._replace(block_tokens=stretch * requests.block_tokens)
    return requests._replace(blocks=None, block_ends=None) if given.get("prefix_fraction") == 0 else requests


def _warn_of_a_stray(path: Path, requests: Requests) -> None:
    usual, longest = np.quantile(requests.input_tokens + requests.output_tokens, (0.99, 1))
    if longest > _STRAY * usual:
        warnings.warn(
            f"{path.name}: its longest request has {longest:,.0f} tokens, where 99% have at "
            f"most {usual:,.0f}. Every replica must hold it; remove it if it would not be served",
            stacklevel=2,
        )


def demand_for(given: Mapping[str, Any]) -> Demand:
    """From a workload's keys."""
    if "trace" not in given:
        demand = demand_from(pattern_of(given), given["input_tokens"], given["output_tokens"])
    else:
        requests = trace_requests(path := Path(given["trace"]), given)
        _warn_of_a_stray(path, requests)
        demand = demand_of(requests)
        rate = given.get("requests_per_s", demand.requests_per_s)
        # More requests come from more users, each with prefixes of their own.
        users = max(rate / demand.requests_per_s, 1)
        demand = replace(demand, requests_per_s=rate, working_set_tokens=users * demand.working_set_tokens)
    if not given.get("prefix_fraction"):
        return demand
    if demand.hits:
        warnings.warn(
            f"{Path(given['trace']).name} has block hashes, which replace prefix_fraction and "
            "prefix_working_set_tokens; remove those, or set prefix_fraction = 0 for no cache",
            stacklevel=2,
        )
        return demand
    return with_prefixes(demand, given["prefix_fraction"], given.get("prefix_working_set_tokens", 0.0))


def saved_demand(saved: Mapping[str, Any]) -> Demand:
    """From the JSON values of its fields."""

    def tables(values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: tuple(map(float, one)) for name, one in values.items()}

    def field(name: str, value: Any) -> Any:
        if name.endswith("_arrivals"):
            return Arrivals(tables(value["backlogs"]), tables(value["crowds"]))
        if isinstance(value, dict):
            return Lengths(**tables(value))
        return tuple(map(float, value)) if isinstance(value, list | tuple) else float(value)

    return Demand(**{name: field(name, value) for name, value in saved.items()})
