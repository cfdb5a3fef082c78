"""The names of columns, knobs and figures, as a report's readers would say them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from explorer.analysis.sensitivity import figure_words
from explorer.catalog.entries import Entry
from explorer.findings import lower_title
from explorer.space.space import Space
from explorer.words import format as fmt
from explorer.words.describe import value_name
from explorer.workloads.kinds import KNOBS, declared_as, split_prefix

_FIGURE = re.compile(r"\b([a-z_]+)\.([\w.-]+)\.([a-z0-9_]+)\b")
_SETTING = re.compile(r'(?<![\w.])([a-z][a-z0-9_]*) = "?([\w.,-]*\w)"?(?:, against ([\w.,-]*\w))?')
_NAME = re.compile(r"(?<![\w./-])(?:assumptions\.)?([a-z][a-z0-9]*(?:[_-][a-z0-9]+)*)(?![\w/@-]|\.\w)")
_KEY = re.compile(r"`([a-z0-9]+(?:_[a-z0-9]+)+)`")
_OTHERS = {"extra_capex_usd": "extra capital", "gpus": "GPUs", "p_fits": "the chance of fitting"}
_ERRORS = {
    "dense": "training a dense model",
    "moe": "training a mixture of experts",
    "serving": "serving a dense model",
    "serving_moe": "serving a mixture of experts",
    "rl": "RL",
}
TERMS = {
    "TTFT": "the time to a request's first token",
    "TPOT": "the time for each output token",
    "MFU": "the share of the GPUs' peak that the model's arithmetic uses",
    "p95": "what 95% of the jobs keep within",
    "p99": "what 99% of the requests keep within",
    "P90": "what 90% of the simulated outcomes keep within",
}


def in_words(space: Space, sentence: str) -> str:
    """The user's own names stay as they are."""
    catalog = space.catalog

    def figure(found: re.Match[str]) -> str:
        kind, name, field = found.groups()
        known = kind in catalog.kinds and name in catalog.entries(kind) and field in catalog.fields(kind)
        return figure_words(catalog, kind, name, field) if known else found[0]

    def setting(found: re.Match[str]) -> str:
        knob, value, other = found.groups()
        if knob not in KNOBS:
            return found[0]
        return (
            f"{lower_title(knob)} set to {value_name(knob, value)}"
            + f", against {value_name(knob, other or '')}" * bool(other)
        )

    def name(found: re.Match[str]) -> str:
        if found[1] in catalog.entries("accelerator"):
            return value_name("accelerator", found[1])
        named = "_" in found[1] and declared_as(found[1]) and found[1] not in space.options
        return _OTHERS.get(found[1]) or (lower_title(found[1]) if named else found[0])

    said = _KEY.sub(lambda found: lower_title(found[1]), sentence).replace("`", "")
    said = said.replace("[workload.traffic]", "A table of traffic in the space file")
    said = _NAME.sub(name, _SETTING.sub(setting, _FIGURE.sub(figure, said)))
    return said if said[:12] == sentence[:12] else said[:1].upper() + said[1:]


def knob_words(names: str) -> str:
    return ", ".join(map(lower_title, names.split(",")))


def entry_title(entry: Entry) -> tuple[str, str]:
    if entry.kind == "error":
        return "The model's error", f"in {_ERRORS.get(entry.name, entry.name)}"
    return fmt.title(entry.kind), "" if entry.name == "default" else value_name(entry.kind, entry.name)


def plan_words(plan: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in plan.items():
        yield fmt.label(name), value_name(split_prefix(name)[1], value)


def terms_in(text: str) -> dict[str, str]:
    return {term: meaning for term, meaning in TERMS.items() if re.search(rf"\b{term}\b", text)}
