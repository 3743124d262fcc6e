"""Runs functions in isolated processes.

multiprocessing's forkserver would run the user's script again in each worker, and is shared by the
whole program, so it would keep the first sweep's environment.
"""

import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any, TypeVar

from dcabench.runner.failures import Failure
from dcabench.runner.limits import Limits
from dcabench.runner.live import NO_LIMITS, LiveWorker
from dcabench.runner.server import FORK, preload, reap

Argument = TypeVar("Argument")
Result = TypeVar("Result")

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CAN_FORK = sys.platform == "linux"  # macOS's system libraries do not survive it
_Request = tuple[Callable[[Any], Any], Any]


class _Interpreter(LiveWorker):
    """A fresh Python process, which is either a worker or the server that forks workers."""

    def __init__(self, threads: int, path: Sequence[str], folder: Path | None) -> None:
        environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads))
        environment["PYTHONPATH"] = os.pathsep.join(path)
        ours, theirs = multiprocessing.Pipe()
        reading, words = os.pipe()
        os.set_blocking(reading, False)
        self._last_words = os.fdopen(reading, "rb", buffering=0)
        start = f"serve({os.getpid()}, {theirs.fileno()}, {words})"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from dcabench.runner.server import serve; {start}"],
            stdin=subprocess.DEVNULL,
            stdout=2,  # what a method prints is no result
            pass_fds=(theirs.fileno(), words),
            cwd=folder,
            env=environment,
            start_new_session=True,  # Ctrl-C reaches the parent alone, which then closes this
        )
        theirs.close()
        os.close(words)
        super().__init__(self._process.pid, ours, self._wait)

    def fork(self) -> LiveWorker:
        """Fork a worker. If this server has died, return it, so that its failure is reported."""
        ours, theirs = multiprocessing.Pipe()
        with theirs, suppress(EOFError, OSError):
            self.connection.send_bytes(FORK)
            send_handle(self.connection, theirs.fileno(), self.pid)
            pid = self.connection.recv()
            return LiveWorker(pid, ours, partial(self._wait_for, pid))
        ours.close()
        return self

    def _wait(self) -> tuple[int, str]:
        with self._last_words:
            return self._process.wait(), self._read_last_words()

    def _wait_for(self, worker: int) -> tuple[int, str]:
        code = self.ask(reap, worker)
        if isinstance(code, Failure):  # the server died, and its workers with it
            return self._process.returncode or 1, code.traceback
        return code, self._read_last_words()

    def _read_last_words(self) -> str:
        return (self._last_words.read(2**16) or b"").decode(errors="replace")


class Workers:
    def __init__(
        self,
        threads: int,
        first: Iterable[_Request] = (),
        *,
        path: Sequence[str] | None = None,
        folder: Path | None = None,
    ) -> None:
        """`first` holds the calls that every server and fresh interpreter makes at its start.

        `path` is their `sys.path` and `folder` their working folder; by default, ours.
        """
        self._threads, self._first = threads, list(first)
        self._path, self._folder = path, folder
        self._preparations: list[_Request] = []
        self._server: _Interpreter | None = None

    def prepare(
        self, function: Callable[[Argument], Result], argument: Argument, limits: Limits
    ) -> Result | Failure:
        """Call `function`, which may only import, ahead of all later workers."""
        result = self._running().ask(function, argument, limits)
        if not isinstance(result, Failure):
            self._preparations.append((function, argument))
        return result

    def preload(self, module: str, limits: Limits = NO_LIMITS) -> float | None:
        """Import `module` for all later workers. If that fails, those that need it will say why."""
        if (preload, module) in self._preparations:
            return 0.0
        seconds = self.prepare(preload, module, limits)
        return None if isinstance(seconds, Failure) else seconds

    def run(
        self,
        function: Callable[[Argument], Result],
        argument: Argument,
        limits: Limits = NO_LIMITS,
        *,
        cuda: bool = False,
        modules: Iterable[str] = (),
    ) -> Result | Failure:
        """Run `function(argument)` in a worker of its own."""
        with closing(self.start(cuda=cuda, modules=modules)) as worker:
            return worker.ask(function, argument, limits)

    def start(self, *, cuda: bool = False, modules: Iterable[str] = ()) -> LiveWorker:
        """Start a worker, which the caller must close.

        It is a fork of the server or, for CUDA, a fresh interpreter that imports `modules`.
        """
        if _CAN_FORK and not cuda:
            return self._running().fork()
        return self._fresh((preload, module) for module in modules)

    def close(self) -> None:
        if self._server is not None:
            self._server.close()
            self._server = None

    def _running(self) -> _Interpreter:
        if self._server is None or not self._server.alive:
            self.close()
            self._server = self._fresh(self._preparations)
        return self._server

    def _fresh(self, requests: Iterable[_Request]) -> _Interpreter:
        path = sys.path if self._path is None else self._path
        interpreter = _Interpreter(self._threads, path, self._folder)
        try:
            for function, argument in [*self._first, *requests]:
                interpreter.ask(function, argument)
        except BaseException:
            interpreter.close()
            raise
        return interpreter
