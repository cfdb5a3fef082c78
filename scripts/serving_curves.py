"""Hold solved serving plans against the best published output for each GPU at a given pace."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import inf
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import explorer
from explorer.errors import ExplorerError
from explorer.readers.tables import Row, read_table

JOB = ("model", "precision", "input_tokens", "output_tokens", "speculative")
COLUMNS = (*JOB, "tokens_s_user", "accelerator", "output_tokens_s_gpu")
PAIRS = (("gb200", "b200"), ("gb300", "b300"), ("b200", "h200-sxm"), ("mi355x", "b200"))
PLAN = "{prefill_gpus}P + {dp} x (tp {tp}, attention_dp {attention_dp}, pp {pp}, ep {ep}) at {concurrency}"
GPUS = 72  # one rack, or nine servers; the largest published recipes are about as large


class Point(NamedTuple):
    job: tuple[str, ...]
    pace: float  # tokens a second for each user
    accelerator: str
    measured: float  # output tokens a second for each GPU
    solved: float  # the same; 0 if no plan keeps the pace
    plan: str


def chosen(rows: Iterable[Row], paces: Sequence[float], bracket: float) -> list[Row]:
    """A point lies between two measured ones, and `bracket` is the ratio of their outputs."""
    least, most = paces
    return [
        row
        for row in rows
        if least <= (row.number("tokens_s_user") or least) <= most and (row.number("bracket") or 1) <= bracket
    ]


def solved_point(row: Row, gpus: int = GPUS) -> Point:
    """As a user would ask: a limit on `tpot_ms`, the default profile, and the plan left open."""
    job, accelerator = {name: row.text(name) or "" for name in JOB}, row.text("accelerator") or ""
    pace, measured = row.number("tokens_s_user"), row.number("output_tokens_s_gpu")
    if not (pace and measured and min(pace, measured) > 0):
        raise row.error("tokens_s_user", "and output_tokens_s_gpu must both be above zero")
    plan = {name: job[name] for name in ("precision", "speculative")}
    space = {
        "workload": {"kind": "serving"} | {name: job[name] for name in JOB if name not in plan},
        "cluster": {"accelerator": accelerator, "gpus": gpus},
        "plan": plan,
        "limits": {"tpot_ms": {"max": 1e3 / pace}},
    }
    found = explorer.evaluate(explorer.load_space(space), draws=1)
    rate = found["output_tokens_per_s"] / found["gpus_used"] if found["feasible"] else 0.0
    return Point(tuple(job.values()), pace, accelerator, measured, rate, PLAN.format(**found))


def ratios(points: Sequence[Point], over: str, under: str) -> tuple[int, float, float] | None:
    """Where both parts have a point and a plan: how many, and the measured and the solved mean ratio."""
    below = {(one.job, one.pace): one for one in points if one.accelerator == under and one.solved}
    above = (one for one in points if one.accelerator == over and one.solved)
    if not (pairs := [(one, other) for one in above if (other := below.get((one.job, one.pace)))]):
        return None
    measured = geometric_mean(one.measured / other.measured for one, other in pairs)
    return len(pairs), measured, geometric_mean(one.solved / other.solved for one, other in pairs)


def summary(points: Sequence[Point]) -> Iterable[str]:
    levels = defaultdict(list)
    for one in points:
        levels[one.accelerator].append(one.solved / one.measured)
    for accelerator, shares in levels.items():
        level = f"{geometric_mean(filter(None, shares)):.2f}" if any(shares) else "-"
        counts = f"{len(shares):3} points, {shares.count(0)} with no plan"
        yield f"  {accelerator:16} {counts}; solved over measured {level}"
    for over, under in PAIRS:
        if found := ratios(points, over, under):
            count, measured, solved = found
            means = f"measured {measured:.2f}, solved {solved:.2f}: {solved / measured:.2f}"
            yield f"  {over + '/' + under:16} {count:3} pairs; {means}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help=f"with the columns {', '.join(COLUMNS)}")
    parser.add_argument("--gpus", type=int, default=GPUS, help="of each cluster")
    parser.add_argument("--paces", type=float, nargs=2, default=(50, 125), metavar=("LEAST", "MOST"))
    parser.add_argument("--bracket", type=float, default=inf, help="leave out points with a larger `bracket`")
    parser.add_argument("--points", action="store_true", help="print each point, with its solved plan")
    options = parser.parse_args()
    rows = chosen(read_table(options.table, COLUMNS).rows, options.paces, options.bracket)
    points = [solved_point(row, options.gpus) for row in rows]
    for one in points if options.points else ():
        print(
            *one.job,
            f"{one.pace:g}",
            one.accelerator,
            f"{one.measured:.0f}",
            f"{one.solved / one.measured:.2f}",
            one.plan,
        )
    for model in dict.fromkeys(one.job[0] for one in points):
        print(model, *summary([one for one in points if one.job[0] == model]), sep="\n")
    print("all models", *summary(points), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except ExplorerError as error:
        sys.exit(f"error: {error}")
