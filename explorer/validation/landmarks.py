"""What a table's runs cover: its landmarks, and the catalogue's entries of kind `evidence`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from explorer.catalog.landmarks import UNPACED_MS, Landmark
from explorer.cluster.claims import Subject
from explorer.cluster.coverage import is_serving
from explorer.cluster.figures import Figures
from explorer.cluster.records import per_design
from explorer.readers.tables import Row
from explorer.validation.measurements import Measurements, predict
from explorer.validation.rows import amount

ENOUGH_RUNS = 5  # of training, to cover a size
CURRENT_GAIN = 0.15


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def _cite(source: str) -> str:
    """A repository without the file's path, an address, or else the source without its remarks."""
    found = re.search(r"[\w.-]+/[\w.-]+@[0-9a-f]+|https://[^\s,;)]+", source)
    return found[0] if found else re.split(r" \(|;", source)[0]


def _speed(measured: Mapping[str, float], cells: Row, gpus: float) -> tuple[float, float] | None:
    """A run's point of a front."""
    if "tokens_s_gpu" in measured:
        return (0.0, _rounded(rate)) if np.isfinite(rate := measured["tokens_s_gpu"]) else None
    if np.isfinite(step_s := measured.get("step_time_s", np.nan)):
        return 0.0, _rounded(
            (amount(cells, "global_batch") or 0) * (amount(cells, "seq_len") or 0) / step_s / gpus
        )
    if np.isfinite(rate := measured.get("output_tokens_per_s", np.nan)):
        return _rounded(float(np.fmin(measured["tpot_ms"], UNPACED_MS))), _rounded(rate / gpus)
    return None


def has_current_software(data: Measurements) -> list[bool]:
    """Whether each case would gain little from the default profile, by the model."""
    profiles = data.catalog.entries("engine" if is_serving(data.cases[0].error) else "software").values()
    newest = {"software": next(one.name for one in profiles if one["default"]), "release": None}

    def updated(inputs: Any) -> Any:
        return inputs._replace(design=inputs.design | newest)

    figures, column = Figures(data.catalog), data.kind.measures[0].predicted
    own, default = (
        predict(data.kind, figures, cases, 1)[column][:, 0]
        for cases in (data.cases, [case._replace(inputs=updated(case.inputs)) for case in data.cases])
    )
    gain = default / own if column.endswith("_per_s") else own / default
    # A run that waits for TCP gains nothing from any software.
    return [
        bool(by < 1 + CURRENT_GAIN and case.inputs.design["scale_out"] != "tcp")
        for by, case in zip(gain, data.cases, strict=True)
    ]


def runs_of(
    data: Measurements, misses: Sequence[float] | None = None, current: Sequence[bool] = ()
) -> list[Landmark]:
    """A landmark for each run with a measured time. `misses` are logs of predicted over measured time."""
    assert data.kind.claim
    count = len(data.cases)
    designs, claim = data.kind.claim(data.catalog, [case.inputs for case in data.cases])
    uses = {name: per_design(flags, count) for name, flags in sorted(claim.uses.items())}
    subject, gpus = Subject(*(per_design(one, count) for one in claim.subject)), per_design(claim.gpus, count)
    found = []
    for at, (row, case, source) in enumerate(zip(data.rows, data.cases, data.publishers, strict=True)):
        measured = {name: values[at] for name, values in data.measured.items()}
        timed = any(np.isfinite(measured[one.column]) for one in data.kind.measures if one.fitted)
        if not (timed and case.error):
            continue
        point = _speed(measured, row, designs.gpus[at, 0] if is_serving(case.error) else gpus[at])
        parameters, active, input_tokens, output_tokens, _ = (np.asarray(one)[at] for one in subject)
        found.append(
            Landmark(
                family=case.error,
                source=source,
                cite=_cite(row.text("source") or source),
                accelerator=case.labels["accelerator"],
                model=case.group.rpartition(" on ")[0],
                parameters=int(_rounded(parameters)),
                active_parameters=int(_rounded(active)),
                input_tokens=int(input_tokens),
                output_tokens=int(output_tokens),
                uses=tuple(name for name, flags in uses.items() if flags[at]),
                runs=1,
                current_runs=int(current[at]) if current else 0,
                gpus=(int(gpus[at]), int(gpus[at])),
                front=(point,) if point else (),
                miss=float(np.expm1(misses[at])) if misses is not None and np.isfinite(misses[at]) else None,
            )
        )
    return found


def _front(points: Sequence[tuple[float, float]]) -> tuple[tuple[float, float], ...]:
    front: list[tuple[float, float]] = []
    for point in sorted(points, key=lambda one: (one[0], -one[1])):
        if not front or point[1] > front[-1][1]:
            front.append(point)
    return tuple(front)


def merged(runs: Sequence[Landmark]) -> tuple[Landmark, ...]:
    """One landmark for the runs that differ only in their size and their results."""
    groups: dict[Landmark, list[Landmark]] = {}
    for one in runs:
        groups.setdefault(one._replace(cite="", current_runs=0, gpus=(0, 0), front=(), miss=None), []).append(
            one
        )

    def joined(some: Sequence[Landmark]) -> Landmark:
        sizes, misses = [one.gpus[0] for one in some], [one.miss for one in some if one.miss is not None]
        return some[0]._replace(
            runs=len(some),
            current_runs=sum(one.current_runs for one in some),
            gpus=(min(sizes), max(sizes)),
            front=_front([point for one in some for point in one.front]),
            miss=round(float(np.median(misses)), 2) + 0.0 if misses else None,
        )

    return tuple(joined(groups[key]) for key in sorted(groups))


def evidence_traits(runs: Sequence[Landmark], accelerator: str, work: str) -> dict[str, int]:
    """The part of an accelerator's entry that one kind of work gives, from single runs."""

    def sizes(family: str) -> list[int]:
        own = [one.gpus[0] for one in runs if (one.accelerator, one.family) == (accelerator, family)]
        return sorted(own, reverse=True)

    if work == "rl":
        return {"rl_gpus": max(sizes(work), default=0)}
    if work == "serving":
        return {f"{family}_gpus": max(sizes(family), default=0) for family in ("serving", "serving_moe")}
    reached = {f"{family}_gpus": [*sizes(family)[ENOUGH_RUNS - 1 :], 0][0] for family in ("dense", "moe")}
    return {"training_runs": len(sizes("dense")) + len(sizes("moe")), **reached}
