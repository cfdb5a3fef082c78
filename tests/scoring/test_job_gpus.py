"""`[workload] gpus`: a job on a part of the cluster."""

import tomllib

import pytest

import explorer
from explorer.errors import InputError
from tests.decisions import SERVING, sweep
from tests.support import LLAMA, SMALL, row_of


@pytest.mark.parametrize("workload", [SMALL, SERVING])
@pytest.mark.parametrize("gpus", [1, 3, 8, 20])
def test_a_job_keeps_to_its_gpus_and_the_cluster_keeps_its_price(workload, gpus):
    whole, part = (row_of(workload | more, gpus=32) for more in ({}, {"gpus": gpus}))
    assert part["feasible"] and 1 <= part["gpus_used"] <= gpus and part["gpus"] == 32
    assert all(part[name] == whole[name] for name in ("capex_usd", "power_kw", "usd_per_gpu_hour"))


@pytest.mark.parametrize("workload", [SMALL, SERVING])
def test_all_the_gpus_are_the_default(workload):
    assert row_of(workload | {"gpus": 32}, gpus=32) == pytest.approx(row_of(workload, gpus=32))


def test_a_run_bears_its_share_of_the_costs():
    whole, part = (row_of(SMALL | more, gpus=64) for more in ({}, {"gpus": 16}))
    for name in ("run_cost_usd", "rent_cost_usd", "energy_mwh"):
        assert part[name] / part["days_to_train"] == pytest.approx(whole[name] / whole["days_to_train"] / 4)
    assert part["step_time_s"] == pytest.approx(row_of(SMALL, gpus=16)["step_time_s"], rel=0.02)


def test_tokens_bear_their_share_of_the_costs():
    row = row_of(SERVING | {"gpus": 2}, gpus=8)
    usd_per_s = 2 * row["usd_per_gpu_hour"] / 3600
    assert row["usd_per_million_tokens"] == pytest.approx(1e6 * usd_per_s / row["output_tokens_per_s"])


@pytest.mark.parametrize("workload", [SMALL, SERVING])
def test_more_than_the_cluster_has(workload):
    row = row_of(workload | {"gpus": 48}, gpus=32)
    assert (row["feasible"], row["violated"]) == (False, "gpus")
    assert "the job uses 48 GPUs, and the cluster has 32" in row["reason"]


def test_a_refusal_counts_the_jobs_gpus():
    assert "valid on 2 GPUs" in row_of(SERVING | {"gpus": 2}, {"tp": 4}, gpus=8)["reason"]
    assert "valid on 2 GPUs" in row_of(SMALL | {"gpus": 2}, {"tp": 4}, gpus=8)["reason"]


def test_other_jobs_gpus_lend_no_memory():
    workload, plan = LLAMA | {"gpus": 8}, {"offload": "optimizer"}
    pooled, plain = (
        row_of(workload, plan, accelerator="gb200", gpus=72, memory_pool=one) for one in ("hbm", "none")
    )
    assert pooled["step_time_s"] == plain["step_time_s"]


@pytest.mark.parametrize("gpus", [0, -1, 1.5, [1, 2]])
def test_it_is_one_whole_number(gpus):
    with pytest.raises(InputError, match="gpus"):
        row_of(SMALL | {"gpus": gpus})


@pytest.mark.parametrize("workload", [SMALL, SERVING])
def test_a_run_stores_it_and_exports_it(workload, tmp_path):
    space = {"workload": workload | {"gpus": 4}, "cluster": {"accelerator": "h100-sxm", "gpus": [8, 16]}}
    run = explorer.open_run(sweep(space, tmp_path / "run").path)
    design = run.front["design_id"][0]
    assert tomllib.loads(explorer.export(run, design, "space")["text"])["workload"]["gpus"] == 4
    if workload is SMALL:
        script = explorer.export(run, design, "megatron")["text"]
        assert "--nnodes 1 --nproc-per-node 4" in script and "idle" not in script


@pytest.mark.parametrize("traffic", [{}, {"traffic": {"requests_per_s": 20}}])
@pytest.mark.parametrize(
    ("part", "whole", "gpus"), [("gb200", 144, 140), ("gb200", 72, 40), ("b200", 16, 12)]
)
def test_separate_pools_use_a_part_of_a_domain(traffic, part, whole, gpus):
    work = {
        "kind": "serving",
        "model": "llama3-70b",
        "input_tokens": 2000,
        "output_tokens": 400,
        "gpus": gpus,
    }
    row = row_of(work | traffic, {"disaggregated": True, "precision": "fp8"}, accelerator=part, gpus=whole)
    assert 0.9 * gpus < row["gpus_used"] <= gpus
