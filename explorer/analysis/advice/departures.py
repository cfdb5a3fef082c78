"""For each departure that a design keeps: what it saves, what it risks, and what it loses on other work."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypedDict

from explorer.analysis.advice.bench import Bench
from explorer.analysis.advice.other_work import Loss, losses
from explorer.analysis.advice.risks import risks
from explorer.analysis.advice.rule import doubt
from explorer.analysis.advice.undo import keeping, open_departures
from explorer.analysis.choices import choices_of, design_from
from explorer.analysis.drivers import more_gpu_hours, most_moved
from explorer.analysis.subject import Row, runs, weighed_columns
from explorer.cluster.departures import KNOBS
from explorer.runs.run import Run
from explorer.schema.designs import Design


class Departure(TypedDict):
    design_id: str
    knob: str
    value: Any
    reference: Any
    offered: bool  # whether the file lists the reference value
    values: dict[str, float]  # the design's objectives, money and odds
    undone: dict[str, float]  # the same without this departure; empty if it then cannot run
    violated: str | None  # the limit or rule that it would then break
    keeps_odds: bool  # without it, the odds would fall below the confidence
    driver: str | None  # the workload of a mix that feels it most
    more_gpu_hours: dict[str, float]  # by workload, with it, relative
    risks: list[str]
    other_work: Sequence[Loss]


def beside(run: Run, row: Row, designs: Sequence[Design]) -> Sequence[Row]:
    """Rows to hold against this one: if it is sure, they too get a plan that leaves room."""
    rows = run.scorer.rows(designs, draws=run.draws, seed=run.seed)
    return rows if not runs(row) or doubt(run.space, row) else Bench(run, scores=True).surer(rows)


def departures_of(run: Run, row: Row, skipped: Collection[tuple[str, Any]] = ()) -> Iterator[Departure]:
    """Those that the search chose, but for the knobs and values `skipped`. The row is of today's model."""
    space, choices = run.space, choices_of(run.space, row)
    found = open_departures(run, row, choices)
    knobs = [knob for knob in found if (knob, row[knob]) not in skipped]
    designs = [keeping(space, choices, found.keys() - {knob}, offered=False) for knob in knobs]
    columns = [*weighed_columns(space), "p_within_limits"]
    for knob, plain in zip(knobs, beside(run, row, designs), strict=True):
        more = more_gpu_hours(space.workload, row, plain) if runs(plain) else {}
        yield Departure(
            design_id=row["design_id"],
            knob=knob,
            value=row[knob],
            reference=found[knob],
            offered=bool({None, found[knob]} & {*space.axes[knob]}),
            values={name: row[name] for name in columns},
            undone={name: plain[name] for name in columns} if runs(plain) else {},
            violated=plain["violated"],
            keeps_odds=runs(plain) and not doubt(space, row) and bool(doubt(space, plain)),
            driver=most_moved(more, row),
            more_gpu_hours=more,
            risks=list(risks(knob, row, plain)),
            other_work=losses(run.scorer, knob, row, plain),
        )


def departures_among(run: Run, rows: Sequence[Row]) -> list[Departure]:
    """Each knob and value once, on the first of these designs that has it."""
    found: dict[tuple[str, Any], Departure] = {}
    for row in rows:
        found |= {(one["knob"], one["value"]): one for one in departures_of(run, row, {*found})}
    return list(found.values())


def given_departures(run: Run, row: Row) -> dict[str, list[str]]:
    """Those that the search did not choose, each with its risks."""
    space, choices = run.space, choices_of(run.space, row)
    chosen = design_from(space, choices | dict.fromkeys(open_departures(run, row, choices)))
    knobs = [
        knob
        for knob in run.scorer.references.departures([chosen[knob] for knob in KNOBS])
        if chosen[knob] == row[knob]
    ]
    designs = [design_from(space, choices, **{knob: None}) for knob in knobs]
    plain = run.scorer.rows(designs, draws=1, seed=run.seed)
    return {knob: list(risks(knob, row, one)) for knob, one in zip(knobs, plain, strict=True)}
