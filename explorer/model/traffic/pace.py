"""How a replica's steps lengthen with its batch, from a few evaluations of the step model.

A `Pace` depends on the plan and on the lengths, but not on the rate. Uncited forms are our own.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.model.arrays import TINY, Array
from explorer.model.serving.memory import kv_capacity
from explorer.model.serving.prefix import Prompt, full_chunks, prompt_of
from explorer.model.serving.records import Plan, Stack, Traffic
from explorer.model.serving.replica import most_running
from explorer.model.serving.step import Batch, Span, step, tokens_per_step
from explorer.model.traffic.demand import Demand

# Of the largest batch, on an axis before those of the designs. Between them, times are linear.
RUNGS = np.array([0, 1 / 81, 1 / 27, 1 / 9, 1 / 3, 2 / 3, 1]).reshape(-1, 1, 1)
FEWEST_STEPS = 1e-3  # of an answer that ends with its first token


class Reading(NamedTuple):
    """The work of the mean prompt."""

    each_s: Array  # that it adds to full steps
    alone_s: Array  # of a step with one of its chunks and nothing else
    beside_s: Array  # the same, beside the largest batch
    chunks: Array
    full: Array  # chunks in a full step
    lanes: Array
    ready: Array  # those that have a prompt, when held prompts start
    attention_share: Array  # which grows with the square of the length
    hit_rate: Array


class Decoding(NamedTuple):
    most: Array  # requests at once
    steps: Array  # of the mean request
    step_s: tuple[Array, ...]  # with no prompt, at each of RUNGS


NO_READING = Reading(0.0, 0.0, 0.0, 1.0, 1e9, 1.0, 1.0, 0.0, 0.0)
NO_DECODING = Decoding(1.0, 0.0, (0.0,) * len(RUNGS))


class Pace(NamedTuple):
    reading: Reading = NO_READING
    decoding: Decoding = NO_DECODING

    def stretched(self, factor: Array) -> "Pace":
        read, step_s = self.reading, tuple(factor * one for one in self.decoding.step_s)
        times = {name: factor * getattr(read, name) for name in ("each_s", "alone_s", "beside_s")}
        return Pace(read._replace(**times), self.decoding._replace(step_s=step_s))


def mean_request(demand: Demand) -> Traffic:
    prompts = demand.prompts.mean
    figures = (prompts, demand.outputs.mean, prompts - demand.fresh.mean, demand.working_set_tokens)
    return Traffic(*np.array(figures))


def held_request(demand: Demand) -> Traffic:
    """The mean of those in the batch, where long answers stay longest."""
    return Traffic(demand.held_input_tokens, demand.outputs.mean * (1 + demand.outputs.cv2))


def context(demand: Demand) -> Array:
    held = held_request(demand)
    return held.input_tokens + held.output_tokens / 2


def batches(most: Array) -> Array:
    """At each of RUNGS."""
    return np.asarray(1 + RUNGS * (most - 1))


def along(rungs: Array, values: Array, at: Array) -> Array:
    """Linear between the rungs, which do not fall; level beyond them."""
    rungs, values = np.asarray(rungs), np.asarray(values)
    way = np.clip((at - rungs[:-1]) / np.maximum(rungs[1:] - rungs[:-1], TINY), 0, 1)
    found: Array = values[0] + (way * (values[1:] - values[:-1])).sum(axis=0)
    return found


def largest(rungs: Array, surplus: Array) -> Array:
    """The largest value at which a surplus, linear between the rungs, is not yet negative."""
    rungs, surplus = np.broadcast_arrays(rungs, surplus)
    way = np.clip(surplus[:-1] / np.maximum(surplus[:-1] - surplus[1:], TINY), 0, 1)
    reached = np.where(surplus[:-1] > 0, rungs[:-1] + way * (rungs[1:] - rungs[:-1]), rungs[0])
    found: Array = reached.max(axis=0)
    return found


def on_rungs(values: tuple[Array, ...]) -> NDArray[Any]:
    return np.stack(np.broadcast_arrays(*map(np.atleast_2d, values)))


def prompt_for(stack: Stack, demand: Demand, hit_rate: Array) -> Prompt:
    """Most tokens lie in the long prompts, and so attend to more keys than those of the mean one."""
    prompt, longer = prompt_of(stack, mean_request(demand), hit_rate), 1 + demand.prompts.cv2
    span = prompt.span
    return prompt._replace(span=Span(span.tokens * longer, span.prefix_tokens * longer, span.hit_rate))


def ready_lanes(stack: Stack, plan: Plan) -> Array:
    """Groups have queues of their own, so some of them have no prompt ready when the others start."""
    return (1 + (plan.attention_dp - 1) * stack.engine.gather_share) * plan.pp


def decoding(stack: Stack, plan: Plan, demand: Demand, *, apart: bool = False) -> Decoding:
    """The first token comes with the prompt, or in a pool `apart` from a step of its own."""
    most = np.maximum(np.floor(most_running(stack, plan, held_request(demand))), 1)
    step_s = np.asarray(step(stack, plan, Batch(batches(most), context(demand))).total)
    steps = np.maximum((demand.outputs.mean - 1) / tokens_per_step(stack) + apart, FEWEST_STEPS)
    return Decoding(most, steps, tuple(np.maximum.accumulate(step_s)))


def reading(
    stack: Stack, plan: Plan, demand: Demand, hit_rate: Array, beside: Decoding = NO_DECODING
) -> Reading:
    prompt = prompt_for(stack, demand, hit_rate)
    places = np.maximum(kv_capacity(stack, plan, Traffic(demand.prompts.mean, 0.0)), 1)
    full = np.minimum(full_chunks(stack, plan, prompt), places)
    running = beside.most * (beside.steps > 0)
    batch = prompt.batch(on_rungs((1.0, 1.0, full)))
    parts = step(
        stack, plan, batch._replace(sequences=on_rungs((0.0, running, running)), context=context(demand))
    )
    (alone_s, beside_s, full_s), attention_s = np.asarray(parts.total), np.asarray(parts.attention)
    added_s = np.maximum(full_s - beside.step_s[-1], TINY)
    share = np.clip((attention_s[2] - attention_s[1] + attention_s[0]) / added_s, 0, 1)
    lanes = plan.attention_dp * plan.pp
    return Reading(
        added_s * prompt.chunks / full,
        alone_s,
        beside_s,
        prompt.chunks,
        full,
        lanes,
        ready_lanes(stack, plan),
        share,
        hit_rate,
    )


def lone_s(pace: Pace, batch: Array, step_s: Array) -> Array:
    """What the mean prompt adds to steps of `step_s`, in which it meets no other."""
    read, most = pace.reading, pace.decoding.most
    mixed_s = read.alone_s + (read.beside_s - read.alone_s) * batch / most
    return read.chunks * np.maximum(mixed_s - step_s, 0.2 * read.each_s / read.chunks)
