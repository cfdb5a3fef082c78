"""Is the cluster as fast as it should be? Each run against the model's range, and against its own repeats."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from explorer.validation.collectives import COLLECTIVES, LARGE_BYTES
from explorer.validation.kind import Kind, Measure, Outcome

# Collectives have no drawn range. docs/accuracy.md says how many of the published sweeps this one holds.
COLLECTIVE_SPEEDS = (0.75, 1.35)
STRAGGLER = 0.9  # of the median speed of the same test
LEAST_REPEATS = 3
# Without these a row is predicted all the same, but perhaps not as it ran.
SETTINGS = {
    "training": ("precision", "tp", "pp", "cp", "micro_batch", "zero_stage", "recompute", "software"),
    "serving": ("weight_precision", "kv_precision", "tp", "engine"),
}
FABRIC = ("scale_out", "nic_gbps")  # and these, where a run spans several domains
_STAND_INS = {"weight_precision": "precision", "engine": "software"}


def _blank(one: Outcome, kind: Kind) -> list[str]:
    names = SETTINGS.get(kind.name, ())
    if kind.name in ("training", COLLECTIVES.name):
        design = one.case.inputs.design
        names += FABRIC if design["gpus"] > design["scale_up_domain"] else ()
    return [name for name in names if not (one.row.text(name) or one.row.text(_STAND_INS.get(name, name)))]


def _what(one: Outcome) -> str:
    """A config.json is otherwise named after its folder, which here is the table's."""
    model = one.row.text("model") or ""
    return f"{model} on {one.case.labels['accelerator']}" if model.endswith(".json") else one.case.group


def _speeds(one: Outcome, measure: Measure) -> tuple[float, float, float]:
    """The measured speed and the ends of its range, over the predicted speed."""
    predicted = one.predicted[measure.predicted]
    values = (one.measured[measure.column], *(one.predicted[end] for end in measure.ends))
    speed, *ends = (
        value / predicted if measure.column.endswith("_per_s") else predicted / value for value in values
    )
    low, high = sorted(ends or COLLECTIVE_SPEEDS)
    return speed, low, high


def _measure(one: Outcome, kind: Kind) -> Measure | None:
    """The first that tells of speed. In an open loop, the throughput is only what was asked for."""
    if kind is COLLECTIVES and one.case.inputs.size_bytes < LARGE_BYTES:
        return None
    timed = (m for m in kind.measures if m.fitted and (m.spread or kind is COLLECTIVES))
    return next((m for m in timed if m.column in one.measured and one.predicted[m.predicted]), None)


def _tests(outcomes: Sequence[Outcome], kind: Kind) -> list[tuple[str, dict[str, Any]]]:
    """Each with what its repeats share. The sizes of one sweep of a collective are one test."""
    tests: dict[object, list[tuple[Outcome, Measure]]] = {}
    for one in outcomes:
        if measure := _measure(one, kind):
            inputs = one.case.inputs
            sweep = (
                (repr(inputs._replace(size_bytes=0)), one.row.text("source")) if kind is COLLECTIVES else None
            )
            tests.setdefault(sweep or id(one), []).append((one, measure))
    found = []
    for rows in tests.values():
        first, measure = rows[0]
        speed, low, high = map(median, zip(*(_speeds(*row) for row in rows), strict=True))
        test = {
            "what": _what(first),
            "gpus": first.case.inputs.design["gpus"] if hasattr(first.case.inputs, "design") else None,
            "line": first.row.line,
            "source": first.row.text("id") or first.row.text("source"),
            "quantity": measure.column,
            "speed": speed,
            "low": low,
            "high": high,
            "verdict": "slow" if speed < low else "fast" if speed > high else "as expected",
            "of_repeats": None,
            "blank": _blank(first, kind),
        }
        found.append((repr([one.case.inputs for one, _ in rows]), test))
    return found


def pace_of(outcomes: Sequence[Outcome], kind: Kind) -> dict[str, Any] | None:
    """`answer` is yes, no, partly, or unclear where most tests beat what the model thinks possible."""
    tests = _tests(outcomes, kind)
    repeats: dict[str, list[float]] = {}
    for same, test in tests:
        repeats.setdefault(same, []).append(test["speed"])
    # Repeats share the model's error, so they show a slow server that its range would hide.
    for same, test in tests:
        if len(repeats[same]) >= LEAST_REPEATS:
            test["of_repeats"] = test["speed"] / median(repeats[same])
            test["verdict"] = "slow" if test["of_repeats"] < STRAGGLER else test["verdict"]
    if not tests:
        return None
    slow, fast = (sum(test["verdict"] == word for _, test in tests) for word in ("slow", "fast"))
    half = len(tests) / 2
    return {
        "answer": "no" if slow >= half else "partly" if slow else "unclear" if fast >= half else "yes",
        "speed": median(test["speed"] for _, test in tests),
        "slow": slow,
        "fast": fast,
        "tests": sorted(
            (test for _, test in tests), key=lambda one: (one["verdict"] != "slow", one["speed"])
        ),
    }
