"""A solved plan exports to its own software, as the run that was timed, and fits when its schedule is run."""

import re
import shlex

import numpy as np
import pytest

import explorer
from explorer.cluster.records import shared
from explorer.errors import InputError
from explorer.model.training.memory import layer_activation_bytes, memory
from explorer.model.training.room import usable_bytes
from explorer.model.training.weights import weights
from explorer.workloads.training.inputs import plan_of, problem_of
from tests.decisions import sweep
from tests.replay import flags_of, megatron_stages
from tests.support import DEEPSEEK, LLAMA, SMALL, SPACES

TRAINING = [
    path for path in sorted(SPACES.glob("*.toml")) if not re.search('kind = "(serving|rl)"', path.read_text())
]
TITAN = {"software": "pytorch-2025"}
# What changes neither the plan's memory nor whether it starts.
HARMLESS = (
    "gradients in bf16",
    "checkpoints",
    "their second copy",
    "overlap of the expert",
    "a fused dispatcher",
)


def script_of(folder, to, workload, plan=None, sections=None, **cluster):
    space = {
        "workload": workload,
        "cluster": {"accelerator": "b200", "gpus": 256} | cluster,
        "plan": plan or {},
    }
    run = sweep(space | (sections or {}), folder / "run", draws=1)
    return explorer.export(run, run.front["design_id"][0], to)["text"]


def replayed_bytes(run, row):
    """On each rank of the exported pipeline, and what is usable. Only one layer's sizes are the model's."""
    scorer, job, solved = run.scorer, run.space.workload.task.job, run.scorer.stored([row])
    allocation = solved.clusters.under(scorer.nominal)[1]
    plan, settings = (
        shared(plan_of(solved.designs)),
        problem_of(scorer.nominal, solved.designs, allocation).settings,
    )
    w, (kept, running) = (
        weights(job, plan),
        layer_activation_bytes(job, plan._replace(recompute_layers=0), settings),
    )
    inputs = 2 * plan.tokens(job) * job.shape.hidden / plan.tp
    script = explorer.export(run, row["design_id"], "megatron")["text"]
    stages, flags = megatron_stages(script, kept, inputs), flags_of(script)
    # Of weights, gradients and optimizer state.
    sizes = (2, 2 if "grad-reduce-in-bf16" in flags else 4, 0 if "optimizer-cpu-offload" in flags else 12)
    each = sum(
        size / (row["dp"] * row["cp"] if row["zero_stage"] >= at else 1)
        for at, size in zip((3, 2, 1), sizes, strict=True)
    )
    logits = settings.kept_logit_bytes * plan.tokens(job) * job.shape.vocab / plan.tp
    used = []
    for rank, (layers, in_flight) in enumerate(stages):
        first, last = rank == 0, rank == len(stages) - 1
        gone = int(*flags.get("cpu-offloading-num-layers", [0]))
        activations = in_flight - kept * gone + running - kept
        used.append(each * (layers * w.dense + (first + last) * w.embedding) + activations + last * logits)
    hw = allocation.machine.hw
    return max(used), memory(job, plan, settings).total, usable_bytes(hw.gpu, hw.cluster.hbm_bytes)


def test_no_design_on_the_demos_front_overflows_as_exported(tmp_path):
    run = sweep(SPACES / "budget-70b.toml", tmp_path, exhaustive=False, trials=1000, draws=8)
    front = run.front.to_dicts()
    assert len(front) > 30 and any(row["vpp"] > 1 for row in front)
    for row in front:
        replayed, counted, usable = replayed_bytes(run, row)
        assert 0.8 * counted < replayed <= counted <= usable, row["design_id"]


@pytest.mark.parametrize("software", [None, "pytorch-2025"])
@pytest.mark.parametrize("path", TRAINING, ids=lambda path: path.stem)
def test_solved_plans_export_to_their_own_software(path, software, tmp_path):
    space = explorer.load_space(path, [f"plan.software={software}"] if software else [])
    run = sweep(space, tmp_path, exhaustive=False, trials=12, draws=1)
    rows = [row for row in run.designs.collect().to_dicts() if row["step_time_s"]]
    assert rows
    for row in (rows[at] for at in np.unique(np.linspace(0, len(rows) - 1, 4).astype(int))):
        framework = space.catalog.entry("software", row["software"])["framework"]
        assert "cannot" not in " ".join(space.workload.software_cautions(space.catalog, row))
        if (space.workload.method, framework) == ("lora", "megatron"):  # which needs another launcher
            with pytest.raises(InputError, match=r"no LoRA.*--to megatron-bridge"):
                explorer.export(run, row["design_id"], framework)
            framework = "megatron-bridge"
        notes = explorer.export(run, row["design_id"], framework)["text"].split("Not expressed: ")[1:]
        assert [note[:80] for note in notes if not any(words in note[:30] for words in HARMLESS)] == []


def test_megatron_runs_the_experts_as_they_were_timed(tmp_path):
    plan = {"pp": 4, "vpp": 4, "ep": 32, "tp": 1, "cp": 1, "recompute": "selective", "checkpoint": "shared"}
    text = script_of(tmp_path, "megatron", DEEPSEEK, plan)
    flags = flags_of(text)
    assert flags["hidden-dropout"] == flags["attention-dropout"] == ["0"]
    assert flags["save"] == flags["load"] and int(*flags["save-interval"]) > 0
    assert {"moe-permute-fusion", "moe-router-fusion", "overlap-moe-expert-parallel-comm"} <= flags.keys()
    assert (flags["moe-token-dispatcher-type"], flags["moe-flex-dispatcher-backend"]) == (
        ["flex"],
        ["deepep"],
    )
    assert flags["recompute-modules"] == ["layernorm", "moe_act", "mla_up_proj"]
    assert "Not expressed" not in text


@pytest.mark.parametrize(
    ("plan", "cluster", "present", "absent"),
    [
        ({"ep": 8, "pp": 2, "vpp": 1}, {}, "deepep", "overlap-moe"),
        ({"ep": 8, "software": "megatron-untuned"}, {}, "alltoall", "fusion"),
        ({"ep": 8}, {"accelerator": "gb200", "gpus": 72}, "hybridep", "backend deepep"),
        ({"ep": 8}, {"accelerator": "mi355x"}, "alltoall", "flex"),
    ],
)
def test_megatron_gets_no_flag_that_the_plan_or_the_part_refuses(plan, cluster, present, absent, tmp_path):
    text = script_of(tmp_path, "megatron", DEEPSEEK | {"model": "qwen3-30b-a3b"}, plan, **cluster)
    assert present in text and absent not in text


def test_fast_checkpoints_are_backed_by_rarer_shared_ones(tmp_path):
    flags = flags_of(script_of(tmp_path, "megatron", SMALL, {"checkpoint": "local"}))
    assert int(*flags["save-interval"]) > int(*flags["non-persistent-save-interval"])
    assert "replication" in flags


def test_deepseek_on_256_h100_exports(tmp_path):
    notes = script_of(tmp_path, "megatron", DEEPSEEK, accelerator="h100-sxm").split("Not expressed: ")[1:]
    assert all(note.startswith(HARMLESS) for note in notes)


def test_async_tp_gets_a_compiled_model(tmp_path):
    flags = flags_of(script_of(tmp_path, "torchtitan", DEEPSEEK, TITAN | {"tp": 2}))
    assert "compile.enable_async_tensor_parallel" in flags and flags["compile.components"] == ["model,loss"]
    assert "deepseek_v3_671b" in flags["config"][0]


@pytest.mark.parametrize(
    ("workload", "plan", "words"),
    [
        (DEEPSEEK | {"seq_len": 32_768}, {}, "stops above 16,384 tokens"),
        (DEEPSEEK | {"model": "gpt-oss-120b"}, {"cp": 2}, "refuses cp"),
    ],
)
def test_a_config_that_would_stop_is_not_named(workload, plan, words, tmp_path):
    text = script_of(tmp_path, "torchtitan", workload, TITAN | plan)
    assert words in text and flags_of(text)["config"] == ["${CONFIG:?}"]


@pytest.mark.parametrize(
    ("to", "workload", "plan", "words"),
    [
        ("torchtitan", {"model": "tied"}, {"pp": 2}, "tied embeddings"),
        ("torchtitan", {}, {"pp": 2, "zero_stage": 3}, "gradients whole"),
        ("torchtitan", {"global_batch": 2}, {"pp": 4, "vpp": 1}, "one for each of the 4 stages"),
        ("torchtitan", {"global_batch": 5}, {"pp": 2, "vpp": 2, "tp": 8, "micro_batch": 1}, "equal rounds"),
        ("torchtitan", {"seq_len": 4098}, {"tp": 4}, "equal parts"),
        ("megatron", {"seq_len": 4098}, {"cp": 2}, "equal parts"),
        ("megatron", {}, {"pp": 2, "zero_stage": 2}, "FSDP has no pipeline"),
        ("megatron", {"global_batch": 2}, {"pp": 4, "vpp": 2}, "cannot interleave"),
    ],
)
def test_what_would_not_start_is_refused(to, workload, plan, words, tmp_path):
    tied = {"catalog": {"model": {"tied": {"like": "llama3-8b", "tied_embeddings": True}}}}
    with pytest.raises(InputError, match=words):
        script_of(tmp_path, to, SMALL | workload, plan, tied, gpus=16)


def test_some_layers_hybrid_sharding_and_narrow_state_reach_megatron(tmp_path):
    plan = {"tp": 2, "cp": 1, "pp": 4, "vpp": 2, "recompute_layers": 24, "zero_stage": 1, "shard_gpus": 8}
    flags = flags_of(
        script_of(tmp_path, "megatron", LLAMA | {"mtp_layers": 1}, plan | {"optimizer_precision": "bf16"})
    )
    wanted = {"recompute-method": "block", "recompute-num-layers": "3", "mtp-num-layers": "1"}
    wanted |= {"num-distributed-optimizer-instances": "4", "exp-avg-dtype": "bf16"}
    assert {name: flags[name][0] for name in wanted} == wanted


def test_they_reach_torchtitan_with_the_chunked_loss(tmp_path):
    plan = TITAN | {
        "tp": 1,
        "cp": 1,
        "pp": 1,
        "shard_gpus": 8,
        "optimizer_precision": "bf16",
        "loss_chunks": 4,
    }
    flags = flags_of(script_of(tmp_path, "torchtitan", SMALL, plan))
    degrees = [flags[f"parallelism.data_parallel_{way}_degree"] for way in ("replicate", "shard")]
    assert [*degrees, flags["training.dtype"], flags["loss.num_chunks"]] == [
        ["32"],
        ["8"],
        ["bfloat16"],
        ["4"],
    ]


def test_lora_in_a_pipeline_goes_to_megatron_bridge(tmp_path):
    plan = {"tp": 2, "cp": 1, "pp": 3, "vpp": 1, "precision": "fp8"}
    script = script_of(tmp_path, "megatron-bridge", LLAMA | {"method": "lora", "lora_rank": 8}, plan, gpus=24)
    words = dict(word.split("=") for word in shlex.split(script[script.index("\ntorchrun") :]) if "=" in word)
    assert "LoRA(dim=8)" in script and words["model.tensor_model_parallel_size"] == "2"
    assert words["model.pipeline_model_parallel_layout"] == "'Et*27|t*27|t*26L'"


def test_a_model_gets_all_of_its_flags_or_none_and_a_note(tmp_path):
    hybrid, mamba = (
        script_of(tmp_path / name, "megatron", SMALL | {"model": name}, {"pp": 1, "cp": 1})
        for name in ("qwen3.5-27b", "nemotron3-super-120b")
    )
    assert flags_of(hybrid)["linear-attention-freq"] == ["4"] and "attention-output-gate" in flags_of(hybrid)
    assert "num-layers" not in flags_of(mamba) and "Not expressed: the model" in mamba
