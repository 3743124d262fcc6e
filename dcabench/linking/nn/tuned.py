"""What the tuned CPU linkers share: threads, local attention and the scorer."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import pairwise

import numpy as np
from threadpoolctl import ThreadpoolController

from dcabench.core.interfaces import Model, Runtime, Weights
from dcabench.core.stages import lap
from dcabench.kernels.products import whole_vectors
from dcabench.kernels.thread_pool import ALONE, ThreadPool
from dcabench.linking.backend import LinkerBackend, Prediction
from dcabench.linking.features.documents import Document, EncodedDocument, KnowledgeBase
from dcabench.linking.features.ragged import Floats, Ids, Ragged
from dcabench.linking.nn import kernels
from dcabench.linking.nn.attention import TOP_K
from dcabench.linking.nn.convolution import SPAN, gather_texts
from dcabench.linking.nn.encoder.head import queries

_BLAS = ThreadpoolController().select(user_api="blas")
_WORDS_AT_ONCE = 256  # their vectors stay in the second-level cache between copy and product


class TunedBackend(LinkerBackend):
    """Links one document per thread if there are enough, and otherwise each on all threads."""

    gathers = True

    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        super().__init__(model, kb, runtime)
        self.pool = ThreadPool(runtime.threads)
        self.budget_bytes = runtime.memory_budget_bytes
        self._uses_blas = "conv_w" in model.weights or "query_up" in model.weights

    def affinity(self, document: Document, words: Ragged) -> Floats:
        fit = np.empty(document.total_candidates, np.float32)
        tables = (self.kb.word_vectors, self.kb.entity_vectors)
        kernels.affinity(*tables, *document.candidates, *words, fit)
        return fit

    def __call__(self, documents: Sequence[Document]) -> list[Prediction]:
        # BLAS's own threads spin when idle, and would take cores from the pool's.
        with _BLAS.limit(limits=1) if self._uses_blas else nullcontext():
            return self._link_all(documents)

    def _link_all(self, documents: Sequence[Document]) -> list[Prediction]:
        if self.pool.threads == 1 or len(documents) < self.pool.threads:
            return super().__call__(documents)
        single = copy.copy(self)
        single.pool = ALONE
        single.budget_bytes = self.budget_bytes and self.budget_bytes // self.pool.threads
        # Largest first, so that no thread is left with a long document at the end.
        order = sorted(range(len(documents)), key=lambda i: -documents[i].total_candidates)
        linked = self.pool.map(single.link, [documents[i] for i in order])
        return [linked[place] for place in np.argsort(order)]


class LocalAttention:
    def __init__(self, model: Model, kb: KnowledgeBase, rule: int = TOP_K) -> None:
        self._kb, self._top_k, self._rule = kb, model.settings.context_top_k, rule
        self._diagonals = diagonals(model.weights, "local")

    def __call__(self, document: Document, pool: ThreadPool, out: Floats) -> None:
        """Write the local scores to `out` [s]."""
        words = len(document.context.ids) // document.mentions
        pool.split(
            pool.parts(document.total_candidates * words * self._kb.width),
            kernels.local_attention,
            self._kb.word_vectors,
            self._kb.entity_vectors,
            *document.candidates,
            *document.context,
            self._diagonals,
            self._top_k,
            self._rule,
            out,
        )
        lap("local scores")


class LocalConvolution:
    def __init__(self, model: Model, kb: KnowledgeBase) -> None:
        self._kb, self._bias = kb, model.weights["conv_b"]
        self._filters = model.weights["conv_w"].transpose(1, 2, 0).reshape(kb.width, -1)

    def __call__(self, document: Document, pool: ThreadPool, out: Floats) -> None:
        texts = gather_texts(document, self._kb)
        responses = np.empty((len(texts.words), SPAN * len(self._bias)), np.float32)
        parts = pool.parts(responses.size * self._kb.width)
        pool.split(parts, self._respond, texts.words, responses)
        codes = np.empty((len(texts.tokens.offsets) - 1, len(self._bias)), np.float32)
        kernels.pool_windows(responses, *texts.tokens, codes)
        codes += self._bias
        codes /= np.linalg.norm(codes, axis=1, keepdims=True).clip(1e-8)  # [texts, filters]
        np.vecdot(codes[texts.described], codes[document.candidates.owners()], out=out)
        lap("local scores")

    def _respond(self, part: int, parts: int, words: Ids, out: Floats) -> None:
        for start in range(part * _WORDS_AT_ONCE, len(words), parts * _WORDS_AT_ONCE):
            some = slice(start, start + _WORDS_AT_ONCE)
            np.matmul(self._kb.word_vectors[words[some]], self._filters, out=out[some])


class LocalEncoder:
    def __init__(self, model: Model) -> None:
        self._weights = model.weights

    def __call__(self, document: Document, pool: ThreadPool, out: Floats) -> None:
        assert isinstance(document, EncodedDocument)
        bounds = pairwise(document.candidates.offsets.tolist())
        for query, (start, end) in zip(queries(self._weights, document.views), bounds, strict=True):
            np.vecdot(document.table[document.rows[start:end]], query, out=out[start:end])
        lap("local scores")


def local_model(
    model: Model, kb: KnowledgeBase, rule: int = TOP_K
) -> LocalAttention | LocalConvolution | LocalEncoder:
    if "query_up" in model.weights:
        return LocalEncoder(model)
    if "conv_w" in model.weights:
        return LocalConvolution(model, kb)
    return LocalAttention(model, kb, rule)


class Scorer:
    def __init__(self, weights: Weights) -> None:
        self.layer = whole_vectors(weights["mlp_w1"].T, weights["mlp_b1"], weights["mlp_w2"])
        self.bias = float(weights["mlp_b2"])

    def __call__(self, document: Document, features: Floats) -> tuple[Ids, Floats]:
        """Choices [n] and scores [s] from `features` [f, s]."""
        choices = np.empty(document.mentions, np.int32)
        scores = np.empty(document.total_candidates, np.float32)
        slots = document.candidates.offsets
        kernels.score_mentions(features, slots, self.layer, self.bias, scores, choices)
        lap("scorer")
        return choices, scores


def diagonals(weights: Weights, attention: str) -> Floats:
    return whole_vectors(weights[f"w_{attention}_select"], weights[f"w_{attention}_score"])


def best_slots(document: Document, scores: Floats) -> Ids:
    choices = np.empty(document.mentions, np.int32)
    kernels.choose(scores, document.candidates.offsets, choices)
    return choices
