"""DCA as a plug-in with a planted fault. `duel_trial.py` writes copies with other constants."""

import time
from typing import Any

import numpy as np

from dcabench import Document, Prediction
from dcabench.dca import Dca

SLOWDOWN, NEGATED = 1.0, False


class PlantedDca(Dca):
    def load(self, *given: Any) -> Any:
        backend: Any = super().load(*given)
        link = backend.link

        def planted(document: Document) -> Prediction:
            start = time.thread_time()
            answer: Prediction = link(document)
            end = start + SLOWDOWN * (time.thread_time() - start)
            while time.thread_time() < end:
                pass
            return _negated(answer, document) if NEGATED else answer

        backend.link = planted
        return backend


def _negated(answer: Prediction, document: Document) -> Prediction:
    rows = np.split(-answer.scores, document.candidates.offsets[1:-1])
    return Prediction(np.array([row.argmax() for row in rows], np.int32), -answer.scores)
