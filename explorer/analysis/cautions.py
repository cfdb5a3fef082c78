"""What a buyer should know before trusting one design's figures."""

import json
from collections.abc import Iterator, Sequence

import numpy as np

from explorer.analysis.bill import BillLine
from explorer.analysis.members import Alone
from explorer.analysis.subject import Row
from explorer.cluster.machine import part_names
from explorer.cluster.maturity import objections_to, unconfirmed_words, unreleased_words
from explorer.model.plant.bom import HARDWARE_GROUPS
from explorer.model.plant.power_cap import clock_share
from explorer.model.plant.scope import KINDS
from explorer.schema.designs import Design
from explorer.schema.power import full_speed_w
from explorer.space.offers import doubts_of
from explorer.space.space import Space
from explorer.wording import listed, money, relative

SAFE_CHANCE = 0.9
SURE_FIT = 0.99
_SOFT_PRICES = {"estimate": "estimated prices", "reported": "prices that others reported"}


def cautions(
    space: Space, row: Row, design: Design, bill: Sequence[BillLine], jobs: Sequence[Alone]
) -> list[str]:
    return [
        *_maturity(space, design),
        *rounding(space, row),
        *_limits(row),
        *(job.said(one) for job in jobs for one in memory_edge(job.row)),
        *_evidence(row),
        *_power_limit(space, design),
        *_prices(design, bill, row["capex_usd"]),
        *software_limits(space, row),
        *_software(space, row),
        *_quote_scope(space, row, design),
        _left_out(row),
    ]


def _maturity(space: Space, design: Design) -> Iterator[str]:
    if unsold := [one.words for one in objections_to(space.catalog, design) if one.certain]:
        yield f"Hypothetical: {'; '.join(unsold)}."
    if late := unreleased_words(space.catalog, part_names(space.catalog, design)):
        yield f"{late[0].upper()}{late[1:]}. Figures and dates may change."
    yield from filter(None, [unconfirmed_words(space.catalog, design)])


def rounding(space: Space, row: Row) -> Iterator[str]:
    """Says so where the design has more GPUs than were asked for. A range asks for no one size."""
    own = space.options[row["option"]].knobs if row["option"] in space.options else {}
    if space.gpus_range and "gpus" not in own:
        return
    sizes = [own["gpus"]] if "gpus" in own else space.axes.get("gpus", [space.fixed.get("gpus", 0)])
    asked = max((size for size in sizes if size <= row["gpus"]), default=row["gpus"])
    if asked < row["gpus"]:
        server_gpus = space.catalog.entry("accelerator", row["accelerator"])["gpus_per_server"]
        gpus = max(server_gpus, row["scale_up_domain"])
        unit, count = "server" if gpus == server_gpus else "scale-up domain", row["gpus"] // gpus
        yield (
            f"{asked:,} {'GPU was' if asked == 1 else 'GPUs were'} asked for, and rounded up to "
            f"{row['gpus']:,}: {f'one {unit}' if count == 1 else f'{count:,} {unit}s'} of {gpus:,} GPUs, "
            "the unit in which they are bought."
        )


def _limits(row: Row) -> Iterator[str]:
    if row["feasible"] and row["p_within_limits"] < SAFE_CHANCE:
        yield f"It meets the limits at nominal figures, but in only {row['p_within_limits']:.0%} of draws."


def memory_edge(row: Row) -> Iterator[str]:
    if (chance := row.get("p_fits")) is not None and chance < SURE_FIT:
        yield (
            f"The plan is near the edge of the memory, and fits with a chance of {chance:.0%}. "
            f"A limit of p_fits >= {SURE_FIT} asks for a safer one."
        )


def _evidence(row: Row) -> Iterator[str]:
    if row["evidence"] == "datasheet":
        yield f"No measurement of {row['accelerator']} backs its speed, which follows from the datasheet."
    elif row["evidence"] == "extrapolated":
        yield (
            f"Its speed is extrapolated: the measurements of {row['accelerator']} do not cover this kind of "
            "workload, scale or hardware."
        )


def _power_limit(space: Space, design: Design) -> Iterator[str]:
    gpu = space.catalog.entry("accelerator", design["accelerator"])
    limit_w, full_w = design["power_cap_w"] or gpu["tdp_w"], full_speed_w(gpu)
    if limit_w < full_w:
        curve = gpu.figures["cap_exponent"]
        exponents = np.array([curve.value, curve.low, curve.high])
        usual, low, high = np.ravel(
            clock_share(
                power_share=limit_w / full_w, static_share=gpu["static_power_share"], exponent=exponents
            )
        )
        yield (
            f"At {limit_w:,g} W of {full_w:,g}, {gpu.name} is taken to keep {usual:.0%} of its clock "
            f"({low:.0%} to {high:.0%})."
            + " That is an estimate, from other parts."
            * (curve.basis == "estimate")
        )


def _prices(design: Design, bill: Sequence[BillLine], capex_usd: float) -> Iterator[str]:
    quoted = HARDWARE_GROUPS if design["price_usd"] is not None else ()
    for basis, words in _SOFT_PRICES.items():
        lines = [line for line in bill if line["basis"] == basis and line["group"] not in quoted]
        usd = sum(line["total_usd"] for line in lines)
        if usd:
            largest = max(lines, key=lambda line: line["total_usd"])
            dated = f", as of {largest['date']}" if largest["date"] else ""
            yield (
                f"{relative(usd / capex_usd)} of the capital ({money(usd)}) rests on {words}, "
                f"not on a quote; most of all on {largest['figure']}{dated}."
            )


def software_limits(space: Space, row: Row) -> Iterator[str]:
    """What the software cannot run, and where another stands in for it."""
    yield from space.workload.software_cautions(space.catalog, row)
    if (usual := json.loads(row["given"]).get("software", row["software"])) != row["software"]:
        yield f"No plan of {usual} fits in memory, so it is planned for {row['software']}."


def _software(space: Space, row: Row) -> Iterator[str]:
    used = dict.fromkeys(space.workload.software_used(row))
    if tuned := [name for kind, name in used if space.catalog.entry(kind, name).traits.get("default")]:
        yield f"It assumes tuned, recent software ({', '.join(tuned)}). A first attempt is usually slower."


def _quote_scope(space: Space, row: Row, design: Design) -> Iterator[str]:
    if design["price_usd"] is None:
        return
    option = space.options[row["option"]]
    if option.quote:
        doubts = doubts_of(option.quote, space.catalog, option.price_usd)
        yield from (f"{option.quote['file']}: {doubt}" for doubt in doubts)
    if gaps_usd := row["capex_gaps_usd"]:
        things = listed([KINDS[kind].title for kind in option.terms.gaps])
        yield f"The quote lacks {things}. Our estimate for that, {money(gaps_usd)}, is in the price."
    elif not option.quote:
        storage, management, services = (
            money(row[f"capex_{group}_usd"]) for group in ("storage", "management", "services")
        )
        yield (
            f"The quote is taken to cover the whole order. At our prices, it has {storage} of storage, "
            f"{management} of management servers and networks, and {services} of installation, freight and "
            "spares; add what the quote lacks as assumptions.extra_capex_usd, or as the option's gaps."
        )


def _left_out(row: Row) -> str:
    items = "taxes, duties, land, firewalls, backup and the link to the outside"
    if row["facility"] == "owned":
        items = f"any refit of the hall, {items}"
    if row["capex_extra_usd"]:
        return f"Only extra_capex_usd ({money(row['capex_extra_usd'])}) allows for {items}."
    return f"The price leaves out {items}. Add them as assumptions.extra_capex_usd."
