"""One cluster, without a run. Where the file lists several values of a plan knob, the best is taken."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from explorer.analysis.members import chosen_work, job_named
from explorer.analysis.subject import runs
from explorer.scoring.limits import bounds_of
from explorer.scoring.mix.scorer import scorer_of
from explorer.scoring.plans import Plans, rank_plans
from explorer.scoring.score import Scorer
from explorer.space.space import Space
from explorer.workloads.goals import miss
from explorer.workloads.kinds import PLAN_KNOBS, more_is_better


def best_row(space: Space, *, draws: int, seed: int) -> dict[str, Any]:
    """The fastest row within the limits, or else the nearest to them."""
    rows = scorer_of(space).rows(space.listed_plans(), draws=draws, seed=seed)
    return min(rows, key=lambda row: (max(row["violation"], 0), _slowness(space, row)))


def best_plans(space: Space, top: int, workload: str | None = None) -> Plans:
    """One ranking over all the listed values. A workload of a mix has its share of the GPUs."""
    if name := chosen_work(space.workload, workload)[0]:
        if not runs(row := best_row(space, draws=256, seed=0)):
            return Plans([], {}, row["reason"])
        space = job_named(Scorer(space), row, name).scorer.space
    scorer = scorer_of(space)
    each = [rank_plans(scorer, design, top) for design in space.listed_plans()]
    if len(each) == 1:
        return each[0]

    def missed(plan: Mapping[str, Any]) -> float:
        return float(miss(bounds, {name: value or 0 for name, value in plan.items()}))

    bounds = [one for one in bounds_of(space.limits) if one in scorer.goals.bounds]
    # A list such as ["auto", 8] can find one plan twice.
    distinct = {tuple(map(plan.get, PLAN_KNOBS)): plan for ranked in each for plan in ranked.plans}
    ordered = sorted(distinct.values(), key=lambda plan: (missed(plan), _slowness(space, plan)))
    kept = [plan for plan in ordered if not missed(plan)] or ordered
    rejected = sum((Counter(ranked.rejected) for ranked in each), Counter[str]())
    return Plans(
        [plan | {"rank": rank} for rank, plan in enumerate(kept[:top], 1)],
        dict(rejected.most_common()),
        None if kept else each[0].reason,
    )


def _slowness(space: Space, row: Mapping[str, Any]) -> float:
    """What the solver minimizes. A row with no figures is ranked by its violation alone."""
    speed = space.workload.speed
    return float(row[speed] or 0) * (-1 if more_is_better(speed) else 1)
