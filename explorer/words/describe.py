"""A design in one line."""

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from explorer.catalog.entries import fold
from explorer.catalog.load import load_catalog
from explorer.cluster.maturity import unsold_knobs
from explorer.schema.designs import CLUSTER_KNOBS
from explorer.schema.knobs import SOLVED
from explorer.space.space import Space
from explorer.wording import setting
from explorer.workloads.kinds import KNOBS, PLAN_KNOBS, split_prefix

Row = Mapping[str, Any]

_ALWAYS = [name for name, knob in KNOBS.items() if knob.always_told]
_TOLD_WITH = {name: [other for other, one in KNOBS.items() if one.told_with == name] for name in KNOBS}
_SPELT = {"pcie": "PCIe"}


def _cased(word: str) -> str:
    """A name, or else a code: Ascend, but RTX and 910B."""
    return word.capitalize() if len(word) > 3 and word[:4].isalpha() else word.upper()


@lru_cache(maxsize=4096, typed=True)
def value_name(knob: str, value: Any) -> str:
    """A knob's value as its makers spell it. A name that the user gave stays as it was typed.

    >>> value_name("accelerator", "h100-sxm"), value_name("scale_out", "roce"), value_name("gpus", 1152)
    ('H100', 'RoCE', '1,152')
    """
    if knob == "accelerator" and value in load_catalog().entries(knob):
        words = [word for word in value.split("-") if word != "sxm"]
        return " ".join(_SPELT.get(word) or _cased(word) for word in words)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return str(value) if knob.endswith("_gbps") else f"{value:,.10g}"
    spelt = KNOBS[knob].spelt if knob in KNOBS else ()
    return next((name for name in spelt if fold(name) == fold(value)), str(value))


def headline(row: Row) -> str:
    """The size and the accelerator, after the option's name where there is one."""
    machine = f"{row['gpus']:,} {value_name('accelerator', row['accelerator'])}"
    return machine if row.get("option") is None else f"{row['option']}: {machine}"


def describe(row: Row, space: Space | None = None) -> str:
    """A result row or a design, as in "1,152 GB200, RoCE 400G, 2 rails, rail-only".

    With its space, the line also has the knobs that the space varies, so no two designs read alike.
    """
    told = {*_ALWAYS, *(_varied(row, space) if space else ())}
    if row.get("disaggregated"):  # solved, but it is why such a design has a network
        told.add("disaggregated")
    if space is None and row.get("maturity") == "hypothetical":
        told |= _likely_unsold(row)
    told = {KNOBS[knob].told_with or knob for knob in told} - {"accelerator", "gpus"}
    phrases = (_phrase(knob, *map(row.get, (knob, *_TOLD_WITH[knob]))) for knob in KNOBS if knob in told)
    return ", ".join([headline(row), *filter(None, phrases)])


def plan_lines(plan: Row, written: Callable[[str, Any], str] = lambda _, value: setting(value)) -> list[str]:
    """A line for each workload, from knobs that may have its prefix."""
    plans: dict[str, list[str]] = {}
    for name, value in plan.items():
        owner, knob = split_prefix(name)
        plans.setdefault(owner, []).append(f"{knob}={written(knob, value)}")
    return [f"Plan{f' of {owner}' * bool(owner)}: {', '.join(knobs)}" for owner, knobs in plans.items()]


def _likely_unsold(row: Row) -> set[str]:
    """Without the space's catalogue, the shipped one must tell what makes a design hypothetical."""
    catalog = load_catalog()
    known = row["accelerator"] in catalog.entries("accelerator") and row.keys() >= CLUSTER_KNOBS.keys()
    if known and all(row[part] in (None, *catalog.entries(part)) for part in ("switch", "nic")):
        return set(unsold_knobs(catalog, row))
    return {"scale_up", "hbm_gb"}


def _varied(row: Row, space: Space) -> list[str]:
    """The space's axes and what is unsold in the design. A plan knob counts only where it was not solved."""
    given = json.loads(row["given"]) if "given" in row else row
    axes = [knob for knob in space.axes if knob in KNOBS]
    sampled = [knob for knob in axes if KNOBS[knob].section == "cluster" or knob in given]
    # One of a design's several deployments. What is not split or switched on goes without saying.
    own = space.options[row["option"]].knobs if row.get("option") in space.options else {}
    unsaid = {None, 0, 1, "none"}
    pinned = [knob for knob in PLAN_KNOBS if given.get(knob) not in unsaid - KNOBS[knob].phrases.keys()]
    sampled += [
        one for one in pinned if KNOBS[one].default == SOLVED and (space.fixed | own).get(one) is None
    ]
    return sampled if row.get("maturity") == "shipping" else sampled + unsold_knobs(space.catalog, row)


@lru_cache(maxsize=4096, typed=True)
def _phrase(name: str, value: Any, *beside: Any) -> str:
    knob = KNOBS[name]
    if value is None or (knob.section == "cluster" and (value is False or value == knob.value)):
        return ""
    if value in knob.phrases:
        return knob.phrases[value]
    words = name.replace("_", " ")
    if not knob.phrase:
        return ("" if value else "no ") + words if isinstance(value, bool) else f"{words} {value}"
    others = {other: value_name(other, one) for other, one in zip(_TOLD_WITH[name], beside, strict=True)}
    return knob.phrase.format(f"{100 * value:g}%" if knob.share else value_name(name, value), **others)
