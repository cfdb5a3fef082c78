"""`[assumptions]` and `[catalog.KIND.NAME]`: the user's own figures, laid over the shipped catalogue."""

import datetime
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

from explorer.catalog.entries import BASES, Catalog, Entry, Figure, fold
from explorer.catalog.models import shape_of
from explorer.errors import InputError
from explorer.schema.bounds import check_bound
from explorer.schema.currencies import (
    RATE_PREFIX,
    Rates,
    currency_code,
    is_rate,
    rates_of,
    shown_code,
    with_rate,
)
from explorer.schema.designs import CLUSTER_KNOBS
from explorer.schema.keys import Key, choices, read_name, read_value
from explorer.schema.quantities import parse_quantity
from explorer.space.document import Table, named_parts, read_part
from explorer.workloads.kinds import KINDS, KNOBS

_Place = tuple[str, Table, str]  # an entry's name, the table that holds it and its key there

SOFTWARE_KINDS = {one.software for one in KINDS.values()}  # of the catalogue; each has one default entry
_ODD_PRICE_RATIO = 30  # below the 100 of cents for dollars, and above any real discount or premium
_LOW_SYSTEM_RATIO = 3  # about midway, in ratio, between the price of one GPU and that of eight
_FIGURE_PARTS = ("value", "low", "high", "basis", "source", "note", "date")
_DIVISORS = ("gpus_per_server", "system_gpus", "ports", "radix", "max_domain", "usual_up_to_gbps")
_LISTED_KNOBS = {
    "accelerators": "accelerator",
    "ethernet_switches": "switch",
    "nics": "nic",
    **dict.fromkeys(("fabrics", "unconfirmed_fabrics"), "scale_out"),
    **dict.fromkeys(("coolings", "unconfirmed_coolings"), "cooling"),
}
_BASIS = Key("str", "", "", name="basis", choices=choices(*BASES))
_SCHEDULER = Key("str", "", "", name="scheduler", choices=choices("backfill|easy|easy-backfill", "fifo|fcfs"))
_MATURITY = Key("str", "", "", name="maturity", choices=choices("shipping", "announced", "hypothetical"))


def apply_overrides(catalog: Catalog, files: Sequence[Table], elsewhere: Mapping[str, str]) -> Catalog:
    """The catalogue with each file's figures, a later file's over an earlier one's."""
    assumptions = [file.table("assumptions") for file in files]
    for table in assumptions:  # first, as any file's rate holds for every file's prices
        catalog = _with_rates(catalog, table)
    for file, table in zip(files, assumptions, strict=True):
        table.allow([*catalog.fields("assumptions"), "usd_per"], elsewhere)
        values = _entry_values(catalog, "assumptions", table)
        _warn_of_odd_prices(catalog.entry("assumptions", "default"), values, table)
        if "maintenance" in values:  # given alone, it holds for the whole life
            values.setdefault("maintenance_after_warranty", values["maintenance"])
        catalog = catalog.with_entry("assumptions", "default", values)
        kinds = file.table("catalog")
        kinds.allow(
            [kind for kind in catalog.kinds if kind != "assumptions"], {"assumptions": "write [assumptions]"}
        )
        # An accelerator names other entries, and a platform names accelerators.
        for kind in sorted(kinds.values, key=lambda kind: (kind == "platform", kind == "accelerator")):
            catalog = _with_entries(catalog, kind, kinds)
    return catalog


def _with_rates(catalog: Catalog, assumptions: Table) -> Catalog:
    """Takes the rates out of the table: `usd_per`, and keys such as the catalogue's own `usd_per_cny`."""
    table, flat = assumptions.table("usd_per"), [key for key in assumptions.values if is_rate(key)]
    for holder, key in [(assumptions, key) for key in flat] + [(table, key) for key in table.values]:
        with holder.checking(key):
            code = currency_code(key, {}) or key.removeprefix(RATE_PREFIX)
            rate = _figure(holder.values[key], "ratio", {}, holder)
            if not is_rate(RATE_PREFIX + code):
                raise InputError("is no currency; give its three-letter code, such as cny or eur")
            if code == "usd" and (rate.low, rate.high) != (1, 1):
                raise InputError("a dollar buys one dollar; give the rates of other currencies")
            if code != "usd":
                catalog = with_rate(catalog, code, rate)
    for key in ("usd_per", *flat):
        assumptions.values.pop(key, None)
    return catalog


def _with_entries(catalog: Catalog, kind: str, kinds: Table) -> Catalog:
    places: list[_Place] = []
    with kinds.checking(kind):
        found = list(_entry_tables(kinds.table(kind), ""))
        check_bound("entries", len(found), least=0)
        places = _in_like_order(catalog, kind, found)
    for name, holder, key in places:
        entry = holder.table(key)
        like = entry.read("like", lambda raw: catalog.find(kind, read_name(raw)).name)  # noqa: B023
        if "like" in entry and like is None:
            continue
        entry.values.pop("like", None)
        entry.allow([*catalog.fields(kind), "aliases", "about", "like"])
        values = _entry_values(catalog, kind, entry)
        start = catalog.match(kind, like or name)
        if kind == "accelerator" and (doubt := _price_of_a_part(catalog, start, values)):
            warnings.warn(f"{entry.source.label}: {doubt}", stacklevel=2)
        elif start:
            _warn_of_odd_prices(start, values, entry)
        if like and "default" in catalog.fields(kind) and not catalog.match(kind, name):
            values.setdefault("default", False)  # a copy of the default entry is not another default
        with holder.checking(key):
            # A new entry whose values were refused would only be refused again, as incomplete.
            if like or catalog.match(kind, name) or len(values) == len(entry.typed):
                catalog = _with_entry(catalog, kind, name, values, like)
    if kind in SOFTWARE_KINDS and not any(one.get("default") for one in catalog.entries(kind).values()):
        kinds.refuse(kind, "leaves no default; set default = true on one entry")
    return catalog


def _with_entry(catalog: Catalog, kind: str, name: str, values: dict[str, Any], like: str | None) -> Catalog:
    if not (name.strip() and name.isprintable()):
        raise InputError("needs a name of printable characters")
    try:
        changed = catalog.with_entry(kind, name, values, like)
        if kind == "model":
            shape_of(changed.find(kind, name))
    except InputError as error:
        raise InputError(str(error).replace(f"catalog.{kind}.{name}: ", "")) from None
    if kind in SOFTWARE_KINDS and values.get("default"):  # and so no other is
        for other in changed.entries(kind).keys() - {changed.find(kind, name).name}:
            changed = changed.with_entry(kind, other, {"default": False})
    return changed


def _entry_tables(table: Table, prefix: str) -> Iterator[_Place]:
    """TOML splits [catalog.model.llama3.1-405b] at its point. No field starts with a digit, so join it."""
    for key, values in table.values.items():
        name = prefix + table.typed[key]
        parts = values if isinstance(values, dict) else {}
        rests = {rest: part for rest, part in parts.items() if rest[:1].isdigit() and isinstance(part, dict)}
        if rests:
            table.values[key] = {part: value for part, value in parts.items() if part not in rests}
            yield from _entry_tables(Table(table.source, (*table.path, key), rests), name + ".")
        if table.values[key] or not rests:
            yield name, table, key


def _in_like_order(catalog: Catalog, kind: str, places: list[_Place]) -> list[_Place]:
    """Each entry after the one that it is like, so that their order in the file does not matter."""

    def identity(name: object) -> str:
        entry = catalog.match(kind, name) if isinstance(name, str) else None
        return fold(entry.name) if entry else fold(name) if isinstance(name, str) else ""

    names = [identity(name) for name, _, _ in places]
    likes = [identity(holder.table(key).values.get("like")) for _, holder, key in places]
    needs = {
        index: [other for other, name in enumerate(names) if like and name == like and other != index]
        for index, like in enumerate(likes)
    }
    try:
        return [places[index] for index in TopologicalSorter(needs).static_order()]
    except CycleError as error:
        circle = " -> ".join(places[index][0] for index in error.args[1])
        raise InputError(
            f"entries are like each other in a circle ({circle}); start one from another"
        ) from None


def _entry_values(catalog: Catalog, kind: str, table: Table) -> dict[str, Any]:
    """The table's figures and traits, less those that are refused."""
    fields, rates, values = catalog.fields(kind), rates_of(catalog), {}
    for key, raw in table.values.items():
        with table.checking(key):
            if key in fields and (unit := fields[key].unit) is not None:
                value: Any = _figure(raw, unit, rates, table)
            else:
                value = _trait(catalog, kind, key, raw)
            if fault := catalog.fault(kind, key, value):
                raise InputError(fault)
            values[key] = value
    return values


def _price_of_a_part(catalog: Catalog, start: Entry | None, values: Mapping[str, Any]) -> str | None:
    """What to say where a system's price looks like that of one GPU, or of one tray of a rack."""
    gpus = values.get("system_gpus", start and start["system_gpus"])
    if "system_price_usd" not in values or not gpus:
        return None
    peers = [start] if start else catalog.entries("accelerator").values()
    usual_usd = gpus * min(one["system_price_usd"] / one["system_gpus"] for one in peers)
    typed_usd = values["system_price_usd"].value
    if typed_usd * _LOW_SYSTEM_RATIO >= usual_usd:
        return None
    usual = f"accelerator {start.name} has" if start else "the cheapest in the catalogue would be"
    return (
        f"system_price_usd is read as {typed_usd:,.10g} USD, where {usual} {usual_usd:,.0f}; check its unit. "
        f"It is the price of {gpus:,} GPUs with their hosts, memory, drives and NICs, not of one GPU"
    )


def _warn_of_odd_prices(start: Entry, values: Mapping[str, Any], table: Table) -> None:
    """Cents for dollars, or thousands for units, would otherwise give a result like any other."""
    for key, usual in start.figures.items():
        if key in values and usual.unit.startswith("USD") and usual.value and values[key].value:
            typed = values[key].value
            if not 1 / _ODD_PRICE_RATIO < typed / usual.value < _ODD_PRICE_RATIO:
                warnings.warn(
                    f"{table.source.label}: {key} is read as {typed:,.10g} {usual.unit}, where {start.kind} "
                    f"{start.name} has {usual.value:,.10g}; check its unit",
                    stacklevel=2,
                )


def _figure(raw: Any, unit: str, rates: Rates, table: Table) -> Figure:
    parts = named_parts(raw, _FIGURE_PARTS) if isinstance(raw, dict) else {"value": raw}
    if "value" not in parts:
        raise InputError("needs a value too: { value, low, high }")
    read = partial(parse_quantity, unit=unit, rates=rates)
    if isinstance(raw, dict):
        typed = {part: one for part in _FIGURE_PARTS[:3] if (one := read_part(parts, part, read))}
    else:
        typed = {"value": read(raw)}
    currencies = {quantity.currency or "usd" for quantity in typed.values()}
    if len(currencies) > 1:
        raise InputError("mixes currencies, as a plain number is dollars; write each with its currency")
    value, low, high = (typed.get(part, typed["value"]).value for part in _FIGURE_PARTS[:3])
    if low > high:
        raise InputError("low is above high, or one of them is on the wrong side of value")
    basis = read_part(parts, "basis", lambda x: read_value(_BASIS, x)) or "user"
    source, note = (read_part(parts, part, _text) for part in ("source", "note"))
    # The file's name alone, so that a run folder does not depend on where the file was kept.
    source = table.source.label.replace("\\", "/").rpartition("/")[2] if source is None else source
    date = read_part(parts, "date", _date) or ""
    return Figure(value, low, high, unit, basis, source, note or "", currencies.pop(), date)


def _date(raw: object) -> str:
    text = str(raw) if isinstance(raw, str | datetime.date) or (type(raw) is int and abs(raw) < 1e4) else ""
    if not re.fullmatch(r"[12][0-9]{3}(-(0[1-9]|1[0-2])(-(0[1-9]|[12][0-9]|3[01]))?)?", text):
        raise InputError('must be a year, a month or a day, such as "2026-09"')
    return text


def _text(raw: object) -> str:
    if not isinstance(raw, str):
        raise InputError("must be text in quotes")
    return raw


def _trait(catalog: Catalog, kind: str, key: str, raw: Any) -> Any:
    """A trait in the type that other entries have for it. A knob's value is checked as the knob is."""
    if isinstance(raw, dict):
        raise InputError("takes one certain value, not a range")
    if (kind, key) == ("assumptions", "currency"):
        return shown_code(read_name(raw), rates_of(catalog))
    if kind == "accelerator" and key == "scale_up":
        return catalog.find("scale_up", read_name(raw)).name
    known = [entry.traits[key] for entry in catalog.entries(kind).values() if key in entry.traits]
    if key == "aliases" or (known and isinstance(known[0], list)):
        names = raw if isinstance(raw, list) else [raw]
        return [_listed_name(catalog, key, name) for name in names]
    if rule := _trait_rule(kind, key, known):
        value = read_value(rule, raw)
        return int(value) if isinstance(value, float) and value.is_integer() else value
    if isinstance(raw, str):
        return next((name for name in known if isinstance(name, str) and fold(name) == fold(raw)), raw)
    return raw


def _listed_name(catalog: Catalog, key: str, raw: Any) -> Any:
    """A list that holds a knob's values takes the knob's spellings."""
    if key not in _LISTED_KNOBS:
        return raw
    knob = KNOBS[_LISTED_KNOBS[key]]
    return catalog.find(knob.names, read_name(raw)).name if knob.names else read_value(knob, raw)


def _trait_rule(kind: str, key: str, known: list[Any]) -> Key | None:
    if kind == "accelerator" and key in CLUSTER_KNOBS and KNOBS[key].trait:
        return replace(KNOBS[key], positive=True)  # the count of drives also serves other kinds of drive
    if (kind, key) == ("scale_up", "family"):
        return KNOBS["scale_up"]
    if kind == "software" and key in KNOBS:
        return KNOBS[key]
    if key == "scheduler":
        return _SCHEDULER
    if key == "maturity":
        return _MATURITY
    if key == "path":
        return Key("str", "", "", name=key, choices=choices(*known))
    if known and isinstance(known[0], bool):
        return Key("bool", "", "", name=key)
    if known and isinstance(known[0], int | float):  # the field's own bounds are checked afterwards
        return Key("float", "", "", name=key, min=-1e30, positive=key in _DIVISORS, kilo=None)
    return None
