"""The price or the speed at which a rival would take the recommendation. It may change its size to do so."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypedDict

import numpy as np

from explorer.analysis.advice.finalists import SIZES, resized
from explorer.analysis.advice.rule import Rule, beats, costs_of_row, signs
from explorer.analysis.subject import Row, runs
from explorer.runs.run import Run
from explorer.scoring.mix.scorer import scorer_of
from explorer.scoring.score import Scorer, Solved
from explorer.space.space import Space

REACH = 3.0  # times cheaper, or faster
HALVINGS = 8
MORE_SIZES = 6  # tried above the rival's own, which a lower price may afford


class Flip(TypedDict):
    """Each is None where nothing within reach would do."""

    cheaper: float | None  # the share by which its price must fall
    price_usd: float | None  # that price: its quote, or else the accelerator's `system_price_usd`
    system_gpus: int | None  # that the price is for; None for a quote
    faster: float | None
    cheaper_gpus: int | None  # the size at which it then wins
    faster_gpus: int | None


def _price_usd(space: Space, rival: Row) -> tuple[float, int | None]:
    entry, quote = space.catalog.entry("accelerator", rival["accelerator"]), space.quoted(rival)["price_usd"]
    return (entry["system_price_usd"], entry["system_gpus"]) if quote is None else (quote, None)


def _repriced(space: Space, rival: Row, share: float) -> Space:
    """An estimate keeps its spread, in proportion."""
    price_usd, gpus = _price_usd(space, rival)
    if gpus is None:
        quoted = space.options[rival["option"]]._replace(price_usd=share * price_usd)
        return replace(space, options=space.options | {rival["option"]: quoted})
    one = space.catalog.entry("accelerator", rival["accelerator"]).figures["system_price_usd"]
    moved = {
        "system_price_usd": one._replace(value=share * one.value, low=share * one.low, high=share * one.high)
    }
    return replace(space, catalog=space.catalog.with_entry("accelerator", rival["accelerator"], moved))


def _least(winner: Callable[[float], int]) -> tuple[float | None, int | None]:
    """The least factor from 1 to REACH at which some size wins, by bisection, and that size."""
    low, high = 1.0, REACH
    if not (gpus := winner(high)):
        return None, None
    for _ in range(HALVINGS):
        middle = math.sqrt(low * high)
        low, high, gpus = (low, middle, size) if (size := winner(middle)) else (middle, high, gpus)
    return high, gpus


def flip(run: Run, rule: Rule, best: Row, rival: Row, *, priced: bool, resizes: bool) -> Flip | None:
    """The plans stay as they are. A rival that is not `priced` has the same accelerator at the same price."""
    space, scorer = run.space, run.scorer
    others = resized(space, rival, SIZES[0], MORE_SIZES) if resizes else []
    sizes = scorer.rows(others, draws=1, seed=run.seed)
    family, to_beat = [rival, *filter(runs, sizes)], costs_of_row(space, best)
    odds = min(space.advice.confidence, best["p_within_limits"])

    def wins(own: Scorer, solved: Solved) -> int:
        columns = own.results(solved, run.draws, run.seed)
        costs = signs(space) * np.column_stack([columns[name] for name in space.objectives]).astype(float)
        ahead = beats(rule, space.advice.margin, costs, to_beat)
        ahead = ahead & columns["feasible"] & (columns["p_within_limits"] >= odds)
        return int(family[ahead.argmax()]["gpus"]) if ahead.any() else 0

    def wins_cheaper(times: float) -> int:
        own = scorer_of(_repriced(space, rival, 1 / times))
        return wins(own, own.stored(family))

    solved = scorer.stored(family)
    if wins(scorer, solved):  # at another size, and by too little to be worth a departure
        return None
    faster, faster_gpus = _least(lambda times: wins(scorer, solved._replace(stretch=1 / times)))
    cheaper, cheaper_gpus = _least(wins_cheaper) if priced else (None, None)
    price_usd, gpus = _price_usd(space, rival)
    return Flip(
        cheaper=cheaper and 1 - 1 / cheaper,
        price_usd=cheaper and price_usd / cheaper,
        system_gpus=gpus,
        faster=faster and faster - 1,
        cheaper_gpus=cheaper_gpus,
        faster_gpus=faster_gpus,
    )
