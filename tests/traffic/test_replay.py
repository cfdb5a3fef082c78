"""The replay against queueing theory and the step model; and then the closed form against the replay."""

import numpy as np
import pytest

import explorer
from explorer.analysis.replay import deployed
from explorer.model.serving.step import Batch, Span, step
from explorer.model.traffic.replay import Jobs, Scheduler, replay_pool, through_links
from explorer.model.traffic.step_table import StepTable
from explorer.scoring.score import Scorer
from scripts.check_tails import COLUMNS, grid, ratios, replayed, trace_grid
from tests.traffic.support import CHAT, document, shared_trace


@pytest.fixture(scope="module", params=["llama3-70b", "deepseek-v3"])
def replica(request):
    plan = {"tp": 4} if request.param == "llama3-70b" else {"tp": 1, "attention_dp": 8, "ep": 8}
    plan |= {"pp": 1, "disaggregated": False}
    space = explorer.load_space(
        document(
            {"requests_per_s": 1}, CHAT | {"model": request.param}, plan=plan, accelerator="b200", gpus=8
        )
    )
    own, one = deployed(Scorer(space), space.workload, explorer.evaluate(space, draws=1))
    return own.stack, one.pools.decode, StepTable(own.stack, one.pools.decode, 1024, 40_000)


def jobs_of(ready_s, prompts, steps, room=0.0):
    return Jobs(*np.broadcast_arrays(np.array(ready_s, float), 0.0, prompts, steps, room))


def test_the_table_of_steps_is_the_step_model(replica):
    stack, plan, table = replica
    for running, context in ((0, 0), (1, 100), (37, 5000), (700, 900)):
        assert not running or table.decode_s(running, context) == pytest.approx(
            step(stack, plan, Batch(running, context)).total, rel=0.02
        )
        for tokens, start in ((300, 0), (8192, 20_000)):
            batch = Batch(running, context, 1.0, tokens, Span(start + tokens, start, 1.0))
            ours = table.mixed_s(running, context, tokens, tokens) + tokens * table.attention_s(
                start + tokens / 2
            )
            assert ours == pytest.approx(step(stack, plan, batch).total, rel=0.04)


def test_one_request_at_a_time_waits_as_pollaczek_and_khinchine_say(replica):
    scheduler = Scheduler(replica[2], most_running=1)
    service_s = replay_pool(scheduler, jobs_of([0], 500.0, 20), 1).done_s[0]
    arrival_s = np.random.default_rng(0).exponential(service_s / 0.6, 8000).cumsum()
    times = replay_pool(scheduler, jobs_of(arrival_s, 500.0, 20), 1)
    assert (times.admitted_s - arrival_s).mean() == pytest.approx(service_s * 0.6 / (2 * 0.4), rel=0.1)
    assert times.done_s == pytest.approx(through_links(arrival_s, np.full(8000, service_s), 1))


@pytest.mark.parametrize("interval", [1, 4])
def test_the_batch_obeys_littles_law_and_its_room(replica, interval):
    rng = np.random.default_rng(1)
    jobs = jobs_of(
        rng.exponential(0.2, 1000).cumsum(), rng.integers(1, 12_000, 1000), rng.integers(0, 300, 1000), 0.09
    )
    times = replay_pool(Scheduler(replica[2], 64, interval), jobs, 1)
    assert times.request_s == pytest.approx((times.done_s - times.admitted_s).sum())
    assert np.all(
        (jobs.ready_s <= times.admitted_s)
        & (times.admitted_s < times.first_s)
        & (times.first_s <= times.done_s)
    )
    held = ((times.admitted_s <= times.admitted_s[:, None]) & (times.done_s > times.admitted_s[:, None])).sum(
        axis=1
    )
    assert held.max() == 11


def assert_close(results):
    errors = dict(zip(COLUMNS, np.median(abs(np.array([*map(ratios, results)]) - 1), axis=0), strict=True))
    assert errors["ttft_p99_ms"] < 0.2 and errors["tpot_p99_ms"] < 0.2, errors
    for one in results:
        assert one["mean_in_flight"] == pytest.approx(one["requests_per_s"] * one["mean_latency_s"], rel=0.05)


def test_the_closed_form_is_near_the_replay_on_a_small_grid():
    assert_close([replayed(point, 5000) for point in grid(12, seed=0)])


@pytest.mark.parametrize(
    "name",
    [
        "AzureLLMInferenceTrace_code.csv",
        "AzureLLMInferenceTrace_conv.csv",
        "mooncake_conversation_first18min.jsonl",
    ],
)
def test_the_closed_form_is_near_the_replay_on_the_published_traces(name):
    assert_close([replayed(point) for point in list(trace_grid(shared_trace(name)))[::3]])
