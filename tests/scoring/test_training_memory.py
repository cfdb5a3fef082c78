"""Memory as a user meets it: what is reserved, and the chance of fitting."""

import pytest

import explorer
from explorer.analysis.cautions import memory_edge
from tests.support import LLAMA, SMALL, plan_in, row_of, space_of

FLAT = {"tp": 1, "cp": 1, "pp": 1, "micro_batch": 2, "zero_stage": 1, "offload": "none"}
GIVEN = FLAT | {"recompute": "none"}


def with_room(share, plan=GIVEN, sections=None):
    """On GPUs whose usable memory is this share of what the plan allocates with no recompute."""
    allocated_gb = row_of(SMALL, GIVEN, gpus=64, hbm_gb=1000)["memory_gb"]
    return row_of(SMALL, plan, sections, gpus=64, hbm_gb=2.5 + 1.03 * share * allocated_gb)


def test_a_given_plan_fits_if_that_is_more_likely_than_not():
    roomy, tight, over = (with_room(share) for share in (1.3, 1.001, 0.999))
    assert roomy["p_fits"] > 0.999 and not list(memory_edge(roomy))
    assert tight["feasible"] and tight["p_fits"] == pytest.approx(0.51, abs=0.005)
    assert "a chance of 51%" in next(memory_edge(tight))
    assert over["violated"] == "memory" and over["violation"] > 0


def test_one_spread_of_room_gives_the_normal_distributions_chance():
    assert with_room(1.04)["p_fits"] == pytest.approx(0.84, abs=0.01)


def test_a_solved_plan_keeps_clear_of_the_edge_though_it_is_slower():
    given, solved = with_room(1.01), with_room(1.01, FLAT)
    assert solved["p_fits"] >= 0.9 > given["p_fits"]
    assert solved["recompute_layers"] > 0 and solved["step_time_s"] > given["step_time_s"]


def test_ranked_plans_are_clear_of_the_edge_or_else_the_given_one():
    assert min(plan["p_fits"] for plan in explorer.plans(space_of(LLAMA, gpus=64), top=20).plans) >= 0.9
    edge = with_room(1.01)
    (only,) = explorer.plans(space_of(SMALL, plan_in(edge), gpus=64, hbm_gb=edge["hbm_gb"])).plans
    assert only["p_fits"] == pytest.approx(edge["p_fits"])


def test_limits_on_the_chance_and_on_reserved_memory_move_the_plan():
    usual = with_room(1.06, FLAT)
    sure = with_room(1.06, FLAT, {"limits": {"p_fits": {"min": 0.999}}})
    assert sure["feasible"] and sure["p_fits"] >= 0.999 > usual["p_fits"]
    most_gb = 0.8 * usual["memory_reserved_gb"]
    small = with_room(1.06, FLAT, {"limits": {"memory_reserved_gb": {"max": most_gb}}})
    assert small["feasible"] and 0.95 * most_gb < small["memory_reserved_gb"] <= most_gb


def test_reserved_memory_has_a_range_and_gives_way_at_the_hbm():
    roomy = row_of(SMALL, GIVEN, gpus=64, accelerator="b200", draws=64)
    assert roomy["memory_reserved_gb"] == pytest.approx(2.5 + 1.1 * roomy["memory_gb"])
    assert roomy["memory_gb"] < roomy["memory_reserved_gb_p10"] < roomy["memory_reserved_gb_p90"]
    tight = with_room(1.01)
    assert tight["memory_reserved_gb"] == pytest.approx(tight["hbm_gb"])


def test_a_table_of_fine_tuning_runs_and_their_peaks(tmp_path):
    # foundation-model-stack/fms-acceleration at 876e2ed, refs/a100_80gb.csv: Mistral 7B, all in BF16.
    (tmp_path / "m.toml").write_text('[catalog.model.seven]\nlike = "llama3-8b"\nvocab = 32000\n')
    head = "model,accelerator,software,seq_len,tp,pp,cp,micro_batch,recompute,gpus,global_batch,zero_stage,"
    head += "lora_rank,optimizer_precision,step_time_s,peak_memory_gb"
    runs = ("1,4,0,16,,4.929,26.70", "1,4,0,,bf16,5.350,72.43", "2,8,3,,bf16,5.445,36.23", "1,4,0,,,,")
    lines = [f"seven,a100-sxm-80gb,pytorch-2023,4096,1,1,1,4,full,{run}" for run in runs]
    (tmp_path / "t.csv").write_text("\n".join([head, *lines]))
    *ran, wide = explorer.validate(tmp_path / "t.csv", include=[tmp_path / "m.toml"]).rows
    for row in ran:
        assert row["predicted_step_time_s"] == pytest.approx(float(row["step_time_s"]), rel=0.1)
        assert row["predicted_memory_gb"] == pytest.approx(float(row["peak_memory_gb"]), rel=0.1)
        assert row["predicted_fits"] and row["predicted_reserved_gb"] > row["predicted_memory_gb"]
    assert not wide["predicted_fits"] and wide["predicted_p_fits"] < 0.01


def test_hybrid_sharding_is_faster_and_reserves_more_as_measured():
    # mlc-ai/pith-train, pull 40: 14.3 s and 48.3 GB when sharded whole, 10.7 s and 53.9 GB when hybrid.
    work = {"model": "qwen3-30b-a3b", "tokens": "1B", "seq_len": 4096, "global_batch": 1024}
    plan = GIVEN | {"micro_batch": 1, "pp": 4, "vpp": 1, "ep": 8, "zero_stage": 3, "schedule": "dualpipe"}
    whole, hybrid = (
        row_of(work, plan | {"software": "pytorch-2025"} | more, gpus=64) for more in ({}, {"shard_gpus": 8})
    )
    assert whole["step_time_s"] > hybrid["step_time_s"] == pytest.approx(10.7, rel=0.15)
    assert [one["memory_reserved_gb"] for one in (whole, hybrid)] == pytest.approx([48.3, 53.9], rel=0.1)
