"""How the harness sees a task and a method. Nothing here knows what is being computed."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

REFERENCE = "reference"


class Sized(Protocol):
    """A document, as far as the harness looks into it."""

    @property
    def mentions(self) -> int: ...

    @property
    def total_candidates(self) -> int: ...


class Dataset(Protocol):
    """The documents of one point, loaded, with whatever else a method needs to read them."""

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


@dataclass(frozen=True, slots=True)
class Backend:
    """One implementation of a method. It is named, not imported, until a worker needs it."""

    target: str  # "package.module:Class"
    devices: tuple[str, ...] = ("cpu",)

    @property
    def module(self) -> str:
        return self.target.partition(":")[0]

    def resolve(self) -> Any:
        return pkgutil.resolve_name(self.target)


@dataclass(frozen=True, slots=True, kw_only=True)
class Runtime:
    backend: str
    device: str = "cpu"
    threads: int = 1


@dataclass(frozen=True, slots=True)
class NoSettings:
    pass


Data = TypeVar("Data", bound=Dataset)
Built = TypeVar("Built")


class Method(ABC, Generic[Data, Built]):
    """Turns a data set into a callable for the harness to measure."""

    task: ClassVar[str]
    backends: ClassVar[Mapping[str, Backend]]
    settings: ClassVar[type] = NoSettings  # a dataclass with defaults: what `--set` may change

    @abstractmethod
    def build(self, data: Data, settings: Any, seed: int) -> Built:
        """The model that all backends share."""

    @abstractmethod
    def load(self, model: Built, data: Data, runtime: Runtime) -> Callable[[Sequence[Any]], object]:
        """The timed callable, from a batch of documents to their answers on the host.

        It must keep nothing that it computed from a document between calls.
        """

    @abstractmethod
    def check(self, model: Built, data: Data, runtime: Runtime) -> None:
        """Raise WrongAnswerError if this backend disagrees with the reference on this data."""

    def flops(self, model: Built, data: Data) -> float | None:
        """The operations that the algorithm needs for all the documents, on any backend."""
        return None


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    """The outcome of one check of `verify`."""

    case: str
    method: str
    backend: str
    status: str  # "pass", "fail", "skip", or "ran" for a case with nothing to compare
    detail: str = ""


class Task(Protocol):
    default_methods: tuple[str, ...]

    def open(self, workload: str) -> Workload:
        """The workload that a `--workload` value names. Builds its cache if need be."""

    def verify(
        self,
        methods: Mapping[str, Method[Any, Any]],
        cases: Sequence[Path],
        backend: str | None,
        device: str,
        dump: Path | None,
    ) -> list[Verdict]:
        """Run the given cases or, without any, the bundled ones and generated documents."""
