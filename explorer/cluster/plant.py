"""What is ordered for a design, and its money and power, whatever it runs."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from explorer.cluster.figures import Figures
from explorer.cluster.machine import Machine, Names, looked_up, machine_of, part_names
from explorer.cluster.records import shared
from explorer.model.arrays import DAY_S, HOUR_S, YEAR_S, Array, choose, some
from explorer.model.hardware import Hardware
from explorer.model.plant import cost
from explorer.model.plant.bom import GROUPS, HARDWARE_GROUPS, Bill, Counts, bill_of_materials
from explorer.model.plant.cost import Ownership
from explorer.model.plant.life import Capital, paid_by
from explorer.model.plant.scope import Terms, kind_of
from explorer.model.plant.servers import shed_it_w
from explorer.model.plant.services import is_labour
from explorer.schema.batch import Vector, each
from explorer.schema.designs import Designs

# A part is of use in the grown cluster only if these other parts stay the same too.
_GOES_WITH = {"nic": ("scale_out",), "optics": ("nic",), "nic_optics": ("nic",), "copper": ("nic",)}


class Premises(NamedTuple):
    """What the designs of a space are built around."""

    dataset_bytes: float = 0.0
    existing_gpus: int = 0
    existing: Designs | None = None  # the cluster that they form
    terms: Mapping[str, Terms] = {}  # by option, where a quote has any


class Order(NamedTuple):
    """What is settled at nominal figures, and stays so under the draws."""

    counts: Counts
    quote_usd: Array  # NaN where there is none
    owned: tuple[Array, ...]  # of each line of the bill, the share that is there already; or no lines
    has_gpus: Array  # beyond those that are owned
    unreleased: Array  # has a part or a pairing that the accelerator's own delivery time does not cover
    life_s: Array  # over which money is summed; a drawn one would make the shortest life the cheapest
    lacking: tuple[Array, ...] = ()  # for each line of the bill, 1 where the quote lacks it; or no lines
    support_s: Array = 0.0  # that the quote includes
    support_usd: Array = 0.0  # and its part of the price


class Rates(NamedTuple):
    """What time on some GPUs costs."""

    usd_per_busy_s: Array = 0.0
    rental_usd_per_s: Array = 0.0
    busy_w: Array = 0.0  # mean draw at the meter
    usd_per_s: Array = 0.0  # if they always have some work


class Plant(NamedTuple):
    bill: Bill
    ownership: Ownership
    rates: Rates
    lead_s: Array  # from the order to a working cluster
    columns: dict[str, Array]
    owned: tuple[Array, ...]  # as in the order
    capital: Capital
    life_s: Array
    lacking: tuple[Array, ...] = ()  # as in the order
    support_usd: Array = 0.0


def _owned(figures: Figures, premises: Premises, names: Names, bill: Bill) -> tuple[Array, ...]:
    if premises.existing is None:
        return ()
    old_names = part_names(figures.catalog, premises.existing.row(0))
    old_bill = bill_of_materials(*shared(machine_of(figures, premises.existing, premises.dataset_bytes)))
    shares: list[Array] = []
    for line, old in zip(bill.lines, old_bill.lines, strict=True):
        part = line.figure.partition(".")[0]
        same = math.prod(names[key] == old_names[key] for key in (part, *_GOES_WITH.get(part, ())))
        more = line.amount > old.amount
        shares.append(same * np.where(more, old.amount / np.where(line.amount == 0, 1, line.amount), 1))
    # Whatever is bought is shipped and installed, even where it replaces something.
    hardware = [
        (line.usd, share)
        for line, share in zip(bill.lines, shares, strict=True)
        if line.group in HARDWARE_GROUPS and not is_labour(line)
    ]
    installed = sum(usd * share for usd, share in hardware) / np.maximum(sum(usd for usd, _ in hardware), 1)
    return tuple(installed if is_labour(line) else one for line, one in zip(bill.lines, shares, strict=True))


def order_of(
    figures: Figures, premises: Premises, designs: Designs, names: Names, machine: Machine, maturity: Vector
) -> Order:
    bill = bill_of_materials(*machine)
    own = looked_up(figures.catalog, "accelerator", designs.accelerator, "maturity", object)
    order = Order(
        counts=bill.counts,
        quote_usd=np.rint(designs.price_usd),
        owned=_owned(figures, premises, names, bill),
        has_gpus=designs.gpus > premises.existing_gpus,
        unreleased=(maturity != "shipping") & (maturity != own),
        life_s=machine.hw.site.lifetime_s,
    )
    return _on_terms(order, premises.terms, designs, bill) if premises.terms else order


def _on_terms(order: Order, terms: Mapping[str, Terms], designs: Designs, bill: Bill) -> Order:
    quoted = ~np.isnan(order.quote_usd)

    def column(read: Callable[[Terms], float]) -> Array:
        return each(lambda name: read(terms.get(name, Terms())), designs.option) * quoted

    kinds = {kind for one in terms.values() for kind in one.gaps}
    lacks = {kind: column(lambda one: kind in one.gaps) for kind in kinds}  # noqa: B023, called at once
    return order._replace(
        lacking=tuple(lacks.get(kind_of(line), 0.0) for line in bill.lines),
        support_s=column(lambda one: one.support_years * YEAR_S),
        support_usd=np.fmin(column(lambda one: np.rint(one.support_usd)), order.quote_usd),
    )


def gap_usd(bill: Bill, order: Order) -> dict[str, Array]:
    """By group, what the quote lacks and is not owned already."""
    gaps: dict[str, Array] = {}
    for at, lacking in enumerate(order.lacking):
        if some(lacking):
            line, new = bill.lines[at], 1 - order.owned[at] if order.owned else 1
            gaps[line.group] = gaps.get(line.group, 0.0) + lacking * np.rint(new * line.usd)
    return gaps


def _capex(bill: Bill, order: Order) -> tuple[dict[str, Array], Capital]:
    """A quote prices the new hardware, installed; its gaps, the building and extra capital come on top."""
    parts = new = bill.group_usd
    if order.owned:  # line by line, so that what is all owned costs exactly nothing
        new = dict.fromkeys(GROUPS, 0.0)
        for line, owned in zip(bill.lines, order.owned, strict=True):
            new[line.group] = new[line.group] + np.rint((1 - owned) * line.usd)
    listed = sum(new[group] for group in HARDWARE_GROUPS)
    owned_hardware = sum(parts[group] for group in HARDWARE_GROUPS) - listed if order.owned else 0.0
    gaps = gap_usd(bill, order)
    gaps_usd = sum(gaps.values(), 0.0)
    bought = np.where(np.isnan(order.quote_usd), listed, order.quote_usd + gaps_usd)
    columns = {
        "capex_usd": bought + owned_hardware + (parts["facility"] + parts["extra"]),
        **{f"capex_{group}_usd": usd - gaps[group] if group in gaps else usd for group, usd in parts.items()},
        "capex_gaps_usd": gaps_usd,
        "capex_adjustment_usd": bought - listed,
        "purchase_usd": bought + (new["facility"] + parts["extra"]),
    }
    # Support that a quote holds needs no support, and cannot be sold.
    goods_usd, new_usd = (
        columns["capex_usd"] - parts["facility"] - order.support_usd,
        bought - order.support_usd,
    )
    # A quote is taken to hold the share of labour that our bill does.
    labour_usd = choose(
        np.isnan(order.quote_usd),
        lambda: bill.labour_usd,
        lambda: bill.labour_usd * goods_usd / np.maximum(bill.usd(*HARDWARE_GROUPS, "extra"), 1),
    )
    sold_usd = new_usd * (1 - labour_usd / np.maximum(new_usd + owned_hardware, 1))
    supported = goods_usd - labour_usd
    prepaid = supported * ((new_usd - gaps_usd) / np.maximum(goods_usd, 1))
    return columns, Capital(
        columns["purchase_usd"], supported, sold_usd, new["facility"], prepaid, order.support_s
    )


def _lead_s(hw: Hardware, order: Order) -> Array:
    """The accelerator's own time includes the work on site, which also waits for the hall and late parts."""
    on_site_s = hw.services.on_site_s
    ordered_s = order.has_gpus * np.maximum(hw.gpu.delivery_s, hw.facility.lead_s + on_site_s)
    return np.maximum(ordered_s, order.unreleased * (hw.site.unreleased_delivery_s + on_site_s))


def plant_of(machine: Machine, order: Order) -> Plant:
    hw, layout = machine
    bill = bill_of_materials(hw, layout, order.counts)
    (capex, capital), lead_s = _capex(bill, order), _lead_s(hw, order)
    equipment_usd = capex["capex_usd"] - capex["capex_facility_usd"]
    costs = cost.ownership(
        hw,
        equipment_usd=equipment_usd,
        labour_usd=equipment_usd - capital.supported,
        building_usd=capex["capex_facility_usd"],
        it_w=bill.it_w,
        shed_w=shed_it_w(hw, layout),
        managed_nics=layout.nic_links * (order.counts.gear.managers > 0),
        prepaid_usd=capital.prepaid,
        prepaid_s=capital.prepaid_s,
    )
    meter_w = cost.meter_w(hw, bill.it_w)
    always_usd_per_s = costs.per_busy_s(1.0)
    rates = Rates(
        usd_per_busy_s=always_usd_per_s,  # until `at_use`
        rental_usd_per_s=hw.cluster.gpus * hw.gpu.rental_usd_per_gpu_s,
        busy_w=meter_w * hw.site.busy_power_share,
        usd_per_s=always_usd_per_s,
    )
    cables = layout.nic_links + layout.trunk_links
    columns = capex | {
        "breakeven_utilization": cost.breakeven_utilization(costs, rates.rental_usd_per_s),
        "power_kw": meter_w / 1e3,
        "it_power_kw": bill.it_w / 1e3,
        "racks": order.counts.housing.racks,
        "delivery_days": lead_s / DAY_S,
        "tiers": layout.clos.tiers,
        "switches": layout.clos.switches,
        "cables": cables,
        "transceivers": 2 * (cables - layout.copper_links),
    }
    plant = Plant(bill, costs, rates, lead_s, columns, order.owned, capital, order.life_s)
    return at_use(plant._replace(lacking=order.lacking, support_usd=order.support_usd), hw)


def at_use(plant: Plant, hw: Hardware) -> Plant:
    """With all that follows from the site's `utilization`."""
    use, life_s = hw.site.utilization, plant.life_s
    rates = plant.rates._replace(usd_per_busy_s=plant.ownership.per_busy_s(use))
    columns = {
        "utilization": use,
        "usd_per_gpu_hour": rates.usd_per_busy_s * HOUR_S / hw.cluster.gpus,
        "tco_usd": sum(paid_by(hw, plant.capital, plant.ownership, time_s=life_s, life_s=life_s)),
        "rent_tco_usd": use * life_s * rates.rental_usd_per_s,
    }
    return plant._replace(rates=rates, columns=plant.columns | columns)
