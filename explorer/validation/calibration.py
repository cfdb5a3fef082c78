"""Fit the constants to a user's own measurements, starting from the catalogue's, and write them as TOML."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.errors import InputError
from explorer.space.overrides import SOFTWARE_KINDS
from explorer.space.write import toml_key, toml_text
from explorer.validation.fit import cross_validate, fit, folds_of, responsive, with_values
from explorer.validation.kind import Constant, Place
from explorer.validation.measurements import Measurements, predictions
from explorer.validation.report import errors_by_label, outcomes_of
from explorer.validation.wrong_units import check_units

MOST_FOLDS = 8
LEAST_GROUPS = 3  # with fewer, single rows are left out


@dataclass(frozen=True)
class Calibration:
    """What `explorer.calibrate` returns."""

    summary: dict[str, Any]  # what `--json` prints
    toml: str  # a file for a space's `include`


def _from_catalog(catalog: Catalog, constants: list[Constant]) -> list[Constant]:
    """Each place on its own, around its present value: an included file may have parted them."""
    return [
        Constant(
            ((kind, name, key),), value, one.settled * one.spread, min(one.low, value), max(one.high, value)
        )
        for one in constants
        for kind, name, key in one.places
        for value in [catalog.entry(kind, name)[key]]
    ]


def _measured_only(data: Measurements) -> Measurements:
    columns = [measure.column for measure in data.kind.measures if measure.fitted]
    places = np.flatnonzero(np.any([np.isfinite(data.measured[name]) for name in columns], axis=0))
    if not len(places):
        first = f" The first problem: {next(iter(data.problems.values()))}" if data.problems else ""
        raise InputError(
            f"{data.table.path}: no row can be predicted and has a measured {' or '.join(columns)}, "
            f"so there is nothing to fit.{first}"
        )
    return data.only(places.tolist())


def _errors(data: Measurements, predicted: list[dict[str, Any]]) -> dict[str, Any]:
    outcomes = outcomes_of(data, predicted)
    found = {one.column: errors_by_label(outcomes, one) for one in data.kind.measures if one.fitted}
    return {name: {k: v for k, v in one.items() if k != "by"} for name, one in found.items() if one}


def _toml(catalog: Catalog, values: Mapping[Place, float], data: Measurements) -> str:
    origin = {"basis": "fitted", "source": f"{len(data.cases)} rows of {data.table.path.name}"}
    sections: dict[str, dict[str, Any]] = {}
    for kind, name, key in values:
        keys = sections.setdefault(f"[catalog.{kind}.{toml_key(name)}]", {})
        keys[key] = catalog.entry(kind, name).figures[key].numbers | origin
    opening = "# Written by `explorer calibrate`, for the `include` list of a space file."
    return toml_text(opening, sections.items())


def calibration_of(table: Measurements) -> Calibration:
    table = table.for_a_fit()
    data, catalog = _measured_only(table), table.catalog
    before = predictions(data.kind, catalog, data.cases)
    check_units(data, before, fitting=True)
    declared, ties = data.kind.constants(catalog)
    constants = responsive(data, _from_catalog(catalog, declared))
    if not constants:
        raise InputError(
            f"{data.table.path}: no fitted constant moves these rows, so there is nothing to fit"
        )
    values = fit(data, constants, ties)
    fitted = with_values(catalog, values)
    groups = [case.group for case in data.cases]
    by_group = len(set(groups)) >= LEAST_GROUPS
    # Repeats of one run leave together, or each would vouch for the other.
    folds = folds_of(groups if by_group else [repr(case.inputs) for case in data.cases], MOST_FOLDS)
    left_out = _errors(data, cross_validate(data, constants, ties, folds)) if len(folds) > 1 else None
    summary = {
        "kind": data.kind.name,
        "rows": len(data.table.rows),
        "fitted_rows": len(data.cases),
        "before": _errors(data, before),
        "after": left_out,
        "after_on_fitted_rows": _errors(data, predictions(data.kind, fitted, data.cases)),
        "left_out": ("groups" if by_group else "rows") if left_out else None,
        "software": sorted({name for kind, name, _ in values if kind in SOFTWARE_KINDS}),
        "constants": {
            ".".join(place): {
                "before": one.prior,
                "after": values[place],
                "at_bound": values[place] != one.prior and values[place] in (one.low, one.high),
            }
            for one in constants
            for place in one.places
        },
        "problems": list(data.problems.values()),
    }
    return Calibration(summary, _toml(fitted, values, data))
