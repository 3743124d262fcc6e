"""A word-vector linker on text: tokenising, look-ups and naming the answers are in its call."""

from collections.abc import Sequence

from dcabench.core.stages import lap
from dcabench.linking.answers import Links, as_links
from dcabench.linking.backend import LinkerBackend
from dcabench.linking.data.text import TextDocument
from dcabench.linking.features.encoding import Vocabulary


class FromText:
    def __init__(self, backend: LinkerBackend, vocabulary: Vocabulary) -> None:
        self._backend, self._vocabulary = backend, vocabulary
        self.implementation = getattr(backend, "implementation", "")

    def __call__(self, documents: Sequence[TextDocument]) -> list[Links]:
        encoded = [self._vocabulary.encode(document) for document in documents]
        lap("text to ids")
        return list(map(as_links, self._backend(encoded), documents))
