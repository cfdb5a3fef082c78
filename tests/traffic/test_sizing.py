"""Designs under traffic: what the solver promises, and what the tokens cost."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import explorer
from explorer.errors import InputError
from explorer.scoring.score import Scorer
from tests.traffic.support import CHAT, TAILS, TRACED, document, row_under, write_trace

BUSY = {"requests_per_s": 10, "peak_to_mean": 2, "burstiness": 2, "input_cv": 1, "output_cv": 1}
SIZES = [8, 16, 24, 32, 48, 64, 96]
EXPERTS = CHAT | {"model": "qwen3-30b-a3b"}
CACHED = CHAT | {"prefix_fraction": 0.6, "prefix_working_set_tokens": "200M"}


def fewest_gpus(traffic, workload):
    space = explorer.load_space(document(traffic, workload, TAILS, gpus=SIZES))
    rows = Scorer(space).rows([space.design([at]) for at in range(len(SIZES))], draws=1, seed=0)
    for row in rows:
        assert row["feasible"] == (
            row["load"] < 1 and all(row[name] <= one["max"] for name, one in TAILS.items())
        )
    return min((row["gpus"] for row in rows if row["feasible"]), default=float("inf"))


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    st.fixed_dictionaries(
        {
            "requests_per_s": st.floats(2, 40),
            "peak_to_mean": st.floats(1, 3),
            "burstiness": st.floats(0.3, 4),
            "input_cv": st.floats(0, 1.5),
            "output_cv": st.floats(0, 1.5),
        }
    ),
    st.sampled_from(["peak_to_mean", "burstiness", "input_cv", "output_cv"]),
    st.floats(0.1, 2),
    st.sampled_from([CHAT, CACHED, EXPERTS]),
)
def test_rougher_traffic_never_needs_fewer_gpus(traffic, key, more, workload):
    assert fewest_gpus(traffic | {key: traffic[key] + more}, workload) >= fewest_gpus(traffic, workload)


@pytest.mark.parametrize("key", ["peak_to_mean", "burstiness", "input_cv"])
def test_much_rougher_traffic_needs_more_gpus(key):
    calm = {"requests_per_s": 20}
    rough = calm | {key: {"peak_to_mean": 3, "burstiness": 12, "input_cv": 2}[key]}
    assert fewest_gpus(rough, CHAT) > fewest_gpus(calm, CHAT)


def test_the_solver_changes_the_plan_to_meet_a_percentile():
    free = row_under(BUSY)
    for name in ("ttft_p99_ms", "tpot_p99_ms", "tpot_p50_ms"):
        held = row_under(BUSY, limits={name: {"max": 0.8 * free[name]}})
        assert held["feasible"] and held[name] <= 0.8 * free[name] and held["load"] >= free["load"]
    assert free["ttft_p50_ms"] < free["ttft_p99_ms"] and free["tpot_p50_ms"] < free["tpot_p99_ms"]


def test_no_given_plan_has_more_to_spare_than_the_solved_one():
    def strain(row):
        return row["load"] + (1 - row["load"]) * max(row[name] / one["max"] for name, one in TAILS.items())

    best = row_under(BUSY, limits=TAILS)
    given = [{"tp": tp, "pp": 1, "disaggregated": split} for tp in (2, 4, 8) for split in (False, True)]
    rivals = [row for plan in given if (row := row_under(BUSY, limits=TAILS, plan=plan))["feasible"]]
    assert rivals and strain(best) <= 1.01 * min(map(strain, rivals))


def test_a_cap_on_the_batch_trades_first_tokens_for_the_others():
    plan = {"tp": 4, "pp": 1, "disaggregated": False}
    bursts, long_answers = BUSY | {"burstiness": 10}, CHAT | {"input_tokens": 256, "output_tokens": 1024}
    free = row_under(bursts, long_answers, plan=plan)
    capped = row_under(
        bursts, long_answers, plan=plan, limits={"tpot_p99_ms": {"max": 0.9 * free["tpot_p99_ms"]}}
    )
    assert capped["feasible"] and capped["concurrency"] < free["concurrency"]
    assert capped["ttft_p99_ms"] >= free["ttft_p99_ms"]


def test_overload_is_infeasible_with_the_gpus_that_it_would_take():
    row = row_under({"requests_per_s": 100}, gpus=8, limits={"load": {"max": 50}})
    assert (row["feasible"], row["violated"], row["p_within_limits"]) == (False, "load", 0) and row[
        "load"
    ] > 1
    gpus = int(re.search(r"about (\d+) GPUs", row["reason"])[1])
    assert row_under({"requests_per_s": 100}, gpus=8 * (gpus // 8 + 1))["feasible"]
    assert not row_under({"requests_per_s": 100}, gpus=8 * (gpus // 8 - 1))["feasible"]
    assert row["requests_per_s"] == pytest.approx(row["capacity_requests_per_s"])


def test_capacity_is_that_of_the_same_plan_at_full_load():
    plan = {"tp": 4, "pp": 1, "disaggregated": False}
    steady = document({}, plan=plan)
    del steady["workload"]["traffic"]
    full = explorer.evaluate(steady, draws=2)
    assert row_under({"requests_per_s": 1}, plan=plan)["capacity_requests_per_s"] == pytest.approx(
        full["requests_per_s"], rel=0.06
    )
    assert full["load"] is None and full["ttft_p99_ms"] is None


def test_headroom_is_a_higher_peak():
    spare, peaked = row_under(BUSY, CHAT | {"headroom": 0.25}), row_under(BUSY | {"peak_to_mean": 2.5})
    for name in ("load", "ttft_p99_ms", "usd_per_million_tokens", "mean_load"):
        assert spare[name] == pytest.approx(peaked[name])


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("workload", [CHAT, CACHED], ids=["fresh", "cached"])
def test_the_prices_add_up_to_the_whole_cost(workload, split):
    row = row_under(BUSY, workload, plan={"disaggregated": split})
    millions_an_hour = BUSY["requests_per_s"] * 3600 / 1e6
    whole = row["usd_per_million_tokens"] * 256 * millions_an_hour
    assert whole == pytest.approx(row["usd_per_gpu_hour"] * 32)
    cached = 2048 * row["cached_share"]
    assert cached == pytest.approx(2048 * workload.get("prefix_fraction", 0) * row["prefix_hit_rate"])
    parts = row["usd_per_million_input_tokens"] * (2048 - cached) + row["usd_per_million_output_tokens"] * 256
    if workload is CACHED:
        assert 0 < row["usd_per_million_cached_tokens"] < row["usd_per_million_input_tokens"] and cached
        parts += row["usd_per_million_cached_tokens"] * cached
    assert parts * millions_an_hour == pytest.approx(whole)
    assert row["usd_per_million_input_tokens"] < row["usd_per_million_output_tokens"]


def test_the_base_is_owned_and_the_peak_rented():
    def at(peak_to_mean, rent):
        space = document(
            BUSY | {"peak_to_mean": peak_to_mean}, plan={"tp": 2, "pp": 1, "disaggregated": False}
        )
        return explorer.evaluate(
            space | {"catalog": {"accelerator": {"h100-sxm": {"rental_usd_per_gpu_hour": rent}}}}, draws=2
        )

    swinging, flat, cheap = at(3, 4), at(1, 4), at(3, 0.5)
    assert swinging["mean_load"] == pytest.approx(swinging["load"] / 3)
    assert 0 < swinging["base_gpus"] < 32 == flat["base_gpus"] and cheap["base_gpus"] == 0
    assert swinging["hybrid_usd_per_million_tokens"] < swinging["usd_per_million_tokens"]
    assert flat["hybrid_usd_per_million_tokens"] == pytest.approx(flat["usd_per_million_tokens"])
    assert (
        cheap["rent_usd_per_million_tokens"] / 3
        < cheap["hybrid_usd_per_million_tokens"]
        < cheap["rent_usd_per_million_tokens"] / 2
    )


def test_idle_gpus_are_no_part_of_the_base():
    plan = {"tp": 2, "pp": 3, "disaggregated": False}
    flat, swinging = (row_under({"requests_per_s": 2, "peak_to_mean": peak}, plan=plan) for peak in (1, 1.2))
    assert (flat["gpus"], flat["gpus_used"], flat["base_gpus"], swinging["base_gpus"]) == (32, 24, 24, 18)
    assert flat["hybrid_usd_per_million_tokens"] == pytest.approx(flat["usd_per_million_tokens"] * 24 / 32)


def test_prefill_replicas_are_rented_beside_one_that_decodes():
    plan = {"tp": 8, "pp": 1, "disaggregated": True}
    row = row_under(BUSY | {"peak_to_mean": 4}, CHAT | {"input_tokens": 8192, "output_tokens": 32}, plan=plan)
    assert row["dp"] == 1 < row["prefill_replicas"] and 8 < row["base_gpus"] < 32
    assert row["hybrid_usd_per_million_tokens"] < row["usd_per_million_tokens"]


def test_a_batch_of_designs_scores_as_each_alone():
    space = explorer.load_space(document(BUSY, CACHED, TAILS, gpus=[8, 32], accelerator=["h100-sxm", "b200"]))
    designs = [space.design([a, b]) for a in range(2) for b in range(2)]
    together = Scorer(space).rows(designs, draws=8, seed=0)
    for design, row in zip(designs, together, strict=True):
        assert Scorer(space).rows([design], draws=8, seed=0)[0] == pytest.approx(row)


def test_a_limit_on_the_draws_of_a_percentile_is_held():
    row = row_under(BUSY, limits={"tpot_p99_ms_p90": {"max": 60}}, draws=32)
    assert row["feasible"] and row["tpot_p99_ms"] < row["tpot_p99_ms_p90"] <= 60


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("ttft_ms_p99", "ttft_p99_ms"),
        ("p99_tpot_ms", "tpot_p99_ms"),
        ("median_ttft_ms", "ttft_p50_ms"),
        ("ttft_p95_ms", "ttft_p99_ms"),
    ],
)
def test_a_misspelt_percentile_gets_a_hint_at_a_percentile(name, hint):
    with pytest.raises(InputError, match=f"did you mean '{hint}'") as error:
        explorer.load_space(document(BUSY, limits={name: {"max": 100}}))
    assert not re.search("'t(tf|po)t_ms'", str(error.value))


@pytest.mark.parametrize(
    ("traffic", "words"),
    [
        ({}, "requests_per_s: is missing"),
        ({"requests_per_s": 0}, "must be at least"),
        ({"requests_per_s": 1, "peak_to_mean": 0.5}, "must be at least 1"),
        ({"requests_per_s": 1, "burstyness": 2}, "did you mean 'burstiness'"),
        ({"trace": "nowhere.csv"}, "no such file"),
        ({"trace": __file__, "input_cv": 1}, "input_cv = 1: comes from the trace"),
    ],
)
def test_bad_traffic_is_refused(traffic, words):
    with pytest.raises(InputError, match=words):
        explorer.load_space(document(traffic))


def test_a_limit_on_requests_is_read_with_its_unit():
    limits = {"requests_per_s": {"min": "5/s"}}
    assert [row_under({"requests_per_s": rate}, limits=limits)["feasible"] for rate in (4, 6)] == [
        False,
        True,
    ]


def test_a_column_of_traffic_is_refused_without_it():
    steady = {"workload": CHAT, "cluster": {"accelerator": "b200", "gpus": 8}}
    for goal in ({"limits": TAILS}, {"objectives": {"minimize": "load"}}):
        with pytest.raises(InputError, match=r"needs \[workload.traffic\]"):
            explorer.load_space(steady | goal)


def test_nothing_interrupts_an_answer_of_one_token():
    row = row_under({"requests_per_s": 1}, CHAT | {"output_tokens": 1})
    assert row["tpot_p99_ms"] == pytest.approx(row["tpot_p50_ms"], rel=0.05)


def test_one_giant_request_in_a_trace_is_named(tmp_path):
    with write_trace(tmp_path / "trace.csv").open("a") as file:
        file.write("130,90000000,5\n")
    with pytest.warns(UserWarning, match="longest request has 90,000,005 tokens"):
        assert row_under({"trace": str(tmp_path / "trace.csv")}, TRACED, gpus=8)["violated"] == "memory"


@pytest.mark.filterwarnings("error")
def test_many_long_requests_outside_the_busiest_hour_are_no_strays(tmp_path):
    with write_trace(tmp_path / "trace.csv").open("a") as file:
        file.writelines(f"{4000 * hour},50000,5\n" for hour in range(1, 21))
    assert row_under({"trace": str(tmp_path / "trace.csv")}, TRACED, gpus=8)["feasible"]
