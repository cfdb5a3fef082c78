"""The errors of a validation or a calibration as text, and predicted against measured as a picture."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from explorer.errors import InputError
from explorer.wording import listed, number
from explorer.words.format import csv_text
from explorer.words.prose import aligned, wrapped

if TYPE_CHECKING:
    import altair as alt

MOST_PROBLEMS = 10
MOST_TESTS = 8
MOST_LABELS = 30
MOST_POINTS = 4000
BAND = 0.1

_TITLES = {"s": "Training step, s", "us": "Collective, us", "tokens/s": "Serving, output tokens/s"}
_HEADINGS = {
    "rows": "rows",
    "median_error": "median error",
    "p90_error": "P90 error",
    "bias": "bias",
    "inside_p10_p90": "inside P10-P90",
}


def _shown(name: str, value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:+.1%}" if name == "bias" else f"{value:.1%}"


def _error_table(title: str, lines: Sequence[tuple[str, Mapping[str, Any]]]) -> list[str]:
    names = [name for name in _HEADINGS if any(name in one for _, one in lines)]
    cells = [[title, *(_HEADINGS[name] for name in names)]]
    cells += [
        [label, *(_shown(name, one[name]) if name in one else "" for name in names)] for label, one in lines
    ]
    return aligned(cells, left=1)


def _breakdown_lines(errors: Mapping[str, Any]) -> list[tuple[str, Mapping[str, Any]]]:
    lines: list[tuple[str, Mapping[str, Any]]] = [("all", errors)]
    for breakdown, labelled in errors["by"].items():
        if 1 < len(labelled) <= MOST_LABELS:
            lines += [(f"by {breakdown}", {}), *((f"  {name[:40]}", one) for name, one in labelled.items())]
    return lines


def _problem_lines(problems: Sequence[str]) -> Iterator[str]:
    if problems:
        yield from ("", "Rows that cannot be predicted:")
        yield from (f"  {problem}" for problem in problems[:MOST_PROBLEMS])
    if len(problems) > MOST_PROBLEMS:
        yield f"  and {len(problems) - MOST_PROBLEMS:,} more; `explorer validate --out` gives each its reason"


def validation_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    """A dash is written as the blank that it stands for: escaped as a formula, it could not be read again."""
    cells = ([None if cell in ("-", "--") else cell for cell in row.values()] for row in rows)
    return csv_text(list(rows[0]), cells)


def _figure_lines(figures: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    width = max(len(one["what"]) for one in figures)
    for unit, alike in groupby(figures, lambda one: one["unit"]):
        yield from ("", f"{_TITLES[unit]:{width}}  {'measured':>9}  {'predicted':>9}  {'error':>6}  source")
        for one in alike:
            amounts = (number(one[name]).rjust(9) for name in ("measured", "predicted"))
            yield "  ".join([one["what"].ljust(width), *amounts, f"{one['error']:>+6.1%}", one["source"]])


def _test_line(test: Mapping[str, Any]) -> str:
    what = test["what"] + (f", {test['gpus']:,} GPUs" if test["gpus"] else "")
    where = f"line {test['line']}" + (f", {test['source'].rpartition('/')[2]}" if test["source"] else "")
    speed = (
        f"{test['speed']:.0%} of the predicted speed, where {test['low']:.0%} to {test['high']:.0%} is usual"
    )
    if test["verdict"] == "slow" and test["of_repeats"]:
        speed += f", and {test['of_repeats']:.0%} of the speed of its repeats"
    return wrapped(f"{what} ({where}): {speed}", f"  {test['verdict']:11}  ")


def _pace_lines(pace: Mapping[str, Any]) -> Iterator[str]:
    tests, slow = pace["tests"], pace["slow"]
    found = (
        "Its one test is"
        if len(tests) == 1
        else f"{slow:,} of {len(tests):,} tests {'is' if slow == 1 else 'are'}"
    )
    answers = {
        "yes": "Yes, as far as the model can tell. No test is slower than its range.",
        "no": f"No. {found} too slow.",
        "partly": f"Not everywhere. {found} too slow.",
        "unclear": "Unclear. It beats the model's range, so check that the table describes what ran.",
    }
    yield from ("", wrapped(f"Is this cluster as fast as it should be? {answers[pace['answer']]}"))
    yield from map(_test_line, tests[:MOST_TESTS])
    if len(tests) > MOST_TESTS:
        yield f"  and {len(tests) - MOST_TESTS:,} more; --json has them all"
    if blank := list(dict.fromkeys(name for test in tests for name in test["blank"])):
        yield wrapped(
            f"The table does not give {listed(blank)}, so the best or the usual stands in. "
            "Fill that in before you rely on this answer."
        )
    if slow:
        yield wrapped("About one sound test in ten falls below its range, so repeat a slow one.")


def validation_text(summary: Mapping[str, Any]) -> str:
    lines = [f"{summary['kind']}: {summary['predicted']:,} of {summary['rows']:,} rows predicted"]
    if "figures" in summary:
        lines += _figure_lines(summary["figures"])
    for quantity, errors in summary["errors"].items():
        lines += ["", *_error_table(quantity, _breakdown_lines(errors))]
    for quantity, errors in summary.get("ratios", {}).items():
        pairs = [(f"  {name}", one) for name, one in errors["by"]["pair"].items()][:MOST_LABELS]
        lines += ["", *_error_table(f"Ratio of {quantity} on one job", [("all", errors), *pairs])]
    if summary["errors"]:
        lines += ["", "Bias is the median signed error: above zero, the predictions are too high."]
    else:
        lines += ["", "No row has a measurement to compare with; --out writes the predictions."]
    for title, figures in summary["checks"].items():
        parts = (f"{name.replace('_', ' ')} {_shown(name, value)}" for name, value in figures.items())
        lines.append(f"{title.replace('_', ' ').capitalize()}: {'; '.join(parts)}.")
    if note := summary.get("note"):
        lines.append(note)
    lines += _problem_lines(summary["problems"])
    return "\n".join([*lines, *(_pace_lines(summary["pace"]) if summary.get("pace") else ())])


def calibration_text(summary: Mapping[str, Any]) -> str:
    lines = [f"{summary['kind']}: fitted to {summary['fitted_rows']:,} of {summary['rows']:,} rows"]
    stages = {
        "before": "before",
        "after": f"after, on {summary['left_out']} left out of the fit",
        "after_on_fitted_rows": "after, on the fitted rows",
    }
    for quantity in summary["before"]:
        found = [(label, summary[key][quantity]) for key, label in stages.items() if summary[key]]
        lines += ["", *_error_table(quantity, found)]
    if not summary["after"]:
        lines.append("With one run, none can be left out: the fit is untested.")
    moved = {
        name: one
        for name, one in summary["constants"].items()
        if abs(one["after"] - one["before"]) > 0.01 * abs(one["before"])
    }
    width = max(map(len, moved), default=0)
    lines += ["", "Constants that moved by more than 1%:" + ("" if moved else " none")]
    lines += [
        f"  {name:{width}}  {one['before']:g} -> {one['after']:g}" + "  (at its bound)" * one["at_bound"]
        for name, one in moved.items()
    ]
    if profiles := summary["software"]:
        lines.append(f"The fit applies where plan.software is {' or '.join(profiles)}.")
    return "\n".join([*lines, *_problem_lines(summary["problems"])])


def _panel(quantity: str, points: Sequence[Mapping[str, Any]]) -> "alt.LayerChart":
    import altair as alt

    values = [point[name] for point in points for name in ("measured", "predicted")]
    ends = [min(values) / 1.3, max(values) * 1.3]
    wide = ends[1] > 20 * ends[0]
    scale = alt.Scale(type="log" if wide else "linear", domain=ends, nice=False)
    axis = alt.Axis(grid=False, format=",.4~r")
    x = alt.X("measured:Q", scale=scale, axis=axis, title=f"measured {quantity}")
    y = alt.Y("predicted:Q", scale=scale, axis=axis, title=f"predicted {quantity}")
    guide = [
        {"measured": at, "predicted": at, "low": at * (1 - BAND), "high": at * (1 + BAND)} for at in ends
    ]
    base = alt.Chart({"values": guide})
    band = base.mark_area(color="#dddddd", clip=True).encode(x=x, y=alt.Y("low:Q", scale=scale), y2="high:Q")
    shown = list(points[:: -(-len(points) // MOST_POINTS)])
    marks = alt.Chart({"values": shown}).mark_point(filled=True, size=28, opacity=0.75)
    marks = marks.encode(
        x=x,
        y=y,
        color=alt.Color("accelerator:N", scale=alt.Scale(scheme="category20")),
        tooltip=["id:N", "accelerator:N", "measured:Q", alt.Tooltip("predicted:Q", format=".4g")],
    )
    line = base.mark_line(color="#555555", strokeWidth=1).encode(x=x, y=y)
    title = alt.Title(quantity, subtitle=f"{len(points):,} rows; the band is within {BAND:.0%}")
    return alt.LayerChart(layer=[band, line, marks], width=360, height=360, title=title)


def save_accuracy_chart(points: Sequence[Mapping[str, Any]], path: Path) -> None:
    """A panel for each measured quantity."""
    import altair as alt

    from explorer.charts.pictures import Plot

    if not points:
        raise InputError(f"{path}: no row has a measurement and a prediction, so there is nothing to draw")
    quantities = dict.fromkeys(point["quantity"] for point in points)
    panels = [_panel(name, [point for point in points if point["quantity"] == name]) for name in quantities]
    Plot("Predicted against measured", alt.concat(*panels, columns=3).to_dict()).save(path)
