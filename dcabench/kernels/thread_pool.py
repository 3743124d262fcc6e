"""Threads for kernels, which all release the GIL. Numba and BLAS start none of their own."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_A_THREAD = 5_000_000  # multiply-adds; waking a thread costs about as much as these


class ThreadPool:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._pool = ThreadPoolExecutor(threads)  # starts no thread until it is used

    def parts(self, work: int) -> int:
        """The number of threads worth using for a job of `work` multiply-adds."""
        return max(1, min(self.threads, work // _WORTH_A_THREAD))

    def split(self, parts: int, kernel: Callable[..., None], *arguments: Any) -> None:
        """Run `kernel(part, parts, *arguments)` for every part at once."""
        others = [self._pool.submit(kernel, part, parts, *arguments) for part in range(1, parts)]
        kernel(0, parts, *arguments)
        for other in others:
            other.result()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return list(self._pool.map(function, items))


ALONE = ThreadPool(1)
