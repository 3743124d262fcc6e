"""Cutting documents to a number of candidates or of mentions, with their text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from msgspec.structs import replace

from dcabench.linking.data.annotations import Labelled
from dcabench.linking.data.text import Span, TextDocument

_BETWEEN = "\n"  # joins two documents


def capped(whole: Labelled, candidates: int) -> Labelled:
    mentions = whole.document.mentions
    kept = tuple(replace(one, candidates=one.candidates[:candidates]) for one in mentions)
    return Labelled(replace(whole.document, mentions=kept), whole.gold)


def recut(documents: Iterable[Labelled], length: int) -> Iterator[Labelled]:
    """Join the documents, and cut them into new ones of `length` mentions. The rest is dropped."""
    parts: list[Labelled] = []
    held = number = 0
    for whole in documents:
        first, count = 0, len(whole.gold)
        while first < count:
            last = min(count, first + length - held)
            parts.append(_part(whole, first, last))
            held, first = held + last - first, last
            if held == length:
                number += 1
                yield _joined(f"piece-{number}", parts)
                parts, held = [], 0


def _part(whole: Labelled, first: int, last: int) -> Labelled:
    """Mentions [first, last), with the text as far as halfway to their neighbours."""
    text, mentions = whole.document.text, whole.document.mentions
    own = mentions[first:last]
    start, end = own[0].start, max(one.end for one in own)
    start = _break(text, min(mentions[first - 1].end, start), start) if first else 0
    end = _break(text, end, max(end, mentions[last].start)) if last < len(mentions) else len(text)
    tokens = whole.document.tokens
    if tokens is not None:
        tokens = tuple((a - start, b - start) for a, b in tokens if start <= a and b <= end)
    moved = tuple(replace(one, start=one.start - start, end=one.end - start) for one in own)
    return Labelled(TextDocument("", text[start:end], moved, tokens), whole.gold[first:last])


def _break(text: str, start: int, end: int) -> int:
    """The line break, or else the space, that is nearest the middle of a gap."""
    for pattern in ("\n", r"\s"):
        if places := [start + found.start() for found in re.finditer(pattern, text[start:end])]:
            return min(places, key=lambda place: abs(2 * place - start - end))
    return start


def _joined(name: str, parts: Sequence[Labelled]) -> Labelled:
    documents = [part.document for part in parts]
    shifts = accumulate((len(one.text) + len(_BETWEEN) for one in documents), initial=0)
    placed = list(zip(documents, shifts, strict=False))
    mentions = tuple(
        replace(one, start=one.start + shift, end=one.end + shift)
        for document, shift in placed
        for one in document.mentions
    )
    tokens: tuple[Span, ...] | None = None
    if all(one.tokens is not None for one in documents):
        tokens = tuple((a + at, b + at) for one, at in placed for a, b in one.tokens or ())
    text = _BETWEEN.join(one.text for one in documents)
    gold = tuple(one for part in parts for one in part.gold)
    return Labelled(TextDocument(name, text, mentions, tokens), gold)
