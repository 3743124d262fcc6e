"""The baselines on compiled kernels."""

import math
from abc import abstractmethod

import numpy as np

# Its own kernels first: on a cold start, another process compiles the shared ones meanwhile.
from dcabench_baselines.lbp.mention_kernels import multiply, window_means
from dcabench_baselines.lbp.propagation import Graph

# isort: split
from dcabench.kernels.products import whole_vectors
from dcabench.linking.api import Document, KnowledgeBase, Model, Prediction, Runtime
from dcabench.linking.features.ragged import Floats
from dcabench.linking.nn.attention import ABOVE_KTH, TOP_K
from dcabench.linking.nn.tuned import Scorer, TunedBackend, local_model


class _Propagating(TunedBackend):
    rule = TOP_K

    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        super().__init__(model, kb, runtime)
        self.weights = model.weights
        self._local, self._scorer = local_model(model, kb, self.rule), Scorer(model.weights)

    @abstractmethod
    def _beliefs(self, document: Document, local: Floats) -> Floats:
        """The scorer's first input, [s]."""

    def infer(self, document: Document) -> Prediction:
        local = np.empty(document.total_candidates, np.float32)
        self._local(document, self.pool, local)
        features = np.array([self._beliefs(document, local), np.log(document.priors)])
        terms = {"local_scores": local, "beliefs": features[0]}
        return Prediction(*self._scorer(document, features), terms)

    def _propagate(self, graph: Graph, *scores: Floats, cavity: bool, echo: bool = False) -> Floats:
        beliefs = graph.log_beliefs(
            *scores,
            iterations=self.settings.iterations,
            damping=self.settings.damping,
            cavity=cavity,
            echo=echo,
            pool=self.pool,
            budget_bytes=self.budget_bytes,
        )
        return beliefs if self.settings.beliefs == "log" else np.exp(beliefs)


class DeepEdTuned(_Propagating):
    rule = ABOVE_KTH

    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        super().__init__(model, kb, runtime)
        self._diagonal = whole_vectors(model.weights["w_pair"])

    def _beliefs(self, document: Document, local: Floats) -> Floats:
        graph = Graph(document.candidates, self.kb.entity_vectors)
        diagonal = self._diagonal * np.float32(2 / document.mentions)
        return self._propagate(graph, local, diagonal, cavity=False)


class MentNormTuned(_Propagating):
    echo = False

    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        super().__init__(model, kb, runtime)
        self._encoder = np.ascontiguousarray(model.weights["encoder_w"])
        self._diagonals = whole_vectors(model.weights["w_relation_pair"])
        self._select = model.weights["w_relation_select"][:, None] / math.sqrt(kb.width)

    def _beliefs(self, document: Document, local: Floats) -> Floats:
        padded = self.settings.pad_entity
        if document.mentions == 1 and not padded:  # as released, probabilities get no softmax
            log = self.settings.beliefs == "log"
            return local - np.logaddexp.reduce(local) if log else local
        extra = self.weights["pad_entity_vector"] if padded else None
        graph = Graph(document.candidates, self.kb.entity_vectors, extra)
        mentions = self._encode(document)[graph.order]
        if padded:
            mentions = np.concatenate([self.weights["pad_mention_vector"][None], mentions])
        n, d = mentions.shape
        logits = multiply((mentions * self._select).reshape(-1, d), mentions).reshape(-1, n, n)
        mixture = self._mixture(logits)
        return self._propagate(graph, local, self._diagonals, mixture, cavity=True, echo=self.echo)

    def _encode(self, document: Document) -> Floats:
        means = np.zeros((document.mentions, 3, self.kb.window_vectors.shape[1]), np.float32)
        for place, window in enumerate((document.left, document.inside, document.right)):
            window_means(self.kb.window_vectors, *window, place, means)
        encoded = multiply(means.reshape(len(means), -1), self._encoder)  # [n, d]
        encoded += self.weights["encoder_b"]
        return np.tanh(encoded, out=encoded)

    def _mixture(self, logits: Floats) -> Floats:
        """How much each relation counts between each two nodes: [k, n, n] -> [n, n, k]."""
        attention = _softmax(logits, -np.inf, axis=2)
        mixture: Floats = np.add(attention.transpose(1, 2, 0), attention.T, order="C")
        mixture /= len(attention)
        return mixture


class RelNormTuned(MentNormTuned):
    echo = True

    def _mixture(self, logits: Floats) -> Floats:
        return np.ascontiguousarray(_softmax(logits, 0, axis=0).T)


def _softmax(logits: Floats, diagonal: float, axis: int) -> Floats:
    """In place, over [k, n, n], after setting each node's logit with itself to `diagonal`."""
    n = logits.shape[1]
    logits.reshape(-1, n * n)[:, :: n + 1] = diagonal
    logits -= logits.max(axis=axis, keepdims=True)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=axis, keepdims=True)
    return logits
