"""Fine-tunes the cross-encoder's layers and output layer. Its embeddings stay as they are."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from dcabench.linking.api import Document, Model, Runtime, TextDocument
from dcabench.linking.corpus import Corpus
from dcabench.linking.features.ragged import Ids
from dcabench.linking.nn.encoder.pretrained import layer_parameters
from dcabench.linking.nn.encoder.torch_runtime import Outputs
from dcabench.linking.nn.encoder.transformer import Padded
from dcabench.linking.nn.learner import AdamLearner
from dcabench.linking.text_linker import Examples
from dcabench_baselines.encoders.pairs import (
    LAYERS,
    Pair,
    PairMaker,
    pair_scores,
    types_and_log_priors,
    variant_of,
)
from dcabench_baselines.encoders.settings import CrossEncoderTraining

_MENTIONS_AT_ONCE = 4  # of like length, so that little is padding
_WARM_UP = 0.05  # of the training


class CrossEncoderLearner(AdamLearner):
    def __init__(
        self, model: Model, data: Corpus, runtime: Runtime, training: CrossEncoderTraining
    ) -> None:
        torch.set_num_threads(runtime.threads)
        variant, self._device = variant_of(model), torch.device(runtime.device)
        self._training, self._texts = training, Examples(data)
        self._maker = PairMaker(model.settings, variant.pretrained, data.text.entities)
        self._outputs = Outputs(variant, trim=True).to(self._device)
        weights = {LAYERS + k: v for k, v in layer_parameters(self._outputs.model).items()}
        for name in sorted(model.weights.keys() - weights.keys()):
            weights[name] = torch.tensor(model.weights[name], device=self._device)
        boost = training.encoder_rate / training.rate
        boosts = {name: boost for name in weights if name.startswith(LAYERS)}
        super().__init__(model.settings, weights, boosts)

    def step(self, documents: Sequence[Document], seed: int, progress: float, best: float) -> float:
        rng, total = np.random.default_rng(seed), 0.0
        for document in documents:
            lists = self._lists(self._texts[document].document, document.gold, rng)
            ordered = sorted(lists, key=lambda one: max(len(pair.passage.ids) for pair in one))
            for at in range(0, len(ordered), _MENTIONS_AT_ONCE):
                loss = self._loss(ordered[at : at + _MENTIONS_AT_ONCE])
                loss.backward()  # type: ignore[no-untyped-call]
                total += loss.item()
        share = min((progress + _WARM_UP / 10) / _WARM_UP, 1 - progress)
        self.update(self._training.rate * share)
        return total

    def _lists(
        self, document: TextDocument, gold: Ids, rng: np.random.Generator
    ) -> Iterator[list[Pair]]:
        """Sample mentions, and yield each one's pairs: the gold candidate, then wrong ones."""
        contexts, rerank = self._maker.contexts(document), self.settings.rerank
        counts = np.array([min(len(one.candidates), rerank) for one in document.mentions])
        usable = np.flatnonzero((gold >= 0) & (gold < counts) & (counts > 1))
        for at in rng.permutation(usable)[: self._training.mentions_per_document]:
            wrong = rng.permutation(np.delete(np.arange(counts[at]), gold[at]))
            slots = [gold[at], *wrong[: self._training.negatives]]
            candidates = document.mentions[at].candidates
            yield [self._maker.pair(contexts[at], candidates[slot]) for slot in slots]

    def _loss(self, lists: Sequence[list[Pair]]) -> Tensor:
        pairs = [pair for one in lists for pair in one]
        outputs = self._outputs(*map(self._tensor, Padded.of([one.passage for one in pairs])))
        pooling = torch.block_diag(*(self._tensor(one.pooling) for one in pairs))  # type: ignore[no-untyped-call]
        pooled = (pooling @ outputs).view(len(pairs), 3, -1)
        scores = pair_scores(self.weights, pooled, *map(self._tensor, types_and_log_priors(pairs)))
        by_mention = scores.split([len(one) for one in lists])
        return -torch.stack([one.log_softmax(0)[0] for one in by_mention]).sum()

    def _tensor(self, array: object) -> Tensor:
        return torch.as_tensor(array, device=self._device)
