"""Tell what a file is by what it holds, and read it."""

import csv
import json
import tomllib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from explorer.errors import InputError
from explorer.importing.aiperf import read_aiperf_table, saved_aiperf
from explorer.importing.deepspeed import deepspeed_reading
from explorer.importing.documents import json_objects
from explorer.importing.megatron_log import read_megatron_log
from explorer.importing.nccl import read_nccl
from explorer.importing.reading import SERVING, TRAINING, Reading
from explorer.importing.scripts import read_script
from explorer.importing.serving_results import read_serving_text, saved_result
from explorer.importing.steps import are_one_job
from explorer.importing.text import MAX_LOG_BYTES, by_host, log_text, unprefixed, unwrapped
from explorer.importing.torchtitan_log import read_torchtitan_log
from explorer.importing.torchtitan_plan import read_torchtitan_config
from explorer.readers.text import read_bytes
from explorer.wording import listed

KNOWN = (
    "nccl-tests and rccl-tests output, Megatron and torchtitan logs, vLLM, SGLang and aiperf results, "
    "their launch scripts, torchtitan's config and DeepSpeed's JSON"
)
_Reader = Callable[
    [str, str], list[Reading]
]  # from the text and the file's name; nothing if it is not its own
_LOGS: dict[str, _Reader] = {
    "nccl-tests or rccl-tests output": read_nccl,
    "a Megatron log": read_megatron_log,
    "a torchtitan log": read_torchtitan_log,
    "the output of vLLM or SGLang": read_serving_text,
    "an aiperf result": read_aiperf_table,
}
_LAUNCHES: dict[str, _Reader] = {
    "a torchtitan config": read_torchtitan_config,
    "a launch script": read_script,
}
_SAVED = {
    "a vLLM or SGLang benchmark result": saved_result,
    "an aiperf result": saved_aiperf,
    "a DeepSpeed config": deepspeed_reading,
}


class File(NamedTuple):
    path: Path
    what: str  # such as "a Megatron log"
    readings: list[Reading]


def _read(text: str, name: str) -> dict[str, list[Reading]]:
    try:
        objects = json_objects(text)
    except json.JSONDecodeError:
        if not any((logs := _logs(text, name)).values()):
            raise
        return logs  # which only opens with a line of JSON
    if objects:
        found = {what: [read(one, line) for line, one in objects] for what, read in _SAVED.items()}
        return {what: list(filter(None, readings)) for what, readings in found.items()}
    logs = _logs(text, name)
    # A log may repeat the command that started it, and is no script for that.
    return logs if any(logs.values()) else {what: read(text, name) for what, read in _LAUNCHES.items()}


def _logs(text: str, name: str) -> dict[str, list[Reading]]:
    """A log's longest lines can be of one length by chance, so they are not joined where that loses rows."""
    ways = {way: unprefixed(way) for way in (unwrapped(text), text)}
    found = {way: {what: read(bare, name) for what, read in _LOGS.items()} for way, bare in ways.items()}
    best = max(found, key=lambda way: sum(map(_points, found[way].values())))
    return {what: some and _apart(some, _LOGS[what], best, name) for what, some in found[best].items()}


def _points(readings: list[Reading]) -> int:
    return sum(len(one.points) for one in readings)


def _apart(together: list[Reading], read: _Reader, text: str, name: str) -> list[Reading]:
    """Hosts that each run a test at once mix their lines. Read as one, the others would hide a slow one."""
    if together[0].kind == SERVING or len(hosts := by_host(text)) < 2:
        return together
    each = []
    for host, lines in hosts.items():
        numbers, own = list(lines), read(unprefixed("\n".join(lines.values()) + "\n"), name)
        if _points(own):
            each.append([replace(one, host=host, line=numbers[one.line - 1]) for one in own])
    apart = [one for own in each for one in own]
    if together[0].kind == TRAINING:
        mixed = not are_one_job([next(one for one in own if one.points) for own in each])
    else:
        mixed = len(each) > 1 and _points(apart) >= _points(together)
    return apart if mixed else together


def read_file(path: Path, data: bytes | None = None) -> File:
    """`data` stands in for the file's bytes."""
    text = log_text(read_bytes(path, MAX_LOG_BYTES) if data is None else data, path)
    if not text.strip():
        raise InputError(f"{path}: is empty")
    try:
        found = {what: readings for what, readings in _read(text, path.name).items() if readings}
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}: not valid JSON ({error.msg}); "
            "look for a comma before a closing bracket, or an end that is cut off"
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: looks like a torchtitan config, but is not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: is nested too deeply to be read") from None
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    if not found:
        raise InputError(f"{path}: holds nothing that `import` reads, which is {KNOWN}")
    readings = [reading for some in found.values() for reading in some]
    for reading in readings:
        place = f":{reading.line}" * (len(readings) > 1) + f" ({reading.host})" * bool(reading.host)
        reading.sources = [path.as_posix() + place]
    return File(path, listed(list(found)), readings)
