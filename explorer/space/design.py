"""From the knobs that were given to a whole design, with its id."""

from collections.abc import Mapping
from functools import lru_cache
from hashlib import blake2b
from operator import itemgetter
from typing import Any

from explorer.catalog.entries import Catalog
from explorer.errors import InputError, suggest
from explorer.schema.batch import TYPES
from explorer.schema.designs import Design
from explorer.schema.reference import implied_knobs, resolve_cluster
from explorer.workloads.kinds import KINDS, KNOBS

_DEFAULTS = dict.fromkeys(("design_id", "option", "price_usd")) | {
    name: one.value for name, one in KNOBS.items()
}
# 1 and 1.0 must hash alike, so every value takes its knob's type.
_CAST = {"design_id": str, "option": str, "price_usd": float} | {n: TYPES[k.type] for n, k in KNOBS.items()}
# The hashed text is cached in pieces, each of a few knobs: a sweep has few different ones.
_HASHED = sorted(("option", *KNOBS))
_PIECES = [tuple(_HASHED[i * len(_HASHED) // 6 : (i + 1) * len(_HASHED) // 6]) for i in range(6)]
_GETTERS = [itemgetter(*names) for names in _PIECES]
_OPEN = frozenset((None, "native", "auto"))


def usual_software(catalog: Catalog, kind: str) -> str:
    entries = catalog.entries(KINDS[kind].software)
    return next(name for name, entry in entries.items() if entry.traits.get("default"))


def resolve_design(
    catalog: Catalog, knobs: Mapping[str, Any], kind: str = "training", **sizing: Any
) -> Design:
    """The design with these knobs (values as `read_knob` gives them), and the reference for the rest.

    `knobs` may hold `option` and `price_usd`, or be a whole design. `sizing` is for `resolve_cluster`.
    """
    try:
        given = {name: _CAST[name](value) for name, value in knobs.items() if value not in _OPEN}
    except KeyError as error:
        raise InputError(f"unknown knob {error}; {suggest(error.args[0], KNOBS)}") from None
    given["option"] = knobs.get("option")  # which may well be called "native"
    design = resolve_cluster(catalog, _DEFAULTS | given, **sizing)
    if design["software"] is None and kind in KINDS:
        design["software"] = usual_software(catalog, kind)
    hashed = design | dict.fromkeys(implied_knobs(catalog, design))
    text = "".join([_hashed_text(piece, getter(hashed)) for piece, getter in enumerate(_GETTERS)])
    design["design_id"] = blake2b(text.encode(), digest_size=8).hexdigest()
    return design


@lru_cache(maxsize=8192)
def _hashed_text(piece: int, values: tuple[Any, ...]) -> str:
    """A knob that is None adds nothing, so knobs declared later leave the ids alone."""
    pairs = zip(_PIECES[piece], values, strict=True)
    return "".join(f"{name}={value!r};" for name, value in pairs if value is not None)
