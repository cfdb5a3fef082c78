"""From the bill to a steady year: `cluster.plant` and `model.plant.cost` in formulas."""

import math
from collections.abc import Iterator

import numpy as np

from explorer.exports.workbook.cells import Sheet
from explorer.exports.workbook.labelled import ANY, WIDTHS, YEAR_H, Line, given, heading, result
from explorer.model.arrays import HOUR_S, YEAR_S
from explorer.model.plant.cost import meter_w
from explorer.model.plant.servers import shed_it_w
from explorer.scoring.score import Trace


def _support_worth(years: str) -> str:
    """The present value of the support's rates until then."""
    whole, first = (f"PV(cost_of_capital,{one},-1)" for one in (years, f"MIN({years},warranty)"))
    return f"(support_rate*{first}+later_support_rate*({whole}-{first}))"


# fmt: off
def _from_the_model(trace: Trace, support_share: float | None) -> Iterator[Line]:
    (hw, layout), plant = trace.allocation.machine, trace.plant
    busy_w = plant.bill.it_w * hw.site.busy_power_share
    idle_w = np.minimum((plant.bill.it_w + shed_it_w(hw, layout)) * hw.site.idle_power_share, busy_w)
    yield given("GPUs", "gpus", hw.cluster.gpus, "count", None)
    yield given("Power at the meter with work, kW", "busy_kw", meter_w(hw, busy_w) / 1e3, "number", ANY)
    yield given("Power at the meter without, kW", "idle_kw", meter_w(hw, idle_w) / 1e3, "number", ANY)
    yield given("The building's life, years", "hall_life", hw.facility.life_s / YEAR_S, "number",
                (1, math.inf))
    yield given("Of the GPUs, the share that would be rented", "rented_share",
                trace.columns["utilization"] / hw.site.utilization, "share", None,
                "Under 100% where they would follow the traffic")
    yield result("Of a quote, what is for support", "quoted_support", plant.support_usd, "money",
                 f"{support_share:.12g}*quote" if support_share else "")
    yield given("The years of support that it holds", "quoted_years", plant.capital.prepaid_s / YEAR_S,
                "number", None)


def _goods(trace: Trace) -> Iterator[Line]:
    capital, usd, support_usd = trace.plant.capital, trace.columns, trace.plant.support_usd
    goods_usd = usd["capex_usd"] - usd["capex_facility_usd"] - support_usd
    new_usd = capital.purchase - capital.building - usd["capex_extra_usd"] - support_usd
    yield result("Goods, installed", "goods", goods_usd, "money", "capex-building-quoted_support")
    yield result("Of those, the new", "new_goods", new_usd, "money",
                 "purchase-new_building-extra_capital-quoted_support")
    yield result("Labour in the goods", "labour", goods_usd - capital.supported, "money",
                 "goods*listed_labour/(listed_hardware+listed_labour+extra_capital)",
                 "A quote is taken to hold the share that our bill does")
    yield result("Supported", "supported", capital.supported, "money", "goods-labour")
    yield result("Of that, under a quote's own support", "prepaid", capital.prepaid, "money",
                 "supported*(new_goods-gaps)/goods", "For as many years as it holds")
    yield result("Sold at the end, at its price when new", "sold", capital.sold, "money",
                 "new_goods*(1-labour/(goods-extra_capital))")


def _steady_year(trace: Trace) -> Iterator[Line]:
    costs, gpus = trace.plant.ownership, trace.allocation.machine.hw.cluster.gpus
    support = f"supported*{_support_worth('life')}-prepaid*{_support_worth('MIN(quoted_years,life)')}"
    yield result("Capital, with interest", "capital", costs.capital * YEAR_S, "money",
                 "PMT(cost_of_capital,life,building-capex)+PMT(cost_of_capital,hall_life,-building)")
    yield result("Support", "support", costs.support * YEAR_S, "money",
                 f"({support})/PV(cost_of_capital,life,-1)", "The steady sum that is worth the yearly ones")
    yield result("Energy, if never at work", "idle_energy", costs.idle_energy * YEAR_S, "money",
                 f"idle_kw*power_price*{YEAR_H}")
    yield result("Energy, if always at work", "busy_energy", costs.busy_energy * YEAR_S, "money",
                 f"busy_kw*power_price*{YEAR_H}")
    yield result("Paid with or without work", "standing", costs.standing * YEAR_S, "money",
                 "capital+support+hall+staff+idle_energy")
    yield result("A GPU-hour, if always at work", "busy_gpu_hour", costs.per_busy_s(1.0) * HOUR_S / gpus,
                 "rate", f"(standing+busy_energy-idle_energy)/(gpus*{YEAR_H})")
    yield result("The same work rented", "yearly_rent",
                 trace.columns["rent_tco_usd"] / trace.plant.life_s * YEAR_S, "money",
                 f"utilization*rented_share*gpus*rent_rate*{YEAR_H}")
# fmt: on


def workings_sheet(trace: Trace, support_share: float | None) -> Sheet:
    """With a share, the price of support follows the quote's."""
    rows = [*heading("From the model")[1:], *_from_the_model(trace, support_share)]
    rows += [*heading("What is supported and sold"), *_goods(trace)]
    rows += [*heading("A steady year"), *_steady_year(trace)]
    return Sheet("Workings", WIDTHS, rows, has_header=False)
