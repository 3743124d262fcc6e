"""The far side of `workers`: a process that only imports, and forks a worker for each request.

Importing torch takes seconds and forking milliseconds. Nothing is computed here, because a fork
after torch has started threads or CUDA can hang.
"""

import ctypes
import gc
import importlib
import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dcabench.core.errors import WrongAnswerError
from dcabench.core.records import Status

_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True, slots=True)
class Request:
    function: Callable[[Any], Any]
    argument: Any
    fork: bool
    timeout: float | None = None


@dataclass(frozen=True, slots=True)
class Failure:
    status: Status
    detail: str
    traceback: str = ""


def preload(module: str) -> float:
    """Import `module`, which compiles its kernels if the cache lacks them; return the seconds."""
    start = time.perf_counter()
    importlib.import_module(module)
    gc.freeze()  # or every worker's collector would walk, and so copy, all that was imported
    return time.perf_counter() - start


def death(exit_code: int, timeout: float | None) -> Failure:
    """What it means that a worker ended without an answer."""
    if exit_code >= 0:
        return Failure("error", f"the worker exited with code {exit_code}")
    if timeout is not None and -exit_code == signal.SIGALRM:
        return Failure("timeout", f"a worker ran past --timeout {timeout:g} s")
    return Failure(
        "error", f"the worker died of signal {-exit_code}: {signal.strsignal(-exit_code)}"
    )


def _answer(request: Request) -> bytes:
    if request.timeout is not None:
        signal.setitimer(signal.ITIMER_REAL, request.timeout)  # kills even inside a kernel
    try:
        return pickle.dumps(request.function(request.argument))
    except Exception as error:
        return pickle.dumps(_failure(error))
    finally:
        sys.stdout.flush()
        if request.timeout is not None:
            signal.setitimer(signal.ITIMER_REAL, 0)


def _failure(error: Exception) -> Failure:
    if isinstance(error, WrongAnswerError):
        return Failure("error", f"wrong answer: {error}")
    detail = f"{type(error).__name__}: {error}".splitlines()[0]
    # torch reports a failed host allocation as a plain RuntimeError.
    if isinstance(error, MemoryError) or "OutOfMemory" in detail or "DefaultCPUAllocator" in detail:
        return Failure("oom", detail)
    return Failure("error", detail, traceback.format_exc())


def _answer_in_child(request: Request) -> bytes:
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        code = 1
        try:
            _die_with_parent()
            with os.fdopen(writing, "wb") as pipe:
                pipe.write(_answer(request))
            code = 0
        finally:
            os._exit(code)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        answer = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return answer if answer and code == 0 else pickle.dumps(death(code, request.timeout))


def _die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def serve() -> None:
    _die_with_parent()
    with os.fdopen(os.dup(1), "wb") as replies, suppress(EOFError):
        os.dup2(2, 1)  # what a method prints must not get among the replies
        while True:
            request: Request = pickle.load(sys.stdin.buffer)
            replies.write(_answer_in_child(request) if request.fork else _answer(request))
            replies.flush()
