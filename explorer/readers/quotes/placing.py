"""Place each line of a quote: as the user names it, by its words, or by the lines around it."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from explorer.catalog.entries import Catalog
from explorer.errors import InputError
from explorer.model.plant.scope import kind_named
from explorer.readers.quotes.hardware import named_in
from explorer.readers.quotes.kinds import kinds_of, section_kind
from explorer.readers.quotes.tables import DISCOUNT, Entry
from explorer.readers.quotes.words import names, plain, says

NAMED = "as named"
_TITLED = "by its section"
_CHEAP = 0.5  # of the servers' price: above that of their support, or of an empty chassis
_MAIN = 0.3  # of a quote: its servers are more, and no service is
_SOLD_FOR_GPUS = ("software", "support", "installation", "freight")
_ALSO_IN_A_SERVER = ("links", "storage", "racks", "management_network", "storage_network")


class Place(NamedTuple):
    kinds: list[str]  # what it is, and then what else it covers
    how: str
    holds_gpus: bool = True  # false where it only names them, as an empty chassis does


def _is_meant(key: str, entry: Entry) -> bool:
    if re.fullmatch(r"(.+!)?\d+", key):
        return key in (entry.where, entry.where.rpartition("!")[2])
    return plain(key) in plain(f"{entry.text} {entry.part}")


def _alone(entry: Entry, catalog: Catalog, groups: Mapping[str, str]) -> Place:
    if given := next((name for key, name in groups.items() if _is_meant(key, entry)), None):
        return Place([kind_named(given)], NAMED)
    if entry.role == DISCOUNT or (entry.amount or 0) < 0:
        return Place([DISCOUNT], "by its words")
    has_gpus = named_in(catalog, entry.text) is not None
    kinds = kinds_of(entry.text, has_gpus=has_gpus)
    if kinds in ([], ["drives"]) and (titled := section_kind(entry.section)):
        return Place([titled], _TITLED)
    if not kinds and named_in(catalog, entry.part):
        return Place(["servers"], "by its part number")
    return Place(kinds, "by its words" if kinds else "not placed")


def _gpu_prices(entries: Sequence[Entry], catalog: Catalog) -> dict[int, float]:
    """Of the lines that name an accelerator, the price for a GPU over that in its largest line."""
    whole = sum(one.amount or 0 for one in entries if not one.left_out)
    prices: dict[str, dict[int, float]] = {}
    for at, one in enumerate(entries):
        named = named_in(catalog, one.text, one.quantity or 1)
        if named and named.entry and one.amount and one.amount > 0 and not one.left_out:
            gpus = (one.quantity or 1) * (named.each or named.entry["system_gpus"])
            # With no count, a lot's price says nothing of that for a GPU.
            if named.each or (one.quantity or 1) > 1:
                prices.setdefault(named.entry.name, {})[at] = one.amount / gpus
    shares: dict[int, float] = {}
    for own in prices.values():
        main = max(own, key=lambda at: entries[at].amount or 0)
        if (entries[main].amount or 0) > _MAIN * whole:
            shares |= {at: price / own[main] for at, price in own.items()}
    return shares


def _by_price(place: Place, text: str, share: float) -> Place:
    """Words alone do not tell "DGX B200, with support" from "DGX B200 - support", but the price does."""
    found = [kind for kind in names("kinds", text) if kind in _SOLD_FOR_GPUS]
    if share < _CHEAP:
        return Place(found[:1] if found and place.kinds[:1] == ["servers"] else place.kinds, place.how, False)
    if place.kinds[:1] in (["servers"], ["spares"]):
        return place
    return Place(["servers", *["support"] * says("cues", "service", text)], "by its price")


def _is_inside(part: Entry, kinds: Sequence[str], host: Entry, host_kinds: Sequence[str]) -> bool:
    """The cables, drives and power cords that each server has are not the cluster's."""
    for_each = (part.quantity or 1) % (host.quantity or 1) == 0
    # A rack-scale system does bring its rack.
    several = (
        "servers" in host_kinds
        and (host.quantity or 1) > 1
        and not re.search(r"rack|nvl ?\d\d", plain(host.text))
    )
    return (
        for_each
        and (several or says("kinds", "server", host.text))
        and not says("cues", "bundle", host.text)
        and kinds[0] in _ALSO_IN_A_SERVER
        and not says("links", "transceiver", part.text)
    )


def _brings_storage(part: Entry, host: Entry, place: Place) -> bool:
    """No vendor gives shared storage away without a word."""
    is_bundle = says("cues", "bundle", host.text) or (host.quantity or 1) == 1
    return part.included or "storage" in place.kinds or (is_bundle and place.kinds[:1] in ([], ["servers"]))


def _own_drives(entries: Sequence[Entry], places: Sequence[Place]) -> list[int]:
    """Drives with nothing to hold them are the servers' own, though their section be called "Storage"."""
    stored = [at for at, place in enumerate(places) if place.kinds == ["storage"]]
    drives = [
        at
        for at in stored
        if places[at].how == _TITLED
        and kinds_of(f"storage {entries[at].text}", has_gpus=False) == ["drives"]
        and not says("cues", "shared", entries[at].section)
    ]
    return drives if drives == [at for at in stored if not entries[at].left_out] else []


def places_of(entries: Sequence[Entry], catalog: Catalog, groups: Mapping[str, str]) -> list[Place]:
    """What has no price is a part of the priced line above it."""
    for key in groups:
        if not any(_is_meant(key, entry) for entry in entries):
            raise InputError(f"no line has the number or the words {key!r}")
    places = [_alone(entry, catalog, groups) for entry in entries]
    for at in _own_drives(entries, places):
        places[at] = Place(["drives"], "by its words")
    for at, share in _gpu_prices(entries, catalog).items():
        if places[at].how != NAMED:
            places[at] = _by_price(places[at], entries[at].text, share)
    parts: dict[int, list[int]] = {}
    for at, entry in enumerate(entries):
        if entry.amount:
            parts[at] = []
        elif parts and places[at].how != NAMED and not entry.left_out:
            parts[next(reversed(parts))].append(at)
    for host, own in parts.items():
        if not places[host].kinds and any(named_in(catalog, entries[at].text) for at in own):
            places[host] = Place(["servers"], "by its parts")
        for at in own:
            kinds = places[at].kinds
            if not kinds or _is_inside(entries[at], kinds, entries[host], places[host].kinds):
                kinds = places[host].kinds[:1]
            places[at] = Place(kinds, f"in the price of line {entries[host].where}")
            if kinds[:1] == ["storage"] and not _brings_storage(entries[at], entries[host], places[host]):
                places[at] = Place([], "not placed: it has no price, and does not say that it is included")
    return [
        place._replace(how=entry.left_out or place.how) for entry, place in zip(entries, places, strict=True)
    ]
