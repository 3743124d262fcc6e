"""What the tuned CPU linkers share: threads, local attention and the scorer."""

import copy
from collections.abc import Sequence

import numpy as np

from dcabench.core.interfaces import Runtime
from dcabench.kernels.products import whole_vectors
from dcabench.kernels.team import ALONE, Team
from dcabench.linking import kernels
from dcabench.linking.attention import TOP_K
from dcabench.linking.documents import Document, KnowledgeBase
from dcabench.linking.linker import LinkerBackend, Model, Prediction, Weights
from dcabench.linking.ragged import Floats, Ids


class TunedBackend(LinkerBackend):
    """Several documents share out the threads; a single one has them all."""

    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        super().__init__(model, kb, runtime)
        self.kb = kb
        self.team = Team(runtime.threads)

    def __call__(self, documents: Sequence[Document]) -> list[Prediction]:
        if self.team.threads == 1 or len(documents) < self.team.threads:
            return super().__call__(documents)
        single = copy.copy(self)
        single.team = ALONE
        # Largest first, so that no thread is left with a long document at the end.
        order = sorted(range(len(documents)), key=lambda i: -documents[i].total_candidates)
        linked = self.team.map(single.link, [documents[i] for i in order])
        return [linked[place] for place in np.argsort(order)]


class LocalAttention:
    def __init__(self, model: Model, kb: KnowledgeBase, rule: int = TOP_K) -> None:
        self._kb, self._top_k, self._rule = kb, model.settings.context_top_k, rule
        self._diagonals = diagonals(model.weights, "local")

    def __call__(self, document: Document, team: Team, out: Floats) -> None:
        """Write the local scores to `out` [s]."""
        words = len(document.context.ids) // document.mentions
        team.split(
            team.parts(document.total_candidates * words * self._kb.width),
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
        return choices, scores


def diagonals(weights: Weights, attention: str) -> Floats:
    return whole_vectors(weights[f"w_{attention}_select"], weights[f"w_{attention}_score"])


def best_slots(document: Document, scores: Floats) -> Ids:
    choices = np.empty(document.mentions, np.int32)
    kernels.choose(scores, document.candidates.offsets, choices)
    return choices
