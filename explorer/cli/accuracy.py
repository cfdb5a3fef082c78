"""The commands that hold the model against measurements: `validate` and `calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from explorer.cli.common import JsonOption, print_json, warn
from explorer.errors import InputError

ModelsOption = Annotated[
    Path | None, typer.Option(metavar="CSV", help="Shapes of models that the catalogue lacks.")
]
IncludeOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Catalogue figures, such as a file from `calibrate`; repeatable."),
]


def validate(
    table: Annotated[
        Path | None,
        typer.Argument(metavar="[TABLE]", help="Measurements (CSV); by default, published headline figures."),
    ] = None,
    models: ModelsOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Write the rows with their predictions.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw predicted against measured: PNG, SVG or HTML.")
    ] = None,
    include: IncludeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Predict a table of measurements, and report the errors."""
    from explorer import api
    from explorer.views.accuracy import validation_text

    summary = api.validate(table, models=models, out=out, plot=plot, include=include or ()).summary
    if as_json:
        print_json(summary)
    else:
        print(validation_text(summary))
    if not summary["predicted"]:
        raise InputError(f"no row can be predicted. The first problem: {summary['problems'][0]}")
    if summary["problems"]:
        warn(f"{len(summary['problems']):,} of {summary['rows']:,} rows cannot be predicted")


def calibrate(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="Your own measurements (CSV).")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The TOML file to write, for a space's `include`.")
    ],
    models: ModelsOption = None,
    include: IncludeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fit the software constants to your own measurements."""
    from explorer import api
    from explorer.views.accuracy import calibration_text

    summary = api.calibrate(table, out, models=models, include=include or ()).summary
    if as_json:
        print_json(summary)
    else:
        print(f'{calibration_text(summary)}\n\nWrote {out}. In a space file: include = ["{out.as_posix()}"]')
