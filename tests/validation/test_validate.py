"""`explorer validate` keeps the contract of measurement tables."""

import csv
import json

import pytest
from typer.testing import CliRunner

import explorer
from explorer.cli.main import app
from explorer.errors import InputError
from tests.support import LLAMA, row_of

STEP, MEMORY = "predicted_step_time_s", "predicted_memory_gb"
ADDED = [STEP, f"{STEP}_p10", f"{STEP}_p90", MEMORY, "predicted_fits", "predicted_p_fits"]
ADDED += ["predicted_reserved_gb", "predicted_reserved_gb_p10", "predicted_reserved_gb_p90", "problem"]
DEGREES = ("micro_batch", "tp", "pp", "vpp", "cp", "ep", "zero_stage", "recompute")
TIMING = {"collective": "all_reduce", "accelerator": "h100-sxm", "gpus": 16, "bytes": 2**30}


@pytest.fixture
def predict(table):
    return lambda *changes, **options: explorer.validate(table(*changes, **options)).rows


def added(row):
    return [row[name] for name in ADDED]


def test_a_prediction_is_that_of_evaluate(predict):
    (row,) = predict({})
    plan = {knob: int(row[knob]) if row[knob].isdigit() else row[knob] for knob in DEGREES}
    scored = row_of(LLAMA | {"global_batch": 128}, plan, gpus=64, draws=256)
    assert row[STEP] == pytest.approx(scored["step_time_s"] - scored["time_data_s"], rel=1e-9)
    assert row[MEMORY] == pytest.approx(scored["memory_gb"])
    for end in ("p10", "p90"):
        assert row[f"{STEP}_{end}"] == pytest.approx(scored[f"step_time_s_{end}"], rel=1e-3)


def test_notes_measurements_and_neighbours_never_move_a_prediction(predict):
    notes = {"id": "x", "source": "y", "source_key": "z", "note": "fp8", "assumed": "tp", "oom": "true"}
    (bare,) = predict({})
    other = {"accelerator": "gb200", "model": "deepseek-v3", "ep": 8, "vpp": 1}
    rows = predict(other, notes | {"step_time_s": 1, "peak_memory_gb": 2})
    assert added(rows[1])[:4] == pytest.approx(added(bare)[:4], rel=1e-12)


def test_a_bad_measurement_is_left_out_and_its_row_predicted(table):
    with pytest.warns(UserWarning, match="line 3: step_time_s is 'OOM'"):
        result = explorer.validate(table({"step_time_s": 15}, {"step_time_s": "OOM"}))
    assert result.rows[1][STEP] == result.rows[0][STEP]
    errors = result.summary["errors"]["step_time_s"]
    assert errors["rows"] == 1 and errors["bias"] == pytest.approx(result.rows[0][STEP] / 15 - 1)


def test_a_blank_plan_is_the_solvers(predict):
    (row,) = predict(dict.fromkeys(DEGREES, ""))
    best = row_of(LLAMA | {"global_batch": 128}, {"offload": "none"}, gpus=64)
    assert row[STEP] == pytest.approx(best["step_time_s"], rel=0.005)


def test_a_blank_cell_is_solved_with_the_rest_held(predict):
    tight = {"tp": 4, "pp": 2, "vpp": 1, "dp": 8, "software": "pytorch-2025"}  # which runs all three
    blank, *given = predict(*(tight | {"recompute": name} for name in ("", "none", "selective", "full")))
    assert not given[0]["predicted_fits"] and blank["predicted_fits"]
    assert blank[STEP] == min(row[STEP] for row in given if row["predicted_fits"])
    implied, whole = predict({"tp": "", "dp": 2}, {})
    assert implied[STEP] == whole[STEP]


def test_a_blank_hardware_cell_takes_the_reference_design(predict):
    given = {"scale_up_domain": 8, "scale_out": "infiniband", "nic_gbps": 400, "rails": 8}
    blank, same, slower = predict(dict.fromkeys(given, ""), given, given | {"rails": 1})
    assert blank[STEP] == same[STEP] < slower[STEP]


def test_gpus_are_not_rounded_and_nothing_need_be_buildable(predict):
    small = {"model": "llama3-8b", "tp": 1, "pp": 1, "vpp": 1, "global_batch": 120}
    three, six = predict(small | {"gpus": 3}, small | {"gpus": 6})
    assert three[STEP] / six[STEP] == pytest.approx(2, rel=0.03)
    rows = predict({"tp": 1, "pp": 1, "vpp": 1}, {"rails": 32, "nic_gbps": 100}, {"scale_up_domain": 4096})
    assert [row["problem"] for row in rows] == [None] * 3
    assert rows[0][MEMORY] > 400 and not rows[0]["predicted_fits"]


def test_part_of_a_rack_is_no_hypothetical_machine(predict):
    part, whole = predict(*({"accelerator": "gb200", "scale_up_domain": size} for size in (64, 72)))
    assert added(part)[:4] == pytest.approx(added(whole)[:4], rel=1e-3)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"accelerator": "h100-sxn"}, "did you mean 'h100-sxm'"),
        ({"model": "llama3-71b"}, "--models"),
        ({"software": "jax"}, "unknown software"),
        ({"gpus": ""}, "gpus is '', but is needed"),
        ({"gpus": 16}, "more than gpus"),
        ({"dp": 4}, "more than gpus"),
        ({"seq_len": -1}, "seq_len is '-1'"),
        ({"tp": 2.5}, "tp is '2.5'"),
        ({"tp": 3, "pp": ""}, "tp does not divide the heads"),
        ({"micro_batch": 128}, "more than global_batch"),
        ({"ep": 8}, "more than the experts"),
        ({"scale_out": "none"}, "do not fit one scale-up domain"),
        ({"accelerator": "a100-sxm-80gb", "precision": "fp8"}, "no such units"),
    ],
)
def test_a_bad_row_gets_a_problem_and_stops_no_other(predict, change, words):
    first, bad, last = predict({}, change, {})
    assert words in bad["problem"] and added(bad)[:-1] == [None] * (len(ADDED) - 1)
    assert added(first) == added(last) and first[STEP] > 0


def test_out_keeps_the_rows_and_holds_no_formula(table, tmp_path):
    source = table({"id": "b", "Remark": "=1+1"}, {"id": "a", "gpus": "@x", "Remark": "two\nlines"})
    explorer.validate(source, out=tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == source.read_text().splitlines()[0].split(",") + ADDED
    assert [(row["id"], row["Remark"]) for row in rows] == [("b", "'=1+1"), ("a", "two\nlines")]
    assert (rows[1]["gpus"], rows[1][STEP], rows[0]["predicted_fits"]) == ("'@x", "", "true")
    again = explorer.validate(tmp_path / "out.csv").rows
    assert list(again[0]) == list(rows[0]) and again[0][STEP] == float(rows[0][STEP])
    with pytest.raises(InputError, match="is also an input"):
        explorer.validate(source, out=source)


def test_a_model_may_come_from_a_table_or_a_config(table, tmp_path):
    shape = {"layers": 80, "hidden": 8192, "ffn_hidden": 28672, "heads": 64, "kv_heads": 8, "head_dim": 128}
    models = table({"model": "Ours"}, base=shape | {"vocab": 128256}, name="models.csv")
    config = {"model_type": "llama", "num_hidden_layers": 80, "hidden_size": 8192, "intermediate_size": 28672}
    config |= {"num_attention_heads": 64, "num_key_value_heads": 8, "vocab_size": 128256}
    (tmp_path / "config.json").write_text(json.dumps(config))
    rows = explorer.validate(table({}, {"model": "ours"}, {"model": "config.json"}), models=models).rows
    assert rows[0][STEP] == rows[1][STEP] == rows[2][STEP]


@pytest.mark.parametrize(("written", "meant"), [("precison", "precision"), ("step_time_ms", "step_time_s")])
def test_a_near_miss_of_a_column_gets_a_warning(predict, written, meant):
    with pytest.warns(UserWarning, match=f"'{written}' is not read; did you mean {meant}"):
        predict({written: "1"})


def test_a_table_of_no_kind_or_without_a_needed_column_is_refused(predict):
    with pytest.raises(InputError, match="do not tell what was measured"):
        predict({}, base={"model": "llama3-8b", "gpus": 8})
    with pytest.raises(InputError, match="needs the column bytes; rename 'byte'"):
        predict({}, base={"collective": "all_reduce", "accelerator": "h100", "gpus": 8, "byte": 1})


def test_collectives_are_told_apart_and_predicted(predict):
    send = {"collective": "SendRecv", "gpus": 2}
    changes = ({}, {"gpus": 8}, send | {"scale_out": "none"}, send, {"collective": "gossip"})
    *rows, bad = predict(*changes, base=TIMING)
    across, inside, near, far = (row["predicted_time_us"] for row in rows)
    assert across >= inside > 2**30 / 450e3
    assert near < 2**30 / 300e3 and far > 2**30 / 50e3
    assert "choose from all_reduce" in bad["problem"]


def test_the_command_prints_breakdowns_json_and_a_picture(table, tmp_path):
    path = str(table({"step_time_s": 15, "source": "ours"}, {"step_time_s": 7, "accelerator": "b200"}))
    text = CliRunner().invoke(app, ["validate", path, "--plot", str(tmp_path / "errors.svg")]).stdout
    assert "2 of 2 rows predicted" in text and "by accelerator" in text
    assert "predicted step_time_s" in (tmp_path / "errors.svg").read_text()
    summary = json.loads(CliRunner().invoke(app, ["validate", path, "--json"]).stdout)
    assert {"source", "accelerator", "family", "scale"} <= set(summary["errors"]["step_time_s"]["by"])
    failed = CliRunner().invoke(app, ["validate", str(table({"gpus": 0}))])
    assert isinstance(failed.exception, InputError)


def test_the_headline_figures_are_cited_and_met():
    summary = explorer.validate().summary
    assert len(summary["figures"]) == summary["rows"] >= 36
    assert all(figure["citation"] for figure in summary["figures"])
    steps = summary["errors"]["step_time_s"]["by"]["family"]
    assert steps["dense"]["median_error"] < 0.04 and steps["dense"]["p90_error"] < 0.12
    assert steps["moe"]["median_error"] < 0.1
    assert summary["errors"]["time_us"]["median_error"] < 0.1
    assert max(abs(figure["error"]) for figure in summary["figures"]) < 0.45
