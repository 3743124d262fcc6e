"""The base class of every linker."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from dcabench.core.interfaces import REFERENCE, Method, Runtime
from dcabench.linking.agreement import check_agreement, probe_document
from dcabench.linking.documents import Corpus, Document
from dcabench.linking.linker import LinkerBackend, Model, Weights


class Linker(Method[Corpus, Model]):
    task = "linking"
    conformance_model: ClassVar[str | None] = None  # the `model` of the cases that apply to it
    conformance_settings: ClassVar[dict[str, Any]] = {}  # what those cases assume and do not say

    @abstractmethod
    def initial_weights(self, settings: Any, width: int, rng: np.random.Generator) -> Weights: ...

    def build(self, data: Corpus, settings: Any, seed: int) -> Model:
        rng = np.random.default_rng(seed)
        return Model(settings, self.initial_weights(settings, data.kb.width, rng))

    def load(self, model: Model, data: Corpus, runtime: Runtime) -> LinkerBackend:
        backend: LinkerBackend = self.backends[runtime.backend].resolve()(model, data.kb, runtime)
        return backend

    def check(self, model: Model, data: Corpus, runtime: Runtime) -> None:
        if REFERENCE in self.backends:
            self.check_document(model, data, runtime, probe_document(data.documents))

    def check_document(
        self, model: Model, data: Corpus, runtime: Runtime, document: Document
    ) -> None:
        """Compare a backend with the reference on the CPU."""
        judge = Runtime(backend=REFERENCE, threads=runtime.threads)
        prediction = self.load(model, data, runtime).link(document)
        check_agreement(prediction, document, model, lambda model: self.load(model, data, judge))
