"""The designs whose results are pinned in golden.csv. Each mechanism of the model has at least one."""

from tests.support import DEEPSEEK, LLAMA, ROOT, SMALL, space_of

QWEN = {"model": "qwen3-235b-a22b", "tokens": "10T", "seq_len": 4096, "global_batch": 8192}
IMAGES = SMALL | {"data": {"sample_bytes": "4MB", "decode_ms": 900, "dataset_tb": 9, "layout": "small-files"}}
CHAT = {"kind": "serving", "model": "llama3-70b", "input_tokens": 2048, "output_tokens": 512}
V3 = CHAT | {"model": "deepseek-v3"}
AGENTS = CHAT | {"input_tokens": 65_536, "prefix_fraction": 0.9, "prefix_working_set_tokens": "200M"}
FP8 = {"precision": "fp8"}
TOGETHER = FP8 | {"disaggregated": False}
FIXED = FP8 | {"tp": 4, "pp": 1, "concurrency": 64, "disaggregated": False}


def most(**limits):
    return {"limits": {name: {"max": value} for name, value in limits.items()}}


def assuming(**figures):
    return {"assumptions": figures}


QUOTE = {"option": [{"name": "north", "price_usd": "9M"}]}
OFFER = {"option": [{"quote": str(ROOT / "tests" / "cases" / "quotes" / "north.csv")}]}
LOSSY = assuming(packet_loss=1e-4)

# A name, then the workload, the plan, further sections and the cluster.
# fmt: off
_DESIGNS = {
    "dense-h100": (LLAMA, {}, {}, {}),
    "dense-a100": (LLAMA, {}, {}, {"accelerator": "a100-sxm-80gb", "gpus": 512}),
    "dense-b200-fp8": (LLAMA, FP8, {}, {"accelerator": "b200", "gpus": 1024}),
    "dense-gb200-fp4": (LLAMA, {"precision": "fp4"}, {}, {"accelerator": "gb200", "gpus": 576}),
    "dense-mi355x": (LLAMA, FP8 | {"zero_stage": 3}, {}, {"accelerator": "mi355x"}),
    "dense-ascend": (LLAMA, {}, {}, {"accelerator": "ascend-910c", "gpus": 384}),
    "dense-16k-gpus": (LLAMA | {"model": "llama3.1-405b", "global_batch": 2048}, {}, {},
                       {"gpus": 16_384, "pod_gpus": 3072, "oversubscription": 7, "scale_out": "roce"}),
    "dense-one-server": (SMALL, {}, {}, {"gpus": 8, "scale_out": "none"}),
    "dense-batch-range": (LLAMA | {"global_batch": {"min": 900, "max": 1200}}, {}, {}, {"gpus": 328}),
    "dense-long-context": (SMALL | {"seq_len": 131_072, "global_batch": 32}, {}, {}, {}),
    "dense-fixed-plan": (LLAMA, {"tp": 8, "pp": 4, "vpp": 5, "recompute": "full", "checkpoint": "shared",
                                 "software": "megatron-2022"}, {}, {}),
    "lora": (LLAMA | {"method": "lora"}, {"software": "pytorch-2025"}, {}, {"gpus": 8}),
    "lean-network": (LLAMA, {}, {}, {"gpus": 1024, "rails": 1, "topology": "fat-tree", "routing": "ecmp",
                                     "oversubscription": 4}),
    "go-back-n": (LLAMA, {}, LOSSY, {"scale_out": "roce", "retransmission": "go-back-n"}),
    "tcp": (LLAMA, {}, {}, {"scale_out": "tcp", "nic_gbps": 100}),
    "offload-host": (LLAMA, {}, {}, {"gpus": 8}),
    "offload-cxl": (LLAMA, {}, {}, {"gpus": 8, "host_memory_gb": 512, "memory_pool": "cxl"}),
    "data-bound": (IMAGES, {}, {}, {"gpus": 64, "cpu_cores": 16, "local_storage": "sata"}),
    "failures-spares": (LLAMA, {}, assuming(failure_rate_scale=20), {"gpus": 2048, "spare_fraction": 0.02}),
    "own-hall": (LLAMA, {}, assuming(utilization=0.4),
                 {"facility": "build", "cooling": "cold-plate", "power_feed": "hvdc", "optics": "cpo"}),
    "ualink-domain": (LLAMA, {}, {}, {"scale_up": "ualink", "scale_up_domain": 64, "link_encryption": True,
                                      "hbm_gb": 160}),
    "quoted": (LLAMA, {}, QUOTE, {}),
    "quoted-with-gaps": (SMALL, {}, OFFER, {}),
    "grown": (LLAMA, {}, {"existing": {"gpus": 128}}, {}),
    "over-budget": (LLAMA, {}, most(capex_usd_p90="5M", days_to_train=30), {}),
    "moe-mixtral": (SMALL | {"model": "mixtral-8x7b"}, {}, {}, {"gpus": 64}),
    "moe-qwen-h100": (QWEN, FP8, {}, {"gpus": 1024}),
    "moe-qwen-rail-only": (QWEN, FP8, {}, {"accelerator": "b200", "gpus": 512, "rails": 2,
                                           "topology": "rail-only"}),
    "moe-dualpipe": (DEEPSEEK, FP8 | {"schedule": "dualpipe"}, {}, {"accelerator": "h800-sxm", "gpus": 2048}),
    "moe-gb200": (DEEPSEEK, FP8, {}, {"accelerator": "gb200", "gpus": 1152}),
    "moe-384-experts": (DEEPSEEK | {"model": "kimi-k2", "global_batch": {"min": 6144, "max": 9216}}, FP8, {},
                        {"accelerator": "gb300", "gpus": 1152}),
    "cannot-be-cooled": (LLAMA, {}, {}, {"accelerator": "gb200", "cooling": "air"}),
    "does-not-fit": (DEEPSEEK, {"offload": "none"}, {}, {"gpus": 16}),
    "serve-h100": (CHAT, FP8, most(ttft_ms=2000, tpot_ms=50), {"gpus": 16}),
    "serve-fixed": (CHAT, FIXED, {}, {"gpus": 16}),
    "serve-fixed-bf16": (CHAT, FIXED | {"precision": "bf16", "software": "vllm-2025"}, {},
                         {"accelerator": "h200-sxm", "gpus": 8}),
    "serve-fixed-int8": (CHAT, FIXED | {"precision": "int8"}, {},
                         {"accelerator": "a100-sxm-80gb", "gpus": 8}),
    "serve-fixed-pipeline": (CHAT, FIXED | {"pp": 2}, {}, {"accelerator": "l40s", "gpus": 16}),
    "serve-lone-request": (CHAT | {"model": "llama3-8b"}, FIXED | {"tp": 1, "concurrency": 1}, {},
                           {"gpus": 8}),
    "serve-batch-work": (CHAT | {"headroom": 0.25}, FP8, {}, {"accelerator": "mi355x", "gpus": 8}),
    "serve-brisk": (CHAT, {"precision": "fp4"}, most(tpot_ms=10), {"accelerator": "b200", "gpus": 8}),
    "serve-robust": (CHAT, TOGETHER, most(tpot_ms_p90=30), {"accelerator": "b200", "gpus": 16}),
    "serve-split": (CHAT | {"input_tokens": 16_384}, FP8 | {"disaggregated": True}, most(tpot_ms=25),
                    {"accelerator": "h200-sxm", "gpus": 64}),
    "serve-moe-server": (V3, FP8, most(tpot_ms=40), {"accelerator": "b200", "gpus": 8, "scale_out": "none"}),
    "serve-moe-rack": (V3, {"precision": "fp4"}, most(tpot_ms=20), {"accelerator": "gb200", "gpus": 72}),
    "serve-moe-wide": (V3, TOGETHER | {"tp": 1, "attention_dp": 32, "pp": 1, "concurrency": 1024}, {},
                       {"accelerator": "h200-sxm", "gpus": 32}),
    "serve-moe-mtp": (V3, TOGETHER | {"speculative": "mtp", "tp": 8, "attention_dp": 1, "pp": 1,
                                      "concurrency": 16}, {}, {"accelerator": "mi355x", "gpus": 8}),
    "serve-sliding": (CHAT | {"model": "gpt-oss-120b", "input_tokens": 32_768}, {"precision": "fp4"},
                      most(tpot_ms=20), {"gpus": 8}),
    "serve-prefix-drives": (AGENTS, FIXED | {"concurrency": 8}, {},
                            {"gpus": 16, "local_storage": "nvme-gen5", "drives": 4, "drive_tb": 30}),
    "serve-prefix-pool": (AGENTS, FP8, most(tpot_ms=50), {"gpus": 16, "memory_pool": "rdma"}),
    "serve-too-slow": (CHAT, FP8, most(tpot_ms=1), {"gpus": 8}),
    "serve-does-not-fit": (V3, FP8, {}, {"gpus": 8}),
}
# fmt: on

NAMES = list(_DESIGNS)


def golden_space(name):
    workload, plan, sections, cluster = _DESIGNS[name]
    return space_of(workload, plan, sections, **cluster)
