"""Runs functions in isolated processes, one at a time.

multiprocessing's forkserver would run the user's script again in each worker, and is shared by the
whole program, so it would keep the first sweep's environment.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, TypeVar

from dcabench.runner.server import Failure, Request, death, preload

Argument = TypeVar("Argument")
Result = TypeVar("Result")

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CAN_FORK = sys.platform == "linux"  # macOS's system libraries do not survive it


class _Server:
    def __init__(self, threads: int) -> None:
        environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads))
        environment["PYTHONPATH"] = os.pathsep.join(sys.path)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", "from dcabench.runner.server import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # Ctrl-C reaches the parent alone, which then closes this
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: Request) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None
        assert replies is not None
        try:
            pickle.dump(request, requests)
            requests.flush()
            return pickle.load(replies)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            return death(self._process.wait(), request.timeout)

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()  # on Linux its worker dies with it


class Workers:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._modules: list[str] = []
        self._server = _Server(threads)

    def preload(self, module: str) -> float | None:
        """Import `module` for all later workers. If that fails, those that need it will say why."""
        seconds = self._running().ask(Request(preload, module, fork=False))
        if isinstance(seconds, Failure):
            return None
        self._modules.append(module)
        return float(seconds)

    def run(
        self,
        function: Callable[[Argument], Result],
        argument: Argument,
        *,
        cuda: bool = False,
        timeout: float | None = None,
    ) -> Result | Failure:
        """CUDA work gets a fresh interpreter."""
        if _CAN_FORK and not cuda:
            result: Result | Failure = self._running().ask(
                Request(function, argument, True, timeout)
            )
        else:
            with closing(self._start()) as server:
                result = server.ask(Request(function, argument, False, timeout))
        return result

    def close(self) -> None:
        self._server.close()

    def _start(self) -> _Server:
        server = _Server(self._threads)
        for module in self._modules:
            server.ask(Request(preload, module, fork=False))
        return server

    def _running(self) -> _Server:
        if not self._server.alive:
            self._server.close()
            self._server = self._start()
        return self._server
