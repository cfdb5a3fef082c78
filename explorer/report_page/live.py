"""What the report's script is given: designs, their coefficients, their draws, their bills and breakdowns."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from explorer import findings
from explorer.analysis.advice.picks import picks_of
from explorer.analysis.advice.rule import MATURITIES, Rule, is_money
from explorer.analysis.bill import bill_lines
from explorer.analysis.breakdowns import Breakdown, breakdown, breakdowns
from explorer.analysis.current import has_changed, rescored
from explorer.analysis.repricing import Price, coefficients, price_of
from explorer.analysis.subject import Row, drawn_values, money_column, runs
from explorer.charts.axes import CONFIG, INK, OTHER, PALETTE, Axis, Spec, clipped
from explorer.charts.points import panel_pairs, rounded
from explorer.cluster.records import per_design
from explorer.report_page.candidates import POWER, candidates, fixed_bounds, is_movable
from explorer.runs.run import Run
from explorer.schema.columns import split_quantile
from explorer.scoring.limits import bounds_of, within_limits
from explorer.scoring.mix.scorer import MixScorer
from explorer.scoring.score import Scorer, Solved, Trace
from explorer.space.space import Space
from explorer.verdict import vendor_name
from explorer.wording import currency
from explorer.words import format as fmt
from explorer.words.describe import describe, value_name
from explorer.words.prices import basis_words

MOST_BYTES = 1_500_000
MOST_DRAWS = 256
DRAW_STEP = 1 / 200  # of the logarithm of a draw over the nominal value, which is then one byte

Json = dict[str, Any]


class _Texts(dict[str, int]):
    """Each is sent once, and named by its place."""

    def __missing__(self, text: str) -> int:
        return self.setdefault(text, len(self))


def _shown_columns(space: Space) -> list[str]:
    costs = [name for name in ("run_cost_usd", "usd_per_million_tokens") if name in space.workload.columns]
    names = [*space.objectives, money_column(space), "capex_usd", *findings.further_columns(space), *costs]
    limited = (one.column for one in bounds_of(space.limits) if one.column != "p_within_limits")
    return list(dict.fromkeys([*names, "tco_usd", "rent_tco_usd", "usd_per_gpu_hour", POWER, *limited]))


def _job_parts(scorer: Scorer, solved: Solved, row: Row) -> Iterator[Breakdown]:
    jobs = [("", scorer, solved, row)]
    if isinstance(scorer, MixScorer):
        held = {one.name: row[one.column("mean_gpus")] for one in scorer.mix.members}
        yield breakdown("Mean GPUs at work", "GPUs", held)
        planned = (one for one, _ in scorer.mix.planned)
        jobs = [
            (f"{one.name}: ", scorer.jobs[one.name].scorer, solved.parts[one.name], one.row(row))
            for one in planned
        ]
    for lead, own, part, its in jobs:
        allocation = part.clusters.under(own.nominal)[1]
        for _, title, unit, parts in own.job.breakdowns(own.nominal, part.designs, allocation, its):
            yield breakdown(lead + title, unit, parts)


def _details(scorer: Scorer, solved: Solved, row: Row, texts: _Texts) -> Json:
    """Of one design, at the run's prices."""
    plant, allocation = solved.clusters.under(scorer.nominal)
    shared = breakdowns([], row, Trace(plant, allocation, plant.columns))
    return {
        "bill": [
            [texts[clipped(one["item"], 300)], one["quantity"], one["unit_usd"], texts[basis_words(one)]]
            for one in bill_lines(scorer.space.catalog, scorer.space.quoted(row), plant)
        ],
        "parts": [
            [
                texts[whole["title"]],
                whole["unit"],
                [[texts[one["name"]], rounded(one["value"])] for one in whole["parts"]],
            ]
            for whole in (*_job_parts(scorer, solved, row), shared["capital"], shared["power"])
        ],
    }


def _draws(run: Run, solved: Solved, nominal: dict[str, Any], movable: Sequence[str]) -> Iterator[Json]:
    """For each design: which draws meet the other limits, and each movable column over its nominal value."""
    fixed = {one.column: run.space.limits[one.column] for one in fixed_bounds(run.space)}
    count, columns = min(run.draws, MOST_DRAWS), [*movable, *(split_quantile(name)[0] for name in fixed)]
    for start in range(0, len(solved.designs), 64):
        some = solved.take(places := slice(start, start + 64))
        drawn = drawn_values(run.scorer, some, run.scorer.drawn(count, run.seed), columns, count)
        met = within_limits(fixed, drawn) & np.isfinite(drawn[movable[0]])
        steps = {
            name: np.log(drawn[name].clip(1e-30) / nominal[name][places, None].clip(1e-30)) / DRAW_STEP
            for name in movable
        }
        for at, kept in enumerate(met):
            data = {
                name: np.rint(one[at, kept]).clip(-127, 127).astype(np.int8) for name, one in steps.items()
            }
            yield {name: base64.b64encode(one.tobytes()).decode() for name, one in data.items()}


def _price(space: Space, price: Price) -> Json:
    label = f"Quote: {clipped(price.name, 60)}"
    if not price.quoted:
        gpus = space.catalog.entry("accelerator", price.name)["system_gpus"]
        label = f"A system of {gpus:,} {clipped(value_name('accelerator', price.name), 60)}"
    return {"label": label, "quoted": price.quoted, "usd": price.usd, "nodes": price.nodes_usd}


def _chart(space: Space, columns: Sequence[str], rows: Sequence[Row]) -> Spec:
    """Its script fills in the points, with money in the currency that is shown."""
    pair = panel_pairs(space, None, None)[0]
    encoding: Spec = {}
    for channel, column in zip("xy", pair, strict=True):
        values = [row[column] or 0 for row in rows]
        axis = Axis(column, min(values), max(values), min(values) > 0 and max(values) > 8 * min(values))
        encoding[channel] = axis._replace(title=fmt.label(column, space.workload.qualifiers)).free_encoding(
            channel
        )
    order = list(dict.fromkeys([*space.axes.get("accelerator", ()), *(row["accelerator"] for row in rows)]))
    names = [clipped(value_name("accelerator", one), 60) for one in order]
    scale = {"domain": names, "range": [*PALETTE, *[OTHER] * len(names)][: len(names)]}
    legend = {"title": None, "orient": "top", "columns": 5, "symbolOpacity": 1, "symbolStrokeWidth": 0}
    encoding["color"] = {"field": "part", "type": "nominal", "scale": scale, "legend": legend}
    encoding["tooltip"] = {"field": "tip"}
    looks = {
        "size": "datum.chosen ? 240 : datum.front ? 70 : 36",
        "opacity": "datum.front || datum.chosen ? 1 : 0.45",
    }
    looks["strokeWidth"] = "datum.chosen ? 2.5 : datum.front ? 0.8 : 0"
    mark = {"type": "point", "filled": True, "stroke": INK} | {
        name: {"expr": one} for name, one in looks.items()
    }
    return {
        "config": CONFIG,
        "usermeta": {"columns": [columns.index(name) for name in pair]},
        "data": {"name": "points"},
        "height": 340,
        "autosize": {"type": "fit-x", "contains": "padding", "resize": True},
        "mark": mark,
        "encoding": encoding,
    }


def _column(space: Space, name: str) -> Json:
    sense = {"minimize": 1, "maximize": -1}.get(space.objectives.get(name, ""), 0)
    return {
        "name": name,
        "title": fmt.title(name, space.workload.qualifiers),
        "money": is_money(name),
        "sense": sense,
    }


def live_data(run: Run, listed: Sequence[Row]) -> Json | None:
    """None where no design could be made feasible by prices, a budget or power."""
    space, scorer, texts = run.space, run.scorer, _Texts()
    rows, in_all = candidates(run, listed)
    if changed := bool(rows) and has_changed(run, rows[:1]):
        rows = [row for row in rescored(run, rows) if runs(row)]
    if not rows:
        return None
    columns, solved = [*_shown_columns(space), *panel_pairs(space, None, None)[0]], scorer.stored(rows)
    columns, traced = list(dict.fromkeys(columns)), scorer.trace(solved, scorer.nominal).columns
    plain = {name: split_quantile(name)[0] for name in columns}
    nominal = {name: per_design(traced[name], len(rows)) for name in plain.values() if name in traced}
    # A run from before some column was declared has none of it.
    rows = [
        {**row, **{k: float(v[at]) for k, v in nominal.items() if row.get(k) is None}}
        for at, row in enumerate(rows)
    ]
    moving = [name for name in nominal if is_money(name) or name == "breakeven_utilization"]
    terms, inexact = coefficients(scorer, rows, moving)
    bounds = [one for one in bounds_of(space.limits) if is_movable(one)]
    movable = list(dict.fromkeys([money_column(space), POWER, *(plain[one.column] for one in bounds)]))
    paid = [price_of(scorer, row) for row in rows]
    prices = list(dict.fromkeys(paid))
    numbers = {row["design_id"]: row["number"] for row in listed}
    designs, size = [], 0
    for at, (row, draws) in enumerate(zip(rows, _draws(run, solved, nominal, movable), strict=True)):
        known = len(texts)
        one = {
            "id": row["design_id"],
            "number": numbers.get(row["design_id"]),
            "about": clipped(describe(row, space), 240),
            "part": clipped(value_name("accelerator", row["accelerator"]), 60),
            "vendor": clipped(vendor_name(row["vendor"]), 40),
            "maturity": MATURITIES.index(row["maturity"]),
            "departures": len((row["departures"] or "").split(",")) * bool(row["departures"]),
            "price": prices.index(paid[at]),
            "odds": row["p_within_limits"],
            "values": [row[name] for name in columns],
            "texts": [
                None if is_money(name) else fmt.value(name, row[name], with_unit=True) for name in columns
            ],
            "terms": {
                name: [[float(f"{x:.8g}") for x in node] for node in one[at]] for name, one in terms.items()
            },
            "draws": draws,
            **_details(scorer, solved.take(slice(at, at + 1)), row, texts),
        }
        if (size := size + len(htmlsafe_json_dumps([one, list(texts)[known:]]))) > MOST_BYTES:
            break
        designs.append(one)
    picks, site = picks_of(run), space.catalog.entry("assumptions", "default")
    usual = Rule("goal", [float(not at) for at in range(len(space.objectives))])
    return {
        "designs": designs,
        "in_all": in_all,
        "changed": changed,
        "texts": list(texts),
        "columns": [_column(space, name) | {"plain": plain[name]} for name in columns],
        "prices": [_price(space, one) for one in prices],
        "inexact": [findings.lower_title(name) for name in inexact],
        "power_usd": site["electricity_usd_per_kwh"],
        "use": site["utilization"],
        "use_is_given": not isinstance(scorer, MixScorer),
        "budget": money_column(space),
        "has_limits": bool(space.limits),
        "limits": [one._asdict() for one in bounds],
        "least_odds": max(
            (one.value for one in bounds_of(space.limits) if one[:2] == ("p_within_limits", "min")), default=0
        ),
        "draws": {"count": min(run.draws, MOST_DRAWS), "step": DRAW_STEP},
        "rule": (Rule(picks["rule"], picks["weights"]) if picks else usual)._asdict(),
        "recommended": picks and picks["kinds"][0],
        "advice": {"margin": space.advice.margin, "confidence": space.advice.confidence},
        "currency": {"sign": currency().sign, "usd": currency().usd},
        "chart": _chart(space, columns, rows),
    }
