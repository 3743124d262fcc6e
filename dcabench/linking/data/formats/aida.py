"""The AIDA-YAGO TSV: a token a line, with a mention's name and entity in further columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import (
    AnnotatedDocument,
    Annotation,
    CorpusFile,
    Gold,
    Irregularities,
)
from dcabench.linking.data.formats.entity_ids import is_nil, wikipedia_id
from dcabench.linking.data.formats.files import (
    MAX_TEXT_BYTES,
    BadLineError,
    check_size,
    numbered_lines,
    refuse_quoted_tab,
    tab_fields,
)
from dcabench.linking.data.formats.repairs import within_limits
from dcabench.linking.data.names import canonical, letters

SPLITS = {"train": range(1, 947), "dev": range(947, 1163), "test": range(1163, 1394)}

_START = re.compile(r"-DOCSTART-\s*(?:\((.*)\))?", re.IGNORECASE)
_NAME = re.compile(r"([0-9]{1,9})(?:test[ab])? \S.*", re.IGNORECASE)
_OTHER_SEPARATOR = re.compile(r'([ ,;|])"?[BI]"?\1')
_QUOTE_IN_MENTION = re.compile(r'"\t[BI]\t', re.IGNORECASE)  # a token, which opens no cell
_EXAMPLE = "-DOCSTART- (947testa CRICKET)"

NO_ENTITY = "mentions name neither an entity nor --NME--, and are not scored"
NO_BEGINNING = "mentions begin with I, which was read as B"
OTHER_TOKENS = "mentions differ from their tokens, which were kept"


def read_corpus(path: Path, irregularities: Irregularities) -> CorpusFile:
    check_size(path, MAX_TEXT_BYTES)
    documents = within_limits(path, _documents(path, irregularities), irregularities)
    return CorpusFile(documents=documents, split_of=_split_of)


def document_number(id_: str) -> int | None:
    """The number in an AIDA document's name, as 947 in `947testa CRICKET`, or else None."""
    return int(match[1]) if (match := _NAME.fullmatch(id_)) else None


def _split_of(id_: str) -> str:
    number = document_number(id_)
    return next((split for split, numbers in SPLITS.items() if number in numbers), "test")


@dataclass(slots=True)
class _Mention:
    start: int
    end: int
    name: str
    gold: Gold
    place: str


@dataclass(slots=True)
class _Document:
    """A document being read. Its text is its tokens, joined by spaces, with a sentence a line."""

    id: str
    irregularities: Irregularities
    parts: list[str] = field(default_factory=list)
    mentions: list[_Mention] = field(default_factory=list)
    length: int = 0
    gap: str = ""  # before the next token

    def end_sentence(self) -> None:
        self.gap = self.gap and "\n"

    def add(self, columns: list[str], place: str) -> None:
        token, *labels = columns
        previous_end, start = self.length, self.length + len(self.gap)
        self.parts += self.gap, token
        self.length, self.gap = start + len(token), " "
        if not labels:
            if _OTHER_SEPARATOR.search(token):
                raise BadLineError("a line holds one token, and its columns are separated by tabs")
            return
        if not token or labels[0].upper() not in ("B", "I"):
            raise BadLineError(
                "a mention's line needs a token, B or I, the mention, and its entity or --NME--, "
                "separated by tabs"
            )
        tag, name, entity, url, *_ = *labels, "", "", ""
        if tag.upper() == "I":
            if self.mentions and self.mentions[-1].end == previous_end:
                self.mentions[-1].end = self.length
                return
            self.irregularities.add(NO_BEGINNING, place)
        if not (entity or url):
            self.irregularities.add(NO_ENTITY, place)
        self.mentions.append(_Mention(start, self.length, name, _gold(entity, url), place))

    def finish(self) -> AnnotatedDocument:
        text = "".join(self.parts)
        for one in self.mentions:
            if letters(text[one.start : one.end]) != letters(one.name):
                self.irregularities.add(OTHER_TOKENS, one.place)
        annotations = tuple(Annotation(one.start, one.end, one.gold) for one in self.mentions)
        return AnnotatedDocument(self.id, text, annotations)


def _documents(path: Path, irregularities: Irregularities) -> Iterator[AnnotatedDocument]:
    document = None
    starts: dict[int, int] = {}  # lines, by document number
    for number, line in numbered_lines(path):
        columns = [column.strip() for column in tab_fields(line.rstrip())]
        while len(columns) > 1 and not columns[-1]:
            columns.pop()
        try:
            if not _QUOTE_IN_MENTION.match(line):
                refuse_quoted_tab(line)
            if start := _START.match(columns[0]):
                if document is not None:
                    yield document.finish()
                if (own := document_number(name := canonical(start[1] or ""))) is None:
                    raise BadLineError(f"a document needs its number and name, as in {_EXAMPLE}")
                if (first := starts.setdefault(own, number)) != number:
                    raise BadLineError(f"document {own} is also at line {first}")
                document = _Document(name, irregularities)
            elif document is None:
                if any(columns):
                    raise BadLineError(f"the file must begin with a line such as {_EXAMPLE}")
            elif any(columns):
                document.add(columns, f"{path}:{number}")
            else:
                document.end_sentence()
        except BadLineError as error:
            raise InputError(path, str(error), number) from None
    if document is not None:
        yield document.finish()


def _gold(entity: str, url: str) -> Gold:
    """A mention's gold entity: from the Wikipedia URL if there is one, or else YAGO's name."""
    name = url.partition("/wiki/")[2] or entity
    return (wikipedia_id(name),) if name and not is_nil(entity) else None
