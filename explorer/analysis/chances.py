"""How often a design is on the front, across the draws that all designs share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from explorer.analysis.subject import drawn_values, solved
from explorer.analysis.subsets import costs, outline, whole_rows
from explorer.runs.pareto import non_dominated
from explorer.runs.run import Run
from explorer.scoring.score import scorer_for
from explorer.space.columns import split_quantile

RIVAL_CELLS = 256_000  # rivals times draws: about half a second
CHUNK_CELLS = 64_000
LEAST_RIVALS = 100


def chances_on_front(run: Run, rows: Sequence[Mapping[str, Any]], among: pl.Expr) -> list[float]:
    """For each row, the share of draws in which it meets the limits and no rival that meets them beats it.

    The rivals are the designs of `among`; where those are too many, the best of each accelerator.
    """
    if not rows:
        return []
    own = _drawn_costs(run, rows)
    standing = np.isfinite(own.sum(axis=2))
    rivals = whole_rows(run, _rival_ids(run, among)).to_dicts()
    size = max(CHUNK_CELLS // run.draws, 1)
    for start in range(0, len(rivals), size):
        others = _drawn_costs(run, rivals[start : start + size])
        for design, mine in enumerate(own):
            # A design is among its own rivals, and must not lose to a rounding error.
            better = (others < mine - 1e-12 * np.abs(mine)).any(axis=2)
            standing[design] &= ~(better & (others <= mine + 1e-12 * np.abs(mine)).all(axis=2)).any(axis=0)
    return [float(share) for share in standing.mean(axis=1)]


def _rival_ids(run: Run, among: pl.Expr) -> list[str]:
    """Fronts peeled off in turn. Prices and model error move each accelerator apart, so each has its own."""
    most = max(RIVAL_CELLS // run.draws, LEAST_RIVALS)
    found = outline(run, among & (pl.col("p_within_limits") > 0), "accelerator", "option", "feasible")
    if len(found) <= most:
        return found["design_id"].to_list()
    groups = found.partition_by("accelerator", "option", "feasible", maintain_order=True)
    ids: list[str] = []
    while len(ids) < most:
        layers = [non_dominated(costs(group, run.space.objectives)) for group in groups]
        best = [
            one for group, top in zip(groups, layers, strict=True) for one in group["design_id"].filter(top)
        ]
        if not best:
            break
        room = min(most - len(ids), len(best))
        ids += [best[index * len(best) // room] for index in range(room)]
        groups = [group.filter(~top) for group, top in zip(groups, layers, strict=True)]
    return ids


def _drawn_costs(run: Run, rows: Sequence[Mapping[str, Any]]) -> NDArray[np.float64]:
    """(designs, draws, objectives); NaN in a draw that breaks a limit. A quantile is the draw itself."""
    space = run.space
    plain = [split_quantile(name)[0] for name in space.objectives]
    figures = scorer_for(space).drawn(run.draws, run.seed)
    designs = [solved(space, row) for row in rows]
    drawn = drawn_values(space, designs, figures, [*plain, "p_within_limits"], run.draws)
    signs = np.array([-1.0 if sense == "maximize" else 1.0 for sense in space.objectives.values()])
    signed = np.stack([drawn[name] for name in plain], axis=2) * signs
    return np.where(drawn["p_within_limits"][:, :, None] > 0, signed, np.nan)
