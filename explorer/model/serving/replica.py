"""One replica at steady load: both phases, prefill, decode, or one fixed batch. Uncited forms are our own."""

from typing import NamedTuple

import numpy as np

from explorer.model.arrays import TINY, Array, Flags
from explorer.model.serving.memory import kv_bytes, kv_capacity
from explorer.model.serving.prefix import Prompt, Reuse, full_chunks, prompt_of
from explorer.model.serving.records import Engine, Plan, Stack, Traffic
from explorer.model.serving.step import Batch, Step, step, tokens_per_step


class Service(NamedTuple):
    """Means at steady load."""

    requests_per_s: Array
    ttft_s: Array
    tpot_s: Array
    decoding: Step  # the part of tpot_s that is not other requests' prefill


class Prefiller(NamedTuple):
    """A replica that only does prefill."""

    requests_per_s: Array  # flat out
    alone_s: Array  # a prompt that meets no other
    crowded_s: Array  # a prompt in full steps
    prompts: Array  # that it then works on at once
    fetch_s: Array  # of a prefix


def queue_wait(engine: Engine, load: Array, servers: Array = 1.0) -> Array:
    """Mean wait in service times, for Poisson arrivals and equal services (M/D/c), at up to `most_load`.

    The approximation of Sakasegawa (1977), Ann. Inst. Statist. Math.; exact for one server.
    """
    busy: Array = np.minimum(load, engine.most_load)
    waiting_share: Array = busy ** (np.sqrt(2 * (servers + 1)) - 1)
    return waiting_share / (2 * servers * (1 - busy))


def most_running(stack: Stack, plan: Plan, traffic: Traffic) -> Array:
    """Requests that the KV cache and the engine admit at once."""
    return np.minimum(kv_capacity(stack, plan, traffic), stack.engine.max_batch * plan.attention_dp * plan.pp)


def _mean_context(traffic: Traffic) -> Array:
    return traffic.input_tokens + traffic.output_tokens / 2


def _per_token(stack: Stack, one: Step) -> Step:
    tokens = tokens_per_step(stack)
    return Step(*(part / tokens for part in one))


def _mixed_share(running: Array, prefill_share: Array, gathered: Array) -> Array:
    """Share of the steps that carry a prompt, if the scheduler holds prompts back for `gathered` chunks."""
    at_random = 1 - (1 - prefill_share) ** running
    return np.minimum(at_random, prefill_share * running / np.minimum(gathered, running))


class _Cycle(NamedTuple):
    """One request's stay in the batch."""

    running: Array
    plain: Step  # a step with no prompt
    mixed_s: Array  # a step with some
    mixed_share: Array
    prefill_s: Array
    total_s: Array


def _cycle(
    stack: Stack, plan: Plan, traffic: Traffic, prompt: Prompt, concurrency: Array, held: Array
) -> _Cycle:
    steps = prompt.chunks + traffic.output_tokens / tokens_per_step(stack)
    prefill_share, full = prompt.chunks / steps, full_chunks(stack, plan, prompt)
    admitted = np.minimum(most_running(stack, plan, traffic), full / prefill_share)
    running, context = np.maximum(np.minimum(concurrency, admitted), 1), _mean_context(traffic)
    # Groups have queues of their own, so some of them have no prompt ready when the others start.
    ready_share = np.where(plan.attention_dp > 1, stack.engine.gather_share, 1)
    mixed_share = _mixed_share(running, prefill_share, 1 + (np.minimum(held, full) - 1) * ready_share)
    chunks = running * prefill_share / mixed_share
    mixed = prompt.batch(chunks)._replace(
        sequences=np.maximum(running - chunks, 0), context=context, ragged=1.0 * (held <= 1)
    )
    plain = step(stack, plan, Batch(running, context))
    mixed_s = np.maximum(step(stack, plan, mixed).total, plain.total)
    total_s = steps * (plain.total + mixed_share * (mixed_s - plain.total))
    return _Cycle(running, plain, mixed_s, mixed_share, prompt.chunks * mixed_s, total_s)


def aggregated(
    stack: Stack, plan: Plan, traffic: Traffic, concurrency: Array, found: Reuse, held: Array = 1.0
) -> Service:
    """The service of a closed loop of `concurrency` requests, with prefill and decode in the same steps.

    The scheduler holds prompts back until it has `held` of them, to deal them evenly to groups and stages.
    Chunked prefill: Agrawal et al. (2024), arXiv:2403.02310. Rates: Little (1961), doi:10.1287/opre.9.3.383.
    """
    cycle = _cycle(stack, plan, traffic, prompt_of(stack, traffic, found.hit_rate), concurrency, held)
    running, plain_s, decode_s = cycle.running, cycle.plain.total, cycle.total_s - cycle.prefill_s
    # A prefix is fetched while the replica works for others: it costs throughput once its path is full.
    fetches_per_s = plan.attention_dp / np.maximum(found.fetch_s, TINY)
    fetch_s = found.fetch_s * (1 + queue_wait(stack.engine, (running - 1) / cycle.total_s / fetches_per_s))
    # A new request waits for the step under way, which is more likely a long one.
    others = 1 - 1 / running
    long_s = cycle.mixed_share * others * cycle.mixed_s
    under_way_s = others * (plain_s + long_s / (plain_s + long_s) * (cycle.mixed_s - plain_s))
    held_s = (np.minimum(held, running) - 1) / 2 * cycle.total_s / running
    wait_s = stack.engine.request_s + fetch_s + under_way_s + held_s
    requests_per_s = np.minimum(
        concurrency / (cycle.total_s + wait_s), np.minimum(running / cycle.total_s, fetches_per_s)
    )
    ttft_s = concurrency / requests_per_s - decode_s
    return Service(requests_per_s, ttft_s, decode_s / traffic.output_tokens, _per_token(stack, cycle.plain))


def decoder(stack: Stack, plan: Plan, traffic: Traffic, concurrency: Array) -> Service:
    """The service of a decode replica. Its `ttft_s` is the wait for a place in the batch, by Little's law."""
    running = np.maximum(np.minimum(concurrency, most_running(stack, plan, traffic)), 1)
    parts = _per_token(stack, step(stack, plan, Batch(running, _mean_context(traffic))))
    tpot_s = parts.total
    requests_per_s = running / (traffic.output_tokens * tpot_s)
    return Service(requests_per_s, np.maximum(concurrency - running, 0) / requests_per_s, tpot_s, parts)


def prefiller(stack: Stack, plan: Plan, traffic: Traffic, found: Reuse) -> Prefiller:
    """The rate and prompt times of a prefill replica, whose KV cache holds prompts only."""
    prompt = prompt_of(stack, traffic, found.hit_rate)
    places = np.maximum(kv_capacity(stack, plan, traffic._replace(output_tokens=0.0)), 1)
    chunks = np.minimum(full_chunks(stack, plan, prompt), places)
    alone_s, crowded_s = (_prompt_s(stack, plan, prompt, count) for count in (1.0, chunks))
    fetches_per_s = plan.attention_dp / np.maximum(found.fetch_s, TINY)
    return Prefiller(np.minimum(chunks / crowded_s, fetches_per_s), alone_s, crowded_s, chunks, found.fetch_s)


def _prompt_s(stack: Stack, plan: Plan, prompt: Prompt, chunks: Array) -> Array:
    return prompt.chunks * step(stack, plan, prompt.batch(chunks)).total


def static_batch(stack: Stack, plan: Plan, traffic: Traffic, size: Array) -> Service:
    """The service of a batch that starts and ends together; in waves if the KV cache cannot hold it."""
    running = np.maximum(np.minimum(size, most_running(stack, plan, traffic)), 1)
    prompt = prompt_of(stack, traffic)
    chunks = np.minimum(running, full_chunks(stack, plan, prompt))
    prefill_s = _prompt_s(stack, plan, prompt, chunks) * running / chunks
    parts = _per_token(stack, step(stack, plan, Batch(running, _mean_context(traffic), pipelined=False)))
    wave_s = prefill_s + traffic.output_tokens * parts.total
    return Service(running / wave_s, prefill_s + (size / running - 1) / 2 * wave_s, parts.total, parts)


def link_bytes_per_s(stack: Stack, in_domain: Flags) -> Array:
    """The rate from one GPU to another. In a mesh, each pair has a link of its own."""
    net = stack.net
    return np.where(in_domain, net.up_bytes_per_s / np.maximum(net.mesh_peers, 1), net.out_bytes_per_s)


def transfer_s(stack: Stack, plan: Plan, traffic: Traffic, in_domain: Flags) -> Array:
    """Time to move one prompt's KV cache through the links of the attention group that sends or takes it."""
    bytes_per_s = link_bytes_per_s(stack, in_domain) * stack.engine.transfer_efficiency
    return kv_bytes(stack, plan, traffic.input_tokens) / bytes_per_s
