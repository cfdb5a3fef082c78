"""A loaded space: the workload, the choices for each knob, the goals and the figures. It needs no file."""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from explorer.catalog.entries import Catalog
from explorer.catalog.load import load_catalog
from explorer.cluster.plant import Premises
from explorer.errors import InputError, suggest
from explorer.schema.currencies import shown_currency
from explorer.schema.designs import CLUSTER_KNOBS, Design, Designs
from explorer.space.design import resolve_design
from explorer.space.goals import Advice, Limit
from explorer.space.offers import Option
from explorer.space.saved import saved_catalog
from explorer.wording import Currency
from explorer.workloads.base import Work
from explorer.workloads.kinds import KINDS, KNOBS, MIX, PLAN_KNOBS
from explorer.workloads.mix.kind import Mix
from explorer.workloads.training.kind import Data

MOST_LISTED_PLANS = 256  # each is solved on its own

_NO_OPTION = Option({})
# In a run folder of format 1, a workload has these fields whatever its kind.
_FORMAT_1: dict[str, Any] = {"method": "full", "data": Data()._asdict()} | dict.fromkeys(
    "tokens seq_len global_batch_min global_batch_max lora_rank input_tokens output_tokens prefix_fraction "  # noqa: SIM905
    "prefix_working_set_tokens headroom".split(),
    0,
)


@dataclass(frozen=True)
class Space:
    name: str
    catalog: Catalog = field(repr=False)  # with the file's overrides and assumptions
    workload: Work
    fixed: dict[str, Any]  # the knobs with one choice, and `option` where there is just one
    axes: dict[str, tuple[Any, ...]]  # those with several; a choice of None is the reference value, or solved
    options: dict[str, Option]
    objectives: dict[str, str]
    limits: dict[str, Limit]
    existing_gpus: int = 0
    gpus_range: tuple[int, int] | None = None  # where `gpus` was given as { min, max }
    least_storage_tb: float = 0.0  # what the workload that the cluster was built for needs
    advice: Advice = Advice()  # noqa: RUF009, a tuple

    @property
    def size(self) -> int:
        """Points on the grid. Several can be the same design."""
        return math.prod(len(choices) for choices in self.axes.values())

    @property
    def currency(self) -> Currency:
        """In which people are shown money."""
        return shown_currency(self.catalog)

    @property
    def names_software(self) -> bool:
        """If not, a design that the default profile cannot fit may be solved with another."""
        parts = (self.fixed, self.axes, *(option.knobs for option in self.options.values()))
        return any(knobs.get("software") for knobs in parts)

    def ordered(self, knob: str) -> bool:
        """Whether neighbouring choices of this knob make similar designs."""
        return knob in KNOBS and KNOBS[knob].numeric

    def choices(self, point: Sequence[int]) -> dict[str, Any]:
        """Each axis's value at a point, which is an index for each axis. An option's own knobs prevail."""
        chosen = {name: values[index] for (name, values), index in zip(self.axes.items(), point, strict=True)}
        if self.options:
            knobs = self._option(chosen).knobs
            chosen.update((name, knobs[name]) for name in knobs if name in chosen)
        return chosen

    def design(self, point: Sequence[int]) -> Design:
        return self.resolve(self.choices(point))

    def resolve(self, choices: Mapping[str, Any]) -> Design:
        """The design of the fixed knobs, overridden by the chosen option's and then by these."""
        option = self._option(choices)
        return resolve_design(
            self.catalog,
            {**self.fixed, "price_usd": option.price_usd, **option.knobs, **choices},
            self.workload.kind,
            least_storage_tb=self.least_storage_tb,
            gpus_range=None if "gpus" in option.knobs else self.gpus_range,
            switches=() if "switch" in option.knobs else self.axes.get("switch", ()),
        )

    def quoted(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """A result row with its option's `price_usd`, which is no column."""
        return {"price_usd": self._option(row).price_usd, **row}

    def premises(self) -> Premises:
        """What is owned has the knobs that the file fixes, and the reference design's for the others."""
        existing = None
        if self.existing_gpus:
            design = self.design([0] * len(self.axes))
            knobs = {name: value for name, value in self.fixed.items() if name in CLUSTER_KNOBS}
            knobs |= {"accelerator": design["accelerator"], "gpus": self.existing_gpus, "spare_fraction": 0}
            existing = Designs.of(
                [resolve_design(self.catalog, knobs, least_storage_tb=self.least_storage_tb)]
            )
        terms = {name: one.terms for name, one in self.options.items() if one.terms != _NO_OPTION.terms}
        return Premises(self.workload.dataset_bytes, self.existing_gpus, existing, terms)

    def only_design(self) -> Design:
        """The one design of a space that leaves no choice."""
        if self.axes:
            raise self._several(self.axes)
        return self.resolve({})

    def listed_plans(self) -> list[Design]:
        """The space's one cluster, with each combination of the values that are listed for plan knobs."""
        hardware = _hardware(self.axes)
        if hardware or self.size > MOST_LISTED_PLANS:
            raise self._several(hardware or self.axes)
        points = product(*(range(len(values)) for values in self.axes.values()))
        return [self.design(point) for point in points]

    def with_workload(self, other: "Space") -> "Space":
        """The same hardware and assumptions, with the other's workload, plan, objectives and limits."""
        catalog, kinds = self.catalog, dict.fromkeys(one.software for one in KINDS.values())
        for entry in (entry for kind in kinds for entry in other.catalog.entries(kind).values()):
            if entry != load_catalog().entries(entry.kind).get(entry.name):  # the other's plan may name it
                own = entry.traits | entry.figures
                catalog = catalog.with_entry(entry.kind, entry.name, own, entry.origin or None)
        return replace(
            self,
            catalog=catalog,
            workload=other.workload,
            fixed=_hardware(self.fixed) | _plan(other.fixed),
            axes=_hardware(self.axes) | _plan(other.axes),
            options={name: one._replace(knobs=_hardware(one.knobs)) for name, one in self.options.items()},
            objectives=other.objectives,
            limits=other.limits,
            advice=other.advice,
        )

    def to_dict(self) -> dict[str, Any]:
        """The whole space as JSON values."""
        return {
            "name": self.name,
            "workload": ({} if self.workload.kind == MIX else _FORMAT_1) | self.workload.to_dict(),
            "fixed": dict(self.fixed),
            # Lists, since a point depends on the order of the axes, and JSON tools may sort keys.
            "axes": [{"knob": name, "choices": list(values)} for name, values in self.axes.items()],
            "options": [{"name": name, **option.to_dict()} for name, option in self.options.items()],
            "objectives": [{"column": name, "direction": way} for name, way in self.objectives.items()],
            "limits": [{"column": name, **limit._asdict()} for name, limit in self.limits.items()],
            "existing_gpus": self.existing_gpus,
            "gpus_range": self.gpus_range and list(self.gpus_range),
            "least_storage_tb": self.least_storage_tb,
            "advice": self.advice._asdict() | {"decide": list(self.advice.decide)},
            "catalog": self.catalog.to_dict(),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Space":
        """Undo `to_dict`."""
        advice, kind = Advice(**saved.get("advice", {})), saved["workload"]["kind"]
        return cls(
            name=saved["name"],
            catalog=saved_catalog(saved["catalog"]),
            workload=(Mix if kind == MIX else KINDS[kind]).from_dict(saved["workload"], _FORMAT_1),
            fixed=dict(saved["fixed"]),
            axes={axis["knob"]: tuple(axis["choices"]) for axis in saved["axes"]},
            options={one["name"]: Option.from_dict(one) for one in saved["options"]},
            objectives={one["column"]: one["direction"] for one in saved["objectives"]},
            limits={one["column"]: Limit(one["min"], one["max"]) for one in saved["limits"]},
            existing_gpus=saved["existing_gpus"],
            gpus_range=saved["gpus_range"] and tuple(saved["gpus_range"]),
            least_storage_tb=saved["least_storage_tb"],
            advice=advice._replace(decide=tuple(advice.decide)),
        )

    def _several(self, axes: Mapping[str, tuple[Any, ...]]) -> InputError:
        several = ", ".join(f"{name} ({len(values)})" for name, values in axes.items())
        name, values = next(iter(axes.items()))
        key = f"{KNOBS[name].section}.{name}" if name in KNOBS else "option"
        setting = shlex.quote(f"{key}={'auto' if values[-1] is None else values[-1]}")
        return InputError(
            f"{self.name}: one design is needed, but there are several choices for {several}; fix each, "
            f"as with --set {setting}, or run `explorer sweep`"
        )

    def _option(self, choices: Mapping[str, Any]) -> Option:
        name = choices.get("option", self.fixed.get("option"))
        if name is None:
            return _NO_OPTION
        if name not in self.options:
            raise InputError(f"{self.name}: unknown option {name!r}; {suggest(name, self.options)}")
        return self.options[name]


def _plan(knobs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in knobs.items() if name in PLAN_KNOBS}


def _hardware(knobs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in knobs.items() if name not in PLAN_KNOBS}
