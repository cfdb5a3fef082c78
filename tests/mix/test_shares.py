"""Who gets a mix's GPUs, and what follows from that."""

import pytest

import explorer
from explorer.errors import InputError
from explorer.scoring.mix.scorer import scorer_of
from tests.mix.support import CHAT, JOBS, NO_FAILURES, TRAIN, mix_of, row_of
from tests.support import DEEPSEEK, LLAMA

QUARTERLY = TRAIN | {"deadline_days": 20, "runs_per_year": 4}
ALONE = {key: value for key, value in TRAIN.items() if key != "name"}


@pytest.fixture(scope="module")
def row():
    return row_of(QUARTERLY, CHAT, JOBS, limits={"chat_ttft_p99_ms": {"max": 1000}}, draws=64)


def test_a_mix_of_one_training_workload_gives_that_workloads_figures():
    mixed = row_of(TRAIN, gpus=136, draws=16)
    alone = explorer.evaluate(mix_of(gpus=136) | {"workload": ALONE}, draws=16)
    names = [name for name, value in alone.items() if isinstance(value, int | float)]
    found = {name: mixed.get(f"train_{name}", mixed[name]) for name in names}
    assert len(both := [name for name in names if found[name] is not None]) > 90
    assert {"days_to_train_p90", "run_cost_usd_p10", "tco_usd", "tp"} <= {*both}
    assert [found[name] for name in both] == pytest.approx([alone[name] for name in both], rel=1e-9)


def test_the_shares_sum_to_the_cluster_and_the_use_is_their_work(row):
    assert row["train_gpus"] + row["chat_gpus"] + row["lab_gpus"] == row["gpus"]
    held = [row[f"{name}_mean_gpus"] for name in ("train", "chat", "lab")]
    assert row["utilization"] == pytest.approx(sum(held) / row["gpus"])
    assert held[0] == pytest.approx(row["train_gpus"] * 4 * row["train_days_to_train"] / 365)
    assert row["chat_gpus"] / 2.5 <= held[1] < 0.7 * row["chat_gpus"]
    assert held[2] == pytest.approx(200 * 2 * 3 / 24 / row["lab_speedup"])
    idle = row_of(QUARTERLY, CHAT)
    assert idle["train_gpus"] + idle["chat_gpus"] + idle["free_gpus"] == 128 > 128 - idle["free_gpus"]


def test_the_workloads_pay_for_the_whole_cluster(row):
    usd_per_year = row["usd_per_gpu_hour"] * 8760
    assert 4 * row["train_run_cost_usd"] == pytest.approx(usd_per_year * row["train_mean_gpus"])
    tokens_m = 60 * 400 * 3600 * 8760 / 1e6
    assert row["chat_usd_per_million_tokens"] * tokens_m == pytest.approx(
        usd_per_year * row["chat_mean_gpus"]
    )


def test_a_deadline_gets_the_fewest_gpus_that_keep_it_with_the_confidence(row):
    assert row["feasible"] and row["train_days_to_train_p90"] <= 20 and row["p_within_limits"] >= 0.8
    bare = row_of(QUARTERLY, objectives={"confidence": 0})
    assert bare["train_days_to_train"] <= 20 and bare["train_gpus"] <= row["train_gpus"]
    fewer = row_of(QUARTERLY | {"gpus": bare["train_gpus"] - 8})
    assert fewer["violated"] == "train_days_to_train"


def test_priority_decides_who_misses():
    first, second = (TRAIN | {"name": name, "deadline_days": 5.5} for name in ("first", "second"))
    assert row_of(first | {"priority": 2}, second, gpus=96)["violated"] == "second_days_to_train"
    assert row_of(first, second | {"priority": 2}, gpus=96)["violated"] == "first_days_to_train"


def test_a_queue_borrows_what_the_others_give_back():
    busy = JOBS | {"jobs_per_day": 340}
    lent = row_of(QUARTERLY | {"gpus": 64, "runs_per_year": 8}, busy)
    assert lent["feasible"] and lent["lab_mean_gpus"] > lent["lab_gpus"]
    # Its backlog builds up during each run.
    assert (
        lent["lab_wait_p95_hours"]
        > 5
        > row_of(QUARTERLY | {"gpus": 24, "deadline_days": 60}, busy)["wait_p95_hours"]
    )
    held = row_of(TRAIN | {"gpus": 64}, busy)
    assert (held["violated"], held["wait_mean_hours"]) == ("lab_offered_load", None)
    peaked = CHAT | {"gpus": 64}
    flat = peaked | {"traffic": {"requests_per_s": 150}}
    assert row_of(peaked, busy)["feasible"] and row_of(flat, busy)["violated"] == "lab_offered_load"


def test_runs_that_follow_each_other_take_turns_on_the_same_gpus():
    row = row_of(TRAIN | {"runs_per_year": 6}, TRAIN | {"name": "tune", "after": "train", "tokens": "100B"})
    assert row["train_gpus"] == row["tune_gpus"] == 128
    assert row["tune_days_to_finish"] == pytest.approx(row["train_days_to_train"] + row["tune_days_to_train"])
    assert row["utilization"] == pytest.approx(6 * row["tune_days_to_finish"] / 365)


def test_runs_that_follow_each_other_are_sized_to_end_together_in_time():
    first = TRAIN | {"runs_per_year": 12, "deadline_days": 30}
    row = row_of(first, TRAIN | {"name": "tune", "after": "train", "deadline_days": 25}, gpus=512)
    assert row["feasible"] and 15 < row["tune_days_to_finish"] < 365 / 12 and row["free_gpus"] > 400


def test_a_limit_on_a_run_is_met_before_the_rest_is_shared():
    assert row_of(TRAIN, JOBS, gpus=256)["train_days_to_train"] > 2.8
    assert row_of(TRAIN, JOBS, gpus=256, limits={"train_days_to_train": {"max": 2.8}})["feasible"]
    reason = row_of(TRAIN, JOBS, gpus=80, limits={"lab_wait_mean_hours": {"max": 0.01}})["reason"]
    assert "shared with train" in reason


@pytest.mark.parametrize("run", [TRAIN, QUARTERLY | {"tokens": "5B"}])
def test_without_a_fabric_a_run_stays_in_one_domain(run):
    row = row_of(run, JOBS | {"max_job_gpus": 8}, cluster={"scale_out": "none"})
    assert row["feasible"] and row["train_gpus"] <= 8 and row["train_gpus"] + row["lab_gpus"] == 128


def test_a_service_alone_is_rented_only_for_the_hours_of_its_traffic():
    alone = explorer.evaluate(
        mix_of(gpus=32) | {"workload": {k: v for k, v in CHAT.items() if k != "name"}}, draws=1
    )
    mixed = row_of(CHAT | {"gpus": 32}, gpus=32)
    names = ("utilization", "rent_tco_usd")
    assert [alone[name] for name in names] == pytest.approx([mixed[name] for name in names])
    assert alone["utilization"] < 0.6


def test_queues_share_a_scheduler_by_priority():
    half = JOBS | {"jobs_per_day": 220}
    row = row_of(half | {"name": "small", "priority": 2}, half | {"name": "large", "jobs_per_day": 230})
    assert row["small_gpus"] + row["large_gpus"] == 128
    assert row["small_wait_mean_hours"] < row["wait_mean_hours"] < row["large_wait_mean_hours"]
    assert row["large_wait_single_p95_hours"] < row["large_wait_medium_p95_hours"]
    apart = row_of(half | {"name": "small", "gpus": 64}, half | {"name": "large", "jobs_per_day": 230})
    assert apart["wait_mean_hours"] > row["wait_mean_hours"]


def test_run_times_follow_the_gpu_and_its_failures():
    def speedup(work=JOBS, **others):
        return row_of(work, **others)["lab_speedup"]

    assert speedup(assumptions=NO_FAILURES) == pytest.approx(1, abs=0.002)
    assert speedup(assumptions={"failure_rate_scale": 20}) < 0.95 * speedup()
    newer = {"cluster": {"accelerator": "b200"}, "assumptions": NO_FAILURES}
    assert 1.5 < (whole := speedup(**newer)) < 2.5
    assert 1 / speedup(JOBS | {"gpu_bound": 0.5}, **newer) == pytest.approx((1 + 1 / whole) / 2, rel=0.002)


def test_a_thin_network_costs_the_experts_of_a_mix_more_than_its_dense_job():
    dense, moe = LLAMA | {"name": "dense", "global_batch": 2048}, DEEPSEEK | {"name": "moe"}
    thin, rich = (
        row_of(dense, moe, gpus=1024, cluster={"rails": rails, "accelerator": "h200-sxm"}) for rails in (1, 8)
    )
    lost = [thin[f"{name}_days_to_train"] / rich[f"{name}_days_to_train"] - 1 for name in ("dense", "moe")]
    assert 0 < 1.5 * lost[0] < lost[1]


def test_a_row_depends_neither_on_its_batch_nor_on_what_is_kept():
    cluster = {"accelerator": ["h100-sxm", "gb200"], "gpus": [8, 72, 144], "rails": [1, 4]}
    space = explorer.load_space(mix_of(QUARTERLY, JOBS, cluster=cluster))
    designs = [space.design([part, size, rails]) for part in (0, 1) for size in range(3) for rails in (0, 1)]
    together = scorer_of(space).rows(designs, draws=8, seed=0)
    assert {row["feasible"] for row in together} == {True, False}
    for at in (0, 3, 10):
        assert scorer_of(space).rows([designs[at]], draws=8, seed=0)[0] == pytest.approx(together[at])


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (mix_of(TRAIN, TRAIN), "another workload is called train"),
        (mix_of(TRAIN | {"name": "prefill"}), "prefill_gpus"),
        (mix_of(TRAIN | {"name": "2nd"}), "the first a letter"),
        (mix_of(CHAT | {"deadline_days": 3}), "applies to a run that ends"),
        (mix_of(TRAIN | {"after": "nothing"}), "names no run above it"),
        (mix_of(TRAIN | {"plan": {"tp": [1, 2]}}), "list them under"),
        (mix_of(TRAIN, plan={"concurrency": 8}), "reaches no workload"),
        (mix_of(TRAIN, CHAT, plan={"precision": "int4"}), "does not suit train"),
        (mix_of(TRAIN, assumptions={"utilization": 0.5}), "is a result here"),
        (mix_of(TRAIN, limits={"days_to_train": {"max": 3}}), "write train_days_to_train"),
        (mix_of(TRAIN, limits={"wait_p95_hours": {"max": 3}}), "needs a workload with kind"),
        (mix_of(JOBS, limits={"lab_wait_large_p95_hours": {"max": 3}}), "there are none"),
        (mix_of(JOBS | {"measured_on": "h1000"}), "unknown accelerator"),
        (mix_of(JOBS, assumptions={"scheduler": "fair"}), "unknown scheduler"),
        (mix_of() | {"workload": ALONE | {"deadline_days": 3}}, r"write \[\[workload\]\]"),
        (mix_of(), "at least 1"),
    ],
)
def test_a_bad_mix_is_refused_with_the_cause(space, cause):
    with pytest.raises(InputError, match=cause):
        explorer.load_space(space)
