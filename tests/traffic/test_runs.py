"""Run folders under traffic, and the commands that read them."""

import json
import os
import shutil
import subprocess

import pytest
from typer.testing import CliRunner

import explorer
from explorer.cli.main import app
from explorer.errors import InputError
from tests.traffic.support import CHAT, TAILS, TRACED, document, write_trace

SPACE = """
[workload]
kind = "serving"
model = "llama3-8b"
[workload.traffic]
trace = "trace.csv"
[cluster]
accelerator = "h100-sxm"
gpus = [8, 16]
[limits]
ttft_p99_ms = { max = 500 }
"""


def swept(space, out, **options):
    run = explorer.sweep(space, out, draws=4, ray=False, report=False, **options)
    return run, run.designs.collect()["design_id"][0]


def said(*words):
    result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    return " ".join(result.stdout.split())


@pytest.fixture
def home(tmp_path):
    (folder := tmp_path / "study").mkdir()
    write_trace(folder / "trace.csv")
    (folder / "space.toml").write_text(SPACE)
    return folder


def test_a_run_needs_its_trace_only_to_replay_and_resume(home):
    run, design = swept(home / "space.toml", home / "run")
    assert explorer.open_run(run.path).space.workload == run.space.workload
    exported = explorer.export(run, design, "space", out=home.parent / "one.toml")
    assert "input_tokens" not in exported["text"]
    assert explorer.evaluate(home.parent / "one.toml", draws=4)["ttft_p99_ms"] == pytest.approx(
        run.row(design)["ttft_p99_ms"]
    )

    moved = shutil.move(home, home.parent / "moved")
    assert explorer.explain(moved / "run", design) == explorer.explain(
        run_at := explorer.open_run(moved / "run"), design
    )
    assert not any("has changed" in one for one in explorer.explain(run_at, design)["cautions"])
    swept(moved / "space.toml", moved / "run", resume=True)
    with pytest.raises(InputError, match="is gone; name a file with --trace"):
        explorer.replay(moved / "run", design)
    assert explorer.replay(moved / "run", design, trace=moved / "trace.csv")["requests"] == 600


def test_a_changed_trace_is_not_taken_for_the_runs(home):
    run, design = swept(home / "space.toml", home / "run")
    write_trace(home / "trace.csv", seed=1)
    with pytest.raises(InputError, match="has changed since"):
        explorer.replay(run.path, design)
    with pytest.raises(InputError, match="trace_digest was"):
        swept(home / "space.toml", home / "run", resume=True)


def test_replay_holds_a_design_against_its_limits_and_draws_it(home):
    run, design = swept(home / "space.toml", home / "run")
    calm = json.loads(said("replay", run.path, design, "--json", "--out", home / "replay.svg"))
    assert calm["ttft_p99_ms"] == pytest.approx(run.row(design)["ttft_p99_ms"], rel=0.25)
    assert calm["closed_form"]["ttft_p99_ms"] == pytest.approx(run.row(design)["ttft_p99_ms"])
    assert all(one["met"] for one in calm["limits"])
    assert all(
        words in (home / "replay.svg").read_text()
        for words in ("Requests a second", "TTFT (ms)", "Limit, p99")
    )
    rush = said("replay", run.path, design, "--set", "workload.traffic.requests_per_s=20000")
    assert "breaks the limit on TTFT p99" in rush and "overloaded" in rush
    with pytest.raises(InputError, match="stay as they are"):
        explorer.replay(run, design, sets=["cluster.gpus=64"])
    assert "at full load" not in said("front", run.path) + said("explain", run.path, design)


def test_replay_holds_a_limit_on_the_draws_against_its_own_figure(home):
    (home / "space.toml").write_text(SPACE.replace("ttft_p99_ms", "ttft_p99_ms_p90"))
    run, design = swept(home / "space.toml", home / "run")
    rush = explorer.replay(run, design, sets=["workload.traffic.requests_per_s=20000"])
    assert {one["column"]: one["met"] for one in rush["limits"]}["ttft_p99_ms"] is False


def test_an_overloaded_design_is_not_said_to_keep_its_limits(tmp_path):
    steady = {"workload": CHAT, "cluster": {"accelerator": "b200", "gpus": 8}}
    run, design = swept(steady | {"limits": {"ttft_ms": {"max": 60_000}}}, tmp_path / "run")
    text = said("replay", run.path, design, "--set", "workload.traffic.requests_per_s=500", "--requests", 100)
    assert "overloaded" in text and "In the replay it" not in text


def test_without_traffic_costs_are_said_to_be_at_full_load_and_a_trace_can_be_replayed(home):
    steady = {
        "workload": TRACED | {"input_tokens": 500, "output_tokens": 500},
        "cluster": {"accelerator": "b200", "gpus": 8},
    }
    run, design = swept(steady, home / "run")
    for text in (
        said("front", run.path),
        said("explain", run.path, design),
        json.dumps(explorer.plot(run).spec),
    ):
        assert "output tokens, at full load" in text
    with pytest.raises(InputError, match="give --trace FILE"):
        explorer.replay(run, design)
    assert explorer.replay(run, design, trace=home / "trace.csv")["load"] < 0.5


def launched(script, tmp_path, *arguments, **variables):
    """The arguments that the script gives to the engine."""
    for program in ("vllm", "vllm-router", "python3"):
        (tmp_path / program).write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
        (tmp_path / program).chmod(0o755)
    (tmp_path / "serve.sh").write_text(script)
    variables = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "MODEL": "my model", **variables}
    done = subprocess.run(
        ["sh", tmp_path / "serve.sh", *arguments], env=variables, capture_output=True, text=True, check=True
    )
    words = done.stdout.splitlines()
    return dict(zip(words, [*words[1:], ""], strict=True))


def test_one_pool_is_exported_as_it_was_scored(tmp_path):
    plan = {
        "tp": 4,
        "pp": 1,
        "disaggregated": False,
        "concurrency": 96,
        "speculative": "mtp",
        "spec_tokens": 3,
    }
    run, design = swept(document({"requests_per_s": 5}, limits=TAILS, plan=plan), tmp_path / "run")
    vllm, sglang = (
        launched(explorer.export(run, design, to)["text"], tmp_path, "--port", "81", DRAFT="head")
        for to in ("vllm", "sglang")
    )
    assert (
        vllm.items()
        >= {
            "serve": "my model",
            "--tensor-parallel-size": "4",
            "--max-num-seqs": "96",
            "--port": "81",
        }.items()
    )
    assert json.loads(vllm["--speculative-config"]) == {
        "method": "eagle3",
        "model": "head",
        "num_speculative_tokens": 3,
    }
    assert int(vllm["--max-model-len"]) > 2048 + 256 and vllm["--kv-cache-dtype"] == "fp8"
    assert (
        sglang.items()
        >= {"--tp-size": "4", "--max-running-requests": "96", "--speculative-num-draft-tokens": "4"}.items()
    )
    assert float(sglang["--mem-fraction-static"]) < float(vllm["--gpu-memory-utilization"])
    with pytest.raises(InputError, match="use --to vllm, sglang"):
        explorer.export(run, design, "megatron")


def test_vllm_is_given_the_kv_room_that_a_tuned_engine_was_scored_with(tmp_path):
    plan = {"tp": 4, "pp": 1, "disaggregated": False}
    run, design = swept(document({"requests_per_s": 5}, plan=plan), tmp_path / "run")
    share = float(
        launched(explorer.export(run, design, "vllm")["text"], tmp_path)["--gpu-memory-utilization"]
    )
    as_vllm = plan | {"software": "vllm-2026", "kv_precision": "fp8", "gpu_memory_utilization": share}
    row = explorer.evaluate(document({"requests_per_s": 5}, plan=as_vllm), draws=1)
    assert row["kv_capacity_tokens"] == pytest.approx(run.row(design)["kv_capacity_tokens"], rel=0.005)


def test_explain_gives_the_price_list_and_what_renting_the_peak_saves(tmp_path):
    traffic, plan = {"requests_per_s": 3, "peak_to_mean": 4}, {"tp": 2, "pp": 1, "disaggregated": False}
    run, design = swept(document(traffic, plan=plan), tmp_path / "run")
    row, text = run.row(design), said("explain", run.path, design)
    assert f"tokens cost ${row['usd_per_million_input_tokens']:.3g} for input and $" in text
    assert 0 < row["base_gpus"] < 32 and f"Owning {row['base_gpus']} GPUs and renting the rest" in text


def test_two_pools_of_experts_are_exported_with_a_role_each(tmp_path):
    plan = {"tp": 2, "attention_dp": 12, "ep": 24, "pp": 1, "disaggregated": True, "concurrency": 1200}
    space = document(
        {"requests_per_s": 5}, CHAT | {"model": "deepseek-v3"}, plan=plan, accelerator="gb200", gpus=72
    )
    run, design = swept(space, tmp_path / "run")
    row, node = run.row(design), {"NODE_RANK": "1", "HEAD": "first"}
    vllm, sglang = (explorer.export(run, design, to)["text"] for to in ("vllm", "sglang"))
    decode, prefill = (launched(vllm, tmp_path, role, **node) for role in ("decode", "prefill"))
    wanted = {
        "--tensor-parallel-size": "2",
        "--data-parallel-size": "12",
        "--max-num-seqs": "100",
        "--nnodes": "6",
    }
    assert decode.items() >= wanted.items() and decode.keys() >= {"--enable-expert-parallel", "--headless"}
    assert json.loads(decode["--eplb-config"]) == {"num_redundant_experts": 8}
    assert [json.loads(one["--kv-transfer-config"])["kv_role"] for one in (prefill, decode)] == [
        "kv_producer",
        "kv_consumer",
    ]
    assert int(prefill["--tensor-parallel-size"]) == row["prefill_tp"]
    wanted = {"--tp-size": "24", "--attn-dp-size": "12", "--ep-size": "24", "--disaggregation-mode": "decode"}
    assert launched(sglang, tmp_path, "decode", **node).items() >= wanted.items()
    assert "--pd-disaggregation" in launched(sglang, tmp_path, "router")
    with pytest.raises(subprocess.CalledProcessError):
        launched(vllm, tmp_path)


def test_a_plan_that_the_engine_cannot_run_is_refused(tmp_path):
    plan = {"tp": 8, "attention_dp": 1, "ep": 2, "pp": 1, "disaggregated": False}
    run, design = swept(
        document({"requests_per_s": 1}, CHAT | {"model": "mixtral-8x7b"}, plan=plan), tmp_path / "run"
    )
    with pytest.raises(InputError, match="ep = 2"):
        explorer.export(run, design, "vllm")
    assert "--ep-size 2" in explorer.export(run, design, "sglang")["text"]
