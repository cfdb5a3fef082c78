"""A quote beside our own bill: its gaps priced, each line against our benchmark, and what to ask for."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict

from explorer.analysis.bill import scalar
from explorer.catalog.entries import Catalog
from explorer.cluster.machine import Machine
from explorer.cluster.plant import Plant
from explorer.model.arrays import YEAR_S
from explorer.model.plant.life import support_share
from explorer.model.plant.line import Line
from explorer.model.plant.scope import KINDS, Terms, kind_of
from explorer.readers.quotes.hardware import named_in
from explorer.readers.quotes.read import Quote, QuoteLine
from explorer.readers.quotes.words import plain, says
from explorer.schema.designs import Design
from explorer.wording import listed, money, relative

DEAR = 0.15  # above our benchmark by more than our prices are worth arguing over
FEW = 0.75  # of the switches that our fabric needs; a quote's may have more ports
MOST_HAGGLES = 3


class Benchmarked(QuoteLine):
    usd: float | None  # with its share of the discounts; None without an exchange rate
    benchmark_usd: float | None  # our price for the same quantity; None where we have none alike


class Group(TypedDict):
    group: str
    title: str
    quoted_usd: float | None
    benchmark_usd: float  # our bill's, for the same cluster
    gap_usd: float


class Offer(TypedDict):
    """Beside the keys of a `Quote`. What needs a rate, or an accelerator and its count, is None without."""

    price_usd: float | None
    gaps_usd: float | None
    unshown_usd: float | None  # lesser parts of the groups that it has, such as freight, that no line shows
    later_support_usd: float | None  # for the rest of the life, undiscounted
    like_for_like_usd: float | None  # the sum of those four
    like_for_like_usd_per_gpu: float | None
    benchmark_usd: float | None  # the same sum, all at our prices
    lifetime_years: float
    groups: list[Group]
    asks: list[str]


def offer_of(
    catalog: Catalog,
    quote: Quote,
    terms: Terms,
    price_usd: float | None,
    built: tuple[Design, Machine, Plant] | None,
) -> dict[str, Any]:
    """A `Quote` and an `Offer` in one. The plant is that of the option, at nominal figures."""
    paid = sum(line["total"] for line in quote["lines"] if line["group"] != "discount")
    lines = [
        Benchmarked(
            **line,
            usd=None
            if price_usd is None or line["group"] == "discount"
            else line["total"] * price_usd / paid,
            benchmark_usd=None,
        )
        for line in quote["lines"]
    ]
    life_years = catalog.entry("assumptions", "default")["lifetime_years"]
    unknown = dict.fromkeys(Offer.__annotations__) | {"price_usd": price_usd, "lifetime_years": life_years}
    if built is None:
        asks = ["Which accelerator it is, and how many."]
        return {**quote, **unknown, "lines": lines, "groups": [], "asks": asks}
    design, (hw, _), plant = built
    ours = _ours(plant)
    hardware_usd = sum(usd for kind, usd in ours.items() if kind not in ("installation", "freight"))
    site, whole_life_s = hw.site, scalar(plant.life_s)
    ours["support"] = hardware_usd * scalar(support_share(site, terms.support_years * YEAR_S))
    for line in lines:
        line["benchmark_usd"] = _benchmark(catalog, line, lines, ours, design, plant)
    groups = _groups(lines, ours, terms, priced=price_usd is not None)
    gaps_usd = sum(ours[kind] for kind in terms.gaps)
    unshown_usd = sum(ours[kind] for kind in _unshown(quote, terms, ours))
    life_share, paid_share = (
        support_share(site, min(whole_life_s, one)) for one in (whole_life_s, terms.support_years * YEAR_S)
    )
    capital = plant.capital
    later_usd = (
        None if price_usd is None else scalar(capital.supported * life_share - capital.prepaid * paid_share)
    )
    whole_usd = (
        None if price_usd is None or later_usd is None else price_usd + gaps_usd + unshown_usd + later_usd
    )
    bought_usd = sum(usd for kind, usd in ours.items() if kind != "support")
    offer = Offer(
        price_usd=price_usd,
        gaps_usd=gaps_usd,
        unshown_usd=unshown_usd,
        later_support_usd=later_usd,
        like_for_like_usd=whole_usd,
        like_for_like_usd_per_gpu=whole_usd and whole_usd / (quote["gpus"] or design["gpus"]),
        benchmark_usd=bought_usd + hardware_usd * scalar(support_share(site, whole_life_s)),
        lifetime_years=life_years,
        groups=groups,
        asks=[
            *_asks_of_scope(quote, terms, ours, design, plant),
            *_asks_of_support(terms.support_years, life_years, later_usd),
            *_asks_of_prices(lines),
        ],
    )
    # A lone server has no switches to lack.
    return {**quote, **offer, "lines": lines, "gaps": [one["group"] for one in groups if one["gap_usd"]]}


def _new(plant: Plant) -> Iterator[tuple[Line, float]]:
    """Each line of the hardware, with the share of it that is not owned already."""
    for at, line in enumerate(plant.bill.lines):
        if kind_of(line) in KINDS:
            yield line, 1 - scalar(plant.owned[at]) if plant.owned else 1.0


def _ours(plant: Plant) -> dict[str, float]:
    usd = dict.fromkeys(KINDS, 0.0)
    for line, share in _new(plant):
        usd[kind_of(line)] += round(share * scalar(line.usd))
    return usd


def _each_usd(plant: Plant, figure: str) -> float | None:
    return next((scalar(line.unit_usd) for line in plant.bill.lines if line.figure == figure), None)


def _benchmark(
    catalog: Catalog,
    line: Benchmarked,
    lines: Sequence[Benchmarked],
    ours: Mapping[str, float],
    design: Design,
    plant: Plant,
) -> float | None:
    """By the unit where our bill has the same one; else the whole kind's, for the only line of it."""
    kinds, quantity, text = line["kinds"], line["quantity"] or 1, line["description"]
    if not (kinds and line["total"] > 0):
        return None
    named = named_in(catalog, text, quantity) if kinds[0] == "servers" else None
    # A bundle's price is also for the parts that are listed under it at none.
    parts = [kind for one in lines if one["how"].endswith(f"line {line['line']}") for kind in one["kinds"]]
    covered = {*kinds, *parts}
    if named and named.entry and named.entry.name == design["accelerator"] and named.each and not named.card:
        server_usd = sum(scalar(one.usd) for one in plant.bill.lines if one.in_server)
        others = sum(ours[kind] for kind in covered - {"servers"})
        return float(quantity * named.each * server_usd / design["gpus"] + others)
    if (figure := _unit_figure(kinds, text)) and (quantity > 1 or kinds != ["links"]) and not parts:
        size = _switch_size(catalog, design, text) if kinds == ["switches"] else 1.0
        return (each_usd := _each_usd(plant, figure)) and quantity * each_usd * size
    shared = any(one is not line and one["total"] > 0 and covered & {*one["kinds"]} for one in lines)
    apart = kinds[0] == "servers" and any(
        one["total"] and one["group"] in ("nics", "memory", "drives") for one in lines
    )
    return None if shared or apart else sum(ours[kind] for kind in covered) or None


def _switch_size(catalog: Catalog, design: Design, text: str) -> float:
    """Its bandwidth over that of our switch, where the line states its ports and their speed."""
    found = re.search(r"(\d+) ?(?:x|\*|-? ?ports?|口) ?(\d00) ?g", plain(text))
    if not (found and design["switch"]):
        return 1.0
    ours = catalog.entry("switch", design["switch"])
    return float(int(found[1]) * int(found[2]) / (ours["ports"] * ours["port_gbps"]))


def _unit_figure(kinds: Sequence[str], text: str) -> str | None:
    if len(kinds) > 1:
        return None
    if kinds[0] == "links":
        found = [name for name in ("transceiver", "fibre") if says("links", name, text)]
        twin = "optics" if says("links", "twin", text) else "nic_optics"
        return {"transceiver": f"{twin}.price_usd", "fibre": "optics.cable_usd"}[found[0]] if found else None
    if kinds[0] == "management_network" and says("kinds", "switches", text):
        return f"management.{'oob' if says('links', 'out_of_band', text) else 'inband'}_switch_usd"
    return {"switches": "switch.price_usd", "management_servers": "management.server_usd"}.get(kinds[0])


def _groups(
    lines: Sequence[Benchmarked], ours: Mapping[str, float], terms: Terms, *, priced: bool
) -> list[Group]:
    """A server's parts count with it, as they do in our bill."""
    quoted, benchmark, gaps = (dict[str, float]() for _ in range(3))
    for kind, usd in ours.items():
        group = KINDS[kind].group
        benchmark[group] = benchmark.get(group, 0) + usd
        gaps[group] = gaps.get(group, 0) + usd * (kind in terms.gaps)
    for line in lines:
        group = "servers" if line["group"] in ("nics", "memory", "drives") else line["group"] or "unplaced"
        quoted[group] = quoted.get(group, 0) + (line["usd"] or 0)
    return [
        Group(
            group=group,
            title=title,
            quoted_usd=quoted.get(group, 0.0) if priced else None,
            benchmark_usd=benchmark.get(group, 0.0),
            gap_usd=gaps.get(group, 0.0),
        )
        for group, title in GROUP_TITLES.items()
        if quoted.get(group) or benchmark.get(group)
    ]


GROUP_TITLES = {
    "servers": "Servers",
    "switches": "Scale-out switches",
    "links": "Cables and optics",
    "storage": "Shared storage",
    "plant": "Racks and PDUs",
    "management": "Management servers and networks",
    "services": "Installation, freight and spares",
    "support": "Support",
    "software": "Software",
    "other": "Other things",
    "unplaced": "Lines that are not placed",
}


def _unshown(quote: Quote, terms: Terms, ours: Mapping[str, float]) -> list[str]:
    known = (*quote["covers"], *terms.gaps, "support", "servers")
    return [kind for kind in KINDS if ours[kind] and kind not in known]


def _asks_of_scope(
    quote: Quote, terms: Terms, ours: Mapping[str, float], design: Design, plant: Plant
) -> Iterator[str]:
    sizes = {
        "storage": f" ({design['shared_storage_tb']:,.6g} TB at {design['shared_storage_gb_s']:,.6g} GB/s)"
    }
    for group in GROUP_TITLES:
        if kinds := [kind for kind in terms.gaps if KINDS[kind].group == group and ours[kind]]:
            things = listed([KINDS[kind].title + sizes.get(kind, "") for kind in kinds])
            yield f"A price for {things}. We have added {money(sum(ours[kind] for kind in kinds))}."
    if silent := _unshown(quote, terms, ours):
        things = listed([f"{KINDS[kind].title} ({money(ours[kind])})" for kind in silent])
        yield f"Whether it includes {things}. No line shows that; it is not counted as a gap."
    if "storage" in quote["covers"] and "shared_storage_tb" not in quote["knobs"]:
        yield f"The usable size and the rate of the storage. Our benchmark is for ours{sizes['storage']}."
    counts = Counter[str]()
    for line in quote["lines"]:
        counts[line["kinds"][0] if len(line["kinds"]) == 1 else ""] += round(line["quantity"] or 0)
    needed = round(
        sum(scalar(line.quantity) * share for line, share in _new(plant) if line.group == "switches")
    )
    if 0 < counts["switches"] < FEW * needed:
        yield f"How the fabric is wired: it lists {counts['switches']:,} switches, and ours has {needed:,}."
    for line in quote["lines"]:
        if line["group"] is None:
            yield f"What line {line['line']} is: {line['description'][:80] or 'it has no description'}."


def _asks_of_support(years: float, life_years: float, later_usd: float | None) -> Iterator[str]:
    if years < life_years:
        span = f"from year {years + 1:.0f} " if years and not years % 1 else ""
        ours = f" We have allowed {money(later_usd)}." if later_usd else ""
        yield f"A price for support {span}to the end of year {life_years:g}.{ours}"


def _asks_of_prices(lines: Sequence[Benchmarked]) -> Iterator[str]:
    pairs = [(line, line["usd"], line["benchmark_usd"]) for line in lines]
    dear = [(usd - ours, ours, line) for line, usd, ours in pairs if usd and ours and usd > (1 + DEAR) * ours]
    for over_usd, ours, line in sorted(dear, key=lambda one: -one[0])[:MOST_HAGGLES]:
        yield (
            f"A better price for line {line['line']} ({KINDS[line['kinds'][0]].title}): it is "
            f"{money(over_usd)} ({relative(over_usd / ours)}) above our benchmark."
        )
