"""RL post-training as a kind of workload: its keys, its record, and the ways into its solver and columns."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.cluster.allocation import Allocation
from explorer.cluster.claims import Claim
from explorer.cluster.figures import Figures
from explorer.model.arrays import Array
from explorer.model.rl.records import Loop
from explorer.schema.batch import Vector
from explorer.schema.keys import Key, choices, keys
from explorer.wording import amount, relative
from explorer.workloads.base import JOB_GPUS, LONGEST_TOKENS, Parts, Row, Workload
from explorer.workloads.rl import outcomes, words
from explorer.workloads.rl.claim import claim_of
from explorer.workloads.rl.designs import COLUMNS, SYNC, RlDesigns
from explorer.workloads.rl.inputs import Problem, Task, problem_of
from explorer.workloads.rl.solver import RlSolver
from explorer.workloads.training.kind import Training

PACK_MULTIPLE = 256  # tokens, so that tensor and context ranks can split a pack evenly
PACK_SLACK = 1.2  # up to so many more packs than are needed, so that they divide among the ranks
USUAL_LIMIT = 4  # times the mean answer
_ROLLOUT = {
    "prefill": "Reading prompts",
    "decode": "Decoding",
    "tail": "Decoding the last tenth of the answers",
    "environment": "Tools and rewards",
}


@dataclass(frozen=True)
class Rl(Workload[RlDesigns]):
    steps: int
    samples_per_step: int
    input_tokens: int
    output_tokens: int
    max_output_tokens: int | None = None
    rollouts_per_prompt: int | None = None
    train_batch: int | None = None
    algorithm: str | None = None
    recompute_logprobs: bool | None = None
    environment_s: float = 0.0

    # fmt: off
    kind, spellings, software = "rl", ("reinforcement-learning", "rlhf", "rlvr"), "software"
    designs, columns = RlDesigns, COLUMNS
    objectives, speed = Training.objectives, Training.speed
    keys = keys(
        steps=Key("int", "", "Steps in the whole run; each generates samples and trains on them", "required",
                  max=10**9),
        samples_per_step=Key("int", "sequences", "Answers in one step: its prompts times "
                             "`rollouts_per_prompt`", "required", max=1_000_000, kilo=None),
        rollouts_per_prompt=Key("int", "", "Answers that share a prompt", "1", max=1_000_000),
        input_tokens=Key("int", "tokens", "The mean prompt", "required", max=LONGEST_TOKENS, kilo=1024),
        output_tokens=Key("int", "tokens", "The mean answer", "required", max=LONGEST_TOKENS, kilo=1024),
        max_output_tokens=Key("int", "tokens", "The length at which an answer is cut off",
                              f"{USUAL_LIMIT} times `output_tokens`", max=LONGEST_TOKENS, kilo=1024),
        train_batch=Key("int", "sequences", "Samples in one optimizer update", "`samples_per_step`",
                        max=1_000_000, kilo=None),
        algorithm=Key("str", "", "`grpo` also scores answers with a reference model, `dapo` does not, and "
                      "`ppo` adds a critic of the policy's size", "`grpo`",
                      choices=choices("grpo", "dapo", "ppo")),
        recompute_logprobs=Key("bool", "", "The trainer scores the answers itself before it updates, and "
                               "does not take the engine's log-probabilities", "`true`"),
        environment_s=Key("float", "s", "The longest that an answer waits for tools and its reward", "0",
                          positive=False, max=1e6),
        gpus=JOB_GPUS,
    )
    proven = Training.proven | {"rollout_attention_dp": 1, "rollout_pp": 1}
    plan_headings = (
        "trainer_gpus:train", "tp", "cp", "pp", "ep", "dp", "rollout_replicas:replicas", "rollout_tp:r-tp",
        "rollout_attention_dp:r-dp", "rollout_pp:r-pp", "rollout_ep:r-ep", "gpus_used:GPUs",
        "step_time_s:step s", "days_to_train:days",
    )
    promise = Training.promise
    unusable = tuple(
        ("precision", name, "is for serving only; train in bf16, fp16, fp8 or fp4")
        for name in ("int8", "int4")
    )
    caveat = "The model assumes that answers keep their lengths; in most runs they grow."
    # fmt: on

    @classmethod
    def faults(cls, values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        if values.get("max_output_tokens", np.inf) < (mean := values.get("output_tokens", 0)):
            yield "max_output_tokens", f"is below output_tokens ({mean:,}), which is the mean answer"
        for name in ("rollouts_per_prompt", "train_batch"):
            if values.get(name, 0) > (samples := values.get("samples_per_step", np.inf)):
                yield name, f"is above samples_per_step ({samples:,}), which counts every answer of a step"

    def values(self) -> dict[str, Any]:
        return super().values() | ({"recompute_logprobs": False} if self.recompute_logprobs is False else {})

    @property
    def limit_tokens(self) -> int:
        return self.max_output_tokens or USUAL_LIMIT * self.output_tokens

    @cached_property
    def loop(self) -> Loop:
        samples = self.samples_per_step
        values = Loop(
            samples=samples,
            rollouts_per_prompt=self.rollouts_per_prompt or 1,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            max_output_tokens=self.limit_tokens,
            updates=math.ceil(samples / (self.train_batch or samples)),
            rescoring=self.recompute_logprobs is not False,
            reference=self.algorithm != "dapo",
            critic=self.algorithm == "ppo",
            environment_s=self.environment_s,
        )
        return Loop._make(map(np.float64, values))

    @cached_property
    def update(self) -> Training:
        """One optimizer update, with its samples packed into sequences that hold the longest."""
        loop = self.loop
        seq_len = PACK_MULTIPLE * math.ceil((self.input_tokens + self.limit_tokens) / PACK_MULTIPLE)
        least = math.ceil(loop.tokens / loop.updates / seq_len)
        most = min(math.ceil(PACK_SLACK * least), math.ceil(loop.samples / loop.updates))
        values = {"tokens": most * seq_len, "seq_len": seq_len, "global_batch": (least, most), "decode_ms": 0}
        return Training.of(self.model, self.shape, values)

    @cached_property
    def task(self) -> Task:
        return Task(self.update.task, self.loop, float(self.steps))

    def question(self) -> str:
        return (
            f"Post-train {self.model} with {(self.algorithm or 'grpo').upper()} for {self.steps:,} steps of "
            f"{self.samples_per_step:,} answers, of {self.output_tokens:,} tokens on average and "
            f"{self.limit_tokens:,} at most"
        )

    def solver(self, nominal: Figures) -> RlSolver:
        return RlSolver(self.task, nominal)

    def stand_in(self, catalog: Catalog, design: Row) -> str | None:
        return self.update.stand_in(catalog, design)

    def software_used(self, row: Row) -> list[tuple[str, str]]:
        engines = [("engine", name) for name in [row["rollout_software"]] if name]
        return [*super().software_used(row), *engines, ("rl", "default")]

    def plan_faults(self, catalog: Catalog, solved: RlDesigns) -> list[str]:
        return self.update.plan_faults(catalog, solved)

    def claim(self, catalog: Catalog, solved: RlDesigns) -> Claim:
        return claim_of(catalog, self.task.update.job, self.loop, solved)

    def _sides(
        self, figures: Figures, solved: RlDesigns, allocation: Allocation
    ) -> tuple[Problem, outcomes.Trainer, outcomes.Generator]:
        job = self.task.update.job
        problem = problem_of(figures, job.shape, solved, allocation)
        return problem, *outcomes.sides(job, self.loop, problem, solved)

    def outcomes(
        self,
        figures: Figures,
        solved: RlDesigns,
        allocation: Allocation,
        error: Array,
        wanted: Collection[str],
    ) -> dict[str, Array]:
        return outcomes.outcome(self.task, *self._sides(figures, solved, allocation), error)

    def bottlenecks(
        self, catalog: Catalog, solved: RlDesigns, allocation: Allocation, columns: Mapping[str, Array]
    ) -> Vector:
        return words.bottlenecks(columns)

    def bottleneck_words(self, row: Row) -> str:
        return words.bottleneck_words(row)

    def breakdowns(
        self, figures: Figures, solved: RlDesigns, allocation: Allocation, row: Row
    ) -> Iterator[Parts]:
        yield "time", "One step", "s", self.parts("RL step parts", row)
        rollout = self._sides(figures, solved, allocation)[2].rollout._asdict()
        times_s = {_ROLLOUT[name]: np.asarray(time_s).item() for name, time_s in rollout.items()}
        yield "rollout", "Generating one step's samples", "s", times_s
        yield self.update.calendar(allocation, row)
        key, _, unit, held_gb = self.update.memory_parts(figures, solved, allocation)
        yield key, "Memory of the trainer's fullest GPU", unit, held_gb

    def notes(self, row: Row) -> Iterator[str]:
        if row["rl_mode"] == SYNC:
            yield (
                f"Rollouts and training take turns, and {relative(row['rollout_tail_share'])} of the "
                "rollouts' time goes to the last tenth of the answers. To overlap the two, at the price of "
                'training off policy, give rl_mode = "async-1".'
            )
        else:
            yield (
                f"Generating a step takes {amount(row['rollout_busy_s'], 's')}, beside training. The figures "
                "assume that a step off policy teaches as much as one on policy."
            )
