"""Vendors' files, read and priced like for like, with no space file and no workload."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from explorer.analysis.offers import offer_of
from explorer.catalog.entries import Catalog
from explorer.catalog.load import load_catalog
from explorer.cluster.allocation import clusters_of
from explorer.cluster.figures import Figures
from explorer.cluster.plant import Premises
from explorer.errors import InputError, suggest
from explorer.readers.quotes.hints import Hints
from explorer.readers.quotes.read import read_quote
from explorer.schema.currencies import rates_of, shown_currency
from explorer.schema.designs import Designs
from explorer.space.cluster import read_choices
from explorer.space.design import resolve_design
from explorer.space.document import located
from explorer.space.files import open_space, with_includes
from explorer.space.offers import HINTS, doubts_of, knobs_of_quote, terms_of
from explorer.space.overrides import apply_overrides
from explorer.wording import money_in


def settings_of(sets: Sequence[str]) -> tuple[Catalog, dict[str, Any]]:
    """The catalogue and the cluster's knobs, as `--set` leaves them."""
    if not sets:
        return load_catalog(), {}
    top = open_space({}, sets)
    top.source.label = "quote"
    top.allow(("assumptions", "catalog", "cluster", "include"))
    catalog = apply_overrides(load_catalog(), with_includes(top), {})
    cluster = top.table("cluster")
    choices = read_choices(cluster, catalog, "training", {})
    for name in (name for name, values in choices.items() if len(values) > 1):
        cluster.refuse(name, "must be one value here")
    top.source.raise_problems()
    return catalog, {name: values[0] for name, values in choices.items()}


def _hints(given: Mapping[str, Any]) -> Hints:
    read = {}
    for name, raw in given.items():
        if name not in HINTS:
            raise InputError(f"unknown argument {name!r}; {suggest(name, HINTS)}")
        if raw not in (None, {}):
            with located(name):
                read[name] = HINTS[name](raw)
    return Hints(**read)


def assess_quote(path: Path | str, sets: Sequence[str] = (), **hints: Any) -> dict[str, Any]:
    """The keys of a `Quote` and of an `Offer`."""
    catalog, given = settings_of(sets)
    quote = read_quote(Path(path).expanduser(), catalog, _hints(hints))
    quote["accelerator"] = given.get("accelerator", quote["accelerator"])
    quote["gpus"] = given.get("gpus", quote["gpus"])
    code = quote["currency"].lower()
    rate = (rates_of(catalog) | {"usd": 1.0}).get(code)
    price_usd = None if rate is None else round(quote["total"] * rate, 2)
    quote["warnings"] = doubts_of(quote, catalog, price_usd)
    if rate is None:
        quote["warnings"].append(
            f"To compare it with our prices, give a rate: --set assumptions.usd_per.{code}=RATE."
        )
    terms, built = terms_of(quote, price_usd or 0.0), None
    if quote["accelerator"] and quote["gpus"]:
        knobs = knobs_of_quote(quote) | given | {"option": quote["file"], "price_usd": price_usd}
        design, nominal = resolve_design(catalog, knobs), Figures(catalog)
        clusters = clusters_of(nominal, Designs.of([design]), Premises(terms={quote["file"]: terms}))
        built = design, clusters.machine, clusters.under(nominal)[0]
    else:
        quote["warnings"].append(
            "To price its gaps, give --set cluster.accelerator=NAME and cluster.gpus=COUNT."
        )
    with money_in(shown_currency(catalog)):
        return offer_of(catalog, quote, terms, price_usd, built)
