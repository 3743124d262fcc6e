"""The files that DCA's archive adds to Deep-ED's: neighbours, types and descriptions."""

import codecs
import reprlib
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import AnnotatedDocument
from dcabench.linking.data.formats.deep_ed import entity_token
from dcabench.linking.data.formats.files import MAX_TEXT_BYTES, load_pickled_lists, read_whole
from dcabench.linking.data.names import canonical
from dcabench.linking.data.text import TYPES, UNTYPED
from dcabench.linking.features.encoding import DESCRIPTION_WORDS
from dcabench.linking.features.ragged import Ids, Ragged

MAX_DESCRIPTIONS_BYTES = 4 << 30
_NONE: Ids = np.zeros(0, np.int32)

_TYPES = {name: name for name in TYPES} | {"UKN": UNTYPED, "LOC": "GPE", "MISC": UNTYPED}

_Value = TypeVar("_Value")


def read_neighbours(path: Path, entity_ids: Ids, word_ids: Ids, count: int) -> Ragged:
    """Word ids for each of `count` entity ids. The two arrays give the id of each archive row."""
    lists = [_NONE] * count
    for key, value in load_pickled_lists(path).items():
        row, rows = _entry(path, key, value, tuple[int, list[int]], "a row and a list of rows")
        if not 0 <= row < len(entity_ids):
            raise InputError(path, f"entity row {row} is outside dict.entity; do they match?")
        if rows and not 0 <= min(rows) <= max(rows) < len(word_ids):
            raise InputError(path, f"entity row {row} has a word outside dict.word; do they match?")
        if entity_ids[row]:
            lists[entity_ids[row]] = word_ids[rows]
    return Ragged.from_lists(lists)


def read_entity_types(path: Path) -> dict[str, str]:
    """The first type of each entity, by its token."""
    types = {}
    for key, value in load_pickled_lists(path).items():
        title, names = _entry(
            path, key, value, tuple[str, list[str]], "a title and a list of types"
        )
        if names:
            types[entity_token(title)] = _type(path, title, names[0])
    return types


def read_mention_types(path: Path) -> dict[str, list[tuple[str, str]]]:
    """The text and type of each mention, by AIDA document number."""
    documents = {}
    kind, valid = tuple[str | int, list[tuple[str, str]]], "a number and a list of (text, type)"
    for key, value in load_pickled_lists(path).items():
        number, pairs = _entry(path, key, value, kind, valid)
        documents[str(number)] = [(text, _type(path, number, name)) for text, name in pairs]
    return documents


class _Typed(msgspec.Struct):
    pred: list[str]
    overlap: list[str] = []


def read_line_types(path: Path) -> list[str]:
    """The first type of each line of a cross-domain mention file."""
    try:
        text = read_whole(path, MAX_TEXT_BYTES).decode("utf-8-sig")
        samples = msgspec.json.decode(text, type=dict[str, _Typed])
        found = [samples[f"sample_{line}"] for line in range(len(samples))]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, KeyError) as error:
        valid = "a UTF-8 JSON object from sample_0, sample_1, ... to objects with pred and overlap"
        raise InputError(path, f"{error}; valid: {valid}") from None
    names = [[*sample.pred, *sample.overlap, UNTYPED][0] for sample in found]
    return [_type(path, f"sample_{line}", name) for line, name in enumerate(names)]


def assign_types(
    document: AnnotatedDocument, typed: Sequence[tuple[str, str]]
) -> AnnotatedDocument:
    """Type a document's mentions: the k-th with a given text gets the k-th type listed for it."""
    queues: dict[str, deque[str]] = defaultdict(deque)
    for text, type_ in typed:
        queues[_letters(text)].append(type_)
    found = []
    for mention in document.annotations:
        queue = queues[_letters(document.text[mention.start : mention.end])]
        found.append(replace(mention, type=queue.popleft() if queue else UNTYPED))
    return replace(document, annotations=tuple(found))


def read_descriptions(
    path: Path, entities: Mapping[str, int], words: Mapping[str, int], count: int
) -> Ragged:
    """The first known words of each of `count` entity ids."""
    content = read_whole(path, MAX_DESCRIPTIONS_BYTES)
    if content.startswith(codecs.BOM_UTF8):
        del content[: len(codecs.BOM_UTF8)]  # in place, where `removeprefix` would copy gigabytes
    lists, place = [_NONE] * count, ""
    try:
        # Raw, so that only one entity's words are Python strings at a time.
        for token, raw in msgspec.json.decode(content, type=dict[str, msgspec.Raw]).items():
            if id_ := entities.get(entity_token(token)):
                place = f"entry {token[:80]!r}: "
                text = msgspec.json.decode(raw, type=list[str])
                known = filter(
                    None, (words.get(word) or words.get(canonical(word)) for word in text)
                )
                lists[id_] = np.array(list(known)[:DESCRIPTION_WORDS], np.int32)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        valid = "a UTF-8 JSON object from entities to lists of words"
        raise InputError(path, f"{place}{error}; valid: {valid}") from None
    return Ragged.from_lists(lists)


def _entry(path: Path, key: Any, value: Any, kind: type[_Value], valid: str) -> _Value:
    try:
        return msgspec.convert((key, value), kind)
    except msgspec.ValidationError:
        raise InputError(path, f"entry {reprlib.repr(key)} must be {valid}") from None


def _type(path: Path, key: object, name: str) -> str:
    if name not in _TYPES:
        problem = f"entry {reprlib.repr(key)} has unknown type {name[:40]!r}"
        raise InputError(path, f"{problem}; valid: {', '.join(_TYPES)}")
    return _TYPES[name]


def _letters(text: str) -> str:
    """A text in lower case without spaces, since tokenisers differ in where they put them."""
    return canonical(text).lower().replace(" ", "")
