"""The `deep-ed:PATH` workload: the archive of Deep-ED, Ment-Norm and DCA. See docs/data.md."""

import re
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import AnnotatedDocument
from dcabench.linking.data.formats.deep_ed import entity_token, read_mention_file, token_title
from dcabench.linking.data.formats.files import (
    MAX_TEXT_BYTES,
    find_file,
    hash_files,
    parse_lines,
    require_file,
    wrong_folder,
)
from dcabench.linking.data.short_names import share_candidates
from dcabench.linking.data.text import UNTYPED, Entity
from dcabench.linking.data.workloads import aida, dca_extras
from dcabench.linking.data.workloads.source import Source
from dcabench.linking.data.workloads.stored import StoredWorkload
from dcabench.linking.data.workloads.text_store import save_entities
from dcabench.linking.features.documents import KnowledgeBase
from dcabench.linking.features.encoding import Vocabulary
from dcabench.linking.features.ragged import Floats, Ids, Ragged
from dcabench.linking.features.tokens import BETWEEN_SPACES, is_content_word
from dcabench.linking.features.vectors import MAX_ARRAY_BYTES, Tokens, Vectors, check_widths

RECIPE = 1  # raise it with any change to the stored arrays, or users keep their old ones
UNKNOWN = "#UNK#"

_AIDA = {"train": "aida_train", "dev": "aida_testA", "test": "aida_testB"}
_WNED = ("msnbc", "aquaint", "ace2004", "clueweb", "wikipedia")
SPLITS = _AIDA | {name: f"wned-{name}" for name in _WNED}
ALIASES = {
    **aida.ALIASES,
    **{stem.lower(): split for split, stem in SPLITS.items()},
    "cweb": "clueweb",
    "wiki": "wikipedia",
}

_MENTIONS, _VECTORS = "generated/test_train_data", "generated/embeddings/word_ent_embs"
_TYPES = "generated/type"
_NO_TEXT = "The archive has no running text: each mention has a line, with its own context."
_WORDS = (f"{_VECTORS}/dict.word", f"{_VECTORS}/word_embeddings.npy")
_ENTITIES = (f"{_VECTORS}/dict.entity", f"{_VECTORS}/entity_embeddings.npy")
_GLOVE = (f"{_VECTORS}/glove/dict.word", f"{_VECTORS}/glove/word_embeddings.npy")
_PERSONS = "basic_data/p_e_m_data/persons.txt"
_NEIGHBOURS, _DESCRIPTIONS = "entityid_dictid_inlinks_uniq.pkl", "ent2desc.json"
_ENTITY_TYPES, _MENTION_TYPES = "entity2type.pkl", "doc2type.pkl"
# What a workload loses without each file that it can do without.
_OPTIONAL = {
    _WORDS[1]: "only methods that read no vectors can run",
    _GLOVE[1]: "Ment-Norm's windows use the word vectors",
    _PERSONS: "short names do not take the candidates of longer ones",
    _NEIGHBOURS: "DCA's second hop has no neighbours, and so costs nothing",
    _ENTITY_TYPES: "entities have no types",
    _MENTION_TYPES: "AIDA's mentions have no types",
    _DESCRIPTIONS: "local_model=cnn cannot run",
}


def open_deep_ed(path: Path) -> StoredWorkload:
    """The workload in an unpacked archive. Builds its cache the first time."""
    files = _find_files(path)
    for name, loss in _OPTIONAL.items():
        if name not in files:
            print(f"warning: deep-ed:{path} has no {name}: {loss}", file=sys.stderr)
    if untyped := [split for split in _WNED if split in files and f"types/{split}" not in files]:
        loss = f"the mentions of {', '.join(untyped)} have no types"
        print(f"warning: deep-ed:{path} has no {_TYPES}/wned-NAME.json: {loss}", file=sys.stderr)
    limits = {name: (file, _max_bytes(name)) for name, file in files.items()}
    content_hash = hash_files(limits, RECIPE)
    return StoredWorkload.cached("deep-ed", content_hash, partial(_read, files), ALIASES)


def _find_files(path: Path) -> dict[str, Path]:
    """The files that are there, by split or by their usual place under the archive's root."""
    root = path
    if (path / "data" / "generated").is_dir():
        root = path / "data"
    elif path.resolve().name == "generated":
        root = path.resolve().parent
    # Some copies have dropped a level of folders.
    places = {s: [f"{_MENTIONS}/{stem}.csv", f"generated/{stem}.csv"] for s, stem in SPLITS.items()}
    places |= {f"types/{s}": [f"{_TYPES}/wned-{s}.json", f"type/wned-{s}.json"] for s in _WNED}
    places |= {name: [name] for name in (*_WORDS, *_ENTITIES, *_GLOVE, *_OPTIONAL)}
    files = {
        name: file
        for name, options in places.items()
        for place in reversed(options)
        if (file := find_file(root / place))
    }
    if files.keys().isdisjoint(SPLITS):
        valid = "the folder that holds the archive's generated/ and basic_data/"
        raise wrong_folder("deep-ed", path, valid, f"holds no {places['test'][0]} or other split")
    required: list[str] = []
    if not files.keys().isdisjoint([*_WORDS, *_ENTITIES, *_GLOVE]):
        required = [*_WORDS, *_ENTITIES, *(() if files.keys().isdisjoint(_GLOVE) else _GLOVE)]
    return files | {name: require_file(root / name) for name in required}


def _max_bytes(name: str) -> int:
    if name == _DESCRIPTIONS:
        return dca_extras.MAX_DESCRIPTIONS_BYTES
    return MAX_ARRAY_BYTES if name.endswith(".npy") else MAX_TEXT_BYTES


def _read(files: Mapping[str, Path], folder: Path) -> tuple[Source, KnowledgeBase]:
    print("deep-ed: reading mentions and vectors; later runs use the cache", file=sys.stderr)
    splits = _read_splits(files)
    listed = {
        candidate.id: None
        for documents in splits.values()
        for document in documents
        for mention in document.annotations
        for candidate in mention.candidates or ()
    }
    rows: dict[str, int] = {}
    words: dict[str, int] = {}
    windows, vectors = None, KnowledgeBase.without_vectors(1)
    if _WORDS[0] in files:
        tables = _Tables(files)
        rows, windows, vectors = tables.entities.ids, tables.windows.ids, tables.kb()
        words = {word: row for word, row in tables.words.ids.items() if is_content_word(word)}
    types = dca_extras.read_entity_types(files[_ENTITY_TYPES]) if _ENTITY_TYPES in files else {}
    tokens = {title: entity_token(title) for title in [*map(token_title, rows), *listed]}
    entities = (Entity(title, title, type=types.get(tokens[title], UNTYPED)) for title in tokens)
    source = Source(
        splits=splits,
        vocabulary=Vocabulary(
            words=words,
            entities=save_entities(folder, entities),
            vector_rows=np.array([0, *(rows.get(token, 0) for token in tokens.values())], np.int32),
            window_words=windows,
            pattern=BETWEEN_SPACES,
            spelling="exact",
            context_lines=0,
        ),
        tie_break=None,
        notes=[_NO_TEXT],
    )
    return source, vectors


def _read_splits(files: Mapping[str, Path]) -> dict[str, list[AnnotatedDocument]]:
    titles = parse_lines(files[_PERSONS], str.strip) if _PERSONS in files else ()
    persons = {entity_token(title) for _, title in titles}
    typed = dca_extras.read_mention_types(files[_MENTION_TYPES]) if _MENTION_TYPES in files else {}
    splits: dict[str, list[AnnotatedDocument]] = {split: [] for split in SPLITS if split in files}
    for split, documents in splits.items():
        types = files.get(f"types/{split}")
        by_line = dca_extras.read_line_types(types) if types else None
        for document in read_mention_file(files[split], by_line):
            if split in _AIDA and (number := re.match(r"\d+", document.id)):
                document = dca_extras.assign_types(document, typed.get(number[0], []))
            documents.append(share_candidates(document, lambda id_: entity_token(id_) in persons))
    return splits


class _Table:
    """A token list with its array. The unknown token's id is 0, whichever row it has."""

    def __init__(self, listing: Path, array: Path) -> None:
        self.vectors, tokens = Vectors(array), Tokens(listing, unique=False)
        self.ids = tokens.ids
        self._unknown = self.ids.pop(UNKNOWN, tokens.count + 1)  # last, if the list lacks it
        self._rows = max(tokens.count, self._unknown)
        if self.vectors.rows != self._rows:
            self.vectors.check_rows(listing, tokens.count)
        elif tokens.count < self._rows == tokens.last_line:
            problem = f"has a blank line and no {UNKNOWN}, so the array's extra row may be either's"
            raise InputError(listing, f"{problem}; write a token on that line, or remove it")

    def ids_by_row(self) -> Ids:
        ids = np.arange(1, self._rows + 1, dtype=np.int32)
        ids[self._unknown - 1] = 0
        return ids

    def window_table(self) -> Floats:
        """The vectors as they are. Row 0 is the unknown token's or, without one, the mean."""
        table = self.vectors.table(unit=False)
        if self._unknown < len(table):
            table[0] = table[self._unknown]
        elif len(table) > 1:
            table[0] = table[1:].mean(axis=0, dtype=np.float64)
        return table


class _Tables:
    def __init__(self, files: Mapping[str, Path]) -> None:
        self._files = files
        self.words = self.windows = _Table(*(files[name] for name in _WORDS))
        self.entities = _Table(*(files[name] for name in _ENTITIES))
        if _GLOVE[0] in files:
            self.windows = _Table(*(files[name] for name in _GLOVE))
        check_widths([table.vectors for table in (self.words, self.entities, self.windows)])

    def kb(self) -> KnowledgeBase:
        files, words, entities = self._files, self.words, self.entities
        count = 1 + entities.vectors.rows
        neighbours, descriptions = Ragged.from_lengths(np.zeros(count), []), None
        if _NEIGHBOURS in files:
            by_row = entities.ids_by_row(), words.ids_by_row()
            neighbours = dca_extras.read_neighbours(files[_NEIGHBOURS], *by_row, count)
        if _DESCRIPTIONS in files:
            path = files[_DESCRIPTIONS]
            descriptions = dca_extras.read_descriptions(path, entities.ids, words.ids, count)
        table = words.vectors.table(unit=True)
        return KnowledgeBase(
            word_vectors=table,
            entity_vectors=entities.vectors.table(unit=True),
            window_vectors=table if self.windows is words else self.windows.window_table(),
            neighbours=neighbours,
            descriptions=descriptions,
        )
