"""Dynamic Context Augmentation (Yang et al. 2019): one pass, each decision informing the next."""

from typing import ClassVar

import numpy as np

from dcabench.core.interfaces import Backend, Model, Runtime, Weights
from dcabench.dca.history import History
from dcabench.dca.settings import DcaSettings, DcaTraining
from dcabench.linking.backend import LinkerBackend
from dcabench.linking.data.text import TYPES
from dcabench.linking.features.documents import Document
from dcabench.linking.linker import Linker
from dcabench.linking.nn.costs import (
    VOCABULARY,
    WIDTH,
    attention_flops,
    is_compact,
    local_floats,
    local_flops,
    scorer_flops,
)
from dcabench.linking.nn.training import PAPER
from dcabench.linking.nn.weights import (
    PRIOR_SLOPE,
    attention_weights,
    local_weights,
    near,
    scorer_weights,
)

_PAPER = PAPER | {
    "rate": 2e-4,
    "schedule": "threshold",
    "dropout": 0.2,
    "norm_limit": 4,
    "baseline": False,
}


class Dca(Linker):
    role, title, colour = "one pass", "DCA", "#0072B2"
    settings = DcaSettings
    training = DcaTraining
    presets: ClassVar = {"paper": _PAPER}
    learner_class = "dcabench.dca.learner:DcaLearner"
    conformance_model = "dca"
    backends: ClassVar = {
        "reference": Backend("dcabench.dca.reference:DcaReference", ("cpu", "cuda")),
        "tuned": Backend(
            "dcabench.dca.tuned:DcaTuned",
            ("cpu", "cuda"),
            "dcabench.dca.gpu.backend:DcaBatched",
        ),
    }

    def initial_weights(
        self, settings: DcaSettings, width: int, rng: np.random.Generator
    ) -> Weights:
        return {
            **local_weights(rng, settings, width),
            **attention_weights(rng, "history", width),
            **attention_weights(rng, "neighbour", width),
            **scorer_weights(rng, [5, PRIOR_SLOPE, 5, 1, 2]),
            "w_type": near(rng, 0.3 * np.eye(len(TYPES), 5), len(TYPES), 5),
        }

    def piece_flops(self, model: Model, piece: Document, backend: LinkerBackend) -> int:
        """The sets' sizes depend on the decisions, so this links the piece."""
        settings: DcaSettings = model.settings
        history = History(settings, backend.kb)
        total = local_flops(model, piece, backend.kb) + scorer_flops(model, piece)
        for t, choice in enumerate(backend.infer(piece).choices):
            candidates = piece.candidates.row(t)
            sets = (history.entities, history.words)[: settings.hops]
            for items, kept in zip(sets, settings.top_ks, strict=False):
                total += attention_flops(len(candidates), len(items), kept, backend.kb.width)
            history.commit(int(candidates[choice]))
        return total

    def working_floats(self, settings: DcaSettings, n: int, c: int, runtime: Runtime) -> int:
        held = n if settings.history_limit is None else min(n, settings.history_limit)
        words = min(held * settings.neighbours_per_entity, VOCABULARY) * (settings.hops == 2)
        if is_compact(runtime):  # for each item, a byte a dimension and a few numbers
            each = WIDTH // 4 + 16 + 48 * (runtime.threads > 1)
            return local_floats(n, c, runtime) + each * (held + words) + 2 * c * WIDTH
        return max(local_floats(n, c, runtime), (n * c + held + words) * WIDTH + words * c)
