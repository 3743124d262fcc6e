"""Scratch arrays that outlive a call, so that a long document's pages fault in only once."""

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Workspace(threading.local):
    """Named scratch buffers, separate for each thread. No call reads what an earlier one wrote."""

    def __init__(self) -> None:
        self.buffers: dict[str, NDArray[Any]] = {}

    def __call__(self, name: str, dtype: type, *shape: int) -> NDArray[Any]:
        """Like `np.empty`, valid until `name` is asked for again."""
        size, buffer = math.prod(shape), self.buffers.get(name)
        if buffer is None or len(buffer) < size:
            buffer = self.buffers[name] = np.empty(size, dtype)
        return buffer[:size].reshape(shape)
