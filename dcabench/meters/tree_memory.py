"""The resident memory of a process tree, with shared pages counted once.

Adding up resident sizes would count a shared page twice. Adding up proportional sizes would give
away the share of every process outside the tree, such as the server that a worker is forked from.
"""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from dcabench.meters.clock import Clock
from dcabench.meters.tree import ProcessTree, process_status, read_stat, reset_peak

_INTERVAL_S = 0.001
_REST = 5  # reading the mappings is slow, so it gets one part in this many of the time
_FILE_STEP_BYTES = 256 * 1024  # or sooner, once a process has mapped this much more
_FIELDS = (b"Rss:", b"Pss:", b"Private_Clean:", b"Private_Dirty:", b"Anonymous:")


class _Process(NamedTuple):
    pid: int
    forked: bool  # it has new memory, and so is another to us, once it starts a program


class _Sizes(NamedTuple):
    """A process's resident bytes: now, at its peak, and of files. All 0 if it is gone."""

    now: int
    most: int
    files: int

    @classmethod
    def of(cls, pid: int) -> "_Sizes":
        status = process_status(pid)
        return cls(*(status.get(name, 0) for name in ("VmRSS", "VmHWM", "RssFile")))


@dataclass(slots=True)
class Watch:
    start_bytes: int
    peak_bytes: int
    alone: bool = True  # no other process was seen


class TreeMemory:
    def __init__(self, tree: ProcessTree) -> None:
        self._tree = tree
        self._own_files: Counter[bytes] | None = None
        self._shared: dict[_Process, int] = {}  # bytes that another process accounts for
        self._files: dict[_Process, int] = {}  # its resident files when that was found
        self._due = 0.0
        self._lock = threading.Lock()  # `level` may be called during a watch
        self.latest = Watch(0, 0)

    def level(self) -> int:
        """The bytes that the process tree holds now."""
        return self._total(attrgetter("now"))

    def peak(self) -> int:
        """The bytes that its living processes need if all are at their high-water marks at once."""
        return self._total(attrgetter("most"))

    def _total(self, read: Callable[[_Sizes], int]) -> int:
        sizes = {one: _Sizes.of(one.pid) for one in self._others()}
        with self._lock:
            self._own_files = None
            self._find_shared(sizes)
        others = sum(max(0, read(size) - self._shared[one]) for one, size in sizes.items())
        return read(_Sizes.of(os.getpid())) + others

    @contextmanager
    def watch(self) -> Iterator[Watch]:
        """Track the tree's peak memory in a block. High-water marks catch peaks between samples."""
        level, own = self.level(), _Process(os.getpid(), forked=False)
        self.latest = watch = Watch(level, level)
        marks: dict[_Process, int] = {}
        for one in [own, *self._others()]:
            with suppress(OSError):
                reset_peak(Path(f"/proc/{one.pid}"))
            marks[one] = _Sizes.of(one.pid).most

        def sample() -> None:
            sizes = {one: _Sizes.of(one.pid) for one in self._others()}
            watch.alone &= not sizes
            own_size = _Sizes.of(own.pid)
            with self._lock:
                if self._is_stale(sizes):
                    self._find_shared(sizes)
            total = 0
            for one, size in (sizes | {own: own_size}).items():
                highest = size.most if size.most > marks.get(one, 0) else size.now
                total += max(0, highest - self._shared.get(one, 0))
                marks[one] = size.most
            watch.peak_bytes = max(watch.peak_bytes, total)

        with Clock().every(_INTERVAL_S, sample):
            yield watch
        sample()

    def _others(self) -> list[_Process]:
        found = []
        for pid in self._tree.others():
            if stat := read_stat(pid):
                parent = read_stat(stat.parent) if stat.forked else None
                if parent is None or parent.size != stat.size:  # after vfork they are one memory
                    found.append(_Process(pid, stat.forked))
        return found

    def _is_stale(self, sizes: dict[_Process, _Sizes]) -> bool:
        return time.perf_counter() > self._due or any(
            one not in self._files or abs(size.files - self._files[one]) > _FILE_STEP_BYTES
            for one, size in sizes.items()
        )

    def _find_shared(self, sizes: dict[_Process, _Sizes]) -> None:
        if not sizes:
            return
        if self._own_files is None:
            self._own_files = Counter()
            _repeated_bytes(os.getpid(), self._own_files, our_fork=False)
        start, counted, own = time.perf_counter(), self._own_files.copy(), read_stat(os.getpid())
        for one, size in sizes.items():
            stat = read_stat(one.pid)
            ours = bool(one.forked and stat and own and stat.stack == own.stack)
            shared = _repeated_bytes(one.pid, counted, our_fork=ours)
            after = read_stat(one.pid)
            if not (after and after.size[1] and after.forked == one.forked):  # gone meanwhile
                known = self._shared.get(one, size.now - size.files if one.forked else 0)
                shared = known + size.files - self._files.get(one, 0)
            self._shared[one], self._files[one] = shared, size.files
        self._due = start + _REST * (time.perf_counter() - start)


def _repeated_bytes(pid: int, counted: Counter[bytes], *, our_fork: bool) -> int:
    """Count a process's resident bytes that other processes of the tree already account for.

    `counted` holds the bytes of each file that are accounted for, and gains this process's.
    """
    repeated = 0
    resident: Counter[bytes] = Counter()
    private: Counter[bytes] = Counter()
    for file, (rss, pss, clean, dirty, anonymous) in _mappings(pid):
        if our_fork:  # what it has not written is ours
            repeated += max(0, anonymous - clean - dirty)
        elif anonymous == rss:  # it shares only with its own forks, which are in the tree
            repeated += rss - pss
        resident[file] += rss - anonymous
        private[file] += max(0, clean + dirty - anonymous)
    for file, size in resident.items():
        new = max(private[file], size - counted[file])
        counted[file] += new
        repeated += size - new
    return repeated


def _mappings(pid: int) -> Iterator[tuple[bytes, list[int]]]:
    """Each mapping's device and inode, and its `_FIELDS` in bytes."""
    file, values = b"", {}
    with suppress(OSError), Path(f"/proc/{pid}/smaps").open("rb") as lines:
        for line in lines:
            if line.startswith(_FIELDS):
                name, size, _ = line.split()
                values[name] = int(size) * 1024
            elif line.startswith(b"VmFlags:"):  # a mapping's last line
                yield file, [values[name] for name in _FIELDS]
            elif not line[:1].isupper():
                file = b" ".join(line.split()[3:5])
