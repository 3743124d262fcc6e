"""PPRforNED's files: an ENTITY line for each mention, then a CANDIDATE line for each candidate.

The files list the gold candidate first, so nothing returned here keeps the order of candidates.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dcabench.core.errors import InputError
from dcabench.linking.data.formats.lines import BadLineError, numbered_lines
from dcabench.linking.features.documents import TYPES, UNKNOWN_TYPE

MAX_DIGITS = 18  # fits an int64

_TYPES = {name: number for number, name in enumerate(TYPES)} | {"UKN": UNKNOWN_TYPE}
_NUMBER = re.compile(rf"[0-9]{{1,{MAX_DIGITS}}}")
_LINKS = re.compile(rf"(?:{_NUMBER.pattern}(?:;{_NUMBER.pattern})*)?")


class Entity(NamedTuple):
    title: str  # as in the URL, with `_` for a space
    in_count: int
    type: int  # into TYPES


@dataclass(frozen=True, slots=True, kw_only=True)
class Mention:
    text: str
    type: int
    gold: str | None  # a title; None for NIL
    candidates: set[int]  # Wikipedia ids


@dataclass(frozen=True, slots=True, kw_only=True)
class Collection:
    documents: Mapping[int, list[Mention]]  # by document number
    entities: Mapping[int, Entity]  # by Wikipedia id
    links: Mapping[int, set[int]]  # likewise; may name ids that are not in `entities`


def read_collection(files: Iterable[tuple[int, Path]]) -> Collection:
    """Parse documents, given by number and path."""
    parser = _Parser()
    documents = {number: parser.read(path) for number, path in files}
    links = {id_: set(map(int, targets)) for id_, targets in parser.links.items()}
    return Collection(documents=documents, entities=parser.entities, links=links)


class _Parser:
    """Gathers what the documents say about each entity."""

    def __init__(self) -> None:
        self.entities: dict[int, Entity] = {}
        # A file gives only the links to its own candidates, so an entity has the union.
        self.links: dict[int, set[str]] = defaultdict(set)
        self._ids: dict[str, int] = {}  # by title
        self._places: dict[int, str] = {}  # where each entity was first seen

    def read(self, path: Path) -> list[Mention]:
        mentions: list[Mention] = []
        parsed: dict[str, int] = {}  # a repeated mention repeats its candidates' lines
        for number, line in numbered_lines(path):
            kind, _, rest = line.strip().partition("\t")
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
                    mentions[-1].candidates.add(parsed[rest])
                elif kind:
                    raise BadLineError(
                        f"unknown line kind {kind[:40]!r}; valid: ENTITY or CANDIDATE, then a tab"
                    )
            except BadLineError as error:
                raise InputError(path, str(error), number) from None
        return mentions

    def _candidate(self, fields: "_Fields", place: str) -> int:
        id_ = _number(fields, "id")
        entity = Entity(_title(fields["url"]), _number(fields, "inCount"), _type(fields))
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
    return Mention(text=fields["text"], type=_type(fields), gold=gold, candidates=set())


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


def _type(fields: _Fields) -> int:
    name = fields["predictedType"]
    if name not in _TYPES:
        raise BadLineError(f"unknown predictedType {name[:40]!r}; valid: {', '.join(_TYPES)}")
    return _TYPES[name]
