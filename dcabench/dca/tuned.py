"""DCA on compiled kernels."""

import numpy as np

from dcabench.core.interfaces import Model, Runtime
from dcabench.core.stages import lap
from dcabench.dca import kernels
from dcabench.dca.kernels import LOCAL, LOG_PRIOR, TYPE, HistorySet
from dcabench.dca.settings import DcaSettings
from dcabench.linking.backend import Prediction
from dcabench.linking.features.documents import Document, KnowledgeBase
from dcabench.linking.features.ragged import Floats
from dcabench.linking.nn.tuned import Scorer, TunedBackend, diagonals, local_model

_BLOCK_SLOTS = 96  # candidates a block: they stay in the second-level cache
_BLOCK_MENTIONS = 12  # bounds the table of relevances
_NO_BIAS = np.zeros(0, np.float32)


class DcaTuned(TunedBackend):
    settings: DcaSettings

    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        super().__init__(model, kb, runtime)
        self._local, self._scorer = local_model(model, kb), Scorer(model.weights)
        self._diagonals = [diagonals(model.weights, name) for name in ("history", "neighbour")]
        self._type_scores = model.weights["w_type"] @ model.weights["w_type"].T
        most = int(kb.neighbours.lengths.max(initial=0))
        self._per_entity = min(self.settings.neighbours_per_entity, most)

    def infer(self, document: Document) -> Prediction:
        return self.steer(document, _NO_BIAS)

    def steer(self, document: Document, bias: Floats) -> Prediction:
        """As `infer`, but `bias` [s] is added to the scores for choosing."""
        limit = self.settings.history_limit
        n, slots = document.mentions, document.total_candidates
        features = self._static_features(document)
        choices, scores = np.empty(n, np.int32), np.empty(slots, np.float32)
        block = min(n, _BLOCK_MENTIONS, -(-_BLOCK_SLOTS * n // slots))
        held = n if limit is None else min(n, limit + block)  # decisions in memory at once
        linked = self._memory(0, self.kb.entity_vectors, held, block)
        neighbours = self._memory(1, self.kb.word_vectors, held * self._per_entity, block)
        memories = (tuple(linked), tuple(neighbours))
        offsets, ids = document.candidates
        for first in range(0, n, block):
            bounds = offsets[first : first + block + 1]
            start = int(bounds[0])
            own = (bounds - start, ids[start : bounds[-1]])
            size = int(neighbours.size[0])
            parts = self.pool.parts(size * len(own[1]) * self.kb.width)
            if parts > 1:
                self.pool.split(parts, kernels.recall, memories[1], self.kb.entity_vectors, *own)
            kernels.decide(
                memories,
                size if parts > 1 else 0,
                self.settings.rule,
                -1 if limit is None else limit,
                *self.kb.neighbours,
                self._per_entity,
                self._scorer.layer,
                self._scorer.bias,
                *own,
                first,
                start,
                bias,
                features,
                scores,
                choices[first : first + block],
            )
        lap("history")  # with the scorer, which the kernel runs between decisions
        return Prediction(
            choices, scores, {"local_scores": features[LOCAL], "features": features.T}
        )

    def _static_features(self, document: Document) -> Floats:
        """The scorer's inputs [5, s], with those filled in that no decision affects."""
        features = np.zeros((5, document.total_candidates), np.float32)
        self._local(document, self.pool, features[LOCAL])
        np.log(document.priors, out=features[LOG_PRIOR])
        mention_types = document.mention_types.repeat(document.candidates.lengths)
        features[TYPE] = self._type_scores[mention_types, document.candidate_types]
        return features

    def _memory(self, hop: int, table: Floats, most_added: int, block: int) -> HistorySet:
        used = hop < self.settings.hops
        capacity = min(1 + most_added, len(table)) if used else 1
        return HistorySet(
            table=table,
            diagonals=self._diagonals[hop],
            top_k=self.settings.top_ks[hop],
            size=np.array([used], np.int64),
            ids=np.zeros(capacity, np.int32),
            lookup=np.zeros(1 << (capacity * 3 // 2).bit_length(), np.int32),
            values=np.empty((block, capacity), np.float32),
            stamps=np.empty(capacity, np.int32),
        )
