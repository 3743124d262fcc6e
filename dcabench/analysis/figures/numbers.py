"""The cells of a figure's CSV file."""

from dcabench.analysis.setups import Setup
from dcabench.core.records import Record
from dcabench.core.statistics import Estimate


def point_cells(setup: Setup, record: Record) -> dict[str, object]:
    """What tells a point from the others, under the names of `results.csv`."""
    point = record.point
    names = "method", "variant", "backend", "candidates", "mentions"
    return {"setup": setup.name} | {name: getattr(point, name) for name in names}


def estimate_cells(label: str, value: Estimate | None) -> dict[str, object]:
    numbers = (value.value, value.low, value.high) if value else (None, None, None)
    return dict(zip((label, "95% low", "95% high"), numbers, strict=True))
