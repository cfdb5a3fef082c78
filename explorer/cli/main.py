"""The `explorer` command. Command modules import what is heavy inside their functions."""

import io
import os
import sys
import warnings
from typing import Annotated, NoReturn

import typer

from explorer.cli import accuracy, decide, importing, lookup, quotes, results, spaces
from explorer.cli.common import COMMAND, EXIT_BAD_INPUT, EXIT_FAILURE, EXIT_INTERRUPTED, warn
from explorer.errors import ExplorerError, InputError
from explorer.version import __version__

# Plain help: Rich's costs more than the rest of start-up, and would read `[cluster]` as markup.
app = typer.Typer(
    name="explorer",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"explorer {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Explore AI cluster designs: a workload and limits in, Pareto fronts out."""
    context.call_on_close(COMMAND.close)


# The commands, in the order that the help lists them.
app.command()(spaces.init)
app.command()(spaces.sweep)
app.command()(spaces.evaluate)
app.command()(spaces.plans)
app.command()(results.recommend)
app.command()(results.front)
app.command()(results.plot)
app.command()(results.report)
app.command()(decide.explain)
app.command()(decide.compare)
app.command()(decide.sensitivity)
app.command()(decide.breakeven)
app.command()(decide.worth)
app.command()(decide.replay)
app.command()(decide.export)
app.command("import")(importing.import_files)
app.command()(quotes.quote)
app.command()(accuracy.validate)
app.command()(accuracy.calibrate)
app.command()(lookup.model)
app.command()(lookup.catalog)


def _fail(message: object, code: int) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(code)


def _explained(error: InputError) -> object:
    """Whichever reader was handed a log, it is `import` that the user wants."""
    if sys.argv[1:2] == ["import"]:
        return error
    from explorer.importing.pointer import pointer

    return pointer(str(error), sys.argv[1:]) or error


def main() -> None:
    """Run the command line, and turn known failures into one message and an exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a non-ASCII name on an ASCII terminal
    warnings.showwarning = lambda message, *args, **kwargs: warn(str(message))
    try:
        try:
            app(prog_name="explorer")
        finally:
            sys.stdout.flush()
    except InputError as error:
        _fail(_explained(error), EXIT_BAD_INPUT)
    except ExplorerError as error:
        _fail(error, EXIT_FAILURE)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    except BrokenPipeError:
        # The reader has left, as `head` does. Python flushes once more at exit, so give it somewhere to go.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(EXIT_FAILURE)
    except OSError as error:
        _fail(error, EXIT_FAILURE)
