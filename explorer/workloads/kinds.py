"""The kinds of workload, the default first, and every knob and column: the cluster's with theirs."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from explorer.catalog.entries import Catalog
from explorer.errors import InputError
from explorer.schema.batch import Declared, declared
from explorer.schema.columns import CLUSTER_COLUMNS, GROUPS, WORK_COLUMNS, Column, split_quantile
from explorer.schema.keys import read_name
from explorer.schema.knobs import Knob
from explorer.workloads.base import Workload
from explorer.workloads.jobs import columns as jobs
from explorer.workloads.mix import columns as mix
from explorer.workloads.rl.kind import Rl
from explorer.workloads.serving.kind import Serving
from explorer.workloads.training.kind import Training

KINDS: dict[str, type[Workload[Any]]] = {one.kind: one for one in (Training, Serving, Rl)}
MIX = "mix"  # of several, or of a queue; it has the knobs of all, and leaves their columns to its members


def knobs_of(kind: str) -> dict[str, Knob]:
    return KNOBS if kind == MIX else declared(KINDS[kind].designs, Knob)


def columns_of(kind: str) -> dict[str, Column]:
    """Those that a plan moves."""
    if kind == MIX:
        return {}
    return WORK_COLUMNS | declared(KINDS[kind].designs, Column) | dict(KINDS[kind].columns)


def _in_groups(*tables: dict[str, Column]) -> dict[str, Column]:
    columns = {name: column for table in tables for name, column in table.items()}
    order = list(
        dict.fromkeys(
            [
                *GROUPS[:-1],
                *(one.group for kind in KINDS.values() for one in kind.columns.values()),
                *(one.group for one in mix.COLUMNS.values()),
                GROUPS[-1],
            ]
        )
    )
    return dict(sorted(columns.items(), key=lambda item: order.index(item[1].group)))


KNOBS: dict[str, Knob] = {name: knob for kind in KINDS for name, knob in knobs_of(kind).items()}
PLAN_KNOBS = tuple(name for name, knob in KNOBS.items() if knob.section == "plan")
COLUMNS = _in_groups(CLUSTER_COLUMNS, *map(columns_of, KINDS), mix.COLUMNS)
DECLARED: dict[str, Declared] = {**KNOBS, **COLUMNS}
_OF_MEMBERS = DECLARED | mix.SHARE_COLUMNS | mix.FOLLOWING_COLUMNS | jobs.COLUMNS


@lru_cache(maxsize=4096)
def split_prefix(column: str) -> tuple[str, str]:
    """A workload's name, if the column starts with one, and the rest.

    >>> split_prefix("chat_ttft_p99_ms_p90"), split_prefix("prefill_gpus")
    (('chat', 'ttft_p99_ms_p90'), ('', 'prefill_gpus'))
    """
    words = column.split("_")
    splits = (("_".join(words[:at]), "_".join(words[at:])) for at in range(len(words)))
    return next((one for one in splits if split_quantile(one[1])[0] in _OF_MEMBERS), ("", column))


def declared_as(column: str) -> Declared | None:
    """Of a knob or a column, whatever its workload's prefix and its quantile."""
    prefix, rest = split_prefix(column)
    return (_OF_MEMBERS if prefix else DECLARED).get(split_quantile(rest)[0])


def column_named(column: str) -> Column | None:
    return one if isinstance(one := declared_as(column), Column) else None


def more_is_better(column: str) -> bool:
    return bool((one := column_named(column)) and one.more_is_better)


def kinds_with(name: str) -> list[str]:
    """The kinds that have this key or knob, or that fill this column. For the others it is null."""
    return [MIX] * (name in mix.COLUMNS) + [
        kind
        for kind, one in KINDS.items()
        if any(name in table for table in (one.keys, knobs_of(kind), CLUSTER_COLUMNS, columns_of(kind)))
    ]


def read_knob(name: str, raw: object, catalog: Catalog, kind: str = "training") -> Any:
    """One typed value of a knob, checked and in its own spelling. None is the default, or solved."""
    if kind == MIX:  # whose members check it further
        return read_name(raw) if name == "software" else KNOBS[name].read(raw, catalog)
    knob = replace(KNOBS[name], names=KINDS[kind].software) if name == "software" else KNOBS[name]
    value = knob.read(raw, catalog)
    for *refused, fault in KINDS[kind].unusable:
        if refused == [name, value]:
            raise InputError(fault)
    return value
