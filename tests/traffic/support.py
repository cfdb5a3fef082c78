"""Small spaces and traces for the tests of traffic."""

import numpy as np
import pytest

import explorer
from tests.support import SHARED_DATA

CHAT = {"kind": "serving", "model": "llama3-70b", "input_tokens": 2048, "output_tokens": 256}
TRACED = {"kind": "serving", "model": "llama3-8b"}
TAILS = {"ttft_p99_ms": {"max": 3000}, "tpot_p99_ms": {"max": 60}}


def document(traffic, workload=CHAT, limits=None, plan=None, **cluster):
    return {
        "workload": workload | {"traffic": traffic},
        "cluster": {"accelerator": "h100-sxm", "gpus": 32} | cluster,
        "plan": {"precision": "fp8"} | (plan or {}),
        "limits": limits or {},
    }


def row_under(*args, draws=2, **kwargs):
    return explorer.evaluate(document(*args, **kwargs), draws=draws)


def write_trace(path, count=600, rate=5.0, seed=0):
    rng = np.random.default_rng(seed)
    rows = zip(rng.exponential(1 / rate, count).cumsum(), *rng.integers(50, 950, (2, count)), strict=True)
    path.write_text(
        "timestamp,input_tokens,output_tokens\n" + "".join(f"{t:.3f},{i},{o}\n" for t, i, o in rows)
    )
    return path


def shared_trace(name):
    if not (path := SHARED_DATA / "more" / "traces" / name).exists():
        pytest.skip(f"the published trace {name} is not beside this checkout")
    return path
