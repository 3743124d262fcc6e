"""Two linkers that decide each mention alone. They show what collective inference adds."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dcabench.core.interfaces import Weights
from dcabench.linking.api import Backend, Document, Linker, LinkerBackend, Model, Runtime, Training
from dcabench.linking.nn.costs import local_floats, local_flops, scorer_flops
from dcabench.linking.nn.training import PAPER
from dcabench.linking.nn.weights import PRIOR_SLOPE, local_weights, scorer_weights
from dcabench.linking.settings import LocalModelSettings


class Prior(Linker):
    """Chooses the candidate with the highest prior. The score is the log prior."""

    role, title, colour = "not collective", "Prior", "#000000"
    backends: ClassVar = {
        "reference": Backend(
            "dcabench_baselines.independent.reference:PriorReference", ("cpu", "cuda")
        ),
        "tuned": Backend(
            "dcabench_baselines.independent.tuned:PriorTuned",
            ("cpu", "cuda"),
            "dcabench_baselines.independent.gpu:PriorBatched",
        ),
    }

    def reads_words(self, settings: Any) -> bool:
        return False

    def initial_weights(self, settings: Any, width: int, rng: np.random.Generator) -> Weights:
        return {}

    def piece_flops(self, model: Model, piece: Document, backend: LinkerBackend) -> int:
        return piece.total_candidates

    def working_floats(self, settings: Any, n: int, c: int, runtime: Runtime) -> int:
        return 3 * n * c


@dataclass(frozen=True, slots=True, kw_only=True)
class LocalSettings(LocalModelSettings):
    use_prior: bool = True  # false: the score is the local model's alone, with no scorer


class Local(Linker):
    """ETHZ-Attn or Berkeley-CNN, combined with the prior by the scorer."""

    role, title, colour = "not collective", "Local", "#56B4E9"
    settings = LocalSettings
    training = Training
    presets: ClassVar = {"paper": PAPER}
    conformance_model = "local_attention"
    conformance_settings: ClassVar = {"use_prior": False}
    backends: ClassVar = {
        "reference": Backend(
            "dcabench_baselines.independent.reference:LocalReference", ("cpu", "cuda")
        ),
        "tuned": Backend(
            "dcabench_baselines.independent.tuned:LocalTuned",
            ("cpu", "cuda"),
            "dcabench_baselines.independent.gpu:LocalBatched",
        ),
    }

    def reads_vectors(self, settings: LocalSettings) -> bool:
        return settings.local_model != "encoder"

    def initial_weights(
        self, settings: LocalSettings, width: int, rng: np.random.Generator
    ) -> Weights:
        weights = local_weights(rng, settings, width)
        return weights | scorer_weights(rng, [5, PRIOR_SLOPE]) if settings.use_prior else weights

    def piece_flops(self, model: Model, piece: Document, backend: LinkerBackend) -> int:
        scorer = scorer_flops(model, piece) if model.settings.use_prior else 0
        return local_flops(model, piece, backend.kb) + scorer

    def working_floats(self, settings: Any, n: int, c: int, runtime: Runtime) -> int:
        return local_floats(n, c, runtime)
