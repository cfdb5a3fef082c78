"""For every knob that is a trade-off: a job on which paying for it lowers the run's cost, and one
on which not.
"""

import pytest

from explorer.workloads.kinds import KNOBS
from tests.support import DEEPSEEK, LLAMA, SMALL, row_of


def job(workload, plan=None, assumptions=None, catalog=None, **cluster):
    return workload, plan, {"assumptions": assumptions or {}, "catalog": catalog or {}}, cluster


def but(base, **cluster):
    return *base[:3], base[3] | cluster


def fed(tokens="256B", **data):
    data = {"sample_bytes": 400_000, "decoded_bytes": 150_528, "dataset_tb": 20, "decode_ms": 0.1} | data
    return {"model": "mpt-350m", "tokens": tokens, "seq_len": 256, "global_batch": 16_384, "data": data}


FSDP = {"zero_stage": 3, "tp": 1, "pp": 1, "cp": 1, "micro_batch": 1}
WIDE = {"ep": 64, "pp": 16, "tp": 1, "cp": 1, "vpp": 1, "micro_batch": 1}
LLAMA_405B = LLAMA | {"model": "llama3.1-405b", "global_batch": 8192}

# A small model with a huge batch hardly talks, reads or fails.
EASY = job(SMALL | {"global_batch": 65_536}, {"tp": 1, "pp": 1, "cp": 1}, gpus=512)
SHARDED = job(LLAMA | {"seq_len": 2048}, FSDP, gpus=512)
EXPERTS = job(DEEPSEEK, WIDE, gpus=2048)
ALL_REDUCE = job(SMALL | {"model": "mpt-3b", "seq_len": 512}, FSDP | {"zero_stage": 0}, gpus=512, rails=2)
TENSOR = job(LLAMA, {"tp": 8})
SPILLING = job(LLAMA_405B | {"global_batch": 64, "seq_len": 2048}, gpus=16, host_memory_gb=512)
IMAGES = job(fed(), gpus=64, host_memory_gb=128, shared_storage_gb_s=10)
VIDEO = job(
    fed(sample_bytes=8e6, dataset_tb=2000, tokens="64B"),
    gpus=64,
    shared_storage_gb_s=2000,
    storage_nic_gbps=1600,
)
HUGE = job(LLAMA_405B, {"tp": 8, "pp": 16, "cp": 1}, gpus=32_768)
DEAR_POWER = job(*EASY[:2], {"electricity_usd_per_kwh": 0.4})
FREE_POWER = job(
    *EASY[:2], {"electricity_usd_per_kwh": 0}, {"facility": {"colocation": {"rent_usd_per_kw_month": 20}}}
)
# Selective repeat is free on the catalogue's NICs.
DEAR_NICS = job(*EASY[:2], catalog={"scale_out": {"infiniband": {"selective_price_share": 0.05}}}, **EASY[3])
# Every NIC is taken to be as fast, so only its power can repay its price.
HOT_NICS = job(*EASY[:2], catalog={"nic": {"thor2": {"power_w": 100}}}, scale_out="roce")
FLAPPING = job(*HUGE[:2], catalog={"link": {"lpo": {"flaps_per_year": 5}}}, **HUGE[3])

# The knob, its cheaper and its dearer value, a job where the dearer one wins, and one where it loses.
CASES = [
    (
        "accelerator",
        "h100-sxm",
        "b200",
        job(LLAMA),
        job(fed(decode_ms=100)),
    ),
    ("scale_up", "pcie", "nvlink", TENSOR, EASY),
    ("scale_up_domain", 8, 64, but(EXPERTS, cooling="cold-plate"), but(EASY, cooling="cold-plate")),
    ("scale_out", "tcp", "infiniband", SHARDED, job(EASY[0], EASY[1] | {"micro_batch": 1}, gpus=16)),
    ("switch", "qm9700", "quantum-x800", but(EXPERTS, gpus=4096, oversubscription=4), but(EASY, gpus=64)),
    ("nic_gbps", 100, 400, SHARDED, EASY),
    (
        "planes",
        1,
        2,
        but(EXPERTS, scale_out="roce", topology="fat-tree", oversubscription=7),
        but(EASY, gpus=64),
    ),
    ("nic", "thor2", "pollara400", HOT_NICS, but(EASY, scale_out="roce")),
    ("rails", 1, 8, SHARDED, EASY),
    ("topology", "fat-tree", "rail-optimized", but(EXPERTS, oversubscription=4), EASY),
    ("oversubscription", 7, 1, but(EXPERTS, topology="fat-tree"), EASY),
    (
        "pod_gpus",
        "none",
        1024,
        but(EXPERTS, topology="fat-tree", oversubscription=7),
        but(EASY, gpus=2048, oversubscription=7),
    ),
    ("routing", "ecmp", "adaptive", but(EXPERTS, topology="fat-tree"), but(EASY, scale_out="roce")),
    ("retransmission", "go-back-n", "selective", job(*SHARDED[:2], {"packet_loss": 1e-3}), DEAR_NICS),
    ("in_network_reduction", False, True, ALL_REDUCE, EASY),
    ("optics", "lpo", "pluggable", FLAPPING, EASY),
    ("hbm_gb", "native", 192, SPILLING, EASY),
    ("host_memory_gb", 512, 4096, SPILLING, EASY),
    ("cpu_cores", 32, 192, job(fed(decode_ms=20), gpus=64), EASY),
    ("memory_pool", "none", "cxl", SPILLING, EASY),
    ("memory_pool_gb", 32, 384, but(SPILLING, memory_pool="cxl"), but(EASY, memory_pool="cxl")),
    ("local_storage", "sata", "nvme-gen5", but(IMAGES, drives=2), EASY),
    ("drives", 1, 4, but(IMAGES, drive_tb=0.96), EASY),
    ("drive_tb", 0.96, 3.84, but(IMAGES, drives=1), EASY),
    ("shared_storage_gb_s", 5, 80, but(IMAGES, local_storage="none"), EASY),
    ("shared_storage_tb", 2, 40, but(IMAGES, object_storage_gb_s=1), but(EASY, object_storage_gb_s=1)),
    ("object_storage_gb_s", 1, 20, but(IMAGES, shared_storage_tb=2), EASY),
    ("storage_nic_gbps", 10, 400, but(IMAGES, local_storage="none", shared_storage_gb_s=80), EASY),
    ("gpudirect_storage", False, True, VIDEO, EASY),
    ("cooling", "air", "cold-plate", DEAR_POWER, FREE_POWER),
    ("power_cap_w", 500, 700, EASY, job(*EASY[:2], {"electricity_usd_per_kwh": 1})),
    ("power_feed", "ac", "hvdc", DEAR_POWER, FREE_POWER),
    ("facility", "colocation", "build", EASY, FREE_POWER),
    ("spare_fraction", 0, 0.015, HUGE, EASY),
]


@pytest.mark.parametrize(
    ("knob", "cheaper", "dearer", "wins", "loses"), CASES, ids=[case[0] for case in CASES]
)
def test_paying_wins_on_one_job_and_loses_on_another(knob, cheaper, dearer, wins, loses):
    def both(workload, plan, sections, cluster):
        return [
            row_of(workload, plan, sections, draws=1, **cluster | {knob: value})
            for value in (cheaper, dearer)
        ]

    frugal, paying = both(*wins)
    assert paying["run_cost_usd"] < frugal["run_cost_usd"]
    frugal, paying = both(*loses)
    assert paying["run_cost_usd"] > frugal["run_cost_usd"]
    assert paying["capex_usd"] > frugal["capex_usd"]


def test_every_cluster_knob_is_covered():
    # The size, a security rule and the hall's wiring are given facts rather than purchases that may pay back.
    given = {"gpus", "link_encryption", "rack_kw"}
    assert {name for name, knob in KNOBS.items() if knob.section == "cluster"} == given | {
        case[0] for case in CASES
    }
