"""Load a space file: every section is read, and all its problems are raised together."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

from explorer.catalog.entries import Catalog
from explorer.catalog.load import load_catalog
from explorer.errors import suggest
from explorer.schema.currencies import rates_of
from explorer.space.cluster import (
    Choices,
    Option,
    asks_any_switch,
    check_cluster,
    read_choices,
    read_existing,
    read_label,
    read_options,
    warn_of_idle_caps,
    warn_of_stale_quotes,
)
from explorer.space.document import Table
from explorer.space.files import open_space, with_includes
from explorer.space.goals import (
    ADVICE_KEYS,
    check_filled,
    read_advice,
    read_limits,
    read_objectives,
    with_own_limits,
)
from explorer.space.mix import check_plans, member_tables, read_mix
from explorer.space.overrides import apply_overrides
from explorer.space.parts import check_ratings, warn_of_idle_nics, warn_of_idle_switches, warn_of_slowed_chips
from explorer.space.space import Space
from explorer.space.syntax import key_name
from explorer.space.workload import WORKLOAD_KEYS, read_kind, read_workload
from explorer.wording import listed
from explorer.workloads.base import Work
from explorer.workloads.kinds import KINDS, KNOBS, MIX, kinds_with
from explorer.workloads.mix.kind import Mix
from explorer.workloads.mix.member import RUN_KEYS

SECTIONS = (
    "name", "include", "workload", "cluster", "option", "existing", "plan", "assumptions", "catalog",
    "objectives", "limits",
)  # fmt: skip
_OF_A_MIX = dict.fromkeys((*RUN_KEYS, "priority"), "applies to one of several workloads: write [[workload]]")


def load_space(
    path_or_dict: str | PathLike[str] | Mapping[str, Any],
    sets: Sequence[str] = (),
    *,
    need_cluster: bool = True,
) -> Space:
    """Read and check a space file, or a dict of the same form. Each of `sets` is a SECTION.KEY=VALUE.

    Without `need_cluster` the file may leave the cluster out: such a space serves `Space.with_workload` only.
    """
    top = open_space(path_or_dict, sets)
    members = member_tables(top)
    kind = read_kind(top.table("workload")) if members is None else MIX
    elsewhere = _elsewhere(kind, load_catalog())
    top.allow(SECTIONS, elsewhere)
    files = with_includes(top)
    catalog = apply_overrides(load_catalog(), files, elsewhere)
    workload: Work | None
    if members is None:
        workload = read_workload(top.table("workload"), kind, catalog, elsewhere | _OF_A_MIX)
    else:
        workload = read_mix(members, catalog, partial(_elsewhere, catalog=load_catalog()))

    cluster, existing = top.table("cluster"), top.table("existing")
    choices = read_choices(cluster, catalog, kind, elsewhere)
    choices |= read_choices(top.table("plan"), catalog, kind, elsewhere)
    options = _chosen_options(top, read_options(files, catalog, kind, choices, elsewhere))
    if need_cluster:
        check_cluster(cluster, choices, options)
    check_ratings(top, catalog, choices, options)
    existing_gpus = read_existing(existing, catalog, choices, options)
    if isinstance(workload, Mix):
        check_plans(top, workload, catalog, choices, options)
    elif kind == MIX:  # whose columns are not known
        top.source.raise_problems()
    goals, work = top.table("objectives"), workload or KINDS[kind]
    objectives, advice = read_objectives(goals, work, top.table("limits").values), read_advice(goals, kind)
    limits = read_limits(bounds := top.table("limits"), work, rates_of(catalog))
    if workload is not None:
        for table, key, column in (
            *((goals, *one[::-1]) for one in objectives.items()),
            *((bounds, one, one) for one in limits),
        ):
            with table.checking(key):
                check_filled(column, workload)
        limits = with_own_limits(limits, workload)
    name = top.read("name", read_label) or Path(top.source.label).stem
    top.source.raise_problems()
    assert workload is not None  # or there would have been a problem
    warn_of_stale_quotes(cluster, choices, options)
    for warn in (warn_of_idle_caps, warn_of_slowed_chips, warn_of_idle_nics):
        warn(catalog, choices, options)
    if not asks_any_switch(catalog, cluster.values.get("switch")):
        warn_of_idle_switches(catalog, choices, options)

    sizes = choices["gpus"] if isinstance(cluster.values.get("gpus"), dict) else None
    gpus_range = (sizes[0], sizes[-1]) if sizes else None
    space = Space(
        name, catalog, workload, *_fixed_and_axes(choices, options), options, objectives, limits,
        existing_gpus, gpus_range, workload.least_storage_tb, advice,
    )  # fmt: skip
    if need_cluster:
        _check_sizes(space, top, existing)
    return space


def _elsewhere(kind: str, catalog: Catalog) -> dict[str, str]:
    """Why a known key is refused where it stands: the wrong section, or the other kind of job."""
    reasons = dict.fromkeys(("name", "include"), "belongs at the top of the file, above the first [section]")
    reasons |= dict.fromkeys(catalog.fields("assumptions"), "belongs under [assumptions]")
    reasons |= dict.fromkeys(("minimize", "maximize", *ADVICE_KEYS), "belongs under [objectives]")
    reasons["price_usd"] = "belongs in an [[option]], or under [catalog.KIND.NAME]"
    for name, key in (WORKLOAD_KEYS | KNOBS).items():  # a stray `gpus` is the cluster's
        kinds = kinds_with(name) or [kind]
        other = f"applies to {listed(kinds)} only, and this workload is {kind}; "
        other += f'remove it, or set kind = "{kinds[0]}"'
        reasons[name] = f"belongs under [{key.section}]" if kind in (*kinds, MIX) else other
        if inner := key.section.partition(".")[2]:
            reasons[inner] = f"belongs under [workload], of a {listed(kinds, 'or')} job"
    return reasons


def _chosen_options(top: Table, options: dict[str, Option]) -> dict[str, Option]:
    """All the options, or the one that `--set option=NAME` picks."""
    picked = top.source.picked_option
    if picked is None:
        return options
    chosen = {name: option for name, option in options.items() if key_name(name) == key_name(picked)}
    if not chosen:
        top.refuse("--set option", f"there is no [[option]] named {picked!r}; {suggest(picked, options)}")
    return {picked: options[picked]} if picked in options else chosen or options


def _fixed_and_axes(choices: Choices, options: Mapping[str, Option]) -> tuple[dict[str, Any], Choices]:
    """The knobs with one choice and those with several, in the order of KNOBS whatever the file's."""
    knobs: Choices = {"option": tuple(options)} if options else {}
    for name in KNOBS:
        if name in choices and not (options and all(name in option.knobs for option in options.values())):
            knobs[name] = choices[name]
    fixed = {name: values[0] for name, values in knobs.items() if len(values) == 1}
    return fixed, {name: values for name, values in knobs.items() if len(values) > 1}


def _check_sizes(space: Space, top: Table, existing: Table) -> None:
    """What can be judged only once sizes are rounded."""
    if not space.existing_gpus:
        return
    ranges = [
        range(len(values)) if name in ("option", "scale_up_domain") else [len(values) - 1]
        for name, values in space.axes.items()
    ]
    largest = max(space.design(point)["gpus"] for point in product(*ranges))
    if space.existing_gpus > largest:
        existing.refuse(
            "gpus", f"is above the largest cluster ({largest:,} GPUs); cluster.gpus counts old and new"
        )
        top.source.raise_problems()
