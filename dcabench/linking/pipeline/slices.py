"""The slices of a split's mentions. They are fixed in advance, and no answer shapes them."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from dcabench.core.records import ALL, DocumentScores
from dcabench.core.scoring import document_scores
from dcabench.linking.corpus import Text
from dcabench.linking.data.annotations import Label
from dcabench.linking.data.text import Entity, Link
from dcabench.linking.pipeline.scoring import match_links

SLICES = (
    "gold not the first candidate",
    "entity unseen in training",
    "rare entity",
    "one-word name",
    "many candidates",
    "long document",
)
MANY_CANDIDATES = 8  # the usual limit, so that higher limits give the same slice
LONG_DOCUMENT = 30  # mentions
RARE_SHARE = 0.25  # of the gold entities, by popularity


class Slicer:
    """Says which slices a gold label is in. Candidates are those that the workload stores."""

    def __init__(self, text: Text) -> None:
        self._documents, self._trained = text.labelled, text.training_gold
        self._candidates = [
            {(one.start, one.end): one.candidates for one in labelled.document.mentions}
            for labelled in self._documents
        ]
        self._has_lists = any(any(lists.values()) for lists in self._candidates)
        golds = {id_ for one in self._documents for label in one.labels for id_ in label.gold or ()}
        self._rare = _least_popular(golds, text.entities)

    def slices(self, number: int, label: Label) -> list[str]:
        """The slices of a label of the document with this number."""
        document, gold = self._documents[number].document, label.gold or ()
        candidates = self._candidates[number].get((label.start, label.end), ())
        is_member = (
            self._has_lists and not (candidates and candidates[0].id in gold),
            self._trained and gold and self._trained.isdisjoint(gold),
            gold and self._rare.issuperset(gold),
            len(document.text[label.start : label.end].split()) == 1,
            len(candidates) >= MANY_CANDIDATES,
            len(document.mentions) >= LONG_DOCUMENT,
        )
        return [name for name, member in zip(SLICES, is_member, strict=True) if member]


def _least_popular(ids: Iterable[str], entities: Mapping[str, Entity]) -> set[str]:
    """None of them, if all are equally popular."""
    popularity = {id_: entities[id_].popularity or 0 for id_ in ids if id_ in entities}
    values = list(popularity.values()) or [0]
    limit, most = np.quantile(values, RARE_SHARE, method="lower"), max(values)
    return {id_ for id_, value in popularity.items() if value <= limit < most}


def mention_slices(
    text: Text, answers: Sequence[Sequence[str | None]]
) -> dict[str, DocumentScores]:
    """The in-KB accuracy of each slice, from an entity for each of the documents' mentions."""
    verdicts = [
        [
            (Label(mention.start, mention.end, gold), entity in gold)
            for mention, gold, entity in zip(one.document.mentions, one.gold, own, strict=True)
            if gold is not None
        ]
        for one, own in zip(text.labelled, answers, strict=True)
    ]
    return _shares(text, verdicts)


def span_slices(text: Text, answers: Sequence[Sequence[Link]]) -> dict[str, DocumentScores]:
    """F1 over all, and each slice's recall, since a false positive has no gold to slice by."""
    pairs = zip(text.labelled, answers, strict=True)
    matchings = [match_links(one, links, text.entities.resolve) for one, links in pairs]
    verdicts = [
        [(label, True) for label in hits] + [(label, False) for label in misses]
        for hits, misses, _ in matchings
    ]
    hits, wrong, missed = np.array([matching.counts() for matching in matchings], np.float64).T
    f1 = document_scores(int(np.sum(hits + missed)), 2 * hits, 2 * hits + wrong + missed)
    return _shares(text, verdicts) | {ALL: f1}


def _shares(text: Text, verdicts: Sequence[list[tuple[Label, bool]]]) -> dict[str, DocumentScores]:
    """The share of each slice that is right, from each document's labels and whether they are."""
    slicer = Slicer(text)
    counts = {name: np.zeros((2, len(verdicts))) for name in (ALL, *SLICES)}  # earned, possible
    for number, own in enumerate(verdicts):
        for label, is_right in own:
            for name in ALL, *slicer.slices(number, label):
                counts[name][0, number] += is_right
                counts[name][1, number] += 1
    return {
        name: document_scores(int(possible.sum()), earned, possible)
        for name, (earned, possible) in counts.items()
        if possible.any()
    }
