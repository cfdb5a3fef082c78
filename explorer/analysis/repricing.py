"""A design's money as a function of its price, the price of power and its use, for readers without the model.

A column is a sum of terms, each a product of (1 or the price of power) and (1, the use, or 1 over the use).
Their coefficients are straight between a few prices. They come from the model itself, at so many points.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from explorer.analysis.subject import Row
from explorer.catalog.units import UNITS
from explorer.cluster.machine import least_whole_price_usd
from explorer.cluster.records import per_design
from explorer.schema.batch import Vector
from explorer.scoring.mix.scorer import scorer_of
from explorer.scoring.score import Scorer
from explorer.space.offers import at_price
from explorer.space.space import Space

TOLERANCE = 0.002
_POWER_PRICES, _USES = (0.0, 1.0), (0.25, 0.5, 1.0)  # USD/kWh, and shares
_CHECKED = 0.17, 0.8  # the same, for a point at which the sum is held against the model


class Price(NamedTuple):
    """What a design is bought at: its option's quote, or else its accelerator's system."""

    name: str
    quoted: bool
    usd: float
    nodes_usd: tuple[float, ...]


class Coefficients(NamedTuple):
    terms: dict[str, Vector]  # by column, as (designs, nodes, terms)
    inexact: list[str]  # the columns that are no such sum


def price_of(scorer: Scorer, row: Row) -> Price:
    if (usd := scorer.space.quoted(row)["price_usd"]) is not None:
        return Price(row["option"], True, usd, (usd / 2, usd, 2 * usd))
    usd = scorer.space.catalog.entry("accelerator", row["accelerator"])["system_price_usd"]
    bend_usd = least_whole_price_usd(scorer.nominal, row["accelerator"])
    return Price(row["accelerator"], False, usd, (bend_usd / 2, bend_usd, 2 * max(usd, bend_usd)))


def repriced(space: Space, prices: Mapping[Price, float]) -> Space:
    catalog, options = space.catalog, dict(space.options)
    for (name, quoted, *_), usd in prices.items():
        if quoted:
            options[name] = at_price(options[name], usd)
        else:
            catalog = catalog.with_entry("accelerator", name, {"system_price_usd": usd})
    return replace(space, catalog=catalog, options=options)


def terms_at(power_usd: float, use: float) -> list[float]:
    return [power * share for power, share in product((1, power_usd), (1, use, 1 / use))]


def _at_points(space: Space, rows: Sequence[Row], columns: Sequence[str]) -> Vector:
    """As (points, columns, designs), with the checked point last."""
    scorer = scorer_of(space)
    solved, found = scorer.stored(rows), []
    machine = solved.clusters.machine
    for power_usd, use in [*product(_POWER_PRICES, _USES), _CHECKED]:
        site = machine.hw.site._replace(
            electricity_usd_per_j=power_usd * UNITS["USD/kWh"].scale, utilization=use
        )
        clusters = solved.clusters._replace(machine=machine._replace(hw=machine.hw._replace(site=site)))
        values = scorer.trace(solved._replace(clusters=clusters), scorer.nominal, columns).columns
        found.append([per_design(values[name], len(rows)) for name in columns])
    return np.array(found)


def coefficients(scorer: Scorer, rows: Sequence[Row], columns: Sequence[str]) -> Coefficients:
    """Of plain columns, with the plans as they are."""
    prices = [price_of(scorer, row) for row in rows]
    values = np.zeros(
        (len(rows), len(columns), len(prices[0].nodes_usd), len(_POWER_PRICES) * len(_USES) + 1)
    )
    # A quoted design keeps its accelerator's price, which says what share of the quote is labour.
    for quoted, node in product({one.quoted for one in prices}, range(values.shape[2])):
        places = [at for at, one in enumerate(prices) if one.quoted == quoted]
        space = repriced(scorer.space, {prices[at]: prices[at].nodes_usd[node] for at in places})
        values[places, :, node] = _at_points(space, [rows[at] for at in places], columns).T
    terms = values[..., :-1] @ np.linalg.inv([terms_at(*point) for point in product(_POWER_PRICES, _USES)]).T
    terms[abs(terms) < 1e-10 * abs(values).max(axis=-1, keepdims=True)] = 0
    exact = np.isclose(terms @ terms_at(*_CHECKED), values[..., -1], rtol=TOLERANCE).all(axis=(0, 2))
    return Coefficients(
        dict(zip(columns, terms.swapaxes(0, 1), strict=True)),
        [name for name, holds in zip(columns, np.ravel(exact), strict=True) if not holds],
    )
