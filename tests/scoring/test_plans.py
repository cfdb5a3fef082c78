"""Recompute and offload of some layers, hybrid sharding, and the plans of fine-tuning."""

import pytest

import explorer
from explorer.errors import InputError
from explorer.space.results import design_of
from tests.support import DEEPSEEK, LLAMA, SHARED_DATA, SMALL, row_of, shared_table, space_of

FLAT = {"tp": 1, "cp": 1, "pp": 1, "micro_batch": 1}
TIGHT = {"tp": 2, "cp": 1, "pp": 5, "vpp": 2, "micro_batch": 1, "zero_stage": 1, "offload": "none"}
TORCH = {"software": "pytorch-2025"}
ONE = {"accelerator": "a100-sxm-80gb", "gpus": 1}
TUNE = {"model": "llama3-70b", "tokens": "10M", "seq_len": 4096, "global_batch": 4}


def test_the_fewest_layers_that_fit_are_recomputed_and_as_many_in_each_chunk():
    solved = row_of(LLAMA, TIGHT, gpus=160)
    layers = solved["recompute_layers"]
    fewer, every = (row_of(LLAMA, TIGHT | {"recompute_layers": n}, gpus=160) for n in (layers - 10, 80))
    assert solved["recompute"] == every["recompute"] == "full" and 10 < layers < 80 and layers % 10 == 0
    assert fewer["violated"] == "memory"
    assert solved["step_time_s"] < every["step_time_s"] and solved["memory_gb"] > every["memory_gb"]


def test_time_and_memory_go_in_a_line_from_no_layers_to_all():
    plan = FLAT | {"zero_stage": 1, "recompute": "full"}
    none, half, every = (row_of(SMALL, plan | {"recompute_layers": n}) for n in (0, 16, 32))
    for column in ("time_compute_s", "memory_gb"):
        assert half[column] == pytest.approx((none[column] + every[column]) / 2, rel=2e-3)
    assert none["step_time_s"] == row_of(SMALL, plan | {"recompute": "none"})["step_time_s"]


def test_software_that_recomputes_all_layers_or_none_is_held_to_that():
    plan = FLAT | TORCH | {"zero_stage": 3, "recompute": "full"}
    assert row_of(SMALL, plan)["recompute_layers"] == 32
    assert "recompute only some layers" in cautions_of(SMALL, plan | {"recompute_layers": 8})


def test_more_layers_than_the_model_has_are_refused():
    assert "the model has 32 layers" in row_of(SMALL, {"offload_layers": 40})["reason"]


def test_half_of_llamas_layers_go_to_a_grace_host():
    # NVIDIA-NeMo/Megatron-Bridge, issue 1976: 40 layers offloaded, and 3.8 to 4.13 s a step.
    work = LLAMA | {"global_batch": 128}
    plan = FLAT | {"micro_batch": 2, "zero_stage": 3, "recompute": "none", "offload": "activations"}
    plan |= {"software": "megatron-2025", "precision": "fp8"}
    row = row_of(work, plan, accelerator="gb200", gpus=64)
    assert row["offload_layers"] == pytest.approx(40, abs=2)
    assert row["step_time_s"] == pytest.approx(4.13, rel=0.15)
    fewer, published, too_few = (
        row_of(work, plan | {"offload_layers": layers}, accelerator="gb200", gpus=64)
        for layers in (row["offload_layers"] - 1, 40, 38)
    )
    assert row["p_fits"] >= 0.9 > fewer["p_fits"] > published["p_fits"] > 0.5
    assert published["step_time_s"] == pytest.approx(4.13, rel=0.1)
    assert too_few["violated"] == "memory"


def test_hybrid_sharding_trades_memory_for_traffic_between_servers():
    plan = FLAT | TORCH | {"zero_stage": 3, "recompute": "none"}
    whole, hybrid, same = (
        row_of(SMALL, plan | more, gpus=64, rails=1) for more in ({}, *({"shard_gpus": n} for n in (8, 64)))
    )
    assert 0 < hybrid["time_dp_s"] < 0.5 * whole["time_dp_s"]
    assert hybrid["memory_gb"] - whole["memory_gb"] == pytest.approx(16 * 8.03 * (1 / 8 - 1 / 64), rel=0.01)
    assert (same["step_time_s"], same["memory_gb"]) == (whole["step_time_s"], whole["memory_gb"])


def test_the_replicas_of_a_shard_are_whole_and_still_meet_over_the_network():
    work, plan = SMALL | {"global_batch": {"min": 64, "max": 128}}, FLAT | {"zero_stage": 3, "shard_gpus": 16}
    assert row_of(work, plan, gpus=72)["dp"] == 64
    fast, slow = (row_of(work, plan | {"shard_gpus": 8}, gpus=64, rails=n) for n in (8, 1))
    assert slow["time_dp_s"] > fast["time_dp_s"]


@pytest.mark.parametrize(("software", "saved"), [("pytorch-2025", 8 + 2), ("megatron-2026", 6)])
def test_bf16_state_saves_what_the_software_does_not_keep(software, saved):
    plan = FLAT | {"software": software, "zero_stage": 0, "recompute": "full", "recompute_layers": 32}
    wide, narrow = (
        row_of(SMALL, plan | {"optimizer_precision": one}, accelerator="b200", gpus=8)
        for one in ("fp32", "bf16")
    )
    assert wide["memory_gb"] - narrow["memory_gb"] == pytest.approx(saved * 8.03, rel=0.01)


def test_a_chunked_loss_lets_a_long_micro_batch_fit():
    # mlc-ai/pith-train, issue 79: 152.2 GB, with the loss in eight chunks.
    work = {"model": "qwen3-30b-a3b", "tokens": "1B", "seq_len": 8192, "global_batch": 64}
    plan = FLAT | TORCH | {"micro_batch": 8, "ep": 1, "zero_stage": 3, "recompute": "selective"}
    whole, cut = (row_of(work, plan | {"loss_chunks": n}, accelerator="b300", gpus=8) for n in (1, 8))
    assert cut["memory_gb"] == pytest.approx(152.2, rel=0.1)
    assert whole["memory_gb"] - cut["memory_gb"] == pytest.approx(7 / 8 * 4 * 65_536 * 151_936 / 1e9)


def test_qlora_fits_70b_on_one_gpu_where_lora_does_not():
    # foundation-model-stack/fms-acceleration: 68.1 GB and 35.3 s, for Llama 2's smaller vocabulary.
    sections = {"catalog": {"model": {"two": {"like": "llama3-70b", "vocab": 32_000}}}}
    plan = FLAT | {"micro_batch": 4, "recompute": "full", "offload": "none"}
    qlora, lora = (
        row_of(TUNE | {"model": "two", "method": one}, plan, sections, **ONE) for one in ("qlora", "lora")
    )
    assert (qlora["software"], qlora["gpus_used"], qlora["evidence"]) == ("pytorch-2025", 1, "extrapolated")
    assert qlora["memory_gb"] == pytest.approx(68.1, rel=0.05)
    assert qlora["step_time_s"] == pytest.approx(35.3, rel=0.15)
    assert lora["violated"] == "memory"


def test_frozen_weights_take_the_matmuls_format_and_attention_alone_keeps_less():
    work, plan = (
        TUNE | {"method": "lora"},
        FLAT | {"zero_stage": 1, "recompute_layers": 80, "offload": "none"},
    )
    bf16, fp8 = (
        row_of(work, plan | {"precision": one}, accelerator="b300", gpus=8) for one in ("bf16", "fp8")
    )
    assert bf16["memory_gb"] - fp8["memory_gb"] == pytest.approx(68.5, rel=0.02)
    plan = FLAT | {"precision": "fp8", "recompute": "none"}
    every, some = (
        row_of(work | {"lora_targets": one}, plan, accelerator="b300", gpus=8) for one in ("all", "attention")
    )
    assert some["memory_gb"] < every["memory_gb"] - 10


def test_lora_runs_that_ran_are_said_to_fit():
    shared_table("more/training-runs.csv")
    more = SHARED_DATA / "more"
    rows = explorer.validate(more / "training-runs.csv", models=more / "models.csv").rows
    fits = [row["predicted_fits"] for row in rows if row["lora_rank"]]
    assert len(fits) > 80 and sum(map(bool, fits)) > 0.9 * len(fits)


def test_fp8_attention_gains_with_the_context_and_fp8_dispatch_with_the_all_to_all():
    def gain(seq_len):
        work, plan = SMALL | {"seq_len": seq_len}, FLAT | {"tp": 4, "recompute_layers": 32}
        wide, narrow = (row_of(work, plan | {"attention_precision": one}) for one in ("bf16", "fp8"))
        return wide["step_time_s"] / narrow["step_time_s"]

    assert 1 < gain(2048) < 1.03 < 1.1 < gain(65_536) < 1.33
    plan = FLAT | {
        "pp": 16,
        "vpp": 1,
        "ep": 64,
        "zero_stage": 1,
        "recompute_layers": 61,
        "software": "megatron-2024",
    }
    wide, narrow = (
        row_of(DEEPSEEK, plan | {"dispatch_precision": one}, gpus=1024) for one in ("bf16", "fp8")
    )
    assert narrow["time_ep_s"] == pytest.approx(0.75 * wide["time_ep_s"], rel=0.03)


def test_node_limited_routing_sends_a_token_to_fewer_servers():
    plan = FLAT | {"pp": 16, "vpp": 1, "ep": 64, "zero_stage": 1, "recompute_layers": 61}

    def exposed_s(groups):
        entry = {"like": "deepseek-v3", "expert_groups": 8, "expert_groups_per_token": groups}
        return row_of(DEEPSEEK | {"model": "own"}, plan, {"catalog": {"model": {"own": entry}}}, gpus=1024)[
            "time_ep_s"
        ]

    assert exposed_s(2) < exposed_s(4) < 0.9 * exposed_s(8)


def test_an_mtp_head_costs_a_layer_and_a_second_loss():
    plan = FLAT | {"zero_stage": 1, "recompute": "none"}
    plain, drafted = (row_of(SMALL | {"mtp_layers": n}, plan) for n in (0, 1))
    # Of the FLOPs, a layer is 2.9%, the head 6.5% and the projection 0.4%.
    assert drafted["time_compute_s"] / plain["time_compute_s"] == pytest.approx(1.098, abs=0.02)
    assert drafted["memory_gb"] > plain["memory_gb"] + 4 * 4096 * 128_256 / 1e9


def test_int4_is_for_serving_and_points_training_to_qlora():
    chat = {"kind": "serving", "model": "llama3-70b", "input_tokens": 1024, "output_tokens": 256}
    plan = {"tp": 1, "pp": 1, "disaggregated": False, "concurrency": 1}
    int4, fp8 = (
        row_of(chat, plan | {"precision": one}, accelerator="h200-sxm", gpus=8) for one in ("awq", "fp8")
    )
    assert int4["memory_weights_gb"] == pytest.approx(68.5 * 4.16 / 8 + 2 * 2.1, rel=0.01)
    assert int4["tpot_ms"] < fp8["tpot_ms"]
    with pytest.raises(InputError, match="qlora"):
        space_of(SMALL, {"precision": "int4"})


def test_fp4_experts_with_fp8_attention_are_no_slower_than_fp8():
    work = {"kind": "serving", "model": "deepseek-v3", "input_tokens": "64k", "output_tokens": 800}
    work |= {"prefix_fraction": 0.92, "prefix_working_set_tokens": "300M"}
    limits = {"limits": {"tpot_ms": {"max": 20}, "ttft_ms": {"max": 3000}}}
    fp8, fp4, wide = (
        row_of(work, plan, limits, accelerator="gb300", gpus=144)["output_tokens_per_s"]
        for plan in (
            {"precision": "fp8"},
            {"precision": "fp4"},
            {"precision": "fp4", "attention_precision": "bf16"},
        )
    )
    assert max(wide, fp8) < fp4


def cautions_of(work, plan, **cluster):
    space = space_of(work, plan, **cluster)
    return " ".join(space.workload.software_cautions(space.catalog, explorer.evaluate(space, draws=1)))


def test_solved_layouts_keep_to_a_given_count_of_layers_and_of_shards():
    counted = row_of(DEEPSEEK, {"recompute_layers": 12}, accelerator="b200", gpus=1024)
    assert 12 % (counted["pp"] * counted["vpp"]) == 0
    sharded = row_of(DEEPSEEK, {"shard_gpus": 8}, gpus=1024)
    assert 8 * sharded["tp"] % (sharded["ep"] * sharded["expert_tp"]) == 0
    odd = row_of(SMALL | {"seq_len": 8192, "global_batch": 4}, {"shard_gpus": 7}, gpus=16)
    assert odd["dp"] * odd["cp"] <= 7


def test_what_megatron_cannot_save_is_not_solved_for_and_gets_a_caution():
    assert row_of(SMALL, FLAT | {"optimizer_precision": "bf16"}, accelerator="b200", gpus=8)["zero_stage"] > 0
    assert "loss in chunks" in cautions_of(SMALL, {"loss_chunks": 8})
    assert not cautions_of(SMALL, TORCH | {"loss_chunks": 8})


def test_a_count_of_no_layers_is_none():
    row = row_of(
        SMALL, {"recompute": "full", "recompute_layers": 0, "offload": "activations", "offload_layers": 0}
    )
    assert (row["recompute"], row["offload"]) == ("none", "none")


def test_pytorch_keeps_frozen_weights_wide():
    work, plan = (
        TUNE | {"method": "lora"},
        FLAT | TORCH | {"zero_stage": 0, "recompute": "full", "precision": "fp8"},
    )
    assert row_of(work, plan, accelerator="b300", gpus=8)["memory_gb"] > 2 * 70.5


def test_a_stored_row_with_no_count_had_every_layer():
    space = space_of(SMALL, {"recompute": "full"})
    row = explorer.evaluate(space, draws=1)
    assert design_of(space, row)["recompute_layers"] is None
    assert design_of(space, row | {"recompute_layers": None})["recompute_layers"] == 32


def test_in_a_table_a_blank_count_is_all_layers_and_no_offload(tmp_path):
    head = "model,accelerator,gpus,seq_len,global_batch,tp,pp,cp,micro_batch,zero_stage,recompute,"
    head += "recompute_layers,offload_layers"
    cells = ("full,,", "full,32,", "none,,", "none,,8")
    (tmp_path / "t.csv").write_text(
        "\n".join([head, *(f"llama3-8b,h100,8,8192,32,1,1,1,4,1,{one}" for one in cells)])
    )
    blank, every, none, some = explorer.validate(tmp_path / "t.csv").rows
    assert blank["predicted_step_time_s"] == every["predicted_step_time_s"]
    assert not none["predicted_fits"] and some["predicted_memory_gb"] < none["predicted_memory_gb"] - 20
