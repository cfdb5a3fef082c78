"""The commands that read a run: `recommend`, `front`, `plot` and `report`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import explorer
from explorer.cli.common import (
    EXIT_NOTHING_FEASIBLE,
    JsonOption,
    RunArgument,
    open_run,
    option,
    print_json,
    stdout_console,
)
from explorer.errors import InputError


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def recommend(run: RunArgument, as_json: JsonOption = False) -> None:
    """Say which design to buy, how sure that is, and what would change it."""
    from explorer import verdict
    from explorer.views import fronts

    opened = open_run(run)
    if as_json:
        print_json(verdict.verdict_json(opened))
    elif said := verdict.verdict_of(opened):
        fronts.print_verdict(stdout_console(), said)
    if opened.front.is_empty():
        print(fronts.why_empty(opened, fronts.Choice()), file=sys.stderr)
        raise typer.Exit(EXIT_NOTHING_FEASIBLE)


def front(
    run: RunArgument,
    whole: Annotated[bool, typer.Option("--all", help="The whole front, not the short list.")] = False,
    where: Annotated[
        str | None, option("SQL", 'The front among designs that meet this, such as "rails <= 2".')
    ] = None,
    today: Annotated[bool, typer.Option("--today", help="The front of what can be bought today.")] = False,
    output: Annotated[Format | None, typer.Option("--format", help="How to print.  [default: table]")] = None,
    as_json: JsonOption = False,
) -> None:
    """Print the short list of a run, or its whole front."""
    if as_json and output not in (None, Format.json):
        raise InputError(f"--json and --format {output} disagree; keep one")
    from explorer.views import fronts

    opened, choice = open_run(run), fronts.Choice(whole, where, today)
    rows = fronts.chosen_rows(opened, choice)
    if as_json or output == Format.json:
        print_json(rows)
    elif output == Format.csv:
        sys.stdout.write(fronts.csv_of(opened, rows))
    else:
        fronts.print_front(opened, stdout_console(), choice, rows)
    if not rows:
        if as_json or output in (Format.json, Format.csv):
            print(fronts.why_empty(opened, choice), file=sys.stderr)
        raise typer.Exit(EXIT_NOTHING_FEASIBLE)


def plot(
    run: RunArgument,
    out: Annotated[Path, option("FILE", "The picture to write: .png, .svg or .html.")],
    x: Annotated[str | None, option("COLUMN", "Along the x axis.  [default: the first objective]")] = None,
    y: Annotated[str | None, option("COLUMN", "Along the y axis.  [default: each other objective]")] = None,
    color: Annotated[str | None, option("COLUMN", "What the colours show.  [default: accelerator]")] = None,
    as_json: JsonOption = False,
) -> None:
    """Draw a run's Pareto front."""
    opened = open_run(run)
    explorer.plot(opened, out, x=x, y=y, color=color)
    _written(opened, out, as_json)


def report(
    run: RunArgument,
    out: Annotated[Path, option("FILE", "The page to write: .html.")],
    as_json: JsonOption = False,
) -> None:
    """Write a run's report: one HTML page that works offline."""
    opened = open_run(run)
    explorer.report(opened, out)
    _written(opened, out, as_json)


def _written(run: "explorer.Run", out: Path, as_json: bool) -> None:
    if as_json:
        print_json({"out": out})
    else:
        print(f"Wrote {out}")
    if run.front.is_empty():
        print(f"Nothing in {run.path} is feasible, so it shows the nearest misses.", file=sys.stderr)
        raise typer.Exit(EXIT_NOTHING_FEASIBLE)
