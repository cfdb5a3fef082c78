"""Tables of training runs."""

import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.cluster.allocation import allocate
from explorer.cluster.claims import Claim
from explorer.cluster.figures import Figures
from explorer.cluster.machine import looked_up, machine_of
from explorer.cluster.model_error import error_factor, gap_of
from explorer.cluster.records import column, rows_of, shared
from explorer.errors import InputError
from explorer.model.arrays import Array
from explorer.model.training.records import Plan, usual_expert_tp
from explorer.model.training.room import EVEN_CHANCE
from explorer.readers.tables import Row
from explorer.schema.bounds import MAX_GPUS
from explorer.schema.designs import Design
from explorer.schema.keys import read_value
from explorer.space.document import located
from explorer.validation.constants import training_constants
from explorer.validation.kind import Case, Kind, Measure, Outcome
from explorer.validation.rows import CLUSTER_COLUMNS, Reader, count, joined, required, stacked
from explorer.workloads.base import Solver
from explorer.workloads.goals import Bound
from explorer.workloads.kinds import knobs_of
from explorer.workloads.training.candidates import layouts
from explorer.workloads.training.claim import claim_of
from explorer.workloads.training.designs import COUNTED_WAYS, TrainingDesigns
from explorer.workloads.training.inputs import plan_of, problem_of, with_plan, with_profile
from explorer.workloads.training.kind import Training
from explorer.workloads.training.outcomes import memory_columns, stepped
from explorer.workloads.training.savings import fitted
from explorer.workloads.training.solver import spec_of

MOST_SEQ_LEN = 2**27
MOST_BATCH = 2**27
NOISE = {"dense": 0.045, "moe": 0.09}
LEAST_RANKED_PLANS = 5

_PLAN_COLUMNS = tuple(name for name, knob in knobs_of("training").items() if knob.section == "plan")
_METHOD_COLUMNS = ("method", "lora_targets", "mtp_layers")
_UNUSED = ("steps", "warmup_steps", "tokens_per_s_per_gpu", "mfu")  # what `import` keeps of a log
_DEGREES = ("tp", "cp", "pp", "vpp", "ep", "micro_batch")
_STEP = Measure("step_time_s", "predicted_step_time_s", spread=True)
_MEMORY = Measure("peak_memory_gb", "predicted_memory_gb", fitted=False)
_RESERVED = Measure("reserved_memory_gb", "predicted_reserved_gb", fitted=False, spread=True)


class Run(NamedTuple):
    workload: Training
    design: Design  # with its plan


def _implied(workload: Training, design: Design, dp: int | None) -> Design:
    """The blank degrees that the others leave no choice in."""
    design = dict(design)
    blank = [knob for knob in ("tp", "cp", "pp") if design[knob] is None]
    if dp is not None and len(blank) == 1:
        others = dp * (design["tp"] or 1) * (design["cp"] or 1) * (design["pp"] or 1)
        design[blank[0]] = max(design["gpus"] // others, 1)
    if design["pp"] == 1:
        design["vpp"] = 1  # without a pipeline it changes nothing
    if not workload.shape.experts:
        design["ep"] = design["ep"] or 1
    return design


def _given_layout(workload: Training, design: Design, dp: int | None) -> Plan:
    """It ran, so the solver's rules of divisibility do not apply; only what cannot be is refused."""
    shape, replica = workload.shape, design["tp"] * design["cp"] * design["pp"]
    dp = dp or design["gpus"] // replica
    if not 0 < dp * replica <= design["gpus"]:
        raise InputError(
            f"tp x cp x pp x dp is {max(dp, 1) * replica:,}, more than gpus ({design['gpus']:,})"
        )
    ranks = dp * design["tp"] * design["cp"]
    limits = {
        "ep is more than the experts": design["ep"] <= max(shape.experts, 1),
        "ep x expert_tp is more than tp x cp x dp": design["ep"] * (design["expert_tp"] or 1) <= ranks,
        "pp is more than the layers + 2": design["pp"] <= shape.layers + 2,
        "tp is more than the heads": design["tp"] <= shape.heads,
        "dp x micro_batch is more than global_batch": dp * design["micro_batch"] <= workload.global_batch_max,
    }
    if broken := [reason for reason, holds in limits.items() if not holds]:
        raise InputError("; ".join(broken))
    usual = min(
        float(usual_expert_tp(shape, design["tp"], design["ep"], design["scale_up_domain"])),
        ranks // design["ep"],
    )
    values = {knob: design[knob] for knob in _DEGREES} | {"expert_tp": design["expert_tp"] or usual}
    values |= {"dp": dp, "global_batch": workload.global_batch_max}
    return Plan(*(np.array([values.get(knob, 0)], float) for knob in Plan._fields))


def _solved(figures: Figures, workload: Training, design: Design, dp: int | None) -> Design:
    """With the blank plan cells filled by the solver of `evaluate`. Where none fits, the smallest stands in.

    The design has its software's settings.
    """
    design = _implied(workload, design, dp)
    designs, task = TrainingDesigns.of([design]), workload.task
    allocation = allocate(shared(machine_of(figures, designs)))
    bounds = (Bound("dp", "min", dp), Bound("dp", "max", dp)) if dp else ()
    if not (whole := all(design[knob] is not None for knob in _DEGREES)):
        solver: Solver[TrainingDesigns] = workload.solver(figures)
        best = solver.solve(designs, allocation, bounds).solved
        if len(best) and dp in (None, best.dp.item()):
            return best.row(0)
    problem = problem_of(figures, designs, allocation)
    spec = shared(spec_of(task, problem, plan_of(designs), bounds, chance=EVEN_CHANCE))
    if whole:
        placed = _given_layout(workload, design, dp)
    else:
        rejected = Counter([f"dp is not {dp}"] * bool(dp))
        found = layouts(task.job, spec.scope, rejected).astype(float)
        placed = Plan(*found[:, found[Plan._fields.index("dp")] == dp] if dp else found)
        if not np.size(placed.tp):
            raise InputError(f"no plan fills the blank cells: {'; '.join(+rejected)}")
    savings = spec.scope.savings
    _, plan, least_bytes = fitted(task.job, placed, spec.settings, spec.room_bytes, savings)
    if not np.size(plan.tp):
        plan = fitted(task.job, placed, spec.settings, least_bytes.min(), savings).plan
    one = stepped(task.job, problem, plan)
    place = np.lexsort(np.broadcast_arrays(one.step_s, one.memory.offloaded > one.offload_room_bytes))[:1]
    return with_plan(designs, rows_of(plan, place)).row(0)


def _scale_label(gpus: int) -> str:
    for least, most in ((1, 8), (9, 64), (65, 512), (513, 3072)):
        if gpus <= most:
            return f"{least} to {most:,} GPUs"
    return "3,073 GPUs or more"


def _method(row: Row) -> dict[str, Any]:
    """The workload's keys that say what is trained. A rank alone means LoRA."""
    keys: dict[str, Any] = {"lora_rank": count(row, "lora_rank", 65_536)}
    for name in _METHOD_COLUMNS:
        if (text := row.text(name)) is not None:
            with located(f"{row.where}: {name} is {text[:80]!r}"):
                keys[name] = read_value(Training.keys[name], text)
    if keys["lora_rank"] and keys.setdefault("method", "lora") == "full":
        raise row.error("lora_rank", "needs a method of lora or qlora")
    return {name: value for name, value in keys.items() if value is not None}


def _as_in_recipe(catalog: Catalog, method: dict[str, Any], design: Design) -> tuple[dict[str, Any], Design]:
    """A run of LoRA that names its software has, in its blank cells, the settings of that one's recipes."""
    profile = catalog.entry("software", design["software"])
    chip = catalog.entry("accelerator", design["accelerator"]).origin
    if design["precision"] in ("fp8", "fp4") and chip in profile.get("recipe_lora_fp8_attention", ()):
        design = design | {"attention_precision": design["attention_precision"] or "fp8"}
    return {"lora_targets": profile.get("recipe_lora_targets", "all")} | method, design


def release_of(row: Row, reader: Reader) -> str | None:
    """People also note versions in such a column, and those do not spoil a row."""
    try:
        month: str | None = reader.knob(row, "release")
    except InputError as error:
        warnings.warn(f"{error}; it is not read", stacklevel=2)
        return None
    return month


def _case(row: Row, reader: Reader) -> Case:
    name, shape = reader.model(row)
    batch, seq_len = required(row, "global_batch", MOST_BATCH), required(row, "seq_len", MOST_SEQ_LEN)
    keys = {"tokens": batch * seq_len, "seq_len": seq_len, "global_batch": (batch, batch), "decode_ms": 0}
    # A table that says nothing of offload has none: it would make every run fit.
    fixed: dict[str, Any] = (
        {} if "offload" in row.cells or row.text("offload_layers") else {"offload": "none"}
    )
    columns = (name for name in (*CLUSTER_COLUMNS, *_PLAN_COLUMNS) if name != "release")
    design = joined(row, reader.design(row, columns, release=release_of(row, reader), **fixed))
    method = _method(row)
    if method.get("method", "full") != "full" and row.text("software"):
        method, design = _as_in_recipe(reader.catalog, method, design)
    workload = Training.of(name, shape, keys | method)
    design = with_profile(reader.catalog, TrainingDesigns.of([design])).row(0)
    for knob, way in COUNTED_WAYS.items():  # beside these, a blank is all layers
        if design[knob] == way and design[f"{knob}_layers"] is None:
            design[f"{knob}_layers"] = int(shape.layers)
        if (design[f"{knob}_layers"] or 0) > shape.layers:
            raise row.error(f"{knob}_layers", f"the model has {shape.layers} layers")
    precision, accelerator = design["precision"], design["accelerator"]
    if not reader.catalog.entry("accelerator", accelerator).get(f"{precision}_tflop_s", 1):
        raise row.error("precision", f"{accelerator} has no such units")
    dp = None if row.text("dp") == "auto" else count(row, "dp", MAX_GPUS)
    with located(row.where):
        design = _solved(reader.figures, workload, design, dp)
    family = workload.family
    labels = {
        "accelerator": accelerator,
        "family": family,
        "software": design["software"],
        "scale": _scale_label(design["gpus"]),
    }
    return Case(Run(workload, design), f"{name} on {accelerator}", labels, NOISE[family], family)


def _claim(catalog: Catalog, runs: Sequence[Run]) -> tuple[TrainingDesigns, Claim]:
    designs, jobs = (
        TrainingDesigns.of([run.design for run in runs]),
        stacked([one.task.job for one, _ in runs]),
    )
    # A run that used a part of each domain was still made on the machine that its vendor sells.
    native = looked_up(catalog, "accelerator", designs.accelerator, "scale_up_domain")
    sold = designs.filled(scale_up_domain=np.maximum(designs.scale_up_domain, native))
    return sold, claim_of(catalog, column([run.workload.family for run in runs], object), jobs, designs)


def _predict(figures: Figures, runs: Sequence[Run]) -> dict[str, Array]:
    """The step of `evaluate`, with data that always arrives in time."""
    catalog, designs = figures.catalog, TrainingDesigns.of([run.design for run in runs])
    machine = machine_of(figures, designs)
    problem = problem_of(figures, designs, allocate(machine))
    jobs = stacked([one.task.job for one, _ in runs])
    one = stepped(jobs, problem, plan_of(designs))
    held = memory_columns(problem, one.memory)
    p_fits = held["p_fits"] * (one.memory.offloaded <= one.offload_room_bytes)
    error = error_factor(figures, gap_of(catalog, *_claim(catalog, runs))) if figures.drawn else 1.0
    return {
        _STEP.predicted: error * one.step_s * (1 + one.flap_share),
        _MEMORY.predicted: held["memory_gb"],
        "predicted_fits": np.asarray(p_fits >= EVEN_CHANCE),
        "predicted_p_fits": p_fits,
        _RESERVED.predicted: held["memory_reserved_gb"],
    }


def _fits(outcomes: Sequence[Outcome]) -> dict[str, float]:
    ran, failed = [], []
    for one in outcomes:
        oom = None
        with suppress(InputError):  # like any measured cell, it cannot spoil the row
            oom = one.row.flag("oom")
        if oom:
            failed.append(one.predicted["predicted_fits"])
        elif oom is not None or one.measured:
            ran.append(one.predicted["predicted_fits"])
    counts = {"ran": len(ran), "ran_and_said_to_fit": sum(ran)}
    counts |= {"out_of_memory": len(failed), "out_of_memory_and_said_so": len(failed) - sum(failed)}
    return counts if ran or failed else {}


def _ranking(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """For a job measured under several plans: how much slower the predicted best ran than the best."""
    contests: dict[tuple[object, ...], list[Outcome]] = {}
    for one in (one for one in outcomes if _STEP.column in one.measured):
        workload, design = one.case.inputs
        held = (design[knob] for knob in (*CLUSTER_COLUMNS, "precision", "software"))
        contests.setdefault((one.case.labels.get("source"), workload, *held), []).append(one)
    regrets = [
        min(plans, key=lambda one: one.predicted[_STEP.predicted]).measured[_STEP.column]
        / min(one.measured[_STEP.column] for one in plans)
        - 1
        for plans in contests.values()
        if len(plans) >= LEAST_RANKED_PLANS
    ]
    if not regrets:
        return {}
    return {"jobs": len(regrets), "mean_slowdown": float(np.mean(regrets)), "worst_slowdown": max(regrets)}


def _checks(outcomes: Sequence[Outcome]) -> dict[str, dict[str, float]]:
    found = {"fits": _fits(outcomes), "first_ranked_plan": _ranking(outcomes)}
    return {title: figures for title, figures in found.items() if figures}


TRAINING = Kind(
    name="training",
    marks=("seq_len", "global_batch", "micro_batch", "step_time_s", "zero_stage", "recompute"),
    required=("model", "accelerator", "gpus", "seq_len", "global_batch"),
    optional=(*CLUSTER_COLUMNS, *_PLAN_COLUMNS, *_METHOD_COLUMNS, "dp", "lora_rank", "oom", *_UNUSED),
    measures=(_STEP, _MEMORY, _RESERVED),
    added=(
        _STEP.predicted,
        *_STEP.ends,
        _MEMORY.predicted,
        "predicted_fits",
        "predicted_p_fits",
        _RESERVED.predicted,
        *_RESERVED.ends,
    ),
    case=_case,
    predict=_predict,
    constants=training_constants,
    checks=_checks,
    claim=_claim,
    job=("model", "seq_len", "precision", "method", "lora_rank", "gpus"),
    ratio_trust=1.5,
)
