"""The columns of a queue."""

from functools import partial
from math import inf

from explorer.schema.columns import FASTER, Column, count, group, number

SIZES = {"single": (1, 1), "small": (2, 8), "medium": (9, 64), "large": (65, inf)}  # in GPUs
SIZE_WORDS = {"single": "1 GPU", "small": "2 to 8 GPUs", "medium": "9 to 64 GPUs", "large": "over 64 GPUs"}

_wait = partial(number, "h", remedy=FASTER, wins="starts its jobs sooner")

# fmt: off
WAIT_COLUMNS = group(
    "Queue",
    wait_mean_hours=_wait("A job's mean time in the queue; unprefixed, of all queues", title="Mean wait"),
    wait_p50_hours=_wait("The median", title="Median wait"),
    wait_p95_hours=_wait("The time that 95% of the jobs keep within", title="Wait p95",
                         wins="keeps its long waits shorter"),
)
_BY_SIZE: dict[str, Column] = {
    f"wait_{size}_{figure}_hours": _wait(f"`wait_{figure}_hours` of the jobs of {words}",
                                         title=f"{title} for {words}")
    for size, words in SIZE_WORDS.items()
    for figure, title in (("mean", "Mean wait"), ("p95", "Wait p95"))
}
COLUMNS = WAIT_COLUMNS | group(
    "Queue",
    **_BY_SIZE,
    offered_load=number("", "The demand of all the queues on its GPUs, borrowed ones included, over what "
                        "those can do; a design at 1 or more is infeasible", title="Load", share=True,
                        remedy=FASTER),
    speedup=number("", "The GPU-hours of its jobs as they were given, over those that they take here",
                   more_is_better=True, title="Speed-up", remedy="take faster GPUs"),
    jobs_replayed=count("jobs", "The jobs of the trace that are replayed, or those that are drawn"),
    jobs_left_out=count("rows", "The other rows of the trace"),
)
# fmt: on
