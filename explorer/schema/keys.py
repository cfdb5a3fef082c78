"""The declaration of a key of the space file, and the reading of one value for it."""

import math
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from explorer.catalog.entries import fold
from explorer.errors import InputError, suggest
from explorer.schema.batch import Declared
from explorer.schema.quantities import parse_quantity
from explorer.wording import listed

_TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


@dataclass(eq=False)
class Key(Declared):
    """A key of the space file."""

    default: str = ""  # in words, for the reference page
    _: KW_ONLY
    section: str = "workload"
    choices: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # each value's other spellings
    among: tuple[int, ...] = ()  # the only numbers that it takes
    min: float = 0
    max: float = math.inf
    positive: bool = True  # zero is refused
    kilo: int | None = 1000  # what "k" stands for; None where people mean either 1,000 or 1,024
    ranged: bool = False  # takes { min, max } too
    only_with: tuple[str, ...] = ()  # another key, and then the values of which it must have one, if any
    not_with: str = ""  # another key of its table, which settles the same thing
    unless: str = ""  # a key beside which a required one may be left out
    entry: str = ""  # the kind of catalogue entry that it names
    file: bool = False  # names a file, which is found beside the space file


def choices(*values: str) -> dict[str, tuple[str, ...]]:
    """Choices from "value|other spelling|...". Case, spaces, - and _ never matter, so they need no entry."""
    return {value.split("|")[0]: tuple(value.split("|")[1:]) for value in values}


def keys(**declared: Key) -> dict[str, Key]:
    return {name: replace(key, name=name) for name, key in declared.items()}


def read_value(key: Key, raw: object) -> Any:
    """The value in its own type and spelling. The error says what is wrong; the caller says where."""
    if isinstance(raw, list | dict):
        raise InputError("must be one value here, not a " + ("list" if isinstance(raw, list) else "table"))
    if key.type == "bool":
        truth = _TRUTH.get(str(raw).strip().casefold()) if isinstance(raw, str) or raw in (0, 1) else None
        if truth is None:
            raise InputError("must be true or false")
        return truth
    if key.type == "str":
        return _choice(key, raw) if key.choices else read_name(raw)
    return _number(key, raw)


def read_name(raw: object) -> str:
    if not isinstance(raw, str) or not raw.strip():
        raise InputError("must be text in quotes, and not empty")
    return raw.strip()


def _choice(key: Key, raw: object) -> str:
    text = "none" if raw is False else read_name(raw)
    typed = fold(text)
    for value, others in key.choices.items():
        if typed in map(fold, (value, *others)):
            return value
    hint = suggest(text, key.choices)
    known = "" if hint.startswith("choose") else f" The choices are {', '.join(key.choices)}"
    raise InputError(f"unknown {key.name}; {hint}{known}")


def _number(key: Key, raw: object) -> int | float:
    text = raw.strip() if isinstance(raw, str) else ""
    if key.name == "oversubscription" and text:
        raw = re.sub(r"^1 ?: ?| ?: ?1$", "", text, count=1)  # people write both 4:1 and 1:4
    if key.type == "int" and re.fullmatch(r"[1-9]\d{0,2}\.000", text):
        raise InputError("could hold thousands or decimals; drop the point")
    if key.section == "cluster" and re.fullmatch(r"\d{3},[1-9]\d\d", text):
        raise InputError(f"could be one number or two; write {text.replace(',', '')} or [{text}]")
    value = parse_quantity(raw, key.unit, kilo=key.kilo).value
    unit = f" {key.unit}" if key.unit else ""
    if key.among and value not in key.among:
        raise InputError(f"must be {listed([str(one) for one in key.among], 'or')}")
    if key.positive and value <= 0 and key.min <= 0:
        raise InputError("must be above zero")
    if value < key.min:
        raise InputError(f"must be at least {key.min:g}{unit}")
    if value > key.max:
        raise InputError(f"is above the limit of {key.max:,.15g}{unit}")
    if key.type == "int" and not value.is_integer():
        raise InputError(f"must be a whole number, but is {value:,.15g}{unit}")
    return int(value) if key.type == "int" else value
