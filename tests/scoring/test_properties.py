"""Laws that hold for any design."""

import math

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import explorer
from explorer.catalog.load import load_catalog
from explorer.scoring.score import Scorer
from explorer.workloads.kinds import COLUMNS, KNOBS, columns_of, knobs_of
from tests.support import LLAMA, SMALL, SPACES, plan_in, row_of, scored

seeded = settings(derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck))
pick = st.sampled_from

WORKLOADS = pick([SMALL, LLAMA, SMALL | {"model": "mixtral-8x7b"}, SMALL | {"model": "qwen3-30b-a3b"}])
NETWORKS = st.fixed_dictionaries(
    {
        "accelerator": pick(["h100-sxm", "b200", "gb200", "mi300x"]),
        "gpus": pick([64, 144, 512]),
        "scale_out": pick(["infiniband", "roce", "tcp"]),
        "rails": pick([1, 2, 4]),
        "nic_gbps": pick([100, 200, 400]),
        "topology": pick(["rail-optimized", "rail-only", "fat-tree"]),
        "oversubscription": pick([1, 2, 4]),
        "routing": pick(["adaptive", "ecmp"]),
        "retransmission": pick(["selective", "go-back-n"]),
    }
)
NUMBERS = {
    "gpus": [1, 8, 24, 72, 1000, 131_072], "scale_up_domain": [1, 4, 8, 12, 72, 576, 5000],
    "nic_gbps": [1, 100, 800, 6400], "rails": [1, 3, 64], "oversubscription": [1, 1.5, 64],
    "pod_gpus": [1, 64, 3072], "planes": [1, 2, 8], "power_cap_w": [1, 250, 500, 100_000],
    "hbm_gb": [1, 24, 10_000], "host_memory_gb": [1, 100_000], "cpu_cores": [1, 4096],
    "memory_pool_gb": [1, 100_000],
    "drives": [0, 1, 128], "drive_tb": [0.01, 1000], "shared_storage_gb_s": [0.001, 1e6],
    "shared_storage_tb": [1, 1e6], "object_storage_gb_s": [0, 0.01, 100], "storage_nic_gbps": [1, 25_600],
    "rack_kw": [1, 45, 200], "spare_fraction": [0.001, 1], "tp": [1, 3, 8, 64], "pp": [1, 2, 7],
    "vpp": [1, 3],
    "cp": [1, 4], "ep": [1, 4], "expert_tp": [1, 2], "micro_batch": [1, 4, 512], "zero_stage": [0, 1, 2, 3],
}  # fmt: skip
ASSUMPTIONS = {
    "packet_loss": [0, 1e-9, 0.5], "failure_rate_scale": [0, 1e6], "restart_minutes": [0, 1e5],
    "utilization": [0.001, 1], "cost_of_capital": [0, 1], "electricity_usd_per_kwh": [0, 100],
}  # fmt: skip


def any_knobs(section):
    def values(knob):
        if knob.name in ("accelerator", "switch", "nic", "software"):
            return list(load_catalog().entries(knob.name))
        if knob.name == "release":
            return ["2019-01", "2025-09", "2040-12"]
        if knob.type == "str":
            return [value for value in knob.choices if not value.startswith("int")]
        return NUMBERS.get(knob.name, [False, True])

    knobs = [knob for knob in knobs_of("training").values() if knob.section == section]
    one = pick(knobs).flatmap(lambda knob: st.tuples(st.just(knob.name), pick(values(knob))))
    return st.lists(one, max_size=6 if section == "cluster" else 3).map(dict)


@settings(seeded, max_examples=120)
@given(
    WORKLOADS | st.just(SMALL | {"method": "lora"}),
    any_knobs("cluster"),
    any_knobs("plan"),
    st.fixed_dictionaries({}, optional={key: pick(values) for key, values in ASSUMPTIONS.items()}),
)
def test_any_valid_space_gives_finite_figures_that_add_up_or_a_reason(workload, cluster, plan, assumptions):
    try:
        row = row_of(workload, plan, {"assumptions": assumptions}, **{"gpus": 64} | cluster)
    except explorer.InputError:
        assume(False)
    assert_sound(row)


@pytest.mark.parametrize("knob", [name for name, knob in knobs_of("training").items() if knob.choices])
def test_every_choice_of_a_knob_gives_such_figures(knob):
    for value in (value for value in KNOBS[knob].choices if not value.startswith("int")):
        plan, cluster = ({knob: value}, {}) if KNOBS[knob].section == "plan" else ({}, {knob: value})
        if knob == "retransmission":  # InfiniBand loses nothing, so there both kinds are one machine
            cluster["scale_out"] = "roce"
        row = row_of(SMALL, plan, accelerator="b200", gpus=8 if value == "none" else 128, **cluster)
        assert row[knob] == value
        assert_sound(row)


def assert_sound(row):
    assert all(math.isfinite(value) for value in row.values() if isinstance(value, float))
    if not row["feasible"]:
        assert row["reason"]
        assert (row["violation"] > 10, row["step_time_s"]) == (True, None)
        return
    assert all(row[name] is not None for name in columns_of("training"))
    times = [row[name] for name in row if name.startswith("time_")]
    assert min(times) >= 0
    assert sum(times) == pytest.approx(row["step_time_s"])
    money = [row[name] for name in COLUMNS if name.startswith("capex_") and name != "capex_usd"]
    assert sum(money) == pytest.approx(row["capex_usd"])
    assert 0 < row["mfu"] <= row["mfu_p90"] * 2 <= 2
    assert 0 < row["goodput"] <= 1
    assert row["memory_gb"] < row["hbm_gb"]
    assert row["gpus_used"] == row["tp"] * row["cp"] * row["pp"] * row["dp"] <= row["gpus"]
    assert row["global_batch"] % (row["dp"] * row["micro_batch"]) == 0


@seeded
@given(WORKLOADS, NETWORKS, pick([0, 1e-7, 1e-5, 1e-3]), pick([1.5, 10, 400]))
def test_more_loss_never_helps(workload, cluster, loss, factor):
    less, more = (
        row_of(workload, None, {"assumptions": {"packet_loss": one}}, **cluster)
        for one in (loss, loss * factor + 1e-9)
    )
    assert more["days_to_train"] >= less["days_to_train"]


@seeded
@given(WORKLOADS, NETWORKS, pick([0.1, 1, 30]), pick([1.1, 10]))
def test_more_failures_never_help(workload, cluster, scale, factor):
    less, more = (
        row_of(workload, None, {"assumptions": {"failure_rate_scale": one}}, **cluster)
        for one in (scale, scale * factor)
    )
    assert more["days_to_train"] > less["days_to_train"]
    assert more["mtbf_hours"] < less["mtbf_hours"]


@seeded
@given(WORKLOADS, NETWORKS, pick(["rails", "nic_gbps", "oversubscription", "scale_up_gb_s"]))
def test_at_a_fixed_plan_more_bandwidth_never_slows_a_step(workload, cluster, knob):
    """More links flap more often, and wider ports can add a tier; the law is about the rate alone."""
    quiet = {
        "assumptions": {"failure_rate_scale": 0},
        "catalog": {"switch": {"tomahawk6": {"latency_us": 0}}},
    }
    cluster = cluster | {"switch": "tomahawk6", "scale_out": "roce"}
    slow = row_of(workload, None, quiet, **cluster)
    if knob == "scale_up_gb_s":
        quiet["catalog"]["accelerator"] = {cluster["accelerator"]: {knob: 2000}}
    else:
        cluster[knob] = 1 if knob == "oversubscription" else 2 * cluster[knob]
    fast = row_of(workload, plan_in(slow), quiet, **cluster)
    assert fast["step_time_s"] <= slow["step_time_s"] * (1 + 1e-6)


@pytest.mark.parametrize(
    ("name", "draws"), [("budget-70b", 16), ("air-or-liquid", 1), ("image-pipeline", 5), ("does-cxl-pay", 5)]
)
def test_a_batch_equals_its_rows_scored_singly(name, draws):
    space = explorer.load_space(SPACES / f"{name}.toml")
    designs = [
        space.design([at * (7 + axis) // 3 % len(one) for axis, one in enumerate(space.axes.values())])
        for at in range(16)
    ]
    batch = Scorer(space).rows(designs, draws=draws, seed=3)
    for design, row in zip(designs, batch, strict=True):
        near = {
            name: pytest.approx(one, rel=1e-11, abs=1e-12)
            for name, one in row.items()
            if isinstance(one, float)
        }
        assert scored(space, design, draws=draws, seed=3) == row | near
