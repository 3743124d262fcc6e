"""Runs a user's program for as long as its `Program` object lives."""

import os
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import weakref
from contextlib import suppress
from pathlib import Path

import psutil

from dcabench.core.errors import UsageError

_KEEPER = str(Path(__file__).with_name("keeper.py"))
_STOP_S = 10  # the keeper's grace, and time for the kernel to free a large model
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
)
_SHELL_OPERATORS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"}
_CLIENTS = {"docker", "kubectl", "ssh"}  # their work is done by processes that are not theirs


def split_command(run: str) -> list[str]:
    """Split `run` into a program and its arguments. Errors quote no argument: it may be secret."""
    try:
        words = [os.path.expanduser(word) for word in shlex.split(run)]  # noqa: PTH111
    except ValueError as error:
        raise UsageError(f"bad setting run: {str(error).lower()}") from None
    if not words:
        raise UsageError("the setting run is empty; valid: --set run='PROGRAM ARGS'")
    if operators := _SHELL_OPERATORS.intersection(words):
        raise UsageError(
            f"run uses no shell, so {min(operators)} means nothing; put it in a script"
        )
    if shutil.which(words[0]) is None:
        name, assigns, _ = words[0].partition("=")
        if assigns:
            raise UsageError(f"run uses no shell; to set a variable, start it with env {name}=")
        raise UsageError(f"run: {Path(name).name!r} is not found, or is not executable")
    return words


def why_unmetered(run: str) -> str:
    name = Path(split_command(run)[0]).name
    return f"{name} runs the linker outside the process tree" if name in _CLIENTS else ""


class Program:
    """A running program. With `piped` we get its stdin and stdout; otherwise stdout is dropped."""

    def __init__(self, run: str, threads: int, *, piped: bool) -> None:
        words = split_command(run)
        environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads))
        # A worker's lists all of dcabench's own environment, which would shadow the program's.
        environment.pop("PYTHONPATH", None)
        self._line, theirs = socket.socketpair()
        stream = subprocess.PIPE if piped else subprocess.DEVNULL
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-IS", _KEEPER, str(os.getpid()), str(theirs.fileno()), *words],
                bufsize=0,
                stdin=stream,
                stdout=stream,
                env=environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # or it would be killed with a worker, before its work
            )
        self._report = bytearray()
        self._stop = weakref.finalize(
            self, _stop, os.getpid(), self.process, self._line, self._report
        )

    @property
    def stopped(self) -> bool:
        return not self._stop.alive

    def fileno(self) -> int:
        """A file descriptor that becomes readable when the program ends."""
        return self._line.fileno()

    def ending(self, wait_s: float = 0) -> str | None:
        """Say how the program ended, or None while it, or what it launched, still runs."""
        events = select.poll()
        events.register(self._line, select.POLLIN)
        if not events.poll(1000 * wait_s):
            return None
        first = self._line.recv(16, socket.MSG_PEEK).partition(b"\n")[0]
        code = int(first) if first else -signal.SIGKILL  # it dies with its keeper
        if code < 0:
            return f"died of signal {-code} ({signal.strsignal(-code)})"
        if code == 0 and psutil.Process(self.process.pid).children():
            return None
        return f"exited with code {code}"

    def stop(self) -> str:
        """Stop the program, and return the tail of its stderr."""
        self._stop()
        return self._report.partition(b"\n")[2].decode(errors="replace")


def _stop(
    owner: int, keeper: "subprocess.Popen[bytes]", line: socket.socket, report: bytearray
) -> None:
    if os.getpid() != owner:  # a fork of the owner is ending
        return
    with line, keeper:
        line.settimeout(_STOP_S)
        with suppress(OSError):
            line.shutdown(socket.SHUT_WR)
            while part := line.recv(1 << 16):
                report += part
        keeper.kill()  # it has ended, unless a child of its own cannot be killed
