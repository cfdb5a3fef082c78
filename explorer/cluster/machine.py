"""From designs to the model's records: one row for each design."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.catalog.load import load_catalog
from explorer.catalog.units import UNITS, Unit
from explorer.cluster.figures import Figures
from explorer.model import hardware as parts
from explorer.model.arrays import Array
from explorer.model.hardware import Cluster, Hardware
from explorer.model.plant.layout import Layout, lay_out
from explorer.model.plant.power_cap import capped
from explorer.model.plant.servers import server_parts
from explorer.schema.batch import Vector, each
from explorer.schema.designs import CLUSTER_KNOBS, Designs
from explorer.schema.fabrics import is_rdma_ethernet, usual_nic
from explorer.schema.power import full_speed_w
from explorer.schema.reference import resolve_cluster

# Each part of Hardware: its record, and the kind of catalogue entry that fills it.
PARTS: dict[str, tuple[Any, str]] = {
    "gpu": (parts.Accelerator, "accelerator"),
    "scale_up": (parts.ScaleUp, "scale_up"),
    "scale_out": (parts.ScaleOut, "scale_out"),
    "nic": (parts.Nic, "nic"),
    "switch": (parts.Switch, "switch"),
    "optics": (parts.Link, "link"),
    "nic_optics": (parts.Link, "link"),
    "pluggable": (parts.Link, "link"),
    "copper": (parts.Link, "link"),
    "host": (parts.Host, "host"),
    "pool": (parts.Pool, "memory_pool"),
    "drive": (parts.Drive, "drive"),
    "storage": (parts.Storage, "storage"),
    "cooling": (parts.Cooling, "cooling"),
    "feed": (parts.PowerFeed, "power_feed"),
    "facility": (parts.Facility, "facility"),
    "management": (parts.Management, "management"),
    "services": (parts.Services, "services"),
    "reliability": (parts.Reliability, "reliability"),
    "site": (parts.Site, "assumptions"),
    "library": (parts.Library, "collective"),
}

# The fields of an accelerator that no catalogue gives: see `_included_parts`.
_INCLUDED = ("included_parts_usd", "included_parts_w", "parts_price_ratio")
_MOST_FOR_PARTS = 0.9  # of a system's price, however low: its accelerators are never free

Names = dict[str, Any]  # for each of PARTS, each design's catalogue entry, or the one that all have


class Machine(NamedTuple):
    hw: Hardware
    layout: Layout


def _scale_up_entry(catalog: Catalog, accelerator: str, family: str) -> str:
    native: str = catalog.entry("accelerator", accelerator)["scale_up"]
    fabrics = catalog.entries("scale_up")
    if fabrics[native]["family"] == family:
        return native
    return next(name for name, entry in fabrics.items() if entry["family"] == family and entry["default"])


def _nic_entry(catalog: Catalog, nic: str | None, accelerator: str, scale_out: str, nic_gbps: float) -> str:
    """A design with no fabric names none, nor does the row of an older run."""
    return nic or usual_nic(catalog, accelerator, scale_out, int(nic_gbps))


def parts_of(catalog: Catalog, designs: Designs) -> Names:
    """A part that is not bought gets a stand-in, with no quantity."""
    d = designs
    named: dict[str, Any] = {
        "gpu": d.accelerator,
        "scale_up": each(partial(_scale_up_entry, catalog), d.accelerator, d.scale_up, dtype=object),
        "scale_out": np.where(d.scale_out == "none", "infiniband", d.scale_out),
        "nic": each(
            partial(_nic_entry, catalog), d.nic, d.accelerator, d.scale_out, d.nic_gbps, dtype=object
        ),
        "switch": np.where(d.is_open(Designs.switch), "tomahawk5", d.switch),
        "optics": d.optics,
        "nic_optics": looked_up(catalog, "link", d.optics, "nic_end", object),
        "pluggable": "pluggable",
        "copper": "copper",
        "pool": d.memory_pool,
        "drive": np.where(d.local_storage == "none", "nvme-gen4", d.local_storage),
        "storage": "shared",
        "cooling": d.cooling,
        "feed": d.power_feed,
        "facility": d.facility,
    }
    return {part: named.get(part, "default") for part in PARTS}


def part_names(catalog: Catalog, design: Mapping[str, Any]) -> dict[str, str]:
    return {part: np.asarray(names).item() for part, names in parts_of(catalog, Designs.of([design])).items()}


def looked_up(catalog: Catalog, kind: str, names: Vector, key: str, dtype: type = float) -> Vector:
    """A trait, or a figure in its catalogue unit, of each design's entry."""
    return each(lambda name: catalog.entry(kind, name)[key], names, dtype=dtype)


def _cluster(catalog: Catalog, designs: Designs, dataset_bytes: float) -> Cluster:
    fields: dict[str, Any] = {}
    for name, knob in CLUSTER_KNOBS.items():
        values = getattr(designs, name)
        if knob.feeds and knob.numeric:
            fields[knob.feeds] = np.fmax(values, 0) * UNITS.get(knob.unit, Unit()).scale
        elif knob.feeds:
            fields[knob.feeds] = values
        fields |= {
            flag: (values == np.array(true)).any(1, keepdims=True) for flag, true in knob.flags.items()
        }
    path = looked_up(catalog, "memory_pool", designs.memory_pool, "path", object)
    tdp_w = looked_up(catalog, "accelerator", designs.accelerator, "tdp_w")
    limit_w = np.fmin(designs.power_cap_w, tdp_w)
    full_w = each(lambda name: full_speed_w(catalog.entry("accelerator", name)), designs.accelerator)
    pcie = catalog.entry("scale_up", "pcie")
    return Cluster(
        **fields | {name: fields[name].clip(1) for name in ("oversubscription", "planes")},
        power_share=np.minimum(limit_w / full_w, 1),
        shed_w=tdp_w - limit_w,
        fails_over=(designs.planes > 1)
        & each(partial(is_rdma_ethernet, catalog), designs.scale_out, dtype=bool),
        pcie_efficiency=np.float64(pcie["efficiency"]),
        pcie_step_s=np.float64(pcie["step_latency_us"] + pcie["hop_latency_us"]) * UNITS["us"].scale,
        pool_in_peers=path == "scale_up",
        pool_over_scale_out=path == "scale_out",
        object_bytes=(designs.object_storage_gb_s > 0) * dataset_bytes,
    )


def _hardware(figures: Figures, cluster: Cluster, names: Names, **of_gpu: Array) -> Hardware:
    bound = {
        part: figures.bind(record, kind, names[part], **(of_gpu if part == "gpu" else {}))
        for part, (record, kind) in PARTS.items()
    }
    bound["gpu"] = capped(bound["gpu"], cluster)
    return Hardware(cluster=cluster, **bound)


def _at_list_prices(catalog: Catalog) -> Catalog:
    """Without the user's figures for the parts in a server: a dearer part must make the server dearer."""
    shipped = load_catalog()
    for kind in {kind for _, kind in PARTS.values()} - {"accelerator"}:
        for name, entry in shipped.entries(kind).items():
            own = catalog.entry(kind, name).figures
            changed = {key: figure for key, figure in entry.figures.items() if own[key].basis == "user"}
            catalog = catalog.with_entry(kind, name, changed) if changed else catalog
    return catalog


@lru_cache(maxsize=64)
def _included_parts(nominal: Figures, accelerator: str) -> tuple[float, float, float]:
    """What the vendor's system price and power hold of the parts that the bill lists on lines of
    their own; and by how much their prices must shrink to fit in it.
    """
    catalog = _at_list_prices(nominal.catalog)
    gpu = catalog.entry("accelerator", accelerator)
    nic = usual_nic(catalog, accelerator, gpu["scale_out"], gpu["nic_gbps"], as_sold=True)
    system = resolve_cluster(catalog, {"accelerator": accelerator, "gpus": gpu["system_gpus"]})
    reference = Designs.of([system | {"nic": nic}])
    figures = nominal if catalog is nominal.catalog else Figures(catalog)
    cluster, names = _cluster(catalog, reference, 0.0), parts_of(catalog, reference)
    hw = _hardware(
        figures, cluster, names, included_parts_usd=0.0, included_parts_w=0.0, parts_price_ratio=1.0
    )
    layout, share = lay_out(hw), gpu["system_gpus"] / reference.gpus.item()
    listed_usd = share * np.ravel(server_parts(hw, layout)[0])[0]
    ratio = min(_MOST_FOR_PARTS * gpu["system_price_usd"] / max(listed_usd, 1), 1.0)
    hw = hw._replace(gpu=hw.gpu._replace(parts_price_ratio=ratio))
    parts_usd, parts_w = (np.ravel(one)[0] for one in server_parts(hw, layout))
    # Another chip power moves the system's with it, unless that is given too.
    origin = load_catalog().entries("accelerator").get(gpu.origin, gpu)
    only_chip = gpu.figures["tdp_w"].basis == "user" and gpu.figures["system_power_kw"].basis != "user"
    chips_w = only_chip * gpu["system_gpus"] * (gpu["tdp_w"] - origin["tdp_w"])
    return share * parts_usd, share * parts_w - chips_w, ratio


def least_whole_price_usd(nominal: Figures, accelerator: str) -> float:
    """The system price below which the prices of its parts shrink with it."""
    parts_usd, _, ratio = _included_parts(nominal, accelerator)
    return parts_usd / ratio / _MOST_FOR_PARTS


def drawn_machine(figures: Figures, machine: Machine, names: Names) -> Machine:
    """What is bought follows from the nominal figures; only its prices and rates are drawn."""
    gpu = machine.hw.gpu
    kept = {field: getattr(gpu, field) for field in _INCLUDED}
    hw = _hardware(figures, machine.hw.cluster, names, **kept)
    return Machine(hw._replace(gpu=hw.gpu._replace(hbm_bytes=gpu.hbm_bytes)), machine.layout)


def machine_of(
    figures: Figures, designs: Designs, dataset_bytes: float = 0.0, names: Names | None = None
) -> Machine:
    nominal, names = figures.nominal, names or parts_of(figures.catalog, designs)
    included = each(partial(_included_parts, nominal), designs.accelerator).T.reshape(len(_INCLUDED), -1, 1)
    cluster = _cluster(figures.catalog, designs, dataset_bytes)
    hw = _hardware(nominal, cluster, names, **dict(zip(_INCLUDED, included, strict=True)))
    machine = Machine(hw, lay_out(hw))
    return drawn_machine(figures, machine, names) if figures.drawn else machine
