"""Size the model's error on runs whose whole source was left out, of the fit and of the evidence alike."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from explorer.catalog.entries import Catalog
from explorer.catalog.landmarks import Landmark
from explorer.cluster.coverage import ENOUGH_SOURCES, Coverage, work_of
from explorer.cluster.model_error import P90, Spread, gap_of, variance_shares
from explorer.cluster.records import per_design
from explorer.schema.batch import Vector
from explorer.validation.fit import repeats, with_values
from explorer.validation.kind import Measure, Place
from explorer.validation.landmarks import evidence_traits, runs_of
from explorer.validation.measurements import Measurements, predictions
from explorer.validation.ratios import ratio_misses
from explorer.validation.report import outcomes_of

COVERAGE = 0.8
DEGREES_OF_FREEDOM = 4.0
LEAST_PAIRS = 10  # of accelerators on one job, to tell how much of the error cancels in a ratio
LEAST_ROWS = 5  # that a width applies to, if it is to be fitted
_BASE = ("shared", "accelerator")
_WIDTHS = Spread._fields

Predicted = Sequence[Mapping[str, Any]]


class Sized(NamedTuple):
    values: dict[Place, float]
    guessed: set[Place]  # which too few rows respond to
    left_out: list[dict[str, Any]]  # with intervals that were sized without its fold too


def with_evidence(catalog: Catalog, runs: Sequence[Landmark], work: str) -> Catalog:
    """As if these were all the runs of their kind of work."""
    known = catalog.entries("evidence")
    for name in dict.fromkeys([*known, *(one.accelerator for one in runs)]):
        needed = (key for key, spec in catalog.fields("evidence").items() if not spec.optional)
        blank = {} if name in known else dict.fromkeys(needed, 0)
        catalog = catalog.with_entry("evidence", name, blank | evidence_traits(runs, name, work))
    return catalog


def _shares(data: Measurements, folds: Sequence[Sequence[int]]) -> Vector:
    """By case and width, how many times its variance applies, given only the other folds' runs.

    With very few sources, every run would be far from the others, and the widths would come out too small
    for designs near the runs. So then the distances are those from all of them.
    """
    assert data.kind.claim
    found, work = np.zeros((len(data.cases), len(_WIDTHS))), work_of(max(case.error for case in data.cases))
    few = len({one.source for one in runs_of(data)}) <= ENOUGH_SOURCES
    for fold in folds:
        others = sorted(set(range(len(data.cases))) - set(fold))
        runs = runs_of(data if few else data.only(others))
        catalog = with_evidence(data.catalog, runs, work)
        designs, claim = data.kind.claim(catalog, [case.inputs for case in data.only(fold).cases])
        shares = variance_shares(gap_of(catalog, designs, claim, coverage=Coverage(runs)))
        found[list(fold)] = np.column_stack([per_design(shares[name], len(fold)) for name in _WIDTHS])
    return found


def _column(predicted: Predicted, name: str) -> Vector:
    return np.array([one[name] for one in predicted], float)


def misses_of(data: Measurements, predicted: Predicted) -> Vector:
    """Log of predicted over measured time, by the first fitted measure that each case has."""
    found = np.full(len(data.cases), np.nan)
    for one in reversed([one for one in data.kind.measures if one.fitted]):
        miss = np.log(_column(predicted, one.predicted) / data.measured[one.column])
        found = np.where(np.isfinite(miss), -miss if one.column.endswith("_per_s") else miss, found)
    return found


def _figures_variance(data: Measurements, catalog: Catalog, measure: Measure) -> Vector:
    """Of log time, from the catalogue's ranges alone."""
    silent = {("error", name, key): 0.0 for name in catalog.entries("error") for key in _WIDTHS}
    drawn = predictions(data.kind, with_values(catalog, silent), data.cases)
    low, high = (_column(drawn, name) for name in measure.ends)
    return np.nan_to_num((np.log(high / low) / (2 * P90)) ** 2)


def _weights(data: Measurements) -> Vector:
    """A source's runs err together, so together they count as the root of their number."""
    once, sources = 1 / repeats(data), np.unique(data.publishers, return_inverse=True)[1]
    return np.asarray(once / np.sqrt(np.bincount(sources, once)[sources]))


def _likeliest(misses: Vector, known: Vector, shares: Vector, weights: Vector, priors: Vector) -> Vector:
    """The widths under a Student-t likelihood. `priors` has a row of means, and one of spreads."""
    means, spreads = priors

    def cost(logs: Vector) -> float:
        variance = known + shares @ np.exp(2 * logs)
        surprise = (DEGREES_OF_FREEDOM + 1) * np.log1p(misses**2 / (DEGREES_OF_FREEDOM * variance))
        pull = (logs - np.log(means)) / (spreads / means)
        return float(weights @ (np.log(variance) + surprise) + pull @ pull) / 2

    return np.asarray(np.exp(minimize(cost, np.log(means)).x))


def _covering(misses: Vector, known: Vector, own: Vector, weights: Vector) -> float:
    """The factor on the widths at which P10-P90 holds COVERAGE of the weight."""
    needed = np.sqrt(np.maximum((misses / P90) ** 2 - known, 0) / own)
    return float(np.quantile(needed, COVERAGE, weights=weights, method="inverted_cdf"))


def _uncancelled(data: Measurements, left_out: Predicted, variance: Vector) -> float:
    """The share of the variance that a ratio between two accelerators keeps."""
    measure = data.kind.measures[0]
    outcomes = outcomes_of(data, left_out)
    pairs = ratio_misses(
        [one for one in outcomes if measure.column in one.measured and one.predicted[measure.predicted]],
        measure,
        data.kind.job,
    )
    if len(pairs) < LEAST_PAIRS:
        return 0.5
    spread = np.quantile([abs(miss) for _, miss in pairs], COVERAGE) / P90
    return float(np.clip(spread**2 / (2 * np.median(variance)), 0.1, 0.9))


def _widths(data: Measurements, left_out: Predicted, known: Vector, shares: Vector) -> tuple[Vector, Vector]:
    """Of one family's runs; and which of the widths they speak to."""
    misses, weights = misses_of(data, left_out), _weights(data)
    priors = [data.catalog.fields("error")[name].prior for name in _WIDTHS]
    beliefs = np.array([(one.value, one.spread) for one in priors if one]).T
    if not len(misses):
        return beliefs[0], np.zeros(len(_WIDTHS), bool)
    widths = _likeliest(misses, known, shares, weights, beliefs)
    informed = (shares > 0).sum(axis=0) >= LEAST_ROWS
    # A width that no run tests grows with the others, but never shrinks below its prior.
    factor = _covering(misses, known, shares @ widths**2, weights)
    if len(set(data.publishers)) < ENOUGH_SOURCES:  # one source cannot show that we are surer on another
        factor = max(factor, 1)
    widths = np.where(informed, widths * factor, beliefs[0] * max(factor, 1))
    kept = _uncancelled(data, left_out, known + shares @ widths**2)
    base = [_WIDTHS.index(name) for name in _BASE]
    widths[base] = np.hypot(*widths[base]) * np.sqrt([1 - kept, kept])
    return np.array([float(f"{width:.3g}") for width in widths]), informed


def sized(data: Measurements, catalog: Catalog, left_out: Predicted, folds: Sequence[Sequence[int]]) -> Sized:
    """`catalog` has the fitted constants, and `left_out` the predictions without each case's fold."""
    shares, known = _shares(data, folds), _figures_variance(data, catalog, data.kind.measures[0])
    families = np.array([case.error for case in data.cases])
    timed = np.isfinite(misses_of(data, left_out)) & (families != "")
    values, guessed, variance = dict[Place, float](), set[Place](), known.copy()

    def widths_of(family: str, rows: Vector) -> tuple[Vector, Vector]:
        own = np.flatnonzero((families == family) & timed & rows).tolist()
        return _widths(data.only(own), [left_out[at] for at in own], known[own], shares[own])

    for family in np.unique(families[timed]).tolist():
        widths, informed = widths_of(family, timed)
        values |= {("error", family, key): float(width) for key, width in zip(_WIDTHS, widths, strict=True)}
        guessed |= {("error", family, key) for key, has in zip(_WIDTHS, informed, strict=True) if not has}
        for fold in folds:  # so that no run is covered by widths that it helped to size
            inside = np.isin(np.arange(len(families)), fold)
            if (own := inside & (families == family)).any():
                variance += own * (shares @ widths_of(family, ~inside)[0] ** 2)
    ends = [
        (one.predicted, *end) for one in data.kind.measures for end in zip(one.ends, (-1, 1), strict=False)
    ]
    rows = [
        {**row, **{end: row[name] * float(np.exp(way * reach)) for name, end, way in ends if row[name]}}
        for row, reach in zip(left_out, P90 * np.sqrt(variance), strict=True)
    ]
    return Sized(values, guessed, rows)
