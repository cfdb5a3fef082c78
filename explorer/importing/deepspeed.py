"""DeepSpeed's JSON config."""

from typing import Any

from explorer.importing.documents import nested
from explorer.importing.reading import TRAINING, Reading, number, stated, whole

PROGRAM = "DeepSpeed"
_MARKS = ("zero_optimization", "train_micro_batch_size_per_gpu")


def _offload(zero: Any) -> str | None:
    for part, offload in (("param", "weights"), ("optimizer", "optimizer")):
        if str(nested(zero, f"offload_{part}", "device") or "none").lower() != "none":
            return offload
    return "optimizer" if nested(zero, "cpu_offload") is True else None


def deepspeed_reading(config: dict[str, Any], line: int) -> Reading | None:
    batched = "train_batch_size" in config and {"fp16", "bf16", "gradient_accumulation_steps"} & config.keys()
    if not (batched or any(key in config for key in _MARKS)):
        return None
    zero = config.get("zero_optimization")
    stage = number(nested(zero, "stage"))
    formats = (("bf16", "bf16"), ("bfloat16", "bf16"), ("fp16", "fp16"))
    cells = {
        "global_batch": whole(config.get("train_batch_size")),
        "micro_batch": whole(config.get("train_micro_batch_size_per_gpu")),
        "_accumulation": whole(config.get("gradient_accumulation_steps")),
        "zero_stage": None if stage is None else int(stage),
        "shard_gpus": whole(nested(zero, "mics_shard_size")),
        "offload": _offload(zero),
        "tp": whole(nested(config, "tensor_parallel", "autotp_size")),
        "precision": next((name for key, name in formats if nested(config, key, "enabled") is True), None),
    }
    reading = Reading(TRAINING, PROGRAM, line, stated(cells), {"zero_stage": 0} if zero is None else {})
    if (whole(nested(zero, "zero_hpz_partition_size")) or 1) > 1:
        reading.notes.append("the model has no ZeRO++ secondary partition, and predicts plain ZeRO")
    return reading
