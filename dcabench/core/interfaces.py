"""The interfaces between the harness and its tasks, workloads and methods."""

import copy
import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import GeneratorType
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from dcabench.core.declarations import Claims, Experiment, Stage, Term
from dcabench.core.errors import WrongAnswerError
from dcabench.core.records import Audit, DocumentScores, Labels
from dcabench.core.settings import Count

REFERENCE, TUNED = "reference", "tuned"
IDS, TEXT, SPANS, RAW = INPUTS = "ids", "text", "spans", "raw"  # where a timed call starts
DICTIONARY = "dictionary"  # the default detector of mentions
Weights = dict[str, NDArray[np.float32]]


class Sized(Protocol):
    """A document's size, which is all that the harness needs to know of it."""

    @property
    def mentions(self) -> int: ...

    @property
    def total_candidates(self) -> int: ...


class Dataset(Protocol):
    """The loaded documents of one point, with whatever else a method needs to read them."""

    @property
    def documents(self) -> Sequence[Sized]: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """Which documents to take from a workload. None leaves the matter to the workload."""

    candidates: int
    mentions: int | None = None
    documents: int | None = None
    split: str = "test"
    seed: int = 0


class Workload(Protocol):
    """A source of documents. It is pickled for every worker, so it holds no bulk data."""

    @property
    def name(self) -> str: ...

    @property
    def content_hash(self) -> str: ...

    def validate(self, selection: Selection) -> None:
        """Raise UsageError, quickly, if `load` could not serve this selection."""

    def load(self, selection: Selection) -> Dataset: ...

    def audit(self, selection: Selection) -> Audit:
        """Audit the gold labels of the selection's whole split, at its candidate count."""


@dataclass(frozen=True, slots=True)
class Backend:
    """One implementation of a method, given by name so that only a worker imports it."""

    target: str  # "package.module:Class"
    devices: tuple[str, ...] = ("cpu",)
    cuda_target: str | None = None  # a different class for GPUs

    def module(self, device: str = "cpu") -> str:
        return self._target(device).partition(":")[0]

    def resolve(self, device: str = "cpu") -> Any:
        return pkgutil.resolve_name(self._target(device))

    def _target(self, device: str) -> str:
        return self.target if device == "cpu" else self.cuda_target or self.target


@dataclass(frozen=True, slots=True, kw_only=True)
class Runtime:
    backend: str
    device: str = "cpu"
    threads: int = 1
    memory_budget_bytes: int | None = None  # for a backend that can trade time for memory
    input: str = IDS  # one of INPUTS; a method that has only one of them ignores this
    detector: str = DICTIONARY  # finds the mentions in RAW input
    worker: int = 0  # its number among the workers that share a load; 0 has loaded before the rest


@dataclass(frozen=True, slots=True)
class NoSettings:
    pass


@dataclass(frozen=True, slots=True)
class Model:
    """A method's settings and weights, which its backends share and a checkpoint stores."""

    settings: Any
    weights: Weights


@dataclass(frozen=True, slots=True)
class Tally:
    """Scoring counts for each document, and a function from their sums [..., k] to metrics.

    The first metric is the headline one.
    """

    counts: NDArray[np.float64]  # [documents, k]
    metrics: Callable[[NDArray[np.float64]], dict[str, NDArray[np.float64]]]
    unknown: str = ""  # a sentence on answers that name nothing known, to show beside the metrics
    incomplete: str = ""  # why the documents give no accuracy, if they leave out what was asked for
    totals: tuple[str, ...] = ()  # names for the first columns, whose sums are reported as they are
    slices: Callable[[], dict[str, DocumentScores]] | None = None  # from ALL on, if there are any


@dataclass(frozen=True, slots=True, kw_only=True)
class Schedule:
    """The settings of the training loop. A method's training settings derive from this class."""

    epochs: Count = 3
    batch_size: Count = 1  # documents per update
    checks_per_epoch: Count = 4  # on the development split; an interrupted run resumes from one


class Learner(Protocol):
    def step(self, documents: Sequence[Any], seed: int, progress: float, best: float) -> float:
        """Make one update and return its loss. Its only randomness comes from `seed`.

        `progress` runs from 0 to 1, and `best` is the best development score so far.
        """

    def model(self) -> Model: ...

    def moments(self) -> Weights:
        """Return the optimiser's state, which `restore` takes back when training resumes."""

    def restore(self, moments: Weights) -> None: ...


Data = TypeVar("Data", bound=Dataset)


class Method(ABC, Generic[Data]):
    """The base class of methods. A method turns a data set into a callable that is measured."""

    task: ClassVar[str]
    backends: ClassVar[Mapping[str, Backend]]
    settings: ClassVar[type] = NoSettings  # a dataclass with defaults: what `--set` may change
    training: ClassVar[type[Schedule] | None] = None  # the same for training, if it learns
    presets: ClassVar[Mapping[str, Mapping[str, object]]] = {}  # named groups of settings
    # For figures and reports. A subclass inherits none of the three; see `Traits`.
    role: ClassVar[str] = ""  # "one pass", "propagation" or "not collective"
    title: ClassVar[str] = ""
    colour: ClassVar[str] = ""  # as "#0072B2"

    @property
    def fastest_backend(self) -> str:
        return TUNED if TUNED in self.backends else next(iter(self.backends))

    def title_for(self, settings: Any) -> str:
        """A title in place of the class's, for a method whose settings say what it is."""
        return ""

    def input_kinds(self, settings: Any) -> tuple[str, ...]:
        """The kinds of input that the timed call can start from, in the order of INPUTS."""
        return (IDS,)

    def finds_mentions(self, settings: Any) -> bool:
        """Whether it finds the mentions in RAW input itself, so that no detector applies."""
        return False

    def has_caches(self, model: Model, runtime: Runtime) -> bool:
        """Whether `fill_caches` is to be called."""
        return False

    def fill_caches(self, model: Model, data: Data, runtime: Runtime) -> None:
        """Do any slow work that `load` would do only once on a machine. It is not measured."""

    def inputs(self, model: Model, data: Data, runtime: Runtime) -> Sequence[Any]:
        """Return the timed callable's input for each document of `data`."""
        return data.documents

    @abstractmethod
    def build(self, data: Data, settings: Any, seed: int) -> Model:
        """Return an untrained model, which should cost as much to run as a trained one."""

    def starting_weights(self, data: Data, settings: Any, seed: int) -> Weights:
        """Return the weights from which training starts."""
        return self.build(data, settings, seed).weights

    @abstractmethod
    def load(self, model: Model, data: Data, runtime: Runtime) -> Callable[[Sequence[Any]], object]:
        """Return the callable to time, which maps a batch of `inputs` to answers on the host.

        It must keep nothing that it computed from a document between calls. It may have the
        attributes `implementation`, `pids` and `unmetered`; see `TextLinker`.
        """

    def realise(self, answers: Any) -> object:
        """Finish any work that the timed callable has put off, and return a list of plain data.

        This is timed too. The answers may still lie in buffers that the next call overwrites.
        """
        return list(answers) if isinstance(answers, GeneratorType | map) else answers

    def review(
        self, model: Model, data: Data, runtime: Runtime, answers: Sequence[Any]
    ) -> Tally | None:
        """Count realised answers, one for each document, against the gold labels.

        Raises WrongAnswerError if one is malformed or impossible. It never runs the method, and
        is called for several passes, so it must be quick. None: the method has nothing to score.
        """
        return None

    def check_backend(self, model: Model, data: Data, runtime: Runtime) -> None:
        """Raise WrongAnswerError if the backend differs from the CPU reference on a probe."""

    def answer_all(self, model: Model, data: Data, runtime: Runtime) -> list[Any]:
        """Load the method and answer the documents one at a time, as a sweep does by default."""
        answer, answers = self.load(model, data, runtime), []
        for document in self.inputs(model, data, runtime):
            batch = self.realise(answer([document]))
            if not isinstance(batch, Sequence) or len(batch) != 1:
                raise WrongAnswerError("expected a list with one answer for each document")
            answers.append(copy.deepcopy(batch[0]))
        return answers

    def sees_gold(self, settings: Any) -> bool:
        """Whether the method reads the gold labels, which makes its accuracy only a diagnostic."""
        return False

    def flops(self, model: Model, data: Data) -> float | None:
        """Count the operations that the algorithm needs for all the documents, on any backend."""
        return None

    def memory_estimate(
        self, settings: Any, mentions: int, candidates: int, runtime: Runtime
    ) -> int | None:
        """Estimate the bytes that a document of this size needs, for `--dry-run`, or None."""
        return None

    def learner(self, model: Model, data: Data, runtime: Runtime, training: Any) -> Learner:
        """Return the Learner that trains `model`. Required of a method that sets `training`."""
        raise NotImplementedError

    def fingerprint(self, data: Data) -> list[float]:
        """Numbers that identify what trained weights depend on, such as fixed vectors."""
        return []

    def fits(self, stored: list[float], data: Data) -> bool:
        """Whether weights that were trained with this fingerprint suit `data`."""
        found = self.fingerprint(data)
        return len(stored) == len(found) and all(
            math.isclose(one, other, abs_tol=0.01) for one, other in zip(stored, found, strict=True)
        )

    def needs_training(self, settings: Any) -> bool:
        """Whether the method needs a checkpoint for its answers to mean anything."""
        return self.training is not None


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckResult:
    """The outcome of one check of `verify`."""

    case: str
    method: str
    backend: str
    status: str  # "pass", "fail", "skip", or "ran" for a case with nothing to compare
    detail: str = ""


class Task(Protocol):
    default_methods: tuple[str, ...]
    swept_candidates: str  # the SPEC of a sweep that names no size
    usual_candidates: int  # for training, evaluation, and a sweep over mentions
    labels: Labels
    # A task may leave these out.
    stages: Sequence[Stage]  # in the order of a call
    terms: Sequence[Term]
    claims: Claims | None
    experiments: Sequence[Experiment]  # what `ablate` trains

    def open(self, workload: str) -> Workload:
        """Open the workload that a `--workload` value names, and build its cache if need be."""

    def predictions(
        self, workload: Workload, selection: Selection, data: Any, answers: Any
    ) -> bytes:
        """Encode the timed callable's `answers` as the file for `evaluate --predictions`."""

    def publishable(self, data: Any, answers: Any, settings: Any) -> Any:
        """The answers as a file may hold them: without keys, or the method's private settings."""

    def verify(
        self,
        methods: Mapping[str, Method[Any]],
        cases: Sequence[Path],
        backend: str | None,
        device: str,
        dump: Path | None,
    ) -> list[CheckResult]:
        """Run the given cases or, without any, the bundled ones and generated documents."""
