"""The base classes of linkers that read text: plain, trainable, or finding their mentions."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from dcabench.core.errors import WrongAnswerError
from dcabench.core.interfaces import (
    RAW,
    REFERENCE,
    TEXT,
    Backend,
    Learner,
    Model,
    Runtime,
    Schedule,
    Weights,
)
from dcabench.linking.answers import Links, check_links, checked_spans
from dcabench.linking.corpus import Corpus
from dcabench.linking.data.annotations import Gold, Labelled
from dcabench.linking.data.text import Link, TextDocument
from dcabench.linking.features.documents import Document
from dcabench.linking.features.entities import Entities
from dcabench.linking.pipeline.method import LinkingMethod, start_of
from dcabench.linking.pipeline.stages import Chooser, link_documents


class TextLinker(LinkingMethod):
    """A linker that reads text. Implement `link`, and `setup` if there is anything to load."""

    calibration_documents: ClassVar[int] = 0  # each may cost money
    devices: ClassVar[tuple[str, ...]] = ("cpu",)

    # These, and `settings` as an instance of the class's dataclass, are there from `setup` on.
    kb: Entities
    runtime: Runtime
    weights: Weights
    _corpus: Corpus  # for `load_linker`

    # `setup` may set these.
    implementation = ""  # kept in the record, such as a model's name and revision
    pids: Sequence[int] = ()  # processes that work for it, other than its own children
    unmetered = ""  # why its memory and processor time cannot be known, as for a remote service

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        names = getattr(cls, "backends", [REFERENCE])
        if "backends" not in vars(cls):
            own = Backend(f"{cls.__module__}:{cls.__name__}", cls.devices)
            cls.backends = dict.fromkeys(names, own)

    def setup(self) -> None:
        """Load whatever `link` needs. Not timed."""

    @abstractmethod
    def link(self, document: TextDocument) -> Sequence[str | None]:
        """Return an entity id for each mention, or None for one that has no entity. Timed."""

    def link_batch(self, documents: Sequence[TextDocument]) -> Sequence[Sequence[str | None]]:
        """Link the `--batch-size` documents of one call. By default, calls `link` on each."""
        return [self.link(document) for document in documents]

    def build(self, data: Corpus, settings: Any, seed: int) -> Model:
        return Model(settings, {})

    def load(self, model: Model, data: Corpus, runtime: Runtime) -> Callable[[Any], Any]:
        if start_of(self, model, runtime) == TEXT:
            return self.set_up_copy(model, data, runtime)
        return super().load(model, data, runtime)

    def set_up_copy(self, model: Model, data: Corpus, runtime: Runtime) -> Self:
        """Return a copy of the linker after its `setup`. The harness times calls to that copy."""
        linker = copy.copy(self)
        vars(linker).update(
            settings=model.settings,
            weights=model.weights,
            kb=data.text.entities,
            runtime=runtime,
            _corpus=data,
        )
        linker.setup()
        return linker

    def chooser(self, model: Model, data: Corpus, runtime: Runtime) -> Chooser:
        linker = self.set_up_copy(model, data, runtime)
        return Chooser(
            stages=[partial(link_documents, linker)],
            annotate=partial(_annotated, linker) if self.finds_mentions(model.settings) else None,
            implementation=str(linker.implementation),
            pids=linker.pids,
            unmetered=linker.unmetered,
        )

    def calibration_key(self, chooser: Callable[[], Chooser]) -> str:
        return chooser().implementation

    def __call__(self, documents: Sequence[TextDocument]) -> list[Links]:
        answers = list(self.link_batch(documents))
        if len(answers) != len(documents):
            raise WrongAnswerError(f"{len(answers)} answers for {len(documents)} documents")
        return [_checked(*pair) for pair in zip(answers, documents, strict=True)]


def _checked(answer: Any, document: TextDocument) -> Links:
    """Check a linker's answer, reading all of it so that a lazy one does its work while timed."""
    if isinstance(answer, str | bytes | Mapping | set) or not hasattr(answer, "__iter__"):
        raise WrongAnswerError(f"link must return a list, not {type(answer).__name__}")
    entities = list(answer)
    for at, entity in enumerate(entities):
        if entity is None or type(entity) is str:
            continue
        if not isinstance(entity, str):
            raise WrongAnswerError(
                f"the answer at mention {at + 1} of {document.id} must be an entity id or None, "
                f"not {type(entity).__name__}"
            )
        entities[at] = str.__str__(entity)  # NumPy's strings and other subclasses are no plain data
    links = Links(entities)
    check_links(links, document)
    return links


class Annotator(TextLinker):
    """A linker that finds its own mentions. Implement `annotate`, and `setup` as for TextLinker.

    One that implements `link` too can also be given mentions.
    """

    @abstractmethod
    def annotate(self, text: str) -> Sequence[Link]:
        """Return each mention's start and end, in characters, and its entity id or None. Timed."""

    def annotate_batch(self, documents: Sequence[TextDocument]) -> Sequence[Sequence[Link]]:
        """Annotate the documents of one call, which have an `id` and a `text`, but no mentions."""
        return [self.annotate(document.text) for document in documents]

    def link(self, document: TextDocument) -> Sequence[str | None]:
        raise NotImplementedError

    def finds_mentions(self, settings: Any) -> bool:
        return True

    def input_kinds(self, settings: Any) -> tuple[str, ...]:
        own = type(self).link, type(self).link_batch
        only_annotates = own == (Annotator.link, Annotator.link_batch)
        return (RAW,) if only_annotates else super().input_kinds(settings)


def _annotated(annotator: Any, documents: Sequence[TextDocument]) -> list[Links]:
    answers, checked = list(annotator.annotate_batch(documents)), []
    if len(answers) != len(documents):
        raise WrongAnswerError(f"{len(answers)} answers for {len(documents)} documents")
    for answer, document in zip(answers, documents, strict=True):
        try:
            found = checked_spans(answer, document.text, "annotate", ("start", "end", "entity"))
        except WrongAnswerError as error:
            raise WrongAnswerError(f"in document {document.id}, {error}") from None
        found.sort(key=lambda link: link[:2])
        spans = np.array([link[:2] for link in found], np.int64).reshape(-1, 2)
        checked.append(Links([link[2] for link in found], spans=spans, from_raw=True))
    return checked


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
        linker = self.set_up_copy(Model(model.settings, _copied(model.weights)), data, runtime)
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
