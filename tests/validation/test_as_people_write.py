"""Tables under other headings and in other units are read right, or refused with the cause."""

import pytest

import explorer
from explorer.errors import InputError

STEP = "predicted_step_time_s"
JOB = {"model": "llama3-70b", "accelerator": "h100", "gpus": 64, "seq_len": 8192, "global_batch": 128}
CHAT = {"model": "llama3-8b", "accelerator": "h100", "gpus": 1, "concurrency": 8}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("tp", "pp"),
    [("tensor_parallel_size", "pipeline_parallel_size"), ("--tensor-model-parallel-size", "PP size")],
)
def test_columns_are_read_under_their_usual_names(table, tp, pp):
    usual, ours = (
        explorer.validate(table({a: 8, b: 8}, base=JOB)).rows[0] for a, b in ((tp, pp), ("tp", "pp"))
    )
    assert usual[STEP] == ours[STEP] > explorer.validate(table({}, base=JOB)).rows[0][STEP]
    assert usual[tp] == "8"


def test_a_serving_table_may_have_a_benchmarks_headings(table):
    theirs = {"ISL": 1024, "OSL": 128, "mean_tpot_ms": 9, "output_throughput": "800 tok/s"}
    ours = {"input_tokens": "1k", "output_tokens": 128, "tpot_ms": "0.009 s", "output_tokens_per_s": 800}
    first, second = (explorer.validate(table(one, base=CHAT)).points for one in (theirs, ours))
    assert first == [pytest.approx(one) for one in second] and len(first) == 2


def test_any_other_column_is_named(table):
    with pytest.warns(
        UserWarning, match="the columns 'tensor_parallel_size' and 'offloading_strategy' are not read"
    ):
        (row,) = explorer.validate(
            table({"tensor_parallel_size": 1, "offloading_strategy": "x", "empty": ""})
        ).rows
    assert row[STEP] == explorer.validate(table({})).rows[0][STEP]


@pytest.mark.parametrize("cell", ["17.9 s", "17.9s", "17,9 sec", "17900 ms", "1.79e4 ms"])
def test_a_cell_may_have_its_unit(table, cell):
    points = explorer.validate(
        table({"step_time_s": cell, "peak_memory_gb": "64 GiB", "seq_len": "8k"})
    ).points
    assert [one["measured"] for one in points] == pytest.approx([17.9, 68.719476736])
    assert points[0]["predicted"] == explorer.validate(table({})).rows[0][STEP]


def test_a_unit_of_another_kind_is_left_out(table):
    with pytest.warns(UserWarning, match="step_time_s is '17.9 GB', but 'GB' cannot be converted to s"):
        assert not explorer.validate(table({"step_time_s": "17.9 GB"})).points
    assert "write the number" in explorer.validate(table({"global_batch": "2k"})).rows[0]["problem"]


@pytest.mark.parametrize(
    ("times", "words"),
    [
        ((17_900, 18_100), "look like milliseconds"),
        ((0.3, 17), "look like minutes"),
        ((1500, 1600), "check their unit"),
    ],
)
def test_times_in_another_unit_are_not_fitted(table, tmp_path, times, words):
    path = table(*({"step_time_s": time} for time in times))
    with pytest.raises(InputError, match=words):
        explorer.calibrate(path, tmp_path / "fit.toml")
    assert not (tmp_path / "fit.toml").exists()
    with pytest.warns(UserWarning, match=words):
        explorer.validate(path)


def test_one_such_time_among_good_ones_is_named(table):
    with pytest.warns(UserWarning, match="line 4: step_time_s is about .* in 1 of 3 rows"):
        assert explorer.calibrate(table(*({"step_time_s": time} for time in (17, 18, 17_900)))).toml


@pytest.mark.parametrize("cells", [{"vp": "None"}, {"data_parallel_size": -1}, {"expert_parallel": "true"}])
def test_a_frameworks_own_codes_cost_no_row(table, cells):
    with pytest.warns(UserWarning, match="is not read"):
        assert explorer.validate(table(cells, base=JOB)).summary["predicted"] == 1


def test_a_collectives_size_counts_as_in_nccl_tests(table):
    timing = {"collective": "all_reduce", "accelerator": "h100", "gpus": 8}
    short, full = explorer.validate(table({"bytes": "1G"}, {"bytes": 2**30}, base=timing)).rows
    assert short["predicted_time_us"] == full["predicted_time_us"]
