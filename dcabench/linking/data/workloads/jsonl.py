"""The `jsonl:PATH` workload: a user's own documents, candidates and vectors. See docs/data.md."""

import hashlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from dcabench.core.cache import cached_folder
from dcabench.linking.data.annotations import Irregularities
from dcabench.linking.data.formats import jsonl
from dcabench.linking.data.formats.files import (
    MAX_TEXT_BYTES,
    file_digest,
    find_file,
    hash_files,
    require_file,
    wrong_folder,
)
from dcabench.linking.data.workloads.source import Source
from dcabench.linking.data.workloads.stored import StoredWorkload
from dcabench.linking.data.workloads.text_store import Shared, save_entities, store_in
from dcabench.linking.features.documents import KnowledgeBase
from dcabench.linking.features.encoding import DESCRIPTION_WORDS, Vocabulary
from dcabench.linking.features.ragged import Ids, Mask, Ragged
from dcabench.linking.features.tokens import look_up, split_tokens, word_pattern
from dcabench.linking.features.vectors import MAX_ARRAY_BYTES, Tokens, Vectors, check_widths
from dcabench.linking.kb import store
from dcabench.linking.kb.jsonl import MAX_ENTITIES_BYTES, read_entities, read_entity_lines
from dcabench.linking.kb.prepared import (
    ENTITY_VECTORS_FILE,
    VECTORS_FOLDER,
    WORD_VECTORS_FILE,
    WORDS_FILE,
    Record,
    own_store,
    read_record,
)

RECIPE = 1  # raise it with any change to the stored arrays, or users keep their old ones
_VECTORS = {
    WORDS_FILE: MAX_TEXT_BYTES,
    WORD_VECTORS_FILE: MAX_ARRAY_BYTES,
    ENTITY_VECTORS_FILE: MAX_ARRAY_BYTES,
}
_LIMITS = _VECTORS | {jsonl.ENTITIES_FILE: MAX_ENTITIES_BYTES, jsonl.NOTES_FILE: 1 << 20}
_MAX_LINKS = 100  # of an entity, for DCA's second hop


def open_jsonl(path: Path) -> StoredWorkload:
    """The workload in a folder. Builds its cache the first time."""
    splits = jsonl.find_splits(path)
    if not splits and not (path / jsonl.ENTITIES_FILE).is_file():
        raise _no_splits(path)
    record = read_record(path)
    if not splits and record.index is None:
        raise _no_splits(path)
    tables = {name: file for name in _LIMITS if (file := find_file(path / name))}
    needed = [jsonl.ENTITIES_FILE, *(() if tables.keys().isdisjoint(_VECTORS) else _VECTORS)]
    tables |= {name: require_file(path / name) for name in needed}
    files = {name: (file, _LIMITS[name]) for name, file in tables.items()}
    files |= {f"splits/{name}": (file, MAX_TEXT_BYTES) for name, file in splits.items()}
    content_hash, vectors = hash_files(files, RECIPE), None
    if WORDS_FILE in tables:  # a user's own vectors take the place of prepare's
        record.vectors = None
    if record.vectors is not None:
        vectors = (path / VECTORS_FOLDER).resolve()
        both = f"{content_hash} {record.vectors.digest}"
        content_hash = hashlib.sha256(both.encode()).hexdigest()[: len(content_hash)]
    digest = file_digest(tables[jsonl.ENTITIES_FILE], MAX_ENTITIES_BYTES)[:32]
    if (entities := own_store(path.resolve(), record)) is None:
        build = partial(_index_entities, tables[jsonl.ENTITIES_FILE])
        entities = store_in(cached_folder(f"entities-{digest}-{store.LAYOUT}", build))
    shared = Shared(store=entities, digest=digest, vectors=vectors)
    return StoredWorkload.cached(
        "jsonl", content_hash, lambda _: _read(tables, splits, shared, record), {}, shared
    )


def _no_splits(path: Path) -> Exception:
    valid = "a folder with splits/test.jsonl and entities.jsonl, as prepare writes"
    return wrong_folder("jsonl", path, valid, "holds no splits/NAME.jsonl")


def _index_entities(file: Path, folder: Path) -> None:
    save_entities(folder, read_entities(file))


def _read(
    tables: Mapping[str, Path], splits: Mapping[str, Path], shared: Shared, record: Record
) -> tuple[Source, KnowledgeBase | tuple[Mask, list[float]]]:
    print("jsonl: reading documents and vectors; later runs use the cache", file=sys.stderr)
    entities, words = store.EntityStore(shared.store), dict[str, int]()
    vectors: KnowledgeBase | tuple[Mask, list[float]]
    if shared.vectors is not None and record.vectors is not None:
        from dcabench.linking.features.entity_vectors import EntityVectors

        words = Tokens(require_file(shared.vectors / WORDS_FILE), unique=True).ids
        vectors = EntityVectors(shared.vectors).has_vector, record.vectors.fingerprint
    elif WORDS_FILE in tables:
        words, vectors = _read_vectors(tables, entities)
    else:
        vectors = KnowledgeBase.without_vectors(1 + len(entities))
    notes, irregularities = tables.get(jsonl.NOTES_FILE), Irregularities()
    source = Source(
        splits={
            name: jsonl.read_documents(file, entities, irregularities)
            for name, file in splits.items()
        },
        vocabulary=Vocabulary(words=words, entities=entities, pattern=word_pattern(words)),
        notes=jsonl.read_notes(notes) if notes else [],
        irregularities=irregularities,
    )
    return source, vectors


def _read_vectors(
    tables: Mapping[str, Path], entities: store.EntityStore
) -> tuple[dict[str, int], KnowledgeBase]:
    word_vectors = Vectors(tables[WORD_VECTORS_FILE])
    entity_vectors = Vectors(tables[ENTITY_VECTORS_FILE])
    check_widths([word_vectors, entity_vectors])
    words = Tokens(tables[WORDS_FILE], unique=True)
    word_vectors.check_rows(words.path, words.count)
    entity_vectors.check_rows(tables[jsonl.ENTITIES_FILE], len(entities))

    lines = [line for _, line in read_entity_lines(tables[jsonl.ENTITIES_FILE])]
    pattern = word_pattern(words.ids)

    def known(given: str | Sequence[str] | None) -> Ids:
        tokens = split_tokens(given, pattern)[0] if isinstance(given, str) else given or []
        ids = look_up(tokens, words.ids, "any case")
        return ids[ids > 0]

    links = [_known_links(line, entities) for line in lines]
    shift = 1 + words.count
    if any(links):  # linkers look neighbours up among the words, so the entities join that table
        table = word_vectors.table(unit=True, then=entity_vectors)
        entity_table = table[shift:]
    else:
        table, entity_table = word_vectors.table(unit=True), entity_vectors.table(unit=True)
    neighbours = [
        shift + np.array(linked, np.int32) if line.neighbours is None else known(line.neighbours)
        for line, linked in zip(lines, links, strict=True)
    ]
    kb = KnowledgeBase(
        word_vectors=table,
        entity_vectors=entity_table,
        window_vectors=table,
        neighbours=Ragged.from_lists([[], *neighbours]),
    )
    descriptions = [known(line.description)[:DESCRIPTION_WORDS].copy() for line in lines]
    if any(map(len, descriptions)):
        kb = replace(kb, descriptions=Ragged.from_lists([[], *descriptions]))
    elif any(links):
        from dcabench.linking.features.graph_vectors import describe_by_titles  # imports SciPy

        titles = Ragged.from_lists([[], *(known(line.title) for line in lines)])
        kb = replace(kb, descriptions=describe_by_titles(titles, Ragged.from_lists([[], *links])))
    return words.ids, kb


def _known_links(line: jsonl.EntityLine, entities: store.EntityStore) -> list[int]:
    return [*filter(None, entities.rows(line.links).tolist())][:_MAX_LINKS] if line.links else []
