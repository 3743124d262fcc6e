"""Text linkers with a known total memory, processor time or latency. They import nothing large."""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from dcabench import TextLinker

# Holds argv[1] MiB, and spends argv[2] seconds of processor time on each line, pipes included.
_SERVER = """
import sys, time
held = b"x" * (int(sys.argv[1]) << 20)
end = time.process_time()
for line in sys.stdin:
    end += float(sys.argv[2])
    while time.process_time() < end:
        pass
    print(flush=True)
"""
FAST_S, SLOW_S, BUSY_S = 0.002, 0.010, 0.005
_CALLER_S = 0.001  # of `BUSY_S`, which the linker keeps for itself when a child does the rest


def _command(place: str, mib: int, busy_s: float) -> list[str]:
    server = [sys.executable, "-IS", "-c", _SERVER, str(mib), str(busy_s)]
    return ["sh", "-c", '"$@"; exit', "sh", *server] if "grandchild" in place else server


def _spin_until(end: float, clock: Callable[[], float]) -> None:
    while clock() < end:
        pass


class _Known(TextLinker):
    _child: "subprocess.Popen[bytes] | None" = None

    def link(self, document: Any) -> list[str | None]:
        self.work()
        return [None] * len(document.mentions)

    def work(self) -> None:
        if self._child and self._child.stdin and self._child.stdout:
            self._child.stdin.write(b"\n")
            self._child.stdout.readline()

    def start(self, command: list[str]) -> None:
        """Nothing here stops it, so the first load's child outlives its linker."""
        self._child = subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


@dataclass(frozen=True, slots=True)
class Load:
    place: Literal[
        "model", "forked-model", "child", "grandchild", "brief-child", "brief-grandchild"
    ] = "model"
    mib: int = 50


class Hold(_Known):
    """A brief process lives for one call. Two idle forks share a forked model."""

    settings: ClassVar[Any] = Load

    def setup(self) -> None:
        place, mib = self.settings.place, self.settings.mib
        if place.endswith("model"):
            self._held = b"x" * (mib << 20)
        elif not place.startswith("brief"):
            self.start(_command(place, mib, 0))
        for _ in range(2 if place == "forked-model" else 0):
            if os.fork() == 0:
                time.sleep(600)  # it is killed with the worker
                os._exit(0)

    def work(self) -> None:
        start = time.perf_counter()
        if self.settings.place.startswith("brief"):
            command = _command(self.settings.place, self.settings.mib, FAST_S)
            subprocess.run(command, input=b"\n", stdout=subprocess.DEVNULL, check=True)
        super().work()
        # Computes for as long as it waited, since a method that mostly waits has no total memory.
        _spin_until(2 * time.perf_counter() - start, time.perf_counter)


@dataclass(frozen=True, slots=True)
class Place:
    place: Literal["model", "child", "grandchild"] = "model"


class Busy(_Known):
    """Uses `BUSY_S` of processor time a call, and sleeps as long, so wall time is no stand-in.

    Sleeping and pipes cost processor time too, so it computes last, for what is left.
    """

    settings: ClassVar[Any] = Place

    def setup(self) -> None:
        if self.settings.place != "model":
            self.start(_command(self.settings.place, 0, BUSY_S - _CALLER_S))

    def work(self) -> None:
        end = time.process_time() + (_CALLER_S if self._child else BUSY_S)
        super().work()
        time.sleep(BUSY_S)
        _spin_until(end, time.process_time)


class Fixed(_Known):
    """Every call takes `SLOW_S`."""

    def work(self) -> None:
        _spin_until(time.perf_counter() + SLOW_S, time.perf_counter)


class Loop(_Known):
    """A fixed amount of computing, which touches next to no memory."""

    def work(self) -> None:
        sum(range(100_000))


class Uneven(_Known):
    """Every seventh call is slow, whichever document it gets."""

    def setup(self) -> None:
        self._durations = itertools.cycle([FAST_S] * 6 + [SLOW_S])

    def work(self) -> None:
        _spin_until(time.perf_counter() + next(self._durations), time.perf_counter)
