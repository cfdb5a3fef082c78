"""Speed beside a peer. Run it through scripts/benchmark, on a machine that is otherwise idle."""

import argparse
import itertools
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

import explorer
from explorer.scoring.score import Scorer
from explorer.space.space import Space
from explorer.workloads.training.inputs import plan_of, problem_of, with_profile
from explorer.workloads.training.scan import Scan
from explorer.workloads.training.solver import spec_of
from explorer.workloads.training.tables import Tables

SPACES = Path(__file__).parents[1] / "search_spaces"
EXPLORER = str(Path(sys.executable).with_name("explorer"))
PEER_CPU_S = 3.0


@contextmanager
def one_core() -> Iterator[None]:
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def peer_plans_per_cpu_s() -> float:
    """Llama 2 70B on 1,024 H100s, from the peer's bundled configs, loaded once and with its logging off."""
    with redirect_stdout(sys.stderr):
        from llm_analysis import config
        from llm_analysis.analysis import ActivationRecomputation, DSZeRO, LLMAnalysis
    logging.disable(logging.CRITICAL)
    model = config.model_configs["upstage_Llama-2-70b-instruct-v2"]
    gpu, dtype = config.gpu_configs["h100-sxm-80gb"], config.dtype_configs["w16a16e16"]
    plans = itertools.cycle(itertools.product((4, 8), (4, 8, 16), (1, 2), (DSZeRO.STAGE_1, DSZeRO.STAGE_3)))
    start, count = time.process_time(), 0
    while time.process_time() - start < PEER_CPU_S:
        tp, pp, micro_batch, zero = next(plans)
        degrees = config.ParallelismConfig(tp_size=tp, pp_size=pp, dp_size=1024 // (tp * pp))
        LLMAnalysis(model, gpu, dtype, degrees, flops_efficiency=0.5, hbm_memory_efficiency=0.9).training(
            batch_size_per_gpu=micro_batch,
            global_batch_size=2048,
            seq_len=4096,
            total_num_tokens=10**12,
            activation_recomputation=ActivationRecomputation.FULL,
            ds_zero=zero,
        )
        count += 1
    logging.disable(logging.NOTSET)
    return count / (time.process_time() - start)


def plans_per_cpu_s(space: Space, networks: int) -> float:
    """Every candidate plan of every accelerator at 1,024 GPUs, on so many networks, with no pruning.

    The time includes enumerating the plans and computing their memory and kernels, once for each accelerator.
    """
    knobs = [name for name in space.axes if name not in ("accelerator", "gpus")]
    grid = list(itertools.product(*(space.axes[name] for name in knobs)))
    chosen = [dict(zip(knobs, grid[at * 37 % len(grid)], strict=True)) for at in range(networks)]
    start, count = time.process_time(), 0
    scorer, task = Scorer(space), space.workload.task
    for accelerator in space.axes["accelerator"]:
        rows = [space.resolve({"accelerator": accelerator, "gpus": 1024, **one}) for one in chosen]
        designs, clusters, _ = scorer.bind(rows)
        designs = with_profile(space.catalog, designs)
        problem = problem_of(scorer.nominal, designs, clusters.under(scorer.nominal)[1])
        spec, tables = spec_of(task, problem, plan_of(designs), ()), Tables(task.job)
        scan = Scan(tables, spec, problem, networks)
        every = tables.of(spec, dict(enumerate(tables.keys(spec, networks))))
        count += len(scan.within(every, np.full(networks, np.inf)).owner)
    return count / (time.process_time() - start)


def design_cpu_s(gpus: int) -> float:
    """One design from nothing: its plan table, its best plan and 256 draws."""
    sets = [f"cluster.gpus={gpus}", "cluster.nic_gbps=800", f"workload.global_batch={2 * gpus}"]
    space = explorer.load_space(SPACES / "reference-h100.toml", sets)
    times = []
    for _ in range(5):
        start = time.process_time()
        assert Scorer(space).rows([space.only_design()], draws=256, seed=0)[0]["feasible"]
        times.append(time.process_time() - start)
    return min(times)


def traffic_over_serving(model: str) -> float:
    """The cost of designs under traffic and p99 limits, over that at full load and limits on the mean."""
    work = {"kind": "serving", "model": model, "input_tokens": 2048, "output_tokens": 512}
    traffic = {"requests_per_s": 20, "peak_to_mean": 2, "burstiness": 2, "input_cv": 1, "output_cv": 1}
    cluster = {"accelerator": ["h200-sxm", "b200", "gb200", "mi355x"], "gpus": [72, 144, 216, 288]}

    def cpu_s(workload: dict[str, Any], end: str) -> float:
        limits = {f"ttft_{end}": {"max": 3000}, f"tpot_{end}": {"max": 50}}
        space = explorer.load_space(
            {"workload": workload, "cluster": cluster, "plan": {"precision": "fp8"}, "limits": limits}
        )
        designs = [space.design(places) for places in itertools.product(range(4), repeat=2)]
        start = time.process_time()
        Scorer(space).table(designs, draws=256, seed=0)
        return time.process_time() - start

    loaded, full = ((work | {"traffic": traffic}, "p99_ms"), (work, "ms"))
    return min(cpu_s(*loaded) for _ in range(3)) / min(cpu_s(*full) for _ in range(3))


def million_requests_cpu_s() -> float:
    """Reading and summing up a day's trace in CSV."""
    rng, count = np.random.default_rng(0), 10**6
    columns = [np.sort(rng.uniform(0, 86400, count)), *(1 + rng.lognormal(6, 1, (2, count)))]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.csv"
        np.savetxt(path, np.column_stack(columns), "%.3f,%d,%d", header="time,input_tokens,output_tokens")
        work = {"kind": "serving", "model": "llama3-8b", "traffic": {"trace": str(path)}}
        start = time.process_time()
        explorer.load_space({"workload": work, "cluster": {"accelerator": "b200", "gpus": 8}})
        return time.process_time() - start


def command_s(*arguments: str) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run([EXPLORER, *arguments], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def sweep_timing(space: Space, **options: Any) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        run = explorer.sweep(space, Path(folder) / "run", report=False, **options)
        return dict(run.meta["timing"])


def peer_plans_per_design(space: Space, **options: Any) -> tuple[float, dict[str, float]]:
    """A whole sweep in one process, with its files. The peer runs before and after, as speeds drift."""
    before, start = peer_plans_per_cpu_s(), time.process_time()
    timing = sweep_timing(space, ray=False, **options)
    timing["designs_per_cpu_s"] = timing["designs"] / (time.process_time() - start)
    return (before + peer_plans_per_cpu_s()) / 2 / timing["designs_per_cpu_s"], timing


def demo_s(checkout: Path) -> float:
    """What `scripts/demo` runs, on that checkout's source: Ray, 5,000 designs, the picture and the report."""
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "explorer",
            "sweep",
            "search_spaces/budget-70b.toml",
            "--out",
            folder,
        ]
        start = time.perf_counter()
        subprocess.run(
            command,
            cwd=checkout,
            env=os.environ | {"PYTHONPATH": str(checkout)},
            check=True,
            capture_output=True,
        )
        return time.perf_counter() - start


def measure(quick: bool, baseline: Path | None) -> dict[str, float]:
    space = explorer.load_space(SPACES / "exact-front.toml", ["cluster.gpus=[512, 2048]"] if quick else [])
    with one_core():
        figures = {
            "peer_plans_per_cpu_s": peer_plans_per_cpu_s(),
            "plans_per_cpu_s": plans_per_cpu_s(space, 64),
            "unshared_plans_per_cpu_s": plans_per_cpu_s(space, 1),
        }
        figures["peer_plans_per_design"], alone = peer_plans_per_design(space, exhaustive=True)
        figures["designs_per_cpu_s"] = alone["designs_per_cpu_s"]
        budget = explorer.load_space(SPACES / "budget-70b.toml")
        figures["peer_plans_per_searched_design"], searched = peer_plans_per_design(budget)
        figures["searched_designs_per_cpu_s"] = searched["designs_per_cpu_s"]
        figures |= {f"design_{gpus}_gpus_cpu_s": design_cpu_s(gpus) for gpus in (1024, 131_072)}
        figures["traffic_over_serving"] = max(map(traffic_over_serving, ("llama3-70b", "deepseek-v3")))
        figures["million_requests_cpu_s"] = million_requests_cpu_s()
    on_ray = sweep_timing(space, exhaustive=True, workers=2)
    figures |= {
        "times_the_peer": figures["plans_per_cpu_s"] / figures["peer_plans_per_cpu_s"],
        "designs": alone["designs"],
        "ray_efficiency": alone["scoring_s"] / (2 * on_ray["scoring_s"]),
        "searched_ray_efficiency": searched["scoring_s"] / (2 * sweep_timing(budget, workers=2)["scoring_s"]),
        "driver_cpu_share": on_ray["driver_cpu_s"] / (on_ray["driver_cpu_s"] + on_ray["worker_cpu_s"]),
        "workers_per_driver": on_ray["worker_cpu_s"] / on_ray["driver_cpu_s"],
        "help_s": command_s("--help"),
        "evaluate_s": command_s("evaluate", str(SPACES / "reference-h100.toml")),
        "demo_s": demo_s(SPACES.parent),
    }
    if baseline:
        figures["demo_over_baseline"] = figures["demo_s"] / demo_s(baseline.resolve())
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--quick", action="store_true", help="sweep two cluster sizes instead of nine")
    parser.add_argument("--baseline", type=Path, help="another checkout, whose demo is timed too")
    arguments = parser.parse_args()
    figures = measure(arguments.quick, arguments.baseline)
    if arguments.json:
        print(json.dumps(figures, indent=2))
        return
    for name, value in figures.items():
        print(f"{name:32}{value:>14,.0f}" if value >= 100 else f"{name:32}{value:>14.3g}")


if __name__ == "__main__":
    main()
