"""Numba's compiler, with a disk cache that notices edits to shared kernels."""

import ast
import hashlib
import sys
from collections.abc import Callable, Iterator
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
        digest = _digest(function.__module__)
        numba.config.CACHE_DIR = str(cache_root() / "numba" / digest)
        try:
            compiler = numba.njit(signature, cache=True, no_cfunc_wrapper=True, **_OPTIONS)
            return cast(Function, compiler(function))
        finally:
            numba.config.CACHE_DIR = theirs

    return compile_function


@cache
def _digest(module: str) -> str:
    """Of `module` and all that it imports from its own package or ours, directly or not.

    A kernel compiles in the helpers and constants that it takes from any of them.
    """
    ours = {"dcabench", module.partition(".")[0]}
    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        file = getattr(sys.modules.get(name), "__file__", None)
        if file and name not in sources and name.partition(".")[0] in ours:
            sources[name] = Path(file).read_bytes()
            waiting += _imports(sources[name])
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:16]


def _imports(source: bytes) -> Iterator[str]:
    """The names of what a module imports at its top level. Some are not modules."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
