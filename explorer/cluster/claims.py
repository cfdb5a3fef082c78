"""What a prediction leans on: its part, its size, its job, and the mechanisms that its plan uses."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from explorer.model import transformer as tf
from explorer.model.arrays import Array, Flags
from explorer.schema.batch import Vector
from explorer.schema.designs import Designs

# Each has a width in the catalogue's kind `error`, and errs alike in all the designs that use it.
MECHANISMS = {
    "method": "a method",
    "context": "a context length",
    "experts": "a placement of experts",
    "offload": "offload",
    "routing": "a fabric's routing",
}
PART = "part"


class Use(NamedTuple):
    mechanism: str
    words: str
    other_job: bool = False  # runs with it and runs without it cannot be compared for speed


USES = {
    "dense": Use(PART, "training a dense model"),
    "moe": Use(PART, "training a mixture of experts"),
    "serving": Use(PART, "serving a dense model"),
    "serving_moe": Use(PART, "serving a mixture of experts"),
    "rl_dense": Use(PART, "RL of a dense model"),
    "rl_moe": Use(PART, "RL of a mixture of experts"),
    "16-bit": Use(PART, "16-bit weights", other_job=True),
    "8-bit": Use(PART, "8-bit weights", other_job=True),
    "4-bit": Use(PART, "4-bit weights", other_job=True),
    "integer": Use("method", "integer weights", other_job=True),
    "lora": Use("method", "LoRA", other_job=True),
    "qlora": Use("method", "QLoRA", other_job=True),
    "new blocks": Use("method", "linear, sparse or compressed attention"),
    "fp8 attention": Use("method", "FP8 attention"),
    "hybrid sharding": Use("method", "hybrid sharding"),
    "speculation": Use("method", "speculative decoding"),
    "pools": Use("method", "separate pools for prefill and decode"),
    "pipeline": Use("method", "a pipeline"),
    "held prompts": Use("method", "prompts held back for some steps under live traffic"),
    "prefix": Use("method", "reused prefixes", other_job=True),
    "off policy": Use("method", "rollouts beside training"),
    "critic": Use("method", "a critic"),
    "rollout attention dp": Use("method", "data-parallel attention in rollouts"),
    "rollout pipeline": Use("method", "a pipeline in rollouts"),
    "few expert ranks": Use("experts", "experts on few ranks"),
    "experts in a rack": Use("experts", "experts across a large scale-up domain"),
    "experts across servers": Use("experts", "experts across the scale-out fabric"),
    "tp across servers": Use("method", "tensor parallelism across the scale-out fabric"),
    "offload": Use("offload", "offload"),
    "tcp": Use("routing", "TCP"),
    "ecmp": Use("routing", "ECMP routing"),
    "oversubscription": Use("routing", "an oversubscribed fabric"),
}
OF_UPLINKS = ("ecmp", "oversubscription")  # which a fabric of one tier does not use
SERVER_GPUS = 8  # a scale-up domain of more is a large one
_BITS = {"16-bit": ("bf16", "fp16"), "8-bit": ("fp8", "int8"), "4-bit": ("fp4", "int4")}


class Subject(NamedTuple):
    """A job, as far as it makes two runs alike."""

    parameters: Array = 0.0
    active_parameters: Array = 0.0
    input_tokens: Array = 0.0
    output_tokens: Array = 0.0
    attention_share: Array = 0.0  # of a token's arithmetic

    @classmethod
    def of(cls, shape: tf.Shape, input_tokens: Array, output_tokens: Array = 0.0) -> "Subject":
        attention = tf.attention_flops_per_token(shape, input_tokens + output_tokens)
        share = attention / (attention + tf.matmul_flops_per_token(shape))
        return cls(tf.parameters(shape), tf.active_parameters(shape), input_tokens, output_tokens, share)


class Timing(NamedTuple):
    """What the nominal prediction adds."""

    tokens_per_gpu_s: Array = np.nan
    tpot_ms: Array = 0.0
    fabric_share: Array = 1.0  # of the wait for the scale-out fabric, over that of a job which it bounds


class Claim(NamedTuple):
    """What a workload predicts for some designs, to be held against the measured runs."""

    family: Vector  # an entry of kind `error`, such as "dense"; FAMILY_gpus is the largest size measured
    proofs: tuple[str, ...]  # the traits of kind `evidence` that show some run of this kind of work on a part
    gpus: Array  # that work together
    novel: Array = False  # uses a method that is not in USES, and that no measurement has
    uses: Mapping[str, Array] = {}  # whether each design does, by a key of USES
    subject: Subject = Subject()


def format_uses(precision: Vector) -> dict[str, Array]:
    return {name: (precision == np.array(some)).any(1, keepdims=True) for name, some in _BITS.items()}


def common_uses(family: Vector, shape: tf.Shape, designs: Designs) -> dict[str, Array]:
    """Those of the part and the model."""
    return {
        **{name: family == name for name in dict.fromkeys(family.ravel().tolist())},
        **format_uses(designs.precision),
        "new blocks": tf.has_new_blocks(shape),
    }


def spread_uses(designs: Designs, *, tp: Array, expert_gpus: Array, crosses: Flags) -> dict[str, Array]:
    """Those of the networks, for experts on `expert_gpus` and a job that `crosses` domains."""
    domain = designs.scale_up_domain
    return {
        "tp across servers": tp > domain,
        "experts in a rack": np.minimum(expert_gpus, domain) > SERVER_GPUS,
        "experts across servers": expert_gpus > domain,
        "tcp": crosses & (designs.scale_out == "tcp"),
        "ecmp": crosses & (designs.routing == "ecmp"),
        "oversubscription": crosses & (designs.oversubscription > 1),
    }
