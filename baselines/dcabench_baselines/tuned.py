"""The baselines on compiled kernels, with BLAS for the mention encoder and the relations."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from threadpoolctl import ThreadpoolController

from dcabench.core.interfaces import Runtime
from dcabench.kernels.products import whole_vectors
from dcabench.linking.attention import ABOVE_KTH, TOP_K
from dcabench.linking.documents import Document, KnowledgeBase
from dcabench.linking.linker import Model, Prediction
from dcabench.linking.ragged import Floats
from dcabench.linking.tuned import LocalAttention, Scorer, TunedBackend
from dcabench_baselines.kernels import window_means
from dcabench_baselines.propagation import Graph

_BLAS = ThreadpoolController().select(user_api="blas")


class _Propagating(TunedBackend):
    rule = TOP_K

    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        super().__init__(model, kb, runtime)
        self.weights = model.weights
        self._local, self._scorer = LocalAttention(model, kb, self.rule), Scorer(model.weights)

    @abstractmethod
    def _beliefs(self, document: Document, local: Floats) -> Floats:
        """The scorer's first input, [s]."""

    def infer(self, document: Document) -> Prediction:
        local = np.empty(document.total_candidates, np.float32)
        self._local(document, self.team, local)
        features = np.array([self._beliefs(document, local), np.log(document.priors)])
        terms = {"local_scores": local, "beliefs": features[0]}
        return Prediction(*self._scorer(document, features), terms)


class DeepEdTuned(_Propagating):
    rule = ABOVE_KTH

    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        super().__init__(model, kb, runtime)
        self._diagonal = whole_vectors(model.weights["w_pair"])

    def _beliefs(self, document: Document, local: Floats) -> Floats:
        return Graph(document.candidates, self.kb.entity_vectors).log_beliefs(
            local,
            self._diagonal * np.float32(2 / document.mentions),
            iterations=self.settings.iterations,
            damping=self.settings.damping,
            cavity=False,
            team=self.team,
        )


class MentNormTuned(_Propagating):
    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        super().__init__(model, kb, runtime)
        self._diagonals = whole_vectors(model.weights["w_relation_pair"])
        self._select = model.weights["w_relation_select"][:, None] / math.sqrt(kb.width)

    def __call__(self, documents: Sequence[Document]) -> list[Prediction]:
        with _BLAS.limit(limits=1):  # its spinning threads would take cores from the team's
            return super().__call__(documents)

    def _beliefs(self, document: Document, local: Floats) -> Floats:
        padded = self.settings.pad_entity
        if document.mentions == 1 and not padded:
            return local
        extra = self.weights["pad_entity_vector"] if padded else None
        graph = Graph(document.candidates, self.kb.entity_vectors, extra)
        mentions = self._encode(document)[graph.order]
        if padded:
            mentions = np.concatenate([self.weights["pad_mention_vector"][None], mentions])
        log_beliefs = graph.log_beliefs(
            local,
            self._diagonals,
            self._mixture(mentions),
            iterations=self.settings.iterations,
            damping=self.settings.damping,
            cavity=True,
            team=self.team,
        )
        return np.exp(log_beliefs)

    def _encode(self, document: Document) -> Floats:
        means = np.zeros((document.mentions, 3, self.kb.window_vectors.shape[1]), np.float32)
        for place, window in enumerate((document.left, document.inside, document.right)):
            window_means(self.kb.window_vectors, *window, place, means)
        encoded: Floats = means.reshape(len(means), -1) @ self.weights["encoder_w"].T  # [n, d]
        return np.tanh(encoded + self.weights["encoder_b"])

    def _mixture(self, mentions: Floats) -> Floats:
        """How much each relation counts between each two nodes: [n, n, k]."""
        n, d = mentions.shape
        logits = ((mentions * self._select).reshape(-1, d) @ mentions.T).reshape(-1, n, n)
        logits.reshape(-1, n * n)[:, :: n + 1] = -np.inf
        logits -= logits.max(axis=2, keepdims=True)
        attention = np.exp(logits, out=logits)  # [k, n, n]
        attention /= attention.sum(axis=2, keepdims=True) * len(attention)
        mixture: Floats = np.add(attention.transpose(1, 2, 0), attention.T, order="C")
        return mixture
