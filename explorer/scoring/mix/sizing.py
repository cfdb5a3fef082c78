"""The fewest GPUs on which a job of a mix meets its deadline, or keeps up with its traffic."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from explorer.cluster.allocation import Clusters
from explorer.cluster.figures import Figures, latin_hypercube
from explorer.schema.batch import Vector
from explorer.schema.bounds import MAX_GPUS
from explorer.schema.columns import QUANTILES, split_quantile
from explorer.schema.designs import Designs
from explorer.scoring import limits
from explorer.scoring.mix.jobs import Job
from explorer.scoring.score import Row, Scorer
from explorer.space.goals import Limit
from explorer.workloads.kinds import PLAN_KNOBS, more_is_better
from explorer.workloads.mix.member import DAYS, Member
from explorer.workloads.serving.traffic.outcomes import SERVICE

# Parts of a server, then each server, then eight sizes for each doubling: few, so that designs share plans.
LADDER = np.array(
    [1, 2, 4, *range(8, 128, 8), *(size << power for power in range(4, 20) for size in range(8, 16))]
)
LADDER = LADDER[LADDER <= MAX_GPUS]
DRAWS = 64  # its own, so that a design's shares do not depend on those of the run
USUAL_CLUSTER_GPUS, USUAL_RUNG = 8192, 10
_FINISH = "days_to_finish"
_EASED = (
    DAYS,
    _FINISH,
    "days_to_result",
    "step_time_s",
    "tokens_per_s",
    "output_tokens_per_s",
    "requests_per_s",
    *SERVICE,
)


class Tried(NamedTuple):
    meets: bool  # its limits at nominal figures
    sure: bool  # and in enough of the draws
    plans: Mapping[str, Row]  # of the jobs that run


def least_rungs(holds: Callable[[Vector, Vector], Vector], start: Vector, top: Vector) -> Vector:
    """For each design, a rung that holds above one that does not; past `top` if that one fails.

    The steps from `start` double until they have passed it, and then halve.
    """
    failing, holding, rung, step = np.full(len(top), -1), top + 1, np.minimum(start, top), 1
    while len(live := np.flatnonzero(holding - failing > 1)):
        held = holds(live, rung[live])
        holding[live[held]], failing[live[~held]] = rung[live[held]], rung[live[~held]]
        rung = np.select(
            [failing < 0, holding > top], [holding - step, failing + step], (failing + holding) // 2
        )
        rung, step = rung.clip(failing + 1, holding - 1), 2 * step
    return np.asarray(holding)


def eased_limits(chain: Sequence[Member], all_limits: Mapping[str, Limit]) -> dict[str, Limit]:
    """The ends of these workloads' limits that more GPUs help to meet."""
    found = {
        one.column(name): Limit(min=limit.min) if more_is_better(name) else Limit(max=limit.max)
        for one in chain
        for name, limit in one.own(all_limits).items()
        if split_quantile(name)[0] in _EASED and not (one.work.gpus and not name.startswith(_FINISH))
    }
    return {name: limit for name, limit in found.items() if limit != Limit()}


def most_gpus(chain: Sequence[Member], designs: Designs) -> Vector:
    """Without a scale-out fabric, a run stays in one domain."""
    alone = chain[0].is_run & (designs.scale_out == "none")
    return np.where(alone, np.minimum(designs.scale_up_domain, designs.gpus), designs.gpus)[:, 0].astype(int)


class Sizer:
    """For jobs that take turns on the same GPUs. Their limits should hold in `odds` of the draws."""

    def __init__(self, chain: Sequence[Member], jobs: Mapping[str, Job], mix: Scorer, odds: float) -> None:
        self.chain, self._jobs, self._mix = chain, jobs, mix
        self._limits = eased_limits(chain, mix.space.limits)
        self._odds = max([odds, *(QUANTILES.get(split_quantile(name)[1], 0) for name in self._limits)])
        self._odds += (self._odds > odds) * 2 / DRAWS  # the run's own draws differ a little
        self._figures = Figures(mix.space.catalog, latin_hypercube(DRAWS, 0))
        self._starts: dict[tuple[object, ...], int] = {}

    def tried(self, designs: Designs, clusters: Clusters, gpus: Vector) -> list[Tried]:
        count, plans = len(designs), [dict[str, Row]() for _ in gpus]
        columns: dict[str, Vector] = {}  # the nominal value, and then the draws; NaN where a job cannot run
        days = np.zeros((count, 1 + DRAWS))
        for one in self.chain:
            job, wanted = self._jobs[one.name], {split_quantile(name)[0] for name in one.own(self._limits)}
            own = {
                name: np.full_like(days, np.nan)
                for name in wanted - {_FINISH} | ({DAYS} if one.is_run else set())
            }
            places, solved, _ = job.solve(
                designs, clusters, np.minimum(gpus, one.work.gpus or gpus), DRAWS, 0
            )
            if solved:
                for figures, at in ((job.scorer.nominal, slice(1)), (self._figures, slice(1, None))):
                    found = job.scorer.trace(solved, figures, ()).columns
                    for name, values in own.items():
                        values[places, at] = found[name]
                for row, place in enumerate(places):
                    plans[place][one.name] = solved.designs.row(row)
            days = days + own.get(DAYS, 0)
            columns |= {one.column(name): values for name, values in (own | {_FINISH: days}).items()}
        within = limits.within_limits(self._limits, columns) & np.isfinite(days)
        return [
            Tried(row[0], row[0] and row[1:].mean() >= self._odds, own)
            for row, own in zip(within, plans, strict=True)
        ]

    def start(self, design: Row) -> int:
        """The rung that a usual cluster of such GPUs needs. Designs with the same GPUs start there."""
        knobs = {name: design[name] for name in ("option", "accelerator", *PLAN_KNOBS)}
        if (key := tuple(knobs.values())) not in self._starts:
            designs, clusters, unbuilt = self._mix.bind(
                [self._mix.space.resolve(knobs | {"gpus": USUAL_CLUSTER_GPUS})]
            )
            usual = np.array([USUAL_RUNG])
            search = None if unbuilt else Search(self, designs, clusters)
            rung = search.rungs("sure", usual)[0] if search else usual[0]
            self._starts[key] = int(rung if LADDER[rung] <= USUAL_CLUSTER_GPUS else usual[0])
        return self._starts[key]


class Search:
    """For one batch."""

    def __init__(self, sizer: Sizer, designs: Designs, clusters: Clusters) -> None:
        self._sizer, self._designs, self._clusters = sizer, designs, clusters
        self._whole = most_gpus(sizer.chain, designs)
        self._top = LADDER.searchsorted(self._whole)  # which stands for the whole cluster
        self.tried: dict[tuple[int, int], Tried] = {}  # by place and GPUs

    def _holds(self, test: str, among: Vector, live: Vector, rungs: Vector) -> Vector:
        places = among[live]
        gpus = np.minimum(LADDER[rungs], self._whole[places])
        keys = list(zip(places.tolist(), gpus.tolist(), strict=True))
        if new := [key for key in keys if key not in self.tried]:
            some, sizes = np.array(new).T
            found = self._sizer.tried(self._designs.take(some), self._clusters.take(some), sizes)
            self.tried.update(zip(new, found, strict=True))
        return np.array([getattr(self.tried[key], test) for key in keys], bool)

    def rungs(self, test: str, start: Vector, among: Vector | None = None) -> Vector:
        among = np.arange(len(start)) if among is None else among
        return least_rungs(partial(self._holds, test, among), start[among], self._top[among])

    def _gpus(self, rungs: Vector, among: Vector | slice = slice(None)) -> Vector:
        sizes = np.minimum(LADDER[np.minimum(rungs, self._top[among])], self._whole[among])
        return np.where(rungs > self._top[among], np.inf, sizes)

    def sure_gpus(self) -> Vector:
        """Infinite where the whole cluster is too few."""
        start = np.array([self._sizer.start(self._designs.row(at)) for at in range(len(self._designs))])
        return self._gpus(self.rungs("sure", start))

    def bare_gpus(self, sure: Vector, among: Vector) -> Vector:
        """For these designs, what will just do at nominal figures; for the others, `sure`."""
        bare = sure.copy()
        start = np.maximum(LADDER.searchsorted(np.minimum(sure, self._whole)) - 1, 0)
        bare[among] = self._gpus(self.rungs("meets", start, among), among)
        return np.minimum(bare, sure)
