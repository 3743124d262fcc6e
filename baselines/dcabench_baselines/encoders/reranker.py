"""The cross-encoder's timed call. The backends differ only in the transformer's runtime."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from dcabench.linking.answers import Links
from dcabench.linking.api import Entity, Mention, Model, Runtime, TextDocument, lap
from dcabench.linking.backend import PRUNED
from dcabench.linking.nn.encoder.transformer import open_transformer
from dcabench_baselines.encoders.pairs import (
    Pair,
    PairMaker,
    pair_scores,
    types_and_log_priors,
    variant_of,
)

_PAIRS_AT_ONCE = 2048  # bounds the memory that their outputs take


def contested(mention: Mention, rerank: int) -> int:
    """How many of a mention's candidates need the transformer. A lone one wins without it."""
    count = min(len(mention.candidates), rerank)
    return count if count > 1 else 0


def all_pairs(maker: PairMaker, documents: Sequence[TextDocument], rerank: int) -> Iterator[Pair]:
    for document in documents:
        for mention, context in zip(document.mentions, maker.contexts(document), strict=True):
            for candidate in mention.candidates[: contested(mention, rerank)]:
                yield maker.pair(context, candidate)


class Reranker:
    def __init__(self, model: Model, kb: Mapping[str, Entity], runtime: Runtime) -> None:
        variant = variant_of(model)
        self._weights, self._rerank = model.weights, model.settings.rerank
        self._maker = PairMaker(model.settings, variant.pretrained, kb)
        self._transformer = open_transformer(variant, runtime)
        self.implementation = self._transformer.implementation

    def __call__(self, documents: Sequence[TextDocument]) -> list[Links]:
        scores = self._scores(all_pairs(self._maker, documents, self._rerank))
        answers = [self._links(document, scores) for document in documents]
        lap("local scores")
        return answers

    def _scores(self, pending: Iterator[Pair]) -> Iterator[float]:
        while pairs := list(islice(pending, _PAIRS_AT_ONCE)):
            lap("tokenising")
            outputs = self._transformer([one.passage for one in pairs])
            lap("encoder")
            pooled = np.array([one.pooling @ own for one, own in zip(pairs, outputs, strict=True)])
            yield from pair_scores(self._weights, pooled, *types_and_log_priors(pairs)).tolist()
            lap("local scores")

    def _links(self, document: TextDocument, scores: Iterator[float]) -> Links:
        entities: list[str | None] = []
        by_slot: list[float] = []
        for mention in document.mentions:
            own = list(islice(scores, contested(mention, self._rerank)))
            own = own or [0.0][: len(mention.candidates)]
            entities.append(mention.candidates[own.index(max(own))].id if own else None)
            by_slot += own + [PRUNED] * (len(mention.candidates) - len(own))
        return Links(entities, np.array(by_slot, np.float32))
