"""The fork server behind `workers`: a process that only imports modules and forks workers.

Importing torch takes seconds and forking milliseconds. Nothing is computed here, because a fork
after torch has started threads or CUDA can hang.
"""

import faulthandler
import gc
import importlib
import os
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import Any, TypeVar

from dcabench.core.processes import die_with
from dcabench.runner.failures import raised
from dcabench.runner.limits import peak_resident_bytes

Result = TypeVar("Result")

FORK = b"fork"  # a request that is followed by the new worker's end of its connection
_held: list[object] = []


def preload(module: str) -> float:
    """Import `module`, which compiles its kernels if the cache lacks them; return the seconds."""
    start = time.perf_counter()
    importlib.import_module(module)
    gc.freeze()  # or every worker's collector would walk, and so copy, all that was imported
    return time.perf_counter() - start


def signal_group(leader: int, number: int) -> None:
    """Signal a process and whatever it started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def hold(request: tuple[Callable[[Any], object], Any]) -> None:
    make, argument = request
    _held[:] = [make(argument)]


def call_held(request: tuple[Callable[[Any, Any], Result], Any]) -> Result:
    function, argument = request
    return function(_held[0], argument)


def reap(worker: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])


def _answer(request: bytes) -> bytes:
    """Run a pickled request, and pickle its result with this process's peak memory."""
    try:
        function, argument = pickle.loads(request)
        return pickle.dumps((function(argument), peak_resident_bytes(os.getpid())))
    except BaseException as error:  # a plug-in may even call sys.exit
        return pickle.dumps((raised(error), 0))
    finally:
        sys.stdout.flush()


def _fork(parent: Connection) -> int:
    server, connection = os.getpid(), recv_handle(parent)
    if (child := os.fork()) == 0:
        try:
            parent.close()
            os.setpgid(0, 0)
            die_with(server)
            _answer_all(connection)
        finally:
            os._exit(1)
    with suppress(ProcessLookupError):
        os.setpgid(child, child)  # on both sides, so that neither can come too late
    os.close(connection)
    return child


def _answer_all(connection: int) -> None:
    os.set_inheritable(connection, False)
    with Connection(connection) as parent, suppress(EOFError, ConnectionError):
        while True:
            if (request := parent.recv_bytes()) == FORK:
                parent.send(_fork(parent))
            else:
                parent.send_bytes(_answer(request))


def serve(parent_id: int, connection: int, last_words: int) -> None:
    die_with(parent_id)
    faulthandler.enable(last_words, all_threads=False)
    _answer_all(connection)
