"""Accuracy, micro F1 and gold recall."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dcabench.core.interfaces import Tally
from dcabench.linking.backend import PRUNED, Prediction
from dcabench.linking.features.documents import NO_CHOICE, Document


def tally(documents: Sequence[Document], predictions: Sequence[Prediction]) -> Tally:
    """Only mentions with a gold entity count, whether or not it is among their candidates."""
    counts = []
    for document, (choices, scores, _) in zip(documents, predictions, strict=True):
        gold = document.gold
        in_kb, listed = gold != NO_CHOICE, gold >= 0
        survives = scores[(document.candidates.offsets[:-1] + gold)[listed]] != PRUNED
        answered, correct = in_kb & (choices != NO_CHOICE), listed & (choices == gold)
        counts.append([in_kb.sum(), answered.sum(), correct.sum(), survives.sum()])
    return Tally(np.array(counts, np.float64), _metrics)


def _metrics(sums: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
    mentions, answered, correct, reachable = sums.T
    return {
        "accuracy": correct / mentions,
        "micro_f1": 2 * correct / (answered + mentions),
        "gold_recall": reachable / mentions,
    }
