"""What the readers of traces share: a large table in any usual format, its columns, and its times."""

import csv
import gzip
import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from explorer.errors import InputError
from explorer.readers.text import decoded, read_bytes

MAX_TRACE_BYTES = 2**31
MOST_LEFT_OUT = 0.5  # of the rows; with more, the column does not hold what its name says
MOST_TITLE_LINES = 30
UNITS_S = {"s": 1.0, "sec": 1.0, "secs": 1.0, "seconds": 1.0, "ms": 1e-3, "millis": 1e-3}
UNITS_S |= {"milliseconds": 1e-3, "us": 1e-6, "microseconds": 1e-6, "ns": 1e-9, "min": 60.0, "utc": 0.0}
UNITS_S |= dict.fromkeys(("mins", "minutes"), 60.0) | dict.fromkeys(("h", "hr", "hrs", "hours"), 3600.0)
UNITS_S |= {"days": 86400.0}
_EPOCHS_S = ((1e17, 1e-9), (1e14, 1e-6), (1e11, 1e-3), (1e9, 1.0))  # times since 1970 show their unit
_DATES: tuple[str, ...] = (
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f%#z",
    "%Y/%m/%d %H:%M:%S%.f",
    "%d.%m.%Y %H:%M:%S%.f",
)
_DATES += ("%m/%d/%Y %H:%M:%S%.f", "%d/%m/%Y %H:%M:%S%.f", "%m/%d/%Y %I:%M:%S%.f %p")
_DATES += ("%Y-%m-%d %H:%M", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %H:%M", "%d/%m/%Y %H:%M")
_DATES += ("%a %b %e %H:%M:%S %Y",)


def _plain(heading: str) -> str:
    return re.sub(r"[^a-z0-9]", "", heading.casefold().replace("µ", "u").replace("μ", "u"))


def _delimited(data: bytes, headings: str) -> pl.DataFrame:
    # Titles, comments or a spreadsheet's own first line may stand above the headings.
    lines = data[:100_000].split(b"\n")[:MOST_TITLE_LINES]
    known = set(headings.split())
    texts = [line.decode(errors="ignore") for line in lines]
    counts = [sum(_plain(cell) in known for cell in re.split(r"[,;\t|]", text)) for text in texts]
    at = counts.index(max(counts))
    data, heading = data[sum(len(line) + 1 for line in lines[:at]) :].lstrip(b"# "), texts[at]
    separator = max(",;\t|", key=lambda one: len(next(csv.reader([heading], delimiter=one), [])))
    # Slurm quotes nothing, and a job's name may hold a quote.
    quote = None if separator == "|" and '"' not in heading else '"'
    return pl.read_csv(
        data,
        separator=separator,
        infer_schema=False,
        comment_prefix="#",
        truncate_ragged_lines=True,
        quote_char=quote,
    )


def read_frame(path: Path, headings: str, what: str) -> pl.DataFrame:
    """`headings` are those that may be there, and tell the line that has them. A row is one `what`."""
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
            raise InputError(f"{path}: is empty; a trace has a row for each {what}")
        if start not in b"[{":
            return _delimited(data, headings)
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


def find(frame: pl.DataFrame, names: str, endings: tuple[str, ...] = ()) -> tuple[str, str] | None:
    """The heading, and the ending that it has."""
    headings = {_plain(heading): heading for heading in reversed(frame.columns)}
    tried = ((name, end) for name in names.split() for end in ("", *endings))
    return next(((headings[name + end], end) for name, end in tried if name + end in headings), None)


def numbers(cells: pl.Series, *, whole: bool) -> NDArray[Any]:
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


def times_s(frame: pl.DataFrame, heading: str, unit: str) -> NDArray[Any]:
    times = numbers(frame[heading], whole=False)
    if np.isfinite(times).mean() <= MOST_LEFT_OUT:
        return _dates_s(frame[heading])
    typical = np.median(times[np.isfinite(times)])
    if 19e12 < typical < 22e12:  # 20260302080000
        return _dates_s(frame[heading].cast(pl.String).str.to_datetime("%Y%m%d%H%M%S", strict=False))
    # Mooncake's layout, which other tools also write, counts whole milliseconds.
    mooncake = {"timestamp", "input_length"} <= {*frame.columns} and not np.any(times[np.isfinite(times)] % 1)
    shown = next((unit_s for least, unit_s in _EPOCHS_S if typical >= least), 1e-3 if mooncake else 1.0)
    return np.asarray(times * (UNITS_S.get(unit) or shown))
