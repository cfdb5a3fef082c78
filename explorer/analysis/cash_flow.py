"""One design's money year by year, beside the same work on rented GPUs."""

import math
from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from explorer.analysis.bill import scalar
from explorer.analysis.subject import Row
from explorer.model.arrays import YEAR_S
from explorer.model.plant.life import Paid, paid_by
from explorer.scoring.score import Trace
from explorer.wording import money, percent


class Year(TypedDict):
    """Year 0 is the purchase. The last may be a part of a year."""

    year: int
    purchase_usd: float
    support_usd: float
    energy_usd: float
    hall_usd: float
    staff_usd: float  # with the licences
    resale_usd: float  # negative
    total_usd: float
    rented_usd: float  # the same GPU-hours of work


TITLES = {
    "purchase_usd": "Purchase",
    "support_usd": "Support",
    "energy_usd": "Energy",
    "hall_usd": "Hall",
    "staff_usd": "Staff",
    "resale_usd": "Resale",
    "total_usd": "Total",
    "rented_usd": "Rented",
}


def cash_flow(trace: Trace) -> list[Year]:
    """The totals sum to `tco_usd`, and the rents to `rent_tco_usd`."""
    plant, hw = trace.plant, trace.allocation.machine.hw
    life_s = scalar(plant.life_s)
    ends_s = np.minimum(np.arange(math.ceil(life_s / YEAR_S - 1e-9) + 1) * YEAR_S, life_s)
    ends_s[-1] = life_s
    paid = paid_by(hw, plant.capital, plant.ownership, time_s=ends_s, life_s=life_s)
    rented = ends_s / life_s * scalar(trace.columns["rent_tco_usd"])
    so_far = np.array([np.ravel(one + 0 * ends_s) for one in (*paid, sum(paid), rented)])
    names = [f"{name}_usd" for name in (*Paid._fields, "total", "rented")]
    return [
        Year(year=year, **dict(zip(names, amounts, strict=True)))  # type: ignore[typeddict-item]
        for year, amounts in enumerate((np.diff(so_far, prepend=0) + 0.0).T.tolist())
    ]


def life_words(row: Row, years: list[Year]) -> Iterator[str]:
    own, rent = (sum(one[name] for one in years) for name in ("total_usd", "rented_usd"))
    yield f"Over its life it costs {money(own)} after resale, and the same work rented {money(rent)}."
    if own < rent and row["utilization"] < row["breakeven_utilization"]:
        yield "Renting still wins once the money bears interest, and no resale is counted on."
    elif own < rent:
        saved = np.cumsum([one["rented_usd"] - one["total_usd"] for one in years])
        year = max(int(np.argmax(saved > 0)), 1)
        yield f"At {percent(row['utilization'])} use, owning has paid for itself in year {year}."
