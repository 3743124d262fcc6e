"""What the page's chooser is given: each method's measured sizes. `estimates.js` reads them."""

from collections.abc import Iterator, Mapping, Sequence

from dcabench.analysis.comparison import outcome
from dcabench.analysis.energy import on_gpu
from dcabench.analysis.findings.frontier import Budget, advise, within
from dcabench.analysis.formatting import (
    FAILURES,
    SeriesKey,
    one_line,
    ordered_series,
    size_of,
)
from dcabench.analysis.metrics import ACCURACY, COST, ENERGY, P99, PEAK, TIME, TOTAL_MEMORY
from dcabench.analysis.page.measurements import mean_sizes
from dcabench.analysis.page.origins import Origins
from dcabench.analysis.setups import Setup, accuracy_cautions
from dcabench.core.interfaces import IDS
from dcabench.core.records import Record
from dcabench.core.statistics import seconds_per_doc

_KEYS = {  # what the scripts call each metric
    TIME: "ms",
    TOTAL_MEMORY: "total",
    PEAK: "peak",
    P99: "p99",
    ENERGY: "joules",
    COST: "price",
    ACCURACY: "accuracy",
}


def chooser_data(
    setups: Sequence[Setup], origins: Origins, budget: Budget
) -> dict[str, object] | None:
    """Runs with an accuracy come first. None if no inference was timed."""
    timed = [setup for setup in setups if not setup.training]
    timed.sort(key=lambda setup: not _compares_accuracy(setup.records))
    choices = [choice for setup in timed for choice in _choices(setup, origins, budget)]
    limits = {_KEYS[metric]: limit * metric.unit.scale for metric, limit in budget.items()}
    slack = TOTAL_MEMORY.slack * TOTAL_MEMORY.unit.scale
    return {"choices": choices, "budgets": _known(limits), "slack": slack} if choices else None


def _compares_accuracy(records: Sequence[Record]) -> bool:
    """Whether two models have an accuracy, or the only one has."""
    timed = [record for record in records if seconds_per_doc(record)]
    scored = {SeriesKey.of(one.point).model for one in timed if one.accuracy is not None}
    return len(scored) > 1 or len(scored) == len({SeriesKey.of(r.point).model for r in timed})


def _choices(setup: Setup, origins: Origins, budget: Budget) -> Iterator[dict[str, object]]:
    """Documents of their own lengths and resized ones are different data."""
    for own in dict.fromkeys(record.point.mentions is None for record in setup.records):
        records = [record for record in setup.records if (record.point.mentions is None) == own]
        if not (done := [record for record in records if seconds_per_doc(record)]):
            continue
        length = max(1, round(mean_sizes(done[0])[0] or 0))
        scored = _compares_accuracy(done)
        start = _start(setup, done, budget).point
        order = ordered_series(record.point for record in records)
        clock = f"from {setup.point.input}" * (setup.point.input != IDS)
        kind = [f"{setup.data} data", clock, "own lengths" * own, "with accuracy" * scored]
        yield {
            "label": one_line(f"{setup.label}: {', '.join(filter(None, kind))}"),
            "name": one_line(setup.label),
            "task": setup.point.task,
            "input": setup.point.input,
            "workload": setup.run.manifest.workload_hash,
            "description": one_line(setup.description),
            "origin": origins.of(setup.run).anchor,
            "metric": one_line(setup.labels.accuracy),
            "gpu": on_gpu(done[0]),
            "ownLengths": own,
            "cautions": accuracy_cautions(done, brief=True),
            "start": [start.mentions or length, start.candidates],
            "methods": [
                {
                    "name": setup.names[series],
                    "backend": one_line(series.backend),
                    "points": [
                        _point(record, length) | _close_series(record, done, order)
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
    fitting = [record for record in done if within(budget, record) and not record.unranked]
    options = (advised if budget else []) or fitting or done
    return max(options, key=lambda record: record.point.candidates * (record.point.mentions or 1))


def _close_series(
    record: Record, done: Sequence[Record], order: Sequence[SeriesKey]
) -> dict[str, list[int]]:
    """The places of the series that do not clearly differ at this size, in time or accuracy."""
    peers = [
        one for one in done if one is not record and size_of(one.point) == size_of(record.point)
    ]
    return {
        key: [
            order.index(SeriesKey.of(peer.point))
            for peer in peers
            if outcome(record, peer, metric) in ("tie", "unclear")
        ]
        for key, metric in (("ties", TIME), ("asAccurate", ACCURACY))
    }


def _point(record: Record, length: int) -> dict[str, object]:
    size = {"mentions": record.point.mentions or length, "candidates": record.point.candidates}
    if TIME.value(record) is None:
        return {**size, "failure": FAILURES.get(record.status, "not timed")}
    values = dict(zip(("meanMentions", "meanCandidates"), mean_sizes(record), strict=True))
    for metric, key in _KEYS.items():
        if found := metric.shown(record):
            values |= {key: found.value, f"{key}Low": found.low, f"{key}High": found.high}
    barred = [*map(str, record.unranked), *["it sees the gold labels"] * record.diagnostic]
    texts = {"barred": barred, "warnings": list(map(str, record.warnings))}
    return {**size, **_known(values), **{k: [*map(one_line, v)] for k, v in texts.items() if v}}


def _known(values: Mapping[str, float | None]) -> dict[str, float]:
    """Rounded, so that a change of unit cannot put a value just over an equal budget."""
    return {name: float(f"{value:.9g}") for name, value in values.items() if value is not None}
