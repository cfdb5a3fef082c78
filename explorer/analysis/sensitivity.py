"""Which uncertain inputs drive the spread of one design's results."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from explorer.analysis.current import current
from explorer.analysis.sobol import sobol_indices
from explorer.analysis.subject import (
    Named,
    checked_metric,
    drawn_values,
    named,
    plain_objectives,
    runs,
)
from explorer.catalog.entries import Catalog
from explorer.cluster.claims import MECHANISMS
from explorer.cluster.figures import Figures
from explorer.runs.run import Run
from explorer.schema.batch import Vector
from explorer.schema.columns import split_quantile
from explorer.scoring.score import Scorer, Solved
from explorer.wording import relative
from explorer.words import format as fmt
from explorer.words.describe import value_name

SAMPLES = 1024
LEAST_INDEX = 0.002  # smaller ones are lost in the sampling error
LONGEST_LABEL = 60

_FIELDS = {
    "system_price_usd": "System price",
    "system_power_kw": "System power",
    "narrow_matmul_efficiency": "Matmul rate in FP8 over the peak",
    "delivery_days": "Delivery time",
    "restart_minutes": "Time to restart after a failure",
}
_FACTORS = {
    "gpu_market": "The market for accelerators",
    "network_market": "The market for network parts",
    "memory_market": "The market for memory and flash",
    "failures": "The general level of failure rates",
}


class Input(TypedDict):
    """A common factor shows the range of the figure that it moves most. A model error has none."""

    key: str  # KIND.NAME.FIELD, factor.NAME or model_error.NAME
    label: str
    figure: str | None  # the catalogue figure that the next five describe
    value: float | None
    low: float | None
    high: float | None
    unit: str
    basis: str
    source: str


class RankedInput(Input):
    first_order: float
    total: float


class Spread(TypedDict):
    column: str
    unit: str
    value: float
    p10: float
    p90: float
    inputs: list[RankedInput]  # by total index; empty where the column is certain
    advice: str


class Sensitivity(Named):
    samples: int
    uncertain_inputs: int
    metrics: list[Spread]  # empty for a design that cannot run


def sensitivity(run: Run, design_id: str, metrics: Sequence[str] = ()) -> Sensitivity:
    """For each objective, or for these columns. The plan stays fixed, as it does in the run's draws."""
    space, scorer, (row,) = run.space, run.scorer, current(run, [run.row(design_id)])[0]
    columns = list(dict.fromkeys(split_quantile(checked_metric(space, name))[0] for name in metrics))
    columns = columns or plain_objectives(space)
    if not runs(row):
        return Sensitivity(**named(space, row), samples=0, uncertain_inputs=0, metrics=[])
    design = scorer.stored([row])
    keys = _streams_of(scorer, design)

    def outputs(points: Vector) -> Vector:
        # An input that is held at one value costs one evaluation.
        streams = {key: one if np.ptp(one) else one[:1] for key, one in zip(keys, points, strict=True)}
        figures = Figures(space.catalog, streams.__getitem__)
        return np.vstack(list(drawn_values(scorer, design, figures, columns, points.shape[1]).values()))

    indices = sobol_indices(outputs, len(keys), samples=SAMPLES, seed=run.seed % 2**64)
    drawn = drawn_values(scorer, design, scorer.drawn(run.draws, run.seed), columns, run.draws)
    spreads = []
    for column, first_order, total in zip(columns, *indices, strict=True):
        inputs = _ranked(space.catalog, keys, first_order, total)
        low, high = np.quantile(drawn[column], [0.1, 0.9]).tolist()
        unit, advice = fmt.unit(column), _advice(column, inputs)
        spreads.append(
            Spread(
                column=column, unit=unit, value=row[column], p10=low, p90=high, inputs=inputs, advice=advice
            )
        )
    return Sensitivity(**named(space, row), samples=SAMPLES, uncertain_inputs=len(keys), metrics=spreads)


def _streams_of(scorer: Scorer, design: Solved) -> list[str]:
    """The independent inputs that scoring this design asks for."""
    asked: dict[str, Vector] = {}
    scorer.trace(design, Figures(scorer.space.catalog, lambda key: asked.setdefault(key, np.full(1, 0.5))))
    return list(asked)


def _ranked(catalog: Catalog, keys: Sequence[str], first_order: Vector, total: Vector) -> list[RankedInput]:
    order = np.argsort(-total, kind="stable")
    ranked_keys = [keys[place] for place in order]
    return [
        RankedInput(
            **_input(catalog, keys[place], ranked_keys),
            first_order=float(first_order[place]),
            total=float(total[place]),
        )
        for place in order
        if total[place] >= LEAST_INDEX
    ]


def _factor_of(catalog: Catalog, key: str) -> str | None:
    kind, field = key.partition(".")[0], key.rpartition(".")[2]
    return catalog.fields(kind)[field].factor if kind in catalog.kinds else None


def _owner_and_label(catalog: Catalog, kind: str, entry: str, field: str) -> tuple[str, str]:
    label = _FIELDS.get(field) or _first_clause(catalog.fields(kind)[field].meaning) or fmt.title(field)
    if kind == "port":
        return f"The engine on {entry.upper() if entry.startswith('cdna') else entry.title()} GPUs", label
    return fmt.title(kind) if entry in ("default", "shared") else value_name(kind, entry), label


def figure_words(catalog: Catalog, kind: str, entry: str, field: str) -> str:
    """A catalogue figure in the middle of a sentence."""
    owner, label = _owner_and_label(catalog, kind, entry, field)
    label = fmt.within_sentence(label)
    return f"{'' if label.startswith(('the ', 'a ')) else 'the '}{label} ({owner})"


def _input(catalog: Catalog, key: str, ranked_keys: Sequence[str]) -> Input:
    kind, _, name = key.partition(".")
    if kind == "model_error":
        return Input(
            key=key,
            label=f"The model's error {_error_scope(catalog, name)}",
            figure=None,
            value=None,
            low=None,
            high=None,
            unit="",
            basis="model",
            source="",
        )
    if kind == "factor":
        moved = next(other for other in ranked_keys if _factor_of(catalog, other) == name)
        label = _FACTORS.get(name, f"The common factor {name}")
        return {**_input(catalog, moved, ranked_keys), "key": key, "label": label}
    entry, _, field = name.rpartition(".")
    value, low, high, unit, basis, source, *_ = catalog.entry(kind, entry).figures[field]
    owner, label = _owner_and_label(catalog, kind, entry, field)
    label = f"{owner}: {label}" + (", apart from the common factor" if _factor_of(catalog, key) else "")
    return Input(
        key=key,
        label=label,
        figure=key,
        value=value,
        low=low,
        high=high,
        unit=unit,
        basis=basis,
        source=source,
    )


def _error_scope(catalog: Catalog, name: str) -> str:
    if name in catalog.entries("accelerator"):
        return f"for {value_name('accelerator', name)}"
    scopes = {"shared": "common to all designs", "lead": "in a plan that beats the published runs"}
    scopes |= {one: f"for {words} that few runs cover" for one, words in MECHANISMS.items()}
    return scopes.get(name, "for a pairing that nobody sells")


def _first_clause(meaning: str) -> str:
    """Nothing where it leans on the field before it, or is too long for a chart."""
    clause = meaning.partition(";")[0].replace("`", "")
    return "" if len(clause) > LONGEST_LABEL or {"same", "likewise"} & set(clause.split()) else clause


def _advice(column: str, inputs: Sequence[RankedInput]) -> str:
    """What to find out next. One quote settles a price and its market, and one benchmark all model errors."""
    if not inputs:
        return f"{column} is the same in every draw."
    shares: dict[str | None, float] = {}
    for one in inputs:
        shares[one["figure"]] = shares.get(one["figure"], 0) + one["first_order"]
    figure = max(shares, key=shares.__getitem__)
    if figure is None:
        action = "Measure this workload on this hardware"
    else:
        priced = next(one["unit"] for one in inputs if one["figure"] == figure).startswith("USD")
        action = f"{'Get a quote for' if priced else 'Pin down'} {figure}"
    return f"{action}: that settles about {relative(min(shares[figure], 1))} of the variance of {column}."
