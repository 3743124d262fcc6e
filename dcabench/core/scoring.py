"""Turns scoring counts for each document into metrics and paired differences, with intervals.

Whole documents are resampled, because errors cluster within them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import NormalDist
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dcabench.core.interfaces import Selection, Sized, Tally, Workload
from dcabench.core.records import ALL, DocumentScores
from dcabench.core.statistics import CONFIDENCE, Estimate, mean, student

SLICES_CAUTION = (
    "The slices overlap, and their intervals are not corrected for their number: "
    "of equally good methods, one interval in 20 excludes 0."
)
SLICES_RECALL = "From raw text, a slice other than `all` gives recall."
TIE_POINTS = 1  # two accuracies tie only if they are known to be this close

Outcome = Literal["better", "worse", "tie", "unclear"]

_RESAMPLES = 2000
_PERCENTILES = 2.5, 97.5
_DRAWS_AT_ONCE = 1 << 16  # documents; it bounds the memory


def metrics(tally: Tally | None) -> dict[str, float]:
    """Compute a tally's metrics, the headline first. Empty if it is incomplete or has no gold."""
    if tally is None or tally.incomplete:
        return {}
    with np.errstate(invalid="ignore", divide="ignore"):
        values = {name: float(value) for name, value in tally.metrics(tally.counts.sum(0)).items()}
    return values if np.isfinite(next(iter(values.values()))) else {}


def bootstrap(tally: Tally | None) -> dict[str, Estimate]:
    """Compute a tally's metrics with 95% percentile intervals. One document gives no interval."""
    values = metrics(tally)
    if tally is None or not values or len(tally.counts) < 2:
        return {name: Estimate(value) for name, value in values.items()}
    with np.errstate(invalid="ignore", divide="ignore"):
        draws = tally.metrics(_resampled_sums(tally.counts))
    return {
        name: Estimate(value, *map(float, np.nanpercentile(draws[name], _PERCENTILES)))
        for name, value in values.items()
    }


def _resampled_sums(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """[documents, k] -> [resamples, k]. As many documents get the same draws, which pairs them."""
    rng, documents, sums = np.random.default_rng(0), len(counts), []
    step = max(1, _DRAWS_AT_ONCE // documents)
    for done in range(0, _RESAMPLES, step):
        rows = min(step, _RESAMPLES - done)
        drawn = rng.integers(documents, size=(rows, documents))
        sums.append(np.transpose([column[drawn].sum(axis=1) for column in counts.T]))
    return np.concatenate(sums)


def slice_scores(tally: Tally, mentions: int) -> dict[str, DocumentScores]:
    """The headline metric by document, for each slice. `mentions` is the size of all the data.

    A task without slices, whose metric may be no ratio of sums, gets jackknife pseudo-values.
    """
    if tally.slices:
        return tally.slices()
    total, documents = tally.counts.sum(axis=0), len(tally.counts)
    with np.errstate(invalid="ignore", divide="ignore"):
        values = next(iter(tally.metrics(np.vstack([total, total - tally.counts])).values()))
    value, without = values[0], np.nan_to_num(values[1:], nan=values[0])  # each document
    earned = value + (documents - 1) * (without.mean() - without)
    return {ALL: document_scores(mentions, earned, np.ones(documents))}


def document_scores(
    mentions: int, earned: NDArray[np.float64], possible: NDArray[np.float64]
) -> DocumentScores:
    return DocumentScores(
        mentions=mentions, earned=tuple(earned.tolist()), possible=tuple(possible.tolist())
    )


def mean_scores(
    passes: Sequence[dict[str, DocumentScores]], weights: Sequence[float]
) -> dict[str, DocumentScores]:
    """Average the scores of several passes over the same documents."""
    if all(scores == passes[0] for scores in passes):
        return passes[0]
    averaged = {}
    for name, first in passes[0].items():
        own = [(one.earned, one.possible) for one in (scores.get(name, first) for scores in passes)]
        averaged[name] = document_scores(first.mentions, *np.average(own, 0, weights))
    return averaged


def paired_difference(*seeds: tuple[DocumentScores, DocumentScores]) -> Estimate:
    """How far the first of a pair is ahead on the same documents, with a 95% interval.

    Both are resampled with the same draws. Several pairs, one for each seed, give their mean, and
    the seeds' own interval is added in quadrature. Only equal scores give an interval of no width.
    """
    over_seeds = mean([accuracy_of(ours) - accuracy_of(theirs) for ours, theirs in seeds])
    value = over_seeds.value
    documents = int(np.any([side.possible for pair in seeds for side in pair], axis=0).sum())
    if documents < 2:
        return Estimate(value)
    draws = np.mean([_draws(ours) - _draws(theirs) for ours, theirs in seeds], axis=0)
    # Percentiles lie too close for few documents, so they are widened as Student's t would be.
    normal = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    widening = math.sqrt(documents / (documents - 1)) * student(documents - 1) / normal
    below, above = widening * (np.nanpercentile(draws, _PERCENTILES) - value)
    if any(ours != theirs for ours, theirs in seeds):
        # No resample shows an outcome that no mention had, yet this share of all may have it.
        unseen = 1 - ((1 - CONFIDENCE) / 2) ** (1 / seeds[0][0].mentions)
        below, above = min(below, -unseen * (1 + value)), max(above, unseen * (1 - value))
    reach = 0 if over_seeds.high is None else over_seeds.high - value
    low, high = value - math.hypot(below, reach), value + math.hypot(above, reach)
    return Estimate(value, max(low, -1.0), min(high, 1.0))


def gap_outcome(gap: Estimate) -> Outcome:
    """What a paired difference in accuracy shows of the first of the two."""
    if gap.low is None or gap.high is None:
        return "unclear"
    if not gap.low <= 0 <= gap.high:
        return "better" if gap.value > 0 else "worse"
    return "tie" if 100 * max(-gap.low, gap.high) <= TIE_POINTS else "unclear"


def accuracy_of(scores: DocumentScores) -> float:
    return math.fsum(scores.earned) / math.fsum(scores.possible)


@lru_cache(maxsize=1024)  # a report sets each point against many others
def _draws(scores: DocumentScores) -> NDArray[np.float64]:
    sums = _resampled_sums(np.transpose([scores.earned, scores.possible]))
    with np.errstate(invalid="ignore", divide="ignore"):
        draws: NDArray[np.float64] = sums[:, 0] / sums[:, 1]
    return draws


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
