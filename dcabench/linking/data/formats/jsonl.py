"""dcabench's own format: JSON Lines of documents and of entities. See docs/data.md."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, Protocol, TypeVar

import msgspec
from msgspec import Meta, Struct

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import (
    MAX_CANDIDATES,
    MAX_ID_CHARACTERS,
    MAX_LABEL_DEPTH,
    MAX_MENTION_CHARACTERS,
    MAX_MENTIONS,
    MAYBE_UTF16,
    RAGGED,
    AnnotatedDocument,
    Annotation,
    CorpusFile,
    Extras,
    Irregularities,
    Label,
    Listed,
)
from dcabench.linking.data.formats.files import BadLineError, decode_line, parse_lines
from dcabench.linking.data.formats.repairs import (
    Marked,
    in_characters,
    is_ragged,
    maybe_utf16,
)
from dcabench.linking.data.names import canonical
from dcabench.linking.data.text import TYPES, UNTYPED, Entity, Span

ENTITIES_FILE, NOTES_FILE, SPLITS_FOLDER = "entities.jsonl", "notes.txt", "splits"
MAX_LINE_BYTES = 64 << 20
MAX_MENTION_TOKENS = 100

_Name = Annotated[str, Meta(pattern=r"\S")]
_Id = _Name | int
_Count = Annotated[float, Meta(ge=0, le=1e30)]


class Named(Protocol):
    def named(self, name: str) -> list[str]:
        """The ids of the entities that have this id, or else this redirect, or else this title."""


class _Object(Struct, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    """The base of the format's objects. It refuses unknown keys, such as a misspelt `gold`."""

    meta: msgspec.Raw = msgspec.Raw()  # the user's own; never parsed


class CandidateObject(_Object):
    id: _Id | None = None
    title: _Name | None = None  # enough in place of `id`
    prior: Annotated[float, Meta(ge=0, le=1)] | None = None


class _SpanObject(_Object):
    start: int
    end: int
    text: str | None = None  # if given, it must be what the offsets hold
    gold: _Id | Annotated[list[_Id], Meta(max_length=MAX_CANDIDATES)] | None = None


class LabelObject(_SpanObject):
    optional: bool = False
    parts: list["LabelObject"] = []


class MentionObject(_SpanObject):
    type: str | None = None
    long_form: str | None = None
    candidates: Annotated[list[CandidateObject], Meta(max_length=MAX_CANDIDATES)] | None = None


class DocumentLine(_Object, kw_only=True):
    id: Annotated[str, Meta(min_length=1, max_length=MAX_ID_CHARACTERS)] | int
    text: str | None = None
    tokens: list[str] | None = None
    mentions: Annotated[list[MentionObject], Meta(max_length=MAX_MENTIONS)]
    labels: Annotated[list[LabelObject], Meta(max_length=MAX_MENTIONS)] = []
    unlabelled: Annotated[list[Span], Meta(max_length=MAX_MENTIONS)] = []
    whole_words: bool = False


class EntityLine(_Object, kw_only=True):
    id: _Id | None = None
    title: _Name
    type: str | None = None
    popularity: _Count | None = None
    aliases: list[str] | dict[str, _Count] | None = None
    redirects: list[_Id] | None = None
    description: str | list[str] | None = None
    links: list[str] | None = None
    neighbours: list[str] | None = None

    def __post_init__(self) -> None:
        self.title = canonical(self.title)
        self.links = self.links and list(map(canonical, self.links))

    @property
    def key(self) -> str:
        return self.title if self.id is None else canonical(str(self.id))

    def entity(self) -> Entity:
        words, counts = self.description or "", dict[str, float]()
        for alias in self.aliases or ():
            count = self.aliases[alias] if isinstance(self.aliases, dict) else 0
            name = canonical(alias)
            counts[name] = counts.get(name, 0) + count
        return Entity(
            id=self.key,
            title=self.title,
            description=canonical(words if isinstance(words, str) else " ".join(words)),
            aliases=tuple(counts),
            links=tuple(self.links or ()),
            type=type_name(self.type),
            popularity=self.popularity,
            alias_counts=tuple(counts.values()) if any(counts.values()) else (),
            redirects=tuple([canonical(str(other)) for other in self.redirects or ()]),
            neighbours=None if self.neighbours is None else tuple(self.neighbours),
        )


_Line = TypeVar("_Line", bound=_Object)
# Not strict, so that "0.5" and 3.0, which data-frame exports write, are the numbers they look like.
_DOCUMENTS = msgspec.json.Decoder(DocumentLine, strict=False)
_ENTITIES = msgspec.json.Decoder(EntityLine, strict=False)


def extras_as_keys(extras: Extras, text: str) -> dict[str, Any]:
    """The keywords of a `DocumentLine` that hold a document's extras."""

    def written(label: Label) -> LabelObject:
        gold = label.gold
        return LabelObject(
            start=label.start,
            end=label.end,
            text=text[label.start : label.end],
            gold=None if gold is None else gold[0] if len(gold) == 1 else [*gold],
            optional=label.optional,
            parts=list(map(written, label.parts)),
        )

    return {
        "labels": list(map(written, extras.labels)),
        "unlabelled": list(extras.unlabelled),
        "whole_words": extras.whole_words,
    }


def read_corpus(path: Path, irregularities: Irregularities) -> CorpusFile:
    """Read one file of documents. Its ids stay as they are, and no mention is moved or left out."""
    if path.is_dir():
        raise InputError(path, f"is a folder; give one file, such as {SPLITS_FOLDER}/test.jsonl")
    return CorpusFile(documents=read_documents(path, irregularities=irregularities))


def find_splits(folder: Path) -> dict[str, Path]:
    """The files of a workload's folder, by split."""
    splits: dict[str, Path] = {}
    for file in sorted((folder / SPLITS_FOLDER).glob("[!.]*")):
        name, _, suffix = file.name.lower().removesuffix(".gz").rpartition(".")
        if suffix == "jsonl" and (first := splits.setdefault(name, file)) != file:
            raise InputError(file, f"names the same split as {first.name}; remove one")
    return splits


def read_notes(path: Path) -> list[str]:
    """Cautions about the data, one a line, which go wherever its accuracy does."""
    return [note for _, note in parse_lines(path, canonical)]


def read_documents(
    path: Path, entities: Named | None = None, irregularities: Irregularities | None = None
) -> Iterator[AnnotatedDocument]:
    """Read a file of documents. `entities` turn titles into ids; other names stay as they are."""
    parse = partial(DocumentParser(entities, irregularities), source=path)
    lines: dict[str, int] = {}  # by document name
    for number, document in parse_lines(path, parse, MAX_LINE_BYTES):
        if (first := lines.setdefault(document.id, number)) != number:
            raise InputError(path, f"id {document.id!r} is also that of line {first}", number)
        yield document
    if not lines:
        raise InputError(path, "holds no documents")


class DocumentParser:
    """Parses one line into a document, or raises BadLineError.

    Without `irregularities` to report to, it prints a warning for the first of each kind.
    """

    def __init__(
        self, entities: Named | None = None, irregularities: Irregularities | None = None
    ) -> None:
        self._named = entities.named if entities else lambda name: []
        self._irregularities = irregularities
        self._warned: set[str] = set()
        self._ids: dict[str | int, str] = {}  # by the name that a line gave

    def __call__(self, line: str, source: Path | None = None) -> AnnotatedDocument:
        document = _decode(line, _DOCUMENTS)
        if (document.text is None) == (document.tokens is None):
            raise BadLineError("a document needs `text` or `tokens`, and not both")
        text, spans = document.text or "", None
        if document.tokens is not None:
            tokens = document.tokens
            starts = accumulate((len(token) + 1 for token in tokens), initial=0)
            spans = tuple((at, at + len(token)) for token, at in zip(tokens, starts, strict=False))
            text = " ".join(tokens)
        marked = [*document.mentions, *_with_parts(document.labels)]
        if spans is None:
            name = f"document {document.id!r}"
            self._check_offsets(text, marked, f"{source}: {name}" if source else name)
        annotations = []
        for place, mention in enumerate(document.mentions):
            try:
                start, end = _span(mention, text, spans)
                gold = _gold(mention, self._identify, self._named)
                listed, type_ = _candidates(mention, self._identify), type_name(mention.type)
            except BadLineError as error:
                raise BadLineError(f"{error} - at `$.mentions[{place}]`") from None
            annotations.append(Annotation(start, end, gold, listed, type_, mention.long_form))
        extras = self._extras(document, text, spans)
        return AnnotatedDocument(str(document.id), text, tuple(annotations), spans, extras)

    def _extras(self, document: DocumentLine, text: str, tokens: tuple[Span, ...] | None) -> Extras:
        def label(given: LabelObject) -> Label:
            start, end = _span(given, text, tokens)
            parts = tuple(map(label, given.parts))
            if any(part.start < start or end < part.end for part in parts):
                raise BadLineError("a part lies outside its label")
            gold = _gold(given, self._identify, self._named)
            return Label(start, end, gold, given.optional, parts)

        labels, unlabelled = [], []
        try:
            for number, given in enumerate(document.labels):
                place = f"labels[{number}]"
                labels.append(label(given))
            for number, (start, end) in enumerate(document.unlabelled):
                place = f"unlabelled[{number}]"
                unlabelled.append(_in_characters(start, end, text, tokens))
        except BadLineError as error:
            raise BadLineError(f"{error} - at `$.{place}`") from None
        return Extras(tuple(labels), tuple(unlabelled), document.whole_words)

    def _check_offsets(self, text: str, mentions: list[_SpanObject], place: str) -> None:
        """Convert offsets that the mentions' `text` shows to be in another unit; report doubt."""
        marks = [Marked(one.start, one.end, one.text, None, place) for one in mentions]
        converted, rule = in_characters(text, marks)
        if rule and any(one.text and one.text != text[one.start : one.end] for one in marks):
            for mention, mark in zip(mentions, converted, strict=True):
                if (mention.start, mention.end) != (mark.start, mark.end):
                    mention.start, mention.end = mark.start, mark.end
                    self._report(rule, place)
            return
        for mark in maybe_utf16(text, marks):
            if mark.end > len(text):
                raise BadLineError(
                    f"end {mark.end} is past the text's {len(text)} characters; the offsets may "
                    "count UTF-16 units, and a mention's `text` would settle it"
                )
            self._report(MAYBE_UTF16, place)
        for mark in marks:
            inside = 0 <= mark.start < mark.end <= len(text)  # the rest are refused
            if inside and mark.text is None and is_ragged(text, mark.start, mark.end):
                self._report(RAGGED, f"{place}, at {mark.start}")

    def _report(self, kind: str, place: str) -> None:
        if self._irregularities is not None:
            self._irregularities.add(kind, place)
        elif kind not in self._warned:
            self._warned.add(kind)
            print(f"warning: {kind}; the first: {place}", file=sys.stderr)

    def _identify(self, given: str | int) -> str:
        if given not in self._ids:
            name = canonical(str(given))
            first, *others = self._named(name) or [name]
            if others:
                problem = f"{name[:80]!r} is the title of {first} and {others[0]}; give an id"
                raise BadLineError(problem)
            self._ids[given] = first
        return self._ids[given]


def type_name(name: str | None) -> str:
    if not name:
        return UNTYPED
    if name.strip().upper() not in TYPES:
        raise BadLineError(f"unknown type {name[:40]!r}; valid: {', '.join(TYPES)}")
    return name.strip().upper()


def parse_entity(line: str) -> EntityLine:
    entity = _decode(line, _ENTITIES)
    type_name(entity.type)
    return entity


def _with_parts(labels: list[LabelObject], depth: int = 0) -> Iterator[LabelObject]:
    for label in labels:
        if depth > MAX_LABEL_DEPTH:
            raise BadLineError(f"`parts` are nested deeper than the limit of {MAX_LABEL_DEPTH}")
        yield label
        yield from _with_parts(label.parts, depth + 1)


def _in_characters(start: int, end: int, text: str, tokens: tuple[Span, ...] | None) -> Span:
    unit, size = ("characters", len(text)) if tokens is None else ("tokens", len(tokens))
    if not 0 <= start < end <= size:
        raise BadLineError(
            f"start {start} and end {end} count {unit}, and need 0 <= start < end <= {size}"
        )
    return (start, end) if tokens is None else (tokens[start][0], tokens[end - 1][1])


def _span(mention: _SpanObject, text: str, tokens: tuple[Span, ...] | None) -> Span:
    """Check a mention's offsets, and return them in characters."""
    start, end = _in_characters(mention.start, mention.end, text, tokens)
    unit, most = "characters", MAX_MENTION_CHARACTERS
    if tokens is not None:
        unit, most = "tokens", MAX_MENTION_TOKENS
    if mention.end - mention.start > most:
        raise BadLineError(f"a mention is longer than the limit of {most:,} {unit}")
    if mention.text is not None and canonical(mention.text) != canonical(text[start:end]):
        raise BadLineError(
            f"start and end count {unit}, and hold {text[start:end][:60]!r}, "
            f"not {mention.text[:60]!r}"
        )
    return start, end


def _gold(
    mention: _SpanObject, identify: Callable[[str | int], str], named: Callable[[str], list[str]]
) -> tuple[str, ...] | None:
    if mention.gold is None:
        return None
    given = mention.gold if isinstance(mention.gold, list) else [mention.gold]
    ids = tuple(dict.fromkeys(map(identify, given)))
    for id_ in ids:
        # Taken for a title, it would count as a wrong answer of every method.
        if id_.strip("-").upper() == "NIL" and not named(id_):
            raise BadLineError(
                f"gold {id_!r} is not an entity; write null for a mention that has none"
            )
    return ids


def _candidates(
    mention: MentionObject, identify: Callable[[str | int], str]
) -> tuple[Listed, ...] | None:
    if mention.candidates is None:
        return None
    listed = []
    for one in mention.candidates:
        if (name := one.title if one.id is None else one.id) is None:
            raise BadLineError("a candidate needs `id` or `title`")
        listed.append(Listed(identify(name), one.prior))
    for id_, count in Counter(one.id for one in listed).items():
        if count > 1:
            raise BadLineError(f"candidate {id_[:80]!r} is listed twice")
    if len({one.prior is None for one in listed}) > 1:
        raise BadLineError("some candidates have a `prior` and some none; give all or none")
    return tuple(listed)


def _decode(line: str, decoder: "msgspec.json.Decoder[_Line]") -> _Line:
    try:
        return decode_line(line, decoder)
    except BadLineError as error:
        if "unknown field" not in (problem := str(error)):
            raise
        valid = f"{_keys(problem, decoder.type)}, and meta for anything of your own"
        raise BadLineError(f"{problem}; valid: {valid}") from None


def _keys(problem: str, line: Any) -> str:
    """The keys of the object that msgspec's message points at."""
    kind = MentionObject if "$.mentions[" in problem else line
    kind = LabelObject if "$.labels[" in problem else kind
    kind = CandidateObject if "].candidates[" in problem else kind
    return ", ".join(name for name in kind.__struct_fields__ if name != "meta")
