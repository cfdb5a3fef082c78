"""Small runs that the tests of the analyses share. Each is swept once, and only read afterwards."""

import tempfile
from functools import cache

import polars as pl

import explorer
from tests.support import LLAMA, SMALL

HOSTILE = "=1+1 $(touch pwned) `touch pwned` 'x\" \\"
SERVING = {"kind": "serving", "model": "llama3-8b", "input_tokens": 1024, "output_tokens": 256}

SPACES = {
    "training": {
        "workload": SMALL,
        "cluster": {
            "accelerator": ["h100-sxm", "b200"],
            "gpus": [32, 64],
            "scale_out": ["infiniband", "roce"],
            "retransmission": "go-back-n",
            "memory_pool": ["none", "cxl"],
            "memory_pool_gb": [128, 512],
        },
        "plan": {"tp": 1, "pp": 1, "cp": 1},
    },
    "quotes": {
        "name": HOSTILE,
        "workload": SMALL,
        "plan": {"tp": 1, "pp": 1, "cp": 1},
        "assumptions": {"utilization": 0.2, "usd_per": {"cny": 0.14}},
        "catalog": {"accelerator": {"h200-sxm": {"system_price_usd": "2.5M CNY"}}},
        "option": [
            {"name": HOSTILE, "accelerator": "h100-sxm", "gpus": 16, "price_usd": 1_000_000},
            {"name": "in yuan", "accelerator": "h200-sxm", "gpus": 16},
            {"name": "one server", "accelerator": "b200", "gpus": 8},
            {"name": "what if", "accelerator": "h100-sxm", "gpus": 16, "hbm_gb": 200},
            {"name": "too dear", "accelerator": "h100-sxm", "gpus": 32, "retransmission": "go-back-n",
             "price_usd": 1_600_000},
            {"name": "unbuildable", "accelerator": "gb200", "gpus": 72, "cooling": "air"},
        ],
        "limits": {"capex_usd": {"max": 1_500_000}},
    },
    "growth": {
        "workload": SMALL | {"method": "lora", "lora_rank": 16},
        "existing": {"gpus": 16},
        "plan": {"tp": 1, "pp": 1, "cp": 1},
        "cluster": {"accelerator": "h100-sxm", "facility": "build"},
        "option": [{"name": "quoted", "gpus": 32, "price_usd": 700_000}, {"name": "odd", "gpus": 40}],
        "objectives": {"minimize": ["days_to_train_p90", "purchase_usd"], "maximize": ["mfu"]},
    },
    "serving": {
        "workload": SERVING,
        "cluster": {"accelerator": ["h100-sxm", "h200-sxm"], "gpus": 16, "scale_out": ["none", "roce"]},
        "plan": {"disaggregated": False},
        "limits": {"tpot_ms": {"max": 30}},
    },
    "plans": {
        "workload": LLAMA,
        "cluster": {"accelerator": "b200", "gpus": 96},
        "plan": {"tp": 2, "cp": 1, "pp": [3, 4], "vpp": 2, "micro_batch": 1, "zero_stage": [1, 3],
                 "precision": ["bf16", "fp8"]},
    },
}  # fmt: skip

_FOLDER = tempfile.TemporaryDirectory()


def sweep(space, out, **options):
    return explorer.sweep(
        space, out, **({"exhaustive": True, "draws": 64} | options), ray=False, report=False
    )


@cache
def run_of(name):
    return sweep(SPACES[name], f"{_FOLDER.name}/{name}")


def pick(name, **columns):
    """The first row of a shared run with these values."""
    found = run_of(name).designs.filter(pl.lit(True), **columns).sort("capex_usd", "design_id")
    return found.collect().row(0, named=True)


def id_of(name, **columns):
    return pick(name, **columns)["design_id"]
