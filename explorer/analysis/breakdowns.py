"""Where one design's time, memory, money and power go. The parts of each breakdown sum to its total."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict

from explorer.analysis.bill import scalar
from explorer.analysis.members import Alone
from explorer.model.arrays import HOUR_S
from explorer.scoring.score import Row, Trace
from explorer.words.prices import GROUP_WORDS


class Part(TypedDict):
    name: str
    value: float
    share: float


class Breakdown(TypedDict):
    title: str
    unit: str
    total: float
    parts: list[Part]  # largest first; one that is zero is left out


def breakdown(title: str, unit: str, parts: Mapping[str, float]) -> Breakdown:
    total = sum(parts.values())
    ranked = sorted(parts.items(), key=lambda part: -part[1])
    kept = [Part(name=name, value=value, share=value / (total or 1)) for name, value in ranked if value]
    return Breakdown(title=title, unit=unit, total=total, parts=kept)


def _of_a_job(job: Alone) -> Iterator[tuple[str, Breakdown]]:
    name, scorer, row = job
    solved = scorer.stored([row])
    allocation = solved.clusters.under(scorer.nominal)[1]
    for key, title, unit, parts in scorer.job.breakdowns(scorer.nominal, solved.designs, allocation, row):
        yield f"{name}_" * bool(name) + key, breakdown(job.said(title), unit, parts)


def breakdowns(jobs: Sequence[Alone], row: Row, trace: Trace) -> dict[str, Breakdown]:
    """By key: the workload's own, such as time and memory; then capital, hour and power."""
    capital_usd = {name: scalar(trace.columns[f"capex_{group}_usd"]) for group, name in GROUP_WORDS.items()}
    power_kw: Counter[str] = Counter()
    for line in trace.plant.bill.lines:
        power_kw.update({GROUP_WORDS[line.group]: scalar(line.watts) / 1e3})
    overhead_kw = scalar(trace.columns["power_kw"] - trace.columns["it_power_kw"])
    return {
        **{key: whole for job in jobs for key, whole in _of_a_job(job)},
        "capital": breakdown("Capital", "USD", capital_usd),
        "hour": breakdown("One GPU for an hour of work", "USD", _hour_usd(row, trace)),
        "power": breakdown(
            "Power at the meter", "kW", {**power_kw, "The hall's cooling and losses": overhead_kw}
        ),
    }


def _hour_usd(row: Row, trace: Trace) -> dict[str, float]:
    costs = trace.plant.ownership
    busy = {
        "Capital, with interest": costs.capital,
        "Maintenance and staff": costs.upkeep,
        "Licences": costs.licences,
        "Rent of the hall": costs.rent,
        "Electricity": costs.busy_energy,
        "Hours without work": costs.standing * (1 / trace.allocation.machine.hw.site.utilization - 1),
    }
    return {name: scalar(usd_per_s) * HOUR_S / row["gpus"] for name, usd_per_s in busy.items()}
