"""Turns scoring counts for each document into metrics with intervals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dcabench.core.interfaces import Selection, Sized, Tally, Workload

_RESAMPLES = 2000


class Score(NamedTuple):
    value: float
    low: float | None = None  # one document gives no interval
    high: float | None = None


def metrics(tally: Tally | None) -> dict[str, float]:
    """Compute a tally's metrics, the headline first. Empty if it is incomplete or has no gold."""
    if tally is None or tally.incomplete:
        return {}
    with np.errstate(invalid="ignore", divide="ignore"):
        values = {name: float(value) for name, value in tally.metrics(tally.counts.sum(0)).items()}
    return values if np.isfinite(next(iter(values.values()))) else {}


def bootstrap(tally: Tally | None) -> dict[str, Score]:
    """Compute a tally's metrics with 95% bootstrap percentile intervals.

    Whole documents are resampled, because errors cluster within them.
    """
    values = metrics(tally)
    if tally is None or not values or (count := len(tally.counts)) < 2:
        return {name: Score(value) for name, value in values.items()}
    rng = np.random.default_rng(0)
    sums = [tally.counts[rng.integers(count, size=count)].sum(axis=0) for _ in range(_RESAMPLES)]
    with np.errstate(invalid="ignore", divide="ignore"):
        draws = tally.metrics(np.array(sums))
    return {
        name: Score(value, *map(float, np.nanpercentile(draws[name], [2.5, 97.5])))
        for name, value in values.items()
    }


def dropped_mentions(selection: Selection, total: int) -> int:
    """Count the mentions asked for, of a split's `total`, that do not fill a last document."""
    if selection.mentions is None:
        return 0
    whole, rest = divmod(total, selection.mentions)
    return rest if selection.documents is None or selection.documents > whole else 0


def why_incomplete(documents: Sequence[Sized], dropped: int) -> str:
    """The text of `Tally.incomplete` for documents that leave out `dropped` mentions."""
    if not dropped:
        return ""
    total = dropped + sum(document.mentions for document in documents)
    return (
        f"no accuracy: --mentions {documents[0].mentions} leaves out the last {dropped} "
        f"of the split's {total} mentions"
    )


def is_cut_short(workload: Workload, selection: Selection) -> bool:
    """Whether `--documents` leaves out the rest of the split."""
    if selection.documents is None:
        return False
    longer = workload.load(replace(selection, documents=selection.documents + 1))
    return len(longer.documents) > selection.documents
