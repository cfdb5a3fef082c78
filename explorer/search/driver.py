"""The two loops of the driver. Each reads back the parts that exist, and scores the rest."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from explorer.runs.layout import read_table
from explorer.search.grid import grid_parts, slice_tasks
from explorer.search.ledger import Ledger
from explorer.search.pool import Pool
from explorer.search.progress import Report
from explorer.search.rounds import Rounds
from explorer.search.tasks import Batch, Job, concatenate


def round_name(number: int) -> str:
    return f"round-{number:06d}.parquet"


def search(job: Job, pool: Pool, ledger: Ledger, report: Report, *, trials: int, islands: int) -> bool:
    """Score rounds until the run holds `trials` designs, and say whether that is all that the space has."""
    rounds = Rounds(job, islands)
    while len(ledger.seen) < trials and not rounds.exhausted:
        name, wanted = round_name(rounds.number), trials - len(ledger.seen)
        batch = ledger.read_round(name, len(job.space.axes), wanted)
        if batch is None:
            with closing(pool.map(rounds.tasks(), ledger.seen)) as results:
                batch = _gather(results, ledger, report, trials)
            ledger.write_round(name, batch, whole=len(batch.points) < wanted)
        else:
            ledger.count(name, batch.table)
        rounds.record(batch)
    return rounds.covered and len(ledger.seen) < trials


def _gather(results: Iterator[Batch], ledger: Ledger, report: Report, trials: int) -> Batch:
    """A round's new designs in the order of its tasks, up to the budget."""
    wanted = trials - len(ledger.seen)
    batches: list[Batch] = []
    ids: set[str] = set()
    for batch in results:
        batches.append(batch)
        ids.update(batch.table["design_id"].to_pylist())
        report(len(ledger.seen) + min(len(ids), wanted), trials, "designs")
        if len(ids) >= wanted:
            break
    new = ledger.without_repeats(concatenate(batches))
    return new.take(np.arange(min(wanted, len(new.points))))


def enumerate_grid(job: Job, pool: Pool, ledger: Ledger, report: Report) -> None:
    """Score every design that the run does not hold yet."""
    space = job.space
    parts = {f"grid-{number:06d}.parquet": part for number, part in enumerate(grid_parts(space))}
    missing = {
        name: slice_tasks(space, part) for name, part in parts.items() if not ledger.path(name).exists()
    }
    # One stream over all the parts, so that the workers stay busy while a part is written.
    tasks = (task for slices in missing.values() for task, _ in slices)
    with closing(pool.map(tasks, ledger.seen)) as results:
        for name, part in parts.items():
            if name not in missing:
                ledger.count(name, read_table(ledger.path(name), ["design_id"]))
                continue
            batches, done = [], part.start
            for _, points in missing[name]:
                batches.append(next(results))
                done += points
                report(done, space.size, "combinations")
            ledger.write(name, ledger.without_repeats(concatenate(batches)).table)
