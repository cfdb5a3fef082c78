"""Refit the catalogue's own constants from their priors, and size the model's error from what is left out."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from explorer.catalog.entries import Catalog
from explorer.catalog.landmarks import LANDMARKS, Landmark, landmarks_text, read_landmarks
from explorer.cluster.coverage import work_of
from explorer.errors import ExplorerError
from explorer.space.write import toml_key, toml_text, toml_value
from explorer.validation.fit import cross_validate, fit, folds_of, responsive, with_values
from explorer.validation.intervals import misses_of, sized, with_evidence
from explorer.validation.kind import Place
from explorer.validation.landmarks import has_current_software, merged, runs_of
from explorer.validation.measurements import Measurements
from explorer.validation.published import TABLES
from explorer.validation.report import Validation, validation_of


class Refit(NamedTuple):
    catalog: Catalog
    values: dict[Place, float]
    guessed: set[Place]  # which no row responds to, so that they only follow their kin
    left_out: Validation
    runs: Sequence[Landmark] = ()  # one for each measured run


def refit(data: Measurements, folds: int, groups: Sequence[str] | None = None) -> Refit:
    """`folds` is the most fits of the cross-validation; each leaves out whole publishers, or `groups`."""
    declared, ties = data.kind.constants(data.catalog)
    informed = responsive(data, declared)
    tied = {place for tie in ties for place in (tie.first, tie.second)}
    constants = [one for one in declared if one in informed or tied.intersection(one.places)]
    values = fit(data, constants, ties)
    guessed = {place for one in constants if one not in informed for place in one.places}
    parts = folds_of(groups or data.publishers, folds)
    left_out, catalog = cross_validate(data, constants, ties, parts), with_values(data.catalog, values)
    if not data.kind.claim:
        return Refit(catalog, values, guessed, validation_of(data, left_out))
    errors, current = (
        sized(data, catalog, left_out, parts),
        has_current_software(replace(data, catalog=catalog)),
    )
    runs = runs_of(data, misses_of(data, left_out).tolist(), current)
    catalog = with_evidence(with_values(catalog, errors.values), runs, work_of(runs[0].family))
    checked = validation_of(data, errors.left_out)
    return Refit(catalog, values | errors.values, guessed | errors.guessed, checked, runs)


def write_evidence(folder: Path, found: Refit) -> None:
    """Replaces the landmarks of its kind of work, and the entries of kind `evidence`."""
    path, work = folder / LANDMARKS.name, work_of(found.runs[0].family)
    others = [one for one in read_landmarks(path) if work_of(one.family) != work]
    both = sorted([*others, *merged(found.runs)], key=lambda one: list(TABLES).index(work_of(one.family)))
    path.write_text(landmarks_text(both), encoding="utf-8")
    path = folder / "evidence.toml"
    opening = re.split(r"\n\[(?!fields)", path.read_text(encoding="utf-8"))[0].rstrip()
    entries = sorted(found.catalog.entries("evidence").items())
    sections = [(f"[{toml_key(name)}]", entry.traits) for name, entry in entries]
    path.write_text(toml_text(opening, sections), encoding="utf-8")


def write_figures(folder: Path, found: Refit, source: str) -> None:
    """Replaces each figure's line in the catalogue's files, and leaves all else as it is."""
    fitted = {"basis": "fitted", "source": source}
    guessed = {"basis": "estimate", "note": "No measured run responds to it, so it follows the other entries"}
    for kind, name, key in found.values:
        path, figure = folder / f"{kind}.toml", found.catalog.entry(kind, name).figures[key]
        origin = guessed if (kind, name, key) in found.guessed else fitted
        line = f"{key} = {toml_value(figure.numbers | origin)}"
        pattern = rf'(?m)^(\["?{re.escape(name)}"?\]\n(?:(?!\[).*\n)*?){key} = .*$'
        text, lines = re.subn(pattern, rf"\g<1>{line}", path.read_text(encoding="utf-8"))
        if lines != 1 or tomllib.loads(text)[name][key]["value"] != figure.value:
            raise ExplorerError(f"{path}: [{name}] needs a line of its own for {key}")
        path.write_text(text, encoding="utf-8")
