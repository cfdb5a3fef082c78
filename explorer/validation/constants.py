"""The constants that each kind of table fits, from the catalogue's priors, and their ties."""

from collections.abc import Sequence
from itertools import chain, combinations

from explorer.catalog.entries import Catalog, Prior
from explorer.catalog.load import load_catalog
from explorer.validation.kind import Constant, Place, Tie

# In each pair the second is the newer or better tuned, and none of its constants may be much worse.
_SUCCESSORS = (
    ("megatron-2022", "megatron-2024"),
    ("megatron-2024", "megatron-2025"),
    ("megatron-2025", "megatron-2026"),
    ("megatron-untuned", "megatron-2025"),
    ("pytorch-2023", "pytorch-2025"),
)
_ORDER_SLACK = 0.1  # of a constant's spread, or that between engines: how firmly a newer one is no slower
_SETTLED = 0.2
# One design at a higher power limit.
_MORE_POWER = (("b200", "b300"), ("b200", "gb200"), ("b300", "gb300"), ("gb200", "gb300"))


def priors_of(catalog: Catalog, kind: str) -> dict[str, Prior]:
    return {key: spec.prior for key, spec in catalog.fields(kind).items() if spec.prior}


def shared_constant(kind: str, names: Sequence[str], key: str, prior: Prior) -> Constant:
    """The one value that these entries share."""
    places = tuple((kind, name, key) for name in names)
    return Constant(places, prior.values.get(names[0], prior.value), prior.spread, prior.low, prior.high)


def no_slower(older: Place, newer: Place, prior: Prior, spread: float) -> Tie:
    lower, higher = (older, newer) if prior.higher_is_faster else (newer, older)
    return Tie(lower, higher, _ORDER_SLACK * spread, ordered=True)


def _others(catalog: Catalog, kind: str, listed: Sequence[str], key: str, prior: Prior) -> list[Constant]:
    """An entry that no published run covers starts from its own value."""
    entries = [entry for name, entry in catalog.entries(kind).items() if name not in listed]
    return [
        shared_constant(kind, [one.name], key, prior)._replace(prior=one[key])
        for one in entries
        if one[key] != prior.neutral
    ]


def _owner(profile: str, prior: Prior) -> str:
    """The profile whose constant this one has."""
    return (
        profile
        if profile in prior.values
        else _owner(load_catalog().entry("software", profile)["kin"], prior)
    )


def _software(catalog: Catalog, key: str, prior: Prior) -> tuple[list[Constant], list[Tie]]:
    profiles = list(load_catalog().entries("software"))
    own = _others(catalog, "software", profiles, key, prior)
    if not prior.values:
        return [shared_constant("software", profiles, key, prior), *own], []
    owners = {name: _owner(name, prior) for name in profiles}
    places = {name: ("software", owners[name], key) for name in profiles}
    ties = [Tie(places[a], places[b], prior.kinship * prior.spread) for a, b in combinations(prior.values, 2)]
    parted = dict.fromkeys((places[a], places[b]) for a, b in _SUCCESSORS if owners[a] != owners[b])
    ties += [no_slower(older, newer, prior, prior.spread) for older, newer in parted]
    families = [
        sorted((name for name in profiles if owners[name] == one), key=one.__ne__) for one in prior.values
    ]
    return [shared_constant("software", family, key, prior) for family in families] + own, ties


def _accelerators(catalog: Catalog, key: str, prior: Prior) -> list[Constant]:
    """A user's runs on a measured part mostly move the software; on any other, they are all that is known."""
    measured = [shared_constant("accelerator", family, key, prior) for family in prior.families]
    others = _others(catalog, "accelerator", list(chain(*prior.families)), key, prior)
    return [one._replace(settled=_SETTLED) for one in measured] + others


def training_constants(catalog: Catalog) -> tuple[list[Constant], list[Tie]]:
    constants, ties = [], []
    for key, prior in priors_of(catalog, "software").items():
        some_constants, some_ties = _software(catalog, key, prior)
        constants += some_constants
        ties += some_ties
    for key, prior in priors_of(catalog, "accelerator").items():
        constants += _accelerators(catalog, key, prior)
    for pair in _MORE_POWER:
        lower, higher = (("accelerator", name, "sustained_share") for name in pair)
        ties.append(Tie(lower, higher, 0.003, ordered=True))
    return constants, ties


def collective_constants(catalog: Catalog) -> tuple[list[Constant], list[Tie]]:
    library = priors_of(catalog, "collective").items()
    return [shared_constant("collective", ["default"], key, prior) for key, prior in library] + [
        shared_constant("scale_up", [name], key, prior)
        for name in catalog.entries("scale_up")
        for key, prior in priors_of(catalog, "scale_up").items()
        if name in prior.values
    ], []
