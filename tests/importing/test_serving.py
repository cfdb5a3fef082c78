"""The results of vLLM, SGLang and aiperf."""

import json

import pytest

import explorer
from tests.importing.samples import AIPERF, SAVED, SERVED, cells, imported, lacking, notes, prefixed

FIGURES = "input_tokens output_tokens output_tokens_per_s ttft_ms tpot_ms"
CSV = """Metric,avg,min,max,p99
Time to First Token (ms),110.00,50,400,300.00
Inter Token Latency (ms),10.00,8,13,12.00
Output Token Throughput Per User (tokens/sec/user),100.00,80,120,119
Input Sequence Length (tokens),"1,023.50",1000,1040,1039
Output Sequence Length (tokens),250.00,250,250,250

Metric,Value
Output Token Throughput (tokens/sec),"1,000.00"
"""
TABLE = """
┃                  Metric ┃      avg ┃   min ┃    p99 ┃
│     Time to First Token │   110.00 │ 50.00 │ 300.00 │
│                    (ms) │          │       │        │
│ Inter Token Latency (ms)│    10.00 │  8.00 │  12.00 │
│ Output Token Throughput │   100.00 │ 80.00 │ 119.00 │
│ Per User (tokens/sec/u) │          │       │        │
│   Input Sequence Length │ 1,023.50 │  1.00 │   2.00 │
│  Output Sequence Length │   250.00 │  1.00 │   2.00 │
│ Output Token Throughput │ 1,000.00 │   N/A │    N/A │
│            (tokens/sec) │          │       │        │
"""


@pytest.mark.parametrize(
    "text",
    [
        SERVED,
        prefixed(SERVED, "[2026-01-05 10:00:00] INFO bench "),
        SERVED + SERVED[: SERVED.index("1000.00") + 3],
        SERVED.partition("\n")[2],
        json.dumps(SAVED),
        json.dumps([SAVED], indent=2),
        json.dumps(AIPERF),
        CSV,
        CSV.replace('"1,', "1").replace('"', "").replace(",", ";").replace(".", ","),
        f"```json\n// as saved\n{json.dumps(SAVED)}\n```\n",
        TABLE,
    ],
    ids=range(11),
)
def test_every_layout_gives_the_same_figures(tmp_path, text):
    assert [cells(row, FIGURES) for row in imported(tmp_path, {"a": text}).rows] == [
        (1023.5, 250, 1000, 110, 10)
    ]


def test_the_load_sets_the_mode(tmp_path):
    loads = [
        {},
        {"max_concurrency": None},
        {"max_concurrency": None, "request_rate": 4.1, "burstiness": 0.25},
        {"request_rate": 1000},
    ]
    rows = imported(tmp_path, {"a.jsonl": "\n".join(json.dumps(SAVED | load) for load in loads)}).rows
    assert [cells(row, "mode concurrency requests_per_s burstiness") for row in rows] == [
        ("closed-loop", 10, None, None),
        ("offline", None, None, None),
        ("open-loop", None, 4.1, 2),  # vLLM's is a gamma shape, and ours a coefficient of variation
        ("closed-loop", 10, None, None),
    ]


def test_each_printed_run_has_its_own_load(tmp_path):
    asked = "Namespace(backend='vllm', model='/m/Llama-3.1-70B-Instruct-FP8', num_prompts=210)\n"
    rate = "Traffic request rate: inf\nMaximum request concurrency: {}\n"
    result = imported(tmp_path, {"a": asked + rate.format(8) + SERVED + rate.format(None) + SERVED})
    assert [cells(row, "model weight_precision mode concurrency") for row in result.rows] == [
        ("llama3-70b", "fp8", "closed-loop", 8),
        (None, None, "offline", None),
    ]
    assert "10 of the requests FAILED" in notes(result)


def test_an_unstated_load_is_not_predicted_as_a_full_server(tmp_path):
    sets = ("model=llama3-8b", "accelerator=h100", "gpus=1")
    result = imported(tmp_path, {"a": SERVED}, *sets)
    assert cells(result.rows[0], "mode concurrency mean_in_flight") == (None, None, 10.4)
    assert "mode" in lacking(result, needed=False)
    light = explorer.validate(tmp_path / "table.csv").rows[0]["predicted_output_tokens_per_s"]
    imported(tmp_path, {"a": SERVED}, *sets, "concurrency=10")
    closed = explorer.validate(tmp_path / "table.csv").rows[0]["predicted_output_tokens_per_s"]
    assert light == pytest.approx(closed, rel=0.05)


@pytest.mark.parametrize(
    "server",
    [
        "vllm serve Qwen/Qwen3-235B-A22B-FP8 -tp 2 -dp 4 --enable-expert-parallel --kv-cache-dtype fp8\n",
        "python -m sglang.launch_server --model-path Qwen/Qwen3-235B-A22B-FP8 --tp 8 --dp 4 \\\n"
        " --enable-dp-attention --ep-size 8 --kv-cache-dtype fp8_e4m3\n",
        "(APIServer pid=1) non-default args: {'model': 'Qwen/Qwen3-235B-A22B-FP8', 'tensor_parallel_size'"
        ": 2, 'data_parallel_size': 4, 'enable_expert_parallel': True, 'kv_cache_dtype': 'fp8'}\n",
        "server_args=ServerArgs(model_path='Qwen/Qwen3-235B-A22B-FP8', tp_size=8, dp_size=4, ep_size=8, "
        "enable_dp_attention=True, kv_cache_dtype='fp8_e5m2', speculative_algorithm=None)\n",
    ],
    ids=range(4),
)
def test_a_result_takes_the_plan_of_its_server(tmp_path, server):
    (row,) = imported(tmp_path, {"server": server, "result": SERVED}).rows
    names = "model gpus tp attention_dp ep weight_precision kv_precision"
    assert cells(row, names) == ("qwen3-235b-a22b", 8, 2, 4, 8, "fp8", "fp8")


def test_aiperf_names_its_model_and_load(tmp_path):
    result = imported(tmp_path, {"a.json": json.dumps(AIPERF)}, "accelerator=h100", "gpus=2")
    assert cells(result.rows[0], "model weight_precision concurrency ttft_p99_ms") == (
        "qwen3-32b",
        "fp8",
        10,
        300,
    )
    assert explorer.calibrate(tmp_path / "table.csv").summary["fitted_rows"] == 1


def test_aiperf_at_an_even_rate_is_an_open_loop(tmp_path):
    config = {"input_config": {"loadgen": {"request_rate": 4, "request_rate_mode": "constant"}}}
    sets = ("model=llama3-8b", "accelerator=h100", "gpus=1")
    result = imported(tmp_path, {"a.json": json.dumps(AIPERF | config)}, *sets)
    assert cells(result.rows[0], "mode requests_per_s burstiness") == ("open-loop", 4, 0)
    assert not result.summary["problems"]


def test_vllms_offline_benchmark(tmp_path):
    (row,) = imported(
        tmp_path, {"a": "Throughput: 10.00 requests/s, 12500.00 total tokens/s, 2500.00 output tokens/s"}
    ).rows
    assert cells(row, "mode input_tokens output_tokens output_tokens_per_s") == ("offline", 1000, 250, 2500)
