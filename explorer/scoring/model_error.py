"""How far measurements back a prediction, and the model's own error as uncertain inputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.model.arrays import Array
from explorer.scoring.figures import Figures, by_design, column, distinct_of
from explorer.scoring.maturity import what_if_knobs
from explorer.space.space import Design


class Spread(NamedTuple):
    """An entry of the catalogue's kind `error`."""

    shared: Array
    accelerator: Array
    extrapolated: Array
    datasheet: Array
    hypothetical: Array


def evidence_of(catalog: Catalog, row: Design, family: str) -> str:
    """`family` is an entry of kind `error`, such as "dense"."""
    covered = catalog.entries("evidence").get(row["accelerator"])
    alike = ("serving",) if family == "serving" else ("dense", "moe")
    if covered is None or not any(covered.get(f"{one}_gpus", 0) for one in alike):
        return "datasheet"
    # Replicas work apart, so only the size of one needs to have been measured.
    gpus = row.get("replica_gpus") or row["gpus_used"]
    within = gpus <= covered.get(f"{family}_gpus", 0) and not what_if_knobs(catalog, row)
    return "measured" if within else "extrapolated"


def _normals(figures: Figures, names: Sequence[str]) -> Array:
    distinct, index = distinct_of(names)
    return by_design([figures.normal(f"model_error.{name}") for name in distinct], index)


def error_factor(figures: Figures, rows: Sequence[Design], families: Sequence[str]) -> Array:
    """True time over predicted time. Designs on one accelerator err together, so a search cannot pick luck."""
    if not figures.drawn:
        return 1.0
    catalog, spread = figures.catalog, figures.bind(Spread, "error", families)
    evidence = [evidence_of(catalog, row, family) for row, family in zip(rows, families, strict=True)]
    beyond = column([level != "measured" for level in evidence])
    unmeasured = column([level == "datasheet" for level in evidence])
    own = np.sqrt(spread.accelerator**2 + beyond * spread.extrapolated**2 + unmeasured * spread.datasheet**2)
    log_factor = spread.shared * figures.normal("model_error.shared")
    log_factor = log_factor + own * _normals(figures, [row["accelerator"] for row in rows])
    what_if = column([bool(what_if_knobs(catalog, row)) for row in rows])
    if what_if.any():
        pairings = [f"{row['accelerator']}.{row['scale_up']}" for row in rows]
        log_factor = log_factor + what_if * spread.hypothetical * _normals(figures, pairings)
    return np.exp(log_factor)
