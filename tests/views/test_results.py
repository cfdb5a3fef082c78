import csv
import io
import json
import shutil
import sys

import pytest

import explorer
from explorer.charts import pictures
from explorer.cli.common import stdout_console
from explorer.cli.main import main
from explorer.report_page import page as report
from explorer.runs.run import UnfinishedRunWarning
from explorer.views import summary


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the command line in this process: its exit code, output and errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["explorer", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return (stopped.value.code, *capsys.readouterr())

    return run


def prose(text):
    return " ".join(text.split())


@pytest.mark.parametrize("name", ["plain_run", "future_run", "quotes_run", "serving_run", "empty_run"])
def test_every_table_fits_80_columns(command, request, name):
    code, out, _ = command("front", request.getfixturevalue(name).path)
    assert code == (3 if name == "empty_run" else 0)
    assert 0 < max(map(len, out.splitlines())) <= 80


def test_eight_objectives_fit_80_columns_and_are_all_shown(command, swept):
    least = ["days_to_train", "capex_usd", "run_cost_usd", "power_kw", "energy_mwh", "racks"]
    run = swept(objectives={"minimize": least, "maximize": ["mfu", "tokens_per_s"]})
    out = command("front", run.path)[1]
    assert max(map(len, out.splitlines())) <= 80
    assert all(word in out.lower() for word in ("energy", "racks", "mfu", "training rate"))
    assert len(explorer.plot(run).spec["vconcat"][1]["hconcat"]) == 2


def test_json_and_csv_hold_the_same_rows(command, plain_run):
    short = json.loads(command("front", plain_run.path, "--json")[1])
    assert short == explorer.short_list(plain_run)
    whole = json.loads(command("front", plain_run.path, "--all", "--format", "json")[1])
    assert {row["design_id"] for row in whole} == set(plain_run.front["design_id"])
    table = csv.DictReader(io.StringIO(command("front", plain_run.path, "--all", "--format", "csv")[1]))
    assert [float(row["capex_usd"]) for row in table] == [row["capex_usd"] for row in whole]


def test_a_name_stays_text_in_csv_and_in_the_terminal(command, quotes_run, hostile):
    (row,) = csv.DictReader(io.StringIO(command("front", quotes_run.path, "--format", "csv")[1]))
    assert row["option"] == "'" + hostile
    assert row["description"].startswith("'=")
    assert hostile in prose(command("front", quotes_run.path)[1])


def test_options_quotes_and_renting_are_told(command, quotes_run):
    text = prose(command("front", quotes_run.path)[1])
    for words in ("[dominated] dearer", "[infeasible] too dear", "[infeasible] unwired", "Quoted $1.50M"):
        assert words in text
    assert "our bill of materials" in text
    assert "owned" in text and "rented" in text and "With work for 30% of the time" in text


def test_growth_shows_the_new_money(command, swept):
    run = swept(cluster={"accelerator": "h100-sxm", "gpus": [16, 32]}, existing={"gpus": 16})
    assert "New money $0" in command("front", run.path)[1]


def test_serving_says_what_latencies_mean_and_that_no_network_is_needed(command, serving_run):
    text = prose(command("front", serving_run.path)[1])
    assert "means at steady load" in text
    assert "needs a scale-out network" in text


def test_both_fronts_are_given_where_they_differ(command, future_run, plain_run):
    text = command("front", future_run.path)[1]
    assert "announced]" in text and "can be bought today" in text
    assert "today" not in command("front", plain_run.path)[1]
    today = json.loads(command("front", future_run.path, "--today", "--all", "--json")[1])
    assert {row["design_id"] for row in today} == set(future_run.front_today["design_id"])


def test_an_empty_answer_exits_3_and_says_why(command, empty_run, plain_run):
    code, out, err = command("front", empty_run.path, "--json")
    assert (code, json.loads(out)) == (3, [])
    assert "capex_usd" in err
    code, out, _ = command("front", plain_run.path, "--where", "gpus > 999")
    assert code == 3 and "gpus > 999" in out


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["front", "--where", "gpsu > 1"], "gpus"),
        (["front", "--json", "--format", "csv"], "--format csv"),
        (["plot", "--out", "front.gif"], ".png"),
        (["plot", "--out", "front.png", "--x", "capex"], "capex_usd"),
        (["plot", "--out", "front.png", "--y", "accelerator"], "not a number"),
        (["plot", "--out", "front.png", "--y", "ttft_ms"], "empty"),
        (["plot", "--out", "front.png", "--color", "topolgy"], "topology"),
        (["report", "--out", "."], "folder"),
    ],
)
def test_bad_input_exits_2(command, plain_run, tmp_path, monkeypatch, arguments, named):
    monkeypatch.chdir(tmp_path)
    code, out, err = command(arguments[0], plain_run.path, *arguments[1:])
    assert (code, out) == (2, "")
    assert named in err
    assert not list(tmp_path.iterdir())


def test_an_unfinished_run_is_shown_as_such(serving_run, tmp_path, capsys):
    folder = shutil.copytree(serving_run.path, tmp_path / "run")
    (folder / "front.parquet").unlink()
    meta = {
        key: value for key, value in serving_run.meta.items() if key not in ("designs", "timing", "parts")
    }
    (folder / "run.json").write_text(json.dumps(meta | {"status": "unfinished"}))
    with pytest.warns(UnfinishedRunWarning):
        run = explorer.open_run(folder)
    summary.print_summary(run, stdout_console())
    assert "unfinished" in capsys.readouterr().out
    assert "unfinished" in str(explorer.plot(run).spec["title"])
    assert "This run is unfinished" in explorer.report(run, tmp_path / "page.html").read_text("utf-8")


def test_a_sweep_ends_with_its_picture_and_report(empty_run):
    picture, page = summary.finish_run(empty_run)
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert "Nothing is feasible. The limit that binds is capex." in page.read_text("utf-8")
    told = summary.summary_json(empty_run)
    assert (told["short_list"], told["violated"], told["files"]["report"]) == ([], "capex_usd", page)


def test_a_failure_to_draw_is_only_a_warning(plain_run, monkeypatch):
    monkeypatch.setattr(pictures, "_RENDER", "raise SystemExit('no fonts')")
    monkeypatch.setattr(report, "write_report", lambda run, out: 1 / 0)
    with pytest.warns(UserWarning, match="the run is saved") as caught:
        assert summary.finish_run(plain_run) == []
    assert "report.html" in str(caught[0].message) and "no fonts" in str(caught[1].message)
