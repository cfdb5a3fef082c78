"""A mix's shares, waits and drivers, as text."""

from collections.abc import Sequence

from explorer.analysis.drivers import Driver, Share
from explorer.wording import hours, number, percent, relative
from explorer.words.prose import section, table


def shares_text(shares: Sequence[Share]) -> list[list[str]]:
    rows = [
        [one["name"], one["set_by"], f"{one['gpus']:,}", number(one["mean_gpus"]), percent(one["share"])]
        for one in shares
    ]
    idle = ["idle", "", "", "", percent(max(1 - sum(one["share"] for one in shares), 0))]
    headings = ["", "Share set by", "GPUs", "Mean", "GPU-hours"]
    waits = [
        [f"{one['name']}, {size['size']}", hours(size["mean_hours"]), hours(size["p95_hours"])]
        for one in shares
        for size in one["waits"]
    ]
    return [
        section("Who has the GPUs", table([headings, *rows, idle], left=2) if rows else []),
        section("Waits by the size of the job", table([["", "Mean", "p95"], *waits]) if waits else []),
    ]


def drivers_text(drivers: Sequence[Driver]) -> list[str]:
    if not drivers:
        return []
    rows = [
        [
            one["part"],
            one["workload"] or "-",
            *(relative(x, signed=True) for x in one["more_gpu_hours"].values()),
        ]
        for one in drivers
    ]
    title = "Who drives each part: the further GPU-hours, were it half as fast"
    return section(title, table([["", "Driver", *drivers[0]["more_gpu_hours"]], *rows], left=2))
