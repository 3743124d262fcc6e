"""A worker's limits on time and memory, what it needs, and how many workers fit at once."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

_DEFAULT_SHARE = 0.8
_CGROUPS = Path("/sys/fs/cgroup")
_MOST_WORKERS = 64
_MOST_S = 45  # of work that is not stored yet
_GROWTH = 4  # of a series' peak from one size to the next: twice the size, squared
_CUDA_CONTEXT_BYTES = 2**30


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


@dataclass(frozen=True, slots=True, kw_only=True)
class Needs:
    """The time, memory and ports that one loaded worker needs."""

    seconds: float = 0  # from its start to its last turn
    held_bytes: int = 0  # that no other worker shares
    peak_bytes: int = 0
    gpu_bytes: int = 0
    gpu_free_bytes: int | None = None  # on the card, once it was loaded
    listens: bool = False  # on a port, which a second worker could not have too

    def grown(self) -> "Needs":
        """Guess the needs of the same series at its next size."""
        return replace(
            self, peak_bytes=_GROWTH * self.peak_bytes, gpu_bytes=_GROWTH * self.gpu_bytes
        )


def own_needs(others: Sequence[int], device: str, remote: bool = False) -> Needs:
    """Measure the needs of this worker and of the `others` that work for it.

    A `remote` service may take only one connection at a time.
    """
    held, peak, listens = 0, 0, remote
    for pid in [os.getpid(), *others]:
        peak += peak_resident_bytes(pid)
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            held += process.memory_full_info().uss
            listens |= any(
                one.status == psutil.CONN_LISTEN for one in process.net_connections("tcp")
            )
    needs = Needs(held_bytes=held, peak_bytes=peak, listens=listens)
    if device == "cpu":
        return needs
    import torch

    gpu_bytes = torch.cuda.max_memory_reserved(device) + _CUDA_CONTEXT_BYTES
    return replace(needs, gpu_bytes=gpu_bytes, gpu_free_bytes=torch.cuda.mem_get_info(device)[0])


def fit(alive: Sequence[Needs], coming: Sequence[Needs], memory_bytes: int) -> bool:
    """Whether `coming` workers fit beside those `alive`, with half of each memory left spare."""
    everyone = [*alive, *coming]
    held = sum(one.held_bytes for one in everyone)
    if free := [one.gpu_free_bytes for one in alive if one.gpu_free_bytes is not None]:
        taken = sum(one.gpu_bytes for one in alive)
        if min(free) < max(taken, sum(one.gpu_bytes for one in coming)):
            return False
    return (
        len(everyone) <= _MOST_WORKERS
        and sum(one.seconds for one in alive) <= _MOST_S
        and held + max(held, *(one.peak_bytes for one in everyone)) <= memory_bytes
    )


def processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def short_of_memory() -> bool:
    memory = psutil.virtual_memory()
    return bool(memory.available < memory.total / 2)
