"""Coreference documents: as text, and as the id arrays that timed calls receive."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcabench.coref.data.lexicon import Lexicon, make_lexicon, normalise

Floats = NDArray[np.float32]
Ids = NDArray[np.int32]
Indices = NDArray[np.int64]

NEW = -1  # the choice of no antecedent


class Span(NamedTuple):
    start: int  # counted in tokens from the top of the document
    stop: int  # one past the last token
    entity: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Text:
    name: str
    part: str = "000"
    words: list[str]
    sentences: list[int]  # the sentence that each word is in
    spans: list[Span]  # one for each mention, and `in_order`
    # By place in `spans`: the (start, stop) of each piece of a discontinuous mention. Its span
    # runs from the first piece to the last.
    pieces: dict[int, tuple[tuple[int, int], ...]] = field(default_factory=dict)
    warning: str = ""  # what the reader had to assume
    # From a CoNLL file: each word's line, and the '#begin document' line if it gives a name.
    rows: list[str] | None = None
    header: str | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Document:
    """A document of t tokens and n mentions, as id arrays."""

    name: str
    words: Ids  # [t], into the corpus's lexicon
    capitalised: NDArray[np.uint8]  # [t]
    sentences: Ids  # [t]
    starts: Ids  # [n]
    stops: Ids  # [n]
    gold: Ids  # [n]: entities, numbered from 0 as they appear
    candidates: int  # the most antecedents that a mention keeps

    @property
    def mentions(self) -> int:
        return len(self.starts)

    @property
    def total_candidates(self) -> int:
        """The most links that pruning can leave."""
        early = min(self.mentions, self.candidates)
        return early * (early - 1) // 2 + (self.mentions - early) * self.candidates


@dataclass(frozen=True, slots=True)
class Corpus:
    lexicon: Lexicon
    documents: list[Document]
    dropped_mentions: int = 0  # asked for, but too few to fill a last document of `--mentions`


def in_order(spans: Iterable[Span]) -> list[Span]:
    """Sort spans by their start, the longer first."""
    return sorted(spans, key=lambda span: (span.start, -span.stop))


def encode(texts: Sequence[Text], candidates: int) -> Corpus:
    known = {"": 0}  # BOUNDARY
    documents = []
    for text in texts:
        ids = {w: known.setdefault(normalise(w), len(known)) for w in dict.fromkeys(text.words)}
        entities: dict[int, int] = {}
        gold = [entities.setdefault(span.entity, len(entities)) for span in text.spans]
        document = Document(
            name=f"{text.name}/{text.part}",
            words=np.array([ids[word] for word in text.words], np.int32),
            capitalised=np.array([word[:1].isupper() for word in text.words], np.uint8),
            sentences=np.array(text.sentences, np.int32),
            starts=np.array([span.start for span in text.spans], np.int32),
            stops=np.array([span.stop for span in text.spans], np.int32),
            gold=np.array(gold, np.int32),
            candidates=candidates,
        )
        documents.append(document)
    return Corpus(make_lexicon(list(known)), documents)


def entities_of(choices: Ids) -> list[int]:
    """Turn antecedent choices into each mention's entity, numbered from 0 as they appear."""
    entities: list[int] = []
    count = 0
    for choice in choices.tolist():
        entities.append(count if choice == NEW else entities[choice])
        count += choice == NEW
    return entities
