"""Reading a run folder."""

import warnings
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from explorer.errors import InputError
from explorer.runs import layout
from explorer.runs.fronts import find_fronts, front_rows
from explorer.schema.batch import TYPES
from explorer.schema.columns import QUANTILES
from explorer.scoring.mix.scorer import scorer_of
from explorer.scoring.score import Scorer
from explorer.space.results import result_schema
from explorer.space.space import Space
from explorer.workloads.kinds import COLUMNS, KNOBS
from explorer.workloads.training.designs import RL_PARTS


class UnfinishedRunWarning(UserWarning):
    """The sweep is still at work, or was stopped, so the front may be short of the final one."""


class Run:
    """The results of one sweep. Files are read when they are first needed."""

    def __init__(self, path: Path, meta: dict[str, Any], scorer: Scorer | None = None) -> None:
        self._scorer = scorer
        self.path = path
        self.meta = meta
        self.status: str = meta["status"]
        self.seed: int = meta["seed"]
        self.draws: int = meta["draws"]
        # Fixed now, so that the fronts and the designs agree while a sweep is still adding parts.
        self._parts = layout.part_paths(path, meta)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, status={self.status!r})"

    @property
    def finished(self) -> bool:
        return self.status == layout.COMPLETE

    @cached_property
    def space(self) -> Space:
        """The space as it was swept, with the catalogue figures of that day."""
        key = "space"
        try:
            space = Space.from_dict(self.meta["space"])
            schema = result_schema(space)
            listed = {knob: [value] for knob, value in space.fixed.items()} | space.axes
            for key in (*listed, *space.objectives, *space.limits):
                pa.array(listed.get(key, ()), schema.field(key).type)  # each is a column, of that type
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            raise layout.damaged_meta(self.path, f"{key} is damaged ({error})") from None
        return space

    @cached_property
    def scorer(self) -> Scorer:
        """Scores further designs of the space. It keeps plan tables for as long as the run is open."""
        return self._scorer or scorer_of(self.space)

    @cached_property
    def designs(self) -> pl.LazyFrame:
        """Every design scored, once each, in the order of scoring."""
        if not self._parts:
            return pl.DataFrame(result_schema(self.space).empty_table()).lazy()
        for path in self._parts:
            layout.read_table(path, ["design_id"])  # Polars would fail later, without naming the part
        paths = [path.absolute() for path in self._parts]
        return _with_later_columns(pl.scan_parquet(paths, glob=False, hive_partitioning=False))

    @cached_property
    def front(self) -> pl.DataFrame:
        """The feasible designs that no other dominates, best first on the first objective."""
        return self._front(layout.FRONT, 0)

    @cached_property
    def front_today(self) -> pl.DataFrame:
        """The front among the designs that can be bought today: those whose `maturity` is `shipping`."""
        return self._front(layout.FRONT_TODAY, 1)

    def _front(self, name: str, place: int) -> pl.DataFrame:
        table = layout.read_table(self.path / name) if self.finished else self._so_far[place]
        return _with_later_columns(pl.DataFrame(table).lazy()).collect()

    @cached_property
    def _so_far(self) -> list[pa.Table]:
        objectives = self.space.objectives
        fronts = find_fronts(self._parts, objectives)
        return front_rows(self._parts, fronts, objectives, result_schema(self.space))

    def row(self, design: str) -> dict[str, Any]:
        """The result columns of the design with this id, or this unambiguous start of one."""
        wanted = pl.col("design_id").str.starts_with(design.strip().lower())
        ids = self.designs.select("design_id").filter(wanted).collect()["design_id"].sort()
        if ids.is_empty():
            raise InputError(
                f"{self.path} has no design {design!r}; `explorer front {self.path}` lists the best ones' ids"
            )
        if len(ids) > 1:
            raise InputError(
                f"{design!r} is ambiguous: it starts {len(ids):,} designs of {self.path}, "
                f"such as {', '.join(ids[:3])}. Give more of the id"
            )
        return self.designs.filter(pl.col("design_id") == ids[0]).collect().row(0, named=True)

    def nearest_misses(self, count: int = 5) -> pl.DataFrame:
        """The infeasible designs with the least `violation`, one for each reason, the nearest first."""
        order = ["violation", "design_id"]
        misses = self.designs.filter(~pl.col("feasible")).select(*order, "reason")
        # Designs that differ only in a knob without effect miss alike, so look well beyond `count`.
        nearest = misses.bottom_k(200 * count, by=order).collect().sort(order)
        ids = nearest.unique("reason", keep="first", maintain_order=True)["design_id"].head(count).to_list()
        return self.designs.filter(pl.col("design_id").is_in(ids)).collect().sort(order)


# Programs add up all `time_*_s` and `capex_*_usd`. By each later part, a column that is set where it is.
_LATER_PARTS = {"capex_gaps_usd": "capex_usd"} | dict.fromkeys(RL_PARTS, "time_compute_s")


def _with_later_columns(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Knobs and columns that are newer than a run are null in it, but for new parts of a sum."""
    stored = rows.collect_schema()
    types = {name: one.type for name, one in (KNOBS | COLUMNS).items()}
    types |= {name + end: "float" for name, one in COLUMNS.items() if one.headline for end in QUANTILES}
    zeros = {part: 0.0 * pl.col(other) for part, other in _LATER_PARTS.items() if other in stored}
    return rows.with_columns(
        zeros.get(name, pl.lit(None, pl.DataType.from_python(TYPES[one]))).alias(name)
        for name, one in types.items()
        if name not in stored
    )


def open_run(path: str | PathLike[str]) -> Run:
    """Open the folder that a sweep wrote. An unfinished one opens with a warning."""
    folder = Path(path).expanduser()
    run = Run(folder, layout.read_meta(folder))
    if not run.finished:
        message = (
            f"{folder} is unfinished, so these are the designs scored so far. "
            "If its sweep has stopped, run it again with --resume"
        )
        warnings.warn(message, UnfinishedRunWarning, stacklevel=2)
    return run
