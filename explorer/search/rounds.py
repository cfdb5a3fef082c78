"""What each round of a search does. It follows from the rounds before, and never from the budget."""

from functools import partial
from typing import Literal

import numpy as np

from explorer.search.analogy import score_promising
from explorer.search.elites import Rows, Scored, front_of, ranked, scored_of
from explorer.search.grid import score_scattered
from explorer.search.island import evolve
from explorer.search.tasks import Batch, Job, Task

Kind = Literal["scatter", "evolve", "neighbours"]

_CYCLE: tuple[Kind, ...] = ("evolve", "neighbours", "neighbours", "neighbours")
_POPULATION = 16
_FEWEST_GENERATIONS = 2
_MOST_GENERATIONS = 8
_ELITES_FOR_EACH_ISLAND = 64
_MOST_ELITES = 2048
_LATEST_KEPT = 4096  # besides the elites, as examples of what each knob does
_TODAY_EVERY = 3  # one island in so many works on today's front, where that differs
_MOST_SCATTER_STEPS = 4096  # for one task
_MOST_BARREN_STEPS = 1_000_000


class Rounds:
    """Plans one round after another. Replaying a run's parts through `record` restores it exactly."""

    def __init__(self, job: Job, islands: int) -> None:
        self._job = job
        self._islands = islands
        self._archive: Scored | None = None
        self._designs = 0
        self._kind: Kind = "scatter"
        self._cycled = 0
        self._walked = 0  # steps of the scattered walk taken so far
        self._barren = 0  # and how many of the latest found nothing new
        self._steps_for_a_design = 1
        self.number = 0

    @property
    def covered(self) -> bool:
        """Whether every point of the space has been met."""
        return self._walked >= self._job.space.size

    @property
    def exhausted(self) -> bool:
        """Whether there is no new design left to find."""
        return self.covered or self._barren >= _MOST_BARREN_STEPS

    @property
    def _quota(self) -> int:
        """New designs for each task. Rounds grow with the run, so that a long one has few files."""
        generations = self._designs // (8 * self._islands * _POPULATION)
        return _POPULATION * min(max(generations, _FEWEST_GENERATIONS), _MOST_GENERATIONS)

    @property
    def _steps(self) -> range:
        width = self._islands * min(self._quota * self._steps_for_a_design, _MOST_SCATTER_STEPS)
        return range(self._walked, min(self._walked + width, self._job.space.size))

    def tasks(self) -> list[Task]:
        """The tasks of the coming round."""
        if self._archive is None or self._kind == "scatter":
            steps = [self._steps[island :: self._islands] for island in range(self._islands)]
            return [partial(score_scattered, steps=share) for share in steps if share]
        archive = self._archive
        differs = not archive.shipping[front_of(archive)].all() and archive.shipping.any()
        slots = range(self.number * self._islands, (self.number + 1) * self._islands)
        for_today = [slot for slot in slots if differs and slot % _TODAY_EVERY == 0]
        overall = [slot for slot in slots if slot not in for_today]
        return self._share_out(archive, overall, False) + self._share_out(
            archive.for_today(), for_today, True
        )

    def _share_out(self, archive: Scored, slots: list[int], today: bool) -> list[Task]:
        best = ranked(archive, _elite_count(len(slots)))
        if self._kind == "neighbours":
            seed = int(np.random.default_rng([self._job.seed, self.number]).integers(2**32))
            task = partial(score_promising, known=archive, centres=best, quota=self._quota, seed=seed)
            return [partial(task, turn=turn, turns=len(slots)) for turn in range(len(slots))]
        tasks: list[Task] = []
        on_front = len(front_of(archive))
        for slot in slots:
            chance = np.random.default_rng([self._job.seed, slot])
            elites = archive.take(_population(best, on_front, chance))
            generations, seed = self._quota // _POPULATION, int(chance.integers(2**32))
            tasks.append(partial(evolve, elites=elites, generations=generations, seed=seed, today=today))
        return tasks

    def record(self, batch: Batch) -> None:
        """Take in the new designs of the round that `tasks` gave, and move to the next."""
        found = len(batch.points)
        is_thin = 4 * found < self._islands * self._quota
        if self._kind == "scatter":
            steps = len(self._steps)
            self._walked += steps
            self._barren = 0 if found else self._barren + steps
            self._steps_for_a_design = steps // max(found, 1)
        # Breeding runs dry once the elites' surroundings are known, but the walk reaches every design.
        if is_thin and self._kind != "neighbours":
            self._kind = "scatter"
        else:
            self._kind = _CYCLE[self._cycled % len(_CYCLE)]
            self._cycled += 1
        self._designs += found
        self.number += 1
        if found:
            self._keep_best(scored_of(batch, self._job.space.objectives))

    def _keep_best(self, new: Scored) -> None:
        archive = new if self._archive is None else self._archive.joined(new)
        count = _elite_count(self._islands)
        views = [archive] if archive.shipping.all() else [archive, archive.for_today()]
        latest = np.arange(len(archive.points))[-_LATEST_KEPT:]
        self._archive = archive.take(
            np.unique(np.concatenate([latest, *(ranked(view, count) for view in views)]))
        )


def _elite_count(islands: int) -> int:
    return min(_ELITES_FOR_EACH_ISLAND * islands, _MOST_ELITES)


def _population(best: Rows, on_front: int, chance: np.random.Generator) -> Rows:
    """A different handful of the leading designs for each island."""
    leaders = best[: max(on_front, 2 * _POPULATION)]
    return chance.choice(leaders, _POPULATION, replace=len(leaders) < _POPULATION)
