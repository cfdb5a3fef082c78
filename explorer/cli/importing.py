"""The command that makes a measurement table of logs: `import`."""

from pathlib import Path
from typing import Annotated

import typer

import explorer
from explorer.cli.common import JsonOption, argument, option, show, warn
from explorer.wording import listed

ColumnsOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="COLUMN=VALUE", help="Give what a file lacks; repeatable."),
]


def import_files(
    files: Annotated[list[Path], argument("FILE...", "Logs, benchmark results and their launch files.")],
    out: Annotated[Path, option("TABLE", "The CSV file to write, for `validate` and `calibrate`.")],
    sets: ColumnsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a measurement table of logs, benchmark results and launch files."""
    from explorer.views.imported import imported_text

    summary = explorer.import_files(files, out, sets=sets or ()).summary
    show(summary, imported_text, as_json)
    if needed := [one["column"] for one in summary["lacks"] if one["needed"]]:
        warn(f"{out} lacks {listed(needed)}; give {'them' if needed[1:] else 'it'} with --set")
    elif summary["problems"]:
        warn(f"{out} has rows that cannot be predicted")
