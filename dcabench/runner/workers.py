"""Runs functions in isolated processes, one at a time, and stops those that pass a limit.

multiprocessing's forkserver would run the user's script again in each worker, and is shared by the
whole program, so it would keep the first sweep's environment.
"""

import math
import multiprocessing
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from typing import Any, TypeVar

from dcabench.runner.failures import Failure, died, too_large, too_slow
from dcabench.runner.limits import Limits, kernel_kills, peak_resident_bytes
from dcabench.runner.server import kill_group, preload

Argument = TypeVar("Argument")
Result = TypeVar("Result")

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CAN_FORK = sys.platform == "linux"  # macOS's system libraries do not survive it
_WATCH_S = 0.05
_NO_LIMITS = Limits()
_Request = tuple[Callable[[Any], Any], Any]


class _Server:
    def __init__(self, threads: int) -> None:
        environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads))
        environment["PYTHONPATH"] = os.pathsep.join(sys.path)
        self._connection, theirs = multiprocessing.Pipe()
        self._last_words, words = os.pipe()
        os.set_blocking(self._last_words, False)
        start = f"serve({os.getpid()}, {theirs.fileno()}, {words})"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from dcabench.runner.server import serve; {start}"],
            stdin=subprocess.DEVNULL,
            stdout=2,  # what a method prints is no result
            pass_fds=(theirs.fileno(), words),
            env=environment,
            start_new_session=True,  # Ctrl-C reaches the parent alone, which then closes this
        )
        theirs.close()
        os.close(words)
        self._worker: int | None = None

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(
        self, function: Callable[[Argument], Result], argument: Argument, fork: bool, limits: Limits
    ) -> Result | Failure:
        kills, stopped = kernel_kills(), None
        try:
            self._connection.send((pickle.dumps((function, argument)), fork))
            self._worker = worker = self._connection.recv()
            if stopped := self._watch(worker, limits):
                kill_group(worker)
            reply = self._connection.recv()
        except (EOFError, ConnectionError):
            reply = self._process.wait()
        self._worker = None
        if isinstance(reply, int):
            return stopped or died(reply, self._read_last_words(), kernel_kills() > kills)
        result: Result | Failure
        result, peak = pickle.loads(reply)
        return stopped or _memory_fault(peak, limits) or result

    def close(self) -> None:
        if self._connection.closed:
            return
        if self._worker is not None:
            kill_group(self._worker)
        if self.alive:
            kill_group(self._process.pid)
        self._process.wait()
        self._connection.close()
        os.close(self._last_words)

    def _watch(self, worker: int, limits: Limits) -> Failure | None:
        """Wait for the reply. From outside, since a worker inside a kernel hears no signal."""
        seconds = limits.seconds or math.inf
        deadline = time.monotonic() + seconds
        while not self._connection.poll(min(_WATCH_S, max(0, deadline - time.monotonic()))):
            if time.monotonic() >= deadline:
                return too_slow(seconds)
            if fault := _memory_fault(peak_resident_bytes(worker), limits):
                return fault
        return None

    def _read_last_words(self) -> str:
        with suppress(BlockingIOError):
            return os.read(self._last_words, 2**16).decode(errors="replace")
        return ""


def _memory_fault(peak: int, limits: Limits) -> Failure | None:
    limit = limits.memory_bytes
    return too_large(limit) if limit is not None and peak > limit else None


class Workers:
    def __init__(self, threads: int, first: Iterable[_Request] = ()) -> None:
        """`first` is what every server and every fresh interpreter begins with."""
        self._threads, self._first = threads, list(first)
        self._preparations: list[_Request] = []
        self._server: _Server | None = None

    def prepare(
        self, function: Callable[[Argument], Result], argument: Argument, limits: Limits
    ) -> Result | Failure:
        """Call `function`, which may only import, ahead of all later workers."""
        result = self._running().ask(function, argument, False, limits)
        if not isinstance(result, Failure):
            self._preparations.append((function, argument))
        return result

    def preload(self, module: str, limits: Limits = _NO_LIMITS) -> float | None:
        """Import `module` for all later workers. If that fails, those that need it will say why."""
        if (preload, module) in self._preparations:
            return 0.0
        seconds = self.prepare(preload, module, limits)
        return None if isinstance(seconds, Failure) else seconds

    def run(
        self,
        function: Callable[[Argument], Result],
        argument: Argument,
        limits: Limits = _NO_LIMITS,
        *,
        cuda: bool = False,
        modules: Iterable[str] = (),
    ) -> Result | Failure:
        """CUDA work gets a fresh interpreter, which imports `modules` before its time counts."""
        if _CAN_FORK and not cuda:
            return self._running().ask(function, argument, True, limits)
        with closing(_Server(self._threads)) as server:
            self._replay(server, [(preload, module) for module in modules])
            return server.ask(function, argument, False, limits)

    def close(self) -> None:
        if self._server is not None:
            self._server.close()
            self._server = None

    def _running(self) -> _Server:
        if self._server is None or not self._server.alive:
            self.close()
            self._server = _Server(self._threads)
            self._replay(self._server, self._preparations)
        return self._server

    def _replay(self, server: _Server, requests: Iterable[_Request]) -> None:
        for function, argument in [*self._first, *requests]:
            server.ask(function, argument, False, _NO_LIMITS)
