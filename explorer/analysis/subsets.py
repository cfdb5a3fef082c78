"""The best designs of a part of a run: those that meet a condition, or those of each option."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from explorer.errors import InputError, suggest
from explorer.runs.run import Run
from explorer.scoring.pareto import Costs, costs_of, non_dominated

SHIPPING = pl.col("maturity") == "shipping"

# Only tokens that every SQL dialect splits alike: no comment, escape or prefixed string can hide a word.
_TOKEN = re.compile(r"""\s+|(?<![\w&])'[^'\\]*'|"\w+"|(?P<word>\w+)|(?!--|/\*)[-+*/%<>=!(),.:~|]""", re.ASCII)
_QUERY_WORD = re.compile(r"\d*(select|from|with|table|values|(read|scan)_\w*)", re.IGNORECASE)
_EXAMPLE = "write one condition on the result columns, such as \"scale_out = 'roce' AND gpus <= 1024\""


def costs(frame: pl.DataFrame, objectives: Mapping[str, str]) -> Costs:
    return costs_of(frame.select(*objectives).to_arrow(), objectives)


def best_first(frame: pl.DataFrame, objectives: Mapping[str, str]) -> pl.DataFrame:
    """By the objectives in turn; of designs that tie on all, the cheapest to buy."""
    order = {name: sense == "maximize" for name, sense in objectives.items()}
    order |= {name: False for name in ("capex_usd", "design_id") if name not in order}
    return frame.sort(list(order), descending=list(order.values()), nulls_last=True)


def outline(run: Run, condition: pl.Expr, *columns: str) -> pl.DataFrame:
    """A few columns of the designs that meet a condition: little enough to hold for any run."""
    names = dict.fromkeys(("design_id", "capex_usd", *run.space.objectives, *columns))
    return run.designs.filter(condition).select(*names).collect()


def whole_rows(run: Run, ids: Iterable[str]) -> pl.DataFrame:
    """Every column of these designs, best first."""
    wanted = pl.col("design_id").is_in(pl.Series(list(ids), dtype=pl.String).implode())
    return best_first(run.designs.filter(wanted).collect(), run.space.objectives)


def eligible(run: Run, *, where: str | None = None, today: bool = False, feasible: bool = True) -> pl.Expr:
    """The condition for a design that meets the SQL, and with `today` can be bought now."""
    condition = (pl.col("feasible") if feasible else pl.lit(True)) & (SHIPPING if today else pl.lit(True))
    return condition if where is None else condition & _sql_condition(run, where)


def front_of(run: Run, *, where: str | None = None, today: bool = False) -> pl.DataFrame:
    """The front among the eligible designs, whether or not any of them is on the overall one."""
    if where is None:
        return run.front_today if today else run.front
    found = outline(run, eligible(run, where=where, today=today))
    return whole_rows(run, found.filter(non_dominated(costs(found, run.space.objectives)))["design_id"])


def best_of_each_option(run: Run) -> list[dict[str, Any]]:
    """Each option's best design, or else its nearest miss, with its quote and our own price for the same.

    `standing` is "on the front", "dominated", "infeasible" or "not scored".
    """
    found = best_first(outline(run, pl.lit(True), "option", "feasible", "violation"), run.space.objectives)
    on_front = run.front["design_id"]
    order = [~pl.col("design_id").is_in(on_front.implode()), pl.col("violation").clip(0)]
    best = found.sort(order, maintain_order=True).unique("option", keep="first")
    rows = {row["option"]: row for row in whole_rows(run, best["design_id"]).to_dicts()}
    listed = []
    for name, (_, price_usd, terms, _) in run.space.options.items():
        row = rows.get(name, {"option": name})
        gap = row.get("capex_adjustment_usd")
        ours = None if gap is None or price_usd is None else price_usd - gap
        prices = {"price_usd": price_usd, "bom_usd": ours, "support_usd": terms.support_usd}
        listed.append(row | {"standing": _standing(row, on_front), **prices})
    return listed


def _standing(row: Mapping[str, Any], on_front: pl.Series) -> str:
    if "design_id" not in row:
        return "not scored"
    if not row["feasible"]:
        return "infeasible"
    return "on the front" if row["design_id"] in on_front else "dominated"


def _sql_condition(run: Run, where: str) -> pl.Expr:
    """One SQL condition. A subquery could name a file, so none is let through to the parser."""
    problem = f"--where {where!r}"
    at = 0
    while at < len(where):
        token = _TOKEN.match(where, at)
        if token is None:
            raise InputError(f"{problem} cannot be read from {where[at : at + 12]!r} on; {_EXAMPLE}")
        if _QUERY_WORD.fullmatch(token["word"] or ""):
            raise InputError(f"{problem} holds {token['word']}, but cannot be a query; {_EXAMPLE}")
        at = token.end()
    known = run.designs.collect_schema().names()
    try:
        condition = pl.sql_expr(where)
        for name in condition.meta.root_names():
            if name not in known:
                remedy = f"if it is text, write '{name}'; else {suggest(name, known)}"
                raise InputError(f"{problem}: {name} is no result column; {remedy}")
        run.designs.filter(condition).select(pl.len()).collect()  # a cast can fail on any row
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{problem}: {str(error).splitlines()[0]}; {_EXAMPLE}") from None
    return condition
