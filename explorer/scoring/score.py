"""Designs to result rows: refuse what cannot be built, solve each plan, then apply the draws."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from explorer.cluster import departures
from explorer.cluster.allocation import Allocation, Clusters, clusters_of, room_rules
from explorer.cluster.buildable import Refusal, build_rules, first_broken
from explorer.cluster.claims import OF_UPLINKS, Claim, Timing
from explorer.cluster.figures import Figures, latin_hypercube
from explorer.cluster.machine import looked_up
from explorer.cluster.maturity import reasons
from explorer.cluster.model_error import Gap, error_factor, gap_of
from explorer.cluster.plant import Plant
from explorer.cluster.records import best_of_each, per_design, rows_of
from explorer.model.arrays import TINY, Array
from explorer.schema.batch import Vector, distinct_of, each
from explorer.schema.bounds import check_bound
from explorer.schema.columns import QUANTILES, split_quantile
from explorer.schema.designs import Designs
from explorer.scoring import limits, robust
from explorer.space.results import given_text, result_schema, spread_columns
from explorer.space.space import Space
from explorer.wording import money_in
from explorer.workloads.base import Solver, Workload
from explorer.workloads.goals import Bounds, miss
from explorer.workloads.kinds import PLAN_KNOBS

BATCH_DESIGNS = 1024
DRAW_CELLS = 32_768

Row = Mapping[str, Any]


class Solved(NamedTuple):
    """Designs that run, with their plans."""

    designs: Designs
    clusters: Clusters
    gap: Gap
    stretch: float = 1.0  # of every time, as a what-if
    parts: Mapping[str, "Solved"] = {}  # of a mix: its jobs, each on its share
    settled: Mapping[str, Vector] = {}  # and what its nominal figures have decided

    def take(self, places: Vector | slice) -> "Solved":
        return Solved(
            self.designs.take(places),
            self.clusters.take(places),
            rows_of(self.gap, places),
            self.stretch,
            {name: part.take(places) for name, part in self.parts.items()},
            {name: values[places] for name, values in self.settled.items()},
        )


# The designs that run, the bounds that gave their plans, and by place the others.
Answer = tuple[Solved | None, Bounds, dict[int, Refusal]]


class Trace(NamedTuple):
    """Solved designs under some figures. Arrays broadcast to (designs, draws)."""

    plant: Plant
    allocation: Allocation
    columns: dict[str, Array]


class Scorer:
    """Scores the designs of one space, and keeps what they share. No row depends on what it has kept."""

    def __init__(self, space: Space) -> None:
        self.space, self.nominal = space, Figures(space.catalog)
        self.goals = limits.goals_of(space)
        self.references = departures.References(space.catalog, space.least_storage_tb)
        self._premises, self._schema = space.premises(), result_schema(space)
        self._named = {split_quantile(name)[0] for name in (*space.objectives, *space.limits)}
        self._drawn: dict[tuple[int, int], Figures] = {}
        # glibc keeps freed memory up to twice the largest block that it has released. Without this, it
        # hands the pages of each temporary array back to the system, which costs a third of the time.
        np.empty(2**24, np.uint8)

    @cached_property
    def job(self) -> Workload[Any]:
        if not isinstance(self.space.workload, Workload):
            raise TypeError("a mix has several jobs; `scorer_of` gives its scorer")
        return self.space.workload

    @cached_property
    def solver(self) -> Solver[Any]:
        return self.job.solver(self.nominal)

    def drawn(self, draws: int, seed: int) -> Figures:
        check_bound("draws", draws)
        if (draws, seed) not in self._drawn:
            self._drawn = {(draws, seed): Figures(self.space.catalog, latin_hypercube(draws, seed))}
        return self._drawn[draws, seed]

    def _clusters(self, designs: Designs) -> Clusters:
        workload = self.space.workload
        return clusters_of(self.nominal, designs, self._premises, workload.gpus, in_step=workload.in_step)

    def bind(self, rows: Sequence[Row]) -> tuple[Designs, Clusters, dict[int, Refusal]]:
        """A batch, its machines, and by place the designs that cannot be built."""
        designs = self.space.workload.designs.of(rows)
        clusters = self._clusters(designs)
        rules = build_rules(self.space.catalog, designs, clusters.names, clusters.machine)
        return (
            designs,
            clusters,
            first_broken(designs, chain(rules, room_rules(designs, self.space.workload.gpus))),
        )

    def claims(self, designs: Designs, clusters: Clusters) -> tuple[Claim, Timing]:
        """Of designs with their plans."""
        workload, allocation = self.job, clusters.under(self.nominal)[1]
        columns = workload.outcomes(self.nominal, designs, allocation, 1.0, workload.columns)
        claim, tiered = workload.claim(self.space.catalog, designs), clusters.machine.layout.clos.uplinks > 0
        routed = {use: np.logical_and(claim.uses[use], tiered) for use in OF_UPLINKS if use in claim.uses}
        return claim._replace(uses={**claim.uses, **routed}), workload.timing(designs, columns)

    def with_plans(self, designs: Designs, clusters: Clusters) -> Solved:
        return Solved(designs, clusters, gap_of(self.space.catalog, designs, *self.claims(designs, clusters)))

    def stored(self, rows: Sequence[Row]) -> Solved:
        """From result rows that have figures."""
        designs = self.space.workload.designs.of([self.space.quoted(row) for row in rows])
        return self.with_plans(designs, self._clusters(designs))

    def trace(self, solved: Solved, figures: Figures, wanted: Collection[str] | None = None) -> Trace:
        """The plans stay fixed, whatever the figures. Beyond the goals, only columns `wanted` are sure."""
        plant, allocation = solved.clusters.under(figures)
        columns = plant.columns | self.outcomes(solved, figures, allocation, wanted)
        if (held := self.job.held_gpus(solved.designs)) is not None:
            # Alone, a fleet that is owned stays on all day. One that is rented would follow the traffic.
            needed = 1 - (allocation.gpus - held.mean(axis=1, keepdims=True)) / solved.designs.gpus
            own_usd_per_s = plant.rates.usd_per_busy_s * columns["utilization"]
            columns |= {name: needed * columns[name] for name in ("utilization", "rent_tco_usd")}
            columns["breakeven_utilization"] = own_usd_per_s / np.maximum(plant.rates.rental_usd_per_s, TINY)
        return Trace(plant, allocation, columns)

    def outcomes(
        self, solved: Solved, figures: Figures, allocation: Allocation, wanted: Collection[str] | None
    ) -> dict[str, Array]:
        """The job's own columns."""
        workload, designs = self.job, solved.designs
        names = self._named | {*(workload.columns if wanted is None else wanted)}
        error = error_factor(figures, solved.gap) * solved.stretch
        columns = workload.outcomes(figures, designs, allocation, error, names)
        # Objectives and limits can also name a knob, or a part of the plan.
        knobs = {name: np.fmax(getattr(designs, name), 0) for name in names & designs.cells.keys()}
        return columns | knobs | {"lead_over_published": np.fmax(solved.gap.lead, 0)}

    def _solve_within(
        self, designs: Designs, clusters: Clusters, bounds: Bounds
    ) -> tuple[Vector, Designs, dict[int, Refusal]]:
        if not self.space.names_software:
            designs = self.job.with_able_software(self.space.catalog, designs)
        solved, refusals = self.solver.solve(designs, clusters.under(self.nominal)[1], bounds)
        runs = np.delete(np.arange(len(designs)), list(refusals))
        if not (names := self._stand_ins(designs, refusals)):
            return runs, solved, refusals
        again = np.array(list(names))
        others, unsolved = self.solver.solve(
            designs.take(again).filled(software=list(names.values())),
            clusters.take(again).under(self.nominal)[1],
            rows_of(bounds, again),
        )
        refusals = {at: one for at, one in refusals.items() if at not in names} | {
            int(again[at]): one if one.rule == "memory" else refusals[again[at]]
            for at, one in unsolved.items()
        }
        runs = np.append(runs, np.delete(again, list(unsolved)))
        return np.sort(runs), solved.joined([solved, others]).take(np.argsort(runs)), refusals

    def _stand_ins(self, designs: Designs, refusals: Mapping[int, Refusal]) -> dict[int, str]:
        """By place, other software for the designs that the default cannot fit in memory."""
        space = self.space
        short = [] if space.names_software else [at for at in refusals if refusals[at].rule == "memory"]
        names = {at: self.job.stand_in(space.catalog, designs.row(at)) for at in sorted(short)}
        return {at: name for at, name in names.items() if name}

    def solve(self, designs: Designs, clusters: Clusters, draws: int, seed: int) -> Answer:
        """Of designs that can be built. Where another plan may meet the goals better, both are scored."""
        solved, bounds, refusals = self._held(designs, clusters, self.goals.bounds, draws, seed)
        if solved is None or not (bounds or self.goals.wary):
            return solved, bounds, refusals
        designs = designs.take(np.delete(np.arange(len(designs)), list(refusals)))
        if self.goals.wary:
            proven = designs.filled_where_open(**self.space.workload.proven)
            differs = [
                solved.designs.cells[knob] != proven.cells[knob] for knob in self.space.workload.proven
            ]
            solved = self._better(solved, np.any(differs, axis=0), proven, self.goals.bounds, draws, seed)
        # Chasing a limit that no plan meets may only break others; not so where the demand sets the speed.
        if bounds and not self.space.workload.most:
            columns = self.trace(solved, self.nominal, ()).columns
            solved = self._better(
                solved, per_design(miss(bounds, columns), len(designs)) > 0, designs, (), draws, seed
            )
        return solved, bounds, refusals

    def _better(
        self, solved: Solved, these: Vector, designs: Designs, bounds: Bounds, draws: int, seed: int
    ) -> Solved:
        """With these designs solved again, where that is nearer to the limits or better on a quantile."""
        if not len(places := np.flatnonzero(these)):
            return solved
        other, _, refusals = self._held(
            designs.take(places), solved.clusters.take(places), bounds, draws, seed
        )
        if other is None:
            return solved
        places, count = np.delete(places, list(refusals)), len(solved.designs)
        both = solved.designs.joined([solved.designs.take(places), other.designs])
        rows = self.results(self.with_plans(both, solved.clusters.take(np.tile(places, 2))), draws, seed)
        aims = [name for name in self.goals.wary if name in self.space.objectives]
        costs = [
            rows["violation"].clip(0),
            *(rows[name] * (-1 if self.space.objectives[name] == "maximize" else 1) for name in aims),
        ]
        order = np.arange(count)
        order[places] = count + best_of_each([np.tile(places, 2)], costs)
        return self.with_plans(both.joined([solved.designs, both]).take(order), solved.clusters)

    def _held(self, designs: Designs, clusters: Clusters, bounds: Bounds, draws: int, seed: int) -> Answer:
        """Within the bounds, which a robust limit moves until it holds under the draws."""
        runs, plans, refusals = self._solve_within(designs, clusters, bounds)
        if not len(runs):
            return None, bounds, refusals
        designs, clusters = designs.take(runs), clusters.take(runs)
        if not (bounds and self.goals.robust):
            return self.with_plans(plans, clusters), bounds, refusals
        tries, live = [], np.arange(len(runs))
        known = robust.Known.nothing(bounds)
        for attempt in range(robust.MOST_TRIES):
            columns = self._both(self.with_plans(plans, clusters.take(live)), draws, seed)
            checked = robust.check(self.space, self.goals, bounds, known, *columns)
            tries.append((live, plans, checked))
            live, bounds, known = rows_of((live, checked.next_bounds, checked.known), checked.again)
            if not len(live) or attempt == robust.MOST_TRIES - 1:
                break
            plans = self._solve_within(designs.take(live), clusters.take(live), bounds)[1]
        owners, all_plans, checks = zip(*tries, strict=True)
        verdicts = robust.joined(checks)
        best = best_of_each([np.concatenate(owners)], [verdicts.miss, verdicts.slowness])
        solved = self.with_plans(plans.joined(all_plans).take(best), clusters)
        return solved, rows_of(verdicts.bounds, best), refusals

    def _both(self, solved: Solved, draws: int, seed: int) -> tuple[dict[str, Vector], dict[str, Vector]]:
        """The goals' columns at nominal figures, and under the draws."""
        names = {self.space.workload.speed, *self._named} - {"p_within_limits"}
        count, size = len(solved.designs), max(DRAW_CELLS // draws, 1)
        nominal = self.trace(solved, self.nominal, ()).columns
        drawn = {name: np.empty((count, draws)) for name in names}
        for some in (slice(start, start + size) for start in range(0, count, size)):
            columns = self.trace(solved.take(some), self.drawn(draws, seed), ()).columns
            for name in names:
                drawn[name][some] = columns[name]
        return {name: per_design(nominal[name], count)[:, None] for name in names}, drawn

    def _spread(self, solved: Solved, draws: int, seed: int) -> dict[str, Vector]:
        figures, names, count = self.drawn(draws, seed), spread_columns(self.space), len(solved.designs)
        # Parts that a chunk shares are drawn once for all of it.
        parts = [one[:, 0].tolist() for one in solved.clusters.names.values() if not isinstance(one, str)]
        order = np.lexsort([np.arange(count), *(distinct_of(one)[1] for one in reversed(parts))])
        within, quantiles = np.empty(count), dict[str, Vector]()
        for some in np.array_split(order, min(-(-count * draws // DRAW_CELLS), count)):
            drawn = self.trace(solved.take(some), figures, ()).columns
            within[some] = np.mean(np.atleast_2d(limits.within_limits(self.space.limits, drawn)), axis=1)
            for name in (name for name in names if name in drawn):
                quantiles.setdefault(name, np.empty((count, 3)))[some] = limits.quantiles(drawn[name])
        spread = {
            name + end: values[:, at]
            for name, values in quantiles.items()
            for at, end in enumerate(QUANTILES)
        }
        return spread | {"p_within_limits": within}

    def words(
        self, solved: Solved, allocation: Allocation, nominal: Mapping[str, Array]
    ) -> dict[str, Vector]:
        """The columns that no draw moves: the plan, and what is said of it."""
        designs, gap = solved.designs, solved.gap
        bottlenecks = self.job.bottlenecks(self.space.catalog, designs, allocation, nominal)
        return {
            "bottleneck": per_design(bottlenecks, len(designs)),
            "evidence": gap.evidence[:, 0],
            "lead_over_published": np.where(np.isnan(gap.lead), np.array(None), gap.lead)[:, 0],
            **designs.cells,
        }

    def own_reason(self, row: Row) -> tuple[str, str] | None:
        return self.job.own_reason(row)

    def results(self, solved: Solved, draws: int, seed: int) -> dict[str, Vector]:
        space, count = self.space, len(solved.designs)
        _, allocation, nominal = self.trace(solved, self.nominal)
        values = {name: per_design(one, count) for name, one in nominal.items()} | self._spread(
            solved, draws, seed
        )
        words = self.words(solved, allocation, nominal)
        with money_in(space.currency):
            found = values | limits.verdicts(space.limits, values, count) | words
        for at in np.flatnonzero(~found["feasible"]) if space.workload.most else ():
            if own := self.own_reason({name: column[at] for name, column in found.items()}):
                found["violated"][at], found["reason"][at] = own
        return found

    def _batch(self, rows: Sequence[Row], draws: int, seed: int) -> pa.RecordBatch:
        designs, clusters, refusals = self.bind(rows)
        runs, results = np.delete(np.arange(len(rows)), list(refusals)), {}
        if len(runs):
            solved, _, unsolved = self.solve(designs.take(runs), clusters.take(runs), draws, seed)
            refusals |= {int(runs[at]): refusal for at, refusal in unsolved.items()}
            runs = np.delete(runs, list(unsolved))
            results = self.results(solved, draws, seed) if solved else {}
        knobs = [name for name in PLAN_KNOBS if name in designs.cells]
        given = each(
            lambda *values: given_text(zip(knobs, values, strict=True)),
            *map(designs.cells.__getitem__, knobs),
            dtype=object,
        )
        vendor = looked_up(self.space.catalog, "accelerator", designs.accelerator, "vendor", object)
        known = designs.cells | limits.refused(refusals, len(rows))
        known |= {"given": given[:, 0], "maturity": clusters.maturity[:, 0], "vendor": vendor[:, 0]}
        known["maturity_reason"] = reasons(self.space.catalog, designs, clusters.names, clusters.maturity)
        values = zip(*(designs.cells[name].tolist() for name in departures.KNOBS), strict=True)
        known["departures"] = np.array(self.references.column(values), object)
        if unknown := results.keys() - {*self._schema.names, "price_usd"}:
            raise KeyError(f"no column is declared for {', '.join(sorted(unknown))}")
        arrays = [
            _array(field, known.get(field.name), results.get(field.name), runs, len(rows))
            for field in self._schema
        ]
        return pa.RecordBatch.from_arrays(arrays, schema=self._schema)

    def table(self, designs: Sequence[Row], *, draws: int, seed: int) -> pa.Table:
        """One row for each design, in order."""
        starts = range(0, len(designs), BATCH_DESIGNS)
        batches = (self._batch(designs[start : start + BATCH_DESIGNS], draws, seed) for start in starts)
        return pa.Table.from_batches(batches, self._schema)

    def rows(self, designs: Sequence[Row], *, draws: int, seed: int) -> list[dict[str, Any]]:
        """The same, as plain values."""
        return list(self.table(designs, draws=draws, seed=seed).to_pylist())


def _array(
    field: pa.Field, known: Vector | None, results: Vector | None, runs: Vector, count: int
) -> pa.Array:
    """What is known of every design, overlaid with the results of those that run."""
    if results is None:
        return pa.nulls(count, field.type) if known is None else pa.array(known, field.type)
    if known is None and results.dtype == float:
        values, missing = np.zeros(count, field.type.to_pandas_dtype()), np.ones(count, bool)
        values[runs], missing[runs] = results, False
        return pa.array(values, mask=missing)
    values = np.full(count, None) if known is None else known.copy()
    values[runs] = results
    return pa.array(values, field.type)
