"""One deployment, request by request: its cache, its links and its pools, in the order of a request."""

from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np

from explorer.model.serving.memory import memory, request_bytes, reusable_tokens
from explorer.model.serving.records import Plan, Stack, Traffic
from explorer.model.serving.step import tokens_per_step
from explorer.model.traffic.demand import Demand, Requests
from explorer.model.traffic.fleet import Fleet, Link
from explorer.model.traffic.pace import ready_lanes
from explorer.model.traffic.replay import Jobs, Scheduler, Times, replay_pool, through_links
from explorer.model.traffic.step_table import StepTable
from explorer.model.traffic.summary import Values, period_s
from explorer.workloads.serving.inputs import Deployment, Problem
from explorer.workloads.serving.traffic.outcomes import cached_reuse

MOST_WARMING = 100_000  # requests
WARMING_STAYS = 4
_GOLDEN = 0.6180339887  # its multiples spread evenly, so that rounding by them keeps a mean


class Replayed(NamedTuple):
    """A value for each request, with those that warm the replicas up before `own`, and follow it."""

    arrival_s: Values
    first_s: Values
    done_s: Values
    output_tokens: Values
    own: slice
    decoding: Times
    cached_share: float
    too_long: int  # requests that no KV cache holds; they run alone


def _one(value: Any) -> float:
    return float(np.ravel(value)[0])


def found_in_lru(requests: Requests, blocks: int) -> Values:
    """The leading tokens of each prompt that a cache of so many blocks holds."""
    assert requests.blocks is not None and requests.block_ends is not None
    cache, found, start = OrderedDict[int, None](), [], 0
    for end in requests.block_ends.tolist():
        own, start = requests.blocks[start:end].tolist(), end
        found.append(next((at for at, block in enumerate(own) if block not in cache), len(own)))
        for block in reversed(own):  # so that a prefix outlasts what follows it
            cache[block] = None
            cache.move_to_end(block)
        while len(cache) > blocks:
            cache.popitem(last=False)
    return np.asarray(np.array(found) * requests.block_tokens)


def _cached(
    own: Problem, demand: Demand, one: Deployment, fleet: Fleet, requests: Requests, seed: int
) -> Values:
    """The cache holds the same share of the working set as in the closed form."""
    prompts = requests.input_tokens
    held = _one(cached_reuse(own, demand, one, fleet.back.running("p99")).hit_rate)
    if demand.hits and requests.blocks is not None:
        tokens = found_in_lru(requests, round(held * len(np.unique(requests.blocks))))
    else:
        tokens = demand.prefix_fraction * prompts * (np.random.default_rng(seed).random(len(prompts)) < held)
    return np.ravel(np.floor(reusable_tokens(own.stack, np.minimum(tokens, prompts - 1))))


def _laps(arrival_s: Values, fleet: Fleet, warming: int) -> tuple[Values, Values, slice]:
    """The stream repeats: its end warms the replicas up, and its start follows it. Not so past capacity."""
    count, lap_s, load = len(arrival_s), period_s(arrival_s), _one(fleet.load)
    stay_s = _one(fleet.ttft_s("mean") + fleet.back.steps * fleet.back.mean_at("p99"))
    stay = min(int(stay_s * count / lap_s) + 1, MOST_WARMING) if load < 1 else 0
    before = min(max(WARMING_STAYS * stay, warming), MOST_WARMING) if load < 1 else 0
    laps, places = np.divmod(np.arange(-before, count + min(2 * stay, before)), count)
    return places, arrival_s[places] + laps * lap_s, slice(before, before + count)


def _over(link: Link, ready_s: Values, sizes: Values) -> Values:
    """Each takes a time in proportion to its size. Those of size 0 go round."""
    if not (mean_s := _one(link.mean_s)) or not sizes.any():
        return ready_s
    links, done_s, moved = max(round(_one(link.paths)), 1), ready_s.copy(), sizes > 0
    done_s[moved] = through_links(ready_s[moved], (mean_s * sizes / sizes.mean())[moved], links)
    return done_s


def _room(stack: Stack, plan: Plan, prompts: Values, outputs: Values) -> Values:
    return np.ravel(
        request_bytes(stack, plan, Traffic(prompts, outputs))
        / (plan.attention_dp * memory(stack, plan).kv_room)
    )


def _pool(stack: Stack, plan: Plan, replicas: Any, jobs: Jobs, most: float, interval: float = 1) -> Times:
    most = min(most, _one(stack.engine.max_batch * plan.attention_dp * plan.pp))
    pace = _one(tokens_per_step(stack))
    longest = float((jobs.cached_tokens + jobs.fresh_tokens + pace * jobs.steps).max())
    table, start_s = StepTable(stack, plan, most, longest), jobs.ready_s.min()
    scheduler = Scheduler(table, most, int(interval), pace, round(_one(ready_lanes(stack, plan))))
    found = replay_pool(scheduler, jobs._replace(ready_s=jobs.ready_s - start_s), int(_one(replicas)))
    return Times(found.admitted_s + start_s, found.first_s + start_s, found.done_s + start_s, found.request_s)


def replay(
    own: Problem,
    demand: Demand,
    one: Deployment,
    fleet: Fleet,
    requests: Requests,
    warming: int = 0,
    seed: int = 0,
) -> Replayed:
    """`fleet`, the closed form, gives only the warm-up's length, the cache's size and the links' rates."""
    stack, pools, most = own.stack, one.pools, _one(one.concurrency)
    cached = _cached(own, demand, one, fleet, requests, seed)
    places, arrival_s, measured = _laps(requests.arrival_s, fleet, warming)
    prompts, outputs, hits = requests.input_tokens[places], requests.output_tokens[places], cached[places]
    steps = (outputs - 1) / _one(tokens_per_step(stack))
    steps = np.maximum(np.floor(steps + np.arange(len(steps)) * _GOLDEN % 1), outputs > 1).astype(int)
    ready_s = _over(fleet.fetch, arrival_s + _one(stack.engine.request_s), hits)
    room = _room(stack, pools.decode, prompts, outputs)
    jobs = Jobs(ready_s, hits, prompts - hits, steps, room)
    if fleet.front is fleet.back:
        times = _pool(stack, pools.decode, pools.decode_replicas, jobs, most, _one(one.prefill_interval))
    else:
        reading = jobs._replace(steps=0 * steps, room=_room(stack, pools.prefill, prompts, 0 * outputs))
        read_s = _pool(stack, pools.prefill, pools.prefill_replicas, reading, np.inf).done_s
        moved_s = _over(fleet.transfer, read_s, prompts) + _one(stack.engine.handoff_s)
        jobs = Jobs(moved_s, prompts, 0 * prompts, steps + 1, room)
        times = _pool(stack, pools.decode, pools.decode_replicas, jobs, most)
    too_long = int((room[measured] * _one(pools.decode.attention_dp) > 1).sum())
    share = float(cached.sum() / requests.input_tokens.sum())
    return Replayed(arrival_s, times.first_s, times.done_s, outputs, measured, times, share, too_long)
