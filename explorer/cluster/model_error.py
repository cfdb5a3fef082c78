"""How far measurements back a prediction, and the model's own error as uncertain inputs."""

from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.catalog.likeness import is_as_measured
from explorer.catalog.load import load_catalog
from explorer.cluster.claims import MECHANISMS, PART, USES, Timing
from explorer.cluster.claims import Claim as Claim
from explorer.cluster.coverage import CONTEXT, NOWHERE, Coverage, distances, leads, shipped_coverage
from explorer.cluster.figures import Figures
from explorer.cluster.machine import looked_up
from explorer.cluster.maturity import is_what_if
from explorer.model.arrays import Array
from explorer.schema.batch import Vector, each
from explorer.schema.designs import Designs
from explorer.schema.power import full_speed_w, rated_w

NEAR = 0.1  # the most distance at which a design still counts as measured
USUAL_LEAD = 0.15  # and the most lead: published runs of one job differ by as much
MOST_DOUBTED_LEAD = 0.5  # a larger one says more about how little was published than about our error
P90 = NormalDist().inv_cdf(0.9)
SIZE, ALTERED, NOVEL = "size", "altered", "novel"
_MECHANISM_OF = {name: use.mechanism for name, use in USES.items()}
_MECHANISM_OF |= {CONTEXT: "context", SIZE: PART, ALTERED: PART, NOVEL: "method"}


class Spread(NamedTuple):
    """An entry of the catalogue's kind `error`."""

    shared: Array
    accelerator: Array
    extrapolated: Array
    datasheet: Array
    hypothetical: Array
    method: Array
    context: Array
    experts: Array
    offload: Array
    routing: Array


class Gap(NamedTuple):
    """What lies between designs and the measurements."""

    family: Vector
    evidence: Vector
    extrapolation: Vector  # how many times the variance `extrapolated` applies
    mechanisms: tuple[Array, ...]  # the same for each of MECHANISMS
    lead: Vector  # over the fastest published run of the job; NaN where there is none
    unsold: Vector
    accelerator: Vector  # the names of its errors' inputs
    pairing: Vector


class Part(NamedTuple):
    """What has been measured on a design's accelerator."""

    known: Array
    gpus: Array
    most_gpus: Array  # on any accelerator
    vouched: Array  # the user has measured more of it than was published
    full_w: Array


def _part(catalog: Catalog, proofs: tuple[str, ...], accelerator: str, family: str) -> Part:
    entries, gpu = catalog.entries("evidence"), catalog.entry("accelerator", accelerator)
    own, key = entries[accelerator].traits if accelerator in entries else {}, f"{family}_gpus"
    shipped = load_catalog().entries("evidence").get(accelerator)
    return Part(
        known=any(map(own.get, proofs)) and is_as_measured(gpu),
        gpus=own.get(key, 0),
        most_gpus=max(1, *(entry.traits.get(key, 0) for entry in entries.values())),
        vouched=own.get(key, 0) > (shipped.traits.get(key, 0) if shipped else 0),
        full_w=max(full_speed_w(gpu), rated_w(gpu) if gpu.origin == gpu.name else 0),
    )


def _parts(catalog: Catalog, designs: Designs, claim: Claim) -> Part:
    found = each(partial(_part, catalog, claim.proofs), designs.accelerator, claim.family)
    return Part(*found.T.reshape(len(Part._fields), -1, 1))


def distances_of(
    catalog: Catalog, designs: Designs, claim: Claim, timing: Timing, coverage: Coverage
) -> dict[str, Array]:
    """By a use, CONTEXT, SIZE, ALTERED or NOVEL: how many times its mechanism's variance applies."""
    part, error = _parts(catalog, designs, claim), partial(looked_up, catalog, "error", claim.family)
    found = distances(coverage, designs.accelerator, claim, timing)
    beyond_all = np.maximum(np.log2(claim.gpus / part.most_gpus), 0) / error("doublings_per_variance")
    if coverage is shipped_coverage():
        found |= {
            name: far * (1 - part.vouched) for name, far in found.items() if _MECHANISM_OF[name] == PART
        }
    return found | {
        SIZE: (claim.gpus > part.gpus) * error("near_extrapolation") + beyond_all,
        ALTERED: (is_what_if(catalog, designs) | (designs.power_cap_w < part.full_w))
        * error("near_extrapolation"),
        NOVEL: claim.novel * NOWHERE,
    }


def gap_of(
    catalog: Catalog,
    designs: Designs,
    claim: Claim,
    timing: Timing | None = None,
    coverage: Coverage | None = None,
) -> Gap:
    timing, coverage = timing or Timing(), coverage or shipped_coverage()
    far: dict[str, Array] = dict.fromkeys((PART, *MECHANISMS), 0.0)
    for name, distance in distances_of(catalog, designs, claim, timing, coverage).items():
        far[_MECHANISM_OF[name]] = far[_MECHANISM_OF[name]] + distance
    known, unsold = _parts(catalog, designs, claim).known > 0, is_what_if(catalog, designs)
    # Another chip has no record to beat.
    lead = np.where(known & ~unsold, leads(coverage, designs.accelerator, claim, timing), np.nan)
    covered = (sum(far.values()) < NEAR) & ~(lead > USUAL_LEAD)
    # A fabric's distance goes with the time that waits for it, and its variance with the square.
    far["routing"] = far["routing"] * timing.fabric_share
    source = "model_error." + designs.accelerator
    return Gap(
        family=claim.family,
        evidence=np.where(known, np.where(covered, "measured", "extrapolated"), "datasheet"),
        extrapolation=np.asarray(far.pop(PART)),
        mechanisms=tuple(far.values()),
        lead=lead,
        unsold=unsold,
        accelerator=source,
        pairing=source + "." + designs.scale_up,
    )


def variance_shares(gap: Gap) -> dict[str, Array]:
    """By a field of Spread, how many times its variance applies."""
    return {
        "shared": 1.0,
        "accelerator": 1.0,
        "extrapolated": gap.extrapolation,
        "datasheet": gap.evidence == "datasheet",
        "hypothetical": gap.unsold,
        **dict(zip(MECHANISMS, gap.mechanisms, strict=True)),
    }


def error_factor(figures: Figures, gap: Gap) -> Array:
    """True time over predicted time. Designs that share a part or a mechanism err together."""
    if not figures.drawn:
        return 1.0
    spread, shares = figures.bind(Spread, "error", gap.family)._asdict(), variance_shares(gap)
    own = np.sqrt(
        sum(shares[name] * spread[name] ** 2 for name in ("accelerator", "extrapolated", "datasheet"))
    )
    log_factor: Array = spread["shared"] * figures.normal("model_error.shared")
    log_factor = log_factor + own * figures.normals(gap.accelerator)
    for name in (name for name in MECHANISMS if np.any(shares[name])):
        log_factor = log_factor + np.sqrt(shares[name]) * spread[name] * figures.normal(f"model_error.{name}")
    if gap.unsold.any():
        log_factor = log_factor + gap.unsold * spread["hypothetical"] * figures.normals(gap.pairing)
    if (gap.lead > 0).any():  # a search finds what the model flatters, so this errs one way: at P90, no lead
        doubt = np.maximum(figures.normal("model_error.lead"), 0) / P90
        log_factor = log_factor + np.log1p(np.minimum(np.fmax(gap.lead, 0), MOST_DOUBTED_LEAD)) * doubt
    return np.asarray(np.exp(log_factor))
