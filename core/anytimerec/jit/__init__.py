"""The one way in which this project compiles Python with Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Sums may be reordered, so that reductions vectorize. Infinities and exact division keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz"}


def kernel(function: _Function) -> _Function:
    """Compile `function` on first use, keep the machine code on disk, and run it without the GIL."""
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=_FAST_MATH)(function))
