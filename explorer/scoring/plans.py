"""More than a design's best plan: all of them in rank, and those that trade one objective for another."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from explorer.cluster.records import per_design
from explorer.errors import InputError
from explorer.schema.batch import TYPES, Vector
from explorer.schema.columns import split_quantile
from explorer.schema.designs import Design
from explorer.schema.knobs import SOLVED
from explorer.scoring.limits import bounds_of
from explorer.scoring.pareto import Costs, non_dominated
from explorer.scoring.score import Row, Scorer
from explorer.space.space import Space
from explorer.workloads.goals import Bound
from explorer.workloads.kinds import COLUMNS, PLAN_KNOBS, columns_of, knobs_of

MOST_PLANS = 100_000
MOST_DEPLOYMENTS = 24  # of one design, beside its own row
RESOLUTION = 0.01  # deployments that trade less against each other are as one


class Plans(NamedTuple):
    plans: list[dict[str, Any]]  # best first, each with its knobs and its figures at nominal values
    rejected: dict[str, int]  # by reason, most frequent first
    reason: str | None  # why there is no plan at all


def rank_plans(scorer: Scorer, design: Design, top: int, draws: int = 256, seed: int = 0) -> Plans:
    """Those within the limits, or else the nearest to them."""
    if not 1 <= top <= MOST_PLANS:
        raise InputError(f"--top is {top:,}; it must be from 1 to {MOST_PLANS:,}")
    space, (designs, clusters, unbuilt) = scorer.space, scorer.bind([design])
    if unbuilt:
        return Plans([], {}, unbuilt[0].reason)
    best, bounds, unsolved = scorer.solve(designs, clusters, draws, seed)
    if best is not None:  # whose software may be a stand-in
        designs = designs.filled(software=best.designs.software)
    options = scorer.solver.options(designs, clusters.under(scorer.nominal)[1], bounds, ())
    limited = " or ".join(dict.fromkeys(bound.column for bound in bounds))
    rejected = +(options.rejected + Counter({f"misses a limit on {limited}": int((options.miss > 0).sum())}))
    if best is None:
        return Plans([], dict(rejected.most_common()), unsolved[0].reason)
    places = np.flatnonzero(options.miss == 0)
    ranked = options.pick(places[:top])
    if not len(places):  # the design's own plan, and then the next nearest
        nearest = options.pick(np.argsort(options.miss, kind="stable")[:top])
        others = [at for at in range(len(nearest)) if nearest.row(at) != best.designs.row(0)]
        ranked = nearest.joined([best.designs, nearest.take(np.array(others[: top - 1], int))])
    solved = scorer.with_plans(ranked, clusters.take(np.zeros(len(ranked), int)))
    _, allocation, columns = scorer.trace(solved, scorer.nominal)
    moved = [name for name in COLUMNS if name in columns_of(space.workload.kind)]
    values = {name: ranked.cells[name] for name in (*PLAN_KNOBS, *moved) if name in ranked.cells}
    for name in (name for name in moved if name not in values and name in columns):
        values[name] = per_design(columns[name], len(ranked)).astype(TYPES[COLUMNS[name].type])
    values["bottleneck"] = per_design(
        scorer.job.bottlenecks(space.catalog, ranked, allocation, columns), len(ranked)
    )
    rows = zip(*(one.tolist() for one in values.values()), strict=True)
    option = {"option": design["option"]} if design["option"] else {}
    plans = [
        {"rank": rank} | option | dict(zip(values, row, strict=True)) for rank, row in enumerate(rows, 1)
    ]
    return Plans(plans, dict(rejected.most_common()), None)


def _change(costs: Costs, own: Vector) -> Costs:
    return np.asarray((costs - own) / np.maximum(abs(costs), abs(own)).clip(1e-30))


def _best_beside(costs: Costs, at: np.intp) -> np.intp:
    """A row may lead another by a hair on one objective, and pay far more than that on the rest."""
    change = _change(costs, costs[at])
    return np.where(change.max(1) <= RESOLUTION, change.sum(1), np.inf).argmin()


def _spread(costs: Costs) -> Vector:
    """Of the non-dominated rows but the first: the ends, then whichever trades most against those chosen."""
    front = np.flatnonzero(non_dominated(costs))
    ends = front[costs[front].argmin(axis=0)].tolist()
    chosen, distance = list(dict.fromkeys([*front[front == 0].tolist(), *ends])), np.full(len(front), np.inf)
    for place in range(MOST_DEPLOYMENTS + 1):
        own = costs[chosen[place]]
        change = _change(costs[front], own)
        distance = np.minimum(distance, np.sqrt(abs(change.max(1) * change.min(1))))
        if place == len(chosen) - 1:
            if place == MOST_DEPLOYMENTS or distance.max() <= RESOLUTION:
                break
            farthest = distance.argmax()
            distance[farthest] = 0
            chosen.append(front[_best_beside(costs[front], farthest)])
    return np.setdiff1d(chosen, [0])


def _deployments(scorer: Scorer, design: Design, row: Row, draws: int, seed: int) -> list[Design]:
    """The design with each plan given that is within the limits, and that no other of its plans dominates."""
    space, (designs, clusters, _) = scorer.space, scorer.bind([design | {"software": row["software"]}])
    moved = {*PLAN_KNOBS, *columns_of(space.workload.kind)}
    # A limit on a quantile leaves other plans the same margin as the design's own.
    bounds = scorer.solve(designs, clusters, draws, seed)[1] if scorer.goals.robust else ()
    for name, side, value in bounds_of(space.limits):
        if (plain := split_quantile(name)[0]) in moved:
            bounds += (Bound(plain, side, value * (row[plain] / row[name] if row[name] else 1)),)
    senses = {split_quantile(name)[0]: sense for name, sense in space.objectives.items()}
    signs = {name: -1 if sense == "maximize" else 1 for name, sense in senses.items() if name in moved}
    options = scorer.solver.options(designs, clusters.under(scorer.nominal)[1], bounds, list(signs))
    if not len(places := np.flatnonzero(options.miss == 0)):
        return []
    costs = np.column_stack(
        [sign * np.append(row[name] or 0, options.traded[name][places]) for name, sign in signs.items()]
    )
    plans = options.pick(places[_spread(costs) - 1])
    return [pinned(space, design, plans.row(at)) for at in range(len(plans))]


def pinned(space: Space, design: Design, plan: Row) -> Design:
    """The design with this plan given."""
    knobs = knobs_of(space.workload.kind).items()
    solved = [name for name, one in knobs if one.major and one.default == SOLVED]
    return space.resolve(design | {name: plan[name] for name in ("software", *solved)})


def with_deployments(
    scorer: Scorer, designs: Sequence[Design], *, draws: int, seed: int
) -> tuple[pa.Table, Vector]:
    """Each design's row and, where an objective pulls against its speed, those of its other deployments.

    Also the design of each row.
    """
    table, owners = scorer.table(designs, draws=draws, seed=seed), list(range(len(designs)))
    if not scorer.goals.traded:
        return table, np.array(owners, int)
    others = []
    for at, row in enumerate(table.to_pylist()):
        found = _deployments(scorer, designs[at], row, draws, seed) if row["feasible"] else []
        others += found
        owners += [at] * len(found)
    order = np.argsort(owners, kind="stable")
    table = pa.concat_tables([table, scorer.table(others, draws=draws, seed=seed)])
    return table.take(order), np.array(owners, int)[order]
