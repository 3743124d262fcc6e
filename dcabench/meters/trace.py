"""Resident memory over time, sampled with memory-profiler."""

from collections.abc import Callable
from operator import itemgetter

from dcabench.meters.clock import Clock

INTERVAL_S = 0.001
MAX_SAMPLES = 200

Sample = tuple[float, int]  # seconds, bytes


def resident_bytes() -> int:
    from memory_profiler import memory_usage  # late, so that only a worker imports it

    # Given a callable, memory_usage forks a child, may call it again, and kills every descendant
    # if it raises. Given a pid (-1 is our own), it only takes one sample.
    (mebibytes,) = memory_usage(-1, interval=0)
    return round(float(mebibytes) * 2**20)


class _Peaks:
    """Keeps the highest sample of each interval. Intervals double, which bounds the memory."""

    def __init__(self, limit: int) -> None:
        self.samples: list[Sample] = []
        self._limit = limit  # even
        self._stretch = 1
        self._seen = 0

    def add(self, sample: Sample) -> None:
        if self._seen % self._stretch:
            self.samples[-1] = max(self.samples[-1], sample, key=itemgetter(1))
        else:
            if len(self.samples) == self._limit:
                pairs = zip(self.samples[::2], self.samples[1::2], strict=True)
                self.samples = [max(pair, key=itemgetter(1)) for pair in pairs]
                self._stretch *= 2
            self.samples.append(sample)
        self._seen += 1


def trace_memory(
    run: Callable[[], object], clock: Clock, read: Callable[[], int] = resident_bytes
) -> list[Sample]:
    """Call `run` once. Return seconds since its start, with bytes above the level at its start."""
    peaks = _Peaks(MAX_SAMPLES - 2)
    with clock.every(INTERVAL_S, lambda: peaks.add((clock.now(), read()))):
        baseline = read()  # by now the sampling thread has its own stack and heap
        started = clock.now()
        result = run()
        last = (clock.now(), read())
    del result  # held until here so that even a call too short to sample shows its output
    during = [sample for sample in peaks.samples if started < sample[0] < last[0]]
    return [(0.0, 0)] + [(at - started, max(0, size - baseline)) for at, size in [*during, last]]
