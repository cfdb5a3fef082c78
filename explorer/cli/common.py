"""What the commands share: options, output and exit codes."""

import json
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from rich.console import Console

EXIT_FAILURE = 1
EXIT_BAD_INPUT = 2
EXIT_NOTHING_FEASIBLE = 3
EXIT_INTERRUPTED = 130

# A table sent to a pipe or a file is never squeezed to a terminal's 80 columns.
_UNLIMITED_WIDTH = 400

SpaceArgument = Annotated[Path, typer.Argument(metavar="SPACE", help="A space file (TOML).")]
RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, written by `sweep`.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="SECTION.KEY=VALUE",
        help="Override one value of the space file; repeatable. VALUE is TOML, or else a bare string.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
DrawsOption = Annotated[int, typer.Option(metavar="N", help="Monte Carlo draws behind P10, P50 and P90.")]
SeedOption = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same result.")]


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


def stdout_console() -> "Console":
    """The console for results. Text is never read as markup: style it with `rich.text.Text`."""
    from rich.console import Console

    width = None if sys.stdout.isatty() else _UNLIMITED_WIDTH
    return Console(markup=False, emoji=False, highlight=False, width=width)


def warn(message: str) -> None:
    """One line on standard error."""
    print(f"warning: {message}", file=sys.stderr)
