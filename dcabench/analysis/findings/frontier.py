"""Accuracy against cost: the frontier, and the best choice under a budget."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from dcabench.analysis.accounts import P99, total_bytes
from dcabench.analysis.findings.crossovers import SPEED
from dcabench.analysis.formatting import SeriesKey
from dcabench.analysis.quantities import peak_bytes
from dcabench.analysis.setups import Setup
from dcabench.core.records import Record


@dataclass(frozen=True, slots=True)
class Budget:
    seconds: float | None = None  # per document
    memory_bytes: int | None = None  # above the loaded model and data
    total_memory_bytes: int | None = None
    p99_seconds: float | None = None  # of a call

    def admits(self, record: Record) -> bool:
        """A cost that was not measured does not meet a limit."""
        return all(cost is not None and cost <= limit for limit, cost in self._limited(record))

    def excludes(self, record: Record) -> bool:
        """Whether a measured cost is over its limit."""
        return any(cost is not None and cost > limit for limit, cost in self._limited(record))

    def _limited(self, record: Record) -> list[tuple[float, float | None]]:
        pairs = (
            (self.seconds, SPEED.cost(record)),
            (self.memory_bytes, peak_bytes(record)),
            (self.total_memory_bytes, total_bytes(record)),
            (self.p99_seconds, P99.read(record)),
        )
        return [(limit, cost) for limit, cost in pairs if limit is not None]


@dataclass(frozen=True, slots=True)
class Advice:
    """For one setup and one document length."""

    setup: Setup
    mentions: int | None
    scored: bool  # whether any point has an accuracy, within the budget or not
    options: list[Record]  # within the budget: each model's best point, and the frontier
    best: Record | None  # the most accurate
    thrifty: Record | None  # the fastest within the best's interval, if that is another
    unknown: list[Record]  # left out only because a cost that has a limit was not measured


def frontier(records: Sequence[Record], cost: Callable[[Record], float | None]) -> list[Record]:
    """By rising cost, the points that are more accurate than every cheaper one.

    Oracles and unranked points stay out.
    """
    fair = [record for record in records if not record.diagnostic and not record.unranked]
    rated = [(c, r.accuracy, r) for r in fair if (c := cost(r)) is not None]
    scored = [(c, accuracy, r) for c, accuracy, r in rated if accuracy is not None]
    found, best = [], -1.0
    for _, accuracy, record in sorted(scored, key=lambda item: (item[0], -item[1])):
        if accuracy > best:
            found.append(record)
            best = accuracy
    return found


def advise(setup: Setup, budget: Budget) -> Iterator[Advice]:
    timed = [record for record in setup.ranked if SPEED.cost(record) is not None]
    # Another length is another workload, not a choice.
    for mentions in dict.fromkeys(record.point.mentions for record in timed):
        alike = [record for record in timed if record.point.mentions == mentions]
        fitting = sorted(filter(budget.admits, alike), key=_merit)
        by_model = {SeriesKey.of(record.point).model: record for record in fitting}
        front = frontier(fitting, SPEED.cost)
        chosen = {record.point for record in (*by_model.values(), *front)}
        best, thrifty = front[-1] if front else None, None
        if best and (interval := best.accuracy_interval):
            thrifty = next((r for r in front[:-1] if (r.accuracy or 0) >= interval[0]), None)
        options = [record for record in reversed(fitting) if record.point in chosen]
        scored = any(record.accuracy is not None for record in alike)
        unknown = [r for r in alike if not budget.admits(r) and not budget.excludes(r)]
        yield Advice(setup, mentions, scored, options, best, thrifty, unknown)


def _merit(record: Record) -> tuple[float, float, float]:
    """Accuracy or, without one, the number of candidates; then speed."""
    speed = -(SPEED.cost(record) or 0)
    if record.accuracy is None:
        return -1, record.point.candidates, speed
    return record.accuracy, 0, speed
