"""Training as a kind of workload: its keys, its record, and the ways into its solver and its columns."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from explorer.catalog.entries import Catalog
from explorer.cluster.allocation import Allocation
from explorer.cluster.claims import Claim, Timing
from explorer.cluster.figures import Figures
from explorer.cluster.records import shape_arrays, shared
from explorer.model.arrays import DAY_S, Array
from explorer.model.training.loader import Dataset
from explorer.model.training.memory import memory
from explorer.model.training.records import Job
from explorer.model.transformer import Shape
from explorer.schema.batch import Vector, each
from explorer.schema.keys import Key, choices, keys
from explorer.wording import count
from explorer.workloads.base import JOB_GPUS, LONGEST_TOKENS, Parts, Row, Workload
from explorer.workloads.training import outcomes, runnable, words
from explorer.workloads.training.claim import claim_of, timing_of
from explorer.workloads.training.designs import COLUMNS, COUNTED_WAYS, TrainingDesigns
from explorer.workloads.training.inputs import Task, plan_of, problem_of, runner_of
from explorer.workloads.training.solver import TrainingSolver

ADAPTED = {"lora": "LoRA", "qlora": "QLoRA"}
_LORA_RANK = 16
_DECODE_MS = 0.1  # an estimate: tokenized text needs only a slice and a cast
_MEMORY = {"optimizer": "Optimizer state", "working": "Working buffers"}
_data = partial(Key, section="workload.data")


class Data(NamedTuple):
    """The training data. One sample is one sequence."""

    sample_bytes: float = 0.0
    decoded_bytes: float = 0.0
    dataset_tb: float = 0.0
    decode_ms: float = _DECODE_MS
    layout: str = "shards"
    loader_workers: int | None = None
    prefetch_batches: int = 2


@dataclass(frozen=True)
class Training(Workload[TrainingDesigns]):
    tokens: float
    seq_len: int
    global_batch_min: int
    global_batch_max: int
    method: str = "full"
    lora_rank: int = 0
    data: Data = Data()  # noqa: RUF009, a tuple
    lora_targets: str = "all"
    mtp_layers: int = 0

    # fmt: off
    kind, spellings, software = "training", ("train", "pretraining"), "software"
    designs, columns = TrainingDesigns, COLUMNS
    objectives, speed = ("days_to_train", "capex_usd"), "days_to_train"
    keys = keys(
        tokens=Key("float", "tokens", "Tokens in the whole run, all epochs together", "required", min=1000,
                   max=1e18),
        seq_len=Key("int", "tokens", "Tokens in one sequence", "required", max=LONGEST_TOKENS, kilo=1024),
        global_batch=Key("int", "sequences", "Sequences in one step; or `{ min, max }`, so that the solver "
                         "can fit odd GPU counts", "required", max=1_000_000, kilo=None, ranged=True),
        gpus=JOB_GPUS,
        method=Key("str", "", "Train all weights, or low-rank adapters on frozen ones; `qlora` holds those "
                   "in four bits", "`full`", choices=choices("full", *ADAPTED)),
        lora_rank=Key("int", "", "The adapters' rank, with `lora` or `qlora` only", str(_LORA_RANK), max=4096,
                      only_with=("method", *ADAPTED)),
        lora_targets=Key("str", "", "The matrices with adapters: all but the routed experts, or attention's",
                         "`all`", choices=choices("all|all-linear", "attention"),
                         only_with=("method", *ADAPTED)),
        mtp_layers=Key("int", "", "Layers of a multi-token prediction head that is trained with the model",
                       "0", positive=False, max=16),
        sample_bytes=_data("float", "bytes", "One sample as stored",
                           "2 for each token, or 4 with a vocabulary above 65,536", min=1, max=1e12),
        decoded_bytes=_data("float", "bytes", "One sample as it goes to the GPU", "`sample_bytes`", min=1,
                            max=1e12),
        dataset_tb=_data("float", "TB", "The data set as stored", "one epoch of `tokens`", max=1e8),
        decode_ms=_data("float", "ms", "Decoding one sample on one core", str(_DECODE_MS), positive=False,
                        max=1e7),
        layout=_data("str", "", "Large files read in order, or a file for each sample", "`shards`",
                     choices=choices("shards|sharded", "small-files")),
        loader_workers=_data("int", "", "Loader processes for each GPU", "as the cores allow", max=4096),
        prefetch_batches=_data("int", "", "Batches that are loaded ahead", "2", positive=False, max=10_000),
    )
    proven = {"offload": "none"}  # noqa: RUF012
    plan_headings = (
        "tp", "cp", "pp", "vpp", "ep", "dp", "micro_batch:mb", "zero_stage:ZeRO", "recompute:recomp",
        "recompute_layers:layers", "offload:offld", "gpus_used:GPUs", "memory_gb:GB", "mfu:MFU",
        "days_to_train:days",
    )
    promise = "finishes the run in {days_to_train}"
    caveat = "The model assumes the software profile above; plain settings are slower than tuned ones."
    unusable = (
        ("precision", "int8", "is for serving only; train in bf16, fp16, fp8 or fp4"),
        ("precision", "int4", 'is for serving only; for adapters on four-bit weights, take method = "qlora"'),
    )
    # fmt: on

    @classmethod
    def of(cls, model: str, shape: Shape, values: Mapping[str, Any]) -> Self:
        method = values.get("method", "full")
        rank = values.get("lora_rank", _LORA_RANK) if method in ADAPTED else 0
        bare = cls(model, shape, values["tokens"], values["seq_len"], *values["global_batch"], method, rank)  # type: ignore[call-arg]
        data = bare.filled_data({key: values[key] for key in values.keys() & Data._fields})
        others = {key: values[key] for key in values.keys() & {"gpus", "lora_targets", "mtp_layers"}}
        return replace(bare, data=data, **others)

    @classmethod
    def faults(cls, values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        step_tokens = values.get("global_batch", (0,))[0] * values.get("seq_len", 0)
        if values.get("tokens", np.inf) < step_tokens:
            yield "tokens", f"is less than one step of {step_tokens:,} tokens (global_batch counts sequences)"

    def filled_data(self, given: Mapping[str, Any]) -> Data:
        """Taken to be tokenized text wherever nothing else is given."""
        sample_bytes = given.get("sample_bytes", (4.0 if self.shape.vocab > 2**16 else 2.0) * self.seq_len)
        dataset_tb = self.tokens / self.seq_len * sample_bytes / 1e12
        return Data(sample_bytes, sample_bytes, dataset_tb)._replace(**given)

    def values(self) -> dict[str, Any]:
        data = {} if self.data == self.filled_data({}) else self.data._asdict()
        batch = (self.global_batch_min, self.global_batch_max)
        values = vars(self) | {"global_batch": batch, "lora_rank": self.lora_rank or None} | data
        values |= {
            key: None for key in ("lora_targets", "mtp_layers") if values[key] == getattr(Training, key)
        }
        return {name: values[name] for name in self.keys if values.get(name) is not None}

    @property
    def dataset_bytes(self) -> float:
        return self.data.dataset_tb * 1e12

    @cached_property
    def task(self) -> Task:
        data, sequences = self.data, self.tokens / self.seq_len
        dataset = Dataset(
            sample_bytes=data.sample_bytes,
            decoded_bytes=data.decoded_bytes,
            total_bytes=self.dataset_bytes,
            decode_s=data.decode_ms / 1e3,
            small_files=data.layout == "small-files",
            workers=data.loader_workers or 0,
            prefetch_batches=float(data.prefetch_batches),
            # Rounded, so that a data set sized for the run is read exactly once.
            epochs=round(sequences * data.sample_bytes / self.dataset_bytes, 9),
        )
        job = Job(
            shape_arrays(self.shape),
            np.float64(self.seq_len),
            np.float64(self.lora_rank),
            adapts_mlp=np.bool_(self.lora_targets == "all"),
            quantized=np.bool_(self.method == "qlora"),
            mtp_layers=np.float64(self.mtp_layers),
        )
        most_batch = min(self.global_batch_max, int(sequences))  # no step is longer than the run
        return Task(job, dataset, self.tokens, (self.global_batch_min, most_batch))

    @property
    def family(self) -> str:
        return "moe" if self.shape.experts else "dense"

    def question(self) -> str:
        what = (
            f"Fine-tune {self.model} with {ADAPTED[self.method]}" if self.lora_rank else f"Train {self.model}"
        )
        return f"{what} on {count(self.tokens)} tokens, in sequences of {self.seq_len:,}"

    def solver(self, nominal: Figures) -> TrainingSolver:
        return TrainingSolver(self.task, nominal)

    def with_able_software(self, catalog: Catalog, designs: TrainingDesigns) -> TrainingDesigns:
        def able(name: str) -> str:
            profile = catalog.entry("software", name)
            return name if profile.get("quantizes_frozen_weights", True) else profile.get("stand_in", name)

        return (
            designs.filled(software=each(able, designs.software, dtype=object))
            if self.method == "qlora"
            else designs
        )

    def plan_of_older(self, row: Row) -> dict[str, Any]:
        given = json.loads(row["given"])
        counts = [f"{knob}_layers" for knob, way in COUNTED_WAYS.items() if given.get(knob) == way]
        return {
            name: self.shape.layers for name in counts if row.get("step_time_s") and row.get(name) is None
        }

    def stand_in(self, catalog: Catalog, design: Row) -> str | None:
        name: str | None = catalog.entry("software", design["software"]).get("stand_in", None)
        return name if design["offload"] is None else None

    def plan_faults(self, catalog: Catalog, solved: TrainingDesigns) -> list[str]:
        return runnable.faults(self.task.job, plan_of(solved), runner_of(catalog, solved))

    def claim(self, catalog: Catalog, solved: TrainingDesigns) -> Claim:
        return claim_of(catalog, np.full((len(solved), 1), self.family, object), self.task.job, solved)

    def timing(self, solved: TrainingDesigns, columns: Mapping[str, Array]) -> Timing:
        return timing_of(solved, columns)

    def outcomes(
        self,
        figures: Figures,
        solved: TrainingDesigns,
        allocation: Allocation,
        error: Array,
        wanted: Collection[str],
    ) -> dict[str, Array]:
        problem = problem_of(figures, solved, allocation)
        return outcomes.outcome(self.task, problem, shared(plan_of(solved)), error, wanted).columns

    def bottlenecks(
        self, catalog: Catalog, solved: TrainingDesigns, allocation: Allocation, columns: Mapping[str, Array]
    ) -> Vector:
        return outcomes.bottlenecks(self.task, allocation, solved.gpus_used, columns)

    def bottleneck_words(self, row: Row) -> str:
        return words.bottleneck_words(row)

    def breakdowns(
        self, figures: Figures, solved: TrainingDesigns, allocation: Allocation, row: Row
    ) -> Iterator[Parts]:
        yield "time", "One step", "s", self.parts("Step parts", row)
        yield self.calendar(allocation, row)
        yield self.memory_parts(figures, solved, allocation)

    @staticmethod
    def calendar(allocation: Allocation, row: Row) -> Parts:
        days = {
            "Waiting for delivery": np.asarray(allocation.lead_s).item() / DAY_S,
            "Training steps": row["days_to_train"] * row["goodput"],
            "Checkpoints, failures and restarts": row["days_to_train"] * (1 - row["goodput"]),
        }
        return "calendar", "From order to result", "days", days

    def memory_parts(self, figures: Figures, solved: TrainingDesigns, allocation: Allocation) -> Parts:
        held = memory(
            self.task.job, plan_of(solved), problem_of(figures, solved, allocation).settings
        )._asdict()
        del held["offloaded"]
        held_gb = {_MEMORY.get(name, name.capitalize()): size.item() / 1e9 for name, size in held.items()}
        return "memory", "Memory of the fullest GPU", "GB", held_gb
