"""The whole workbook, and its first sheet: the results and the inputs."""

import datetime
import math
from collections.abc import Iterator, Sequence

from explorer.analysis.bill import scalar
from explorer.analysis.cash_flow import cash_flow
from explorer.analysis.repricing import price_of
from explorer.analysis.subject import Row
from explorer.exports.workbook.bill import bill_sheet
from explorer.exports.workbook.cells import Cell, Sheet, xlsx
from explorer.exports.workbook.labelled import ANY, SHARE, WIDTHS, YEAR_H, Line, given, heading, result
from explorer.exports.workbook.workings import workings_sheet
from explorer.exports.workbook.years import most_years, years_sheet
from explorer.model.arrays import HOUR_S, YEAR_S
from explorer.scoring.mix.scorer import MixScorer
from explorer.scoring.score import Scorer, Trace
from explorer.space.offers import support_share_of
from explorer.wording import currency
from explorer.words import format as fmt
from explorer.words.describe import value_name
from explorer.workloads.kinds import split_prefix

_RUN_COST, _TOKEN_COST = "run_cost_usd", "usd_per_million_tokens"


# fmt: off
def _inputs(scorer: Scorer, row: Row, trace: Trace) -> Iterator[Line]:
    hw, costs, price = trace.allocation.machine.hw, trace.plant.ownership, price_of(scorer, row)
    site, life = hw.site, scalar(trace.plant.life_s) / YEAR_S
    if price.quoted:
        yield given("The quote", "quote", price.usd, "money", ANY, "After discounts, before tax")
    else:
        system = f"{scalar(hw.gpu.system_gpus):g} {value_name('accelerator', row['accelerator'])}"
        yield given(f"A system of {system}", "system_price", price.usd, "money", ANY,
                    "As its vendor builds it; the bill's servers follow")
    yield given("Power, for a kWh", "power_price", site.electricity_usd_per_j * 1e3 * HOUR_S, "rate", ANY)
    if isinstance(scorer, MixScorer):
        yield given("Utilization", "utilization", site.utilization, "share", None,
                    "A result of the workloads, so not to be changed here")
    else:
        yield given("Utilization", "utilization", site.utilization, "share", (0.01, 1.0),
                    "The share of the time with work")
    yield given("Life, years", "life", life, "number", (0.1, most_years(life)))
    yield given("Cost of capital, a year", "cost_of_capital", site.cost_of_capital, "share", SHARE)
    yield given("Warranty, years", "warranty", site.warranty_s / YEAR_S, "number", ANY)
    yield given("Support under the warranty, a year", "support_rate", site.maintenance, "share", SHARE,
                "Of the hardware's price")
    yield given("Support after it, a year", "later_support_rate", site.maintenance_after_warranty, "share",
                SHARE)
    yield given("Hardware's loss of value, a year", "depreciation", site.depreciation, "share", SHARE,
                "Of what it is still worth; it sets the resale")
    hall_usd = (costs.rent + costs.hall_upkeep) * YEAR_S
    if building_usd := scalar(trace.columns["capex_facility_usd"]):
        yield given("The hall, a year", "hall_rate", hall_usd / building_usd, "share", SHARE,
                    "Upkeep, of the building's price")
        yield result("The hall, a year", "hall", hall_usd, "money", "hall_rate*building")
    else:
        yield given("The hall, a year", "hall", hall_usd, "money", ANY, "Rent and upkeep")
    yield given("Staff and licences, a year", "staff", (costs.staff + costs.licences) * YEAR_S, "money", ANY)
    yield given("A rented GPU-hour", "rent_rate", hw.gpu.rental_usd_per_gpu_s * HOUR_S, "rate", ANY)


def _results(scorer: Scorer, row: Row, trace: Trace) -> Iterator[Line]:
    usd = trace.columns
    yield result("Capex", "", usd["capex_usd"], "money", "capex", "See Bill")
    if scorer.space.existing_gpus:
        yield result("New money", "", usd["purchase_usd"], "money", "purchase", "Less what is there already")
    yield result("Cost of a GPU-hour of work", "gpu_hour", usd["usd_per_gpu_hour"], "rate",
                 f"(standing/utilization+busy_energy-idle_energy)/(gpus*{YEAR_H})",
                 "With interest, and no resale; see Workings")
    yield from _costs_of_work(scorer, row, trace)
    yield result("Cost over the life", "", usd["tco_usd"], "money", "lifetime_cost",
                 "After resale; see Years")
    yield result("The same work rented", "", usd["rent_tco_usd"], "money", "lifetime_rent")
# fmt: on


def _costs_of_work(scorer: Scorer, row: Row, trace: Trace) -> Iterator[Line]:
    rate, hour_usd = "gpu_hour", trace.columns["usd_per_gpu_hour"]
    # Alone, a service under traffic pays for all hours, whatever the utilization.
    if not isinstance(scorer, MixScorer) and scorer.job.held_gpus(scorer.stored([row]).designs) is not None:
        rate, hour_usd = "busy_gpu_hour", trace.plant.rates.usd_per_s * HOUR_S / row["gpus"]
    for name, usd in trace.columns.items():
        if (own := split_prefix(name)[1]) in (_RUN_COST, _TOKEN_COST) and math.isfinite(scalar(usd)):
            formula, note = (
                f"{scalar(usd / hour_usd):.12g}*{rate}",
                "The GPU-hours that it takes, at their cost",
            )
            yield result(fmt.title(name), "", usd, "money" if own == _RUN_COST else "rate", formula, note)


def workbook(scorer: Scorer, row: Row, about: Sequence[str]) -> bytes:
    """Each formula holds the model's own figure until it is recalculated."""
    trace = scorer.trace(scorer.stored([row]), scorer.nominal)
    notes = [
        *about,
        f"Design {row['design_id']}, written on {datetime.date.today()}. Nominal figures, without ranges.",
        "Change the yellow cells, here and in the bill. The design's speed and power stay as they are.",
    ]
    first = [[Cell(scorer.space.name, "title")], *([Cell(one, "note")] for one in notes)]
    first += [*heading("Results"), *_results(scorer, row, trace)]
    first += [*heading("Inputs"), *_inputs(scorer, row, trace)]
    life_years, prepaid = scalar(trace.plant.life_s) / YEAR_S, bool(scalar(trace.plant.capital.prepaid_s))
    sheets = [
        Sheet("Summary", WIDTHS, first, has_header=False),
        bill_sheet(scorer, row, trace.plant),
        years_sheet(cash_flow(trace), life_years, prepaid=prepaid),
        workings_sheet(trace, support_share_of(scorer.space.options.get(row["option"]))),
    ]
    return xlsx(sheets, currency())
