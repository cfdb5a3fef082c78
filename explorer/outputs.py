"""The files that a user names with `--out`."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from explorer.errors import InputError

PathName = str | PathLike[str]


def check_outputs(outputs: Sequence[PathName | None], inputs: Sequence[PathName | None]) -> None:
    """Before the work is done, and so that no input is overwritten."""
    sources = [Path(name).expanduser() for name in inputs if name is not None]
    for path in (Path(name).expanduser() for name in outputs if name is not None):
        if path.is_dir():
            raise InputError(f"{path}: is a folder; name a file to write")
        if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
            raise InputError(f"{path}: is also an input; name another file to write")


def write_file(name: PathName, content: str | bytes) -> None:
    """Text goes as UTF-8, with its own line ends."""
    path = Path(name).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}); name another file") from None
