"""Numba's compiler, with a disk cache that notices edits to shared kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from dcabench.kernels.disk_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# No "nnan" or "ninf": the kernels compare with infinities, and must not assume away a NaN.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}

# Casts to int64. Numba would compile a helper again for a literal or an int32 argument.
wide = cast(Callable[[Any], int], np.int64)


def helper(function: Function) -> Function:
    """Compile `function` into the kernels that call it."""
    compiler = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
    return cast(Function, compiler(function))


def uncounted(function: Function) -> Function:
    """A `helper` without reference counting, which costs an atomic instruction per array passed.

    Neither it nor anything that it calls may allocate or return an array.
    """
    compiler = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, **_OPTIONS)
    return cast(Function, compiler(function))


def kernel(signature: str) -> Callable[[Function], Function]:
    """Compile on import, or load from the cache, so that no call ever pays for either."""

    def compile_function(function: Function) -> Function:
        dispatcher = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
        if not numba.config.DISABLE_JIT:
            dispatcher._cache = KernelCache(function)  # in place of `enable_caching`
            dispatcher.compile(signature)
            dispatcher.disable_compile()
        return cast(Function, dispatcher)

    return compile_function
