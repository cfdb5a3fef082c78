"""One design's bill as it would be ordered, with the catalogue's figure behind each price."""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import TypedDict

import numpy as np

from explorer.catalog.entries import Catalog, Entry, Figure
from explorer.catalog.units import base_name
from explorer.cluster.machine import PARTS, part_names
from explorer.cluster.plant import Plant
from explorer.model.arrays import YEAR_S, Array
from explorer.model.plant.bom import HARDWARE_GROUPS
from explorer.model.plant.line import Line
from explorer.model.plant.servers import SERVERS, SPARE_TRAYS
from explorer.schema.designs import Design
from explorer.wording import listed, relative
from explorer.words.describe import value_name


class BillLine(TypedDict):
    group: str  # the column capex_GROUP_usd; but a server's contents count in the columns of their own kinds
    item: str
    part: str  # the catalogue's entry
    quantity: float
    unit: str
    unit_usd: float
    total_usd: float
    power_kw: float
    basis: str
    figure: str  # KIND.NAME.FIELD of the price
    source: str
    date: str  # of the price; empty for a user's own that has none
    to_order: float  # the quantity, less what an existing cluster has
    priced_by: str  # "quote", "gap" for what a quote lacks, or else "catalog"


def scalar(values: Array) -> float:
    """The value of one design at nominal figures."""
    return float(np.asarray(values).item())


def listed_lines(catalog: Catalog, design: Design, plant: Plant) -> list[BillLine]:
    """Whole units at our prices, whatever a quote says. The plant is that of this design alone."""
    names, items = part_names(catalog, design), dict[str, list[Line]]()
    owned = dict[str, float]()
    gaps = {line.item for line, lacks in zip(plant.bill.lines, plant.lacking, strict=False) if scalar(lacks)}
    for line, share in zip(plant.bill.lines, plant.owned or repeat(0.0), strict=False):
        if scalar(line.usd) or scalar(line.watts) or line.in_server:
            items.setdefault(line.item, []).append(line)
            owned.setdefault(line.item, scalar(share))
    lines = [_ordered(catalog, design, names, parts, owned[item]) for item, parts in items.items()]
    if design["price_usd"] is None:
        return lines
    return [_marked(line, lacking=item in gaps) for item, line in zip(items, lines, strict=True)]


def bill_lines(catalog: Catalog, design: Design, plant: Plant) -> list[BillLine]:
    """Whole units at whole dollars, summing to `capex_usd`."""
    lines = listed_lines(catalog, design, plant)
    if design["price_usd"] is None:
        return lines
    support_usd, years = scalar(plant.support_usd), scalar(plant.capital.prepaid_s) / YEAR_S
    support = _of_the_quote(
        design, "Support" + f" for {years:g} years" * bool(years) + ", as quoted", support_usd
    )
    gap_usd = scalar(plant.columns["capex_adjustment_usd"]) - support_usd
    return _with_quote(design, lines, gap_usd) + [support] * bool(support_usd)


def _marked(line: BillLine, *, lacking: bool) -> BillLine:
    if line["group"] not in HARDWARE_GROUPS or not line["to_order"]:
        return line
    return {**line, "group": "gaps", "priced_by": "gap"} if lacking else {**line, "priced_by": "quote"}


def _with_quote(design: Design, lines: Sequence[BillLine], gap_usd: float) -> list[BillLine]:
    """A quote below our prices is a discount on every line that it covers, so that none is negative."""
    item, ours_usd = "The quote less our prices for the new hardware", sum(one["total_usd"] for one in lines)
    if gap_usd < 0:
        discount = -gap_usd / sum(one["total_usd"] for one in lines if one["group"] in HARDWARE_GROUPS)
        lines = [_discounted(one, discount) if one["group"] in HARDWARE_GROUPS else one for one in lines]
        item = f"Rounding to the quote, which takes {relative(discount)} off our prices"
    left_usd = ours_usd + gap_usd - sum(one["total_usd"] for one in lines)
    return [*lines, _of_the_quote(design, item, left_usd)]


def _of_the_quote(design: Design, item: str, usd: float) -> BillLine:
    return BillLine(
        group="adjustment",
        item=item,
        part=design["option"] or "",
        quantity=1.0,
        unit="lot",
        unit_usd=usd,
        total_usd=usd,
        power_kw=0.0,
        basis="user",
        figure=f"option.{design['option']}.price_usd",
        source=f"A quote of {design['price_usd']:,.0f} USD",
        date="",
        to_order=1.0,
        priced_by="quote",
    )


def _discounted(line: BillLine, discount: float) -> BillLine:
    unit_usd = float(math.floor(line["unit_usd"] * (1 - discount)))
    source = f"Our {line['unit_usd']:,.0f} USD, less the quote's discount. {line['source']}"
    return {**line, "unit_usd": unit_usd, "total_usd": line["quantity"] * unit_usd, "source": source}


def _price(catalog: Catalog, names: dict[str, str], line: Line) -> tuple[Entry, str, Figure]:
    part, _, field = line.figure.partition(".")
    entry = catalog.entry(PARTS[part][1], names[part])
    return entry, *next(pair for pair in entry.figures.items() if base_name(pair[0], pair[1].unit) == field)


def _ordered(
    catalog: Catalog, design: Design, names: dict[str, str], parts: Sequence[Line], owned: float
) -> BillLine:
    """The first of an item's parts names its price."""
    line = parts[0]
    entry, key, figure = _price(catalog, names, line)
    return BillLine(
        group=line.group,
        item=_item(design, catalog.entry("accelerator", design["accelerator"]), line),
        part=entry.name,
        quantity=scalar(line.quantity),
        unit=line.unit,
        unit_usd=sum(scalar(one.unit_usd) for one in parts),
        total_usd=sum(scalar(one.usd) for one in parts),
        power_kw=sum(scalar(one.watts) for one in parts) / 1e3,
        basis=figure.basis,
        figure=f"{entry.kind}.{entry.name}.{key}",
        source=figure.source or f"Our estimate. {figure.note}".strip(),
        date=figure.date,
        to_order=scalar(line.quantity) * (1 - owned),
        priced_by="catalog",
    )


def _item(design: Design, gpu: Entry, line: Line) -> str:
    """With what a supplier must know of it."""
    if line.item == SERVERS:
        return _servers(design, gpu, servers=round(scalar(line.size)))
    details = {
        SPARE_TRAYS: f"each with {_contents(design, gpu)}",
        "Pool chassis": f"each with {scalar(line.size):,.0f} GB",
        "File system": f"{design['shared_storage_tb']:,.6g} TB at {design['shared_storage_gb_s']:,.6g} GB/s",
        "Object store": f"{design['object_storage_gb_s']:,.6g} GB/s",
        "Storage network": f"{design['storage_nic_gbps']}G for each server",
        "DC power feed": f"{scalar(line.size):,.0f} kW",
        "Splitters for the planes": f"each from one cable to {design['planes']}",
        "Building": f"for {scalar(line.size):,.0f} kW of IT",
    }
    return f"{line.item}, {details[line.item]}" if line.item in details else line.item


def _servers(design: Design, gpu: Entry, servers: int) -> str:
    cooled = f"{design['cooling']} cooling"
    if (design["power_cap_w"] or gpu["tdp_w"]) < gpu["tdp_w"]:
        cooled += f"; each GPU limited to {design['power_cap_w']:,g} W"
    fabric = f"{value_name('scale_up', design['scale_up'])} domain of {design['scale_up_domain']:,}"
    if servers == 1:
        return f"Servers, each with {_contents(design, gpu)}; {fabric}; {cooled}"
    whole = "Racks" if servers == gpu["rack_servers"] else "Systems"
    return f"{whole} of {servers} servers, each with {_contents(design, gpu)}; {fabric}; {cooled}"


def _contents(design: Design, gpu: Entry) -> str:
    hbm = f" with {design['hbm_gb']:,g} GB" if design["hbm_gb"] != gpu["hbm_gb"] else ""
    kind = value_name("local_storage", design["local_storage"])
    nic = f" ({design['nic']})" if design["nic"] else ""
    parts = [
        f"{gpu['gpus_per_server']} {value_name('accelerator', gpu.name)}{hbm}",
        f"a {design['cpu_cores']}-core host",
        f"{design['host_memory_gb']:,g} GB of memory",
        f"{design['drives']} x {design['drive_tb']:g} TB {kind}" if design["drives"] else "",
        f"{design['rails']} x {design['nic_gbps']}G NICs{nic}" if design["rails"] else "",
    ]
    return listed([part for part in parts if part])
