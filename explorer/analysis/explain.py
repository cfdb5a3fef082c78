"""One design explained: where time, memory, money and power go, and what to change first."""

from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

from explorer.analysis.advice.departures import Departure, departures_of
from explorer.analysis.bill import BillLine, bill_lines, scalar
from explorer.analysis.breakdowns import Breakdown, breakdowns
from explorer.analysis.cash_flow import Year, cash_flow, life_words
from explorer.analysis.cautions import cautions
from explorer.analysis.changes import Change, Changes, best_changes, one_knob_changes, worst_loss
from explorer.analysis.current import CHANGED, current
from explorer.analysis.drivers import Driver, Share, driver_words, drivers_of, shares_of
from explorer.analysis.evidence import Evidence, evidence_of
from explorer.analysis.members import Alone, jobs_of
from explorer.analysis.offers import offer_of
from explorer.analysis.subject import Named, Row, headline_columns, named, runs
from explorer.runs.run import Run
from explorer.scoring.score import Trace
from explorer.space.offers import doubts_of
from explorer.space.space import Space
from explorer.wording import money, relative
from explorer.words import format as fmt
from explorer.workloads.kinds import PLAN_KNOBS


class Headline(TypedDict):
    column: str
    title: str
    unit: str
    value: float
    p10: float | None
    p90: float | None


class Quote(TypedDict):
    price_usd: float
    bill_of_materials_usd: float  # our own prices for the same new hardware
    adjustment_usd: float  # the price less that, and less the support
    gaps_usd: float  # what it lacks, at our prices
    support_years: float  # that it includes
    support_usd: float


class Explanation(Named):
    """A design that cannot run has its `reason`, the changes that would make it run, and nothing else."""

    headlines: list[Headline]
    plan: dict[str, Any]
    shares: list[Share]  # of a mix
    drivers: list[Driver]
    bottleneck: str | None
    bottleneck_words: str | None
    breakdowns: dict[str, Breakdown]
    bill: list[BillLine]
    cash_flow: list[Year]
    buy_or_rent: str | None  # where some hours have no work, or renting wins; it is among the notes too
    quote: Quote | None
    offer: dict[str, Any] | None  # of an option with a file: what `explorer quote` says of it
    notes: list[str]
    departures: list[Departure]  # from the reference design, that the search chose
    changes: Changes
    remedies: list[Change]  # for an infeasible design, changes that make it feasible
    evidence: Evidence | None
    cautions: list[str]


MOST_REMEDIES = 4
_PLAN_COLUMNS = ("gpus_used", "dp", "global_batch", "replica_gpus", "prefill_gpus", "prefill_interval")


def explain(run: Run, design_id: str) -> Explanation:
    space, ((row,), changed) = run.space, current(run, [run.row(design_id)])
    changes = one_knob_changes(run, row)
    result = Explanation(
        **named(space, row),
        headlines=[],
        plan={},
        shares=[],
        drivers=[],
        bottleneck=row["bottleneck"],
        bottleneck_words=None,
        breakdowns={},
        bill=[],
        cash_flow=[],
        buy_or_rent=None,
        quote=None,
        offer=None,
        notes=[CHANGED] * changed,
        departures=[],
        changes=Changes(free=[], best={}),
        remedies=[] if row["feasible"] else _remedies(space, changes, compared=runs(row)),
        evidence=None,
        cautions=[],
    )
    if not runs(row):
        return result
    scorer, design, solved = run.scorer, space.quoted(row), run.scorer.stored([row])
    trace = scorer.trace(solved, scorer.nominal)
    result["bill"] = bill = bill_lines(space.catalog, design, trace.plant)
    result["headlines"] = [_headline(space, row, column) for column in headline_columns(space)]
    jobs = jobs_of(scorer, row)
    for name, _, own in jobs:
        result["plan"] |= {f"{name}_" * bool(name) + k: own[k] for k in plan_names(own)}
    result["shares"], result["drivers"] = shares_of(space.workload, row), drivers_of(scorer, row)
    result["breakdowns"] = breakdowns(jobs, row, trace)
    result["bottleneck_words"] = " ".join(
        [
            *driver_words(result["shares"], result["drivers"]),
            *(job.said(job.scorer.job.bottleneck_words(job.row)) for job in jobs),
        ]
    )
    result["quote"] = quote = quote_of(space, row)
    if (option := space.options.get(row["option"])) and option.quote:
        understood = option.quote | {"warnings": doubts_of(option.quote, space.catalog, option.price_usd)}
        built = design, solved.clusters.machine, trace.plant
        result["offer"] = offer_of(space.catalog, understood, option.terms, option.price_usd, built)
    result["cash_flow"] = years = cash_flow(trace)
    if row["utilization"] < max(row["breakeven_utilization"], 1):
        result["buy_or_rent"] = _buy_or_rent(row, row["utilization"], trace)
    result["notes"] += [*filter(None, [result["buy_or_rent"]]), *space.workload.notes(row)]
    result["notes"] += [*_money_notes(space, row, quote), " ".join(life_words(row, years))]
    result["notes"] += [job.said(note) for job in jobs for note in _use_notes(job)]
    result["notes"] += _network_notes(row) if row["gpus_used"] else ()
    result["departures"] = list(departures_of(run, row))
    result["changes"] = best_changes(space, changes)
    result["evidence"] = _evidence(jobs, row)
    result["cautions"] = cautions(space, row, design, bill, jobs)
    return result


def plan_names(row: Row) -> list[str]:
    return [name for name in (*_PLAN_COLUMNS, *PLAN_KNOBS) if row[name] is not None]


def _evidence(jobs: Sequence[Alone], row: Row) -> Evidence:
    """Of several jobs, the nearest runs are one for each."""
    found = [evidence_of(own, own.stored([its]), its) for _, own, its in jobs]
    return Evidence(
        level=row["evidence"],
        thin=[job.said(line) for job, one in zip(jobs, found, strict=True) for line in one["thin"]],
        nearest=[run for one in found for run in one["nearest"][: 1 if len(jobs) > 1 else None]],
    )


def _headline(space: Space, row: Row, column: str) -> Headline:
    unit = fmt.unit(column)
    low, high = row.get(f"{column}_p10"), row.get(f"{column}_p90")
    title = fmt.title(column, space.workload.qualifiers)
    return Headline(column=column, title=title, unit=unit, value=row[column], p10=low, p90=high)


def _remedies(space: Space, changes: Sequence[Change], *, compared: bool) -> list[Change]:
    """The least harmful first, and one for each knob. With no figures to compare, `change` is empty."""
    by_knob: dict[str, Change] = {}
    for change in sorted(changes, key=lambda one: (one["maturity"] != "shipping", worst_loss(space, one))):
        if change["feasible"]:
            by_knob.setdefault(change["knob"], change if compared else {**change, "change": {}})
    return list(by_knob.values())[:MOST_REMEDIES]


def quote_of(space: Space, row: Row) -> Quote | None:
    """Of a design that runs."""
    if (price_usd := space.quoted(row)["price_usd"]) is None:
        return None
    terms, gap_usd = space.options[row["option"]].terms, row["capex_adjustment_usd"]
    return Quote(
        price_usd=price_usd,
        bill_of_materials_usd=price_usd - gap_usd,
        adjustment_usd=gap_usd - terms.support_usd,
        gaps_usd=row["capex_gaps_usd"] or 0.0,
        support_years=terms.support_years,
        support_usd=terms.support_usd,
    )


def _money_notes(space: Space, row: Row, quote: Quote | None) -> Iterator[str]:
    if quote and (listed_usd := quote["bill_of_materials_usd"]) > 0:
        gap_usd = quote["adjustment_usd"]
        support = f" without its {money(quote['support_usd'])} of support" * bool(quote["support_usd"])
        yield (
            f"The quote is {money(quote['price_usd'] - quote['support_usd'])}{support}, and our bill of "
            "materials for the same hardware is "
            f"{money(listed_usd)}: the quote is {money(abs(gap_usd))} "
            f"({relative(abs(gap_usd) / listed_usd)}) {'above' if gap_usd > 0 else 'below'} it."
        )
    if quote and quote["support_years"]:
        yield f"It includes support for {quote['support_years']:g} years, which is not charged again."
    if space.existing_gpus:
        yield (
            f"{space.existing_gpus:,} GPUs are owned already, so the new money is "
            f"{money(row['purchase_usd'])} of the {money(row['capex_usd'])} that the whole is worth."
        )


def _buy_or_rent(row: Row, utilization: float, trace: Trace) -> str:
    needed = utilization / scalar(trace.allocation.machine.hw.site.utilization)  # under 1 with traffic alone
    rent_ratio = needed * scalar(trace.plant.rates.rental_usd_per_s / trace.plant.rates.usd_per_busy_s)
    owned_usd, tie = row["usd_per_gpu_hour"] / needed, row["breakeven_utilization"]
    run = ""
    if row["rent_cost_usd"] is not None:
        run = f", and the run {money(row['run_cost_usd'])} against {money(row['rent_cost_usd'])}"
    return (
        f"{'Rent' if rent_ratio < 1 else 'Buy'}: with work for {utilization:.0%} of the time, "
        f"a GPU-hour costs {money(owned_usd)} owned against {money(owned_usd * rent_ratio)} rented{run}. "
        + (f"Owning wins above {tie:.0%} use." if tie <= 1 else "Renting wins at any use.")
    )


def _use_notes(job: Alone) -> Iterator[str]:
    row, gpus = job.row, (job.name and job.scorer.job.gpus) or job.row["gpus"]
    if idle := gpus - row["gpus_used"]:
        yield (
            f"{idle:,} of the {gpus:,} GPUs ({relative(idle / gpus)}) are idle "
            "in the best plan. They are paid for, and serve as spares."
        )
    if row["offload_gb"]:
        yield f"The fullest GPU keeps another {row['offload_gb']:,.0f} GB outside its own memory."


def _network_notes(row: Row) -> Iterator[str]:
    """Replicas that serve need not reach each other, unless prefill is done elsewhere."""
    together = (row["kv_transfer"] != "scale-out" and row["replica_gpus"]) or row["gpus_used"]
    if row["scale_out"] == "none":
        yield "No scale-out network is needed, and none is bought: the work stays within a scale-up domain."
    elif together <= row["scale_up_domain"] and row["memory_pool"] != "rdma":
        usd = sum(row[f"capex_{group}_usd"] for group in ("nics", "switches", "links"))
        yield (
            "No scale-out network is needed: the work stays within a scale-up domain. "
            f'At our prices, scale_out = "none" saves {money(usd)}.'
        )
