"""Generating a batch of answers, which drains until the longest ends. Uncited forms are our own."""

from typing import NamedTuple

import numpy as np

from explorer.model.arrays import Array, expected_maximum
from explorer.model.rl.lengths import answer_tokens, stretches
from explorer.model.rl.records import Framework, Loop
from explorer.model.serving.memory import reusable_tokens
from explorer.model.serving.prefix import Reuse, prompt_of
from explorer.model.serving.records import Plan, Stack, Traffic
from explorer.model.serving.replica import most_running, prefiller
from explorer.model.serving.step import Batch, step

TAIL_SHARE = 0.1  # of the answers; with fewer still running, the batch is in its tail


class Rollout(NamedTuple):
    """Seconds for each step's samples."""

    prefill: Array
    decode: Array
    tail: Array
    environment: Array

    @property
    def total(self) -> Array:
        return self.prefill + self.decode + self.tail + self.environment


def _prefill_s(stack: Stack, plan: Plan, loop: Loop, samples: Array, sharers: Array) -> Array:
    """One of a prompt's answers computes it, and the others find it in the cache."""
    traffic, found = Traffic(loop.input_tokens, 0.0, loop.input_tokens), Reuse(1 - 1 / sharers)
    one = prefiller(stack, plan, traffic, found)
    # However idle the replica, the first of them passes through whole.
    first = prompt_of(stack, traffic)
    return np.maximum(samples / one.requests_per_s, first.chunks * step(stack, plan, first.batch(1.0)).total)


def rollout(
    stack: Stack, plan: Plan, loop: Loop, framework: Framework, *, replicas: Array, batches: Array
) -> Rollout:
    """With the samples of so many steps in flight together, dealt evenly to the replicas.

    The lane with most answers left sets the pace. What its KV cache cannot hold at some length takes
    turns, with nothing lost to preemption.
    """
    samples = loop.samples * batches
    own = np.ceil(samples / replicas)
    sharers = np.clip(own / plan.attention_dp, 1, loop.rollouts_per_prompt)
    spared_tokens = reusable_tokens(stack, loop.input_tokens) * (1 - 1 / sharers)
    lengths = answer_tokens(loop.output_tokens, loop.max_output_tokens, framework.length_spread)
    start, tokens, share = stretches(lengths)
    context = loop.input_tokens + start + tokens / 2
    lanes = plan.attention_dp * plan.pp  # an answer stays in its lane, and lanes move in lockstep
    by_chance = expected_maximum(replicas * lanes) * np.sqrt(lanes * own * share * (1 - share))
    left = np.clip(own * share + by_chance, 1, own)
    running = np.clip(most_running(stack, plan, Traffic(context - spared_tokens, 0.0)), 1, left)
    token_s = step(stack, plan, Batch(running, context)).total
    reached = 1 - (1 - share) ** samples  # the chance that any answer is as long
    time_s = reached * tokens * left / running * (token_s + framework.rollout_step_s)
    in_tail = share < TAIL_SHARE
    return Rollout(
        prefill=_prefill_s(stack, plan, loop, own, sharers) / batches,
        decode=np.sum(time_s * np.logical_not(in_tail), axis=0) / batches,
        tail=np.sum(time_s * in_tail, axis=0) / batches,
        environment=loop.environment_s / batches,
    )
