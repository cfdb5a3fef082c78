"""The constants that serving tables fit, from the catalogue's priors, and their ties."""

from collections.abc import Sequence
from itertools import pairwise

from explorer.catalog.entries import Catalog, Entry, Prior
from explorer.validation.constants import no_slower, priors_of, shared_constant
from explorer.validation.kind import Constant, Place, Tie


def _groups(entries: Sequence[Entry], prior: Prior) -> list[list[str]]:
    """The entries that share each value. One that a user added goes with the one that it started from."""
    if prior.families:
        groups = [[one.name for one in entries if one.origin in family] for family in prior.families]
        return groups + [[one.name] for one in entries if not one.origin]
    return [[one.name] for one in entries] if prior.kin_spread else [[one.name for one in entries]]


def _engine_ties(entries: Sequence[Entry], key: str, prior: Prior) -> list[Tie]:
    """Each profile is held near its peer and its forerunner, and from being slower than that."""
    shipped = sorted((one for one in entries if one.origin == one.name), key=lambda entry: entry["year"])
    families = [[one for one in shipped if bool(one["engines"]) == named] for named in (False, True)]
    generations = [pair for family in families for pair in pairwise(family)]
    peers = [(a, b) for a in families[0] for b in families[1] if a["year"] == b["year"]]
    first = {name: ("engine", group[0], key) for group in _groups(shipped, prior) for name in group}

    def apart(pairs: Sequence[tuple[Entry, Entry]]) -> list[tuple[Place, Place]]:
        places = dict.fromkeys((first[a.name], first[b.name]) for a, b in pairs)
        return [(a, b) for a, b in places if a != b]

    near = [Tie(a, b, prior.kin_spread) for a, b in apart(generations + peers)]
    return near + [no_slower(a, b, prior, prior.kin_spread) for a, b in apart(generations)]


def serving_constants(catalog: Catalog) -> tuple[list[Constant], list[Tie]]:
    constants, ties = [], []
    for kind in ("engine", "port", "benchmark"):
        entries = list(catalog.entries(kind).values())
        for key, prior in priors_of(catalog, kind).items():
            constants += [shared_constant(kind, names, key, prior) for names in _groups(entries, prior)]
            if kind == "engine" and prior.kin_spread:
                ties += _engine_ties(entries, key, prior)
    return constants, ties
