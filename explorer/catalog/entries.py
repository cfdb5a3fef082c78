"""The catalogue's records: figures with their ranges and sources, grouped in entries of several kinds."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from explorer.catalog.model_names import gives_way, model_hint
from explorer.catalog.unmodelled import why_left_out
from explorer.errors import InputError, suggest

Trait = str | int | float | bool | list[str]
Names = ParamSpec("Names")
Answer = TypeVar("Answer")

BASES = ("datasheet", "measured", "reported", "fitted", "estimate", "user")


class Figure(NamedTuple):
    """A quantity in its field's unit. Money is in USD; `currency` says what it was typed in."""

    value: float
    low: float
    high: float
    unit: str
    basis: str
    source: str
    note: str = ""
    currency: str = "usd"
    date: str = ""  # of a price: the year, month or day at which it held

    @property
    def numbers(self) -> dict[str, float]:
        """As a file gives them: a certain figure has no ends."""
        return {"value": self.value} | ({"low": self.low, "high": self.high} if self.low < self.high else {})


class Prior(NamedTuple):
    """What a fit believes of a figure before it sees a measurement: a normal distribution, within bounds."""

    spread: float
    low: float
    high: float
    value: float = 0.0  # the mean, for an entry that is not in `values`
    values: Mapping[str, float] = {}
    families: Sequence[Sequence[str]] = ()  # entries that share one fitted value
    kinship: float = 2.0  # any two `values` stray within this many spreads of each other
    kin_spread: float = 0.0  # how far related entries may part from one `value`; 0 if they share it
    higher_is_faster: bool = False
    neutral: float | None = None  # at which an entry has no such effect, and so nothing to fit


class Field(NamedTuple):
    """A key that entries of one kind may have: a figure if it has a unit, else a trait."""

    unit: str | None = None
    meaning: str = ""
    min: float = 0.0
    max: float = math.inf
    positive: bool = False
    optional: bool = False
    factor: str | None = None  # figures that name the same factor move together in the draws
    drawn: bool = True  # if not, a range only says how well the figure is known
    fallback: Figure | None = None  # for an entry that gives none
    prior: Prior | None = None


# What a run folder leaves out of a field, and takes from the release that opens it.
_UNSAVED = ("drawn", "fallback", "prior")


def fallbacks(fields: Mapping[str, Field]) -> dict[str, Figure]:
    return {key: spec.fallback for key, spec in fields.items() if spec.fallback}


@dataclass(frozen=True)
class Entry:
    kind: str
    name: str
    aliases: tuple[str, ...] = ()
    about: str = ""
    traits: dict[str, Any] = field(default_factory=dict)
    figures: dict[str, Figure] = field(default_factory=dict)
    origin: str = ""  # the shipped entry that this one is, or started from

    def __getitem__(self, key: str) -> Any:
        return self.figures[key].value if key in self.figures else self.traits[key]

    def __contains__(self, key: str) -> bool:
        return key in self.figures or key in self.traits

    def get(self, key: str, default: Any = None) -> Any:
        return self.figures[key].value if key in self.figures else self.traits.get(key, default)


def fold(spelling: str) -> str:
    """A name without its case and separators. One between digits stays: llama3-70b is no llama-370b."""
    dashed = re.sub(r"[\s_\-\u2010-\u2015]+", "-", spelling.casefold())
    return re.sub(r"(?<!\d)-|-(?!\d)", "", dashed)


@dataclass(frozen=True, repr=False)
class Catalog:
    """Never changed once made: `with_entry` returns a new one."""

    _fields: dict[str, dict[str, Field]]
    _entries: dict[str, dict[str, Entry]]

    @cached_property
    def answers(self) -> dict[tuple[Any, ...], Any]:
        """Of the functions that are `remembered`."""
        return {}

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(self._fields)

    def fields(self, kind: str) -> dict[str, Field]:
        return self._fields[self._known(kind)]

    def entries(self, kind: str) -> dict[str, Entry]:
        return self._entries[self._known(kind)]

    def entry(self, kind: str, name: str) -> Entry:
        """The entry of exactly this name."""
        entries = self.entries(kind)
        if name not in entries:
            raise self._unknown(kind, name)
        return entries[name]

    def match(self, kind: str, spelling: str) -> Entry | None:
        """The entry meant by a name in any case, with any separators, or by an alias."""
        entries = self.entries(kind)
        if spelling in entries:
            return entries[spelling]
        folded = fold(spelling)
        named = (entry for entry in entries.values() if fold(entry.name) == folded)
        aliased = (entry for entry in entries.values() if folded in map(fold, entry.aliases))
        return next(named, None) or next(aliased, None)

    def find(self, kind: str, spelling: str) -> Entry:
        """As `match`, but an unknown name is refused with the nearest known one."""
        entry = self.match(kind, spelling)
        if entry is None:
            raise self._unknown(kind, spelling)
        return entry

    def hint(self, kind: str, spelling: str) -> str:
        """A remedy for a name that matches no entry."""
        if kind != "model":
            return suggest(spelling, self.entries(kind))
        return model_hint(
            spelling, (n for one in self.entries(kind).values() for n in (one.name, *one.aliases))
        )

    def figure(self, key: str) -> Figure:
        """The figure at "kind.name.field"."""
        kind, _, rest = key.partition(".")
        name, _, figure = rest.rpartition(".")
        if not name:
            raise InputError(f"{key!r} names no figure; write KIND.NAME.FIELD, as `explorer catalog` lists")
        entry = self.find(kind, name)
        if figure not in entry.figures:
            raise InputError(
                f"{kind} {entry.name!r} has no figure {figure!r}; {suggest(figure, entry.figures)}"
            )
        return entry.figures[figure]

    def with_entry(
        self, kind: str, name: str, values: Mapping[str, Figure | Trait], like: str | None = None
    ) -> "Catalog":
        """Override an entry or add one. A plain number for a figure is certain."""
        start = self._starting_entry(kind, name, like)
        problems = [problem for key, value in values.items() if (problem := self.fault(kind, key, value))]
        needed = (key for key, spec in self.fields(kind).items() if not spec.optional)
        left_out = [key for key in needed if key not in values]
        if kind == "model" and like is None and not left_out and gives_way(start.name, start.origin):
            start = Entry(kind, start.name if fold(start.name) == fold(name) else name)
        if kind == "nic" and like is None and not left_out:  # given in full, it is the user's own
            named = fold(start.name) == fold(name)
            start = Entry(kind, start.name, start.aliases) if named else Entry(kind, name)
        missing = [key for key in left_out if key not in start]
        if missing:
            problems.append(
                f"a new entry needs {', '.join(missing)}; give them, or start from another with "
                f'like = "NAME"; to change a known entry, {self.hint(kind, name)}'
            )
        if problems:
            raise InputError("\n".join(f"catalog.{kind}.{name}: {problem}" for problem in problems))
        entry = _updated(start, values, self.fields(kind))
        return Catalog(self._fields, {**self._entries, kind: {**self._entries[kind], entry.name: entry}})

    def fault(self, kind: str, key: str, value: Figure | Trait) -> str | None:
        """What is wrong with this value for this key, if anything."""
        if key in ("aliases", "about"):
            return _type_fault(key, value, [[] if key == "aliases" else ""])
        fields = self.fields(kind)
        if key not in fields:
            return f"unknown key {key!r}; {suggest(key, fields)}"
        if fields[key].unit is not None:
            return _figure_fault(key, value, fields[key])
        examples = [entry.traits[key] for entry in self.entries(kind).values() if key in entry.traits]
        fault = _type_fault(key, value, examples)
        if fault is None and isinstance(value, int | float) and not isinstance(value, bool):
            return _bounds_fault(key, value, fields[key])
        return fault

    def to_dict(self) -> dict[str, Any]:
        """The whole catalogue as JSON values."""
        return {
            kind: {
                "fields": {key: _without_defaults(spec) for key, spec in fields.items()},
                "entries": {name: _entry_to_dict(entry) for name, entry in self._entries[kind].items()},
            }
            for kind, fields in self._fields.items()
        }

    def with_saved(self, saved: Mapping[str, Any]) -> "Catalog":
        """Undo `to_dict`. What has been added since then is taken from this catalogue, the shipped one."""
        fields, entries = dict(self._fields), dict(self._entries)
        for kind, table in saved.items():
            known, donors = fields.get(kind, {}), entries.get(kind, {})
            gained = {key: spec for key, spec in known.items() if key not in table["fields"]}
            fields[kind] = known | {
                key: Field(**spec, **{name: getattr(known.get(key, Field()), name) for name in _UNSAVED})
                for key, spec in table["fields"].items()
            }
            entries[kind] = donors | {
                name: _filled(_entry_from_dict(kind, name, entry), donors, gained)
                for name, entry in table["entries"].items()
            }
        return Catalog(fields, entries)

    def _known(self, kind: str) -> str:
        if kind not in self._fields:
            raise InputError(f"the catalogue has no kind {kind!r}; {suggest(kind, self._fields)}")
        return kind

    def _unknown(self, kind: str, spelling: str) -> InputError:
        if why := why_left_out(kind, fold(spelling)):
            return InputError(f"not supported: {why}; `explorer catalog {kind}` lists those that are")
        return InputError(f"unknown {kind} {spelling!r}; {self.hint(kind, spelling)}")

    def _starting_entry(self, kind: str, name: str, like: str | None) -> Entry:
        known = self.match(kind, name)
        if like is None:
            return known or Entry(kind, name, figures=fallbacks(self.fields(kind)))
        # With `like`, a name that is only another entry's alias makes a new entry.
        if known is None or fold(known.name) != fold(name):
            known = Entry(kind, name)
        return replace(self.find(kind, like), name=known.name, aliases=known.aliases, about=known.about)


def remembered(
    function: Callable[Concatenate[Catalog, Names], Answer],
) -> Callable[Concatenate[Catalog, Names], Answer]:
    """For a look-up that every design of a sweep makes: its answers are kept with the catalogue."""

    @wraps(function)
    def answer(catalog: Catalog, /, *names: Names.args, **named: Names.kwargs) -> Answer:
        key = (function.__name__, *names, *named.items())
        if key not in catalog.answers:
            catalog.answers[key] = function(catalog, *names, **named)
        found: Answer = catalog.answers[key]
        return found

    return answer


def _updated(entry: Entry, values: Mapping[str, Any], fields: Mapping[str, Field]) -> Entry:
    traits, figures = dict(entry.traits), dict(entry.figures)
    for key in (key for key in values if key in fields):
        value, unit = values[key], fields[key].unit
        if unit is None:
            traits[key] = value
        elif isinstance(value, Figure):
            figures[key] = value._replace(unit=unit)
        else:
            figures[key] = Figure(float(value), float(value), float(value), unit, "user", "")
    aliases = (*entry.aliases, *values.get("aliases", ()))
    return replace(
        entry, traits=traits, figures=figures, aliases=aliases, about=values.get("about", entry.about)
    )


def _type_name(value: object) -> str | None:
    if isinstance(value, list):
        return "a list of names" if all(isinstance(item, str) for item in value) else None
    names = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
    return next((name for kind, name in names.items() if isinstance(value, kind)), None)


def _type_fault(key: str, value: object, examples: list[Any]) -> str | None:
    """A trait has the type that it has in the other entries."""
    wanted = {_type_name(example) or "" for example in examples or [True, 0.0, "", []]}
    if _type_name(value) in wanted or (_type_name(value) == "a whole number" and "a number" in wanted):
        return None
    shown = "a range" if isinstance(value, Figure) else repr(value)
    return f"{key} is {shown}, but must be {' or '.join(sorted(wanted))}"


def _figure_fault(key: str, value: object, spec: Field) -> str | None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _bounds_fault(key, value, spec)
    if not isinstance(value, Figure):
        return f"{key} is {value!r}, but must be a number ({spec.unit}) or {{ value, low, high }}"
    for label, number in ((key, value.value), (f"{key}.low", value.low), (f"{key}.high", value.high)):
        if fault := _bounds_fault(label, number, spec):
            return fault
    if not value.low <= value.value <= value.high:
        return f"{key} needs low <= value <= high, but has {value.low:g}, {value.value:g}, {value.high:g}"
    return None


def _bounds_fault(key: str, number: float, spec: Field) -> str | None:
    if not abs(number) < 1e300:  # unlike isfinite, this takes whole numbers too large for a float
        return f"{key} is {number}, but must be a finite number"
    if spec.positive and number <= 0:
        return f"{key} is {number:g}, but must be above zero"
    if spec.min <= number <= spec.max:
        return None
    bound = f"at least {spec.min:g}" if number < spec.min else f"at most {spec.max:g}"
    return f"{key} is {number:g}, but must be {bound}" + (f" ({spec.unit})" if spec.unit else "")


def _without_defaults(record: Field | Figure) -> dict[str, Any]:
    defaults = record._field_defaults
    saved = {key: value for key, value in record._asdict().items() if key not in _UNSAVED}
    return {key: value for key, value in saved.items() if key not in defaults or value != defaults[key]}


def _entry_to_dict(entry: Entry) -> dict[str, Any]:
    return {
        "aliases": list(entry.aliases),
        "about": entry.about,
        "origin": entry.origin,
        "traits": dict(entry.traits),
        "figures": {key: _without_defaults(figure) for key, figure in entry.figures.items()},
    }


def _entry_from_dict(kind: str, name: str, saved: Mapping[str, Any]) -> Entry:
    figures = {key: Figure(**figure) for key, figure in saved["figures"].items()}
    return Entry(
        kind, name, tuple(saved["aliases"]), saved["about"], dict(saved["traits"]), figures, saved["origin"]
    )


def _filled(entry: Entry, donors: Mapping[str, Entry], gained: Mapping[str, Field]) -> Entry:
    """The entry with the fields declared since it was saved, from the shipped entry that it started from."""
    donor = donors.get(entry.origin) or Entry(entry.kind, "", figures=fallbacks(gained))
    traits = {key: trait for key, trait in donor.traits.items() if key in gained}
    figures = {key: figure for key, figure in donor.figures.items() if key in gained}
    # A price that was saved before prices had dates, and has not changed since.
    figures |= {
        key: one for key, one in donor.figures.items() if entry.figures.get(key) == one._replace(date="")
    }
    return replace(entry, traits=entry.traits | traits, figures=entry.figures | figures)
