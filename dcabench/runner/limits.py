"""A worker's limits on time and memory, and its peak memory so far."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_DEFAULT_SHARE = 0.8
_CGROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    seconds: float | None = None
    memory_bytes: int | None = None  # resident, libraries and data included


def default_memory_limit() -> int:
    """80% of the memory that is free now, or of the container's or Slurm job's limit if less."""
    return int(_DEFAULT_SHARE * min([psutil.virtual_memory().available, *cgroup_limits()]))


def cgroup_limits(own: Path = Path("/proc/self/cgroup"), root: Path = _CGROUPS) -> list[int]:
    """The memory limits of this process's control group and of those above it."""
    limits = []
    for line in own.read_text().splitlines() if own.is_file() else []:
        _, controllers, name = line.split(":", 2)
        if controllers in ("", "memory"):  # versions 2 and 1
            file = "memory.limit_in_bytes" if controllers else "memory.max"
            group = Path(name.lstrip("/"))
            for one in (group, *group.parents):
                with suppress(OSError, ValueError):  # hidden from us, or "max"
                    limits.append(int((root / controllers / one / file).read_text()))
    return limits


def peak_resident_bytes(pid: int) -> int:
    """A process's peak resident bytes (its current ones outside Linux), or 0 once it is gone."""
    with suppress(OSError):
        if found := re.search(rb"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_bytes()):
            return int(found[1]) * 1024
    with suppress(psutil.Error):
        return int(psutil.Process(pid).memory_info().rss)
    return 0


def kernel_kills() -> int:
    """How many processes Linux has killed for want of memory since it booted."""
    with suppress(OSError):
        if found := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(found[1])
    return 0
