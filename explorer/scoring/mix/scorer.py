"""Designs to result rows, for a mix."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from explorer.cluster.allocation import Allocation, Clusters
from explorer.cluster.figures import Figures
from explorer.cluster.machine import Machine
from explorer.cluster.plant import at_use
from explorer.cluster.records import per_design
from explorer.model.arrays import Array
from explorer.model.queue.calendar import Loans
from explorer.schema.batch import Vector
from explorer.schema.designs import Designs
from explorer.scoring.mix import holding
from explorer.scoring.mix.jobs import Job, allocation_of, member_space
from explorer.scoring.mix.placing import Placing
from explorer.scoring.mix.queues import Queues
from explorer.scoring.mix.sizing import Sizer, eased_limits
from explorer.scoring.score import Answer, Row, Scorer, Solved, Trace
from explorer.space.goals import Limit
from explorer.space.space import Space
from explorer.workloads.jobs.columns import WAIT_COLUMNS
from explorer.workloads.mix.kind import Mix
from explorer.workloads.mix.member import Member

_EVIDENCE = ("measured", "extrapolated", "datasheet")


def scorer_of(space: Space) -> Scorer:
    return MixScorer(space, space.workload) if isinstance(space.workload, Mix) else Scorer(space)


def _odds_of_each(space: Space, mix: Mix) -> float:
    """The workloads with limits, and the cluster's own limits, share the chance of a miss evenly."""
    wanted = max(space.advice.confidence, space.limits.get("p_within_limits", Limit()).min or 0)
    owners = [one for one in mix.members if one.own(space.limits)]
    others = space.limits.keys() - {one.column(name) for one in owners for name in one.own(space.limits)}
    return wanted and 1 - (1 - wanted) / max(len(owners) + bool(others), 1)


class MixScorer(Scorer):
    def __init__(self, space: Space, mix: Mix) -> None:
        super().__init__(space)
        self.mix, self.jobs, odds = mix, dict[str, Job](), _odds_of_each(space, mix)
        for one, work in mix.planned:
            own = member_space(space, one, work)
            if odds and own.limits and not (one.is_run or work.most):  # its solver goes right up to a limit
                own = replace(own, limits=own.limits | {"p_within_limits": Limit(odds)})
            self.jobs[one.name] = Job(own, one.plan)
        self._sizers = {
            chain[0].name: Sizer(chain, self.jobs, self, odds)
            for chain in mix.chains
            if eased_limits(chain, space.limits) and not all(one.work.gpus for one in chain)
        }
        pooled = [one for one in mix.queues if not one.work.gpus]
        groups = [[one] for one in mix.queues if one.work.gpus] + [pooled] * bool(pooled)
        self.queues = [Queues(space, group) for group in groups]

    def solve(self, designs: Designs, clusters: Clusters, draws: int, seed: int) -> Answer:
        placing = Placing(self.mix, designs, clusters, self.nominal, draws, seed)
        placing.time(self.queues)
        placing.share_out(self.jobs, self._sizers, self.queues)
        if not len(placing.places):
            return None, (), placing.refusals
        solved, refusals = self._settled(placing), {}
        for group in self.queues:
            for at, setting in enumerate(solved.settled[group.name]):
                if at not in refusals and (refusal := group.refusal(solved.designs.row(at), setting)):
                    refusals[at] = refusal
        kept = np.delete(np.arange(len(solved.designs)), list(refusals))
        placing.refuse(refusals)
        return solved.take(kept) if len(kept) else None, (), placing.refusals

    def stored(self, rows: Sequence[Row], altered: Callable[[Machine], Machine] | None = None) -> Solved:
        """From result rows that have figures; as a what-if, on `altered` machines."""
        designs = self.mix.designs.of([self.space.quoted(row) for row in rows])
        clusters = self._clusters(designs)
        clusters = clusters._replace(machine=altered(clusters.machine)) if altered else clusters
        placing = Placing(self.mix, designs, clusters, self.nominal, 1, 0)
        placing.time(self.queues)
        for one, work in self.mix.planned:
            job, gpus = self.jobs[one.name], np.array([row[one.column("gpus")] for row in rows])
            plans = work.designs.of([one.row(self.space.quoted(row)) for row in rows])
            placing.parts[one.name] = job.scorer.with_plans(plans, job.share(clusters, gpus))
        for group in self.queues:
            own = [sum(row[one.column("gpus")] for one in group.members) for row in rows]
            placing.facts[f"{group.name}:gpus"] = np.array(own)
        return self._settled(placing)

    def _settled(self, placing: Placing) -> Solved:
        """With what each queue sees of each design, and each workload's share."""
        designs, clusters, parts, count = (
            placing.designs,
            placing.clusters,
            placing.parts,
            len(placing.designs),
        )
        solved = Solved(designs, clusters, next(iter(parts.values())).gap, parts=parts)
        runs = self._runs(solved, self.nominal, placing.whole(), ())
        settled = {one.column("gpus"): holding.share_of(parts[one.name])[:, 0] for one, _ in self.mix.planned}
        given = sum(np.max([settled[one.column("gpus")] for one in chain], 0) for chain in self.mix.chains)
        for group in self.queues:
            gpus, stretches = (placing.facts[f"{group.name}:{fact}"] for fact in ("gpus", "stretches"))
            settled |= placing.queue_shares(group, gpus, stretches)
            given, loans = given + gpus, [Loans()] * count
            if not group.own_gpus:
                loans = holding.loans_of(self.mix, parts, runs, count)
                gpus = gpus + holding.unused_gpus(self.mix, parts)
            settled[group.name] = group.settings(designs, clusters, gpus, loans, stretches)
        settled["free_gpus"] = designs.gpus[:, 0] - given
        settled["runs:mean_gpus"] = per_design(self._mean_gpus(runs), count)
        return solved._replace(settled=settled)

    def _mean_gpus(self, columns: Mapping[str, Array]) -> Array:
        return sum(columns.get(one.column("mean_gpus"), 0.0) for one in self.mix.members)

    def _outcomes(
        self,
        one: Member,
        solved: Solved,
        figures: Figures,
        allocation: Allocation,
        wanted: Collection[str] | None,
    ) -> dict[str, Array]:
        own = None if wanted is None else one.own(dict.fromkeys((*wanted, *self._named, *self.mix.spread)))
        part = solved.parts[one.name]._replace(stretch=solved.stretch)
        found = self.jobs[one.name].scorer.outcomes(part, figures, allocation, own and own.keys() - {"gpus"})
        return {one.column(name): values for name, values in found.items() if name in one.columns}

    def _runs(
        self, solved: Solved, figures: Figures, whole: Trace, wanted: Collection[str] | None
    ) -> dict[str, Array]:
        """Their costs are still those of a cluster that always has work."""
        columns: dict[str, Array] = {}
        for chain in (chain for chain in self.mix.chains if chain[0].is_run):
            for one in chain:
                columns |= self._outcomes(
                    one, solved, figures, allocation_of(solved.parts[one.name], whole), wanted
                )
            columns |= holding.run_columns(chain, solved.parts, columns)
        return columns

    def _waits(self, solved: Solved, figures: Figures, whole: Trace, more_held: Array) -> dict[str, Array]:
        found = [
            one.columns(
                solved.settled[one.name],
                one.slowdowns(solved, figures, whole),
                more_held * (not one.own_gpus),
            )
            for one in self.queues
        ]
        columns = {name: values for some in found for name, values in some.items()}
        if len(found) > 1:  # on GPUs of their own: the mean over all jobs, and the worst of the percentiles
            weights = np.array([one.jobs_per_s for one in self.queues])
            each = {
                name: np.stack(np.broadcast_arrays(*(some[name] for some in found))) for name in WAIT_COLUMNS
            }
            columns |= {name: values.max(axis=0) for name, values in each.items()}
            columns["wait_mean_hours"] = np.average(each["wait_mean_hours"], axis=0, weights=weights)
        return columns

    def trace(self, solved: Solved, figures: Figures, wanted: Collection[str] | None = None) -> Trace:
        """Shares and plans stay fixed, whatever the figures."""
        whole = Trace(*solved.clusters.under(figures), {})
        columns = self._runs(solved, figures, whole, wanted)
        more_held = self._mean_gpus(columns) - solved.settled["runs:mean_gpus"][:, None]
        columns |= self._waits(solved, figures, whole, more_held)
        services = [one for one, _ in self.mix.planned if not one.is_run]
        for one in services:
            columns[one.column("mean_gpus")] = holding.held_by_hour(one, solved.parts[one.name]).mean(0)[
                :, None
            ]
        used = _at_use(whole, np.minimum(np.round(self._mean_gpus(columns) / solved.designs.gpus, 12), 1))
        for name in (one.column("run_cost_usd") for one in self.mix.members if one.is_run):
            columns[name] = columns[name] * (
                used.plant.rates.usd_per_busy_s / whole.plant.rates.usd_per_busy_s
            )
        for one in services:
            allocation = allocation_of(solved.parts[one.name], used)
            rates, held = allocation.rates, columns[one.column("mean_gpus")] / allocation.gpus
            rates = rates._replace(
                usd_per_s=held * rates.usd_per_busy_s, rental_usd_per_s=held * rates.rental_usd_per_s
            )
            columns |= self._outcomes(one, solved, figures, allocation._replace(rates=rates), wanted)
        columns |= {name: one[:, None] for name, one in solved.settled.items() if name in self._schema.names}
        knobs = {
            name: np.fmax(getattr(solved.designs, name), 0)
            for name in self._named & solved.designs.cells.keys()
        }
        leads = [np.fmax(solved.parts[name].gap.lead, 0) for name in self.jobs]
        knobs["lead_over_published"] = np.max([0 * solved.designs.gpus, *leads], axis=0)
        return used._replace(columns=used.plant.columns | columns | knobs)

    def words(
        self, solved: Solved, allocation: Allocation, nominal: Mapping[str, Array]
    ) -> dict[str, Vector]:
        count, found = len(solved.designs), dict(solved.designs.cells)
        whole = Trace(*solved.clusters.under(self.nominal), {})
        for one, _ in self.mix.planned:
            part = solved.parts[one.name]
            own = self.jobs[one.name].scorer.words(part, allocation_of(part, whole), one.own(nominal))
            found |= {one.column(name): own[name] for name in own.keys() & one.columns.keys() - {"gpus"}}
        largest = np.argmax(
            [per_design(nominal[one.column("mean_gpus")], count) for one in self.mix.members], 0
        )
        causes = [
            f"{one.name}: " + found.get(one.column("bottleneck"), np.full(count, "queue", object))
            for one in self.mix.members
        ]
        grades = [
            [_EVIDENCE.index(grade) for grade in part.gap.evidence[:, 0]] for part in solved.parts.values()
        ]
        leads = np.fmax.reduce(
            [np.full((count, 1), np.nan), *(solved.parts[name].gap.lead for name in self.jobs)]
        )
        return found | {
            "bottleneck": np.array(causes)[largest, np.arange(count)],
            "evidence": np.array(_EVIDENCE, object)[np.max(grades, axis=0)],
            "lead_over_published": np.where(np.isnan(leads), np.array(None), leads)[:, 0],
        }

    def own_reason(self, row: Row) -> tuple[str, str] | None:
        said = ((one, work.own_reason(one.row(row))) for one, work in self.mix.planned)
        found = next(((one.column(own[0]), f"{one.name}: {own[1]}") for one, own in said if own), None)
        violated, reason = found or (row["violated"], row["reason"])
        return violated, ". ".join([reason, *self.mix.sharing_hints(violated)])


def _at_use(whole: Trace, utilization: Array) -> Trace:
    machine = whole.allocation.machine
    hw = machine.hw._replace(site=machine.hw.site._replace(utilization=utilization))
    return Trace(at_use(whole.plant, hw), whole.allocation._replace(machine=machine._replace(hw=hw)), {})
