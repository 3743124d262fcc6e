"""Workers and the fork servers that start them, as the parent process drives them.

    with closing(Server(threads=1)) as server, closing(server.fork()) as worker:
        worker.begin_hold(Loaded, job)  # the worker keeps Loaded(job)
        failure = worker.result(limits)
        result = worker.call(Loaded.turn, request, limits)  # it runs turn(held, request)

multiprocessing's forkserver would run the user's script again in each worker, and is shared by the
whole program, so it would keep the first sweep's environment.
"""

import math
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any, TypeVar

import psutil

from dcabench.measure.workers import server
from dcabench.measure.workers.failures import Failure, died, too_large, too_slow
from dcabench.measure.workers.limits import Limits, kernel_kills, peak_resident_bytes

Argument = TypeVar("Argument")
Result = TypeVar("Result")
Request = tuple[Callable[[Any], Any], Any]  # a function and its argument

NO_LIMITS = Limits()
_WATCH_S = 0.05
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CAN_FORK = sys.platform == "linux"  # macOS's system libraries do not survive it


class Worker:
    """A running worker, made by `Server.fork`. `Limits.seconds` bounds each request alone.

    An exception gives a Failure and leaves the worker alive. A crash or a limit ends it, and every
    later request gets the same Failure.
    """

    def __init__(
        self, pid: int, connection: Connection, reap: Callable[[], tuple[int, str]]
    ) -> None:
        """`reap` waits for the process, and gives its exit code and its crash log."""
        self.pid, self.connection, self._reap = pid, connection, reap
        self._ended: Failure | None = None
        self._kills = kernel_kills()

    @property
    def alive(self) -> bool:
        with suppress(psutil.Error):
            return not self._ended and psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        return False

    def call(
        self,
        function: Callable[[Any, Argument], Result],
        argument: Argument,
        limits: Limits = NO_LIMITS,
    ) -> Result | Failure:
        """Run `function(held, argument)` in the worker, then suspend it and its children."""
        self.begin_call(function, argument)
        result: Result | Failure = self.result(limits)
        return result

    def begin_hold(self, make: Callable[[Argument], object], argument: Argument) -> None:
        """Have the worker keep `make(argument)`, for `call`."""
        self.send(server.hold, (make, argument))

    def begin_call(self, function: Callable[[Any, Argument], object], argument: Argument) -> None:
        self.send(server.call_held, (function, argument))

    def result(self, limits: Limits) -> Any:
        """Like `receive`, and then suspend the worker and its children until the next request.

        Their spinning thread pools would take a processor from the worker that is timed next.
        """
        result = self.receive(limits)
        if not self._ended and sys.platform == "linux":
            server.signal_group(self.pid, signal.SIGSTOP)
        return result

    def ask(
        self, function: Callable[[Argument], Result], argument: Argument, limits: Limits = NO_LIMITS
    ) -> Result | Failure:
        """Run `function(argument)` in the worker."""
        self.send(function, argument)
        result: Result | Failure = self.receive(limits)
        return result

    def send(self, function: Callable[[Argument], object], argument: Argument) -> None:
        """Start `function(argument)` in the worker, for `receive` to finish."""
        if not self._ended:
            request = pickle.dumps((function, argument))
            server.signal_group(self.pid, signal.SIGCONT)
            with suppress(ConnectionError):
                self.connection.send_bytes(request)

    def has_outcome(self, limits: Limits) -> bool:
        """Whether the worker has replied, died or passed its memory limit."""
        if not self.alive or self.connection.poll():
            return True
        return _memory_fault(peak_resident_bytes(self.pid), limits) is not None

    def receive(self, limits: Limits) -> Any:
        """Wait for the result of `send`, or for a Failure."""
        if self._ended:
            return self._ended
        reply, stopped = None, None
        with suppress(EOFError, ConnectionError):
            if not (stopped := self._watch(limits)):
                reply = self.connection.recv_bytes()
        if reply is None:
            return self._end(stopped)
        result, peak_bytes = pickle.loads(reply)
        return self._end(fault) if (fault := _memory_fault(peak_bytes, limits)) else result

    def close(self) -> None:
        """Kill the worker and whatever it started."""
        if not self._ended:
            self._end(Failure("error", "the worker was closed"))

    def _watch(self, limits: Limits) -> Failure | None:
        """Wait for the reply, and enforce the limits: a worker in a kernel hears no signal."""
        seconds = limits.seconds or math.inf
        deadline = time.monotonic() + seconds
        while not self.connection.poll(min(_WATCH_S, max(0, deadline - time.monotonic()))):
            if time.monotonic() >= deadline:
                return too_slow(seconds)
            if fault := _memory_fault(peak_resident_bytes(self.pid), limits):
                return fault
            if not self.alive:  # a process that it forked may keep the connection open
                raise EOFError
        return None

    def _end(self, cause: Failure | None) -> Failure:
        if cause is None:  # it is exiting, and a kill would replace its exit code
            deadline = time.monotonic() + 20 * _WATCH_S
            while self.alive and time.monotonic() < deadline:
                time.sleep(0.001)
        strays = _outside_group(self.pid)
        server.signal_group(self.pid, signal.SIGKILL)
        for stray in strays:
            with suppress(psutil.Error):
                stray.terminate()  # not a kill: it may have processes of its own to stop
        self.connection.close()
        self._ended = cause or Failure("error", "the worker died")
        code, crash_log = self._reap()
        self._ended = cause or died(code, crash_log, kernel_kills() > self._kills)
        return self._ended


def _outside_group(leader: int) -> list[psutil.Process]:
    """Find a process's descendants that have left its process group, as a daemon does."""
    strays = []
    with suppress(psutil.Error):
        for child in psutil.Process(leader).children(recursive=True):
            with suppress(ProcessLookupError):
                if os.getpgid(child.pid) != leader:
                    strays.append(child)
    return strays


def _memory_fault(peak: int, limits: Limits) -> Failure | None:
    limit = limits.memory_bytes
    return too_large(limit) if limit is not None and peak > limit else None


class _Interpreter(Worker):
    """A fresh Python process, which is either a worker or the server that forks workers."""

    def __init__(self, variables: Mapping[str, str], folder: Path | None) -> None:
        path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        environment = os.environ | {**variables, "PYTHONPATH": path}
        ours, theirs = multiprocessing.Pipe()
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        self._crash_log = os.fdopen(reading, "rb", buffering=0)
        start = f"serve({os.getpid()}, {theirs.fileno()}, {writing})"
        self._process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-c",
                f"from dcabench.measure.workers.server import serve; {start}",
            ],
            stdin=subprocess.DEVNULL,
            stdout=2,  # what a method prints is no result
            pass_fds=(theirs.fileno(), writing),
            cwd=folder,
            env=environment,
            start_new_session=True,  # Ctrl-C reaches the parent alone, which then closes this
        )
        theirs.close()
        os.close(writing)
        super().__init__(self._process.pid, ours, self._wait)

    def fork(self) -> Worker:
        """Fork a worker. If this server has died, return it, so that its failure is reported."""
        ours, theirs = multiprocessing.Pipe()
        with theirs, suppress(EOFError, OSError):
            self.connection.send_bytes(server.FORK)
            send_handle(self.connection, theirs.fileno(), self.pid)
            pid = self.connection.recv()
            return Worker(pid, ours, partial(self._wait_for, pid))
        ours.close()
        return self

    def _wait(self) -> tuple[int, str]:
        with self._crash_log:
            return self._process.wait(), self._read_crash_log()

    def _wait_for(self, worker: int) -> tuple[int, str]:
        code = self.ask(server.reap, worker)
        if isinstance(code, Failure):  # the server died, and its workers with it
            return self._process.returncode or 1, code.traceback
        return code, self._read_crash_log()

    def _read_crash_log(self) -> str:
        return (self._crash_log.read(2**16) or b"").decode(errors="replace")


class Server:
    """Starts workers that have all made the same imports. It runs only while it is needed."""

    def __init__(
        self,
        threads: int,
        first: Iterable[Request] = (),
        *,
        folder: Path | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """`first` holds the calls that the server, and any fresh worker, makes at its start.

        `folder` is their working folder, and `variables` add to their environment.
        """
        self._variables = dict.fromkeys(_THREAD_VARIABLES, str(threads)) | dict(variables or {})
        self._first, self._folder = list(first), folder
        self._prepared: list[Request] = []
        self._process: _Interpreter | None = None
        self._starting = False
        self.prepare_s = 0.0  # what the calls to `prepare` took, and a restart would take again

    def prepare(
        self, function: Callable[[Argument], Result], argument: Argument, limits: Limits = NO_LIMITS
    ) -> Result | Failure:
        """Call `function`, which may only import, ahead of all later workers."""
        process, start = self._running(), time.monotonic()
        result = process.ask(function, argument, limits)
        if not isinstance(result, Failure):
            self._prepared.append((function, argument))
            self.prepare_s += time.monotonic() - start
        return result

    def preload(self, module: str, limits: Limits = NO_LIMITS) -> float | None:
        """Import `module` for all later workers, and return the seconds if it was new.

        If that fails, the workers that need it will say why.
        """
        if (server.preload, module) in self._prepared:
            return None
        seconds = self.prepare(server.preload, module, limits)
        return None if isinstance(seconds, Failure) else seconds

    def start(self) -> bool:
        """Start the server unless it runs, without waiting, and say whether it is ready."""
        if self._process is None or not self._process.alive:
            self.close()
            self._process, self._starting = _Interpreter(self._variables, self._folder), True
            self._process.send(server.attempt, [*self._first, *self._prepared])
        return not self._starting or self._process.has_outcome(NO_LIMITS)

    def fork(self, *, cuda: bool = False, modules: Iterable[str] = ()) -> Worker:
        """Start a worker, which the caller must close.

        It is a fork of the server or, for CUDA, a fresh interpreter that imports `modules`.
        """
        if _CAN_FORK and not cuda:
            return self._running().fork()
        worker = _Interpreter(self._variables, self._folder)
        try:
            worker.ask(server.attempt, [*self._first, *((server.preload, m) for m in modules)])
        except BaseException:
            worker.close()
            raise
        return worker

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
        with closing(self.fork(cuda=cuda, modules=modules)) as worker:
            return worker.ask(function, argument, limits)

    def close(self) -> None:
        if self._process is not None:
            self._process.close()
            self._process = None

    def _running(self) -> _Interpreter:
        self.start()
        assert self._process is not None
        if self._starting:
            self._process.receive(NO_LIMITS)
            self._starting = False
        return self._process
