"""Scripts and configs are read, and never run; our own come back as the plan that they were made of."""

import pytest

import explorer
from explorer.errors import InputError
from tests.decisions import sweep
from tests.importing.samples import DEEPSPEED, SCRIPT, cells, imported, lacking, megatron_steps, notes
from tests.support import DEEPSEEK, LLAMA, SMALL


def test_a_script_is_read_and_not_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (row,) = imported(tmp_path, {"run.sh": SCRIPT, "slurm.out": megatron_steps()}).rows
    assert cells(row, "gpus tp pp vpp dp seq_len global_batch zero_stage") == (16, 2, 2, 3, 4, 4096, 64, 1)
    assert cells(row, "model step_time_s") == ("config.json", 2) and "tp" in row["assumed"].split(";")
    assert not (tmp_path / "was-run").exists()
    assert imported(tmp_path, {"run.sh": SCRIPT}, "tp=4").rows[0]["dp"] == 2


@pytest.mark.parametrize(
    ("old", "new", "blank"),
    [
        ("${TP:-2}", "$1", "tp"),
        ("${TP:-2}", "$(cat tp)", "tp"),
        ("PP=2;", "PP=2; if grep -q big /etc/hostname; then TP=8; fi;", "tp"),
        ("PP=2;", "PP=2; [ -f big ] && TP=8;", "tp"),
        ("CMD=", 'if [ "$FP8" = 1 ]; then OPTIONS="$OPTIONS --fp8-format hybrid"; fi\nCMD=', "precision"),
        ("PP=2;", "PP=2; large() {\n TP=8\n}\n", "tp"),
        ('$CHUNKS" 2>&1 | tee log', "", "recompute"),
        ("SIZE=small", "SIZE=$1", "model"),
        ("--ffn-hidden-size 5632", "--ffn-hidden-size $FFN", "model"),
        ("$PP $CHUNKS", "$PP $MORE", "recompute"),
        ("--bf16", "--bf16 $MORE", "recompute"),
        ("pretrain_gpt.py", "pretrain_gpt.py $MORE", "recompute"),
        ("--vocab-size 32000", "", "model"),
    ],
)
def test_what_only_a_run_would_settle_stays_blank(tmp_path, old, new, blank):
    result = imported(tmp_path, {"run.sh": SCRIPT.replace(old, new, 1)})
    assert cells(result.rows[0], f"{blank} seq_len") == (None, 4096)
    assert blank in [one["column"] for one in result.summary["lacks"]] and notes(result)


def test_a_branch_on_known_values_is_followed(tmp_path):
    branch = 'if [[ $1 == x ]] || [[ "$SIZE" == small ]]; then\n OPTIONS+=" --fp8-format hybrid"\nfi\nCMD='
    script = SCRIPT.replace("CMD=", branch, 1).replace("$SLURM_NNODES", "${NODES:-1}")
    assert cells(imported(tmp_path, {"run.sh": script}, "gpus=32").rows[0], "precision gpus") == ("fp8", 32)


def test_a_script_cannot_fill_the_memory(tmp_path):
    with pytest.raises(InputError, match="a variable grows"):
        imported(tmp_path, {"run.sh": "A=xx\n" + "A=$A$A\n" * 60 + SCRIPT})


def test_each_log_takes_its_own_script(tmp_path):
    files = {"a.sh": SCRIPT, "b.sh": SCRIPT.replace("PP=2", "PP=4"), "b.log": megatron_steps()}
    rows = imported(tmp_path, files).rows
    assert [cells(row, "pp step_time_s") for row in rows] == [(4, 2), (2, None)]
    with pytest.raises(InputError, match=r"c\.log: may belong to .*a\.sh or .*b\.sh"):
        imported(tmp_path, files | {"c.log": megatron_steps()})


def test_deepspeeds_config(tmp_path):
    result = imported(tmp_path, {"ds.json": DEEPSPEED})
    names = "global_batch micro_batch dp zero_stage offload precision"
    assert cells(result.rows[0], names) == (256, 4, 32, 2, "optimizer", "bf16")
    assert lacking(result) == ["model", "accelerator", "seq_len"]
    assert "global_batch" in lacking(imported(tmp_path, {"ds.json": DEEPSPEED.replace("256", '"auto"')}))


def test_a_config_that_the_script_writes_decides_the_sharding(tmp_path):
    config = 'Z=0\ncat <<EOT > ds.json\n{"zero_optimization": {"stage": $Z}}\nEOT\nGPUS_PER_NODE='
    script = SCRIPT.replace("GPUS_PER_NODE=", config).replace("--bf16", "--bf16 --deepspeed")
    assert [row["zero_stage"] for row in imported(tmp_path, {"run.sh": script}).rows] == [0]


PLAN = "gpus seq_len global_batch tp pp vpp cp dp micro_batch zero_stage recompute"
PIPED = {"tp": 4, "pp": 4, "vpp": 2, "cp": 1, "micro_batch": 1, "zero_stage": 1, "offload": "none"}
FLAT = {"tp": 1, "pp": 1, "cp": 2, "micro_batch": 1, "zero_stage": 3, "shard_gpus": 16, "recompute": "full"}
TITAN = {"software": "pytorch-2025"}
MEGATRON = "precision ep sequence_parallel tp_overlap grad_precision"


@pytest.mark.parametrize(
    ("to", "workload", "plan", "more"),
    [
        (
            "megatron",
            LLAMA,
            PIPED | {"recompute": "full", "recompute_layers": 16},
            f"{MEGATRON} recompute_layers",
        ),
        (
            "megatron",
            DEEPSEEK,
            PIPED | {"tp": 2, "pp": 8, "ep": 32, "precision": "fp8"},
            f"{MEGATRON} expert_tp",
        ),
        ("megatron", SMALL, FLAT, "shard_gpus"),
        ("megatron-bridge", LLAMA | {"method": "lora"}, PIPED, "precision"),
        ("torchtitan", SMALL, FLAT | TITAN, "shard_gpus"),
        ("torchtitan", LLAMA, PIPED | TITAN | {"vpp": 3}, "ep tp_overlap"),
    ],
)
def test_an_exported_script_imports_as_its_plan(tmp_path, to, workload, plan, more):
    space = {"workload": workload, "cluster": {"accelerator": "b200", "gpus": 256}, "plan": plan}
    run = sweep(space, tmp_path / "run", draws=1)
    design = run.row(run.front["design_id"][0]) | {"seq_len": workload["seq_len"]}
    script = explorer.export(run, design["design_id"], to)["text"]
    result = imported(tmp_path, {"run.sh": script}, f"model={workload['model']}", "accelerator=b200")
    assert cells(result.rows[0], f"{PLAN} {more}") == cells(design, f"{PLAN} {more}")
    assert result.rows[0]["model"] == workload["model"] and not result.summary["problems"]
    assert not result.summary["notes"]


def test_exported_servers_import_as_their_pools(tmp_path):
    workload = {"kind": "serving", "model": "qwen3-235b-a22b", "input_tokens": 1024, "output_tokens": 256}
    plan = {"disaggregated": True, "tp": 2, "attention_dp": 8, "ep": 16, "pp": 1, "precision": "fp8"}
    space = {"workload": workload, "cluster": {"accelerator": "h200", "gpus": 32}, "plan": plan}
    run = sweep(space, tmp_path / "run", draws=1)
    design = run.row(run.front["design_id"][0])
    names = "tp attention_dp ep pp disaggregated kv_precision prefill_tp prefill_attention_dp prefill_ep"
    for to in ("vllm", "sglang"):
        script = explorer.export(run, design["design_id"], to)["text"]
        (row,) = imported(tmp_path, {"serve.sh": script}, "model=qwen3-235b-a22b").rows
        assert cells(row, f"{names} weight_precision gpus") == (*cells(design, names), "fp8", None)
