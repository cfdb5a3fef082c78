"""The shapes of a replica that the solver weighs, and why it sets some aside."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.cluster.records import rows_of
from explorer.model import transformer as tf
from explorer.model.serving.fleet import replicas_in
from explorer.model.serving.memory import chance_of_fitting, drafts, excess_bytes
from explorer.model.serving.records import Plan
from explorer.model.transformer import Shape
from explorer.schema.batch import Vector
from explorer.workloads.base import has_trait
from explorer.workloads.serving.designs import ServingDesigns
from explorer.workloads.serving.inputs import Problem

MOST_TP = 64
MOST_TP_BESIDE_DP = 8
PIPELINES = (1, 2, 3, 4, 8, 16)
MOST_PIPELINED_STAGE = 16  # GPUs in a stage, for a mixture of experts
EXPERT_GROUPS = (2, 4, 8, 16, 24, 32, 48, 64, 72, 96, 128, 144, 192, 256, 320)

HEADS = "tp does not divide the attention heads"
UNEVEN = "the engine cannot split the KV heads and the MLP over tp"
LAYERS = "pp is above the number of layers"
DENSE = "ep and attention_dp need a model with experts"
EXPERTS = "ep does not divide tp x attention_dp"
GPUS = "a replica needs more GPUs than there are"
DOMAIN = "a replica spans domains, and there is no scale-out network"
MEMORY = "the weights and one request's KV cache do not fit in memory"
EDGE = "it fits too narrowly to be sure of starting, and another plan has room"
DRAFTS = "spec_accept_len is above spec_tokens + 1"
SURE_TO_FIT = 0.9

Given = tuple[int | None, ...]  # in the order of Plan's fields
OPEN: Given = (None,) * len(Plan._fields)


class Candidates(NamedTuple):
    """The valid plans of several designs, end to end."""

    owner: Vector
    plans: Plan  # columns
    fault: Vector  # why the design cannot run the plan; empty if it can
    excess_bytes: Vector

    def usable(self, designs: Vector) -> tuple[Vector, Plan]:
        """Owners and plans. `designs` has a flag for each design."""
        kept = (self.fault == "") & designs[self.owner]
        return self.owner[kept], rows_of(self.plans, kept)

    def rejected(self, design: int) -> Counter[str]:
        return Counter(filter(None, self.fault[self.owner == design].tolist()))


def _stages(
    shape: Shape, tp: int | None, attention_dp: int | None, ep: int | None
) -> Iterator[tuple[int, ...]]:
    for ranks in [tp] if tp else [n for n in range(1, MOST_TP + 1) if shape.heads % n == 0]:
        groups = [attention_dp or 1]
        if shape.experts and not attention_dp and (tp or ranks <= MOST_TP_BESIDE_DP):
            groups += [
                size // ranks for size in ([ep] if ep and ep > 1 else EXPERT_GROUPS) if size % ranks == 0
            ]
        for count in dict.fromkeys(groups):
            gpus = ranks * count
            # Past one expert for each GPU, experts are split where that comes out even, and else copied.
            widest = int(shape.experts) if shape.experts and gpus % shape.experts == 0 else gpus
            usual = [1] if not shape.experts else sorted({1, widest})
            yield from ((ranks, count, experts) for experts in ([ep] if ep else usual))


def splits_evenly(shape: Shape, tp: int) -> bool:
    """Each rank gets whole KV heads, or a copy of one, and an equal part of each plain MLP."""
    return bool(tf.splits_key_heads(shape, tp) and shape.ffn_hidden % tp == 0)


def may_pad(catalog: Catalog, designs: ServingDesigns) -> list[bool]:
    """Whether each design's engine runs a `tp` that does not split evenly."""
    return list(has_trait(catalog, "engine", designs, "pads_shards", True)[:, 0].tolist())


def _fault(shape: Shape, plan: Plan, any_tp: bool) -> str | None:
    faults = {
        HEADS: not tf.splits_heads(shape, plan.tp),
        UNEVEN: not (any_tp or splits_evenly(shape, int(plan.tp))),
        LAYERS: plan.pp > shape.layers,
        DENSE: not shape.experts and plan.ep * plan.attention_dp > 1,
        EXPERTS: plan.stage_gpus % plan.ep,
    }
    return next((reason for reason, broken in faults.items() if broken), None)


@lru_cache(maxsize=256)
def valid_plans(shape: Any, given: Given, pads: bool = False) -> tuple[tuple[Plan, ...], Counter[str]]:
    """The shapes that suit the model, smallest first, whatever the machine; and the others by reason."""
    tp, attention_dp, pp, ep = given
    plans, rejected = [], Counter[str]()
    for ranks, groups, experts in _stages(shape, tp, attention_dp, ep):
        wide = shape.experts and (ranks * groups > MOST_PIPELINED_STAGE or min(ranks, groups) > 1)
        for stages in [pp] if pp else [1] if wide and not (tp and attention_dp) else PIPELINES:
            plan = Plan(ranks, groups, stages, experts)
            if fault := _fault(shape, plan, any_tp=pads or bool(tp)):
                rejected[fault] += 1
            else:
                plans.append(plan)
    return tuple(sorted(plans, key=lambda plan: (plan.gpus, plan.pp))), rejected


def plan_columns(plans: Sequence[Plan]) -> Plan:
    return Plan(*np.array(plans, float).reshape(-1, len(Plan._fields)).T[:, :, None])


def plans_of(
    catalog: Catalog, shape: Any, designs: ServingDesigns, *, prefill: bool = False
) -> list[tuple[tuple[Plan, ...], Counter[str]]]:
    """Each design's `valid_plans`. What it gives applies only to the replicas that decode."""
    given = zip(*(designs.cells[knob] for knob in Plan._fields), strict=True)
    return [
        valid_plans(shape, OPEN if prefill else one, pads)
        for one, pads in zip(given, may_pad(catalog, designs), strict=True)
    ]


def candidates(problem: Problem, valid: Sequence[Sequence[Plan]]) -> Candidates:
    """From each design's valid plans."""
    owner = np.repeat(np.arange(len(valid)), [len(plans) for plans in valid])
    plans, own = plan_columns([plan for plans in valid for plan in plans]), rows_of(problem, owner)
    unplaced = replicas_in(plans, own.domains, own.stack.domain) < 1
    apart = np.logical_not(own.networked | (plans.gpus <= own.stack.domain))
    excess = np.asarray(excess_bytes(own.stack, plans, problem.traffic))
    fault = np.where(unplaced, GPUS, np.where(apart, DOMAIN, np.where(excess > 0, MEMORY, "")))
    fault = np.where(own.stack.settings.accept_len > drafts(own.stack) + 1, DRAFTS, fault)[:, 0]
    sure = np.asarray(chance_of_fitting(own.stack, plans, problem.traffic))[:, 0] >= SURE_TO_FIT
    has_room = np.bincount(owner, sure & (fault == ""), len(valid)) > 0
    fault = np.where((fault == "") & ~sure & has_room[owner], EDGE, fault)
    return Candidates(owner, plans, fault, excess[:, 0])
