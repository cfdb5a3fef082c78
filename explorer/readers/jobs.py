"""Read a trace of jobs: Slurm's `sacct --parsable2`, or any table with a time, a duration and GPUs."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from explorer.errors import InputError
from explorer.model.arrays import DAY_S, HOUR_S, YEAR_S
from explorer.readers.frames import MOST_LEFT_OUT, UNITS_S, find, numbers, read_frame, times_s

MOST_GPUS = 2**22
LONGEST_S = 10 * YEAR_S
SACCT = "sacct --allusers --parsable2 --starttime DATE --format=JobID,State,Submit,Start,Elapsed,AllocTRES"

# Without case, spaces or punctuation; the first that is there is taken.
_SUBMITS = (
    "submit submittime submissiontime submitted submittedtime submittedat submitdate submission timesubmit "
    "arrival arrivaltime arrivedat createtime creationtime createdat created eligible timestamp time"
)
_STARTS = "start starttime startedat started timestart"
_ENDS = "end endtime endedat ended finish finishtime finishedat timeend"
_DURATIONS = "elapsedraw elapsed elapsedtime duration runtime runningtime jobduration walltime"
_IDS = "jobid jobidraw"
_GPUS = "gpus gpunum numgpu numgpus ngpus ngpu gpucount numberofgpus allocgpus reqgpus gpusrequested gpu"
_FOR_EACH_SERVER = "reqgres gres trespernode"
_TRES = f"alloctres tresalloc allocgres reqtres tres {_FOR_EACH_SERVER}"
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
    unit_s = UNITS_S.get(unit) or 1.0
    clock_s = np.where(np.isnan(parts[:, 1]) & (unit_s == HOUR_S), 60 * clock_s, clock_s)  # hours:minutes
    commas = _text(frame, heading).filter(_text(frame, heading).str.contains(","))
    grouped = unit_s <= 1 and len(commas) > 0 and commas.str.contains(r"^\d{1,3}(,\d{3})+$").all()
    plain = numbers(frame[heading], whole=grouped) * unit_s
    return np.asarray(np.where(np.isnan(clock_s), plain, clock_s))


def _times_s(frame: pl.DataFrame, heading: str, unit: str) -> Vector:
    """A spreadsheet counts its dates in days since 1900."""
    values = numbers(frame[heading], whole=False)
    known = values[np.isfinite(values)]
    in_days = not unit and len(known) and ((known > 36_500) & (known < 55_000)).all() and (known % 1).any()
    return values * DAY_S if in_days else times_s(frame, heading, unit)


def _run_times(path: Path, frame: pl.DataFrame) -> tuple[str, Vector] | None:
    """Where a duration is not the time from start to end, it is what was asked for, or in another unit."""
    start, end = (find(frame, names, tuple(UNITS_S)) for names in (_STARTS, _ENDS))
    between = (end[0], _times_s(frame, *end) - _times_s(frame, *start)) if start and end else None
    if not (duration := find(frame, _DURATIONS, tuple(UNITS_S)) or find(frame, "hours")):
        return between
    run_s = _durations_s(frame, duration[0], "hours" if duration == find(frame, "hours") else duration[1])
    both: Any = np.flatnonzero((between[1] > 0) & (run_s > 0)) if between else []
    if between and len(both) and not 0.8 < np.median(run_s[both] / between[1][both]) < 1.25:
        warnings.warn(
            f"{path.name}: {duration[0]!r} is not the time from start to end, which is used", stacklevel=2
        )
        return between
    return duration[0], run_s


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
    found = {}
    if submit := find(frame, f"{_SUBMITS} {_STARTS}", tuple(UNITS_S)):
        found["submit_time"] = submit[0], _times_s(frame, *submit)
    if run_times := _run_times(path, frame):
        found["duration"] = run_times
    if gpus := find(frame, _GPUS):
        found["gpus"] = gpus[0], np.ceil(numbers(frame[gpus[0]], whole=False))
    elif tres := find(frame, _TRES):
        servers = find(frame, "nnodes nodes numnodes") if tres == find(frame, _FOR_EACH_SERVER) else None
        times = numbers(frame[servers[0]], whole=True) if servers else 1
        found["gpus"] = tres[0], times * _tres_gpus(_text(frame, tres[0]))
    if missing := [name for name in ("submit_time", "duration", "gpus") if name not in found]:
        has = ", ".join(" ".join(heading.split())[:60] for heading in frame.columns[:12])
        raise InputError(
            f"{path}: has no column {' and no '.join(missing)}; rename one of its own ({has}), or for Slurm "
            f"save the output of `{SACCT}`"
        )
    return found


def _steps(path: Path, frame: pl.DataFrame) -> Vector:
    """Slurm's steps, as 5001.batch, which lie within their jobs."""
    if ids := find(frame, _IDS):
        cells = _text(frame, ids[0])
        jobs, named = cells.str.extract(r"^(\d[\d_+]*)\.\w+$"), cells.str.contains(r"\.(batch|extern)$")
        return (jobs.is_in(cells.implode()) | named).fill_null(False).to_numpy()
    if (names := find(frame, "jobname")) and _text(frame, names[0]).is_in(["batch", "extern"]).any():
        raise InputError(f"{path}: has job steps, and no JobID to tell them from jobs; save `{SACCT}`")
    return np.zeros(len(frame), bool)


def _repeated(frame: pl.DataFrame, submit_s: Vector) -> Vector:
    """As where two dumps overlap. The later row has more of a job that was still running."""
    if not (ids := find(frame, _IDS)):
        return np.zeros(len(frame), bool)
    starts = [frame[one[0]].alias("start") for one in [find(frame, _STARTS)] if one]
    keys = pl.DataFrame([frame[ids[0]].alias("id"), pl.Series("submit", submit_s), *starts])
    return (
        keys.select(~pl.struct(pl.all()).is_last_distinct() & pl.col("id").is_not_null())
        .to_series()
        .to_numpy()
    )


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
        "of job steps": _steps(path, frame),
        "that are repeated": _repeated(frame, submit_s),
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
