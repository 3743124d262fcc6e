"""Runs a linker of id arrays on text, with tokenising and id look-ups inside the timed call."""

from collections.abc import Sequence

from dcabench.core.stages import lap
from dcabench.linking.answers import Links, as_links
from dcabench.linking.backend import MALFORMED, LinkerBackend, check_prediction, realised
from dcabench.linking.data.text import TextDocument
from dcabench.linking.features.encoding import Vocabulary
from dcabench.linking.nn.encoder.reader import Reader


class FromText:
    def __init__(
        self, backend: LinkerBackend, vocabulary: Vocabulary, reader: Reader | None = None
    ) -> None:
        self._backend, self._vocabulary, self._reader = backend, vocabulary, reader
        self.implementation = getattr(backend, "implementation", "")
        if reader is not None:
            _ = reader.entities  # part of loading, not of the first call
            parts = [reader.transformer.implementation, self.implementation]
            self.implementation = "; ".join(filter(None, parts))

    def __call__(self, documents: Sequence[TextDocument]) -> list[Links]:
        encoded = [self._vocabulary.encode(document) for document in documents]
        lap("text to ids")
        if self._reader is not None:
            encoded = self._reader(documents, encoded)
        predictions = list(map(realised, self._backend(encoded)))
        try:
            return list(map(as_links, predictions, documents))
        except MALFORMED:
            for prediction, document in zip(predictions, encoded, strict=False):
                check_prediction(prediction, document)
            raise
