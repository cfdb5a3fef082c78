"""From designs to the serving model's records, and back."""

from functools import partial
from typing import NamedTuple

import numpy as np

from explorer.catalog.entries import Catalog, Entry, remembered
from explorer.cluster.allocation import Allocation
from explorer.cluster.figures import Figures
from explorer.cluster.records import shared
from explorer.model.arrays import Array, Flags, count_up, some
from explorer.model.precision import FORMAT_BYTES
from explorer.model.serving.pools import Pools
from explorer.model.serving.records import Engine, Plan, Port, Settings, Stack, Traffic
from explorer.model.transformer import Shape
from explorer.schema.batch import each
from explorer.workloads.base import with_traits
from explorer.workloads.goals import Bounds, tightest
from explorer.workloads.serving.designs import ServingDesigns

IN_DOMAIN, ACROSS_DOMAINS = "scale-up", "scale-out"  # the values of the column `kv_transfer`


class Deployment(NamedTuple):
    """All that the solver chooses. With no prefill replicas, the others do both phases."""

    pools: Pools
    concurrency: Array
    held_prompts: Array = 1.0
    prefill_interval: Array = np.nan  # under traffic only

    @property
    def split(self) -> Flags:
        return self.pools.prefill_replicas > 0

    @property
    def columns(self) -> dict[str, Array]:
        pools, prefill = self.pools, self.pools.prefill._asdict()
        return {
            **pools.decode._asdict(),
            **{f"prefill_{name}": self.split * size for name, size in prefill.items()},
            "concurrency": self.concurrency,
            "held_prompts": self.held_prompts,
            "prefill_interval": self.prefill_interval,
            "dp": pools.decode_replicas,
            "replica_gpus": pools.decode.gpus,
            "prefill_replicas": pools.prefill_replicas,
            "prefill_gpus": pools.prefill_replicas * pools.prefill.gpus,
            "gpus_used": pools.gpus,
        }


class Room(NamedTuple):
    """For separate pools: `copies` of so many domains and GPUs, with both pools in each."""

    domains: Array
    gpus: Array
    copies: Array


class Problem(NamedTuple):
    """Designs as the solver sees them: a row for each, or a scalar that they share."""

    stack: Stack
    allocation: Allocation
    traffic: Traffic
    headroom: float = 0.0
    concurrency: Array = 0.0  # 0 where it is solved
    bounds: Bounds = ()

    @property
    def domains(self) -> Array:
        return self.allocation.gpus / self.stack.domain

    @property
    def most_gpus(self) -> Array:
        return tightest(self.bounds, "gpus_used", "max", self.allocation.gpus)

    @property
    def networked(self) -> Flags:
        return self.allocation.machine.hw.cluster.rails > 0

    def room(self, in_domain: Flags) -> Room:
        """Pools that share each domain spread evenly over those that the job reaches."""
        reached = count_up(self.most_gpus / self.stack.domain)
        domains, copies = (1.0, reached) if in_domain else (reached, 1.0)
        possible = in_domain | (self.networked & (self.domains > 1))
        return Room(
            domains, possible * np.minimum(domains * self.stack.domain, self.most_gpus // copies), copies
        )


def with_profile(catalog: Catalog, designs: ServingDesigns) -> ServingDesigns:
    """With the engine's own cache format and speculation, where they are open."""

    def cache_format(precision: str, engine: str) -> str:
        entry = catalog.entry("engine", engine)
        if FORMAT_BYTES[precision] >= 2:
            return precision
        return str((precision == "fp4" and entry.get("kv_beside_fp4")) or entry["kv_precision"])

    drafting = np.isfinite(designs.spec_tokens) | np.isfinite(designs.spec_accept_len)
    designs = designs.filled_where_open(
        kv_precision=each(cache_format, designs.precision, designs.software, dtype=object),
        speculative=np.where(drafting, "mtp", np.array(None)),
    )
    return with_traits(catalog, "engine", designs)


def _engine(figures: Figures, designs: ServingDesigns) -> Engine:
    """The profile, with what the designs set themselves."""
    engine = figures.bind(Engine, "engine", designs.software)
    share = designs.gpu_memory_utilization  # under vLLM's rule, the cache takes all that is left of it
    given = {
        "gpu_memory_utilization": share,
        "kv_share": np.where(np.isnan(share), np.nan, 1),
        "draft_tokens": designs.spec_tokens,
    }
    if some(np.isfinite(designs.spec_accept_len)):  # it takes drafts enough to yield so many
        enough = np.fmax(engine.draft_tokens, np.ceil(designs.spec_accept_len) - 1)
        engine = engine._replace(draft_tokens=enough)
    return engine._replace(
        **{
            name: np.where(np.isnan(values), getattr(engine, name), values)
            for name, values in given.items()
            if some(np.isfinite(values))
        }
    )


@remembered
def port_of(catalog: Catalog, accelerator: str) -> str:
    """The port that lists the part, or the one that it started from; else its vendor's; else the default."""
    part = catalog.entry("accelerator", accelerator)

    def nearness(port: Entry) -> tuple[bool, ...]:
        listed, vendors = port["accelerators"], port["vendors"]
        return part.name in listed, part.origin in listed, part["vendor"] in vendors, not listed + vendors

    return max(catalog.entries("port").values(), key=nearness).name


def stack_of(figures: Figures, shape: Shape, designs: ServingDesigns, allocation: Allocation) -> Stack:
    """The designs have been through `with_profile`."""

    def ported(accelerator: str, engine: str) -> bool:
        entry = figures.catalog.entry
        return entry("accelerator", accelerator)["vendor"] not in entry("engine", engine)["tuned_for"]

    def attention_bytes(precision: str, given: str | None, engine: str, experts: bool) -> float:
        """Four-bit checkpoints of a mixture of experts leave attention wider."""
        if not given and experts and FORMAT_BYTES[precision] < 1:
            usual = figures.catalog.entry("engine", engine).get("attention_beside_fp4", "bf16")
            given = usual if precision == "fp4" else "bf16"
        return FORMAT_BYTES[given or precision]

    experts = np.broadcast_to(shape.experts > 0, designs.precision.shape)
    settings = Settings(
        weight_bytes=each(FORMAT_BYTES.get, designs.precision),
        attention_bytes=each(
            attention_bytes, designs.precision, designs.attention_precision, designs.software, experts
        ),
        integer=each(lambda name: name.startswith("int"), designs.precision, dtype=bool),
        kv_bytes=each(FORMAT_BYTES.get, designs.kv_precision),
        speculative=1.0 * (designs.speculative != "none"),
        accept_len=np.fmax(designs.spec_accept_len, 0) * (designs.speculative != "none"),
        ported=each(ported, designs.accelerator, designs.software, dtype=bool),
    )
    engine, hw = _engine(figures, designs), allocation.machine.hw
    domain = np.minimum(hw.cluster.domain, allocation.gpus)
    ports = each(partial(port_of, figures.catalog), designs.accelerator, dtype=object)
    port = figures.bind(Port, "port", ports)
    return Stack(shape, shared(settings), engine, hw.gpu, allocation.net, hw.cluster.hbm_bytes, domain, port)


def deployment_of(solved: ServingDesigns) -> Deployment:
    decode = Plan(solved.tp, solved.attention_dp, solved.pp, solved.ep)
    prefill = (solved.prefill_tp, solved.prefill_attention_dp, solved.prefill_pp, solved.prefill_ep)
    pools = Pools(
        prefill=Plan(*np.where(solved.disaggregated, prefill, np.array(decode))),
        prefill_replicas=solved.prefill_replicas,
        decode=decode,
        decode_replicas=solved.dp,
        in_domain=solved.kv_transfer != ACROSS_DOMAINS,
    )
    return Deployment(pools, solved.concurrency, solved.held_prompts, solved.prefill_interval)


def with_deployment(designs: ServingDesigns, one: Deployment) -> ServingDesigns:
    fabric = np.where(one.pools.in_domain, IN_DOMAIN, ACROSS_DOMAINS).astype(object)
    transfer = np.where(one.split, fabric, np.array(None))
    unsplit = {
        f"prefill_{name}": np.where(one.split, size, np.nan)
        for name, size in one.pools.prefill._asdict().items()
    }
    return designs.filled(**one.columns | unsplit, disaggregated=one.split, kv_transfer=transfer)
