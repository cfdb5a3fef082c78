"""Where the rows of further designs come from: a run's own, and at the end of a sweep the scorer's."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import polars as pl

from explorer.analysis.advice.rule import doubt
from explorer.analysis.subject import Row
from explorer.analysis.subsets import eligible
from explorer.runs.run import Run
from explorer.schema.designs import Design
from explorer.scoring.mix.scorer import scorer_of
from explorer.scoring.plans import pinned
from explorer.scoring.score import Scorer
from explorer.space.goals import Limit
from explorer.space.results import design_of


class Bench:
    """Gives only feasible rows that meet `where`. Without `scores`, only those that the run holds."""

    def __init__(self, run: Run, where: str | None = None, *, scores: bool = False) -> None:
        self.run, self.space, self.scores = run, run.space, scores
        self.among = eligible(run, where=where)
        self.scored: dict[str, Row] = {}  # that the run lacks
        self._known: dict[str, Row | None] = {}

    def stored(self, ids: Sequence[str]) -> list[Row]:
        self._read(ids)
        return [row for one in ids if (row := self._known[one])]

    def _read(self, ids: Sequence[str]) -> None:
        if unknown := sorted({*ids} - self._known.keys()):
            wanted = pl.col("design_id").is_in(pl.Series(unknown).implode())
            for row in self.run.designs.filter(wanted).with_columns(_in=self.among).collect().to_dicts():
                self._known[row["design_id"]] = row if row.pop("_in") else None

    def rows(self, designs: Sequence[Design]) -> list[Row | None]:
        self._read(ids := [design["design_id"] for design in designs])
        new = {one: design for one, design in zip(ids, designs, strict=True) if one not in self._known}
        for row in self._score(self.run.scorer, list(new.values())) if self.scores else ():
            self.scored[row["design_id"]] = row
            self._known[row["design_id"]] = row if row["feasible"] else None
        return [self._known.get(one) for one in ids]

    def _score(self, scorer: Scorer, designs: Sequence[Design]) -> Sequence[Row]:
        return scorer.rows(designs, draws=self.run.draws, seed=self.run.seed)

    @property
    def can_hedge(self) -> bool:
        return self.scores and bool(self.run.scorer.goals.bounds)

    @cached_property
    def _wary(self) -> Scorer:
        limits = self.space.limits
        least = max(self.space.advice.confidence, limits.get("p_within_limits", Limit()).min or 0)
        return scorer_of(replace(self.space, limits=limits | {"p_within_limits": Limit(least)}))

    def surer(self, rows: Sequence[Row]) -> list[Row]:
        """Each as it is, or hedged where it lacks the odds and that gives them."""
        unsure = [row for row in rows if self.can_hedge and row["feasible"] and doubt(self.space, row)]
        found = {old["design_id"]: new for old, new in zip(unsure, self.hedged(unsure), strict=True)}
        return [found.get(row["design_id"]) or row for row in rows]

    def hedged(self, rows: Sequence[Row]) -> list[Row | None]:
        """The same clusters, each with a plan given that leaves room within the limits.

        A solver goes right up to a plain limit, which then holds in about half of the draws.
        """
        if not (designs := [design_of(self.space, row) for row in rows]):
            return []
        bounded = {bound.column for bound in self.run.scorer.goals.bounds}
        targets = {knob: name for name, knob in self.space.workload.targets.items() if name in bounded}
        for at, row in enumerate(self._score(self._wary, designs)):
            if row["p_within_limits"] and row["p_within_limits"] > rows[at]["p_within_limits"]:
                aims = {knob: math.ceil(row[name]) for knob, name in targets.items()}
                designs[at] = pinned(self.space, designs[at], {**row, **aims})
        return self.rows(designs)
