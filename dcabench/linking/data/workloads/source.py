"""The one path from annotated documents to what linkers see, with the audit of their labels.

`aida:`, `deep-ed:`, `jsonl:` and `prepare` each describe their data as a `Source`. They differ only
in where the documents, entities and vectors come from.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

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
from dcabench.linking.features.entities import Lists
from dcabench.linking.features.ragged import Mask

Keep = Callable[[Labelled, Lists], None]


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    splits: Mapping[str, Iterable[AnnotatedDocument]]  # with candidates in their file's order
    vocabulary: Vocabulary
    tie_break: TieBreak | None = by_hash
    notes: Sequence[str] = ()  # what is known of the data that no count could show
    irregularities: Irregularities = field(default_factory=Irregularities)  # as splits are read

    def label(self, split: str, has_vector: Mask | None, keep: Keep | None = None) -> LabelCounts:
        """Rank each document's candidates, pass it to `keep`, and return the split's audit.

        `has_vector` has the rows of the entities' vectors, or is None if there are none.
        """
        entities, vector_rows = self.vocabulary.entities, self.vocabulary.vector_rows
        counter, unknown_words, unknown_candidates = LabelCounter(split, entities), [], []
        for annotated in self.splits[split]:
            ids = list({id_: 0 for one in annotated.annotations for id_, _ in one.candidates or ()})
            found = zip(ids, entities.titles(entities.rows(ids)), strict=True)
            titled = {id_: Entity(id_, title) for id_, title in found if title}
            labelled = separate_gold(annotated, titled, self.tie_break)
            counter.add(annotated, labelled)
            unknown_words.append(self.vocabulary.content_words(labelled.document) == 0)
            lists = self.vocabulary.own_lists(labelled.document)
            rows = lists.rows.ids if vector_rows is None else vector_rows[lists.rows.ids]
            unknown_candidates.append(rows >= 0 if has_vector is None else ~has_vector[rows])
            if keep is not None:
                keep(labelled, lists)
        counts = counter.counts()
        counts.has_vectors = has_vector is not None
        counts.tokens, counts.unknown_tokens = _tally(unknown_words)
        counts.candidates, counts.unknown_candidates = _tally(unknown_candidates)
        return counts


def _tally(masks: Sequence[Mask]) -> tuple[int, int]:
    """How many values the masks have, and how many are true."""
    return sum(map(len, masks)), sum(int(mask.sum()) for mask in masks)
