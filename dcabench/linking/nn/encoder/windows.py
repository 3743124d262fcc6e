"""Cuts a document into windows of equal length for the encoder, skipping any without mentions."""

from itertools import pairwise

import numpy as np

from dcabench.linking.data.text import TextDocument
from dcabench.linking.features.ragged import Floats
from dcabench.linking.nn.encoder.pieces import Tokenizer
from dcabench.linking.nn.encoder.transformer import Passage


class Windows:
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
        pieces = np.concatenate([one[1:] for one in outputs])  # those inside mentions
        spans = zip(self._starts.tolist(), self._ends.tolist(), strict=True)
        means = [pieces[start:end].mean(axis=0) for start, end in spans]
        windows = np.cumsum([len(one) - 1 for one in outputs]).searchsorted(self._starts, "right")
        return np.stack([means, [outputs[window][0] for window in windows]], axis=1)
