"""One step of RL: rollouts, scoring, the update, and the weights' trip back. Uncited forms are our own."""

from typing import NamedTuple

import numpy as np

from explorer.model import transformer as tf
from explorer.model.arrays import Array, Flags, soft_max
from explorer.model.blocks import mlp
from explorer.model.network.collectives import place, send_s
from explorer.model.network.rates import Network
from explorer.model.rl.lengths import answer_tokens, attended_tokens
from explorer.model.rl.records import Framework, Loop
from explorer.model.training.memory import Memory
from explorer.model.training.records import Job, Plan
from explorer.model.training.weights import WEIGHT_BYTES

ATTENTION_MATRICES = 4
PASSES_IN_AN_UPDATE = 3  # a backward pass costs two forward ones


class Learning(NamedTuple):
    """The trainer's seconds in each step."""

    forward: Array  # one pass over every sample
    update: Array
    swap: Array


class Step(NamedTuple):
    """Exposed seconds, which add up to the step."""

    rollout: Array
    logprob: Array
    update: Array
    sync: Array
    driver: Array

    @property
    def total(self) -> Array:
        return sum(self)


def unpacked(job: Job, plan: Plan, loop: Loop, framework: Framework) -> tuple[Job, Plan]:
    """One update as the kernels see it: its tokens spread evenly over the plan's micro-batches.

    The plan's sequences are packs with room for the longest sample, but attention stays inside each sample.
    """
    lengths = answer_tokens(loop.output_tokens, loop.max_output_tokens, framework.length_spread)
    seq_len = attended_tokens(loop.input_tokens, lengths)
    count = plan.micro_batches
    micro_batch = loop.tokens / loop.updates / seq_len / (plan.dp * count)
    # Half a micro-batch short, so that rounding up gives the same count.
    return job._replace(seq_len=seq_len), plan._replace(
        micro_batch=micro_batch, global_batch=(count - 0.5) * plan.dp * micro_batch
    )


def parked_bytes(loop: Loop, held: Memory, in_turns: Flags) -> Array:
    """What leaves a trainer's GPU and comes back in each step: for the engine, the critic, the reference."""
    return (in_turns + loop.critic) * (held.weights + held.optimizer) + loop.reference * held.weights


def learning(
    shape: tf.Shape,
    loop: Loop,
    framework: Framework,
    *,
    update_s: Array,
    passes_s: Array,
    recomputed: Array,
    swap_s: Array,
) -> Learning:
    """From the training model's time for one update, and the part of it that is forward and backward."""
    scale = loop.updates / np.where(
        shape.experts > 0, framework.expert_update_efficiency, framework.update_efficiency
    )
    forward_s = passes_s / (PASSES_IN_AN_UPDATE + recomputed)
    return Learning(
        scale * forward_s, scale * (1 + loop.critic) * update_s, swap_s / framework.swap_efficiency
    )


def weight_trip_s(net: Network, shape: tf.Shape, framework: Framework, gpus: Array, domain: Array) -> Array:
    """The two sides shard differently, so each tensor is broadcast whole, and each GPU keeps its part.

    The whole model thus crosses the slowest link between them, however many GPUs there are.
    """
    size_bytes = WEIGHT_BYTES * tf.parameters(shape)
    return (gpus > 1) * send_s(net, place(gpus, 1.0, domain), size_bytes) / framework.broadcast_efficiency


def turn_s(shape: tf.Shape, framework: Framework) -> Array:
    """On shared GPUs the engine sleeps and wakes, and is handed each tensor. Every expert has its own."""
    matrices = ATTENTION_MATRICES + mlp.matrices(shape) * (1 + mlp.moe_share(shape) * shape.experts)
    return framework.switch_s + shape.layers * matrices * framework.tensor_s


def step(
    loop: Loop, framework: Framework, learn: Learning, *, rollout_s: Array, trip_s: Array, in_turns: Flags
) -> Step:
    """On separate GPUs the two sides run at once, and `rollout` is what the trainer waits. Both stop for
    the weights.
    """
    logprob_s, driver_s = loop.scoring_passes * learn.forward, loop.tokens * framework.driver_s
    trainer_s = logprob_s + learn.update + learn.swap + driver_s
    return Step(
        rollout=np.where(in_turns, rollout_s, np.maximum(soft_max(rollout_s, trainer_s) - trainer_s, 0)),
        logprob=logprob_s,
        update=learn.update,
        sync=trip_s + learn.swap,
        driver=driver_s,
    )
