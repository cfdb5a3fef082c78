"""The report: one HTML page that needs no network."""

import datetime
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from explorer import findings, verdict, wording
from explorer.analysis.answer import Answer, answer_of, first_choices
from explorer.analysis.cash_flow import TITLES
from explorer.analysis.explain import Explanation, explain
from explorer.analysis.sensitivity import Sensitivity, sensitivity
from explorer.analysis.shortlist import Row
from explorer.analysis.subject import runs, weighed_columns
from explorer.analysis.worth import worth
from explorer.catalog.entries import Entry, Figure
from explorer.charts.axes import clipped
from explorer.charts.pareto import pareto_spec
from explorer.charts.pictures import checked_path, page
from explorer.charts.points import MOST_LABELS, numbered
from explorer.cluster.coverage import work_of
from explorer.cluster.machine import PARTS, part_names
from explorer.outputs import write_file
from explorer.report_page import words
from explorer.report_page.knob_cards import knob_cards
from explorer.report_page.live import live_data
from explorer.report_page.network import Drawing, network_drawing
from explorer.runs.run import Run
from explorer.space.space import Space
from explorer.version import __version__
from explorer.words import format as fmt
from explorer.words.describe import headline, value_name
from explorer.words.prices import basis_words
from explorer.workloads.kinds import KNOBS
from explorer.workloads.mix.kind import Mix

MOST_SUBJECTS = 3
MOST_OPTIONS = 150
MOST_CHOICES = 30

_NETWORK_PARTS = ("scale_out", "nic", "switch", "optics", "nic_optics", "pluggable", "copper")
# A part is not bought where its knob is "none".
_BOUGHT_BY = dict.fromkeys(_NETWORK_PARTS, "scale_out") | {"drive": "local_storage", "pool": "memory_pool"}


class Subject(NamedTuple):
    """A design that the report looks into."""

    row: Row
    explanation: Explanation
    sensitivity: Sensitivity
    network: Drawing


def write_report(run: Run, out: Path) -> Path:
    checked_path(out, (".html", ".htm"))
    space, found = run.space, answer_of(run)
    listed = numbered(found)
    worths = worth(run) if found.short and space.axes else None
    cards = knob_cards(space, worths) if worths else []
    charts = {"front": pareto_spec(run, titled=False)}
    charts |= {f"worth-{card.knob}": card.chart for card in cards if card.chart}
    columns, said = _table_columns(space), verdict.verdict_of(run)
    named = [*map(fmt.title, (*columns, *space.limits)), space.workload.legend, said.sentence if said else ""]
    content = page(
        "report.html",
        charts,
        title=space.name,
        run=run,
        space=space,
        found=found._replace(options=found.options[:MOST_OPTIONS]),
        said=said,
        live=live_data(run, listed),
        reading=charts["front"]["usermeta"]["reading"],
        terms=words.terms_in(" ".join(named)),
        in_words=partial(words.in_words, space),
        today=datetime.date.today().isoformat(),
        weighed=weighed_columns(space),
        options_left_out=max(len(found.options) - MOST_OPTIONS, 0),
        numbers={row["design_id"]: row["number"] for row in listed},
        columns=columns,
        subjects=[_subject(run, row) for row in _subject_rows(found)],
        worth=worths,
        cards=[card for card in cards if not card.slight],
        slight=[card.title for card in cards if card.slight],
        choices=dict(_choices(space)),
        entries=_entries(space, listed[:MOST_LABELS]),
        version=__version__,
        **_HELPERS,
    )
    write_file(out, content)
    return out


def _table_columns(space: Space) -> list[str]:
    """The objectives, what the question needs beside them, and what is limited, as far as there is room."""
    needed = [*space.objectives, *findings.further_columns(space)]
    limited = [name for name in space.limits if name not in (*needed, "p_within_limits")]
    return needed + limited[: max(4 - len(needed), 0)]


def _subject_rows(found: Answer) -> list[Row]:
    """At least one can be bought today, if any can. With nothing feasible, the nearest miss that runs."""
    rows = first_choices(found.short)[:MOST_SUBJECTS]
    if found.today and all(row["maturity"] != "shipping" for row in rows):
        today = first_choices(found.today)[0]
        rows = [*rows[: MOST_SUBJECTS - 1], today | {"marks": [], "marks_today": today["marks"]}]
    return rows or [row for row in found.misses if runs(row)][:1]


def _subject(run: Run, row: Row) -> Subject:
    design = row["design_id"]
    return Subject(row, explain(run, design), sensitivity(run, design), network_drawing(run.scorer, row))


def _choices(space: Space) -> Iterator[tuple[str, str]]:
    """What the file said of each knob."""
    for knob, values in (*space.axes.items(), *((knob, (value,)) for knob, value in space.fixed.items())):
        if knob in KNOBS and values != (None,):
            names = ["auto" if value is None else clipped(value_name(knob, value), 60) for value in values]
            long = len(names) > (8 if space.ordered(knob) else MOST_CHOICES)
            yield (
                fmt.label(knob),
                f"{len(names)} choices, from {names[0]} to {names[-1]}" if long else " · ".join(names),
            )


def _families(space: Space) -> set[str]:
    """The entries of the model's error that its work may draw on."""
    work = space.workload
    kinds = {one.work.kind for one in work.members} if isinstance(work, Mix) else {work.kind}
    kinds = {"training" if kind == "jobs" else kind for kind in kinds}
    return {name for name in space.catalog.entries("error") if work_of(name) in kinds}


def _entries(space: Space, rows: Sequence[Row]) -> list[Entry]:
    """The catalogue entries behind these designs, the assumptions first."""
    catalog = space.catalog
    used = {("assumptions", "default")} | {("error", name) for name in _families(space)}
    for row in rows:
        unbought = [part for part, knob in _BOUGHT_BY.items() if row[knob] == "none"]
        used |= {
            (PARTS[part][1], name) for part, name in part_names(catalog, row).items() if part not in unbought
        }
        used.update(space.workload.software_used(row))
    entries = [catalog.entry(*key) for key in sorted(used, key=lambda key: (key[0] != "assumptions", key))]
    return [entry for entry in entries if entry.figures]


def _figure_text(figure: Figure, amount: float) -> str:
    sign, usd = (
        (wording.currency().sign, wording.currency().usd) if figure.unit.startswith("USD") else ("", 1)
    )
    return f"{sign}{amount / usd:,.0f}" if abs(amount / usd) >= 1e4 else f"{sign}{amount / usd:,.4g}"


_HELPERS: dict[str, Any] = {
    "findings": findings,
    "cash_titles": TITLES,
    "departure": verdict.departure,
    "fmt": fmt,
    "wording": wording,
    "headline": headline,
    "value_name": value_name,
    "clipped": clipped,
    "words": words,
    "basis_words": basis_words,
    "nearest_words": findings.nearest_words,
    "figure_text": _figure_text,
}
