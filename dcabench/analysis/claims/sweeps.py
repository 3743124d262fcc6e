"""The parts of a run that can test a claim: one backend, one axis, one series for each method."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from dcabench.analysis.findings.scaling import real_size
from dcabench.analysis.formatting import (
    FAILURES,
    SeriesKey,
    counted,
    mean_size,
    one_line,
    ordered_series,
)
from dcabench.analysis.names import title
from dcabench.analysis.setups import OTHER_AXIS, Setup
from dcabench.core.declarations import Claims
from dcabench.core.interfaces import IDS
from dcabench.core.records import Record


@dataclass(frozen=True, eq=False)
class Sweep:
    paper: Claims
    setup: Setup
    backend: str
    axis: str
    held: int | None  # the other axis; None where documents keep their own lengths
    series: Mapping[str, SeriesKey]  # by method
    altered: tuple[str, ...]  # the methods that are not as the paper describes them

    def of(self, method: str) -> list[Record]:
        """By rising size, failed points included."""
        found = self.setup.of(self.series[method]) if method in self.series else []
        return [r for r in found if getattr(r.point, OTHER_AXIS[self.axis]) == self.held]

    def against(self, rival: str) -> list[tuple[Record, Record]]:
        """The paper's method and the rival, at each size that both have."""
        if rival not in self.series:
            return []
        return self.setup.matched(self.of(self.paper.subject), self.series[rival])

    @cached_property
    def records(self) -> list[Record]:
        return [record for method in self.series for record in self.of(method)]

    @cached_property
    def sizes(self) -> dict[int, float]:
        """The mean size of the documents, by the rising size that was asked for."""
        real = {self.size(r): real_size(r, self.axis) for r in self.records if r.calls}
        return {size: real.get(size, size) for size in sorted(map(self.size, self.records))}

    @property
    def capped(self) -> bool:
        """Whether some mention has fewer candidates than were asked for, as in real text."""
        return any(
            call.candidates < call.mentions * record.point.candidates
            for record in self.records
            for call in record.calls
        )

    @property
    def can_decide(self) -> bool:
        """Whether it times the paper's own models, and only them. Otherwise it is a check."""
        return not self.altered and self.setup.point.input == IDS

    def size(self, record: Record) -> int:
        return getattr(record.point, self.axis) or 0

    def amount(self, size: int) -> str:
        return counted(size, self.axis.removesuffix("s"))

    def cap(self, size: int) -> str:
        """What to add after a size that the documents do not reach."""
        mean = self.sizes[size]
        return f" (a cap; the mean is {mean_size(mean)})" if mean < size else ""

    @property
    def span(self) -> str:
        first, last = min(self.sizes), max(self.sizes)
        return f"{first} to " * (first < last) + self.amount(last)

    @property
    def holding(self) -> str:
        if self.held is None:
            return "the documents' own lengths"
        return counted(self.held, OTHER_AXIS[self.axis].removesuffix("s"))

    def name(self, method: str) -> str:
        if method not in self.altered:
            return title(self.paper, method)
        series = self.series[method]
        if changes := self.setup.changes(series):
            settings = ", ".join(f"{key}={value}" for key, value in changes.items())
            return one_line(f"{title(self.paper, method)} with {settings}")
        return title(self.paper, series.variant)

    def failure(self, record: Record) -> str:
        name, size = self.name(record.point.method), self.amount(self.size(record))
        return f"{name} failed at {size} ({FAILURES[record.status]})"


def sweeps(paper: Claims, setup: Setup, methods: Sequence[str], axis: str) -> Iterator[Sweep]:
    """With the methods as the paper has them, and again for each change of settings."""
    by_backend: dict[str, list[SeriesKey]] = defaultdict(list)
    for series in ordered_series(r.point for r in setup.ranked if r.point.method in methods):
        by_backend[setup.race(series)].append(series)
    learners = list(paper.learners)
    for backend, members in by_backend.items():
        groups: dict[str, dict[str, SeriesKey]] = defaultdict(dict)
        for series in sorted(members, key=lambda series: series.variant not in learners):
            # A checkpoint's name is no change, unless it names a later way of training.
            change = setup.changes(series) or series.variant * (series.variant in learners[1:])
            groups[str(change)].setdefault(series.method, series)
        for change, group in groups.items():
            chosen = groups.get("", {}) | group
            records = (record for series in group.values() for record in setup.of(series))
            for held in dict.fromkeys(getattr(r.point, OTHER_AXIS[axis]) for r in records):
                altered = tuple(group) if change else ()
                yield Sweep(paper, setup, backend, axis, held, chosen, altered)
