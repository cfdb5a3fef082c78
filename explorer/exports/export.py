"""One design as a file for another tool: a space file, a bill of materials, a workbook or a launch script."""

from collections.abc import Iterator

from explorer.analysis.bill import BillLine, bill_lines
from explorer.analysis.current import current
from explorer.analysis.members import chosen_work, job_named
from explorer.analysis.subject import Named, named
from explorer.errors import InputError, suggest
from explorer.exports import serving
from explorer.exports.bridge import bridge_launch
from explorer.exports.launch import assumed_by, comment, script
from explorer.exports.megatron import megatron_launch
from explorer.exports.sglang import sglang_engine
from explorer.exports.torchtitan import torchtitan_launch
from explorer.exports.vllm import vllm_engine
from explorer.findings import MATURITIES
from explorer.runs.run import Run
from explorer.space.write import fixed_space_toml
from explorer.wording import listed
from explorer.words.format import csv_text
from explorer.workloads.serving.kind import Serving
from explorer.workloads.training.kind import Training

_LAUNCHES = {"megatron": megatron_launch, "torchtitan": torchtitan_launch, "megatron-bridge": bridge_launch}
_ENGINES = {"vllm": vllm_engine, "sglang": sglang_engine}
_WHOLE = ("space", "bom", "xlsx")
FORMATS = (*_WHOLE, *_LAUNCHES, *_ENGINES)


class Export(Named):
    to: str
    text: str  # the whole file; empty for a workbook
    lines: list[BillLine]  # of a bill of materials; else empty


def warnings_of(design: Named) -> Iterator[str]:
    if meaning := MATURITIES.get(design["maturity"]):
        yield f"This design is {design['maturity']}: it {meaning}."
    if not design["feasible"]:
        yield f"This design is infeasible: {design['reason']}."


def export(run: Run, design_id: str, to: str, workload: str | None = None) -> Export:
    if to not in FORMATS:
        raise InputError(f"--to {to!r} is no format; {suggest(to, FORMATS)}")
    if workload is not None and to in _WHOLE:
        raise InputError(f"--to {to} is of the whole cluster; leave --workload out")
    space, (row,) = run.space, current(run, [run.row(design_id)])[0]
    design = named(space, row)
    heading = [f"{space.name}: {design['description']}", *warnings_of(design)]
    if to == "space":
        return Export(**design, to=to, text=comment(heading) + fixed_space_toml(space, row), lines=[])
    if not design["runs"]:
        raise InputError(
            f"design {row['design_id']} cannot run, so only --to space can export it: {row['reason']}"
        )
    if to == "xlsx":
        return Export(**design, to=to, text="", lines=[])
    if to == "bom":
        plant = run.scorer.trace(run.scorer.stored([row]), run.scorer.nominal).plant
        lines = bill_lines(space.catalog, space.quoted(row), plant)
        cells = [[_tidy(cell) for cell in line.values()] for line in lines]
        return Export(**design, to=to, text=csv_text(list(BillLine.__annotations__), cells), lines=lines)
    name, _ = chosen_work(space.workload, workload, Serving.kind if to in _ENGINES else Training.kind)
    _, scorer, row = job_named(run.scorer, row, name)
    space, heading = scorer.space, heading + [f"The workload {name}."] * bool(name)
    if to in _ENGINES and isinstance(space.workload, Serving):
        served = serving.served_by(scorer, space.workload, row, to)
        heading.append(serving.prediction(space.workload, row))
        text = serving.script(served, row, heading, _ENGINES[to](served, row))
        return Export(**design, to=to, text=text, lines=[])
    if to in _ENGINES or not isinstance(space.workload, Training):
        others = {"training": [*_LAUNCHES], "serving": [*_ENGINES]}.get(space.workload.kind, [])
        raise InputError(
            f"--to {to} launches {'serving' if to in _ENGINES else 'training'}, and {run.path} is about "
            f"{space.workload.kind}; use --to {listed([*others, *_WHOLE], 'or')}"
        )
    heading.append(f"Design {row['design_id']}, predicted to take {row['step_time_s']:.3g} s a step.")
    launch = _LAUNCHES[to](space.workload, row, assumed_by(scorer, space.workload, row))
    return Export(**design, to=to, text=script(space, row, heading, launch), lines=[])


def content_of(run: Run, result: Export) -> str | bytes:
    if result["to"] != "xlsx":
        return result["text"]
    from explorer.exports.workbook.book import workbook

    (row,) = current(run, [run.row(result["design_id"])])[0]
    return workbook(run.scorer, row, [result["description"], *warnings_of(result)])


def _tidy(cell: object) -> object:
    """Without the rounding error of a product, and with whole numbers as such."""
    if not isinstance(cell, float):
        return cell
    rounded = float(f"{cell:.13g}")
    return int(rounded) if rounded.is_integer() else rounded
