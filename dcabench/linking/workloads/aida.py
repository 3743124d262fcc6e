"""The `aida:PATH` workload: AIDA CoNLL-YAGO with PPRforNED's candidates. See docs/data.md."""

import hashlib
import re
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from dcabench.linking.data.formats.pprforned import Collection, Mention, read_collection
from dcabench.linking.data.formats.pprforned_files import (
    DOCUMENTS,
    find_documents,
    hash_documents,
    missing_documents,
)
from dcabench.linking.features.documents import MISSED, Document, KnowledgeBase
from dcabench.linking.features.encoding import CONTEXT_WORDS, MIN_PRIOR, WINDOW_WORDS
from dcabench.linking.features.ragged import Ragged
from dcabench.linking.workloads.stored import Converted, MentionLabel, StoredWorkload

RECIPE = 4  # raise it with any change to the stored arrays, or users keep their old ones
SPLITS = {"train": range(1, 947), "dev": range(947, 1163), "test": range(1163, DOCUMENTS + 1)}
ALIASES = {
    "aida-train": "train",
    **dict.fromkeys(("a", "aida-a", "testa"), "dev"),
    **dict.fromkeys(("b", "aida-b", "testb"), "test"),
}
CONTEXT_MENTIONS = 20  # on each side of a mention

_SILENT = re.compile("[.'\u2019\u0300-\u036f]")  # full stops, apostrophes and accents
_WORD = re.compile(r"[^\W_]+")


def open_aida(path: Path) -> StoredWorkload:
    """The workload in a copy of PPRforNED. Builds its cache the first time."""
    path = path.expanduser()
    files = find_documents(path)
    if missing := missing_documents(files):
        print(
            f"warning: aida:{path} is a partial copy: {len(missing):,} of {DOCUMENTS:,} documents "
            f"are missing or empty (the first is {missing[0]}), so its results are not AIDA's",
            file=sys.stderr,
        )
    return StoredWorkload.cached(
        "aida", hash_documents(files, RECIPE), lambda: _convert(files), ALIASES
    )


def split_words(text: str) -> list[str]:
    """The words of a title or a mention, folded so that `U.S.` is `us` and `José` is `jose`."""
    return _WORD.findall(_SILENT.sub("", unicodedata.normalize("NFKD", text).casefold()))


def _convert(files: Mapping[int, Path]) -> Converted:
    print(
        f"aida: reading {len(files):,} documents and building vectors; later runs use the cache",
        file=sys.stderr,
    )
    with tqdm(files.items(), unit="file", leave=False, disable=None) as progress:
        collection = read_collection(progress)
    encoder = _Encoder(collection)
    present = {split: [n for n in numbers if n in files] for split, numbers in SPLITS.items()}
    splits = {split: list(map(encoder.document, numbers)) for split, numbers in present.items()}
    labels = {
        split: [label for number in numbers for label in encoder.labels(number)]
        for split, numbers in present.items()
    }
    return encoder.kb(), splits, labels


class _Encoder:
    """Turns Wikipedia ids and words into rows, in orders that owe nothing to the files' order."""

    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        # Rows follow the hash, so that "by row" is the tie-break everywhere.
        ids = sorted(collection.entities, key=_stable_hash)
        self._rows = {id_: row for row, id_ in enumerate(ids, 1)}
        self._title_words = [split_words(collection.entities[id_].title) for id_ in ids]
        vocabulary = sorted({word for words in self._title_words for word in words})
        self._word_rows = {word: row for row, word in enumerate(vocabulary, 1)}

    def kb(self) -> KnowledgeBase:
        # Imported here, because SciPy would nearly double the time of a cached open.
        from dcabench.linking.features.graph_vectors import build_kb

        rows, collection = self._rows, self._collection
        links = [[rows[to] for to in collection.links.get(id_, ()) if to in rows] for id_ in rows]
        words = [self._known(words) for words in self._title_words]
        return build_kb(
            links=Ragged.from_lists([[], *links]),
            words=Ragged.from_lists([[], *words]),
            popularity=np.array([1, *(self._popularity(id_) for id_ in rows)], np.float64),
        )

    def document(self, number: int) -> Document:
        everyone = self._collection.documents[number]
        places = [place for place, mention in enumerate(everyone) if mention.gold is not None]
        mentions = [everyone[place] for place in places]
        ranked = [self._ranked(mention) for mention in mentions]

        # There is no running text: the mentions, NIL ones too, stand in for it.
        text = Ragged.from_lists([self._known(split_words(mention.text)) for mention in everyone])
        sides = [_sides(text, place) for place in places]
        entities = self._collection.entities
        return Document(
            name=str(number),
            candidates=Ragged.from_lists([[self._rows[id_] for id_ in ids] for ids in ranked]),
            priors=np.array([prior for ids in ranked for prior in self._priors(ids)], np.float32),
            candidate_types=np.array(
                [entities[id_].type for ids in ranked for id_ in ids], np.int32
            ),
            mention_types=np.array([mention.type for mention in mentions], np.int32),
            context=Ragged.from_lists([before + after for before, after in sides]),
            words_before=np.array([len(before) for before, _ in sides], np.int32),
            left=Ragged.from_lists([before[-WINDOW_WORDS:] for before, _ in sides]),
            inside=text.select(np.array(places, np.int64))[0],
            right=Ragged.from_lists([after[:WINDOW_WORDS] for _, after in sides]),
            gold=np.array(list(map(self._gold_slot, mentions, ranked)), np.int32),
        )

    def labels(self, number: int) -> list[MentionLabel]:
        return [
            MentionLabel(mention.text, self._titles(self._ranked(mention)), mention.gold)
            for mention in self._collection.documents[number]
            if mention.gold is not None
        ]

    def _titles(self, ids: Sequence[int]) -> list[str]:
        return [self._collection.entities[id_].title for id_ in ids]

    def _known(self, words: Sequence[str]) -> list[int]:
        return [self._word_rows[word] for word in words if word in self._word_rows]

    def _popularity(self, id_: int) -> int:
        return self._collection.entities[id_].in_count + 1

    def _ranked(self, mention: Mention) -> list[int]:
        return sorted(mention.candidates, key=lambda id_: (-self._popularity(id_), self._rows[id_]))

    def _priors(self, ids: Sequence[int]) -> list[float]:
        counts = [self._popularity(id_) for id_ in ids]
        total = sum(counts)
        return [max(count / total, MIN_PRIOR) for count in counts]

    def _gold_slot(self, mention: Mention, ids: Sequence[int]) -> int:
        titles = self._titles(ids)
        return titles.index(mention.gold) if mention.gold in titles else MISSED


def _sides(text: Ragged, place: int) -> tuple[list[int], list[int]]:
    """The context before and after a mention. Its own words are left out: on AIDA-A they hurt."""
    start, end = text.offsets[place], text.offsets[place + 1]
    first = text.offsets[max(place - CONTEXT_MENTIONS, 0)]
    last = text.offsets[min(place + 1 + CONTEXT_MENTIONS, len(text.offsets) - 1)]
    before, after = text.ids[first:start], text.ids[end:last]
    return before[-CONTEXT_WORDS:].tolist(), after[:CONTEXT_WORDS].tolist()


def _stable_hash(id_: int) -> bytes:
    # Not the id itself, which tells a page's age and so hints at the answer.
    return hashlib.sha256(str(id_).encode()).digest()
