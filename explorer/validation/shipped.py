"""Refit the catalogue's own constants from their priors, and size the model's error from what is left out."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.errors import ExplorerError
from explorer.space.write import toml_value
from explorer.validation.fit import cross_validate, fit, folds_of, responsive, with_values
from explorer.validation.kind import Measure, Place
from explorer.validation.measurements import Measurements, predictions
from explorer.validation.report import Validation, validation_of

COVERAGE = 0.82  # aimed at by P10-P90: a little over 80%, as a source's errors are alike and a new one's not
SIZING_ROUNDS = 4
_SIZED = ("shared", "accelerator")


class Refit(NamedTuple):
    catalog: Catalog
    values: dict[Place, float]
    guessed: set[Place]  # which no row responds to, so that they only follow their kin
    left_out: Validation


def _with_intervals(
    data: Measurements, catalog: Catalog, left_out: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """The left-out predictions, each with the relative width that this catalogue gives its row."""
    ends = [(measure.predicted, end) for measure in data.kind.measures for end in measure.ends]
    return [
        {**one, **{end: one[name] * now[end] / now[name] for name, end in ends if one[name]}}
        for one, now in zip(left_out, predictions(data.kind, catalog, data.cases), strict=True)
    ]


def _reaches(data: Measurements, predicted: Sequence[Mapping[str, Any]], measure: Measure) -> Any:
    """How far each measurement lies from its prediction, in units of the interval's half on that side."""
    names = (measure.predicted, *measure.ends)
    nominal, low, high = (np.log(np.array([one[name] for one in predicted], float)) for name in names)
    miss = np.log(data.measured[measure.column]) - nominal
    return miss / (np.where(miss > 0, high, low) - nominal)


def _sized_errors(
    data: Measurements, catalog: Catalog, left_out: Sequence[Mapping[str, Any]], measure: Measure
) -> dict[Place, float]:
    """Scales each family's error until its intervals, the catalogue's other ranges included, cover enough."""
    families = np.array([case.error for case in data.cases])
    sizes = {("error", str(name), key): 0.05 for name in np.unique(families) for key in _SIZED}
    for _ in range(SIZING_ROUNDS):
        reaches = _reaches(data, _with_intervals(data, with_values(catalog, sizes), left_out), measure)
        sizes = {
            place: float(f"{size * np.nanquantile(reaches[families == place[1]], COVERAGE):.3g}")
            for place, size in sizes.items()
        }
    return sizes


def refit(data: Measurements, folds: int, groups: Sequence[str] | None = None) -> Refit:
    """`folds` is the most fits of the cross-validation; each leaves out whole sources, or `groups`."""
    declared, ties = data.kind.constants(data.catalog)
    informed = responsive(data, declared)
    tied = {place for tie in ties for place in (tie.first, tie.second)}
    constants = [one for one in declared if one in informed or tied.intersection(one.places)]
    values = fit(data, constants, ties)
    guessed = {place for one in constants if one not in informed for place in one.places}
    left_out = cross_validate(data, constants, ties, folds_of(groups or data.sources, folds))
    headline = data.kind.measures[0]
    if all(case.error for case in data.cases):
        values |= _sized_errors(data, with_values(data.catalog, values), left_out, headline)
        left_out = _with_intervals(data, with_values(data.catalog, values), left_out)
    return Refit(with_values(data.catalog, values), values, guessed, validation_of(data, left_out))


def write_figures(folder: Path, found: Refit, source: str) -> None:
    """Replaces each figure's line in the catalogue's files, and leaves all else as it is."""
    fitted = {"basis": "fitted", "source": source}
    guessed = {"basis": "estimate", "note": "No measured run responds to it, so it follows the other entries"}
    for kind, name, key in found.values:
        path, figure = folder / f"{kind}.toml", found.catalog.entry(kind, name).figures[key]
        origin = guessed if (kind, name, key) in found.guessed else fitted
        line = f"{key} = {toml_value(figure.numbers | origin)}"
        pattern = rf'(?m)^(\["?{re.escape(name)}"?\]\n(?:(?!\[).*\n)*?){key} = .*$'
        text, lines = re.subn(pattern, rf"\g<1>{line}", path.read_text(encoding="utf-8"))
        if lines != 1 or tomllib.loads(text)[name][key]["value"] != figure.value:
            raise ExplorerError(f"{path}: [{name}] needs a line of its own for {key}")
        path.write_text(text, encoding="utf-8")
