"""Each example runs, and its answer is the one that an architect would find credible."""

import polars as pl
import pytest

import explorer
from explorer.analysis.members import jobs_of
from explorer.space.examples import examples, question_of
from tests.support import SPACES


@pytest.fixture
def sweep(tmp_path):
    def run(name, *sets, trials=200):
        space = explorer.load_space(SPACES / f"{name}.toml", sets)
        done = explorer.sweep(space, tmp_path / "run", trials=trials, draws=32, ray=False, report=False)
        assert done.front.height > 0
        return done, done.designs.collect()

    return run


def best(rows, column, **knobs):
    return rows.filter(feasible=True, **knobs).sort(column, "capex_usd").row(0, named=True)


def test_every_example_opens_with_its_subject_and_loads():
    assert len(examples()) >= 19
    for name, path in examples().items():
        assert len(question_of(path)) > 20
        assert explorer.load_space(path).name == name


def test_infiniband_or_roce(sweep):
    run, rows = sweep("infiniband-or-roce")
    assert "tcp" not in {row["scale_out"] for row in explorer.short_list(run)}
    assert explorer.recommend(run)["words"]["answers"] == [
        "Scale-out fabric: take InfiniBand, rather than RoCE or TCP."
    ]
    infiniband, roce, tcp = (
        best(rows, "days_to_train", scale_out=kind) for kind in ("infiniband", "roce", "tcp")
    )
    assert infiniband["days_to_train"] < roce["days_to_train"] < 1.1 * infiniband["days_to_train"]
    assert tcp["days_to_train"] > 1.2 * roce["days_to_train"]
    assert (
        best(rows, "capex_usd", scale_out="roce")["capex_usd"]
        < best(rows, "capex_usd", scale_out="infiniband")["capex_usd"]
    )


def test_scale_up_fabric(sweep):
    run, rows = sweep("scale-up-fabric")
    assert set(run.front_today.select("scale_up", "scale_up_domain").rows()) == {("nvlink", 72)}
    server, rack, row = (
        best(rows, "days_to_train", scale_up="nvlink", scale_up_domain=size) for size in (8, 72, 576)
    )
    assert rack["days_to_train"] < server["days_to_train"]
    assert row["capex_scale_up_usd"] > 3 * rack["capex_scale_up_usd"]


def test_how_many_rails(sweep):
    _, rows = sweep("how-many-rails")
    assert best(rows, "days_to_train")["rails"] == 8
    assert best(rows, "run_cost_usd")["rails"] < 8


def test_how_many_planes(sweep):
    _, rows = sweep("how-many-planes")
    two, four = (best(rows, "capex_usd", scale_out="spectrum-x", planes=planes) for planes in (2, 4))
    assert (two["tiers"], four["tiers"]) == (3, 2) and four["capex_usd"] < two["capex_usd"] - 20e6
    assert rows["feasible"].all()


def test_does_cxl_pay(sweep):
    _, rows = sweep("does-cxl-pay")
    assert best(rows, "days_to_train")["memory_pool"] == "none"
    pooled, bare = (best(rows, "days_to_train", gpus=8, memory_pool=kind) for kind in ("cxl", "none"))
    assert pooled["run_cost_usd"] < bare["run_cost_usd"]


def test_which_storage(sweep):
    _, rows = sweep("which-storage")
    assert best(rows, "run_cost_usd")["local_storage"].startswith("nvme")
    assert best(rows, "capex_usd")["bottleneck"] == "data: shared storage"


def test_image_pipeline(sweep):
    _, rows = sweep("image-pipeline")
    assert best(rows, "days_to_train", cpu_cores=32)["bottleneck"] == "data: CPU decoding"
    assert best(rows, "run_cost_usd")["cpu_cores"] > 32


def test_moe_supernode(sweep):
    run, rows = sweep("moe-supernode", trials=40)
    assert "hypothetical" in rows["maturity"]
    assert set(run.front_today["maturity"]) <= {"shipping"}


def test_air_or_liquid(sweep):
    _, rows = sweep("air-or-liquid")
    air, liquid = (
        best(rows, "days_to_train", cooling=kind, power_feed="ac") for kind in ("air", "cold-plate")
    )
    assert liquid["days_to_train"] < air["days_to_train"]
    assert best(rows, "capex_usd")["cooling"] == "air"
    assert rows.filter(accelerator="gb200", cooling="air", feasible=True).is_empty()


def test_a_power_cap_wins_under_a_power_limit(sweep):
    run, rows = sweep("power-cap")
    found = explorer.recommend(run)
    capped, full = found["design"], best(rows, "days_to_train", power_cap_w=700)
    assert capped["power_cap_w"] < 700 and capped["gpus"] > full["gpus"]
    assert capped["days_to_train"] < 0.98 * full["days_to_train"]
    assert f"take {capped['power_cap_w']:g}" in found["words"]["answers"][0]


def test_a_power_cap_loses_under_a_budget(sweep):
    run, rows = sweep("power-cap", "limits.capex_usd.max=60M")
    assert (
        best(rows, "days_to_train")["power_cap_w"] == explorer.recommend(run)["design"]["power_cap_w"] == 700
    )


def test_fine_tune_70b(sweep):
    _, rows = sweep("fine-tune-70b")
    cheapest = best(rows, "capex_usd")
    assert (cheapest["gpus"], cheapest["scale_out"], cheapest["switches"]) == (8, "none", 0)


def test_three_quotes(sweep):
    _, rows = sweep("three-quotes")
    assert sorted(rows["capex_usd"]) == [27e6, 29.5e6, 34e6]
    assert (rows["capex_adjustment_usd"].abs() < 0.15 * rows["capex_usd"]).all()


def test_buy_or_rent(sweep):
    _, rows = sweep("buy-or-rent")
    assert (rows["rent_cost_usd"] < rows["run_cost_usd"]).all()
    assert rows["breakeven_utilization"].is_between(0.4, 0.9).all()


def test_grow_h100(sweep):
    _, rows = sweep("grow-h100")
    added = rows.filter(pl.col("gpus") > 512).sort("gpus")
    usd_per_gpu = (added["purchase_usd"] / (added["gpus"] - 512)).to_list()
    assert all(33e3 < usd < 43e3 for usd in usd_per_gpu)
    assert added["tiers"].to_list()[-2:] == [2, 3]
    assert usd_per_gpu[-1] == max(usd_per_gpu)


def test_air_cooled_hall(sweep):
    _, rows = sweep("air-cooled-hall")
    fits = rows.filter(feasible=True)
    assert 1200 < fits.filter(accelerator="h100-sxm")["gpus"].max() < 60 * 24
    assert fits.filter(accelerator="b200")["gpus"].max() < 60 * 16
    assert "gb200" not in fits["accelerator"]


def test_h20_or_ascend(sweep):
    _, rows = sweep("h20-or-ascend")
    fits = rows.filter(feasible=True)
    assert 20e6 < fits["capex_usd"].max() <= 28e6
    assert set(fits["evidence"]) <= {"datasheet", "extrapolated"}
    assert set(fits.filter(precision="fp8")["accelerator"]) == {"h20"}


def test_hundred_thousand_gpus(sweep):
    run, rows = sweep("hundred-thousand-gpus")
    assert set(rows.filter(accelerator="vr200")["feasible"]) == {False}
    soonest = best(rows, "days_to_result")
    assert (soonest["spare_fraction"], soonest["evidence"]) == (0.02, "extrapolated")
    assert 0.5 < soonest["goodput"] < 0.9
    assert run.front["power_kw"].max() <= 250_000


@pytest.mark.parametrize("name", examples())
def test_every_example_recommends_what_can_be_signed_and_launched(sweep, name):
    run, _ = sweep(name, trials=60)
    found = explorer.recommend(run)
    row, said = found["design"], found["words"]
    assert row["maturity"] == "shipping" and row["p_within_limits"] >= 0.8
    assert not {"retransmission", "routing"} & {*row["departures"].split(",")}
    assert len(said["answers"]) >= len(run.space.advice.decide)
    rows = explorer.short_list(run)
    assert rows
    for row in rows:
        for name, scorer, own in (job for job in jobs_of(run.scorer, row) if job.scorer.job.kind != "rl"):
            to, command = "vllm", "vllm serve"
            if scorer.job.kind == "training":
                to, command = run.space.catalog.entry("software", own["software"])["framework"], "torchrun"
                to = "megatron-bridge" if (scorer.job.method, to) == ("lora", "megatron") else to
            assert command in explorer.export(run, row["design_id"], to, workload=name or None)["text"]


def test_agentic_traffic(sweep):
    _, rows = sweep(
        "agentic-traffic",
        'cluster.accelerator="b200"',
        "cluster.gpus=[8, 96, 192]",
        'objectives.minimize="usd_per_million_tokens"',
    )
    small, enough, large = rows.sort("gpus").unique("gpus", keep="first", maintain_order=True).to_dicts()[:3]
    assert small["violated"] == "load" and enough["feasible"]
    assert (
        large["usd_per_million_tokens"] > enough["usd_per_million_tokens"]
    )  # idle GPUs make no tokens cheaper
    prices = [enough[f"usd_per_million_{kind}_tokens"] for kind in ("cached", "input", "output")]
    assert prices == sorted(prices)


def test_cost_or_pace(sweep):
    run, rows = sweep("cost-or-pace", 'cluster.accelerator=["h200-sxm", "b200"]', "cluster.gpus=16")
    for accelerator in ("h200-sxm", "b200"):
        curve = rows.filter(feasible=True, accelerator=accelerator).sort("user_tokens_per_s")
        assert curve.height > 5 and curve["user_tokens_per_s"][-1] > 3 * curve["user_tokens_per_s"][0]
        assert curve["usd_per_million_tokens"][-1] > 10 * curve["usd_per_million_tokens"][0]
    note = " ".join(cell["text"] for cell in explorer.plot(run).spec["vconcat"][-1]["data"]["values"])
    assert "joins the best of one accelerator" in note
