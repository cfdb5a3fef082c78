"""A run's rows under today's model. An analysis scores further designs, and must not mix two models."""

import math
import warnings
from collections.abc import Sequence

from explorer.analysis.subject import Row
from explorer.runs.run import Run
from explorer.space.results import design_of

CHANGED = (
    "The model has changed since this run was swept, so these figures are scored again, and differ from "
    "those that it stores. Sweep again to renew its front."
)
_ROUNDING = 1e-7


def _same(was: Row, now: Row) -> bool:
    numbers = [name for name, value in was.items() if isinstance(value, float) and name != "violation"]
    return was["feasible"] == now["feasible"] and all(
        now.get(name) is not None and math.isclose(was[name], now[name], rel_tol=_ROUNDING, abs_tol=1e-9)
        for name in numbers
    )


def rescored(run: Run, rows: Sequence[Row]) -> list[Row]:
    """Under their stored ids."""
    now = run.scorer.rows([design_of(run.space, row) for row in rows], draws=run.draws, seed=run.seed)
    return [new | {"design_id": old["design_id"]} for old, new in zip(rows, now, strict=True)]


def has_changed(run: Run, rows: Sequence[Row]) -> bool:
    return not all(map(_same, rows, rescored(run, rows)))


def current(run: Run, rows: Sequence[Row]) -> tuple[list[Row], bool]:
    """These rows, or with a warning their new ones; and whether the model has changed."""
    now = rescored(run, rows)
    if all(map(_same, rows, now)):
        # Columns that were declared after the sweep are null in its rows.
        later = [
            {k: v for k, v in new.items() if old.get(k) is None} for old, new in zip(rows, now, strict=True)
        ]
        return [{**old, **new} for old, new in zip(rows, later, strict=True)], False
    warnings.warn(CHANGED, stacklevel=1)
    return now, True
