"""A pytest plug-in that gives one benchmark a real regression, to see the gate catch it."""

import time
from collections.abc import Callable

import numpy as np
import pytest

from dcabench.core.interfaces import REFERENCE
from gating.allocations import allocated_peak
from gating.subjects import Subject

SLOWDOWN, MEMORY_RISE = 1.5, 0.25
Call = Callable[[], object]


def slower(call: Call) -> Call:
    """Make the call, then keep the processor busy for half as long again."""

    def run() -> object:
        start = time.process_time()
        answers = call()
        end = start + SLOWDOWN * (time.process_time() - start)
        while time.process_time() < end:
            pass
        return answers

    return run


def larger(call: Call, extra_bytes: int, *, tensor: bool) -> Call:
    """Fill a buffer, and hold it through the call."""
    import torch

    def run() -> object:
        held = torch.ones(extra_bytes, dtype=torch.uint8) if tensor else np.ones(extra_bytes, "u1")
        answers = call()
        del held
        return answers

    return run


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--plant", metavar="time:NAME|memory:NAME")


@pytest.fixture(autouse=True)
def plant(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    kind, _, name = request.config.getoption("plant").partition(":")
    if request.node.callspec.id != name:
        return
    subject: Subject = request.getfixturevalue("subject")
    load, repeated = subject.load, subject.repeated
    if kind == "time":  # by the round: on a pass of microseconds, reading the clock would add more
        monkeypatch.setattr(subject, "repeated", lambda *given: slower(repeated(*given)))
    else:
        load()()
        extra, tensor = int(MEMORY_RISE * allocated_peak(load())), subject.backend == REFERENCE
        monkeypatch.setattr(subject, "load", lambda: larger(load(), extra, tensor=tensor))
