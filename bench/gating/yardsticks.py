"""Fixed work to time beside a benchmark. It uses none of dcabench's code, and takes a few ms.

Another processor, or a busy neighbour, changes the speed of vector arithmetic and that of the
interpreter by different factors. Each benchmark is therefore judged by work of its own kind.
Changing anything here needs a new baseline.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from dcabench.core.interfaces import REFERENCE

_FEW_OPERATIONS = 1e5  # a call that needs no more is all overhead


def kind_for(backend: str, operations: float | None) -> str:
    if backend == REFERENCE:
        return "eager"
    return "interpreter" if operations and operations < _FEW_OPERATIONS else "vector"


@cache
def yardstick(kind: str) -> Callable[[], None]:
    return {"eager": _eager, "vector": _vector, "interpreter": _interpreter}[kind]()


def _eager() -> Callable[[], None]:
    """Small torch operations: dispatch, look-ups, products, selections and reductions."""
    import torch

    generator = torch.Generator().manual_seed(0)
    table = torch.randn(4000, 300, generator=generator)
    steps = torch.randint(len(table), (12, 2, 100), generator=generator)

    def run() -> None:
        with torch.inference_mode():
            for left, right in steps:
                pairs = (table[left[:24]] * table[0]) @ table[right].T  # [24, 100]
                best = pairs.amax(dim=0).topk(10).values.softmax(dim=0)
                (pairs[:, None] + pairs[None]).amax(dim=1).log_softmax(dim=1)
                float(torch.stack([best, best.log()]).sum())

    return run


def _vector() -> Callable[[], None]:
    """Products of rows picked from a table that overflows the second-level cache."""
    rng = np.random.default_rng(0)
    table = rng.standard_normal((8000, 300), np.float32) / np.float32(17)
    steps = rng.integers(len(table), size=(40, 128))

    def run() -> None:
        for picks in steps:
            rows = table[picks]
            np.exp(rows[:32] @ rows[32:].T).max(axis=0)

    return run


def _interpreter() -> Callable[[], None]:
    """NumPy calls on short arrays."""
    values = np.linspace(1, 2, 500, dtype=np.float32)

    def run() -> None:
        for _ in range(500):
            scores = np.log(values)
            np.diff(np.arange(40)).all()
            scores.argmax()

    return run
