"""DCA as a plug-in with a planted fault. `duel_trial.py` writes copies with other constants."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from dcabench import Document, Prediction
from dcabench.dca import Dca

SLOWDOWN, NEGATED = 1.0, False


class PlantedDca(Dca):
    def load(self, *given: Any) -> Any:
        answer = super().load(*given)

        def planted(documents: Sequence[Any]) -> object:
            start = time.thread_time()
            answers: Any = answer(documents)
            end = start + SLOWDOWN * (time.thread_time() - start)
            while time.thread_time() < end:
                pass
            return list(map(_negated, answers, documents)) if NEGATED else answers

        return planted


def _negated(answer: Prediction, document: Document) -> Prediction:
    rows = np.split(-answer.scores, document.candidates.offsets[1:-1])
    return Prediction(np.array([row.argmax() for row in rows], np.int32), -answer.scores)
