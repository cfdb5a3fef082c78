"""The constants that serving tables fit, from the catalogue's priors, and their ties."""

from itertools import pairwise

from explorer.catalog.entries import Catalog
from explorer.validation.constants import no_slower, priors_of, shared_constant
from explorer.validation.kind import Constant, Tie


def serving_constants(catalog: Catalog) -> tuple[list[Constant], list[Tie]]:
    entries = sorted(catalog.entries("engine").values(), key=lambda entry: entry["year"])
    names, priors = [entry.name for entry in entries], priors_of(catalog, "engine")
    apart = {key: prior for key, prior in priors.items() if prior.kin_spread}
    shared = [
        shared_constant("engine", names, key, prior) for key, prior in priors.items() if key not in apart
    ]
    own = [shared_constant("engine", [name], key, prior) for key, prior in apart.items() for name in names]
    shipped = [entry for entry in entries if entry.origin == entry.name]
    families = [[one for one in shipped if bool(one["engines"]) == named] for named in (False, True)]
    generations = [pair for family in families for pair in pairwise(family)]
    peers = [(a, b) for a in families[0] for b in families[1] if a["year"] == b["year"]]
    ties = []
    for key, prior in apart.items():
        places = {name: ("engine", name, key) for name in names}
        ties += [Tie(places[a.name], places[b.name], prior.kin_spread) for a, b in generations + peers]
        ties += [no_slower(places[a.name], places[b.name], prior, prior.kin_spread) for a, b in generations]
    return shared + own, ties
