"""The text of a cached workload: its documents, vocabulary, entities and name index."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from dcabench.core.cache import cached_folder
from dcabench.core.interfaces import Selection
from dcabench.linking.data.annotations import AnnotatedDocument, Annotation, Gold, Labelled, Listed
from dcabench.linking.data.pieces import capped, recut
from dcabench.linking.data.text import Entity
from dcabench.linking.features.encoding import Vocabulary
from dcabench.linking.features.entities import Names
from dcabench.linking.features.mapped import map_array, save_arrays
from dcabench.linking.features.ragged import Ids
from dcabench.linking.kb.store import LAYOUT, EntityStore, StoreFiles, write_store

if TYPE_CHECKING:
    from dcabench.linking.features.entity_vectors import EntityVectors

_DOCUMENTS, _VOCABULARY, _UNLISTED = "documents.msgpack", "vocabulary.msgpack", "unlisted.msgpack"
_VECTOR_ROWS = "vector_rows"


@dataclass(frozen=True, slots=True, kw_only=True)
class Shared:
    """Where a knowledge base lies that is not in its workload's cached folder."""

    store: StoreFiles
    digest: str  # of its entities
    vectors: Path | None = None  # compact ones


def store_in(folder: Path) -> StoreFiles:
    return StoreFiles(folder / "entities.jsonl", folder / "index")


def save_entities(folder: Path, entities: Iterable[Entity]) -> EntityStore:
    write_store(store_in(folder), entities)
    return EntityStore(store_in(folder))


def save_documents(split: Path, documents: Sequence[bytes]) -> None:
    """Store a split's `Labelled` documents, each already encoded as MessagePack."""
    (split / _DOCUMENTS).write_bytes(msgspec.msgpack.encode(list(map(msgspec.Raw, documents))))


def save_vocabulary(folder: Path, vocabulary: Vocabulary, unlisted: Iterable[str]) -> None:
    """`unlisted` are the candidates that the knowledge base lacks."""
    names = {field.name for field in fields(vocabulary)} - {"entities", _VECTOR_ROWS}
    plain = {name: getattr(vocabulary, name) for name in sorted(names)}
    (folder / _VOCABULARY).write_bytes(msgspec.msgpack.encode(plain))
    (folder / _UNLISTED).write_bytes(msgspec.msgpack.encode(list(unlisted)))
    if vocabulary.vector_rows is not None:
        save_arrays(folder, **{_VECTOR_ROWS: vocabulary.vector_rows})


class StoredText:
    def __init__(
        self, folder: Path, split: Path, selection: Selection, shared: Shared | None
    ) -> None:
        self._folder, self._split, self._selection = folder, split, selection
        self._shared = shared

    @cached_property
    def entities(self) -> EntityStore:
        files = self._shared.store if self._shared else store_in(self._folder)
        unlisted = msgspec.msgpack.decode((self._folder / _UNLISTED).read_bytes())
        return EntityStore(files, self._open_names, unlisted)

    @cached_property
    def vectors(self) -> "EntityVectors | None":
        if self._shared is None or self._shared.vectors is None:
            return None
        from dcabench.linking.features.entity_vectors import EntityVectors

        return EntityVectors(self._shared.vectors)

    @cached_property
    def labelled(self) -> list[Labelled]:
        if (selection := self._selection).documents == 0:
            return []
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
        plain = msgspec.msgpack.decode((self._folder / _VOCABULARY).read_bytes())
        return Vocabulary(**plain, entities=self.entities, vector_rows=self._vector_rows)

    @cached_property
    def entity_vocabulary(self) -> Vocabulary:
        return Vocabulary(words={}, entities=self.entities, vector_rows=self._vector_rows)

    @property
    def _vector_rows(self) -> Ids | None:
        stored = (self._folder / f"{_VECTOR_ROWS}.npy").exists()
        return map_array(self._folder, _VECTOR_ROWS) if stored else None

    def _open_names(self, entities: EntityStore) -> Names:
        """Open the name index. What `prepare` did not save is built in the cache, once."""
        from dcabench.linking.kb.name_index import NameIndex, write_training_names
        from dcabench.linking.kb.name_table import NameTable, write_known_names
        from dcabench.linking.kb.prepared import NAMES_FOLDER

        if not (names := entities.files.index / NAMES_FOLDER).is_dir():
            key = self._shared.digest if self._shared else self._folder.name
            names = cached_folder(
                f"names-{key}-{LAYOUT}", lambda new: write_known_names(new, entities.in_order())
            )
        known = NameTable(names)

        def index_training(new: Path) -> None:
            write_training_names(new, list(map(_annotated, self.training)), entities, known)

        labels = cached_folder(f"labels-{self._folder.name}-{LAYOUT}", index_training)
        return NameIndex(entities, known, labels)


class _Gold(msgspec.Struct):
    """A `Labelled`, whose text and candidates are skipped."""

    gold: tuple[Gold, ...]


def _documents(split: Path) -> Iterator[Labelled]:
    decoder = msgspec.msgpack.Decoder(Labelled)
    encoded = msgspec.msgpack.decode((split / _DOCUMENTS).read_bytes(), type=list[msgspec.Raw])
    return map(decoder.decode, encoded)


def _annotated(labelled: Labelled) -> AnnotatedDocument:
    document, annotations = labelled.document, []
    for mention, gold in zip(document.mentions, labelled.gold, strict=True):
        listed = tuple(Listed(one.id, one.prior) for one in mention.candidates)
        annotations.append(Annotation(mention.start, mention.end, gold, listed or None))
    return AnnotatedDocument(document.id, document.text, tuple(annotations))
