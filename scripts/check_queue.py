"""Hold the queue against Erlang's C formula, and against the Helios clusters' use and waits.

usage: check_queue.py DATA, where DATA/more has shared-clusters.csv, trace-stats.csv and traces/.
"""

import csv
import math
import sys
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.stats import spearmanr

import explorer

HELIOS = ("helios-venus", "helios-earth", "helios-saturn", "helios-uranus")
DAYS = 181
LARGEST_GPUS = 64  # of a job; an estimate
QUOTA_GPUS = 56  # the mean of Earth's 16 virtual clusters, in whole servers
PHILLY = "philly_lumos_2017-10-01_14days.csv"


def queue(gpus: float, **keys: Any) -> dict[str, Any]:
    space = {
        "workload": {"kind": "jobs", **keys},
        "cluster": {"accelerator": "a100-sxm-80gb", "gpus": 8 * round(gpus / 8)},
        "assumptions": {"failure_rate_scale": 0},
    }
    return explorer.evaluate(space, draws=1)


def erlang_c_wait(servers: int, load: float) -> float:
    """The mean wait of an M/M/c queue, in mean run times."""
    blocked = 1.0
    for count in range(1, servers + 1):
        blocked = load * servers * blocked / (count + load * servers * blocked)
    return blocked / (1 - load * (1 - blocked)) / (servers * (1 - load))


def weibull_cv(mean_over_median: float) -> float:
    power = brentq(lambda p: math.gamma(1 + p) / math.log(2) ** p - mean_over_median, 1, 10)
    return math.sqrt(math.gamma(1 + 2 * power) / math.gamma(1 + power) ** 2 - 1)


def like(cluster: dict[str, float], gpus: float, use: float) -> dict[str, Any]:
    """Its sizes and its spread of run times, and its GPU-hours for a job, at this use of so many GPUs."""
    gpu_hours = cluster["utilisation"] * cluster["gpus"] * DAYS * 24 / cluster["jobs"]
    keys = {"jobs_per_day": use * gpus * 24 / gpu_hours, "job_hours": gpu_hours / cluster["size_mean"]}
    keys |= {"job_gpus": cluster["size_mean"], "max_job_gpus": int(min(LARGEST_GPUS, max(gpus // 2, 8)))}
    cv = weibull_cv(cluster["run_mean"] / cluster["duration_p50"])
    return queue(gpus, **keys, duration_cv=cv, sample_jobs=400_000) | keys


def main(data: Path) -> None:
    facts: dict[str, dict[str, float]] = defaultdict(dict)
    for name in ("trace-stats.csv", "shared-clusters.csv"):
        with (data / name).open(encoding="utf-8") as file:
            for who, what, value, *_ in csv.reader(file):
                facts[who] |= {what: float(value)} if who.startswith("helios-") else {}
    print("servers, GPUs a job, load: our mean wait over Erlang C's")
    for servers, size, load in (
        (8, 1, 0.5),
        (8, 1, 0.8),
        (32, 1, 0.9),
        (1, 8, 0.7),
        (4, 8, 0.85),
        (4, 16, 0.6),
    ):
        keys = {
            "jobs_per_day": 24 * load * servers,
            "job_hours": 1,
            "job_gpus": size,
            "sample_jobs": 2_000_000,
        }
        ratio = queue(servers * size, **keys)["wait_mean_hours"] / erlang_c_wait(servers, load)
        print(f"  {servers}, {size}, {load}: {ratio:.3f}")
    print(
        "use; mean wait in minutes: measured, one pool, Philly's jobs, under quotas; medians: measured, ours"
    )
    philly_gpus = queue(4096, trace=str(data / "traces" / PHILLY))["jobs_mean_gpus"]
    for name in HELIOS:
        one = facts[name]
        gpus, use = one["gpus"], one["utilisation"]
        traced = queue(gpus, trace=str(data / "traces" / PHILLY), load_scale=use * gpus / philly_gpus)
        rows = like(one, gpus, use), traced, like(one, QUOTA_GPUS, use)
        waits = [one["wait_mean"] / 60, *(60 * (row["wait_mean_hours"] or 0) for row in rows)]
        print(
            f"  {name} {use:.0%}:",
            *(f"{wait:.1f}" for wait in waits),
            ";",
            one["wait_p50"],
            rows[0]["wait_p50_hours"],
        )
    quotas = [
        one for name, one in facts.items() if name.startswith("helios-earth-vc") and one["jobs_waiting_mean"]
    ]
    rows = tuple(like(facts["helios-earth"], one["gpus"], one["utilisation"]) for one in quotas)
    ours = np.array([row["wait_mean_hours"] * row["jobs_per_day"] / 24 for row in rows])  # by Little's law
    theirs = np.array([one["jobs_waiting_mean"] for one in quotas])
    print(f"Earth's {len(quotas)} virtual clusters with a queue: jobs waiting, ours over theirs")
    print(f"  median {np.median(ours / theirs):.1f}, rank correlation {spearmanr(ours, theirs)[0]:.2f}")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*measured_on")
    main(Path(sys.argv[1]) / "more")
