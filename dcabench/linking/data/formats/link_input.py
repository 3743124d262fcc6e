"""What `link` reads: JSON Lines, or plain text with its mentions in [[double brackets]]."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import (
    MAX_MENTION_CHARACTERS,
    MAX_MENTIONS,
    AnnotatedDocument,
    Annotation,
)
from dcabench.linking.data.formats.files import BadLineError, numbered_lines, too_large
from dcabench.linking.data.formats.jsonl import (
    MAX_LINE_BYTES,
    DocumentParser,
)
from dcabench.linking.data.text import Entity

# The innermost pair opens a mention and the first pair closes it, so "[[[Arno]]]" is "[Arno]".
_OPENING = re.compile(r"\[\[(?!\[)")


def read_new_documents(path: Path, entities: Mapping[str, Entity]) -> Iterator[AnnotatedDocument]:
    """Read a file as it arrives: JSON Lines if it starts with `{`, or else one plain document."""
    lines, blank = numbered_lines(path, MAX_LINE_BYTES), []
    while (first := next(lines, None)) and not first[1].strip():
        blank.append(first)
    if first is None:
        raise InputError(path, "holds no text")
    if first[1].lstrip().startswith("{"):
        parse = DocumentParser(entities)
        for number, line in chain([first], lines):
            if line.strip():
                yield _json_document(parse, path, number, line)
        return
    texts, size = [], 0
    for _, line in chain(blank, [first], lines):
        texts.append(line)
        if (size := size + len(line) + 1) > MAX_LINE_BYTES:
            raise too_large(path, MAX_LINE_BYTES)
    document = read_brackets("\n".join(texts), "1", str(path))
    if not document.annotations:
        valid = "put each in [[double brackets]], or give one JSON object a line"
        raise InputError(path, f"marks no mention; {valid}")
    yield document


def _json_document(parse: DocumentParser, path: Path, number: int, line: str) -> AnnotatedDocument:
    # Of two equal keys the later counts, so the line's number is only a default.
    opening, _, rest = line.lstrip().partition("{")
    try:
        return parse(line if opening else f'{{"id": {number}, {rest}', path)
    except BadLineError as error:
        raise InputError(path, str(error), number) from None


def read_brackets(marked: str, name: str, source: str) -> AnnotatedDocument:
    """Parse a text with [[mentions]]. Offsets omit the brackets; `source` names it in errors."""
    parts: list[str] = []
    annotations: list[Annotation] = []
    read = length = 0
    while opening := _OPENING.search(marked, read):
        closing = marked.find("]]", opening.end())
        mention = marked[opening.end() : max(closing, 0)]
        if problem := _problem(mention, closing >= 0, len(annotations)):
            raise InputError(source, problem, 1 + marked.count("\n", 0, opening.start()))
        before = marked[read : opening.start()]
        start = length + len(before) + len(mention) - len(mention.lstrip())
        annotations.append(Annotation(start, start + len(mention.strip())))
        parts += [before, mention]
        read, length = closing + 2, length + len(before) + len(mention)
    return AnnotatedDocument(name, "".join([*parts, marked[read:]]), tuple(annotations))


def _problem(mention: str, is_closed: bool, earlier: int) -> str:
    if not is_closed or "[[" in mention:
        return "a [[ has no ]] before the next [[ or the end"
    if not mention.strip():
        return "a mention in [[ ]] is empty"
    if len(mention) > MAX_MENTION_CHARACTERS:
        return f"a mention is longer than the limit of {MAX_MENTION_CHARACTERS:,} characters"
    if earlier == MAX_MENTIONS:
        return f"more than the limit of {MAX_MENTIONS:,} mentions"
    return ""
