"""Write one design as a space file that needs no other file, and loads to the same design and figures."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

from explorer.catalog.entries import Catalog, Entry, Figure
from explorer.catalog.load import load_catalog
from explorer.catalog.models import shape_of
from explorer.schema.currencies import RATE_PREFIX, Rates, is_rate, rates_of
from explorer.space.offers import gap_names
from explorer.space.results import design_of
from explorer.space.space import Space
from explorer.workloads.base import Workload
from explorer.workloads.jobs.kind import Jobs
from explorer.workloads.kinds import KNOBS
from explorer.workloads.mix.kind import Mix
from explorer.workloads.mix.member import MEMBER_KEYS, RUN_KEYS

Section = tuple[str, dict[str, Any]]  # a header, and the keys under it


def fixed_space_toml(space: Space, row_or_design: Mapping[str, Any]) -> str:
    """The space file of this one design. Plan knobs that were solved are left to be solved again."""
    design = _design(space, row_or_design)
    cluster, option = _cluster_and_option(space, design)
    plan = _knobs(design, "plan")
    if isinstance(space.workload, Mix):  # which refuses a knob that reaches no workload
        reached = {name for one, _ in space.workload.planned for name in one.knobs if name not in one.plan}
        plan = {name: value for name, value in plan.items() if name in reached}
    elif row_or_design.get("software") not in (None, design["software"]):  # named, it would have no stand-in
        del plan["software"]
    sections: list[Section] = [
        *_workloads(space),
        ("[cluster]", cluster),
        ("[plan]", plan),
        ("[[option]]", option),
        ("[existing]", {"gpus": min(space.existing_gpus, design["gpus"])} if space.existing_gpus else {}),
        *_overrides(space.catalog),
        *_models(space),
        ("[objectives]", _objectives(space)),
        (
            "[limits]",
            {
                column: _present(limit._asdict())
                for column, limit in space.limits.items()
                if limit != (None, space.workload.most.get(column))
            },
        ),
    ]
    return toml_text(f"# Design {design['design_id']}\nname = {toml_value(space.name)}", sections)


def _design(space: Space, row: Mapping[str, Any]) -> dict[str, Any]:
    """A result row holds the plan as solved, and in `given` the part of it that was not."""
    if row.get("given") is not None:
        return design_of(space, row)
    knobs = {name: row.get(name) for name in ("option", *KNOBS)}
    return space.resolve(knobs | ({"price_usd": row["price_usd"]} if "price_usd" in row else {}))


def _knobs(design: Mapping[str, Any], section: str) -> dict[str, Any]:
    return _present({name: design[name] for name, knob in KNOBS.items() if knob.section == section})


def _cluster(space: Space, design: Mapping[str, Any]) -> dict[str, Any]:
    knobs = _knobs(design, "cluster")
    # Written out, these would turn into what-ifs as soon as someone changed the accelerator.
    for name in ("scale_up", "scale_up_domain", "hbm_gb", "power_cap_w", "nic", "planes"):
        if space.resolve({**design, name: None}) == design:
            knobs[name] = "native"
    # A size that cannot be typed as zero is zero only where it does not apply.
    return {n: v for n, v in knobs.items() if v != 0 or KNOBS[n].type == "bool" or not KNOBS[n].positive}


def _cluster_and_option(space: Space, design: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """`[cluster]` also describes what is owned, so an option says where a grown design departs from it."""
    knobs = _cluster(space, design)
    option = _present({"name": design["option"], "price_usd": design["price_usd"]})
    if design["price_usd"] is not None and design["option"] in space.options:
        terms = space.options[design["option"]].terms
        option |= {
            key: value for key, value in (terms._asdict() | {"gaps": gap_names(terms)}).items() if value
        }
    if not space.existing_gpus:
        return knobs, option
    owned = _knobs(dict.fromkeys(KNOBS) | space.fixed, "cluster")
    owned |= {name: design[name] for name in ("accelerator", "gpus")}
    if "memory_pool" not in owned:
        owned.pop("memory_pool_gb", None)
    if _knobs(space.resolve(owned | {"option": None}), "cluster") == _knobs(design, "cluster"):
        return owned, option
    departures = {name: value for name, value in knobs.items() if value != owned.get(name)}
    return owned, {"name": "grown"} | option | departures


def _present(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _jobs(space: Space) -> list[Workload[Any] | Jobs]:
    work = space.workload
    return [one.work for one in work.members] if isinstance(work, Mix) else [cast(Workload[Any], work)]


def _workloads(space: Space) -> Iterator[Section]:
    if not isinstance(space.workload, Mix):
        yield from _workload(space.catalog, _jobs(space)[0])
        return
    for one in space.workload.members:
        (_, keys), *within = _workload(space.catalog, one.work)
        yield "[[workload]]", _present({name: getattr(one, name) for name in MEMBER_KEYS | RUN_KEYS}) | keys
        yield from within
        yield (
            "[workload.plan]",
            {name: "auto" if value is None else value for name, value in one.plan.items()},
        )


def _models(space: Space) -> Iterable[Section]:
    return dict(section for work in _jobs(space) for section in _model(space.catalog, work)[1]).items()


def _workload(catalog: Catalog, workload: Workload[Any] | Jobs) -> list[Section]:
    model = _model(catalog, workload)[0]
    sections: dict[str, dict[str, Any]] = {"workload": {"kind": workload.kind, "model": model}}
    for name, value in workload.values().items():
        key = workload.keys[name]
        if key.ranged:
            value = value[0] if value[0] == value[1] else dict(zip(("min", "max"), value, strict=True))
        sections.setdefault(key.section, {})[name] = value
    return [(f"[{section}]", keys) for section, keys in sections.items()]


def _model(catalog: Catalog, workload: Workload[Any] | Jobs) -> tuple[str, list[Section]]:
    """The model's name, and its entry where it came from a config file."""
    name, shape = workload.model, workload.shape
    entry = catalog.entries("model").get(name)
    if entry is not None and shape_of(entry) == shape:
        return name, []
    name = "".join(letter for letter in name.strip() if letter.isprintable()) or "model"
    while catalog.match("model", name):  # a config's folder may be named like another model
        name += "-config"
    keys = {key: value for key, value in shape._asdict().items() if value != shape._field_defaults.get(key)}
    return name, [(f"[catalog.model.{toml_key(name)}]", keys)]


def _overrides(catalog: Catalog) -> list[Section]:
    """Whatever differs from the shipped catalogue."""
    shipped, rates = load_catalog(), rates_of(catalog)
    now, before = (one.entry("assumptions", "default") for one in (catalog, shipped))
    assumptions = _changes(now, before, rates)
    usd_per = {code: assumptions.get(RATE_PREFIX + code, rate) for code, rate in rates.items()}
    sections: list[Section] = [
        ("[assumptions]", {key: value for key, value in assumptions.items() if not is_rate(key)}),
        ("[assumptions.usd_per]", usd_per),
    ]
    for kind in (kind for kind in shipped.kinds if kind != "assumptions"):
        own = catalog.entries(kind)
        for name, entry in own.items():
            if entry.origin in ("", name):
                keys = _changes(entry, shipped.entries(kind).get(entry.origin), rates)
            else:  # it starts from that entry as this file leaves it
                keys = {"like": entry.origin} | _changes(entry, own.get(entry.origin), rates)
            sections.append((f"[catalog.{kind}.{toml_key(name)}]", keys))
    return sections


def _changes(entry: Entry, start: Entry | None, rates: Rates) -> dict[str, Any]:
    start = start or Entry(entry.kind, entry.name)
    keys = {key: value for key, value in entry.traits.items() if value != start.traits.get(key)}
    if entry.traits.get("default") and entry.name != start.name:
        keys["default"] = True  # which `like` does not pass on
    if entry.about and entry.about != start.about:
        keys["about"] = entry.about
    return keys | {
        key: _figure(one, rates) for key, one in entry.figures.items() if one != start.figures.get(key)
    }


def _figure(figure: Figure, rates: Rates) -> dict[str, Any]:
    keys: dict[str, Any] = {key: _amount(usd, figure.currency, rates) for key, usd in figure.numbers.items()}
    words = {
        "basis": "" if figure.basis == "user" else figure.basis,
        "note": figure.note,
        "date": figure.date,
    }
    return keys | {"source": figure.source} | {key: text for key, text in words.items() if text}


def _amount(usd: float, currency: str, rates: Rates) -> float | str:
    """Money in the currency that it was typed in, so that it follows that rate's draws."""
    if currency == "usd":
        return usd
    rate, near = rates[currency], usd / rates[currency]
    tries = (float(f"{near:.14g}"), near, math.nextafter(near, 0), math.nextafter(near, math.inf))
    amount = next((amount for amount in tries if amount * rate == usd), near)
    # Three decimals alone could be read as thousands.
    return re.sub(r"(\.\d{3})$", r"\g<1>0", toml_value(amount)) + f" {currency.upper()}"


def _objectives(space: Space) -> dict[str, Any]:
    shares = {key: getattr(space.advice, key) for key in ("margin", "confidence")}
    objectives = {key: share for key, share in shares.items() if share != space.advice._field_defaults[key]}
    for column, direction in space.objectives.items():
        objectives.setdefault(direction, []).append(column)
    return objectives


def toml_text(opening: str, sections: Iterable[Section]) -> str:
    blocks = ["\n".join([header, *_assignments(keys)]) for header, keys in sections if keys]
    return "\n\n".join([opening, *blocks]) + "\n"


def _assignments(keys: Mapping[str, Any]) -> list[str]:
    return [f"{toml_key(key)} = {toml_value(value)}" for key, value in keys.items()]


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(name)


def toml_value(value: Any) -> str:
    if isinstance(value, str):
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        return '"' + "".join(map(_letter, escaped)) + '"'
    if isinstance(value, dict):
        return "{ " + ", ".join(_assignments(value)) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml_value, value)) + "]"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return f"{value:_}" if type(value) is int and abs(value) >= 10**6 else str(value).lower()


def _letter(letter: str) -> str:
    if 0xD800 <= ord(letter) <= 0xDFFF:  # what is left of a file name that was not valid text
        return "?"
    return letter if letter.isprintable() else f"\\U{ord(letter):08x}"
