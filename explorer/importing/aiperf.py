"""The results of aiperf and of GenAI-Perf before it: their JSON, their CSV and the table that they print."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from explorer.importing.documents import nested
from explorer.importing.load import add_result, load_of
from explorer.importing.options import Options, flags_of
from explorer.importing.reading import SERVING, Reading, number, positive, stated, whole
from explorer.importing.text import last, sections
from explorer.readers.tables import readings

_MS = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3, "sec": 1e3}
_HEADING = re.compile(r"(?mi)^.{0,60}?(?:Metric|Statistic)\W+(?:avg|min|max|p\d+)\W")
_BARS = "[\u2502\u2503|]"
_SETTINGS = (
    "model_names", "model", "concurrency", "request_rate", "request_rate_mode", "arrival_pattern",
    "arrival_smoothness",
)  # fmt: skip
_KNOWN_BY = {"request_latency", "time_to_first_token", "output_token_throughput"}
Metrics = dict[str, Any]


def _found(config: Any, key: str) -> Iterator[Any]:
    """Releases nest their settings differently. Those of the warm-up are not the run's."""
    if isinstance(config, dict) and "warmup" not in (config.get("name"), config.get("kind")):
        # A table in its place is the range of a sweep.
        yield from [] if isinstance(config.get(key), dict | None) else [config[key]]
        inner = [value for name, value in config.items() if "warmup" not in name]
    else:
        inner = config if isinstance(config, list) else []
    for value in inner:
        yield from _found(value, key)


def _reading(metrics: Metrics, options: Options, line: int) -> Reading:
    def figure(name: str, statistic: str = "avg") -> float | None:
        written = nested(metrics, name, statistic)
        if written not in (None, "", "N/A") and number(written) is None:
            reading.notes.append(f"the {statistic} of {name} is left out, as {written!r} is not a number")
        return positive(written)

    def in_ms(name: str, statistic: str = "avg") -> float:
        unit = str(nested(metrics, name, "unit")).strip().lower()
        if figure(name, statistic) and unit not in _MS:
            reading.notes.append(f"{name} is left out, as its unit {unit!r} is not known")
        return (figure(name, statistic) or 0) * _MS.get(unit, 0)

    reading = Reading(SERVING, "aiperf", line, stated({"_model": options.word("model", "model_names", "m")}))
    prompt = figure("input_sequence_length") or figure("num_input_token")
    cached = figure("usage_prompt_cache_read_tokens")
    point = {
        "requests": whole(figure("request_count")),
        "input_tokens": prompt,
        "output_tokens": figure("output_sequence_length") or figure("num_output_token"),
        "output_tokens_per_s": figure("output_token_throughput"),
        "e2e_s": in_ms("request_latency") / 1e3,
        "prefix_hit": cached and prompt and cached / prompt,
    }
    # Its inter-token latency is a request's mean, which the other tools call TPOT.
    for ours, name in (("ttft", "time_to_first_token"), ("tpot", "inter_token_latency")):
        point |= {f"{ours}_ms": in_ms(name)} | {f"{ours}_{p}_ms": in_ms(name, p) for p in ("p50", "p99")}
    if not cached and (possible := figure("theoretical_prefix_cache_hit")):
        reading.notes.append(
            f"up to {possible:.0f}% of the prompts could come from the cache, and none is taken to; "
            "give the server's rate with --set prefix_hit=SHARE"
        )
    if metrics.get("was_cancelled") is True:
        reading.notes.append("the run was cancelled before its end")
    even = options.word("request_rate_mode", "arrival_pattern") == "constant"
    gamma_shape = "inf" if even else options.word("arrival_smoothness", "vllm_burstiness")
    load = load_of(options.word("request_rate"), options.word("concurrency"), gamma_shape)
    return add_result(reading, load, point, whole(figure("error_request_count")))


def saved_aiperf(document: dict[str, Any], line: int) -> Reading | None:
    metrics = document.get("records", document)
    if not any(nested(metrics, name, "unit") for name in ("output_token_throughput", "request_throughput")):
        return None
    config = document.get("input_config")
    values = stated({key: next(_found(config, key), None) for key in _SETTINGS})
    values = {key: value[0] if isinstance(value, list) and value else value for key, value in values.items()}
    command = flags_of(str(next(_found(config, "cli_command"), "")).split())
    return _reading(metrics, Options(command.values | values), line)


def _pointed(rows: list[list[str]]) -> list[list[str]]:
    """A spreadsheet may have saved the figures with a decimal comma, and then 1.000 is a thousand."""
    proven = {mark for row in rows for cell in row if len(found := readings(cell)) == 1 for mark in found}

    def figure(cell: str) -> str:
        numbers = readings(cell)
        marks = ",." if proven == {","} else ".,"
        return next((str(numbers[mark]) for mark in marks if mark in numbers), cell)

    return [list(map(figure, row)) for row in rows]


def _rows(text: str) -> list[list[str]]:
    """A printed table wraps a long name over further lines, which have no figures."""
    if not re.search(_BARS, heading := text.partition("\n")[0]):
        delimiter = max(",;\t", key=heading.count)
        lines = text.split("\n")
        if not re.search(r'[.,]\d\d"?$', lines[-1]):  # it may be cut within a figure
            lines.pop()
        read = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        return _pointed([[cell.strip() for cell in row] for row in read if row])
    rows: list[list[str]] = []
    for line in text.split("\n"):
        cells = [cell.strip() for cell in re.split(_BARS, line)[1:-1]]
        if cells and rows and not any(cells[1:]):
            rows[-1][0] += f" {cells[0]}"
        elif cells:
            rows.append(cells)
    return rows


def _tabled(text: str) -> Metrics:
    (_, *statistics), *rows = _rows(text) or [[""]]
    metrics: Metrics = {}
    for label, *figures in rows:
        name, _, unit = label.partition("(")
        key = re.sub(r"\W+", "_", name.strip().lower())
        metrics.setdefault(
            key, dict(zip(map(str.lower, statistics), figures, strict=False)) | {"unit": unit.strip(") ")}
        )
    # Early releases print it below the table.
    if rate := last(r"Output token throughput \(per sec\): ([\d,]+\.\d\d)", text):
        metrics.setdefault("output_token_throughput", {"avg": rate})
    return metrics


def _narrow(text: str) -> str:
    """Full-width digits and signs as ASCII. An ellipsis stays, as it marks a figure that is cut."""
    return re.sub("[\uff01-\uff5e]", lambda found: unicodedata.normalize("NFKC", found[0]), text)


def read_aiperf_table(text: str, file_name: str) -> list[Reading]:
    results = []
    for line, piece in sections(text, [match.start() for match in _HEADING.finditer(text)]):
        metrics = _tabled(_narrow(piece)) if _HEADING.match(piece) else {}
        if metrics.keys() & _KNOWN_BY:
            # aiperf prints its command below the table. One above it may be the last run's.
            command = last(r"(?s)CLI Command:\s*aiperf profile(.*?)(?:Benchmark Duration|\n\n|$)", piece)
            results.append(_reading(metrics, flags_of((command or "").split()), line))
    return results
