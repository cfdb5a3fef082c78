"""The numbers of GPUs that are tried for each side. docs/rl.md states the rules."""

from functools import lru_cache

LEAST_SHARE = 1 / 32  # of the GPUs; a smaller side would free next to nothing


def _ladder(gpus: int, steps: tuple[int, ...]) -> list[int]:
    """Sizes that do not move with the job's, so that a larger job can do what a smaller one does."""
    sizes = {step * 2**power for step in steps for power in range(gpus.bit_length())}
    return [size for size in sizes if LEAST_SHARE * gpus <= size <= gpus]


@lru_cache(maxsize=4096)
def sizes_of(gpus: int, in_turns: bool, train: int, rollout: int) -> tuple[list[int], list[int]]:
    """For the trainer, and for the rollouts, in rising order. `train` and `rollout` are 0 where open."""
    most = gpus if in_turns else gpus - (rollout or 1)
    trainers = {
        *_ladder(gpus, (1, 3) if in_turns else (1, 3, 5, 7)),
        *([most] if in_turns or rollout else []),
    }
    trainers = {size for size in ([train] if train else trainers) if 0 < size <= most}
    rest = {gpus} if in_turns else {gpus - size for size in trainers}
    rollouts = {rollout} if rollout and not in_turns else rest | {*_ladder(gpus, (1,))}
    return sorted(trainers), sorted(size for size in rollouts if size <= max(rest, default=0))
