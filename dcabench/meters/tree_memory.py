"""The resident memory of a process tree, with shared pages counted once.

Adding up resident sizes would count a shared page twice. Adding up proportional sizes would give
away the share of every process outside the tree, such as the server that a worker is forked from.
"""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from dcabench.meters.clock import Clock
from dcabench.meters.resident import process_status
from dcabench.meters.tree import ProcessTree, read_stat

_INTERVAL_S = 0.001
_REST = 5  # reading the mappings is slow, so it gets one part in this many of the time
_FIELDS = (b"Rss:", b"Pss:", b"Private_Clean:", b"Private_Dirty:", b"Anonymous:")


@dataclass(slots=True)
class Watch:
    start_bytes: int
    peak_bytes: int
    alone: bool = True  # no other process was seen


class TreeMemory:
    def __init__(self, tree: ProcessTree) -> None:
        self._tree = tree
        self._own_files: Counter[bytes] | None = None

    def level(self) -> int:
        """What the tree holds now."""
        others = self._others()
        self._own_files = None
        shared = self._shared(others)
        sizes = (max(0, _sizes(key[0])[0] - shared[key]) for key in others)
        return _sizes(os.getpid())[0] + sum(sizes)

    @contextmanager
    def watch(self) -> Iterator[Watch]:
        """Follow the peak. Each process's high-water mark shows what came between two samples."""
        level = self.level()
        watch, own = Watch(level, level), (os.getpid(), False)
        shared: dict[tuple[int, bool], int] = {}
        marks: dict[tuple[int, bool], int] = {}
        due = 0.0
        for key in [own, *self._others()]:
            with suppress(OSError):
                Path(f"/proc/{key[0]}/clear_refs").write_bytes(b"5")
            marks[key] = _sizes(key[0])[1]

        def sample() -> None:
            nonlocal shared, due
            others, now = self._others(), time.perf_counter()
            sizes = {key: _sizes(key[0]) for key in [*others, own]}
            if others and (now > due or not shared.keys() >= set(others)):
                # A process that has just ended shows no mappings.
                shared = {k: v or shared.get(k, 0) for k, v in self._shared(others).items()}
                due = now + _REST * (time.perf_counter() - now)
            total = 0
            for key, (size, mark) in sizes.items():
                total += max(0, (mark if mark > marks.get(key, 0) else size) - shared.get(key, 0))
                marks[key] = mark
            watch.peak_bytes = max(watch.peak_bytes, total)
            watch.alone &= not others

        with Clock().every(_INTERVAL_S, sample):
            yield watch
        sample()

    def _others(self) -> list[tuple[int, bool]]:
        """Each with whether it is a fork, since it has new memory once it starts a program."""
        found = []
        for pid in self._tree.others():
            if stat := read_stat(pid):
                parent = read_stat(stat.parent) if stat.forked else None
                if parent is None or parent.size != stat.size:  # after vfork they are one memory
                    found.append((pid, stat.forked))
        return found

    def _shared(self, others: list[tuple[int, bool]]) -> dict[tuple[int, bool], int]:
        """For each process, the resident bytes that another one accounts for."""
        if not others:
            return {}
        if self._own_files is None:
            self._own_files = Counter()
            _repeated_bytes(os.getpid(), self._own_files, our_fork=False)
        files, own = self._own_files.copy(), read_stat(os.getpid())
        shared = {}
        for pid, forked in others:
            stat = read_stat(pid)
            ours = bool(stat and own and stat.stack == own.stack)
            shared[pid, forked] = _repeated_bytes(pid, files, our_fork=ours and forked)
        return shared


def _sizes(pid: int) -> tuple[int, int]:
    """Resident bytes now, and at most. A process that is gone has none."""
    status = process_status(pid)
    return status.get("VmRSS", 0), status.get("VmHWM", 0)


def _repeated_bytes(pid: int, counted: Counter[bytes], *, our_fork: bool) -> int:
    """`counted` holds the bytes of each file that are accounted for, and gains this process's."""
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
