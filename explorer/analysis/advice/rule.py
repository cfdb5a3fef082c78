"""The rule that turns a space's objectives into one ranking."""

from typing import NamedTuple

import numpy as np

from explorer.analysis.gaps import relative_gaps
from explorer.analysis.subject import Row
from explorer.cluster.model_error import MOST_DOUBTED_LEAD
from explorer.schema.batch import Vector
from explorer.schema.columns import split_quantile
from explorer.scoring.pareto import Costs
from explorer.space.space import Space
from explorer.words.format import unit
from explorer.workloads.kinds import column_named, split_prefix

MATURITIES = ("shipping", "announced", "hypothetical")
BUDGETS = ("capex_usd", "purchase_usd")
WIDE = 2.0  # the ratio between a front's ends, past which an objective is a question of scale


class Rule(NamedTuple):
    """`goal` is the best on one objective, `value` the least product of all, `knee` the least scaled sum."""

    name: str
    weights: list[float]  # of each objective's cost, or for `value` of its logarithm

    def score(self, costs: Costs) -> Vector:
        """Less is better. The objectives are along the last axis."""
        terms = np.sign(costs) * np.log(abs(costs).clip(1e-300)) if self.name == "value" else costs
        scores: Vector = terms @ np.array(self.weights)
        return scores


def is_money(column: str) -> bool:
    return unit(column).startswith("USD")


def goal_of(space: Space) -> str | None:
    """The one objective that is left once budgets and deadlines are set aside, if there is one."""
    names, limited = list(space.objectives), {split_quantile(name)[0] for name in space.limits}
    budgets = {split_quantile(name)[0] for name, one in space.limits.items() if one.max is not None}
    unpriced = [name for name in names if not is_money(name)] * bool(budgets & {*BUDGETS})
    unlimited = [name for name in names if split_quantile(name)[0] not in limited]
    return next((some[0] for some in (names, unpriced, unlimited) if len(some) == 1), None)


def rule_for(space: Space, front: Costs) -> Rule:
    if goal := goal_of(space):
        return Rule("goal", [float(name == goal) for name in space.objectives])
    least, most = abs(front).min(axis=0), abs(front).max(axis=0)
    one_sign = (front.min(axis=0) * front.max(axis=0) > 0).all()
    if one_sign and (most > WIDE * least).sum() < 2:
        return Rule("value", [1.0] * len(least))
    # Twice the GPUs halve the time, so along such a front the product is flat, and would choose by noise.
    span = np.maximum(np.ptp(front, axis=0), most / WIDE)
    return Rule("knee", (1 / np.where(span > 0, span, 1)).tolist())


def beats(rule: Rule, margin: float, costs: Costs, base: Costs) -> Vector:
    """Whether the rule prefers these to `base`. A tie on the goal goes to the clearly better on the rest."""
    ahead: Vector = rule.score(costs) < rule.score(base)
    is_goal = np.array(rule.weights) > 0
    if is_goal.all():
        return ahead
    gaps = relative_gaps(costs, base)
    tied, rest = abs(gaps[..., is_goal]).max(axis=-1) < margin, gaps[..., ~is_goal]
    better, worse = (rest <= -margin).any(axis=-1), (rest >= margin).any(axis=-1)
    return np.where(tied & (better != worse), better, ahead)


def signs(space: Space) -> Vector:
    return np.array([-1.0 if sense == "maximize" else 1.0 for sense in space.objectives.values()])


def costs_of_row(space: Space, row: Row) -> Costs:
    return np.asarray(signs(space) * np.array([row[name] for name in space.objectives], float))


def costs_at_record(space: Space, row: Row) -> Costs:
    """Its costs, were it no faster than the fastest published run of such a job on its accelerator."""

    def held(name: str) -> float:
        plain = split_quantile(name)[0]
        owner, rest = split_prefix(plain)
        prefix = f"{owner}_" * bool(owner)
        lead = min(max(row.get(f"{prefix}lead_over_published") or 0, 0), MOST_DOUBTED_LEAD)
        if rest == "days_to_result":
            return float(row[name] + lead * row[f"{prefix}days_to_train"])
        column = column_named(plain)
        if not (column and column.follows_speed):
            return float(row[name])
        return float(row[name] * (1 + lead) ** (-1 if column.more_is_better else 1))

    return np.asarray(signs(space) * np.array([held(name) for name in space.objectives]))


def wins_on_lead(space: Space, rule: Rule, row: Row, rival: Row) -> bool:
    """Whether both have published runs, and held to those, the rival is clearly the better."""
    margin, leads = space.advice.margin, [one["lead_over_published"] for one in (row, rival)]
    if not margin or None in leads or leads[0] <= max(leads[1], 0) + margin:
        return False
    own, theirs = costs_at_record(space, row), costs_at_record(space, rival)
    return bool(rule.score(theirs + margin * abs(theirs)) < rule.score(own))


def doubt(space: Space, row: Row) -> float:
    """By how much a design's odds fall short of the confidence."""
    return max(float(space.advice.confidence - row["p_within_limits"]) - 1e-12, 0.0)


def standing(space: Space, rule: Rule, row: Row) -> tuple[float, ...]:
    """Less is better: what is on sale, then what is sure enough, then the rule. Ties go to the cheaper."""
    costs = costs_of_row(space, row)
    rank = MATURITIES.index(row["maturity"]), doubt(space, row), float(rule.score(costs))
    return (*rank, *costs.tolist(), row["capex_usd"])
