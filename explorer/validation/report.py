"""Predictions beside measurements: the errors, in all and by breakdown, and the rows as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.validation.kind import Measure, Outcome
from explorer.validation.measurements import Measurements, predictions


@dataclass(frozen=True)
class Validation:
    """What `explorer.validate` returns. Errors are shares of the measured value."""

    summary: dict[str, Any]  # what `--json` prints
    rows: list[dict[str, Any]]  # the input's cells as written, the predictions, and `problem`
    points: list[dict[str, Any]]  # quantity, measured, predicted, and the labels of the breakdowns


def outcomes_of(data: Measurements, predicted: Sequence[Mapping[str, Any]]) -> list[Outcome]:
    measured = [
        {name: float(values[place]) for name, values in data.measured.items() if np.isfinite(values[place])}
        for place in range(len(data.cases))
    ]
    cases = [
        case._replace(labels={**({"source": source} if source else {}), **case.labels})
        for case, source in zip(data.cases, data.sources, strict=True)
    ]
    return [Outcome(*parts) for parts in zip(data.rows, cases, measured, predicted, strict=True)]


def _compared(outcomes: Sequence[Outcome], measure: Measure) -> list[Outcome]:
    return [one for one in outcomes if measure.column in one.measured and one.predicted[measure.predicted]]


def errors(outcomes: Sequence[Outcome], measure: Measure) -> dict[str, float]:
    """`bias` is the median signed error: above zero, the predictions are too high."""
    measured = np.array([one.measured[measure.column] for one in outcomes])

    def predicted(suffix: str = "") -> Any:
        return np.array([one.predicted[measure.predicted + suffix] for one in outcomes], float)

    signed = predicted() / measured - 1
    figures = {
        "rows": len(outcomes),
        "median_error": float(np.median(abs(signed))),
        "p90_error": float(np.quantile(abs(signed), 0.9)),
        "bias": float(np.median(signed)),
    }
    if measure.spread:
        inside = (predicted("_p10") <= measured) & (measured <= predicted("_p90"))
        figures["inside_p10_p90"] = float(inside.mean())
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
    names: dict[str, str] = {}
    for name, written in zip(table.columns, table.header, strict=True):
        if name not in (*added, "problem"):  # of an earlier output, which these replace
            names[name] = name if written in names.values() else written
    rows = []
    for place, row in enumerate(table.rows):
        problem = data.problems.get(place)
        rows.append(
            {written: row.cells[name] for name, written in names.items()}
            | dict(dict.fromkeys(added) if problem else next(answers))
            | {"problem": problem and problem.removeprefix(f"{table.path}, line {row.line}: ")}
        )
    return rows


def validation_of(data: Measurements, predicted: Sequence[Mapping[str, Any]] | None = None) -> Validation:
    """`predicted` stands in for the catalogue's own predictions, as in a cross-validation."""
    if predicted is None:
        predicted = predictions(data.kind, data.catalog, data.cases)
    outcomes, measures = outcomes_of(data, predicted), data.kind.measures
    summary = {
        "kind": data.kind.name,
        "rows": len(data.table.rows),
        "predicted": len(data.cases),
        "errors": {one.column: found for one in measures if (found := errors_by_label(outcomes, one))},
        "checks": data.kind.checks(outcomes),
        "problems": list(data.problems.values()),
    }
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
