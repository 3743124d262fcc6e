"""The disk cache of compiled kernels.

Numba's own cache watches only a kernel's file, fails on a damaged entry, and turns to the installed
package's folder if it may not write to the one it was given.
"""

import ast
import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from numba.core import caching

from dcabench.core.cache import cache_root


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    """Keys the cache by source content, so a moved or reinstalled package finds its kernels."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._digest = source_digest(function.__module__)
        self._line, self._py_file = function.__code__.co_firstlineno, function.__code__.co_filename

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "_Locator":
        return cls(function)

    def get_cache_path(self) -> str:
        return str(cache_root() / "numba" / self._digest)

    def get_source_stamp(self) -> str:
        return self._digest

    def get_disambiguator(self) -> str:
        return str(self._line)


class _Entries(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes: ClassVar = [_Locator]


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Entries

    def load_overload(self, signature: object, context: object) -> object:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            _say_once(f"The cache's {self.cache_path} is damaged; compiling again.")
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: object, compiled: object) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception as error:  # also an index that is damaged and may not be replaced
            cause = getattr(error, "strerror", None) or "it is damaged"
            _say_once(f"Compiled kernels cannot be kept in {cache_root()}: {cause}.")


@cache
def _say_once(message: str) -> None:
    print(message, file=sys.stderr)


@cache
def source_digest(module: str) -> str:
    """A hash of the source of `module` and its transitive imports from its package or dcabench.

    A compiled kernel includes helpers and constants from any of those modules.
    """
    ours = {"dcabench", module.partition(".")[0]}
    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        file = getattr(sys.modules.get(name), "__file__", None)
        if file and name not in (*sources, __name__) and name.partition(".")[0] in ours:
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
