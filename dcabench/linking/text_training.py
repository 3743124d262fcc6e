"""Training a linker that reads text."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from dcabench.core.interfaces import Learner, Model, Runtime, Schedule, Weights
from dcabench.linking.corpus import Corpus
from dcabench.linking.data.annotations import Gold, Labelled
from dcabench.linking.data.text import TextDocument
from dcabench.linking.features.documents import Document
from dcabench.linking.text_linker import TextLinker


class Examples:
    """The text and labels of the documents that the training loop hands to a learner."""

    def __init__(self, data: Corpus) -> None:
        self._documents = data.documents  # keeps their identities; names need not be unique
        self._labelled = dict(zip(map(id, data.documents), data.text.labelled, strict=True))

    def __getitem__(self, document: Document) -> Labelled:
        return self._labelled[id(document)]


class TrainableTextLinker(TextLinker):
    """A TextLinker that trains. Implement `initial_weights`, `learn` and `link`.

    `link` reads the weights from `self.weights`.
    """

    training = Schedule

    @abstractmethod
    def initial_weights(self, settings: Any, rng: np.random.Generator) -> Weights:
        """Return named float32 arrays, whose shapes may depend only on the settings."""

    @abstractmethod
    def learn(
        self, document: TextDocument, gold: Sequence[Gold], training: Any, rng: np.random.Generator
    ) -> float:
        """Update `self.weights` from one document, and return its loss.

        `gold` has each mention's right entity ids, or None. `training` is an instance of the
        class's `training`. Resuming is exact if `self.weights` and `rng` are the only state.
        """

    def build(self, data: Corpus, settings: Any, seed: int) -> Model:
        return Model(settings, _copied(self.initial_weights(settings, np.random.default_rng(seed))))

    def learner(self, model: Model, data: Corpus, runtime: Runtime, training: Any) -> Learner:
        linker = self.load(Model(model.settings, _copied(model.weights)), data, runtime)
        return _TextLearner(linker, model.settings, Examples(data), training)


class _TextLearner:
    def __init__(
        self, linker: TrainableTextLinker, settings: Any, examples: Examples, training: Any
    ) -> None:
        self._linker, self._settings = linker, settings
        self._examples, self._training = examples, training

    def step(self, documents: Sequence[Document], seed: int, progress: float, best: float) -> float:
        rng, learn = np.random.default_rng(seed), self._linker.learn
        examples = (self._examples[document] for document in documents)
        return float(sum(learn(one.document, one.gold, self._training, rng) for one in examples))

    def model(self) -> Model:
        return Model(self._settings, _copied(self._linker.weights))

    def moments(self) -> Weights:
        return {}

    def restore(self, moments: Weights) -> None:
        """Do nothing: this learner has no optimiser state."""


def _copied(weights: Weights) -> Weights:
    return {name: np.array(value, np.float32) for name, value in weights.items()}
