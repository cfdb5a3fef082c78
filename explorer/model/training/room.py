"""Whether what a plan allocates fits the HBM, and what its process holds. Uncited forms are our own."""

import numpy as np

from explorer.model.arrays import LOGISTIC_SCALE, TINY, Array
from explorer.model.hardware import Accelerator

EVEN_CHANCE = 0.5  # above it, a plan is said to fit
CLEAR_CHANCE = 0.9  # what the solver asks of a plan, where any has it


def usable_bytes(gpu: Accelerator, hbm_bytes: Array, chance: Array = EVEN_CHANCE) -> Array:
    """The most that a plan may allocate, to fit with this chance."""
    margin: Array = (1 / chance - 1) ** (gpu.memory_spread / LOGISTIC_SCALE)
    return margin * (hbm_bytes - gpu.runtime_bytes) / (1 + gpu.fragmentation)


def chance_of_fitting(gpu: Accelerator, hbm_bytes: Array, allocated_bytes: Array) -> Array:
    """The true need is taken to be about log-normal around the predicted one."""
    excess = np.log(np.maximum(allocated_bytes, TINY) / np.maximum(usable_bytes(gpu, hbm_bytes), TINY))
    overrun: Array = np.tanh(LOGISTIC_SCALE / 2 * excess / gpu.memory_spread)
    return (1 - overrun) / 2


def reserved_bytes(gpu: Accelerator, hbm_bytes: Array, allocated_bytes: Array, cached_share: Array) -> Array:
    """As the driver reports it. A caching allocator keeps freed blocks until the HBM runs short."""
    needed = gpu.runtime_bytes + (1 + gpu.fragmentation) * allocated_bytes
    return np.maximum(needed, np.minimum(gpu.runtime_bytes + (1 + cached_share) * allocated_bytes, hbm_bytes))
