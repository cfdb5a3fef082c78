"""Where a queue's jobs come from: a trace, or a rate and sizes. A run folder keeps them, packed."""

import base64
import math
import warnings
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from explorer.errors import InputError
from explorer.model.arrays import DAY_S, HOUR_S
from explorer.model.queue.records import Stream
from explorer.schema.batch import Vector
from explorer.wording import listed, number

USUAL_SAMPLE, MOST_SAMPLE = 30_000, 100_000
LEAST_SAMPLE, SAMPLE_DAYS = 2_000, 730  # a slow queue is drawn for no longer
FEWEST_FOR_A_RATE = 30
_STRAY_SHARE = 0.25  # of a trace's span, for its first or last 1% of the jobs


def _root(rising: Any, low: float, high: float) -> float:
    for _ in range(60):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if rising(middle) > 0 else (middle, high)
    return low


def _sizes(shares: Vector, mean: float, most: int) -> Vector:
    """Powers of two and the largest, each a steady factor rarer than the one before, with this mean."""
    sizes = np.unique([*2 ** np.arange(most.bit_length()), most])

    def chances(ratio: float) -> Vector:
        weights: Vector = ratio ** np.arange(len(sizes))
        return np.asarray(weights / weights.sum())

    ratio = _root(lambda ratio: chances(ratio) @ sizes - mean, 1e-9, 1e9)
    return np.asarray(sizes[np.searchsorted(np.cumsum(chances(ratio))[:-1], shares)])


def _weibull(shares: Vector, cv: float) -> Vector:
    """Its quantiles, at any scale. A coefficient of variation of 1 makes it the exponential."""
    power = _root(lambda p: math.lgamma(1 + 2 * p) - 2 * math.lgamma(1 + p) - math.log1p(cv**2), 1e-9, 10)
    return np.asarray((-np.log1p(-shares)) ** power)


def drawn_stream(given: Mapping[str, Any]) -> Stream:
    """Poisson arrivals. Each figure takes evenly spaced quantiles in a random order, so its mean is exact."""
    per_day, mean = given["jobs_per_day"] * given.get("load_scale", 1), given.get("job_gpus", 1)
    usual = np.clip(USUAL_SAMPLE * given.get("duration_cv", 1) ** 2, USUAL_SAMPLE, MOST_SAMPLE)
    count = given.get("sample_jobs", int(np.clip(per_day * SAMPLE_DAYS, LEAST_SAMPLE, usual)))
    generator = np.random.default_rng(0)
    gaps, sizes, times = ((generator.permutation(count) + 0.5) / count for _ in range(3))
    gpus = (
        _sizes(sizes, mean, given["max_job_gpus"]) if "max_job_gpus" in given else np.full(count, int(mean))
    )
    gaps, run_s, span_s = (
        _weibull(gaps, 1),
        _weibull(times, given.get("duration_cv", 1)),
        count / per_day * DAY_S,
    )
    run_s *= given["job_hours"] * HOUR_S * count * mean / (run_s @ gpus)
    return Stream((np.cumsum(gaps) - gaps) * span_s / gaps.sum(), run_s, gpus, span_s)


def _span_s(path: Path, submit_s: Vector, run_s: Vector) -> float:
    count, window_s = len(submit_s), float(submit_s[-1])
    if count < FEWEST_FOR_A_RATE:
        warnings.warn(
            f"{path.name}: {count} jobs are too few to show a rate. They are replayed once, over a time in "
            "which they could run one after another, so the use means little",
            stacklevel=2,
        )
        return window_s + float(run_s.sum())
    if not window_s:
        raise InputError(f"{path}: every job has the same time of submission, so they show no rate")
    early_s, late_s = np.quantile(submit_s, (0.01, 0.99))
    if (thin_s := max(early_s, window_s - late_s)) > _STRAY_SHARE * window_s:
        warnings.warn(
            f"{path.name}: {number(thin_s / DAY_S)} of its {number(window_s / DAY_S)} days hold only 1% of "
            "the jobs, which lowers the demand. Remove any that were submitted outside the period it covers",
            stacklevel=2,
        )
    return window_s * count / (count - 1)


def traced_stream(given: Mapping[str, Any]) -> tuple[Stream, dict[str, int]]:
    """Also the rows that are left out, by cause. A warning counts them."""
    from explorer.readers.jobs import read_jobs

    submit_s, run_s, gpus, left_out = read_jobs(path := Path(given["trace"]))
    span_s, most = _span_s(path, submit_s, run_s), given.get("max_job_gpus", gpus.max())
    if not (kept := gpus <= most).any():
        raise InputError(f"{path}: every job is above max_job_gpus; the smallest has {gpus.min():,} GPUs")
    if not kept.all():
        share = run_s[~kept] @ gpus[~kept] / (run_s @ gpus)
        left_out[f"above max_job_gpus ({share:.0%} of the GPU-hours)"] = int((~kept).sum())
    if left_out:
        warnings.warn(f"{path.name}: {kept.sum():,} jobs are read. {left_out_words(left_out)}", stacklevel=2)
    scale = given.get("load_scale", 1)
    return Stream(submit_s[kept] / scale, run_s[kept], gpus[kept], span_s / scale), left_out


def left_out_words(left_out: Mapping[str, int]) -> str:
    return f"Rows left out: {listed([f'{count:,} {why}' for why, count in sorted(left_out.items())])}"


def packed(stream: Stream) -> str:
    """Byte by byte across the values, in which order they compress best."""
    values = np.concatenate([*stream[:3], [stream.span_s]]).astype("<f8")
    return base64.b64encode(zlib.compress(values.view(np.uint8).reshape(-1, 8).T.tobytes())).decode()


def unpacked(text: str) -> Stream:
    try:
        data = np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)
    except zlib.error as error:
        raise ValueError(f"its jobs cannot be unpacked: {error}") from None
    values = data.reshape(8, -1).T.copy().view("<f8").ravel()
    submit_s, run_s, gpus = values[:-1].reshape(3, -1)
    return Stream(submit_s, run_s, gpus.astype(np.int64), float(values[-1]))
