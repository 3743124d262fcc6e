"""The tab-separated mention files of the Deep-ED archive, and how it spells a title."""

import re
import sys
from typing import NamedTuple

from dcabench.linking.data.formats.lines import BadLineError, canonical
from dcabench.linking.features.encoding import MAX_CANDIDATES

MAX_NAME_CHARACTERS = 500
_PREFIX = "en.wikipedia.org/wiki/"
_LAYOUT = (
    "two document names, mention, left and right context, CANDIDATES, candidates, GT: and gold"
)
# The look-ahead refuses a decimal comma, which would read as prior 0 and a title of digits.
_CANDIDATE = re.compile(r"\d+,((?:\d*\.\d+|\d+(?!,\d+,))(?:[eE][-+]?\d+)?),(.*)")
_RANKED = re.compile(r"(\d{1,9}),(.*)")
_UNLISTED = re.compile(r"-1,\d+,(.*)")


class Line(NamedTuple):
    document: str
    text: str
    left: list[str]
    right: list[str]
    candidates: dict[str, float]  # priors by title, in the file's order
    gold: str | None


def entity_token(title: str) -> str:
    """A title, however it is spelled, as `dict.entity` has it."""
    return _PREFIX + canonical(title).removeprefix(_PREFIX).replace(" ", "_").replace('"', "%22")


def parse_line(line: str) -> Line:
    fields = [canonical(field) for field in line.rstrip().split("\t")]
    if len(fields) < 8:
        raise BadLineError(f"too few tab-separated fields ({len(fields)}); valid: {_LAYOUT}")
    first, second, text, left, right, opening, *listed, closing, gold = fields
    for where, word, found in (("sixth", "CANDIDATES", opening), ("last but one", "GT:", closing)):
        if found.upper() != word:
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
    return Line(name, text, _words(left), _words(right), candidates, _gold(gold, pairs))


def _words(context: str) -> list[str]:
    return [] if context.upper() == "EMPTYCTXT" else context.split()


def _candidate(field: str) -> tuple[str, float]:
    if not (match := _CANDIDATE.fullmatch(field)):
        raise BadLineError(
            f"a candidate must be id,prior,Title as in 7,0.250,X, got {field[:60]!r}"
        )
    return sys.intern(match[2]), float(match[1])


def _gold(field: str, candidates: list[tuple[str, float]]) -> str | None:
    if field == "-1":
        return None
    if match := _UNLISTED.fullmatch(field):
        return match[1]
    if not (match := _RANKED.fullmatch(field)) or not _CANDIDATE.fullmatch(match[2]):
        valid = "rank,id,prior,Title or -1,id,Title or -1"
        raise BadLineError(f"the gold must be {valid}, got {field[:60]!r}")
    rank, (title, _) = int(match[1]), _candidate(match[2])
    if not 1 <= rank <= len(candidates) or candidates[rank - 1][0] != title:
        raise BadLineError(f"the gold {title[:60]!r} is not candidate {rank}, counting from 1")
    return title
