"""Collective linkers that run damped max-product loopy belief propagation over all mentions."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import msgspec
import numpy as np

from dcabench.core.interfaces import Backend
from dcabench.core.settings import Count, CountFromZero
from dcabench.linking.attention import local_flops
from dcabench.linking.documents import Corpus
from dcabench.linking.linker import Model, Weights
from dcabench.linking.method import Linker
from dcabench.linking.ragged import Offsets
from dcabench.linking.weights import (
    PRIOR_SLOPE,
    attention_weights,
    near,
    scorer_flops,
    scorer_weights,
)

Damping = Annotated[float, msgspec.Meta(gt=0, le=1)]  # the weight of the new message


@dataclass(frozen=True, slots=True, kw_only=True)
class DeepEdSettings:
    context_top_k: Count = 25
    iterations: CountFromZero = 10
    damping: Damping = 0.5


@dataclass(frozen=True, slots=True, kw_only=True)
class MentNormSettings:
    context_top_k: Count = 25
    iterations: CountFromZero = 10
    damping: Damping = 0.3
    relations: Annotated[int, msgspec.Meta(ge=1, le=100)] = 3
    pad_entity: bool = True


def _backends(name: str) -> dict[str, Backend]:
    return {
        "reference": Backend(f"{__name__}.reference:{name}Reference", ("cpu", "cuda")),
        "tuned": Backend(f"{__name__}.tuned:{name}Tuned"),
    }


class _Propagating(Linker):
    def flops(self, model: Model, data: Corpus) -> float:
        total = local_flops(model.settings, data)
        for document in data.documents:
            counts = document.candidates.lengths
            if document.total_candidates:
                total += scorer_flops(model.weights, document.total_candidates)
                total += self._graph_flops(model, counts[counts > 0], data.kb.width)
        return total

    def _graph_flops(self, model: Model, counts: Offsets, width: int) -> int:
        """Half the symmetric table's products, and an add and a max per entry and round."""
        entries = int(counts.sum() ** 2 - (counts**2).sum())
        iterations: int = model.settings.iterations
        return entries * (width + 2 * iterations) if iterations else 0


class DeepEd(_Propagating):
    """Ganea and Hofmann 2017: one diagonal between all pairs of entities."""

    settings = DeepEdSettings
    conformance_model = "deep_ed"
    backends: ClassVar = _backends("DeepEd")

    def initial_weights(
        self, settings: DeepEdSettings, width: int, rng: np.random.Generator
    ) -> Weights:
        return {
            **attention_weights(rng, "local", width),
            **scorer_weights(rng, [4, PRIOR_SLOPE]),
            "w_pair": near(rng, 1, width),
        }


class MentNorm(_Propagating):
    """Le and Titov 2018: latent relations, each spreading a mention's attention over the others."""

    settings = MentNormSettings
    conformance_model = "ment_norm"
    backends: ClassVar = _backends("MentNorm")

    def initial_weights(
        self, settings: MentNormSettings, width: int, rng: np.random.Generator
    ) -> Weights:
        weights = {
            **attention_weights(rng, "local", width),
            **scorer_weights(rng, [30, PRIOR_SLOPE]),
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
