"""From a stream of requests to the tables of a `Demand`. Uncited forms are our own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from explorer.model.arrays import HOUR_S, TINY
from explorer.model.traffic.demand import (
    CACHE_SHARES,
    LEVELS,
    LOADS,
    SHARES,
    WINDOWS,
    Arrivals,
    Demand,
    Lengths,
    Requests,
    Table,
)

Values = NDArray[Any]
HOURS = 24
NEIGHBOURS = 64  # over which a request's weight is taken
MOST_SAMPLES = 50_000  # of the requests, for a quantile
_PLACE_BITS = np.uint64(28)
MOST_BLOCKS = 2 ** int(_PLACE_BITS)


def table(values: Values) -> Table:
    """To nine digits, so that the last bit of another machine's arithmetic makes no other table."""
    return tuple(float(f"{value:.9g}") for value in values)


def _left(ordered: Values) -> Values:
    """For each of SHARES, the value above which that share of the sum lies."""
    ends = np.append(ordered, 0.0)
    past = np.append(0.0, np.cumsum(ordered)) - np.arange(len(ends)) * ends
    return np.asarray(np.interp(SHARES * past[-1], past, ends))


def lengths_of(tokens: Values) -> Lengths:
    ordered = np.sort(tokens.astype(float))[::-1]
    places = np.minimum(SHARES * len(ordered), len(ordered) - 1).astype(int)
    return Lengths(
        moments=table(np.array([np.mean(ordered**power) for power in (1, 2, 3, 4)])),
        above=table(ordered[places]),
        left=table(_left(ordered)),
        left_squared=table(np.sqrt(_left(ordered**2))),
    )


def period_s(arrival_s: Values) -> float:
    """The time that a stream covers: one mean gap more than from its first request to its last."""
    return float(arrival_s[-1] - arrival_s[0]) * len(arrival_s) / (len(arrival_s) - 1)


def _at_levels(rows: list[Values]) -> dict[str, Table]:
    values = np.array(rows, float).round(6).clip(0)
    return {
        level: table(values.mean(axis=1) if share is None else np.quantile(values, 1 - share, axis=1))
        for level, share in LEVELS.items()
    }


def arrivals_of(arrival_s: Values, tokens: Values, lap_s: float) -> Arrivals:
    """Of a stream that repeats every `lap_s`. Backlogs: Lindley (1952), doi:10.1017/S0305004100027638.

    A request weighs as much as those around it: spells of long ones are bursts too, and the rest is chance.
    """
    count = len(arrival_s)
    at, near = (arrival_s - arrival_s[0]) * (count / lap_s), min(NEIGHBOURS, count)
    sums = np.cumsum(np.pad(tokens, (near // 2 + 1, near - near // 2 - 1), mode="wrap"))
    swings = (sums[near:] - sums[:-near]) / (near * tokens.mean()) - 1
    by_chance = tokens.var() / tokens.mean() ** 2 / near
    weights = 1 + swings * np.sqrt(max(1 - by_chance / max(swings.var(), TINY), 0))
    work, some = np.append(0.0, np.cumsum(weights)), np.arange(0, count, -(-count // MOST_SAMPLES))

    def backlog(load: float) -> Values:
        surplus = work[:-1] - at / load
        least = np.minimum.accumulate(surplus)
        found: Values = surplus[some] - np.minimum(least[some], least[-1] + count * (1 / load - 1))
        return found

    def before(time: Values) -> Values:
        laps = np.floor(time / count)
        found: Values = laps * count + work[np.searchsorted(at, time - laps * count)]
        return found

    crowds = [before(at[some] + wide / 2) - before(at[some] - wide / 2) - weights[some] for wide in WINDOWS]
    return Arrivals(_at_levels([backlog(load) for load in LOADS]), _at_levels(crowds))


def _busiest(requests: Requests) -> tuple[slice, float, Table]:
    """The hour with most tokens, its rate, and the others' load beside it. A shorter stream is all of it."""
    arrival_s, count = requests.arrival_s, len(requests.arrival_s)
    if (whole_s := period_s(arrival_s)) <= HOUR_S:
        return slice(0, count), count / whole_s, (1.0,) * HOURS
    work = sum(one / one.mean() for one in (requests.input_tokens, requests.output_tokens))
    done, ends = np.append(0.0, np.cumsum(work)), np.searchsorted(arrival_s, arrival_s + HOUR_S)
    hourly = done[ends] - done[:-1]
    first = int(hourly.argmax())
    starts = arrival_s[0] + np.linspace(0, whole_s - HOUR_S, HOURS * 40)
    loads = done[np.searchsorted(arrival_s, starts + HOUR_S)] - done[np.searchsorted(arrival_s, starts)]
    hours = np.sort(loads)[::-1].reshape(HOURS, -1).mean(axis=1) / hourly[first]
    return slice(first, ends[first]), (ends[first] - first) / HOUR_S, table(hours)


def busiest_hour(requests: Requests) -> slice:
    return _busiest(requests)[0]


def _reuse(requests: Requests) -> tuple[Values, float, Table]:
    """Each prompt's reusable tokens, the working set, and the hit rate of an LRU cache by its size.

    A block stays for a time that is the same for all, and the cache holds the blocks used within that time:
    Denning and Schwartz (1972), doi:10.1145/361268.361281.
    """
    blocks, ends = requests.blocks, requests.block_ends
    if blocks is None or ends is None or not len(blocks):
        return np.zeros(len(requests.arrival_s)), 0.0, ()
    # Each use's place under 36 bits of its block's hash: one plain sort, in which few blocks ever collide.
    names = blocks.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> _PLACE_BITS
    keys = np.sort(names << _PLACE_BITS | np.arange(len(blocks), dtype=np.uint64))
    order = (keys - (keys >> _PLACE_BITS << _PLACE_BITS)).astype(np.int64)
    again = np.flatnonzero(np.diff(keys >> _PLACE_BITS) == 0)
    used, ages = order[again + 1], np.sort(order[again + 1] - order[again])
    seen = np.bincount(np.searchsorted(ends, np.sort(used), side="right"), minlength=len(ends))
    reusable = np.minimum(seen * requests.block_tokens, requests.input_tokens - 1)
    if not len(ages):
        return reusable, 0.0, ()
    distinct = len(blocks) - len(ages)
    # A use keeps its block in the cache until the next use, or for the whole stay.
    held = (np.cumsum(ages) + ages * np.arange(len(blocks) - 1, distinct - 1, -1)) / len(blocks)
    hits = np.searchsorted(np.minimum(held / distinct, 1), CACHE_SHARES, side="right") / len(ages)
    return reusable, float(distinct * requests.block_tokens), table(hits)


def demand_of(requests: Requests) -> Demand:
    """Of at least two requests, not all at one time."""
    hour, peak_per_s, hours = _busiest(requests)
    reusable, working_set_tokens, hits = _reuse(requests)
    arrival_s, prompts, outputs = (one[hour].astype(float) for one in requests[:3])
    lap_s, held = len(arrival_s) / peak_per_s, (prompts + outputs) * outputs
    gaps = np.diff(arrival_s, append=arrival_s[0] + lap_s)
    rate = len(requests.arrival_s) / period_s(requests.arrival_s)
    figures = {
        "requests_per_s": rate,
        "peak_to_mean": peak_per_s / rate,
        "burstiness": gaps.std() / gaps.mean(),
        "input_tokens": requests.input_tokens.mean(),
        "output_tokens": requests.output_tokens.mean(),
        "held_input_tokens": np.average(prompts, weights=outputs),
        "held_cv2": held.var() / held.mean() ** 2,
        "longest_tokens": (requests.input_tokens + requests.output_tokens).max(),
        "working_set_tokens": working_set_tokens,
    }
    return Demand(
        **dict(zip(figures, table(np.array(list(figures.values()))), strict=True)),
        hours=hours,
        prompt_arrivals=arrivals_of(arrival_s, prompts, lap_s),
        answer_arrivals=arrivals_of(arrival_s, outputs, lap_s),
        prompts=lengths_of(prompts),
        fresh=lengths_of(prompts - reusable[hour]),
        outputs=lengths_of(outputs),
        hits=hits,
    )
