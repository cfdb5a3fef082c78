"""Tasks and where they run. A task is a pure function, so it is safe to repeat and to run anywhere."""

import time
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from explorer.schema.designs import Design
from explorer.scoring.mix.scorer import scorer_of
from explorer.scoring.plans import with_deployments
from explorer.scoring.score import Scorer
from explorer.space.results import result_schema
from explorer.space.space import Space

Point = tuple[int, ...]  # an index into each axis of the space
Points = NDArray[np.int32]  # (rows, axes)
Keys = NDArray[np.uint64]  # design ids as sorted numbers: a million take 8 MB
Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Job:
    """What all the tasks of a sweep share. It holds no path, so workers need none of the user's files."""

    space: Space
    draws: int
    seed: int

    def __reduce__(self) -> tuple[type["Job"], tuple[Space, int, int]]:
        return type(self), (self.space, self.draws, self.seed)  # what is cached stays in its process

    @cached_property
    def scorer(self) -> Scorer:
        return scorer_of(self.space)

    @cached_property
    def design(self) -> Callable[[Point], Design]:
        """`space.design`, remembered from a point's proposal until it is scored."""
        return lru_cache(maxsize=8192)(self.space.design)

    def score(self, designs: list[Design]) -> tuple[pa.Table, Rows]:
        """Result rows, and the index of the design that each came from. A design's own row is its first."""
        return with_deployments(self.scorer, designs, draws=self.draws, seed=self.seed)


class Batch(NamedTuple):
    """Rows, and the point that each came from. A design's own row is followed by its other deployments."""

    table: pa.Table
    points: Points
    own: NDArray[np.bool_]

    def take(self, rows: Rows) -> "Batch":
        if np.array_equal(rows, np.arange(len(self.own))):
            return self
        return Batch(self.table.take(rows), self.points[rows], self.own[rows])


# Given the job and the ids that the run already holds, a task proposes or scores some other designs.
Task = Callable[[Job, Keys], Batch]


def concatenate(batches: Sequence[Batch]) -> Batch:
    tables, points, own = zip(*batches, strict=True)
    return Batch(pa.concat_tables(tables), np.vstack(points), np.concatenate(own))


class Picker:
    """Gathers designs that neither the run nor this task has met."""

    def __init__(self, job: Job, seen: Keys) -> None:
        self._job, self._seen = job, seen
        self._picked: dict[str, tuple[Point, Design]] = {}

    def among(self, points: Iterable[Point], most: int | None = None) -> Self:
        """Take the new designs among these points, or the first `most` of them."""
        for _ in islice(filter(self.pick, points), most):
            pass
        return self

    def pick(self, point: Point) -> bool:
        """Take the point's design if it is new, and say whether it was."""
        design = self._job.design(point)
        key = np.uint64(int(design["design_id"], 16))
        place = self._seen.searchsorted(key)
        if design["design_id"] in self._picked or (place < len(self._seen) and self._seen[place] == key):
            return False
        self._picked[design["design_id"]] = point, design
        return True

    def proposal(self) -> Batch:
        """The designs, unscored: a table of their ids alone."""
        ids = pa.table({"design_id": pa.array(self._picked, pa.string())})
        points = np.array([point for point, _ in self._picked.values()], dtype=np.int32)
        return Batch(ids, points.reshape(len(ids), len(self._job.space.axes)), np.ones(len(ids), dtype=bool))

    def score(self) -> Batch:
        proposal = self.proposal()
        if not self._picked:
            return proposal._replace(table=result_schema(self._job.space).empty_table())
        table, owner = self._job.score([design for _, design in self._picked.values()])
        own = np.zeros(len(owner), dtype=bool)
        own[np.unique(owner, return_index=True)[1]] = True
        return Batch(table, proposal.points[owner], own).take(np.argsort(owner, kind="stable"))


def score_points(job: Job, seen: Keys, *, points: Points) -> Batch:
    return Picker(job, seen).among(map(tuple, points.tolist())).score()


class Pool(Protocol):
    """Gives results in the order of its tasks, so they do not depend on its size."""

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
