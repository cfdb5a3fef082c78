"""From workloads and rows to the serving model's records, and back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.model.arrays import Array
from explorer.model.network.rates import network
from explorer.model.precision import FORMAT_BYTES
from explorer.model.serving.pools import Pools
from explorer.model.serving.records import Engine, Plan, Settings, Stack, Traffic
from explorer.model.transformer import Shape
from explorer.scoring.figures import Figures, column
from explorer.scoring.machine import Machine
from explorer.space.space import Design, Workload

FAMILY = "serving"  # the entry of the catalogue's kind `error`
IN_DOMAIN, ACROSS_DOMAINS = "scale-up", "scale-out"  # the values of the column `kv_transfer`


class Deployment(NamedTuple):
    """All that the solver chooses. With no prefill replicas, the others do both phases."""

    pools: Pools
    concurrency: Array

    @property
    def split(self) -> Array:
        return self.pools.prefill_replicas > 0


def with_profile(catalog: Catalog, design: Design) -> Design:
    engine, precision = catalog.entry("engine", design["software"]), design["precision"]
    usual_kv = precision if FORMAT_BYTES[precision] >= 2 else engine["kv_precision"]
    return design | {
        "kv_precision": design["kv_precision"] or usual_kv,
        "speculative": design["speculative"] or engine["speculative"],
    }


def traffic_of(workload: Workload) -> Traffic:
    tokens = (workload.input_tokens, workload.output_tokens, workload.prefix_fraction * workload.input_tokens)
    return Traffic(*map(np.float64, (*tokens, workload.prefix_working_set_tokens)))


def stack_of(figures: Figures, shape: Shape, rows: Sequence[Design], machine: Machine) -> Stack:
    """The rows have been through `with_profile`."""
    settings = Settings(
        weight_bytes=column([FORMAT_BYTES[row["precision"]] for row in rows]),
        integer=column([row["precision"] == "int8" for row in rows], bool),
        kv_bytes=column([FORMAT_BYTES[row["kv_precision"]] for row in rows]),
        speculative=column([row["speculative"] != "none" for row in rows]),
    )
    engine, cluster = figures.bind(Engine, "engine", [row["software"] for row in rows]), machine.hw.cluster
    return Stack(
        shape, settings, engine, machine.hw.gpu, network(*machine), cluster.hbm_bytes, cluster.domain
    )


def deployment_of(rows: Sequence[Design]) -> Deployment:
    def plan(prefix: str) -> Plan:
        return Plan(*(column([row[prefix + name] or row[name] for row in rows]) for name in Plan._fields))

    pools = Pools(
        prefill=plan("prefill_"),
        prefill_replicas=column([row["prefill_replicas"] for row in rows]),
        decode=plan(""),
        decode_replicas=column([row["dp"] for row in rows]),
        in_domain=column([row["kv_transfer"] != ACROSS_DOMAINS for row in rows], bool),
    )
    return Deployment(pools, column([row["concurrency"] for row in rows]))


def deployment_columns(one: Deployment) -> dict[str, Any]:
    """One deployment, of scalars, as the columns of a row."""
    pools, split = one.pools, bool(one.split)
    return {
        **{name: int(value) for name, value in pools.decode._asdict().items()},
        **{
            f"prefill_{name}": int(value) if split else None
            for name, value in pools.prefill._asdict().items()
        },
        "concurrency": int(one.concurrency),
        "disaggregated": split,
        "dp": int(pools.decode_replicas),
        "replica_gpus": int(pools.decode.gpus),
        "prefill_replicas": int(pools.prefill_replicas),
        "prefill_gpus": int(pools.prefill_replicas * pools.prefill.gpus),
        "kv_transfer": (IN_DOMAIN if pools.in_domain else ACROSS_DOMAINS) if split else None,
        "gpus_used": int(pools.gpus),
    }
