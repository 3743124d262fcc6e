"""Slows a bundled method. `gate_trial.py` appends this file to modules of a copy of the tree."""

import time
from typing import Any

SLOWDOWN = 1.05


def plant_delay(method: Any) -> None:
    """Make the backends that a class of methods loads spin after each call."""
    load = method.load

    def slow_load(*given: Any) -> Any:
        backend = load(*given)
        kind = type(backend)

        def slow_call(self: Any, documents: Any) -> Any:
            start = time.thread_time()
            answers = kind.__call__(self, documents)
            end = start + SLOWDOWN * (time.thread_time() - start)
            while time.thread_time() < end:
                pass
            return answers

        backend.__class__ = type(kind.__name__, (kind,), {"__call__": slow_call, "__slots__": ()})
        return backend

    method.load = slow_load
