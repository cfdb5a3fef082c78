"""The recommendation: what is undone, what is chosen, and what is said beside it."""

import json
import shutil

import polars as pl
import pytest

import explorer
from explorer.errors import ExplorerError, InputError
from explorer.runs.layout import PICKED
from explorer.views.explain import explain_text
from tests.support import ROOT, SMALL, searched

LEAN = {
    "accelerator": ["h100-sxm", "mi355x"],
    "gpus": [64, 96, 128],
    "rails": [2, 8],
    "routing": ["adaptive", "ecmp"],
    "local_storage": ["none", "nvme-gen4"],
}
BUDGET = {"capex_usd": {"max": "5.3M"}}
CHAT = {"kind": "serving", "model": "llama3-8b", "input_tokens": 1024, "output_tokens": 256}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    def run(cluster, *, trials=None, **sections):
        space = {"workload": SMALL, "cluster": cluster} | sections
        out = tmp_path_factory.mktemp("advice") / "run"
        return explorer.sweep(space, out, trials=trials, draws=64, ray=False, report=False)

    return run


@pytest.fixture(scope="module")
def lean(sweep):
    return sweep(LEAN, limits=BUDGET)


def words(run):
    said = explorer.recommend(run)["words"]
    return " ".join(line for part in said.values() for line in ([part] if isinstance(part, str) else part))


def best(run):
    return explorer.recommend(run)["design"]


def test_one_listed_design_is_recommended_and_all_are_stored(lean):
    short = explorer.short_list(lean)
    assert [row["design_id"] for row in short if "recommended" in row["marks"]] == [best(lean)["design_id"]]
    assert all(lean.row(row["design_id"])["feasible"] for row in short)


def test_no_listed_design_keeps_a_departure_that_earns_less_than_the_margin(lean):
    rows, kept = lean.designs.collect(), 0
    usual = {"rails": 8, "routing": "adaptive"}
    assert lean.front["departures"].str.contains("local_storage").all()
    for row in explorer.short_list(lean):
        assert "local_storage" not in row["departures"] or row["accelerator"] == "mi355x"
        for knob in usual.keys() & row["departures"].split(","):
            (plain,) = rows.filter(**{name: row[name] for name in LEAN} | {knob: usual[knob]}).to_dicts()
            loss = max(plain[name] / row[name] - 1 for name in lean.space.objectives)
            unsure = "recommended" in row["marks"] and plain["p_within_limits"] < 0.8
            assert loss >= 0.02 or not plain["feasible"] or unsure
            kept += 1
    assert kept


def test_with_no_margin_and_no_confidence_it_is_the_bare_optimum(sweep):
    run = sweep(LEAN, limits=BUDGET, objectives={"margin": 0, "confidence": 0})
    assert best(run)["days_to_train"] == run.front["days_to_train"].min()
    assert all(row["on_front"] for row in explorer.short_list(run))


@pytest.mark.parametrize("confidence", [0.5, 0.8, 0.99])
def test_with_a_budget_it_is_the_fastest_that_is_sure_enough(sweep, confidence):
    run = sweep(LEAN, limits=BUDGET, objectives={"margin": 0, "confidence": confidence})
    sure = run.designs.filter("feasible", pl.col("p_within_limits") >= confidence).collect()
    assert best(run)["days_to_train"] == sure["days_to_train"].min()
    assert explorer.recommend(run)["sure"]


def test_where_nothing_is_sure_enough_it_says_not_to_sign(sweep):
    run = sweep({"accelerator": "h100-sxm", "gpus": [128, 256]}, limits=BUDGET)
    assert best(run)["p_within_limits"] < 0.8 and not explorer.recommend(run)["sure"]
    assert "not one to sign" in words(run)


def test_what_is_not_on_sale_is_not_recommended(sweep):
    run = sweep({"accelerator": ["gb200", "mi455x"], "gpus": 72}, objectives={"minimize": "days_to_train"})
    assert run.front["accelerator"].to_list() == ["mi455x"] and best(run)["accelerator"] == "gb200"
    assert "MI455X is ruled out, as it cannot be bought today" in words(run)


def test_a_plan_that_sits_on_a_limit_is_given_room(sweep):
    cluster, limits = {"accelerator": "h100-sxm", "gpus": 8}, {"tpot_ms": {"max": 12}}
    run = sweep(cluster, workload=CHAT, limits=limits, objectives={"minimize": "usd_per_million_tokens"})
    assert searched(run)["p_within_limits"].max() < 0.8 <= best(run)["p_within_limits"]
    assert best(run)["design_id"] not in run.front["design_id"]


def test_the_choice_flips_at_the_price_that_is_named(sweep):
    cluster, goal = {"accelerator": ["h100-sxm", "mi300x"], "gpus": 64}, {"minimize": "run_cost_usd"}
    (rival,) = explorer.recommend(sweep(cluster, objectives=goal))["rivals"]
    name = rival["design"]["accelerator"]
    for share, wins in ((0.97, True), (1.03, False)):
        prices = {"accelerator": {name: {"system_price_usd": share * rival["flip"]["price_usd"]}}}
        assert (best(sweep(cluster, objectives=goal, catalog=prices))["accelerator"] == name) == wins


def test_the_speed_that_flips_a_race_is_the_gap_between_the_two(sweep):
    run = sweep(
        {"accelerator": ["h200-sxm", "h100-sxm"], "gpus": 64}, objectives={"minimize": "days_to_train"}
    )
    (rival,) = explorer.recommend(run)["rivals"]
    gap = rival["design"]["days_to_train"] / best(run)["days_to_train"]
    assert 1 + rival["flip"]["faster"] == pytest.approx(gap, rel=0.01) and gap > 1.02
    assert rival["flip"]["cheaper"] is None


def test_an_older_part_cannot_win_on_speed_but_arrives_sooner(sweep):
    run = sweep(
        {"accelerator": ["a100-sxm-80gb", "b200"], "gpus": 64}, objectives={"minimize": "days_to_train"}
    )
    (rival,) = explorer.recommend(run)["rivals"]
    assert rival["flip"]["faster"] is None and not rival["alike"]
    assert "Delivery reverses a ranking: 64 A100" in words(run)


def test_each_other_vendor_and_the_reference_design_stand_beside_it(lean):
    found = explorer.recommend(lean)
    assert {one["vendor"] for one in (found["design"], found["rivals"][0]["design"])} == {"nvidia", "amd"}
    plain = found["reference"] or found["design"]
    assert (plain["departures"], plain["gpus"]) == ("", found["design"]["gpus"])


def test_a_departure_has_its_saving_its_risk_and_its_loss_on_other_work(sweep):
    run = sweep(
        {"accelerator": "h100-sxm", "gpus": 512, "rails": [1, 8]}, objectives={"minimize": "capex_usd"}
    )
    (one,) = explorer.recommend(run)["departures"]
    assert (one["knob"], one["value"], one["reference"]) == ("rails", 1, 8)
    assert one["undone"]["capex_usd"] == run.designs.collect()["capex_usd"].max()
    assert "one switch is a single point of failure" in one["risks"]
    assert {loss["work"]: loss["slower"] for loss in one["other_work"]}["DeepSeek-V3 training"] > 0.05
    assert "Departures from the reference design" in explain_text(explorer.explain(run, one["design_id"]))


def test_an_answer_at_the_end_of_a_range_says_so(sweep):
    cluster = {"accelerator": "h100-sxm", "gpus": [32, 64, 256]}
    edge = {"knob": "gpus", "value": 64, "side": "most"}
    assert explorer.recommend(sweep(cluster | {"gpus": [32, 64]}, limits=BUDGET))["edges"] == [edge]
    assert explorer.recommend(sweep(cluster, limits=BUDGET))["edges"] == []


def test_a_choice_that_cannot_run_is_named_with_the_reason(sweep):
    run = sweep({"accelerator": ["h20", "ascend-910b"], "gpus": 64}, plan={"precision": "fp8"})
    (out,) = explorer.recommend(run)["ruled_out"]
    assert (out["value"], out["why"]) == ("ascend-910b", "infeasible") and "fp8" in out["reason"].lower()


def test_a_pairing_that_was_not_seen_on_sale_is_flagged(sweep):
    run = sweep({"accelerator": "b200", "gpus": 64, "cooling": "immersion"})
    assert "Not confirmed as sold" in words(run)


def test_explain_shows_money_where_it_is_no_objective(sweep):
    run = sweep({"accelerator": "h100-sxm", "gpus": [64, 128]}, objectives={"minimize": "days_to_train"})
    small = run.designs.filter(gpus=64).collect()["design_id"][0]
    changes = explorer.explain(run, small)["changes"]
    assert "gpus" not in [one["knob"] for one in changes["free"]]
    assert "capex" in explain_text(explorer.explain(run, small)).split("Changes that gain most")[1]


def test_designs_that_the_search_missed_are_stored_and_survive_a_lost_part(sweep):
    run = sweep(LEAN | {"topology": ["fat-tree", "rail-optimized"]}, limits=BUDGET, trials=12)
    before, part = explorer.recommend(run), run.path / "designs" / PICKED
    assert len(searched(run)) == 12 and len(pl.read_parquet(part)) == run.meta["picked"] > 0
    part.unlink()
    with pytest.warns(UserWarning, match=PICKED):
        again = explorer.sweep(run.space, run.path, resume=True, ray=False, report=False)
    assert explorer.recommend(again) == before


def test_picks_that_name_no_design_are_reported_as_damage(lean, tmp_path):
    folder = shutil.copytree(lean.path, tmp_path / "run")
    meta = lean.meta | {"picks": lean.meta["picks"] | {"kinds": ["0123456789abcdef"]}}
    (folder / "run.json").write_text(json.dumps(meta))
    with pytest.raises(ExplorerError, match="picks names designs that the run lacks"):
        explorer.short_list(folder)


def test_a_run_of_format_1_gets_a_recommendation_from_its_own_rows():
    run = explorer.open_run(ROOT / "tests" / "fixtures" / "run-v1")
    assert run.row(best(run)["design_id"])["maturity"] == "shipping"
    assert "The model has changed" in words(run)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [("margin", 2, '"2%"'), ("confidence", -0.1, "confidence"), ("decide", "rail", "rails")],
)
def test_a_bad_setting_is_refused(key, value, message):
    with pytest.raises(InputError, match=message):
        explorer.load_space({"workload": SMALL, "cluster": LEAN, "objectives": {key: value}})


def test_a_departure_is_undone_and_priced_under_the_knob_that_made_it(sweep):
    cheapest = {"minimize": ["capex_usd"]}
    cluster = {"accelerator": "h100-sxm", "gpus": 256, "drives": [0, 8], "cpu_cores": [96, 112]}
    assert best(sweep(cluster, objectives=cheapest))["departures"] == ""
    run = sweep(cluster, objectives=cheapest | {"margin": 0})
    rows = run.designs.collect()
    for one in explorer.recommend(run)["departures"]:
        other = rows.filter(
            pl.col("drives") + pl.col("cpu_cores") == {"drives": 104, "cpu_cores": 112}[one["knob"]]
        )
        assert one["undone"]["capex_usd"] == other["capex_usd"].item() and one["risks"]
    assert "drives = 0" in words(run)


def test_a_finalist_moves_to_the_size_that_the_search_missed(sweep):
    cluster = {"accelerator": "h100-sxm", "gpus": {"min": 8, "max": 1024}}
    asked = {"objectives": {"minimize": ["capex_usd"]}, "limits": {"days_to_train": {"max": 1}}}
    few, every = sweep(cluster, trials=4, **asked), sweep(cluster, **asked)
    assert best(every)["gpus"] not in searched(few)["gpus"] and best(few)["gpus"] == best(every)["gpus"]


def quoted(sweep, *prices, **sections):
    same = {"accelerator": "h100-sxm", "gpus": 64}
    options = [
        same | {"name": f"{rails} rails", "rails": rails} | price
        for rails, price in zip((8, 4), prices, strict=True)
    ]
    return sweep({}, option=options, **sections)


def test_a_tie_on_the_goal_goes_to_the_clearly_cheaper(sweep):
    clusters = [{"name": "whole", "gpus": 64}, {"name": "spares", "gpus": 64, "spare_fraction": 0.5}]
    runs = [
        sweep(
            {"accelerator": "h100-sxm"},
            option=clusters,
            limits=BUDGET,
            objectives={"minimize": ["days_to_train", "capex_usd"], "margin": margin},
        )
        for margin in (0, 0.02)
    ]
    assert [best(run)["option"] for run in runs] == ["spares", "whole"]
    assert "the other objectives decide" in words(runs[1])


def test_only_a_limit_on_capital_is_a_budget(sweep):
    cluster = {"accelerator": "h100-sxm", "gpus": [32, 128, 512]}
    assert explorer.recommend(sweep(cluster, limits={"run_cost_usd": {"max": "1M"}}))["rule"] == "knee"


def test_no_discount_is_named_on_servers_that_the_winner_has_too(sweep):
    unquoted, priced = quoted(sweep, {}, {}), quoted(sweep, {"price_usd": "3M"}, {"price_usd": "2.5M"})
    assert "if it cost" not in words(unquoted) and "if it cost" in words(priced)
    assert "rails = 4, which the file fixes. Risk: each NIC" in words(priced)


def test_what_is_owned_is_kept_whole_and_not_ordered_again(sweep):
    owned = {
        "existing": {"gpus": 64},
        "objectives": {"minimize": ["run_cost_usd"]},
        "assumptions": {"utilization": 0.2},
    }
    run = sweep({"accelerator": "h100-sxm", "gpus": 64, "rails": [4, 8]}, **owned)
    assert words(run).startswith("Keep the 64 GPUs") and best(run)["rails"] == 8
    run = sweep({"accelerator": "h100-sxm", "gpus": 128}, **owned)
    grown = best(run)
    lines = explorer.export(run, grown["design_id"], "bom")["lines"]
    assert (lines[0]["quantity"], lines[0]["to_order"]) == (16, 8)
    assert sum(one["to_order"] * one["unit_usd"] for one in lines) == pytest.approx(
        grown["purchase_usd"], rel=1e-3
    )


def test_a_rental_that_is_cheaper_at_full_use_is_named(sweep):
    cheap = {"accelerator": {"h100-sxm": {"rental_usd_per_gpu_hour": 1}}}
    run = sweep(
        {"accelerator": "h100-sxm", "gpus": 64}, catalog=cheap, objectives={"minimize": ["run_cost_usd"]}
    )
    assert words(run).startswith("Rent rather than buy.") and "owning never wins" in words(run)


def test_one_draw_gives_no_odds(tmp_path):
    space = {"workload": SMALL, "cluster": {"accelerator": "h100-sxm", "gpus": 64}, "limits": BUDGET}
    run = explorer.sweep(space, tmp_path / "run", draws=1, ray=False, report=False)
    assert "odds are not known from 1 draw" in words(run)


def test_a_rival_in_size_keeps_its_size_when_it_is_made_to_win(tmp_path):
    """Resized, it would be the recommended design, and win at any speed above its own."""
    run = explorer.sweep(ROOT / "search_spaces/grow-h100.toml", tmp_path, draws=64, ray=False, report=False)
    rival = explorer.recommend(run)["answers"]["gpus"][0]
    assert rival["flip"]["faster_gpus"] == rival["design"]["gpus"]
    assert "at a size of" not in words(run)
