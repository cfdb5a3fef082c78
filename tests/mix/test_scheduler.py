"""The replay, against queueing theory and against its own rules."""

import numpy as np
import pytest

from explorer.model.arrays import DAY_S
from explorer.model.queue import calendar
from explorer.model.queue.records import Holds, Jobs, Pool
from explorer.model.queue.scheduler import replay
from scripts.check_queue import erlang_c_wait
from tests.mix.support import JOBS, NO_FAILURES, row_of

NO_HOLDS = Holds(np.empty(0), np.empty(0), np.empty(0, int), np.empty(0, int))


def waits(pool, *jobs, holds=NO_HOLDS):
    """Each job is its time, its run time, its GPUs and perhaps its rank."""
    submit_s, run_s, gpus, rank = np.array([(*job, 0)[:4] for job in jobs], float).T.copy()
    return replay(Jobs(submit_s, run_s, gpus.astype(int), rank.astype(int)), holds, pool)[0].tolist()


def random_jobs(seed, count=120):
    generator = np.random.default_rng(seed)
    gpus = generator.choice([1, 1, 2, 3, 4, 8, 12, 16, 32], count)
    return Jobs(generator.exponential(1.3, count).cumsum(), generator.exponential(6, count), gpus, 0 * gpus)


@pytest.mark.parametrize(
    ("servers", "size", "load"), [(8, 1, 0.5), (16, 1, 0.85), (1, 8, 0.7), (4, 16, 0.75)]
)
def test_the_mean_wait_is_erlangs_where_all_jobs_have_one_size(servers, size, load):
    keys = {"jobs_per_day": 24 * load * servers, "job_hours": 1, "job_gpus": size, "sample_jobs": 600_000}
    work = {"kind": "jobs", "measured_on": "h100-sxm", **keys}
    row = row_of(work, gpus=servers * size, assumptions=NO_FAILURES, draws=1)
    assert row["wait_mean_hours"] == pytest.approx(erlang_c_wait(servers, load), rel=0.05)
    assert row["utilization"] == pytest.approx(load, rel=0.005)


@pytest.mark.parametrize("pool", [Pool(48, 8, 8), Pool(44, 4, 16)])
def test_backfill_never_delays_the_job_at_the_head(pool):
    passed = 0
    for seed in range(6):
        jobs = random_jobs(seed)
        start_s, later = jobs.submit_s + replay(jobs, NO_HOLDS, pool)[0], np.arange(len(jobs.gpus))
        for head in later[1:]:
            since_s = max(jobs.submit_s[head], start_s[:head].max())
            kept = (later <= head) | (start_s < since_s - 1e-9)
            passed += np.sum(~kept & (start_s < start_s[head]))
            alone_s = replay(Jobs(*(one[kept] for one in jobs)), NO_HOLDS, pool)[0][head]
            assert start_s[head] <= jobs.submit_s[head] + alone_s + 1e-9
    assert passed > 100


def test_no_more_gpus_are_ever_in_use_than_there_are_and_fifo_keeps_the_order():
    jobs = random_jobs(7, 600)
    for backfill in (True, False):
        wait_s, end_s = replay(jobs, NO_HOLDS, Pool(48, 8, 8, backfill))
        start_s = jobs.submit_s + wait_s
        assert end_s - start_s == pytest.approx(jobs.run_s)
        at_s = start_s[:, None] + 1e-7
        assert (((start_s < at_s) & (at_s < end_s)) @ jobs.gpus).max() == 48
        assert (np.diff(start_s) > -1e-9).all() != backfill


def test_a_short_job_passes_and_a_long_one_does_not():
    blocked = (0, 10, 6), (1, 5, 8)
    assert waits(Pool(8, 8, 8), *blocked, (2, 8, 2)) == [0, 9, 0]
    assert waits(Pool(8, 8, 8), *blocked, (2, 9, 2)) == [0, 9, 13]
    assert waits(Pool(8, 8, 8, backfill=False), *blocked, (2, 8, 2)) == [0, 9, 13]


def test_a_job_needs_its_gpus_in_one_server_and_in_one_domain():
    assert waits(Pool(16, 8, 8), (0, 10, 5), (0, 20, 5), (1, 1, 6)) == [0, 0, 9]
    scattered = (0, 10, 12), (0, 20, 12), (1, 1, 8)
    assert waits(Pool(32, 4, 16), *scattered) == [0, 0, 9]
    assert waits(Pool(32, 4, 4), *scattered) == [0, 0, 0]


def test_a_higher_rank_goes_first():
    assert waits(Pool(8, 8, 8), (0, 10, 8, 1), (1, 10, 8, 1), (2, 10, 8, 0)) == [0, 19, 8]


def test_a_job_on_gpus_that_are_taken_back_waits_and_loses_work():
    holds = Holds(np.array([4.0]), np.array([30.0]), np.array([8]), np.array([16]))
    # It has 6 left and loses 1, so the third starts at 10 + 7.
    assert waits(Pool(16, 8, 8, True, 1.0), (0, 10, 8), (0, 10, 8), (5, 1, 8), holds=holds) == [0, 6, 12]


def test_the_holds_come_to_what_the_owners_use():
    runs = (calendar.Runs(8 * DAY_S, (2 * DAY_S, DAY_S), (32, 16)), calendar.Runs(4 * DAY_S, (DAY_S,), (8,)))
    loans = calendar.Loans(runs, (12, 12, 4, 0))
    holds = calendar.holds_of(calendar.phases_of(runs, DAY_S), (32, 8), loans.hours, 100, 3600.0)
    assert (holds.end_s - holds.start_s) @ (holds.past - holds.first) / (8 * DAY_S) == pytest.approx(19)
    assert (loans.mean_held, holds.first.min(), holds.past.max()) == (19, 100, 100 + loans.gpus)


def test_waits_climb_steeply_past_85_percent_use():
    def wait_h(use):
        work = JOBS | {"jobs_per_day": use * 256 * 4, "sample_jobs": 30_000}
        row = row_of(work, gpus=256, assumptions=NO_FAILURES, draws=1)
        assert row["utilization"] == pytest.approx(use, rel=0.01)
        return row["wait_mean_hours"]

    low, knee, high = map(wait_h, (0.75, 0.85, 0.95))
    assert high - knee > 4 * (knee - low) > 0


def test_demand_that_fragments_leave_no_room_for_is_infeasible():
    work = {
        "kind": "jobs",
        "measured_on": "h100-sxm",
        "jobs_per_day": 24 * 4.4,
        "job_hours": 1,
        "job_gpus": 5,
    }
    row = row_of(work, gpus=32)
    assert (row["feasible"], row["wait_mean_hours"]) == (False, None)
    assert "GPUs, and it has 32" in row["reason"] and "fragments" in row["reason"]
