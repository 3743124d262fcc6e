"""Accuracy, micro F1 and gold recall."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dcabench.core.interfaces import Tally
from dcabench.linking.answers import Answer, Links, as_links
from dcabench.linking.backend import PRUNED
from dcabench.linking.data.annotations import Labelled


def tally(documents: Sequence[Labelled], answers: Sequence[Answer]) -> Tally:
    """Count answers for scoring. Every mention with a gold entity counts, candidate or not."""
    pairs = zip(documents, answers, strict=True)
    counts = [_counts(one, as_links(answer, one.document)) for one, answer in pairs]
    return Tally(np.array(counts, np.float64), _metrics)


def _counts(labelled: Labelled, links: Links) -> list[int]:
    scored = answered = correct = reachable = start = 0
    mentions = labelled.document.mentions
    for mention, gold, entity in zip(mentions, labelled.gold, links.entities, strict=True):
        if gold is not None:
            slots = (at for at, one in enumerate(mention.candidates, start) if one.id in gold)
            scored += 1
            answered += entity is not None
            correct += entity in gold
            reachable += any(links.scores is None or links.scores[at] != PRUNED for at in slots)
        start += len(mention.candidates)
    return [scored, answered, correct, reachable]


def _metrics(sums: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
    mentions, answered, correct, reachable = sums.T
    return {
        "accuracy": correct / mentions,
        "micro_f1": 2 * correct / (answered + mentions),
        "gold_recall": reachable / mentions,
    }
