"""Numba's compiler, with a disk cache that notices edits to shared kernels."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

from dcabench.core.files import cache_root

Function = TypeVar("Function", bound=Callable[..., Any])

# No "nnan" or "ninf": a NaN in the input must reach the output, where checks can see it.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}

# A 64-bit integer. Passed a literal or an int32, a helper would be compiled once more for it.
wide = cast(Callable[[Any], int], np.int64)


def helper(function: Function) -> Function:
    """Compile `function` into the kernels that call it."""
    compiler = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
    return cast(Function, compiler(function))


def kernel(signature: str) -> Callable[[Function], Function]:
    """Compile on import, or load from the cache, so that no call ever pays for either."""

    def compile_function(function: Function) -> Function:
        # Numba only watches the kernel's own file, not the helpers that it takes from others.
        # It reads this setting when decorating, so other code's caches stay where they are.
        theirs = numba.config.CACHE_DIR
        digest = _digest(Path(inspect.getfile(function)).parent)
        numba.config.CACHE_DIR = str(cache_root() / "numba" / digest)
        try:
            compiler = numba.njit(signature, cache=True, no_cfunc_wrapper=True, **_OPTIONS)
            return cast(Function, compiler(function))
        finally:
            numba.config.CACHE_DIR = theirs

    return compile_function


@cache
def _digest(package: Path) -> str:
    """Covers all that a kernel may call: this package, files named `*kernels.py`, and constants."""
    here = Path(__file__).parent
    sources = [*here.glob("*.py"), *here.parent.glob("*/*kernels.py"), *package.glob("*kernels.py")]
    sources += here.parent.glob("*/attention.py")
    return hashlib.sha256(b"".join(sorted(path.read_bytes() for path in sources))).hexdigest()[:16]
