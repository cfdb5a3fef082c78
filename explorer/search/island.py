"""An island: a short-lived Optuna NSGA-II study that starts from the best designs so far."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from explorer.search.elites import Scored, scored_of
from explorer.search.tasks import Batch, Job, Keys, Picker, concatenate, neighbours
from explorer.space.space import Space

_MOST_NUDGES = 12


class _NoveltySampler(optuna.samplers.NSGAIISampler):
    """NSGA-II whose children are new designs: a repeat is moved, a knob at a time, until it is not one.

    Near the front most children are repeats, and asking again costs as much as scoring a design.
    """

    def __init__(self, space: Space, picker: Picker, *, population_size: int, seed: int) -> None:
        super().__init__(population_size=population_size, seed=seed)
        self._space = space
        self._picker = picker
        self._chance = np.random.default_rng(seed)
        self.found_new = False

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        child = super().sample_relative(study, trial, search_space)
        point = tuple(
            child[knob] if knob in child else self.sample_independent(study, trial, knob, search_space[knob])
            for knob in self._space.axes
        )
        for _ in range(_MOST_NUDGES):
            self.found_new = self._picker.pick(point)
            if self.found_new:
                break
            around = list(neighbours(self._space, point))
            point = around[self._chance.integers(len(around))]
        return dict(zip(self._space.axes, point, strict=True))


def distributions(space: Space) -> dict[str, BaseDistribution]:
    """Each axis as indices, so that Optuna sees the order of an ordered knob and not its scale."""
    return {
        knob: IntDistribution(0, len(values) - 1)
        if space.ordered(knob)
        else CategoricalDistribution(range(len(values)))
        for knob, values in space.axes.items()
    }


def seeded_study(space: Space, elites: Scored, sampler: optuna.samplers.NSGAIISampler) -> optuna.Study:
    """A study whose first generation is the elites, so that its first trial is already their child."""
    study = optuna.create_study(sampler=sampler, directions=["minimize"] * len(space.objectives))
    axes = distributions(space)
    for point, costs, violation in zip(elites.points, elites.costs, elites.violation, strict=True):
        trial = optuna.trial.create_trial(
            params=dict(zip(axes, point.tolist(), strict=True)),
            distributions=axes,
            values=costs.tolist(),
            constraints={"violation": float(violation)},
            system_attrs={"NSGAIISampler:generation": 0},  # not public API; a test guards it
        )
        study.add_trial(trial)
    return study


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def evolve(job: Job, seen: Keys, *, elites: Scored, generations: int, seed: int, today: bool) -> Batch:
    """Breed and score some generations, each as large as `elites`. With `today`, only what ships is fit."""
    space, picker, population = job.space, Picker(job, seen), len(elites.points)
    sampler = _NoveltySampler(space, picker, population_size=population, seed=seed)
    axes = distributions(space)
    batches = []
    with _quiet_optuna():
        study = seeded_study(space, elites, sampler)
        for _ in range(generations):
            trials = []
            for _ in range(population):
                trial = study.ask(axes)
                if sampler.found_new:
                    trials.append(trial)
                else:
                    study.tell(trial, state=TrialState.FAIL)
            batches.append(picker.score())
            scored = scored_of(batches[-1], space.objectives)
            violations = (scored.for_today() if today else scored).violation
            for trial, costs, violation in zip(trials, scored.costs, violations, strict=True):
                trial.set_constraint("violation", float(violation))
                study.tell(trial, costs.tolist())
    return concatenate(batches)
