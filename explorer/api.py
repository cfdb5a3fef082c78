"""The public functions. Each imports what is heavy when it is called."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

from explorer.errors import InputError
from explorer.outputs import PathName, check_outputs, write_file
from explorer.space.read import load_space
from explorer.space.space import Space
from explorer.wording import money_in

if TYPE_CHECKING:
    from explorer.analysis.breakeven import Breakeven
    from explorer.analysis.compare import Comparison
    from explorer.analysis.explain import Explanation
    from explorer.analysis.replay import Replay
    from explorer.analysis.sensitivity import Sensitivity
    from explorer.analysis.worth import Worth
    from explorer.charts.pictures import Plot
    from explorer.exports.export import Export
    from explorer.importing.table import Imported
    from explorer.runs.run import Run
    from explorer.scoring.plans import Plans
    from explorer.validation.calibration import Calibration
    from explorer.validation.report import Validation

SpaceLike = Space | PathName | Mapping[str, Any]
RunLike: TypeAlias = "Run | PathName"
Function = TypeVar("Function", bound=Callable[..., Any])


def as_space(space: SpaceLike) -> Space:
    """A loaded space from a loaded space, a path or a dict."""
    return space if isinstance(space, Space) else load_space(space)


def evaluate(
    space: SpaceLike, draws: int = 256, seed: int = 0, *, workload: SpaceLike | None = None
) -> dict[str, Any]:
    """Score the one design that a space describes, and return its result columns.

    Of several listed values of a plan knob, the best is taken.
    With `workload`, the same hardware is scored on that space's workload, plan and limits.
    """
    from explorer.analysis.single import best_row

    loaded = as_space(space)
    if workload is not None:
        other = workload if isinstance(workload, Space) else load_space(workload, need_cluster=False)
        loaded = loaded.with_workload(other)
    return best_row(loaded, draws=draws, seed=seed)


def plans(space: SpaceLike, top: int = 10, *, workload: str | None = None) -> "Plans":
    """Rank the plans for the one cluster that a space describes, and count the rejected ones by reason.

    Of a mix, `workload` names one.
    """
    from explorer.analysis.single import best_plans

    return best_plans(as_space(space), top, workload)


def sweep(
    space: SpaceLike,
    out: PathName,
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
    from explorer.analysis.advice.picks import settle
    from explorer.runs.hub_models import models_of_run
    from explorer.runs.layout import read_meta
    from explorer.runs.run import Run
    from explorer.search.settings import Request
    from explorer.search.sweep import run_sweep

    request = Request(trials, exhaustive, draws, seed, islands, resume, ray, workers, address)
    preload = ("explorer.report_page.page", "scipy.stats") if report else ()
    folder = Path(out).expanduser()
    with models_of_run(folder, resume=resume):
        loaded = as_space(space)
    scorer = run_sweep(loaded, folder, request, settle, progress=progress, preload=preload)
    run = Run(folder, read_meta(folder), scorer)
    if report:
        from explorer.views.summary import finish_run

        with money_in(loaded.currency):
            finish_run(run)
    return run


def open_run(path: PathName) -> "Run":
    """Open the folder that a sweep wrote."""
    from explorer.runs import run

    return run.open_run(path)


def import_files(
    files: Sequence[PathName] | PathName,
    out: PathName | None = None,
    *,
    sets: Sequence[str] | Mapping[str, Any] = (),
) -> "Imported":
    """Logs, benchmark results and launch files as a measurement table. `sets` gives what they lack."""
    from explorer.importing.table import import_table

    return import_table(files, out, sets)


def quote(file: PathName, *, sets: Sequence[str] = (), **hints: Any) -> dict[str, Any]:
    """A vendor's quote as it was understood, with its gaps priced and its lines against our benchmark.

    `hints` say how to read it: `groups` and `columns` (dicts), `sheet`, `currency`, `decimal`, `tax`,
    `trust` and `support_years`, as the options of `explorer quote` do.
    """
    from explorer.analysis.quotes import assess_quote

    return assess_quote(Path(file), [sets] if isinstance(sets, str) else sets, **hints)


def validate(
    table: PathName | None = None,
    *,
    models: PathName | None = None,
    out: PathName | None = None,
    plot: PathName | None = None,
    include: Sequence[PathName] = (),
) -> "Validation":
    """Predict a table of measurements, or else the headline runs. The options are `explorer validate`'s."""
    from explorer.validation.headline import headline_validation
    from explorer.validation.measurements import catalog_with, read_measurements
    from explorer.validation.report import validation_of
    from explorer.views.accuracy import save_accuracy_chart, validation_csv

    catalog = catalog_with(include)
    check_outputs([out, plot], inputs=[table, models])
    if table is None:
        result = headline_validation(catalog)
    else:
        result = validation_of(read_measurements(table, models, catalog))
    if out is not None:
        write_file(out, validation_csv(result.rows))
    if plot is not None:
        save_accuracy_chart(result.points, Path(plot).expanduser())
    return result


def calibrate(
    table: PathName,
    out: PathName | None = None,
    *,
    models: PathName | None = None,
    include: Sequence[PathName] = (),
) -> "Calibration":
    """Fit the software constants to a table of measurements, and write a file for a space's `include`."""
    from explorer.validation.calibration import calibration_of
    from explorer.validation.measurements import catalog_with, read_measurements

    catalog = catalog_with(include)
    check_outputs([out], inputs=[table, models])
    result = calibration_of(read_measurements(table, models, catalog))
    if out is not None:
        write_file(out, result.toml)
    return result


def as_run(run: RunLike) -> "Run":
    """An open run from an open run or its folder."""
    return open_run(run) if isinstance(run, str | PathLike) else run


def _in_its_currency(function: Function) -> Function:
    """For a function of a run, whose words show money as the run's space asks."""

    @wraps(function)
    def shown(run: RunLike, *others: Any, **named: Any) -> Any:
        with money_in((opened := as_run(run)).space.currency):
            return function(opened, *others, **named)

    return cast(Function, shown)


@_in_its_currency
def short_list(run: RunLike, *, where: str | None = None, today: bool = False) -> list[dict[str, Any]]:
    """About ten designs that differ materially: result rows with `description`, `marks` and `p_on_front`.

    `where` (SQL) and `today` narrow the designs before their front is taken.
    """
    from explorer.analysis.advice import picks

    return picks.short_list(as_run(run), where=where, today=today)


@_in_its_currency
def recommend(run: RunLike) -> dict[str, Any] | None:
    """The design to buy: its `sentence`, its row as `design`, and what belongs beside it.

    None where nothing is feasible.
    """
    from explorer.verdict import verdict_json

    return verdict_json(as_run(run))


@_in_its_currency
def plot(
    run: RunLike,
    out: PathName | None = None,
    *,
    x: str | None = None,
    y: str | None = None,
    color: str | None = None,
) -> "Plot":
    """The Pareto plot, which a notebook shows. `out`, or its `.save(path)`, writes PNG, SVG or HTML."""
    from explorer.charts.pictures import plot_of

    chart = plot_of(as_run(run), x, y, color)
    if out is not None:
        chart.save(out)
    return chart


@_in_its_currency
def report(run: RunLike, out: PathName) -> Path:
    """Write the run's report, one HTML page that works offline, and return its path."""
    from explorer.report_page.page import write_report

    return write_report(as_run(run), Path(out).expanduser())


@_in_its_currency
def explain(run: RunLike, design: str) -> "Explanation":
    """Where a design's time, memory, money and power go, what to change first, and what to beware of."""
    from explorer.analysis.explain import explain

    return explain(as_run(run), design)


@_in_its_currency
def compare(run: RunLike, a: str, b: str) -> "Comparison":
    """What differs between two designs, and their paired differences under the run's draws."""
    from explorer.analysis.compare import compare

    return compare(as_run(run), a, b)


@_in_its_currency
def sensitivity(run: RunLike, design: str, *, metric: str | Sequence[str] = ()) -> "Sensitivity":
    """The uncertain inputs by their share of the variance of each objective, or else of these columns."""
    from explorer.analysis.sensitivity import sensitivity

    return sensitivity(as_run(run), design, [metric] if isinstance(metric, str) else metric)


@_in_its_currency
def breakeven(
    run: RunLike,
    a: str,
    b: str,
    vary: str,
    *,
    metric: str | None = None,
    low: float | str | None = None,
    high: float | str | None = None,
) -> "Breakeven":
    """The value of one figure at which two designs tie. The options are those of `explorer breakeven`."""
    from explorer.analysis.breakeven import breakeven

    return breakeven(as_run(run), a, b, vary, metric=metric, low=low, high=high)


@_in_its_currency
def worth(run: RunLike, knob: str | None = None, *, effort: int | None = None) -> "Worth":
    """The best front with each value of one knob, or of all. `effort` bounds the extra designs scored."""
    from explorer.analysis.worth import worth

    return worth(as_run(run), knob, effort)


@_in_its_currency
def replay(
    run: RunLike,
    design: str,
    *,
    trace: PathName | None = None,
    sets: Sequence[str] = (),
    requests: int | None = None,
    seed: int = 0,
    out: PathName | None = None,
    workload: str | None = None,
) -> "Replay":
    """Serve a design's traffic, or another `trace`, request by request. `out` gets a picture over time.

    The other options are those of `explorer replay`.
    """
    from explorer.analysis.replay import replay
    from explorer.charts.pictures import PLOT_FORMATS, Plot, checked_path
    from explorer.charts.replay import replay_spec

    opened, path = as_run(run), None if trace is None else Path(trace).expanduser()
    check_outputs([out], inputs=[path])
    picture = None if out is None else checked_path(Path(out).expanduser(), PLOT_FORMATS)
    result = replay(opened, design, path, [sets] if isinstance(sets, str) else sets, requests, seed, workload)
    if picture is not None:
        Plot(opened.space.name, replay_spec(result)).save(picture)
    return result


@_in_its_currency
def export(
    run: RunLike, design: str, to: str, *, out: PathName | None = None, workload: str | None = None
) -> "Export":
    """A design as "space", "bom", "xlsx" or a launch script. `out` gets the `text`, or the workbook.

    The scripts are "megatron", "torchtitan" and "megatron-bridge" for training, and "vllm" and "sglang" for
    serving. Of a mix, `workload` names the one to launch.
    """
    from explorer.exports.export import content_of, export

    opened = as_run(run)
    check_outputs([out], inputs=[*opened.path.glob("run.json"), *opened.path.rglob("*.parquet")])
    if to == "xlsx" and out is None:
        raise InputError("a workbook cannot be printed; name its file, as --out design.xlsx")
    result = export(opened, design, to, workload)
    if out is not None:
        write_file(out, content_of(opened, result))
    return result
