"""Hold the closed form of the tails against the replay, on a seeded grid and on any traces that are named.

python scripts/check_tails.py [--points N] [--seed N] [--all] [TRACE ...]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import explorer
from explorer.analysis.replay import Replay, deployed, replay_row
from explorer.scoring.score import Scorer
from explorer.space.workload import changed_workload
from explorer.workloads.serving.traffic.outcomes import fleet_of

# A model, an accelerator, the GPUs of a replica, and its plan.
REPLICAS = (
    ("llama3-8b", "h100-sxm", 1, {"tp": 1}),
    ("llama3-70b", "h100-sxm", 4, {"tp": 4, "precision": "fp8"}),
    ("llama3-70b", "b200", 2, {"tp": 2, "precision": "fp8"}),
    ("qwen3-235b-a22b", "h200-sxm", 8, {"tp": 8, "attention_dp": 1, "ep": 8, "precision": "fp8"}),
    ("deepseek-v3", "b200", 8, {"tp": 1, "attention_dp": 8, "ep": 8, "precision": "fp4"}),
)
LENGTHS = ((2048, 256), (512, 512), (8000, 200), (300, 60), (1024, 1024))
SPREADS = ((0, 0), (0.5, 0.5), (1, 1), (2, 1), (1.5, 0.3))
BURSTINESS = (1, 1, 2, 4)
INTERVALS = (1, 1, 4, 16)
LOADS = (0.2, 0.4, 0.6, 0.8, 0.9)
COLUMNS = ("ttft_p50_ms", "ttft_p99_ms", "tpot_p50_ms", "tpot_p99_ms")


class Point(NamedTuple):
    replica: int
    replicas: int
    split: bool
    load: float
    workload: dict[str, Any]
    interval: int = 1


def grid(points: int, seed: int) -> Iterator[Point]:
    rng = np.random.default_rng(seed)

    def pick(values: tuple[Any, ...]) -> Any:
        return values[rng.integers(len(values))]

    for at in range(points):
        (input_tokens, output_tokens), (input_cv, output_cv) = pick(LENGTHS), pick(SPREADS)
        traffic = {
            "requests_per_s": 10,
            "burstiness": pick(BURSTINESS),
            "input_cv": input_cv,
            "output_cv": output_cv,
        }
        workload = {"input_tokens": input_tokens, "output_tokens": output_tokens, "traffic": traffic}
        if rng.random() < 0.2:
            workload |= {"prefix_fraction": 0.7, "prefix_working_set_tokens": pick((1e6, 2e7))}
        split = bool(rng.random() < 0.3)
        replicas, interval = (pick((2, 4, 12)), 1) if split else (pick((1, 2, 4, 12)), pick(INTERVALS))
        yield Point(at % len(REPLICAS), replicas, split, pick(LOADS), workload, interval)


def trace_grid(trace: Path) -> Iterator[Point]:
    for at, load in enumerate(LOADS * 3):
        yield Point(
            (0, 2, 3, 4)[at % 4], (1, 2, 4)[at // 5], at >= 10, load, {"traffic": {"trace": str(trace)}}
        )


def replayed(point: Point, requests: int | None = None) -> Replay:
    """The solver picks the pools, and the rate is then set to the point's load."""
    model, accelerator, gpus, plan = REPLICAS[point.replica]
    workload = {"kind": "serving", "model": model, "gpus": gpus * point.replicas, **point.workload}
    cluster = {"accelerator": accelerator, "gpus": max(gpus * point.replicas, 8)}
    plan = plan | {"pp": 1, "disaggregated": point.split}
    space = explorer.load_space({"workload": workload, "cluster": cluster, "plan": plan})
    scorer, work = Scorer(space), space.workload
    row = explorer.evaluate(space, draws=1) | {"prefill_interval": point.interval}
    own, deployment = deployed(scorer, work, row)
    rate = work.demand.requests_per_s * point.load / fleet_of(own, work.demand, deployment).load.item()
    sets = [f"workload.traffic.requests_per_s={rate}"]
    return replay_row(scorer, row, changed_workload(work, work.values(), sets), requests)


def ratios(result: Replay) -> list[float]:
    return [result["closed_form"][name] / result[name] for name in COLUMNS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("traces", nargs="*", type=Path)
    parser.add_argument("--points", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--all", action="store_true", help="print every point")
    args = parser.parse_args()
    groups = {"grid": grid(args.points, args.seed)} | {path.name: trace_grid(path) for path in args.traces}
    for name, points in groups.items():
        found, little = [], 0.0
        for point in points:
            found.append(ratios(result := replayed(point)))
            law = result["requests_per_s"] * result["mean_latency_s"]
            little = max(little, abs(result["mean_in_flight"] / law - 1))
            if args.all:
                print(np.round(found[-1], 2), f"{result['load']:.2f}", *point, flush=True)
        if not found:
            continue
        print(f"{name}: {len(found)} points; Little's law holds within {little:.1%}")
        for column, own in zip(COLUMNS, np.transpose(found), strict=True):
            median, p90 = np.quantile(abs(own - 1), (0.5, 0.9))
            spread = (
                f"closed form over replay {own.min():.2f} to {own.max():.2f}, median {np.median(own):.2f}"
            )
            print(f"  {column}: error {median:.0%} at the median, {p90:.0%} at P90; {spread}", flush=True)


if __name__ == "__main__":
    main()
