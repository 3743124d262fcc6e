"""Documents and the knowledge base, as arrays of ids.

Axes, here and in every linker: `n` mentions, `c` candidates of one mention, `s` candidate slots of
a whole document, `l` context words, `d` embedding width.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from dcabench.core.errors import UsageError
from dcabench.linking.data.text import TYPES, UNTYPED
from dcabench.linking.features.ragged import Floats, Ids, Ragged

UNKNOWN_TYPE = TYPES.index(UNTYPED)
NO_CHOICE = -1  # as a gold slot: the mention is NIL or unlabelled, and is not scored
MISSED = -2  # the gold slot of a mention whose entity is not among its candidates

_NOT_GIVEN: Ids = np.zeros(0, np.int32)


@dataclass(frozen=True, slots=True, kw_only=True)
class KnowledgeBase:
    """Word and entity vectors. Id 0 is the unknown one: a zero row, with no neighbours."""

    word_vectors: Floats  # [words, d], unit rows
    entity_vectors: Floats  # [entities, d], unit rows
    window_vectors: Floats  # [any, d]: the table of Ment-Norm's windows; may be `word_vectors`
    neighbours: Ragged  # word ids, by entity
    descriptions: Ragged | None = None  # word ids, by entity; only the CNN reads them

    @classmethod
    def without_vectors(cls, entities: int) -> "KnowledgeBase":
        """A knowledge base without vectors, for this many entities including the unknown one."""
        words = np.zeros((1, 0), np.float32)
        return cls(
            word_vectors=words,
            entity_vectors=np.zeros((entities, 0), np.float32),
            window_vectors=words,
            neighbours=Ragged.from_lengths(np.zeros(entities), []),
        )

    @property
    def width(self) -> int:
        """The width of the vectors, or 0 if the workload has none."""
        return int(self.entity_vectors.shape[1])

    @property
    def words(self) -> int:
        return len(self.word_vectors)

    @property
    def most_neighbours(self) -> int:
        """No entity has more neighbours than this."""
        return int(self.neighbours.lengths.max(initial=0))


def no_vectors() -> UsageError:
    return UsageError(
        "this workload has no word and entity vectors; valid: a method that reads none, "
        "such as prior, or a workload that has them"
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class Document:
    """A document as id arrays, with mentions in text order. A mention's lists may be empty."""

    name: str
    candidates: Ragged  # entity ids; workloads list them by falling prior
    priors: Floats  # [s], positive
    candidate_types: Ids  # [s], into TYPES
    mention_types: Ids  # [n]
    context: Ragged  # word ids, in text order
    # [n]: how many of them precede the mention; half, unless given
    words_before: Ids = field(default_factory=lambda: _NOT_GIVEN)
    left: Ragged  # window ids before the mention,
    inside: Ragged  # in it,
    right: Ragged  # and after it
    gold: Ids  # [n]: the correct slot, MISSED or NO_CHOICE; outside training, always NO_CHOICE

    def __post_init__(self) -> None:
        if self.words_before is _NOT_GIVEN:
            object.__setattr__(self, "words_before", (self.context.lengths // 2).astype(np.int32))

    @property
    def mentions(self) -> int:
        return len(self.mention_types)

    @property
    def total_candidates(self) -> int:
        return len(self.priors)

    def without_gold(self) -> "Document":
        return replace(self, gold=np.full(self.mentions, NO_CHOICE, np.int32))

    def select(self, mentions: NDArray[np.integer], cap: int | None = None) -> "Document":
        """A document of these mentions, in this order, each with its first `cap` candidates."""
        candidates, slots = self.candidates.select(mentions, cap)
        gold = self.gold[mentions]
        return Document(
            name=self.name,
            candidates=candidates,
            priors=self.priors[slots],
            candidate_types=self.candidate_types[slots],
            mention_types=self.mention_types[mentions],
            context=self.context.select(mentions)[0],
            words_before=self.words_before[mentions],
            left=self.left.select(mentions)[0],
            inside=self.inside.select(mentions)[0],
            right=self.right.select(mentions)[0],
            gold=np.where(gold < candidates.lengths, gold, MISSED).astype(np.int32),
        )


def renumbered(documents: Sequence[Document]) -> tuple[Ids, list[Document]]:
    """The distinct candidates, rising from 0, and the documents with places among them for ids."""
    listed = [np.zeros(1, np.int32), *(document.candidates.ids for document in documents)]
    rows, places = np.unique(np.concatenate(listed), return_inverse=True)
    ids, ends = places.astype(np.int32), pairwise(accumulate(map(len, listed)))
    return rows, [
        replace(document, candidates=Ragged(document.candidates.offsets, ids[start:end]))
        for document, (start, end) in zip(documents, ends, strict=True)
    ]


@dataclass(frozen=True, slots=True, kw_only=True)
class EncodedDocument(Document):
    """A document with the transformer's vectors for its mentions; see `nn.encoder.head`."""

    views: Floats  # [n, 3 h]
    rows: Ids  # [s], into `table`
    table: Floats  # [k, e]: the encoder's vectors for the document's distinct candidates

    @classmethod
    def of(cls, document: Document, views: Floats, rows: Ids, table: Floats) -> "EncodedDocument":
        plain = {part.name: getattr(document, part.name) for part in fields(Document)}
        return cls(**plain, views=views, rows=rows, table=table)

    def select(self, mentions: NDArray[np.integer], cap: int | None = None) -> "EncodedDocument":
        plain, slots = (
            Document.select(self, mentions, cap),
            self.candidates.select(mentions, cap)[1],
        )
        return self.of(plain, self.views[mentions], self.rows[slots], self.table)
