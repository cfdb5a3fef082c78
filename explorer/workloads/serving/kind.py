"""Serving as a kind of workload: its keys, its record, and the ways into its solver and its columns."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.cluster.allocation import Allocation
from explorer.cluster.claims import Claim, Timing
from explorer.cluster.figures import Figures
from explorer.cluster.machine import looked_up
from explorer.cluster.records import shape_arrays
from explorer.model.arrays import Array
from explorer.model.serving.records import Traffic
from explorer.model.transformer import Shape
from explorer.schema.batch import Vector
from explorer.schema.keys import Key, keys
from explorer.workloads.base import JOB_GPUS, LONGEST_TOKENS, Parts, Row, Workload
from explorer.workloads.serving import outcomes
from explorer.workloads.serving.candidates import may_pad, splits_evenly
from explorer.workloads.serving.claim import claim_of, timing_of
from explorer.workloads.serving.designs import COLUMNS, TRAFFIC_COLUMNS, ServingDesigns
from explorer.workloads.serving.inputs import Problem, deployment_of, stack_of
from explorer.workloads.serving.solver import ServingSolver
from explorer.workloads.serving.words import CAUSES

_MEMORY = {"weights": "Weights", "working": "Working buffers", "kv": "KV cache"}
_AT_FULL_LOAD = dict.fromkeys(("usd_per_million_tokens", "rent_usd_per_million_tokens"), "at full load")
TRAFFIC = "workload.traffic"
_traffic = partial(Key, section=TRAFFIC)
_figure = partial(_traffic, "float", "", positive=False, not_with="trace")


@dataclass(frozen=True)
class Serving(Workload[ServingDesigns]):
    input_tokens: int
    output_tokens: int
    prefix_fraction: float = 0.0
    prefix_working_set_tokens: float = 0.0
    headroom: float = 0.0

    # fmt: off
    kind, spellings, software = "serving", ("serve", "inference"), "engine"
    designs, columns = ServingDesigns, COLUMNS
    in_step = False
    objectives, speed = ("usd_per_million_tokens", "capex_usd"), "output_tokens_per_s"
    keys = keys(
        input_tokens=Key("int", "tokens", "Tokens in a prompt; a trace's are stretched to this mean",
                         "required", max=LONGEST_TOKENS, kilo=1024, unless="trace"),
        output_tokens=Key("int", "tokens", "Tokens in an answer; likewise", "required", max=LONGEST_TOKENS,
                          kilo=1024, unless="trace"),
        gpus=JOB_GPUS,
        prefix_fraction=Key("float", "", "Share of the prompt that can be reused", "0", positive=False,
                            max=1),
        prefix_working_set_tokens=Key("float", "tokens", "All the distinct reusable prefixes together, with "
                                      "`prefix_fraction` only", "0", positive=False, max=1e15,
                                      only_with=("prefix_fraction",)),
        headroom=Key("float", "", "Spare capacity, as a share of the load or of the traffic's peak", "0",
                     positive=False, max=10),
        trace=_traffic("str", "", "A file of requests, relative to the space file", "none", file=True),
        requests_per_s=_traffic("float", "", "The mean rate; a trace is sped up or slowed to it", "required",
                                min=1e-6, max=1e7, unless="trace"),
        burstiness=_figure("The coefficient of variation of the gaps between requests; 1 is Poisson", "1",
                           max=30),
        peak_to_mean=_figure("The rate of the busiest hour of a day, over the mean", "1", min=1, max=24),
        input_cv=_figure("The coefficient of variation of the prompts' lengths", "0", max=5),
        output_cv=_figure("That of the answers' lengths", "0", max=5),
    )
    shown = ("output_tokens_per_s", "ttft_ms", "tpot_ms")
    plan_headings: ClassVar[tuple[str, ...]] = (
        "tp", "pp", "ep", "attention_dp:att dp", "dp", "concurrency:conc", "disaggregated:split",
        "memory_gb:GB", "ttft_ms:TTFT ms", "tpot_ms:TPOT ms", "output_tokens_per_s:tokens/s",
    )
    promise = "serves {output_tokens_per_s}"
    targets = {"ttft_ms": "ttft_target_ms"}  # noqa: RUF012
    qualifiers = _AT_FULL_LOAD
    caveat = "Latencies are means at steady load. Costs are for output tokens, at full load."
    legend = (
        "Costs are for output tokens, at full load. Latencies (TTFT, TPOT) are means at steady load; tails "
        "are longer. [workload.traffic] gives both at your own demand."
    )
    # fmt: on

    @classmethod
    def of(cls, model: str, shape: Shape, values: Mapping[str, Any]) -> Any:
        from explorer.workloads.serving.traffic.kind import TrafficServing

        if any(cls.keys[name].section == TRAFFIC for name in values):
            return TrafficServing.from_keys(model, shape, values)
        return Serving(model, shape, **values)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], spare: Collection[str] = ()) -> Any:
        from explorer.workloads.serving.traffic.kind import TrafficServing

        steady = super().from_dict(saved, (*spare, "trace_digest", "given", "demand"))
        return TrafficServing.from_saved(saved, steady) if "demand" in saved else steady

    def values(self) -> dict[str, Any]:
        own = (name for name, key in self.keys.items() if key.section != TRAFFIC)
        return {name: getattr(self, name) for name in own if getattr(self, name)} | (
            {"prefix_fraction": self.prefix_fraction} if self.prefix_working_set_tokens else {}
        )

    def lacks(self, column: str) -> str | None:
        return (
            "needs [workload.traffic], with requests_per_s or a trace" if column in TRAFFIC_COLUMNS else None
        )

    def question(self) -> str:
        return f"Serve {self.model}, with {self.input_tokens:,} tokens in and {self.output_tokens:,} out"

    def problem(self, figures: Figures, designs: ServingDesigns, allocation: Allocation) -> Problem:
        prefix_tokens = self.prefix_fraction * self.input_tokens
        tokens = (self.input_tokens, self.output_tokens, prefix_tokens, self.prefix_working_set_tokens)
        stack = stack_of(figures, shape_arrays(self.shape), designs, allocation)
        return Problem(stack, allocation, Traffic(*np.array(tokens, float)), self.headroom)

    def solver(self, nominal: Figures) -> ServingSolver:
        return ServingSolver(nominal.catalog, self.shape, partial(self.problem, nominal))

    def plan_faults(self, catalog: Catalog, solved: ServingDesigns) -> list[str]:
        row = solved.row(0)
        runs = may_pad(catalog, solved)[0] or splits_evenly(self.shape, row["tp"])
        return [] if runs else [f"split the KV heads and the MLP over tp = {row['tp']}"]

    def software_cautions(self, catalog: Catalog, row: Row) -> Iterator[str]:
        yield from super().software_cautions(catalog, row)
        if row["speculative"] == "mtp" and not self.shape.mtp_layers:
            yield (
                f"We know of no draft head (mtp_layers) for {self.model}. The figures hold only if you have "
                "one, such as EAGLE, whose drafts are accepted as often."
            )

    def claim(self, catalog: Catalog, solved: ServingDesigns) -> Claim:
        traffic = Traffic(self.input_tokens, self.output_tokens, self.prefix_fraction * self.input_tokens)
        return claim_of(shape_arrays(self.shape), traffic, solved, deployment_of(solved).pools)

    def timing(self, solved: ServingDesigns, columns: Mapping[str, Array]) -> Timing:
        return timing_of(solved, columns)

    def outcomes(
        self,
        figures: Figures,
        solved: ServingDesigns,
        allocation: Allocation,
        error: Array,
        wanted: Collection[str],
    ) -> dict[str, Array]:
        return outcomes.outcomes(self.problem(figures, solved, allocation), deployment_of(solved), error)

    def bottlenecks(
        self, catalog: Catalog, solved: ServingDesigns, allocation: Allocation, columns: Mapping[str, Array]
    ) -> Vector:
        return outcomes.bottlenecks(
            solved, columns, looked_up(catalog, "engine", solved.software, "most_load")
        )

    def bottleneck_words(self, row: Row) -> str:
        return "{1}. {2}.".format(*CAUSES[row["bottleneck"]])

    def breakdowns(
        self, figures: Figures, solved: ServingDesigns, allocation: Allocation, row: Row
    ) -> Iterator[Parts]:
        yield "time", "One output token", "ms", self.parts("Token parts", row)
        held_gb = {title: row[f"memory_{name}_gb"] for name, title in _MEMORY.items()}
        yield "memory", "Memory of the fullest GPU", "GB", held_gb
