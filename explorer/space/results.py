"""The columns of a result row, and the way back from a row to its design."""

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from explorer.schema.columns import QUANTILES, split_quantile
from explorer.schema.designs import Design
from explorer.space.space import Space
from explorer.workloads.kinds import COLUMNS, KNOBS, PLAN_KNOBS

if TYPE_CHECKING:
    import pyarrow as pa


def spread_columns(space: Space) -> list[str]:
    """The columns that get a P10, P50 and P90: the headlines, the objectives, and those of robust limits."""
    asked = {split_quantile(name)[0] for name in space.objectives}
    asked |= {plain for plain, suffix in map(split_quantile, space.limits) if suffix}
    headlines = [name for name, column in COLUMNS.items() if column.headline] + [*space.workload.spread]
    return headlines + sorted(asked - set(headlines))


def column_types(space: Space) -> dict[str, str]:
    """Every column in order, as "str", "bool", "int" or "float"."""
    return {
        "design_id": "str",
        **{name: knob.type for name, knob in KNOBS.items()},
        **{name: column.type for name, column in COLUMNS.items()},
        **{name: column.type for name, column in space.workload.prefixed.items()},
        **{name + suffix: "float" for name in spread_columns(space) for suffix in QUANTILES},
    }


def result_schema(space: Space) -> "pa.Schema":
    import pyarrow as pa

    types = {"str": pa.string(), "bool": pa.bool_(), "int": pa.int64(), "float": pa.float64()}
    return pa.schema([(name, types[kind]) for name, kind in column_types(space).items()])


def given_text(knobs: Iterable[tuple[str, Any]]) -> str:
    """The `given` column, from a design's plan knobs."""
    return json.dumps({name: value for name, value in knobs if value is not None})


def design_of(space: Space, row: Mapping[str, Any]) -> Design:
    """The design that a row scored: its solved knobs are open again."""
    cluster = {name: row.get(name) for name in KNOBS if name not in PLAN_KNOBS}
    given = space.workload.plan_of_older(row) | json.loads(row["given"])
    return space.resolve({"option": row["option"], **cluster, **dict.fromkeys(PLAN_KNOBS), **given})
