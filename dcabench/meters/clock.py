"""Time as the sampling meters use it: reading it, waiting, and acting at intervals."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


class Clock:
    def now(self) -> float:
        return time.perf_counter()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    @contextmanager
    def every(self, interval_s: float, action: Callable[[], object]) -> Iterator[None]:
        """Call `action` from a thread: once before the block starts, then at each interval."""
        stop = threading.Event()

        def repeat() -> None:
            while not stop.wait(interval_s):
                action()

        with ThreadPoolExecutor(max_workers=1, thread_name_prefix="meter") as thread:
            thread.submit(action).result()
            repeating = thread.submit(repeat)
            try:
                yield
            finally:
                stop.set()
            repeating.result()  # a fault in the thread must not pass for a quiet sensor
