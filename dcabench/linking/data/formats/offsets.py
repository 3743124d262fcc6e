"""Checks a corpus's offsets against its mentions' text, and mends those that can be mended."""

import html
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dcabench.linking.data.annotations import AnnotatedDocument, Annotation, Gold
from dcabench.linking.data.sources import Irregularities
from dcabench.linking.data.text import Span

MAX_SHIFT = 16  # characters

MOVED = "mentions were moved to their text nearby"
RESPELLED = "mentions were kept although the text spells them differently"
LEFT_OUT = "mentions were left out because their offsets do not match their text"
RAGGED = "mentions start or end in a space or inside a word, so their offsets may be wrong"

_UNDO: tuple[Callable[[str], str], ...] = (
    lambda text: text.removeprefix("\ufeff"),
    lambda text: text.replace("\r\n", "\n"),
    lambda text: unicodedata.normalize("NFC", text),
)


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
    # Offsets count the text as it is, unless an editor or Git has changed its form since.
    forms = [text]
    for undo in _UNDO:
        forms = list(dict.fromkeys(form for one in forms for form in (undo(one), one)))
    if len(forms) > 1:
        text = max(forms, key=lambda one: (_matches(one, marks), one == text))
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
    if inside and mention is None:
        return (start, end), RAGGED if is_ragged(text, start, end) else None
    if inside and mention == text[start:end]:
        return (start, end), None
    if not mention:
        return None, LEFT_OUT
    nearby = range(max(start - MAX_SHIFT, 0), min(start + MAX_SHIFT + 1, len(text)))
    found = [at for at in nearby if text.startswith(mention, at)]
    if inside and (letters := _letters(mention)) and letters == _letters(text[start:end]):
        found = [at for at in found if at < end and start < at + len(mention)]
        if not found:
            return (start, end), RESPELLED
    if len(found) > 1:  # "US" is also a part of "USSR"
        found = [at for at in found if _is_whole(text, at, at + len(mention))]
    if len(found) == 1:
        return (found[0], found[0] + len(mention)), MOVED
    return None, LEFT_OUT


def is_ragged(text: str, start: int, end: int) -> bool:
    """Whether a span starts or ends in a space or inside a word, which suggests a wrong offset."""
    mention, edges = text[start:end], (text[at - 1 : at + 1] for at in (start, end))
    # Only letters that have case, since Chinese and Japanese do not space their words.
    in_word = any(
        len(pair) == 2 and all(one.lower() != one.upper() for one in pair) for pair in edges
    )
    return in_word or mention != mention.strip()


def _matches(text: str, marks: Sequence[Marked]) -> int:
    return sum(
        not is_ragged(text, start, end) if mention is None else text[start:end] == mention
        for start, end, mention, *_ in marks
        if end <= len(text)
    )


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, html.unescape(text).casefold()))


def _is_whole(text: str, start: int, end: int) -> bool:
    return not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())
