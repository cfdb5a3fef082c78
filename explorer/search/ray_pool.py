"""A pool of Ray workers."""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from explorer.errors import ExplorerError
from explorer.search.tasks import Batch, Job, Keys, Task
from explorer.search.worker import fingerprint, portable_entry
from explorer.version import __version__

_RETRIES = 8  # after a worker or a node is lost
_TASKS_FOR_EACH_WORKER = 3  # results are read in order, so a slow task must not leave the others idle


class RayPool:
    """Runs tasks on the Ray cluster that this process is connected to, on at most `most_workers` CPUs."""

    def __init__(self, job: Job, most_workers: int | None) -> None:
        self._most_workers = most_workers
        self._entry: Any = ray.remote(num_cpus=1, max_retries=_RETRIES)(portable_entry())
        self._job = ray.put(pickle.dumps(job))
        self._expected = fingerprint()
        self.task_cpu_s = 0.0
        self.cpus = self.workers = 0
        self._count_workers()
        self._warm_up()

    def _count_workers(self) -> int:
        """Note the cluster's size, which an autoscaler may change, and give the tasks to keep in flight."""
        self.cpus = int(ray.cluster_resources().get("CPU", 0))
        self.workers = min(self.cpus, self._most_workers or self.cpus)
        return self.workers if self.workers < self.cpus else _TASKS_FOR_EACH_WORKER * max(self.cpus, 1)

    def _warm_up(self) -> None:
        """Have the workers load the package and the space, so that an unfit node is found before any work."""
        if not self.workers:
            warnings.warn(
                "the Ray cluster has no CPUs for tasks yet; waiting for a node to join", stacklevel=2
            )
        nodes = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        # The first CPU of every node comes before any second one, in case not all are to be used.
        slots = sorted(
            (cpu, node["NodeID"]) for node in nodes for cpu in range(int(node["Resources"].get("CPU", 0)))
        )
        replies = []
        for _, node_id in slots[: self.workers]:
            there = NodeAffinitySchedulingStrategy(node_id, soft=True)
            # It asks for no CPU, as a busy node is no reason to wait.
            entry = self._entry.options(num_cpus=0, scheduling_strategy=there)
            replies.append(entry.remote(self._expected, self._job, None, np.empty(0, dtype=np.uint64)))
        for reply in replies:
            _fetch(reply)

    def map(self, tasks: Iterable[Task], seen: Keys) -> Generator[Batch]:
        waiting, shared = iter(tasks), ray.put(seen)
        running: deque[tuple[Any, Callable[[], Any]]] = deque()
        done = 0
        while True:
            if done % 64 == 0:
                window = self._count_workers()
            for task in islice(waiting, max(0, window - len(running))):
                send = partial(self._entry.remote, self._expected, self._job, pickle.dumps(task), shared)
                running.append((send(), send))
            if not running:
                return
            stream, points, own, cpu_s = _fetch_or_resend(*running.popleft())
            self.task_cpu_s += cpu_s
            done += 1
            yield Batch(pa.ipc.open_stream(stream).read_all(), points.copy(), own.copy())


def _fetch_or_resend(reference: Any, send: Callable[[], Any]) -> Any:
    """A worker that outlives its node can report the broken socket as the task's error. Ray retries none."""
    for _ in range(_RETRIES):
        try:
            return _fetch(reference)
        except RayTaskError as error:
            if not isinstance(error.cause, OSError):
                raise
            reference = send()
    return _fetch(reference)


def _fetch(reference: Any) -> Any:
    try:
        reply = ray.get(reference)
    except RayTaskError as error:
        if isinstance(error.cause, ExplorerError):
            raise error.cause from None
        raise
    except RayError as error:
        cause = str(error).strip().partition("\n")[0]
        raise ExplorerError(
            f"Ray could not finish a task: {cause} "
            "What was written is intact; run the same command with --resume"
        ) from None
    if isinstance(reply, str):
        raise ExplorerError(
            f"{reply}. Install the same build of ai-cluster-explorer {__version__}, "
            "with the same versions of its dependencies, on every node"
        )
    return reply
