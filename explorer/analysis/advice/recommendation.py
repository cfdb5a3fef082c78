"""The recommended design, and all that a buyer should see beside it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypedDict

import numpy as np

from explorer.analysis.advice.departures import Departure, beside, departures_among, given_departures
from explorer.analysis.advice.flips import Flip, flip
from explorer.analysis.advice.picks import picks_of, rows_named
from explorer.analysis.advice.ranges import Edge, RuledOut, edges, ruled_out
from explorer.analysis.advice.rule import Rule, beats, costs_of_row, doubt, goal_of, signs, wins_on_lead
from explorer.analysis.advice.undo import keeping, open_departures
from explorer.analysis.choices import choices_of
from explorer.analysis.compare import CLEAR_SHARE
from explorer.analysis.current import has_changed
from explorer.analysis.drivers import Driver, Share, drivers_of, shares_of
from explorer.analysis.gaps import relative_gaps
from explorer.analysis.shortlist import described
from explorer.analysis.subject import Row, drawn_values, plain_objectives
from explorer.runs.run import Run
from explorer.schema.columns import split_quantile
from explorer.space.space import Space

MOST_RIVALS = 4


class Rival(TypedDict):
    design: Row
    p_better: float | None  # the share of draws in which the rule puts it ahead
    alike: bool  # it cannot be told from the recommended design
    ahead: bool  # by the rule, at nominal figures, whether or not it is on sale and sure enough
    lost_to_margin: bool  # it is ahead, on sale and sure, but by steps that each earn too little
    lost_to_record: bool  # it is ahead only by its lead over the published runs
    priced: bool  # its price can move apart from that of the recommended design
    flip: Flip | None


class Recommendation(TypedDict):
    design: Row
    rule: str  # "goal", "value" or "knee"
    goal: str | None
    sure: bool  # it holds its limits with the confidence
    model_changed: bool  # since the sweep; what needs further designs scored is then left out
    rivals: list[Rival]  # the best of each other vendor, and the next best accelerator or option
    answers: dict[str, list[Rival]]  # for each knob that is asked about, the best with each other value
    reference: Row | None  # the same size with no departure that the search chose; None if it is that
    departures: list[Departure]  # its own, and then the others of the short list
    given: dict[str, list[str]]  # its departures that the file or an option fixes, each with its risks
    overtaken: Row | None  # the rival whose ranking against it delivery reverses
    shares: list[Share]  # of a mix
    drivers: list[Driver]
    edges: list[Edge]
    ruled_out: list[RuledOut]


def _contenders(best: Row, others: Sequence[Row]) -> list[Row]:
    vendors = [row["vendor"] for row in (best, *others)]
    firsts = [row for at, row in enumerate(others) if at == 0 or row["vendor"] not in vendors[: at + 1]]
    return list(others[:MOST_RIVALS]) if len(others) <= 2 else firsts


def _p_better(run: Run, rule: Rule, best: Row, other: Row) -> float:
    """A design that breaks a limit in a draw is ahead of none."""
    scorer, plain = run.scorer, [split_quantile(name)[0] for name in run.space.objectives]
    figures = scorer.drawn(run.draws, run.seed)
    drawn = drawn_values(
        scorer, scorer.stored([best, other]), figures, [*plain, "p_within_limits"], run.draws
    )
    scores = rule.score(signs(run.space) * np.stack([drawn[name] for name in plain], axis=2))
    own, theirs = np.where(drawn["p_within_limits"] > 0, scores, np.inf)
    return float(np.mean(theirs < own))


def _rival(
    run: Run, rule: Rule, best: Row, row: Row, *, changed: bool, flips: bool, resizes: bool = True
) -> Rival:
    space, as_mature = run.space, row["maturity"] == best["maturity"]
    own, theirs = costs_of_row(space, best), costs_of_row(space, row)
    near = abs(relative_gaps(theirs, own) * np.sign(rule.weights)).max() < space.advice.margin
    p_better = None if changed else _p_better(run, rule, best, row)
    ahead = bool(beats(rule, space.advice.margin, theirs, own))
    passed_over = ahead and as_mature and not doubt(space, row)
    lost_to_record = passed_over and wins_on_lead(space, rule, row, best)
    # Without a quote, a lower price for the same servers would lower the recommended design's too.
    priced = row["accelerator"] != best["accelerator"] or (
        row["option"] != best["option"]
        and any(space.quoted(one)["price_usd"] is not None for one in (row, best))
    )
    can_flip = flips and as_mature and not (passed_over or changed)
    return Rival(
        design=row,
        p_better=p_better,
        alike=as_mature and bool(near or 1 - CLEAR_SHARE < (p_better or 0) < CLEAR_SHARE),
        ahead=ahead,
        lost_to_margin=passed_over and not lost_to_record,
        lost_to_record=lost_to_record,
        priced=priced,
        flip=flip(run, rule, best, row, priced=priced, resizes=resizes) if can_flip else None,
    )


def _reference(run: Run, best: Row) -> Row | None:
    choices = choices_of(run.space, best)
    if not open_departures(run, best, choices):
        return None
    design = keeping(run.space, choices, (), offered=False)
    return described(dict(beside(run, best, [design])[0]), run.space)


def _overtaken(space: Space, best: Row, others: Sequence[Row]) -> Row | None:
    """Of those that train slower and have their result sooner, the soonest.

    Where the result's date is the goal, one that trains faster and has it later counts too.
    """

    def lead(row: Row, column: str) -> Any:
        return (best[column] or 0) - (row[column] or 0)

    swapped = [row for row in others if lead(row, "days_to_train") * lead(row, "days_to_result") < 0]
    if "days_to_result" not in plain_objectives(space):
        swapped = [row for row in swapped if lead(row, "days_to_result") > 0]
    return max(swapped, key=lambda row: lead(row, "days_to_result"), default=None)


@lru_cache(maxsize=1)  # the terminal, the picture and the report all ask
def recommendation_of(run: Run) -> Recommendation | None:
    """None where nothing is feasible."""
    if (picks := picks_of(run)) is None:
        return None
    rule, (best, *kinds) = Rule(picks["rule"], picks["weights"]), rows_named(run, picks["kinds"])
    changed = has_changed(run, [best])
    short = sorted(rows_named(run, picks["short"]), key=lambda row: -row["gpus"])
    rivals = [_rival(run, rule, best, row, changed=changed, flips=True) for row in _contenders(best, kinds)]
    answers = {
        knob: [
            _rival(run, rule, best, row, changed=changed, flips=not (at or rivals), resizes=knob != "gpus")
            for at, row in enumerate(rows_named(run, ids))
        ]
        for knob, ids in picks["answers"].items()
    }
    return Recommendation(
        design=best,
        rule=rule.name,
        goal=goal_of(run.space),
        sure=not doubt(run.space, best),
        model_changed=changed,
        rivals=rivals,
        answers=answers,
        reference=None if changed else _reference(run, best),
        departures=[] if changed else departures_among(run, [best, *short]),
        given={} if changed else given_departures(run, best),
        overtaken=_overtaken(run.space, best, kinds),
        shares=shares_of(run.space.workload, best),
        drivers=[] if changed else drivers_of(run.scorer, best),
        edges=list(edges(run, best)),
        ruled_out=list(ruled_out(run)),
    )
