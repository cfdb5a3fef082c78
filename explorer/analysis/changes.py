"""The changes of one knob that gain or save most, each with its plan solved again."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, TypedDict

from explorer.analysis.choices import Choices, axis_steps, choices_of, design_from, option_knobs
from explorer.analysis.subject import (
    NEGLIGIBLE,
    Named,
    Row,
    cost_sign,
    named,
    relative_change,
    runs,
    weighed_columns,
)
from explorer.cluster.maturity import unconfirmed
from explorer.cluster.plant import gap_usd
from explorer.cluster.records import per_design
from explorer.errors import InputError
from explorer.model.plant.bom import HARDWARE_GROUPS, bill_of_materials
from explorer.runs.run import Run
from explorer.schema.designs import Design
from explorer.schema.fabrics import carries
from explorer.scoring.score import Scorer
from explorer.space.space import Space
from explorer.workloads.kinds import KNOBS, knobs_of, read_knob

MOST_FREE = 4
MOST_FOR_OBJECTIVE = 3
WORST_BARGAIN = 5  # a change that loses over this many times its gain is not offered


class Change(Named):
    knob: str
    before: Any
    after: Any
    violated: str | None  # the limit that it breaks
    in_space: bool  # false where the file does not offer this choice
    unconfirmed: list[str]  # the pairings that it brings in, which would work but were not seen on sale
    values: dict[str, float]  # of each objective, and of the price
    change: dict[str, float]  # relative to the design's own


class Changes(TypedDict):
    free: list[Change]  # better on one objective, and worse on none
    best: dict[str, list[Change]]  # for each objective, the largest gains at a cost in another


def one_knob_changes(run: Run, row: Row) -> list[Change]:
    """Every change that was tried and that runs."""
    space = run.space
    choices = choices_of(space, row)
    tried: dict[str, tuple[str, Any, bool, Design]] = {}
    for knob, value in axis_steps(space, choices):
        design = design_from(space, choices | {knob: value})
        tried.setdefault(design["design_id"], (knob, value, True, design))
    before = design_from(space, choices)
    for knob, value in _beyond_axes(space, row, choices):
        design = _requoted(run.scorer, before, design_from(space, choices, **{knob: value}))
        tried.setdefault(design["design_id"], (knob, value, False, design))
    columns, known = weighed_columns(space), unconfirmed(space.catalog, before)
    tried.pop(row["design_id"], None)
    results = run.scorer.rows([one[-1] for one in tried.values()], draws=run.draws, seed=run.seed)
    return [
        Change(
            **named(space, result),
            knob=knob,
            before=row[knob],
            after=KNOBS[knob].open_words[0] if value is None else result[knob],
            violated=result["violated"],
            in_space=in_space,
            unconfirmed=[one for one in unconfirmed(space.catalog, design) if one not in known],
            values={name: result[name] for name in columns},
            change={name: relative_change(result[name] or 0, row[name] or 0) for name in columns},
        )
        for (knob, value, in_space, design), result in zip(tried.values(), results, strict=True)
        if runs(result)
    ]


def _beyond_axes(space: Space, row: Row, choices: Choices) -> Iterator[tuple[str, Any]]:
    """Sensible neighbours of the knobs that the file, or the design's option, leaves no choice of."""
    own, kind = option_knobs(space, choices), space.workload.kind
    for knob in (knob for knob in knobs_of(kind) if knob not in space.axes or knob in own):
        given = (space.fixed | own).get(knob) is not None
        for value in [*_neighbours(knob, row[knob], given=given), *_other_parts(space, knob, row)]:
            with suppress(InputError):  # out of the knob's bounds
                yield knob, None if value is None else read_knob(knob, value, space.catalog, kind)


def _neighbours(name: str, value: Any, *, given: bool) -> Sequence[Any]:
    knob = KNOBS[name]
    if knob.steps:
        return knob.steps(value)
    if knob.section == "plan":
        return [None] if given else []
    return [not value] if knob.type == "bool" else [one for one in knob.choices if one != value]


def _other_parts(space: Space, knob: str, row: Row) -> list[str]:
    """The other switches, or NICs, that carry the design's fabric."""
    parts = space.catalog.entries(knob).values() if knob in ("switch", "nic") and row[knob] else ()
    return [one.name for one in parts if one.name != row[knob] and carries(one, row["scale_out"])]


def _requoted(scorer: Scorer, before: Design, after: Design) -> Design:
    """A quote does not cover other hardware, so it moves in proportion to our own prices."""
    if before["price_usd"] is None:
        return after
    clusters = scorer.bind([before, after])[1]
    bill = bill_of_materials(*clusters.machine)
    gaps_usd = sum(gap_usd(bill, clusters.order).values())  # which follow the hardware by themselves
    old_usd, new_usd = per_design(bill.usd(*HARDWARE_GROUPS) - gaps_usd, 2).tolist()
    # Beside GPUs that are owned, the quote is for a part alone, and says nothing of the rest.
    ratio = 1.0 if scorer.space.existing_gpus else before["price_usd"] / old_usd
    return after | {"price_usd": max(before["price_usd"] + ratio * (new_usd - old_usd), 0.0)}


def worst_loss(space: Space, change: Change) -> float:
    return max(cost_sign(space, name) * share for name, share in change["change"].items())


def best_changes(space: Space, changes: Sequence[Change]) -> Changes:
    def gain(change: Change, objectives: Sequence[str]) -> float:
        return max(-cost_sign(space, name) * change["change"][name] for name in objectives)

    def ranked(some: Sequence[Change], objectives: Sequence[str], most: int) -> list[Change]:
        """The best for each knob. Those that can be bought within the limits are never all crowded out."""
        by_knob: dict[tuple[str, bool], Change] = {}
        for change in sorted(some, key=lambda change: -gain(change, objectives)):
            if gain(change, objectives) > max(NEGLIGIBLE, worst_loss(space, change) / WORST_BARGAIN):
                sound = change["feasible"] and change["maturity"] == "shipping" and not change["unconfirmed"]
                by_knob.setdefault((change["knob"], sound), change)
        doubtful = [key for key in by_knob if not key[1]][most - 1 :]
        return [change for key, change in by_knob.items() if key not in doubtful][:most]

    free = [change for change in changes if worst_loss(space, change) <= NEGLIGIBLE]
    trades = [change for change in changes if worst_loss(space, change) > NEGLIGIBLE]
    return Changes(
        free=ranked(free, weighed_columns(space), MOST_FREE),
        best={name: ranked(trades, [name], MOST_FOR_OBJECTIVE) for name in space.objectives},
    )
