"""The designs that an analysis is about: their names, their solved plans and their draws."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from explorer.cluster.figures import Figures
from explorer.schema.batch import Vector
from explorer.schema.columns import CLUSTER_COLUMNS, split_quantile
from explorer.scoring.limits import CANNOT_RUN, within_limits
from explorer.scoring.score import Scorer, Solved
from explorer.space.document import located
from explorer.space.goals import check_filled, unit_of
from explorer.space.space import Space
from explorer.words.describe import describe
from explorer.workloads.kinds import COLUMNS, kinds_with, more_is_better

Row = Mapping[str, Any]

NEGLIGIBLE = 1e-3  # a relative difference below this decides nothing


class Named(TypedDict):
    design_id: str
    description: str
    maturity: str
    feasible: bool
    runs: bool  # false where it cannot be built or run, and so has no figures
    reason: str | None


def runs(row: Row) -> bool:
    return bool(row["violation"] <= CANNOT_RUN)


def named(space: Space, row: Row) -> Named:
    return Named(
        design_id=row["design_id"],
        description=describe(row, space),
        maturity=row["maturity"],
        feasible=row["feasible"],
        runs=runs(row),
        reason=row["reason"],
    )


def cost_sign(space: Space, column: str) -> int:
    """1 where less is better, and -1 where more is."""
    plain = split_quantile(column)[0]
    for name, direction in space.objectives.items():
        if split_quantile(name)[0] == plain:
            return -1 if direction == "maximize" else 1
    return -1 if more_is_better(plain) else 1


def plain_objectives(space: Space) -> list[str]:
    """The objectives without their quantile suffixes: what a single draw has a value of."""
    return list(dict.fromkeys(split_quantile(name)[0] for name in space.objectives))


def money_column(space: Space) -> str:
    """What the buyer pays."""
    return "purchase_usd" if space.existing_gpus else "capex_usd"


def weighed_columns(space: Space) -> list[str]:
    """The objectives, and the price where it is not one of them: nothing that raises it is free."""
    return [*space.objectives, *[money_column(space)] * (money_column(space) not in plain_objectives(space))]


def headline_columns(space: Space) -> list[str]:
    """The plain objectives, and then the other headline columns of this kind of workload."""
    kind = space.workload.kind
    headlines = [
        name
        for name, column in COLUMNS.items()
        if column.headline and (name in CLUSTER_COLUMNS or kind in kinds_with(name))
    ]
    return list(dict.fromkeys([*plain_objectives(space), *headlines, *space.workload.spread]))


def needs_draws(space: Space) -> bool:
    """Whether an objective or a limit is a robust one."""
    return any(
        split_quantile(name)[1] or name == "p_within_limits" for name in (*space.objectives, *space.limits)
    )


def checked_metric(space: Space, metric: str) -> str:
    with located("--metric"):
        unit_of(metric, space.workload)
        check_filled(metric, space.workload)
    return metric


def drawn_values(
    scorer: Scorer, solved: Solved, figures: Figures, columns: Sequence[str], draws: int
) -> dict[str, Vector]:
    """Plain columns of solved designs, each as (designs, draws)."""
    drawn = scorer.trace(solved, figures, columns).columns
    drawn["p_within_limits"] = 1.0 * within_limits(scorer.space.limits, drawn)
    return {
        name: np.broadcast_to(drawn[name], (len(solved.designs), draws)).astype(float) for name in columns
    }


def relative_change(value: float, base: float) -> float:
    """From a base of zero, any change counts as the whole."""
    return (value - base) / (abs(base) or abs(value) or 1.0)
