"""What runs inside a fork server, which only imports modules and forks workers, and inside those.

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
from functools import cache
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import Any, NamedTuple, TypeVar

from dcabench.core.errors import UsageError
from dcabench.core.processes import die_with
from dcabench.measure.workers.failures import Failure, raised
from dcabench.measure.workers.limits import peak_resident_bytes
from dcabench.meters.timing import running_clock
from dcabench.meters.tree import process_status
from dcabench.registry import load_method, method_names

Result = TypeVar("Result")

FORK = b"fork"  # a request that is followed by the new worker's end of its connection
_held: list[object] = []


class Imports(NamedTuple):
    """What a method itself needs, without the harness or its other backends."""

    method: str
    bases: tuple[str, ...]  # dcabench's own modules that it builds on
    modules: tuple[str, ...]  # its backend's


class Footprint(NamedTuple):
    """What importing a method costs. The sizes are resident bytes of this process."""

    bare: int  # Python, NumPy and the base classes
    imported: int  # with the method
    peak: int  # while importing it
    seconds: float


@cache  # a worker gets the answer of the server that it was forked from
def import_alone(imports: Imports) -> Footprint:
    method_names()  # looking methods up is not the method's cost
    for module in imports.bases:
        importlib.import_module(module)
    before, start = process_status(os.getpid()), running_clock()
    load_method(imports.method)
    for module in imports.modules:
        importlib.import_module(module)
    seconds = running_clock() - start
    gc.freeze()
    after = process_status(os.getpid())
    return Footprint(before.get("VmRSS", 0), after.get("VmRSS", 0), after.get("VmHWM", 0), seconds)


def import_method(name: str) -> Failure | None:
    """Import a method. Raise UsageError for a wrong name, and return a broken plug-in's fault."""
    try:
        load_method(name)
    except UsageError as error:
        if error.__cause__ is None:
            raise
        return raised(error.__cause__)
    return None


def preload(module: str) -> float:
    """Import `module`, which compiles its kernels if the cache lacks them; return the seconds."""
    start = time.perf_counter()
    importlib.import_module(module)
    gc.freeze()  # or every worker's collector would walk, and so copy, all that was imported
    return time.perf_counter() - start


def attempt(requests: list[tuple[Callable[[Any], object], Any]]) -> None:
    """Make these imports. If one fails, the worker that needs it will fail too, and say why."""
    for function, argument in requests:
        with suppress(Exception, SystemExit):
            function(argument)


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


def serve(parent_id: int, connection: int, crash_log: int) -> None:
    die_with(parent_id)
    faulthandler.enable(crash_log, all_threads=False)
    _answer_all(connection)
