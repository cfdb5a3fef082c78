"""What `explain` says of the published runs, and a recommendation that does not rest on beating them."""

import pytest

import explorer
from explorer.catalog.landmarks import Landmark
from explorer.cluster import model_error
from explorer.cluster.coverage import Coverage
from explorer.views.explain import explain_text
from tests.support import LLAMA, SMALL, row_of

PARTS = ["h100-sxm", "h200-sxm"]
RUN = Landmark("dense", "a", "", "", "m", 8e9, 8e9, 4096, 0, ("16-bit", "dense"), 3, 3, (8, 8), (), None)


def swept(tmp_path, workload, **sections):
    return explorer.sweep(
        {"workload": workload} | sections, tmp_path / "run", ray=False, report=False, draws=8
    )


def test_explain_names_the_nearest_runs_and_what_they_lack(tmp_path):
    plan = {"precision": "fp8", "shard_gpus": 8, "zero_stage": 1, "tp": 4, "pp": 4}
    run = swept(tmp_path, LLAMA, cluster={"accelerator": "h100-sxm", "gpus": 256}, plan=plan)
    told = explorer.explain(run, run.front["design_id"][0])
    thin, nearest = told["evidence"]["thin"], told["evidence"]["nearest"]
    assert told["evidence"]["level"] == "extrapolated" and "No published run has hybrid sharding." in thin
    assert (nearest[0]["model"], nearest[0]["accelerator"]) == ("llama3-70b", "h100-sxm")
    assert "hybrid sharding" in nearest[0]["ours"] and len({one["source"] for one in nearest}) == 3
    assert nearest[0]["cite"] in explain_text(told)


@pytest.mark.parametrize(
    ("shares", "margin", "winner"),
    [
        ((1, 0.7), "2%", "h100-sxm"),
        ((1, 0.99), "2%", "h200-sxm"),  # it wins without its lead
        ((None, 0.7), "2%", "h200-sxm"),  # the rival may be flattered as much
        ((1, 0.7), 0, "h200-sxm"),
    ],
)
def test_a_lead_over_all_published_runs_does_not_win_alone(tmp_path, monkeypatch, shares, margin, winner):
    """`shares` are the records, over the predicted speeds."""
    speeds = [
        row_of(SMALL, {"precision": "bf16"}, accelerator=one, gpus=64)["tokens_per_s"] / 64 for one in PARTS
    ]
    records = [
        RUN._replace(accelerator=part, front=((0, share * speed),))
        for part, share, speed in zip(PARTS, shares, speeds, strict=True)
        if share
    ]
    monkeypatch.setattr(model_error, "shipped_coverage", lambda: Coverage(records))
    run = swept(
        tmp_path,
        SMALL,
        cluster={"accelerator": PARTS, "gpus": 64},
        plan={"precision": "bf16"},
        objectives={"minimize": ["days_to_train"], "margin": margin},
    )
    found, held = explorer.recommend(run), winner == "h100-sxm"
    assert (found["design"]["accelerator"], found["rivals"][0]["lost_to_record"]) == (winner, held)
    assert ("without that lead it loses" in str(found["words"])) == held
    assert ("do not count on that lead" in str(found["words"])) == (not held and shares[1] < 0.8)
