"""`validate` and `calibrate` on serving tables, and the accuracy that docs/accuracy.md claims."""

import csv

import numpy as np
import pytest

import explorer
from explorer.catalog.load import load_catalog
from explorer.validation.fit import cross_validate, folds_of
from explorer.validation.measurements import read_measurements
from explorer.validation.serving import profile_of
from tests.support import ROOT, SHARED_DATA, row_of, shared_table

BASE = {
    "mode": "closed-loop", "model": "llama3-70b", "accelerator": "h100-sxm", "gpus": 4, "tp": 4, "pp": 1,
    "weight_precision": "fp8", "input_tokens": 1024, "output_tokens": 1024, "concurrency": 32,
}  # fmt: skip
V3 = {"model": "deepseek-v3", "accelerator": "gb200", "weight_precision": "fp4", "tp": "", "ep": 8}
RATE, TPOT, TTFT = (f"predicted_{name}" for name in ("output_tokens_per_s", "tpot_ms", "ttft_ms"))


def write(path, changes):
    rows = [BASE | change for change in changes]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.fixture
def predict(tmp_path):
    return lambda *changes: explorer.validate(write(tmp_path / "runs.csv", changes)).rows


@pytest.fixture(scope="module")
def published():
    shared_table("serving-runs.csv")
    return read_measurements(SHARED_DATA / "serving-runs.csv", SHARED_DATA / "models.csv", load_catalog())


def test_left_out_groups_meet_the_targets(published):
    constants, ties = published.kind.constants(published.catalog)
    left_out = cross_validate(published, constants, ties, folds_of([one.group for one in published.cases], 3))
    judged = np.array([one.labels["batching"] == "offline or closed-loop" for one in published.cases])
    for name, rows, most in (("output_tokens_per_s", 157, 0.15), ("tpot_ms", 98, 0.2)):
        ratios = np.array([one[f"predicted_{name}"] for one in left_out], float) / published.measured[name]
        errors = abs(ratios[judged & np.isfinite(published.measured[name])] - 1)
        assert len(errors) == rows and np.median(errors) <= most


def test_the_shipped_constants_fit_the_published_runs(published):
    summary = explorer.validate(published.table.path, models=SHARED_DATA / "models.csv").summary
    assert len(summary["problems"]) == 1 and "input_tokens" in summary["problems"][0]
    for name in ("output_tokens_per_s", "tpot_ms"):
        errors = summary["errors"][name]
        assert errors["median_error"] < 0.1 and errors["by"]["pools"]["disaggregated"]["median_error"] < 0.2
        assert errors["inside_p10_p90"] > 0.75
    assert summary["errors"]["output_tokens_per_s"]["inside_p10_p90"] < 0.95  # the rows that size the error


@pytest.mark.parametrize(
    ("engine", "year", "profile"),
    [
        ("vLLM 0.12", 2025, "vllm-2025"),
        ("dynamo + SGLang", None, "vllm-2026"),
        ("tensorrt-llm 0.12", 2024, "engine-2024"),
        ("something new", 2031, "engine-2026"),
        ("something old", 2019, "engine-2024"),
        (None, None, "engine-2026"),
        ("vllm-2024", 2026, "vllm-2024"),
    ],
)
def test_the_engine_and_the_year_pick_the_profile(engine, year, profile):
    assert profile_of(load_catalog(), engine, year) == profile


def test_a_table_and_a_space_file_agree(predict):
    (row,) = predict({"gpus": 8, "concurrency": 64})
    workload = {"kind": "serving", "model": "llama3-70b", "input_tokens": 1024, "output_tokens": 1024}
    plan = {"precision": "fp8", "tp": 4, "pp": 1, "concurrency": 32, "disaggregated": False}
    design = row_of(workload, plan, gpus=8)
    assert row[TPOT] == pytest.approx(design["tpot_ms"])
    assert row[RATE] == pytest.approx(design["output_tokens_per_s"] / design["availability"])


def test_measured_cells_and_other_rows_do_not_move_a_prediction(predict):
    (alone,) = predict({})
    _, among = predict({"mode": "static-batch"}, {"output_tokens_per_s": 1, "tpot_ms": 9e4, "source": "x"})
    assert [among[name] for name in (RATE, TPOT, TTFT)] == pytest.approx(
        [alone[n] for n in (RATE, TPOT, TTFT)]
    )


def test_each_mode_predicts_what_it_measures(predict):
    modes = [{"mode": mode} for mode in ("closed-loop", "static-batch", "decode-only", "prefill-only")]
    loop, static, decode, prefill, offline = predict(*modes, {"mode": "offline", "concurrency": ""})
    assert offline[RATE] > decode[RATE] > max(loop[RATE], static[RATE]) and offline[TTFT] is None
    assert static[TTFT] > loop[TTFT] and static[TPOT] < loop[TPOT]
    assert prefill[RATE] is None and prefill["predicted_input_tokens_per_s"] > offline[RATE]


def test_blank_plan_cells_are_solved(predict):
    plans = [{"tp": tp, "pp": 1} for tp in (1, 2, 4)]
    *given, blank = predict(*plans, {"tp": ""})
    assert blank[RATE] == pytest.approx(max(row[RATE] for row in given))


def test_a_disaggregated_loop_keeps_littles_law_and_saturates(predict):
    pools = V3 | {"gpus": 36, "disaggregated": "true", "prefill_gpus": 4}
    counts = (2, 200, 20_000, 40_000)
    rows = predict(*(pools | {"concurrency": count} for count in counts), pools | {"prefill_gpus": ""})
    for row, count in zip(rows, counts, strict=False):
        assert row[RATE] / 1024 * (row[TTFT] + 1024 * row[TPOT]) / 1e3 == pytest.approx(count)
    assert rows[0][RATE] < rows[1][RATE] < rows[2][RATE] == pytest.approx(rows[3][RATE], rel=1e-3)
    assert rows[4]["problem"] is None


def test_a_row_gives_the_shape_and_the_number_of_each_pools_replicas(predict):
    pools = V3 | {"gpus": 36, "prefill_gpus": 4, "concurrency": 512, "input_tokens": 8192}
    dealt, split = ({"prefill_tp": tp, "prefill_attention_dp": 4 // tp, "prefill_ep": 4} for tp in (1, 4))
    fast, slow, few = predict(pools | dealt, pools | split, pools | dealt | {"decode_replicas": 1})
    assert slow[RATE] < 0.9 * fast[RATE] and few[TPOT] > 1.2 * fast[TPOT]


def test_a_later_release_is_faster_but_only_within_the_measured_months(predict):
    run = V3 | {"accelerator": "mi355x", "gpus": 8, "tp": 8, "year": 2026}
    dates = ("2024-01", "2025-11-02", "", "2026-06", "2030-01-01 12:00")
    old, first, undated, last, future = (
        row[TPOT] for row in predict(*(run | {"date": one} for one in dates))
    )
    assert old == first > undated > last == future


def test_an_unreadable_date_is_named_and_the_row_is_kept(predict):
    with pytest.warns(UserWarning, match="date that is not written"):
        odd, plain = predict({"date": "last spring"}, {})
    assert odd[RATE] == plain[RATE]


def test_a_cached_prefix_shortens_the_first_token(predict):
    cold, warm = predict(*({"input_tokens": 8192, "prefix_hit": hit} for hit in (0, 0.9)))
    assert warm[TTFT] < cold[TTFT] / 3


def test_clients_see_a_later_first_token_and_less_output_than_the_steady_load_has(predict):
    plain, streamed = predict({}, {"engine": "tensorrt-llm"})
    assert streamed[TPOT] == plain[TPOT] and streamed[TTFT] > plain[TTFT] + streamed[TPOT]
    assert 0.9 < streamed[RATE] / plain[RATE] < 1


def test_reported_runs_with_long_prompts_and_with_integer_weights():
    long, awq = (
        explorer.validate(ROOT / "tests" / "cases" / name).rows[0]
        for name in ("long-prompts.csv", "awq-serving.csv")
    )
    assert (long[TPOT], awq[TPOT]) == pytest.approx((236.8, 32.94), rel=0.1)
    space = explorer.load_space(ROOT / "tests" / "cases" / "awq-serving.toml")
    assert explorer.evaluate(space, draws=1)["tpot_ms"] == pytest.approx(awq[TPOT])


def test_once_every_step_is_full_only_the_engines_budget_lengthens_it(tmp_path):
    table, larger = ROOT / "tests" / "cases" / "long-prompts.csv", tmp_path / "budget.toml"
    larger.write_text("[catalog.engine.vllm-2026]\nchunk_tokens = 16384\n")
    few, many = (row[TPOT] for row in explorer.validate(table).rows)
    assert few == pytest.approx(many)
    few, many = (row[TPOT] for row in explorer.validate(table, include=[larger]).rows)
    assert many > 1.3 * few


def test_a_run_that_seems_not_to_fit_is_still_predicted(predict):
    fits, tight = predict({}, {"gpus": 1, "tp": 1, "weight_precision": "bf16"})
    assert fits["predicted_fits"] and not tight["predicted_fits"] and 0 < tight[RATE] < fits[RATE]


def test_four_bit_integers_save_memory_but_not_arithmetic(predict):
    prefill = {"mode": "prefill-only", "accelerator": "b200"}
    int4, fp8 = predict(*(prefill | {"weight_precision": one} for one in ("int4", "fp8")))
    assert int4["predicted_input_tokens_per_s"] < fp8["predicted_input_tokens_per_s"]
    int4, fp8 = predict(*({"weight_precision": one, "concurrency": 1} for one in ("int4", "fp8")))
    assert int4[TPOT] < fp8[TPOT]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"mode": "ofline"}, "did you mean 'offline'"),
        ({"concurrency": ""}, "concurrency"),
        ({"tp": 8}, "needs 8 GPUs"),
        ({"tp": 3}, "heads"),
        ({"weight_precision": "fp7"}, "weight_precision"),
        ({"disaggregated": "true", "prefill_gpus": 9}, "GPUs"),
        ({"output_tokens": 0}, "output_tokens"),
    ],
)
def test_a_bad_row_names_its_problem_and_spares_the_others(predict, change, words):
    good, bad = predict({}, change)
    assert good[RATE] > 0 and bad[RATE] is None and words in bad["problem"]


def test_calibrating_on_a_slower_engine_carries_over_to_a_space(tmp_path, predict):
    runs = [{"concurrency": count, "tp": tp, "gpus": tp} for count in (1, 8, 64) for tp in (2, 4, 8)]
    slower = [run | {"tpot_ms": row[TPOT] + 3} for run, row in zip(runs, predict(*runs), strict=True)]
    table, out = write(tmp_path / "slow.csv", slower), tmp_path / "calibration.toml"
    summary = explorer.calibrate(table, out).summary
    assert summary["after"]["tpot_ms"]["median_error"] < summary["before"]["tpot_ms"]["median_error"] / 4
    workload = {"kind": "serving", "model": "llama3-70b", "input_tokens": 1024, "output_tokens": 1024}
    plan = {"precision": "fp8", "tp": 4, "pp": 1, "concurrency": 8, "disaggregated": False}
    row = row_of(workload, plan, {"include": [str(out)]}, gpus=8)
    assert row["tpot_ms"] == pytest.approx(slower[4]["tpot_ms"], rel=0.05)
