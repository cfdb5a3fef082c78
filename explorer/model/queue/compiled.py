"""Numba's compiler. It is slow to import, so only the replay's own modules import this one."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, **options: Any) -> Function:
    try:
        return cast(Function, numba.njit(cache=True, error_model="numpy", **options)(function))
    except RuntimeError:  # there is no folder in which to keep the machine code
        return cast(Function, numba.njit(error_model="numpy", **options)(function))


def inner(function: Function) -> Function:
    """For one that makes no array, and that Python never calls. Counting references would take most time."""
    return compiled(function, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)
