"""`validate` says whether a cluster is as fast as it should be."""

import pytest

import explorer
from explorer.views.accuracy import validation_text
from tests.support import SHARED_DATA, shared_table

STEP = ("model,accelerator,gpus,seq_len,global_batch,tp,pp,cp,step_time_s", "llama3-8b,h100,8,4096,64,1,1,1")
RATE = ("model,accelerator,gpus,input_tokens,output_tokens,output_tokens_per_s", "llama3-8b,h100,1,999.5,200")
SWEEP = ("collective,accelerator,gpus,bytes,time_us", "all_reduce,h100,8,1073741824")


def summary_at(folder, table, *speeds):
    """Of runs at these shares of the predicted speed."""
    (header, row), path = table, folder / "runs.csv"
    column = header.rpartition(",")[2]
    path.write_text(f"{header}\n{row},\n")
    predicted = explorer.validate(path).rows[0][f"predicted_{column}"]
    measured = (predicted * speed if column.endswith("_per_s") else predicted / speed for speed in speeds)
    path.write_text(
        f"{header},source\n" + "".join(f"{row},{one},node{at}\n" for at, one in enumerate(measured))
    )
    return explorer.validate(path).summary


@pytest.mark.parametrize("table", [STEP, RATE, SWEEP], ids=["training", "serving", "collectives"])
@pytest.mark.parametrize(("speed", "answer"), [(0.5, "no"), (0.97, "yes"), (2, "unclear")])
def test_the_answer_follows_the_measured_speed(tmp_path, table, speed, answer):
    summary = summary_at(tmp_path, table, speed)
    assert (summary["pace"]["answer"], summary["pace"]["speed"]) == (answer, pytest.approx(speed))
    assert f"as fast as it should be? {answer.capitalize()}" in validation_text(summary)


def test_repeats_show_a_slow_server_inside_the_range(tmp_path):
    pace = summary_at(tmp_path, SWEEP, 1.0, 1.02, 0.85, 0.99)["pace"]
    assert (pace["answer"], pace["slow"], pace["tests"][0]["source"]) == ("partly", 1, "node2")


def test_the_answer_names_the_blanks_that_it_rests_on(tmp_path):
    assert "does not give precision, micro_batch" in validation_text(summary_at(tmp_path, STEP, 1))


def test_few_published_collectives_are_called_slow():
    shared_table("collectives.csv")
    pace = explorer.validate(SHARED_DATA / "collectives.csv").summary["pace"]
    assert pace["slow"] + pace["fast"] <= 0.15 * len(pace["tests"])


def test_an_answer_across_servers_names_the_fabric_that_it_assumed(tmp_path):
    across = (SWEEP[0], SWEEP[1].replace(",8,", ",16,"))
    assert "does not give scale_out and nic_gbps" in validation_text(summary_at(tmp_path, across, 0.5))
    assert "does not give" not in validation_text(summary_at(tmp_path, SWEEP, 0.5))
