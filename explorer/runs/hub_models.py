"""A resumed run keeps the shape that it read from the Hub, and so needs no network and no cache."""

from contextlib import AbstractContextManager, suppress
from os import PathLike
from pathlib import Path

from explorer.errors import InputError
from explorer.model.shape import Shape
from explorer.readers.hf_hub import already_read
from explorer.runs.layout import read_meta


def models_of_run(folder: str | PathLike[str], *, resume: bool) -> AbstractContextManager[None]:
    """Read a space within this. The sweep itself reports a folder that holds no sound run."""
    shapes = {}
    if resume:
        with suppress(InputError, TypeError):  # a shape with unknown fields is another build's
            workload = read_meta(Path(folder).expanduser())["space"]["workload"]
            for work in [one["work"] for one in workload.get("members", ())] or [workload]:
                shapes[work["model"]] = Shape(**work["shape"])
    return already_read(shapes)
