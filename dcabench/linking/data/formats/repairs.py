"""Checks a corpus's documents: their offsets against their mentions' text, and their limits.

Whatever is repaired or left out is reported under the message of its rule.
"""

import html
import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import (
    MAX_ID_CHARACTERS,
    MAX_MENTION_CHARACTERS,
    MAX_MENTIONS,
    MAYBE_UTF16,
    RAGGED,
    AnnotatedDocument,
    Annotation,
    Gold,
    Irregularities,
)
from dcabench.linking.data.names import is_mark, letters
from dcabench.linking.data.text import Span

MAX_SHIFT = 16  # characters

MOVED = f"mentions were moved to the one place within {MAX_SHIFT} characters that has their text"
RESPELLED = "mentions were kept although the text has other capitals, accents or punctuation"
TRANSLITERATED = "mentions were kept although they spell their text in ASCII"
LEFT_OUT = "mentions were left out because their offsets do not match their text"
MERGED = "mentions were merged with another on the same span, and any of their entities is right"
UTF16 = "mentions had offsets in UTF-16 units, which were converted to characters"
UTF8 = "mentions had offsets in UTF-8 bytes, which were converted to characters"
CRLF = "mentions had offsets that count each line end as CRLF, which were converted"

# What each character of a text adds to an offset, by the rule's message.
_WIDTHS: dict[str, Callable[[str], int]] = {
    UTF16: lambda character: 1 + (character > "\uffff"),
    UTF8: lambda character: len(character.encode(errors="replace")),
    CRLF: lambda character: 1 + (character == "\n"),
}
# What an editor or Git may have done to a text since its offsets were counted, undone.
_UNDO: dict[str, Callable[[str], str]] = {
    "a byte-order mark": lambda text: text.removeprefix("\ufeff"),
    "the CR of CRLF": lambda text: text.replace("\r\n", "\n"),
    "decomposed accents": lambda text: unicodedata.normalize("NFC", text),
}
_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")  # in UTF-16

RENAMED = "documents had an earlier one's id, and got a number after it"
EMPTY = "mentions were left out because they have no text"


class Marked(NamedTuple):
    """A mention as a file gives it."""

    start: int
    end: int
    text: str | None  # None: the file has only offsets
    gold: Gold
    place: str  # for messages
    id_space: str | None = None


def annotate(
    id_: str, text: str, marks: Sequence[Marked], irregularities: Irregularities
) -> AnnotatedDocument:
    """Make a document from a file's text and mentions, reporting each repair."""
    text, uncounted = _counted_form(text, marks)
    if uncounted:
        kind = f"documents had offsets that do not count {' or '.join(uncounted)}"
        irregularities.add(f"{kind}, and their text was changed to suit", marks[0].place)
    converted, rule = in_characters(text, marks)
    if rule is None:
        for mark in maybe_utf16(text, marks):
            irregularities.add(MAYBE_UTF16, mark.place)
    annotations: dict[Span, Annotation] = {}
    for given, mark in zip(marks, converted, strict=True):
        if rule and mark != given:
            irregularities.add(rule, mark.place)
        span, irregularity = locate(text, mark)
        if irregularity:
            irregularities.add(irregularity, mark.place)
        if span in annotations:
            irregularities.add(MERGED, mark.place)
            annotations[span] = _merged(annotations[span], mark)
        elif span:
            annotations[span] = Annotation(*span, mark.gold, id_space=mark.id_space)
    return AnnotatedDocument(id_, text, tuple(annotations.values()))


def in_characters(text: str, marks: Sequence[Marked]) -> tuple[Sequence[Marked], str | None]:
    """Convert a document's offsets if another unit fits it better, and name that rule."""
    best, best_rule, most = marks, None, _matches(text, marks)
    has_text = any(mark.text for mark in marks)
    # Word boundaries alone are weak evidence: they must all fit, and only the usual fault is tried.
    for rule in _WIDTHS if has_text else [UTF16]:
        if most < len(marks):
            converted = _converted(text, marks, rule)
            count = _matches(text, converted)
            if count > most and (2 * count > len(marks) if has_text else count == len(marks)):
                best, best_rule, most = converted, rule, count
    return best, best_rule


def maybe_utf16(text: str, marks: Sequence[Marked]) -> list[Marked]:
    """The mentions that would be other words if offsets counted UTF-16 units, as they may."""
    if text.isascii() or not _TWO_UNITS.search(text):
        return []
    converted = _converted(text, marks, UTF16)
    differing = [mark for mark, other in zip(marks, converted, strict=True) if mark != other]
    if any(mark.text for mark in differing) or _matches(text, converted) < _matches(text, marks):
        return []
    return differing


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
    if inside and letters(html.unescape(mention)) == letters(html.unescape(text[start:end])):
        found = [at for at in found if at < end and start < at + len(mention)]
        if not found:
            return (start, end), RESPELLED
    if len(found) > 1:  # "US" is also a part of "USSR"
        found = [at for at in found if _is_whole(text, at, at + len(mention))]
    if len(found) == 1:
        return (found[0], found[0] + len(mention)), MOVED
    if inside and not is_ragged(text, start, end) and _transliterates(mention, text[start:end]):
        return (start, end), TRANSLITERATED
    return None, LEFT_OUT


def is_ragged(text: str, start: int, end: int) -> bool:
    """Whether a span starts or ends in a space or inside a word, which suggests a wrong offset."""
    mention, edges = text[start:end], (text[at - 1 : at + 1] for at in (start, end))
    # Only letters that have case, since Chinese and Japanese do not space their words.
    in_word = any(
        len(pair) == 2 and (is_mark(pair[1]) or all(one.lower() != one.upper() for one in pair))
        for pair in edges
    )
    return in_word or mention != mention.strip()


def _counted_form(text: str, marks: Sequence[Marked]) -> tuple[str, tuple[str, ...]]:
    """The form of the text that the offsets count, and what it lacks of the file's."""
    forms: dict[str, tuple[str, ...]] = {text: ()}
    for name, undo in _UNDO.items():
        for form, undone in list(forms.items()):
            forms.setdefault(undo(form), (*undone, name))
    if len(forms) > 1:
        text = max(forms, key=lambda form: _matches(form, marks))  # the first of equals
    return text, forms[text]


def _converted(text: str, marks: Iterable[Marked], rule: str) -> list[Marked]:
    """Convert offsets from a rule's units. One that falls inside a character becomes -1."""
    offsets = list(accumulate(map(_WIDTHS[rule], text), initial=0))

    def convert(offset: int) -> int:
        at = bisect_left(offsets, offset)
        return at if at < len(offsets) and offsets[at] == offset else -1

    return [mark._replace(start=convert(mark.start), end=convert(mark.end)) for mark in marks]


def _matches(text: str, marks: Iterable[Marked]) -> int:
    return sum(
        not is_ragged(text, start, end) if mention is None else text[start:end] == mention
        for start, end, mention, *_ in marks
        if 0 <= start < end <= len(text)
    )


def _merged(first: Annotation, mark: Marked) -> Annotation:
    if mark.gold is None:
        return first
    gold = tuple(dict.fromkeys((*(first.gold or ()), *mark.gold)))
    return replace(first, gold=gold, id_space=first.id_space or mark.id_space)


def _transliterates(mention: str, span: str) -> bool:
    """Whether the two differ only where one is not ASCII, as `TGF-b` or `TGF-beta` and `TGF-β`."""
    plain, other = sorted((letters(mention), letters(span)), key=str.isascii, reverse=True)
    if not plain.isascii() or other.isascii():
        return False
    pattern = re.sub(r"[^a-z0-9]+", "*", other)
    return len(other) == 1 if pattern == "*" else fnmatchcase(plain, pattern)


def _is_whole(text: str, start: int, end: int) -> bool:
    neighbours = text[start - 1 : start] + text[end : end + 1]
    return not any(one.isalnum() or is_mark(one) for one in neighbours)


def within_limits(
    path: Path, documents: Iterable[AnnotatedDocument], irregularities: Irregularities
) -> Iterator[AnnotatedDocument]:
    """Check the documents against the limits, and make their ids unique.

    An odd mention is left out, but a file is refused if that leaves none, or it is empty.
    """
    seen: Counter[str] = Counter()
    mentions, reported = 0, {kind: len(places) for kind, places in irregularities.places.items()}
    for document in documents:
        id_ = document.id
        while id_ in seen:
            seen[document.id] += 1
            id_ = f"{document.id} ({seen[document.id]})"
        seen[id_] = 1
        if id_ != document.id:
            irregularities.add(RENAMED, f"{path}: {document.id}")
        kept = tuple(one for one in document.annotations if one.start < one.end)
        for _ in range(len(document.annotations) - len(kept)):
            irregularities.add(EMPTY, f"{path}: {document.id}")
        mentions += len(kept)
        if problem := _past_limit(document := replace(document, id=id_, annotations=kept)):
            raise InputError(path, f"document {id_[:60]!r} {problem}")
        yield document
    for kind, places in irregularities.places.items():
        own = places[reported.get(kind, 0) :]
        if not mentions and own and kind.startswith("mentions were left out"):
            raise InputError(
                path, f"no mention is usable: {len(own):,} {kind}; the first: {own[0]}"
            )
    if not seen:
        raise InputError(path, "holds no documents")


def _past_limit(document: AnnotatedDocument) -> str | None:
    if not 0 < len(document.id) <= MAX_ID_CHARACTERS:
        return f"needs an id of 1 to {MAX_ID_CHARACTERS} characters"
    if len(document.annotations) > MAX_MENTIONS:
        return f"has more than the limit of {MAX_MENTIONS:,} mentions"
    if any(one.end - one.start > MAX_MENTION_CHARACTERS for one in document.annotations):
        return f"has a mention longer than the limit of {MAX_MENTION_CHARACTERS:,} characters"
    return None
