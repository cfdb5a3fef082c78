"""`[cluster]`, `[plan]`, `[[option]]` and `[existing]`: the choices that each knob has."""

import math
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from explorer.catalog.entries import Catalog, fold
from explorer.errors import InputError
from explorer.schema.bounds import check_bound
from explorer.schema.keys import read_name
from explorer.space.document import Table, read_range, shown
from explorer.space.offers import PRICE_KEYS, read_offer
from explorer.space.offers import Option as Option
from explorer.workloads.kinds import KNOBS, knobs_of, read_knob

Choices = dict[str, tuple[Any, ...]]  # None is the reference value, or solved; a refused knob has no choices

_SERVER_GPUS = 8
_RUNGS = (8, 9, 10, 12, 13, 14)  # times a power of two: 256, 288, 320, 384, 416, 448
_EVERY_SERVER_UP_TO = 16  # sizes


def ladder(least: int, most: int) -> tuple[int, ...]:
    """Both ends, and between them about six friendly sizes for each doubling."""
    sizes: Sequence[int] = range(least + -least % _SERVER_GPUS, most, _SERVER_GPUS)
    if len(sizes) > _EVERY_SERVER_UP_TO:
        sizes = [rung << power for power in range(most.bit_length()) for rung in _RUNGS]
        sizes = [*range(_SERVER_GPUS, 64, _SERVER_GPUS), *sizes]
    return tuple(sorted({least, most, *(n for n in sizes if least < n < most and n % _SERVER_GPUS == 0)}))


def read_choices(table: Table, catalog: Catalog, kind: str, elsewhere: Mapping[str, str]) -> Choices:
    """The choices for each knob that `[cluster]` or `[plan]` gives."""
    section = table.path[0]
    table.allow([name for name, knob in knobs_of(kind).items() if knob.section == section], elsewhere)
    any_switch = asks_any_switch(catalog, table.values.get("switch"))
    names = [name for name in table.values if not (any_switch and name == "switch")]
    choices = {name: table.read(name, partial(_choices, name, catalog, kind)) or () for name in names}
    if any_switch:
        choices["switch"] = table.read("switch", partial(_with_any_switch, catalog, kind, choices)) or ()
    return choices


def asks_any_switch(catalog: Catalog, raw: Any) -> bool:
    """Whether a value of `switch` is `any`, or a list that holds it."""
    names = [one for one in (raw if isinstance(raw, list) else [raw]) if isinstance(one, str)]
    return any(fold(name) == "any" and not catalog.match("switch", name) for name in names)


def _with_any_switch(catalog: Catalog, kind: str, choices: Choices, raw: Any) -> tuple[Any, ...]:
    named = [one for one in raw if not asks_any_switch(catalog, [one])] if isinstance(raw, list) else []
    return _choices("switch", catalog, kind, [*_switches(catalog, choices), *named])


def _one_switch(catalog: Catalog, kind: str, raw: Any) -> Any:
    if asks_any_switch(catalog, raw):
        raise InputError(
            'is several switches, and an option has one; leave it out here, and give switch = "any" under '
            "[cluster]"
        )
    return read_knob("switch", raw, catalog, kind)


def _switches(catalog: Catalog, choices: Choices) -> tuple[str, ...]:
    """All that ship, but for those of an older generation than the slowest NICs of the space."""
    shipping = [one for one in catalog.entries("switch").values() if one["maturity"] == "shipping"]
    own = [catalog.entry("accelerator", name)["nic_gbps"] for name in choices.get("accelerator", ())]
    speeds = [gbps or min(own, default=0) for gbps in choices.get("nic_gbps") or (None,)]
    least_gbps = min(*speeds, max((one["port_gbps"] for one in shipping), default=0))
    return tuple(one.name for one in shipping if one["port_gbps"] >= least_gbps)


def _choices(name: str, catalog: Catalog, kind: str, raw: Any) -> tuple[Any, ...]:
    read = partial(read_knob, name, catalog=catalog, kind=kind)
    if isinstance(raw, dict):
        if name != "gpus":
            raise InputError("only gpus takes { min, max }; give one value or a list")
        least, most = read_range(raw, read)
        if least is None or most is None:
            raise InputError("needs both min and max")
        return ladder(least, most)
    if not isinstance(raw, list):
        return (read(raw),)
    if not raw:
        raise InputError("is an empty list; give a value, or leave the key out")
    check_bound("choices", len(raw))
    values, faults = [], []
    for item in raw:
        try:
            values.append(read(item))
        except InputError as error:
            faults.append(f"{shown(item)}: {error}")
    if faults:
        raise InputError("\n".join(faults))
    if KNOBS[name].numeric:
        values.sort(key=lambda value: -1 if value is None else value)
    return tuple(dict.fromkeys(values))


def read_options(
    files: Sequence[Table], catalog: Catalog, kind: str, choices: Choices, elsewhere: Mapping[str, str]
) -> dict[str, Option]:
    options: dict[str, Option] = {}
    knobs = {knob: partial(read_knob, knob, catalog=catalog, kind=kind) for knob in knobs_of(kind)}
    knobs["switch"] = partial(_one_switch, catalog, kind)
    for table in (table for file in files for table in _option_tables(file)):
        table.allow(["name", *PRICE_KEYS, *knobs], elsewhere)
        name = table.read("name", read_label)
        given = {knob: table.read(knob, read) for knob, read in knobs.items() if knob in table}
        option = read_offer(table, catalog, given, _owned_gpus(files[-1], catalog))
        if "name" not in table and option.quote:
            name = table.read("quote", lambda raw: read_label(Path(raw).stem))
        if "name" not in table and "quote" not in table:
            table.refuse("name", "is missing; each [[option]] needs one")
        elif name in options:
            table.refuse("name", "is the name of another [[option]]; give each its own")
        if option.quote or "quote" not in table:  # a file that was refused tells nothing
            _check_option(table, option, choices)
        options[name or f"option {len(options) + 1}"] = option
    with files[-1].checking("option"):
        check_bound("options", len(options), least=0)
    return options


def _owned_gpus(top: Table, catalog: Catalog) -> int:
    """`read_existing` says what is wrong with it."""
    if isinstance(top.values.get("existing"), dict):
        with suppress(InputError):
            return int(read_knob("gpus", top.table("existing").values.get("gpus", 0), catalog))
    return 0


def _option_tables(file: Table) -> list[Table]:
    raw = file.values.get("option", [])
    tables = [raw] if isinstance(raw, dict) else raw
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        file.refuse("option", "must be tables: write [[option]] above each")
        return []
    return [Table(file.source, ("option", index), table) for index, table in enumerate(tables)]


def read_label(raw: object) -> str:
    """A name of the user's own. A year or a quote's number needs no quotes."""
    name = read_name(str(raw) if type(raw) is int and raw < 1e30 else raw)
    if len(name) > 200 or any(ord(letter) < 32 or 127 <= ord(letter) < 160 for letter in name):
        raise InputError("must be one line of at most 200 characters")
    return unicodedata.normalize("NFC", name)  # macOS keeps accents apart


def _check_option(table: Table, option: Option, choices: Choices) -> None:
    for name in (name for name in ("accelerator", "gpus") if name not in option.knobs):
        if option.quote and len(choices.get(name, ())) != 1:
            table.refuse(name, f"is missing, and {option.quote['file']} does not tell it; give it here")
        elif name not in choices:
            table.refuse(name, "is missing; give it here or under [cluster]")
        elif "price_usd" in table and len(choices[name]) > 1:
            table.refuse(
                "price_usd", f"is one price for several choices of {name}; give {name} in this option"
            )


def possible(name: str, choices: Choices, options: Mapping[str, Option]) -> set[Any]:
    """Every value that was given for a knob and is in force for some design."""
    own = [option.knobs[name] for option in options.values() if name in option.knobs]
    return {*own, *(choices.get(name, ()) if not options or len(own) < len(options) else ())}


def check_cluster(cluster: Table, choices: Choices, options: Mapping[str, Option]) -> None:
    """Refuse what is missing, and what would be ignored."""
    for name, example in (("accelerator", '"h100-sxm"'), ("gpus", "1024")):
        if name not in choices and not options:
            cluster.refuse(name, f"is missing; add, say, {name} = {example} under [cluster]")
    pooled = "memory_pool" in choices or possible("memory_pool", {}, options)
    if "memory_pool_gb" in choices and not pooled:
        cluster.refuse("memory_pool_gb", "applies only with a memory_pool; choose one, or remove this")
    for name in choices:
        if options and cluster.was_set(name) and all(name in option.knobs for option in options.values()):
            cluster.refuse(name, f"has no effect, as every [[option]] gives it; set option.NAME.{name}")


def warn_of_stale_quotes(cluster: Table, choices: Choices, options: Mapping[str, Option]) -> None:
    """A quote stays as it is when `--set` changes the hardware that it was for."""
    for label, option in options.items():
        changed = [name for name in choices if cluster.was_set(name) and name not in option.knobs]
        if changed and option.price_usd is not None:
            warnings.warn(
                f"--set changes {', '.join(changed)} of option {label!r}, but its capex is still the quoted "
                f"price_usd of {option.price_usd:,.0f}; check that the quote is for this hardware",
                stacklevel=2,
            )


def warn_of_idle_caps(catalog: Catalog, choices: Choices, options: Mapping[str, Option]) -> None:
    """Among several accelerators, a limit may well be meant for only the hottest."""
    names = possible("accelerator", choices, options)
    most_w = max((catalog.entry("accelerator", name)["tdp_w"] for name in names), default=math.inf)
    if (cap_w := max(possible("power_cap_w", choices, options) - {None}, default=0)) > most_w:
        warnings.warn(
            f"power_cap_w is {cap_w:,g} W, above the TDP of {most_w:,g} W, and so changes nothing. It is the "
            "limit of one accelerator; that of the site is limits.power_kw",
            stacklevel=2,
        )


def read_existing(table: Table, catalog: Catalog, choices: Choices, options: Mapping[str, Option]) -> int:
    """The number of GPUs that are already owned."""
    table.allow(("gpus", "accelerator"))
    if table.values and "gpus" not in table:
        table.refuse("gpus", "is missing; give the number of GPUs that are already owned")
    gpus = table.read("gpus", lambda raw: 0 if raw in (0, "0") else read_knob("gpus", raw, catalog))
    owned = table.read("accelerator", partial(read_knob, "accelerator", catalog=catalog))
    accelerators = {name for name in (*possible("accelerator", choices, options), owned) if name}
    if gpus and len(accelerators) > 1:
        table.refuse(
            "accelerator" if owned else "gpus",
            f"mixed generations cannot be modelled ({', '.join(sorted(accelerators))}), as a job runs at "
            "its slowest GPU's pace; keep to the accelerator that is owned, or remove [existing]",
        )
    return gpus or 0
