"""The results of vLLM, SGLang and aiperf."""

import json
import re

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


def test_sglangs_misspelt_limit_is_read(tmp_path):
    load = "Backend: sglang\nTraffic request rate: inf\nMax reqeuest concurrency: 32   \nSuccessful"
    (row,) = imported(tmp_path, {"a": SERVED.replace("Successful", load)}).rows
    assert cells(row, "mode concurrency") == ("closed-loop", 32)


def test_sglangs_tools_name_the_engine_that_they_drove(tmp_path):
    other = json.dumps(SAVED | {"backend": "vllm", "total_output_tokens_retokenized": 50000})
    offline = SERVED.replace("Serving", "Offline Throughput").partition("---")[0]
    rows = imported(tmp_path, {"a": other, "b": offline}).rows
    assert [cells(row, "engine mode") for row in rows] == [("vllm", "closed-loop"), ("sglang", "offline")]


def test_a_rate_that_was_not_kept_is_no_open_loop(tmp_path):
    result = imported(tmp_path, {"a": json.dumps(SAVED | {"max_concurrency": None, "request_rate": 100})})
    assert cells(result.rows[0], "mode requests_per_s") == ("offline", None)
    assert "100 requests a second were asked for and 4 served" in notes(result)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(SAVED | {"ramp_up_strategy": "linear"}),
        "Traffic ramp-up strategy: linear.\nMaximum request concurrency: 64\n" + SERVED,
    ],
    ids=["saved", "printed"],
)
def test_a_ramp_is_no_one_load(tmp_path, text):
    result = imported(tmp_path, {"a": text})
    assert cells(result.rows[0], "mode concurrency") == (None, None) and "ramped up" in notes(result)


def test_the_gaps_between_requests_keep_their_spread(tmp_path):
    gamma = {"loadgen": {"request_rate": 4, "arrival_pattern": "gamma", "arrival_smoothness": 0.25}}
    files = {
        "a": json.dumps(SAVED | {"request_rate": 4, "burstiness": float("inf")}),
        "b": json.dumps(AIPERF | {"input_config": gamma}),
    }
    assert [row["burstiness"] for row in imported(tmp_path, files).rows] == [0, 2]


def test_the_range_of_a_sweep_is_not_the_runs_concurrency(tmp_path):
    config = {"analyze": {"concurrency": {"start": 1, "stop": 64}}, "stimulus": {"concurrency": 10}}
    assert (
        imported(tmp_path, {"a": json.dumps(AIPERF | {"input_config": config})}).rows[0]["concurrency"] == 10
    )


@pytest.mark.parametrize(
    "text",
    [
        re.sub(r"\d[\d.]*\d", lambda found: "".join(chr(ord(one) + 0xFEE0) for one in found[0]), CSV),
        CSV.replace('"1,023.50"', "1023.50")
        .replace('"1,000.00"', "1'000")
        .translate({44: ";", 46: ",", 39: "."}),
        TABLE.partition("│ Output Token Throughput │ 1,")[0] + "Output token throughput (per sec): 1000.00\n",
    ],
    ids=["full-width", "points between thousands", "early GenAI-Perf"],
)
def test_other_ways_to_write_aiperfs_figures(tmp_path, text):
    assert cells(imported(tmp_path, {"a": text}).rows[0], FIGURES) == (1023.5, 250, 1000, 110, 10)


def test_a_figure_that_a_narrow_terminal_cut_is_named(tmp_path):
    result = imported(tmp_path, {"a": TABLE.replace("110.00", "1,11…")})
    assert "ttft_ms" not in result.rows[0] and "'1,11…' is not a number" in notes(result)


def test_a_server_with_a_config_file_has_no_defaults(tmp_path):
    result = imported(tmp_path, {"s.sh": "vllm serve Qwen/Qwen3-32B --config big.yaml\n", "r": SERVED})
    assert "gpus" in lacking(result) and "big.yaml are not read" in notes(result)


def test_a_quantized_checkpoint_does_not_take_the_activations_format(tmp_path):
    server = "vllm serve Qwen/Qwen3-32B --dtype bfloat16 --quantization compressed-tensors\n"
    assert "weight_precision" in lacking(imported(tmp_path, {"s.sh": server, "r": SERVED}), needed=False)
