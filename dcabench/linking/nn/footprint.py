"""Rough memory needs, in 4-byte numbers, at the usual sizes of vectors and contexts."""

from dcabench.core.interfaces import REFERENCE, Runtime

WIDTH, CONTEXT, VOCABULARY = 300, 100, 50_000


def is_compact(runtime: Runtime) -> bool:
    """The tuned CPU backends read vectors in place; the others gather them."""
    return runtime.backend != REFERENCE and runtime.device == "cpu"


def local_floats(n: int, c: int, runtime: Runtime) -> int:
    if is_compact(runtime):
        return n * (8 * c + CONTEXT) + c * WIDTH
    return n * (CONTEXT * WIDTH + 2 * c * (WIDTH + CONTEXT))
