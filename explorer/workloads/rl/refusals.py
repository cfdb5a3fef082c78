"""Why a design that can be built cannot run an RL job."""

from collections.abc import Iterator

import numpy as np

from explorer.cluster.buildable import Refusal, Rule
from explorer.model.arrays import Array
from explorer.workloads.rl.designs import SYNC, RlDesigns
from explorer.workloads.serving.candidates import MEMORY, Candidates


def rules(designs: RlDesigns, gpus: Array) -> Iterator[Rule]:
    """Those that need no plan, of designs as they were given."""
    left_out = designs.is_open(RlDesigns.rl_mode)
    apart, facts = ~left_out & (designs.rl_mode != SYNC), {"job": gpus}
    train, rollout = np.fmax(designs.trainer_gpus, 1), np.fmax(designs.rollout_gpus, 1)
    yield Rule(
        "plan",
        left_out & (designs.rollout_gpus > 0),
        'rollout_gpus splits the GPUs, which trains off policy; give rl_mode = "async-1", or leave it out',
    )
    yield Rule("plan", designs.batch_cap > 0, "batch_cap is not for RL; give workload.train_batch instead")
    yield Rule(
        "plan", train / gpus - 1, "trainer_gpus is {trainer_gpus:,}, and the job has {job:,.0f} GPUs", facts
    )
    yield Rule(
        "plan",
        apart * ((train + rollout) / gpus - 1),
        "{rl_mode} needs {needed:,.0f} GPUs or more, for the trainer and the rollouts apart, and the job has "
        '{job:,.0f}; lower trainer_gpus or rollout_gpus, take more GPUs, or take rl_mode = "sync"',
        facts | {"needed": train + rollout},
    )


def of_trainer(refusal: Refusal, gpus: float) -> Refusal:
    """From training's, at the largest size that was tried."""
    if refusal.rule not in ("memory", "plan"):
        return refusal
    reason = refusal.reason.replace("widen global_batch", "raise train_batch")
    return refusal._replace(reason=f"for the trainer, on {gpus:,.0f} GPUs, {reason}")


def no_room_outside(needed_bytes: float, room_bytes: float) -> Refusal:
    return Refusal(
        "memory",
        needed_bytes / max(room_bytes, 1e6) - 1,
        f"each of the trainer's GPUs must park {needed_bytes / 1e9:,.0f} GB outside its memory, and host "
        f"memory, pool and drives hold {room_bytes / 1e9:,.0f} GB for it; take more GPUs, host memory "
        "or drives",
    )


def no_replica(found: Candidates, design: int, reasons: list[str], gpus: float, hbm_bytes: float) -> Refusal:
    """`gpus` is the most that the rollouts may have."""
    own = found.owner == design
    if not (found.fault[own] == "").any() and (short := own & (found.fault == MEMORY)).any():
        lacking = float(found.excess_bytes[short].min())
        return Refusal(
            "memory",
            lacking / hbm_bytes,
            f"no replica for the rollouts holds the weights and the longest sample: the best lacks "
            f"{lacking / 1e9:,.1f} GB on a GPU; take more GPUs or more HBM, or a narrower rollout_precision",
        )
    why = "; ".join(reasons) or "a replica needs more"
    return Refusal(
        "plan",
        1.0,
        f"no replica for the rollouts runs on {gpus:,.0f} GPUs: {why}. Take more GPUs, or leave more of "
        "[plan] to the solver",
    )


def no_split(trainer_gpus: float, rollout_gpus: float, gpus: float) -> Refusal:
    return Refusal(
        "memory",
        (trainer_gpus + rollout_gpus) / gpus - 1,
        f"the trainer needs {trainer_gpus:,.0f} GPUs and the rollouts {rollout_gpus:,.0f} more, and the job "
        f'has {gpus:,.0f}; take more GPUs or more HBM, or rl_mode = "sync"',
    )
