"""The room for the KV cache against engines' own logs, and the knobs that move it or the drafts."""

import pytest

import explorer
from explorer.scoring.plans import rank_plans
from explorer.scoring.score import Scorer
from explorer.workloads.serving.candidates import EDGE
from tests.support import ROOT, row_of, space_of

CHAT = {"kind": "serving", "model": "llama3-70b", "input_tokens": 2048, "output_tokens": 512}
V3 = CHAT | {"model": "deepseek-v3"}
FIXED = {"precision": "fp8", "tp": 8, "attention_dp": 1, "pp": 1, "ep": 1, "concurrency": 4}


def case(name, **changes):
    overrides = [f"{key.replace('__', '.')}={value}" for key, value in changes.items()]
    return explorer.evaluate(explorer.load_space(ROOT / "tests" / "cases" / name, overrides), draws=4)


@pytest.mark.parametrize(
    ("model", "tp", "precision", "requests"),
    [
        ("qwen2.5-72b", 2, "bf16", 2.43),
        ("llama3-8b", 1, "bf16", 58.11),
        ("llama3-70b", 2, "fp8", 29.82),
        ("qwen3-30b-a3b", 1, "bf16", 20.54),
    ],
)
def test_the_capacity_is_that_of_vllms_log(model, tp, precision, requests):
    plan = {"plan__tp": tp, "plan__precision": precision, "plan__kv_precision": "auto"}
    row = case("kv-capacity.toml", workload__model=model, **plan)
    assert row["kv_capacity_requests"] == pytest.approx(requests, rel=0.03)
    assert row["kv_capacity_tokens"] == pytest.approx(8192 * requests, rel=0.03)


def test_a_smaller_share_of_the_memory_comes_out_of_the_cache():
    rows = [
        case("kv-capacity.toml", workload__model="llama3-8b", plan__tp=1, plan__gpu_memory_utilization=share)
        for share in (0.9, 0.5)
    ]
    lost_bytes = (rows[0]["kv_capacity_tokens"] - rows[1]["kv_capacity_tokens"]) * 32 * 2 * 8 * 128 * 2
    assert lost_bytes == pytest.approx(0.4 * 85.5e9)


def test_what_vllm_could_not_start_does_not_fit():
    assert case("70b-fp8-one-gpu.toml")["violated"] == "memory"


def test_a_four_bit_mixture_near_the_edge_holds_what_was_reported():
    row = case("kimi-fp4.toml")
    assert row["memory_weights_gb"] == pytest.approx(163.2, rel=0.01)
    assert row["kv_capacity_requests"] == pytest.approx(116, rel=0.15)


def test_the_chance_of_fitting_falls_towards_the_edge():
    chances = [case("kv-capacity.toml", plan__gpu_memory_utilization=x)["p_fits"] for x in (0.99, 0.94, 0.93)]
    assert chances[0] > 0.99 > chances[1] > chances[2] > 0.5


def test_the_solver_keeps_clear_of_the_edge():
    workload = CHAT | {"model": "qwen2.5-72b", "input_tokens": 8191, "output_tokens": 1}
    space = space_of(workload, {"gpu_memory_utilization": 0.93}, gpus=8)
    ranking = rank_plans(Scorer(space), space.only_design(), top=100, draws=4)
    assert ranking.rejected[EDGE] and min(row["p_fits"] for row in ranking[0]) >= 0.9


def test_fp4_is_no_slower_than_fp8():
    rates = [case("fp4-slower.toml", plan__precision=one)["output_tokens_per_s"] for one in ("fp4", "fp8")]
    assert rates[0] > rates[1]


def drafting(**plan):
    return row_of(V3, FIXED | {"disaggregated": False} | plan, accelerator="b200", gpus=8)


def test_a_given_acceptance_length_is_the_yield_of_a_step():
    low, high = (drafting(spec_tokens=3, spec_accept_len=length) for length in (1.5, 3))
    assert low["speculative"] == "mtp"
    assert low["tpot_experts_ms"] == pytest.approx(2 * high["tpot_experts_ms"])


def test_more_drafts_for_the_same_yield_are_slower():
    few, many = (drafting(spec_tokens=count, spec_accept_len=2)["tpot_ms"] for count in (1, 6))
    assert many > 1.2 * few


def test_drafts_are_void_where_speculation_is_off():
    assert drafting(speculative="none", spec_tokens=3, spec_accept_len=3)["tpot_ms"] == drafting()["tpot_ms"]


def test_a_step_cannot_yield_more_than_it_drafts():
    row = drafting(spec_tokens=1, spec_accept_len=2.5)
    assert row["violated"] == "plan" and "at most 2 tokens" in row["reason"]
