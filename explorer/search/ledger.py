"""The parts of a run, as the driver adds to them or reads them back."""

import base64
import warnings
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa

from explorer.runs import layout
from explorer.runs.writer import write_table
from explorer.search.tasks import Batch, Keys, contains, key_of

_POINTS = b"explorer.points"  # normalised knobs do not say which point a design came from
_WHOLE = b"explorer.whole"  # a round that the budget cut short is scored again when the budget grows


def intact_parts(folder: Path, meta: dict[str, object]) -> tuple[dict[str, int], list[Path]]:
    """The rows in each part that reads back whole, and the parts that do not."""
    rows, damaged = {}, []
    for path in layout.part_paths(folder, meta):
        try:
            rows[path.name] = layout.read_table(path).num_rows
        except layout.DamagedFileError:
            damaged.append(path)
    return rows, damaged


def discard(damaged: list[Path]) -> None:
    for path in damaged:
        warnings.warn(f"{path} is {'damaged' if path.exists() else 'missing'}; recomputing it", stacklevel=2)
        path.unlink(missing_ok=True)


def _keys(table: pa.Table) -> Keys:
    return np.fromiter(map(key_of, table["design_id"].to_pylist()), dtype=np.uint64, count=table.num_rows)


class Ledger:
    """Keeps each design in the run once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.parts: list[Path] = []
        self.seen: Keys = np.empty(0, dtype=np.uint64)
        self.written = 0  # designs that this process added

    def path(self, name: str) -> Path:
        return self._folder / layout.DESIGNS / name

    def without_repeats(self, batch: Batch) -> Batch:
        """The first row of each design that the run does not hold yet."""
        keys, first = np.unique(_keys(batch.table), return_index=True)
        return batch.take(np.sort(first[~contains(self.seen, keys)]))

    def count(self, name: str, table: pa.Table) -> None:
        """Count a part that is on the disk."""
        keys = np.sort(_keys(table))
        self.seen = np.insert(self.seen, self.seen.searchsorted(keys), keys)
        self.parts.append(self.path(name))

    def write(self, name: str, table: pa.Table) -> None:
        write_table(self._folder, f"{layout.DESIGNS}/{name}", table)
        self.written += table.num_rows
        self.count(name, table)

    def write_round(self, name: str, batch: Batch, *, whole: bool) -> None:
        points = base64.b64encode(zlib.compress(batch.points.astype("<i4").tobytes()))
        self.write(name, batch.table.replace_schema_metadata({_POINTS: points, _WHOLE: b"%d" % whole}))

    def read_round(self, name: str, axes: int, wanted: int) -> Batch | None:
        """A stored round, unless there is none, or it was cut shorter than the `wanted` designs."""
        if not self.path(name).exists():
            return None
        table = layout.read_table(self.path(name))
        notes = table.schema.metadata
        if notes[_WHOLE] == b"0" and table.num_rows < wanted:
            return None
        points = np.frombuffer(zlib.decompress(base64.b64decode(notes[_POINTS])), dtype="<i4")
        return Batch(table, points.reshape(table.num_rows, axes))
