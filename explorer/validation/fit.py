"""The one fitting routine: bounded constants, pulled towards priors, under a robust loss on log error."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from explorer.catalog.entries import Catalog, Figure
from explorer.catalog.units import UNITS, base_name
from explorer.cluster.figures import Figures
from explorer.model.arrays import Array
from explorer.schema.batch import Vector
from explorer.validation.kind import Constant, Place, Tie
from explorer.validation.measurements import Measurements, predict, predictions

STEP = 1e-4  # of a finite difference, in prior standard deviations
TOLERANCE = 3e-5
MOST_EVALUATIONS = 60
# Rows of one source share its errors, so each weighs (PLAIN_SOURCE_ROWS / rows) ** SOURCE_DISCOUNT.
PLAIN_SOURCE_ROWS = 40
SOURCE_DISCOUNT = 0.3
# Errors are taken to follow Student's t: some runs are slow for reasons that no table records.
DEGREES_OF_FREEDOM = 2.0
FAR_NOISES = 3.0  # a start whose median error is larger would look like nothing but outliers

Loss = Callable[[Vector], Vector]  # from an error, in noises, to a signed root of its cost


def _heavy_tailed(error: Vector) -> Vector:
    cost = (DEGREES_OF_FREEDOM + 1) * np.log1p(error**2 / DEGREES_OF_FREEDOM)
    return np.asarray(np.sign(error) * np.sqrt(cost))


def _convex(error: Vector) -> Vector:
    return np.asarray(2 * error / np.sqrt(1 + np.sqrt(1 + 4 * error**2)))


class _Trials(Figures):
    """Nominal figures, but for some that are rows of trial values: one prediction gives a whole Jacobian."""

    def __init__(self, base: Figures, values: Mapping[Place, Vector]) -> None:
        super().__init__(base.catalog)
        self._base = base
        self._changed: dict[tuple[str, str], dict[str, Array]] = {}
        for (kind, name, key), row in values.items():
            unit = base.catalog.entry(kind, name).figures[key].unit
            changed = self._changed.setdefault((kind, name), dict(base.entry(kind, name)))
            changed[base_name(key, unit)] = row * UNITS[unit].scale

    def entry(self, kind: str, name: str) -> dict[str, Array]:
        return self._changed.get((kind, name)) or self._base.entry(kind, name)


def _hinge(excess: Vector) -> Vector:
    """Near 0 for no excess, and then growing with it. A sharp corner would stall the search."""
    return np.asarray(np.logaddexp(0, 3 * excess) / 3)


def repeats(data: Measurements) -> Vector:
    """For each case, the cases with its very set-up."""
    setups = [repr(case.inputs) for case in data.cases]
    counts = Counter(setups)
    return np.array([counts[one] for one in setups])


def weights(data: Measurements) -> Vector:
    """Repeats of one set-up weigh as one, and set-ups less each in a large source."""
    once, sources = 1 / repeats(data), np.unique(data.sources, return_inverse=True)[1]
    return np.asarray(once * (PLAIN_SOURCE_ROWS / np.bincount(sources, once)[sources]) ** SOURCE_DISCOUNT)


def contrasts(data: Measurements, weight: Vector) -> tuple[Vector, Vector]:
    """For each accelerator of a job that one source ran on several: how the rows' errors give its own less
    the mean of them all, and the weight of that. The source's habits cancel in it.
    """
    jobs: dict[tuple[object, ...], dict[str, list[int]]] = {}
    for at, (source, row, case) in enumerate(zip(data.sources, data.rows, data.cases, strict=True)):
        key = (source, case.labels.get("software"), *map(row.text, data.kind.job))
        jobs.setdefault(key, {}).setdefault(case.labels["accelerator"], []).append(at)
    matrix, shares = [np.empty((0, len(weight)))], []
    for parts in (list(one.values()) for one in jobs.values() if len(one) > 1):
        means = np.zeros((len(parts), len(weight)))
        for mean, places in zip(means, parts, strict=True):
            mean[places] = weight[places] / weight[places].sum()
            shares.append(max(weight[places]))
        matrix.append(means - means.mean(axis=0))
    return np.vstack(matrix), np.array(shares)


class _Problem:
    """Unknowns are distances from the priors, in their standard deviations."""

    def __init__(self, data: Measurements, constants: Sequence[Constant], ties: Sequence[Tie]) -> None:
        self._data, self._constants, self._base = data, constants, Figures(data.catalog)
        self.prior, self.spread, self.low, self.high = (
            np.array([getattr(one, name) for one in constants]) for name in ("prior", "spread", "low", "high")
        )
        index = {place: at for at, one in enumerate(constants) for place in one.places}
        self._ties = [(index[t.first], index[t.second], t) for t in ties if {t.first, t.second} <= set(index)]
        self._weight = weights(data)[:, None]
        self._contrasts = contrasts(data, self._weight[:, 0]) if data.kind.ratio_trust else None
        self._noise = np.array([[case.noise] for case in data.cases])

    def values(self, unknowns: Vector) -> Vector:
        return np.asarray(self.prior[:, None] + self.spread[:, None] * unknowns)

    def errors(self, unknowns: Vector) -> Vector:
        """Log errors in noises, by measure, case and column of unknowns. NaN where nothing was measured."""
        data, rows = self._data, zip(self._constants, self.values(unknowns), strict=True)
        trials = _Trials(self._base, {place: row[None, :] for one, row in rows for place in one.places})
        predicted = predict(data.kind, trials, data.cases, unknowns.shape[1])
        ratios = [
            predicted[measure.predicted] / data.measured[measure.column][:, None]
            for measure in data.kind.measures
            if measure.fitted
        ]
        noises = np.array([measure.noise * self._noise for measure in data.kind.measures if measure.fitted])
        return np.asarray(np.log(np.clip(ratios, 1e-300, 1e300)) / noises)

    def _residuals(self, unknowns: Vector, loss: Loss) -> Vector:
        values = self.values(unknowns)
        moved = values - self.prior[:, None]
        pulls = [
            _hinge((values[a] - values[b]) / tie.spread)
            if tie.ordered
            else (moved[a] - moved[b]) / tie.spread
            for a, b, tie in self._ties
        ]
        errors = np.nan_to_num(self.errors(unknowns))
        misfits = list(loss(errors) * np.sqrt(self._weight))
        if self._contrasts:
            matrix, weight = self._contrasts
            misfits.append(loss(self._data.kind.ratio_trust * matrix @ errors[0]) * np.sqrt(weight)[:, None])
        return np.vstack([*misfits, unknowns, *pulls])

    def nudged(self, unknowns: Vector) -> tuple[Vector, Vector]:
        """The point, and beside it a step in each unknown, away from its nearer bound; and the steps."""
        upper_half = self.values(unknowns[:, None])[:, 0] > (self.low + self.high) / 2
        steps = np.where(upper_half, -STEP, STEP)
        return np.column_stack([unknowns, unknowns[:, None] + np.diag(steps)]), steps

    def _jacobian(self, unknowns: Vector, loss: Loss) -> Vector:
        points, steps = self.nudged(unknowns)
        residuals = self._residuals(points, loss)
        return np.asarray((residuals[:, 1:] - residuals[:, :1]) / steps)

    def minimum(self, start: Vector, loss: Loss) -> Vector:
        low, high = ((bound - self.prior) / self.spread for bound in (self.low, self.high))
        # The method keeps strictly inside the bounds, and crawls if it starts on one.
        margin = np.minimum((high - low) / 4, 0.1)
        found: Vector = least_squares(
            lambda unknowns: self._residuals(unknowns[:, None], loss)[:, 0],
            np.clip(start, low + margin, high - margin),
            lambda unknowns: self._jacobian(unknowns, loss),
            bounds=(low, high),
            ftol=TOLERANCE,
            max_nfev=MOST_EVALUATIONS,
        ).x
        return found


def responsive(data: Measurements, constants: Sequence[Constant]) -> list[Constant]:
    """The constants that move the prediction of some measured row."""
    problem = _Problem(data, constants, [])
    errors = np.nan_to_num(problem.errors(problem.nudged(np.zeros(len(constants)))[0]))
    moves = abs(errors[..., 1:] - errors[..., :1]).max(axis=(0, 1)) > 1e-3 * STEP
    return [one for one, moved in zip(constants, moves, strict=True) if moved]


def fit(data: Measurements, constants: Sequence[Constant], ties: Sequence[Tie]) -> dict[Place, float]:
    """The most probable value for each place, to four digits."""
    problem = _Problem(data, constants, ties)
    found = np.full(len(constants), 0.01)  # the first step is as long as the start, so that is not zero
    errors = abs(problem.errors(found[:, None]))
    if np.sum(errors > FAR_NOISES) > np.sum(errors <= FAR_NOISES):
        found = problem.minimum(found, _convex)
    found = problem.minimum(found, _heavy_tailed)
    values = problem.values(found[:, None])[:, 0].round(6).clip(problem.low, problem.high)
    rounded = zip(constants, (float(f"{value:.4g}") for value in values), strict=True)
    return {place: value for one, value in rounded for place in one.places}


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
