import numpy as np
import pytest

from explorer.model.reliability import spare_cover
from explorer.model.training.checkpoints import Level, best_interval_s, goodput, level_progress
from tests.support import DEEPSEEK, row_of

LLAMA_405B = {"model": "llama3.1-405b", "tokens": "15T", "seq_len": 8192, "global_batch": 2048}


def simulated_goodput(*, interval_s, stall_s, drain_s, restart_s, mtbf_s, failures=60_000):
    """Failure by failure: restart, then work and save until the next one.

    A save counts once it has drained.
    """
    kept_s = total_s = 0.0
    for uptime_s in np.random.default_rng(1).exponential(mtbf_s, failures):
        total_s += uptime_s
        clock_s = restart_s
        while (clock_s := clock_s + interval_s + stall_s) + drain_s <= uptime_s:
            kept_s += interval_s
    return kept_s / total_s


@pytest.mark.parametrize(
    ("stall_s", "drain_s", "restart_s", "mtbf_s"),
    [(60, 0, 600, 28_800), (60, 0, 600, 1080), (5, 120, 700, 11_000), (300, 0, 60, 3600)],
)
def test_closed_form_goodput_agrees_with_a_simulation(stall_s, drain_s, restart_s, mtbf_s):
    level = Level(stall_s, drain_s, load_s=0, fits=True)
    ours = level_progress(level, per_s=1 / mtbf_s, restart_s=restart_s, min_interval_s=60)
    simulated = simulated_goodput(
        interval_s=float(ours.interval_s),
        stall_s=stall_s,
        drain_s=drain_s,
        restart_s=restart_s,
        mtbf_s=mtbf_s,
    )
    assert ours.goodput == pytest.approx(simulated, rel=0.01)


@pytest.mark.parametrize("stall_s", [1, 60, 900])
def test_no_other_interval_is_much_better(stall_s):
    shared = {"stall_s": stall_s, "restart_s": 600, "mtbf_s": 10_000}
    best = goodput(interval_s=best_interval_s(stall_s=stall_s, mtbf_s=10_000), **shared)
    assert best >= 0.9999 * goodput(interval_s=np.geomspace(10, 1e5, 2000), **shared).max()


def test_llama_3_had_419_interruptions_in_54_days():
    row = row_of(LLAMA_405B, gpus=16_384, scale_out="roce", pod_gpus=3072, oversubscription=7)
    assert 54 * 24 / row["mtbf_hours"] == pytest.approx(419, rel=0.25)
    assert row["goodput"] >= 0.88


@pytest.mark.parametrize(("spares", "in_repair"), [(1, 0.3), (1, 4), (4, 1), (10, 40), (30, 10)])
def test_spare_cover_is_near_erlangs_formula(spares, in_repair):
    none_free = 1.0
    for count in range(1, spares + 1):
        none_free = in_repair * none_free / (count + in_repair * none_free)
    assert spare_cover(spares, in_repair) == pytest.approx(1 - none_free, abs=0.02)
    assert spare_cover(0, in_repair) == 0


def test_spares_shorten_the_restart_but_not_the_time_between_failures():
    plan = {"tp": 8, "pp": 16, "cp": 1}
    none, some = (row_of(LLAMA_405B, plan, gpus=8192, spare_fraction=share) for share in (0, 0.02))
    assert some["goodput"] > none["goodput"]
    assert some["mtbf_hours"] == pytest.approx(none["mtbf_hours"], rel=0.01)


def test_a_larger_domain_fails_more_often_and_loses_more_each_time():
    plan = {"tp": 1, "pp": 9, "ep": 8, "cp": 1}
    rows = [
        row_of(DEEPSEEK, plan, accelerator="gb200", gpus=2304, scale_up_domain=size) for size in (4, 72, 576)
    ]
    assert {row["gpus_used"] for row in rows} == {2304}
    assert rows[0]["mtbf_hours"] > rows[1]["mtbf_hours"] > rows[2]["mtbf_hours"]
    lost_hours = [(1 - row["goodput"]) * row["mtbf_hours"] for row in rows]
    assert lost_hours[2] > max(lost_hours[:2])


def test_checkpoint_tiers():
    slow = {"gpus": 8192, "shared_storage_gb_s": 10}
    rows = {
        tier: row_of(LLAMA_405B, {"checkpoint": tier}, **slow)
        for tier in ("shared", "local", "memory", "auto")
    }
    assert rows["shared"]["goodput"] < min(rows["local"]["goodput"], rows["memory"]["goodput"])
    assert rows["auto"]["goodput"] == max(row["goodput"] for row in rows.values())
    blocking = row_of(LLAMA_405B, {"checkpoint": "shared", "async_checkpoint": False}, **slow)
    assert blocking["goodput"] < rows["shared"]["goodput"]
    nowhere = row_of(LLAMA_405B, {"checkpoint": "local"}, local_storage="none", **slow)
    assert (nowhere["violated"], nowhere["goodput"]) == ("checkpoint", None)


def test_flaps_stall_the_job_and_long_ones_restart_it():
    flapping = {"catalog": {"link": {"pluggable": {"flaps_per_year": 50}}}}
    calm, rough = row_of(gpus=2048), row_of(sections=flapping, gpus=2048)
    assert rough["time_retransmit_s"] > 20 * calm["time_retransmit_s"] > 0
    assert rough["mtbf_hours"] < calm["mtbf_hours"] / 2
