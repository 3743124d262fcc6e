"""Checks a corpus's offsets against its mentions' text, and mends those that can be mended."""

import html
from collections.abc import Sequence
from typing import NamedTuple

from dcabench.linking.data.annotations import AnnotatedDocument, Annotation, Gold
from dcabench.linking.data.sources import Irregularities
from dcabench.linking.data.text import Span

MAX_SHIFT = 16  # characters

MOVED = "mentions were moved to their text nearby"
RESPELLED = "mentions were kept although the text spells them differently"
LEFT_OUT = "mentions were left out because their offsets do not match their text"


class Marked(NamedTuple):
    """A mention as a file gives it."""

    start: int
    end: int
    text: str | None  # None: the file has only offsets
    gold: Gold
    place: str  # for messages


def annotate(
    id_: str, text: str, marks: Sequence[Marked], irregularities: Irregularities
) -> AnnotatedDocument:
    # Offsets count a byte-order mark and CRs, unless an editor or Git added those later.
    starts = (text.removeprefix("\ufeff"), text)
    forms = [form for one in starts for form in (one.replace("\r\n", "\n"), one)]
    if any(mark.text for mark in marks):
        text = max(forms, key=lambda one: _matches(one, marks))
    annotations = []
    for mark in marks:
        span, irregularity = locate(text, mark)
        if irregularity:
            irregularities.add(irregularity, mark.place)
        if span:
            annotations.append(Annotation(*span, mark.gold))
    return AnnotatedDocument(id_, text, tuple(annotations))


def locate(text: str, mark: Marked) -> tuple[Span | None, str | None]:
    """The mention's span, if it has one, and what was irregular about it."""
    start, end, mention = mark.start, mark.end, mark.text
    inside = 0 <= start < end <= len(text)
    if inside and mention in (None, text[start:end]):
        return (start, end), None
    if not mention:
        return None, LEFT_OUT
    limit = max(start + len(mention) + MAX_SHIFT, 0)
    nearby = range(max(start - MAX_SHIFT, 0), min(start + MAX_SHIFT + 1, len(text)))
    found = [at for at in nearby if text.startswith(mention, at, limit)]
    if inside and (letters := _letters(mention)) and letters == _letters(text[start:end]):
        found = [at for at in found if at < end and start < at + len(mention)]
        if not found:
            return (start, end), RESPELLED
    if len(found) > 1:  # "US" is also a part of "USSR"
        found = [at for at in found if _is_whole(text, at, at + len(mention))]
    if len(found) == 1:
        return (found[0], found[0] + len(mention)), MOVED
    return None, LEFT_OUT


def _matches(text: str, marks: Sequence[Marked]) -> int:
    return sum(text[one.start : one.end] == one.text for one in marks)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, html.unescape(text).casefold()))


def _is_whole(text: str, start: int, end: int) -> bool:
    return not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())
