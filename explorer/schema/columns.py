"""What declares a result column, and those that every kind of workload has."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

from explorer.schema.batch import Declared

QUANTILES = {"_p10": 0.1, "_p50": 0.5, "_p90": 0.9}
# The order in which columns are stored and shown. A workload's own groups come before the last.
GROUPS = ("Verdict", "Step", "Step parts", "Failures", "Money", "Plant", "Spread")
FASTER = "take more or faster GPUs"


@dataclass(eq=False)
class Column(Declared):
    _: KW_ONLY
    group: str = ""
    headline: bool = False  # always has _p10, _p50 and _p90
    more_is_better: bool = False
    signed: bool = False
    follows_speed: bool = False  # the fastest plan is the best on it, so no goal on it asks for another
    wins: str = ""  # what a design does that is better on it
    remedy: str = "change the design"  # for a design that is not good enough on it


number, count, text = partial(Column, "float"), partial(Column, "int"), partial(Column, "str", "")


def group(title: str, /, **columns: Column) -> dict[str, Column]:
    return {name: replace(column, name=name, group=title) for name, column in columns.items()}


def split_quantile(name: str) -> tuple[str, str]:
    """`days_to_train_p90` as its plain column and its suffix, which is empty for a plain column."""
    return (name[:-4], name[-4:]) if name[-4:] in QUANTILES else (name, "")


_usd, _SMALLER = partial(number, "USD"), "take fewer or cheaper GPUs"

# fmt: off
CLUSTER_COLUMNS = group(
    "Verdict",
    design_id=text("A hash of the resolved knobs: one machine and strategy, one id", title="Design"),
    feasible=Column("bool", "", "Whether it can be built, runs the workload and meets every limit"),
    reason=text("Null if feasible; else the limit, the shortfall and a remedy"),
    violated=text("The name of the limit or rule that is missed by most"),
    violation=number("", "Relative shortfalls, summed; at most 0 if feasible, over 10 if it cannot run"),
    bottleneck=text("What holds the design back most"),
    maturity=text("`shipping`, `announced`, or `hypothetical` for a pairing that nobody sells"),
    maturity_reason=text("Null if it ships; else what is not sold, or not yet"),
    departures=text("The cluster knobs that differ from the accelerator's reference design, comma separated"),
    evidence=text("`measured`, `extrapolated` or `datasheet`: how far calibration covers it"),
    lead_over_published=number("", "Its speed for each GPU over the fastest published run of such a job on "
                               "its accelerator, less 1; null without such runs"),
    vendor=text("Who makes the accelerator"),
    option=text("The `[[option]]` that the design comes from"),
    given=text("The plan knobs that were fixed or sampled rather than solved, as JSON"),
) | group(
    "Money",
    capex_usd=_usd("The whole purchase; the `capex_*_usd` parts sum to it", headline=True,
                   wins="costs less to buy", remedy=_SMALLER),
    capex_servers_usd=_usd("Accelerators, hosts and CPUs, spares included"),
    capex_scale_up_usd=_usd("The scale-up fabric"),
    capex_nics_usd=_usd("Scale-out NICs"),
    capex_switches_usd=_usd("Scale-out switches"),
    capex_links_usd=_usd("Scale-out cables and optics"),
    capex_memory_usd=_usd("Host memory, pools and any change to the HBM"),
    capex_drives_usd=_usd("Local drives"),
    capex_storage_usd=_usd("Shared and object storage, and their network"),
    capex_plant_usd=_usd("Racks, PDUs, in-rack cooling and power shelves"),
    capex_management_usd=_usd("Management and login servers, the fabric manager, and the front-end and "
                              "out-of-band networks"),
    capex_services_usd=_usd("Installation and burn-in, freight, and cold spares"),
    capex_facility_usd=_usd("The building, where it is built"),
    capex_extra_usd=_usd("`extra_capex_usd` from the assumptions"),
    capex_gaps_usd=_usd("What a quote lacks, at our prices; it is in no other part",
                        title="Gaps in the quote"),
    capex_adjustment_usd=_usd("A quoted price, support included, less our bill for what it covers",
                              signed=True),
    purchase_usd=_usd("New money: capex less what is already owned", title="New money",
                      wins="needs less new money", remedy=_SMALLER),
    tco_usd=_usd("All that is paid over `lifetime_years`, less resale, undiscounted", headline=True,
                 title="Lifetime cost", wins="costs less over its life", remedy=_SMALLER),
    rent_tco_usd=_usd("The same GPU-hours of work, rented", title="Lifetime cost if rented"),
    utilization=number("", "Share of the GPU-hours that have work: the assumption; with traffic, several "
                       "workloads or a queue, a result", share=True, more_is_better=True,
                       remedy="take fewer GPUs"),
    usd_per_gpu_hour=number("USD/GPU-h", "All costs of ownership, over the hours with work", headline=True,
                            title="Cost per GPU-hour", wins="costs less for a GPU-hour"),
    breakeven_utilization=number("", "Owning beats renting above this share of time with work", share=True),
) | group(
    "Plant",
    power_kw=number("kW", "Provisioned power at the meter", headline=True, wins="needs less power",
                    remedy="take fewer GPUs or better cooling"),
    it_power_kw=number("kW", "Provisioned power before PUE", remedy="take fewer GPUs"),
    racks=count("racks", "Racks, network and storage included", remedy="take fewer GPUs or denser racks"),
    delivery_days=number("days", "From the order to the first job, burn-in included", title="Delivery",
                         wins="is delivered sooner", remedy="take parts or a hall that come sooner"),
    tiers=count("", "Switch tiers of the scale-out compute fabric"),
    switches=count("", "Its switches"),
    cables=count("", "Its cables, server to leaf included; one holds a link of each plane"),
    transceivers=count("", "Its optical link ends, two for each optical cable"),
) | group(
    "Spread",
    p_within_limits=number("", "Share of the draws that meet every limit", title="Within limits", share=True,
                           more_is_better=True),
)

# Those that every kind of workload fills in its own way.
WORK_COLUMNS = group(
    "Step",
    gpus_used=count("GPUs", "GPUs at work; the rest are paid for, and serve as spares"),
    dp=count("", "Data-parallel replicas; in serving, those that decode"),
    memory_gb=number("GB", "Memory in use on the fullest GPU"),
) | group(
    "Failures",
    mtbf_hours=number("h", "Mean time between interruptions of the job, or of a replica",
                      more_is_better=True),
)

# For a kind of workload that knows how sure its memory is.
FIT_COLUMNS = group(
    "Step",
    p_fits=number("", "The chance that the plan fits in memory", title="Chance of fitting", share=True,
                  more_is_better=True),
)
# fmt: on
