"""Where tasks run. A pool gives results in the order of its tasks, so they do not depend on its size."""

import time
from collections.abc import Generator, Iterable
from typing import Protocol

from explorer.search.tasks import Batch, Job, Keys, Task


class Pool(Protocol):
    workers: int
    task_cpu_s: float  # spent inside tasks so far

    def map(self, tasks: Iterable[Task], seen: Keys) -> Generator[Batch]:
        """Run tasks, a few ahead of the reader. Closing the generator abandons the rest."""
        ...


class LocalPool:
    """Runs each task in this process, when its result is asked for."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.workers = 0
        self.task_cpu_s = 0.0

    def map(self, tasks: Iterable[Task], seen: Keys) -> Generator[Batch]:
        for task in tasks:
            start = time.process_time()
            batch = task(self._job, seen)
            self.task_cpu_s += time.process_time() - start
            yield batch
