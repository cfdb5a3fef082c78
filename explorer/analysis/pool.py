"""A run's designs grouped by the value of each knob."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from explorer.analysis.current import current, rescored
from explorer.analysis.gaps import nearest
from explorer.analysis.subject import Row, needs_draws
from explorer.runs.run import Run
from explorer.schema.designs import CLUSTER_KNOBS, Design
from explorer.schema.knobs import SOLVED
from explorer.schema.reference import resolve_cluster
from explorer.scoring.limits import goals_of
from explorer.scoring.pareto import Costs, costs_of, non_dominated
from explorer.space.space import Space
from explorer.workloads.kinds import KNOBS, PLAN_KNOBS

MOST_CHECKED = 8  # of the front's designs, for a change in the model
Item = TypeVar("Item")


def spread_out(items: Sequence[Item], most: int) -> list[Item]:
    """Both ends, and evenly between."""
    return [
        items[place] for place in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    ]


def values_of(space: Space, knob: str) -> list[Any]:
    """The axis's choices, and any others that options set."""
    own = [option.knobs[knob] for option in space.options.values() if knob in option.knobs]
    return list(dict.fromkeys([*space.axes[knob], *own]))


def matching_values(space: Space, row: Row, knob: str) -> list[Any]:
    """The choices of the knob that give this design; none where the knob makes no difference to it."""
    values = values_of(space, knob)
    if knob in ("option", "accelerator", "gpus"):
        return [row[knob]]
    if knob in PLAN_KNOBS:
        chosen = json.loads(row["given"]).get(knob)
        # A deployment pins the plan that it was solved to, and `auto` yields whatever a given value does.
        if KNOBS[knob].major and KNOBS[knob].default == SOLVED and goals_of(space).traded:
            return [value for value in values if value in (None, chosen, row[knob])]
        return [value for value in values if value in (chosen, row[knob])]
    # A zero is what a knob was normalised to, and would hold the others there.
    cluster = {name: row[name] for name in CLUSTER_KNOBS if row[name]}
    resolve = partial(resolve_cluster, space.catalog, least_storage_tb=space.least_storage_tb)
    usual = CLUSTER_KNOBS[knob].value
    same = [
        one for one in values if resolve(cluster | {knob: usual if one is None else one})[knob] == row[knob]
    ]
    if len(same) < len(values):
        return same
    return [value for value in values if value == row[knob] == 0]


class Pool:
    """The feasible designs that are the best of their kind. The run folder is only read."""

    def __init__(self, run: Run, knobs: Sequence[str]) -> None:
        self.space, self.knobs, self._run = run.space, knobs, run
        self.recommended = next(iter((run.meta.get("picks") or {}).get("kinds", ())), None)
        self.extra: set[str] = set()  # the designs that are not in the run
        self._columns = list(
            dict.fromkeys(["design_id", *self.space.objectives, *knobs, "accelerator", "given"])
        )
        self._feasible = run.designs.filter(pl.col("feasible")).select(self._columns).collect()
        self._ids = run.designs.select("design_id").collect()["design_id"]
        self._fronts: dict[str, dict[Any, list[Row]]] = {}  # until more designs are added
        self._rows: dict[str, dict[str, Any]] = {}
        self._matches: dict[tuple[str, str], list[Any]] = {}
        # No other design of the run can be the best of any group, however many are added.
        best = self.look_up({one for knob in knobs for one in self._best_ids(self._grouping(knob))})
        self._feasible = self._feasible.filter(pl.col("design_id").is_in(list(best)) | (not knobs))
        if current(run, spread_out(run.front.to_dicts(), MOST_CHECKED))[1]:
            self._renew(best or self.look_up(self._best_ids(())))

    def _renew(self, best: Mapping[str, Row]) -> None:
        """Under a changed model, only these designs count, and are scored again."""
        self._rows = {row["design_id"]: dict(row) for row in rescored(self._run, list(best.values()))}
        self._ids = pl.Series(list(best), dtype=pl.String)
        feasible = [[row[name] for name in self._columns] for row in self._rows.values() if row["feasible"]]
        self._feasible = pl.DataFrame(feasible, self._feasible.schema, orient="row")

    def costs(self, rows: Sequence[Row]) -> Costs:
        signs = [-1 if sense == "maximize" else 1 for sense in self.space.objectives.values()]
        costs: Costs = (
            np.array([[row[name] for name in self.space.objectives] for row in rows], float) * signs
        )
        return costs

    def front_of(self, rows: Sequence[Row]) -> list[Row]:
        """Best first on the first objective, with one of any designs that tie."""
        if not rows:
            return []
        costs, firsts = np.unique(self.costs(rows), axis=0, return_index=True)
        return [rows[place] for place in firsts[non_dominated(costs)]]

    def _grouping(self, knob: str) -> tuple[str, ...]:
        """What `native` and `auto` stand for depends on the last of these."""
        return (
            (knob, "given")
            if knob in PLAN_KNOBS
            else (knob, "accelerator")
            if None in self.space.axes[knob]
            else (knob,)
        )

    def best_rows(self, *by: str) -> list[Row]:
        """The non-dominated designs of each group, ties included."""
        return list(self.look_up(self._best_ids(by)).values())

    def _best_ids(self, by: Sequence[str]) -> list[str]:
        costs = costs_of(self._feasible.select(*self.space.objectives).to_arrow(), self.space.objectives)
        places = self._feasible.with_row_index().group_by(by or pl.lit(0), maintain_order=True).agg("index")
        groups = (np.array(group, int) for group in places["index"].to_list())
        best = [group[non_dominated(costs[group])] for group in groups]
        return self._feasible["design_id"].gather(np.concatenate([np.empty(0, int), *best])).to_list()

    def matches(self, row: Row, knob: str) -> list[Any]:
        if (key := (row["design_id"], knob)) not in self._matches:
            self._matches[key] = matching_values(self.space, row, knob)
        return self._matches[key]

    def fronts(self, knob: str) -> dict[Any, list[Row]]:
        """The best front with each value. For `gpus`, the values are the sizes as built."""
        if knob not in self._fronts:
            self._fronts[knob] = self._find_fronts(knob)
        return self._fronts[knob]

    def _find_fronts(self, knob: str) -> dict[Any, list[Row]]:
        rows = self.best_rows(*self._grouping(knob))
        values = sorted({row[knob] for row in rows}) if knob == "gpus" else values_of(self.space, knob)
        matched = [(row, self.matches(row, knob)) for row in rows]
        return {one: self.front_of([row for row, match in matched if one in match]) for one in values}

    def scored(self, ids: Iterable[str]) -> set[str]:
        """Those of these designs that are in the run, or have been scored since."""
        wanted = set(ids)
        return {*self._ids.filter(self._ids.is_in(list(wanted))), *(wanted & self.extra)}

    def look_up(self, ids: Iterable[str]) -> dict[str, Row]:
        """The rows of those designs that have been scored, in the run or since."""
        wanted = list(ids)
        if (unknown := set(wanted) - self._rows.keys()) and (missing := list(self.scored(unknown))):
            found = self._run.designs.filter(pl.col("design_id").is_in(missing)).collect()
            self._rows |= {row["design_id"]: row for row in found.iter_rows(named=True)}
        return {design_id: self._rows[design_id] for design_id in wanted if design_id in self._rows}

    def add(self, designs: Sequence[Design]) -> None:
        """Score designs that the run has not. Only a robust goal needs all the draws."""
        draws = self._run.draws if needs_draws(self.space) else 2
        scored = pl.DataFrame(self._run.scorer.table(designs, draws=draws, seed=self._run.seed))
        rows = {row["design_id"]: row for row in scored.iter_rows(named=True)}
        self._rows |= rows
        self._fronts.clear()
        self.extra |= rows.keys()
        self._feasible = pl.concat([self._feasible, scored.filter(pl.col("feasible")).select(self._columns)])

    def closest(self, front: Sequence[Row], targets: Sequence[Row]) -> list[Row]:
        """For each target, the design of the front that falls short of it by least."""
        if not front or not targets:
            return []
        return [front[place] for place in nearest(self.costs(front), self.costs(targets))]

    def references(self, fronts: Mapping[Any, Sequence[Row]], anchors: Sequence[Row]) -> list[Row]:
        """Where a knob's values are compared: as near to the anchors as it makes any difference."""
        return self.closest(self.front_of([row for front in fronts.values() for row in front]), anchors)
