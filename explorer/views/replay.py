"""A replay as plain text."""

from pathlib import Path

from explorer.analysis.replay import Replay
from explorer.findings import lower_title
from explorer.views.explain import introduction
from explorer.wording import listed, number, percent
from explorer.words import format as fmt
from explorer.words.prose import page, table, wrapped

_ORDER = ("ttft_ms", "ttft_p50_ms", "ttft_p99_ms", "tpot_ms", "tpot_p50_ms", "tpot_p99_ms")


def _duration(time_s: float) -> str:
    unit_s, unit = (3600, "hours") if time_s >= 7200 else (60, "minutes") if time_s >= 120 else (1, "s")
    return f"{number(time_s / unit_s)} {unit}"


def _verdict(result: Replay) -> str:
    broken = list(dict.fromkeys(lower_title(one["column"]) for one in result["limits"] if not one["met"]))
    if broken:
        return f"In the replay it breaks the limit on {listed(broken)}."
    if result["load"] >= 1:  # a short stream may end before the queue has grown
        return ""
    return "In the replay it keeps every limit on latency." * any(
        one["column"] != "load" for one in result["limits"]
    )


def replay_text(result: Replay, picture: Path | None) -> str:
    limits = {one["column"]: one["limit"] for one in result["limits"] if one["side"] == "max"}
    rows = [["Busiest hour", "Replay", "Closed form", "Limit" * bool(limits.keys() & set(_ORDER))]]
    for name in _ORDER:
        values = (
            dict(result)[name],
            result["closed_form"][name],
            *([limits[name]] if name in limits else []),
        )
        rows.append([fmt.title(name), *(fmt.value(name, one, with_unit=True) for one in values), ""][:4])
    cached = f" {percent(result['cached_share'])} of the input tokens were cached." * bool(
        result["cached_share"]
    )
    stream = (
        f"{result['requests']:,} requests in {_duration(result['duration_s'])}, at a peak load of "
        f"{percent(result['load'])}. A mean of {number(result['mean_in_flight'])} were in flight, each for "
        f"{_duration(result['mean_latency_s'])}.{cached}"
    )
    ending = f"Wrote {picture}." if picture else "--out FILE.png draws load and latency over time."
    said = [_verdict(result), *result["notes"], ending]
    return page(
        introduction(result),
        [wrapped(f"{result['traffic']}. {stream}")],
        table(rows),
        [wrapped(one) for one in said if one],
    )
