"""What a serving plan leans on, to be held against the measured runs."""

from collections.abc import Mapping

import numpy as np

from explorer.cluster.claims import Claim, Subject, Timing, common_uses, spread_uses
from explorer.model.arrays import Array
from explorer.model.serving.pools import Pools
from explorer.model.serving.records import Traffic
from explorer.model.transformer import Shape
from explorer.workloads.serving.designs import ServingDesigns

PROOFS = ("serving_gpus", "serving_moe_gpus")
TRANSFER_SHARE = (
    0.1**0.5
)  # a tenth of the variance of a fabric, where only the KV transfer crosses it; an estimate


def family_of(shape: Shape) -> str:
    return "serving_moe" if shape.experts else "serving"


def claim_of(shape: Shape, traffic: Traffic, designs: ServingDesigns, pools: Pools) -> Claim:
    """Replicas work apart, so only the size of one needs to have been measured."""
    plan, sparse = pools.decode, np.broadcast_to(shape.experts > 0, (len(designs), 1))
    family, split = np.where(sparse, "serving_moe", "serving").astype(object), pools.prefill_replicas > 0
    uses = {
        "integer": (designs.precision == "int8") | (designs.precision == "int4"),
        "speculation": designs.speculative != "none",
        "pools": split,
        "pipeline": plan.pp > 1,
        "prefix": traffic.prefix_tokens > 0,
    }
    uses |= common_uses(family, shape, designs) | spread_uses(
        designs,
        tp=plan.tp,
        expert_gpus=sparse * plan.stage_gpus,
        crosses=(plan.gpus > designs.scale_up_domain) | (split & ~np.asarray(pools.in_domain)),
    )
    subject = Subject.of(shape, traffic.input_tokens, traffic.output_tokens)
    return Claim(family, PROOFS, plan.gpus, False, uses, subject)


def timing_of(solved: ServingDesigns, columns: Mapping[str, Array]) -> Timing:
    spans = solved.replica_gpus > solved.scale_up_domain
    rate = columns["output_tokens_per_s"] / solved.gpus_used
    return Timing(rate, columns["tpot_ms"], np.where(spans, 1, TRANSFER_SHARE))
