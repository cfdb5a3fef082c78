"""A design-space explorer for AI clusters."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from explorer.api import Run, Space, evaluate, load_space, open_run, sweep
    from explorer.errors import ExplorerError, InputError

__all__ = [
    "ExplorerError",
    "InputError",
    "Run",
    "Space",
    "evaluate",
    "load_space",
    "open_run",
    "sweep",
]


def __getattr__(name: str) -> object:
    """Load the public names on first use, so that `explorer --help` pays for none of them."""
    if name in __all__:
        return getattr(import_module("explorer.errors" if name.endswith("Error") else "explorer.api"), name)
    raise AttributeError(f"module 'explorer' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
