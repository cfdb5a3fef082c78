"""`evidence`, and the intervals that follow from it."""

import pytest

from explorer.catalog.load import load_catalog
from tests.support import DEEPSEEK, LLAMA, row_of, shared_table

OWN_PART = {"catalog": {"accelerator": {"our-chip": {"like": "h100-sxm", "bf16_tflop_s": 1200}}}}
LARGE_BATCH = LLAMA | {"global_batch": 8192}


def spread(workload=LLAMA, sections=None, **cluster):
    row = row_of(workload, sections=sections, draws=512, **cluster)
    assert row["step_time_s_p50"] == pytest.approx(row["step_time_s"], rel=0.04)
    return row["evidence"], row["step_time_s_p90"] / row["step_time_s_p10"]


def test_intervals_widen_as_the_evidence_thins():
    found = [spread(), spread(accelerator="b200"), spread(accelerator="mi325x")]
    found.append(spread(sections=OWN_PART, accelerator="our-chip"))
    levels, widths = zip(*found, strict=True)
    assert levels == ("measured", "extrapolated", "extrapolated", "datasheet")
    assert 1.1 < widths[0] < 1.3
    assert list(widths) == sorted(widths)
    assert widths[2] > 1.08 * widths[0] and widths[3] > 1.1 * widths[2]


def test_intervals_widen_beyond_the_measured_sizes():
    levels, widths = zip(*(spread(LARGE_BATCH, gpus=gpus) for gpus in (2048, 8192, 65_536)), strict=True)
    assert levels == ("measured", "extrapolated", "extrapolated")
    assert widths[0] * 1.03 < widths[1] < widths[2] / 1.03


def test_a_mixture_of_experts_is_less_certain_than_a_dense_model():
    assert spread(DEEPSEEK, gpus=512)[1] > 1.2 * spread(gpus=512)[1]


def test_no_measurement_covers_tcp_offload_or_experts_on_few_ranks():
    qwen = DEEPSEEK | {"model": "qwen3-30b-a3b"}
    assert [row_of(qwen, {"ep": ep})["evidence"] for ep in (8, 2)] == ["measured", "extrapolated"]
    assert row_of(scale_out="tcp")["evidence"] == "extrapolated"
    assert row_of(plan={"offload": "optimizer"})["evidence"] == "extrapolated"


def test_the_evidence_table_counts_the_published_runs():
    runs = [run for run in shared_table("training-runs.csv") if run["step_time_s"]]
    sparse = {model["model"] for model in shared_table("models.csv") if model["experts"]}
    entries = load_catalog().entries("evidence")
    assert {run["accelerator"] for run in runs} <= set(entries)
    for name, entry in entries.items():
        own = [run for run in runs if run["accelerator"] == name]
        assert entry["training_runs"] == len(own)
        for key, is_sparse in (("dense_gpus", False), ("moe_gpus", True)):
            sizes = [int(run["gpus"]) for run in own if (run["model"] in sparse) == is_sparse]
            assert entry[key] == sorted([*sizes, 0, 0, 0, 0, 0])[-5]
