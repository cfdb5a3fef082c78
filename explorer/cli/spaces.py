"""The commands that start from a space file: `init`, `sweep`, `evaluate` and `plans`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

import explorer
from explorer.cli.common import (
    EXIT_INTERRUPTED,
    EXIT_NOTHING_FEASIBLE,
    JsonOption,
    WorkloadOption,
    argument,
    option,
    print_json,
    show,
    show_money_of,
    stdout_console,
)

if TYPE_CHECKING:
    from explorer.workloads.base import Workload

SpaceArgument = Annotated[Path, argument("SPACE", "A space file (TOML).")]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="SECTION.KEY=VALUE",
        help="Override one value of the space file; repeatable. VALUE is TOML, or else a bare string.",
    ),
]

_JOB_SECTIONS = ("workload.", "plan.", "objectives.", "limits.")


def init(
    example: Annotated[str | None, argument("[EXAMPLE]", "Which example; budget-70b by default.")] = None,
    listed: Annotated[bool, typer.Option("--list", help="List the examples, and write nothing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Write one commented space file into the current folder."""
    from explorer.space.examples import (
        DEFAULT_EXAMPLE,
        LOGS,
        LOGS_QUESTION,
        examples,
        question_of,
        write_example,
    )
    from explorer.views.single import examples_text

    if listed:
        questions = {name: question_of(path) for name, path in examples().items()}
        show(questions | {LOGS.name: LOGS_QUESTION}, examples_text, as_json)
        return
    path = write_example(example or DEFAULT_EXAMPLE, Path())
    if as_json:
        print_json({"path": path})
    elif path.is_dir():
        print(f"Wrote {path}. Try:\n  explorer import {path}/nccl-*.log --out network.csv")
    else:
        print(f"Wrote {path}. Edit it, then run:\n  explorer sweep {path} --out runs/{path.stem}")
        print("`explorer init --list` shows the other examples.")


def sweep(
    space: SpaceArgument,
    out: Annotated[Path, option("RUN", "The run folder to write.")],
    sets: SetOption = None,
    trials: Annotated[int | None, option("N", "Distinct designs to score.  [default: 5000]")] = None,
    exhaustive: Annotated[bool, typer.Option("--exhaustive", help="Score every design.")] = False,
    draws: Annotated[int | None, option("N", "Monte Carlo draws for each design.  [default: 256]")] = None,
    seed: Annotated[int | None, option("N", "The same seed gives the same run.  [default: 0]")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Finish the run in --out, or extend it to a larger --trials.")
    ] = False,
    workers: Annotated[int | None, option("N", "The most Ray workers to use.  [default: every CPU]")] = None,
    address: Annotated[
        str | None, option("ADDR", "Join the Ray cluster at HOST:PORT, or `auto`. Also RAY_ADDRESS.")
    ] = None,
    no_ray: Annotated[bool, typer.Option("--no-ray", help="Work in this one process.")] = False,
    islands: Annotated[
        int | None, option("N", "The width of the search's rounds; about four for each worker.  [default: 8]")
    ] = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="Write no picture or report.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Search a space, and write its designs and its Pareto front to a run folder."""
    from explorer.runs.hub_models import models_of_run

    try:
        with models_of_run(out, resume=resume):
            loaded = explorer.load_space(space, sets or ())
        run = explorer.sweep(
            loaded,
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
    from explorer.views.summary import print_summary, summary_json

    show_money_of(loaded)
    if as_json:
        print_json(summary_json(run))
    else:
        print_summary(run, stdout_console())
    if run.front.is_empty():
        raise typer.Exit(EXIT_NOTHING_FEASIBLE)


def evaluate(
    space: SpaceArgument,
    sets: SetOption = None,
    workload: Annotated[
        Path | None, option("FILE", "Score the cluster on this file's workload, plan and limits.")
    ] = None,
    draws: Annotated[int, option("N", "Monte Carlo draws behind P10, P50 and P90.")] = 256,
    seed: Annotated[int, option("N", "The same seed gives the same result.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Score the one design that a space file describes."""
    from explorer.analysis.cautions import memory_edge, rounding, software_limits
    from explorer.findings import rent_first
    from explorer.views.single import design_text

    # An override goes to the file that its section is taken from.
    of_the_job = [one for one in sets or () if workload and one.lower().startswith(_JOB_SECTIONS)]
    loaded = explorer.load_space(space, [one for one in sets or () if one not in of_the_job])
    other = explorer.load_space(workload, of_the_job, need_cluster=False) if workload else None
    show_money_of(loaded)
    row = explorer.evaluate(loaded, draws, seed, workload=other)
    notes = [
        *rent_first(loaded, row),
        *rounding(loaded, row),
        *memory_edge(row),
        *(job.notes(row) if (job := (other or loaded).workload).prefixed else ()),
        *software_limits(loaded.with_workload(other) if other else loaded, row),
    ]
    show(row, partial(design_text, workload=(other or loaded).workload, notes=notes), as_json)
    if not row["feasible"]:
        raise typer.Exit(EXIT_NOTHING_FEASIBLE)


def plans(
    space: SpaceArgument,
    sets: SetOption = None,
    top: Annotated[int, option("N", "How many plans to show.")] = 10,
    workload: WorkloadOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rank the parallelism plans for one cluster."""
    from explorer.analysis.members import chosen_work
    from explorer.views.single import plans_text

    loaded = explorer.load_space(space, sets or ())
    ranked = explorer.plans(loaded, top, workload=workload)
    if as_json:
        print_json(ranked._asdict())
    else:
        job = cast("Workload[Any]", chosen_work(loaded.workload, workload)[1])
        print(plans_text(loaded.listed_plans()[0], ranked, job))
    if not ranked.plans:
        raise typer.Exit(EXIT_NOTHING_FEASIBLE)
