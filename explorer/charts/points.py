"""What a Pareto plot shows, worked out before it is drawn."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import polars as pl
from jinja2.utils import htmlsafe_json_dumps

from explorer import findings
from explorer.analysis.answer import Answer, answer_of
from explorer.analysis.shortlist import Row, extremes
from explorer.analysis.subsets import best_first, costs, outline, whole_rows
from explorer.charts.axes import OTHER, PALETTE, Spec, clipped
from explorer.errors import InputError, suggest
from explorer.runs.run import Run
from explorer.schema.columns import split_quantile
from explorer.scoring.pareto import non_dominated
from explorer.space.space import Space
from explorer.words import format as fmt
from explorer.words.describe import describe, value_name
from explorer.workloads.kinds import KNOBS

MOST_DOMINATED = 3_000
MOST_ON_FRONT = 1_500
MOST_BYTES = 1_400_000  # of hover text and figures, which a page holds
MOST_PANELS = 4
MOST_LABELS = 24

Point = dict[str, Any]


class Points(NamedTuple):
    """Each point has a `role` ("front", "today", its accelerator's "own" front, or "other"), `color`,
    `maturity` and the plotted columns. `best` marks the middle of an own front, which the frame must hold.
    """

    pairs: list[tuple[str, str]]  # the x and y of each panel
    columns: list[str]
    drawn: list[Point]
    listed: list[Row]  # the designs that get a number
    others: int  # how many designs the "other" points stand for
    color: Spec
    feasible: bool  # false where the points are the designs that break a limit


def numbered(found: Answer) -> list[Row]:
    """Each design that a table names, once, with the number that it has in every table and picture."""
    today = {row["design_id"]: row["marks"] for row in found.today or []}
    rows: dict[str, Row] = {}
    for row in found.rows:
        if (design := row.get("design_id")) and design not in rows:
            only_today = design in today and len(rows) >= len(found.short)
            marks = [] if only_today else row.get("marks", [])
            rows[design] = row | {
                "number": len(rows) + 1,
                "only_today": only_today,
                "marks": marks,
                "marks_today": [mark for mark in today.get(design, ()) if mark not in marks],
            }
    return list(rows.values())


def _checked(run: Run, flag: str, name: str, *, numeric: bool) -> str:
    schema, column = run.designs.collect_schema(), name.strip().lower()
    usable = [known for known, kind in schema.items() if kind.is_numeric() or not numeric]
    if column not in schema:
        raise InputError(f"--{flag} {name!r} is no result column; {suggest(name, usable)}")
    if column not in usable:
        raise InputError(
            f"--{flag} {column} is not a number; choose a numeric column, or use --color {column}"
        )
    filled = run.designs.select(pl.col(column, "capex_usd").is_not_null().any().name.prefix("_")).collect()
    if filled["_capex_usd"][0] and not filled[f"_{column}"][0]:
        raise InputError(f"--{flag} {column} is empty for every design of {run.path}; choose another column")
    return column


def panel_pairs(space: Space, x: str | None, y: str | None) -> list[tuple[str, str]]:
    """The first objective against each other one. A lone objective is shown against money, or else speed."""
    usual = list(dict.fromkeys([*space.objectives, "capex_usd", extremes(space)["fastest"].column]))
    if x is None and y is None:
        return [(usual[0], other) for other in usual[1 : min(max(len(space.objectives), 2), MOST_PANELS + 1)]]
    x = x or next(name for name in usual if name != y)
    return [(x, y or next(name for name in usual if name != x))]


@lru_cache(maxsize=1)  # the picture and the report show the same
def points_of(run: Run, x: str | None, y: str | None, color: str | None) -> Points:
    """With nothing feasible, the other points are the designs that break a limit."""
    space = run.space
    x, y = (name and _checked(run, flag, name, numeric=True) for flag, name in (("x", x), ("y", y)))
    pairs = panel_pairs(space, x or None, y or None)
    by = _checked(run, "color", color, numeric=False) if color else _usual_color(space)
    columns = list(dict.fromkeys([*(name for pair in pairs for name in pair), *space.objectives]))
    plotted = pl.all_horizontal(pl.col(name).cast(float).is_finite() for pair in pairs for name in pair)
    listed = [row for row in numbered(answer_of(run)) if all(row[name] is not None for name in columns)]
    own = _own_fronts(run, plotted)
    roles = {one: "own" for front in own for one in _thinned(front, MOST_ON_FRONT // len(own))}
    roles |= dict.fromkeys(_thinned(run.front_today), "today") | dict.fromkeys(_thinned(run.front), "front")
    roles |= {one: _role(run, one, roles.get(one)) for one in (row["design_id"] for row in listed)}
    best = {front["design_id"][len(front) // 2] for front in own}
    on_a_front = pl.col("design_id").is_in(pl.concat([run.front, run.front_today])["design_id"].implode())
    others = run.designs.filter(plotted, ~on_a_front, pl.col("feasible") | run.front.is_empty())
    ids = others.select("design_id").collect()["design_id"]
    named = sum(role == "other" for role in roles.values())
    sample = ids.bottom_k(max(MOST_DOMINATED - named, 0))  # an id is a hash, so the least are a fair sample
    rows = whole_rows(run, [*roles, *sample]).filter(plotted)
    colors, encoding = _colors(run, by, rows)
    drawn = [
        _point(row, space, columns, roles.get(row["design_id"]))
        | {"color": shade, "best": int(row["design_id"] in best)}
        for row, shade in zip(rows.to_dicts(), colors, strict=True)
    ]
    return Points(
        pairs, columns, _within_size(drawn, listed), listed, len(ids), encoding, not run.front.is_empty()
    )


def _usual_color(space: Space) -> str:
    """The accelerator, or where there is just one, the first choice that is a name."""
    named = [knob for knob in ("option", *KNOBS) if knob in space.axes and not space.ordered(knob)]
    return "accelerator" if "accelerator" in space.axes or not named else named[0]


def _own_fronts(run: Run, plotted: pl.Expr) -> list[pl.DataFrame]:
    """Of each accelerator, where there are several."""
    objectives = run.space.objectives
    found = best_first(outline(run, plotted & pl.col("feasible"), "accelerator").drop_nulls(), objectives)
    groups = found.partition_by("accelerator", maintain_order=True)
    return [one.filter(non_dominated(costs(one, objectives))) for one in groups if len(groups) > 1]


def _role(run: Run, design_id: str, known: str | None) -> str:
    if design_id in run.front["design_id"]:
        return "front"
    return "today" if design_id in run.front_today["design_id"] else known or "other"


def _thinned(front: pl.DataFrame, most: int = MOST_ON_FRONT) -> list[str]:
    ids = front["design_id"]
    return [*ids.gather_every(len(ids) // most + 1), *ids[-1:], *ids[len(ids) // 2 :][:1]]


def _point(row: Row, space: Space, columns: Sequence[str], role: str | None) -> Point:
    """One with no role is of the cloud, and carries no range."""
    point = {
        "id": row["design_id"][: findings.ID_LENGTH],
        "about": clipped(describe(row, space), 200),
        "role": role or "other",
        "maturity": row["maturity"],
    }
    for place, name in enumerate(columns):
        spread = fmt.interval(name, row)
        text = fmt.value(name, row[name], with_unit=True) + (f" ({spread})" if spread else "")
        point |= {f"v{place}": rounded(row[name]), f"t{place}": text}
        if role:
            point |= dict(zip((f"lo{place}", f"hi{place}"), ends(row, name), strict=True))
    return point


def rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.6g}")


def ends(row: Row, column: str) -> list[float | None]:
    """The P10 and P90, or the value itself where a column has none."""
    plain = split_quantile(column)[0]
    return [rounded(row.get(plain + suffix, row[column])) for suffix in ("_p10", "_p90")]


def _within_size(points: list[Point], listed: Sequence[Row]) -> list[Point]:
    """Fewer points where long names or many objectives would make a page too large."""
    named = {row["design_id"][: findings.ID_LENGTH] for row in listed[:MOST_LABELS]}
    step = len(htmlsafe_json_dumps(points)) // MOST_BYTES + 1
    return [
        point
        for place, point in enumerate(points)
        if place % step == 0 or point["id"] in named or point["best"]
    ]


def _colors(run: Run, by: str, rows: pl.DataFrame) -> tuple[list[Any], Spec]:
    """Each row's colour value, and how they are shown: in order of the file, or else on a ramp."""
    values = rows[by]
    if values.dtype.is_numeric() and values.n_unique() > len(PALETTE):
        digits = "~%" if fmt.is_share(by) else "~s" if values.abs().gt(1e5).any() else ",~r"
        legend = {"title": fmt.label(by), "format": digits}
        ramp = {"type": "quantitative", "scale": {"scheme": "viridis"}, "legend": legend}
        return [rounded(value) for value in values], {"field": "color", **ramp}
    # A value keeps its place in the file even where it has no point, so that all charts colour it alike.
    present = values.unique(maintain_order=True).to_list()
    order = list(dict.fromkeys([*run.space.axes.get(by, ()), *values.unique().sort(nulls_last=True)]))
    if len(order) > len(PALETTE):
        best = list(dict.fromkeys([*run.front[by], *present]))
        kept = best if len(best) <= len(PALETTE) else best[: len(PALETTE) - 1]
        order = [value for value in order if value in kept]
    names = {value: shown(by, value) for value in order if value in present}
    shades = {names[value]: shade for value, shade in zip(order, PALETTE, strict=False) if value in names}
    colors = [names.get(value, "others") for value in values]
    shades |= {"others": OTHER} if "others" in colors else {}
    scale = {"domain": list(shades), "range": list(shades.values())}
    key = {"title": fmt.label(by), "symbolOpacity": 1, "symbolStrokeWidth": 0, "symbolSize": 110}
    return colors, {"field": "color", "type": "nominal", "scale": scale, "legend": key}


def shown(column: str, value: Any) -> str:
    """One value of a column, for a legend."""
    if value is None:
        return "none"
    return clipped(value_name(column, value) if column in KNOBS else fmt.value(column, value), 60)
