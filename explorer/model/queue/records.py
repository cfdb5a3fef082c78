"""What a replay is given."""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class Jobs(NamedTuple):
    """In order of submission."""

    submit_s: NDArray[Any]
    run_s: NDArray[Any]
    gpus: NDArray[Any]
    rank: NDArray[Any]  # 0 goes first


class Holds(NamedTuple):
    """The times at which lent GPUs, from `first` up to `past`, are with their owner. In order of start."""

    start_s: NDArray[Any]
    end_s: NDArray[Any]
    first: NDArray[Any]
    past: NDArray[Any]


class Pool(NamedTuple):
    gpus: int  # the lent ones included, which come last
    server: int  # GPUs in each
    domain: int
    backfill: bool = True
    lost_s: float = 0.0  # by a job whose GPUs are taken back


class Stream(NamedTuple):
    """Jobs in order of submission, from time 0. They come again every `span_s`."""

    submit_s: NDArray[Any]
    run_s: NDArray[Any]
    gpus: NDArray[Any]
    span_s: float

    @property
    def demand_gpus(self) -> float:
        return float(self.run_s @ self.gpus / self.span_s)


def largest_job(gpus: int, server: int) -> int:
    """That so many GPUs can hold: beyond one server, a job takes whole ones."""
    return gpus if gpus < server else gpus - gpus % server
