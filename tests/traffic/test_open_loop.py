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


def predicted(folder, rows):
    names = [name for name in rows[0] if name not in ("assumed", "source", "note")]
    (path := folder / "runs.csv").write_text(
        "\n".join(",".join(one) for one in (names, *([row[name] for name in names] for row in rows)))
    )
    return explorer.validate(path, models=SHARED_DATA / "more" / "models.csv").rows


def test_the_published_tails(tmp_path):
    rows = [
        row
        for row in shared_table("more/serving-runs.csv")
        if row["tpot_p99_ms"] and row["mode"] == "open-loop"
    ]
    found = predicted(tmp_path, rows)
    errors = [abs(one["predicted_tpot_p99_ms"] / float(one["tpot_p99_ms"]) - 1) for one in found]
    assert len(errors) == 25 and np.median(errors) <= 0.3


def server_over_offline(folder):
    """For each model, the predicted ratio on each system that MLPerf has in both scenarios."""
    rows = [row for row in shared_table("more/serving-runs.csv") if row["source_key"].startswith("mlperf")]
    rows = [row | {"requests_per_s": ""} for row in rows if row["ttft_limit_ms"] in ("", "2000.0", "2000")]
    rates, ratios = {}, {}
    for row in predicted(folder, rows):
        system = row["model"], row["source_key"], row["accelerator"]
        rates.setdefault(system, {})[row["mode"]] = row["predicted_output_tokens_per_s"]
    for (model, *_), found in rates.items():
        ratios.setdefault(model, []).append(found["open-loop"] / found["offline"])
    return ratios


def test_mlperfs_limits_cost_a_reasoning_model_more_than_llama_2(tmp_path):
    ratios = server_over_offline(tmp_path)
    assert max(ratios["deepseek-v3"]) < min(ratios["llama2-70b"]) <= max(ratios["llama2-70b"]) < 1


def test_a_row_holds_prompts_back_only_if_it_says_so(tmp_path):
    heading = "model,accelerator,gpus,tp,attention_dp,ep,pp,precision,input_tokens,output_tokens,mode,"
    run = "deepseek-v3,b200,8,1,8,8,1,fp4,800,3750,open-loop,10,"
    (path := tmp_path / "runs.csv").write_text(f"{heading}requests_per_s,prefill_interval\n{run}\n{run}16\n")
    prompt, held = explorer.validate(path).rows
    assert held["predicted_tpot_p99_ms"] < prompt["predicted_tpot_p99_ms"]
    assert held["predicted_ttft_p99_ms"] > prompt["predicted_ttft_p99_ms"]
