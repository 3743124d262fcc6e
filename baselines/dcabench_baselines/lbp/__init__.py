"""Collective linkers that run damped max-product loopy belief propagation over all mentions."""

from typing import Any, ClassVar

import numpy as np

from dcabench.core.interfaces import REFERENCE, Weights
from dcabench.linking.api import Backend, Document, Linker, LinkerBackend, Model, Runtime, Training
from dcabench.linking.corpus import Corpus
from dcabench.linking.features.ragged import Offsets
from dcabench.linking.nn.costs import WIDTH, local_floats, local_flops, scorer_flops
from dcabench.linking.nn.training import PAPER
from dcabench.linking.nn.weights import PRIOR_SLOPE, local_weights, near, scorer_weights
from dcabench_baselines.lbp.settings import (
    DeepEdSettings,
    MentNormSettings,
    PropagationSettings,
    RelNormSettings,
)

# The mean and standard deviation of untrained weights. Shortlists hold the candidates that trail
# the best by less than a pair score could make up, so time and memory depend on these. Training
# starts from plain cosines and even attention, whose shortlists are too short. It then scatters
# the local diagonals, strengthens the pair's, and has Ment-Norm attend to a few mentions.
_LIKE_TRAINED = {
    "w_local_select": (0.5, 2.5),
    "w_local_score": (0.5, 2.5),
    "w_pair": (1.35, 0.5),
    "w_relation_pair": (2, 1),
    "w_relation_select": (3, 1),
    "encoder_w": (0, 0.2),
    "pad_entity_vector": (0, 0.1),
}


def _shared_weights(settings: PropagationSettings, width: int, rng: np.random.Generator) -> Weights:
    slope = 4 if settings.beliefs == "log" else 30
    return local_weights(rng, settings, width) | scorer_weights(rng, [slope, PRIOR_SLOPE])


def _backends(name: str) -> dict[str, Backend]:
    return {
        "reference": Backend(f"{__name__}.reference:{name}Reference", ("cpu", "cuda")),
        "tuned": Backend(
            f"{__name__}.tuned:{name}Tuned",
            ("cpu", "cuda"),
            f"{__name__}.gpu.backend:{name}Batched",
        ),
    }


class _Propagating(Linker):
    training = Training

    def build(self, data: Corpus, settings: Any, seed: int) -> Model:
        weights, rng = self.starting_weights(data, settings, seed), np.random.default_rng([seed, 1])
        drawn = {
            name: rng.normal(mean, deviation, weights[name].shape).astype(np.float32)
            for name, (mean, deviation) in _LIKE_TRAINED.items()
            if name in weights
        }
        return Model(settings, {**weights, **drawn})

    def starting_weights(self, data: Corpus, settings: Any, seed: int) -> Weights:
        return super().build(data, settings, seed).weights

    def piece_flops(self, model: Model, piece: Document, backend: LinkerBackend) -> int:
        graph = self._graph_flops(model, piece.candidates.lengths, backend.kb.width)
        return local_flops(model, piece, backend.kb) + graph + scorer_flops(model, piece)

    def working_floats(self, settings: Any, n: int, c: int, runtime: Runtime) -> int:
        slots = n * c
        rest = slots * (n + WIDTH) + 2 * getattr(settings, "relations", 0) * n * n
        if runtime.backend == REFERENCE:  # the table, and its sum with the senders' beliefs
            return max(local_floats(n, c, runtime), 2 * slots * slots + 4 * slots * n + rest)
        table = slots * slots // 2
        if runtime.memory_budget_bytes is not None:
            table = min(table, max(0, runtime.memory_budget_bytes // 4 - rest))
        return max(local_floats(n, c, runtime), table + rest)

    def _graph_flops(self, model: Model, counts: Offsets, width: int) -> int:
        """Half the symmetric table's products, and an add and a max per entry and round."""
        entries = int(counts.sum() ** 2 - (counts**2).sum())
        iterations: int = model.settings.iterations
        return entries * (width + 2 * iterations) if iterations else 0


class DeepEd(_Propagating):
    """Ganea and Hofmann 2017: one diagonal between all pairs of entities."""

    role, title, colour = "propagation", "Deep-ED", "#E69F00"
    settings = DeepEdSettings
    presets: ClassVar = {"paper": PAPER}
    conformance_model = "deep_ed"
    backends: ClassVar = _backends("DeepEd")

    def initial_weights(
        self, settings: DeepEdSettings, width: int, rng: np.random.Generator
    ) -> Weights:
        return _shared_weights(settings, width, rng) | {"w_pair": near(rng, 1, width)}


class MentNorm(_Propagating):
    """Le and Titov 2018: latent relations, each spreading a mention's attention over the others."""

    role, title, colour = "propagation", "Ment-Norm", "#009E73"
    settings = MentNormSettings
    presets: ClassVar = {"paper": PAPER | {"dropout": 0.3, "beliefs": "probability"}}
    conformance_model = "ment_norm"
    conformance_settings: ClassVar = {"beliefs": "probability"}
    backends: ClassVar = _backends("MentNorm")

    def reads_words(self, settings: Any) -> bool:
        return True  # the mention encoder reads them, whatever the local model

    def initial_weights(
        self, settings: MentNormSettings, width: int, rng: np.random.Generator
    ) -> Weights:
        weights = {
            **_shared_weights(settings, width, rng),
            "encoder_w": near(rng, 0, width, 3 * width),
            "encoder_b": near(rng, 0, width),
            "w_relation_select": near(rng, 1, settings.relations, width),
            "w_relation_pair": near(rng, 1, settings.relations, width),
        }
        if settings.pad_entity:
            weights["pad_entity_vector"] = near(rng, 0, width)
            weights["pad_mention_vector"] = near(rng, 0, width)
        return weights

    def _graph_flops(self, model: Model, counts: Offsets, width: int) -> int:
        encoder = 2 * model.weights["encoder_w"].size * len(counts)
        if model.settings.pad_entity:
            counts = np.append(counts, 1)
        # Per relation and unordered pair: one product of mentions, and folding one diagonal.
        relations = 2 * len(model.weights["w_relation_pair"]) * len(counts) ** 2 * width
        return encoder + relations + super()._graph_flops(model, counts, width)


class RelNorm(MentNorm):
    """Le and Titov 2018: each pair of mentions spreads its weight over the relations."""

    role, title, colour = "propagation", "Rel-Norm", "#CC79A7"
    settings = RelNormSettings
    conformance_model = "rel_norm"
    backends: ClassVar = _backends("RelNorm")

    def build(self, data: Corpus, settings: Any, seed: int) -> Model:
        """It has no shortlists, so any weights cost the same."""
        return Model(settings, self.starting_weights(data, settings, seed))

    def initial_weights(
        self, settings: MentNormSettings, width: int, rng: np.random.Generator
    ) -> Weights:
        weights = super().initial_weights(settings, width, rng)
        weights["w_relation_pair"] *= 0.1  # Deep-ED's 2 / n at a usual length; nothing divides here
        return weights

    def _graph_flops(self, model: Model, counts: Offsets, width: int) -> int:
        iterations: int = model.settings.iterations
        own = int((counts**2).sum()) * (width + 2 * iterations) if iterations else 0
        return super()._graph_flops(model, counts, width) + own
