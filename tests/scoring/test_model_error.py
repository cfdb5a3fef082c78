"""`evidence`, and the intervals that follow from it."""

import numpy as np
import pytest

from explorer.catalog.landmarks import Landmark, read_landmarks
from explorer.catalog.load import load_catalog
from explorer.cluster.claims import Subject
from explorer.cluster.coverage import Coverage
from explorer.cluster.model_error import P90, error_factor, variance_shares
from explorer.scoring.score import Scorer
from tests.support import DEEPSEEK, LLAMA, SMALL, row_of, space_of

OWN_PART = {"catalog": {"accelerator": {"our-chip": {"like": "h100-sxm", "bf16_tflop_s": 1200}}}}
LARGE_BATCH = LLAMA | {"global_batch": 16_384}


def spread(workload=LLAMA, sections=None, **cluster):
    row = row_of(workload, sections=sections, draws=512, **cluster)
    lead = max(row["lead_over_published"] or 0, 0)  # which is doubted one way only
    assert 0.96 < row["step_time_s_p50"] / row["step_time_s"] < 1.04 + lead / 3
    return row["evidence"], row["step_time_s_p90"] / row["step_time_s_p10"]


def gap(workload, plan=None, **cluster):
    scorer = Scorer(space_of(workload, plan, **cluster))
    shares = variance_shares(scorer.stored([row_of(workload, plan, **cluster)]).gap)
    return {name: float(np.max(share)) for name, share in shares.items()}


def test_intervals_widen_as_the_evidence_thins():
    found = [spread(), spread(accelerator="b200"), spread(accelerator="mi325x")]
    found.append(spread(sections=OWN_PART, accelerator="our-chip"))
    levels, widths = zip(*found, strict=True)
    assert levels == ("measured", "extrapolated", "extrapolated", "datasheet")
    assert 1.1 < widths[0] < 1.3
    assert list(widths) == sorted(widths)
    assert widths[3] > 1.1 * widths[2]
    width = load_catalog().entry("error", "dense")["extrapolated"]
    added = gap(LLAMA, accelerator="mi325x")["extrapolated"] * width**2
    variances = (np.log(widths) / (2 * P90)) ** 2
    assert variances[2] - variances[0] >= 0.9 * added > 0


def test_intervals_widen_beyond_the_measured_sizes():
    levels, widths = zip(*(spread(LARGE_BATCH, gpus=gpus) for gpus in (2048, 16_384, 65_536)), strict=True)
    assert levels == ("measured", "extrapolated", "extrapolated")
    assert widths[0] * 1.03 < widths[1] < widths[2] / 1.03


def test_a_mixture_of_experts_is_less_certain_than_a_dense_model():
    assert spread(DEEPSEEK, gpus=512)[1] > 1.2 * spread(gpus=512)[1]


def test_few_measurements_cover_tcp_offload_or_experts_on_few_ranks():
    qwen = DEEPSEEK | {"model": "qwen3-30b-a3b"}
    assert [row_of(qwen, {"ep": ep})["evidence"] for ep in (8, 2)] == ["measured", "extrapolated"]
    assert row_of(scale_out="tcp")["evidence"] == "extrapolated"
    assert row_of(plan={"offload": "optimizer"})["evidence"] == "extrapolated"


def test_a_fabric_counts_only_where_the_job_waits_for_it():
    lean, moe = {"routing": "ecmp", "oversubscription": 4}, DEEPSEEK | {"model": "qwen3-235b-a22b"}
    assert row_of(SMALL, gpus=8, **lean)["evidence"] == row_of(SMALL, gpus=8)["evidence"] == "measured"
    plain, thin = (gap(moe, {"ep": 32}, gpus=512, **knobs) for knobs in ({}, lean))
    dense = gap(LARGE_BATCH, gpus=512, **lean)
    assert plain["routing"] == 0 < dense["routing"] < thin["routing"]


def test_a_long_context_counts_by_the_share_of_attention():
    far = [gap(SMALL | {"seq_len": tokens})["context"] for tokens in (4096, 65_536, 524_288)]
    assert far[0] == 0 and far[2] > 2 * far[1] > 0
    assert gap(LLAMA | {"seq_len": 65_536}, gpus=512)["context"] < far[1]


def test_designs_that_share_a_mechanism_err_together():
    scorer = Scorer(space_of())
    rows = [row_of(plan={"offload": "optimizer"}, accelerator=one) for one in ("h100-sxm", "b200")]
    solved, figures = scorer.stored([*rows, row_of(accelerator="b200")]), scorer.drawn(512, 0)
    together, apart = np.corrcoef(np.log(error_factor(figures, solved.gap)))[0, 1:]
    assert together > apart + 0.2


def test_a_lead_over_the_published_runs_is_doubted_one_way():
    scorer = Scorer(space_of())
    plain = scorer.stored([row_of()]).gap._replace(lead=np.zeros((1, 1)))
    without, ahead = (
        error_factor(scorer.drawn(512, 0), one) for one in (plain, plain._replace(lead=np.full((1, 1), 0.4)))
    )
    assert np.quantile(ahead / without, [0.4, 0.9]) == pytest.approx([1, 1.4], rel=0.01)


def test_the_lead_is_over_the_fastest_run_of_that_job():
    row = row_of(plan={"precision": "fp8"})
    records = [
        one.front[-1][1]
        for one in read_landmarks()
        if (one.model, one.accelerator, one.input_tokens) == ("llama3-70b", "h100-sxm", 8192)
        and {"8-bit", "dense"} <= {*one.uses}
    ]
    assert 1 + row["lead_over_published"] == pytest.approx(
        row["tokens_per_s"] / row["gpus_used"] / max(records)
    )
    assert row_of(LLAMA | {"seq_len": 65_536})["lead_over_published"] is None
    limits = {"limits": {"lead_over_published": {"max": 0.5}}}
    assert (
        row_of(sections=limits)["feasible"] and row_of(LLAMA | {"seq_len": 65_536}, None, limits)["feasible"]
    )


RUN = Landmark(
    "serving", "a", "", "x", "m", 1e9, 1e9, 1000, 1000, ("pools",), 3, 3, (8, 8), ((10, 100),), None
)


def test_a_serving_record_is_that_at_as_many_requests_for_each_gpu():
    slower = RUN._replace(source="b", front=((15, 90), (40, 400)))
    job, loads = Subject(1e9, 1e9, 1024, 1024), np.array([0.1, 1, 4, 16, 500])
    found = Coverage([RUN, slower]).record(job, "x", frozenset(), loads)
    assert found == pytest.approx([100, 100, 200, 400, 400])
    for other in (
        RUN._replace(current_runs=0),
        RUN._replace(runs=2),
        RUN._replace(uses=("prefix",)),
        RUN._replace(output_tokens=64),
    ):
        assert np.isnan(Coverage([other]).record(job, "x", frozenset(), loads)).all()


def test_it_takes_two_sources_to_cover_a_mechanism():
    found = [[], [RUN._replace(accelerator="y")], [RUN, RUN], [RUN, RUN._replace(source="b")]]
    assert [Coverage(runs).distance("serving", "pools", "x") for runs in found] == [1, 0.5, 0.25, 0]
    assert Coverage(found[-1]).distance("dense", "pools", "x") == 1


def test_a_user_can_vouch_for_a_part_of_their_own():
    runs = {"training_runs": 9, "dense_gpus": 512, "moe_gpus": 0, "serving_gpus": 0, "serving_moe_gpus": 0}
    own = {"catalog": OWN_PART["catalog"] | {"evidence": {"our-chip": runs}}}
    assert row_of(sections=own, accelerator="our-chip")["evidence"] == "measured"
    assert (
        row_of(sections=own, plan={"offload": "optimizer"}, accelerator="our-chip")["evidence"] != "measured"
    )
    shipped = {"catalog": {"evidence": {"mi325x": {"dense_gpus": 4096}}}}
    found = [row_of(sections=one, accelerator="mi325x")["evidence"] for one in (None, shipped)]
    assert found == ["extrapolated", "measured"]
