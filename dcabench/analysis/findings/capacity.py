"""What each series carried under load: its ceiling, and its highest rate within a budget."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dcabench.analysis.formatting import (
    FAILURES,
    SeriesKey,
    listed,
    one_line,
    ordered_series,
    size_label,
    size_of,
)
from dcabench.analysis.metrics import (
    ACCURACY,
    COST,
    MEAN_LATENCY,
    P50,
    P95,
    P99,
    THROUGHPUT,
    TOTAL_MEMORY,
)
from dcabench.analysis.names import with_backend
from dcabench.analysis.setups import Setup
from dcabench.core.records import NOT_TRIED, Record

UNDER_LOAD = (THROUGHPUT, MEAN_LATENCY, P50, P95, P99, TOTAL_MEMORY, COST, ACCURACY)
LOAD_NOTE = (
    "Documents arrive at random, and latency runs from their arrival. A series ends at its first "
    "overload, whose throughput is the most that it can answer."
)


def by_size(setup: Setup) -> dict[str, list[Record]]:
    """The points that were tried, by the name of their size and workers, lowest rate first."""
    groups = defaultdict(list)
    tried = (record for record in setup.records if not record.detail.startswith(NOT_TRIED))
    for record in sorted(tried, key=lambda r: (size_of(r.point), r.point.workers, r.point.rate)):
        groups[size_label(replace(record.point, rate=None))].append(record)
    return groups


def load_curves(setup: Setup) -> Iterator[tuple[str, list[Record]]]:
    """Each series' points at each size, with a name."""
    for size, records in by_size(setup).items():
        for series in ordered_series(record.point for record in records):
            own = [record for record in records if SeriesKey.of(record.point) == series]
            mark = ", unranked" * any(record.unranked for record in own)
            yield f"{with_backend(setup.names[series], series.backend + mark)}, at {size}", own


def _highest_rate(records: Sequence[Record], budget_s: float) -> Record | None:
    """Of one curve's points, lowest rate first, the last whose 99th percentile is within budget."""
    return next((r for r in reversed(records) if (P99.value(r) or float("inf")) <= budget_s), None)


def capacity_sentences(setup: Setup) -> list[str]:
    """One for each series and size."""
    budget_s = setup.run.manifest.p99_budget_s
    return [
        one_line(f"{label}, {'; '.join(_clauses(records, budget_s))}.")
        for label, records in load_curves(setup)
    ]


def _clauses(records: Sequence[Record], budget_s: float | None) -> Iterator[str]:
    done = [record for record in records if record.status == "ok"]
    if budget_s is not None and done:
        yield from _within(done, budget_s)
    elif done:
        yield f"keeps up with {done[-1].point.rate:g} documents a second"
    failed = next((record for record in records if record.status != "ok"), None)
    if failed is None:
        yield "no higher rate was offered"
    elif ceiling := THROUGHPUT.value(failed):
        most = THROUGHPUT.text(ceiling)
        yield f"is overloaded at {failed.point.rate:g} a second, and answers at most {most}"
    else:
        yield f"fails at {failed.point.rate:g} a second ({FAILURES[failed.status]})"


def _within(done: Sequence[Record], budget_s: float) -> Iterator[str]:
    budget, best = f"a p99 of {1e3 * budget_s:g} ms", _highest_rate(done, budget_s)
    unknown = [record for record in done if P99.value(record) is None]
    over = [record for record in done if (P99.value(record) or 0) > budget_s]
    if best:
        yield f"serves {best.point.rate:g} documents a second within {budget}"
        if over:
            yield f"misses that at {_rates(over)}"
    elif over:
        yield f"serves no measured rate within {budget}"
    if unknown:
        yield f"had too few arrivals for a p99 at {_rates(unknown)} a second (raise --max-time)"


def _rates(records: Sequence[Record]) -> str:
    return listed(f"{record.point.rate:g}" for record in records)
