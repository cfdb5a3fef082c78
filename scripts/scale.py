"""Measure how an exhaustive sweep's time and memory grow with its size, on embedded Ray.

    python scripts/scale.py [--designs 100000 1000000] [--workers 2] [--draws 8]

The space is a small dense model with a fixed plan, widened by the size of its shared storage. Its designs are
as cheap to score as any, which is the hardest case for the driver.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import explorer

CLUSTER = {
    "accelerator": ["h100-sxm", "b200"],
    "gpus": [16, 32, 64, 128, 256],
    "scale_out": ["infiniband", "roce"],
    "rails": [1, 8],
    "host_memory_gb": [512, 1024, 1536, 2048, 3072],
    "cpu_cores": [32, 48, 64, 96, 128],
}
DESIGNS_FOR_EACH_SIZE = 1000


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def sweep(folder: Path, designs: int, workers: int, draws: int) -> list[str]:
    sizes = [100 + step for step in range(max(2, designs // DESIGNS_FOR_EACH_SIZE))]
    space = {
        "workload": {"model": "llama3-8b", "tokens": "1T", "seq_len": 4096, "global_batch": 1024},
        "cluster": CLUSTER | {"shared_storage_tb": sizes},
        "plan": {"tp": 1, "pp": 1, "cp": 1, "micro_batch": 1, "zero_stage": 3},
    }
    run = explorer.sweep(space, folder, exhaustive=True, draws=draws, workers=workers, report=False)
    timing = run.meta["timing"]
    return [
        f"{run.meta['designs']:,}",
        f"{timing['scoring_s']:.0f} s",
        f"{timing['worker_cpu_s']:.0f} s",
        f"{timing['driver_cpu_s']:.1f} s",
        f"{peak_mb():.0f} MB",
        f"{sum(path.stat().st_size for path in folder.rglob('*.parquet')) / 1e6:.0f} MB",
    ]


def read_back(folder: Path) -> list[str]:
    """Open the run, group all its designs, and fetch one by its id."""
    start = time.perf_counter()
    run = explorer.open_run(folder)
    run.designs.select("accelerator", "gpus", "capex_usd").group_by("accelerator", "gpus").min().collect()
    run.row(run.front["design_id"][0])
    return [f"{time.perf_counter() - start:.1f} s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--designs", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--draws", type=int, default=8)
    options = parser.parse_args()
    print("| Designs | Wall | Workers' CPU | Driver's CPU | Driver's peak memory | On disk | Reading back |")
    print("|---|---|---|---|---|---|---|")
    for designs in options.designs:
        # A new process for each step, so that each peak is its own.
        fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
        with tempfile.TemporaryDirectory() as scratch, fresh:
            cells = fresh.submit(sweep, Path(scratch), designs, options.workers, options.draws).result()
            cells += fresh.submit(read_back, Path(scratch)).result()
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
