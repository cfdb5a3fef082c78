"""Software by the vendor and by the month, and what LoRA costs."""

import pytest

import explorer
from explorer.catalog.load import load_catalog
from explorer.errors import InputError
from tests.support import LLAMA, SMALL, row_of, space_of

FLAT = {"tp": 1, "cp": 1, "pp": 1, "micro_batch": 1, "zero_stage": 1, "recompute": "none", "offload": "none"}
EXPERTS = SMALL | {"model": "qwen3-30b-a3b"}
HEAD = "model,accelerator,gpus,seq_len,global_batch,tp,pp,cp,micro_batch,zero_stage,recompute,precision"


def step_s(work=SMALL, plan=None, accelerator="mi355x", **figures):
    sections = {"catalog": {"accelerator": {accelerator: figures}}} if figures else None
    return row_of(work, FLAT | (plan or {}), sections, accelerator=accelerator, gpus=64)["step_time_s"]


def predicted(tmp_path, columns, *cells, accelerator="b200"):
    rows = (f"llama3-70b,{accelerator},8,8192,8,1,1,1,1,1,none,fp8,{one}" for one in cells)
    (tmp_path / "t.csv").write_text("\n".join([f"{HEAD},{columns}", *rows]))
    return explorer.validate(tmp_path / "t.csv").rows


def test_a_ports_experts_slow_only_a_mixture_of_experts():
    assert step_s(port_maturity=0.6) > 1.05 * step_s(port_maturity=1)
    assert step_s(expert_port_maturity=0.5) == step_s(expert_port_maturity=1)
    wide = {"ep": 8, "micro_batch": 4}
    assert step_s(EXPERTS, wide, expert_port_maturity=0.5) > 1.2 * step_s(
        EXPERTS, wide, expert_port_maturity=1
    )


def test_every_port_is_behind_and_has_a_range():
    for part in load_catalog().entries("accelerator").values():
        for figure in (part.figures["port_maturity"], part.figures["expert_port_maturity"]):
            assert (
                figure.value == 1 if part["vendor"] == "nvidia" else figure.low < figure.value < figure.high
            )


def test_a_later_release_is_faster_up_to_the_last_measured_month():
    months = ("2019-01", "2025-04", "2026-01", "26.04", "2026-10", "2031-01")
    ancient, oldest, older, own, last, future = (step_s(plan={"release": one}) for one in months)
    assert ancient == oldest > older > own > last == future
    assert own == step_s()


@pytest.mark.parametrize("typed", ["2025-13", "autumn", 25.1, 2025])
def test_a_release_is_a_month(typed):
    with pytest.raises(InputError, match="a year and a month"):
        space_of(SMALL, {"release": typed})


def test_a_tables_release_is_read_and_a_version_there_spoils_no_row(tmp_path):
    with pytest.warns(UserWarning, match="release is 'v2.1'"):
        rows = predicted(tmp_path, "release", "2025-09", "", "v2.1")
    older, blank, version = (row["predicted_step_time_s"] for row in rows)
    assert older > blank == version


def test_adapters_and_transposed_weights_take_time():
    work, plan = SMALL | {"method": "lora"}, {"precision": "fp8"}
    every = step_s(work, plan, "h100-sxm")
    assert every > step_s(work | {"lora_targets": "attention"}, plan, "h100-sxm")
    assert every > 1.03 * step_s(work, plan, "h100-sxm", transpose_bytes=0)
    assert step_s(SMALL, plan, "h100-sxm") == step_s(SMALL, plan, "h100-sxm", transpose_bytes=0)


def test_a_run_of_lora_that_names_its_software_has_that_recipes_settings(tmp_path):
    cells = ("16,megatron-2026,,", "16,,attention,fp8", "16,,,", "16,megatron-2026,all,bf16")
    named, spelt, unnamed, overridden = predicted(
        tmp_path, "lora_rank,software,lora_targets,attention_precision", *cells
    )
    assert named["predicted_step_time_s"] == spelt["predicted_step_time_s"] and named["predicted_fits"]
    assert unnamed["predicted_step_time_s"] == overridden["predicted_step_time_s"]
    assert unnamed["predicted_step_time_s"] > named["predicted_step_time_s"]


def test_maxtext_holds_its_state_in_16_bits_unless_told_otherwise():
    plan = FLAT | {"software": "maxtext-2026", "zero_stage": 3, "recompute": "full"}
    usual, wide = (row_of(LLAMA, plan | more, gpus=64) for more in ({}, {"optimizer_precision": "fp32"}))
    assert usual["optimizer_precision"] == "bf16"  # so that an export to another framework writes it
    assert wide["memory_gb"] - usual["memory_gb"] == pytest.approx(8 * 70.55 / 64, rel=0.01)


def test_megatron_hides_less_expert_traffic_in_a_pipeline_that_is_not_interleaved():
    plain, interleaved, flat = (
        row_of(EXPERTS, FLAT | {"ep": 8, "pp": pp, "vpp": vpp}, accelerator="b200", gpus=64)["time_ep_s"]
        for pp, vpp in ((2, 1), (2, 2), (1, 1))
    )
    assert plain > 1.2 * interleaved and interleaved == pytest.approx(flat)
