"""ZELDA's JSON Lines (Milich and Akbik, 2023): a document a line, with spans and titles."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from dcabench.linking.data.annotations import AnnotatedDocument, CorpusFile, Irregularities
from dcabench.linking.data.formats.entity_ids import wikipedia_gold
from dcabench.linking.data.formats.files import BadLineError, decode_line, parse_lines
from dcabench.linking.data.formats.jsonl import MAX_LINE_BYTES
from dcabench.linking.data.formats.repairs import (
    Marked,
    annotate,
    in_characters,
    locate,
    within_limits,
)


class _Line(msgspec.Struct):
    text: str
    index: list[tuple[int, int]]
    wikipedia_titles: list[str | None]
    id: str | int | None = None  # the training file has none


_LINES = msgspec.json.Decoder(_Line, strict=False)


def read_corpus(path: Path, irregularities: Irregularities) -> CorpusFile:
    documents = _documents(path, irregularities)
    return CorpusFile(documents=within_limits(path, documents, irregularities))


def _documents(path: Path, irregularities: Irregularities) -> Iterator[AnnotatedDocument]:
    for count, (number, line) in enumerate(parse_lines(path, _parse, MAX_LINE_BYTES), 1):
        given = [
            Marked(start, end, None, wikipedia_gold([title or ""]), f"{path}:{number}")
            for (start, end), title in zip(line.index, line.wikipedia_titles, strict=True)
        ]
        marks, size, has_other_unit = [], len(line.text), in_characters(line.text, given)[1]
        for mark, title in zip(given, line.wikipedia_titles, strict=True):
            start, end = mark.start, mark.end
            if 0 <= start < size < end and not has_other_unit:
                # The format does not give a mention's text, but it is often the title.
                titled = mark._replace(text=title)
                if len(title or "") == end - start and locate(line.text, titled)[0]:
                    marks.append(titled)
                else:
                    marks.append(mark._replace(end=size))
                    irregularities.add("mentions were cut at the end of their text", mark.place)
            else:
                marks.append(mark)
        id_ = str(count if line.id is None else line.id)
        yield annotate(id_, line.text, marks, irregularities)


def _parse(text: str) -> _Line:
    line = decode_line(text, _LINES)
    if (spans := len(line.index)) != (titles := len(line.wikipedia_titles)):
        raise BadLineError(f"`index` has {spans:,} spans, but `wikipedia_titles` {titles:,} titles")
    return line
