"""The `bottleneck` column in plain words."""

from explorer.analysis.breakdowns import Breakdown
from explorer.analysis.subject import Row
from explorer.analysis.wording import amount, relative
from explorer.space.columns import COLUMNS

# What the GPUs wait for, and what would help.
_OVERHEADS = {
    "pipeline bubble": (
        "Pipeline stages wait for each other",
        "A larger batch, fewer GPUs, or memory enough for fewer stages would help",
    ),
    "tensor-parallel traffic": (
        "GPUs wait for the other shards of each layer",
        "A faster scale-up fabric, or memory enough for a lower tp, would help",
    ),
    "context-parallel traffic": (
        "GPUs wait for the other parts of each sequence",
        "A larger scale-up domain or faster NICs would help",
    ),
    "expert all-to-all": (
        "GPUs wait while tokens travel to their experts and back",
        "A larger scale-up domain, or more or faster NICs, would help",
    ),
    "pipeline traffic": ("Stages wait for activations to arrive", "More or faster NICs would help"),
    "data-parallel traffic": (
        "GPUs wait while gradients and weights cross the network",
        "More or faster NICs, less oversubscription or a larger batch would help",
    ),
    "optimizer": ("GPUs wait for the optimizer's update", "A larger batch would help"),
    "offload": (
        "The model does not fit in the GPUs' memory, and they wait for what is kept outside",
        "More GPUs, or GPUs with more memory, would help",
    ),
    "stragglers": ("Every GPU waits for the slowest", "Fewer, faster GPUs would help"),
    "retransmission": (
        "GPUs wait while lost packets are sent again",
        "Selective repeat, or a fabric that loses less, would help",
    ),
    "data": ("GPUs wait for training data", "The slowest stage of the loader is the one to improve"),
}


def bottleneck_words(row: Row, time: Breakdown) -> str:
    cause, _, stage = row["bottleneck"].partition(": ")
    if cause == "compute":
        share = row["time_compute_s"] / time["total"]
        return (
            f"The GPUs' own arithmetic sets the pace, with {relative(share)} of each step. "
            "A better network can gain little; more or faster GPUs would help."
        )
    if cause == "failures":
        return (
            f"The job is interrupted every {amount(row['mtbf_hours'], 'hours')}, and loses "
            f"{relative(1 - row['goodput'])} of its time to checkpoints, restarts and repeated work. "
            "Faster checkpoints and restarts, or hot spares, would help."
        )
    # The largest part that is not the arithmetic itself.
    share = max(part["share"] for part in time["parts"] if part["name"] != COLUMNS["time_compute_s"].meaning)
    what, remedy = _OVERHEADS[cause]
    return f"{what}, for {relative(share)} of each step. {remedy}{f': {stage}' if stage else ''}."
