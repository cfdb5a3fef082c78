"""A design-space explorer for AI clusters."""

from importlib import import_module
from typing import TYPE_CHECKING

from explorer.version import __version__

if TYPE_CHECKING:
    from explorer.api import (
        breakeven,
        calibrate,
        compare,
        evaluate,
        explain,
        export,
        import_files,
        open_run,
        plans,
        plot,
        quote,
        recommend,
        replay,
        report,
        sensitivity,
        short_list,
        sweep,
        validate,
        worth,
    )
    from explorer.errors import ExplorerError, InputError
    from explorer.runs.run import Run
    from explorer.space.read import load_space
    from explorer.space.space import Space

__all__ = [
    "ExplorerError",
    "InputError",
    "Run",
    "Space",
    "__version__",
    "breakeven",
    "calibrate",
    "compare",
    "evaluate",
    "explain",
    "export",
    "import_files",
    "load_space",
    "open_run",
    "plans",
    "plot",
    "quote",
    "recommend",
    "replay",
    "report",
    "sensitivity",
    "short_list",
    "sweep",
    "validate",
    "worth",
]

_OUTSIDE_API = {"ExplorerError": "errors", "InputError": "errors", "Run": "runs.run", "Space": "space.space"}


def __getattr__(name: str) -> object:
    """Load the public names on first use, so that `explorer --help` pays for none of them."""
    if name in __all__:
        return getattr(import_module(f"explorer.{_OUTSIDE_API.get(name, 'api')}"), name)
    raise AttributeError(f"module 'explorer' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
