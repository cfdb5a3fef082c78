"""What the RL model is given, in base units."""

from typing import NamedTuple

from explorer.model.arrays import Array


class Loop(NamedTuple):
    """One step of the job. A sample is a prompt with one answer."""

    samples: Array
    rollouts_per_prompt: Array
    input_tokens: Array
    output_tokens: Array  # the mean
    max_output_tokens: Array
    updates: Array  # optimizer steps over which the samples are divided
    rescoring: Array  # 1 if the trainer works out the log-probabilities that the engine had, anew
    reference: Array  # 1 if a frozen model scores every token too
    critic: Array  # 1 if a value model of the policy's size is trained beside it
    environment_s: Array  # that an answer waits for tools and its reward

    @property
    def tokens(self) -> Array:
        return self.samples * (self.input_tokens + self.output_tokens)

    @property
    def scoring_passes(self) -> Array:
        """Forward passes before the update."""
        return self.rescoring + self.reference + self.critic


class Framework(NamedTuple):
    """An entry of the catalogue's kind `rl`, which says what the fields mean."""

    length_spread: Array
    rollout_step_s: Array
    update_efficiency: Array
    expert_update_efficiency: Array
    broadcast_efficiency: Array
    swap_efficiency: Array
    switch_s: Array
    tensor_s: Array
    driver_s: Array
    colocated_share: Array
