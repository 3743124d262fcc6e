"""`prior` and `local` on compiled kernels."""

import numpy as np

from dcabench.linking.api import Document, KnowledgeBase, LinkerBackend, Model, Prediction, Runtime
from dcabench.linking.nn.tuned import Scorer, TunedBackend, best_slots, local_model


class PriorTuned(LinkerBackend):  # too little work for threads
    def infer(self, document: Document) -> Prediction:
        scores = np.log(document.priors)
        return Prediction(best_slots(document, scores), scores)


class LocalTuned(TunedBackend):
    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        super().__init__(model, kb, runtime)
        self._local = local_model(model, kb)
        self._scorer = Scorer(model.weights) if model.settings.use_prior else None

    def infer(self, document: Document) -> Prediction:
        features = np.empty((2, document.total_candidates), np.float32)
        local = features[0]
        self._local(document, self.pool, local)
        if self._scorer is None:
            return Prediction(best_slots(document, local), local, {"local_scores": local})
        np.log(document.priors, out=features[1])
        return Prediction(*self._scorer(document, features), {"local_scores": local})
