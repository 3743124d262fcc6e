"""The growth of a setup's curves in time, memory and operations."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from dcabench.analysis.findings.growth import Growth, fit_growth
from dcabench.analysis.formatting import SeriesKey, mean_size, ordered_series
from dcabench.analysis.quantities import (
    FEATURES,
    RESOLVED_BYTES,
    operations,
    peak_bytes,
    share_without_features,
)
from dcabench.analysis.setups import AXES, Curve, Setup
from dcabench.core.records import Record
from dcabench.core.statistics import documents, paired_values, process_values, seconds_per_call

TIME, MEMORY, OPERATIONS = "time", "memory", "operations"


@dataclass(frozen=True, slots=True)
class Scaling:
    curve: Curve
    quantity: str
    sizes: list[float]  # those that were fitted, rising
    growth: Growth
    paired: bool = False  # its sizes were timed in the same sets

    @property
    def span(self) -> str:
        ends = dict.fromkeys(self.sizes[:1] + self.sizes[-1:])
        words = " to ".join(map(mean_size, ends))
        return f"{words} (by document)" if len(self.curve.records) == 1 else words


def real_size(record: Record, axis: str) -> float:
    """The mean of what was run. On real data the point's own number is only a cap."""
    mentions = sum(call.mentions for call in record.calls)
    if axis == "mentions":
        return mentions / max(documents(record), 1)
    return sum(call.candidates for call in record.calls) / max(mentions, 1)


def _time_without_features(record: Record) -> list[float]:
    rest = share_without_features(record)
    return [seconds * rest for seconds in process_values(record) if rest > 0]


def _memory(record: Record) -> list[float]:
    peak = peak_bytes(record)
    return [peak] if peak and peak >= RESOLVED_BYTES else []


def _operations(record: Record) -> list[float]:
    return [count] if (count := operations(record)) else []


_READERS: dict[str, Callable[[Record], list[float]]] = {
    TIME: process_values,
    f"time without {FEATURES}": _time_without_features,
    MEMORY: _memory,
    OPERATIONS: _operations,
}


def scalings(setup: Setup) -> Iterator[Scaling]:
    for series in ordered_series(record.point for record in setup.ranked):
        for axis in AXES:
            for curve in setup.curves(axis, series):
                for quantity, read in _READERS.items():
                    yield from _along(curve, quantity, read)
        if not setup.sweeps("mentions"):
            yield from _by_document(setup, series)


def _along(curve: Curve, quantity: str, read: Callable[[Record], list[float]]) -> Iterator[Scaling]:
    # Caps above every mention's count repeat a size; the last one stands.
    records = {size: r for r in curve.records if read(r) and (size := real_size(r, curve.axis))}
    if not records:
        return
    costs = {size: read(record) for size, record in records.items()}
    speeds = {size: record.matrix_flops_per_s or 0.0 for size, record in records.items()}
    timed = quantity.startswith(TIME)
    if paired := paired_values(list(records.values())) if timed else None:
        for (size, record), values in zip(records.items(), paired, strict=True):
            share = 1 if quantity == TIME else share_without_features(record)
            costs[size] = [share * seconds for seconds in values]
        growth = fit_growth(costs, paired=True)
    else:
        growth = fit_growth(costs, speeds if timed and all(speeds.values()) else None)
    yield Scaling(curve, quantity, sorted(costs), growth, bool(paired))


def _by_document(setup: Setup, series: SeriesKey) -> Iterator[Scaling]:
    """Growth in mentions from the documents' own lengths, at the most candidates."""
    timed = [r for r in setup.of(series) if r.point.batch_size == 1 and process_values(r)]
    if not timed:
        return
    record = timed[-1]
    costs: dict[float, list[float]] = defaultdict(list)
    for call, seconds in zip(record.calls, seconds_per_call(record), strict=True):
        if call.mentions and seconds > 0:
            costs[call.mentions].append(seconds)
    if len(costs) > 1:
        curve = Curve(setup, series, "mentions", record.point.candidates, [record])
        yield Scaling(curve, TIME, sorted(costs), fit_growth(costs))
