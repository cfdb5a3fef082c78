"""The worth of each knob, as the report shows it: a few sentences, and the best front with each value."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from explorer.analysis.subject import cost_sign
from explorer.analysis.worth import KnobWorth, Point, ValueWorth, Worth
from explorer.charts.axes import CONFIG, PALETTE, Spec, axis_for, clipped
from explorer.charts.pareto import SHAPES
from explorer.charts.points import rounded, shown
from explorer.scoring.pareto import non_dominated
from explorer.space.space import Space
from explorer.words import format as fmt

VISIBLE = 0.02  # fronts that are closer than this share would be drawn on top of each other
MOST_VALUES = 12
MOST_CHARTS = 8


class Value(NamedTuple):
    name: str
    color: str | None
    on_front: int
    is_baseline: bool
    gaps: list[float | None]  # on each objective; empty where no design with this value is feasible
    unsold: str  # the maturity of its designs, where none of them ships


class Card(NamedTuple):
    knob: str
    title: str
    summary: str
    baseline: str
    slight: bool
    equal: bool  # the gaps are each at no loss on the other objectives; else they come together
    values: list[Value]
    left_out: int
    chart: Spec | None


def knob_cards(space: Space, worth: Worth) -> list[Card]:
    """The knob that matters most first. The size has no card: it is a place on the front."""
    knobs = [one for one in worth["knobs"] if one["knob"] != "gpus"]
    knobs.sort(key=lambda one: -_stake(one))
    # Such as the size of a pool that hardly any good design has.
    moot = [one for one in knobs if 2 * one["no_effect"] > worth["front_designs"]]
    live = [one for one in knobs if one not in moot]
    cards = [_card(space, one, charted=place < MOST_CHARTS) for place, one in enumerate(live)]
    return cards + [_card(space, one, charted=False) for one in moot]


def _gap(value: ValueWorth) -> float:
    """What a value gives up at the least, against the baseline."""
    losses = [abs(gap) for gap in value["change"].values() if gap is not None]
    return min(losses, default=1.0)


def _stake(knob: KnobWorth) -> float:
    return max((_gap(value) for value in knob["values"] if value["front"]), default=0.0)


def _card(space: Space, knob: KnobWorth, *, charted: bool) -> Card:
    values = knob["values"]
    if len(values) > MOST_VALUES:
        values = sorted(values, key=_gap)[:MOST_VALUES]
    charted &= len(space.objectives) > 1 and len(values) <= len(PALETTE) and _stake(knob) >= VISIBLE
    rows = [
        Value(
            name=shown(knob["knob"], value["value"]),
            color=PALETTE[place] if charted else None,
            on_front=value["on_front"],
            is_baseline=bool(value["change"]) and value["value"] == knob["baseline"],
            gaps=[*value["change"].values()],
            unsold=_unsold(value),
        )
        for place, value in enumerate(values)
    ]
    chart = (
        _chart(space, {row.name: value for row, value in zip(rows, values, strict=True)}) if charted else None
    )
    summary, left_out = clipped(knob["summary"], 400), len(knob["values"]) - len(values)
    design = knob["baseline_design"]
    baseline = clipped(design, 120) if design else shown(knob["knob"], knob["baseline"])
    return Card(
        knob["knob"],
        fmt.label(knob["knob"]),
        summary,
        baseline,
        knob["slight"],
        not design,
        rows,
        left_out,
        chart,
    )


def _unsold(value: ValueWorth) -> str:
    maturities = sorted({point["maturity"] for point in value["front"]})
    return maturities[0] if maturities and "shipping" not in maturities else ""


def _brief(description: str) -> str:
    """Shorter where a user's names would swell the page as they are escaped."""
    return clipped(description, 140 if len(htmlsafe_json_dumps(description)) < 200 else 20)


def _flattened(space: Space, front: Sequence[Point], pair: tuple[str, str]) -> list[Point]:
    """The part of a front that is still one on these two objectives alone."""
    costs = np.array([[cost_sign(space, name) * point["values"][name] for name in pair] for point in front])
    return list(compress(front, non_dominated(costs.reshape(-1, 2))))


def _chart(space: Space, values: dict[str, ValueWorth]) -> Spec:
    x, y = list(space.objectives)[:2]
    points = [
        {"value": name, "about": _brief(point["description"]), "maturity": point["maturity"]}
        | {axis: rounded(point["values"][column]) for axis, column in (("x", x), ("y", y))}
        | {f"t{axis}": fmt.value(column, point["values"][column]) for axis, column in (("x", x), ("y", y))}
        for name, value in values.items()
        for point in _flattened(space, value["front"], (x, y))
    ]
    scale = {"domain": list(values), "range": list(PALETTE[: len(values)])}
    shapes = {"domain": list(SHAPES), "range": list(SHAPES.values())}
    tips = {"about": "Cluster", "maturity": "Maturity", "tx": fmt.label(x), "ty": fmt.label(y)}
    dots = {
        "mark": {"type": "point", "filled": True, "size": 32, "opacity": 0.9},
        "encoding": {
            "shape": {"field": "maturity", "type": "nominal", "scale": shapes, "legend": None},
            "tooltip": [{"field": field, "type": "nominal", "title": title} for field, title in tips.items()],
        },
    }
    return {
        "config": CONFIG,
        "width": 400,
        "height": 220,
        "data": {"values": points},
        "encoding": {
            "x": axis_for(x, [float(point["x"] or 0) for point in points], log_from=6).encoding("x", 5),
            "y": axis_for(y, [float(point["y"] or 0) for point in points], log_from=6).encoding("y", 5),
            "color": {"field": "value", "type": "nominal", "scale": scale, "legend": None},
        },
        "layer": [{"mark": {"type": "line", "strokeWidth": 1.5, "opacity": 0.7}}, dots],
    }
