"""What linear, sparse and compressed attention do to serving and training."""

import statistics

import polars as pl
import pytest

import explorer
from explorer.model import transformer as tf
from explorer.model.shape import Shape
from tests.support import SMALL, row_of, shared_table, space_of

LINEAR = {"linear_layers": 24, "linear_heads": 32, "linear_key_heads": 16, "linear_conv": 4}
LINEAR |= {"linear_key_dim": 128, "linear_value_dim": 128, "delta_rule": True}
SPARSE = {"sparse_layers": 61, "sparse_keys": 2048, "index_heads": 64, "index_dim": 128}
MODELS = {"hybrid": {"like": "llama3-8b", **LINEAR}, "sparse": {"like": "deepseek-v3", **SPARSE}}
OWN = {"catalog": {"model": MODELS}}
ALONE = {"tp": 1, "pp": 1, "attention_dp": 1, "disaggregated": False, "concurrency": 1}
STATE_BYTES = 24 * (4 * 32 * 128 * 128 + 2 * 3 * 8192)


def served(model, input_tokens, plan=None, accelerator="h200-sxm", gpus=8, **keys):
    work = {"kind": "serving", "model": model, "input_tokens": input_tokens, "output_tokens": 64} | keys
    return row_of(work, ALONE | (plan or {}), OWN, accelerator=accelerator, gpus=gpus)


def test_a_hybrid_holds_several_times_the_requests_at_128k_and_about_as_many_at_1k():
    def gain(tokens):
        return (
            served("hybrid", tokens)["kv_capacity_requests"]
            / served("llama3-8b", tokens)["kv_capacity_requests"]
        )

    assert 3.5 < gain(131_072) < 4 and 1 < gain(1024) < 1.7 and gain(128) < 0.5


def test_a_request_holds_its_keys_and_one_state_and_each_draft_another():
    plain, drafted = (served("hybrid", 8192, {"speculative": one}) for one in ("none", "mtp"))
    keys_bytes = 8 * 2 * 8 * 128 * 2 * (8192 + 32)
    assert plain["memory_kv_gb"] * 1e9 == pytest.approx(keys_bytes + STATE_BYTES, rel=0.01)
    assert (drafted["memory_kv_gb"] - plain["memory_kv_gb"]) * 1e9 == pytest.approx(2 * STATE_BYTES, rel=0.01)


def test_a_state_makes_a_long_transfer_short_and_a_short_one_long():
    def moved(tokens):
        hybrid, full = (served(one, tokens, {"disaggregated": True}) for one in ("hybrid", "llama3-8b"))
        return hybrid["kv_transfer_ms"] / full["kv_transfer_ms"]

    assert moved(65_536) == pytest.approx(0.256, rel=0.02) and moved(128) > 3


def test_a_hybrid_reuses_a_prefix_only_in_whole_blocks():
    def hits(model, tokens):
        return served(model, tokens, prefix_fraction=0.5, prefix_working_set_tokens="100k")["prefix_hit_rate"]

    assert hits("hybrid", 600) == 0 and hits("llama3-8b", 600) == hits("hybrid", 4096) == 1


def test_sparse_attention_flattens_the_cost_of_a_long_prompt_but_holds_the_whole_cache():
    plan = {"attention_dp": 8, "precision": "fp8"}
    rows = {
        (model, tokens): served(model, tokens, plan, "b200")
        for model in ("sparse", "deepseek-v3")
        for tokens in (8192, 131_072)
    }

    def growth(model, column):
        return rows[model, 131_072][column] / rows[model, 8192][column]

    assert growth("sparse", "ttft_ms") < 0.6 * growth("deepseek-v3", "ttft_ms")
    assert growth("sparse", "tpot_attention_ms") < 0.6 * growth("deepseek-v3", "tpot_attention_ms")
    held = rows["sparse", 131_072]["memory_kv_gb"] / rows["deepseek-v3", 131_072]["memory_kv_gb"]
    assert held == pytest.approx((576 + 128) / 576)


def test_training_a_hybrid_gains_with_the_context():
    def ratio(seq_len):
        plan = {"tp": 4, "cp": 1, "pp": 1, "recompute_layers": 32}
        hybrid, full = (
            row_of(SMALL | {"model": one, "seq_len": seq_len}, plan, OWN) for one in ("hybrid", "llama3-8b")
        )
        assert hybrid["evidence"] == "extrapolated" and (full["evidence"] == "measured") == (seq_len <= 8192)
        return hybrid["step_time_s"] / full["step_time_s"]

    assert 1 < ratio(2048) < 1.4 and ratio(131_072) < 0.6


@pytest.mark.parametrize("stages", [1, 2, 4, 8, 16, 32])
def test_the_dearest_stage_is_that_of_the_layers_dealt_out_one_by_one(stages):
    shape, costs = Shape(32, 4096, 14336, 32, 8, 128, 128_256, **LINEAR), [7.0, 2.0]
    layers = [1 + costs[at % 4 != 3] for at in range(32)]  # with an MLP that costs 1
    size, mean = 32 // stages, sum(layers) / 32
    dearest = max(sum(layers[at : at + size]) for at in range(0, 32, size))
    assert size * mean + tf.uneven(shape, size, costs, mean) == pytest.approx(dearest)


def test_unequal_layers_unbalance_a_pipeline_whose_stages_hold_no_whole_period():
    small = {"like": "llama3-8b", "vocab": 1024}  # or the head would make the last stage the slowest
    headless = {"catalog": {"model": {"hybrid": small | LINEAR, "full": small}}}

    def bubble(model, pp):
        plan = {"tp": 4, "cp": 1, "pp": pp, "vpp": 1, "micro_batch": 1, "recompute_layers": 32}
        row = row_of(SMALL | {"model": model, "seq_len": 65_536, "global_batch": 4096}, plan, headless)
        return row["time_bubble_s"] / row["step_time_s"]

    assert bubble("hybrid", 16) > 0.1 and max(bubble("hybrid", 8), bubble("full", 16)) < 0.03


def test_new_blocks_predict_measured_runs_that_no_fit_has_seen(tmp_path):
    names = ("glm-5", "deepseek-v3.2", "qwen3.5-397b-a17b", "nemotron3-super-120b")
    pl.DataFrame([row for row in shared_table("more/serving-runs.csv") if row["model"] in names]).write_csv(
        tmp_path / "runs.csv"
    )
    rows = explorer.validate(tmp_path / "runs.csv").rows
    errors = [abs(row["predicted_tpot_ms"] / float(row["tpot_ms"]) - 1) for row in rows]
    assert len(errors) == 46 and statistics.median(errors) <= 0.25


def test_drafting_without_a_draft_head_gets_a_caution():
    def cautions(model):
        work = {"kind": "serving", "model": model, "input_tokens": 1024, "output_tokens": 64}
        space = space_of(work, {"speculative": "mtp", "precision": "fp8"}, accelerator="b200", gpus=8)
        return " ".join(space.workload.software_cautions(space.catalog, explorer.evaluate(space, draws=1)))

    assert "no draft head" in cautions("llama3-8b") and not cautions("deepseek-v3")


def test_no_measurement_covers_a_reused_prefix_or_a_very_long_prompt():
    reused = {"prefix_fraction": 0.5, "prefix_working_set_tokens": "1M"}
    jobs = (4096, {}), (4096, reused), (65_536, {})
    rows = [served("llama3-8b", tokens, {"precision": "fp8"}, **keys) for tokens, keys in jobs]
    assert [row["evidence"] for row in rows] == ["measured", "extrapolated", "extrapolated"]
