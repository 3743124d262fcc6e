"""The words and numbers that tables and figures share."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dcabench.core.records import Notice, NoticeKind, Point
from dcabench.core.statistics import Estimate
from dcabench.core.studies import Study

MIB = 2**20
FAILURES = {
    "oom": "out of memory",
    "timeout": "timed out",
    "error": "error",
    "overloaded": "overloaded",
}


class SeriesKey(NamedTuple):
    """The method, variant and backend that identify a series."""

    method: str
    variant: str
    backend: str

    @classmethod
    def of(cls, point: Point) -> "SeriesKey":
        return cls(point.method, point.variant, point.backend)

    @property
    def model(self) -> str:
        if f"{self.variant}-".startswith(f"{self.method}-"):  # a checkpoint named after its method
            return one_line(self.variant)
        return one_line(f"{self.method} [{self.variant}]" if self.variant else self.method)

    @property
    def label(self) -> str:
        return one_line(f"{self.model} {self.backend}")


def ordered_series(points: Iterable[Point]) -> list[SeriesKey]:
    """The distinct series in the order of the plan, with each method's kept together."""
    found = list(dict.fromkeys(map(SeriesKey.of, points)))
    methods = [series.method for series in found]
    models = [series.model for series in found]
    return sorted(found, key=lambda s: (methods.index(s.method), models.index(s.model)))


def size_of(point: Point) -> tuple[int, int]:
    """A key that sorts points by size."""
    return point.candidates, point.mentions or 0


def size_label(point: Point) -> str:
    """A point's size, and its load if it has one."""
    counts = {"candidate": point.candidates, "mention": point.mentions, "worker": point.workers}
    words = [counted(count, noun) for noun, count in counts.items() if count is not None]
    return ", ".join([*words, f"{point.rate:g} a second"] if point.rate else words)


def describe_study(study: Study) -> str:
    seeds = counted(len({trial.seed for trial in study.trials}), "seed")
    candidates = counted(study.trained_candidates, "candidate")
    return one_line(
        f"Workload: {study.workload} ({study.split}), {seeds}, trained at {candidates}."
    )


def study_label(study: Study, studies: Sequence[Study]) -> str:
    number = next(index for index, other in enumerate(studies, start=1) if other is study)
    return f"study {number}" if len(studies) > 1 else "study"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(words: Iterable[str]) -> str:
    """As in "a, b and c"."""
    found = list(words)
    return " and ".join(filter(None, [", ".join(found[:-1]), *found[-1:]]))


def rounded(value: float) -> str:
    """Format a number to three significant digits, or all its whole ones, with no exponent."""
    if value == 0:
        return "0"
    magnitude = math.floor(math.log10(abs(float(f"{value:.3g}"))))
    return f"{value:.{max(0, 2 - magnitude)}f}"


def with_interval(estimate: Estimate, decimals: int | None = None) -> str:
    value, *ends = (
        rounded(number) if decimals is None else f"{number:z.{decimals}f}"
        for number in (estimate.value, estimate.low, estimate.high)
        if number is not None
    )
    if is_very_wide(estimate):
        return f"{value} (very wide interval)"
    return f"{value} ({' to '.join(ends)})" if ends else value


def is_very_wide(estimate: Estimate) -> bool:
    """Two processes that disagree give an interval whose ends would only be rows of digits."""
    return (estimate.low or 0) > 0 and (estimate.high or 0) > 1000 * estimate.value


def mean_size(size: float) -> str:
    return f"{size:.0f}" if size % 1 == 0 else rounded(size)


def mebibytes(size: float) -> str:
    return "<0.1" if size < MIB / 10 else f"{size / MIB:.1f}"


def one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def file_stem(name: str) -> str:
    """A stored name must not lead out of a folder."""
    return "".join(letter if letter.isalnum() else "_" for letter in name)


def distinct(texts: Iterable[object]) -> str:
    return "; ".join(dict.fromkeys(one_line(str(text)) for text in texts))


def warning_kinds(warnings: Iterable[Notice]) -> str:
    """Each kind of warning once, without its particulars."""
    return distinct(one.text if one.kind is NoticeKind.OTHER else one.kind for one in warnings)
