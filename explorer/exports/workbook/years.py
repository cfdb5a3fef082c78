"""The cash flow as a sheet: `model.plant.life` in formulas."""

import math
from collections.abc import Sequence

from explorer.analysis.cash_flow import TITLES, Year
from explorer.exports.workbook.cells import Cell, Sheet
from explorer.wording import currency

_LEAST_YEARS = 10


def most_years(life_years: float) -> int:
    return max(math.ceil(life_years), _LEAST_YEARS)


def _rates_until(years: str) -> str:
    return f"(support_rate*MIN({years},warranty)+later_support_rate*MAX({years}-warranty,0))"


def _formulas(at: int, prepaid: bool) -> list[str]:
    """Of a year after the purchase, in the order of the columns. B is its end."""
    start, end = f"B{at - 1}", f"B{at}"
    length, support = f"({end}-{start})", f"supported*({_rates_until(end)}-{_rates_until(start)})"
    if prepaid:
        until = [_rates_until(f"MIN({one},quoted_years)") for one in (end, start)]
        support += f"-prepaid*({until[0]}-{until[1]})"
    resale = "sold*(1-depreciation)^life+new_building*MAX(1-life/hall_life,0)"
    return [
        "0",
        support,
        f"{length}*(idle_energy+utilization*(busy_energy-idle_energy))",
        f"{length}*hall",
        f"{length}*staff",
        f"IF(AND({end}=life,{start}<life),-({resale}),0)",
        f"SUM(C{at}:H{at})",
        f"{length}*yearly_rent",
    ]


def years_sheet(years: Sequence[Year], life_years: float, *, prepaid: bool) -> Sheet:
    """It has rows for a longer life than the one that was scored."""
    rows, last = [], most_years(life_years) + 2
    for year, at in enumerate(range(2, last + 1)):
        formulas = _formulas(at, prepaid) if year else ["purchase", *"00000", f"SUM(C{at}:H{at})", "0"]
        amounts = [years[year][name] if year < len(years) else 0.0 for name in TITLES]  # type: ignore[literal-required]
        cells = [Cell(usd, "money", one * (one != "0")) for usd, one in zip(amounts, formulas, strict=True)]
        rows.append([Cell(year, "count"), Cell(min(year, life_years), "number", f"MIN(A{at},life)"), *cells])
    names = {"total_usd": "lifetime_cost", "rented_usd": "lifetime_rent"}
    totals = [
        Cell(
            sum(one[name] for one in years),  # type: ignore[literal-required]
            "money",
            f"IF(life>A{last},NA(),SUM({column}2:{column}{last}))",
            names.get(name, ""),
            bold=True,
        )
        for column, name in zip("CDEFGHIJ", TITLES, strict=True)
    ]
    head = ["Year", "Years gone", *(f"{title}, {currency().code.upper()}" for title in TITLES.values())]
    rows = [[Cell(one, "head") for one in head], *rows, [Cell("Life", bold=True), Cell(""), *totals]]
    note = "Undiscounted, at today's prices. Year 0 is the purchase; staff holds the licences."
    return Sheet("Years", (8, 9, *[15] * len(TITLES)), [*rows, [], [Cell(note, "note")]])
