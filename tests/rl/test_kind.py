"""RL through a space file: its columns, its solver and its refusals."""

import numpy as np
import pytest

import explorer
from explorer.cluster.records import rows_of
from explorer.errors import InputError
from explorer.scoring.plans import pinned, rank_plans
from explorer.scoring.score import Scorer
from explorer.workloads.rl.kind import Rl
from tests.rl.jobs import JOB
from tests.support import SMALL, row_of, scored, space_of

PARTS = ("time_rollout_s", "time_logprob_s", "time_update_s", "time_sync_s", "time_driver_s")
APART = {"rl_mode": "async-1"}


def rl_row(plan=None, sections=None, gpus=32, cluster=None, **keys):
    return row_of(JOB | keys, plan, sections, gpus=gpus, **cluster or {})


@pytest.fixture(scope="module")
def plain():
    return rl_row()


@pytest.mark.parametrize("plan", [None, APART, {"rl_mode": "async-4", "rollout_gpus": 8}])
def test_the_columns_add_up(plan):
    row = rl_row(plan)
    assert sum(row[name] for name in PARTS) == pytest.approx(row["step_time_s"])
    assert row["days_to_train"] * 86400 * row["goodput"] == pytest.approx(500 * row["step_time_s"])
    assert row["tokens_per_s"] * row["step_time_s"] == pytest.approx(2048 * 2256)
    assert row["days_to_train_p10"] < row["days_to_train_p90"] and row["evidence"] == "extrapolated"
    if plan:
        assert row["gpus_used"] <= row["trainer_gpus"] + row["rollout_gpus"] <= 32
        assert row["rollout_gpus"] == plan.get("rollout_gpus", row["rollout_gpus"])


def test_the_solver_never_goes_off_policy_by_itself(plain):
    assert (plain["rl_mode"], plain["rollout_gpus"]) == ("sync", None)
    assert rl_row({"rl_mode": "async-4"})["step_time_s"] < rl_row(APART)["step_time_s"] < plain["step_time_s"]


def test_the_solved_split_beats_given_ones():
    best = rl_row(APART)["days_to_train"]
    assert all(best <= rl_row(APART | {"rollout_gpus": n})["days_to_train"] for n in (4, 8, 16, 24))


def test_hbm_bandwidth_is_worth_more_than_in_pretraining():
    faster = {"catalog": {"accelerator": {"h100-sxm": {"hbm_gb_s": 5000}}}}
    rl, pretraining = (
        row_of(job, gpus=32)["days_to_train"] / row_of(job, None, faster, gpus=32)["days_to_train"] - 1
        for job in (JOB, SMALL)
    )
    assert rl > 1.5 * pretraining > 0


def test_the_step_waits_for_the_longest_answer(plain):
    even = rl_row(max_output_tokens=2000)
    assert plain["time_rollout_s"] > 1.5 * even["time_rollout_s"] and even["rollout_tail_share"] == 0
    assert rl_row(gpus=256)["time_rollout_s"] > plain["time_rollout_s"] / 3


def test_shared_prompts_are_read_and_held_once():
    alone, shared = (rl_row(input_tokens=16_000, rollouts_per_prompt=n)["time_rollout_s"] for n in (1, 16))
    assert shared < 0.8 * alone


def test_what_the_algorithm_adds(plain):
    dapo, ppo = (rl_row(algorithm=name) for name in ("dapo", "ppo"))
    assert [one["time_logprob_s"] / dapo["time_logprob_s"] for one in (plain, ppo)] == pytest.approx([2, 3])
    assert ppo["time_update_s"] == pytest.approx(2 * plain["time_update_s"])
    assert rl_row(algorithm="dapo", recompute_logprobs=False)["time_logprob_s"] == 0
    assert rl_row(environment_s=30)["step_time_s"] == pytest.approx(plain["step_time_s"] + 30)
    assert rl_row(train_batch=128)["time_update_s"] > plain["time_update_s"]


def test_the_weights_cross_the_fabric():
    slow, fast = (rl_row(APART, cluster={"nic_gbps": n}, algorithm="dapo")["time_sync_s"] for n in (100, 400))
    assert slow == pytest.approx(4 * fast, rel=0.1)


def test_a_batch_of_differing_jobs_is_solved_as_each_alone_and_more_gpus_are_no_slower():
    space, sizes = space_of(JOB, gpus=512), np.array([1, 8, 24, 40, 64, 104, 200, 328, 512.0])
    scorer = Scorer(space)
    knobs = [{"accelerator": "h100-sxm", "gpus": 512, "rl_mode": mode} for mode in ("sync", "async-1")]
    designs, clusters, _ = scorer.bind([space.resolve(one) for one in knobs for _ in sizes])
    allocation = clusters._replace(job_gpus=np.tile(sizes, 2)[:, None]).under(scorer.nominal)[1]
    solved, refusals = scorer.solver.solve(designs, allocation, ())
    assert "needs 2 GPUs or more" in refusals[len(sizes)].reason
    runs = np.delete(np.arange(len(designs)), list(refusals))
    for place in range(0, len(runs), 3):
        own = runs[place : place + 1]
        alone = Scorer(space).solver.solve(designs.take(own), rows_of(allocation, own), ()).solved
        assert alone.row(0) == solved.row(place)
    days = space.workload.outcomes(scorer.nominal, solved, rows_of(allocation, runs), 1.0, ())[
        "days_to_train"
    ]
    assert (solved.gpus_used <= allocation.gpus[runs]).all()
    assert all((np.diff(days[solved.rl_mode == mode]) <= 0).all() for mode in ("sync", "async-1"))


@pytest.mark.parametrize("plan", [None, APART])
def test_the_first_ranked_plan_is_the_solved_one_and_can_be_given(plan):
    space = space_of(JOB, plan, gpus=32)
    design = space.only_design()
    row, plans = scored(space, design), rank_plans(Scorer(space), design, 5).plans
    assert [one["days_to_train"] for one in plans] == sorted(one["days_to_train"] for one in plans)
    assert plans[0]["days_to_train"] == pytest.approx(row["days_to_train"])
    assert scored(space, pinned(space, design, row))["days_to_train"] == pytest.approx(row["days_to_train"])


@pytest.mark.parametrize(("name", "most"), [("gpus_used", 20), ("memory_gb", 40), ("rollout_tp", 1)])
def test_a_limit_moves_the_plan(plain, name, most):
    row = rl_row(sections={"limits": {name: {"max": most}}})
    assert row["feasible"] and row[name] <= most < plain[name]


@pytest.mark.parametrize(
    ("changes", "rule", "words"),
    [
        ({"plan": {"rollout_gpus": 8}}, "plan", 'give rl_mode = "async-1"'),
        ({"plan": APART | {"rollout_gpus": 32}}, "plan", "needs 33 GPUs or more"),
        ({"plan": {"trainer_gpus": 64}}, "plan", "trainer_gpus is 64"),
        ({"plan": {"batch_cap": 64}}, "plan", "train_batch"),
        ({"plan": {"rollout_tp": 3}}, "plan", "tp does not divide the attention heads"),
        ({"plan": {"tp": 3}}, "plan", "for the trainer, on 32 GPUs"),
        ({"plan": APART | {"rollout_gpus": 4, "rollout_tp": 8}}, "plan", "rollouts runs on 4 GPUs"),
        ({"plan": APART | {"tp": 8, "pp": 3, "rollout_tp": 16}}, "memory", "and the rollouts 16 more"),
        ({"plan": {"rollout_tp": 1, "rollout_pp": 1}, "model": "llama3-70b"}, "memory", "longest sample"),
        ({"cluster": {"scale_out": "none"}}, "scale_out", "must fit one domain"),
        ({"cluster": {"host_memory_gb": 8, "local_storage": "none"}}, "memory", "must park"),
    ],
)
def test_a_design_that_cannot_run_says_why(changes, rule, words):
    row = rl_row(**changes)
    assert (row["feasible"], row["violated"]) == (False, rule) and words in row["reason"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"max_output_tokens": 100}, "is below output_tokens"),
        ({"rollouts_per_prompt": 4096}, "is above samples_per_step"),
        ({"plan": {"rl_mode": "async-0"}}, '"async-N"'),
        ({"plan": {"precision": "int8"}}, "serving only"),
    ],
)
def test_bad_input_is_named(changes, words):
    with pytest.raises(InputError, match=words):
        rl_row(**changes)


@pytest.mark.parametrize(
    "changes",
    [
        {"gpus": 8, "samples_per_step": 1, "rollouts_per_prompt": 1, "input_tokens": 1, "output_tokens": 1},
        {
            "model": "qwen3-next-80b-a3b",
            "plan": {"rl_mode": "async 2", "rollout_precision": "fp8"},
            "gpus": 64,
        },
    ],
)
def test_odd_jobs_have_sound_figures(changes):
    row = rl_row(**changes)
    assert row["feasible"] and min(row[name] for name in PARTS) >= 0 and 0 < row["mfu"] < 1


def test_a_job_survives_being_written():
    work = space_of(JOB | {"recompute_logprobs": False, "algorithm": "ppo"}).workload
    assert Rl.from_dict(work.to_dict()) == Rl.of(work.model, work.shape, work.values()) == work


def test_a_run_can_be_explained_and_exported(tmp_path):
    space = space_of(JOB, {"rl_mode": ["sync", "async-1"]}, gpus=16)
    run = explorer.sweep(space, out=tmp_path / "run", ray=False, draws=8)
    rows = run.designs.collect().to_dicts()
    assert {row["rl_mode"] for row in rows} == {"sync", "async-1"}
    design = rows[0]["design_id"]
    nearest = explorer.explain(run, design)["evidence"]["nearest"]
    assert {one["source"] for one in nearest} == {"NVIDIA", "volcengine"}
    explorer.export(run, design, "space", out=tmp_path / "one.toml")
    assert explorer.evaluate(tmp_path / "one.toml", draws=4)["step_time_s"] == rows[0]["step_time_s"]
    with pytest.raises(InputError, match="use --to space, bom or xlsx"):
        explorer.export(run, design, "megatron")
