"""Linkers whose time, accuracy or memory is easy to get wrong.

They sleep on a made-up clock, so their times do not depend on the machine's speed. A test sets
MADE_UP_CLOCK to its own process id, and the processes that it starts then use that clock.
"""

import os
import random
import socket
import time
from pathlib import Path

from dcabench import TextLinker
from dcabench.meters import timing

_slept = 0.0


def sleep(seconds):
    global _slept
    _slept += seconds


def _use_made_up_clock():
    real, start, waited = time.perf_counter, time.perf_counter(), timing.waited_s()
    time.perf_counter = lambda: start + (real() - start) / 100 + _slept
    timing.waited_s = lambda *_: waited
    timing.Stopwatch._scheduling = lambda _: (_slept, 0)  # it slept, and never had to wait


if os.environ.get("MADE_UP_CLOCK") not in (None, str(os.getpid())):
    _use_made_up_clock()


def first(document):
    return [mention.candidates[0].id for mention in document.mentions]


class Steady(TextLinker):
    def link(self, document):
        sleep(0.003)
        return first(document)


class Stall(TextLinker):
    """1 ms a document, and a pause of 250 ms every 50: 6 ms a document."""

    calls, usual_s, pause_s, period = 0, 0.001, 0.25, 50

    def link(self, document):
        self.calls += 1
        sleep(self.usual_s + self.pause_s * (self.calls % self.period == 0))
        return first(document)


class NewPause(Stall):
    usual_s, pause_s, period = 0.003, 0.05, 60


class RareStall(Stall):
    usual_s, pause_s, period = 0.01, 2, 100


class Quota(Steady):
    """A client whose quota ends after twelve calls, and that then answers nothing, at once."""

    calls = 0

    def link(self, document):
        self.calls += 1
        sleep(5e-4)
        return super().link(document) if self.calls <= 12 else [None] * len(document.mentions)


class SlowQuota(Steady):
    """So slow that a worker times few passes, of which the first spends its quota."""

    calls = 0

    def link(self, document):
        self.calls += 1
        sleep(0.09)
        return first(document) if self.calls <= 12 else [None] * len(document.mentions)


class Unstable(Steady):
    """Its answers depend on the interpreter, as the order of a set of strings does."""

    def setup(self):
        interpreters = Path(os.environ["MADE_UP_LOG"])
        with interpreters.open("a") as log:
            print(hash("seeded anew by each interpreter"), file=log)
        self.position = len(set(interpreters.read_text().split())) > 1

    def link(self, document):
        sleep(0.003)
        return [mention.candidates[self.position].id for mention in document.mentions]


class Unlucky(Steady):
    """Is 10% slower in the workers of its first `times` interpreters."""

    times = 0

    def setup(self):
        servers = Path(f"{os.environ['MADE_UP_LOG']}.{self.times}")
        with servers.open("a") as log:
            print(os.getppid(), file=log)
        self.extra_s = 3e-4 * (
            str(os.getppid()) in [*dict.fromkeys(servers.read_text().split())][: self.times]
        )

    def link(self, document):
        sleep(self.extra_s)
        return super().link(document)


class Sampling(Steady):
    def setup(self):
        self.random = random.Random(os.getpid())

    def link(self, document):
        sleep(0.003)
        return [self.random.choice(mention.candidates).id for mention in document.mentions]


class Leak(Steady):
    def setup(self):
        self.kept = []

    def link(self, document):
        self.kept.append(b"x" * 50_000)
        return super().link(document)


class Memo(Steady):
    """Keeps something of each document, but only once."""

    def setup(self):
        self.kept = {}

    def link(self, document):
        self.kept.setdefault(document.id, b"x" * (50_000 + len(self.kept)))
        return super().link(document)


class SlowStart(Steady):
    def setup(self):
        sleep(2)


class Titles(Steady):
    def link(self, document):
        sleep(0.003)
        return [mention.candidates[0].title for mention in document.mentions]


class MalformedOnce(Steady):
    """Gives one malformed answer in the whole sweep."""

    def link(self, document):
        if not (flag := Path(f"{os.environ['MADE_UP_LOG']}.malformed")).exists():
            flag.touch()
            return []
        return super().link(document)


class Client(TextLinker):
    """Leaves its work to a server on the port MADE_UP_PORT, and does not say so."""

    def link(self, document):
        with socket.create_connection(("127.0.0.1", int(os.environ["MADE_UP_PORT"]))) as server:
            server.recv(1)
        sleep(0.05)
        return first(document)
