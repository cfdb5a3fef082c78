"""One design's introduction, explanation and sensitivities, as text."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

from explorer.analysis.bill import BillLine
from explorer.analysis.breakdowns import Breakdown
from explorer.analysis.cash_flow import TITLES, Year
from explorer.analysis.changes import Change
from explorer.analysis.evidence import Evidence
from explorer.analysis.explain import Explanation, Headline
from explorer.analysis.sensitivity import RankedInput, Sensitivity, Spread
from explorer.analysis.subject import Named
from explorer.findings import ID_LENGTH, MATURITIES, lower_title, nearest_words
from explorer.verdict import departure
from explorer.views.mix import drivers_text, shares_text
from explorer.views.quotes import offer_blocks
from explorer.wording import amount, currency, money, percent, relative, setting, span, whole_money
from explorer.words import format as fmt
from explorer.words.describe import plan_lines
from explorer.words.prose import WIDTH, aligned, bullets, page, section, table, wrapped

BAR = 12
LEAST_SHARE = 0.001
MOST_INPUTS = 8
_prices = itemgetter("unit_usd", "total_usd")


def mark(design: Named) -> str:
    """Such as " [hypothetical]"; nothing for a design that ships."""
    return f" [{design['maturity']}]" if design["maturity"] in MATURITIES else ""


def introduction(design: Named, letter: str = "") -> list[str]:
    """The design in a line, and why it is infeasible if it is."""
    lead = f"{letter}  {design['design_id'][:ID_LENGTH]}  ".lstrip()
    lines = [wrapped(design["description"] + mark(design), lead)]
    if not design["feasible"]:
        verdict = "Breaks a limit" if design["runs"] else "Cannot run"
        lines.append(wrapped(f"{verdict}: {design['reason']}.", " " * len(lead)))
    return lines


def explain_text(result: Explanation) -> str:
    changes = result["changes"]
    return page(
        introduction(result),
        section("Changes that make it feasible", bullets(map(_change, result["remedies"]))),
        [wrapped(result["buy_or_rent"])] if result["buy_or_rent"] else [],
        _headlines(result["headlines"]),
        *shares_text(result["shares"]),
        drivers_text(result["drivers"]),
        *([wrapped(plan, indent="  ")] for plan in plan_lines(result["plan"])),
        [wrapped(f"Bottleneck: {result['bottleneck']}. {result['bottleneck_words']}")] * result["runs"],
        *([wrapped(note)] for note in result["notes"] if note != result["buy_or_rent"]),
        *map(_breakdown, result["breakdowns"].values()),
        section("Departures from the reference design", bullets(map(departure, result["departures"]))),
        _bill(result["bill"]),
        *(offer_blocks(result["offer"]) if result["offer"] else ()),
        _cash_flow(result["cash_flow"]),
        section("Changes of one knob that cost nothing", bullets(map(_change, changes["free"]))),
        *(
            section(f"Changes that gain most on {lower_title(name)}, at a cost", bullets(map(_change, best)))
            for name, best in changes["best"].items()
        ),
        _evidence(result["evidence"]),
        section("Cautions", bullets(result["cautions"])),
    )


def _evidence(found: Evidence | None) -> list[str]:
    if found is None:
        return []
    return section(
        f"Evidence: {found['level']}", bullets([*found["thin"], *map(nearest_words, found["nearest"])])
    )


def _headlines(headlines: Sequence[Headline]) -> list[str]:
    rows = [["", "Nominal", "P10-P90"]]
    for one in headlines:
        column = one["column"]
        spread = fmt.interval(column, {f"{column}_p10": one["p10"], f"{column}_p90": one["p90"]})
        rows.append([one["title"], fmt.value(column, one["value"], with_unit=True), spread])
    return table(rows) if headlines else []


def _breakdown(one: Breakdown) -> list[str]:
    # Padded, so that the columns of all the breakdowns line up.
    rows = [
        [
            part["name"].ljust(WIDTH),
            amount(part["value"], one["unit"]).rjust(11),
            relative(part["share"]).rjust(5),
            ("#" * round(BAR * part["share"]))[:BAR].ljust(BAR),
        ]
        for part in one["parts"]
        if abs(part["share"]) >= LEAST_SHARE
    ]
    return [f"{one['title']}: {amount(one['total'], one['unit'])}", *table(rows)]


def _as_of(line: BillLine) -> str:
    return {"quote": "in quote", "gap": "GAP"}.get(line["priced_by"], line["date"])


def _bill(lines: Sequence[BillLine]) -> list[str]:
    rows = [
        [one["item"], f"{one['quantity']:,.0f}", *map(whole_money, _prices(one)), _as_of(one)]
        for one in lines
    ]
    sign = currency().sign
    title = f"The bill: {sign}{whole_money(sum(line['total_usd'] for line in lines))}"
    headings = ["", "Count", f"Each, {sign}".strip(), f"Total, {sign}".strip(), "As of"]
    return section(title, table([headings, *rows]) if rows else [])


def _cash_flow(years: Sequence[Year]) -> list[str]:
    """A row for each kind of cost would be too wide for a long life."""
    names = [name for name in TITLES if any(year.get(name) for year in years)]
    columns = {name: [year[name] for year in years] for name in names}  # type: ignore[literal-required]
    cells = [
        [TITLES[name], *(money(usd) if usd else "" for usd in (*one, sum(one)))]
        for name, one in columns.items()
    ]
    rows = zip(["Year", *(str(year["year"]) for year in years), "All"], *cells, strict=True)
    return section("Cash flow", aligned([list(row) for row in rows], gap=" ") if years else [])


def _change(change: Change) -> str:
    effects = [
        f"{lower_title(name)} {relative(share, signed=True)}" for name, share in change["change"].items()
    ]
    effects = effects or [
        f"{lower_title(name)} {fmt.value(name, one)}" for name, one in change["values"].items()
    ]
    flags = mark(change) + ("" if change["feasible"] else f" [breaks the limit on {change['violated']}]")
    flags += " [not confirmed as sold]" if change["unconfirmed"] else ""
    flags += "" if change["in_space"] else " [not swept]"
    step = f"{change['knob']} {setting(change['before'])} -> {setting(change['after'])}"
    return f"{step}: {', '.join(effects)}{flags}"


def sensitivity_text(result: Sensitivity) -> str:
    legend = (
        f"Sobol indices over {result['uncertain_inputs']} independent inputs. Alone: the share "
        "of the variance that knowing the input would remove. Total: with its interactions."
    )
    blocks = [list(_spread(spread)) for spread in result["metrics"]]
    return page(introduction(result), *blocks, [wrapped(legend)] * result["runs"])


def _spread(spread: Spread) -> Iterator[str]:
    column = spread["column"]
    between = fmt.interval(column, {f"{column}_p10": spread["p10"], f"{column}_p90": spread["p90"]})
    value = fmt.value(column, spread["value"], with_unit=True)
    yield f"{fmt.title(column)}: {value}" + (f" (P10-P90 {between})" if between else "")
    if spread["inputs"]:
        yield "  Alone  Total"
    for one in spread["inputs"][:MOST_INPUTS]:
        yield wrapped(one["label"], f"  {percent(one['first_order']):>5}  {percent(one['total']):>5}  ")
        yield from filter(None, [wrapped(_range(one), " " * 18)])
    yield wrapped(spread["advice"], "  ")


def _range(one: RankedInput) -> str:
    if one["low"] is None or one["high"] is None:
        return ""
    moves = "" if one["figure"] == one["key"] else "moves "
    return f"{moves}{one['figure']}: {span(one['low'], one['high'], one['unit'])}, {one['basis']}"
