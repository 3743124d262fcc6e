"""DCA on compiled kernels."""

import numpy as np

from dcabench.core.interfaces import Model, Runtime
from dcabench.core.stages import lap
from dcabench.dca import kernels
from dcabench.dca.kernels import LOCAL, LOG_PRIOR, QUANTISED, SCREENED, TYPE, HistorySet
from dcabench.dca.settings import DcaSettings
from dcabench.kernels.screening import PANEL, empty_panels
from dcabench.linking.backend import Prediction
from dcabench.linking.features.documents import Document, KnowledgeBase
from dcabench.linking.features.ragged import Floats, Ids, Offsets
from dcabench.linking.nn.tuned import Scorer, TunedBackend, diagonals, local_model

_BLOCK = 16  # mentions
_MOST_KEPT = 2**20  # bounds the top-k entries that are kept for recurring candidate lists
_NO_BIAS = np.zeros(0, np.float32)


class DcaTuned(TunedBackend):
    settings: DcaSettings

    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        super().__init__(model, kb, runtime)
        self._local, self._scorer = local_model(model, kb), Scorer(model.weights)
        self._diagonals = [diagonals(model.weights, name) for name in ("history", "neighbour")]
        self._type_scores = model.weights["w_type"] @ model.weights["w_type"].T
        self._per_entity = min(self.settings.neighbours_per_entity, kb.most_neighbours)

    def infer(self, document: Document) -> Prediction:
        return self.steer(document, _NO_BIAS)

    def steer(self, document: Document, bias: Floats) -> Prediction:
        """As `infer`, but `bias` [s] is added to the scores for choosing."""
        limit = self.settings.history_limit
        n, slots = document.mentions, document.total_candidates
        features = self._static_features(document)
        choices, scores = np.empty(n, np.int32), np.empty(slots, np.float32)
        held = n if limit is None else min(n, limit + _BLOCK)  # decisions in memory at once
        # With a history limit an earlier top k may include dropped members, so none is reused.
        reusable = _MOST_KEPT // sum(self.settings.top_ks) if limit is None else 0
        lists = np.zeros(n, np.int32)
        count = kernels.number_lists(*document.candidates, reusable, lists)
        linked = self._memory(0, self.kb.entity_vectors, held, count)
        neighbours = self._memory(1, self.kb.word_vectors, held * self._per_entity, count)
        memories = (tuple(linked), tuple(neighbours))
        offsets, ids = document.candidates
        step = n if limit is None and self.pool.threads == 1 else _BLOCK
        for first in range(0, n, step):
            block = (offsets[first : first + step + 1], ids, lists[first : first + step])
            if self.pool.threads > 1:
                self._screen_together(neighbours, *block)
            kernels.decide(
                memories,
                self.settings.rule,
                -1 if limit is None else limit,
                self.kb.neighbours.offsets,
                self.kb.neighbours.ids,
                self._per_entity,
                self._scorer.layer,
                self._scorer.bias,
                *block,
                first,
                bias,
                features,
                scores,
                choices[first : first + step],
            )
        lap("history")  # with the scorer, which the kernel runs between decisions
        return Prediction(
            choices, scores, {"local_scores": features[LOCAL], "features": features.T}
        )

    def _screen_together(self, memory: HistorySet, bounds: Offsets, ids: Ids, lists: Ids) -> None:
        """Screen, on several threads, the members that were added before this block."""
        ready = int(memory.counts[QUANTISED]) // PANEL * PANEL
        products = ready * int(bounds[-1] - bounds[0])
        parts = self.pool.parts(products * self.kb.width // 3)  # 8 bits take a third of the time
        memory.counts[SCREENED] = ready if parts > 1 else 0
        if parts > 1:
            arguments = (tuple(memory), self.kb.entity_vectors, bounds, ids, lists)
            self.pool.split(parts, kernels.screen_block, *arguments)

    def _static_features(self, document: Document) -> Floats:
        """The scorer's inputs [5, s], with those filled in that no decision affects."""
        features = np.zeros((5, document.total_candidates), np.float32)
        self._local(document, self.pool, features[LOCAL])
        np.log(document.priors, out=features[LOG_PRIOR])
        mention_types = document.mention_types.repeat(document.candidates.lengths)
        features[TYPE] = self._type_scores[mention_types, document.candidate_types]
        return features

    def _memory(self, hop: int, table: Floats, most_added: int, lists: int) -> HistorySet:
        used = hop < self.settings.hops
        capacity = min(1 + most_added, len(table)) if used else 1
        panels = empty_panels(capacity, self.kb.width)
        at_once = _BLOCK if hop and self.pool.threads > 1 else 1
        top = (1 + lists, min(self.settings.top_ks[hop], capacity))
        return HistorySet(
            table=table,
            diagonals=self._diagonals[hop],
            counts=np.array([used, 0, 0], np.int64),
            ids=np.zeros(capacity, np.int32),
            lookup=np.zeros(1 << (capacity * 3 // 2).bit_length(), np.int32),
            stamps=np.empty(capacity, np.int32),
            panels=panels,
            screened=np.empty((at_once, 3, len(panels) * PANEL), np.float32),
            progress=np.zeros((1 + lists, 2), np.int64),
            top_ids=np.empty(top, np.int32),
            top_values=np.empty(top, np.float32),
        )
