"""Splits text into subword tokens, locates mentions in them, and cuts documents into windows."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dcabench.linking.data.text import TextDocument
from dcabench.linking.features.ragged import Floats, Offsets
from dcabench.linking.nn.encoder.pretrained import Pretrained
from dcabench.linking.nn.encoder.transformer import Passage

_CHARACTERS_PER_TOKEN = 16  # far more than the mean of any run of them


class Tokens(NamedTuple):
    ids: list[int]  # at least one
    starts: Offsets  # [n]: each mention's first token,
    ends: Offsets  # and the one after its last; it has at least one


class Framed(NamedTuple):
    """The ids of one text or a pair, with the model's special tokens around them."""

    ids: list[int]
    types: list[int]
    starts: list[int]  # where each text begins


class Tokenizer:
    """A subword tokenizer for one text at a time: the library's batches would start threads."""

    def __init__(self, pretrained: Pretrained) -> None:
        self._tokenizer = pretrained.tokenizer()
        self._blank = self._tokenizer.encode(".", add_special_tokens=False).ids[:1]
        self._frames = [self._frame("."), self._frame(".", ".")]

    def specials(self, texts: int) -> int:
        return len(self._frames[texts - 1]) - texts

    def split(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return ids or self._blank

    def opening(self, text: str, tokens: int) -> list[int]:
        """A text's first tokens. The rest of a long one is not read."""
        return self.split(text[: tokens * _CHARACTERS_PER_TOKEN])[:tokens]

    def split_document(self, document: TextDocument) -> Tokens:
        """Tokenise a document. A mention with no token of its own, as a space, gets the next."""
        encoding = self._tokenizer.encode(document.text, add_special_tokens=False)
        ids, spans = encoding.ids or self._blank, np.array(encoding.offsets or [(0, 0)])
        starts = spans[:, 1].searchsorted([one.start for one in document.mentions], "right")
        ends = spans[:, 0].searchsorted([one.end for one in document.mentions])
        starts = starts.clip(max=len(ids) - 1)
        return Tokens(ids, starts, np.maximum(ends, starts + 1))

    def framed(self, *texts: Sequence[int]) -> Framed:
        result = Framed([], [], [])
        for text, id_, type_ in self._frames[len(texts) - 1]:
            if text is not None:
                result.starts.append(len(result.ids))
            ids = [id_] if text is None else texts[text]
            result.ids.extend(ids)
            result.types.extend([type_] * len(ids))
        return result

    def _frame(self, *texts: str) -> list[tuple[int | None, int, int]]:
        """An input's parts, as (the text's number or None for a special token, id, type)."""
        example = self._tokenizer.encode(*texts)
        parts = list(zip(example.sequence_ids, example.ids, example.type_ids, strict=True))
        before = [None, *example.sequence_ids]
        return [
            one
            for one, last in zip(parts, before, strict=False)
            if one[0] is None or one[0] != last
        ]


class Windows:
    """A document in windows of equal length, without those that hold no mention."""

    def __init__(self, document: TextDocument, tokenizer: Tokenizer, longest: int) -> None:
        ids, starts, ends = tokenizer.split_document(document)
        count = -(-len(ids) // (longest - tokenizer.specials(1)))
        edges = np.arange(count + 1) * len(ids) // count
        opened = np.bincount(starts, minlength=len(ids) + 1)
        inside = np.flatnonzero((opened - np.bincount(ends, minlength=len(ids) + 1)).cumsum())
        self._starts, self._ends = inside.searchsorted(starts), inside.searchsorted(ends)  # [n]
        self.passages: list[Passage] = []
        for start, end in pairwise(edges.tolist()):
            if len(own := inside[slice(*inside.searchsorted([start, end]))]):
                framed = tokenizer.framed(ids[start:end])
                read = [0, *(own - start + framed.starts[0]).tolist()]
                self.passages.append(Passage(framed.ids, read))

    def pool(self, outputs: list[Floats]) -> Floats:
        """Pool into [n, 2, h]: each mention's mean output, and its window's first ([CLS])."""
        tokens = np.concatenate([one[1:] for one in outputs])  # those inside mentions
        spans = zip(self._starts.tolist(), self._ends.tolist(), strict=True)
        means = [tokens[start:end].mean(axis=0) for start, end in spans]
        windows = np.cumsum([len(one) - 1 for one in outputs]).searchsorted(self._starts, "right")
        return np.stack([means, [outputs[window][0] for window in windows]], axis=1)
