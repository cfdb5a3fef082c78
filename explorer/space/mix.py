"""`[[workload]]`: several workloads on one cluster. A queue alone is a mix of one."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from typing import Any

from explorer.catalog.entries import Catalog
from explorer.errors import InputError, suggest
from explorer.schema.bounds import check_bound
from explorer.schema.columns import split_quantile
from explorer.schema.keys import read_name, read_value
from explorer.space.cluster import Choices, Option
from explorer.space.document import Table
from explorer.space.syntax import key_name
from explorer.space.workload import read_kind, read_workload
from explorer.wording import listed
from explorer.workloads.jobs import kind as jobs
from explorer.workloads.kinds import DECLARED, KINDS, PLAN_KNOBS, knobs_of, read_knob, split_prefix
from explorer.workloads.mix.kind import Mix
from explorer.workloads.mix.member import MEMBER_KEYS, RUN_KEYS, Member, is_run

Elsewhere = Callable[[str], Mapping[str, str]]  # from a kind, why it refuses each known key


def member_tables(top: Table) -> list[Table] | None:
    """None for a file with one `[workload]` that has a plan."""
    raw = top.values.get("workload")
    if not isinstance(raw, list):
        return [table] if read_kind(table := top.table("workload")) == jobs.Jobs.kind else None
    with top.checking("workload"):
        check_bound("workloads", len(raw))
        if not all(isinstance(one, dict) for one in raw):
            raise InputError("must be tables: write [[workload]] above each")
        return [Table(top.source, ("workload", at), one) for at, one in enumerate(raw)]
    return []


def _name(raw: Any) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,29}", name := key_name(read_name(raw))):
        raise InputError("starts each of its columns: give up to 30 of a-z, 0-9 and _, the first a letter")
    return name.rstrip("_")


def _knob(name: str, catalog: Catalog, kind: str, raw: Any) -> Any:
    if isinstance(raw, list):
        raise InputError("takes one value here; to search over several, list them under [plan]")
    return read_knob(name, raw, catalog, kind)


def _plan(table: Table, kind: str, catalog: Catalog, elsewhere: Mapping[str, str]) -> dict[str, Any]:
    known = [name for name in PLAN_KNOBS if name in knobs_of(kind)] if kind in KINDS else jobs.PLAN_KNOBS
    only = {} if kind in KINDS else dict.fromkeys(PLAN_KNOBS, f"a queue takes only {listed(known)}")
    table.allow(known, {**elsewhere, **only})
    read = partial(_knob, catalog=catalog, kind=kind if kind in KINDS else "training")
    return {name: table.read(name, lambda raw: read(name, raw=raw)) for name in table.values}  # noqa: B023


def _member(table: Table, catalog: Catalog, elsewhere: Elsewhere) -> Member | None:
    kind = read_kind(table)
    own = MEMBER_KEYS | (RUN_KEYS if is_run(kind) else {})
    readers = {name: _name if key.type == "str" else partial(read_value, key) for name, key in own.items()}
    values: dict[str, Any] = {
        name: value for name, read in readers.items() if (value := table.read(name, read)) is not None
    }
    plan = _plan(table.table("plan"), kind, catalog, elsewhere(kind))
    rest = Table(table.source, table.path, {k: v for k, v in table.values.items() if k not in (*own, "plan")})
    only = dict.fromkeys(RUN_KEYS, f"applies to a run that ends, and this workload is {kind}")
    work = read_workload(rest, kind, catalog, {**elsewhere(kind), **only})
    return None if work is None else Member(values.pop("name", kind), **values, work=work, plan=plan)


def _check(table: Table, one: Member, earlier: list[Member]) -> None:
    taken = {other.column(name) for other in earlier for name in other.columns}
    if one.name in (other.name for other in earlier):
        table.refuse("name", f"another workload is called {one.name}; give each a name of its own")
    elif clashes := [
        column
        for name in one.columns
        if (column := one.column(name)) in {*DECLARED, *taken} or split_prefix(column) != (one.name, name)
    ] or [one.name] * bool(split_quantile(one.name)[1]):
        table.refuse("name", f"would give a column, {clashes[0]}, that reads as another; choose another name")
    if one.after is None:
        return
    runs = [other.name for other in earlier if other.is_run]
    if one.after not in runs:
        table.refuse("after", "names no run above it" + f"; {suggest(one.after, runs)}" * bool(runs))
    elif follower := next((other.name for other in earlier if other.after == one.after), None):
        table.refuse("after", f'is followed by {follower} already; write after = "{follower}"')
    if one.runs_per_year:
        table.refuse("runs_per_year", f"comes from {one.after}, which it follows; remove it here")


def read_mix(tables: list[Table], catalog: Catalog, elsewhere: Elsewhere) -> Mix | None:
    """None if something is wrong with it, which the tables have then noted."""
    members = [_member(table, catalog, elsewhere) for table in tables]
    sound = [one for one in members if one]
    if not tables or len(sound) < len(tables):
        return None
    for at, (table, one) in enumerate(zip(tables, sound, strict=True)):
        _check(table, one, sound[:at])
    mix = Mix(tuple(sound))
    streams = [one.work.stream for one in sound if isinstance(one.work, jobs.Jobs)]
    with tables[-1].checking("kind"):
        span_s = max((one.span_s for one in streams), default=0)
        check_bound("jobs", round(sum(len(one.gpus) * span_s / one.span_s for one in streams)), least=0)
    return None if tables[0].source.problems else mix


def check_plans(
    top: Table, mix: Mix, catalog: Catalog, choices: Choices, options: Mapping[str, Option]
) -> None:
    """A knob of `[plan]`, or of an option, must reach some workload, and suit each that it reaches."""
    plan, assumptions = top.table("plan"), top.table("assumptions")
    for name in PLAN_KNOBS:
        values = [*choices.get(name, ()), *(one.knobs[name] for one in options.values() if name in one.knobs)]
        takers = [one for one, _ in mix.planned if name in one.knobs and name not in one.plan]
        if values and not takers:
            plan.refuse(
                name, "reaches no workload; put it under a workload's own [workload.plan], or remove it"
            )
        for one, value in product(takers, filter(None, values)):
            try:
                read_knob(name, value, catalog, one.work.kind)
            except InputError as error:
                plan.refuse(name, f"does not suit {one.name} ({error}); give it under [workload.plan]")
    if catalog.entry("assumptions", "default").figures["utilization"].low < 1:
        assumptions.refuse("utilization", "is a result here; remove it, and give each run its runs_per_year")
