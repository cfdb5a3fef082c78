"""Predictions beside measurements: the errors, in all and by breakdown, and the rows as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.validation.kind import Measure, Outcome
from explorer.validation.measurements import Measurements, predictions
from explorer.validation.pace import pace_of
from explorer.validation.ratios import ratio_errors
from explorer.validation.wrong_units import check_units


@dataclass(frozen=True)
class Validation:
    """What `explorer.validate` returns. Errors are shares of the measured value."""

    summary: dict[str, Any]  # what `--json` prints
    rows: list[dict[str, Any]]  # the input's cells as written, the predictions, and `problem`
    points: list[dict[str, Any]]  # quantity, measured, predicted, and the labels of the breakdowns


def outcomes_of(data: Measurements, predicted: Sequence[Mapping[str, Any]]) -> list[Outcome]:
    outcomes = []
    for place, (row, case, source) in enumerate(zip(data.rows, data.cases, data.sources, strict=True)):
        measured = {name: float(one[place]) for name, one in data.measured.items() if np.isfinite(one[place])}
        labelled = case._replace(labels={"source": source, **case.labels}) if source else case
        outcomes.append(Outcome(row, labelled, measured, predicted[place]))
    return outcomes


def _compared(outcomes: Sequence[Outcome], measure: Measure) -> list[Outcome]:
    return [one for one in outcomes if measure.column in one.measured and one.predicted[measure.predicted]]


def errors(outcomes: Sequence[Outcome], measure: Measure) -> dict[str, float]:
    """`bias` is the median signed error: above zero, the predictions are too high."""
    measured = np.array([one.measured[measure.column] for one in outcomes])
    names = (measure.predicted, *measure.ends)
    predicted, *ends = (np.array([one.predicted[name] for one in outcomes], float) for name in names)
    signed = predicted / measured - 1
    figures = {
        "rows": len(outcomes),
        "median_error": float(np.median(abs(signed))),
        "p90_error": float(np.quantile(abs(signed), 0.9)),
        "bias": float(np.median(signed)),
    }
    if ends:
        figures["inside_p10_p90"] = float(((ends[0] <= measured) & (measured <= ends[1])).mean())
    return figures


def errors_by_label(outcomes: Sequence[Outcome], measure: Measure) -> dict[str, Any] | None:
    """None where nothing was measured."""
    compared = _compared(outcomes, measure)
    groups: dict[str, dict[str, list[Outcome]]] = {}
    for one in compared:
        for breakdown, label in one.case.labels.items():
            groups.setdefault(breakdown, {}).setdefault(label, []).append(one)
    by = {
        breakdown: {label: errors(labelled[label], measure) for label in sorted(labelled, key=_natural)}
        for breakdown, labelled in groups.items()
    }
    return {**errors(compared, measure), "by": by} if compared else None


def _natural(label: str) -> tuple[float, str]:
    """Labels that start with a number sort by it."""
    digits = label.split(" ")[0].replace(",", "")
    return (float(digits) if digits.isdecimal() else np.inf, label)


def _rows(data: Measurements, predicted: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    table, added, answers = data.table, data.kind.added, iter(predicted)
    stated = (*["assumptions"] * data.kind.assumes, "problem")
    cases, names = iter(data.cases), dict[str, str]()
    for name, written in zip(table.columns, table.header, strict=True):
        if name not in (*added, *stated):  # of an earlier output, which these replace
            names[name] = name if written in names.values() else written
    rows = []
    for place, row in enumerate(table.rows):
        problem = data.problems.get(place)
        assumed = None if problem else "; ".join(next(cases).assumptions) or None
        rows.append(
            {written: row.cells.get(name, "") for name, written in names.items()}
            | dict(dict.fromkeys(added) if problem else next(answers))
            | ({"assumptions": assumed} if data.kind.assumes else {})
            | {"problem": problem and problem.removeprefix(f"{row.where}: ")}
        )
    return rows


def validation_of(data: Measurements, predicted: Sequence[Mapping[str, Any]] | None = None) -> Validation:
    """`predicted` stands in for the catalogue's own predictions, as in a cross-validation."""
    if predicted is None:
        predicted = predictions(data.kind, data.catalog, data.cases)
        check_units(data, predicted, fitting=False)
    outcomes, measures = outcomes_of(data, predicted), data.kind.measures
    summary = {
        "kind": data.kind.name,
        "rows": len(data.table.rows),
        "predicted": len(data.cases),
        "errors": {one.column: found for one in measures if (found := errors_by_label(outcomes, one))},
        "ratios": {
            one.column: found
            for one in measures[:1]
            if (found := ratio_errors(_compared(outcomes, one), one, data.kind.job))
        },
        "checks": data.kind.checks(outcomes),
        "pace": pace_of(outcomes, data.kind),
        "problems": list(data.problems.values()),
    }
    if assuming := sum(bool(case.assumptions) for case in data.cases):
        summary["note"] = f"Blank cells were assumed in {assuming:,} of the rows; --out says which, and how."
    points = [
        {
            "quantity": measure.column,
            "measured": one.measured[measure.column],
            "predicted": one.predicted[measure.predicted],
            "id": one.row.text("id") or f"line {one.row.line}",
            **one.case.labels,
        }
        for measure in measures
        for one in _compared(outcomes, measure)
    ]
    return Validation(summary, _rows(data, predicted), points)
