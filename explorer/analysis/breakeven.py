"""The value of one figure at which two designs tie."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypedDict

import numpy as np

from explorer.analysis.choices import choices_of, design_from
from explorer.analysis.current import current
from explorer.analysis.subject import (
    NEGLIGIBLE,
    Named,
    Row,
    checked_metric,
    cost_sign,
    headline_columns,
    named,
    needs_draws,
    runs,
)
from explorer.analysis.varied import End, Varied, read_varied, search_range
from explorer.runs.run import Run
from explorer.scoring.mix.scorer import scorer_of
from explorer.wording import amount, listed, relative
from explorer.words import format as fmt

GRID_POINTS = 13
DECADES_ABOVE_ZERO = 8
_ROUNDING = 1e-11


class Tie(TypedDict):
    value: float
    metric_a: float | None
    metric_b: float | None
    below: str  # the winner just below this value: "A" or "B"
    exact: bool  # false where the order flips in one step, as when a plan stops fitting
    infeasible: list[str]  # the designs that break a limit here


class Sample(TypedDict):
    value: float
    a: float | None  # None where the design cannot run
    b: float | None


class Breakeven(TypedDict):
    a: Named
    b: Named
    vary: str
    unit: str
    current: float | None  # the run's value, if it has one
    low: float
    high: float
    metric: str
    outcome: str  # "tie", "no tie", "equal" or "no effect"
    value: float | None  # the tie that is nearest to the current value
    ties: list[Tie]
    winner: str | None  # where one design is never behind in the range
    curve: list[Sample]
    sentence: str


class _Trial:
    """The two designs' rows at any value of the figure. Every other figure keeps its own."""

    def __init__(self, run: Run, rows: Sequence[Row], varied: Varied, metric: str | None) -> None:
        space = run.space
        if metric is not None:  # only an objective is sure to get its quantiles
            space = replace(space, objectives={metric: "minimize"} | space.objectives)
        self._space, self._varied, self._run = space, varied, run
        self._choices = [choices_of(space, row) for row in rows]
        self._rows: dict[float, list[dict[str, Any]]] = {}

    def at(self, value: float) -> list[dict[str, Any]]:
        if value not in self._rows:
            space = self._varied.set_to(self._space, value)
            designs = [design_from(space, choices) for choices in self._choices]
            draws = self._run.draws if needs_draws(space) else 1  # plain columns do not depend on them
            self._rows[value] = scorer_of(space).rows(designs, draws=draws, seed=self._run.seed)
        return self._rows[value]

    def lead(self, value: float, metric: str, sign: int) -> float:
        """From -1 to 1: above zero where A is better."""
        a, b = (row[metric] if runs(row) else None for row in self.at(value))
        if a is None or b is None:
            return float(b is None) - float(a is None)
        lead: float = sign * (b - a) / (abs(a) + abs(b) or 1)
        return lead if abs(lead) > _ROUNDING else 0.0

    def moves(self, grid: Sequence[float], metric: str) -> bool:
        for rows in zip(*map(self.at, grid), strict=True):
            values = [row[metric] for row in rows if row[metric] is not None]
            if values and (len(values) < len(rows) or np.ptp(values) > _ROUNDING * np.abs(values).max()):
                return True
        return False


def breakeven(
    run: Run,
    a: str,
    b: str,
    vary: str,
    *,
    metric: str | None = None,
    low: End = None,
    high: End = None,
) -> Breakeven:
    """`metric` defaults to the first objective that the figure moves."""
    space, rows = run.space, current(run, [run.row(a), run.row(b)])[0]
    varied = read_varied(space, vary, rows)
    low, high = search_range(space, varied, max(row["capex_usd"] or 1e6 for row in rows), low, high)
    trial = _Trial(run, rows, varied, metric and checked_metric(space, metric))
    grid = _grid(low, high, now := varied.value(space))
    asked = [metric] if metric else list(space.objectives)
    moved = [name for name in dict.fromkeys([*asked, *headline_columns(space)]) if trial.moves(grid, name)]
    metric = next((name for name in asked if name in moved), asked[0])
    ties = _ties(trial, grid, metric, sign := cost_sign(space, metric))
    ahead = {"A" if lead > 0 else "B" for value in grid if (lead := trial.lead(value, metric, sign))}
    result = Breakeven(
        a=named(space, rows[0]),
        b=named(space, rows[1]),
        vary=varied.key,
        unit=varied.spec(space.catalog).unit or "",
        current=now,
        low=low,
        high=high,
        metric=metric,
        outcome="no effect" if metric not in moved else "tie" if ties else "no tie" if ahead else "equal",
        value=min((tie["value"] for tie in ties), key=lambda tie: abs(tie - (now or 0)), default=None),
        ties=ties,
        winner=ahead.pop() if len(ahead) == 1 else None,
        curve=[Sample(value=one, a=trial.at(one)[0][metric], b=trial.at(one)[1][metric]) for one in grid],
        sentence="",
    )
    result["sentence"] = _sentence(result, fmt.unit(metric), asked, moved)
    return result


def _grid(low: float, high: float, current: float | None) -> list[float]:
    steps = np.geomspace(low or high / 10**DECADES_ABOVE_ZERO, high, GRID_POINTS)[:-1].tolist()
    inside = [current] if current is not None and low < current < high else []
    # Rounded, so that a step which all but equals the current value is not tried twice.
    return sorted(
        {low, high, *inside, *(one for step in steps if low < (one := float(f"{step:.3g}")) < high)}
    )


def _ties(trial: _Trial, grid: Sequence[float], metric: str, sign: int) -> list[Tie]:
    """One wherever the lead changes hands between neighbours on the grid."""
    from scipy.optimize import brentq

    leads = [(value, lead) for value in grid if (lead := trial.lead(value, metric, sign))]
    ties = []
    for (start, before), (end, after) in pairwise(leads):
        if before * after < 0:
            value = float(brentq(trial.lead, start, end, args=(metric, sign), xtol=1e-7 * end, disp=False))
            rows = trial.at(value)
            tie = Tie(
                value=value,
                metric_a=rows[0][metric],
                metric_b=rows[1][metric],
                below="A" if before > 0 else "B",
                exact=all(map(runs, rows)) and abs(trial.lead(value, metric, sign)) < NEGLIGIBLE / 2,
                infeasible=[name for name, row in zip("AB", rows, strict=True) if not row["feasible"]],
            )
            ties.append(tie)
    return ties


def _sentence(result: Breakeven, metric_unit: str, asked: Sequence[str], moved: Sequence[str]) -> str:
    key, metric, winner = result["vary"], result["metric"], result["winner"]
    within = f"from {amount(result['low'], result['unit'])} to {amount(result['high'], result['unit'])}"
    if all(sample["a"] is None and sample["b"] is None for sample in result["curve"]):
        return f"Neither design can run with any {key} {within}."
    if result["outcome"] == "tie":
        return " ".join(_tie_words(result, tie, metric_unit) for tie in result["ties"])
    if result["outcome"] == "no tie":
        return f"There is no tie: {winner} wins on {metric} with any {key} {within}."
    if result["outcome"] == "equal":
        return f"They are equal on {metric} with any {key} {within}."
    others = f" It does move {listed(moved)}: choose one with --metric." if moved else ""
    return f"{key}, {within}, moves neither design's {listed(asked, 'or')}.{others}"


def _tie_words(result: Breakeven, tie: Tie, metric_unit: str) -> str:
    metric, where = result["metric"], f"{result['vary']} is {amount(tie['value'], result['unit'])}"
    if current := result["current"]:
        ratio = tie["value"] / current
        side = "above" if ratio > 1 else "below"
        gap = f"{ratio:,.3g} times" if ratio > 2 else f"{relative(abs(ratio - 1))} {side}"
        where += f", which is {gap} the run's {amount(current, result['unit'])}"
    if tie["exact"]:
        words = f"They tie on {metric}, at {amount(tie['metric_a'] or 0, metric_unit)}, when {where}."
    else:
        words = f"The lead on {metric} changes hands in one step when {where}."
    words += f" Below that {tie['below']} wins, and above it {'B' if tie['below'] == 'A' else 'A'}."
    if tie["infeasible"]:
        words += f" At that value, {listed(tie['infeasible'])} would be infeasible."
    return words
