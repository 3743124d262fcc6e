"""What `link` reads: JSON Lines, or plain text, whose mentions may be in [[double brackets]]."""

import io
import os
import re
import select
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import (
    MAX_ID_CHARACTERS,
    MAX_MENTION_CHARACTERS,
    MAX_MENTIONS,
    AnnotatedDocument,
    Annotation,
)
from dcabench.linking.data.formats.files import BadLineError, numbered_lines, too_large
from dcabench.linking.data.formats.jsonl import (
    MAX_LINE_BYTES,
    DocumentParser,
    Named,
)

# The innermost pair opens a mention and the first pair closes it, so "[[[Arno]]]" is "[Arno]".
_OPENING = re.compile(r"\[\[(?!\[)")
# Other JSON than JSON Lines is refused, and not linked as if it were prose.
_JSON_START = re.compile(r"\s*(\{|\[\s*(\{|$))")
_JSON_NAME = re.compile(r"\.jsonl?(\.gz|\.bz2)?$", re.IGNORECASE)

# Raw text is linked in passages of at most this many characters, so that the cost stays linear.
PASSAGE_CHARACTERS = 20_000
_BREAKS = ("\n\n", "\n", ". ", "\u3002", " ")  # where to cut, the best first
_PAUSE_S = 1.0  # of a pipe, after which nobody waits any longer for a marked mention


class Passage(NamedTuple):
    """Raw text, whose mentions are still to be found."""

    id: str
    text: str
    start: int  # in its document


Parts = Iterable[AnnotatedDocument | Passage]


class _RawLine(Struct, forbid_unknown_fields=True):
    id: Annotated[str, Meta(min_length=1, max_length=MAX_ID_CHARACTERS)] | int
    text: str
    tokens: None = None  # a data frame writes null for what a row lacks
    mentions: None = None
    meta: msgspec.Raw = msgspec.Raw()


class NewDocumentParser:
    """Parses a `jsonl` document, which is raw text if it has no `mentions`."""

    def __init__(self, entities: Named) -> None:
        self._parse = DocumentParser(entities)
        self._raw = msgspec.json.Decoder(_RawLine, strict=False)  # as that parser is

    def __call__(self, line: str, source: Path | None = None) -> Parts:
        try:
            raw = self._raw.decode(line)
        except (msgspec.DecodeError, RecursionError):  # the full parser says why
            return [self._marked(line, source)]
        return passages(str(raw.id), [raw.text])

    def _marked(self, line: str, source: Path | None) -> AnnotatedDocument:
        try:
            return self._parse(line, source)
        except BadLineError as error:
            if not str(error).endswith("required field `mentions`"):
                raise
            raise BadLineError(
                "a document without `mentions` needs a string as `text`, and no `tokens` or labels"
            ) from None


def read_new_documents(path: Path, entities: Named) -> Iterator[AnnotatedDocument | Passage]:
    """Read a file as it arrives: JSON Lines if it looks like JSON, or else one plain document."""
    lines, blank = numbered_lines(path, MAX_LINE_BYTES), []
    while (first := next(lines, None)) and not first[1].strip():
        blank.append(first)
    if first is None:
        raise InputError(path, "holds no text")
    if _JSON_START.match(first[1]) or _JSON_NAME.search(path.name):
        parse = NewDocumentParser(entities)
        for number, line in chain([first], lines):
            if line.strip():
                yield from _json_document(parse, path, number, line)
        return
    yield from _plain_document(path, chain(blank, [first], lines))


def read_text(text: str, name: str, source: str) -> Parts:
    """A text with its [[mentions]] or, if it marks none, as passages."""
    return [read_brackets(text, name, source)] if "[[" in text else passages(name, [text])


def passages(name: str, parts: Iterable[str]) -> Iterator[Passage]:
    """Join the parts of a text, and cut it between paragraphs, lines, sentences or words."""
    held, start = "", 0
    for part in parts:
        held, at = held + part, 0
        while len(held) - at > PASSAGE_CHARACTERS:
            low, high = at + PASSAGE_CHARACTERS // 2, at + PASSAGE_CHARACTERS
            places = ((held.rfind(mark, low, high), len(mark)) for mark in _BREAKS)
            end = next((place + size for place, size in places if place >= 0), high)
            yield Passage(name, held[at:end], start + at)
            at = end
        held, start = held[at:], start + at
    yield Passage(name, held, start)


def _plain_document(path: Path, lines: Iterator[tuple[int, str]]) -> Parts:
    """Look ahead for a marked mention. A text that shows none is raw, and is read as it arrives."""
    ahead, is_marked = io.StringIO(newline=""), False
    with _pauses(path) as has_paused:
        for number, line in lines:
            ahead.write(line if number == 1 else f"\n{line}")
            is_marked = is_marked or "[[" in line
            if is_marked and ahead.tell() > MAX_LINE_BYTES:
                raise too_large(path, MAX_LINE_BYTES)
            is_long = ahead.tell() > PASSAGE_CHARACTERS
            if not is_marked and is_long and (ahead.tell() > MAX_LINE_BYTES or has_paused()):
                break
    if is_marked:
        return [read_brackets(ahead.getvalue(), "1", str(path))]
    ahead.seek(0)
    return passages("1", chain(iter(partial(ahead.read, 1 << 16), ""), _unmarked(path, lines)))


@contextmanager
def _pauses(path: Path) -> Iterator[Callable[[], bool]]:
    """Gives the test of whether to stop looking ahead: a file has no mark, or a pipe rests."""
    if path.is_file():
        has_mark = cache(
            lambda: any("[[" in line for _, line in numbered_lines(path, MAX_LINE_BYTES))
        )
        yield lambda: not has_mark()
        return
    pipe = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        yield lambda: not select.select([pipe], [], [], _PAUSE_S)[0]
    finally:
        os.close(pipe)


def _unmarked(path: Path, lines: Iterable[tuple[int, str]]) -> Iterator[str]:
    is_warned = False
    for number, line in lines:
        if "[[" in line and not is_warned:
            is_warned, problem = True, "a [[ this late in a stream marks no mention"
            print(f"warning: {path}:{number}: {problem}; it is read as text", file=sys.stderr)
        yield f"\n{line}"


def _json_document(parse: NewDocumentParser, path: Path, number: int, line: str) -> Parts:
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
