"""What a serving plan leans on, to be held against the measured runs."""

import numpy as np

from explorer.cluster.model_error import Claim
from explorer.model.serving.records import Plan, Traffic
from explorer.model.transformer import Shape, has_new_blocks
from explorer.workloads.serving.designs import ServingDesigns

LONGEST_MEASURED_TOKENS = 32_768  # of a prompt in the fit, none of which reuses a prefix
PROOFS = ("serving_gpus", "serving_moe_gpus")


def family_of(shape: Shape) -> str:
    return "serving_moe" if shape.experts else "serving"


def claim_of(shape: Shape, traffic: Traffic, designs: ServingDesigns, decode: Plan) -> Claim:
    """Replicas work apart, so only the size of one needs to have been measured."""
    sparse = np.broadcast_to(shape.experts > 0, (len(designs), 1))
    novel = (traffic.prefix_tokens > 0) | (traffic.input_tokens > LONGEST_MEASURED_TOKENS)
    family = np.where(sparse, "serving_moe", "serving").astype(object)
    return Claim(family, PROOFS, decode.gpus, has_new_blocks(shape) | novel)
