"""The knobs and the columns of RL. Those of training describe its trainer."""

import re
from functools import partial
from typing import Any

from explorer.catalog.entries import Catalog, fold
from explorer.errors import InputError
from explorer.schema.bounds import MAX_GPUS
from explorer.schema.columns import count, group, number
from explorer.schema.designs import FLOATS
from explorer.schema.keys import choices
from explorer.schema.knobs import Knob, plan_knob
from explorer.workloads.training import designs as training

SYNC = "sync"
MOST_LAG = 64


def lag_of(mode: str) -> int:
    """Steps by which the rollouts' weights may be behind the trainer's."""
    return int(mode.partition("-")[2] or 0)


class ModeKnob(Knob):
    def read(self, raw: object, catalog: Catalog) -> Any:
        typed = fold(raw) if isinstance(raw, str) else ""
        if typed in self.open_words:
            return None
        if typed in (SYNC, "synchronous", "colocated", "onpolicy"):
            return SYNC
        found = re.fullmatch(r"async(?:hronous)?(\d{1,3})?", typed)
        if not found or not 1 <= (lag := int(found[1] or 1)) <= MOST_LAG:
            raise InputError(f'must be "sync", or "async-N" for N steps off policy, from 1 to {MOST_LAG}')
        return f"async-{lag}"


# fmt: off
class RlDesigns(training.TrainingDesigns):
    rl_mode = ModeKnob("str", "", "`sync` takes turns on the same GPUs; `async-N` generates on GPUs of its "
                       "own, up to N steps off policy. That changes the algorithm, so it is never solved",
                       "`sync`", section="plan", major=True, title="RL mode", phrase="{}",
                       steps=lambda mode: [SYNC] if lag_of(mode or SYNC) else [])
    trainer_gpus = plan_knob("int", "GPUs set aside for the trainer", max=MAX_GPUS, title="Trainer's GPUs",
                           phrase="{} GPUs to train")
    rollout_gpus = plan_knob("int", "GPUs set aside for rollouts under `async-N`; `sync` has none",
                             max=MAX_GPUS, title="Rollout GPUs", phrase="{} GPUs for rollouts")
    rollout_tp = plan_knob("int", "`tp` of a replica that generates", max=4096, phrase="rollout tp {}")
    rollout_attention_dp = plan_knob("int", "Its `attention_dp`", max=4096, phrases={1: ""},
                                     phrase="rollout attention dp {}")
    rollout_pp = plan_knob("int", "Its `pp`", max=2048, phrase="rollout pp {}", phrases={1: ""})
    rollout_ep = plan_knob("int", "Its `ep`", max=100_000, phrase="rollout ep {}", phrases={1: ""})
    rollout_precision = plan_knob("str", "The format of its weights", "`precision`",
                                  choices=choices(*FLOATS[:4]), phrase="{} rollouts")
    rollout_software = plan_knob("str", "A name from `explorer catalog engine`",
                                 "the `engine` of `explorer catalog rl`", names="engine",
                                 phrase="rollouts on {}")

    rollout_replicas = count("", "Replicas that generate", group="Rollouts")


_seconds = partial(number, "s")
_OF_PRETRAINING = set(training.PARTS)

COLUMNS = {name: one for name, one in training.COLUMNS.items() if name not in _OF_PRETRAINING} | group(
    "Rollouts",
    rollout_busy_s=_seconds("Generating one step's samples, hidden or not", title="Generating a step"),
    rollout_tail_share=number("", "Share of that time in which under a tenth of the answers still run",
                              share=True, title="Tail of the rollouts"),
    rollout_kv_samples=number("sequences", "Samples of the mean length whose KV cache a replica can hold",
                              title="Samples in the KV cache", more_is_better=True),
)
# fmt: on
