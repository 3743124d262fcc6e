"""What `prepare` reports: irregularities in the files, and the audit of each split's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dcabench.linking.data.annotations import AnnotatedDocument, separate_gold
from dcabench.linking.data.audit import LabelCounter, LabelCounts, describe_split, make_audit
from dcabench.linking.data.sources import Irregularities
from dcabench.linking.data.text import Entity
from dcabench.linking.features.encoding import Vocabulary
from dcabench.linking.preparation.embedding import Embedding


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    entities: int
    words: int
    width: int  # 0 without vectors
    splits: Mapping[str, LabelCounts]
    irregularities: Irregularities
    notes: Sequence[str]

    def lines(self) -> list[str]:
        vectors = f"{self.words:,} words, {self.width} columns" if self.width else "no vectors"
        return [
            *(
                f"{len(places):,} {kind}; the first: {places[0]}"
                for kind, places in self.irregularities.places.items()
            ),
            *(line for name, one in self.splits.items() for line in describe_split(name, one)),
            *(f"note: {note}" for note in self.notes),
            f"{self.entities:,} entities, {vectors}",
        ]

    def as_json(self) -> dict[str, Any]:
        return {
            "entities": self.entities,
            "words": self.words,
            "width": self.width,
            "splits": {name: _split_as_json(counts) for name, counts in self.splits.items()},
            "irregularities": [
                {"kind": kind, "count": len(places), "first": places[0]}
                for kind, places in self.irregularities.places.items()
            ],
            "notes": list(self.notes),
        }


def count_labels(
    split: str,
    documents: Sequence[AnnotatedDocument],
    entities: Mapping[str, Entity],
    embedding: Embedding | None,
) -> LabelCounts:
    """Count a split's labels for the audit. The lists must still be in their source's order."""
    counter = LabelCounter(split, entities)
    labelled = [separate_gold(one, entities) for one in documents]
    for source, ranked in zip(documents, labelled, strict=True):
        counter.add(source, ranked)
    counts = counter.counts()
    if embedding is not None:
        vocabulary = Vocabulary(words=dict.fromkeys(embedding.words, 1), entities={})
        filled = dict(zip(entities, map(np.any, embedding.entity_vectors), strict=True))
        counts.has_vectors = True
        for document in (one.document for one in labelled):
            known = vocabulary.content_words(document)
            listed = [filled[one.id] for mention in document.mentions for one in mention.candidates]
            counts.tokens += len(known)
            counts.unknown_tokens += int((known == 0).sum())
            counts.candidates += len(listed)
            counts.unknown_candidates += len(listed) - int(np.count_nonzero(listed))
    return counts


def _split_as_json(counts: LabelCounts) -> dict[str, Any]:
    audit = make_audit(counts, None)
    return {
        "documents": counts.documents,
        "mentions": counts.mentions,
        "scored": counts.scored,
        **audit.figures,
        **{f"gold_recall_at_{cap}": counts.recall(cap) for cap in (1, 8, 35) if counts.scored},
        "warnings": list(audit.warnings),
    }
