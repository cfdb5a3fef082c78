"""Read a trace of jobs: Slurm's `sacct --parsable2`, or any table with a time, a duration and GPUs."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from explorer.errors import InputError
from explorer.model.arrays import DAY_S, YEAR_S
from explorer.readers.frames import MOST_LEFT_OUT, UNITS_S, find, numbers, read_frame, times_s

MOST_GPUS = 2**22
LONGEST_S = 10 * YEAR_S
SACCT = "sacct --allusers --parsable2 --format=JobID,State,Submit,Start,Elapsed,AllocTRES"

# Without case, spaces or punctuation; the first that is there is taken.
_SUBMITS = (
    "submit submittime submissiontime submitted submittedtime submittedat submitdate submission timesubmit "
    "arrival arrivaltime arrivedat createtime creationtime createdat created eligible timestamp time"
)
_STARTS = "start starttime startedat started timestart"
_ENDS = "end endtime endedat ended finish finishtime finishedat timeend"
_DURATIONS = "elapsedraw elapsed elapsedtime duration runtime run runningtime jobduration walltime length"
_GPUS = "gpus gpunum numgpu numgpus ngpus ngpu gpucount numberofgpus allocgpus reqgpus gpusrequested gpu"
_TRES = "alloctres tresalloc allocgres reqtres reqgres tres gres"
_KNOWN = " ".join((_SUBMITS, _STARTS, _ENDS, _DURATIONS, _GPUS, _TRES, "jobid state"))
_CLOCK = r"^(?:(\d+)(?:-|\+| days?,? ))?(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)$"

Vector = NDArray[Any]


class Trace(NamedTuple):
    """In order of submission, from time 0."""

    submit_s: Vector
    run_s: Vector
    gpus: Vector
    left_out: dict[str, int]  # rows, by cause


def _text(frame: pl.DataFrame, heading: str) -> pl.Series:
    return frame[heading].cast(pl.String, strict=False).str.strip_chars()


def _durations_s(frame: pl.DataFrame, heading: str, unit: str) -> Vector:
    """Numbers in the heading's unit, or Slurm's [days-][hours:]minutes:seconds."""
    if frame[heading].dtype == pl.Duration:
        return np.asarray(frame[heading].dt.total_milliseconds() / 1e3)
    parts = _text(frame, heading).str.extract_groups(_CLOCK).struct.unnest().cast(pl.Float64).to_numpy()
    clock_s = np.nan_to_num(parts[:, :2]) @ [DAY_S, 3600] + parts[:, 2:] @ [60, 1]
    plain = numbers(frame[heading], whole=False) * (UNITS_S.get(unit) or 1.0)
    return np.asarray(np.where(np.isnan(clock_s), plain, clock_s))


def _tres_gpus(cells: pl.Series) -> Vector:
    """The total where there is one, and else the sum over the types. NaN where the last row is cut short."""
    total = cells.str.extract(r"(?:^|,)(?:gres/)?gpu[=:](\d+)(?:[,(]|$)").cast(pl.Float64)
    typed = cells.str.extract_all(r"(?:^|,)(?:gres/)?gpu:[^=:,]+[=:]\d+")
    summed = typed.list.eval(pl.element().str.extract(r"(\d+)$").cast(pl.Float64)).list.sum()
    gpus: Vector = total.fill_null(summed).fill_null(0).to_numpy()
    whole = cells.str.contains(r"(?:^|,)(node=\d|mem=|(?:gres/)?gpu:)").fill_null(False).to_numpy()
    # Slurm ends the list with memory and servers, so without those the count may have been cut.
    return np.asarray(np.where(whole | (np.arange(len(gpus)) < len(gpus) - 1), gpus, np.nan))


def _columns(path: Path, frame: pl.DataFrame) -> dict[str, tuple[str, Vector]]:
    """The heading and the values of each of the three."""
    found, start, end = {}, find(frame, _STARTS, tuple(UNITS_S)), find(frame, _ENDS, tuple(UNITS_S))
    if submit := find(frame, _SUBMITS, tuple(UNITS_S)) or start:
        found["submit_time"] = submit[0], times_s(frame, *submit)
    if duration := find(frame, _DURATIONS, tuple(UNITS_S)) or find(frame, "hours"):
        unit = duration[1] or ("hours" if duration == find(frame, "hours") else "")
        found["duration"] = duration[0], _durations_s(frame, duration[0], unit)
    elif start and end:
        found["duration"] = end[0], times_s(frame, *end) - times_s(frame, *start)
    if gpus := find(frame, _GPUS):
        found["gpus"] = gpus[0], np.ceil(numbers(frame[gpus[0]], whole=False))
    elif tres := find(frame, _TRES):
        found["gpus"] = tres[0], _tres_gpus(_text(frame, tres[0]))
    if missing := [name for name in ("submit_time", "duration", "gpus") if name not in found]:
        has = ", ".join(" ".join(heading.split())[:60] for heading in frame.columns[:12])
        raise InputError(
            f"{path}: has no column {' and no '.join(missing)}; rename one of its own ({has}), or for Slurm "
            f"save the output of `{SACCT}`"
        )
    return found


def _steps(frame: pl.DataFrame) -> Vector:
    """Slurm's steps, as 5001.batch, which lie within their jobs."""
    if not ((ids := find(frame, "jobid jobidraw")) and find(frame, _TRES)):
        return np.zeros(len(frame), bool)
    return _text(frame, ids[0]).str.contains(r"^\d[\d_+]*\.\w+").fill_null(False).to_numpy()


def _never_ran(frame: pl.DataFrame, run_s: Vector) -> Vector:
    if not (start := find(frame, _STARTS)):
        return np.asarray(run_s == 0)
    return np.asarray(
        (run_s == 0) | _text(frame, start[0]).is_in(["None", "Unknown"]).fill_null(False).to_numpy()
    )


def read_jobs(path: Path) -> Trace:
    frame = read_frame(path, _KNOWN, "job")
    if frame.is_empty():
        raise InputError(f"{path}: has no rows under its headings; for Slurm, save the output of `{SACCT}`")
    columns = _columns(path, frame)
    submit_s, run_s, gpus = (values for _, values in columns.values())
    sound = [np.isfinite(submit_s), (run_s >= 0) & (run_s < LONGEST_S), (gpus >= 0) & (gpus <= MOST_GPUS)]
    kept, left_out = np.ones(len(frame), bool), {}
    causes = {
        "of job steps": _steps(frame),
        "of jobs that never ran": _never_ran(frame, run_s),
        "of jobs without GPUs": (gpus == 0) & sound[0] & sound[1],
    }
    for why, these in causes.items():
        kept, left_out[why] = kept & ~these, int((kept & these).sum())
    for (name, (heading, _)), good in zip(columns.items(), sound, strict=True):
        if (bad := kept & ~good).sum() > MOST_LEFT_OUT * kept.sum():
            raise InputError(
                f"{path}: has no usable {name}: {bad.sum():,} of {kept.sum():,} cells under {heading!r} "
                f"cannot be read as one, such as {str(frame[heading][int(bad.argmax())] or '')[:40]!r}"
            )
    broken = kept & ~np.all(sound, axis=0)
    left_out[f"cut short or unreadable (the first is row {broken.argmax() + 1 if broken.any() else 0:,})"] = (
        int(broken.sum())
    )
    left_out = {why: count for why, count in left_out.items() if count}
    if not len(at := np.flatnonzero(kept & ~broken)):
        causes_words = "".join(f"; {count:,} {why}" for why, count in left_out.items())
        raise InputError(f"{path}: has no job that ran on GPUs among its {len(frame):,} rows{causes_words}")
    at = at[np.argsort(submit_s[at], kind="stable")]
    if (span_s := submit_s[at[-1]] - submit_s[at[0]]) > LONGEST_S:
        raise InputError(
            f"{path}: the times in {columns['submit_time'][0]!r} span {span_s / DAY_S:,.0f} days; mend the "
            "stray one, or name their unit in the heading, as in submit_time_ms"
        )
    return Trace(submit_s[at] - submit_s[at[0]], run_s[at], gpus[at].astype(np.int64), left_out)
