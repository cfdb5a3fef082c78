"""Continuous batching, request by request. It shares only the time of a step with the closed form.

Requests are admitted in order, and prompts go in chunks beside the tokens of the running requests:
Yu et al. (2022), Orca, OSDI; Agrawal et al. (2024), arXiv:2403.02310.
"""

from collections import deque
from heapq import heappop, heappush, heapreplace
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from explorer.model.traffic.step_table import StepTable
from explorer.model.traffic.summary import Values


class Jobs(NamedTuple):
    """What each request asks of a replica."""

    ready_s: Values
    cached_tokens: Values  # of the prompt, those that are there already
    fresh_tokens: Values
    steps: Values  # of decoding
    room: Values  # the share of the replica's KV cache that it reserves


class Scheduler(NamedTuple):
    table: StepTable
    most_running: float
    interval: int = 1  # prompts start in one step of so many, unless they queue
    tokens_per_step: float = 1.0
    ready_lanes: int = 1  # that take the prompts which were held


class Times(NamedTuple):
    admitted_s: Values
    first_s: Values  # the end of its prompt or, with none, of its first step
    done_s: Values
    request_s: float  # the requests in the batch, summed over time step by step


class _Replica:
    def __init__(self, scheduler: Scheduler, jobs: Jobs) -> None:
        self.table, self.most, self.interval, self.pace, self.ready_lanes = scheduler
        self.ready_s, self.at, self.left, self.steps, self.room = (one.tolist() for one in jobs)
        self.ready_s.append(inf)
        self.admitted_s, self.first_s, self.done_s = ([0.0] * len(self.at) for _ in range(3))
        self.now, self.step, self.next, self.held, self.used = 0.0, 0, 0, 0, 0.0
        self.request_s, self.context, self.queued = 0.0, 0.0, False
        self.prompts: deque[int] = deque()  # admitted, and not yet read to the end
        self.decoding: list[tuple[int, int]] = []  # a heap of the last step, and the request

    def _has_room(self) -> bool:
        if self.next == len(self.at):
            return False
        return not self.held or (self.held + 1 <= self.most and self.used + self.room[self.next] <= 1)

    def _admit(self) -> int | None:
        """The next request, if it has come and there is room for it."""
        if self.ready_s[one := self.next] > self.now or not self._has_room():
            return None
        self.admitted_s[one], self.next = self.now, one + 1
        self.held, self.used = self.held + 1, self.used + self.room[one]
        return one

    def _decode(self, one: int) -> None:
        self.context += self.at[one]
        heappush(self.decoding, (self.step + self.steps[one], one))

    def _advance(self, steps: int, time_s: float) -> None:
        self.request_s += self.held * time_s
        self.now, self.step = self.now + time_s, self.step + steps
        self.context += steps * self.pace * len(self.decoding)

    def _retire(self) -> None:
        while self.decoding and self.decoding[0][0] <= self.step:
            one = heappop(self.decoding)[1]
            self.done_s[one], self.held, self.used = self.now, self.held - 1, self.used - self.room[one]
            self.context -= self.at[one] + self.steps[one] * self.pace

    def _prompt_step(self) -> bool:
        """A step with prompts, if there are any. Each goes to the lane with the fewest tokens."""
        table, budget, earlier = self.table, self.table.chunk_tokens, self.prompts
        may_start = self.queued or not self.decoding or self.step % self.interval == 0
        width = table.lanes if self.queued or self.interval == 1 else max(self.ready_lanes, len(earlier))
        lanes, read = [(0.0, 0.0)] * width, list[int]()
        self.prompts = deque()
        while lanes[0][0] < budget:
            if (one := earlier.popleft() if earlier else self._admit() if may_start else None) is None:
                break
            tokens, attention_s = lanes[0]
            taken = min(self.left[one], budget - tokens)
            attention_s += taken * table.attention_s(self.at[one] + taken / 2)
            heapreplace(lanes, (tokens + taken, attention_s))
            self.at[one], self.left[one] = self.at[one] + taken, self.left[one] - taken
            (self.prompts if self.left[one] > 0 else read).append(one)
        if not (read or self.prompts):
            self.queued = False
            return False
        self.queued = lanes[0][0] >= budget
        (loads, attentions_s), running = zip(*lanes, strict=True), len(self.decoding)
        time_s = table.mixed_s(running, self.context / max(running, 1), max(loads), sum(loads))
        self._advance(1, time_s + max(attentions_s))
        for one in read:
            self.first_s[one] = self.now
            self._decode(one)
        return True

    def _decode_steps(self, interval: int) -> None:
        """All the steps until a request ends, or another may start."""
        running, steps = len(self.decoding), self.decoding[0][0] - self.step
        context = self.context / running
        if self._has_room():
            due = ceil((self.ready_s[self.next] - self.now) / self.table.decode_s(running, context))
            due = max(due, 1)
            steps = min(steps, due + -(self.step + due) % interval)
        self._advance(steps, steps * self.table.decode_s(running, context + self.pace * (steps - 1) / 2))

    def _first_step(self) -> bool:
        """A step with requests whose prompts were read elsewhere, if there are any."""
        joined = list(iter(self._admit, None))
        for one in joined:
            self._decode(one)
        if joined:
            self._advance(1, self.table.decode_s(len(self.decoding), self.context / len(self.decoding)))
        for one in joined:
            self.first_s[one] = self.now
        return bool(joined)

    def run(self) -> Times:
        start, interval = (self._prompt_step, self.interval) if any(self.left) else (self._first_step, 1)
        while self.held or self.next < len(self.at):
            if not self.held:
                self.now, self.context, self.used = max(self.now, self.ready_s[self.next]), 0.0, 0.0
            if not start():
                self._decode_steps(interval)
            self._retire()
        return Times(np.array(self.admitted_s), np.array(self.first_s), np.array(self.done_s), self.request_s)


def _turns(ready_s: Values, servers: int) -> list[Values]:
    """The requests of each server, which take them in turn."""
    order = np.argsort(ready_s, kind="stable")
    return [order[at::servers] for at in range(min(servers, len(order)))]


def replay_pool(scheduler: Scheduler, jobs: Jobs, replicas: int) -> Times:
    """Replicas behind a round-robin router."""
    times, request_s = np.empty((3, len(jobs.ready_s))), 0.0
    for own in _turns(jobs.ready_s, replicas):
        found = _Replica(scheduler, Jobs(*(one[own] for one in jobs))).run()
        times[:, own], request_s = found[:3], request_s + found.request_s
    return Times(times[0], times[1], times[2], request_s)


def through_links(ready_s: Values, takes_s: Values, links: int) -> Values:
    """When each transfer ends, on links that each move one at a time."""
    ends_s = np.empty(len(ready_s))
    for own in _turns(ready_s, links):
        busy_s = np.cumsum(takes_s[own])
        ends_s[own] = busy_s + np.maximum.accumulate(ready_s[own] - busy_s + takes_s[own])
    return ends_s
