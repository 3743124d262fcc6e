"""A process that keeps a processor busy, for the trials."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Arithmetic and memory traffic, for as long as the process that started it lives.
_LOAD = """
import os, numpy, threadpoolctl
threadpoolctl.threadpool_limits(1)
parent, small, large = os.getppid(), numpy.ones((512, 512), "f4"), numpy.ones(2**24, "f4")
while os.getppid() == parent:
    small @ small, large.copy()
"""


@contextmanager
def loaded_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", _LOAD]) as load:
        try:
            yield
            if load.poll() is not None:
                raise RuntimeError("the load stopped early")
        finally:
            load.kill()
