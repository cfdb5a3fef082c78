"""Serving with `[workload.traffic]`. It holds all that the model needs of a trace, and reads it only once."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.cluster.allocation import Allocation
from explorer.cluster.claims import Claim, Timing
from explorer.cluster.figures import Figures
from explorer.model.arrays import Array, count_up
from explorer.model.serving.records import Traffic
from explorer.model.traffic.demand import Demand
from explorer.model.transformer import Shape
from explorer.schema.batch import Vector
from explorer.wording import listed, money, number, percent
from explorer.workloads.base import Row, Workload
from explorer.workloads.serving.designs import ServingDesigns
from explorer.workloads.serving.inputs import Problem, deployment_of
from explorer.workloads.serving.kind import Serving
from explorer.workloads.serving.traffic.outcomes import outcomes
from explorer.workloads.serving.traffic.solver import TrafficSolver
from explorer.workloads.serving.traffic.source import demand_for, digest_of, saved_demand


def interval_of(workload: Workload[Any], row: Row) -> int:
    """A row's `prefill_interval`. Without traffic, the steps in which its `held_prompts` gather."""
    if row["prefill_interval"] or row["held_prompts"] <= 1 or not isinstance(workload, Serving):
        return int(row["prefill_interval"] or 1)
    return (
        max(round(row["held_prompts"] * workload.output_tokens / row["concurrency"]), 1)
        if row["attention_dp"] > 1
        else 1
    )


@dataclass(frozen=True, kw_only=True)
class TrafficServing(Serving):
    trace_digest: str  # empty without a trace
    given: dict[str, Any] = field(hash=False)  # the keys of the file
    demand: Demand = field(hash=False, repr=False)

    # fmt: off
    speed = "capacity_requests_per_s"
    shown = ("ttft_p99_ms", "tpot_p99_ms", "load")
    spread = shown
    most = {"load": 1.0}  # noqa: RUF012
    qualifiers = {}  # noqa: RUF012
    plan_headings = (
        "tp", "pp", "ep", "attention_dp:att dp", "dp", "disaggregated:split", "prefill_gpus:prefill",
        "load", "ttft_p99_ms:TTFT p99", "tpot_p99_ms:TPOT p99",
    )
    promise = "meets the busiest hour with a TTFT p99 of {ttft_p99_ms} and a TPOT p99 of {tpot_p99_ms}"
    caveat = "Latencies are those of the busiest hour; costs are over the tokens asked for."
    legend = f"{caveat} A p99 is over requests, and a P90 over the draws."
    # fmt: on

    @classmethod
    def from_keys(cls, model: str, shape: Shape, values: Mapping[str, Any]) -> "TrafficServing":
        demand = demand_for(values)
        return cls(
            model,
            shape,
            round(demand.input_tokens),
            round(demand.output_tokens),
            demand.prefix_fraction,
            demand.working_set_tokens,
            values.get("headroom", 0.0),
            gpus=values.get("gpus"),
            trace_digest=digest_of(Path(values["trace"])) if "trace" in values else "",
            given=dict(values),
            demand=demand,
        )

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any], steady: Serving) -> "TrafficServing":
        own = {"trace_digest": saved["trace_digest"], "given": dict(saved["given"])}
        return cls(**vars(steady), **own, demand=saved_demand(saved["demand"]))

    def values(self) -> dict[str, Any]:
        return dict(self.given)

    def question(self) -> str:
        demand, trace = self.demand, self.given.get("trace")
        peak = f" ({number(demand.peak_per_s)} at the peak)" * (abs(demand.peak_to_mean - 1) > 0.005)
        source = f" as in {Path(trace).name}" if trace else ""
        return (
            f"Serve {self.model} to {number(demand.requests_per_s)} requests a second{peak}{source}, with a "
            f"mean of {self.input_tokens:,} tokens in and {self.output_tokens:,} out"
        )

    def lacks(self, column: str) -> str | None:
        if column == "usd_per_million_cached_tokens" and not self.prefix_fraction:
            return "needs prefixes to reuse: give workload.prefix_fraction, or a trace with block hashes"
        return None

    def notes(self, row: Row) -> Iterator[str]:
        if row["load"] >= 1:  # the prices are over tokens that it does not deliver
            return
        prices = [
            f"{money(usd)} for {kind}"
            for kind, name in (("input", "input"), ("cached input", "cached"), ("output", "output"))
            if (usd := row[f"usd_per_million_{name}_tokens"]) is not None
        ]
        yield f"As a price list, a million tokens cost {listed(prices)}."
        full = f"Over a day the fleet is {percent(row['mean_load'])} full."
        if row["base_gpus"] >= row["gpus_used"]:
            yield f"{full} Renting its peak by the hour would not pay."
            return
        owned = f"Owning {row['base_gpus']:,} GPUs and renting the rest" if row["base_gpus"] else "Renting it"
        yield (
            f"{full} {owned} by the hour would bring the whole cost of a million output tokens from "
            f"{money(row['usd_per_million_tokens'])} to {money(row['hybrid_usd_per_million_tokens'])}."
        )

    def held_gpus(self, solved: ServingDesigns) -> Vector:
        """Each pool runs whole replicas, none busier than at the peak."""
        pools, loads = deployment_of(solved).pools, np.append(1, self.demand.hours[1:])
        both = ((pools.decode_replicas, pools.decode.gpus), (pools.prefill_replicas, pools.prefill.gpus))
        held = sum(np.maximum(count_up(replicas * loads), replicas > 0) * gpus for replicas, gpus in both)
        return np.broadcast_to(held, (len(solved), len(loads)))

    def own_reason(self, row: Row) -> tuple[str, str] | None:
        if row["load"] < 1:
            return None
        unit = row["replica_gpus"]
        gpus = unit * (int(row["load"] * row["gpus_used"] / unit) + 1)
        peak = self.demand.peak_per_s * (1 + self.headroom)
        return "load", (
            f"overloaded: load is {row['load']:.3g}, as the busiest hour brings {number(peak)} requests a "
            f"second and {row['gpus_used']:,} GPUs finish {number(peak / row['load'])}; it would take about "
            f"{gpus:,} GPUs to keep up, and more to keep the tails short"
        )

    def problem(self, figures: Figures, designs: ServingDesigns, allocation: Allocation) -> Problem:
        """With the longest request, which a replica must hold."""
        output = self.demand.outputs.mean
        longest = Traffic(*np.array([self.demand.longest_tokens - output, output]))
        return super().problem(figures, designs, allocation)._replace(traffic=longest)

    def solver(self, nominal: Figures) -> TrafficSolver:
        return TrafficSolver(nominal.catalog, self.shape, partial(self.problem, nominal), self.demand)

    def outcomes(
        self,
        figures: Figures,
        solved: ServingDesigns,
        allocation: Allocation,
        error: Array,
        wanted: Collection[str],
    ) -> dict[str, Array]:
        own, one = self.problem(figures, solved, allocation), deployment_of(solved)
        moved = {name for name in wanted if name in self.columns or name in ("memory_gb", "mtbf_hours")}
        return outcomes(own, self.demand, one, error, moved)

    def claim(self, catalog: Catalog, solved: ServingDesigns) -> Claim:
        claim = super().claim(catalog, solved)
        return claim._replace(uses={**claim.uses, "held prompts": solved.prefill_interval > 1})

    def timing(self, solved: ServingDesigns, columns: Mapping[str, Array]) -> Timing:
        at_peak = columns["output_tokens_per_s"] * self.demand.peak_to_mean
        return super().timing(solved, {**columns, "output_tokens_per_s": at_peak})

    def bottlenecks(
        self, catalog: Catalog, solved: ServingDesigns, allocation: Allocation, columns: Mapping[str, Array]
    ) -> Vector:
        running = np.broadcast_to(np.ceil(columns["running_p99_requests"]), (len(solved), 1))
        return super().bottlenecks(catalog, solved.filled(concurrency=running), allocation, columns)
