"""Megatron's and torchtitan's logs."""

import json

import pytest

import explorer
from explorer.readers.hf_config import read_config
from tests.importing.samples import (
    TITAN_CONFIG,
    TITAN_START,
    cells,
    imported,
    interleaved,
    lacking,
    megatron_start,
    megatron_steps,
    notes,
    prefixed,
    titan,
    titan_steps,
    wrapped,
)

LOG = megatron_start() + megatron_steps()
TITAN = TITAN_START + titan_steps()


@pytest.mark.parametrize(
    "text",
    [
        LOG,
        prefixed(LOG, "[default7]:"),
        prefixed(LOG, "gpu-03: "),
        prefixed(LOG, "INFO:megatron.training:"),
        wrapped(LOG, 80),
        wrapped(prefixed(LOG, "12: "), 132),
        LOG + megatron_steps([7123], first=7).partition("23.0")[0],
        LOG + megatron_steps([500], first=7).replace("iterations:   0", "iterations:   1"),
        megatron_start() + megatron_steps([800, 700, 700], batch=16) + megatron_steps(first=4),
        megatron_start(micro_batch_size=8) + "Traceback\n" + LOG,
        LOG + megatron_start() + megatron_steps([30000, 2000], first=5),
    ],
    ids=range(11),
)
def test_a_megatron_log_gives_its_steady_step(tmp_path, text):
    (row,) = imported(tmp_path, {"a.log": text}).rows
    assert cells(row, "step_time_s gpus dp tp pp vpp micro_batch global_batch") == (2, 16, 4, 2, 2, 1, 2, 64)
    assert cells(row, "precision zero_stage recompute model") == ("bf16", 1, "none", "config.json")
    shape = read_config(tmp_path / "config.json")
    assert shape[:9] == (24, 2048, 5632, 16, 4, 128, 32000, True, False)


def test_runs_that_differ_are_rows_of_their_own(tmp_path):
    other = megatron_start(num_layers=12, fp8="hybrid") + megatron_steps([5000, 900, 900])
    failed = megatron_start(micro_batch_size=8) + "torch.OutOfMemoryError: CUDA out of memory.\n"
    text = LOG + other + failed + megatron_start() + megatron_steps([9000, 3000, 3000])
    rows = imported(tmp_path, {"a.log": text}, "accelerator=h100").rows
    assert [cells(row, "model precision step_time_s oom") for row in rows] == [
        ("config.json", "bf16", 2, None),
        ("config-2.json", "fp8", 0.9, None),
        ("config.json", "bf16", 3, None),
        ("config.json", "bf16", None, True),
    ]
    assert explorer.validate(tmp_path / "table.csv").summary["predicted"] == 4


def test_two_excerpts_at_different_paces_are_not_averaged(tmp_path):
    rows = imported(tmp_path, {"a": megatron_steps() + megatron_steps([9000, 4000, 4000])}).rows
    assert [row["step_time_s"] for row in rows] == [2, 4]


def test_the_first_step_alone_is_no_measurement(tmp_path):
    result = imported(tmp_path, {"a": megatron_start() + megatron_steps([9000])})
    assert result.rows[0]["step_time_s"] is None and "warm-up" in notes(result)


def test_the_first_and_the_last_rank_may_log_apart(tmp_path):
    memory = "[Rank 0] (after 1 iterations) memory (MB) | allocated: 9.0 | max allocated: 10000.0 |\n"
    (row,) = imported(tmp_path, {"0.out": megatron_start() + memory, "1.out": megatron_steps()}).rows
    assert cells(row, "step_time_s tp model") == (2, 2, "config.json")
    assert imported(tmp_path, {"a": LOG + memory}).rows[0]["peak_memory_gb"] == 10.48576


def test_experts_and_latent_attention_reach_the_config(tmp_path):
    experts = {
        "num_experts": 16,
        "moe_router_topk": 4,
        "moe_ffn_hidden_size": 1024,
        "moe_layer_freq": [0] + [1] * 23,
    }
    latent = {
        "multi_latent_attention": True,
        "kv_lora_rank": 256,
        "moe_shared_expert_intermediate_size": 2048,
    }
    imported(tmp_path, {"a": megatron_start(**experts, **latent) + megatron_steps()})
    names = "experts experts_per_token expert_ffn_hidden dense_layers shared_expert_ffn_hidden kv_lora_rank"
    assert cells(read_config(tmp_path / "config.json")._asdict(), names) == (16, 4, 1024, 1, 2048, 256)


def test_a_model_that_sizes_do_not_describe_is_asked_for(tmp_path):
    result = imported(tmp_path, {"a": megatron_start(hybrid_override_pattern="M-M*") + megatron_steps()})
    assert "model" in lacking(result) and not (tmp_path / "config.json").exists()


def test_a_named_model_must_be_the_one_that_ran(tmp_path):
    result = imported(tmp_path, {"a": LOG}, "model=llama3-70b", "tp=8")
    assert cells(result.rows[0], "model tp") == ("config.json", 2)
    assert "the model is not llama3-70b" in notes(result) and "--set tp=8 is not applied" in notes(result)


def test_another_config_is_left_as_it_is(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    for _ in range(2):
        assert imported(tmp_path, {"a": LOG}).rows[0]["model"] == "config-2.json"
    assert json.loads((tmp_path / "config.json").read_text()) == {}


@pytest.mark.parametrize(
    "text",
    [
        TITAN,
        TITAN.replace("\x1b", ""),
        TITAN + TITAN.replace("rank0", "rank1"),
        "".join(line * 3 for line in TITAN.splitlines(True)),
        TITAN + titan_steps([1, 1, 1, 1, 12345]).splitlines()[-1].partition(",345")[0],
        TITAN.replace("tps", "wps"),
        TITAN.replace(
            "3-D device mesh with ['dp_replicate', 'dp_shard', 'tp'], [2, 8, 2]",
            "device mesh with parallelism: pp=1, dp_replicate=2, dp_shard=8, cp=1, tp=2, ep=1, etp=1",
        ),
    ],
    ids=range(7),
)
def test_a_torchtitan_log_needs_nothing_more(tmp_path, text):
    result = imported(tmp_path, {"a": text})
    (row,) = result.rows
    assert cells(row, "model accelerator gpus dp tp micro_batch") == ("llama3-8b", "h200-sxm", 32, 16, 2, 2)
    assert cells(row, "zero_stage shard_gpus recompute software") == (3, 8, "selective", "pytorch-2025")
    assert row["step_time_s"] == 64 * 8192 / (8192 * 32)
    assert not lacking(result) and not result.summary["problems"]


def test_a_changed_flavour_is_not_taken_for_the_catalogues(tmp_path):
    text = TITAN.replace("n_layers=32", "n_layers=8").replace("8,030,261,248", "2,795,573,248")
    assert imported(tmp_path, {"a": text}).rows[0]["model"] == "config.json"
    assert read_config(tmp_path / "config.json")[:3] == (8, 4096, 14336)


def test_steps_take_their_settings_from_the_config(tmp_path):
    files = {"a.log": titan_steps(), "b.toml": TITAN_CONFIG}
    assert lacking(imported(tmp_path, files)) == ["accelerator", "gpus", "global_batch"]
    (row,) = imported(tmp_path, files, "gpus=16", "accelerator=h100").rows
    assert cells(row, "global_batch step_time_s precision recompute recompute_layers") == (
        16,
        1,
        "fp8",
        "full",
        16,
    )


def test_the_log_holds_against_its_config(tmp_path):
    result = imported(tmp_path, {"a.log": TITAN, "b.toml": TITAN_CONFIG.replace("8192", "2048")})
    assert [row["seq_len"] for row in result.rows] == [8192] and "seq_len is 8192 and not 2048" in notes(
        result
    )


def test_a_torchtitan_pipeline(tmp_path):
    start = TITAN_START.replace("'dp_replicate'", "'pp'").replace("local batch size 2", "local batch size 8")
    start += titan("Using pipeline schedule Interleaved1F1B with 4 microbatches and 8 stages.")
    (row,) = imported(tmp_path, {"a": start + titan_steps()}).rows
    assert cells(row, "pp vpp micro_batch dp zero_stage") == (2, 4, 2, 8, 1)


def test_hosts_that_each_train_at_once_are_rows_of_their_own(tmp_path):
    def times(*texts):
        return [row["step_time_s"] for row in imported(tmp_path, {"a": interleaved("gpu0{}: ", *texts)}).rows]

    assert times(LOG, megatron_start() + megatron_steps([9000, *[3000] * 5])) == [2, 3]
    assert times(TITAN, TITAN_START + titan_steps([900, 4096, 4096, 4096])) == [2, 4]
    assert times(TITAN, TITAN) == [2]  # two hosts of one job


def test_an_old_megatron_recomputes_by_its_method_alone(tmp_path):
    start = megatron_start(activations_checkpoint_method="uniform").replace("recompute_granularity", "other")
    assert imported(tmp_path, {"a": start + megatron_steps()}).rows[0]["recompute"] == "full"


@pytest.mark.parametrize("log", [megatron_start() + megatron_steps([9000]), TITAN_START + titan_steps([900])])
def test_memory_may_run_out_after_the_first_step(tmp_path, log):
    assert imported(tmp_path, {"a": log + "CUDA out of memory.\n"}).rows[0]["oom"] is True


@pytest.mark.parametrize(
    ("log", "note"),
    [
        (megatron_steps([9000] + [2000] * 10 + [3000] * 12), "take 50% longer"),
        (megatron_steps([3000] * 40 + [2000] * 50), "40 slow steps are left out"),
        (LOG.replace("(ms)", "(min)"), "lack `elapsed time"),
        (TITAN.replace("memory: 50", "step_time: 50"), "steps are not read"),
    ],
    ids=range(4),
)
def test_steps_that_the_median_would_hide_are_told_of(tmp_path, log, note):
    assert note in notes(imported(tmp_path, {"a": log}))


@pytest.mark.parametrize(
    ("old", "new", "names", "values"),
    [
        ("'tp']", "'sp']", "gpus tp step_time_s", (32, None, 2)),
        (
            "['dp_replicate', 'dp_shard', 'tp'], [2, 8, 2]",
            "['dp'], [32]\nApplied DDP",
            "dp zero_stage",
            (32, 0),
        ),
        ("Applied selective activation checkpointing to", "Selected 0.5 budget option", "recompute", (None,)),
        (
            "global batch size 64, gradient accumulation steps 2, sequence length",
            "524288 tokens per train step, gradient accumulation steps 2, maximum context length",
            "global_batch seq_len step_time_s",
            (64, 8192, 2),
        ),
    ],
    ids=["unknown axis", "DDP", "memory budget", "batch in tokens"],
)
def test_other_releases_of_torchtitan(tmp_path, old, new, names, values):
    assert cells(imported(tmp_path, {"a": TITAN.replace(old, new)}).rows[0], names) == values
