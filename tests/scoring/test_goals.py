"""The solver answers the question that the file asks."""

import itertools
import json
import warnings

import numpy as np
import polars as pl
import pytest

import explorer
from explorer.cluster.allocation import allocate
from explorer.model.training import kernels
from explorer.scoring.plans import with_deployments
from explorer.scoring.score import Scorer
from explorer.space.results import design_of
from tests.support import DEEPSEEK, LLAMA, ROOT, SMALL, SPACES, row_of, space_of

CASES = ROOT / "tests" / "cases"
CHAT = {"kind": "serving", "model": "llama3-70b", "input_tokens": 2048, "output_tokens": 512}
FP8 = {"precision": "fp8"}
WIDE = SMALL | {"global_batch": {"min": 128, "max": 1024}}


def case(name, *sets):
    return explorer.load_space(CASES / f"{name}.toml", sets)


def limited(column, **ends):
    return {"limits": {column: ends}}


def rows_of(space, designs, draws=1):
    return Scorer(space).rows(designs, draws=draws, seed=0)


def nearly(row):
    return row | {k: pytest.approx(v, rel=1e-12, abs=1e-12) for k, v in row.items() if isinstance(v, float)}


def given_rows(space, **values):
    """The rows of every combination of these plan knobs, as a user could give them."""
    combinations = itertools.product(*values.values())
    return rows_of(space, [space.resolve(dict(zip(values, one, strict=True))) for one in combinations])


@pytest.mark.parametrize(
    ("name", "sets"),
    [
        ("budget-70b", []),
        ("exact-front", ["cluster.gpus=512"]),
        ("does-cxl-pay", []),
        ("grow-h100", []),
        ("serving-70b", []),
        ("serving-70b", ["limits.tpot_ms_p90={max=40}", "limits.p_within_limits={min=0.7}"]),
    ],
)
def test_shuffled_designs_on_fresh_scorers_give_equal_rows(name, sets):
    space, generator = explorer.load_space(SPACES / f"{name}.toml", sets), np.random.default_rng(0)
    designs = [space.design([generator.integers(len(one)) for one in space.axes.values()]) for _ in range(48)]
    rows = rows_of(space, designs, draws=16)
    for size in (48, 7):
        order, scorer = generator.permutation(len(designs)), Scorer(space)
        batches = [[designs[at] for at in order[start : start + size]] for start in range(0, 48, size)]
        again = [row for batch in batches for row in scorer.rows(batch, draws=16, seed=0)]
        # NumPy may round a power of a scalar and of an array differently, and small batches share scalars.
        expected = [rows[at] if size == 48 else nearly(rows[at]) for at in order]
        assert again == expected


def test_a_limit_on_memory_is_met_by_another_plan():
    row, free = (
        explorer.evaluate(case("memory-limit")),
        explorer.evaluate(case("memory-limit", "limits.memory_gb=none")),
    )
    assert row["feasible"] and row["memory_gb"] <= 50 < free["memory_gb"]
    assert all(plan["memory_gb"] <= 50 for plan in explorer.plans(case("memory-limit"), top=50).plans)


@pytest.mark.parametrize(
    ("column", "ends"),
    [
        ("memory_gb", {"max": 20}),
        ("tp", {"min": 4}),
        ("pp", {"min": 2, "max": 3}),
        ("zero_stage", {"min": 3}),
        ("time_dp_s", {"max": 0.002}),
        ("dp", {"max": 4}),
        ("gpus_used", {"max": 24}),
        ("global_batch", {"max": 300}),
        ("step_time_s", {"max": 4}),
    ],
)
def test_a_limit_that_a_training_plan_moves_is_a_mask(column, ends):
    space = space_of(WIDE, {"offload": "none"}, limited(column, **ends), gpus=32)
    free, row = row_of(WIDE, {"offload": "none"}, gpus=32), explorer.evaluate(space, draws=1)
    assert not ends.get("min", 0) <= free[column] <= ends.get("max", np.inf)
    assert row["feasible"] and row["days_to_train"] >= free["days_to_train"]
    others = given_rows(space, tp=(1, 2, 4, 8), pp=(1, 2, 4), zero_stage=(1, 3), recompute=("none", "full"))
    assert row["days_to_train"] <= min(one["days_to_train"] for one in others if one["feasible"])


@pytest.mark.parametrize(
    ("column", "ends"), [("memory_gb", {"max": 0.01}), ("mfu", {"min": 0.99}), ("tokens_per_s", {"min": 1e9})]
)
def test_a_limit_that_no_plan_meets_is_named_and_keeps_the_nearest_figures(column, ends):
    row, free = row_of(SMALL, None, limited(column, **ends), gpus=16), row_of(SMALL, gpus=16)
    assert (row["violated"], row["violation"] < 10) == (column, True)
    assert row[column] <= free[column] if "max" in ends else row[column] >= free[column]


@pytest.mark.parametrize(
    ("column", "ends"),
    [
        ("memory_gb", {"max": 40}),
        ("concurrency", {"max": 20}),
        ("replica_gpus", {"min": 8}),
        ("prefill_gpus", {"max": 0}),
        ("prefill_tp", {"min": 4}),
        ("tpot_attention_ms", {"max": 1}),
    ],
)
def test_a_limit_that_a_deployment_moves_is_a_mask(column, ends):
    slo = {"tpot_ms": {"max": 50}}
    space = space_of(CHAT, FP8, {"limits": slo | {column: ends}}, gpus=16)
    free, row = row_of(CHAT, FP8, {"limits": slo}, gpus=16), explorer.evaluate(space, draws=1)
    assert not ends.get("min", 0) <= free[column] <= ends.get("max", np.inf)
    assert row["feasible"]
    others = given_rows(space, tp=(1, 2, 4, 8), concurrency=(4, 16, 20, 64, 256), disaggregated=(True, False))
    assert row["requests_per_s"] >= max(one["requests_per_s"] for one in others if one["feasible"])


@pytest.mark.parametrize("seed", range(6))
def test_a_robust_limit_is_met_under_the_real_draws(seed):
    space = space_of(CHAT, FP8, limited("ttft_ms_p90", max=2000), accelerator="l40s", gpus=16)
    row = explorer.evaluate(space, seed=seed)
    assert row["feasible"] and 1950 < row["ttft_ms_p90"] <= 2000


def test_a_robust_limit_moves_a_training_plan_too():
    nominal, robust = (
        row_of(WIDE, None, limited(name, max=4), gpus=32, draws=64)
        for name in ("step_time_s", "step_time_s_p90")
    )
    assert nominal["step_time_s_p90"] > 4 or nominal["global_batch"] == robust["global_batch"]
    assert robust["feasible"] and robust["step_time_s_p90"] <= 4


def test_a_limit_on_a_low_quantile_lets_the_nominal_value_pass_it():
    row = row_of(CHAT, FP8, limited("tpot_ms_p10", max=20), gpus=16, draws=64)
    assert row["feasible"] and row["tpot_ms"] > 20 >= row["tpot_ms_p10"] > 19.5


def test_every_divisor_of_the_experts_is_tried():
    row, given = explorer.evaluate(case("idle-rack")), explorer.evaluate(case("idle-rack", "plan.ep=24"))
    assert row["gpus_used"] == row["gpus"] and row["days_to_train"] <= given["days_to_train"]


@pytest.mark.parametrize(
    "sets",
    [[], ["plan.disaggregated=true"], ["workload.model=mixtral-8x7b", "limits.tpot_ms={max=60}"]],
)
def test_no_concurrency_that_a_user_could_give_beats_the_solved_one(sets):
    space = case("auto-concurrency", *sets)
    others = [row for row in given_rows(space, concurrency=range(1, 65)) if row["feasible"]]
    best = max(row["output_tokens_per_s"] for row in others)
    assert explorer.evaluate(space, draws=1)["output_tokens_per_s"] >= best * (1 - 1e-12)


def test_a_batch_is_one_that_the_run_can_hold():
    assert explorer.evaluate(case("batch-past-run"))["global_batch"] * 4096 <= 1e9


def test_an_objective_on_latency_gives_a_curve(tmp_path):
    run = explorer.sweep(case("latency-objective"), tmp_path / "run", draws=8, ray=False, report=False)
    front, rows = run.front.sort("tpot_ms"), run.designs.collect()
    assert front["tpot_ms"][0] < 10 and front["tpot_ms"][-1] > 80 and len(front) > 20
    # Neighbours may be far apart on one objective, where the curve is flat, but never on both.
    slower = front["tpot_ms"] / front["tpot_ms"].shift()
    cheaper = front["usd_per_million_tokens"].shift() / front["usd_per_million_tokens"]
    assert slower.zip_with(slower < cheaper, cheaper).max() < 1.25
    assert rows["design_id"].is_unique().all()
    row = front.row(len(front) // 2, named=True)
    assert rows_of(run.space, [design_of(run.space, row)], draws=8) == [nearly(row)]
    explanation = explorer.explain(run, row["design_id"])
    assert f"concurrency {row['concurrency']}" in explanation["description"]
    assert all(change["change"]["tpot_ms"] < 1 for change in explanation["changes"]["free"])
    assert len({one["description"] for one in explorer.short_list(run)}) > 5


def test_deployments_keep_the_limits_and_the_knobs_that_were_given():
    space = case("latency-objective", "limits.output_tokens_per_s={min=5000}", "plan.disaggregated=false")
    table, owners = with_deployments(
        Scorer(space), [space.design([2, 0]), space.design([0, 0])], draws=1, seed=0
    )
    rows = pl.DataFrame(table)
    assert owners.tolist() == sorted(owners) and len(rows) > 10 and "tp" not in json.loads(rows["given"][0])
    assert rows["feasible"].all() and not rows["disaggregated"].any()
    assert rows["output_tokens_per_s"].min() < 6000


def test_an_objective_on_memory_gives_a_training_design_its_trade():
    space = space_of(SMALL, None, {"objectives": {"minimize": ["days_to_train", "memory_gb"]}}, gpus=16)
    rows = pl.DataFrame(with_deployments(Scorer(space), [space.only_design()], draws=1, seed=0)[0])
    rows = rows.sort("days_to_train")
    assert len(rows) > 5 and rows["memory_gb"].is_sorted(descending=True) and rows["memory_gb"][-1] < 12


@pytest.mark.parametrize("workload", [LLAMA, DEEPSEEK, CHAT], ids=["dense", "moe", "serving"])
def test_a_workload_keeps_to_its_allocation_and_pays_for_that_share(workload):
    scorer = Scorer(space := space_of(workload, FP8, gpus=512))
    designs, clusters, _ = scorer.bind([space.only_design()])
    plant, whole = clusters.under(scorer.nominal)
    half = allocate(clusters.machine, plant, 256.0)
    assert half.rates.usd_per_busy_s == whole.rates.usd_per_busy_s / 2
    assert scorer.solver.solve(designs, half, ()).solved.gpus_used.item() == 256


def test_after_the_model_has_changed_both_sides_are_scored_again(tmp_path, monkeypatch):
    space = space_of(SMALL, gpus=64, rails=[4, 8])
    run = explorer.sweep(space, tmp_path / "run", draws=4, ray=False, report=False)
    few, many = (space.design([at])["design_id"] for at in range(2))
    with warnings.catch_warnings(action="error"):
        assert "has changed" not in explorer.compare(run, few, many)["verdict"]

    rates = kernels.rates
    monkeypatch.setattr(kernels, "rates", lambda *given: kernels.Rates(*(1.2 * one for one in rates(*given))))
    run = explorer.open_run(run.path)
    with pytest.warns(UserWarning, match="model has changed"):
        explanation, comparison = explorer.explain(run, many), explorer.compare(run, few, many)
        worth = explorer.worth(run, "rails")
    days = explanation["headlines"][0]["value"]
    assert days < 0.9 * run.row(many)["days_to_train"]
    assert "has changed" in explanation["notes"][0] and "has changed" in comparison["verdict"]
    changes = [*explanation["changes"]["free"], *itertools.chain(*explanation["changes"]["best"].values())]
    assert all(one["change"]["days_to_train"] >= 0 for one in changes if one["knob"] == "rails")
    assert worth["knobs"][0]["values"][1]["front"][0]["values"]["days_to_train"] == pytest.approx(days)


def one(workload, cluster, plan=None, limits=None, objectives=None, **options):
    tables = {
        "workload": workload,
        "cluster": cluster,
        "plan": plan,
        "limits": limits,
        "objectives": objectives,
    }
    return explorer.evaluate(
        {name: table for name, table in tables.items() if table}, **{"draws": 32} | options
    )


def served(model, input_tokens=2048, output_tokens=512):
    return {"kind": "serving", "model": model, "input_tokens": input_tokens, "output_tokens": output_tokens}


def h100(gpus, **knobs):
    return {"accelerator": "h100-sxm", "gpus": gpus, **knobs}


LARGE = {"model": "llama3-70b", "tokens": "100B", "seq_len": 4096, "global_batch": 256}


def test_more_memory_is_not_slower_where_offload_saves_full_recompute():
    steps_s = [one(LARGE, h100(16, hbm_gb=size))["step_time_s"] for size in (70, 74, 85)]
    assert steps_s == sorted(steps_s, reverse=True) and steps_s[0] > steps_s[-1]
    assert (
        one(LARGE, h100(16))["days_to_train"]
        == one(LARGE, h100(16), {"offload": "optimizer"})["days_to_train"]
    )


def test_a_goal_on_a_quantile_weighs_the_wider_error_of_offload():
    fastest, proven = one(LARGE, h100(32)), one(LARGE, h100(32), {"offload": "none"})
    assert fastest["days_to_train"] < proven["days_to_train"]
    assert fastest["days_to_train_p90"] > proven["days_to_train_p90"]
    aimed = one(LARGE, h100(32), objectives={"minimize": ["days_to_train_p90"]})
    limited = one(LARGE, h100(32), limits={"days_to_train_p90": {"max": 1.001 * proven["days_to_train_p90"]}})
    assert (
        aimed["days_to_train"] == limited["days_to_train"] == proven["days_to_train"] and limited["feasible"]
    )
    assert one(LARGE, h100(32), limits={"days_to_train_p90": {"max": 99}})["offload"] == fastest["offload"]


def test_tp_is_any_divisor_of_the_heads():
    work = {"model": "gpt3-175b", "tokens": "100B", "seq_len": 3072, "global_batch": 96}  # which 3 divides
    row = one(work, {"accelerator": "gb200", "gpus": 216})
    assert (row["tp"], row["gpus_used"]) == (3, 216)


def test_a_limit_on_the_step_finds_the_batch_that_fills_the_cluster():
    work = LARGE | {"model": "llama3-8b", "global_batch": {"min": 8, "max": 8192}}
    row = one(work, h100(64), limits={"step_time_s": {"max": 0.6}})
    assert (
        row["feasible"]
        and row["days_to_train"] <= one(work | {"global_batch": 64}, h100(64))["days_to_train"]
    )


@pytest.mark.parametrize("disaggregated", [False, True])
def test_serving_keeps_to_a_limit_on_gpus_or_replicas(disaggregated):
    work, plan = served("llama3-8b"), {"disaggregated": disaggregated}
    capped, small = one(work, h100(64), plan, {"gpus_used": {"max": 8}}), one(work, h100(8), plan)
    assert capped["feasible"] and capped["output_tokens_per_s"] >= small["output_tokens_per_s"]
    assert one(work, h100(16), plan | {"tp": 1, "pp": 1}, {"dp": {"max": 1}})["feasible"]


@pytest.mark.parametrize(
    ("work", "cluster", "plan", "limits", "given"),
    [
        (served("deepseek-v3", 128, 4096), h100(24), {}, {"tpot_ms": {"max": 11.2}}, {"ep": 1}),
        (
            served("llama3-8b", 32768, 16),
            {"accelerator": "b200", "gpus": 8},
            {"disaggregated": True},
            {"ttft_ms": {"max": 1000}},
            {"concurrency": 64},
        ),
        (
            served("llama3-70b", 128, 512),
            {"accelerator": "gb200", "gpus": 72},
            {"disaggregated": True},
            {"ttft_ms": {"max": 200}, "memory_gb": {"max": 40}},
            {"concurrency": 1991},
        ),
        (
            served("llama3-70b"),
            {"accelerator": "l40s", "gpus": 16},
            {},
            {"ttft_ms_p90": {"max": 950}},
            {"tp": 4},
        ),
    ],
)
def test_a_solved_deployment_is_as_good_as_a_given_one(work, cluster, plan, limits, given):
    solved, pinned = (
        one(work, cluster, {"precision": "fp8"} | plan | more, limits, draws=64, seed=2)
        for more in ({}, given)
    )
    assert solved["feasible"] and pinned["feasible"]
    assert solved["output_tokens_per_s"] >= pinned["output_tokens_per_s"] * (1 - 1e-9)


def test_a_limit_that_no_plan_meets_leaves_a_sensible_plan():
    work, cluster = served("llama3-70b"), {"accelerator": "h200", "gpus": 8}
    row = one(work, cluster, limits={"gpus_used": {"min": 16}, "tpot_ms": {"max": 50}})
    assert (
        row["output_tokens_per_s"]
        == one(work, cluster, limits={"tpot_ms": {"max": 50}})["output_tokens_per_s"]
    )
    sparse = {"model": "deepseek-v3", "tokens": "1T", "seq_len": 32768, "global_batch": 1024}
    lean = {"accelerator": "h200", "gpus": 256, "scale_up": "pcie", "rails": 2, "in_network_reduction": False}
    plan = {"schedule": "1f1b", "recompute": "none", "sequence_parallel": False}
    energy_mwh = one(sparse, lean, plan)["energy_mwh"]
    row = one(sparse, lean, plan, {"mfu": {"min": 0.3}, "energy_mwh": {"max": 1.1 * energy_mwh}})
    assert row["violated"] == "mfu" and row["energy_mwh"] <= 1.1 * energy_mwh
    assert (
        len(
            explorer.plans(
                {"workload": LARGE, "cluster": h100(256), "limits": {"mfu": {"min": 0.99}}}, 5
            ).plans
        )
        == 5
    )


@pytest.mark.parametrize(
    ("work", "cluster", "plan", "traded", "cost", "limit"),
    [
        (
            served("llama3-70b"),
            {"accelerator": "h200", "gpus": 32},
            {"disaggregated": True},
            "ttft_ms",
            "usd_per_million_tokens",
            300,
        ),
        (
            LARGE | {"model": "llama3-8b", "global_batch": {"min": 32, "max": 512}},
            h100(8),
            {},
            "step_time_s",
            "days_to_train",
            2,
        ),
    ],
)
def test_the_front_of_a_trade_holds_what_a_limit_finds(work, cluster, plan, traded, cost, limit, tmp_path):
    space = {"workload": work, "cluster": cluster, "plan": plan, "objectives": {"minimize": [traded, cost]}}
    front = explorer.sweep(space, tmp_path / "run", draws=2, ray=False, report=False).front
    limited = one(work, cluster, plan, {traded: {"max": limit}})
    assert front.filter(pl.col(traded) <= 1.2 * limit)[cost].min() <= limited[cost] * (1 + 1e-9)
    assert explorer.evaluate(space, draws=2)[cost] == one(work, cluster, plan)[cost]


def test_plans_name_their_option():
    space = explorer.load_space(ROOT / "search_spaces" / "three-quotes.toml", ["option=H200 on InfiniBand"])
    assert explorer.plans(space, 1).plans[0]["option"] == "H200 on InfiniBand"
