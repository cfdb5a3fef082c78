from pathlib import Path

import numpy as np
import pytest

import explorer
from explorer.analysis.gaps import least_at_equal
from explorer.analysis.pool import matching_values
from explorer.errors import InputError
from explorer.words.describe import value_name
from tests.decisions import SPACES, pick, run_of, sweep
from tests.support import SMALL


def values_of(result, knob):
    (one,) = (one for one in result["knobs"] if one["knob"] == knob)
    return {value["value"]: value for value in one["values"]}


def test_the_least_cost_at_equal_others_lies_on_a_segment():
    starts, ends = np.array([[1.0, 4.0], [9.0, 1.0]]), np.array([[3.0, 2.0], [9.0, 1.0]])
    least = least_at_equal(starts, ends, np.array([[2.0, 2.5], [0.5, 1.0]]))
    assert least.tolist() == [pytest.approx([2.5, 3.0]), [9.0, np.inf]]


def test_an_unused_pool_is_worth_less_than_nothing():
    run = run_of("training")
    result = explorer.worth(run)
    assert [one["knob"] for one in result["knobs"]] == list(run.space.axes)
    assert (result["extra_designs"], result["fair"], result["front_designs"]) == (0, True, len(run.front))
    pools = values_of(result, "memory_pool")
    assert pools["cxl"]["summary"].startswith("Never on the front")
    assert pools["cxl"]["worse_by"]["capex_usd"] > 0.01
    assert pools["none"]["worse_by"] == {"days_to_train": 0, "capex_usd": 0}
    assert {point["maturity"] for point in pools["cxl"]["front"]} == {"announced"}
    assert {point["design_id"] for point in pools["none"]["front"]} == set(run.front["design_id"])


def test_a_knob_that_is_normalised_away_is_compared_where_it_applies():
    result = explorer.worth(run_of("training"), "cluster.memory_pool_gb")
    sizes = values_of(result, "memory_pool_gb")
    assert result["knobs"][0]["no_effect"] == result["front_designs"]
    assert sizes[128]["worse_by"]["capex_usd"] == 0 < sizes[512]["worse_by"]["capex_usd"]


def test_which_choices_give_a_design(tmp_path):
    cluster = {"accelerator": "h100-sxm", "gpus": 64, "hbm_gb": ["native", 200], "rails": [1, 8],
               "topology": ["rail-optimized", "rail-only", "fat-tree"], "drives": [0, 2]}  # fmt: skip
    run = sweep({"workload": SMALL, "cluster": cluster, "plan": {"tp": ["auto", 2], "pp": 1}}, tmp_path)
    rows = run.designs.filter(rails=1, topology="rail-optimized", drives=0).sort("hbm_gb", "tp").collect()
    row = rows.row(0, named=True)
    matches = {knob: matching_values(run.space, row, knob) for knob in ("hbm_gb", "topology", "drives")}
    assert matches == {"hbm_gb": [None], "topology": ["rail-optimized", "rail-only"], "drives": [0]}
    assert list(values_of(explorer.worth(run, "tp"), "tp")) == ["auto", 2]


def test_extra_designs_bring_a_thin_run_to_the_exact_answer(tmp_path):
    cluster = {
        "accelerator": "h100-sxm", "gpus": 64, "scale_out": ["infiniband", "roce"], "rails": [2, 8],
        "memory_pool": ["none", "cxl"], "host_memory_gb": [1024, 4096], "drives": [2, 8],
        "cpu_cores": [64, 256],
    }  # fmt: skip
    space = SPACES["training"] | {"cluster": cluster, "objectives": {"minimize": ["run_cost_usd"]}}
    exact = explorer.worth(sweep(space, tmp_path / "all"))
    thin = sweep(space, tmp_path / "thin", exhaustive=False, trials=6)
    before = {path: path.read_bytes() for path in thin.path.rglob("*") if path.is_file()}

    def gaps(result):
        return [value["worse_by"]["run_cost_usd"] for knob in result["knobs"] for value in knob["values"]]

    filled, unfilled = explorer.worth(thin), explorer.worth(thin, effort=0)
    assert gaps(filled) == pytest.approx(gaps(exact))
    assert gaps(unfilled) != pytest.approx(gaps(exact), abs=0.01)
    assert (filled["fair"], unfilled["fair"], unfilled["extra_designs"]) == (True, False, 0)
    assert before == {path: path.read_bytes() for path in thin.path.rglob("*") if path.is_file()}


def test_options_serving_and_three_objectives():
    options = values_of(explorer.worth(run_of("quotes")), "option")
    assert options["too dear"]["front"] == options["unbuildable"]["front"] == []
    fabrics = values_of(explorer.worth(run_of("serving"), "scale_out"), "scale_out")
    assert fabrics["roce"]["on_front"] == 0 < fabrics["roce"]["nearest"]["capex_usd"]
    odd = values_of(explorer.worth(run_of("growth")), "option")["odd"]
    assert odd["front"][0]["values"]["mfu"] == pick("growth", option="odd")["mfu"]


def test_a_cheap_and_a_fast_offer_are_a_trade(tmp_path):
    offers = [{"name": f"{gpus} GPUs", "accelerator": "h100-sxm", "gpus": gpus} for gpus in (16, 32)]
    for objectives in (["days_to_train", "capex_usd"], ["days_to_train", "capex_usd", "power_kw"]):
        space = {"workload": SMALL, "option": offers, "objectives": {"minimize": objectives}}
        (knob,) = explorer.worth(sweep(space, tmp_path / str(len(objectives))))["knobs"]
        assert knob["summary"].startswith("Its values trade one objective for another.")


def test_a_run_with_nothing_feasible(tmp_path):
    space = SPACES["training"] | {"limits": {"capex_usd": {"max": 1}}}
    result = explorer.worth(sweep(space, tmp_path, exhaustive=False, trials=4))
    assert {one["summary"] for one in result["knobs"]} == {"No design is feasible."}


@pytest.mark.parametrize(
    ("knob", "words"), [("rails", "give it a list"), ("scale_ot", "did you mean 'scale_out'")]
)
def test_a_knob_that_was_not_varied(knob, words):
    with pytest.raises(InputError, match=words):
        explorer.worth(run_of("training"), knob)


def test_auto_holds_the_deployments_that_it_was_solved_to(tmp_path):
    space = {
        "workload": {"kind": "serving", "model": "llama3-8b", "input_tokens": 1024, "output_tokens": 256},
        "cluster": {"accelerator": "h100-sxm", "gpus": 8},
        "plan": {"tp": ["auto", 2]},
        "objectives": {"minimize": ["usd_per_million_tokens", "tpot_ms"]},
    }
    result = explorer.worth(sweep(space, tmp_path, draws=4), "tp")
    values = values_of(result, "tp")
    assert values["auto"]["on_front"] == result["front_designs"] > values[2]["on_front"]
    assert values["auto"]["worse_by"] == {"usd_per_million_tokens": 0, "tpot_ms": 0}


def test_offers_are_held_against_one_named_design(tmp_path):
    offers = {"best": ("b200", 64, "3M"), "fast": ("b200", 128, "7M"), "poor": ("h200-sxm", 64, "3.3M")}
    options = [
        {"name": name, "accelerator": part, "gpus": gpus, "price_usd": price}
        for name, (part, gpus, price) in offers.items()
    ]
    run = sweep({"workload": SMALL, "option": options}, tmp_path)
    (knob,) = explorer.worth(run)["knobs"]
    rows = {row["option"]: row for row in run.designs.collect().to_dicts()}
    base = rows[knob["baseline"]]
    assert knob["baseline_design"].startswith(knob["baseline"])
    for one in knob["values"]:
        wanted = {name: rows[one["value"]][name] / base[name] - 1 for name in run.space.objectives}
        assert one["change"] == pytest.approx(wanted)


@pytest.mark.parametrize("kind", ["training", "serving"])
def test_what_is_called_best_loses_nothing_in_its_table(kind):
    told = [knob for knob in explorer.worth(run_of(kind))["knobs"] if "Typically best" in knob["summary"]]
    for knob in told:
        named = knob["summary"].partition("Typically best: ")[2].partition(";")[0]
        best = named.replace(" (not on sale)", "").split(" or ")
        close = [one for one in knob["values"] if value_name(knob["knob"], one["value"]) in best]
        assert close and all(abs(gap or 0) < 0.01 for one in close for gap in one["change"].values())
    assert told


def test_a_value_that_only_gains_is_not_said_to_trade():
    run = explorer.open_run(Path(__file__).parents[1] / "fixtures" / "run-v1")
    with pytest.warns(UserWarning):
        (knob,) = explorer.worth(run, "accelerator")["knobs"]
    assert all(gap < -0.01 for gap in values_of({"knobs": [knob]}, "accelerator")["b200"]["change"].values())
    assert knob["summary"].startswith("B200 is typically better than H100")


def test_a_value_is_not_dear_for_lacking_the_sizes_at_which_its_knob_is_void(tmp_path):
    cluster = {"accelerator": "h100-sxm", "gpus": [96, 128, 192, 256, 384, 512, 768, 1024], "rails": 8}
    cluster |= {"topology": ["rail-optimized", "rail-only"], "oversubscription": [1, 2]}
    workload = SMALL | {"global_batch": {"min": 1024, "max": 3072}}
    run = sweep({"workload": workload, "cluster": cluster}, tmp_path)
    for one in values_of(explorer.worth(run, "oversubscription"), "oversubscription").values():
        gaps = [gap for key in ("change", "worse_by") for gap in one[key].values() if gap is not None]
        assert gaps and max(map(abs, gaps)) < 0.1
