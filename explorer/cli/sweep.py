"""The `sweep` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from explorer.cli.common import (
    EXIT_INTERRUPTED,
    EXIT_NOTHING_FEASIBLE,
    JsonOption,
    SetOption,
    SpaceArgument,
    print_json,
    stdout_console,
)

if TYPE_CHECKING:
    from explorer.runs.run import Run


def _count(help_text: str) -> Any:
    return typer.Option(metavar="N", help=help_text)


def sweep(
    space: SpaceArgument,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run folder to write.")],
    sets: SetOption = None,
    trials: Annotated[int | None, _count("Distinct designs to score.  [default: 5000]")] = None,
    exhaustive: Annotated[bool, typer.Option("--exhaustive", help="Score every design.")] = False,
    draws: Annotated[int | None, _count("Monte Carlo draws for each design.  [default: 256]")] = None,
    seed: Annotated[int | None, _count("The same seed gives the same run.  [default: 0]")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Finish the run in --out, or extend it to a larger --trials.")
    ] = False,
    workers: Annotated[int | None, _count("The most Ray workers to use.  [default: every CPU]")] = None,
    address: Annotated[
        str | None,
        typer.Option(metavar="ADDR", help="Join the Ray cluster at HOST:PORT, or `auto`. Also RAY_ADDRESS."),
    ] = None,
    no_ray: Annotated[bool, typer.Option("--no-ray", help="Work in this one process.")] = False,
    islands: Annotated[int | None, _count("Tasks in each round of the search.  [default: 8]")] = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="Write no picture or report.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Search a space, and write its designs and its Pareto front to a run folder."""
    from explorer import api

    try:
        run = api.sweep(
            api.load_space(space, sets or ()),
            out,
            trials=trials,
            exhaustive=exhaustive,
            draws=draws,
            seed=seed,
            resume=resume,
            workers=workers,
            address=address,
            ray=not no_ray,
            islands=islands,
            report=not no_report,
            progress=True,
        )
    except KeyboardInterrupt:
        print(f"interrupted; run the same command with --resume to finish {out}", file=sys.stderr)
        raise typer.Exit(EXIT_INTERRUPTED) from None
    if as_json:
        print_json(_result(run))
    else:
        _print_result(run)
    if run.front.is_empty():
        raise typer.Exit(EXIT_NOTHING_FEASIBLE)


def _result(run: "Run") -> dict[str, Any]:
    result = {"run": run.path, **{key: run.meta[key] for key in ("status", "designs", "search", "timing")}}
    if run.front.is_empty():
        misses = run.nearest_misses().to_dicts()
        return {**result, "violated": misses[0]["violated"] if misses else None, "nearest_misses": misses}
    return {**result, "front": run.front.head(10).to_dicts()}


def _print_result(run: "Run") -> None:
    print(_coverage(run))
    if run.front.is_empty():
        _print_misses(run)
    else:
        stdout_console().print(str(run.front.select("design_id", *run.space.objectives).head(10)))


def _coverage(run: "Run") -> str:
    """How much of the space was scored, and whether more trials are likely to pay."""
    search, designs = run.meta["search"], run.meta["designs"]
    if search["exact"]:
        return f"Scored every design in the space ({designs:,})."
    scored = f"Scored {designs:,} designs out of {run.space.size:,} combinations."
    if run.front.is_empty():
        return f"{scored} A longer search may yet find a feasible one: --resume --trials {2 * designs}."
    gain = f"the last fifth of them improved it by at most {search['late_gain']:.1%}"
    if search["still_moving"]:
        return f"{scored} The front was still moving: {gain}. To go on, add --resume --trials {2 * designs}."
    return f"{scored} The front had settled: {gain}."


def _print_misses(run: "Run") -> None:
    misses = run.nearest_misses().to_dicts()
    if misses:
        print(f"Nothing is feasible. The limit that binds is {misses[0]['violated']}. The nearest misses:\n")
    else:
        print(f"No feasible design has a value for every objective ({', '.join(run.space.objectives)}).\n")
    for miss in misses:
        knobs = [knob for knob in run.space.axes if knob not in ("accelerator", "gpus")]
        others = "".join(f", {knob} {miss[knob]}" for knob in knobs if miss[knob] is not None)
        print(
            f"{miss['design_id']}  {miss['gpus']:,} x {miss['accelerator']}{others}\n    {miss['reason']}\n"
        )
    print(f"Every design and its reason are in {run.path / 'designs'}")
