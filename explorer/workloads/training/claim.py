"""What a training plan leans on, to be held against the measured runs."""

from explorer.catalog.entries import Catalog
from explorer.cluster.model_error import Claim
from explorer.model.training.records import Job
from explorer.model.transformer import has_new_blocks
from explorer.schema.batch import Vector
from explorer.workloads.training.designs import TrainingDesigns


def claim_of(catalog: Catalog, family: Vector, job: Job, solved: TrainingDesigns) -> Claim:
    few_expert_ranks = (family == "moe") & (solved.ep < catalog.entry("error", "moe")["least_measured_ep"])
    new_work = has_new_blocks(job.shape) | (job.lora_rank > 0)
    new_plan = (
        (solved.offload != "none")
        | (solved.attention_precision == "fp8")
        | (solved.shard_gpus < solved.dp * solved.cp)
    )
    return Claim(family, ("training_runs",), solved.gpus_used, few_expert_ranks | new_work | new_plan)
