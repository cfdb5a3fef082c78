"""The columns of a mix, and those that each of its workloads gains."""

from explorer.schema.columns import CLUSTER_COLUMNS, FASTER, count, group, number
from explorer.workloads.jobs.columns import WAIT_COLUMNS

# fmt: off
COLUMNS = WAIT_COLUMNS | group(
    "Shares",
    free_gpus=count("GPUs", "Those of a mix's GPUs that no workload is given"),
)
SHARE_COLUMNS = group(
    "Shares",
    gpus=count("GPUs", "Its share: what it holds at its peak; for a queue, what is its own at all times"),
    mean_gpus=number("GPUs", "What it holds or borrows, as a mean over the year",
                     wins="takes fewer GPU-hours", title="Mean GPUs", remedy="take faster GPUs"),
)
FOLLOWING_COLUMNS = group(
    "Shares",
    days_to_finish=number("days", "With `after`: its run together with those before it", remedy=FASTER,
                          follows_speed=True, wins="finishes sooner"),
)
# fmt: on
OF_A_JOB = {name: CLUSTER_COLUMNS[name] for name in ("bottleneck", "evidence", "lead_over_published")}
# What a mix leaves out: its services give their GPUs back, and need not rent their peak.
UNUSED = ("base_gpus", "hybrid_usd_per_million_tokens")
