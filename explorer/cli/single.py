"""The commands that need no run: `init`, `evaluate` and `plans`."""

from pathlib import Path
from typing import Annotated

import typer

from explorer.cli.common import (
    EXIT_NOTHING_FEASIBLE,
    DrawsOption,
    JsonOption,
    SeedOption,
    SetOption,
    SpaceArgument,
    print_json,
)


def init(
    example: Annotated[
        str | None, typer.Argument(metavar="[EXAMPLE]", help="Which example; budget-70b by default.")
    ] = None,
    show: Annotated[bool, typer.Option("--list", help="List the examples, and write nothing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Write one commented space file into the current folder."""
    from explorer.space.examples import DEFAULT_EXAMPLE, examples, question_of, write_example
    from explorer.views.single import examples_text

    if show:
        questions = {name: question_of(path) for name, path in examples().items()}
        (print_json if as_json else print)(questions if as_json else examples_text(questions))
        return
    path = write_example(example or DEFAULT_EXAMPLE, Path())
    if as_json:
        print_json({"path": path})
    else:
        print(f"Wrote {path}. Edit it, then run:\n  explorer sweep {path} --out runs/{path.stem}")
        print("`explorer init --list` shows the other examples.")


def evaluate(
    space: SpaceArgument,
    sets: SetOption = None,
    workload: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Score the cluster on this file's workload, plan and limits."),
    ] = None,
    draws: DrawsOption = 256,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Score the one design that a space file describes."""
    from explorer import api
    from explorer.space.read import load_space
    from explorer.views.single import design_text

    # An override goes to the file that its section is taken from.
    of_the_job = [one for one in sets or () if workload and one.lower().startswith(_JOB_SECTIONS)]
    loaded = load_space(space, [one for one in sets or () if one not in of_the_job])
    other = load_space(workload, of_the_job, need_cluster=False) if workload else None
    row = api.evaluate(loaded, draws, seed, workload=other)
    if as_json:
        print_json(row)
    else:
        print(design_text(row, (other or loaded).workload.kind))
    if not row["feasible"]:
        raise typer.Exit(EXIT_NOTHING_FEASIBLE)


_JOB_SECTIONS = ("workload.", "plan.", "objectives.", "limits.")


def plans(
    space: SpaceArgument,
    sets: SetOption = None,
    top: Annotated[int, typer.Option(metavar="N", help="How many plans to show.")] = 10,
    as_json: JsonOption = False,
) -> None:
    """Rank the parallelism plans for one cluster."""
    from explorer import api
    from explorer.space.read import load_space
    from explorer.views.single import plans_text

    loaded = load_space(space, sets or ())
    ranked = api.plans(loaded, top)
    if as_json:
        print_json(ranked._asdict())
    else:
        print(plans_text(loaded.listed_plans()[0], ranked, loaded.workload.kind))
    if not ranked.plans:
        raise typer.Exit(EXIT_NOTHING_FEASIBLE)
