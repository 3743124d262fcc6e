"""What the page calls a model."""

from dcabench.analysis.formatting import SeriesKey, one_line
from dcabench.core.records import Run


def model_name(run: Run, series: SeriesKey) -> str:
    """The title that the user gave it in a setting, or else its method and variant."""
    for record in run.records:
        title = record.traits.title
        given = title and any(record.settings.get(key) == title for key in record.changed_settings)
        if given and SeriesKey.of(record.point) == series:
            return one_line(title)
    return series.model
