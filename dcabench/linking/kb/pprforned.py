"""PPRforNED: AIDA's mentions with candidates and links, in a file for each document.

A file has an ENTITY line for each mention, then a CANDIDATE line for each candidate. The gold
candidate comes first, so that order must reach no linker.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from tqdm import tqdm

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import (
    AnnotatedDocument,
    Irregularities,
    KnowledgeFile,
    Label,
    Listed,
)
from dcabench.linking.data.formats.aida import document_number
from dcabench.linking.data.formats.entity_ids import wikipedia_id
from dcabench.linking.data.formats.files import (
    BadLineError,
    check_size,
    numbered_lines,
    read_whole,
    tab_fields,
    wrong_folder,
)
from dcabench.linking.data.names import letters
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

DOCUMENTS = 1393
EMPTY_DOCUMENT = 1308  # the only file that is empty at the source
MAX_FILE_BYTES = 16 << 20  # the largest real file has 1.2 MB

_BY_FILE_NAME = {str(number): number for number in range(1, DOCUMENTS + 1)}
_VALID = (
    "a clone or unpacked archive of https://github.com/masha-p/PPRforNED, "
    "or its AIDA_candidates folder"
)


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
            first, _, rest = "\t".join(tab_fields(line)).strip().partition("\t")
            kind = first.strip().upper()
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
                        f"unknown line kind {first[:40]!r}; valid: ENTITY or CANDIDATE, then a tab"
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
    for field in filter(None, map(str.strip, text.split("\t"))):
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


def find_documents(path: Path, kind: str = "aida") -> dict[int, Path]:
    """The files under `path`, by rising document number. There is at least one."""
    try:
        folder = path / "AIDA_candidates"
        files = _numbered_files(folder if folder.is_dir() else path)
    except OSError as error:
        raise InputError(error.filename or path, error.strerror or str(error)) from None
    if not files:
        lacks = f"holds no documents named PART_*/1 to PART_*/{DOCUMENTS}"
        raise wrong_folder(kind, path, _VALID, lacks)
    return dict(sorted(files.items()))


def missing_documents(files: Mapping[int, Path]) -> list[int]:
    """The numbers that have no file, or an empty one such as a failed copy leaves."""
    return [
        number
        for number in _BY_FILE_NAME.values()
        if number not in files or (number != EMPTY_DOCUMENT and not files[number].stat().st_size)
    ]


def hash_documents(files: Mapping[int, Path], recipe: int) -> str:
    """Hash the recipe and the files' numbers and bytes to 16 hex digits."""
    digest = hashlib.sha256(f"recipe {recipe}\n".encode())
    for number, path in files.items():
        content = read_whole(path, MAX_FILE_BYTES)
        digest.update(f"{number} {len(content)}\n".encode())
        digest.update(content)
    return digest.hexdigest()[:16]


def _numbered_files(folder: Path) -> dict[int, Path]:
    files: dict[int, Path] = {}
    for part in sorted(folder.glob("PART_*/")):
        for file in part.iterdir():
            if (number := _BY_FILE_NAME.get(file.name.removesuffix(".gz"))) and file.is_file():
                first = files.setdefault(number, file)
                if first != file:
                    raise InputError(file, f"the same document number as {first}; remove one")
    return files


def read_kb(path: Path, irregularities: Irregularities) -> KnowledgeFile:
    """Read a copy as a knowledge base, which also gives AIDA's mentions their candidates."""
    files = find_documents(path, "pprforned")
    for file in files.values():
        check_size(file, MAX_FILE_BYTES)
    for number in missing_documents(files):
        irregularities.add("documents of PPRforNED are missing or empty", f"{path}: {number}")
    with tqdm(files.items(), desc="pprforned", unit="file", leave=False, disable=None) as progress:
        collection = read_collection(progress)
    ids = {page.title: wikipedia_id(page.title) for page in collection.entities.values()}
    entities = [
        replace(
            one,
            id=ids[one.id],
            title=ids[one.id].replace("_", " "),
            links=tuple(ids[to] for to in one.links),
        )
        for one in map(collection.entity, sorted(collection.entities))
    ]
    attach = partial(_join, collection, ids, irregularities)
    return KnowledgeFile(entities=entities, attach=attach, notes=NOTES)


def _join(
    collection: Collection,
    ids: dict[str, str],
    irregularities: Irregularities,
    document: AnnotatedDocument,
) -> AnnotatedDocument:
    """Give an AIDA document PPRforNED's candidates, for the in-KB mentions that both have.

    The gold is PPRforNED's too, since some pages were renamed. The other mentions become labels,
    which count from raw text only: a missing list would tell a linker that they are NIL.
    """
    if (number := document_number(document.id)) is None:
        return document
    theirs = [one for one in collection.documents.get(number, ()) if one.gold is not None]
    ours = [one for one in document.annotations if one.gold is not None]
    matcher = SequenceMatcher(
        a=[letters(document.text[one.start : one.end]) for one in ours],
        b=[letters(one.original_text) for one in theirs],
        autojunk=False,
    )
    joined = []
    for here, there, size in matcher.get_matching_blocks():
        for one, mention in zip(ours[here : here + size], theirs[there:], strict=False):
            listed = tuple(Listed(ids[id_], prior) for id_, prior in collection.listed(mention))
            gold = (wikipedia_id(mention.gold or ""),)
            joined.append(replace(one, gold=gold, candidates=listed, type=mention.type))
    for kind, count in (
        (
            "in-KB mentions are not in PPRforNED, and count from raw text only",
            len(ours) - len(joined),
        ),
        ("in-KB mentions of PPRforNED are not in the text", len(theirs) - len(joined)),
    ):
        for _ in range(count):
            irregularities.add(kind, f"document {document.id}")
    listed_spans = {(one.start, one.end) for one in joined}
    rest = [one for one in document.annotations if (one.start, one.end) not in listed_spans]
    labels = (*document.extras.labels, *(Label(one.start, one.end, one.gold) for one in rest))
    extras = replace(document.extras, labels=labels)
    return replace(document, annotations=tuple(joined), extras=extras)
