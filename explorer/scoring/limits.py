"""The user's limits and objectives: what they ask of the solver, and their verdict on the results."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from explorer.cluster.buildable import Refusal
from explorer.model.arrays import Array, Flags
from explorer.schema.batch import Vector
from explorer.schema.columns import QUANTILES, Column, split_quantile
from explorer.space.goals import Limit
from explorer.space.space import Space
from explorer.wording import currency, money
from explorer.workloads.goals import Bound, Bounds
from explorer.workloads.kinds import PLAN_KNOBS, column_named, columns_of

CANNOT_RUN = 10.0  # the violation of a design with no figures starts here


class Goals(NamedTuple):
    """Those for which a slower plan can be the better one."""

    bounds: Bounds  # on plain columns
    shares: tuple[float | None, ...]  # of each bound, the quantile that it is on; None for the nominal value
    confidence: float  # the least share of the draws that must meet every limit
    traded: list[str]  # plain columns of objectives
    wary: list[str]  # the goals on the draws, if a plan's error depends on how proven its methods are

    @property
    def robust(self) -> bool:
        return bool(self.bounds and (self.confidence or any(self.shares)))


def bounds_of(limits: Mapping[str, Limit]) -> list[Bound]:
    ends = ((name, *end) for name, limit in limits.items() for end in limit._asdict().items())
    return [Bound(name, side, value) for name, side, value in ends if value is not None]


def goals_of(space: Space) -> Goals:
    moved = columns_of(space.workload.kind)

    def opposed(name: str, wants_more: bool) -> bool:
        column = moved.get(split_quantile(name)[0])
        return name in PLAN_KNOBS or bool(
            column and not (column.follows_speed and column.more_is_better == wants_more)
        )

    asked = [one for one in bounds_of(space.limits) if opposed(one.column, one.side == "min")]
    traded = [name for name, sense in space.objectives.items() if opposed(name, sense == "maximize")]
    drawn = [n for n in (*space.objectives, *space.limits) if split_quantile(n)[1] or n == "p_within_limits"]
    return Goals(
        bounds=tuple(one._replace(column=split_quantile(one.column)[0]) for one in asked),
        shares=tuple(QUANTILES.get(split_quantile(one.column)[1]) for one in asked),
        confidence=space.limits.get("p_within_limits", Limit()).min or 0.0,
        traded=list(dict.fromkeys(split_quantile(name)[0] for name in traded)),
        wary=drawn if space.workload.proven else [],
    )


def quantiles(drawn: Array, shares: tuple[float, ...] = tuple(QUANTILES.values())) -> Vector:
    """NumPy's default quantiles of each row, side by side, from one sort."""
    ordered = np.sort(np.atleast_2d(drawn), axis=1)
    places = np.array(shares) * (ordered.shape[1] - 1)
    below, above = ordered[:, np.floor(places).astype(int)], ordered[:, np.ceil(places).astype(int)]
    values: Vector = below + (above - below) * (places % 1)
    return values


def within_limits(limits: Mapping[str, Limit], drawn: Mapping[str, Array]) -> Flags:
    """In each draw. A limit on a quantile is held against the draw itself."""
    within: Flags = np.True_
    for bound in bounds_of(limits):
        if (plain := split_quantile(bound.column)[0]) != "p_within_limits":
            within = within & (bound.excess(drawn[plain]) <= 0)
    return within


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _reason(bound: Bound, value: float, excess: float) -> str:
    limit, column = float(bound.value), column_named(bound.column)
    way, change = ("above", "raise") if bound.side == "max" else ("below", "lower")
    remedy = column.remedy if column and column.more_is_better == (bound.side == "min") else Column.remedy
    share = f" ({excess:.1%})" if limit else ""
    converted = column and column.unit.startswith("USD") and currency().code != "usd"
    shown = money if converted else _number
    return (
        f"{bound.column} is {shown(value)}, {shown(abs(value - limit))}{share} "
        f"{way} the limit of {shown(limit)}; {remedy}, or {change} the limit"
    )


def verdicts(limits: Mapping[str, Limit], columns: Mapping[str, Vector], count: int) -> dict[str, Vector]:
    """The columns `feasible`, `violation`, `violated` and `reason`, from a value for each design."""
    bounds = bounds_of(limits)
    excess = np.array([bound.excess(columns[bound.column]) for bound in bounds] or [np.zeros(count)])
    broken, (violated, reasons) = excess.max(axis=0) > 0, np.full((2, count), None)
    for design in np.flatnonzero(broken):
        missed = [pair for pair in zip(excess[:, design].tolist(), bounds, strict=True) if pair[0] > 0]
        missed.sort(key=lambda pair: -pair[0])
        violated[design] = missed[0][1].column
        reasons[design] = ". ".join(_reason(one, columns[one.column][design], by) for by, one in missed)
    total = excess.clip(0).sum(axis=0)
    # Past 1 the sum is squeezed under 10, so that any design which runs ranks above one that cannot.
    squeezed = np.where(total > 1, 10 - 9 / np.maximum(total, 1) ** 0.25, total)
    violation = np.where(broken, squeezed, excess.max(axis=0))
    return {"feasible": ~broken, "violation": violation, "violated": violated, "reason": reasons}


def refused(refusals: Mapping[int, Refusal], count: int) -> dict[str, Vector]:
    """The same columns, for the designs at these places, which have no figures."""
    cells = np.full((4, count), None)
    for place, (rule, shortfall, reason) in refusals.items():
        cells[:, place] = False, CANNOT_RUN + 1e-6 + float(np.log1p(shortfall)), rule, reason
    return dict(zip(("feasible", "violation", "violated", "reason"), cells, strict=True))
