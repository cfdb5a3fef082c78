#!/usr/bin/env python3
"""Plot two columns of a run, with its front on top. It needs only Polars and Altair: copy it and edit it.

python scripts/plot_pareto.py RUN [--out pareto.png] [--x COLUMN] [--y COLUMN]
"""

import argparse
import json
from pathlib import Path

import altair as alt
import polars as pl

OKABE_ITO = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000", "#F0E442"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", type=Path, help="the folder of a finished sweep")
parser.add_argument("--out", type=Path, default=Path("pareto.png"), help=".png or .svg")
parser.add_argument("--x", help="default: the first objective")
parser.add_argument("--y", help="default: the second objective, or capex_usd")
args = parser.parse_args()
if not (args.run / "front.parquet").exists():
    parser.error(f"{args.run} has no front.parquet; give the --out folder of a finished sweep")

space = json.loads((args.run / "run.json").read_bytes())["space"]
usual = list(dict.fromkeys([*(one["column"] for one in space["objectives"]), "capex_usd", "power_kw"]))
x, y = args.x or usual[0], args.y or usual[1]

front = pl.read_parquet(args.run / "front.parquet")
if unknown := {x, y} - set(front.columns):
    parser.error(f"no such column: {', '.join(unknown)}")
columns = list({x, y, "accelerator", "maturity"})
designs = pl.scan_parquet(sorted((args.run / "designs").glob("*.parquet")), glob=False)
cloud = designs.filter("feasible").bottom_k(4000, by="design_id").select(columns).collect()  # ids are hashes

encoding = {
    "x": alt.X(x, type="quantitative").scale(zero=False),
    "y": alt.Y(y, type="quantitative").scale(zero=False),
    "color": alt.Color("accelerator:N").scale(range=OKABE_ITO).legend(symbolOpacity=1),
    "shape": alt.Shape("maturity:N")
    .scale(domain=["shipping", "announced", "hypothetical"])
    .legend(symbolOpacity=1),
}
chart = alt.layer(
    alt.Chart(cloud).mark_point(filled=True, size=16, opacity=0.2).encode(**encoding),
    alt.Chart(front.select(columns)).mark_point(filled=True, size=70, opacity=1).encode(**encoding),
)
chart.properties(title=space["name"], width=720, height=450).save(args.out)
print(f"Wrote {args.out}")
