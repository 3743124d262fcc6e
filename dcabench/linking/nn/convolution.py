"""Berkeley-CNN's input. A word's filter responses are computed once, however often it occurs."""

from typing import NamedTuple

import numpy as np

from dcabench.core.errors import UsageError
from dcabench.linking.features.documents import Document, KnowledgeBase
from dcabench.linking.features.ragged import Ids, Offsets, Ragged

FILTERS, SPAN = 64, 3


class Texts(NamedTuple):
    """The mentions' contexts, then the description of each distinct candidate."""

    words: Ids  # the distinct word ids, 0 first; a text shorter than SPAN is filled up with it
    tokens: Ragged  # places in `words`
    described: Offsets  # [s]: each candidate slot's text


def descriptions(kb: KnowledgeBase) -> Ragged:
    if kb.descriptions is None:
        raise UsageError("this workload has no entity descriptions; valid: local_model=attention")
    return kb.descriptions


def gather_texts(document: Document, kb: KnowledgeBase) -> Texts:
    entities, which = np.unique(document.candidates.ids, return_inverse=True)
    described = descriptions(kb).select(entities)[0]
    ids = np.concatenate([np.zeros(1, np.int32), document.context.ids, described.ids])
    words, tokens = np.unique(ids, return_inverse=True)
    lengths = np.concatenate([document.context.lengths, described.lengths])
    return Texts(words, Ragged.from_lengths(lengths, tokens[1:]), document.mentions + which)


def convolution_flops(document: Document, kb: KnowledgeBase) -> int:
    texts = gather_texts(document, kb)
    responses = SPAN * FILTERS * (2 * kb.width * len(texts.words) + len(texts.tokens.ids))
    return responses + 6 * FILTERS * document.total_candidates
