"""The base class of linkers that read id arrays."""

import pkgutil
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np

from dcabench.core.errors import WrongAnswerError
from dcabench.core.interfaces import (
    IDS,
    REFERENCE,
    Backend,
    Learner,
    Model,
    Runtime,
    Weights,
)
from dcabench.linking import fingerprint
from dcabench.linking.agreement import check_agreement, probe_document
from dcabench.linking.answers import Answer, Links
from dcabench.linking.backend import (
    LinkerBackend,
    Prediction,
    realised,
)
from dcabench.linking.corpus import Corpus
from dcabench.linking.features.documents import Document, no_vectors
from dcabench.linking.nn.convolution import descriptions
from dcabench.linking.pipeline.features import features_of, make_ids, run_backend
from dcabench.linking.pipeline.gathering import backend_for_text
from dcabench.linking.pipeline.method import LinkingMethod, start_of
from dcabench.linking.pipeline.stages import Chooser


class Linker(LinkingMethod):
    learner_class: ClassVar[str] = "dcabench.linking.nn.learner:LinkerLearner"
    conformance_model: ClassVar[str | None] = None  # the `model` of its conformance cases
    conformance_settings: ClassVar[dict[str, Any]] = {}  # what those cases assume and do not say

    @abstractmethod
    def initial_weights(self, settings: Any, width: int, rng: np.random.Generator) -> Weights: ...

    def piece_flops(self, model: Model, piece: Document, backend: LinkerBackend) -> int | None:
        """Count the operations for one of a document's `LinkerBackend.pieces`, or None."""
        return None

    def memory_estimate(
        self, settings: Any, mentions: int, candidates: int, runtime: Runtime
    ) -> int | None:
        n = min(mentions, getattr(settings, "piece_length", None) or mentions)
        c = min(candidates, getattr(settings, "prune", None) or candidates)
        floats = self.working_floats(settings, n, c, runtime)
        return None if floats is None else 4 * floats

    def working_floats(self, settings: Any, n: int, c: int, runtime: Runtime) -> int | None:
        """Estimate the peak count of 4-byte numbers for n mentions of c candidates, or None."""
        return None

    def input_kinds(self, settings: Any) -> tuple[str, ...]:
        return (IDS,) if self._loads_itself else features_of(settings).input_kinds

    @property
    def _loads_itself(self) -> bool:
        """Whether a subclass overrides `load`, which is then the only way to make its backend."""
        return type(self).load is not Linker.load

    def reads_words(self, settings: Any) -> bool:
        """Whether the linker reads context words. If not, text is not split into words for it."""
        return features_of(settings).reads_words(settings)

    def reads_vectors(self, settings: Any) -> bool:
        """Whether the linker needs the workload's word and entity vectors."""
        return self.training is not None

    def build(self, data: Corpus, settings: Any, seed: int) -> Model:
        if self.reads_vectors(settings) and not data.kb.width:
            raise no_vectors()
        weights = self.initial_weights(settings, data.kb.width, np.random.default_rng(seed))
        if "conv_w" in weights:
            descriptions(data.kb)  # refuses a workload that has none
        return Model(settings, weights)

    def load(self, model: Model, data: Corpus, runtime: Runtime) -> Callable[[Any], Any]:
        if start_of(self, model, runtime) == IDS:
            return self._new_backend(model, data, runtime)
        return super().load(model, data, runtime)

    def chooser(self, model: Model, data: Corpus, runtime: Runtime) -> Chooser:
        backend_class = self.backends[runtime.backend].resolve(runtime.device)
        backend, text = backend_for_text(backend_class, model, data, runtime), data.text
        vocabulary = text.vocabulary if self.reads_words(model.settings) else text.entity_vocabulary
        later = features_of(model.settings).later_stages(model, data, runtime)
        names = later.implementation, getattr(backend, "implementation", "")
        return Chooser(
            stages=[partial(make_ids, vocabulary), *later.stages, partial(run_backend, backend)],
            prepare=later.prepare,
            implementation="; ".join(filter(None, names)),
        )

    def backend(self, model: Model, data: Corpus, runtime: Runtime) -> LinkerBackend:
        """Return the backend that links id arrays, even when the timed input is text."""
        if self._loads_itself:
            return cast(LinkerBackend, self.load(model, data, runtime))
        return self._new_backend(model, data, runtime)

    def _new_backend(self, model: Model, data: Corpus, runtime: Runtime) -> LinkerBackend:
        target: Backend = self.backends[runtime.backend]
        backend: LinkerBackend = target.resolve(runtime.device)(model, data.kb, runtime)
        return backend

    def realise(self, answers: Any) -> object:
        return list(map(_plain, answers))

    def check_backend(self, model: Model, data: Corpus, runtime: Runtime) -> None:
        is_reference = (runtime.backend, runtime.device) == (REFERENCE, "cpu")
        if is_reference or REFERENCE not in self.backends:
            return
        data = features_of(model.settings).checked(model, data, runtime)
        document = probe_document(data.documents).without_gold()
        (prediction,) = map(realised, self.backend(model, data, runtime)([document]))
        judge = Runtime(backend=REFERENCE, threads=runtime.threads)
        check_agreement(prediction, document, model, lambda one: self.backend(one, data, judge))

    def flops(self, model: Model, data: Corpus) -> float | None:
        runtime = Runtime(backend=self.fastest_backend)
        backend = self.backend(model, data, runtime)
        total, documents = features_of(model.settings).counted(model, data, runtime)
        for document in documents:
            for piece in backend.pieces(document):
                if (flops := self.piece_flops(model, piece.document, backend)) is None:
                    return None
                total += flops
                if len(piece.slots) < (read := document.candidates.lengths[piece.mentions].sum()):
                    total += 2 * data.kb.width * int(read)  # pruning
        return total

    def learner(self, model: Model, data: Corpus, runtime: Runtime, training: Any) -> Learner:
        backend = self.backend(model, data, runtime)
        learner: Learner = pkgutil.resolve_name(self.learner_class)(backend, training)
        return features_of(model.settings).learner(learner, data, runtime, self.backend)

    def fingerprint(self, data: Corpus) -> list[float]:
        return fingerprint.of_corpus(data)

    def fits(self, stored: list[float], data: Corpus) -> bool:
        return fingerprint.fits(stored, data)


def _plain(answer: object) -> Answer:
    """An answer with its work done, and without the `terms` that only `verify` reads."""
    if isinstance(answer, Links):
        return answer
    if not isinstance(answer, Prediction):
        raise WrongAnswerError(f"expected a Prediction, not {type(answer).__name__}")
    return Prediction(np.asarray(answer.choices), np.asarray(answer.scores))
