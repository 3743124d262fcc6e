"""From a document with text to the id arrays that word-vector linkers read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dcabench.linking.data.annotations import Gold
from dcabench.linking.data.text import TYPES, TextDocument
from dcabench.linking.features.documents import MISSED, NO_CHOICE, UNKNOWN_TYPE, Document
from dcabench.linking.features.entities import Entities, Lists
from dcabench.linking.features.ragged import Ids, Offsets, Ragged
from dcabench.linking.features.tokens import WORDS, Spelling, is_content_word, look_up, split_tokens

# A change to these changes every workload's arrays.
CONTEXT_WORDS, WINDOW_WORDS = 50, 3  # on each side of a mention
DESCRIPTION_WORDS = 500

_TYPE_NUMBERS = {name: number for number, name in enumerate(TYPES)}
Tokens = tuple[list[str], Offsets]  # with their starts and ends, [t, 2]
_NO_TOKENS: Tokens = [], np.zeros((0, 2), np.int64)
_LINE_BREAK = re.compile("\n")


@dataclass(frozen=True, slots=True, kw_only=True)
class Vocabulary:
    """A workload's rows for words and entities, and its rules for reading text."""

    words: dict[str, int]  # those that may be context
    entities: Entities
    vector_rows: Ids | None = None  # by the entities' rows, if their vectors are in another order
    window_words: dict[str, int] | None = None  # if Ment-Norm's windows have rows of their own
    pattern: str = WORDS  # of a token
    spelling: Spelling = "any case"
    context_lines: int | None = None  # a context reaches this many lines beyond the mention's
    windows_skip_unknown: bool = False

    def encode(
        self, document: TextDocument, found: Offsets | None = None, lists: Lists | None = None
    ) -> Document:
        """Turn a document into id arrays, without gold labels. Axes: `n` mentions, `t` tokens.

        `found` [n, 2] are the spans, if the document has no mentions, and `lists` the candidates.
        """
        mentions, reads = document.mentions, self.words or self.window_words
        tokens, spans = self.tokens(document) if reads else _NO_TOKENS
        ids = look_up(tokens, self.words, self.spelling)  # [t]
        if found is None:
            found = np.array([(one.start, one.end) for one in mentions], np.int64).reshape(-1, 2)
        starts, ends = found.T
        types = [_TYPE_NUMBERS[mention.type] for mention in mentions] or [UNKNOWN_TYPE] * len(found)
        floor, ceiling = self._reach(document.text, starts, ends)
        # The tokens at which each mention's reach and its own words begin and end: [4, n].
        bounds = np.array(
            [
                spans[:, 0].searchsorted(floor),
                spans[:, 1].searchsorted(starts, "right"),
                spans[:, 0].searchsorted(ends),
                spans[:, 0].searchsorted(ceiling),
            ]
        )
        if document.tokens is not None:  # a mention may begin or end with an empty token
            bounds[1] = np.minimum(bounds[1], spans[:, 0].searchsorted(starts))
            bounds[2] = np.maximum(bounds[2], spans[:, 1].searchsorted(ends, "right"))
        places = ids.nonzero()[0]
        known, known_bounds = ids[places], places.searchsorted(bounds)
        first, start, end, last = _narrowed(known_bounds, CONTEXT_WORDS)
        sides = _runs(known, np.array([first, end]).T.ravel(), np.array([start, last]).T.ravel())

        if self.windows_skip_unknown:
            ids, bounds = known, known_bounds
        elif self.window_words is not None:
            ids = look_up(tokens, self.window_words, self.spelling)
        edges = _narrowed(bounds, WINDOW_WORDS)

        (offsets, rows), priors = lists or self.own_lists(document)  # [s]
        return Document(
            name=document.id,
            candidates=Ragged(
                offsets, rows if self.vector_rows is None else self.vector_rows[rows]
            ),
            priors=priors,
            candidate_types=self.entities.types[rows].astype(np.int32),
            mention_types=np.array(types, np.int32),
            context=Ragged(sides.offsets[::2].copy(), sides.ids),
            words_before=(start - first).astype(np.int32),
            left=_runs(ids, edges[0], edges[1]),
            inside=_runs(ids, edges[1], edges[2]),
            right=_runs(ids, edges[2], edges[3]),
            gold=np.full(len(found), NO_CHOICE, np.int32),
        )

    def own_lists(self, document: TextDocument) -> Lists:
        """The candidates that a document's mentions have, as arrays."""
        mentions = document.mentions
        listed = [candidate for mention in mentions for candidate in mention.candidates]
        rows = self.entities.rows([candidate.id for candidate in listed])
        return Lists(
            Ragged.from_lengths([len(mention.candidates) for mention in mentions], rows),
            np.array([candidate.prior for candidate in listed], np.float32),
        )

    def content_words(self, document: TextDocument) -> Ids:
        """The row of each token that is no stop word, number or punctuation."""
        tokens = self.tokens(document)[0]
        content = [
            token for token in tokens if is_content_word(token) and any(map(str.isalpha, token))
        ]
        return look_up(content, self.words, self.spelling)

    def tokens(self, document: TextDocument) -> Tokens:
        if document.tokens is None:
            return split_tokens(document.text, self.pattern)
        tokens = [document.text[start:end] for start, end in document.tokens]
        return tokens, np.array(document.tokens, np.int64).reshape(-1, 2)

    def _reach(self, text: str, starts: Offsets, ends: Offsets) -> tuple[Offsets, Offsets]:
        """The characters between which each mention's context lies."""
        if self.context_lines is None:
            return np.zeros_like(starts), np.full_like(ends, len(text) + 1)
        lines = np.array([0, *(match.end() for match in _LINE_BREAK.finditer(text)), len(text) + 1])
        first = lines.searchsorted(starts, "right") - 1 - self.context_lines
        last = lines.searchsorted(ends, "right") + self.context_lines
        return lines.take(first, mode="clip"), lines.take(last, mode="clip")


def gold_slots(document: TextDocument, gold: Sequence[Gold]) -> Ids:
    """The training targets: the slot of each mention's first correct candidate."""
    slots = np.full(len(gold), NO_CHOICE, np.int32)
    for place, (mention, right) in enumerate(zip(document.mentions, gold, strict=True)):
        if right is not None:
            found = (
                slot for slot, candidate in enumerate(mention.candidates) if candidate.id in right
            )
            slots[place] = next(found, MISSED)
    return slots


def _narrowed(bounds: Offsets, most: int) -> tuple[Offsets, Offsets, Offsets, Offsets]:
    """Narrow the bounds to at most `most` tokens on each side of each mention."""
    first, start, end, last = bounds
    return np.maximum(first, start - most), start, end, np.minimum(last, end + most)


def _runs(ids: Ids, starts: Offsets, ends: Offsets) -> Ragged:
    """List i is `ids[starts[i]:ends[i]]`."""
    lengths = ends - starts
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    places = (starts - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1])
    return Ragged(offsets, ids[places])
