"""Tables of open-loop benchmarks."""

import numpy as np
import pytest

import explorer
from explorer.errors import InputError
from tests.support import SHARED_DATA, shared_table
from tests.traffic.support import row_under

HEADING = "model,accelerator,gpus,tp,pp,precision,input_tokens,output_tokens,mode,requests_per_s,"
HEADING += "ttft_limit_ms,tpot_limit_ms,tpot_ms,tpot_p99_ms,output_tokens_per_s\n"
RUN = "llama3-70b,h100-sxm,8,4,1,fp8,2048,256,"


def table(tmp_path, *ends):
    (path := tmp_path / "runs.csv").write_text(HEADING + "".join(RUN + end + "\n" for end in ends))
    return path


def test_an_open_loop_is_predicted_as_a_design_under_traffic_is(tmp_path):
    result = explorer.validate(table(tmp_path, "open-loop,5,,,20,30,1280", "offline,,,,,,3000"))
    found, offline = result.rows
    row = row_under({"requests_per_s": 5}, plan={"tp": 4, "pp": 1, "disaggregated": False}, gpus=8)
    for name in ("ttft_p99_ms", "tpot_p99_ms", "load"):
        assert found[f"predicted_{name}"] == pytest.approx(row[name], rel=0.08)  # all its replicas are up
    assert offline["predicted_tpot_p99_ms"] is None
    # Its output is its own rate, which proves nothing.
    assert {name: one["rows"] for name, one in result.summary["errors"].items()} == {
        "output_tokens_per_s": 1,
        "tpot_ms": 1,
        "tpot_p99_ms": 1,
    }


def test_with_limits_and_no_rate_the_highest_rate_within_them_is_found(tmp_path):
    loose, tight, neither = explorer.validate(
        table(tmp_path, "open-loop,,2000,80,,,", "open-loop,,2000,30,,,", "open-loop,,,,,,")
    ).rows
    assert tight["predicted_output_tokens_per_s"] < loose["predicted_output_tokens_per_s"]
    assert 28 < tight["predicted_tpot_p99_ms"] <= 30
    assert "requests_per_s" in neither["problem"]


def test_open_loops_are_left_out_of_a_fit(tmp_path):
    with pytest.raises(InputError, match=r"nothing to fit.*left out of a fit"):
        explorer.calibrate(table(tmp_path, "open-loop,5,,,20,30,1280"))


def test_the_published_tails_of_runs_in_a_steady_state(tmp_path):
    rows = [
        row
        for row in shared_table("more/serving-runs.csv")
        if row["tpot_p99_ms"] and row["mode"] == "open-loop"
    ]
    rows = [row for row in rows if "overloaded" not in row["note"]]
    names = [name for name in rows[0] if name not in ("assumed", "source", "note")]
    (path := tmp_path / "runs.csv").write_text(
        "\n".join(",".join(one) for one in (names, *([row[name] for name in names] for row in rows)))
    )
    found = explorer.validate(path, models=SHARED_DATA / "more" / "models.csv").rows
    errors = [abs(one["predicted_tpot_p99_ms"] / float(one["tpot_p99_ms"]) - 1) for one in found]
    assert len(errors) == 19 and np.median(errors) <= 0.3
