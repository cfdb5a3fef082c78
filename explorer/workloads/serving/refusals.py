"""Why a design that can be built cannot serve the model."""

from collections import Counter

from explorer.cluster.buildable import Refusal
from explorer.workloads.base import Row
from explorer.workloads.serving.candidates import DOMAIN, DRAFTS, MEMORY, Candidates


def no_candidate(
    design: Row, found: Candidates, index: int, invalid: Counter[str], room_bytes: float
) -> Refusal:
    fault, excess = (values[found.owner == index] for values in (found.fault, found.excess_bytes))
    fits_across_domains = bool(((fault == DOMAIN) & (excess <= 0)).any())
    domain, room_bytes = design["scale_up_domain"], max(room_bytes, 1e6)
    if DRAFTS in fault:
        drafted, yielded = design["spec_tokens"], design["spec_accept_len"]
        return Refusal(
            "plan",
            yielded / (drafted + 1) - 1,
            f"spec_accept_len is {yielded:g}, but a step with spec_tokens = {drafted} yields at most "
            f"{drafted + 1} tokens; lower the one, or raise the other",
        )
    if MEMORY in fault:
        lacking_bytes = float(excess[fault == MEMORY].min())
        needed_gb = (room_bytes + lacking_bytes) / 1e9
        rule, where, remedy = "memory", "", "take more GPUs or more HBM"
        if fits_across_domains:
            rule, remedy = "scale_out", "add a scale_out fabric, or take a larger domain or more HBM"
            where = f" within one domain of {domain:,} GPUs, and there is no scale-out network"
        return Refusal(
            rule,
            lacking_bytes / room_bytes,
            f"no replica fits in memory{where}: with one request the smallest needs {needed_gb:,.1f} GB "
            f"on a GPU, and {room_bytes / 1e9:,.1f} GB are usable; {remedy}, a lower precision or "
            "kv_precision, or a higher gpu_memory_utilization, or leave more of [plan] to the solver",
        )
    knobs = ("tp", "attention_dp", "pp", "ep")
    given = ", ".join(f"{knob} = {design[knob]}" for knob in knobs if design[knob] is not None)
    return Refusal(
        "scale_out" if fits_across_domains else "plan",
        1.0,
        f"no replica with {given} is valid on {design['gpus']:,} GPUs in domains of {domain:,}: "
        f"{'; '.join(invalid + found.rejected(index))}. Leave more of [plan] to the solver",
    )


def no_pools(design: Row) -> Refusal:
    where, remedy = f"on {design['gpus']:,} GPUs", "take more GPUs"
    if design["scale_out"] == "none" and design["gpus"] > design["scale_up_domain"]:
        where = f"in a domain of {design['scale_up_domain']:,} GPUs, and there is no scale-out network"
        remedy = "add a scale_out fabric"
    return Refusal(
        "disaggregated",
        1.0,
        f"no prefill replica fits beside a decode replica {where}; {remedy}, or leave `disaggregated` out",
    )
