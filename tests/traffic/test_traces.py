"""Traces as people have them, and what the model keeps of them."""

import gzip
import json

import numpy as np
import polars as pl
import pytest

import explorer
from explorer.errors import InputError
from explorer.model.traffic.demand import Requests
from explorer.model.traffic.summary import demand_of
from explorer.readers.requests import read_requests
from explorer.workloads.serving.traffic.figures import Pattern, demand_from, drawn_requests
from explorer.workloads.serving.traffic.replay import found_in_lru
from tests.support import shared_table
from tests.traffic.support import TRACED, document, shared_trace, write_trace

ROWS = [(0, 1200, 30), (2, 80, 500), (5, 4000, 7)]
PLAIN = "time,input_tokens,output_tokens\n" + "".join(f"{t},{i},{o}\n" for t, i, o in ROWS)


def lines(heading, layout):
    return heading + "".join(layout.format(t=t, ms=1000 * t, i=i, o=o) + "\n" for t, i, o in ROWS)


LAYOUTS = {
    "azure": lines("TIMESTAMP,ContextTokens,GeneratedTokens\n", "2023-11-16 18:17:0{t}.9799600,{i},{o}"),
    "azure 2024": lines(
        "TIMESTAMP,ContextTokens,GeneratedTokens\n", "2024-05-10 00:00:0{t}.25+00:00,{i},{o}"
    ),
    "burstgpt": lines(
        "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n",
        "{t},ChatGPT,{i},{o},9,API log",
    ),
    "mooncake": lines("", '{{"timestamp": {ms}, "input_length": {i}, "output_length": {o}}}'),
    "vidur": lines("arrived_at,num_prefill_tokens,num_decode_tokens\n", "{t}.5,{i},{o}"),
    "gateway": lines(
        "", '{{"created": 170000000{t}, "usage": {{"prompt_tokens": {i}, "completion_tokens": {o}}}}}'
    ),
    "epoch ms": lines("ts\tISL\tOSL\n", "170000000{t}000\t{i}\t{o}"),
    "unit in heading": lines("Arrival time (ms),Prompt length,Output length\n", "{ms},{i},{o}"),
    "iso": lines("time,input,output\n", "2026-01-05T10:00:0{t}Z,{i},{o}"),
    "german": lines("sep=;\nTime;Input tokens;Output tokens\n", "{t},5;{i};{o}").replace("1200", "1.200"),
    "array": json.dumps([{"time": t, "isl": i, "osl": o} for t, i, o in reversed(ROWS)]),
    "windows": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "titled": "Requests of 5 January\n\n" + PLAIN,
    "gzip": gzip.compress(PLAIN.encode()),
}


@pytest.mark.parametrize("layout", [*LAYOUTS, "parquet"])
def test_every_layout_gives_the_same_requests(tmp_path, layout):
    path, text = tmp_path / "trace", LAYOUTS.get(layout)
    if text is None:
        pl.read_csv(PLAIN.encode()).write_parquet(path)
    else:
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    assert np.column_stack(read_requests(path)[:3]) == pytest.approx(np.array(ROWS), abs=1e-5)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("input_tokens,output_tokens\n1,2\n3,4\n", "no column timestamp"),
        ("timestamp,input_tokens,total_tokens\n1,2,3\n3,4,5\n", "no column output_tokens"),
        ("timestamp,output_tokens\n1,2\n3,4\n", "no column input_tokens"),
        ("timestamp,input_tokens,output_tokens\nsoon,2,3\nlater,4,5\n", "no usable timestamp.*'soon'"),
        ("timestamp,input_tokens,output_tokens\n7,2,3\n7,4,5\n", "no usable timestamp.*same time"),
        ("timestamp,prompt,output_tokens\n1,hello,3\n2,there,5\n", "no usable input_tokens.*'prompt'"),
        ("timestamp,input_tokens,output_tokens\n1,2,-3\n2,4,0\n", "no usable output_tokens"),
        ("timestamp,input_tokens,output_tokens\n", "0 of the two"),
        ("", "is empty"),
        ('{"timestamp": 1,\n', "is no table"),
    ],
)
def test_a_trace_without_times_or_lengths_is_refused_by_the_missing_column(tmp_path, text, words):
    (path := tmp_path / "trace.csv").write_text(text)
    with pytest.raises(InputError, match=words):
        explorer.load_space(document({"trace": str(path)}, TRACED))


def test_failed_requests_are_counted_and_left_out(tmp_path):
    (path := tmp_path / "trace.csv").write_text(PLAIN + "6,100,0\n")
    with pytest.warns(UserWarning, match="1 of 4 rows are left out"):
        assert len(read_requests(path).arrival_s) == 3


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("azure-2023-code", "AzureLLMInferenceTrace_code.csv"),
        ("azure-2023-conv", "AzureLLMInferenceTrace_conv.csv"),
        ("mooncake-conversation", "mooncake_conversation_first18min.jsonl"),
    ],
)
def test_the_published_traces_have_their_published_figures(name, file):
    demand = demand_of(read_requests(shared_trace(file)))
    stats = [one for one in shared_table("more/trace-stats.csv") if one["trace"] == name]
    known = {one["quantity"]: float(one["value"]) for one in stats if one["note"].startswith("the file in")}
    ours = {"rate": demand.requests_per_s, "gap_cv": demand.burstiness, "input_mean": demand.input_tokens}
    ours |= {"output_mean": demand.output_tokens, "input_p99": demand.prompts.exceeded_by(0.01)}
    if demand.hits:
        ours |= {
            "prefix_hit_unbounded_cache": demand.prefix_fraction,
            "distinct_blocks": demand.working_set_tokens / 512,
        }
    assert ours == pytest.approx({quantity: known[quantity] for quantity in ours}, rel=0.04)


def test_a_long_trace_gives_its_busiest_hour_and_the_lengths_in_it():
    rates = [1, 1, 4, 2]
    arrival_s = np.concatenate(
        [3600 * hour + np.arange(3600 * rate) / rate for hour, rate in enumerate(rates)]
    )
    prompts = np.where(arrival_s // 3600 == 2, 900.0, 300.0)
    demand = demand_of(Requests(arrival_s, prompts, np.full(len(prompts), 50.0)))
    assert (demand.requests_per_s, demand.peak_to_mean) == pytest.approx((2, 2), rel=0.01)
    assert (demand.prompts.mean, demand.input_tokens) == pytest.approx((900, 600), rel=0.01)


def test_drawn_requests_have_the_figures_that_they_were_drawn_from():
    pattern = Pattern(10, burstiness=2, input_cv=1.5, output_cv=0.5)
    stated, drawn = demand_from(pattern, 1000, 200), demand_of(drawn_requests(pattern, 1000, 200, 30_000, 0))
    for one in (stated, drawn):
        found = (one.burstiness, one.prompts.mean, one.prompts.cv2**0.5, one.outputs.cv2**0.5)
        assert found == pytest.approx((2, 1000, 1.5, 0.5), rel=0.03)
    backlogs = [one.prompt_arrivals.backlog("p99", 0.5) for one in (stated, drawn)]
    assert backlogs[0] == pytest.approx(backlogs[1], rel=0.2)


def test_the_hit_rate_by_cache_size_is_that_of_an_lru_cache():
    rng, count = np.random.default_rng(0), 4000
    users = rng.zipf(1.2, count) % 500
    blocks = (users[:, None] * 4 + np.arange(4)).ravel()
    requests = Requests(
        np.arange(count) / 2, np.full(count, 2049.0), np.ones(count), blocks, 4 * np.arange(1, count + 1), 512
    )
    demand = demand_of(requests)
    for share in (0.02, 0.2, 0.6, 1.0):
        hits = found_in_lru(requests, round(share * demand.working_set_tokens / 512)).mean() / 2049
        assert demand.prefix_fraction * demand.hit_rate(share) == pytest.approx(hits, abs=0.03)
    assert demand.hit_rate(0.2) > 0.5  # popular prefixes stay


def test_given_figures_rescale_a_trace(tmp_path):
    traffic = {"trace": str(write_trace(tmp_path / "trace.csv")), "requests_per_s": 40}
    with pytest.warns(UserWarning, match="stretched"):
        work = explorer.load_space(document(traffic, TRACED | {"input_tokens": 3000})).workload
    assert (work.demand.requests_per_s, work.input_tokens) == (40, 3000)
    assert work.output_tokens == pytest.approx(500, rel=0.05)
