"""Text for documents that have only ids: word 7 is spelled `w7`, and entity 7 has the id `7`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from dcabench.linking.data.annotations import Gold, Labelled
from dcabench.linking.data.text import TYPES, Candidate, Entity, Mention, TextDocument
from dcabench.linking.features.documents import NO_CHOICE, UNKNOWN_TYPE, Document, KnowledgeBase
from dcabench.linking.features.encoding import Vocabulary, entity_code
from dcabench.linking.features.ragged import Ids


class MadeUpText:
    """Text made from id arrays: each mention has a line of its own, with its context around it."""

    training: Sequence[Labelled] = ()
    training_gold: frozenset[str] = frozenset()

    def __init__(
        self, kb: KnowledgeBase, documents: Sequence[Document], entity_types: Ids | None = None
    ) -> None:
        """Without `entity_types`, an entity has the type that it has as a candidate."""
        self._kb, self._documents = kb, documents
        if entity_types is None:
            entity_types = np.full(len(kb.neighbours.lengths), UNKNOWN_TYPE, np.int32)
            for document in documents:
                entity_types[document.candidates.ids] = document.candidate_types
        self.entities = _Entities(kb, entity_types)
        self._types = entity_types

    @cached_property
    def labelled(self) -> list[Labelled]:
        return [_labelled(document) for document in self._documents]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        words = {f"w{row}": row for row in range(1, self._kb.words)}
        return replace(self.entity_vocabulary, words=words, spelling="exact", context_lines=0)

    @cached_property
    def entity_vocabulary(self) -> Vocabulary:
        types = enumerate(self._types.tolist())
        return Vocabulary(
            words={}, entities={str(at): entity_code(at, TYPES[t]) for at, t in types}
        )


class _Entities(Mapping[str, Entity]):
    def __init__(self, kb: KnowledgeBase, types: Ids) -> None:
        self._kb, self._types = kb, types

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
