"""How layers fall on pipeline stages, and what the schedule costs in time and memory."""

import numpy as np

from explorer.model.arrays import Array
from explorer.model.training.records import Plan


def most_layers(layers: Array, pp: Array) -> Array:
    """Layers on the fullest stage."""
    return np.ceil(layers / pp)


def last_stage_layers(layers: Array, pp: Array) -> Array:
    """Layers beside the output head. Where stages are uneven, the two ends take the short ones."""
    most = most_layers(layers, pp)
    short = most * pp - layers
    return np.maximum(most - np.minimum(np.ceil(short / 2), 2), 0)


def bubble_micro_batches(plan: Plan, dualpipe: Array) -> Array:
    """Filling and draining the pipeline, in units of one stage's work on one micro-batch.

    DualPipe feeds both ends, and fills gaps with deferred weight gradients.
    """
    return np.where(dualpipe, np.maximum(plan.pp / 2 - 1, 0), (plan.pp - 1) / plan.vpp)


def micro_batches_in_flight(plan: Plan, dualpipe: Array) -> Array:
    """Whose activations the first stage holds at once."""
    interleaved = plan.pp + (plan.vpp > 1) * (plan.pp - 1) / plan.vpp
    return np.minimum(np.where(dualpipe & (plan.pp > 1), plan.pp + 1, interleaved), plan.micro_batches)
