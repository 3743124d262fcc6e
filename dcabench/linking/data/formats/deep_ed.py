"""The tab-separated mention files of the Deep-ED archive, and how it spells a title."""

import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import (
    MAX_CANDIDATES,
    MAX_MENTIONS,
    AnnotatedDocument,
    Annotation,
    CorpusFile,
    Gold,
    Irregularities,
    Listed,
)
from dcabench.linking.data.formats.entity_ids import wikipedia_id
from dcabench.linking.data.formats.files import (
    BadLineError,
    parse_lines,
    refuse_quoted_tab,
    tab_fields,
)
from dcabench.linking.data.formats.repairs import within_limits
from dcabench.linking.data.names import canonical
from dcabench.linking.data.text import UNTYPED

MAX_NAME_CHARACTERS = 500
_PREFIX = "en.wikipedia.org/wiki/"
_LAYOUT = (
    "two document names, mention, left and right context, CANDIDATES, candidates, GT: and gold"
)
# The look-ahead refuses a decimal comma, which would read as prior 0 and a title of digits.
_CANDIDATE = re.compile(r"\d+,((?:\d*\.\d+|\d+(?!,\d+,))(?:[eE][-+]?\d+)?),(.*)")
_RANKED = re.compile(r"\d{1,9},(.*)")
_UNLISTED = re.compile(r"-1,\d+,(.*)")


class Line(NamedTuple):
    document: str
    text: str
    left: str
    right: str
    candidates: dict[str, float]  # priors by title, in the file's order
    gold: str | None


def entity_token(title: str) -> str:
    """Spell a title as the archive's `dict.entity` does."""
    return _PREFIX + canonical(title).removeprefix(_PREFIX).replace(" ", "_").replace('"', "%22")


def token_title(token: str) -> str:
    """The title that the mention files give this token of `dict.entity`."""
    return token.removeprefix(_PREFIX).replace("_", " ").replace("%22", '"')


def read_corpus(path: Path, irregularities: Irregularities) -> CorpusFile:
    """Read one mention file, turning its titles into Wikipedia ids."""
    spell = cache(wikipedia_id)

    def respell(one: Annotation) -> Annotation:
        listed: dict[str, Listed] = {}
        for title, prior in one.candidates or ():
            if id_ := spell(title):
                listed.setdefault(id_, Listed(id_, min(prior or 0.0, 1.0)))
        gold = one.gold and tuple(filter(None, map(spell, one.gold)))
        return replace(one, gold=gold, candidates=tuple(listed.values()))

    documents = (
        replace(one, annotations=tuple(map(respell, one.annotations)))
        for one in read_mention_file(path)
    )
    note = "There is no running text: each mention stands on a line with its own context."
    return CorpusFile(documents=within_limits(path, documents, irregularities), notes=[note])


def read_mention_file(path: Path, types: Sequence[str] | None = None) -> list[AnnotatedDocument]:
    """Read a mention file. It has no running text, so each mention and its context get a line.

    `types` has one for each line of the file.
    """
    documents: dict[str, list[tuple[Line, str]]] = defaultdict(list)
    parsed = list(parse_lines(path, parse_line))
    if not parsed:
        raise InputError(path, "holds no mentions")
    if types is not None and len(types) != len(parsed):
        raise InputError(
            path, f"has {len(parsed):,} mentions, but its file of types {len(types):,}"
        )
    for place, (number, line) in enumerate(parsed):
        if len(lines := documents[line.document]) == MAX_MENTIONS:
            problem = f"a document has more than the limit of {MAX_MENTIONS:,} mentions"
            raise InputError(path, problem, number)
        lines.append((line, types[place] if types else UNTYPED))
    # The files list only mentions that have an entity, so one whose entity has no name is a miss.
    # A file that names none at all is unlabelled.
    nameless = () if any(line.gold is not None for _, line in parsed) else None
    return [_document(name, lines, nameless) for name, lines in documents.items()]


def _document(name: str, lines: Sequence[tuple[Line, str]], nameless: Gold) -> AnnotatedDocument:
    texts, annotations, at = [], [], 0
    for line, type_ in lines:
        texts.append(f"{line.left} {line.text} {line.right}\n")
        start, gold = at + len(line.left) + 1, nameless if line.gold is None else (line.gold,)
        listed = tuple(Listed(*pair) for pair in line.candidates.items())
        annotations.append(Annotation(start, start + len(line.text), gold, listed, type_))
        at += len(texts[-1])
    return AnnotatedDocument(name, "".join(texts), tuple(annotations))


def parse_line(line: str) -> Line:
    fields = [canonical(field) for field in tab_fields(line.rstrip())]
    if len(fields) < 8:
        raise BadLineError(f"too few tab-separated fields ({len(fields)}); valid: {_LAYOUT}")
    first, second, text, left, right, opening, *listed, closing, gold = fields
    for where, word, found in (("sixth", "CANDIDATES", opening), ("last but one", "GT:", closing)):
        if found.upper() != word:
            refuse_quoted_tab(line)  # only now: contexts have quotation marks of their own
            raise BadLineError(f"the {where} field must be {word}, got {found[:40]!r}")
    if len(name := f"{first} {second}") > MAX_NAME_CHARACTERS:
        raise BadLineError(
            f"the document's name is over the limit of {MAX_NAME_CHARACTERS} letters"
        )
    if len(listed) > MAX_CANDIDATES:
        raise BadLineError(f"more than the limit of {MAX_CANDIDATES:,} candidates")
    pairs = [_candidate(field) for field in listed if field.upper() not in ("", "EMPTYCAND")]
    candidates: dict[str, float] = {}
    for title, prior in pairs:
        candidates.setdefault(title, prior)  # two ids of one title are one entity to the vectors
    return Line(name, text, _context(left), _context(right), candidates, _gold(gold))


def _context(field: str) -> str:
    return "" if field.upper() == "EMPTYCTXT" else field


def _candidate(field: str) -> tuple[str, float]:
    if not (match := _CANDIDATE.fullmatch(field)):
        raise BadLineError(
            f"a candidate must be id,prior,Title as in 7,0.250,X, got {field[:60]!r}"
        )
    return sys.intern(match[2]), float(match[1])


def _gold(field: str) -> str | None:
    """Parse the gold title. Its rank is ignored, as in DCA's code: some copies' ranks are stale."""
    if field == "-1":
        return None
    if match := _UNLISTED.fullmatch(field):
        return match[1]
    if not (match := _RANKED.fullmatch(field)) or not _CANDIDATE.fullmatch(match[1]):
        valid = "rank,id,prior,Title or -1,id,Title or -1"
        raise BadLineError(f"the gold must be {valid}, got {field[:60]!r}")
    return _candidate(match[1])[0]
