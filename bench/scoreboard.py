"""What the scripts that check targets share: fair races, and the table of outcomes."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from dcabench.meters.machine import processor_name

Call = Callable[[], object]


class Row(NamedTuple):
    what: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""


def seconds(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def race(*calls: Call, rounds: int = 9) -> list[float]:
    """Each call's median seconds, after a warm-up."""
    timers = [partial(seconds, call) for call in calls]
    for timer in timers:
        timer()
    return take_turns(*timers, rounds=rounds)


def take_turns(*timers: Callable[[], float], rounds: int) -> list[float]:
    """The median of the seconds that each timer returns.

    They take turns, and every round is rescaled to the median round's pace, so that the
    medians of two cannot come from a fast and a slow spell of the machine.
    """
    samples = np.array([[timer() for timer in timers] for _ in range(rounds)])
    pace = np.exp(np.log(samples).mean(axis=1, keepdims=True))  # [rounds, 1]
    return list(np.median(samples / pace, axis=0) * np.median(pace))


def show(remark: str, rows: Iterable[Row]) -> int:
    """Print each row as it comes, and return the exit code: 1 if a target was missed."""
    print(f"{processor_name()}; {remark}")
    missed = False
    for row in rows:
        verdict, target = "", ""
        if row.at_most is not None:
            verdict = "met" if row.value <= row.at_most else "MISSED"
            target = f"at most {row.at_most:g}"
        if row.at_least is not None:
            verdict = "met" if row.value >= row.at_least else "MISSED"
            target = f"at least {row.at_least:g}"
        missed |= verdict == "MISSED"
        line = f"{verdict:7}{row.what:40}{row.value:8.2f} {row.unit:12}{target:14}{row.note}"
        print(line.rstrip(), flush=True)
    return int(missed)
