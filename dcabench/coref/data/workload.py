"""The `conll:PATH` workload: CoNLL or CoNLL-U files, read as the splits of a corpus."""

import hashlib
import logging
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from dcabench.core.errors import InputError, UsageError, unknown
from dcabench.core.interfaces import Selection
from dcabench.core.records import Audit
from dcabench.core.scoring import dropped_mentions
from dcabench.coref.data.conll import MARKER, read_conll, write_conll
from dcabench.coref.data.conllu import ConlluText, read_conllu, write_conllu
from dcabench.coref.data.documents import Corpus, Span, Text, encode
from dcabench.coref.data.reading import read_lines, uncompressed
from dcabench.coref.data.splits import (
    Entry,
    coreference_files,
    find_splits,
    split_name,
    visible_files,
    warn,
)

_CONLLU_ROW = re.compile(r"[0-9][0-9.-]*(?:(?:\t| {2,}+)\S++(?: \S++)*+){9}")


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
        corpus = encode(self.texts(selection), selection.candidates)
        total = sum(entry.mentions for entry in self._entries(selection.split))
        return replace(corpus, dropped_mentions=dropped_mentions(selection, total))

    def _entries(self, split: str) -> Sequence[Entry]:
        if (name := split_name(split)) not in self.splits:
            raise unknown("split", split, self.splits)
        return self.splits[name]


def open_conll(path: Path) -> ConllWorkload:
    """Open a workload. This reads every file, so that faults show before workers start."""
    entries: dict[tuple[str, str], Entry] = {}
    digests = {}
    visible = visible_files(path) if path.is_dir() else []
    files = coreference_files(path, visible) if path.is_dir() else [path]
    for file in files:
        for line, text in read_texts(file):
            if text.warning:
                logging.getLogger(__name__).warning(text.warning)
            entry = Entry(file.absolute(), line, text.name, len(text.spans))
            first = entries.setdefault((text.name, text.part.lstrip("0")), entry)
            if first is not entry:
                problem = f"document {text.name!r}, part {text.part}, is already at"
                raise InputError(file, f"{problem} {first.file}:{first.line}", line)
            content: tuple[object, ...] = (
                text.name,
                text.part,
                text.words,
                text.sentences,
                text.spans,
            )
            content += tuple(text.pieces.items())
            digests[entry] = hashlib.sha256(msgspec.json.encode(content)).hexdigest()
    if not entries:
        raise InputError(path, "no documents; expected files named *conll or *conllu, with words")
    filled = {entry.file for entry in entries.values()}
    warn(path, "files with no document", [f.name for f in files if f.absolute() not in filled])
    splits = find_splits(path, visible, list(entries.values()))
    contents = {name: [digests[entry] for entry in split] for name, split in splits.items()}
    digest = hashlib.sha256(msgspec.json.encode(contents, order="sorted")).hexdigest()[:16]
    return ConllWorkload(content_hash=digest, splits=splits)


def _read(entries: Sequence[Entry]) -> list[Text]:
    files = dict.fromkeys(entry.file for entry in entries)
    texts = {(file, line): text for file in files for line, text in read_texts(file)}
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
    """Cut a text into documents of exactly `size` mentions, each in whole sentences."""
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


def read_texts(path: Path) -> Iterator[tuple[int, Text]]:
    """Yield each document of a CoNLL or CoNLL-U file, with the line on which it begins."""
    return read_conllu(path) if _is_conllu(path) else read_conll(path)


def write_texts(texts: Sequence[Text], entities: Sequence[Sequence[int]]) -> str:
    """Format documents and their predicted entities, each numbered from 0, as one file."""
    if len({isinstance(text, ConlluText) for text in texts}) > 1:
        raise UsageError("--predictions is one file, but the split has both CoNLL and CoNLL-U")
    written, used = [], 0
    for text, found in zip(texts, entities, strict=True):
        if _has_crossing(text, found):
            message = "%s: two mentions of one predicted entity cross, which brackets cannot show"
            logging.getLogger(__name__).warning(message, text.name)
        if isinstance(text, ConlluText):
            written.append(write_conllu(text, [used + entity for entity in found]))
            used += max(found, default=-1) + 1
        else:
            written.append(write_conll(text, found))
    return "".join(written)


def _is_conllu(path: Path) -> bool:
    """Whether a file is CoNLL-U. Content counts first, since many such files are named .conll."""
    for _, line in read_lines(path):
        content = line.strip()
        if MARKER.match(content):
            return False
        if content and not content.startswith("#"):
            named = uncompressed(path).suffix.lower().endswith("conllu")
            return named or bool(_CONLLU_ROW.fullmatch(content))
    return False


def _has_crossing(text: Text, entities: Sequence[int]) -> bool:
    """Whether two mentions of an entity share words or gaps, and neither is inside the other."""
    around: dict[tuple[int, bool], list[int]] = {}  # the stops of the mentions still open
    for at, ((start, stop, _), entity) in enumerate(zip(text.spans, entities, strict=True)):
        stops = around.setdefault((entity, at in text.pieces), [])
        while stops and stops[-1] <= start + 1:  # one may close on the word where the next opens
            stops.pop()
        if stops and stops[-1] < stop:
            return True
        stops.append(stop)
    return False
