"""The one figure that `breakeven` varies: what a typed key means, and the space with another value of it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from explorer.analysis.subject import Row
from explorer.catalog.entries import Catalog, Field, fold
from explorer.cluster.machine import PARTS, part_names
from explorer.errors import InputError, suggest
from explorer.schema.currencies import RATE_PREFIX, is_rate, rates_of
from explorer.schema.quantities import parse_quantity
from explorer.space.document import located
from explorer.space.offers import at_price
from explorer.space.space import Space
from explorer.workloads.kinds import KNOBS

End = float | str | None  # of a range; text is read as in a space file, such as "40k"

OPTION = "option"
_QUOTE = Field(unit="USD", meaning="The quoted price", positive=True)
_FORMS = "write assumptions.FIELD, catalog.KIND.NAME.FIELD or option.NAME.price_usd"

_REACH = 10  # times the value, either way
_RATE_REACH = 100  # failure rates are known far less well
_SMALL_FRACTION = 1e-3  # such as a loss rate, of which only the order of magnitude matters


class Varied(NamedTuple):
    kind: str  # of the catalogue, or OPTION
    name: str
    field: str

    @property
    def key(self) -> str:
        """As it is typed in full."""
        if self.kind == "assumptions":
            return f"assumptions.{self.field}"
        return ("" if self.kind == OPTION else "catalog.") + ".".join(self)

    def spec(self, catalog: Catalog) -> Field:
        return _QUOTE if self.kind == OPTION else catalog.fields(self.kind)[self.field]

    def value(self, space: Space) -> float | None:
        """None where the run leaves it unset."""
        if self.kind == OPTION:
            return space.options[self.name].price_usd
        value: float | None = space.catalog.entry(self.kind, self.name).get(self.field)
        return value

    def set_to(self, space: Space, value: float) -> Space:
        """The figure is then certain."""
        if self.kind == OPTION:
            quoted = at_price(space.options[self.name], value)
            return replace(space, options=space.options | {self.name: quoted})
        catalog = space.catalog
        if self.kind == "assumptions" and is_rate(self.field):
            ratio = value / (self.value(space) or value)
            catalog = _repriced(catalog, self.field.removeprefix(RATE_PREFIX), ratio)
        return replace(space, catalog=catalog.with_entry(self.kind, self.name, {self.field: value}))


def _repriced(catalog: Catalog, currency: str, ratio: float) -> Catalog:
    """Money is held in dollars, so what was typed in another currency has to follow its rate."""
    for entry in [entry for kind in catalog.kinds for entry in catalog.entries(kind).values()]:
        for key, one in entry.figures.items():
            if one.currency == currency:
                moved = one._replace(value=one.value * ratio, low=one.low * ratio, high=one.high * ratio)
                catalog = catalog.with_entry(entry.kind, entry.name, {key: moved})
    return catalog


def read_varied(space: Space, key: str, rows: Sequence[Row]) -> Varied:
    """A key in full, or without its first parts where the two designs leave no doubt."""
    typed = key.strip().removeprefix("catalog.").replace("usd_per.", RATE_PREFIX)
    owner, _, field = typed.rpartition(".")
    if field in KNOBS and owner in ("", "cluster", "plan"):
        raise InputError(
            f"--vary {key}: {field} is a knob; `explorer worth` compares its values. Here, {_FORMS}"
        )
    if field == "utilization" and space.workload.prefixed:
        raise InputError(f"--vary {key}: for several workloads or a queue, utilization is a result")
    owners = _owners(space, owner) if owner else _used(space, rows)
    if not owners:
        raise InputError(f"--vary {key}: {_unknown_owner(space, owner)}")
    found = [Varied(kind, name, field) for kind, name in owners if field in _figures(space.catalog, kind)]
    if not found:
        known = dict.fromkeys(name for kind, _ in owners for name in _figures(space.catalog, kind))
        raise InputError(
            f"--vary {key}: {field!r} is no figure of {owner or 'these designs'}; {suggest(field, known)}"
        )
    used = [one for one in found if one[:2] in _used(space, rows)] or found
    if len(used) > 1:
        raise InputError(f"--vary {key} is ambiguous; choose from {', '.join(one.key for one in used)}")
    return used[0]


def _figures(catalog: Catalog, kind: str) -> list[str]:
    return (
        ["price_usd"] if kind == OPTION else [key for key, spec in catalog.fields(kind).items() if spec.unit]
    )


def _owners(space: Space, owner: str) -> list[tuple[str, str]]:
    """What KIND.NAME, KIND or NAME can stand for."""
    catalog, (first, _, rest) = space.catalog, owner.partition(".")
    options = [(OPTION, name) for name in space.options if fold(name) == fold(owner.removeprefix("option."))]
    if owner == OPTION:
        return [(OPTION, name) for name in space.options]
    if owner in catalog.kinds:
        return [*options, *((owner, name) for name in catalog.entries(owner))]
    spellings = [(first, rest)] if first in catalog.kinds else [(kind, owner) for kind in catalog.kinds]
    entries = (catalog.match(kind, spelling) for kind, spelling in spellings)
    return [*options, *((entry.kind, entry.name) for entry in entries if entry)]


def _unknown_owner(space: Space, owner: str) -> str:
    kind, _, name = owner.partition(".")
    if kind == OPTION:
        remedy = suggest(name, space.options) if space.options else "the run has none"
        return f"no option {name!r}; {remedy}"
    if kind in space.catalog.kinds:
        return f"unknown {kind} {name!r}; {suggest(name, space.catalog.entries(kind))}"
    return f"{owner!r} is no kind, entry or option; {_FORMS}"


def _used(space: Space, rows: Sequence[Row]) -> list[tuple[str, str]]:
    used = []
    for row in rows:
        used += [(PARTS[part][1], name) for part, name in part_names(space.catalog, dict(row)).items()]
        used += space.workload.software_used(row)
        used += [] if row["option"] is None else [(OPTION, row["option"])]
    return list(dict.fromkeys(used))


def _read_end(space: Space, spec: Field, flag: str, typed: float | str) -> float:
    with located(f"{flag} {typed}"):
        return parse_quantity(typed, spec.unit or "", rates_of(space.catalog)).value


def search_range(
    space: Space, varied: Varied, capex_usd: float, typed_low: End, typed_high: End
) -> tuple[float, float]:
    """The ends that were given, or else generous ones. `capex_usd` sizes a sum of money that has no value."""
    spec, value = varied.spec(space.catalog), varied.value(space)
    low = None if typed_low is None else _read_end(space, spec, "--low", typed_low)
    high = None if typed_high is None else _read_end(space, spec, "--high", typed_high)
    if not value and spec.unit == "USD":
        least, most = capex_usd / _REACH * spec.positive, capex_usd * _REACH
    elif not value or (spec.unit == "fraction" and value < _SMALL_FRACTION):
        least, most = 1e-9 * spec.positive, spec.max if high is None else high
    else:
        reach = _RATE_REACH if spec.unit == "1/year" or "failure" in varied.field else _REACH
        least, most = value / reach, value * reach
    low = max(least, spec.min) if low is None else low
    high = min(most, spec.max) if high is None else high
    if math.isinf(most) and math.isinf(high):
        raise InputError(f"--vary {varied.key} has no value to start from; give a finite --high")
    for flag, end in (("--low", low), ("--high", high)):
        if not (math.isfinite(end) and spec.min <= end <= spec.max) or (spec.positive and end <= 0):
            least_words = "above 0" if spec.positive and not spec.min else f"at least {spec.min:g}"
            most_words = f"at most {spec.max:g}" if math.isfinite(spec.max) else "finite"
            raise InputError(f"{flag} is {end:g}, but {varied.key} must be {least_words} and {most_words}")
    if low >= high:
        raise InputError(
            f"the range of {varied.key} is {low:g} to {high:g}; give a --low that is below --high"
        )
    return low, high
