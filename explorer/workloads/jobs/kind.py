"""A queue of batch jobs: its keys, and its record, which holds the jobs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from explorer.model.arrays import DAY_S, HOUR_S
from explorer.model.queue.records import Stream
from explorer.model.transformer import Shape
from explorer.schema.bounds import MAX_GPUS
from explorer.schema.keys import Key, keys
from explorer.wording import hours, number
from explorer.workloads.base import JOB_GPUS, Row, Work
from explorer.workloads.jobs.columns import COLUMNS, SIZE_WORDS, SIZES
from explorer.workloads.jobs.source import drawn_stream, left_out_words, packed, traced_stream, unpacked
from explorer.workloads.training.kind import Training

USUAL_MODEL = "llama3.2-1b"  # it trains on one GPU of any kind
PLAN_KNOBS = ("precision", "software")
_TIMED_SIZES = (1, 8, 64)  # one GPU, one server, and across the fabric
_SEQ_LEN, _GPU_BATCH = 2048, 16


@dataclass(frozen=True)
class Jobs(Work):
    model: str
    shape: Shape
    given: dict[str, Any] = field(hash=False)  # the keys of the file
    left_out: dict[str, int] = field(hash=False)  # rows of the trace, by cause
    packed: str = field(repr=False)

    # fmt: off
    kind, spellings, columns = "jobs", ("queue", "batch"), COLUMNS
    keys = keys(
        trace=Key("str", "", "`sacct --parsable2` output, or a CSV of jobs, relative to the space file",
                  "none", file=True),
        jobs_per_day=Key("float", "", "The mean rate of Poisson arrivals", "required", min=0.01, max=1e6,
                         unless="trace", not_with="trace"),
        job_hours=Key("float", "h", "A job's mean run time", "required", min=1e-4, max=1e4, unless="trace",
                      not_with="trace"),
        duration_cv=Key("float", "", "The run times' coefficient of variation; they are Weibull", "1",
                        positive=False, max=20, not_with="trace"),
        job_gpus=Key("float", "GPUs", "Each job's size; with `max_job_gpus`, the mean of the powers of two "
                     "up to that", "1", min=1, max=MAX_GPUS, kilo=None, not_with="trace"),
        max_job_gpus=Key("int", "GPUs", "The largest job; a trace's larger ones are left out", "none",
                         max=MAX_GPUS, kilo=None),
        sample_jobs=Key("int", "", "The jobs that are drawn", "30,000; up to 100,000 with a long tail",
                        min=100, max=2_000_000, not_with="trace"),
        load_scale=Key("float", "", "So many times the jobs, which come that much faster", "1", min=1e-3,
                       max=1000),
        measured_on=Key("str", "", "The accelerator on which the run times hold",
                        "any: they are not rescaled", entry="accelerator"),
        gpu_bound=Key("float", "", "The share of a run time that a faster GPU shortens", "1", positive=False,
                      max=1, only_with=("measured_on",)),
        method=Training.keys["method"],
        gpus=JOB_GPUS,
    )
    # fmt: on

    @classmethod
    def of(cls, model: str, shape: Shape, values: Mapping[str, Any]) -> Self:
        stream, left_out = traced_stream(values) if "trace" in values else (drawn_stream(values), {})
        return cls(model, shape, dict(values), left_out, packed(stream))

    @classmethod
    def faults(cls, values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        mean, most = values.get("job_gpus", 1), values.get("max_job_gpus")
        if most is None and mean % 1:
            yield "job_gpus", "is no whole number; for jobs of several sizes, give max_job_gpus too"
        if most is not None and mean > most:
            yield "job_gpus", "is a mean, and is above max_job_gpus"

    def values(self) -> dict[str, Any]:
        return dict(self.given)

    @cached_property
    def gpus(self) -> int | None:  # type: ignore[override]
        return self.given.get("gpus")

    @cached_property
    def stream(self) -> Stream:
        return unpacked(self.packed)

    @property
    def timed_sizes(self) -> list[int]:
        """Those at which the model times a job."""
        sizes = np.clip(_TIMED_SIZES, self.stream.gpus.min(), self.stream.gpus.max())
        return sorted({1 << (int(size).bit_length() - 1) for size in sizes})

    def like(self, gpus: int) -> Training:
        """What a job of this size is taken to be."""
        batch = _GPU_BATCH * gpus
        values = {"tokens": 1e3 * batch * _SEQ_LEN, "seq_len": _SEQ_LEN, "global_batch": (batch, batch)}
        return Training.of(self.model, self.shape, values | {"method": self.given.get("method", "full")})

    def lacks(self, column: str) -> str | None:
        gpus, size = self.stream.gpus, column.removeprefix("wait_").partition("_")[0]
        if size in SIZES and not ((gpus >= SIZES[size][0]) & (gpus <= SIZES[size][1])).any():
            return f"is for jobs of {SIZE_WORDS[size]}, and there are none"
        return None

    def notes(self, row: Row) -> Iterator[str]:
        """So that a trace that was misread shows."""
        (_, run_s, gpus, span_s), scale = self.stream, self.given.get("load_scale", 1)
        if "trace" in self.given:
            yield (
                f"Read as {len(gpus):,} jobs in {number(span_s * scale / DAY_S)} days, with a mean of "
                f"{hours(float(run_s.mean()) / HOUR_S)} and {number(float(gpus.mean()))} GPUs, which kept "
                f"{number(self.stream.demand_gpus / scale)} GPUs busy."
            ) + f" {left_out_words(self.left_out)}." * bool(self.left_out)

    def question(self) -> str:
        source = f" as in {Path(self.given['trace']).name}" if "trace" in self.given else ""
        return f"Queue {number(len(self.stream.gpus) / self.stream.span_s * DAY_S)} jobs a day{source}"
