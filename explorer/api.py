"""The public functions. Each imports what is heavy when it is called."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from explorer.space.read import load_space
from explorer.space.space import Space

if TYPE_CHECKING:
    from explorer.runs.run import Run
    from explorer.scoring.plans import Plans
    from explorer.validation.calibration import Calibration
    from explorer.validation.report import Validation

__all__ = ["calibrate", "evaluate", "load_space", "open_run", "sweep", "validate"]

SpaceLike = Space | str | PathLike[str] | Mapping[str, Any]


def as_space(space: SpaceLike) -> Space:
    """A loaded space from a loaded space, a path or a dict."""
    return space if isinstance(space, Space) else load_space(space)


def evaluate(
    space: SpaceLike, draws: int = 256, seed: int = 0, *, workload: SpaceLike | None = None
) -> dict[str, Any]:
    """Score the one design that a space describes, and return its result columns.

    With `workload`, the same hardware is scored on that space's workload, plan and limits.
    """
    from explorer.scoring.score import evaluate_design

    loaded = as_space(space)
    if workload is not None:
        other = workload if isinstance(workload, Space) else load_space(workload, need_cluster=False)
        loaded = loaded.with_workload(other)
    return evaluate_design(loaded, loaded.only_design(), draws=draws, seed=seed)


def plans(space: SpaceLike, top: int = 10) -> "Plans":
    """Rank the plans for the one cluster that a space describes, and count the rejected ones by reason."""
    from explorer.scoring.plans import rank_plans

    loaded = as_space(space)
    return rank_plans(loaded, loaded.only_design(), top)


def sweep(
    space: SpaceLike,
    out: str | PathLike[str],
    *,
    trials: int | None = None,
    exhaustive: bool = False,
    draws: int | None = None,
    seed: int | None = None,
    resume: bool = False,
    workers: int | None = None,
    address: str | None = None,
    ray: bool = True,
    islands: int | None = None,
    report: bool = True,
    progress: bool = False,
) -> "Run":
    """Search a space, write the run folder `out`, and open it. With nothing feasible, the front is empty.

    The options are those of `explorer sweep`. Left out, `trials` (5,000), `draws` (256), `seed` (0) and
    `islands` (8) take their defaults, or the values of the run that is resumed.
    """
    from explorer.search.settings import Request
    from explorer.search.sweep import run_sweep

    request = Request(trials, exhaustive, draws, seed, islands, resume, ray, workers, address)
    run_sweep(as_space(space), Path(out).expanduser(), request, progress=progress)
    return open_run(out)


def open_run(path: str | PathLike[str]) -> "Run":
    """Open the folder that a sweep wrote."""
    from explorer.runs import run

    return run.open_run(path)


def validate(
    table: str | PathLike[str] | None = None,
    *,
    models: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
    plot: str | PathLike[str] | None = None,
    include: Sequence[str | PathLike[str]] = (),
) -> "Validation":
    """Predict a table of measurements, or else the headline runs. The options are `explorer validate`'s."""
    from explorer.validation.files import check_outputs, write_text
    from explorer.validation.measurements import catalog_with, read_measurements
    from explorer.validation.report import validation_of
    from explorer.views.accuracy import save_accuracy_chart

    catalog = catalog_with(include)
    check_outputs([out, plot], inputs=[table, models])
    result = validation_of(read_measurements(table, models, catalog))
    if out is not None:
        write_text(out, result.to_csv())
    if plot is not None:
        save_accuracy_chart(result.points, Path(plot).expanduser())
    return result


def calibrate(
    table: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    models: str | PathLike[str] | None = None,
    include: Sequence[str | PathLike[str]] = (),
) -> "Calibration":
    """Fit the software constants to a table of measurements, and write a file for a space's `include`."""
    from explorer.validation.calibration import calibration_of
    from explorer.validation.files import check_outputs, write_text
    from explorer.validation.measurements import catalog_with, read_measurements

    catalog = catalog_with(include)
    check_outputs([out], inputs=[table, models])
    result = calibration_of(read_measurements(table, models, catalog))
    if out is not None:
        write_text(out, result.toml)
    return result
