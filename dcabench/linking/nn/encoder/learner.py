"""Training a linker on the frozen encoder."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from dcabench.core.interfaces import TUNED, Learner, Model, Runtime, Tally, Weights
from dcabench.linking.backend import LinkerBackend
from dcabench.linking.corpus import Corpus
from dcabench.linking.features.documents import Document
from dcabench.linking.nn.encoder.reader import Reader
from dcabench.linking.scoring import tally
from dcabench.linking.text_training import Examples


class EncoderLearner:
    """Wraps a learner, and adds the encoder's vectors to the documents that it trains on."""

    def __init__(
        self,
        learner: Learner,
        data: Corpus,
        runtime: Runtime,
        backend: Callable[[Model, Corpus, Runtime], LinkerBackend],
    ) -> None:
        self._learner, self._backend = learner, backend
        self._reader = Reader(learner.model(), data.text, replace(runtime, backend=TUNED))
        self._examples = Examples(data)

    def step(self, documents: Sequence[Document], seed: int, progress: float, best: float) -> float:
        read = [self._reader.remembered(self._examples[one].document, one) for one in documents]
        return self._learner.step(read, seed, progress, best)

    def score(self, data: Corpus, runtime: Runtime) -> Tally:
        """As `Method.score`, on data with the same entities, without encoding it again."""
        backend = self._backend(self.model(), data, runtime)
        answers = [
            backend([self._reader.remembered(one.document, ids.without_gold())])[0]
            for one, ids in zip(data.text.labelled, data.documents, strict=True)
        ]
        return tally(data.text.labelled, answers)

    def model(self) -> Model:
        return self._learner.model()

    def moments(self) -> Weights:
        return self._learner.moments()

    def restore(self, moments: Weights) -> None:
        self._learner.restore(moments)
