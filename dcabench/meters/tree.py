"""A method's process tree, read from Linux's /proc, and the load that other programs add.

The tree is this process, its descendants, and any processes that the method names.
"""

import os
import re
import resource
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import psutil

Result = TypeVar("Result")

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC in <linux/sched.h>
_REST_S = 0.01  # a running process's clock may advance only with the kernel's tick
_SIZE = re.compile(r"^(VmRSS|VmHWM|RssFile|Rss|Anonymous):\s*(\d+) kB", re.MULTILINE)
_TICKS_PER_S = os.sysconf("SC_CLK_TCK")


class Stat(NamedTuple):
    """The fields of /proc/PID/stat that the meters use."""

    working: bool  # its main thread runs, or waits for a processor or a disk
    parent: int
    forked: bool  # it still runs its parent's program
    minor_faults: int
    major_faults: int
    reaped_s: float  # the processor time of the children that it has waited for
    started: int  # in ticks since the machine did
    size: tuple[int, int]  # virtual bytes, resident pages
    stack: int  # an address, which forks have in common


def read_stat(pid: int) -> Stat | None:
    """Read /proc/PID/stat, or return None if the process is gone."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return Stat(
            working=fields[0] in (b"R", b"D"),
            parent=int(fields[1]),
            forked=bool(int(fields[6]) & _FORKED_WITHOUT_EXEC),
            minor_faults=int(fields[7]),
            major_faults=int(fields[9]),
            reaped_s=(int(fields[13]) + int(fields[14])) / _TICKS_PER_S,
            started=int(fields[19]),
            size=(int(fields[20]), int(fields[21])),
            stack=int(fields[25]),
        )
    except (OSError, IndexError):
        return None


def process_status(pid: int, file: str = "status") -> dict[str, int]:
    """The sizes in a file of /proc/PID, in bytes. A process that is gone has none."""
    with suppress(OSError):
        text = Path(f"/proc/{pid}/{file}").read_text(errors="replace")
        return {name: int(size) * 1024 for name, size in _SIZE.findall(text)}
    return {}


def reset_peak(proc: Path) -> None:
    """Lower a process's VmHWM to its present size, given its folder in /proc, or raise OSError."""
    (proc / "clear_refs").write_bytes(b"5")  # write-only: only root may also open it for reading


class ProcessTree:
    """The processes that work for a method, from Linux's /proc.

    psutil would read every process of the machine on every look.
    """

    def __init__(self) -> None:
        own = read_stat(os.getpid())
        self.visible = own is not None
        self.named: Iterable[int] = ()  # processes that are not our descendants
        # What a method starts on import is a child of the server that this worker was forked from.
        self._ancestors = {os.getpid(), *([own.parent] if own and own.forked else [])}
        self._birth = own.started if own else 0, os.getpid()  # pids order the starts of one tick
        self._parents: dict[int, int] = {}  # of every process on the machine

    def others(self) -> list[int]:
        """The pids of the tree's other processes, parents first."""
        if not self.visible:
            return []
        alive = {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208
        known = {p: parent for p, parent in self._parents.items() if p in alive}
        for pid in alive:
            # An orphan gets a new parent; 0 is that of the first process.
            stale = pid not in known or (known[pid] and known[pid] not in alive)
            if stale and (stat := read_stat(pid)):
                known[pid] = 0 if self._is_other_worker(pid, stat) else stat.parent
        self._parents = known
        found = dict.fromkeys(pid for pid in self.named if pid in alive)
        parents = self._ancestors | found.keys()
        while parents := {p for p, of in known.items() if of in parents and p not in found}:
            found |= dict.fromkeys(parents)
        return [pid for pid in found if pid not in self._ancestors]

    def _is_other_worker(self, pid: int, stat: Stat) -> bool:
        """Whether a process is a fork of our server that leads its own group or came after us.

        A new worker is visible a moment before it has its group.
        """
        with suppress(OSError):
            served = stat.forked and stat.parent in self._ancestors - {os.getpid()}
            later = (stat.started, pid) > self._birth
            return served and (later or os.getpgid(pid) == pid != os.getsid(pid))
        return False

    def wait_until_idle(self, most_s: float) -> None:
        """Give the other processes time to finish starting."""
        deadline, idle = time.monotonic() + most_s, 0
        while idle < 3 and time.monotonic() < deadline and (others := self.others()):
            working = any(stat.working for stat in map(read_stat, others) if stat)
            idle = 0 if working else idle + 1
            time.sleep(0.005)

    def comes_to_rest(self, most_s: float) -> bool:
        """Wait until the other processes use next to no processor time, and say if they do."""
        deadline = time.monotonic() + most_s
        while self.others():
            before = self.others_cpu_s()
            time.sleep(_REST_S)
            if self.others_cpu_s() - before < _REST_S / 10:
                break
            if time.monotonic() > deadline:
                return False
        return True

    def others_cpu_s(self) -> float:
        """The processor time so far of all but this process, the ended ones included."""
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds = usage.ru_utime + usage.ru_stime
        for pid in self.others():
            with suppress(OSError):
                if stat := read_stat(pid):
                    # The id that clock_getcpuclockid gives. `stat` counts only in hundredths.
                    seconds += time.clock_gettime(~pid << 3 | 2) + stat.reaped_s
        return seconds

    def cpu_s(self) -> float:
        return self.others_cpu_s() + time.process_time()


class Load(NamedTuple):
    """Other programs' and all available seconds, summed over the processors that we may use."""

    others_s: float
    capacity_s: float


def with_load(
    work: Callable[[], Result], own_s: Callable[[], float] = time.process_time
) -> tuple[Result, Load]:
    """Run `work`, and measure the load meanwhile. `own_s` reads our own processor time."""
    before, own = _processor_times(), own_s()
    result = work()
    after, own = _processor_times(), own_s() - own
    return result, Load(after[0] - before[0] - own, after[1] - before[1])


def _processor_times() -> tuple[float, float]:
    """Busy and total seconds. What a hypervisor took for other guests counts as busy."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    busy = idle = 0.0
    for number, times in enumerate(psutil.cpu_times(percpu=True)):
        if allowed is None or number in allowed:
            busy += sum(getattr(times, kind, 0) for kind in ("user", "nice", "system", "steal"))
            idle += sum(getattr(times, kind, 0) for kind in ("idle", "iowait"))
    return busy, busy + idle
