"""A batch of a mix's designs on its way to shares and plans. Those that cannot run drop out as it goes."""

from collections.abc import Mapping, Sequence

import numpy as np

from explorer.cluster.allocation import Clusters
from explorer.cluster.buildable import Refusal
from explorer.cluster.figures import Figures
from explorer.cluster.records import per_design
from explorer.schema.batch import Vector
from explorer.schema.designs import Designs
from explorer.scoring.mix.jobs import Job
from explorer.scoring.mix.queues import USUAL_LOAD, Queues
from explorer.scoring.mix.shares import SERVER_GPUS, Ask, apportioned, granted
from explorer.scoring.mix.sizing import Search, Sizer, most_gpus
from explorer.scoring.score import Solved, Trace
from explorer.wording import listed
from explorer.workloads.mix.kind import Mix
from explorer.workloads.mix.member import Member


class Placing:
    def __init__(
        self, mix: Mix, designs: Designs, clusters: Clusters, nominal: Figures, draws: int, seed: int
    ) -> None:
        self._mix, self._nominal, self._draws = mix, nominal, (draws, seed)
        self.designs, self.clusters, self.places = designs, clusters, np.arange(len(designs))
        self.parts: dict[str, Solved] = {}
        self.facts: dict[str, Vector] = {}  # with a row for each design that is left
        self.refusals: dict[int, Refusal] = {}  # by place in the whole batch

    def whole(self) -> Trace:
        return Trace(*self.clusters.under(self._nominal), {})

    def refuse(self, refusals: Mapping[int, Refusal]) -> None:
        if not refusals:
            return
        for at, one in refusals.items():
            first = self.facts["short"][at] if "short" in self.facts else ""
            self.refusals[int(self.places[at])] = one._replace(reason=first + one.reason)
        kept = np.delete(np.arange(len(self.places)), list(refusals))
        self.places, self.designs, self.clusters = (
            self.places[kept],
            self.designs.take(kept),
            self.clusters.take(kept),
        )
        self.parts = {name: part.take(kept) for name, part in self.parts.items()}
        self.facts = {name: values[kept] for name, values in self.facts.items()}

    def _solve(self, key: str, job: Job, gpus: Vector, who: str) -> None:
        if not len(self.places):
            return
        _, solved, refusals = job.solve(self.designs, self.clusters, gpus, *self._draws)
        self.refuse(
            {at: one._replace(reason=f"{who.format(gpus[at])}: {one.reason}") for at, one in refusals.items()}
        )
        if solved:
            self.parts[key] = solved

    def time(self, queues: Sequence[Queues]) -> None:
        """How long each queue's jobs take."""
        for group in queues:
            servers = per_design(self.clusters.machine.hw.gpu.gpus_per_server, len(self.places))
            rows = map(self.designs.row, range(len(self.places)))
            small = (
                group.too_small(row, row["gpus"], int(one)) for row, one in zip(rows, servers, strict=True)
            )
            self.refuse({at: one for at, one in enumerate(small) if one})
            for member, timed in zip(group.members, group.timed, strict=True):
                for one in timed:
                    self._solve(
                        one.key,
                        one.job,
                        np.full(len(self.places), one.gpus),
                        f"{member.name}, for a job of {{}} GPUs",
                    )
            if len(self.places):
                found = group.stretches(self.parts, self._nominal, self.whole(), len(self.places))
                self.facts[f"{group.name}:stretches"] = found

    def _queue_asks(self, group: Queues) -> list[Ask]:
        """A queue lives on loans and on what is left. It asks only if it comes first, or shares that."""
        mix, demands = self._mix, group.demands(self.facts[f"{group.name}:stretches"]).sum(axis=0)
        if group.own_gpus:
            return [Ask(group.priority, group.own_gpus, group.own_gpus)] * len(demands)
        asks = any(map(mix.takes_more, mix.chains)) or any(
            one.priority < group.priority for one, _ in mix.planned
        )
        needs = SERVER_GPUS * np.ceil(np.maximum(demands / USUAL_LOAD, group.largest) / SERVER_GPUS)
        return [Ask(group.priority, need, need, takes_more=True) for need in asks * needs]

    def share_out(
        self, jobs: Mapping[str, Job], sizers: Mapping[str, Sizer], queues: Sequence[Queues]
    ) -> None:
        """Give each workload its GPUs, and solve its plan on them. `sizers` go by the first of each chain."""
        if not (count := len(self.places)):
            return
        mix, whole, batch = self._mix, self.designs.gpus[:, 0], self.places
        chains = {chain[0].name: chain for chain in mix.chains}
        searches = {name: Search(sizer, self.designs, self.clusters) for name, sizer in sizers.items()}
        sure = {name: np.zeros(count) for name in chains} | {
            name: one.sure_gpus() for name, one in searches.items()
        }
        most = {name: most_gpus(chain, self.designs) for name, chain in chains.items()}
        of_queues = [self._queue_asks(group) for group in queues]

        def ask(name: str, bare: Mapping[str, Vector], at: int) -> Ask:
            chain, given = chains[name], max(one.work.gpus or 0 for one in chains[name])
            needs = max(bare[name][at], given), max(sure[name][at], given)
            return Ask(
                max(one.priority for one in chain), *needs, mix.takes_more(chain), max(most[name][at], given)
            )

        def asks(bare: Mapping[str, Vector], at: int) -> list[Ask]:
            return [*(ask(name, bare, at) for name in chains), *(one[at] for one in of_queues)]

        tight = np.flatnonzero([sum(one.sure for one in asks(sure, at)) > whole[at] for at in range(count)])
        bare = sure | {name: search.bare_gpus(sure[name], tight) for name, search in searches.items()}
        grants = np.array([granted(int(whole[at]), asks(bare, at)) for at in range(count)]).T
        for group, gpus in zip(queues, grants[len(chains) :], strict=True):
            self.facts[f"{group.name}:gpus"] = gpus
        for chain, gpus in zip(chains.values(), grants, strict=False):
            self.facts |= {one.name: np.minimum(gpus, one.work.gpus or gpus) for one in chain}
        self.facts["short"] = np.array([self._shortfalls(bare, at) for at in range(count)], object)
        self.refuse(self._left_without(queues))
        for name, one in ((name, one) for name, chain in chains.items() for one in chain):
            tried = searches[name].tried if name in searches and not one.work.gpus else {}
            keys = zip(batch.searchsorted(self.places).tolist(), self.facts[one.name].tolist(), strict=True)
            self._plan(
                one,
                jobs[one.name],
                [tried[key].plans.get(one.name) if key in tried else None for key in keys],
            )

    def _shortfalls(self, bare: Mapping[str, Vector], at: int) -> str:
        """What to say first where another workload then fails, as it may be the cause."""
        names = [one.name for chain in self._mix.chains if np.isinf(bare[chain[0].name][at]) for one in chain]
        return f"{listed(names)} would miss a limit even with all the GPUs in reach. " * bool(names)

    def _left_without(self, queues: Sequence[Queues]) -> dict[int, Refusal]:
        """Where a workload gets no GPUs, or fewer than the file gives it."""
        wanted = {one.name: (one.name, one.work.gpus or 1) for one, _ in self._mix.planned}
        wanted |= {one.name: (f"{one.name}:gpus", one.own_gpus) for one in queues if one.own_gpus}
        found = {}
        for name, (fact, gpus) in wanted.items():
            for at in np.flatnonzero(self.facts[fact] < gpus).tolist():
                left, whole = self.facts[fact][at], int(self.designs.gpus[at, 0])
                words = (
                    f"{name} needs {gpus:,} GPUs, and only {left:,}"
                    if gpus > 1
                    else f"{name} gets no GPUs: none"
                )
                reason = f"{words} of the {whole:,} are left for it; take more GPUs, or give the others fewer"
                found[at] = Refusal("gpus", (gpus - left) / whole, reason)
        return found

    def _plan(self, member: Member, job: Job, known: Sequence[Mapping[str, object] | None]) -> None:
        """Sizing has solved most plans already."""
        gpus, goals = self.facts[member.name], job.scorer.goals
        if goals.robust or goals.wary or not any(known):
            return self._solve(member.name, job, gpus, f"{member.name}, on its {{:,}} GPUs")
        plans, new = dict(enumerate(known)), np.flatnonzero([one is None for one in known])
        if len(new):
            places, solved, refusals = job.solve(
                self.designs.take(new), self.clusters.take(new), gpus[new], *self._draws
            )
            plans |= {new[place]: solved.designs.row(at) for at, place in enumerate(places) if solved}
            who = {at: f"{member.name}, on its {gpus[new[at]]:,} GPUs" for at in refusals}
            self.refuse(
                {new[at]: one._replace(reason=f"{who[at]}: {one.reason}") for at, one in refusals.items()}
            )
        designs = job.scorer.job.designs.of([plan for plan in plans.values() if plan])
        self.parts[member.name] = job.scorer.with_plans(
            designs, job.share(self.clusters, self.facts[member.name])
        )
        return None

    @staticmethod
    def queue_shares(group: Queues, gpus: Vector, stretches: Vector) -> dict[str, Vector]:
        """Queues that share their GPUs are said to own them by their demand."""
        each = [
            apportioned(int(own), list(weights))
            for own, weights in zip(gpus, group.demands(stretches).T, strict=True)
        ]
        return {
            one.column("gpus"): own for one, own in zip(group.members, np.array(each, float).T, strict=True)
        }
