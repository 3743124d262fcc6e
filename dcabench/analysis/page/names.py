"""What the page calls a model."""

from dcabench.analysis.formatting import SeriesKey, given_title
from dcabench.core.records import Run


def model_name(run: Run, series: SeriesKey) -> str:
    """The title that the user gave it in a setting, or else its method and variant."""
    titles = (given_title(record) for record in run.records if SeriesKey.of(record.point) == series)
    return next(filter(None, titles), series.model)
