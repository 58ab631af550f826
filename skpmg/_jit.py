"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import extending

# Kernels call an intrinsic without its first parameter, which type checkers cannot follow.
intrinsic: Any = extending.intrinsic


def kernel_input(values: Any, dtype: Any = None) -> np.ndarray:
    """Return a C-contiguous, writable array, so that a kernel is compiled for one layout only."""
    return np.require(values, dtype, ["C", "W"])


def compile_cached(decorator: Callable[..., Any], function: Any, **options: Any) -> Any:
    """Apply a numba decorator, with the disk cache wherever a folder is writable."""
    try:
        return decorator(cache=True, **options)(function)
    except RuntimeError:  # numba found no writable folder for its cache
        return decorator(**options)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial kernel that releases the GIL, so that joblib threads run it in parallel.

    numba's cache watches only the file that defines a kernel: after editing a callee in another
    file, delete ``__pycache__``.
    """
    return compile_cached(numba.njit, function, nogil=True, error_model="numpy")


def float_kernel(function: Callable[..., Any]) -> Any:
    """Compile a kernel whose float sums may be reordered, so that they vectorise."""
    flags = {"reassoc", "contract", "nsz", "arcp"}
    return compile_cached(numba.njit, function, nogil=True, error_model="numpy", fastmath=flags)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a helper that only kernels call; it needs no Python wrapper and allocates nothing."""
    return numba.njit(  # type: ignore[call-overload]
        function, forceinline=True, error_model="numpy", no_cpython_wrapper=True,
        no_cfunc_wrapper=True, _nrt=False,
    )  # fmt: skip
