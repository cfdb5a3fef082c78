"""Tables of collective timings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from explorer.catalog.entries import fold
from explorer.cluster.figures import Figures
from explorer.cluster.machine import machine_of
from explorer.cluster.records import column
from explorer.errors import suggest
from explorer.model.arrays import Array
from explorer.model.network.collectives import all_gather_s, all_reduce_s, all_to_all_s, place, send_s
from explorer.model.network.rates import network
from explorer.readers.tables import Row
from explorer.schema.designs import Design, Designs
from explorer.validation.constants import collective_constants
from explorer.validation.kind import Case, Kind, Measure
from explorer.validation.rows import CLUSTER_COLUMNS, Reader, joined, required

LARGE_BYTES = 16 * 2**20
MOST_BYTES = 1e15

_TIMES = {
    "all_reduce": all_reduce_s,
    "all_gather": all_gather_s,
    "reduce_scatter": all_gather_s,
    "all_to_all": all_to_all_s,
    "send_recv": send_s,
}
_SPELLINGS = {fold(name): name for name in _TIMES}


class Timing(NamedTuple):
    design: Design
    collective: str
    size_bytes: float
    domain_gpus: int  # of the ranks, in each domain


def _case(row: Row, reader: Reader) -> Case:
    written = row.text("collective") or ""
    collective = _SPELLINGS.get(fold(written).removesuffix("perf"))
    if collective is None:
        raise row.error("collective", f"is unknown; {suggest(written, _TIMES)}")
    design = joined(row, reader.design(row, CLUSTER_COLUMNS))
    # nccl-tests starts at sizes that round to nothing. Such a call sends nothing, and is not compared.
    empty = row.text("bytes") == "0"
    size_bytes, domain_gpus = 0 if empty else required(row, "bytes", MOST_BYTES), design["scale_up_domain"]
    # Two ranks always fit one domain, so such a table says `none` of a send that stays inside it.
    if collective == "send_recv" and "scale_out" in row.cells and design["scale_out"] != "none":
        domain_gpus = min(domain_gpus, max(design["gpus"] // 2, 1))
    span = "across domains" if design["gpus"] > domain_gpus else "one domain"
    labels = {
        "accelerator": design["accelerator"],
        "collective": collective,
        "size": "16 MiB and over" if size_bytes >= LARGE_BYTES else "under 16 MiB",
        "scale": span,
    }
    group = f"{collective} on {design['accelerator']}"
    noise = 0.05 if size_bytes >= LARGE_BYTES else 0.12
    timing = Timing(design, collective, size_bytes, domain_gpus)
    return Case(timing, group, labels, noise, given=("time_us",) * empty)


def _predict(figures: Figures, timings: Sequence[Timing]) -> dict[str, Array]:
    designs = Designs.of([timing.design for timing in timings])
    net = network(*machine_of(figures, designs))
    group = place(designs.gpus, 1.0, column([t.domain_gpus for t in timings]))
    size_bytes = column([timing.size_bytes for timing in timings])
    time_s: Array = 0.0
    for formula in dict.fromkeys(_TIMES[timing.collective] for timing in timings):
        these = column([_TIMES[timing.collective] is formula for timing in timings], bool)
        time_s = np.where(these, formula(net, group, size_bytes), time_s)
    return {"predicted_time_us": time_s * 1e6}


COLLECTIVES = Kind(
    name="collectives",
    marks=("collective", "bytes", "time_us", "busbw_gb_s"),
    required=("collective", "accelerator", "gpus", "bytes"),
    optional=(*CLUSTER_COLUMNS, "busbw_gb_s", "in_place_time_us"),
    measures=(Measure("time_us", "predicted_time_us"),),
    added=("predicted_time_us",),
    case=_case,
    predict=_predict,
    constants=collective_constants,
)
