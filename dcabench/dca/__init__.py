"""Dynamic Context Augmentation (Yang et al. 2019): one pass, each decision informing the next."""

from typing import ClassVar

import numpy as np

from dcabench.core.interfaces import Backend, Runtime
from dcabench.dca.history import History
from dcabench.dca.settings import DcaSettings
from dcabench.linking.attention import attention_flops, local_flops
from dcabench.linking.documents import NO_CHOICE, TYPES, Corpus
from dcabench.linking.linker import Model, Weights
from dcabench.linking.method import Linker
from dcabench.linking.weights import (
    PRIOR_SLOPE,
    attention_weights,
    near,
    scorer_flops,
    scorer_weights,
)


class Dca(Linker):
    settings = DcaSettings
    conformance_model = "dca"
    backends: ClassVar = {
        "reference": Backend("dcabench.dca.reference:DcaReference", ("cpu", "cuda")),
        "tuned": Backend("dcabench.dca.tuned:DcaTuned"),
    }

    def initial_weights(
        self, settings: DcaSettings, width: int, rng: np.random.Generator
    ) -> Weights:
        return {
            **attention_weights(rng, "local", width),
            **attention_weights(rng, "history", width),
            **attention_weights(rng, "neighbour", width),
            **scorer_weights(rng, [5, PRIOR_SLOPE, 5, 1, 2]),
            "w_type": near(rng, 0.3 * np.eye(len(TYPES), 5), len(TYPES), 5),
        }

    def flops(self, model: Model, data: Corpus) -> float:
        """The sets' sizes depend on the decisions, so this links the documents."""
        settings: DcaSettings = model.settings
        width, total = data.kb.width, local_flops(settings, data)
        predictions = self.load(model, data, Runtime(backend="tuned"))(data.documents)
        for document, prediction in zip(data.documents, predictions, strict=True):
            history = History(settings, data.kb)
            total += scorer_flops(model.weights, document.total_candidates)
            for t in np.flatnonzero(prediction.choices != NO_CHOICE).tolist():
                candidates = document.candidates.row(t)
                sets = (history.entities, history.words)[: settings.hops]
                for items, kept in zip(sets, settings.top_ks, strict=False):
                    total += attention_flops(len(candidates), len(items), kept, width)
                history.commit(int(candidates[prediction.choices[t]]))
        return total
