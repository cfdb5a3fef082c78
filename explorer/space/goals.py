"""`[objectives]` and `[limits]`: what to optimize, and what a design must meet."""

import re
from collections.abc import Collection, Mapping
from functools import partial
from math import inf
from typing import Any, NamedTuple

from explorer.errors import InputError
from explorer.schema.batch import Declared
from explorer.schema.bounds import check_bound
from explorer.schema.columns import CLUSTER_COLUMNS, split_quantile
from explorer.schema.currencies import Rates
from explorer.schema.designs import CLUSTER_KNOBS
from explorer.schema.keys import Key, keys, read_name, read_value
from explorer.schema.quantities import parse_quantity
from explorer.space.document import Table, read_range
from explorer.space.syntax import key_name, suggest_key
from explorer.wording import listed
from explorer.workloads.base import Work
from explorer.workloads.kinds import DECLARED, MIX, column_named, kinds_with, knobs_of

Of = Work | type[Work]  # a workload; or where it could not be read, its kind


class Limit(NamedTuple):
    min: float | None = None
    max: float | None = None


class Advice(NamedTuple):
    """How one design is chosen from the front."""

    margin: float = 0.02
    confidence: float = 0.8
    decide: tuple[str, ...] = ()


ADVICE_KEYS = keys(
    margin=Key("float", "", "A gain too small to leave the reference design for; 0 gives the bare optimum",
               "2%", section="objectives", positive=False, max=1),
    confidence=Key("float", "", "The least `p_within_limits` of a recommended design", "0.8",
                   section="objectives", positive=False, max=1),
    decide=Key("str", "", "The knobs that the question is about, each of which gets its answer in a sentence",
               "the first with choices, unless accelerators or options compete", section="objectives"),
)  # fmt: skip


def _percentile_hint(column: str) -> str | None:
    """A percentile of a latency is never answered with its mean."""
    time, level = re.search("ttft|tpot|itl|tbt", column), re.search(r"\d+|median", column)
    if not (time and level):
        return None
    name = f"{'ttft' if time[0] == 'ttft' else 'tpot'}_p{50 if level[0] in ('50', 'median') else 99}_ms"
    return f"did you mean {name!r}? It is a percentile over the requests of [workload.traffic]"


def check_filled(column: str, workload: Work) -> None:
    if why := workload.lacks(name := split_quantile(column)[0]):
        raise InputError(f"{name} {why}")


def with_own_limits(limits: Mapping[str, Limit], workload: Work) -> dict[str, Limit]:
    """With those that the workload holds to in any case."""
    own = {name: limits.get(name, Limit()) for name in workload.most}
    most = {name: min(workload.most[name], inf if one.max is None else one.max) for name, one in own.items()}
    return {**limits, **{name: one._replace(max=most[name]) for name, one in own.items()}}


def _usable(work: Of) -> dict[str, Declared]:
    if work.kind == MIX:
        return {**CLUSTER_KNOBS, **CLUSTER_COLUMNS, **work.columns, **work.prefixed}
    return {name: one for name, one in DECLARED.items() if work.kind in kinds_with(name)}


def _unusable(column: str, work: Of) -> str:
    name, usable = split_quantile(column)[0], [known for known, one in _usable(work).items() if one.numeric]
    if owned := [known for known in usable if known in work.prefixed and known.endswith(f"_{name}")]:
        return f"{name} needs a workload's name before it; write {listed(owned[:4], 'or')}"
    if name in DECLARED:
        return f"{name} is a column of {listed(kinds_with(name))} workloads, and this one is {work.kind}"
    hint = None if work.prefixed else _percentile_hint(column)
    return f"{column!r} is no result column; {hint or suggest_key(name, usable)}"


def unit_of(column: str, work: Of) -> str:
    """The unit of a column that can be an objective or a limit. Any other is refused."""
    name, quantile = split_quantile(column)
    if (declared := _usable(work).get(name)) is None:
        raise InputError(_unusable(column, work))
    if not declared.numeric:
        raise InputError(f"{name} is not a number; choose a numeric column")
    if name == "violation":
        raise InputError("violation comes from the limits themselves; choose another column")
    if quantile and (not column_named(name) or declared.type != "float" or name == "p_within_limits"):
        raise InputError(f"{name} is the same in every draw; drop {quantile}")
    return declared.unit


def read_objectives(table: Table, work: Of, limited: Collection[str] = ()) -> dict[str, str]:
    table.allow(("minimize", "maximize", *ADVICE_KEYS))
    directions = {key: raw for key, raw in table.values.items() if key not in ADVICE_KEYS}
    if not directions:
        # Of a mix, a wait that has a limit is no goal beyond that.
        waits = any("wait_" in name for name in limited)
        return {name: "minimize" for name in work.objectives if not (waits and "wait_" in name)}
    objectives: dict[str, str] = {}
    for direction, raw in directions.items():
        if not any(directions.values()):
            table.refuse(direction, "is empty; name a result column, or leave [objectives] out")
        for item in raw if isinstance(raw, list) else [raw]:
            with table.checking(direction):
                column = key_name(read_name(item))
                unit_of(column, work)
                if objectives.setdefault(column, direction) != direction:
                    raise InputError(f"{column} is under both minimize and maximize; keep one")
        with table.checking(direction):
            check_bound("objectives", len(objectives), least=0)
    return objectives


def read_advice(table: Table, kind: str) -> Advice:
    readers: dict[str, Any] = {name: partial(_share, key) for name, key in ADVICE_KEYS.items()}
    readers["decide"] = partial(_knobs, kind)
    values: dict[str, Any] = {name: table.read(name, reader) for name, reader in readers.items()}
    return Advice(**{name: value for name, value in values.items() if value is not None})


def _share(key: Key, raw: Any) -> float:
    if type(raw) in (int, float) and 1 < raw <= 100:
        raise InputError(f'is a share, up to 1; write {raw / 100:g} or "{raw:g}%"')
    return float(read_value(key, raw))


def _knobs(kind: str, raw: Any) -> tuple[str, ...]:
    names = [key_name(read_name(item)) for item in (raw if isinstance(raw, list) else [raw])]
    for name in (name for name in names if name not in knobs_of(kind)):
        raise InputError(f"{name!r} is no knob; {suggest_key(name, knobs_of(kind))}")
    return tuple(dict.fromkeys(names))


def read_limits(table: Table, work: Of, rates: Rates) -> dict[str, Limit]:
    limits = {column: table.read(column, partial(_limit, column, work, rates)) for column in table.values}
    return {column: limit for column, limit in limits.items() if limit is not None}


def _limit(column: str, work: Of, rates: Rates, raw: Any) -> Limit | None:
    unit = unit_of(column, work)
    if isinstance(raw, str) and key_name(raw) == "none":  # so that --set can lift a limit
        return None
    if not isinstance(raw, dict):
        raise InputError("does not say which way it binds; write { max = ... } or { min = ... }")
    limit = Limit(*read_range(raw, lambda end: parse_quantity(end, unit, rates).value))
    declared = column_named(column)
    if not (declared and declared.signed) and any(end is not None and end < 0 for end in limit):
        raise InputError("must not be negative")
    if limit.max == 0 and (column == "gpus" or (declared and declared.headline)):
        raise InputError("max must be above zero")
    return limit
