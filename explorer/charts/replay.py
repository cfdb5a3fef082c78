"""A replay over time: the load above, and the latencies that it brings below."""

import textwrap
from collections.abc import Mapping

from explorer.analysis.replay import Replay
from explorer.charts.axes import CONFIG, LIMIT, SOFT_INK, Spec, clipped
from explorer.findings import ID_LENGTH

_WIDTH, _HEIGHT = 720, 125
_COLOURS = {"p99": "#0b5cad", "median": "#8db8e0"}
_TIME_UNITS = ((4 * 3600, 3600, "hours"), (600, 60, "minutes"), (0, 1, "seconds"))
_LOG_FROM = 30


def _rules(marks: Mapping[str, tuple[float, str]], scale: Spec) -> list[Spec]:
    """Level lines, each named at the right edge. Of two, the upper name stands above its line."""
    layers: list[Spec] = []
    for rank, (name, (value, colour)) in enumerate(sorted(marks.items(), key=lambda one: -one[1][0])):
        own = {
            "data": {"values": [{"y": value}]},
            "encoding": {"y": {"field": "y", "type": "quantitative", "scale": scale}},
        }
        baseline = "middle" if len(marks) == 1 else "top" if rank else "bottom"
        text = {"type": "text", "text": name, "x": _WIDTH + 6, "align": "left", "baseline": baseline}
        layers += [
            own | {"mark": {"type": "rule", "color": colour, "strokeDash": [5, 4]}},
            own | {"mark": text | {"color": colour}},
        ]
    return layers


def _panel(
    result: Replay,
    title: str,
    series: Mapping[str, str],
    marks: Mapping[str, tuple[float, str]],
    *,
    last: bool = False,
) -> Spec:
    unit_s, unit = next(one[1:] for one in _TIME_UNITS if result["duration_s"] >= one[0])
    points = [
        {"x": moment["time_s"] / unit_s, "y": dict(moment)[column], "series": name}
        for moment in result["timeline"]
        for name, column in series.items()
    ]
    values = [point["y"] for point in points if point["y"]] + [value for value, _ in marks.values()]
    log = len(series) > 1 and bool(values) and max(values) > _LOG_FROM * min(values)  # type: ignore[type-var, operator]
    scale = {"type": "log", "nice": False, "padding": 6} if log else {"zero": True}
    x = {"field": "x", "type": "quantitative", "title": f"Time ({unit})" if last else None}
    x |= {"scale": {"domain": [0, result["duration_s"] / unit_s], "nice": False}, "axis": {"tickCount": 10}}  # type: ignore[dict-item]
    axis: Spec = {"format": ",.4~r", "minExtent": 48}
    axis |= (
        {"values": [step * 10**power for power in range(9) for step in (1, 3)]} if log else {"tickCount": 4}
    )
    encoding: Spec = {
        "x": x,
        "y": {"field": "y", "type": "quantitative", "title": title, "scale": scale, "axis": axis},
    }
    if len(series) > 1:
        colours = {"domain": list(_COLOURS), "range": list(_COLOURS.values())}
        encoding["color"] = {
            "field": "series",
            "scale": colours,
            "legend": {"title": None, "orient": "bottom"},
        }
    line = {
        "data": {"values": points},
        "mark": {
            "type": "line",
            "color": SOFT_INK,
            "strokeWidth": 1.6,
            "point": {"size": 7, "color": SOFT_INK},
        },
    }
    return {
        "width": _WIDTH,
        "height": _HEIGHT,
        "layer": [line | {"encoding": encoding}, *_rules(marks, scale)],
    }


def _latency(result: Replay, name: str) -> Spec:
    worst = f"{name}_p99_ms"
    marks = {"Closed form, p99": (result["closed_form"][worst], _COLOURS["p99"])}
    if limits := [one["limit"] for one in result["limits"] if one["column"] == worst]:
        marks["Limit, p99"] = limits[-1], LIMIT
    series = {"p99": worst, "median": f"{name}_p50_ms"}
    return _panel(result, f"{name.upper()} (ms)", series, marks, last=name == "tpot")


def replay_spec(result: Replay) -> Spec:
    capacity = {"Capacity": (result["capacity_requests_per_s"], LIMIT)}
    said = f"{result['traffic']}. Each point is of the requests that came in its stretch of time."
    return {
        "$schema": "https://vega.github.io/schema/vega-lite/v6.json",
        "title": {
            "text": clipped(f"Replay of {result['design_id'][:ID_LENGTH]}: {result['description']}", 90),
            "subtitle": textwrap.wrap(clipped(said, 400), 140),
        },
        "vconcat": [
            _panel(result, "Requests a second", {"": "requests_per_s"}, capacity),
            _panel(result, "In flight", {"": "in_flight"}, {}),
            _latency(result, "ttft"),
            _latency(result, "tpot"),
        ],
        "padding": 16,
        "config": CONFIG,
    }
