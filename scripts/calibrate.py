"""Refit every shipped constant from its prior, write it into the catalogue, and print the left-out errors."""

import argparse
import sys
from pathlib import Path

from explorer.catalog.load import DATA, load_catalog
from explorer.errors import ExplorerError
from explorer.validation.published import TABLES, read_published
from explorer.validation.shipped import refit, write_evidence, write_figures
from explorer.views.accuracy import save_accuracy_chart, validation_text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help=f"a folder with, in it or below, models.csv, {', '.join(TABLES.values())}"
    )
    parser.add_argument("--only", choices=TABLES, action="append", help="one kind of table; repeatable")
    parser.add_argument(
        "--folds", type=int, help="fewer fits than publishers; leaves the intervals as they are"
    )
    parser.add_argument(
        "--by-key", action="store_true", help="leave out single source keys, and write nothing"
    )
    parser.add_argument(
        "--by", metavar="LABEL", help="leave out each value of a breakdown, such as model, and write nothing"
    )
    parser.add_argument("--dry-run", action="store_true", help="write nothing into the catalogue")
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="draw the left-out predictions there")
    options = parser.parse_args()
    if options.folds is not None and options.folds < 2:
        parser.error("--folds must be at least 2")
    catalog = load_catalog()
    for kind in (kind for kind in TABLES if kind in (options.only or TABLES)):
        data = read_published(options.data, kind, catalog)
        groups = data.sources if options.by_key else None
        if options.by:
            if options.by not in (labels := data.cases[0].labels):
                parser.error(f"--by must be one of {', '.join(labels)} for {kind}")
            groups = [case.labels[options.by] for case in data.cases]
        found = refit(data, options.folds or len(data.cases), groups)
        catalog, left_out = found.catalog, found.left_out
        print(f"Cross-validated {validation_text(left_out.summary)}\n", flush=True)
        if not (options.dry_run or groups):
            source = f"{len(data.cases)} published {kind} measurements, listed in docs/accuracy.md"
            kept = {at: value for at, value in found.values.items() if at[0] != "error" or not options.folds}
            write_figures(DATA, found._replace(values=kept), source.replace("collectives", "collective"))
            if found.runs and not options.folds:
                write_evidence(DATA, found)
        if options.plots:
            save_accuracy_chart(left_out.points, options.plots / f"accuracy-{kind}.png")


if __name__ == "__main__":
    try:
        main()
    except ExplorerError as error:
        sys.exit(f"error: {error}")
