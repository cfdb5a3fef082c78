"""What the commands share: options, output and exit codes."""

import json
import math
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

import explorer
from explorer.wording import money_in

if TYPE_CHECKING:
    from rich.console import Console

    from explorer.runs.run import Run
    from explorer.space.space import Space

EXIT_FAILURE = 1
EXIT_BAD_INPUT = 2
EXIT_NOTHING_FEASIBLE = 3
EXIT_INTERRUPTED = 130

# A table sent to a pipe or a file is never squeezed to a terminal's 80 columns.
_UNLIMITED_WIDTH = 400

COMMAND = ExitStack()  # closed as a command ends

Result = TypeVar("Result")


def option(metavar: str, help_text: str) -> Any:
    return typer.Option(metavar=metavar, help=help_text)


def argument(metavar: str, help_text: str) -> Any:
    return typer.Argument(metavar=metavar, help=help_text)


RunArgument = Annotated[Path, argument("RUN", "A run folder, written by `sweep`.")]
WorkloadOption = Annotated[str | None, option("NAME", "Which workload of a mix, where several would do.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]


def json_safe(value: Any) -> Any:
    """Plain Python values, with null in place of NaN and infinity."""
    if isinstance(value, Mapping):
        return {str(key): json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "tolist"):  # NumPy arrays and scalars
        return json_safe(value.tolist())
    return value


def print_json(value: Any) -> None:
    """One JSON value on standard output."""
    sys.stdout.write(json.dumps(json_safe(value), indent=2, allow_nan=False) + "\n")


def show(result: Result, text: Callable[[Result], str], as_json: bool) -> None:
    """A command's result, as JSON or else as this text."""
    if as_json:
        print_json(result)
    else:
        print(text(result))


def show_money_of(space: "Space") -> None:
    """In its currency, until the command ends."""
    COMMAND.enter_context(money_in(space.currency))


def open_run(path: Path) -> "Run":
    show_money_of((run := explorer.open_run(path)).space)
    return run


def stdout_console() -> "Console":
    """The console for results. Text is never read as markup: style it with `rich.text.Text`."""
    from rich.console import Console

    width = None if sys.stdout.isatty() else _UNLIMITED_WIDTH
    return Console(markup=False, emoji=False, highlight=False, width=width)


def warn(message: str) -> None:
    """One line on standard error."""
    print(f"warning: {message}", file=sys.stderr)
