"""One design under a stream of requests, one at a time, beside what the closed form says of it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from explorer.analysis.current import current
from explorer.analysis.members import chosen_work, job_named
from explorer.analysis.subject import Named, Row, named
from explorer.cluster.records import shared
from explorer.errors import InputError
from explorer.model.traffic.demand import Requests
from explorer.model.traffic.summary import Values, busiest_hour, period_s
from explorer.runs.run import Run
from explorer.schema.columns import split_quantile
from explorer.scoring.limits import bounds_of
from explorer.scoring.score import Scorer
from explorer.space.workload import changed_workload
from explorer.workloads.base import Work
from explorer.workloads.serving.designs import ServingDesigns
from explorer.workloads.serving.inputs import Deployment, Problem, deployment_of
from explorer.workloads.serving.kind import Serving
from explorer.workloads.serving.traffic import replay as engine
from explorer.workloads.serving.traffic.figures import Pattern, drawn_requests
from explorer.workloads.serving.traffic.kind import TrafficServing, interval_of
from explorer.workloads.serving.traffic.outcomes import LATENCIES, fleet_of, service_columns
from explorer.workloads.serving.traffic.source import digest_of, pattern_of, trace_requests

USUAL_REQUESTS, MOST_REQUESTS = 20_000, 2_000_000
STAYS = 20  # a drawn stream lasts at least so many of a request's stays, up to five times the usual count
MOMENTS = 120
_OF_A_STREAM = ("trace", *Pattern._fields, "input_tokens", "output_tokens")


class Moment(TypedDict):
    """A stretch of the stream. Latencies are those of the requests that came in it."""

    time_s: float
    requests_per_s: float
    in_flight: float
    ttft_p50_ms: float | None
    ttft_p99_ms: float | None
    tpot_p50_ms: float | None
    tpot_p99_ms: float | None


class Check(TypedDict):
    column: str
    side: str
    limit: float
    value: float
    met: bool


class Replay(Named):
    """Latencies are those of the busiest hour, and the other figures those of the whole stream."""

    traffic: str
    requests: int
    duration_s: float
    requests_per_s: float
    mean_in_flight: float
    mean_latency_s: float  # from a request's arrival to its last token
    cached_share: float
    load: float
    capacity_requests_per_s: float
    ttft_ms: float
    ttft_p50_ms: float
    ttft_p99_ms: float
    tpot_ms: float | None
    tpot_p50_ms: float | None
    tpot_p99_ms: float | None
    closed_form: dict[str, float]
    limits: list[Check]
    notes: list[str]
    timeline: list[Moment]


def _workload(run: Run, workload: Work, trace: Path | None, sets: Sequence[str]) -> TrafficServing:
    if not isinstance(workload, Serving):
        raise InputError(f"replay is for serving, and {run.path} is about {workload.kind}")
    values = workload.values()
    if trace is not None:
        values = {name: value for name, value in values.items() if name not in _OF_A_STREAM}
        values["trace"] = str(trace)
    elif isinstance(workload, TrafficServing) and "trace" in values:
        path = Path(values["trace"])
        if not path.is_file() or digest_of(path) != workload.trace_digest:
            state = "has changed since" if path.is_file() else "is gone"
            raise InputError(f"the run's trace, {path}, {state}; name a file with --trace")
    if trace is not None or sets:
        workload = changed_workload(workload, values, sets)
    if not isinstance(workload, TrafficServing):
        raise InputError(
            f"{run.path} has no [workload.traffic] to replay; give --trace FILE, or "
            "--set workload.traffic.requests_per_s=RATE"
        )
    return workload


def _stream(workload: TrafficServing, count: int | None, usual: int, seed: int) -> Requests:
    given = workload.given
    if count is not None and not 100 <= count <= MOST_REQUESTS:
        raise InputError(f"--requests is {count:,}; it must be from 100 to {MOST_REQUESTS:,}")
    if seed < 0:
        raise InputError(f"--seed is {seed}; it must not be negative")
    if "trace" not in given:
        return drawn_requests(
            pattern_of(given), given["input_tokens"], given["output_tokens"], count or usual, seed
        )
    if count is not None:
        raise InputError("--requests is for traffic from figures; a trace is replayed whole")
    return trace_requests(Path(given["trace"]), given)


def _latencies(found: engine.Replayed, places: Values) -> dict[str, Any]:
    first_s, tokens = found.first_s[places], found.output_tokens[places]
    later = tokens > 1
    times_s = {
        "ttft": first_s - found.arrival_s[places],
        "tpot": (found.done_s[places] - first_s)[later] / (tokens[later] - 1),
    }
    columns: dict[str, Any] = dict.fromkeys(LATENCIES)
    for name, ms in ((name, 1e3 * time_s) for name, time_s in times_s.items() if len(time_s)):
        median, worst = np.quantile(ms, (0.5, 0.99)).tolist()
        columns |= {f"{name}_ms": float(ms.mean()), f"{name}_p50_ms": median, f"{name}_p99_ms": worst}
    return columns


def _in_flight(found: engine.Replayed, edges_s: Values) -> Values:
    """The mean between each two edges, from the counts of arrivals and of departures."""

    def area(times_s: Values) -> Values:
        ordered = np.sort(times_s)
        passed = np.searchsorted(ordered, edges_s)
        total: Values = passed * edges_s - np.append(0.0, np.cumsum(ordered))[passed]
        return total

    means: Values = np.diff(area(found.arrival_s) - area(found.done_s)) / np.diff(edges_s)
    return means.clip(0)


def _timeline(found: engine.Replayed, duration_s: float) -> list[Moment]:
    places = np.arange(found.own.start, found.own.stop)
    edges_s = np.linspace(0, duration_s, min(MOMENTS, max(len(places) // 50, 2)) + 1)
    parts = np.split(places, np.searchsorted(found.arrival_s[places], edges_s[1:-1]))
    moments = []
    for start_s, some, in_flight in zip(edges_s, parts, _in_flight(found, edges_s), strict=False):
        tails: Any = {name: value for name, value in _latencies(found, some).items() if "_p" in name}
        load = {"requests_per_s": len(some) / float(edges_s[1]), "in_flight": float(in_flight)}
        moments.append({"time_s": float(start_s + edges_s[1] / 2), **load, **tails})
    return moments  # type: ignore[return-value]


def _checks(limits: Mapping[str, Any], figures: Mapping[str, Any]) -> list[Check]:
    """A limit on a quantile of the draws is held against the figure itself."""
    plain = (one._replace(column=split_quantile(one.column)[0]) for one in bounds_of(limits))
    known = [one for one in plain if figures.get(one.column) is not None]
    return [
        Check(
            column=name, side=side, limit=limit, value=figures[name], met=bool(one.excess(figures[name]) <= 0)
        )
        for one in known
        for name, side, limit in [one]
    ]


def _notes(workload: TrafficServing, found: engine.Replayed, speed: float, load: float) -> list[str]:
    notes = {
        f"The rate is raised {speed - 1:.0%}, for the headroom and the replicas that are down.": speed > 1.02,
        "The design is overloaded, so its queue grows for as long as the stream lasts.": load >= 1,
        f"Requests too long for the KV cache: {found.too_long:,}. An engine would refuse them; here they run "
        "alone and hold the others up, so remove them for true figures.": found.too_long,
        "The requests are drawn from the figures of the busiest hour.": "trace" not in workload.given,
    }
    return [note for note, holds in notes.items() if holds]


def deployed(scorer: Scorer, workload: Serving, row: Row) -> tuple[Problem, Deployment]:
    """A row's machine and its deployment, at nominal figures."""
    solved = scorer.stored([row])
    designs = ServingDesigns(solved.designs.cells).filled(prefill_interval=interval_of(scorer.job, row))
    own = workload.problem(scorer.nominal, designs, solved.clusters.under(scorer.nominal)[1])
    return shared((own, deployment_of(designs)))


def replay_row(
    scorer: Scorer, row: Row, workload: TrafficServing, count: int | None = None, seed: int = 0
) -> Replay:
    """The row's deployment stays as it is, whatever the traffic."""
    space, demand = scorer.space, workload.demand
    own, one = deployed(scorer, workload, row)
    fleet = fleet_of(own, demand, one)
    closed = {name: float(np.ravel(value)[0]) for name, value in service_columns(fleet, LATENCIES).items()}
    in_flight = np.ravel(fleet.back.running("mean") * one.pools.decode_replicas)[0]
    requests = _stream(
        workload, count, int(np.clip(STAYS * in_flight, USUAL_REQUESTS, 5 * USUAL_REQUESTS)), seed
    )
    traced, total = "trace" in workload.given, len(requests.arrival_s)
    hour = busiest_hour(requests) if traced else slice(0, total)
    speed = float(np.ravel(fleet.per_s)[0]) / demand.peak_per_s
    duration_s = total / (speed * (demand.requests_per_s if traced else demand.peak_per_s))
    requests = requests._replace(arrival_s=requests.arrival_s * (duration_s / period_s(requests.arrival_s)))
    found = engine.replay(own, demand, one, fleet, requests, total // 2 * traced, seed)
    latencies = _latencies(found, found.own.start + np.arange(total)[hour])
    pace = {"user_tokens_per_s": latencies["tpot_ms"] and 1e3 / latencies["tpot_ms"], "load": closed["load"]}
    return Replay(  # type: ignore[no-any-return]
        **named(space, row),
        traffic=workload.question(),
        requests=total,
        duration_s=duration_s,
        requests_per_s=total / duration_s,
        mean_in_flight=float(_in_flight(found, np.array([0, duration_s]))[0]),
        mean_latency_s=float((found.done_s - found.arrival_s)[found.own].mean()),
        cached_share=found.cached_share,
        load=closed["load"],
        capacity_requests_per_s=speed * demand.peak_per_s / closed["load"],
        **latencies,  # type: ignore[typeddict-item]
        closed_form={name: closed[name] for name in LATENCIES},
        limits=_checks(space.limits, latencies | pace),
        notes=_notes(workload, found, speed, closed["load"]),
        timeline=_timeline(found, duration_s),
    )


def replay(
    run: Run,
    design_id: str,
    trace: Path | None,
    sets: Sequence[str],
    count: int | None,
    seed: int,
    name: str | None = None,
) -> Replay:
    name, work = chosen_work(run.space.workload, name, Serving.kind)
    workload = _workload(run, work, trace, sets)
    (row,), _ = current(run, [run.row(design_id)])
    if not named(run.space, row)["runs"]:
        raise InputError(
            f"design {row['design_id']} cannot run, so there is nothing to replay: {row['reason']}"
        )
    _, scorer, own = job_named(run.scorer, row, name)
    return replay_row(scorer, own, workload, count, seed)
