"""The designs that a report carries, so that its readers can narrow them and change their prices."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from explorer.analysis.advice.rule import is_money
from explorer.analysis.subject import Row, money_column
from explorer.analysis.subsets import best_first, costs, outline, whole_rows
from explorer.runs.run import Run
from explorer.schema.columns import split_quantile
from explorer.scoring.limits import CANNOT_RUN, bounds_of
from explorer.scoring.pareto import non_dominated
from explorer.space.space import Space
from explorer.workloads.goals import Bound

MOST_DESIGNS = 400
POWER = "power_kw"
_KIND = ("accelerator", "option", "maturity")


def is_movable(bound: Bound) -> bool:
    """Whether a reader can change what it is held against, or the limit itself."""
    return is_money(bound.column) or (split_quantile(bound.column)[0], bound.side) == (POWER, "max")


def fixed_bounds(space: Space) -> list[Bound]:
    return [one for one in bounds_of(space.limits) if not is_movable(one) and one.column != "p_within_limits"]


def _by_worth(group: pl.DataFrame, space: Space) -> list[str]:
    """Its fronts in turn, each from both ends inwards by halves, so that any first part spans it."""
    ways = {money_column(space): "minimize", POWER: "minimize"} | space.objectives
    ids: list[str] = []
    while len(group) and len(ids) < MOST_DESIGNS:
        for goals in (space.objectives, ways):
            top = non_dominated(costs(group, goals)) if len(group) else np.zeros(0, bool)
            layer, group = group["design_id"].filter(top), group.filter(~top)
            order = sorted(range(len(layer)), key=lambda at: -(at & -at or len(layer)))
            ids += layer.gather(list(dict.fromkeys([*[len(layer) - 1] * bool(order), *order]))).to_list()
    return ids


def candidates(run: Run, listed: Sequence[Row]) -> tuple[list[Row], int]:
    """The listed designs and the best of each kind, in and beyond the limits; and how many there are in all.

    Prices move whole kinds against each other, and leave the order within one much as it is.
    """
    space = run.space
    kept = [
        pl.col(one.column) <= one.value if one.side == "max" else pl.col(one.column) >= one.value
        for one in fixed_bounds(space)
    ]
    among = pl.all_horizontal(pl.col("violation") <= CANNOT_RUN, *kept)
    found = outline(run, among, *_KIND, "feasible", POWER, money_column(space)).drop_nulls(
        list(space.objectives)
    )
    groups = best_first(found, space.objectives).partition_by(*_KIND, "feasible", maintain_order=True)
    # A design that is feasible as things are comes three times as often.
    ranked = [
        (place * (1 if group["feasible"][0] else 3), one)
        for group in groups
        for place, one in enumerate(_by_worth(group, space))
    ]
    first = [row["design_id"] for row in listed if row["design_id"] in found["design_id"]]
    ids = list(dict.fromkeys([*first, *(one for _, one in sorted(ranked))]))[:MOST_DESIGNS]
    rows = {row["design_id"]: row for row in whole_rows(run, ids).to_dicts()}
    return [rows[one] for one in ids], len(found)
