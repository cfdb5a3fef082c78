"""The Pareto plot: the cloud, the fronts, the limits, and the listed designs with their ranges."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from explorer import findings
from explorer.analysis.answer import answer_of
from explorer.analysis.shortlist import RECOMMENDED, Row
from explorer.charts.axes import CONFIG, INK, LIMIT, OTHER, SOFT_INK, Axis, Spec, axis_for, clipped
from explorer.charts.points import MOST_LABELS, Points, ends, points_of
from explorer.runs.run import Run
from explorer.schema.columns import split_quantile
from explorer.scoring.limits import bounds_of, goals_of
from explorer.scoring.pareto import non_dominated
from explorer.space.space import Space
from explorer.verdict import sentence
from explorer.words import format as fmt

SHAPES = {"shipping": "circle", "announced": "triangle-up", "hypothetical": "diamond"}

_OF_A_FRONT = ("front", "today")
_LONGEST_BAR = 3
_LETTER_PX = 6.6
_LINE_PX = 18
_KEY_LETTERS = 150


class Frame(NamedTuple):
    """One panel's axes, and its size in pixels."""

    x: Axis
    y: Axis
    width: int
    height: int

    def pixel(self, row: Row) -> tuple[float, float]:
        x, y = row[self.x.column], row[self.y.column]
        return self.x.share(x) * self.width, (1 - self.y.share(y)) * self.height


def pareto_spec(
    run: Run, x: str | None = None, y: str | None = None, color: str | None = None, *, titled: bool = True
) -> Spec:
    """The chart. Titled, it stands alone: it has the question above it, and its reading and designs below."""
    points = points_of(run, x, y, color)
    size = (880, 500) if len(points.pairs) == 1 else (420, 420)
    frames = [Frame(_axis(run, points, x), _axis(run, points, y), *size) for x, y in points.pairs]
    panels = [_panel(run.space, points, frame, place) for place, frame in enumerate(frames) if points.drawn]
    rows: list[Spec] = [
        {"hconcat": panels[start : start + 2], "spacing": 28} for start in range(0, len(panels), 2)
    ]
    reading = " ".join(_reading(run, points, frames))
    if titled:
        note = textwrap.wrap(reading, _KEY_LETTERS + 10)
        rows += _key(run, points.listed[:MOST_LABELS])
        rows.append(_text_block([(line, 0, SOFT_INK, at) for at, line in enumerate(note)]))
        framing: Spec = {"title": _title(run)}
    else:  # for the page around it
        framing = {"usermeta": {"narrow": _narrow(run, points, frames), "reading": reading}}
    return {
        "$schema": "https://vega.github.io/schema/vega-lite/v6.json",
        "config": CONFIG,
        "padding": 20 if titled else 4,
        "datasets": {"designs": points.drawn},
        **framing,
        "vconcat": rows,
        "spacing": 16,
    }


def _narrow(run: Run, points: Points, frames: Sequence[Frame]) -> Spec:
    """The same for a phone, without its data. It does not pan, so that a finger can scroll the page."""
    small = [frame._replace(width=270, height=300) for frame in frames if points.drawn]
    legend = CONFIG["legend"] | {
        "orient": "bottom",
        "columns": 3,
        "labelLimit": 80,
        "layout": {"direction": "vertical"},
    }
    panels = [_panel(run.space, points, frame, place, zooms=False) for place, frame in enumerate(small)]
    return {"config": CONFIG | {"legend": legend}, "padding": 0, "vconcat": panels}


def _title(run: Run) -> Spec:
    space, found = run.space, answer_of(run)
    lines = [
        f"Objectives: {findings.goals(space)}." + f" Limits: {findings.limits(space)}." * bool(space.limits)
    ]
    lines += [sentence(space, row, run.draws) for row in found.short if RECOMMENDED in row["marks"]]
    lines += [] if run.finished else [findings.coverage(run)]
    lines += [] if found.short else [findings.why_nothing(run, found.misses)]
    return {
        "text": clipped(f"{clipped(space.name, 40)}: {space.workload.question()}", 115),
        "subtitle": [part for line in lines for part in textwrap.wrap(line, _KEY_LETTERS + 10)],
    }


def _axis(run: Run, points: Points, column: str) -> Axis:
    """Over the fronts and the listed designs' ranges, and what is near them of the cloud and the limits."""
    field = f"v{points.columns.index(column)}"
    needed = [point[field] for point in points.drawn if point["role"] in _OF_A_FRONT]
    for row in points.listed:  # a bar that is far longer than its value runs out of the frame
        reach = (
            sorted((row[column] / _LONGEST_BAR, row[column] * _LONGEST_BAR))
            if row[column]
            else (-math.inf, math.inf)
        )
        needed += [
            min(max(end, reach[0]), reach[1]) for end in (row[column], *ends(row, column)) if end is not None
        ]
    cloud = [point[field] for point in points.drawn]
    limits = [bound.value for bound in bounds_of(run.space.limits) if bound.column == column]
    if run.front.is_empty():
        needed += [*cloud, *limits]
    own, axis = [point[field] for point in points.drawn if point["best"]], axis_for(column, needed)
    # An accelerator that is far behind would squeeze the front into a corner.
    log_from = 18 if all(map(axis.holds, own)) else 5
    return axis_for(column, [*needed, *own], [*cloud, *limits], log_from=log_from)._replace(
        title=fmt.label(column, run.space.workload.qualifiers)
    )


def _reading(run: Run, points: Points, frames: Sequence[Frame]) -> Iterator[str]:
    others = [point for point in points.drawn if point["role"] == "other"]
    if not points.drawn:
        yield "No design has figures to draw."
    has_lines = _is_trade_off(run.space, frames[0])
    if not run.front.is_empty():
        line = ", joined by the grey steps" if has_lines and len(run.front) > 1 else ""
        yield f"Outlined points are the front{line}."
    if any(point["role"] == "today" for point in points.drawn):
        line = "; the dashed line follows it" if has_lines else ""
        yield f"Solid points with no outline are on the front only of what can be bought today{line}."
    if own := sum(point["role"] == "own" for point in points.drawn):
        yield "Small solid points are the best of an accelerator that others beat."
    if len(run.space.objectives) > 2 and not run.front.is_empty():
        yield "A front design that looks beaten here wins on another objective."
    if any(_is_dominated(run, row) and "p_on_front" in row for row in points.listed) and has_lines:
        yield "A short-listed design just behind the front is a plainer version of one on it."
    if any(_has_curves(run.space, points, frame) for frame in frames):
        yield "A coloured line joins the best of one accelerator."
    if points.listed:
        yield "Bars span P10 to P90."
    if len(others) > sum(_is_dominated(run, row) or not row["feasible"] for row in points.listed):
        some = f"{len(others):,} of the " if len(others) + own < points.others else "the "
        kind = "designs that break a limit" if run.front.is_empty() else "dominated designs"
        axes = {points.columns.index(axis.column): axis for frame in frames for axis in frame[:2]}
        beyond = sum(not all(axis.holds(point[f"v{at}"]) for at, axis in axes.items()) for point in others)
        yield f"Faint points are {some}{points.others - own:,} {'other ' * bool(own)}{kind}" + (
            f" ({beyond:,} beyond the frame)." if beyond else "."
        )
    workload = run.space.workload
    if workload.legend and {split_quantile(name)[0] for name in points.columns} & (
        {*workload.shown} - {workload.speed}
    ):
        yield workload.caveat


def _is_dominated(run: Run, row: Row) -> bool:
    return row["feasible"] and not row["only_today"] and row["design_id"] not in run.front["design_id"]


def _is_trade_off(space: Space, frame: Frame) -> bool:
    return {frame.x.column, frame.y.column} == set(space.objectives)


def _panel(space: Space, points: Points, frame: Frame, place: int, *, zooms: bool = True) -> Spec:
    at_x, at_y = (points.columns.index(axis.column) for axis in frame[:2])
    ticks, zoomed = 8 if frame.width > 500 else 5 if zooms else 4, f"zoom{place}" * zooms
    xy = {"x": frame.x.encoding(f"v{at_x}", ticks, zoomed), "y": frame.y.encoding(f"v{at_y}", zoom=zoomed)}
    hover = f"hover{place}"
    pointed_at = {"type": "point", "on": "pointerover", "fields": ["id"]}
    zoom = {"type": "interval", "zoom": "wheel![event.shiftKey]"}
    cloud, today, front = (_dots(points, role, xy) for role in ("other", "today", "front"))
    layers = [
        cloud | {"params": [{"name": zoomed, "select": zoom, "bind": "scales"}] * zooms},
        _dots(points, "own", xy),
        *_limit_lines(space, frame),
        *(_front_lines(space, points, frame, xy) if _is_trade_off(space, frame) else ()),
        *(_curves(space, points, frame, xy) if _has_curves(space, points, frame) else ()),
        *_bars(points, at_x, at_y, xy, hover),
        today,
        front | {"params": [{"name": hover, "select": pointed_at}]},
        *_labels(points, frame, xy),
        _dots(points, "listed", xy),
    ]
    return {"width": frame.width, "height": frame.height, "layer": layers}


def _dots(points: Points, role: str, xy: Spec) -> Spec:
    """The points of one role, or those that are "listed", which go on top."""
    faint = (36, 0.45) if points.others < 60 else (20, 0.3) if points.others < 1500 else (16, 0.24)
    marks: dict[str, Spec] = {
        "other": {"size": faint[0], "opacity": faint[1]},
        "own": {"size": 30, "opacity": 0.85},
        "today": {"size": 42, "opacity": 1, "stroke": "white", "strokeWidth": 0.8},
        "front": {"size": 48, "opacity": 1, "stroke": INK, "strokeWidth": 0.7},
        "listed": {"size": 130, "opacity": 1, "stroke": INK, "strokeWidth": 1.5},
    }
    kept: Spec = {"field": "role", "equal": role}
    if role == "listed":
        kept = {"field": "id", "oneOf": [row["design_id"][: findings.ID_LENGTH] for row in points.listed]}
        marks[role]["stroke"] = {"expr": f"datum.role == 'front' ? '{INK}' : 'white'"}
    present = [name for name in SHAPES if any(point["maturity"] == name for point in points.drawn)]
    key = {"title": "Maturity", "symbolOpacity": 1, "symbolFillColor": SOFT_INK, "symbolSize": 110}
    shape = {
        "field": "maturity",
        "type": "nominal",
        "scale": {"domain": present, "range": [SHAPES[name] for name in present]},
        "legend": key | {"symbolStrokeWidth": 0} if set(present) - {"shipping"} else None,
    }
    tips = {"id": "Design", "about": "Cluster", "maturity": "Maturity"}
    tips |= {f"t{at}": fmt.title(name) for at, name in enumerate(points.columns)}
    tooltip = [{"field": field, "type": "nominal", "title": title} for field, title in tips.items()]
    return {
        "data": {"name": "designs"},
        "transform": [{"filter": kept}],
        "mark": {"type": "point", "filled": True, "clip": True, "aria": role != "other", **marks[role]},
        "encoding": xy | {"color": points.color, "shape": shape, "tooltip": tooltip},
    }


def _bars(points: Points, at_x: int, at_y: int, xy: Spec, hover: str) -> Iterator[Spec]:
    """For the short list, the marked designs of today's, and the design under the pointer."""
    ids = [
        row["design_id"][: findings.ID_LENGTH]
        for row in points.listed
        if row["marks_today"] or not row["only_today"]
    ]
    kept = {"or": [{"field": "id", "oneOf": ids[:MOST_LABELS]}, {"param": hover, "empty": False}]}
    source = {"data": {"name": "designs"}, "transform": [{"filter": kept}]}
    mark = {"type": "rule", "opacity": 0.6, "strokeWidth": 1.8, "clip": True, "aria": False}
    for channel, at in (("x", at_x), ("y", at_y)):
        span = {channel: xy[channel] | {"field": f"lo{at}"}, f"{channel}2": {"field": f"hi{at}"}}
        yield source | {"mark": mark, "encoding": xy | span | {"color": points.color}}


def _front_lines(space: Space, points: Points, frame: Frame, xy: Spec) -> Iterator[Spec]:
    """Steps, since nothing between two designs can be bought."""
    step = "step-after" if space.objectives[frame.x.column] == "minimize" else "step-before"
    mark = {"type": "line", "interpolate": step, "color": OTHER, "strokeWidth": 1.2, "clip": True}
    lines = {"datum.role == 'front'": mark}
    if any(point["role"] == "today" for point in points.drawn):
        lines["(datum.role == 'front' || datum.role == 'today') && datum.maturity == 'shipping'"] = mark | {
            "strokeDash": [4, 3]
        }
    for kept, look in lines.items():
        yield {"data": {"name": "designs"}, "transform": [{"filter": kept}], "mark": look, "encoding": xy}


def _has_curves(space: Space, points: Points, frame: Frame) -> bool:
    """Where one machine trades the two objectives by its plan, each accelerator has a curve of its own."""
    by_part = points.color["legend"]["title"] == fmt.label("accelerator") and "accelerator" in space.axes
    return by_part and _is_trade_off(space, frame) and bool(goals_of(space).traded) and points.feasible


def _curves(space: Space, points: Points, frame: Frame, xy: Spec) -> Iterator[Spec]:
    fields = [xy[channel]["field"] for channel in "xy"]
    signs = [-1 if space.objectives[axis.column] == "maximize" else 1 for axis in frame[:2]]
    best = []
    for color in dict.fromkeys(point["color"] for point in points.drawn):
        own = [point for point in points.drawn if point["color"] == color]
        kept = non_dominated(np.array([[point[field] for field in fields] for point in own]) * signs)
        best += [{name: own[at][name] for name in (*fields, "color")} for at in np.flatnonzero(kept)]
    mark = {"type": "line", "strokeWidth": 2, "opacity": 0.8, "clip": True, "aria": False}
    yield {"data": {"values": best}, "mark": mark, "encoding": xy | {"color": points.color}}


def _limit_lines(space: Space, frame: Frame) -> Iterator[Spec]:
    for column, side, amount in bounds_of(space.limits):
        for channel, axis in (("x", frame.x), ("y", frame.y)):
            if split_quantile(column)[0] != split_quantile(axis.column)[0] or not axis.holds(amount):
                continue
            text = f"Limit: {findings.lower_title(column)} {'≤' if side == 'max' else '≥'} "
            data = {"values": [{"at": amount, "text": text + findings.limit_text(column, amount)}]}
            at = {channel: {"field": "at", "type": "quantitative"}}
            rule = {"type": "rule", "color": LIMIT, "strokeDash": [7, 4], "strokeWidth": 1.3, "clip": True}
            yield {"data": data, "mark": rule, "encoding": at}
            end = {"x": frame.width} if channel == "y" else {"y": 0, "angle": 270}
            label = {"type": "text", "color": LIMIT, "align": "right", "dy": -8, "clip": True, **end}
            yield {"data": data, "mark": label, "encoding": at | {"text": {"field": "text"}}}


def _labels(points: Points, frame: Frame, xy: Spec) -> Iterator[Spec]:
    """Each number goes where it is clearest of the front and of the labels before it, on a leader line."""
    x, y = xy["x"]["field"], xy["y"]["field"]
    solid = [{frame.x.column: p[x], frame.y.column: p[y]} for p in points.drawn if p["role"] in _OF_A_FRONT]
    taken = [(*frame.pixel(row), 6.0, 6.0) for row in [*solid[:: len(solid) // 200 + 1], *points.listed]]
    labels = []
    for row in sorted(points.listed[:MOST_LABELS], key=lambda row: not row["marks"]):
        words = ", ".join(mark for mark in row["marks"] if " " not in mark)
        text = f"{row['number']} {words}".strip()
        half = len(text) * _LETTER_PX / 2 + 2
        dx, dy = _clearest(frame, frame.pixel(row), half, taken)
        reach = {"ex": dx - max(-half, min(dx, half)), "ey": dy - max(-6, min(dy, 6))}
        labels.append(
            {x: row[frame.x.column], y: row[frame.y.column], "text": text, "dx": dx, "dy": dy, **reach}
        )
    data = {"values": labels}
    leader = {"type": "rule", "color": SOFT_INK, "strokeWidth": 0.8, "clip": True, "aria": False}
    leader_at = leader | {"x2Offset": {"expr": "datum.ex"}, "y2Offset": {"expr": "datum.ey"}}
    yield {"data": data, "mark": leader_at, "encoding": xy | {"x2": {"field": x}, "y2": {"field": y}}}
    mark = {"type": "text", "fontWeight": "bold", "clip": True}
    mark_at = mark | {name: {"expr": f"datum.{name}"} for name in ("dx", "dy")}
    for look in ({"stroke": "white", "strokeWidth": 3.5, "strokeJoin": "round", "aria": False}, {}):
        yield {"data": data, "mark": mark_at | look, "encoding": xy | {"text": {"field": "text"}}}


Box = tuple[float, float, float, float]  # the centre, then half the width and height


def _clearest(frame: Frame, at: tuple[float, float], half: float, taken: list[Box]) -> tuple[int, int]:
    """The offset of a label from its point. The label's box joins those taken."""

    def crowding(offset: tuple[float, float]) -> float:
        x, y = at[0] + offset[0], at[1] + offset[1]
        outside = not (half <= x <= frame.width - half and 7 <= y <= frame.height - 7)
        overlaps = (max(half + w - abs(x - u), 0) * max(7 + h - abs(y - v), 0) for u, v, w, h in taken)
        return 1e6 * outside + sum(map(math.sqrt, overlaps))

    # Corners, which the point's own bars leave free.
    ways = ((-1, 1), (1, -1), (-1, -1), (1, 1))
    gaps = ((11, 11), (20, 6), (6, 20), (24, 24), (40, 12), (12, 40))
    dx, dy = min(((u * (half + across), v * (6 + up)) for across, up in gaps for u, v in ways), key=crowding)
    taken.append((at[0] + dx, at[1] + dy, half + 3, 9.0))
    return round(dx), round(dy)


def _key(run: Run, listed: Sequence[Row]) -> list[Spec]:
    """The numbered designs, each in a line."""
    lines: list[tuple[int | str, str, str]] = []
    for before, row in pairwise([{}, *listed]):
        if row["only_today"] and not before.get("only_today"):
            lines.append(("", "", "Also on the short list of what can be bought today:"))
        figures = ", ".join(
            fmt.value(name, row[name], with_unit=True) for name in list(run.space.objectives)[:4]
        )
        flaws = ["dominated"] * (_is_dominated(run, row) and "p_on_front" not in row) + ["infeasible"] * (
            not row["feasible"]
        )
        tags = ", ".join(findings.tags(row) + flaws)
        text = f"{figures}:  " + (f"[{tags}] " if tags else "") + row["description"]
        lines.append((row["number"], row["design_id"][: findings.ID_LENGTH], clipped(text, _KEY_LETTERS)))
    cells = [
        (str(text), left, shade, place)
        for place, line in enumerate(lines)
        for text, left, shade in zip(
            line, (0, 24, 90), (INK, SOFT_INK, INK if line[0] else SOFT_INK), strict=True
        )
    ]
    return [_text_block(cells)] if cells else []


def _text_block(cells: Sequence[tuple[str, int, str, int]]) -> Spec:
    """Text by its left edge, colour and line."""
    values = [{"text": text, "x": x, "shade": shade, "y": line * _LINE_PX} for text, x, shade, line in cells]
    as_given = {"type": "quantitative", "scale": None, "axis": None}
    return {
        "data": {"values": values},
        "width": 880,
        "height": _LINE_PX * max((line for *_, line in cells), default=0) + 12,
        "mark": {"type": "text", "align": "left", "baseline": "top", "color": {"expr": "datum.shade"}},
        "encoding": {
            "x": {"field": "x", **as_given},
            "y": {"field": "y", **as_given},
            "text": {"field": "text"},
        },
    }
