"""`[workload]`, and the tables within it, read by the keys that its kind declares."""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from explorer.catalog.entries import Catalog
from explorer.errors import InputError
from explorer.model.transformer import Shape
from explorer.readers.hf_config import resolve_model
from explorer.schema.keys import Key, keys, read_name, read_value
from explorer.space.document import Table, read_range
from explorer.space.files import locate, open_space
from explorer.space.syntax import key_name, split_key
from explorer.workloads.base import Workload
from explorer.workloads.jobs.kind import USUAL_MODEL, Jobs
from explorer.workloads.kinds import KINDS
from explorer.workloads.mix.member import WORKS

_USUAL = next(iter(KINDS))
SHARED_KEYS = keys(
    kind=Key(
        "str", "", "The kind of job", f"`{_USUAL}`", choices={k: one.spellings for k, one in WORKS.items()}
    ),
    model=Key(
        "str",
        "",
        "A name from `explorer catalog model`, `hf://org/name`, or the path of a Hugging Face `config.json`, "
        "relative to the space file",
        "required",
    ),
)
WORKLOAD_KEYS = SHARED_KEYS | {name: key for one in KINDS.values() for name, key in one.keys.items()}


def read_kind(table: Table) -> str:
    """The kind of workload. Where it is misspelt, the other keys tell, so that they are checked aright."""
    kind: str | None = table.read("kind", partial(read_value, SHARED_KEYS["kind"]))
    likeliest = max(WORKS, key=lambda one: len(WORKS[one].keys.keys() & table.values.keys()))
    return kind or (likeliest if "kind" in table else _USUAL)


def read_workload(
    table: Table, kind: str, catalog: Catalog, elsewhere: Mapping[str, str]
) -> Workload[Any] | Jobs | None:
    """The workload; None if something is wrong with it, which the table has then noted."""
    if kind == Jobs.kind:
        table.values.setdefault("model", USUAL_MODEL)
        if "measured_on" not in table:
            warnings.warn(
                f"{table.source.label}: a queue has no measured_on, so its jobs take as long on any GPU",
                stacklevel=2,
            )
    for name, key in WORKS[kind].keys.items():
        if key.entry and (entry := table.read(name, partial(_entry, catalog, key.entry))):
            table.values[name] = entry
    return _read(table, kind, elsewhere, lambda raw: _model(read_name(raw), table, catalog))


def _entry(catalog: Catalog, kind: str, raw: Any) -> str:
    return catalog.find(kind, read_name(raw)).name


def _read(
    table: Table, kind: str, elsewhere: Mapping[str, str], read_model: Callable[[Any], tuple[str, Shape]]
) -> Workload[Any] | Jobs | None:
    problems, declared, values = len(table.source.problems), SHARED_KEYS | WORKS[kind].keys, dict[str, Any]()
    within = list(dict.fromkeys(key.section.partition(".")[2] for key in declared.values()))
    tables = {inner: table.table(inner) if inner else table for inner in within}
    given = {name for own in tables.values() for name in own.values}
    for inner, own in tables.items():
        some = {name: key for name, key in declared.items() if key.section.partition(".")[2] == inner}
        own.allow([*some, *(() if inner else within[1:])], elsewhere)
        if not inner or isinstance(table.values.get(inner), dict):
            values |= _values(own, some, given)
    model = table.read("model", read_model)
    for name, fault in WORKS[kind].faults(values):
        table.refuse(name, fault)
    return None if model is None or len(table.source.problems) > problems else WORKS[kind].of(*model, values)


def changed_workload(
    workload: Workload[Any], values: Mapping[str, Any], sets: Sequence[str]
) -> Workload[Any]:
    """The same job on the same model, with these values of its keys, and then these `--set`s."""
    for one in sets:
        path = [key_name(part) for part in split_key(one.partition("=")[0])]
        if path[:1] != ["workload"] or path[-1] in (*SHARED_KEYS, "gpus"):
            raise InputError(
                f"--set {one[:200]!r}: the design and its model stay as they are; set keys of the "
                "requests, such as workload.traffic.requests_per_s"
            )
    keys: dict[str, Any] = {"model": workload.model}
    for name, value in values.items():
        inner = workload.keys[name].section.partition(".")[2]
        (keys.setdefault(inner, {}) if inner else keys)[name] = value
    top = open_space({"workload": keys}, sets)
    changed = _read(top.table("workload"), workload.kind, {}, lambda _: (workload.model, workload.shape))
    top.source.raise_problems()
    assert isinstance(changed, Workload)  # or there would have been a problem
    return changed


def _values(table: Table, declared: Mapping[str, Key], given: Collection[str]) -> dict[str, Any]:
    for name, key in declared.items():
        if key.default == "required" and name not in table and key.unless not in given:
            meaning = key.meaning.partition(";")[0] if key.unless else key.meaning
            table.refuse(name, f"is missing ({meaning[0].lower()}{meaning[1:]})")
        if name in table and key.not_with in table:
            table.refuse(name, f"comes from the {key.not_with}; remove one of the two")
    own = {name: partial(_value, key, table) for name, key in declared.items() if name not in SHARED_KEYS}
    values = {name: value for name, read in own.items() if (value := table.read(name, read)) is not None}
    for name in list(values):
        other, *wanted = declared[name].only_with or (name,)
        if other not in table or (wanted and values.get(other, wanted[0]) not in wanted):
            del values[name]
            # `--set workload.method=full` on a LoRA file is a fair question, and nothing can unset a key.
            if table.was_set(name) or not table.was_set(other):
                needed = f'{other} = "{wanted[0]}"' if wanted else other
                table.refuse(name, f"applies only with {needed}; add that, or remove this")
    return values


def _value(key: Key, table: Table, raw: Any) -> Any:
    """Of a key that takes a range, both ends."""
    read = partial(read_value, key)
    if key.file:
        if not (path := locate(read(raw), table, key.name)).is_file():
            raise InputError(f"{path} is a folder; name a file" if path.is_dir() else f"no such file: {path}")
        return str(path.resolve())
    if not key.ranged:
        return read(raw)
    ends = read_range(raw, read) if isinstance(raw, dict) else (read(raw),) * 2
    if None in ends:
        raise InputError("needs both min and max")
    return ends


def _model(name: str, table: Table, catalog: Catalog) -> tuple[str, Shape]:
    path = locate(name, table, "model")
    if path.exists() and not catalog.match("model", name):
        name = str(path.absolute())
    return resolve_model(name, catalog, table.source.folder)
