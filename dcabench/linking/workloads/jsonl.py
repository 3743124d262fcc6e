"""The `jsonl:PATH` workload: a user's own documents, candidates and vectors. See docs/data.md."""

import hashlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from dcabench.core.errors import InputError
from dcabench.linking.data.formats.files import (
    MAX_TEXT_BYTES,
    hash_files,
    require_file,
    wrong_folder,
)
from dcabench.linking.data.formats.jsonl import (
    MAX_LINE_BYTES,
    DocumentLine,
    parse_document,
    parse_entity,
    type_number,
)
from dcabench.linking.data.formats.lines import canonical, parse_lines
from dcabench.linking.features.documents import UNKNOWN_TYPE, KnowledgeBase
from dcabench.linking.features.encoding import (
    CONTEXT_WORDS,
    DESCRIPTION_WORDS,
    WINDOW_WORDS,
    Mention,
    encode_split,
)
from dcabench.linking.features.ragged import Ids, Ragged
from dcabench.linking.features.vectors import MAX_ARRAY_BYTES, Tokens, Vectors, check_widths
from dcabench.linking.workloads.stored import Converted, StoredWorkload

RECIPE = 1  # raise it with any change to the stored arrays, or users keep their old ones
_TABLES = {
    "words.txt": MAX_TEXT_BYTES,
    "words.npy": MAX_ARRAY_BYTES,
    "entities.jsonl": 8 * MAX_TEXT_BYTES,
    "entities.npy": MAX_ARRAY_BYTES,
}


def open_jsonl(path: Path) -> StoredWorkload:
    """The workload in a folder. Builds its cache the first time."""
    splits = _find_splits(path / "splits")
    if not splits:
        valid = f"a folder with splits/test.jsonl, {', '.join(_TABLES)}"
        raise wrong_folder("jsonl", path, valid, "holds no splits/NAME.jsonl")
    tables = {name: require_file(path / name) for name in _TABLES}
    files = {name: (file, _TABLES[name]) for name, file in tables.items()}
    files |= {f"splits/{name}": (file, MAX_TEXT_BYTES) for name, file in splits.items()}
    content_hash = hash_files(files, RECIPE)
    return StoredWorkload.cached("jsonl", content_hash, lambda: _convert(tables, splits), {})


def _find_splits(folder: Path) -> dict[str, Path]:
    splits: dict[str, Path] = {}
    for file in sorted(folder.glob("[!.]*")):
        name, _, suffix = file.name.lower().removesuffix(".gz").rpartition(".")
        if suffix == "jsonl" and (first := splits.setdefault(name, file)) != file:
            raise InputError(file, f"names the same split as {first.name}; remove one")
    return splits


def _convert(tables: Mapping[str, Path], splits: Mapping[str, Path]) -> Converted:
    print("jsonl: reading documents and vectors; later runs use the cache", file=sys.stderr)
    word_vectors, entity_vectors = Vectors(tables["words.npy"]), Vectors(tables["entities.npy"])
    check_widths([word_vectors, entity_vectors])
    words = Tokens(tables["words.txt"], unique=True)
    word_vectors.check_rows(words.path, words.count)
    entities = _Entities(tables["entities.jsonl"], words)
    entity_vectors.check_rows(tables["entities.jsonl"], len(entities.known))

    documents, labels = {}, {}
    for split, file in splits.items():
        named = _documents(file, words, entities)
        documents[split], labels[split] = encode_split(split, named, entities.find)
    table = word_vectors.table(unit=True)
    described = any(map(len, entities.descriptions))
    kb = KnowledgeBase(
        word_vectors=table,
        entity_vectors=entity_vectors.table(unit=True),
        window_vectors=table,
        neighbours=Ragged.from_lists(entities.neighbours),
        descriptions=Ragged.from_lists(entities.descriptions) if described else None,
    )
    return kb, documents, labels


class _Entities:
    def __init__(self, path: Path, words: Tokens) -> None:
        self.known: dict[str, tuple[int, int]] = {}  # id and type, by title
        self.neighbours, self.descriptions = [_ids([], words)], [_ids([], words)]
        for number, entity in parse_lines(path, parse_entity, MAX_LINE_BYTES):
            if entity.title in self.known:
                raise InputError(path, f"{entity.title[:80]!r} is listed twice", number)
            self.known[entity.title] = (len(self.neighbours), type_number(entity.type))
            neighbours = _ids(entity.neighbours or [], words)
            description = _ids(entity.description or [], words)
            self.neighbours.append(neighbours[neighbours > 0])
            self.descriptions.append(description[description > 0][:DESCRIPTION_WORDS].copy())

    def find(self, title: str) -> tuple[int, int]:
        return self.known.get(title, (0, UNKNOWN_TYPE))


def _documents(
    path: Path, words: Tokens, entities: _Entities
) -> Iterator[tuple[str, list[Mention]]]:
    lines: dict[str, int] = {}  # by document name
    for number, document in parse_lines(path, parse_document, MAX_LINE_BYTES):
        name = str(document.id)
        if (first := lines.setdefault(name, number)) != number:
            raise InputError(path, f"id {name!r} is also that of line {first}", number)
        for gold in (span.gold for span in document.mentions):
            # Taken for a title, it would count as a wrong answer of every method.
            if gold and gold.strip("-").upper() == "NIL" and gold not in entities.known:
                problem = f"gold {gold!r} is not an entity; write null for a mention that has none"
                raise InputError(path, problem, number)
        yield name, _mentions(document, words)
    if not lines:
        raise InputError(path, "holds no documents")


def _mentions(document: DocumentLine, words: Tokens) -> list[Mention]:
    ids = _ids(document.tokens, words)
    places = np.flatnonzero(ids)
    known, mentions = ids[places], []
    for span in sorted(document.mentions, key=lambda span: (span.start, span.end)):
        start, end = np.searchsorted(places, [span.start, span.end])  # among the known words
        # Ties follow a hash, because users' lists often have the gold entity first.
        listed = sorted(
            span.candidates, key=lambda one: hashlib.sha256(one.title.encode()).digest()
        )
        mentions.append(
            Mention(
                text=canonical(" ".join(document.tokens[span.start : span.end])),
                candidates={sys.intern(one.title): one.prior for one in listed},
                gold=span.gold,
                scored=span.gold is not None,
                type=type_number(span.type),
                before=known[:start][-CONTEXT_WORDS:],
                after=known[end:][:CONTEXT_WORDS],
                left=ids[: span.start][-WINDOW_WORDS:],
                inside=ids[span.start : span.end],
                right=ids[span.end :][:WINDOW_WORDS],
            )
        )
    return mentions


def _ids(tokens: Sequence[str], words: Tokens) -> Ids:
    """Each token as written, or else in its canonical form, or that in lower case, or else 0."""
    find = words.ids.get
    ids = [find(one) or find(plain := canonical(one)) or find(plain.lower(), 0) for one in tokens]
    return np.array(ids, np.int32)
