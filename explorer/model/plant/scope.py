"""What a quote covers of the bill, and what it leaves to be bought."""

from collections.abc import Collection
from typing import NamedTuple

from explorer.errors import InputError, suggest
from explorer.model.plant.line import Line


class Kind(NamedTuple):
    group: str
    title: str
    main: bool = False  # without it, a quote lacks the whole group


# A server's contents come with it, so they are never gaps.
KINDS = {
    "servers": Kind("servers", "servers"),
    "nics": Kind("nics", "NICs"),
    "memory": Kind("memory", "memory"),
    "drives": Kind("drives", "local drives"),
    "switches": Kind("switches", "scale-out switches", main=True),
    "links": Kind("links", "cables and optics", main=True),
    "storage": Kind("storage", "shared storage", main=True),
    "storage_network": Kind("storage", "storage network"),
    "racks": Kind("plant", "racks and PDUs", main=True),
    "management_servers": Kind("management", "management and login servers", main=True),
    "management_network": Kind("management", "front-end and out-of-band networks"),
    "installation": Kind("services", "installation", main=True),
    "freight": Kind("services", "freight"),
    "spares": Kind("services", "cold spares"),
    "support": Kind("support", "support"),
    "software": Kind("software", "software"),
    "other": Kind("other", "other things"),
    "discount": Kind("discount", "discounts"),
}
MAIN = {kind.group: name for name, kind in KINDS.items() if kind.main}
_BY_FIGURE = {
    "storage.network_usd_per_byte_per_s": "storage_network",
    "management.server_usd": "management_servers",
    "services.installation_share": "installation",
    "services.freight_share": "freight",
}
_OTHERWISE = {"management": "management_network", "services": "spares", "plant": "racks"}


class Terms(NamedTuple):
    """Of a quoted price. By default it is for the whole order, and for no support."""

    gaps: tuple[str, ...] = ()  # kinds
    support_years: float = 0.0
    support_usd: float = 0.0  # the part of the price that is for them


def kind_named(name: str) -> str:
    """A group stands for its main kind."""
    if name not in KINDS and name not in MAIN:
        raise InputError(f"{name!r} is no group; {suggest(name, dict.fromkeys([*KINDS, *MAIN]))}")
    return MAIN.get(name, name)


def kind_of(line: Line) -> str:
    if line.in_server:
        return "servers"
    return _BY_FIGURE.get(line.figure) or _OTHERWISE.get(line.group, line.group)


def gap_groups(covered: Collection[str]) -> list[str]:
    return [group for group, kind in MAIN.items() if kind not in covered]


def gap_kinds(groups: Collection[str], covered: Collection[str] = ()) -> tuple[str, ...]:
    """All of these groups, but for the parts that are quoted."""
    return tuple(name for name, kind in KINDS.items() if kind.group in groups and name not in covered)
