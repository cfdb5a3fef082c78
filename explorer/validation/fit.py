"""The one fitting routine: bounded constants, pulled towards priors, under a robust loss on log error."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from explorer.catalog.entries import Catalog, Figure
from explorer.catalog.units import UNITS, base_name
from explorer.model.arrays import Array
from explorer.scoring.figures import Figures
from explorer.validation.kind import Constant, Place, Tie
from explorer.validation.measurements import Measurements, predict, predictions

STEP = 1e-4  # of a finite difference, in prior standard deviations
TOLERANCE = 3e-5
MOST_EVALUATIONS = 60
# Rows of one source share its errors, so n of them count as this power of n.
SOURCE_POWER = 0.7


class _Trials(Figures):
    """Nominal figures, but for some that are rows of trial values: one prediction gives a whole Jacobian."""

    def __init__(self, base: Figures, values: Mapping[Place, Array]) -> None:
        super().__init__(base.catalog)
        self._base = base
        self._changed: dict[tuple[str, str], dict[str, Array]] = {}
        for (kind, name, key), row in values.items():
            unit = base.catalog.entry(kind, name).figures[key].unit
            changed = self._changed.setdefault((kind, name), dict(base.entry(kind, name)))
            changed[base_name(key, unit)] = row * UNITS[unit].scale

    def entry(self, kind: str, name: str) -> dict[str, Array]:
        return self._changed.get((kind, name)) or self._base.entry(kind, name)


def _hinge(excess: Array) -> Array:
    """Near 0 for no excess, and then growing with it. A sharp corner would stall the search."""
    return np.logaddexp(0, 3 * excess) / 3


class _Problem:
    """Unknowns are distances from the priors, in their standard deviations."""

    def __init__(self, data: Measurements, constants: Sequence[Constant], ties: Sequence[Tie]) -> None:
        self._data, self._constants, self._base = data, constants, Figures(data.catalog)
        self.prior, self.spread, self.low, self.high = (
            np.array([getattr(one, name) for one in constants]) for name in ("prior", "spread", "low", "high")
        )
        index = {place: at for at, one in enumerate(constants) for place in one.places}
        self._ties = [(index[t.first], index[t.second], t) for t in ties if {t.first, t.second} <= set(index)]
        rows = Counter(data.sources)
        self._weight = np.array([[rows[source] ** (SOURCE_POWER - 1)] for source in data.sources])
        self._noise = np.array([[case.noise] for case in data.cases])

    def values(self, unknowns: Array) -> Array:
        return self.prior[:, None] + self.spread[:, None] * unknowns

    def misfits(self, unknowns: Array) -> Array:
        """A column for each column of unknowns. Their squares grow only linearly beyond a row's noise."""
        data, values = self._data, self.values(unknowns)
        trials = {
            p: row[None, :] for one, row in zip(self._constants, values, strict=True) for p in one.places
        }
        predicted = predict(data.kind, _Trials(self._base, trials), data.cases, unknowns.shape[1])
        parts = []
        for measure in (measure for measure in data.kind.measures if measure.fitted):
            ratio = np.maximum(predicted[measure.predicted] / data.measured[measure.column][:, None], 1e-300)
            error = np.nan_to_num(np.log(ratio)) / self._noise
            parts.append(2 * error * np.sqrt(self._weight / (1 + np.sqrt(1 + 4 * error**2))))
        return np.vstack(parts)

    def residuals(self, unknowns: Array) -> Array:
        values = self.values(unknowns)
        moved = values - self.prior[:, None]
        pulls = [
            _hinge((values[a] - values[b]) / tie.spread)
            if tie.ordered
            else (moved[a] - moved[b]) / tie.spread
            for a, b, tie in self._ties
        ]
        return np.vstack([self.misfits(unknowns), unknowns, *pulls])

    def nudged(self, unknowns: Array) -> tuple[Array, Array]:
        """The point, and beside it a step in each unknown, away from its nearer bound; and the steps."""
        upper_half = self.values(unknowns[:, None])[:, 0] > (self.low + self.high) / 2
        steps = np.where(upper_half, -STEP, STEP)
        return np.column_stack([unknowns, unknowns[:, None] + np.diag(steps)]), steps

    def jacobian(self, unknowns: Array) -> Array:
        points, steps = self.nudged(unknowns)
        residuals = self.residuals(points)
        return (residuals[:, 1:] - residuals[:, :1]) / steps


def responsive(data: Measurements, constants: Sequence[Constant]) -> list[Constant]:
    """The constants that move the prediction of some measured row."""
    problem = _Problem(data, constants, [])
    misfits = problem.misfits(problem.nudged(np.zeros(len(constants)))[0])
    moves = abs(misfits[:, 1:] - misfits[:, :1]).max(axis=0) > 1e-3 * STEP
    return [one for one, moved in zip(constants, moves, strict=True) if moved]


def fit(data: Measurements, constants: Sequence[Constant], ties: Sequence[Tie]) -> dict[Place, float]:
    """The most probable value for each place, to four digits."""
    problem = _Problem(data, constants, ties)
    low, high = ((bound - problem.prior) / problem.spread for bound in (problem.low, problem.high))
    # The method keeps strictly inside the bounds, and crawls if it starts on one.
    margin = np.minimum((high - low) / 4, 0.1)
    found = least_squares(
        lambda unknowns: problem.residuals(unknowns[:, None])[:, 0],
        np.clip(0.01, low + margin, high - margin),
        problem.jacobian,
        bounds=(low, high),
        ftol=TOLERANCE,
        max_nfev=MOST_EVALUATIONS,
    )
    values = problem.values(found.x[:, None])[:, 0].round(6).clip(problem.low, problem.high)
    return {
        p: float(f"{value:.4g}") for one, value in zip(constants, values, strict=True) for p in one.places
    }


def refitted(figure: Figure, value: float, most: float) -> Figure:
    """The figure at another value, with its range moved along."""
    scale = value / figure.value if figure.value else 1.0
    low, high = (float(f"{end * scale:.4g}") for end in (figure.low, figure.high))
    if figure.low == figure.high:
        low = high = value
    return figure._replace(value=value, low=min(low, value), high=min(max(high, value), most), basis="fitted")


def with_values(catalog: Catalog, values: Mapping[Place, float]) -> Catalog:
    for (kind, name, key), value in values.items():
        figure = refitted(catalog.entry(kind, name).figures[key], value, catalog.fields(kind)[key].max)
        catalog = catalog.with_entry(kind, name, {key: figure})
    return catalog


def folds_of(groups: Sequence[str], most: int) -> list[list[int]]:
    """Places in folds of whole groups. The largest groups are dealt first, each to the smallest fold."""
    sizes = Counter(groups)
    folds: list[list[int]] = [[] for _ in range(min(most, len(sizes)))]
    for group in sorted(sizes, key=lambda name: (-sizes[name], name)):
        min(folds, key=len).extend(place for place, name in enumerate(groups) if name == group)
    return folds


def cross_validate(
    data: Measurements, constants: Sequence[Constant], ties: Sequence[Tie], folds: Sequence[Sequence[int]]
) -> list[dict[str, Any]]:
    """Each case's added columns, under constants that were fitted without its fold."""
    predicted: dict[int, dict[str, Any]] = {}
    for fold in folds:
        others = data.only(sorted(set(range(len(data.cases))) - set(fold)))
        catalog = with_values(data.catalog, fit(others, constants, ties))
        predicted.update(zip(fold, predictions(data.kind, catalog, data.only(fold).cases), strict=True))
    return [predicted[place] for place in range(len(data.cases))]
