"""The load that a serving benchmark applied and what it measured, as a row. All the tools end here."""

import math
from typing import NamedTuple

from explorer.importing.reading import Cells, Reading, positive, stated, whole

THROTTLED = (
    0.8  # of the rate that was asked for: below it, the server or the limit on concurrency set the pace
)


class Load(NamedTuple):
    """As the tool was told."""

    rate: str | None  # requests a second, or "inf"
    concurrency: int | None
    burstiness: float | None = None  # the gaps' coefficient of variation


def load_of(rate: object, concurrency: object, gamma_shape: object = None) -> Load:
    """What vLLM calls burstiness is the shape of a gamma distribution, and falls as bursts grow."""
    shape = math.inf if str(gamma_shape).lower() == "inf" else positive(gamma_shape)
    return Load(None if rate is None else str(rate).lower(), whole(concurrency), shape and shape**-0.5)


def _mode(load: Load, finished_per_s: float) -> Cells:
    rate = positive(load.rate)
    if rate and finished_per_s >= THROTTLED * rate:
        cells = {"requests_per_s": rate, "burstiness": load.burstiness, "concurrency": load.concurrency}
        return {"mode": "open-loop", **cells}
    if load.concurrency:
        return {"mode": "closed-loop", "concurrency": load.concurrency}
    return {"mode": "offline"} if rate or load.rate in ("inf", "infinity") else {}


def add_result(reading: Reading, load: Load, point: Cells, failed: int | None = None) -> Reading:
    """`point` has the table's columns, in which latencies of zero are those that were not measured."""
    point = {name: value for name, value in point.items() if value}
    if not all(name in point for name in ("output_tokens_per_s", "output_tokens")):
        reading.notes.append("a result that is cut off, or has no output tokens, is left out")
        return reading
    finished_per_s = point["output_tokens_per_s"] / point["output_tokens"]
    if load.concurrency and point.get("requests", load.concurrency) < load.concurrency:
        reading.notes.append("there were fewer requests than the limit on concurrency, so they are the limit")
        load = load._replace(concurrency=point["requests"])
    reading.cells |= stated(_mode(load, finished_per_s))
    if reading.get("mode") == "offline" and (rate := positive(load.rate)):
        reading.notes.append(
            f"{rate:g} requests a second were asked for and {finished_per_s:.3g} served: no open loop"
        )
    if "e2e_s" not in point and "ttft_ms" in point and "tpot_ms" in point:
        latency_s = (point["ttft_ms"] + point["tpot_ms"] * (point["output_tokens"] - 1)) / 1e3
    else:
        latency_s = point.get("e2e_s", 0)
    if latency_s > 0:  # Little's law
        point.setdefault("mean_in_flight", finished_per_s * latency_s)
    if failed:
        reading.notes.append(f"{failed:,} of the requests FAILED, and the figures are of the others")
    if "spec_accept_len" in point:
        reading.cells["speculative"] = "mtp"
    # These describe the load, so that a launch file or `--set` can give them where the tool does not.
    for name in ("input_tokens", "output_tokens", "spec_accept_len", "spec_tokens", "prefix_hit"):
        reading.cells |= stated({name: point.pop(name, None)})
    reading.points = [point]
    return reading
