"""The text of a cached workload: its documents, entities and vocabulary."""

import importlib
import mmap
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np

from dcabench.core.interfaces import Selection
from dcabench.linking.data.annotations import Gold, Labelled
from dcabench.linking.data.pieces import capped, recut
from dcabench.linking.data.text import Entity
from dcabench.linking.features.encoding import Vocabulary
from dcabench.linking.features.entities import Entities

_DOCUMENTS, _VOCABULARY = "documents.msgpack", "vocabulary.msgpack"
_ENTITIES, _ENTITY_IDS = "entities.msgpack", "entity_ids.msgpack"


def save_documents(split: Path, documents: Sequence[bytes]) -> None:
    """Store a split's `Labelled` documents, each already encoded as MessagePack."""
    (split / _DOCUMENTS).write_bytes(msgspec.msgpack.encode(list(map(msgspec.Raw, documents))))


def save_tables(folder: Path, entities: Iterable[Entity], vocabulary: Vocabulary) -> None:
    ids, sizes = [], [0]
    with (folder / _ENTITIES).open("wb") as file:
        for entity in entities:
            ids.append(entity.id)
            sizes.append(file.write(msgspec.msgpack.encode(entity)))
        file.write(b"\0")  # an empty file cannot be mapped
    ends = np.cumsum(sizes).astype("<i8").tobytes()
    (folder / _ENTITY_IDS).write_bytes(msgspec.msgpack.encode((ids, ends)))
    (folder / _VOCABULARY).write_bytes(msgspec.msgpack.encode(vocabulary))


class StoredText:
    def __init__(self, folder: Path, split: Path, selection: Selection) -> None:
        self._folder, self._split, self._selection = folder, split, selection
        self.entities = _Entities(folder)
        self.entities.names = importlib.import_module("dcabench.linking._interim").Names(self)  # type: ignore[attr-defined]

    @cached_property
    def labelled(self) -> list[Labelled]:
        selection = self._selection
        documents: Iterable[Labelled] = (
            capped(document, selection.candidates) for document in _documents(self._split)
        )
        if selection.mentions is not None:
            documents = recut(documents, selection.mentions)
        return list(islice(documents, selection.documents))

    @property
    def training(self) -> list[Labelled]:
        split = self._split.with_name("train")
        return list(_documents(split)) if split.is_dir() else []

    @cached_property
    def training_gold(self) -> frozenset[str]:
        file = self._split.with_name("train") / _DOCUMENTS
        labels = (
            msgspec.msgpack.decode(file.read_bytes(), type=list[_Gold]) if file.exists() else []
        )
        return frozenset(id_ for one in labels for gold in one.gold for id_ in gold or ())

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return msgspec.msgpack.decode((self._folder / _VOCABULARY).read_bytes(), type=Vocabulary)

    @cached_property
    def entity_vocabulary(self) -> Vocabulary:
        content = (self._folder / _VOCABULARY).read_bytes()
        return Vocabulary(words={}, entities=msgspec.msgpack.decode(content, type=_Codes).entities)


class _Gold(msgspec.Struct):
    """A `Labelled`, whose text and candidates are skipped."""

    gold: tuple[Gold, ...]


class _Codes(msgspec.Struct):
    entities: dict[str, int]


def _documents(split: Path) -> Iterator[Labelled]:
    decoder = msgspec.msgpack.Decoder(Labelled)
    encoded = msgspec.msgpack.decode((split / _DOCUMENTS).read_bytes(), type=list[msgspec.Raw])
    return map(decoder.decode, encoded)


class _Entities(Entities):
    """Entities by id, decoded one at a time, since a linker reads few of a large knowledge base."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._decoder = folder, msgspec.msgpack.Decoder(Entity)

    @cached_property
    def _index(self) -> tuple[dict[str, int], list[int], mmap.mmap]:
        listing = (self._folder / _ENTITY_IDS).read_bytes()
        ids, ends = msgspec.msgpack.decode(listing, type=tuple[list[str], bytes])
        with (self._folder / _ENTITIES).open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        rows = dict(zip(ids, range(len(ids)), strict=True))
        return rows, np.frombuffer(ends, "<i8").tolist(), content

    def __getitem__(self, id_: str) -> Entity:
        rows, ends, content = self._index
        row = rows[id_]
        return self._decoder.decode(content[ends[row] : ends[row + 1]])

    @cached_property
    def _ids(self) -> list[str]:
        return list(self._index[0])

    def ids(self, rows: np.ndarray) -> list[str]:
        return [self._ids[row - 1] for row in rows.tolist()]

    names = types = rows = None  # type: ignore[assignment]

    def __contains__(self, id_: object) -> bool:
        return id_ in self._index[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._index[0])

    def __len__(self) -> int:
        return len(self._index[0])
