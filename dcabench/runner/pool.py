"""Assigns each method to the fork server that starts its workers."""

from collections.abc import Iterable

from dcabench.core.errors import UsageError
from dcabench.registry import is_bundled, load_method
from dcabench.runner.failures import Failure, raised
from dcabench.runner.footprint import Imports, import_alone
from dcabench.runner.limits import Limits, default_memory_limit
from dcabench.runner.server import preload
from dcabench.runner.workers import Workers

_LEAST_IMPORT_S = 120  # an import may compile, so a short --timeout does not bind it


class Pool:
    """A sweep's fork servers. Each plug-in has its own, so its imports cannot affect the others."""

    def __init__(self, threads: int, timeout: float | None) -> None:
        self.shared = Workers(threads)
        self.import_limits = Limits(seconds=timeout and max(timeout, _LEAST_IMPORT_S))
        self._threads = threads
        self._own: dict[str, Workers] = {}
        self._alone: dict[Imports, Workers] = {}

    def of(self, method: str) -> Workers:
        if is_bundled(method):
            return self.shared
        return self._own.setdefault(method, Workers(self._threads))

    def alone(self, imports: Imports, harness: Iterable[str]) -> Workers:
        """Workers that hold one backend and then the `harness` modules, for measuring memory."""
        if imports not in self._alone:
            first = [(preload, module) for module in harness]
            self._alone[imports] = Workers(self._threads, [(import_alone, imports), *first])
        return self._alone[imports]

    def close_alone(self) -> None:
        """Free the memory of those workers' servers, which start again when needed."""
        for workers in self._alone.values():
            workers.close()

    def lenient_limits(self) -> Limits:
        """Limits for the harness's own checks, which the user's limits must not cut short."""
        return Limits(seconds=self.import_limits.seconds, memory_bytes=default_memory_limit())

    def try_import(self, method: str) -> Failure | None:
        """Import a plug-in in its server, where a crash does no harm, and return any failure."""
        if is_bundled(method):
            return None
        result = self.of(method).prepare(import_method, method, self.import_limits)
        if isinstance(result, Failure) and result.refusal:
            raise UsageError(result.refusal)
        return result

    def close(self) -> None:
        for workers in (self.shared, *self._own.values(), *self._alone.values()):
            workers.close()


def import_method(name: str) -> Failure | None:
    try:
        load_method(name)
    except UsageError as error:
        if error.__cause__ is None:  # a wrong name, not a broken plug-in
            raise
        return raised(error.__cause__)
    return None
