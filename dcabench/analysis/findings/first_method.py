"""What a run's other series are measured against: its first method."""

from dcabench.analysis.findings.crossovers import SPEED
from dcabench.analysis.formatting import SeriesKey, size_of
from dcabench.analysis.setups import Setup
from dcabench.core.records import Record, Run


def first_series(run: Run) -> SeriesKey:
    """The first in the plan, passing over any method that is unranked throughout."""
    planned = [SeriesKey.of(point) for point in run.manifest.points]
    ranked = {record.point.method for record in run.records if not record.unranked}
    barred = {record.point.method for record in run.records} - ranked
    return next((series for series in planned if series.method not in barred), planned[0])


def first_records(setup: Setup, first: SeriesKey, record: Record) -> list[Record]:
    """The first method's ranked times at this record's size, the fastest backend first."""
    found = [
        other
        for other in setup.ranked
        if (other.point.method, other.point.variant) == (first.method, first.variant)
        and size_of(other.point) == size_of(record.point)
        and SPEED.cost(other)
    ]
    return sorted(found, key=lambda other: SPEED.cost(other) or 0)
