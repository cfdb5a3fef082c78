"""The solver takes only what the named software runs; what is given is scored, with a caution."""

import json

import numpy as np
import pytest

import explorer
from explorer.catalog.entries import Figure
from explorer.catalog.load import load_catalog
from explorer.workloads.training.runnable import Abilities
from tests.decisions import sweep
from tests.support import DEEPSEEK, LLAMA, ROOT, SMALL, bound, row_of, space_of

TITAN, MEGATRON = {"software": "pytorch-2025"}, {"software": "megatron-2026"}
HUGE = LLAMA | {"model": "llama3.1-405b"}
TIED = {"catalog": {"model": {"tied": {"like": "llama3-8b", "tied_embeddings": True}}}}
WIDE = {"catalog": {"model": {"wide": {"like": "llama3-70b", "heads": 96, "ffn_hidden": 24_576}}}}
SERVE_WIDE = {"kind": "serving", "model": "wide", "input_tokens": 1024, "output_tokens": 256}


def cautioned(workload=LLAMA, plan=None, sections=None, **cluster):
    space = space_of(workload, plan, sections, **cluster)
    row = explorer.evaluate(space, draws=1)
    return row, " ".join(space.workload.software_cautions(space.catalog, row))


def every_plan(workload, plan=None, sections=None, **cluster):
    scorer, designs, allocation = bound(space_of(workload, plan, sections, **cluster))
    options = scorer.solver.options(designs, allocation, (), ["memory_gb"])
    assert len(options.miss)
    return options.pick(np.arange(len(options.miss)))


def test_a_single_group_of_micro_batches_is_counted_whole():
    path = ROOT / "tests/cases/overflowing-plan.toml"
    layout = {"tp": 1, "cp": 1, "pp": 3, "vpp": 16, "micro_batch": 1, "zero_stage": 1}
    sets = [
        f"plan.{knob}={value}" for knob, value in (layout | {"recompute": "none", "offload": "none"}).items()
    ]
    roomy = explorer.evaluate(explorer.load_space(path, [*sets, "cluster.hbm_gb=400"]), draws=1)
    assert (roomy["global_batch"] / roomy["dp"], roomy["memory_gb"]) == (5, pytest.approx(353, abs=1))
    assert explorer.evaluate(explorer.load_space(path, sets), draws=1)["violated"] == "memory"
    assert explorer.evaluate(path, draws=1)["feasible"]


@pytest.mark.parametrize("software", ["megatron-2026", "pytorch-2025"])
@pytest.mark.parametrize("given", [{}, {"zero_stage": 2}, {"zero_stage": 3}, {"pp": 4}, {"vpp": 2}])
def test_zero_2_and_3_are_never_solved_beside_a_pipeline(software, given):
    plans = every_plan(SMALL, {"software": software} | given, gpus=32)
    assert not np.any((plans.zero_stage >= 2) & (plans.pp > 1))


def test_megatron_offloads_only_what_it_can():
    plans = every_plan(LLAMA, gpus=32)
    assert set(plans.offload.ravel()) == {"none", "optimizer", "activations"}
    assert np.all((plans.offload != "activations") | ((plans.pp == 1) & (plans.recompute == "none")))
    assert "selective" not in plans.recompute
    row, words = cautioned(DEEPSEEK, {"software": "megatron-2026"})
    assert row["feasible"] and row["offload"] != "weights" and not words


def test_named_software_that_cannot_offload_weights_is_refused():
    row = row_of(HUGE, MEGATRON, gpus=8)
    assert row["violated"] == "memory" and "megatron-2026 cannot offload weights" in row["reason"]
    assert row_of(HUGE, TITAN, gpus=8)["offload"] == "weights"
    able = {"catalog": {"software": {"megatron-2026": {"offloads_weights": True}}}}
    assert row_of(HUGE, MEGATRON, able, gpus=8)["offload"] == "weights"


def test_where_no_software_is_named_one_that_fits_stands_in(tmp_path):
    run = sweep(
        {"workload": HUGE, "cluster": {"accelerator": "h100-sxm", "gpus": [8, 256]}}, tmp_path / "run"
    )
    small, large = run.designs.sort("gpus").collect().to_dicts()
    assert (small["software"], large["software"]) == ("pytorch-2025", "megatron-2026")
    assert small["days_to_train"] == pytest.approx(row_of(HUGE, TITAN, gpus=8)["days_to_train"])
    said = " ".join(explorer.explain(run, small["design_id"])["cautions"])
    assert "No plan of megatron-2026 fits" in said and "cannot" not in said
    assert "enable_cpu_offload" in explorer.export(run, small["design_id"], "torchtitan")["text"]
    explorer.export(run, small["design_id"], "space", out=tmp_path / "one.toml")
    again = explorer.evaluate(tmp_path / "one.toml", draws=1)
    assert (again["design_id"], again["software"]) == (small["design_id"], "pytorch-2025")
    best = explorer.plans(tmp_path / "one.toml").plans[0]
    assert (best["software"], best["step_time_s"]) == ("pytorch-2025", pytest.approx(small["step_time_s"]))


def test_explain_cautions_against_a_plan_that_does_not_run(tmp_path):
    cluster, plan = {"accelerator": "h100-sxm", "gpus": 32}, {"zero_stage": 3, "pp": 4}
    run = sweep({"workload": SMALL, "cluster": cluster, "plan": plan}, tmp_path / "run")
    said = explorer.explain(run, run.front["design_id"][0])["cautions"]
    assert any("megatron-2026 cannot run ZeRO 2 or 3 with pp over 1" in one for one in said)


def test_torchtitan_gets_only_its_own_plans():
    plans = every_plan(SMALL | {"global_batch": {"min": 100, "max": 140}}, TITAN, gpus=48)
    count = plans.global_batch / (plans.dp * plans.micro_batch)
    assert plans.tp.max() == 8 and plans.vpp.max() > 1
    assert np.all(np.where(plans.vpp > 1, count % np.maximum(count // plans.pp, 1) == 0, count >= plans.pp))
    assert not np.any((plans.zero_stage == 1) & (plans.pp == 1))
    assert every_plan(SMALL | {"model": "tied"}, TITAN, TIED, gpus=32).pp.max() == 1


def test_pytorch_holds_a_pipelines_gradients_whole_and_in_fp32():
    plan = TITAN | {"tp": 2, "cp": 1, "pp": 2, "vpp": 1, "micro_batch": 1, "recompute": "none"}
    narrow, wide = (row_of(SMALL, plan | {"grad_precision": name}, gpus=32) for name in ("bf16", "fp32"))
    assert narrow["zero_stage"] <= 1 and narrow["memory_gb"] == wide["memory_gb"]


def test_tp_divides_the_sequence_and_the_mlp():
    workload = SMALL | {"model": "gpt3-175b", "seq_len": 2048}
    assert set(every_plan(workload, {"cp": 1}, gpus=96).tp.ravel()) <= {1, 2, 4, 8, 16}
    assert 6 in every_plan(workload | {"seq_len": 3072}, {"cp": 1}, gpus=96).tp


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        ({"zero_stage": 3, "pp": 4}, "ZeRO 2 or 3 with pp over 1"),
        ({"zero_stage": 2, "vpp": 2}, "ZeRO 2 or 3 with pp over 1"),
        ({"offload": "weights"}, "offload weights"),
        ({"offload": "activations", "pp": 2}, "beside a pipeline"),
        ({"recompute": "selective"}, "selective recompute"),
        ({"schedule": "dualpipe", "pp": 4}, "DualPipe"),
        (TITAN | {"tp": 16}, "KV heads"),
        (TITAN | {"offload": "optimizer"}, "optimizer's state"),
    ],
)
def test_what_is_given_is_scored_with_a_caution(plan, words):
    row, said = cautioned(SMALL, plan, gpus=32)
    assert row["feasible"] and plan.items() <= row.items()
    assert words in said and ", or " not in said.partition(". ")[0]


@pytest.mark.parametrize("plan", [{}, TITAN, {"zero_stage": 3}, {"offload": "activations"}, {"pp": 4}])
def test_what_runs_has_no_caution(plan):
    row, said = cautioned(SMALL, plan, gpus=32)
    assert row["feasible"] and not said


def test_software_on_another_vendors_part():
    assert "vendor's port" in cautioned(SMALL, accelerator="ascend-910b", gpus=32)[1]
    assert "not known to run on gaudi3" in cautioned(SMALL, TITAN, accelerator="gaudi3", gpus=32)[1]
    assert not cautioned(SMALL, TITAN, accelerator="mi300x", gpus=32)[1]


def test_shipped_profiles_declare_every_ability():
    for entry in load_catalog().entries("software").values():
        assert {*Abilities._fields, "vendors"} <= entry.traits.keys(), entry.name
        assert ("framework" in entry) != entry.name.startswith("maxtext")  # which has no export


def test_a_profile_written_for_the_release_is_able_and_a_stored_one_follows_its_origin():
    released = json.loads((ROOT / "tests/fixtures/run-v1/run.json").read_bytes())["space"]["catalog"]
    saved = released["software"]["entries"]["megatron-2026"]
    values = saved["traits"] | {key: Figure(**one).value for key, one in saved["figures"].items()}
    own = {"catalog": {"software": {"mine": values | {"default": False}}}}
    row, said = cautioned(HUGE, {"software": "mine"}, own, gpus=8)
    assert (row["offload"], said) == ("weights", "")
    assert load_catalog().with_saved(released).entry("software", "megatron-2026")["offloads_weights"] is False


def test_serving_splits_or_copies_whole_kv_heads():
    cluster = {"accelerator": "gb200", "gpus": 72}
    plans = every_plan(SERVE_WIDE, None, WIDE, **cluster)
    assert set(plans.tp.ravel()) == {1, 2, 4, 8, 16, 24, 32, 48}
    assert set(plans.prefill_tp[plans.disaggregated]) <= set(plans.tp.ravel())
    row, said = cautioned(SERVE_WIDE, {"tp": 12}, WIDE, **cluster)
    assert row["feasible"] and "cannot split the KV heads" in said
    padding = {"catalog": WIDE["catalog"] | {"engine": {"engine-2026": {"pads_shards": True}}}}
    assert 12 in every_plan(SERVE_WIDE, None, padding, **cluster).tp
