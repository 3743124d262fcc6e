"""Two linkers that decide each mention alone. They show what collective inference adds."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dcabench.core.interfaces import Backend
from dcabench.core.settings import Count
from dcabench.linking.attention import local_flops
from dcabench.linking.documents import Corpus
from dcabench.linking.linker import Model, Weights
from dcabench.linking.method import Linker
from dcabench.linking.weights import PRIOR_SLOPE, attention_weights, scorer_flops, scorer_weights


class Prior(Linker):
    """The score is the log prior."""

    backends: ClassVar = {
        "reference": Backend("dcabench.anchors.reference:PriorReference", ("cpu", "cuda")),
        "tuned": Backend("dcabench.anchors.tuned:PriorTuned"),
    }

    def initial_weights(self, settings: Any, width: int, rng: np.random.Generator) -> Weights:
        return {}

    def flops(self, model: Model, data: Corpus) -> float:
        return sum(document.total_candidates for document in data.documents)


@dataclass(frozen=True, slots=True, kw_only=True)
class LocalSettings:
    context_top_k: Count = 50
    use_prior: bool = True  # false: the score is the attention's alone, with no scorer


class Local(Linker):
    """ETHZ-Attn: attention over the context words, combined with the prior by the scorer."""

    settings = LocalSettings
    conformance_model = "local_attention"
    conformance_settings: ClassVar = {"use_prior": False}
    backends: ClassVar = {
        "reference": Backend("dcabench.anchors.reference:LocalReference", ("cpu", "cuda")),
        "tuned": Backend("dcabench.anchors.tuned:LocalTuned"),
    }

    def initial_weights(
        self, settings: LocalSettings, width: int, rng: np.random.Generator
    ) -> Weights:
        weights = attention_weights(rng, "local", width)
        return weights | scorer_weights(rng, [5, PRIOR_SLOPE]) if settings.use_prior else weights

    def flops(self, model: Model, data: Corpus) -> float:
        slots = sum(document.total_candidates for document in data.documents)
        scorer = scorer_flops(model.weights, slots) if model.settings.use_prior else 0
        return local_flops(model.settings, data) + scorer
