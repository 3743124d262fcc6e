"""Runs a backend on documents whose candidates are rows of the whole knowledge base."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dcabench.core.interfaces import Model, Runtime
from dcabench.core.stages import lap
from dcabench.linking.backend import LinkerBackend, Prediction, realised
from dcabench.linking.corpus import Corpus
from dcabench.linking.features.documents import Document, renumbered

Choose = Callable[[Sequence[Document]], list[Prediction]]


def backend_for_text(
    backend_class: type[LinkerBackend], model: Model, data: Corpus, runtime: Runtime
) -> Choose:
    """Load a backend for the documents that `data.text.vocabulary` encodes."""
    if (vectors := data.text.vectors) is None:
        return backend_class(model, data.kb, runtime)
    from dcabench.linking.features.entity_vectors import Gathered, too_large

    if runtime.device == "cpu" and getattr(backend_class, "gathers", False):
        kb = Gathered.of(vectors, np.zeros(1, np.int32))
        return _Gathering(backend_class(model, kb, runtime), kb)
    if runtime.device != "cpu" and not vectors.fits_whole:
        raise too_large()
    return backend_class(model, Gathered.of(vectors, None), runtime)


class _Gathering:
    def __init__(self, backend: LinkerBackend, kb: Any) -> None:
        self._backend, self._kb = backend, kb
        self._lock = threading.Lock()  # the backend holds one call's entities at a time
        self.implementation = getattr(backend, "implementation", "")

    def __call__(self, documents: Sequence[Document]) -> list[Prediction]:
        rows, documents = renumbered(documents)
        with self._lock:
            self._kb.hold(rows)
            _ = self._kb.entity_vectors
            lap("gathering vectors")
            return list(map(realised, self._backend(documents)))
