"""The base class of linkers that read id arrays, and how they run on text."""

import pkgutil
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np

from dcabench.core.errors import WrongAnswerError
from dcabench.core.interfaces import (
    IDS,
    REFERENCE,
    TEXT,
    Backend,
    Learner,
    Method,
    Model,
    Runtime,
    Tally,
    Weights,
)
from dcabench.core.stages import lap
from dcabench.linking import fingerprint
from dcabench.linking.agreement import check_agreement, probe_document
from dcabench.linking.answers import Answer, Links, as_links, tally
from dcabench.linking.backend import (
    MALFORMED,
    LinkerBackend,
    Prediction,
    check_prediction,
    realised,
)
from dcabench.linking.corpus import Corpus
from dcabench.linking.data.text import TextDocument
from dcabench.linking.features.documents import Document, no_vectors
from dcabench.linking.features.encoding import Vocabulary
from dcabench.linking.nn.convolution import descriptions
from dcabench.linking.settings import on_encoder

if TYPE_CHECKING:  # the encoder's modules are imported only for a model that has one
    from dcabench.linking.nn.encoder.reader import Reader


class FromText:
    """Runs a linker of id arrays on text, with tokenising and id look-ups in the timed call."""

    def __init__(
        self, backend: LinkerBackend, vocabulary: Vocabulary, reader: "Reader | None" = None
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


class Linker(Method[Corpus]):
    task = "linking"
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
        if self._loads_itself:
            return (IDS,)
        return (TEXT,) if on_encoder(settings) else (IDS, TEXT)

    @property
    def _loads_itself(self) -> bool:
        """Whether a subclass overrides `load`, which is then the only way to make its backend."""
        return type(self).load is not Linker.load

    def reads_words(self, settings: Any) -> bool:
        """Whether the linker reads context words. If not, text is not split into words for it."""
        return not on_encoder(settings) or settings.prune is not None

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

    def inputs(self, model: Model, data: Corpus, runtime: Runtime) -> Sequence[Any]:
        if (runtime.input == TEXT and not self._loads_itself) or on_encoder(model.settings):
            return [one.document for one in data.text.labelled]
        return [document.without_gold() for document in data.documents]

    def load(self, model: Model, data: Corpus, runtime: Runtime) -> LinkerBackend | FromText:
        backend, encoder = self._new_backend(model, data, runtime), on_encoder(model.settings)
        if self._loads_itself or not (encoder or runtime.input == TEXT):
            return backend
        text = data.text
        vocabulary = text.vocabulary if self.reads_words(model.settings) else text.entity_vocabulary
        return FromText(backend, vocabulary, _reader(model, data, runtime) if encoder else None)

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

    def review(self, model: Model, data: Corpus, runtime: Runtime, answers: Sequence[Any]) -> Tally:
        return tally(data, answers)

    def check_backend(self, model: Model, data: Corpus, runtime: Runtime) -> None:
        is_reference = (runtime.backend, runtime.device) == (REFERENCE, "cpu")
        if is_reference or REFERENCE not in self.backends:
            return
        if on_encoder(model.settings):
            from dcabench.linking.nn.encoder.reader import with_checked_encoder

            data = with_checked_encoder(model, data, runtime)
        document = probe_document(data.documents).without_gold()
        (prediction,) = map(realised, self.backend(model, data, runtime)([document]))
        judge = Runtime(backend=REFERENCE, threads=runtime.threads)
        check_agreement(prediction, document, model, lambda one: self.backend(one, data, judge))

    def flops(self, model: Model, data: Corpus) -> float | None:
        backend, total = self.backend(model, data, Runtime(backend=self.fastest_backend)), 0
        documents: Iterable[Document] = (one.without_gold() for one in data.documents)
        if on_encoder(model.settings):
            reader = _reader(model, data, Runtime(backend=self.fastest_backend))
            texts = [one.document for one in data.text.labelled]
            total = sum(map(reader.flops, texts))
            documents = map(reader.remembered, texts, documents)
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
        if on_encoder(model.settings):
            from dcabench.linking.nn.encoder.reader import EncoderLearner

            return EncoderLearner(learner, data, runtime, self.backend)
        return learner

    def fingerprint(self, data: Corpus) -> list[float]:
        return fingerprint.fingerprint(data.kb) if data.kb.width else []

    def fits(self, stored: list[float], data: Corpus) -> bool:
        return fingerprint.matches(stored, data.kb) if data.kb.width else not stored


def _reader(model: Model, data: Corpus, runtime: Runtime) -> "Reader":
    from dcabench.linking.nn.encoder.reader import Reader

    return Reader(model, data.text, runtime)


def _plain(answer: object) -> Answer:
    """An answer with its work done, and without the `terms` that only `verify` reads."""
    if isinstance(answer, Links):
        return answer
    if not isinstance(answer, Prediction):
        raise WrongAnswerError(f"expected a Prediction, not {type(answer).__name__}")
    return Prediction(np.asarray(answer.choices), np.asarray(answer.scores))
