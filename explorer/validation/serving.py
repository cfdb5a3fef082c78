"""Tables of serving benchmarks."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from explorer.catalog.entries import Catalog, fold
from explorer.cluster.allocation import allocate
from explorer.cluster.claims import Claim
from explorer.cluster.figures import Figures
from explorer.cluster.machine import machine_of
from explorer.cluster.model_error import error_factor, gap_of
from explorer.cluster.records import column, shape_arrays, shared
from explorer.errors import InputError, suggest
from explorer.model.arrays import Array
from explorer.model.network.rates import UNLIMITED
from explorer.model.serving.fleet import replicas_beside, replicas_in
from explorer.model.serving.memory import drafts, excess_bytes
from explorer.model.serving.pools import Pools
from explorer.model.serving.records import Plan, Stack, Traffic
from explorer.readers.tables import Row
from explorer.schema.bounds import MAX_GPUS
from explorer.schema.designs import Design
from explorer.space.document import located
from explorer.validation import serving_modes as modes
from explorer.validation import serving_open_loop as open_loop
from explorer.validation.kind import Case, Kind, Measure
from explorer.validation.rows import CLUSTER_COLUMNS, Reader, amount, count, required, stacked
from explorer.validation.serving_benchmark import (
    Benchmark,
    benchmark_of,
    closed_loop,
    lead_years,
    named_by,
    release_of,
    released,
)
from explorer.validation.serving_constants import serving_constants
from explorer.workloads.serving.candidates import (
    DOMAIN,
    DRAFTS,
    GPUS,
    candidates,
    plan_columns,
    plans_of,
    valid_plans,
)
from explorer.workloads.serving.claim import claim_of, family_of
from explorer.workloads.serving.designs import ServingDesigns
from explorer.workloads.serving.inputs import Problem, stack_of, with_profile

MOST_TOKENS = 2**27
MOST_IN_FLIGHT = 1e9
NOISE = {"aggregated": 0.07, "disaggregated": 0.12, "one pool": 0.2}
DENSE_NOISE = 0.045  # of continuous batching without experts, whose recipes differ little
PREFILL_SHARES = np.arange(1, 8) / 8  # of the GPUs, where `prefill_gpus` is blank
BUSY = 0.9  # requests in flight, below which a server waits for work
LENT_KV_SHARE = 0.1  # of the HBM, for a run that the model says does not fit

_PLAN_COLUMNS = (
    *Plan._fields, "kv_precision", "attention_precision", "disaggregated", "spec_tokens", "spec_accept_len",
    "gpu_memory_utilization",
)  # fmt: skip
_UNUSED = ("requests", "e2e_s", "kv_offload", "gpu_power_w", "server_power_w")
_MODES = {
    "offline": modes.continuous,
    "closed-loop": modes.continuous,
    "static-batch": modes.static_batch,
    "decode-only": modes.decode_only,
    "prefill-only": modes.prefill_only,
    open_loop.MODE: modes.continuous,  # which solves its blank cells
}
_SPELLINGS = {fold(name): name for name in _MODES}
_OUTPUT = Measure("output_tokens_per_s", "predicted_output_tokens_per_s", spread=True)
_INPUT = Measure("input_tokens_per_s", "predicted_input_tokens_per_s")
# A benchmark's first burst and its client dominate what it reports at low load.
_TTFT = Measure("ttft_ms", "predicted_ttft_ms", noise=4.0)
_TPOT = Measure("tpot_ms", "predicted_tpot_ms", spread=True)


class Sizes(NamedTuple):
    """What a row says of its pools; None is blank."""

    prefill_gpus: int | None
    prefill_replicas: int | None
    decode_replicas: int | None
    prefill_tp: int | None
    prefill_attention_dp: int | None
    prefill_pp: int | None
    prefill_ep: int | None


class Run(NamedTuple):
    shape: Any
    design: Design
    mode: modes.Mode
    traffic: Traffic
    in_flight: float
    benchmark: str
    lead_years: float
    pools: Pools = Pools(Plan(1, 1, 1, 1), 0, Plan(1, 1, 1, 1), 1, True)  # of scalars; `_solved` sets them
    fits: bool = True


def _fitting(stack: Stack, traffic: Traffic, plans: Sequence[Plan]) -> tuple[list[Plan], float]:
    """Those that fit in memory, or else the nearest; and the bytes that it lacks."""
    excess = np.ravel(excess_bytes(stack, plan_columns(plans), traffic))
    lacking = max(float(excess.min(initial=np.inf)), 0.0)
    return [plan for plan, over in zip(plans, excess, strict=True) if over <= lacking], lacking


def _filling(plans: Sequence[Plan], replicas: int | None, gpus: int) -> list[Plan]:
    """Those of which so many replicas take all the GPUs, if there are any."""
    return [plan for plan in plans if replicas and plan.gpus * replicas == gpus] or list(plans)


def _splits(run: Run, problem: Problem, decoders: Sequence[Plan], sizes: Sizes) -> Iterator[Pools]:
    gpus, domain = run.design["gpus"], problem.stack.domain
    valid = valid_plans(run.shape, sizes[-len(Plan._fields) :])[0]
    shares = [max(int(gpus * x), 1) for x in PREFILL_SHARES]
    if sizes.prefill_replicas:
        shares = [int(sizes.prefill_replicas * plan.gpus) for plan in valid]
    for taken in [sizes.prefill_gpus] if sizes.prefill_gpus else dict.fromkeys(shares):
        plans = _filling(_placed(problem, valid, taken), sizes.prefill_replicas, taken)
        for prefill in _fitting(problem.stack, run.traffic._replace(output_tokens=0.0), plans)[0]:
            count = int(min(replicas_in(prefill, taken / domain, domain), sizes.prefill_replicas or gpus))
            for decode in decoders:
                room = replicas_beside(decode, prefill, count, np.ceil(problem.domains), domain)
                beside = int(min(room, (gpus - taken) // decode.gpus, sizes.decode_replicas or gpus))
                if beside > 0:
                    yield Pools(prefill, count, decode, beside, bool(gpus <= domain or not problem.networked))


def _placed(problem: Problem, plans: Sequence[Plan], gpus: int) -> list[Plan]:
    """Those that so many GPUs can hold and join, by the rules of `evaluate`."""
    found = candidates(problem._replace(allocation=problem.allocation._replace(gpus=gpus)), [plans])
    return [plan for plan, fault in zip(plans, found.fault, strict=True) if fault not in (GPUS, DOMAIN)]


def _solved(figures: Figures, run: Run, sizes: Sizes) -> Run:
    """Fills the blank plan cells with what serves the load fastest. Raises InputError if there is no plan."""
    design, designs = run.design, ServingDesigns.of([run.design])
    allocation = allocate(shared(machine_of(figures, designs)))
    stack = shared(stack_of(figures, shape_arrays(run.shape), designs, allocation))
    problem = Problem(stack, allocation, run.traffic)
    if stack.settings.accept_len > drafts(stack) + 1:
        raise InputError(DRAFTS)
    valid, rejected = plans_of(figures.catalog, run.shape, designs)[0]
    gpus = design["gpus"] - (sizes.prefill_gpus or 1 if run.mode is modes.disaggregated else 0)
    if not (placed := _placed(problem, valid, gpus)):
        fault = "; ".join(rejected)
        if valid:
            fault = f"a replica needs {valid[0].gpus:,} GPUs, and {gpus:,} are there for it"
            if valid[0].gpus <= gpus:
                fault += f", in domains of {stack.domain:,.0f}"
                fault += "" if problem.networked else " with no scale-out network"
        raise InputError(f"the plan is not valid: {fault}. Correct its cells, or leave some blank")
    plans, lacking = _fitting(stack, run.traffic, _filling(placed, sizes.decode_replicas, gpus))
    if lacking:
        lent_gb = lacking / float(stack.engine.gpu_memory_utilization) / 1e9
        design = design | {"hbm_gb": design["hbm_gb"] * (1 + LENT_KV_SHARE) + lent_gb}
        stack = stack._replace(hbm_bytes=design["hbm_gb"] * 1e9)
    if run.mode is modes.disaggregated:
        options = list(_splits(run, problem._replace(stack=stack), plans, sizes))
        if not options:
            raise InputError("the GPUs cannot be split between prefill and this plan; give prefill_gpus")
    else:
        counts = (int(replicas_in(one, problem.domains, stack.domain)) for one in plans)
        options = [
            Pools(one, 0, one, min(room, sizes.decode_replicas or room), True)
            for one, room in zip(plans, counts, strict=True)
        ]
    rates = run.mode(stack, run.traffic, stacked(options), run.in_flight) if len(options) > 1 else None
    best = int(np.argmax(rates.requests_per_s)) if rates else 0
    return run._replace(design=design, pools=options[best], fits=not lacking)


def profile_of(catalog: Catalog, engine: str | None, year: int | None) -> str:
    """An entry's own name; else the engine's family, or the tuned one, in the nearest generation."""
    if engine and (named := catalog.match("engine", engine)):
        return named.name
    entries = [entry for entry in catalog.entries("engine").values() if entry.origin == entry.name]
    return min(named_by(entries, engine), key=lambda one: abs(one["year"] - (year or 9999))).name


def _mode(row: Row) -> str:
    written = row.text("mode") or ("closed-loop" if row.text("concurrency") else "offline")
    if fold(written) not in _SPELLINGS:
        raise row.error("mode", f"is unknown; {suggest(written, _MODES)}")
    return _SPELLINGS[fold(written)]


def _design(row: Row, reader: Reader, release: str | None) -> Design:
    def knob(column: str, name: str | None = None) -> Any:
        return reader.knob(row, column, "serving", name)

    year = count(row, "year", 9999) or (int(release[:4]) if release else None)
    weights = "weight_precision" if row.text("weight_precision") else "precision"
    design = reader.design(
        row,
        (*CLUSTER_COLUMNS, *_PLAN_COLUMNS),
        "serving",
        precision=knob(weights, "precision"),
        speculative=None if fold(row.text("speculative") or "") == "unknown" else knob("speculative"),
        software=knob("software") or profile_of(reader.catalog, row.text("engine"), year),
    )
    # Where a package holds several dies, ranks can outnumber the GPUs that are counted.
    capped = {name: min(design[name], design["gpus"]) for name in ("ep", "attention_dp") if design[name]}
    return with_profile(reader.catalog, ServingDesigns.of([design | capped])).row(0)


def _mean_tokens(row: Row, column: str) -> float:
    """A mean over requests need not be whole."""
    tokens = amount(row, column)
    return (
        tokens if tokens and tokens % 1 and 1 < tokens < MOST_TOKENS else required(row, column, MOST_TOKENS)
    )


def _traffic(row: Row, mode: str) -> Traffic:
    """For decode alone, `input_tokens` is the mean length of the KV cache."""
    input_tokens = _mean_tokens(row, "input_tokens")
    output_tokens = 1 if mode.endswith("-only") else _mean_tokens(row, "output_tokens")
    if not 0 <= (hit := row.number("prefix_hit") or 0.0) <= 1:
        raise row.error("prefix_hit", "must be from 0 to 1")
    return Traffic(input_tokens, output_tokens, hit * input_tokens)


def _mean_in_flight(row: Row, mode: str) -> float | None:
    """Where no limit held the load, this says whether there were requests enough to fill the server."""
    if mode != "offline" or row.text("concurrency") or (mean := row.number("mean_in_flight")) is None:
        return None
    if not 0 < mean <= MOST_IN_FLIGHT:
        raise row.error("mean_in_flight", "must be above zero")
    return max(mean, 1.0)


def _in_flight(row: Row, mode: str) -> float:
    if mode in ("closed-loop", "static-batch"):
        return required(row, "concurrency", MOST_IN_FLIGHT)
    return count(row, "concurrency", MOST_IN_FLIGHT) or _mean_in_flight(row, mode) or UNLIMITED


def _case(row: Row, reader: Reader) -> Case:
    name, shape = reader.model(row)
    release, mode = release_of(row), _mode(row)
    design = _design(row, reader, release)
    sizes = Sizes(*(count(row, name, MAX_GPUS) if row.number(name) else None for name in Sizes._fields))
    if (split := design["disaggregated"]) is None:
        split = bool(sizes.prefill_gpus or sizes.prefill_replicas)
    pools = "one pool" if mode.endswith("-only") else "disaggregated" if split else "aggregated"
    formula = modes.disaggregated if pools == "disaggregated" else _MODES[mode]
    lead = lead_years(release)
    benchmark = benchmark_of(reader.catalog, row.text("engine"))
    run = Run(shape, design, formula, _traffic(row, mode), _in_flight(row, mode), benchmark, lead)
    with located(row.where):
        run = _solved(reader.figures, run, sizes)
    labels = {
        "accelerator": design["accelerator"],
        "family": "moe" if shape.experts else "dense",
        "software": design["software"],
        "mode": mode,
        "batching": "offline or closed-loop" if _MODES[mode] is modes.continuous else "other modes",
        "pools": pools,
        "experts": "wide (ep over 8)" if run.pools.decode.ep > 8 else "ep up to 8",
    }
    noise = DENSE_NOISE if formula is modes.continuous and not shape.experts else NOISE[pools]
    case = Case(run, f"{name} on {design['accelerator']}", labels, noise, family_of(shape))
    if mean := _mean_in_flight(row, mode):
        # How the requests came is not known, and that settles a first token's wait. Below one request
        # in flight, it settles the throughput too.
        idle = (_OUTPUT.column, _INPUT.column) * (mean == 1 and (row.number("mean_in_flight") or 0) < BUSY)
        return case._replace(given=(_TTFT.column, *idle))
    if mode != open_loop.MODE:
        return case
    loop = open_loop.open_loop(row, run.traffic, split=pools == "disaggregated")
    given = (_OUTPUT.column, _INPUT.column) * bool(loop.pattern.requests_per_s)
    labels |= {"batching": "other modes"}
    return case._replace(inputs=run._replace(mode=loop.rates), fitted=False, given=given)


def _claim(catalog: Catalog, runs: Sequence[Run]) -> tuple[ServingDesigns, Claim]:
    designs = ServingDesigns.of([run.design for run in runs])
    shapes, traffic, pools = stacked([(run.shape, run.traffic, run.pools) for run in runs])
    return designs, claim_of(shapes, traffic, designs, pools)


def _predict_mode(figures: Figures, runs: Sequence[Run]) -> dict[str, Array]:
    """Of runs in one mode, with every replica up."""
    designs = ServingDesigns.of([run.design for run in runs])
    shapes, traffic, pools = stacked([(run.shape, run.traffic, run.pools) for run in runs])
    stack, mode = stack_of(figures, shapes, designs, allocate(machine_of(figures, designs))), runs[0].mode
    stack = released(stack, column([run.lead_years for run in runs]))
    rates = mode(stack, traffic, pools, in_flight := column([run.in_flight for run in runs]))
    if mode in (modes.continuous, modes.disaggregated):
        benchmark = figures.bind(Benchmark, "benchmark", column([run.benchmark for run in runs], object))
        rates = closed_loop(benchmark, stack, rates, in_flight, split=mode is modes.disaggregated)
    error = (
        error_factor(figures, gap_of(figures.catalog, *_claim(figures.catalog, runs)))
        if figures.drawn
        else 1.0
    )
    requests_per_s = rates.requests_per_s / error
    return {
        _OUTPUT.predicted: np.nan if mode is modes.prefill_only else requests_per_s * traffic.output_tokens,
        _INPUT.predicted: np.nan if mode is modes.decode_only else requests_per_s * traffic.input_tokens,
        _TTFT.predicted: 1e3 * error * rates.ttft_s,
        _TPOT.predicted: 1e3 * error * rates.tpot_s,
        **open_loop.added_columns(rates, error),
    }


def _predict(figures: Figures, runs: Sequence[Run]) -> dict[str, Array]:
    places: dict[modes.Mode, list[int]] = {}
    for at, run in enumerate(runs):
        places.setdefault(run.mode, []).append(at)
    parts = [(some, _predict_mode(figures, [runs[at] for at in some])) for some in places.values()]
    width = max(np.atleast_2d(values).shape[1] for _, part in parts for values in part.values())
    columns: dict[str, Any] = {name: np.empty((len(runs), width)) for name in parts[0][1]}
    for some, part in parts:
        for name, values in part.items():
            columns[name][some] = values
    return columns | {"predicted_fits": column([run.fits for run in runs], bool)}


SERVING = Kind(
    name="serving",
    marks=("input_tokens", "output_tokens", "concurrency", "output_tokens_per_s", "ttft_ms", "tpot_ms"),
    required=("model", "accelerator", "gpus", "input_tokens"),
    optional=(
        *CLUSTER_COLUMNS, *_PLAN_COLUMNS, "output_tokens", "mode", "engine", "software", "weight_precision",
        "precision", "concurrency", *Sizes._fields, "speculative", "date", "prefix_hit", *_UNUSED,
        *open_loop.COLUMNS, "mean_in_flight",
    ),
    measures=(_OUTPUT, _TPOT, _TTFT, _INPUT, *open_loop.TAILS),
    added=(
        _OUTPUT.predicted, _TTFT.predicted, _TPOT.predicted, _INPUT.predicted,
        *_OUTPUT.ends, *_TPOT.ends, "predicted_fits", *open_loop.ADDED,
    ),
    case=_case,
    predict=_predict,
    constants=serving_constants,
    claim=_claim,
    ratio_trust=1.5,
    job=("model", "weight_precision", "precision", "mode", "input_tokens", "output_tokens", "concurrency",
         "speculative", "gpus"),
)  # fmt: skip
