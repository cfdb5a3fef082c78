"""Serving designs, from the space file to the result row."""

import itertools

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import explorer
from explorer.cluster.records import shared
from explorer.model.serving import replica
from explorer.model.serving.fleet import replicas_beside, replicas_in
from explorer.model.serving.memory import excess_bytes
from explorer.model.serving.pools import Pools, split
from explorer.model.serving.prefix import Reuse
from explorer.scoring.plans import rank_plans
from explorer.scoring.score import Scorer
from explorer.workloads.kinds import COLUMNS
from explorer.workloads.serving.candidates import MEMORY, OPEN, valid_plans
from explorer.workloads.serving.conditions import pool_availability
from explorer.workloads.serving.inputs import with_profile
from tests.support import SPACES, bound, row_of, scored, searched, space_of

CHAT = {"kind": "serving", "model": "llama3-70b", "input_tokens": 2048, "output_tokens": 512}
V3 = CHAT | {"model": "deepseek-v3"}
AGENTS = CHAT | {"input_tokens": 65_536, "prefix_fraction": 0.9, "prefix_working_set_tokens": "200M"}
FP8 = {"precision": "fp8"}
TOGETHER = FP8 | {"disaggregated": False}


def limits(**most):
    return {"limits": {name: {"max": value} for name, value in most.items()}}


def serve(workload=CHAT, plan=FP8, sections=None, **cluster):
    return row_of(workload, plan, sections, **{"gpus": 16, **cluster})


def every_deployment(space, problem):
    """Each plan, concurrency and split of the GPUs, one plan at a time: their services and pools."""
    stack, traffic, domains = problem.stack, problem.traffic, problem.domains
    plans = [p for p in valid_plans(space.workload.shape, OPEN)[0] if replicas_in(p, domains, stack.domain)]
    fronts = {
        plan: replica.prefiller(stack, plan, traffic, Reuse())
        for plan in plans
        if excess_bytes(stack, plan, traffic._replace(output_tokens=0)) <= 0
    }
    for plan in (plan for plan in plans if excess_bytes(stack, plan, traffic) <= 0):
        groups, most = plan.attention_dp, replicas_in(plan, domains, stack.domain)
        counts = np.arange(1, 2 * max(replica.most_running(stack, plan, traffic), 1) + 1)
        for held in {1, groups * plan.pp}:
            one = replica.aggregated(stack, plan, traffic, counts, Reuse(), held)
            yield one._replace(requests_per_s=most * one.requests_per_s), Pools(plan, 0, plan, most, True)
        back = replica.decoder(stack, plan, traffic, counts)
        for (prefill, front), inside in itertools.product(fronts.items(), {True, domains == 1}):
            scope, copies = (1, domains) if inside else (domains, 1)
            decoders = np.arange(1, replicas_in(plan, scope, stack.domain) + 1)
            beside = replicas_beside(prefill, plan, decoders, scope, stack.domain)
            sizes = [copies * count[beside > 0, None] for count in (beside, decoders)]
            if sizes[0].size:
                pools = Pools(prefill, sizes[0], plan, sizes[1], inside)
                yield split(stack, traffic, pools, front, back).service, pools


@pytest.mark.parametrize(
    ("workload", "accelerator", "gpus", "ttft_ms", "tpot_ms"),
    [
        (CHAT, "h100-sxm", 16, 2000, 50),
        (CHAT, "h100-sxm", 24, 300, 15),
        (CHAT, "l40s", 16, 5000, 100),
        (CHAT, "l40s", 8, 2000, 50),
        (CHAT | {"input_tokens": 16_000}, "h200-sxm", 16, 2000, 20),
        (V3, "b200", 16, 1500, 40),
        (CHAT | {"model": "mixtral-8x7b"}, "h200-sxm", 8, 500, 20),
    ],
)
def test_the_solver_is_within_two_percent_of_brute_force(workload, accelerator, gpus, ttft_ms, tpot_ms):
    space = space_of(
        workload, FP8, limits(ttft_ms=ttft_ms, tpot_ms=tpot_ms), accelerator=accelerator, gpus=gpus
    )
    scorer, designs, allocation = bound(space)
    problem = shared(space.workload.problem(scorer.nominal, with_profile(space.catalog, designs), allocation))
    best = 0.0
    for service, pools in every_deployment(space, problem):
        kept = (service.ttft_s <= ttft_ms / 1e3) & (service.tpot_s <= tpot_ms / 1e3)
        best = max(best, np.max(kept * service.requests_per_s * pool_availability(allocation.machine, pools)))
    row = explorer.evaluate(space, draws=1)
    assert row["feasible"] and 0.98 * best <= row["requests_per_s"] <= best * (1 + 1e-9)


def test_a_tighter_promise_costs_throughput():
    rows = [serve(sections=limits(tpot_ms=most)) for most in (12, 20, 40, 80)]
    rates = [row["output_tokens_per_s"] for row in rows]
    assert all(row["feasible"] for row in rows) and rates == sorted(rates) and rates[-1] > 2 * rates[0]


@pytest.mark.parametrize("workload", [CHAT, V3])
@pytest.mark.parametrize("name", ["tpot_ms_p90", "tpot_ms_p50"])
def test_a_limit_on_a_quantile_is_met_with_little_to_spare(workload, name):
    row = serve(workload, TOGETHER, limits(**{name: 30}), accelerator="b200", draws=256)
    assert row["feasible"] and 26 < row[name] <= 30


def test_a_wanted_chance_of_meeting_the_limits_is_met():
    sections = {"limits": {"tpot_ms": {"max": 20}, "p_within_limits": {"min": 0.8}}}
    assert 0.8 <= serve(sections=sections, draws=256)["p_within_limits"] < 0.99


def test_a_model_that_does_not_fit_blames_memory_whatever_the_latency_limit():
    row = serve(V3, sections=limits(tpot_ms=1), gpus=8)
    assert row["violated"] == "memory" and row["tpot_ms"] is None and row["violation"] > 10
    assert "GB are usable" in row["reason"] and "take more GPUs" in row["reason"]
    assert serve(CHAT | {"model": "llama3.1-405b"}, FP8 | {"tp": 1, "pp": 1})["violated"] == "memory"


def test_a_latency_that_cannot_be_met_names_the_limit_and_keeps_the_nearest_figures():
    row = serve(sections=limits(tpot_ms=1))
    assert row["violated"] == "tpot_ms" and 0 < row["violation"] < 10
    assert "above the limit of 1;" in row["reason"] and "faster memory" in row["reason"]
    assert serve(sections=limits(tpot_ms=row["tpot_ms"] * 1.001))["feasible"]
    assert serve(sections=limits(ttft_ms=5))["violated"] == "ttft_ms"


def test_without_a_network_each_replica_and_each_transfer_stays_in_a_domain():
    row = serve(plan=FP8 | {"disaggregated": True}, scale_out="none", gpus=64)
    assert row["feasible"] and row["kv_transfer"] == "scale-up" and row["prefill_gpus"] % 8 == 0
    refused = serve(V3, scale_out="none")
    assert refused["violated"] == "scale_out" and "add a scale_out fabric" in refused["reason"]
    assert serve(V3)["feasible"]
    pools = serve(V3, FP8 | {"disaggregated": True}, accelerator="h200-sxm", scale_out="none")
    assert pools["violated"] == "disaggregated"


def test_a_slow_fabric_holds_back_the_transfer_between_pools():
    workload, plan = CHAT | {"input_tokens": 16_384}, {"disaggregated": True, "tp": 8, "pp": 1}
    fast, slow = serve(workload, plan), serve(workload, plan, scale_out="tcp", rails=1, nic_gbps=25)
    assert slow["bottleneck"] == "KV transfer" and slow["kv_transfer_load"] <= 0.9 + 1e-9
    assert slow["requests_per_s"] * 16_384 * 80 * 2 * 8 * 128 * 2 < 25e9 / 8
    assert fast["requests_per_s"] > 2 * slow["requests_per_s"]


@pytest.mark.parametrize(
    ("plan", "words"), [({"tp": 3}, "heads"), ({"ep": 4}, "experts"), ({"tp": 32}, "more GPUs")]
)
def test_a_given_plan_that_is_not_valid_says_why(plan, words):
    row = serve(plan=plan)
    assert row["violated"] == "plan" and words in row["reason"]


def test_given_knobs_are_kept_and_a_concurrency_past_the_cache_queues():
    plan = TOGETHER | {"tp": 2, "pp": 1}
    full, over = serve(plan=plan), serve(plan=plan | {"concurrency": 2000})
    assert (over["tp"], over["concurrency"], over["bottleneck"]) == (2, 2000, "prefill")
    assert over["output_tokens_per_s"] == pytest.approx(full["output_tokens_per_s"], rel=0.02)
    assert over["ttft_ms"] > 20 * full["ttft_ms"]


def test_long_context_on_sliding_windows_fits_where_full_attention_would_not():
    workload = CHAT | {"model": "gpt-oss-120b", "input_tokens": 65_536}
    full = {"catalog": {"model": {"gpt-oss-120b": {"sliding_layers": 0, "sliding_window": 0}}}}
    plan = {"precision": "fp4", "tp": 1, "pp": 1, "attention_dp": 1, "disaggregated": False}
    ratio = (
        serve(workload, plan)["kv_capacity_requests"] / serve(workload, plan, full)["kv_capacity_requests"]
    )
    assert ratio == pytest.approx(2, rel=0.01)


def test_no_plan_fills_the_hbm():
    row = serve(
        CHAT | {"model": "kimi-k2", "input_tokens": 8192}, {"precision": "fp4"}, accelerator="b200", gpus=8
    )
    assert row["memory_gb"] < 0.95 * row["hbm_gb"]


def test_a_lone_request_is_well_short_of_the_bandwidth_bound():
    row = serve(CHAT | {"model": "llama3-8b"}, {"tp": 1, "pp": 1, "concurrency": 1, "disaggregated": False})
    assert 1.3 < row["tpot_ms"] / (1e3 * 16.06 / 3350) < 2.2


def test_tiers_raise_the_hit_rate_and_a_slow_one_is_left_alone():
    def with_drives(kind, drives):
        return serve(AGENTS, TOGETHER | {"tp": 4, "pp": 1}, local_storage=kind, drives=drives, drive_tb=30)

    none, slow, fast = with_drives("none", 0), with_drives("sata", 1), with_drives("nvme-gen5", 4)
    assert 0 < none["prefix_hit_rate"] == pytest.approx(slow["prefix_hit_rate"])
    assert none["prefix_hit_rate"] < 0.3 and fast["prefix_hit_rate"] == 1 and fast["prefix_fetch_ms"] > 100
    assert fast["output_tokens_per_s"] > 2 * none["output_tokens_per_s"]


def test_idle_peers_lend_their_hbm_to_prefixes():
    def hit_rate(pool):
        plan = TOGETHER | {"tp": 64, "pp": 1}
        return serve(AGENTS, plan, accelerator="gb200", gpus=72, memory_pool=pool)["prefix_hit_rate"]

    assert hit_rate("hbm") > hit_rate("none")


def test_a_failure_takes_out_one_replica_and_spares_bring_it_back():
    def run(tp, pp, scale=10, **cluster):
        sections = {"assumptions": {"failure_rate_scale": scale}}
        return serve(CHAT, TOGETHER | {"tp": tp, "pp": pp}, sections, **{"gpus": 256, **cluster})

    small, large, spared, never = run(8, 1), run(8, 4), run(8, 1, spare_fraction=0.25), run(8, 1, 0)
    assert large["availability"] < small["availability"] < spared["availability"] < 1
    assert small["mtbf_hours"] > 3 * large["mtbf_hours"]
    assert small["availability"] == pytest.approx(run(8, 1, gpus=2048)["availability"], abs=0.005)
    assert small["output_tokens_per_s"] == pytest.approx(small["availability"] * never["output_tokens_per_s"])


def test_headroom_is_capacity_that_is_paid_for_and_not_delivered():
    plain, spare = serve(), serve(CHAT | {"headroom": 0.25})
    assert spare["output_tokens_per_s"] == pytest.approx(plain["output_tokens_per_s"] / 1.25)
    assert spare["usd_per_million_tokens"] == pytest.approx(plain["usd_per_million_tokens"] * 1.25)


def test_drafting_speeds_a_light_load():
    plan = TOGETHER | {"concurrency": 8, "tp": 8, "attention_dp": 1, "pp": 1}
    plain, drafted = (serve(V3, plan | {"speculative": one}, accelerator="b200") for one in ("none", "mtp"))
    assert 1.3 < plain["tpot_ms"] / drafted["tpot_ms"] < 2.6


def test_an_unmeasured_part_has_a_wider_interval():
    known, unknown = (serve(accelerator=part, draws=128) for part in ("h100-sxm", "h20"))
    assert (known["evidence"], unknown["evidence"]) == ("measured", "datasheet")
    assert unknown["tpot_ms_p90"] / unknown["tpot_ms_p10"] > 1.2 * known["tpot_ms_p90"] / known["tpot_ms_p10"]


def test_a_row_depends_neither_on_its_batch_nor_on_more_than_its_columns():
    cluster = {"accelerator": ["l40s", "h200-sxm", "gb200"], "gpus": [8, 72], "scale_out": ["none", "roce"]}
    workload = V3 | {"prefix_fraction": 0.5, "prefix_working_set_tokens": "1B"}
    space = space_of(workload, FP8 | {"disaggregated": [True, False]}, limits(tpot_ms_p90=60), **cluster)
    designs = [
        space.design(point) for point in itertools.product(*(range(len(v)) for v in space.axes.values()))
    ]
    rows = Scorer(space).rows(designs, draws=8, seed=0)
    for design, row in list(zip(designs, rows, strict=True))[::3]:
        close = {k: pytest.approx(v, rel=1e-9) if isinstance(v, float) else v for k, v in row.items()}
        assert scored(space, design, draws=8, seed=0) == close
    stored, scorer = [row for row in rows if row["tp"]], Scorer(space)
    traced = scorer.trace(scorer.stored(stored), scorer.nominal).columns["output_tokens_per_s"]
    assert traced[:, 0] == pytest.approx([row["output_tokens_per_s"] for row in stored])
    assert {row["disaggregated"] for row in stored} == {True, False}


def test_plans_are_ranked_and_the_rest_counted():
    space = space_of(CHAT, sections=limits(tpot_ms=20), gpus=16)
    ranked = rank_plans(Scorer(space), space.only_design(), 100)
    rates = [plan["output_tokens_per_s"] for plan in ranked.plans]
    assert rates == sorted(rates, reverse=True) and max(plan["tpot_ms"] for plan in ranked.plans) <= 20
    assert rates[0] == pytest.approx(explorer.evaluate(space, draws=1)["output_tokens_per_s"])
    assert ranked.rejected[MEMORY] and ranked.rejected["misses a limit on tpot_ms"]


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, max_examples=20)
@given(
    model=st.sampled_from(["llama3-8b", "llama3-70b", "mixtral-8x7b", "gpt-oss-120b", "deepseek-v3"]),
    accelerator=st.sampled_from(["l40s", "a100-sxm-80gb", "h200-sxm", "gb200", "mi355x", "ascend-910c"]),
    gpus=st.sampled_from([8, 40, 4096]),
    input_tokens=st.sampled_from([1, 1000, 1_000_000]),
    output_tokens=st.sampled_from([1, 500, 100_000]),
    prefix_fraction=st.sampled_from([0, 0.5, 1]),
    precision=st.sampled_from(["bf16", "int8", "fp4"]),
    scale_out=st.sampled_from(["none", "roce"]),
    disaggregated=st.sampled_from(["auto", True]),
)
def test_any_design_gives_a_reason_or_figures_that_add_up(
    accelerator, gpus, precision, scale_out, disaggregated, **workload
):
    plan = {"precision": precision, "disaggregated": disaggregated}
    row = serve(CHAT | workload, plan, accelerator=accelerator, gpus=gpus, scale_out=scale_out)
    if not row["feasible"]:
        assert row["violated"] in ("memory", "scale_out", "disaggregated")
        return
    assert all(np.isfinite(value) for value in row.values() if isinstance(value, float))
    parts = [row[name] for name, column in COLUMNS.items() if column.group == "Token parts"]
    assert min(parts) >= 0 and sum(parts) == pytest.approx(row["tpot_ms"]) and row["ttft_ms"] > 0
    assert sum(row[f"memory_{part}_gb"] for part in ("weights", "working", "kv")) == pytest.approx(
        row["memory_gb"]
    )
    assert row["memory_gb"] < 0.97 * row["hbm_gb"]
    assert row["dp"] * row["replica_gpus"] + row["prefill_gpus"] == row["gpus_used"] <= row["gpus"]
    hourly_usd = row["usd_per_million_tokens"] * row["output_tokens_per_s"] * 3600 / 1e6
    assert hourly_usd == pytest.approx(row["usd_per_gpu_hour"] * row["gpus"])


def swept(name, folder, *sets, **options):
    space = explorer.load_space(SPACES / f"{name}.toml", sets)
    return explorer.sweep(space, out=folder, draws=4, ray=False, report=False, **options)


def test_the_cheapest_way_to_serve_a_70b_buys_no_network(tmp_path):
    front = swept("serving-70b", tmp_path / "run", "cluster.gpus={min=8,max=24}", exhaustive=True).front
    assert front.sort("capex_usd")["scale_out"][0] == "none"


def test_a_rack_pays_at_a_brisk_pace_and_not_at_a_slow_one(tmp_path):
    def costs(folder, *sets):
        rows = searched(swept("servers-or-rack", tmp_path / folder, *sets))
        return dict(rows.select("option", "usd_per_million_tokens").iter_rows())

    brisk, slow = costs("brisk"), costs("slow", "limits.tpot_ms={max=100}")
    assert brisk["rack"] < brisk["servers on InfiniBand"] < brisk["servers, no network"]
    assert slow["servers, no network"] < 1.05 * slow["rack"]


def test_a_kv_tier_pays_only_for_a_large_working_set(tmp_path):
    large = swept("kv-cache-tier", tmp_path / "large").designs.collect().sort("usd_per_million_tokens")
    bare = large.filter((pl.col("drives") == 0) & (pl.col("memory_pool") == "none"))
    assert (
        large["drives"][0] > 0 and large["usd_per_million_tokens"][0] < bare["usd_per_million_tokens"][0] / 2
    )
    small = swept("kv-cache-tier", tmp_path / "small", "workload.prefix_working_set_tokens=5M").front
    assert small.select("drives", "memory_pool").rows() == [(0, "none")]
