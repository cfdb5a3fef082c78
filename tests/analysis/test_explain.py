import pytest

import explorer
from explorer.analysis.changes import one_knob_changes
from explorer.analysis.choices import choices_of, design_from
from explorer.workloads.kinds import COLUMNS
from explorer.workloads.serving.words import PARTS
from explorer.workloads.training.designs import PARTS as STEP_PARTS
from explorer.workloads.training.words import OVERHEADS
from tests.decisions import HOSTILE, id_of, pick, run_of, sweep
from tests.support import SMALL


def explained(name, **columns):
    return explorer.explain(run_of(name), id_of(name, **columns))


@pytest.mark.parametrize(
    ("name", "columns", "wholes"),
    [
        ("quotes", {"option": HOSTILE}, {"time": "step_time_s", "calendar": "days_to_result"}),
        ("growth", {"option": "quoted"}, {"time": "step_time_s", "calendar": "days_to_result"}),
        ("serving", {}, {"time": "tpot_ms"}),
    ],
)
def test_each_breakdown_sums_to_its_column(name, columns, wholes):
    row, result = pick(name, **columns), explained(name, **columns)
    wholes = wholes | {
        "memory": "memory_gb",
        "capital": "capex_usd",
        "hour": "usd_per_gpu_hour",
        "power": "power_kw",
    }
    sums = {key: sum(part["value"] for part in one["parts"]) for key, one in result["breakdowns"].items()}
    assert sums == pytest.approx({key: row[column] for key, column in wholes.items()})


def test_every_part_of_a_step_or_a_token_can_be_the_bottleneck():
    assert [one.column for one in OVERHEADS.values()] == STEP_PARTS[1:]
    parts = [name for name, column in COLUMNS.items() if column.group == "Token parts"]
    assert [one.column for one in PARTS.values()] == parts[:-1]  # prefill is judged with its pool


def test_a_starved_loader_is_named_with_its_slowest_stage(tmp_path):
    workload = SMALL | {"data": {"decode_ms": 60_000}}
    run = sweep({"workload": workload, "cluster": {"accelerator": "h100-sxm", "gpus": 8}}, tmp_path)
    result = explorer.explain(run, run.front["design_id"][0])
    assert "wait for training data" in result["bottleneck_words"]
    assert "CPU decoding" in result["bottleneck_words"]
    best = [*result["changes"]["free"], *result["changes"]["best"]["days_to_train"]]
    assert any(change["knob"] == "cpu_cores" and change["change"]["days_to_train"] < -0.3 for change in best)


@pytest.mark.parametrize("name", ["training", "quotes", "serving", "plans"])
def test_the_choices_of_a_row_give_its_design_again(name):
    run = run_of(name)
    for row in run.designs.collect().to_dicts():
        assert design_from(run.space, choices_of(run.space, row))["design_id"] == row["design_id"]


def test_a_change_along_an_axis_is_the_runs_own_design():
    run, row = run_of("training"), pick("training", accelerator="h100-sxm", gpus=32, memory_pool="none")
    inside = [change for change in one_knob_changes(run, row) if change["in_space"]]
    assert {change["knob"] for change in inside} == {"accelerator", "gpus", "scale_out", "memory_pool"}
    for change in inside:  # so the host and the storage follow a new accelerator or size
        other = run.row(change["design_id"])
        assert change["change"]["capex_usd"] == pytest.approx(other["capex_usd"] / row["capex_usd"] - 1)


def test_an_unused_pool_is_a_free_saving_and_is_marked_as_unreleased():
    result = explained("training", memory_pool="cxl", memory_pool_gb=512)
    assert ("memory_pool", "none") in [(one["knob"], one["after"]) for one in result["changes"]["free"]]
    assert result["maturity"] == "announced"
    assert any("not shipping: cxl" in caution for caution in result["cautions"])


def test_a_quote_stands_beside_our_price_and_moves_with_a_change():
    row, result = pick("quotes", option=HOSTILE), explained("quotes", option=HOSTILE)
    ours = sum(one["value"] for one in result["breakdowns"]["capital"]["parts"] if "quote" not in one["name"])
    assert result["quote"]["price_usd"] == 1_000_000
    assert result["quote"]["bill_of_materials_usd"] == pytest.approx(ours)
    assert not any("estimated prices" in caution for caution in result["cautions"])
    less_memory = min(
        (one for one in one_knob_changes(run_of("quotes"), row) if one["knob"] == "host_memory_gb"),
        key=lambda one: one["after"],
    )
    assert -0.1 < less_memory["change"]["capex_usd"] < 0


def test_notes_on_renting_networks_idle_gpus_and_growth():
    alone = " ".join(explained("quotes", option="one server")["notes"])
    assert "Rent: with work for 20% of the time" in alone
    assert "No scale-out network is needed" in alone
    assert "scale-out" not in " ".join(explained("quotes", option="in yuan")["notes"])
    assert "No scale-out network is needed" in " ".join(explained("serving", scale_out="roce")["notes"])
    grown = " ".join(explained("growth", option="odd")["notes"])
    assert "8 of the 40 GPUs" in grown
    assert "16 GPUs are owned" in grown
    assert "owned against" not in grown


def test_cautions():
    cautions = " ".join(explained("quotes", option="what if")["cautions"])
    for words in (
        "nobody sells h100-sxm with 200 GB of HBM",
        "extrapolated",
        "% of the capital",
        "tuned",
        "taxes",
    ):
        assert words in cautions


def test_an_infeasible_design_has_its_reason_and_remedies():
    dear, unbuildable = explained("quotes", option="too dear"), explained("quotes", option="unbuildable")
    assert "capex_usd" in dear["reason"]
    assert dear["breakdowns"]
    assert all(change["feasible"] for change in dear["remedies"])
    assert dear["remedies"]
    assert (unbuildable["runs"], unbuildable["breakdowns"]) == (False, {})
    assert "cooling" in unbuildable["reason"]
