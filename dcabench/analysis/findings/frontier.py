"""Accuracy against cost: the frontier, and the best choice under a budget."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from dcabench.analysis.comparison import outcome
from dcabench.analysis.formatting import SeriesKey
from dcabench.analysis.metrics import ACCURACY, COST, TIME, Metric, counters
from dcabench.analysis.setups import Setup
from dcabench.core.records import Record

Budget = Mapping[Metric, float]  # the most that each may be, in its column's unit


def within(budget: Budget, record: Record) -> bool | None:
    """Whether a point meets every limit. None if it meets those that were measured, but not all."""
    costs = [(metric.value(record), limit) for metric, limit in budget.items()]
    if any(cost is not None and cost > limit for cost, limit in costs):
        return False
    return None if any(cost is None for cost, _ in costs) else True


@dataclass(frozen=True, slots=True)
class Advice:
    """For one setup and one document length."""

    setup: Setup
    mentions: int | None
    scored: bool  # whether any point has an accuracy, within the budget or not
    options: list[Record]  # within the budget: each model's best point, and the frontiers
    best: Record | None  # the most accurate
    thrifty: Record | None  # the fastest that is not clearly less accurate, if that is another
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
    timed = [record for record in setup.ranked if TIME.value(record) is not None]
    # Another length is another workload, not a choice.
    for mentions in dict.fromkeys(record.point.mentions for record in timed):
        alike = [record for record in timed if record.point.mentions == mentions]
        fitting = sorted((record for record in alike if within(budget, record)), key=_merit)
        by_model = {SeriesKey.of(record.point).model: record for record in fitting}
        front = frontier(fitting, TIME.value)
        cheap = (r for cost in (COST, *counters(alike)) for r in frontier(fitting, cost.value))
        chosen = {record.point for record in (*by_model.values(), *front, *cheap)}
        best, thrifty = front[-1] if front else None, None
        if best and best.accuracy_interval:
            thrifty = next((r for r in front[:-1] if outcome(r, best, ACCURACY) != "worse"), None)
        options = [record for record in reversed(fitting) if record.point in chosen]
        scored = any(record.accuracy is not None for record in alike)
        unknown = [record for record in alike if within(budget, record) is None]
        yield Advice(setup, mentions, scored, options, best, thrifty, unknown)


def _merit(record: Record) -> tuple[float, float, float]:
    """Accuracy or, without one, the number of candidates; then speed."""
    speed = -(TIME.value(record) or 0)
    if record.accuracy is None:
        return -1, record.point.candidates, speed
    return record.accuracy, 0, speed
