"""What the page's chooser is given: each method's measured sizes. `estimates.js` reads them."""

from collections.abc import Iterator, Mapping, Sequence

from dcabench.analysis.accounts import P99, TOTAL_MEMORY, cost_per_million
from dcabench.analysis.cautions import accuracy_cautions
from dcabench.analysis.energy import on_gpu, total_joules
from dcabench.analysis.findings.crossovers import SPEED
from dcabench.analysis.findings.frontier import Budget, advise
from dcabench.analysis.formatting import FAILURES, MIB, SeriesKey, one_line, ordered_series
from dcabench.analysis.page.measurements import mean_sizes
from dcabench.analysis.page.names import model_name
from dcabench.analysis.page.origins import Origins
from dcabench.analysis.quantities import peak_bytes
from dcabench.analysis.setups import Setup
from dcabench.core.records import Record
from dcabench.core.statistics import seconds_per_doc


def chooser_data(
    setups: Sequence[Setup], origins: Origins, budget: Budget, price: float | None
) -> dict[str, object] | None:
    """Runs with an accuracy come first. None if no inference was timed."""
    timed = [setup for setup in setups if not setup.training]
    timed.sort(key=lambda setup: all(record.accuracy is None for record in setup.records))
    choices = [choice for setup in timed for choice in _choices(setup, origins, budget, price)]
    limits = {
        "ms": budget.seconds and budget.seconds * 1e3,
        "total": budget.total_memory_bytes and budget.total_memory_bytes / MIB,
        "peak": budget.memory_bytes and budget.memory_bytes / MIB,
        "p99": budget.p99_seconds and budget.p99_seconds * 1e3,
    }
    return {"choices": choices, "budgets": _known(limits)} if choices else None


def _choices(
    setup: Setup, origins: Origins, budget: Budget, price: float | None
) -> Iterator[dict[str, object]]:
    """Documents of their own lengths and resized ones are different data."""
    for own in dict.fromkeys(record.point.mentions is None for record in setup.records):
        records = [record for record in setup.records if (record.point.mentions is None) == own]
        if not (done := [record for record in records if seconds_per_doc(record)]):
            continue
        length = max(1, round(mean_sizes(done[0])[0] or 0))
        scored = any(record.accuracy is not None for record in done)
        start = _start(setup, done, budget).point
        order = ordered_series(record.point for record in records)
        kind = [f"{setup.point.workload} data", "own lengths" * own, "with accuracy" * scored]
        yield {
            "label": one_line(f"{setup.label}: {', '.join(filter(None, kind))}"),
            "name": one_line(setup.label),
            "task": setup.point.task,
            "description": one_line(setup.description),
            "origin": origins.of(setup.run).anchor,
            "metric": one_line(setup.labels.accuracy),
            "gpu": on_gpu(done[0]),
            "ownLengths": own,
            "cautions": accuracy_cautions(done, brief=True),
            "start": [start.mentions or length, start.candidates],
            "methods": [
                {
                    "name": model_name(setup.run, series),
                    "backend": one_line(series.backend),
                    "points": [
                        _point(record, length, price) | {"ties": _ties(record, done, order)}
                        for record in records
                        if SeriesKey.of(record.point) == series
                    ],
                }
                for series in order
            ],
        }


def _start(setup: Setup, done: Sequence[Record], budget: Budget) -> Record:
    """The best choice within the budgets, or else the largest size that has a result in them."""
    advised = [one.best for one in advise(setup, budget) if one.best and one.best in done]
    fitting = [record for record in done if budget.admits(record) and not record.unranked]
    options = (advised if budget != Budget() else []) or fitting or done
    return max(options, key=lambda record: record.point.candidates * (record.point.mentions or 1))


def _ties(record: Record, done: Sequence[Record], order: Sequence[SeriesKey]) -> list[int]:
    """The places of the series that are as fast at this size, by the ratio's paired interval."""
    size = record.point.mentions, record.point.candidates
    return [
        order.index(SeriesKey.of(other.point))
        for other in done
        if other is not record
        and (other.point.mentions, other.point.candidates) == size
        and not SPEED.clear(record, other)
    ]


def _point(record: Record, length: int, price: float | None) -> dict[str, object]:
    size = {"mentions": record.point.mentions or length, "candidates": record.point.candidates}
    if (time := seconds_per_doc(record)) is None:
        return {**size, "failure": FAILURES.get(record.status, "not timed")}
    time, peak = time.scaled(1e3), peak_bytes(record)
    mentions, candidates = mean_sizes(record)
    low, high = record.accuracy_interval or (None, None)
    shares = {"accuracy": record.accuracy, "accuracyLow": low, "accuracyHigh": high}
    values = {
        "ms": time.value,
        "msLow": time.low,
        "msHigh": time.high,
        "total": TOTAL_MEMORY.shown(record),
        "peak": peak and peak / MIB,
        "p99": P99.shown(record),
        "joules": total_joules(record).gross_per_doc,
        "price": cost_per_million(price, record),
        "meanMentions": mentions,
        "meanCandidates": candidates,
    } | {name: share and 100 * share for name, share in shares.items()}
    barred = [*map(str, record.unranked), *["it sees the gold labels"] * record.diagnostic]
    texts = {"barred": barred, "warnings": list(map(str, record.warnings))}
    return {**size, **_known(values), **{k: [*map(one_line, v)] for k, v in texts.items() if v}}


def _known(values: Mapping[str, float | None]) -> dict[str, float]:
    """Rounded, so that a change of unit cannot put a value just over an equal budget."""
    return {name: float(f"{value:.9g}") for name, value in values.items() if value is not None}
