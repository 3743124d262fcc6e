"""Adds a frozen transformer's vectors to documents, for linking and for training."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from dcabench.core.interfaces import TUNED, Learner, Model, Runtime, Tally, Weights
from dcabench.core.stages import lap
from dcabench.linking.answers import tally
from dcabench.linking.backend import LinkerBackend
from dcabench.linking.corpus import Corpus, Text
from dcabench.linking.data.text import TextDocument
from dcabench.linking.features.documents import Document, EncodedDocument
from dcabench.linking.features.ragged import Floats
from dcabench.linking.nn.encoder.entities import EntityEncoder
from dcabench.linking.nn.encoder.head import mention_views
from dcabench.linking.nn.encoder.pretrained import Pretrained
from dcabench.linking.nn.encoder.tokenizer import Tokenizer, Windows
from dcabench.linking.nn.encoder.transformer import (
    Transformer,
    Variant,
    check_transformer,
    open_transformer,
    transformer_flops,
)
from dcabench.linking.nn.encoder.vector_cache import cached_vectors
from dcabench.linking.text_linker import Examples

_CHECKED_WINDOWS = 4


class Reader:
    """Adds a transformer's vectors to documents. Each part is loaded when first used."""

    def __init__(self, model: Model, text: Text, runtime: Runtime) -> None:
        pretrained = Pretrained.of(model)
        self.variant = Variant(pretrained, model.settings.precision)
        self._text, self._runtime, self._tokenizer = text, runtime, Tokenizer(pretrained)
        self._settings = model.settings
        self._window = min(model.settings.window, pretrained.shape.longest)

    @cached_property
    def transformer(self) -> Transformer:
        return open_transformer(self.variant, self._runtime)

    @cached_property
    def entities(self) -> EntityEncoder:
        pretrained, entities = self.variant.pretrained, self._text.entities
        return EntityEncoder(pretrained, self._tokenizer, self._settings, entities, self._runtime)

    def prepare(self, documents: Iterable[TextDocument]) -> None:
        """Make the vectors of these documents' candidates, as a deployed system does in advance."""
        self.entities.prepare(id_ for document in documents for id_ in _candidates(document))

    def windows(self, document: TextDocument) -> Windows:
        return Windows(document, self._tokenizer, self._window)

    def flops(self, document: TextDocument) -> int:
        return transformer_flops(self.variant, self.windows(document).passages)

    def __call__(self, documents: Sequence[TextDocument], ids: list[Document]) -> list[Document]:
        """Encode the documents, and add the vectors to `ids`, their id arrays."""
        return list(map(self._joined, documents, ids, self._pooled(documents)))

    def remembered(self, document: TextDocument, ids: Document) -> Document:
        """Encode one document, with the outputs cached on disk. Never for timed inference."""
        spans = [(one.start, one.end) for one in document.mentions]
        key = repr((document.text, spans, self._window, self.variant.precision))
        pretrained = self.variant.pretrained
        file = pretrained.cache / "documents.sqlite"
        (pooled,) = cached_vectors(file, [key], lambda _: self._pooled([document]))
        return self._joined(document, ids, pooled.reshape(-1, 2, pretrained.shape.width))

    def _pooled(self, documents: Sequence[TextDocument]) -> list[Floats]:
        cut = [self.windows(document) for document in documents]
        lap("tokenising")
        outputs = iter(self.transformer([passage for one in cut for passage in one.passages]))
        nothing = np.zeros((0, 2, self.variant.pretrained.shape.width), np.float32)
        pooled = [
            one.pool(list(islice(outputs, len(one.passages)))) if one.passages else nothing
            for one in cut
        ]
        lap("encoder")
        return pooled

    def _joined(self, document: TextDocument, ids: Document, pooled: Floats) -> Document:
        if not document.mentions:
            return ids
        places: dict[str, int] = {}
        rows = [places.setdefault(id_, len(places)) for id_ in _candidates(document)]
        # Padding reads row 0, so there is one even if no mention has a candidate.
        table = self.entities.gather(list(places) or [""])
        encoded = EncodedDocument.of(ids, mention_views(pooled), np.array(rows, np.int32), table)
        lap("gathering vectors")
        return encoded


def _candidates(document: TextDocument) -> Iterator[str]:
    return (one.id for mention in document.mentions for one in mention.candidates)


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
        self._reader.prepare(one.document for one in data.text.labelled)
        self._examples = Examples(data)

    def step(self, documents: Sequence[Document], seed: int, progress: float, best: float) -> float:
        read = [self._reader.remembered(self._examples[one].document, one) for one in documents]
        return self._learner.step(read, seed, progress, best)

    def score(self, data: Corpus, runtime: Runtime) -> Tally:
        """Score the present weights on data with the same entities, without encoding it again."""
        backend = self._backend(self.model(), data, runtime)
        self._reader.prepare(one.document for one in data.text.labelled)
        answers = [
            backend([self._reader.remembered(one.document, ids.without_gold())])[0]
            for one, ids in zip(data.text.labelled, data.documents, strict=True)
        ]
        return tally(data, answers)

    def model(self) -> Model:
        return self._learner.model()

    def moments(self) -> Weights:
        return self._learner.moments()

    def restore(self, moments: Weights) -> None:
        self._learner.restore(moments)


def with_checked_encoder(model: Model, data: Corpus, runtime: Runtime) -> Corpus:
    """Check the transformer, and return a corpus of only the largest document, encoded.

    The later stages of two backends can then be compared on equal input.
    """
    reader = Reader(model, data.text, runtime)
    pairs = zip(data.text.labelled, data.documents, strict=True)
    text, ids = max(pairs, key=lambda pair: pair[1].total_candidates)
    passages = reader.windows(text.document).passages[:_CHECKED_WINDOWS]
    check_transformer(reader.variant, runtime, passages)
    return Corpus(data.kb, reader([text.document], [ids]))
