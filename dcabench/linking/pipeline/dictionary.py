"""Finds mentions by the knowledge base's names, where there are too few labels to learn from."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dcabench.kernels.jit import kernel
from dcabench.linking.data.annotations import Labelled
from dcabench.linking.features.entities import EVIDENCE, Entities
from dcabench.linking.features.ragged import Floats, Offsets
from dcabench.linking.features.tokens import is_content_word
from dcabench.linking.pipeline.words import (
    BREAK,
    DIGIT,
    FOLDED,
    IDEOGRAPH,
    LOWER,
    UPPER,
    Tokens,
    split_text,
)

_LONGEST = 6  # tokens of a name
# With this many entities nearly every word is a title, and only capitals tell a name.
_ENCYCLOPAEDIA = 200_000
_LEAST_LINKED = 0.4  # of the times that the training split has a name
_LIKELY, _DOUBTFUL = 2.0, 0.5  # log odds
WHOLE_NAME = [EVIDENCE.index(name) for name in ("anchors", "title", "alias")]
_NIL_SHARE = 0.1  # on AIDA-A, 1% of the mentions below it would be linked correctly
_PART = EVIDENCE.index("part")


class Found(NamedTuple):
    """The mentions of a text, in its order."""

    spans: Offsets  # [n, 2]
    log_odds: Floats  # [n, 2]: that it is a mention, and that it is one with an entity
    evidence: Floats | None = None  # [n, EVIDENCE], if the detector has looked that up anyway

    def take(self, places: Offsets) -> "Found":
        evidence = None if self.evidence is None else self.evidence.take(places, axis=0)
        return Found(self.spans.take(places, axis=0), self.log_odds.take(places, axis=0), evidence)

    def without_nil(self) -> tuple["Found", Offsets | None]:
        """Set apart the spans that almost surely have no entity, and are not worth looking up."""
        kept, nil = _sort_out(self.log_odds)
        return (self.take(kept), self.spans.take(nil, axis=0)) if len(nil) else (self, None)


@kernel("UniTuple(i8[::1], 2)(f4[:, :])")
def _sort_out(log_odds: Floats) -> tuple[Offsets, Offsets]:
    places, kept = np.empty((2, len(log_odds)), np.int64), 0
    for at in range(len(log_odds)):
        share = (1 + np.exp(-log_odds[at, 0])) / (1 + np.exp(-log_odds[at, 1]))
        places[0, kept] = places[1, at - kept] = at
        kept += not share < _NIL_SHARE
    return places[0, :kept], places[1, : len(log_odds) - kept]


def linked_names(training: Sequence[Labelled]) -> list[str]:
    """The names that a small training split often marks as mentions."""
    texts = "\n".join(one.document.text for one in training)
    linked = Counter(
        one.document.text[label.start : label.end] for one in training for label in one.labels
    )
    return [name for name, count in linked.items() if count >= _LEAST_LINKED * texts.count(name)]


class Dictionary:
    """Takes the longest name at each place, from the left."""

    implementation = ""

    def __init__(self, entities: Entities, trained: Iterable[str] = ()) -> None:
        self._names, self._any_case = entities.names, len(entities) < _ENCYCLOPAEDIA
        self._trained = frozenset(trained)

    def __call__(self, text: str) -> Found:
        tokens = split_text(text)
        first, last = self._runs(tokens)
        spans = np.stack([tokens.spans[first, 0], tokens.spans[last, 1]], axis=1)
        names = [text[start:end] for start, end in spans.tolist()]
        evidence = self._names.evidence(names)
        capitalised = tokens.cases[first] >= UPPER
        # A part of a title, such as a surname, counts only with a capital.
        known = evidence[:, WHOLE_NAME].any(axis=1)
        known |= capitalised & (first == last) & (evidence[:, _PART] > 0)
        known |= np.array([name in self._trained for name in names], bool)
        ordinary = np.isin(tokens.hashes[:, FOLDED], tokens.hashes[tokens.cases == LOWER, FOLDED])
        doubtful = ~capitalised | ((first == last) & (tokens.opens[first] > 0))
        if not self._any_case:
            known &= ~(doubtful & capitalised & ordinary[first])
        kept, free = [], 0
        for at in np.flatnonzero(known).tolist():
            name = names[at]
            is_abbreviation = len(name) > 1 and name.isupper() and not doubtful[at]  # as "US"
            if first[at] >= free and (is_abbreviation or any(map(is_content_word, name.split()))):
                kept.append(at)
                free = last[at] + 1
        log_odds = np.where(doubtful[kept], _DOUBTFUL, _LIKELY).astype(np.float32)
        return Found(spans[kept], np.stack([log_odds, log_odds], axis=1), evidence[kept])

    def _runs(self, tokens: Tokens) -> tuple[Offsets, Offsets]:
        """The first and last token of each run that could be a name, the longest first."""
        cases = tokens.cases
        may_end = (cases >= IDEOGRAPH) & (self._any_case | (cases != LOWER))
        starts = np.flatnonzero(may_end & (self._any_case | (cases != DIGIT)))
        first = starts.repeat(_LONGEST)
        last = first + np.tile(np.arange(_LONGEST)[::-1], len(starts))
        first, last = first[last < len(cases)], last[last < len(cases)]
        lines = np.cumsum(cases == BREAK)
        whole = may_end[last] & (lines[first] == lines[last])
        return first[whole], last[whole]
