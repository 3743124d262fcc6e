"""Runs a program, and stops it and all its descendants once its owner lets go or dies.

    python -I -S keeper.py OWNER_PID SOCKET_FD PROGRAM [ARGUMENT ...]

An owner that is killed cannot clean up, so this is a process of its own. It writes to the socket
a line with the program's exit code, and at the end the tail of the program's stderr. Its memory is
charged to the linker, so it imports next to nothing.
"""

import ctypes
import os
import select
import signal
import sys
import time

GRACE_S = 2.0  # from SIGTERM to SIGKILL
_TAIL_BYTES = 4096
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value))


def _start(words: list[str], stderr: int) -> int:
    """Start the program in a process group of its own, and return its pid."""
    if pid := os.fork():
        return pid
    try:
        os.dup2(stderr, 2)
        os.setpgid(0, 0)
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvp(words[0], words)
    except OSError as error:
        os.write(2, f"it cannot be run: {error.strerror}".encode())
    finally:
        os._exit(127)


def _children() -> list[int]:
    """This process's children on Linux, including descendants whose parents have died."""
    found = []
    for name in os.listdir("/proc") if sys.platform == "linux" else []:  # noqa: PTH208
        if name.isdigit():
            try:
                with open(f"/proc/{name}/stat", "rb") as file:  # noqa: PTH123
                    if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                        found.append(int(name))
            except (OSError, IndexError):  # it has just ended
                continue
    return found


class _Keeper:
    def __init__(self, line: int, words: list[str]) -> None:
        self._line, self._tail = line, b""
        # Our end stays open, so that the pipe never reads as closed.
        self._stderr, theirs = os.pipe()
        self._signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        self._events = select.poll()
        for descriptor in (line, self._stderr, self._signals):
            self._events.register(descriptor, select.POLLIN)
        self._program = _start(words, theirs)
        os.close(0)  # the pipes are the program's alone
        os.close(1)

    def watch(self, owner: int) -> None:
        # A fork of the owner may hold the socket open after the owner's death.
        while os.getppid() == owner and not self._wait(0.5):
            self._reap()
        self._events.unregister(self._line)

    def stop(self) -> None:
        deadline, told = time.monotonic() + GRACE_S, set[int]()
        while self._reap():
            late = time.monotonic() > deadline
            strays = {pid for pid in _children() if os.getpgid(pid) != self._program}
            for target in strays | {-self._program}:
                if late or target not in told:
                    _signal(target, signal.SIGKILL if late else signal.SIGTERM)
                    told.add(target)
            self._wait(0.05)
        if sys.platform != "linux":  # where orphans do not become our children
            _signal(-self._program, signal.SIGKILL)
        self._wait(0)
        self._report(self._tail)

    def _wait(self, seconds: float) -> bool:
        """Wait for anything to happen. Returns whether we are asked to stop."""
        ready = dict(self._events.poll(1000 * seconds))
        if self._stderr in ready:
            self._tail = (self._tail + os.read(self._stderr, 1 << 16))[-_TAIL_BYTES:]
        signals = os.read(self._signals, 1 << 10) if self._signals in ready else b""
        return self._line in ready or signal.SIGTERM in signals

    def _reap(self) -> bool:
        """Collect the children that have ended. Returns whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._program:
                    self._report(b"%d\n" % os.waitstatus_to_exitcode(ended[1]))
        except ChildProcessError:
            return False
        return True

    def _report(self, message: bytes) -> None:
        try:
            os.write(self._line, message)
        except OSError:  # the owner is dead
            return


def _signal(target: int, number: int) -> None:
    try:
        os.kill(target, number)
    except (ProcessLookupError, PermissionError):
        return


def main(owner: str, line: str, *words: str) -> None:
    os.set_inheritable(int(line), False)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # a daemon stays in the tree, to be metered and stopped
    keeper = _Keeper(int(line), list(words))
    try:
        keeper.watch(int(owner))
    finally:
        keeper.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
