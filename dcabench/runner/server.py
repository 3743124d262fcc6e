"""The far side of `workers`: a process that only imports, and forks a worker for each request.

Importing torch takes seconds and forking milliseconds. Nothing is computed here, because a fork
after torch has started threads or CUDA can hang.

A request gets two replies: the id of the process that serves it, then an answer or an exit code.
"""

import faulthandler
import gc
import importlib
import os
import pickle
import signal
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from dcabench.core.processes import die_with
from dcabench.runner.failures import Failure, raised
from dcabench.runner.limits import peak_resident_bytes

__all__ = ["Failure", "kill_group", "preload", "serve"]


def preload(module: str) -> float:
    """Import `module`, which compiles its kernels if the cache lacks them; return the seconds."""
    start = time.perf_counter()
    importlib.import_module(module)
    gc.freeze()  # or every worker's collector would walk, and so copy, all that was imported
    return time.perf_counter() - start


def kill_group(leader: int) -> None:
    """Kill a process and whatever it started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _answer(request: bytes) -> bytes:
    """The result, and this process's peak memory."""
    try:
        function, argument = pickle.loads(request)
        return pickle.dumps((function(argument), peak_resident_bytes(os.getpid())))
    except BaseException as error:  # a plug-in may even call sys.exit
        return pickle.dumps((raised(error), 0))
    finally:
        sys.stdout.flush()


def _answer_in_child(request: bytes, parent: Connection) -> bytes | int:
    server = os.getpid()
    # A file, since a pipe would stay open in any process that the worker leaves behind.
    with os.fdopen(os.memfd_create("answer"), "w+b") as file:
        if (child := os.fork()) == 0:
            code = 1
            try:
                parent.close()
                os.setpgid(0, 0)
                die_with(server)
                file.write(_answer(request))
                file.flush()
                code = 0
            finally:
                os._exit(code)
        with suppress(ProcessLookupError):
            os.setpgid(child, child)  # on both sides, so that neither can come too late
        parent.send(child)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        kill_group(child)
        file.seek(0)
        return (file.read() if code == 0 else b"") or code


def serve(parent_id: int, connection: int, last_words: int) -> None:
    die_with(parent_id)
    faulthandler.enable(last_words, all_threads=False)
    os.set_inheritable(connection, False)
    with Connection(connection) as parent, suppress(EOFError, ConnectionError):
        while True:
            request, fork = parent.recv()
            if not fork:
                parent.send(os.getpid())
            parent.send(_answer_in_child(request, parent) if fork else _answer(request))
