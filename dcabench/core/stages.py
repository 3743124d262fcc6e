"""Times the stages of a call. Backends mark each stage's end, which is free unless recording."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def lap(stage: str) -> None:
    """Charge the time since the previous lap to `stage`. Only the calling thread's laps count."""
    if listener := _listener.get():
        listener(stage)


@contextmanager
def recording(synchronize: Callable[[], None] = lambda: None) -> Iterator[dict[str, float]]:
    """Record the laps made inside this block, and yield the seconds by stage."""
    seconds: dict[str, float] = defaultdict(float)
    last = time.perf_counter()

    def listen(stage: str) -> None:
        nonlocal last
        synchronize()
        now = time.perf_counter()
        seconds[stage] += now - last
        last = now

    token = _listener.set(listen)
    try:
        yield seconds
    finally:
        _listener.reset(token)
