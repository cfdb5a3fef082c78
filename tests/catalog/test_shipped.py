"""The data files are not checked as they load, so every rule that they must keep is here."""

import tomllib
from collections import Counter

import pytest

from explorer.catalog.entries import BASES, fold
from explorer.catalog.load import DATA, load_catalog
from explorer.catalog.units import UNITS

CATALOG = load_catalog()
pytestmark = pytest.mark.parametrize("kind", CATALOG.kinds)


def test_fields_have_a_meaning_and_a_known_unit(kind):
    for key, field in CATALOG.fields(kind).items():
        assert field.meaning, key
        assert field.unit is None or field.unit in UNITS, key
        assert field.min <= field.max, key


def test_entries_are_complete_and_within_bounds(kind):
    required = {key for key, field in CATALOG.fields(kind).items() if not field.optional}
    for name, entry in CATALOG.entries(kind).items():
        values = entry.traits | entry.figures
        assert required - values.keys() == set(), name
        assert [fault for key, value in values.items() if (fault := CATALOG.fault(kind, key, value))] == [], (
            name
        )


def test_figures_have_a_range_a_basis_and_a_source_or_are_estimates(kind):
    for name, entry in CATALOG.entries(kind).items():
        for key, figure in entry.figures.items():
            assert figure.low <= figure.value <= figure.high, (name, key)
            assert figure.basis in set(BASES) - {"user"}, (name, key)
            assert figure.source or figure.basis == "estimate", (name, key)


def test_no_spelling_means_two_entries(kind):
    entries = CATALOG.entries(kind).values()
    counts = Counter(folded for entry in entries for folded in set(map(fold, (entry.name, *entry.aliases))))
    assert [folded for folded, count in counts.items() if count > 1] == []


def test_no_figure_is_declared_as_a_trait(kind):
    tables = tomllib.loads((DATA / f"{kind}.toml").read_text(encoding="utf-8"))
    for name, entry in CATALOG.entries(kind).items():
        assert {key for key, value in tables[name].items() if isinstance(value, dict)} <= entry.figures.keys()
