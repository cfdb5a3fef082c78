"""Read a trace of requests: any table with a time and two lengths, and perhaps the hashes of blocks."""

import csv
import gzip
import io
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from explorer.errors import InputError
from explorer.model.traffic.demand import Requests
from explorer.model.traffic.summary import MOST_BLOCKS
from explorer.readers.text import decoded, read_bytes

MAX_TRACE_BYTES = 2**31
MOST_TOKENS = 2**27
MOST_LEFT_OUT = 0.5  # of the rows; with more, the column does not hold what its name says
MOST_TITLE_LINES = 30
LONGEST_SPAN_S = 3 * 365 * 86400
USUAL_BLOCK_TOKENS = 512

# Without case, spaces or punctuation; the first that is there is taken.
_TIMES = (
    "arrivaltime arrivedat arrival timestamp ts time requesttime starttime start submittime submittedat "
    "createdat created datetime date t"
)
_INPUTS = (
    "inputtokens inputlength contexttokens requesttokens prompttokens numprefilltokens prefilltokens "
    "inputlen promptlen promptlength numinputtokens numprompttokens inputtokencount prompttokencount "
    "inputsequencelength isl tokensin intokens promptsize usageprompttokens usageinputtokens input prompt"
)
_OUTPUTS = (
    "outputtokens outputlength generatedtokens responsetokens completiontokens numdecodetokens decodetokens "
    "outputlen responselen responselength completionlength numoutputtokens outputtokencount answertokens "
    "outputsequencelength osl tokensout outtokens tokensize usagecompletiontokens usageoutputtokens output "
    "completion response"
)
_HASHES = "hashids blockhashids blockhashes blockids"
_UNITS_S = {"s": 1.0, "sec": 1.0, "secs": 1.0, "seconds": 1.0, "ms": 1e-3, "millis": 1e-3}
_UNITS_S |= {"milliseconds": 1e-3, "us": 1e-6, "microseconds": 1e-6, "ns": 1e-9, "min": 60.0, "utc": 0.0}
_EPOCHS_S = ((1e17, 1e-9), (1e14, 1e-6), (1e11, 1e-3), (1e9, 1.0))  # times since 1970 show their unit
_DATES: tuple[str, ...] = (
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f%#z",
    "%Y/%m/%d %H:%M:%S%.f",
    "%d.%m.%Y %H:%M:%S%.f",
)
_DATES += ("%m/%d/%Y %H:%M:%S%.f", "%d/%m/%Y %H:%M:%S%.f", "%m/%d/%Y %I:%M:%S%.f %p")


def _plain(heading: str) -> str:
    return re.sub(r"[^a-z0-9]", "", heading.casefold().replace("µ", "u").replace("μ", "u"))


def _delimited(data: bytes) -> pl.DataFrame:
    # Titles, comments or a spreadsheet's own first line may stand above the headings.
    lines = data[:100_000].split(b"\n")[:MOST_TITLE_LINES]
    known = {*_TIMES.split(), *_INPUTS.split(), *_OUTPUTS.split()}
    texts = [line.decode(errors="ignore") for line in lines]
    counts = [sum(_plain(cell) in known for cell in re.split(r"[,;\t|]", text)) for text in texts]
    at = counts.index(max(counts))
    data, heading = data[sum(len(line) + 1 for line in lines[:at]) :].lstrip(b"# "), texts[at]
    separator = max(",;\t|", key=lambda one: len(next(csv.reader([heading], delimiter=one), [])))
    return pl.read_csv(
        data, separator=separator, infer_schema=False, comment_prefix="#", truncate_ragged_lines=True
    )


def _frame(path: Path) -> pl.DataFrame:
    data = read_bytes(path, MAX_TRACE_BYTES)
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_TRACE_BYTES + 1)
        if len(data) > MAX_TRACE_BYTES:
            raise InputError(f"{path}: unpacks to more than {MAX_TRACE_BYTES:,} bytes; cut it to a busy day")
        if data.startswith(b"PAR1"):
            return pl.read_parquet(io.BytesIO(data))
        if not data.isascii() or b"\0" in data or b"\r" in data or data.startswith(b"PK"):
            data = decoded(data, path).encode()
        if not (start := data[:4096].lstrip()[:1]):
            raise InputError(f"{path}: is empty; a trace has a row for each request")
        if start not in b"[{":
            return _delimited(data)
        read = pl.read_json if start == b"[" else pl.read_ndjson
        try:
            frame = read(io.BytesIO(data), infer_schema_length=1000)
        except pl.exceptions.PolarsError:  # a type that changes further down
            frame = read(io.BytesIO(data), infer_schema_length=None)
        nested = [name for name, kind in frame.schema.items() if kind == pl.Struct]
        return frame.unnest(nested, separator=".")
    except (pl.exceptions.PolarsError, OSError, EOFError, csv.Error) as error:
        cause = str(error).splitlines()[0][:200]
        raise InputError(f"{path}: is no table in CSV, JSON Lines or Parquet ({cause})") from None


def _find(frame: pl.DataFrame, names: str, endings: tuple[str, ...] = ()) -> tuple[str, str] | None:
    """The heading, and the ending that it has."""
    headings = {_plain(heading): heading for heading in reversed(frame.columns)}
    tried = ((name, end) for name in names.split() for end in ("", *endings))
    return next(((headings[name + end], end) for name, end in tried if name + end in headings), None)


def _numbers(cells: pl.Series, *, whole: bool) -> NDArray[Any]:
    """NaN where a cell holds none. In a length, a comma or a point can only set off thousands."""
    if cells.dtype == pl.String:
        cells = cells.str.strip_chars()
        grouped = cells.str.contains(
            r"^\d{1,3}([,.' \u00a0\u202f]\d{3})+$" if whole else r"^\d{1,3}(,\d{3})+\.\d+$"
        )
        if grouped.any():
            bare = cells.str.replace_all(r"\D" if whole else ",", "")
            cells = bare.zip_with(grouped.fill_null(False), cells)
        cells = cells.str.replace(",", ".", literal=True)
    elif not cells.dtype.is_numeric():
        return np.full(len(cells), np.nan)
    return cells.cast(pl.Float64, strict=False).to_numpy()


def _dates_s(cells: pl.Series) -> NDArray[Any]:
    """Of the layouts that read most cells, the one that puts them closest together."""
    if cells.dtype == pl.String:
        text = cells.str.strip_chars().str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r" ?(Z|UTC)$", "")
        some = text.gather_every(max(len(text) // 1000, 1))

        def parsed(part: pl.Series, layout: str) -> NDArray[Any]:
            return _dates_s(part.str.to_datetime(layout, strict=False, time_unit="us"))

        def fault(layout: str) -> tuple[int, float]:
            read = (times := parsed(some, layout))[~np.isnan(times)]
            return -len(read), float(np.ptp(read)) if len(read) else 0.0

        return parsed(text, min(_DATES, key=fault))
    if cells.dtype != pl.Datetime:
        return np.full(len(cells), np.nan)
    return (cells.dt.epoch("us").cast(pl.Float64) / 1e6).to_numpy()


def _times_s(frame: pl.DataFrame, heading: str, unit: str) -> NDArray[Any]:
    times = _numbers(frame[heading], whole=False)
    if np.isfinite(times).mean() <= MOST_LEFT_OUT:
        return _dates_s(frame[heading])
    typical = np.median(times[np.isfinite(times)])
    # Mooncake's layout, which other tools also write, counts whole milliseconds.
    mooncake = {"timestamp", "input_length"} <= {*frame.columns} and not np.any(times[np.isfinite(times)] % 1)
    shown = next((unit_s for least, unit_s in _EPOCHS_S if typical >= least), 1e-3 if mooncake else 1.0)
    return np.asarray(times * (_UNITS_S.get(unit) or shown))


def _blocks(cells: pl.Series, prompts: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], int]:
    """A block's size follows from the prompts: the last one may be there in part, or be left out."""
    if not isinstance(cells.dtype, pl.List):
        cells = cells.cast(pl.String).str.extract_all(r"[\w-]+")
    counts = cells.list.len().fill_null(0).to_numpy().astype(np.int64)
    flat = cells.filter(pl.Series(counts > 0)).explode()
    blocks = (flat if flat.dtype.is_integer() and not flat.null_count() else flat.hash()).to_numpy()
    several = counts >= min(np.quantile(counts, 0.9), 8)
    size = np.median(prompts[several] / np.maximum(counts[several], 1))
    tokens = 2 ** round(np.log2(size)) if counts.max() > 1 else max(USUAL_BLOCK_TOKENS, int(prompts.max()))
    return blocks, np.cumsum(counts), max(tokens, 1)


def _required(path: Path, frame: pl.DataFrame) -> dict[str, tuple[str, str]]:
    wanted = {
        "timestamp": ("the time of arrival", _find(frame, _TIMES, tuple(_UNITS_S))),
        "input_tokens": ("the prompt's length", _find(frame, _INPUTS, ("tokens",))),
        "output_tokens": ("the answer's length", _find(frame, _OUTPUTS, ("tokens",))),
    }
    if missing := [f"{name} ({what})" for name, (what, found) in wanted.items() if not found]:
        has = ", ".join(heading[:40] for heading in frame.columns[:12])
        raise InputError(f"{path}: has no column {' and no '.join(missing)}; rename one of its own: {has}")
    return {name: found for name, (_, found) in wanted.items() if found}


def read_requests(path: Path) -> Requests:
    """In order of arrival, from time 0. A warning counts the rows that lack a time, a prompt or an answer."""
    frame = _frame(path)
    columns = _required(path, frame)
    if len(frame) < 2:
        raise InputError(f"{path}: has {len(frame)} of the two or more requests that a rate takes")
    values = [_times_s(frame, *columns["timestamp"])]
    values += [_numbers(frame[columns[name][0]], whole=True) for name in ("input_tokens", "output_tokens")]
    usable = [np.isfinite(values[0]), *((one >= 1) & (one <= MOST_TOKENS) for one in values[1:])]
    for (name, (heading, _)), good in zip(columns.items(), usable, strict=True):
        if good.mean() <= MOST_LEFT_OUT:
            what = (
                "a time in seconds, or a date with one"
                if name == "timestamp"
                else "a count of tokens above 0"
            )
            raise InputError(
                f"{path}: has no usable {name}: {(~good).sum():,} of the {len(good):,} cells under "
                f"{heading!r} are not {what}, such as {str(frame[heading][int(good.argmin())] or '')[:40]!r}"
            )
    kept = np.flatnonzero(np.all(usable, axis=0))
    if len(kept) < len(frame):
        warnings.warn(
            f"{path}: {len(frame) - len(kept):,} of {len(frame):,} rows are left out, as they lack a time, a "
            f"prompt or an answer; the first is request {int(np.all(usable, axis=0).argmin()) + 1:,}",
            stacklevel=2,
        )
    kept = kept[np.argsort(values[0][kept], kind="stable")]
    arrival_s, prompts, outputs = (one[kept] for one in values)
    heading = columns["timestamp"][0]
    if len(kept) < 2 or arrival_s[-1] == arrival_s[0]:
        raise InputError(
            f"{path}: has no usable timestamp: every request under {heading!r} has the same time"
        )
    if arrival_s[-1] - arrival_s[0] > LONGEST_SPAN_S:
        raise InputError(
            f"{path}: the times in {heading!r} span {(arrival_s[-1] - arrival_s[0]) / 86400:,.0f} days; "
            "mend the stray one, or name their unit in the heading, as in timestamp_ms"
        )
    requests = Requests(arrival_s - arrival_s[0], prompts.round(), outputs.round())
    if not (hashes := _find(frame, _HASHES)):
        return requests
    blocks = _blocks(frame[hashes[0]].gather(kept), prompts)
    if len(blocks[0]) >= MOST_BLOCKS:
        raise InputError(f"{path}: has more than {MOST_BLOCKS:,} block hashes; cut it to a busy day")
    return Requests(*requests[:3], *blocks)
