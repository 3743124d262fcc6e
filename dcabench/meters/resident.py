"""The peak of this process's resident memory, from Linux's own counter."""

import ctypes
import mmap
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

PROC = Path("/proc/self")
BATCH_BYTES = max(32, 2 * (os.cpu_count() or 1)) * mmap.PAGESIZE  # in which a CPU reports pages

_MADV_POPULATE_READ = 22  # from <linux/mman.h>; the mmap module lacks both
_MADV_POPULATE_WRITE = 23
_SIZE = re.compile(r"^(VmRSS|VmHWM|RssFile):\s*(\d+) kB", re.MULTILINE)
_PAGE_TABLE_BYTES = mmap.PAGESIZE * (mmap.PAGESIZE // 8)  # the span of one page table


def resident_peak(run: Callable[[], object], proc: Path = PROC) -> int | None:
    """Return the bytes that `run` adds at its peak, or None, without running it, if unknowable."""
    with suppress(OSError):  # without it the peak is coarser, but still a peak
        _flush_counters(proc)
    try:
        with (proc / "clear_refs").open("r+b", buffering=0) as clear_refs:
            clear_refs.write(b"5")
        baseline = _status_bytes(proc, b"VmRSS")
        _status_bytes(proc, b"VmHWM")
    except (OSError, ValueError):
        return None
    run()
    return max(0, _status_bytes(proc, b"VmHWM") - baseline)


def process_status(pid: int) -> dict[str, int]:
    """The sizes in /proc/PID/status, in bytes. A process that is gone has none."""
    with suppress(OSError):
        text = Path(f"/proc/{pid}/status").read_text(errors="replace")
        return {name: int(size) * 1024 for name, size in _SIZE.findall(text)}
    return {}


def map_parents_pages() -> None:
    """Give a forked worker the pages of files that its parent holds, as a fresh process would.

    A fork starts without them, so running code that is already loaded would look like growth.
    """
    with suppress(OSError), Path(f"/proc/{os.getppid()}/pagemap").open("rb", buffering=0) as table:
        madvise = ctypes.CDLL(None).madvise
        theirs = set(Path(f"/proc/{os.getppid()}/maps").read_bytes().splitlines())
        for line in theirs.intersection((PROC / "maps").read_bytes().splitlines()):
            if b" r" in line and b" /" in line:
                start, end = (
                    int(word, 16) // mmap.PAGESIZE for word in line.split()[0].split(b"-")
                )
                entries = np.frombuffer(
                    os.pread(table.fileno(), 8 * (end - start), 8 * start), "u8"
                )
                present = np.diff((entries >> 63).astype(np.int8), prepend=0, append=0)
                for first, last in (present.nonzero()[0].reshape(-1, 2) * mmap.PAGESIZE).tolist():
                    address = ctypes.c_void_p(start * mmap.PAGESIZE + first)
                    madvise(address, ctypes.c_size_t(last - first), _MADV_POPULATE_READ)


def _status_bytes(proc: Path, name: bytes) -> int:
    fields = (proc / "status").read_bytes().split()
    return int(fields[fields.index(name + b":") + 1]) * 1024


def _flush_counters(proc: Path) -> None:
    """Make the total that VmHWM is taken from agree with the true resident size.

    Each CPU keeps its own tally of anonymous pages and of file pages, and adds it to the total
    only when it reaches a batch. What earlier work left in those tallies would shift the peak by
    up to two batches per CPU. Releasing two batches in one step empties a tally, whatever it held.
    """
    library = _largest_mapped_file(proc)
    if library is None:
        return
    size = min(2 * BATCH_BYTES, _PAGE_TABLE_BYTES)
    allowed = os.sched_getaffinity(0)
    with (
        library.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as file_pages,
        mmap.mmap(-1, _PAGE_TABLE_BYTES + size, access=mmap.ACCESS_COPY) as anonymous_pages,
    ):
        try:
            for cpu in allowed:
                os.sched_setaffinity(0, {cpu})
                _touch_and_release(file_pages, size, _MADV_POPULATE_READ)
                _touch_and_release(anonymous_pages, size, _MADV_POPULATE_WRITE)
        finally:
            os.sched_setaffinity(0, allowed)


def _touch_and_release(pages: mmap.mmap, size: int, populate: int) -> None:
    # The kernel counts a release once per page table, so stay within one.
    start = -ctypes.addressof(ctypes.c_char.from_buffer(pages)) % _PAGE_TABLE_BYTES
    if start + size <= len(pages):
        pages.madvise(populate, start, size)
        pages.madvise(mmap.MADV_DONTNEED, start, _PAGE_TABLE_BYTES)


def _largest_mapped_file(proc: Path) -> Path | None:
    """Find a file to borrow pages from. Code is readable and, being in use, already cached."""
    sizes = {}
    for line in (proc / "maps").read_bytes().splitlines():
        if b" r-xp " in line and b"/" in line:
            start, end = line[: line.index(b" ")].split(b"-")
            sizes[line[line.index(b"/") :]] = int(end, 16) - int(start, 16)
    return Path(os.fsdecode(max(sizes, key=sizes.__getitem__))) if sizes else None
