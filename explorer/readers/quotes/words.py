"""Find the phrases of `words.toml` in a quote's text."""

import re
import tomllib
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

_LETTER = "[a-z\u0430-\u044f]"  # Latin and Cyrillic; scripts without spaces have no word boundaries
_GAP = r"[\s\-_/.]*"


class Hit(NamedTuple):
    name: str
    start: int
    end: int


@lru_cache(maxsize=4096)
def plain(text: str) -> str:
    """In lower case, with no accents, full-width forms or runs of spaces."""
    apart = unicodedata.normalize("NFKD", text.casefold().replace("œ", "oe").replace("\u00d7", " x "))
    return " ".join(unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", apart)).split())


@cache
def _tables() -> dict[str, dict[str, str]]:
    return tomllib.loads(files(__package__).joinpath("words.toml").read_text(encoding="utf-8"))


def _pattern(phrase: str) -> str:
    body = _GAP.join(re.escape(word).replace(r"\*", _LETTER + "{0,24}") for word in phrase.split())
    first, last = (bool(re.match(_LETTER + r"|\*", end)) for end in (phrase[0], phrase[-1]))
    plural = "s?" * (last and len(phrase) > 1)
    return f"(?<!{_LETTER})" * first + body + f"{plural}(?!{_LETTER})" * last


@cache
def _phrases(table: str, name: str | None) -> list[tuple[str, str]]:
    pairs = [
        (key, plain(phrase))
        for key, phrases in _tables()[table].items()
        for phrase in phrases.split(",")
        if name in (None, key)
    ]
    return [(key, _pattern(text)) for key, text in sorted(pairs, key=lambda p: -len(p[1].replace("*", "")))]


@cache
def any_of(table: str, name: str | None = None) -> str:
    """A pattern for every phrase of a table, or of one of its keys."""
    return f"(?:{'|'.join(pattern for _, pattern in _phrases(table, name))})"


@lru_cache(maxsize=4096)
def _name_of(table: str, found: str) -> str:
    return next(key for key, pattern in _compiled(table) if pattern.fullmatch(found))


@cache
def _compiled(table: str) -> list[tuple[str, re.Pattern[str]]]:
    return [(key, re.compile(pattern)) for key, pattern in _phrases(table, None)]


@lru_cache(maxsize=16384)
def hits(table: str, text: str) -> tuple[Hit, ...]:
    """Each phrase's key, with its place in the plain text."""
    matches = re.finditer(any_of(table), plain(text))
    return tuple(Hit(_name_of(table, one[0]), *one.span()) for one in matches)


def names(table: str, text: str) -> list[str]:
    return list(dict.fromkeys(hit.name for hit in hits(table, text)))


def says(table: str, name: str, text: str) -> bool:
    """Whatever longer phrase the words may be a part of."""
    return re.search(any_of(table, name), plain(text)) is not None


def without(text: str, *tables: str) -> str:
    """The words that are in none of these tables."""
    left = plain(text)
    for table in tables:
        left = re.sub(any_of(table), " ", left)
    return re.sub(r"[\W\d_]+", " ", left).strip()


def in_digits(text: str) -> str:
    """Plain, with small numbers as digits."""
    return re.sub(any_of("numbers"), lambda one: _name_of("numbers", one[0]), plain(text))
