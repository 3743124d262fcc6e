"""The cross-encoder: a transformer pass for each pair of mention and candidate."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from dcabench.core.errors import UsageError
from dcabench.core.interfaces import REFERENCE, TUNED, Learner
from dcabench.linking.api import Backend, Model, Runtime
from dcabench.linking.corpus import Corpus
from dcabench.linking.nn.encoder.pretrained import Pretrained
from dcabench.linking.nn.encoder.transformer import Passage, check_transformer, transformer_flops
from dcabench.linking.pipeline.method import LinkingMethod
from dcabench.linking.pipeline.stages import Chooser, link_documents
from dcabench_baselines.encoders.pairs import LAYERS, PairMaker, output_weights, variant_of
from dcabench_baselines.encoders.reranker import Reranker, all_pairs
from dcabench_baselines.encoders.settings import CrossEncoderSettings, CrossEncoderTraining

_CHECKED_PAIRS = 64


class CrossEncoder(LinkingMethod):
    role, title, colour = "not collective", "Cross-encoder", "#882255"
    settings, training = CrossEncoderSettings, CrossEncoderTraining
    calibration_documents = 60  # each takes seconds
    backends: ClassVar = dict.fromkeys(
        (REFERENCE, TUNED), Backend(f"{Reranker.__module__}:Reranker", ("cpu", "cuda"))
    )

    def build(self, data: Corpus, settings: CrossEncoderSettings, seed: int) -> Model:
        pretrained = Pretrained.find(settings)
        PairMaker(settings, pretrained, {})  # refuses a context that is too long
        layers = pretrained.layer_weights(min(settings.layers, pretrained.shape.layers))
        weights = output_weights(np.random.default_rng(seed), pretrained.shape.width)
        weights |= {LAYERS + name: value for name, value in layers.items()}
        return Model(settings, weights | pretrained.stamp())

    def chooser(self, model: Model, data: Corpus, runtime: Runtime) -> Chooser:
        reranker = Reranker(model, data.text.entities, runtime)
        stages = [partial(link_documents, reranker)]
        return Chooser(stages=stages, implementation=reranker.implementation)

    def check_backend(self, model: Model, data: Corpus, runtime: Runtime) -> None:
        passages = list(islice(self._passages(model, data), _CHECKED_PAIRS))
        check_transformer(variant_of(model), runtime, passages)

    def flops(self, model: Model, data: Corpus) -> float:
        return transformer_flops(variant_of(model), self._passages(model, data))

    def learner(self, model: Model, data: Corpus, runtime: Runtime, training: Any) -> Learner:
        from dcabench_baselines.encoders.learner import CrossEncoderLearner

        if model.settings.precision != "float32":
            raise UsageError("cross-encoder trains in float32; valid: set precision afterwards")
        return CrossEncoderLearner(model, data, runtime, training)

    def _passages(self, model: Model, data: Corpus) -> Iterator[Passage]:
        maker = PairMaker(model.settings, Pretrained.of(model), data.text.entities)
        documents = [one.document for one in data.text.labelled]
        return (one.passage for one in all_pairs(maker, documents, model.settings.rerank))
