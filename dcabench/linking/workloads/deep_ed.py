"""The `deep-ed:PATH` workload: the archive of Deep-ED, Ment-Norm and DCA. See docs/data.md."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from dcabench.core.errors import InputError
from dcabench.linking.data.formats.deep_ed import Line, entity_token, parse_line
from dcabench.linking.data.formats.files import (
    MAX_TEXT_BYTES,
    find_file,
    hash_files,
    require_file,
    wrong_folder,
)
from dcabench.linking.data.formats.lines import parse_lines
from dcabench.linking.data.persons import share_candidates
from dcabench.linking.features.documents import UNKNOWN_TYPE, KnowledgeBase
from dcabench.linking.features.encoding import (
    CONTEXT_WORDS,
    MAX_MENTIONS,
    WINDOW_WORDS,
    Mention,
    encode_split,
)
from dcabench.linking.features.english import is_content_word
from dcabench.linking.features.ragged import Floats, Ids, Ragged
from dcabench.linking.features.vectors import MAX_ARRAY_BYTES, Tokens, Vectors, check_widths
from dcabench.linking.workloads import aida, dca_extras
from dcabench.linking.workloads.stored import Converted, StoredWorkload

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
_WORDS = (f"{_VECTORS}/dict.word", f"{_VECTORS}/word_embeddings.npy")
_ENTITIES = (f"{_VECTORS}/dict.entity", f"{_VECTORS}/entity_embeddings.npy")
_GLOVE = (f"{_VECTORS}/glove/dict.word", f"{_VECTORS}/glove/word_embeddings.npy")
_PERSONS = "basic_data/p_e_m_data/persons.txt"
_NEIGHBOURS, _DESCRIPTIONS = "entityid_dictid_inlinks_uniq.pkl", "ent2desc.json"
_ENTITY_TYPES, _MENTION_TYPES = "entity2type.pkl", "doc2type.pkl"
# What a workload loses without each file that it can do without.
_OPTIONAL = {
    _GLOVE[1]: "Ment-Norm's windows use the word vectors",
    _PERSONS: "short names do not take the candidates of longer ones",
    _NEIGHBOURS: "DCA's second hop has no neighbours, and so costs nothing",
    _ENTITY_TYPES: "entities have no types",
    _MENTION_TYPES: "mentions have no types",
    _DESCRIPTIONS: "local_model=cnn cannot run",
}


def open_deep_ed(path: Path) -> StoredWorkload:
    """The workload in an unpacked archive. Builds its cache the first time."""
    files = _find_files(path)
    for name, loss in _OPTIONAL.items():
        if name not in files:
            print(f"warning: deep-ed:{path} has no {name}: {loss}", file=sys.stderr)
    limits = {name: (file, _max_bytes(name)) for name, file in files.items()}
    content_hash = hash_files(limits, RECIPE)
    return StoredWorkload.cached("deep-ed", content_hash, lambda: _convert(files), ALIASES)


def _find_files(path: Path) -> dict[str, Path]:
    """The files that are there, by split or by their usual place under the archive's root."""
    root = path
    if (path / "data" / "generated").is_dir():
        root = path / "data"
    elif path.resolve().name == "generated":
        root = path.resolve().parent
    places = {split: f"{_MENTIONS}/{stem}.csv" for split, stem in SPLITS.items()}
    places |= {name: name for name in (*_GLOVE, *_OPTIONAL)}
    files = {name: file for name, place in places.items() if (file := find_file(root / place))}
    if files.keys().isdisjoint(SPLITS):
        valid = "the folder that holds the archive's generated/ and basic_data/"
        raise wrong_folder("deep-ed", path, valid, f"holds no {places['test']} or other split")
    required = [*_WORDS, *_ENTITIES, *(() if files.keys().isdisjoint(_GLOVE) else _GLOVE)]
    return files | {name: require_file(root / name) for name in required}


def _max_bytes(name: str) -> int:
    if name == _DESCRIPTIONS:
        return dca_extras.MAX_DESCRIPTIONS_BYTES
    return MAX_ARRAY_BYTES if name.endswith(".npy") else MAX_TEXT_BYTES


def _convert(files: Mapping[str, Path]) -> Converted:
    print("deep-ed: reading mentions and vectors; later runs use the cache", file=sys.stderr)
    archive, documents, labels = _Archive(files), {}, {}
    entity = cache(archive.entity)
    for split in SPLITS:
        if split in files:
            documents[split], labels[split] = encode_split(split, archive.documents(split), entity)
    return archive.kb(), documents, labels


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

    def look_up(self, tokens: Sequence[str]) -> Ids:
        return np.array([self.ids.get(token, 0) for token in tokens], np.int32)

    def window_table(self) -> Floats:
        """The vectors as they are. Row 0 is the unknown token's or, without one, the mean."""
        table = self.vectors.table(unit=False)
        if self._unknown < len(table):
            table[0] = table[self._unknown]
        elif len(table) > 1:
            table[0] = table[1:].mean(axis=0, dtype=np.float64)
        return table


class _Archive:
    def __init__(self, files: Mapping[str, Path]) -> None:
        self._files = files
        self._words = _Table(*(files[name] for name in _WORDS))
        self._entities = _Table(*(files[name] for name in _ENTITIES))
        self._windows = self._words
        if _GLOVE[0] in files:
            self._windows = _Table(*(files[name] for name in _GLOVE))
        check_widths([table.vectors for table in (self._words, self._entities, self._windows)])
        self._content = {
            word: id_ for word, id_ in self._words.ids.items() if is_content_word(word)
        }
        persons = parse_lines(files[_PERSONS], str.strip) if _PERSONS in files else ()
        self._persons = {entity_token(title) for _, title in persons}
        self._entity_types, self._mention_types = {}, {}
        if _ENTITY_TYPES in files:
            self._entity_types = dca_extras.read_entity_types(files[_ENTITY_TYPES])
        if _MENTION_TYPES in files:
            self._mention_types = dca_extras.read_mention_types(files[_MENTION_TYPES])

    def entity(self, title: str) -> tuple[int, int]:
        token = entity_token(title)
        return self._entities.ids.get(token, 0), self._entity_types.get(token, UNKNOWN_TYPE)

    def documents(self, split: str) -> Iterator[tuple[str, list[Mention]]]:
        documents = self._read(self._files[split])
        # The files list only mentions that have an entity, so one whose entity has no name is a
        # miss. A file that names none at all is unlabelled.
        labelled = any(one.gold is not None for each in documents.values() for one in each)
        for name, mentions in documents.items():
            if not labelled:
                mentions = [replace(mention, scored=False) for mention in mentions]
            if split in _AIDA and (number := re.match(r"\d+", name)):
                mentions = dca_extras.assign_types(mentions, self._mention_types.get(number[0], []))
            yield name, share_candidates(mentions, lambda one: entity_token(one) in self._persons)

    def kb(self) -> KnowledgeBase:
        files, words, entities = self._files, self._words, self._entities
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
            window_vectors=table if self._windows is words else self._windows.window_table(),
            neighbours=neighbours,
            descriptions=descriptions,
        )

    def _read(self, path: Path) -> dict[str, list[Mention]]:
        documents: dict[str, list[Mention]] = defaultdict(list)
        for number, line in parse_lines(path, parse_line):
            if len(mentions := documents[line.document]) == MAX_MENTIONS:
                problem = f"a document has more than the limit of {MAX_MENTIONS:,} mentions"
                raise InputError(path, problem, number)
            mentions.append(self._mention(line))
        if not documents:
            raise InputError(path, "holds no mentions")
        return documents

    def _mention(self, line: Line) -> Mention:
        before, after = (
            list(filter(None, map(self._content.get, side))) for side in (line.left, line.right)
        )
        return Mention(
            text=line.text,
            candidates=line.candidates,
            gold=line.gold,
            scored=True,
            before=np.array(before[-CONTEXT_WORDS:], np.int32),
            after=np.array(after[:CONTEXT_WORDS], np.int32),
            left=self._windows.look_up(line.left[-WINDOW_WORDS:]),
            inside=self._windows.look_up(line.text.split()),
            right=self._windows.look_up(line.right[:WINDOW_WORDS]),
        )
