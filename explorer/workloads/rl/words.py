"""What holds an RL job back, in plain words."""

from collections.abc import Mapping

import numpy as np

from explorer.model.arrays import Array
from explorer.schema.batch import Vector
from explorer.wording import relative
from explorer.workloads.base import Cause, Row
from explorer.workloads.training import words as training

# fmt: off
CAUSES = {
    "rollouts": Cause("time_rollout_s", "The trainer waits for answers", "Faster or larger HBM, or a "
                      "narrower rollout_precision, would help; more GPUs do little for the longest answer"),
    "log-probabilities": Cause("time_logprob_s", "The trainer scores the answers",
                               "More or faster GPUs would help"),
    "update": Cause("time_update_s", "The trainer updates the weights", "More or faster GPUs would help"),
    "weight sync": Cause("time_sync_s", "GPUs wait while weights go back to the engines, and state is "
                         "swapped", "More samples in a step would help"),
    "driver": Cause("time_driver_s", "GPUs wait while the CPU moves and scores samples",
                    "More GPUs would not help; for a faster driver, lower rl.default.driver_us"),
}
# fmt: on


def bottlenecks(columns: Mapping[str, Array]) -> Vector:
    """What takes most calendar time. Rollouts count in full, since they may set the pace while hidden."""
    times_s = {name: columns[one.column] for name, one in CAUSES.items()}
    trainer_s = times_s["log-probabilities"] + times_s["update"] + times_s["driver"]
    busy_s = columns["rollout_busy_s"]
    times_s["rollouts"] = np.where(busy_s > trainer_s, busy_s, times_s["rollouts"])
    times_s["failures"] = columns["step_time_s"] * (1 / columns["goodput"] - 1)
    names: Vector = np.array(list(times_s), object)[np.argmax(np.broadcast_arrays(*times_s.values()), axis=0)]
    return names


def bottleneck_words(row: Row) -> str:
    if row["bottleneck"] not in CAUSES:
        return training.bottleneck_words(row)
    column, what, remedy = CAUSES[row["bottleneck"]]
    return f"{what}, for {relative(row[column] / row['step_time_s'])} of each step. {remedy}."
