"""Text for documents that have only ids: word 7 is spelled `w7`, and entity 7 has the id `7`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from dcabench.linking.data.annotations import Gold, Labelled
from dcabench.linking.data.text import TYPES, Candidate, Entity, Mention, Span, TextDocument
from dcabench.linking.features.documents import NO_CHOICE, UNKNOWN_TYPE, Document, KnowledgeBase
from dcabench.linking.features.encoding import Vocabulary
from dcabench.linking.features.entities import EVIDENCE, Entities, Lists
from dcabench.linking.features.ragged import Floats, Ids, Ragged


class MadeUpText:
    """Text made from id arrays: each mention has a line of its own, with its context around it."""

    training: Sequence[Labelled] = ()
    training_gold: frozenset[str] = frozenset()
    vectors = None

    def __init__(
        self, kb: KnowledgeBase, documents: Sequence[Document], entity_types: Ids | None = None
    ) -> None:
        """Without `entity_types`, an entity has the type that it has as a candidate."""
        self._kb, self._documents = kb, documents
        if entity_types is None:
            entity_types = np.full(len(kb.neighbours.lengths), UNKNOWN_TYPE, np.int32)
            for document in documents:
                entity_types[document.candidates.ids] = document.candidate_types
        self.entities = _Entities(kb, entity_types, documents)

    @cached_property
    def labelled(self) -> list[Labelled]:
        return [_labelled(document) for document in self._documents]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        words = {f"w{row}": row for row in range(1, self._kb.words)}
        return replace(self.entity_vocabulary, words=words, spelling="exact", context_lines=0)

    @cached_property
    def entity_vocabulary(self) -> Vocabulary:
        return Vocabulary(words={}, entities=self.entities)


class _Names:
    """The name index of made-up text: each name has the candidates of its first mention."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self._numbers: dict[str, int] = {}  # of the lists; 0 is the empty one
        names = (_spelt(one.inside.row(at)) for one in documents for at in range(one.mentions))
        for number, name in enumerate(names, 1):
            self._numbers.setdefault(name, number)
        self._rows = Ragged.from_lengths(
            np.concatenate([[0], *(one.candidates.lengths for one in documents)]),
            np.concatenate([one.candidates.ids for one in documents]),
        )
        self._priors = np.concatenate([one.priors for one in documents])

    def look_up(
        self, text: str, spans: Sequence[Span], limit: int, *, leave_out: bool = False
    ) -> Lists:
        numbers = [self._numbers.get(text[start:end], 0) for start, end in spans]
        rows, slots = self._rows.select(np.array(numbers, np.int64), limit)
        return Lists(rows, self._priors[slots])

    def evidence(self, names: Sequence[str]) -> Floats:
        found = np.zeros((len(names), len(EVIDENCE)), np.float32)
        found[:, EVIDENCE.index("alias")] = [name in self._numbers for name in names]
        return found


class _Entities(Entities):
    def __init__(self, kb: KnowledgeBase, types: Ids, documents: Sequence[Document]) -> None:
        self._kb, self._types, self._documents = kb, types, documents

    @cached_property
    def names(self) -> _Names:
        return _Names(self._documents)

    def ids(self, rows: Ids) -> list[str]:
        return list(map(str, rows.tolist()))

    def titles(self, rows: Ids) -> list[str]:
        return self.ids(rows)

    def rows(self, ids: Sequence[str]) -> Ids:
        find = self._rows.get
        return np.array([find(id_, 0) for id_ in ids], np.int32)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {str(row): row for row in range(len(self._types))}

    @property
    def types(self) -> Ids:
        return self._types

    @cached_property
    def graph(self) -> Ragged:
        return Ragged.from_lengths(np.zeros(len(self._types), np.int64), [])

    def __getitem__(self, id_: str) -> Entity:
        if not (isinstance(id_, str) and id_.isdecimal() and int(id_) < len(self._types)):
            raise KeyError(id_)
        description = _spelt(self._kb.neighbours.row(int(id_)))
        return Entity(id_, id_, description, type=TYPES[self._types[int(id_)]])

    def __iter__(self) -> Iterator[str]:
        return map(str, range(1, len(self._types)))

    def __len__(self) -> int:
        return len(self._types) - 1


def _spelt(words: Ids) -> str:
    return " ".join([f"w{word}" for word in words.tolist()])


def _labelled(document: Document) -> Labelled:
    lines, mentions, start = [], [], 0
    gold: list[Gold] = []
    for place, slot in enumerate(document.gold.tolist()):
        context, middle = document.context.row(place), document.words_before[place]
        before, name = f"{_spelt(context[:middle])} ", _spelt(document.inside.row(place))
        lines.append(f"{before}{name} {_spelt(context[middle:])}\n")
        slots = slice(*document.candidates.offsets[place : place + 2])
        ids = list(map(str, document.candidates.ids[slots].tolist()))
        candidates = tuple(map(Candidate, ids, ids, document.priors[slots].tolist()))
        at, type_ = start + len(before), TYPES[document.mention_types[place]]
        mentions.append(Mention(at, at + len(name), name, candidates, type_))
        gold.append(None if slot == NO_CHOICE else (ids[slot],) if slot >= 0 else ())
        start += len(lines[-1])
    return Labelled(TextDocument(document.name, "".join(lines), tuple(mentions)), tuple(gold))
