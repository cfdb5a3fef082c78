"""A mix through the commands that read a run, in euros."""

import re

import pytest

import explorer
from explorer.errors import InputError
from tests.mix.support import CHAT, JOBS, TRAIN, mix_of

EUROS = {"currency": "EUR", "usd_per": {"eur": 1.25}}
LIMITS = {"lab_wait_p95_hours": {"max": 2}, "chat_ttft_p99_ms": {"max": 2000}, "capex_usd": {"max": "6M EUR"}}
WORK = (TRAIN | {"deadline_days": 20, "runs_per_year": 8, "plan": {"precision": "fp8"}}, CHAT, JOBS)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    space = mix_of(*WORK, gpus=[64, 128, 256], cluster={"rails": [1, 8]}, limits=LIMITS, assumptions=EUROS)
    return explorer.open_run(explorer.sweep(space, tmp_path_factory.mktemp("mix"), ray=False, draws=32).path)


@pytest.fixture(scope="module")
def best(run):
    return explorer.recommend(run)["design"]


def test_the_recommendation_serves_every_workload_and_says_who_drives_what(run, best):
    found = explorer.recommend(run)
    assert best["gpus"] == 128 and not found["model_changed"]
    assert all(words in found["sentence"] for words in ("finishes train", "serves chat", "lab's jobs", "€"))
    drivers = {one["part"]: one for one in found["drivers"]}
    network, memory = (drivers[part]["more_gpu_hours"] for part in ("scale-out network", "HBM bandwidth"))
    assert network["train"] > 0.01 > network["chat"] and max(memory, key=memory.get) == "chat"


def test_explain_and_compare_go_by_workload(run, best):
    told = explorer.explain(run, best["design_id"])
    assert sum(one["share"] for one in told["shares"]) == pytest.approx(best["utilization"])
    assert (told["plan"]["train_precision"], told["plan"]["chat_precision"]) == ("fp8", "bf16")
    assert told["breakdowns"]["train_time"]["total"] == pytest.approx(best["train_step_time_s"])
    a, b = run.designs.filter(gpus=128).sort("rails").collect()["design_id"]
    found = explorer.compare(run, a, b)
    assert found["more_gpu_hours"]["train"] < -0.01 and "matters most to" in found["verdict"]
    assert explorer.sensitivity(run, b, metric="train_days_to_train")["metrics"][0]["inputs"]


def test_people_see_no_dollars(run):
    page = (run.path / "report.html").read_text(encoding="utf-8")
    text = re.sub(r"<script.*?</script>|<section id=\"assumptions\">.*", "", page, flags=re.DOTALL)
    assert "Who drives each part" in text and "Cash flow" in text and "at most €6M" in text
    assert "$" not in text and "USD" not in text
    assert "Lifetime cost (EUR)" in str(explorer.plot(run).spec)
    assert "above the limit of €6.00M" in run.designs.filter(gpus=256).collect()["reason"][0]


def test_a_design_exports_as_a_space_and_as_each_workloads_script(run, best, tmp_path):
    explorer.export(run, best["design_id"], "space", out=(path := tmp_path / "one.toml"))
    again = explorer.evaluate(path, draws=32)
    assert again == pytest.approx({name: best[name] for name in again})
    slower = explorer.evaluate(explorer.load_space(path, ["workload.train.deadline_days=40"]), draws=1)
    assert slower["train_gpus"] < best["train_gpus"]
    assert "vllm serve" in explorer.export(run, best["design_id"], "vllm")["text"]
    assert (
        f"--nnodes {best['train_gpus'] // 8} " in explorer.export(run, best["design_id"], "megatron")["text"]
    )
    assert explorer.plans(path, workload="train").plans[0]["gpus_used"] == best["train_gpus_used"]
    with pytest.raises(InputError, match="--workload train or chat"):
        explorer.plans(path)
    assert explorer.replay(run, best["design_id"], requests=500)["requests"] == 500


def test_a_run_keeps_its_jobs_and_notices_another_trace(tmp_path):
    rows = [f"{1800 * at},7200,{1 + at % 4}" for at in range(100)]
    (trace := tmp_path / "jobs.csv").write_text("\n".join(["submit,duration,gpus", *rows]))
    space = mix_of({"kind": "jobs", "trace": str(trace), "measured_on": "h100-sxm"}, gpus=16)
    design = explorer.sweep(space, tmp_path / "run", ray=False, report=False, draws=2).front["design_id"][0]
    trace.write_text("\n".join(["submit,duration,gpus", *rows[1:]]))
    with pytest.raises(InputError, match="has changed"):
        explorer.sweep(space, tmp_path / "run", ray=False, report=False, resume=True)
    trace.unlink()
    assert explorer.explain(tmp_path / "run", design)["shares"][0]["mean_gpus"] == pytest.approx(10, rel=0.02)
