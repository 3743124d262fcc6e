"""The `conll:PATH` workload: finds the files, and sorts their documents into splits."""

import hashlib
import json
import logging
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from dcabench.core.errors import InputError, UsageError, unknown
from dcabench.core.interfaces import Selection
from dcabench.core.records import Audit
from dcabench.coref.conll import read_conll
from dcabench.coref.documents import Corpus, Span, Text, encode

_DEV_NAMES = ("dev", "development", "val", "valid", "validation")
_SPLITS = {"train": "train", "test": "test"} | dict.fromkeys(_DEV_NAMES, "dev")
_DEV_EVERY = 10  # where nothing names the splits


class Entry(NamedTuple):
    file: Path
    line: int
    name: str
    mentions: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ConllWorkload:
    content_hash: str
    splits: Mapping[str, Sequence[Entry]]
    name: str = "conll"

    def validate(self, selection: Selection) -> None:
        total = sum(entry.mentions for entry in self._entries(selection.split))
        if not total:
            raise UsageError(f"split {selection.split!r} has no mentions; valid: gold brackets")
        if selection.mentions is not None and selection.mentions > total:
            raise UsageError(
                f"--mentions {selection.mentions} is more than split {selection.split!r} holds; "
                f"valid: 1 to {total}"
            )

    def texts(self, selection: Selection) -> list[Text]:
        self.validate(selection)
        entries = self._entries(selection.split)
        if selection.mentions is None:
            return _read(entries[: selection.documents])
        # Join the documents and cut them afresh, so that every length sees the same mentions.
        return list(_cut(_join(_read(entries)), selection.mentions))[: selection.documents]

    def audit(self, selection: Selection) -> Audit:
        return Audit()

    def load(self, selection: Selection) -> Corpus:
        return encode(self.texts(selection), selection.candidates)

    def _entries(self, split: str) -> Sequence[Entry]:
        if (name := _split_name(split)) not in self.splits:
            raise unknown("split", split, self.splits)
        return self.splits[name]


def open_conll(path: Path) -> ConllWorkload:
    """Reads every file, so that a fault shows now and not in a worker."""
    entries: dict[tuple[str, str], Entry] = {}
    digests = {}
    for file in _files(path):
        for line, text in read_conll(file):
            entry = Entry(file.absolute(), line, text.name, len(text.spans))
            first = entries.setdefault((text.name, text.part.lstrip("0")), entry)
            if first is not entry:
                problem = f"document {text.name!r}, part {text.part}, is already at"
                raise InputError(file, f"{problem} {first.file}:{first.line}", line)
            content = (text.name, text.part, text.words, text.sentences, text.spans)
            digests[entry] = hashlib.sha256(msgspec.json.encode(content)).hexdigest()
    if not entries:
        raise InputError(path, "no documents; expected '#begin document' in files named *conll")
    splits = _splits(path, list(entries.values()))
    contents = {name: [digests[entry] for entry in split] for name, split in splits.items()}
    digest = hashlib.sha256(msgspec.json.encode(contents, order="sorted")).hexdigest()[:16]
    return ConllWorkload(content_hash=digest, splits=splits)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = {one for one in _visible(path) if one.suffix.lower().endswith("conll")}
    # OntoNotes has each document twice, with corrected parses and with automatic ones.
    gold = [one for one in files if one.name.endswith("_gold_conll")]
    return sorted(files - {one.with_name(one.name.replace("_gold_", "_auto_")) for one in gold})


def _visible(folder: Path) -> Iterator[Path]:
    for one in folder.rglob("*"):
        if one.is_file() and not any(p.startswith(".") for p in one.relative_to(folder).parts):
            yield one


def _split_name(given: str) -> str:
    return _SPLITS.get(name := given.strip().lower(), name)


def _splits(path: Path, entries: list[Entry]) -> dict[str, list[Entry]]:
    listings = [one for one in _visible(path) if one.name.lower() == "split.json"]
    if len(listings := [one for one in listings if one.parent == path] or listings) > 1:
        raise InputError(path, f"holds {len(listings)} files named split.json; name one's folder")
    splits: dict[str, list[Entry]] = {}
    if listings:
        splits = _listed_splits(listings[0], entries)
    elif path.is_dir():
        for entry in entries:
            *folders, file = entry.file.relative_to(path.absolute()).parts
            names = map(_split_name, [*folders, file.partition(".")[0]])
            if name := next((one for one in names if one in _SPLITS), None):
                splits.setdefault(name, []).append(entry)
        if splits and (left := len(entries) - sum(map(len, splits.values()))):
            message = "%s: %d documents are in no file or folder named train, dev or test"
            logging.getLogger(__name__).warning(message, path, left)
    if not splits:
        dev = entries[::-_DEV_EVERY][::-1]
        train = sorted(set(entries) - set(dev)) or dev
        splits = {"train": train, "dev": dev, "test": entries}
        logging.getLogger(__name__).warning(
            "%s has no split.json, so 'test' is every document, 'train' and 'dev' included", path
        )
    return {"all": entries} | splits


def _listed_splits(listing: Path, entries: list[Entry]) -> dict[str, list[Entry]]:
    """A name stands for all the parts of a document, or else for a file's documents."""
    try:
        listed = msgspec.convert(json.loads(listing.read_bytes()), dict[str, list[str]])
    except json.JSONDecodeError as error:
        raise InputError(listing, f"not JSON: {error.msg}", error.lineno) from None
    except (ValueError, RecursionError, msgspec.ValidationError):
        example = '{"train": [NAMES], "dev": [NAMES], "test": [NAMES]}'
        raise InputError(listing, f"expected UTF-8 text like {example}") from None
    documents: dict[str, list[Entry]] = {}
    files: dict[str, list[Entry]] = {}
    for entry in entries:
        documents.setdefault(_composed(entry.name), []).append(entry)
        for name in {entry.file.name, entry.file.stem}:
            files.setdefault(_composed(name), []).append(entry)
    named = files | documents
    placed: dict[Entry, str] = {}
    for key, names in listed.items():
        split = _split_name(key)
        for name in map(_composed, names):
            if name not in named:
                problem = f"{key} lists {name!r}, which is no document's name and no file's"
                raise InputError(listing, problem, _last_line(listing, name))
            for entry in named[name]:
                if placed.setdefault(entry, split) != split:
                    problem = f"{name!r} is in both {placed[entry]} and {split}"
                    raise InputError(listing, problem, _last_line(listing, name))
    if not placed:
        raise InputError(listing, "lists no document")
    return {
        split: [entry for entry in entries if placed.get(entry) == split]
        for split in dict.fromkeys(placed.values())
    }


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def _last_line(listing: Path, name: str) -> int | None:
    pattern, lines = rb'"\s*%b\s*"' % re.escape(name.encode()), listing.read_bytes().splitlines()
    return max((at for at, line in enumerate(lines, 1) if re.search(pattern, line)), default=None)


def _read(entries: Sequence[Entry]) -> list[Text]:
    files = dict.fromkeys(entry.file for entry in entries)
    texts = {(file, line): text for file in files for line, text in read_conll(file)}
    for entry in entries:
        if entry[:2] not in texts:
            raise InputError(entry.file, "changed while in use; run the command again", entry.line)
    return [texts[entry[:2]] for entry in entries]


def _join(texts: Sequence[Text]) -> Text:
    words: list[str] = []
    sentences: list[int] = []
    spans: list[Span] = []
    entities: dict[tuple[int, int], int] = {}
    for number, text in enumerate(texts):
        shift, first = len(words), sentences[-1] + 1 if sentences else 0
        for start, stop, entity in text.spans:
            joined = entities.setdefault((number, entity), len(entities))
            spans.append(Span(start + shift, stop + shift, joined))
        words += text.words
        sentences += [first + sentence for sentence in text.sentences]
    return Text(name="joined", words=words, sentences=sentences, spans=spans)


def _cut(text: Text, size: int) -> Iterator[Text]:
    """Pieces of exactly `size` mentions, each in whole sentences."""
    sentences = text.sentences
    for number in range(len(text.spans) // size):
        spans = text.spans[number * size : (number + 1) * size]
        low = bisect_left(sentences, sentences[spans[0].start])
        high = bisect_right(sentences, sentences[max(span.stop for span in spans) - 1])
        yield Text(
            name=f"piece-{number + 1}",
            words=text.words[low:high],
            sentences=sentences[low:high],
            spans=[Span(start - low, stop - low, entity) for start, stop, entity in spans],
        )
