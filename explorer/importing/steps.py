"""From the steps that a training log prints to the time of a steady one."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from explorer.importing.reading import Cells, Reading, stated

SETTLED = 1.1  # an early step that takes longer than this many later ones is still warming up
ALIKE = 0.05  # within this, two series are one job: its ranks, or its restarts
UNEVEN = 1.1  # of the mean over the median, or of one end of a run over the other
LONG_WARM_UP = 20  # logged steps


class Step(NamedTuple):
    number: int
    cost: float  # in proportion to its time
    figures: Cells  # what else its line measures


class Series(NamedTuple):
    """The steps of one job."""

    reading: Reading
    steady: list[Step]
    logged: int


def _differ(one: float, other: float) -> bool:
    return abs(one / other - 1) > ALIKE


def ran_out(steps: Sequence[Step], text: str) -> bool:
    """The optimizer's state is only made in the first step, so a plan that is too large can survive it."""
    return "out of memory" in text and all(step.number == 1 for step in steps)


def are_one_job(runs: Sequence[Reading]) -> bool:
    """Of what each host printed. A job's ranks keep one pace, and some print the steps but not the start."""
    paces = [run.points[0].get("step_time_s") or run.points[0].get("_gpu_s_per_token") for run in runs]
    timed = list(filter(None, paces))
    return not (timed and all("gpus" in run.cells for run in runs) and _differ(max(timed), min(timed)))


def _starts(steps: Sequence[Step]) -> list[list[Step]]:
    """Each step once, however many ranks print it. One that comes again at another pace starts anew."""
    starts: list[dict[int, Step]] = []
    furthest = 0
    for step in steps:
        seen = starts[-1].get(step.number) if starts else None
        if not starts or (step.number < furthest and (seen is None or _differ(seen.cost, step.cost))):
            starts.append({})
            furthest = 0
        kept = starts[-1].setdefault(step.number, step)
        # Stages of a pipeline differ in their memory, and it is the fullest that counts.
        for name in (name for name in step.figures if name.endswith("_gb")):
            kept.figures[name] = max(kept.figures.get(name, 0), step.figures[name])
        furthest = max(furthest, step.number)
    return [sorted(start.values(), key=lambda step: step.number) for start in starts]


def _steady(steps: list[Step], from_start: bool) -> list[Step]:
    """A lone line from the middle of a run is all that there is to go by."""
    if len(steps) == 1 and not from_start and steps[0].number > 10:
        return steps
    rest = steps[1:]
    later = median(step.cost for step in rest[len(rest) // 2 :]) if rest else 0
    return rest[next((at for at, step in enumerate(rest) if step.cost <= SETTLED * later), 0) :]


def _pace(steps: Sequence[Step]) -> float:
    return median(step.cost for step in steps)


def measured(runs: Sequence[tuple[Reading, list[Step], bool]], column: str) -> list[Reading]:
    """A reading for each job, with the median cost in `column`. The flag says that a run's start is shown."""
    jobs: list[Series] = []
    idle = []
    for reading, steps, from_start in runs:
        starts = [(_steady(start, from_start), len(start)) for start in _starts(steps)]
        if not any(steady for steady, _ in starts):
            if steps and not reading.points:
                reading.notes.append("its only step is the first, which is warm-up and no measurement")
            idle.append(reading)
        for steady, logged in (start for start in starts if start[0]):
            for at, job in enumerate(jobs):
                alike = (job.reading.cells, job.reading.shape) == (reading.cells, reading.shape)
                if alike and not _differ(_pace(job.steady), _pace(steady)):
                    jobs[at] = Series(job.reading, job.steady + steady, job.logged + logged)
                    break
            else:
                jobs.append(Series(reading, steady, logged))
    return [*(_summed(job, column) for job in jobs), *idle]


def _summed(job: Series, column: str) -> Reading:
    pace, notes = _pace(job.steady), list(job.reading.notes)
    point: Cells = {column: pace, "steps": job.logged, "warmup_steps": job.logged - len(job.steady)}
    for name in dict.fromkeys(name for step in job.steady for name in step.figures):
        values = [step.figures[name] for step in job.steady if name in step.figures]
        point[name] = max(values) if name.endswith("_gb") else median(values)
    if len(job.steady) == 1:
        notes.append("its time rests on one logged step")
    if (mean := sum(step.cost for step in job.steady) / len(job.steady)) > UNEVEN * pace:
        notes.append(f"some steps stall: the mean is {mean / pace - 1:.0%} above the median, which is taken")
    if (third := len(job.steady) // 3) >= 3:
        change = _pace(job.steady[-third:]) / _pace(job.steady[:third])
        if change > UNEVEN:
            notes.append(f"the run slows down: its last steps take {change - 1:.0%} longer than its first")
    if point["warmup_steps"] > max(LONG_WARM_UP, job.logged / 5):
        notes.append(f"{point['warmup_steps']:,} slow steps are left out, which is long for a warm-up")
    cells, usual = dict(job.reading.cells), dict(job.reading.usual)
    return replace(job.reading, cells=cells, usual=usual, points=[stated(point)], notes=notes)
