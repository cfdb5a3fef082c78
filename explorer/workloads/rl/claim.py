"""What an RL plan leans on, to be held against the measured RL runs."""

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.cluster.claims import Claim, Subject, format_uses, spread_uses
from explorer.model.rl.records import Loop
from explorer.model.training.records import Job
from explorer.workloads.rl.designs import SYNC, RlDesigns
from explorer.workloads.rl.inputs import replica_of
from explorer.workloads.training import claim as training

FAMILY = "rl"
PROOFS = ("rl_gpus", "training_runs")  # a part whose kernels are measured is more than a datasheet


def claim_of(catalog: Catalog, job: Job, loop: Loop, solved: RlDesigns) -> Claim:
    """Those of its trainer, with those of its rollouts."""
    sparse, replica = np.broadcast_to(job.shape.experts > 0, (len(solved), 1)), replica_of(solved)
    uses = dict(training.claim_of(catalog, np.where(sparse, "moe", "dense"), job, solved).uses)
    uses = {name: flags for name, flags in uses.items() if name not in ("dense", "moe")}
    generating = format_uses(solved.rollout_precision) | spread_uses(
        solved, tp=replica.tp, expert_gpus=sparse * replica.stage_gpus, crosses=False
    )
    uses |= {name: np.logical_or(uses[name], flags) for name, flags in generating.items()}
    uses |= {
        "rl_dense": ~sparse,
        "rl_moe": sparse,
        "off policy": solved.rl_mode != SYNC,
        "critic": loop.critic > 0,
        "rollout attention dp": replica.attention_dp > 1,
        "rollout pipeline": replica.pp > 1,
    }
    subject = Subject.of(job.shape, loop.input_tokens, loop.max_output_tokens)
    return Claim(np.full((len(solved), 1), FAMILY, object), PROOFS, solved.gpus_used, False, uses, subject)
