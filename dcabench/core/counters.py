"""Counts what a method uses besides time and memory, such as an LLM's tokens."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Real

from dcabench.core.errors import WrongAnswerError

MOST_COUNTERS, LONGEST_NAME = 20, 60  # each has a column and a figure
_LARGEST_AMOUNT = 1e18

_lock = threading.Lock()
_current: dict[str, float] | None = None  # no context variable: a method's threads count too


def count(name: str, amount: float = 1) -> None:
    """Add `amount` to a counter of the current call. A sweep reports it as `NAME_per_doc`."""
    words = " ".join(name.split()) if isinstance(name, str) else ""
    if not (0 < len(words) <= LONGEST_NAME and words.isprintable()):
        raise WrongAnswerError(
            f"bad counter name {name!r:.70}; valid: 1 to {LONGEST_NAME} printable characters"
        )
    if not (isinstance(amount, Real) and 0 <= float(amount) <= _LARGEST_AMOUNT):
        raise WrongAnswerError(f"bad count {amount!r:.40} of {words}; valid: a number from 0")
    with _lock:
        if _current is not None:
            _current[words] += float(amount)


class CountLog:
    """The counts of a worker's calls, by the number of the call."""

    def __init__(self) -> None:
        self._calls: dict[int, dict[str, float]] = {}
        self._names: dict[str, None] = {}

    @contextmanager
    def recording(self, number: int) -> Iterator[None]:
        global _current
        _current = counts = defaultdict[str, float](float)
        try:
            yield
        finally:
            with _lock:
                _current = None
        if counts:
            self._calls[number] = counts
            self._names |= dict.fromkeys(counts)
        if len(self._names) > MOST_COUNTERS:
            raise WrongAnswerError(f"too many counters; valid: up to {MOST_COUNTERS} names")

    def sums(self, numbers: Iterable[int]) -> dict[str, float]:
        """Each counter's sum over these calls."""
        calls = [self._calls[number] for number in numbers if number in self._calls]
        return {name: math.fsum(call.get(name, 0) for call in calls) for name in self._names}
