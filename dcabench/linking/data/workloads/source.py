"""The one path from annotated documents to what linkers see, with the audit of their labels.

`aida:`, `deep-ed:`, `jsonl:` and `prepare` each describe their data as a `Source`. They differ only
in where the documents, entities and vectors come from.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dcabench.linking.data.annotations import (
    AnnotatedDocument,
    Irregularities,
    Labelled,
    TieBreak,
    by_hash,
    separate_gold,
)
from dcabench.linking.data.audit import LabelCounter, LabelCounts
from dcabench.linking.data.text import Entity
from dcabench.linking.features.encoding import Vocabulary
from dcabench.linking.features.ragged import Floats, Mask


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    splits: Mapping[str, Iterable[AnnotatedDocument]]  # with candidates in their file's order
    entities: Mapping[str, Entity]
    vocabulary: Vocabulary
    tie_break: TieBreak | None = by_hash
    notes: Sequence[str] = ()  # what is known of the data that no count could show
    irregularities: Irregularities = field(default_factory=Irregularities)  # as splits are read

    def label(
        self, split: str, entity_vectors: Floats, keep: Callable[[Labelled], None] | None = None
    ) -> LabelCounts:
        """Rank each document's candidates, pass it to `keep`, and return the split's audit.

        `entity_vectors` has the vocabulary's rows, and no columns if there are no vectors.
        """
        counter, has_vector = (
            LabelCounter(split, self.entities),
            np.asarray(entity_vectors.any(axis=1)),
        )
        unknown_words, unknown_candidates = [], []
        for annotated in self.splits[split]:
            labelled = separate_gold(annotated, self.entities, self.tie_break)
            counter.add(annotated, labelled)
            unknown_words.append(self.vocabulary.content_words(labelled.document) == 0)
            listed = (
                candidate
                for mention in labelled.document.mentions
                for candidate in mention.candidates
            )
            rows, _ = self.vocabulary.entity_rows(listed)
            unknown_candidates.append(~has_vector[rows])
            if keep is not None:
                keep(labelled)
        counts = counter.counts()
        counts.has_vectors = entity_vectors.shape[1] > 0
        counts.tokens, counts.unknown_tokens = _tally(unknown_words)
        counts.candidates, counts.unknown_candidates = _tally(unknown_candidates)
        return counts


def _tally(masks: Sequence[Mask]) -> tuple[int, int]:
    """How many values the masks have, and how many are true."""
    return sum(map(len, masks)), sum(int(mask.sum()) for mask in masks)
