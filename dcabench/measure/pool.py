"""The fork servers of a sweep or a duel, and which of them starts each job's workers."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import Any, TypeVar

from dcabench.core.errors import UsageError
from dcabench.measure.options import PointOptions
from dcabench.measure.plan.job import Job, admit, fill_caches
from dcabench.measure.versions import Source, enter
from dcabench.measure.workers.failures import Failure
from dcabench.measure.workers.limits import Limits, default_memory_limit, processors
from dcabench.measure.workers.processes import Request, Server, Worker
from dcabench.measure.workers.server import Imports, import_alone, import_method, preload
from dcabench.meters.device import Probe, find_device, probe_gpu
from dcabench.registry import is_bundled

Result = TypeVar("Result")

_LEAST_IMPORT_S = 120  # an import may compile, so a short --timeout does not bind it
_QUICK_IMPORT_S = 2
# Named, not imported: the meters that these use stay out of the parent process.
# NumPy would import `ma` in every worker, at its first `unique`.
_FOR_TIMING = ("dcabench.measure.timing.timed_point", "dcabench.meters.energy", "numpy.ma")
_FOR_MEMORY = ("dcabench.measure.memory", "memory_profiler", "numpy.ma")


class Pool:
    """Each source has its own servers, and so has each plug-in, whose imports may do anything."""

    def __init__(self, options: PointOptions, sources: int = 1) -> None:
        """`sources` is the number of versions that must be in memory at once."""
        self._options, timeout = options, options.timeout
        memory_bytes = options.memory_limit or default_memory_limit() // sources
        self.limits = Limits(seconds=timeout, memory_bytes=memory_bytes)
        self._import_limits = Limits(seconds=timeout and max(timeout, _LEAST_IMPORT_S))
        self._servers: dict[tuple[Source | None, str | Imports], Server] = {}

    @property
    def lenient_limits(self) -> Limits:
        """Limits for the harness's own checks, which the user's limits must not cut short."""
        return Limits(seconds=self._import_limits.seconds, memory_bytes=default_memory_limit())

    def server(self, method: str = "", source: Source | None = None) -> Server:
        key = source, "" if is_bundled(method) else method
        if key not in self._servers:
            self._servers[key] = self.new_server(source)
        return self._servers[key]

    def memory_server(self, job: Job) -> Server:
        """A server that imports one backend before the harness, so that its share can be told."""
        if (key := (job.source, job.imports)) not in self._servers:
            harness = [(preload, module) for module in (*_FOR_MEMORY, job.workload_module)]
            self._servers[key] = self.new_server(
                job.source, [(import_alone, job.imports), *harness]
            )
        return self._servers[key]

    def new_server(self, source: Source | None, first: Iterable[Request] = ()) -> Server:
        if source is None:
            return Server(self._options.threads, first)
        # One seed for all sources, or their sets and dicts would differ in order and in collisions.
        seed = os.environ.get("PYTHONHASHSEED", str(self._options.seed))
        return Server(
            self._options.threads,
            [(enter, source), *first],
            folder=source.folder,
            variables={"PYTHONHASHSEED": seed},
        )

    def fork(self, job: Job) -> Worker:
        server = self.server(job.point.method, job.source)
        return server.fork(cuda=job.on_gpu, modules=_timing_modules(job))

    def run(self, check: Callable[[Job], Result], job: Job) -> Result | Failure:
        """Run one of the harness's own checks in a worker of its own."""
        with closing(self.fork(job)) as worker:
            return worker.ask(check, job, self.lenient_limits)

    def find_device(self) -> tuple[str, str | None]:
        """Return "cpu" or "cuda:N", and the GPU's name. A worker tries it, and then lets it go."""

        def try_gpu(asked: str) -> Probe:
            self.server().preload("torch")
            probe = self.server().run(probe_gpu, asked)
            return Probe(0, problem=probe.detail) if isinstance(probe, Failure) else probe

        return find_device(self._options.device, try_gpu)

    def try_import(self, method: str) -> Failure | None:
        """Import a plug-in in its server, where a crash does no harm, and return any failure."""
        if is_bundled(method):
            return None
        result = self.server(method).prepare(import_method, method, self._import_limits)
        if isinstance(result, Failure) and result.refusal:
            raise UsageError(result.refusal)
        return result

    def admit(self, jobs: Sequence[Job]) -> None:
        """Raise UsageError if a model does not suit the data. Other faults fail only points."""
        models: dict[Any, list[Job]] = {}
        for job in jobs:
            if not job.broken:
                models.setdefault((job.source, job.point.method, job.point.variant), []).append(job)
        with_caches = []
        for own in models.values():
            job = own[0]
            server = self.server(job.point.method, job.source)
            server.prepare(import_method, job.point.method, self._import_limits)
            for module in (admit.__module__, job.workload_module):
                server.preload(module)
            result = server.run(admit, job, self.lenient_limits)
            if isinstance(result, Failure) and result.refusal:
                raise UsageError(result.refusal)
            if result is True:
                with_caches += own
        self._fill_caches(with_caches)

    def _fill_caches(self, jobs: Sequence[Job]) -> None:
        """Fill each model's caches, once for all backends and document lengths."""
        sizes = {(j.source, j.point.method, j.point.variant, j.point.candidates): j for j in jobs}
        for job in sizes.values():
            with closing(self.fork(job)) as worker:
                failure = worker.ask(fill_caches, job, Limits(memory_bytes=default_memory_limit()))
            if isinstance(failure, Failure) and failure.refusal:
                raise UsageError(failure.refusal)

    def preload(self, jobs: Sequence[Job]) -> dict[str, float]:
        """Import all that timing needs, and return the seconds that each backend's module took."""
        forked = [job for job in jobs if not (job.broken or job.on_gpu)]
        seconds: dict[str, float] = {}
        with closing(self._compiling_backwards(forked)):
            for job in forked:
                server = self.server(job.point.method, job.source)
                for module in _timing_modules(job):
                    taken = server.preload(module, self._import_limits)
                    if taken is not None and module in job.modules:
                        seconds.setdefault(module, round(taken, 3))
        return seconds

    def reseed(self, jobs: Iterable[Job], *, always: bool) -> None:
        """Give plug-ins a new interpreter, if that is quick or `always`.

        Forks share their hash seed, which would hide answers that depend on it.
        """
        for job in jobs:
            if job.source is None and not is_bundled(job.point.method):
                server = self.server(job.point.method)
                if always or server.prepare_s < _QUICK_IMPORT_S:
                    server.close()

    def close_memory_servers(self, but: Iterable[Job] = ()) -> None:
        kept = {(job.source, job.imports) for job in but}
        for key, server in self._servers.items():
            if isinstance(key[1], Imports) and key not in kept:
                server.close()

    def restart(self) -> None:
        """Replace the interpreters that timing workers are forked from."""
        for (_, imported), server in self._servers.items():
            server.close()
            if not isinstance(imported, Imports):
                server.start()

    def close(self) -> None:
        for server in self._servers.values():
            server.close()

    def _compiling_backwards(self, jobs: Sequence[Job]) -> Server:
        """Start importing the bundled backends from the other end, on a spare processor.

        The kernels that this compiles are in the cache by the time that their server wants them.
        """
        source = jobs[-1].source if jobs else None
        bundled = [job for job in jobs if is_bundled(job.point.method) and job.source == source]
        modules = list(dict.fromkeys(job.modules[-1] for job in reversed(bundled)))
        server = self.new_server(source, [(preload, module) for module in modules])
        if modules and processors() > 1:
            server.start()
        return server


def _timing_modules(job: Job) -> list[str]:
    """What a timing worker imports. The shared modules come first, so no backend is charged."""
    torch = ["torch"] if is_bundled(job.point.method) or job.on_gpu else []
    return list(dict.fromkeys([*torch, *_FOR_TIMING, *job.imports.modules, *job.modules]))
