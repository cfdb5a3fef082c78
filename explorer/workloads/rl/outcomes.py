"""The result columns of RL plans, at nominal figures or under draws. The solver weighs these too."""

from typing import NamedTuple

import numpy as np

from explorer.cluster.records import shared
from explorer.model.arrays import HOUR_S, Array, exposed
from explorer.model.precision import peak_flop_per_s
from explorer.model.reliability import flap_stall_share
from explorer.model.rl import step as rl
from explorer.model.rl.records import Loop
from explorer.model.rl.rollout import Rollout, rollout
from explorer.model.serving import records as serving
from explorer.model.serving.memory import chance_of_fitting, kv_capacity
from explorer.model.tiers import seconds_per_byte
from explorer.model.training.memory import memory
from explorer.model.training.records import Job, Plan
from explorer.workloads.rl.designs import RlDesigns
from explorer.workloads.rl.inputs import Problem, Task, replica_of
from explorer.workloads.training import outcomes as training
from explorer.workloads.training.inputs import plan_of


class Trainer(NamedTuple):
    """What one plan of the trainer comes to."""

    gpus: Array
    learning: rl.Learning
    forward_flops_per_token: Array
    outside_bytes: Array  # the most that a GPU keeps in slower tiers
    room_bytes: Array  # that those have for it
    memory_gb: Array
    memory_reserved_gb: Array
    p_fits: Array


class Generator(NamedTuple):
    """What some replicas of one shape come to."""

    gpus: Array
    rollout: Rollout
    kv_samples: Array
    p_fits: Array


def trainer(job: Job, loop: Loop, problem: Problem, plan: Plan) -> Trainer:
    held = memory(job, plan, problem.trainer.settings)
    samples, spread = rl.unpacked(job, plan, loop, problem.framework)
    one = training.stepped(samples, problem.trainer, spread)
    parked = rl.parked_bytes(loop, held, problem.in_turns)
    outside = parked + held.offloaded * (1 + loop.critic)
    # ZeRO 3 gathers the weights in a forward pass too; otherwise only an update has such traffic.
    updating_s = one.parts.optimizer + (plan.zero_stage < 3) * one.parts.dp
    learning = rl.learning(
        job.shape,
        loop,
        problem.framework,
        update_s=one.step_s,
        passes_s=one.step_s - updating_s,
        recomputed=plan.recomputed(job),
        swap_s=2 * parked * seconds_per_byte(one.spill.tiers, outside),
    )
    flops = training.model_flops_per_token(samples) / rl.PASSES_IN_AN_UPDATE
    columns = training.memory_columns(problem.trainer, held)
    return Trainer(plan.gpus, learning, flops, outside, one.offload_room_bytes, **columns)


def longest_of(loop: Loop) -> serving.Traffic:
    return serving.Traffic(loop.input_tokens, loop.max_output_tokens)


def generator(loop: Loop, problem: Problem, plan: serving.Plan, replicas: Array) -> Generator:
    stack, batches = problem.stack, np.maximum(problem.lag, 1)
    return Generator(
        replicas * plan.gpus,
        rollout(stack, plan, loop, problem.framework, replicas=replicas, batches=batches),
        kv_capacity(stack, plan, serving.Traffic(loop.input_tokens + loop.output_tokens, 0.0)),
        chance_of_fitting(stack, plan, longest_of(loop)),
    )


def sides(job: Job, loop: Loop, problem: Problem, solved: RlDesigns) -> tuple[Trainer, Generator]:
    """The job and the loop may have a row for each design."""
    plan, replica = shared((plan_of(solved), replica_of(solved)))
    return trainer(job, loop, problem, plan), generator(loop, problem, replica, solved.rollout_replicas)


def gpus_used(problem: Problem, train: Trainer, generate: Generator) -> Array:
    return np.where(problem.in_turns, np.maximum(train.gpus, generate.gpus), train.gpus + generate.gpus)


def step_of(loop: Loop, problem: Problem, train: Trainer, generate: Generator) -> rl.Step:
    allocation, gpus = problem.trainer.allocation, gpus_used(problem, train, generate)
    shape, domain = problem.stack.shape, allocation.machine.hw.cluster.domain
    trip_s = rl.weight_trip_s(allocation.net, shape, problem.framework, gpus, domain)
    one = rl.step(
        loop,
        problem.framework,
        train.learning,
        rollout_s=generate.rollout.total,
        trip_s=trip_s + problem.in_turns * rl.turn_s(shape, problem.framework),
        in_turns=problem.in_turns,
    )
    stalls = 1 + flap_stall_share(*allocation.machine, train.gpus)
    return one._replace(logprob=stalls * one.logprob, update=stalls * one.update)


def _ideal_s(loop: Loop, problem: Problem, train: Trainer, gpus: Array) -> Array:
    """Of a step's model FLOPs at the dense peak. A prompt is generated from only once."""
    passes = loop.scoring_passes + rl.PASSES_IN_AN_UPDATE * (1 + loop.critic)
    generated = loop.samples * (loop.output_tokens + loop.input_tokens / loop.rollouts_per_prompt)
    peak = gpus * peak_flop_per_s(problem.stack.gpu, problem.trainer.settings.element_bytes)
    return (passes * loop.tokens + generated) * train.forward_flops_per_token / peak


def outcome(
    task: Task, problem: Problem, train: Trainer, generate: Generator, error: Array
) -> dict[str, Array]:
    """A failure on either side stops the job."""
    loop, gpus = task.loop, gpus_used(problem, train, generate)
    parts, ideal_s = step_of(loop, problem, train, generate), _ideal_s(loop, problem, train, gpus)
    error = np.maximum(error, ideal_s / parts.total)  # however far the model errs, no GPU beats its peak
    step_s = error * parts.total
    goodput, interval_s, _, failures_per_s = training.progress(task.update, problem.trainer, gpus)
    # Checkpoints fall between steps, so with long steps a failure loses more.
    goodput = goodput / (1 + failures_per_s * exposed(step_s, interval_s) / 2)
    return {
        "step_time_s": step_s,
        "tokens_per_s": loop.tokens / step_s,
        "mfu": ideal_s / step_s,
        "memory_gb": train.memory_gb,
        "memory_reserved_gb": train.memory_reserved_gb,
        "p_fits": train.p_fits * generate.p_fits,
        "offload_gb": train.outside_bytes / 1e9,
        "mtbf_hours": 1 / failures_per_s / HOUR_S,
        "checkpoint_interval_s": np.maximum(interval_s, step_s),
        "goodput": goodput,
        **training.run_columns(problem.trainer.allocation, task.steps * step_s / np.maximum(goodput, 1e-200)),
        **{f"time_{name}_s": error * part for name, part in parts._asdict().items()},
        "rollout_busy_s": error * generate.rollout.total,
        "rollout_tail_share": generate.rollout.tail / generate.rollout.total,
        "rollout_kv_samples": generate.kv_samples,
    }
