"""Comparisons of two designs, and of each knob's values, as text."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from explorer.analysis.breakeven import Breakeven
from explorer.analysis.compare import Comparison, Difference
from explorer.analysis.pool import spread_out
from explorer.analysis.subject import relative_change
from explorer.analysis.worth import KnobWorth, ValueWorth, Worth
from explorer.findings import ID_LENGTH, figure_phrase
from explorer.views.explain import introduction, mark
from explorer.wording import MISSING, amount, relative, setting
from explorer.words import format as fmt
from explorer.words.prose import bullets, page, section, table, wrapped

LONGEST_VALUE = 24
DESIGNS_SHOWN = 3


def _both(result: Comparison | Breakeven) -> list[str]:
    return [*introduction(result["a"], "A"), *introduction(result["b"], "B")]


def _short(text: str) -> str:
    line = wrapped(text).replace("\n", " ")
    return line if len(line) <= LONGEST_VALUE else line[: LONGEST_VALUE - 3] + "..."


def compare_text(result: Comparison) -> str:
    knobs = [[one["name"], *(_short(setting(one[side])) for side in ("a", "b"))] for one in result["knobs"]]
    paired = sorted(result["paired"], key=lambda one: not one["objective"])
    return page(
        _both(result),
        [wrapped(result["verdict"])],
        section(f"Under the same {result['draws']:,} draws", bullets([one["sentence"] for one in paired])),
        section("Knobs that differ", table([["", "A", "B"], *knobs]) if knobs else []),
        section("Nominal figures that differ", _figures(result["figures"])),
    )


def _figures(differences: Sequence[Difference]) -> list[str]:
    rows = [["", "A", "B", "B vs A"]]
    for one in differences:
        name, a, b = one["name"], one["a"], one["b"]
        numbers = a and isinstance(a, int | float) and isinstance(b, int | float)
        change = relative(relative_change(b, a), signed=True) if numbers else ""
        rows.append([name, _short(fmt.value(name, a)), _short(fmt.value(name, b)), change])
    return table(rows) if differences else []


def breakeven_text(result: Breakeven) -> str:
    metric, field = result["metric"], result["vary"].rpartition(".")[2]
    samples = [(one["value"], one["a"], one["b"], "") for one in result["curve"]]
    samples += [(tie["value"], tie["metric_a"], tie["metric_b"], "tie") for tie in result["ties"]]
    # Values that read alike have one row.
    by_text: dict[str, list[str]] = {}
    for value, a, b, note in sorted(samples, key=lambda sample: sample[0]):
        text, mark = amount(value, result["unit"]), note or "now" * (value == result["current"])
        if mark or text not in by_text:
            marks = dict.fromkeys(filter(None, [by_text.get(text, [""])[-1], mark]))
            by_text[text] = [text, fmt.value(metric, a), fmt.value(metric, b), ", ".join(marks)]
    rows = list(by_text.values())
    curve = [] if result["outcome"] == "no effect" else table([[field, "A", "B", ""], *rows])
    return page(
        _both(result),
        [wrapped(result["sentence"])],
        section(f"{fmt.label(metric)}, other figures unchanged", curve),
    )


def worth_text(result: Worth, *, designs: bool) -> str:
    """With `designs`, each value also shows a few designs of its front."""
    if not result["knobs"]:
        return "This run varied no knob."
    blocks = [list(_knob(knob, list(result["objectives"]), designs=designs)) for knob in result["knobs"]]
    return page(*blocks, [wrapped(" ".join(_legend(result)))])


def _knob(knob: KnobWorth, objectives: Sequence[str], *, designs: bool) -> Iterator[str]:
    yield wrapped(knob["summary"], f"{knob['knob']}: ", "  ")
    if designs:
        for one in knob["values"]:
            yield ""
            yield wrapped(f"{setting(one['value'])}: {one['summary']}", "  ", "    ")
            yield from _designs(one)
    elif any(one["change"] for one in knob["values"]) and not knob["slight"]:
        # Four columns of gaps is all that fits; the JSON has the rest.
        shown = objectives[:4]
        titles = [textwrap.wrap(fmt.title(name), 40 // len(shown)) for name in shown]
        header = zip_longest([""], ["On", "front"] if len(shown) > 2 else ["On front"], *titles, fillvalue="")
        rows = [[_value(one), f"{one['on_front']:,}", *_gaps(knob, one, shown)] for one in knob["values"]]
        equal = ", with the rest equal" * (len(objectives) > 1)
        against = knob["baseline_design"] or f"{setting(knob['baseline'])}{equal}"
        yield wrapped(f"Against {against}:", "  ")
        yield from table([*header, *rows])


def _value(one: ValueWorth) -> str:
    unsold = one["front"] and all(mark(point) for point in one["front"])
    return _short(setting(one["value"])) + (mark(one["front"][0]) if unsold else "")


def _gaps(knob: KnobWorth, one: ValueWorth, objectives: Sequence[str]) -> list[str]:
    if not one["front"]:
        return ["infeasible", *[""] * (len(objectives) - 1)]
    if one["value"] == knob["baseline"]:
        return ["baseline", *[""] * (len(objectives) - 1)]
    gaps = [one["change"][name] for name in objectives]
    return [MISSING if gap is None else relative(gap, signed=True) for gap in gaps]


def _designs(one: ValueWorth) -> Iterator[str]:
    for point in spread_out(one["front"], DESIGNS_SHOWN):
        figures = ", ".join(figure_phrase(name, x) for name, x in point["values"].items())
        name = point["design_id"][:ID_LENGTH] if point["in_run"] else "(extra)"
        yield wrapped(f"{point['description']}{mark(point)}: {figures}", f"    {name:<{ID_LENGTH}}  ")


def _legend(result: Worth) -> Iterator[str]:
    yield (
        "With the rest equal, a percentage is the median change in one objective at no loss on the other. "
        "Against one design, the changes to the nearest with that value come together."
    )
    if result["extra_designs"]:
        yield f"{result['extra_designs']:,} extra designs, not in the run, were scored for fairness."
    if not result["fair"]:
        yield "Some values were not tried at every place, and may seem worse than they are: raise --effort."
    if result["extra_on_front"]:
        yield f"{result['extra_on_front']:,} extra designs join the front, so a longer sweep would find more."
