"""Between a steady load and a published figure: the software's month, and the benchmark itself."""

import re
import warnings
from typing import NamedTuple

import numpy as np

from explorer.catalog.entries import Catalog, Entry, fold
from explorer.errors import InputError
from explorer.model.arrays import Array
from explorer.model.serving.records import Stack
from explorer.model.serving.step import tokens_per_step
from explorer.readers.tables import Row
from explorer.schema.months import read_month, years_between
from explorer.validation.serving_modes import Rates

# Of the published runs that have a date: the first, the one that the ports stand for, and the last.
FIRST_MONTH, PORTS_MONTH, LAST_MONTH = "2025-11", "2026-03", "2026-06"


class Benchmark(NamedTuple):
    """An entry of the catalogue's kind `benchmark`, which says what the fields mean."""

    burst_share: Array
    split_burst_share: Array
    stream_steps: Array
    client_s: Array
    drain_share: Array


def named_by(entries: list[Entry], engine: str | None) -> list[Entry]:
    """Those with a word of theirs in the engine's name; else those that have no words."""
    named = [one for one in entries if any(fold(word) in fold(engine or "") for word in one["engines"])]
    return named or [one for one in entries if not one["engines"]]


def benchmark_of(catalog: Catalog, engine: str | None) -> str:
    return named_by(list(catalog.entries("benchmark").values()), engine)[-1].name


def release_of(row: Row) -> str | None:
    """The month in `date`. A column of that name may hold other things, so no row is refused for it."""
    if (written := row.text("date")) is None:
        return None
    try:
        return read_month(re.split("[ T]", written)[0])
    except InputError:
        warnings.warn(f"{row.path}: a date that is not written as 2026-03 is not read", stacklevel=2)
        return None


def lead_years(release: str | None) -> float:
    """How much newer a release is than the ports. There is no trend beyond the measured months."""
    return years_between(PORTS_MONTH, min(max(release or PORTS_MONTH, FIRST_MONTH), LAST_MONTH))


def released(stack: Stack, years: Array) -> Stack:
    """The stack so many years later. It is the kernels for experts and attention that keep changing."""
    maturity = stack.port.maturity * np.exp(stack.port.yearly_gain * years)
    return stack._replace(port=stack.port._replace(maturity=maturity))


def closed_loop(benchmark: Benchmark, stack: Stack, rates: Rates, clients: Array, *, split: bool) -> Rates:
    """As the clients see it. Rates without a TTFT have no clients, and stay as they are."""
    later_s = benchmark.client_s + benchmark.stream_steps * rates.tpot_s * tokens_per_step(stack)
    requests_per_s = rates.requests_per_s
    if split:  # the first burst leaves the decoders idle, unless requests would have queued anyway
        later_s = np.fmax(later_s + benchmark.split_burst_share * rates.burst_s - rates.queue_s, 0)
        requests_per_s = 1 / (1 / requests_per_s + later_s / clients)
    else:
        later_s = later_s + benchmark.burst_share * rates.burst_s
    drained = benchmark.drain_share * (1 - 1 / clients) * np.isfinite(rates.ttft_s)
    return rates._replace(requests_per_s=requests_per_s * (1 - drained), ttft_s=rates.ttft_s + later_s)
