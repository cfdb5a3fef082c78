"""Job traces as people have them."""

import gzip
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from explorer.errors import InputError
from explorer.readers.jobs import read_jobs
from tests.mix.support import row_of
from tests.support import ROOT

SACCT = ROOT / "tests" / "cases" / "sacct.txt"
START = datetime(2026, 3, 2, 8, tzinfo=UTC)
JOBS = [(START + timedelta(minutes=97 * at), 5400 * (1 + at % 20), 2 ** (at % 5)) for at in range(200)]


def written(tmp_path, text):
    (path := tmp_path / "jobs.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def table(heading, line, jobs=JOBS):
    return "\n".join([heading, *(line(*job) for job in jobs)]) + "\n"


def plain(jobs=JOBS):
    return table("submit_time,duration,gpus", lambda at, s, n: f"{at.timestamp():.0f},{s},{n}", jobs)


def clock(seconds):
    return (
        f"{seconds // 86400}-" * (seconds >= 86400)
        + f"{seconds % 86400 // 3600:02}:{seconds % 3600 // 60:02}:00"
    )


def test_sacct_has_four_jobs_and_the_rest_is_counted():
    trace = read_jobs(SACCT)
    assert (trace.gpus.tolist(), trace.run_s.tolist()) == ([2, 32, 1, 1], [8020, 172_814, 3318, 47])
    assert trace.left_out == {"of job steps": 2, "of jobs that never ran": 2, "of jobs without GPUs": 1}
    with pytest.warns(UserWarning) as said:
        row = row_of({"kind": "jobs", "trace": str(SACCT), "measured_on": "a100-sxm-80gb"}, gpus=64)
    assert (row["feasible"], row["jobs_jobs_replayed"], row["jobs_jobs_left_out"]) == (True, 4, 5)
    assert any("2 of job steps" in str(one.message) for one in said)


LAYOUTS = {
    "thousands": table("submit,duration,gpus", lambda at, s, n: f'{at:%Y%m%d%H%M%S},"{s:,}",{n}'),
    "serial days": table(
        "submit,duration_hours,gpus",
        lambda at, s, n: f"{at.timestamp() / 86400 + 25569!r},{s // 3600}:{s % 3600 // 60:02},{n}",
    ),
    "for each server": table(
        "submit,duration,nodes,gres",
        lambda at, s, n: f"{at.timestamp()},{s},{-(-n // 8)},gpu:a100:{min(n, 8)}",
    ),
    "unsorted": plain(JOBS[::-1]),
    "gzip": gzip.compress(plain().encode()),
    "milliseconds": table(
        "submitted,run_time_ms,num_gpu", lambda at, s, n: f"{at.timestamp():.0f}000,{s}000,{n}"
    ),
    "spreadsheet": table(
        "Submit time;Duration (h);GPUs",
        lambda at, s, n: f"{at:%d.%m.%Y %H:%M};{s / 3600};{n}".replace(".5;", ",5;"),
    ),
    "ends": table(
        "submit,start,end,gpu_num",
        lambda at, s, n: (
            f"{at.isoformat()},{at:%m/%d/%Y %H:%M},{at + timedelta(seconds=s):%m/%d/%Y %H:%M},{n}"
        ),
    ),
    "typed": table(
        "JobID|JobName|Submit|Elapsed|AllocTRES|",
        lambda at, s, n: (
            f'{at:%d%H%M}|"a|{at:%Y-%m-%dT%H:%M:%S}|{clock(s)}|gres/gpu:h100={n},gres/gpumem=80G,node=1|'
        ),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_layouts_give_the_same_jobs(tmp_path, layout):
    trace = read_jobs(written(tmp_path, LAYOUTS[layout]))
    expected = [((at - START).total_seconds(), seconds, gpus) for at, seconds, gpus in JOBS]
    assert np.column_stack(trace[:3]) == pytest.approx(np.array(expected), abs=1e-3)
    assert not trace.left_out


def test_a_time_that_was_only_asked_for_steps_and_repeats_are_not_counted_as_work(tmp_path):
    def line(at, seconds, gpus):
        job, times = f"{at:%d%H%M}", f"{at.timestamp()},{at.timestamp() + seconds},48:00:00,{gpus}"
        return f"{job},{times}\n{job}.0,{times}"

    with pytest.warns(UserWarning, match="'walltime' is not the time from start to end"):
        trace = read_jobs(written(tmp_path, table("JobID,start,end,walltime,gpus", line, JOBS + JOBS[:50])))
    assert trace.run_s.tolist() == [seconds for _, seconds, _ in JOBS]
    assert trace.left_out == {"of job steps": 250, "that are repeated": 50}


def test_a_row_that_is_cut_short_is_counted_and_not_misread(tmp_path):
    text = SACCT.read_text()
    trace = read_jobs(written(tmp_path, text[: text.index("gres/gpu=32") + len("gres/gpu=3")]))
    assert trace.gpus.tolist() == [2]
    assert trace.left_out["cut short or unreadable (the first is row 4)"] == 1
    assert sum(read_jobs(written(tmp_path, plain()[:-8])).left_out.values()) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("submit_time,duration,gpus\n", "no rows under"),
        (plain().replace("gpus", "cards"), "no column gpus"),
        (table("submit,duration,gpus", lambda at, s, n: f"yesterday,{s},{n}"), "no usable submit_time"),
        (plain() + "0,60,1\n", "mend the stray one"),
        (
            "JobID    JobName  Elapsed\n-------- -------- --------\n1        a        00:01:00\n",
            "--parsable2",
        ),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_jobs(written(tmp_path, text))


def test_jobs_larger_than_the_cluster_make_it_infeasible_unless_they_are_left_out(tmp_path):
    trace = written(tmp_path, plain([*JOBS, (START, 600, 512)]))
    work = {"name": "lab", "kind": "jobs", "trace": str(trace), "measured_on": "h100-sxm"}
    assert "up to 512 GPUs" in row_of(work)["reason"]
    with pytest.warns(UserWarning, match="1 above max_job_gpus"):
        row = row_of(work | {"max_job_gpus": 64})
    assert (row["feasible"], row["lab_jobs_replayed"], row["lab_jobs_left_out"]) == (True, 200, 1)
    with pytest.warns(UserWarning):
        more = row_of(work | {"max_job_gpus": 64, "load_scale": 1.5})
    assert more["utilization"] == pytest.approx(1.5 * row["utilization"])
