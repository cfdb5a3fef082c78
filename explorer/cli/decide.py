"""The commands that turn a front into a decision."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import explorer
from explorer.cli.common import (
    JsonOption,
    RunArgument,
    WorkloadOption,
    argument,
    open_run,
    option,
    print_json,
    show,
    warn,
)

DesignArgument = Annotated[str, argument("DESIGN", "A design_id, or its first characters.")]
FirstArgument = Annotated[str, argument("A", "A design_id, or its first characters.")]
SecondArgument = Annotated[str, argument("B", "Another.")]


def explain(run: RunArgument, design: DesignArgument, as_json: JsonOption = False) -> None:
    """Show where time, memory, money and power go, and what to change first."""
    from explorer.views.explain import explain_text

    show(explorer.explain(open_run(run), design), explain_text, as_json)


def compare(run: RunArgument, a: FirstArgument, b: SecondArgument, as_json: JsonOption = False) -> None:
    """Compare two designs under the same draws."""
    from explorer.views.compare import compare_text

    show(explorer.compare(open_run(run), a, b), compare_text, as_json)


def sensitivity(
    run: RunArgument,
    design: DesignArgument,
    metric: Annotated[
        list[str] | None, option("COLUMN", "A result column, in place of the objectives; repeatable.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Rank the uncertain inputs by their share of a design's variance."""
    from explorer.views.explain import sensitivity_text

    show(explorer.sensitivity(open_run(run), design, metric=metric or ()), sensitivity_text, as_json)


def breakeven(
    run: RunArgument,
    a: FirstArgument,
    b: SecondArgument,
    vary: Annotated[
        str,
        option(
            "KEY",
            "The figure: assumptions.FIELD, catalog.KIND.NAME.FIELD or option.NAME.price_usd, "
            "or a shorter form such as b200.system_price_usd.",
        ),
    ],
    metric: Annotated[
        str | None, option("COLUMN", "What to tie on. By default, the first objective that KEY moves.")
    ] = None,
    low: Annotated[str | None, option("VALUE", "The least value to try.")] = None,
    high: Annotated[str | None, option("VALUE", "The greatest value to try.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Find the value of one figure at which two designs tie."""
    from explorer.views.compare import breakeven_text

    show(
        explorer.breakeven(open_run(run), a, b, vary, metric=metric, low=low, high=high),
        breakeven_text,
        as_json,
    )


def worth(
    run: RunArgument,
    knob: Annotated[str | None, argument("[KNOB]", "One knob, in more detail. By default, all.")] = None,
    effort: Annotated[int | None, option("N", "The most extra designs to score. [default: 1500]")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show what each knob is worth: the best front with each of its values."""
    from explorer.views.compare import worth_text

    show(
        explorer.worth(open_run(run), knob, effort=effort),
        partial(worth_text, designs=knob is not None),
        as_json,
    )


def replay(
    run: RunArgument,
    design: DesignArgument,
    trace: Annotated[Path | None, option("FILE", "These requests, in place of the run's traffic.")] = None,
    sets: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Such as workload.traffic.requests_per_s=50; repeatable."
        ),
    ] = None,
    requests: Annotated[
        int | None, option("N", "How many to draw, without a trace.  [default: 20000 or more]")
    ] = None,
    seed: Annotated[int, option("N", "The same seed draws the same requests.")] = 0,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "--plot", metavar="FILE", help="Draw load and latency over time: PNG, SVG or HTML."
        ),
    ] = None,
    workload: WorkloadOption = None,
    as_json: JsonOption = False,
) -> None:
    """Serve a design's traffic request by request, and hold its tails against the limits."""
    from explorer.views.replay import replay_text

    result = explorer.replay(
        open_run(run),
        design,
        trace=trace,
        sets=sets or (),
        requests=requests,
        seed=seed,
        out=out,
        workload=workload,
    )
    show(result, partial(replay_text, picture=out), as_json)


def export(
    run: RunArgument,
    design: DesignArgument,
    to: Annotated[
        str, option("FORMAT", "space, bom, xlsx, megatron, torchtitan, megatron-bridge, vllm or sglang.")
    ],
    out: Annotated[Path | None, option("FILE", "Write it here, and print nothing.")] = None,
    workload: WorkloadOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a design as a space file, a bill of materials, a workbook or launch flags."""
    from explorer.exports.export import warnings_of

    result = explorer.export(open_run(run), design, to, out=out, workload=workload)
    for warning in warnings_of(result):
        warn(warning)
    if as_json:
        print_json(result)
    elif out is None:
        sys.stdout.write(result["text"])
