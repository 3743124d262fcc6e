"""Scores answers from raw text, by span and entity.

A hit needs the gold's span and entity. Any other answer with an entity is a false positive, also on
a NIL mention. An answer without an entity counts only towards `mention_f1`.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcabench.core.interfaces import Tally
from dcabench.linking.data.annotations import Label, Labelled
from dcabench.linking.data.text import Link, Span

Resolve = Callable[[str], str | None]  # the id for another name of an entity

_REST_OF_WORD = re.compile(r"""[\w'"]*""")
_LONGEST_WORD = 100


class Matching(NamedTuple):
    """How a document's answers match its labels."""

    hits: list[Label]
    misses: list[Label]
    false_positives: list[Link]

    def counts(self) -> tuple[int, int, int]:
        return len(self.hits), len(self.false_positives), len(self.misses)


def tally_spans(
    documents: Sequence[Labelled], answers: Sequence[Sequence[Link]], resolve: Resolve | None = None
) -> Tally:
    """Count each document's answers, whose spans must lie in its text."""
    counts = [
        (*match_links(labelled, links, resolve).counts(), *_match_spans(labelled, links).counts())
        for labelled, links in zip(documents, answers, strict=True)
    ]
    totals = "true_positives", "false_positives", "false_negatives"
    return Tally(np.array(counts, np.float64), _span_metrics, totals=totals)


def _span_metrics(sums: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
    hits, wrong, missed, found, spurious, unfound = sums.T[:6]
    gold = np.where(hits + missed > 0, hits + missed, np.nan)  # unlabelled text has no score
    return {
        "f1": 2 * hits / (hits + wrong + gold),
        "precision": hits / np.maximum(hits + wrong, 1),
        "recall": hits / gold,
        "mention_f1": 2 * found / np.maximum(2 * found + spurious + unfound, 1),
    }


def match_links(labelled: Labelled, links: Iterable[Link], resolve: Resolve | None) -> Matching:
    """Match the answers that have an entity with the labels that have one."""

    def is_right(label: Label, entity: str | None) -> bool:
        if not label.gold or entity is None:
            return False
        if entity in label.gold or resolve is None:
            return entity in label.gold
        id_ = resolve(entity)
        return id_ is not None and id_ in map(resolve, label.gold)

    linked = [link for link in links if link[2] is not None]
    return _Matcher(labelled, linked, is_right, lambda label: label.gold is not None).match()


def _match_spans(labelled: Labelled, links: Iterable[Link]) -> Matching:
    """Match spans alone, NIL or not, which judges the detector apart from the linker."""
    spans = {(start, end, None): None for start, end, _ in links}
    return _Matcher(labelled, list(spans), lambda *_: True, lambda _: True).match()


class _Matcher:
    """A label with parts is one hit or one miss, whichever of its readings the answers follow."""

    def __init__(
        self,
        labelled: Labelled,
        links: Sequence[Link],
        is_right: Callable[[Label, str | None], bool],
        is_wanted: Callable[[Label], bool],
    ) -> None:
        self._labelled, self._links = labelled, links
        self._is_right, self._is_wanted = is_right, is_wanted
        self._at: dict[Span, list[int]] = {}  # places in `links`
        for place, (start, end, _) in enumerate(links):
            self._at.setdefault(compared_span(labelled, start, end), []).append(place)

    def match(self) -> Matching:
        hits: list[Label] = []
        misses: list[Label] = []
        right: set[int | None] = set()  # places in `links`
        for label in self._labelled.labels:
            right.update(map(self._right_answer, with_parts(label)))
            if (verdict := self._verdict(label)) is not None:
                (hits if verdict else misses).append(label)
        unlabelled = self._labelled.extras.unlabelled
        wrong = [
            link
            for place, link in enumerate(self._links)
            if place not in right and not any(a < link[1] and link[0] < b for a, b in unlabelled)
        ]
        return Matching(hits, misses, wrong)

    def _verdict(self, label: Label) -> bool | None:
        """True for a hit, False for a miss, and None if the label does not count."""
        if self._right_answer(label) is not None:
            return None if label.optional else True
        if any(self._is_attempted(part, label) for part in label.parts):
            verdicts = set(map(self._verdict, label.parts)) - {None}
            return all(verdicts) if verdicts else None
        is_required = any(not part.optional for part in with_parts(label))
        return False if is_required and self._is_wanted(label) else None

    def _is_attempted(self, part: Label, whole: Label) -> bool:
        span = self._span(part)
        return (
            self._right_answer(part) is not None
            or (span in self._at and span != self._span(whole))
            or any(self._is_attempted(smaller, part) for smaller in part.parts)
        )

    def _right_answer(self, label: Label) -> int | None:
        for place in self._at.get(self._span(label), ()):
            if self._is_right(label, self._links[place][2]):
                return place
        return None

    def _span(self, label: Label) -> Span:
        return compared_span(self._labelled, label.start, label.end)


def with_parts(label: Label) -> Iterator[Label]:
    yield label
    for part in label.parts:
        yield from with_parts(part)


def compared_span(labelled: Labelled, start: int, end: int) -> Span:
    """The span itself or, if the corpus says so, its whole words with their quotes and 's."""
    if not labelled.extras.whole_words:
        return start, end
    text = labelled.document.text
    before, after = text[max(start - _LONGEST_WORD, 0) : start], text[end : end + _LONGEST_WORD]
    start, end = start - _word_length(before[::-1]), end + _word_length(after)
    opens_a_longer_quotation = text[start] == '"' and '"' not in text[start + 1 : end]
    return start + opens_a_longer_quotation, end


def _word_length(text: str) -> int:
    word = _REST_OF_WORD.match(text)
    return word.end() if word else 0
