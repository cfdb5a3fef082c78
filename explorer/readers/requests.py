"""Read a trace of requests: any table with a time and two lengths, and perhaps the hashes of blocks."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from explorer.errors import InputError
from explorer.model.traffic.demand import Requests
from explorer.model.traffic.summary import MOST_BLOCKS
from explorer.readers.frames import MOST_LEFT_OUT, UNITS_S, find, numbers, read_frame, times_s

MOST_TOKENS = 2**27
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
        "timestamp": ("the time of arrival", find(frame, _TIMES, tuple(UNITS_S))),
        "input_tokens": ("the prompt's length", find(frame, _INPUTS, ("tokens",))),
        "output_tokens": ("the answer's length", find(frame, _OUTPUTS, ("tokens",))),
    }
    if missing := [f"{name} ({what})" for name, (what, found) in wanted.items() if not found]:
        has = ", ".join(heading[:40] for heading in frame.columns[:12])
        raise InputError(f"{path}: has no column {' and no '.join(missing)}; rename one of its own: {has}")
    return {name: found for name, (_, found) in wanted.items() if found}


def read_requests(path: Path) -> Requests:
    """In order of arrival, from time 0. A warning counts the rows that lack a time, a prompt or an answer."""
    frame = read_frame(path, " ".join((_TIMES, _INPUTS, _OUTPUTS)), "request")
    columns = _required(path, frame)
    if len(frame) < 2:
        raise InputError(f"{path}: has {len(frame)} of the two or more requests that a rate takes")
    values = [times_s(frame, *columns["timestamp"])]
    values += [numbers(frame[columns[name][0]], whole=True) for name in ("input_tokens", "output_tokens")]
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
    if not (hashes := find(frame, _HASHES)):
        return requests
    blocks = _blocks(frame[hashes[0]].gather(kept), prompts)
    if len(blocks[0]) >= MOST_BLOCKS:
        raise InputError(f"{path}: has more than {MOST_BLOCKS:,} block hashes; cut it to a busy day")
    return Requests(*requests[:3], *blocks)
