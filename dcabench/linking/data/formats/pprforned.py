"""PPRforNED's files: an ENTITY line for each mention, then a CANDIDATE line for each candidate.

The files list the gold candidate first, so that order must reach no linker.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import Listed
from dcabench.linking.data.formats.lines import BadLineError, numbered_lines, tab_fields
from dcabench.linking.data.text import TYPES, UNTYPED, Entity

MAX_DIGITS = 18  # fits an int64
NOTES = (
    "Accuracy on AIDA through PPRforNED ranks these methods against each other. "
    "It is not comparable with the paper's.",
    "Gold was evidently added to PPRforNED's lists that lacked it, so their recall is 100%.",
    "PPRforNED's link graph includes the test documents' links, though none of their labels.",
)

_TYPES = {name: name for name in TYPES} | {"UKN": UNTYPED}
_NUMBER = re.compile(rf"[0-9]{{1,{MAX_DIGITS}}}")
_LINKS = re.compile(rf"(?:{_NUMBER.pattern}(?:;{_NUMBER.pattern})*)?")


class Page(NamedTuple):
    title: str  # as in the URL, with `_` for a space
    in_count: int
    type: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Mention:
    text: str
    original_text: str  # as in the document, where `text` may be a longer name
    type: str
    gold: str | None  # a title; None for NIL
    candidates: dict[int, None]  # Wikipedia ids, in the file's order


@dataclass(frozen=True, slots=True, kw_only=True)
class Collection:
    documents: Mapping[int, list[Mention]]  # by document number
    entities: Mapping[int, Page]  # by Wikipedia id
    links: Mapping[int, set[int]]  # likewise; may name ids that are not in `entities`

    def entity(self, id_: int) -> Entity:
        """Make the Entity for a page: its id is the URL's title, and links come by popularity."""
        page = self.entities[id_]
        linked = [self.entities[to] for to in self.links.get(id_, ()) if to in self.entities]
        linked.sort(key=lambda one: (-one.in_count, one.title))
        return Entity(
            id=page.title,
            title=page.title.replace("_", " "),
            links=tuple(one.title for one in linked if one is not page),
            type=page.type,
            popularity=page.in_count + 1,
        )

    def listed(self, mention: Mention) -> tuple[Listed, ...]:
        """The mention's candidates, with priors in proportion to their popularity."""
        pages = [self.entities[id_] for id_ in mention.candidates]
        total = sum(page.in_count + 1 for page in pages)
        return tuple(Listed(page.title, (page.in_count + 1) / total) for page in pages)


def read_collection(files: Iterable[tuple[int, Path]]) -> Collection:
    """Parse documents, given by number and path."""
    parser = _Parser()
    documents = {number: parser.read(path) for number, path in files}
    links = {id_: set(map(int, targets)) for id_, targets in parser.links.items()}
    return Collection(documents=documents, entities=parser.entities, links=links)


class _Parser:
    """Gathers what the documents say about each entity."""

    def __init__(self) -> None:
        self.entities: dict[int, Page] = {}
        # A file gives only the links to its own candidates, so an entity has the union.
        self.links: dict[int, set[str]] = defaultdict(set)
        self._ids: dict[str, int] = {}  # by title
        self._places: dict[int, str] = {}  # where each entity was first seen

    def read(self, path: Path) -> list[Mention]:
        mentions: list[Mention] = []
        parsed: dict[str, int] = {}  # a repeated mention repeats its candidates' lines
        for number, line in numbered_lines(path):
            kind, _, rest = "\t".join(tab_fields(line)).strip().partition("\t")
            try:
                if kind == "ENTITY":
                    mentions.append(_mention(_fields(rest)))
                elif kind == "CANDIDATE":
                    if not mentions:
                        raise BadLineError("CANDIDATE before any ENTITY line")
                    if rest not in parsed:
                        parsed[rest] = self._candidate(_fields(rest), f"{path}:{number}")
                    if parsed[rest] in mentions[-1].candidates:
                        raise BadLineError(f"id {parsed[rest]} is listed twice for one mention")
                    mentions[-1].candidates[parsed[rest]] = None
                elif kind:
                    raise BadLineError(
                        f"unknown line kind {kind[:40]!r}; valid: ENTITY or CANDIDATE, then a tab"
                    )
            except BadLineError as error:
                raise InputError(path, str(error), number) from None
        return mentions

    def _candidate(self, fields: "_Fields", place: str) -> int:
        id_ = _number(fields, "id")
        entity = Page(_title(fields["url"]), _number(fields, "inCount"), _type(fields))
        links = fields["links"]
        if not _LINKS.fullmatch(links):
            raise BadLineError(f"links must be ids joined by ';', got {links[:40]!r}")

        first = self.entities.setdefault(id_, entity)
        first_place = self._places.setdefault(id_, place)
        if entity != first:
            pairs = zip(("url", "inCount", "predictedType"), entity, first, strict=True)
            field = next(name for name, here, there in pairs if here != there)
            raise BadLineError(f"id {id_} has a different {field} at {first_place}")
        owner = self._ids.setdefault(entity.title, id_)
        if owner != id_:
            raise BadLineError(f"id {id_} has the url of id {owner} at {self._places[owner]}")
        if links:
            self.links[id_].update(links.split(";"))
        return id_


class _Fields(dict[str, str]):
    def __missing__(self, name: str) -> str:
        raise BadLineError(f"missing field {name!r}")


def _fields(text: str) -> _Fields:
    fields = _Fields()
    for field in filter(None, text.split("\t")):
        name, colon, value = field.partition(":")
        if not colon:
            raise BadLineError(f"a field must be name:value, got {field[:40]!r}")
        if name in fields:
            raise BadLineError(f"field {name[:40]!r} is given twice")
        fields[name] = value.strip()
    return fields


def _mention(fields: _Fields) -> Mention:
    gold = None if fields["url"] == "NIL" else _title(fields["url"])
    text = fields["text"]
    original = fields.get("origText", text)
    return Mention(text=text, original_text=original, type=_type(fields), gold=gold, candidates={})


def _title(url: str) -> str:
    title = url.partition("/wiki/")[2]
    if not title:
        raise BadLineError(f"url must end in /wiki/TITLE, or be a mention's NIL, got {url[:80]!r}")
    return title


def _number(fields: _Fields, name: str) -> int:
    value = fields[name]
    if not _NUMBER.fullmatch(value):
        raise BadLineError(f"{name} must be 1 to {MAX_DIGITS} digits, got {value[:40]!r}")
    return int(value)


def _type(fields: _Fields) -> str:
    name = fields["predictedType"]
    if name not in _TYPES:
        raise BadLineError(f"unknown predictedType {name[:40]!r}; valid: {', '.join(_TYPES)}")
    return _TYPES[name]
