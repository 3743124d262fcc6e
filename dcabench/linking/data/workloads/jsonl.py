"""The `jsonl:PATH` workload: a user's own documents, candidates and vectors. See docs/data.md."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dcabench.linking.data.annotations import Irregularities
from dcabench.linking.data.formats import jsonl
from dcabench.linking.data.formats.files import (
    MAX_TEXT_BYTES,
    find_file,
    hash_files,
    require_file,
    wrong_folder,
)
from dcabench.linking.data.workloads.source import Source
from dcabench.linking.data.workloads.stored import StoredWorkload
from dcabench.linking.features.documents import KnowledgeBase
from dcabench.linking.features.encoding import DESCRIPTION_WORDS, Vocabulary, codes_in_order
from dcabench.linking.features.ragged import Ids, Ragged
from dcabench.linking.features.tokens import look_up, split_tokens, word_pattern
from dcabench.linking.features.vectors import MAX_ARRAY_BYTES, Tokens, Vectors, check_widths
from dcabench.linking.kb.jsonl import MAX_ENTITIES_BYTES, read_entity_lines

RECIPE = 1  # raise it with any change to the stored arrays, or users keep their old ones
_VECTORS = {
    "words.txt": MAX_TEXT_BYTES,
    "words.npy": MAX_ARRAY_BYTES,
    "entities.npy": MAX_ARRAY_BYTES,
}
_LIMITS = _VECTORS | {jsonl.ENTITIES_FILE: MAX_ENTITIES_BYTES, jsonl.NOTES_FILE: 1 << 20}
_MAX_LINKS = 100  # of an entity, for DCA's second hop


def open_jsonl(path: Path) -> StoredWorkload:
    """The workload in a folder. Builds its cache the first time."""
    splits = jsonl.find_splits(path)
    if not splits:
        valid = "a folder with splits/test.jsonl and entities.jsonl, as prepare writes"
        raise wrong_folder("jsonl", path, valid, "holds no splits/NAME.jsonl")
    tables = {name: file for name in _LIMITS if (file := find_file(path / name))}
    needed = [jsonl.ENTITIES_FILE, *(() if tables.keys().isdisjoint(_VECTORS) else _VECTORS)]
    tables |= {name: require_file(path / name) for name in needed}
    files = {name: (file, _LIMITS[name]) for name, file in tables.items()}
    files |= {f"splits/{name}": (file, MAX_TEXT_BYTES) for name, file in splits.items()}
    content_hash = hash_files(files, RECIPE)
    return StoredWorkload.cached("jsonl", content_hash, lambda: _read(tables, splits), {})


def _read(tables: Mapping[str, Path], splits: Mapping[str, Path]) -> tuple[Source, KnowledgeBase]:
    print("jsonl: reading documents and vectors; later runs use the cache", file=sys.stderr)
    lines = read_entity_lines(tables[jsonl.ENTITIES_FILE])
    entities = {line.key: line.entity() for line in lines}
    rows = {id_: row for row, id_ in enumerate(entities, 1)}
    words: dict[str, int] = {}
    vectors = KnowledgeBase.without_vectors(1 + len(rows))
    if "words.txt" in tables:
        words, vectors = _read_vectors(tables, lines, rows)
    notes, irregularities = tables.get(jsonl.NOTES_FILE), Irregularities()
    source = Source(
        splits={
            name: jsonl.read_documents(file, entities, irregularities)
            for name, file in splits.items()
        },
        entities=entities,
        vocabulary=Vocabulary(
            words=words, entities=codes_in_order(entities.values()), pattern=word_pattern(words)
        ),
        notes=jsonl.read_notes(notes) if notes else [],
        irregularities=irregularities,
    )
    return source, vectors


def _read_vectors(
    tables: Mapping[str, Path], lines: Sequence[jsonl.EntityLine], rows: Mapping[str, int]
) -> tuple[dict[str, int], KnowledgeBase]:
    word_vectors, entity_vectors = Vectors(tables["words.npy"]), Vectors(tables["entities.npy"])
    check_widths([word_vectors, entity_vectors])
    words = Tokens(tables["words.txt"], unique=True)
    word_vectors.check_rows(words.path, words.count)
    entity_vectors.check_rows(tables[jsonl.ENTITIES_FILE], len(lines))

    pattern = word_pattern(words.ids)

    def known(given: str | Sequence[str] | None) -> Ids:
        tokens = split_tokens(given, pattern)[0] if isinstance(given, str) else given or []
        ids = look_up(tokens, words.ids, "any case")
        return ids[ids > 0]

    links = [[rows[to] for to in line.links or () if to in rows][:_MAX_LINKS] for line in lines]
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
