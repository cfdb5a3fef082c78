"""The results of vLLM's and SGLang's serving benchmarks, as printed or as saved in JSON."""

import re
from dataclasses import replace
from typing import Any

from explorer.importing.documents import nested
from explorer.importing.engines import engine_reading, printed_server
from explorer.importing.load import add_result, load_of
from explorer.importing.options import Options, flags_of, pairs_of
from explorer.importing.reading import SERVING, Reading, number, positive, stated, whole
from explorer.importing.text import last, line_of

_TITLE = re.compile(r"=+ ?(?:Serving|Offline Throughput) Benchmark Result ?=+")
_OFFLINE = re.compile(r"Throughput: ([\d.]+) requests/s, ([\d.]+) total tokens/s, ([\d.]+) output tokens/s")
_WHOLE, _REAL = r"\d+(?=[ \t]*\n)", r"\d+\.\d\d+"  # so that a number that is cut off is not read
_LOAD = ("request_rate", "max_concurrency", "burstiness")
# The printed labels, by the keys of the JSON.
_LABELS = {
    "completed": ("Successful requests", _WHOLE),
    "failed": ("Failed requests", _WHOLE),
    "backend": ("Backend", r"[\w-]+"),
    "request_rate": (r"Traffic request rate|Request rate configured \(RPS\)", r"inf|[\d.]+"),
    "max_concurrency": ("Max(?:imum)? reqe?uest concurrency", _WHOLE),  # SGLang long misspelt it
    "ramp_up_strategy": ("Traffic ramp-up strategy", r"\w+"),
    "burstiness": ("Burstiness factor", r"inf|[\d.]+"),
    "duration": (r"Benchmark duration \(s\)", _REAL),
    "total_input_tokens": ("Total input tokens", _WHOLE),
    "total_output_tokens": ("Total generated tokens", _WHOLE),
    "total_output_tokens_retokenized": (r"Total generated tokens \(retokenized\)", _WHOLE),
    "output_throughput": (r"Output token throughput \(tok/s\)", _REAL),
    "concurrency": ("Concurrency", _REAL),
    "accept_length": ("Accept(?:ance)? length", _REAL),
    "spec_decode_num_drafts": ("Drafts", _WHOLE),
    "spec_decode_draft_tokens": ("Draft tokens", _WHOLE),
    "mean_e2el_ms": (r"Mean (?:E2EL|E2E Latency) \(ms\)", _REAL),
    **{
        f"{statistic.lower()}_{name.lower()}_ms": (rf"{statistic} {name} \(ms\)", _REAL)
        for statistic in ("Mean", "Median", "P99")
        for name in ("TTFT", "TPOT")
    },
}


def _printed(text: str) -> dict[str, Any]:
    found = {
        key: last(rf"(?<![A-Za-z])(?:{label}):\s*({value})", text) for key, (label, value) in _LABELS.items()
    }
    return stated(found)


def _point(result: dict[str, Any]) -> dict[str, Any]:
    def figure(*keys: str) -> float | None:
        return next(filter(None, (positive(result.get(key)) for key in keys)), None)

    def ratio(top: str, bottom: str) -> float | None:
        return (figure(top) or 0) / count if (count := figure(bottom)) else None

    point = {
        "requests": whole(result.get("completed")),
        "input_tokens": ratio("total_input_tokens", "completed"),
        "output_tokens": ratio("total_output_tokens", "completed"),
        "output_tokens_per_s": figure("output_throughput"),
        "mean_in_flight": figure("concurrency"),
        "e2e_s": (figure("mean_e2el_ms", "mean_e2e_latency_ms") or 0) / 1e3,
        "spec_accept_len": figure("accept_length", "spec_decode_acceptance_length"),
        "spec_tokens": round(ratio("spec_decode_draft_tokens", "spec_decode_num_drafts") or 0),
    }
    for name in ("ttft", "tpot"):
        point[f"{name}_ms"] = figure(f"mean_{name}_ms")
        point[f"{name}_p50_ms"] = figure(f"median_{name}_ms", f"p50_{name}_ms")
        point[f"{name}_p99_ms"] = figure(f"p99_{name}_ms")
    return point


def _adds_up(result: dict[str, Any]) -> bool:
    tokens, time_s, rate = (
        positive(result.get(key)) for key in ("total_output_tokens", "duration", "output_throughput")
    )
    return not (tokens and time_s and rate) or abs(tokens / rate - time_s) <= 0.01 + 0.02 * time_s


def _reading(result: dict[str, Any], line: int, server: Reading | None) -> Reading:
    program = "SGLang" if result.keys() & {"total_output_tokens_retokenized", "_offline"} else "vLLM"
    reading = Reading(SERVING, program, line, usual={"engine": program.lower()})
    if server:
        reading = replace(reading, cells=dict(server.cells), usual=reading.usual | server.usual)
    # The benchmarks can drive other engines, but most drive their own.
    others = "sglang|trt|tensorrt|tgi|lmdeploy" + "|vllm" * (program != "vLLM")
    if re.match(others, backend := str(result.get("backend"))):
        reading.cells.setdefault("engine", backend.partition("-")[0].replace("trt", "tensorrt-llm"))
    names = [result.get(key) for key in ("model_id", "model", "tokenizer_id")]
    if name := next((name for name in names if isinstance(name, str) and name not in ("", "None")), None):
        reading.cells.setdefault("_model", name)
    if not _adds_up(result):
        reading.notes.append("a result whose tokens, duration and throughput disagree is left out")
        return reading
    asked, done = number(result.get("num_prompts")), number(result.get("completed"))
    failed = whole(result.get("failed")) or (whole(asked - done) if asked and done else None)
    load = load_of(*map(result.get, _LOAD))
    if result.get("ramp_up_strategy"):
        reading.notes.append("the rate was ramped up, so the figures are means over several loads")
        load = load_of(None, None)
    elif "_offline" in result:
        load = load_of("inf", None)
    return add_result(reading, load, _point(result), failed)


def saved_result(result: dict[str, Any], line: int) -> Reading | None:
    if not ("output_throughput" in result and "completed" in result):
        return None
    info = result.get("server_info")
    options = Options(info) if isinstance(info, dict) and nested(info, "tp_size") else None
    return _reading(result, line, engine_reading("sglang", options, line) if options else None)


def _asked(text: str) -> dict[str, Any]:
    """What the tool said of its arguments before it began."""
    command = last(r"(?:bench serve|bench(?:mark)?_serving(?:\.py)?)( (?:.*\\\n)*.*)", text)
    printed = last(r"Namespace\((.*num_prompts.*)\)", text)
    options = pairs_of(printed) if printed else flags_of((command or "").split())
    keys = ("backend", "model", "num_prompts", *_LOAD, "ramp_up_strategy")
    return stated({key: options.word(key) for key in keys}) | {
        key: value for key, value in _printed(text).items() if key in keys
    }


def read_serving_text(text: str, file_name: str) -> list[Reading]:
    text += "\n" * text.rstrip(" ").endswith("=")
    readings, done, server = [], 0, None
    starts = [match.start() for match in _TITLE.finditer(text)]
    starts = starts or [match.start() for match in re.finditer(r"Successful requests: +\d", text)]
    for start, limit in zip(starts, [*starts[1:], len(text)], strict=False):
        # It ends at its rule or, if it was cut, where the next run begins.
        ending = re.compile(r"={40,}|Namespace\(|Starting (?:initial|main|warmup)").search(
            text, start + 40, limit
        )
        before, line = text[done:start], line_of(text, start)
        done = ending.start() if ending else limit
        server = printed_server(before, line) or server
        result = _asked(before) | _printed(text[start:done])
        result |= {"_offline": True} if "Offline Throughput" in text[start:done] else {}  # SGLang's
        readings.append(_reading(result, line, server))
    for match in _OFFLINE.finditer(text):
        readings.append(_offline(match, text[done : match.start()], line_of(text, match.start())))
        done = match.end()
    if not readings and (server := printed_server(text, 0)):
        return [server]
    return readings


def _offline(match: re.Match[str], before: str, line: int) -> Reading:
    """Of `vllm bench throughput`, which queues everything at once."""
    server = printed_server(before, line)
    reading = (
        replace(server, program="vLLM") if server else Reading(SERVING, "vLLM", line, {"engine": "vllm"})
    )
    requests, total, output = (positive(figure) or 0 for figure in match.groups())
    point = {"output_tokens_per_s": output}
    if requests:
        point |= {"input_tokens": max(total - output, 0) / requests, "output_tokens": output / requests}
    if 0 < requests < 1:
        reading.notes.append(f"the lengths follow from a rounded rate, and may be {0.005 / requests:.0%} off")
    return add_result(reading, load_of("inf", None), point)
