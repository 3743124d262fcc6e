"""Cutting documents to a number of candidates or of mentions, with their text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from msgspec.structs import replace

from dcabench.linking.data.annotations import Extras, Label, Labelled
from dcabench.linking.data.text import Span, TextDocument

_BETWEEN = "\n"  # joins two documents


def capped(whole: Labelled, candidates: int) -> Labelled:
    mentions = whole.document.mentions
    kept = tuple(replace(one, candidates=one.candidates[:candidates]) for one in mentions)
    return replace(whole, document=replace(whole.document, mentions=kept))


def recut(documents: Iterable[Labelled], length: int) -> Iterator[Labelled]:
    """Join the documents, and cut them into new ones of `length` mentions. The rest is dropped."""
    parts: list[Labelled] = []
    held = number = 0
    for whole in documents:
        first, count = 0, len(whole.gold)
        if not count and whole.extras.labels:
            parts.append(whole)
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
    start = _break(whole, min(mentions[first - 1].end, start), start) if first else 0
    end = _break(whole, end, max(end, mentions[last].start)) if last < len(mentions) else len(text)
    tokens = whole.document.tokens
    if tokens is not None:
        tokens = tuple((a - start, b - start) for a, b in tokens if start <= a and b <= end)
    moved = tuple(replace(one, start=one.start - start, end=one.end - start) for one in own)
    document = TextDocument("", text[start:end], moved, tokens)
    return Labelled(document, whole.gold[first:last], _extras_within(whole.extras, start, end))


def _extras_within(extras: Extras, start: int, end: int) -> Extras:
    """The extras of a part of the text. What it holds of a label that it cuts is unlabelled."""
    labels, unlabelled = [], list(extras.unlabelled)
    for label in extras.labels:
        if start <= label.start and label.end <= end:
            labels.append(_shifted(label, -start))
        else:
            unlabelled.append((label.start, label.end))
    clipped = ((max(a, start) - start, min(b, end) - start) for a, b in unlabelled)
    return replace(
        extras, labels=tuple(labels), unlabelled=tuple((a, b) for a, b in clipped if a < b)
    )


def _shifted(label: Label, shift: int) -> Label:
    parts = tuple(_shifted(part, shift) for part in label.parts)
    return replace(label, start=label.start + shift, end=label.end + shift, parts=parts)


def _break(whole: Labelled, start: int, end: int) -> int:
    """The line break, or else the space, nearest the middle of a gap and outside every label."""
    labels = [label for label in whole.extras.labels if label.start < end and start < label.end]
    for pattern in ("\n", r"\s"):
        found = re.compile(pattern).finditer(whole.document.text, start, end)
        if places := [
            space.start()
            for space in found
            if not any(label.start < space.start() < label.end for label in labels)
        ]:
            return min(places, key=lambda place: abs(2 * place - start - end))
    return start


def _joined(name: str, parts: Sequence[Labelled]) -> Labelled:
    documents = [part.document for part in parts]
    shifts = list(accumulate((len(one.text) + len(_BETWEEN) for one in documents), initial=0))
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
    own = [(part.extras, shift) for part, shift in zip(parts, shifts, strict=False)]
    extras = Extras(
        tuple(_shifted(label, at) for extras, at in own for label in extras.labels),
        tuple((a + at, b + at) for extras, at in own for a, b in extras.unlabelled),
        all(extras.whole_words for extras, _ in own),
    )
    return Labelled(TextDocument(name, text, mentions, tokens), gold, extras)
