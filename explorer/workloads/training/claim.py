"""What a training plan leans on, to be held against the measured runs."""

from collections.abc import Mapping

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.cluster.claims import Claim, Subject, Timing, common_uses, spread_uses
from explorer.model.arrays import Array
from explorer.model.training.records import Job
from explorer.schema.batch import Vector
from explorer.workloads.training.designs import TrainingDesigns

NETWORK_BOUND_SHARE = 0.4  # of a step; with that much exposed traffic, a fabric's error counts in full
_FABRIC_PARTS = ("time_dp_s", "time_pp_s", "time_ep_s", "time_cp_s", "time_retransmit_s")


def claim_of(catalog: Catalog, family: Vector, job: Job, solved: TrainingDesigns) -> Claim:
    sparse = family == "moe"
    uses = {
        "lora": job.lora_rank > 0,
        "qlora": job.quantized,
        "fp8 attention": solved.attention_precision == "fp8",
        "hybrid sharding": solved.shard_gpus < solved.dp * solved.cp,
        "few expert ranks": sparse & (solved.ep < catalog.entry("error", "moe")["least_measured_ep"]),
        "offload": solved.offload != "none",
    }
    uses |= common_uses(family, job.shape, solved) | spread_uses(
        solved,
        tp=solved.tp,
        expert_gpus=(solved.ep > 1) * solved.ep * solved.expert_tp,
        crosses=solved.gpus_used > solved.scale_up_domain,
    )
    return Claim(
        family, ("training_runs",), solved.gpus_used, False, uses, Subject.of(job.shape, job.seq_len)
    )


def timing_of(solved: TrainingDesigns, columns: Mapping[str, Array]) -> Timing:
    exposed = sum(columns[name] for name in _FABRIC_PARTS) / columns["step_time_s"]
    return Timing(
        columns["tokens_per_s"] / solved.gpus_used, 0.0, np.minimum(exposed / NETWORK_BOUND_SHARE, 1)
    )
