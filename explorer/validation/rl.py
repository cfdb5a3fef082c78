"""Tables of RL steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from explorer.catalog.entries import Catalog, fold
from explorer.cluster.allocation import allocate
from explorer.cluster.claims import Claim
from explorer.cluster.figures import Figures
from explorer.cluster.machine import looked_up, machine_of
from explorer.cluster.model_error import error_factor, gap_of
from explorer.cluster.records import column, shared
from explorer.errors import InputError
from explorer.model.arrays import Array
from explorer.model.rl.lengths import cut_mean_tokens
from explorer.model.rl.step import weight_trip_s
from explorer.readers.tables import Row
from explorer.schema.designs import Design
from explorer.validation import rl_job
from explorer.validation.constants import priors_of, shared_constant
from explorer.validation.kind import Case, Constant, Kind, Measure, Tie
from explorer.validation.rows import CLUSTER_COLUMNS, Reader, joined, stacked
from explorer.validation.serving import profile_of
from explorer.validation.training import release_of
from explorer.workloads.kinds import knobs_of
from explorer.workloads.rl import outcomes
from explorer.workloads.rl.claim import FAMILY, claim_of
from explorer.workloads.rl.designs import SYNC, RlDesigns
from explorer.workloads.rl.inputs import ROLLOUT_KNOBS, problem_of
from explorer.workloads.rl.kind import Rl

NOISE, NOISE_WITHOUT_LENGTHS = 0.12, 0.25
STREAMING_MODE = "async-4"  # stands for a stream of samples whose answers outlive a change of weights

_PLAN_COLUMNS = tuple(name for name, knob in knobs_of("rl").items() if knob.section == "plan")
_TRAIN_DEGREES = {f"train_{name}": name for name in ("tp", "cp", "pp", "ep")} | {"train_gpus": "trainer_gpus"}
_STEP = Measure("step_time_s", "predicted_step_time_s", spread=True)
_RATE = Measure("tokens_s_gpu", "predicted_tokens_s_gpu", fitted=False)  # mostly the step, said again
_PARTS = tuple(
    Measure(name, f"predicted_{name}", noise=2.0)
    for name in ("time_rollout_s", "logprob_s", "time_update_s", "time_sync_s")
)
_USED = ("predicted_output_tokens", "predicted_rollout_gpus")


class Run(NamedTuple):
    workload: Rl
    design: Design  # with its plan
    has_lengths: bool  # if not, its mean answer follows the catalogue's `unpublished_answer_tokens`
    only_sync: bool


def _mode(row: Row, reader: Reader, assumed: list[str]) -> str:
    typed = fold(row.text("rl_mode") or "")
    if typed == rl_job.STREAMING:
        assumed.append(f"fully-async is taken as {STREAMING_MODE}")
        return STREAMING_MODE
    if not typed:
        mode = "async-1" if row.text("rollout_gpus") else SYNC
        assumed.append(f"rl_mode is {mode}")
        return mode
    return "async-1" if typed == rl_job.ONLY_SYNC else reader.knob(row, "rl_mode", "rl") or SYNC


def _even_domain(catalog: Catalog, design: Design) -> int | None:
    """For a job that fills no whole number of racks: the equal part of each that it takes, if any."""
    gpus, domain = design["gpus"], design["scale_up_domain"]
    each, rest = divmod(gpus, -(-gpus // domain))
    whole_servers = (
        not rest and each % catalog.entry("accelerator", design["accelerator"])["gpus_per_server"] == 0
    )
    return int(each) if whole_servers and each < domain < gpus else None


def _design(row: Row, reader: Reader, assumed: list[str]) -> Design:
    """A replica is `rollout_tp` GPUs unless the table says more, as in the engines' own defaults."""
    release = release_of(row, reader)
    fixed: dict[str, Any] = {"rl_mode": _mode(row, reader, assumed), "release": release}
    fixed |= {
        knob: reader.knob(row, name, "rl", knob) for name, knob in _TRAIN_DEGREES.items() if row.text(name)
    }
    if "offload" not in row.cells and not row.text("offload_layers"):  # as in a table of training runs
        fixed["offload"] = "none"
    if not any(map(row.text, ROLLOUT_KNOBS[1:])):
        fixed |= dict.fromkeys(ROLLOUT_KNOBS[1:], 1)
    if release and not row.text("rollout_software"):
        usual = reader.catalog.entry("engine", reader.catalog.entry("rl", "default")["engine"])
        fixed["rollout_software"] = profile_of(
            reader.catalog, next(iter(usual["engines"]), None), int(release[:4])
        )
    columns = [name for name in (*CLUSTER_COLUMNS, *_PLAN_COLUMNS) if name not in fixed]
    design = joined(row, reader.design(row, columns, "rl", **fixed))
    if not row.text("scale_up_domain") and (even := _even_domain(reader.catalog, design)):
        assumed.append(f"it used {even} GPUs of each scale-up domain")
        return reader.design(row, columns, "rl", **fixed, scale_up_domain=even)
    return design


def _solved(row: Row, figures: Figures, workload: Rl, design: Design, assumed: list[str]) -> Design:
    """With the blank cells solved as in `evaluate`. It ran, so degrees that do not fit are solved too."""
    solver, reasons = workload.solver(figures), []
    sides = {"trainer's": [*_TRAIN_DEGREES.values(), "offload"], "rollouts'": [*ROLLOUT_KNOBS]}
    for opened in ((), ("trainer's",), ("rollouts'",), tuple(sides)):
        designs = RlDesigns.of([design | {knob: None for side in opened for knob in sides[side]}])
        solved, refusals = solver.solve(designs, allocate(shared(machine_of(figures, designs))), ())
        if not refusals:
            assumed += [f"the {side} plan does not fit as given, and is solved" for side in opened]
            if design["rl_mode"] != SYNC and not (design["rollout_gpus"] or design["trainer_gpus"]):
                assumed.append("the split of the GPUs is solved")
            return solved.row(0)
        reasons.append(refusals[0].reason)
    raise InputError(f"{row.where}: {reasons[0]}")


def _case(row: Row, reader: Reader) -> Case:
    name, shape = reader.model(row)
    job = rl_job.job_of(row, reader.figures)
    workload, assumed = Rl.of(name, shape, job.values), list(job.assumed)
    design = _solved(row, reader.figures, workload, _design(row, reader, assumed), assumed)
    labels = {
        "accelerator": design["accelerator"],
        "model": name,
        "framework": row.text("framework") or "unnamed",
        "mode": design["rl_mode"].partition("-")[0],
        "lengths": "published" if job.has_lengths else "assumed",
    }
    return Case(
        Run(workload, design, job.has_lengths, job.only_sync),
        f"{name} on {design['accelerator']}",
        labels,
        NOISE if job.has_lengths else NOISE_WITHOUT_LENGTHS,
        "" if job.only_sync else FAMILY,
        assumptions=tuple(assumed),
    )


def _claim(catalog: Catalog, runs: Sequence[Run]) -> tuple[RlDesigns, Claim]:
    designs = RlDesigns.of([run.design for run in runs])
    job, loop = stacked([(run.workload.task.update.job, run.workload.loop) for run in runs])
    native = looked_up(catalog, "accelerator", designs.accelerator, "scale_up_domain")
    sold = designs.filled(scale_up_domain=np.maximum(designs.scale_up_domain, native))
    return sold, claim_of(catalog, job, loop, designs)


def _predict(figures: Figures, runs: Sequence[Run]) -> dict[str, Array]:
    """The step of `evaluate`. As frameworks log them, the parts are whole, and not only what is exposed."""
    catalog, designs = figures.catalog, RlDesigns.of([run.design for run in runs])
    job, loop = stacked([(run.workload.task.update.job, run.workload.loop) for run in runs])
    allocation = allocate(machine_of(figures, designs))
    problem = problem_of(figures, job.shape, designs, allocation)
    usual = figures.entry("rl", "default")["unpublished_answer_tokens"]
    guessed = cut_mean_tokens(usual, loop.max_output_tokens, problem.framework.length_spread)
    has_lengths = column([run.has_lengths for run in runs], bool)
    loop = loop._replace(output_tokens=np.where(has_lengths, loop.output_tokens, guessed))
    train, generate = outcomes.sides(job, loop, problem, designs)
    step = outcomes.step_of(loop, problem, train, generate)
    error = error_factor(figures, gap_of(catalog, *_claim(catalog, runs))) if figures.drawn else 1.0
    whole = np.where(column([run.only_sync for run in runs], bool), np.nan, 1.0)
    domain = allocation.machine.hw.cluster.domain
    return {
        _STEP.predicted: whole * error * step.total,
        _RATE.predicted: whole * loop.tokens / step.total / designs.gpus,
        "predicted_time_rollout_s": whole * generate.rollout.total,
        "predicted_logprob_s": whole * train.learning.forward,
        "predicted_time_update_s": whole * step.update,
        "predicted_time_sync_s": weight_trip_s(
            allocation.net, job.shape, problem.framework, designs.gpus_used, domain
        ),
        "predicted_output_tokens": whole * loop.output_tokens,
        "predicted_rollout_gpus": designs.rollout_gpus,
    }


def _constants(catalog: Catalog) -> tuple[list[Constant], list[Tie]]:
    return [shared_constant("rl", ["default"], *pair) for pair in priors_of(catalog, "rl").items()], []


RL = Kind(
    name="rl",
    marks=("rl_mode", "samples_per_step", "rollouts_per_prompt", "rollout_gpus", "rollout_tp"),
    one_mark_tells=True,
    required=("model", "accelerator", "gpus"),
    optional=(*CLUSTER_COLUMNS, *_PLAN_COLUMNS, *_TRAIN_DEGREES, *rl_job.COLUMNS, "framework", "wait_s",
              "reference_s"),
    measures=(_STEP, _RATE, *_PARTS),
    added=(_STEP.predicted, *_STEP.ends, _RATE.predicted, *(one.predicted for one in _PARTS), *_USED),
    case=_case,
    predict=_predict,
    constants=_constants,
    assumes=True,
    claim=_claim,
    job=("model", "framework", "algorithm", "precision", "rl_mode", "gpus", "samples_per_step"),
)  # fmt: skip
