"""One side of a duel, which is a version of the methods, as the parent process drives it."""

import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from dcabench.core.errors import UsageError
from dcabench.core.records import Record
from dcabench.duels import inside
from dcabench.duels.contender import Contender
from dcabench.duels.inside import Answers, Entry, Programme
from dcabench.duels.origins import Origin, enter
from dcabench.duels.sources import Source
from dcabench.runner import passes
from dcabench.runner.failures import Failure
from dcabench.runner.footprint import Imports, import_alone
from dcabench.runner.guards import remembering_pass
from dcabench.runner.limits import Limits, default_memory_limit
from dcabench.runner.live import LiveWorker
from dcabench.runner.options import Options
from dcabench.runner.pool import Pool
from dcabench.runner.server import preload
from dcabench.runner.workers import Workers

Result = TypeVar("Result")


class SideFailedError(Exception):
    def __init__(self, side: "Side", failure: Failure) -> None:
        super().__init__(failure.detail)
        self.side, self.failure = side, failure


class Side:
    def __init__(self, label: str, source: Source, other: Source, options: Options) -> None:
        self.label, self.source, self._options = label, source, options
        here = Source(name=".", folder=Path.cwd().resolve())
        foreign = other.roots + (here.roots if source.is_revision else [])
        self._origin = Origin(
            roots=source.roots,
            foreign=[root for root in foreign if root not in source.roots],
            package=source.folder / "dcabench" if source.holds_dcabench else None,
        )
        # Both sides are in memory at once.
        memory_bytes = options.memory_limit or default_memory_limit() // 2
        self.limits = Limits(seconds=options.timeout, memory_bytes=memory_bytes)
        self._lenient = Pool(options.threads, options.timeout).lenient_limits()
        self._workers: Workers | None = None
        self._imported: Imports | None = None

    def plan(self, device: str | None) -> Programme:
        request = self._options, self._origin, device
        with closing(self._new_workers()) as workers:
            found = workers.prepare(inside.plan, request, self._lenient)
        if isinstance(found, Failure):
            raise self.refusal(found)
        return found

    def refusal(self, failure: Failure) -> UsageError:
        cause = failure.refusal or f"it does not run: {failure.detail}"
        if self.source.holds_dcabench and ("does not load" in cause or not failure.refusal):
            cause += "; its dcabench may be too far from this one, so `compare` a sweep of each"
        return UsageError(" ".join(f"{self.label} ({self.source.name}): {cause}".split()))

    def examine(self, entry: Entry) -> tuple[Record, Answers]:
        """Measure everything about a point but its time."""
        answers, point = self.answers(entry), entry.record.point
        record = replace(entry.record, calls=answers.sizes, unmetered=answers.unmetered)
        if not answers.unmetered:
            record = replace(record, memory=self._run(entry, inside.memory, entry.imports))
        if point.phase == "infer":
            record = replace(record, **self._run(entry, passes.judge_pass, lenient=True))
        if entry.counts_flops:
            flops = self._run(entry, passes.count_flops, lenient=True)
            record = replace(record, flops_per_doc=flops)
        return record, answers

    def answers(self, entry: Entry) -> Answers:
        return self._run(entry, inside.answer, self._origin)

    def remembers(self, entry: Entry) -> str | None:
        return self._run(entry, remembering_pass, lenient=True)

    def start(self, entry: Entry) -> LiveWorker:
        return self._serving(entry).start(cuda=entry.record.point.device != "cpu")

    def load(self, worker: LiveWorker, entry: Entry, processors: list[int], padding: int) -> None:
        request = Contender, entry.job, (processors, padding)
        self.expect(worker.hold(inside.on_job, request, self.limits))

    def expect(self, result: Result | Failure) -> Result:
        if isinstance(result, Failure):
            raise SideFailedError(self, result)
        return result

    def publishable(self, entry: Entry, failure: Failure) -> Failure:
        try:
            return replace(failure, detail=self._run(entry, inside.publishable, failure.detail))
        except SideFailedError:  # it failed on import, before it was given any setting
            return failure

    def close(self) -> None:
        if self._workers is not None:
            self._workers.close()
        self._workers = self._imported = None

    def _run(
        self, entry: Entry, function: Callable[..., Result], *rest: object, lenient: bool = False
    ) -> Result:
        limits = self._lenient if lenient else self.limits
        with closing(self.start(entry)) as worker:
            result: Result = self.expect(
                worker.ask(inside.on_job, (function, entry.job, rest), limits)
            )
        return result

    def _serving(self, entry: Entry) -> Workers:
        """A server that imported this backend first, as measuring its memory requires."""
        if self._workers is None or self._imported != entry.imports:
            self.close()
            self._workers = workers = self._new_workers()
            self.expect(workers.prepare(import_alone, entry.imports, self._lenient))
            for module in (inside.__name__, "memory_profiler", *entry.modules):
                self.expect(workers.prepare(preload, module, self._lenient))
            self._imported = entry.imports
        return self._workers

    def _new_workers(self) -> Workers:
        first: list[tuple[Callable[[Any], Any], Any]] = [(enter, self._origin)]
        path = [str(Path(entry).absolute()) for entry in sys.path]
        return Workers(self._options.threads, first, path=path, folder=self.source.folder)
