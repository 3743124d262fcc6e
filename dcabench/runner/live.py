"""A worker that stays alive between requests, and is stopped if it passes a limit.

with closing(workers.start()) as worker:
    failure = worker.hold(Loaded, job, limits)  # the worker keeps Loaded(job)
    result = worker.call(Loaded.turn, request, limits)  # it runs turn(held, request)
"""

import math
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import psutil

from dcabench.runner import server
from dcabench.runner.failures import Failure, died, too_large, too_slow
from dcabench.runner.limits import Limits, kernel_kills, peak_resident_bytes

Argument = TypeVar("Argument")
Result = TypeVar("Result")

NO_LIMITS = Limits()
_WATCH_S = 0.05


class LiveWorker:
    """A running worker, made by `Workers.start`. `Limits.seconds` bounds each request alone.

    An exception gives a Failure and leaves the worker alive. A crash or a limit ends it, and every
    later request gets the same Failure.
    """

    def __init__(
        self, pid: int, connection: Connection, reap: Callable[[], tuple[int, str]]
    ) -> None:
        """`reap` waits for the process, and gives its exit code and faulthandler's last words."""
        self.pid, self.connection, self._reap = pid, connection, reap
        self.peak_bytes = 0  # resident, as of its latest answer
        self._ended: Failure | None = None
        self._kills = kernel_kills()

    @property
    def alive(self) -> bool:
        with suppress(psutil.Error):
            return not self._ended and psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        return False

    def hold(
        self, make: Callable[[Argument], object], argument: Argument, limits: Limits = NO_LIMITS
    ) -> Failure | None:
        """Have the worker keep `make(argument)`, for `call`."""
        return self._then_rest(self.ask(server.hold, (make, argument), limits))

    def call(
        self,
        function: Callable[[Any, Argument], Result],
        argument: Argument,
        limits: Limits = NO_LIMITS,
    ) -> Result | Failure:
        """Run `function(held, argument)` in the worker, then suspend it and its children."""
        return self._then_rest(self.ask(server.call_held, (function, argument), limits))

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
        result, self.peak_bytes = pickle.loads(reply)
        return self._end(fault) if (fault := _memory_fault(self.peak_bytes, limits)) else result

    def close(self) -> None:
        """Kill the worker and whatever it started."""
        if not self._ended:
            self._end(Failure("error", "the worker was closed"))

    def _then_rest(self, result: Result) -> Result:
        # Or its spinning thread pools would take a processor from the worker that is timed next.
        if not self._ended and sys.platform == "linux":
            server.signal_group(self.pid, signal.SIGSTOP)
        return result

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
        code, last_words = self._reap()
        self._ended = cause or died(code, last_words, kernel_kills() > self._kills)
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
