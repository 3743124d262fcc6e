"""The per-user cache of built folders. An incomplete or damaged folder is built again."""

import errno
import os
import shutil
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import filelock
import msgspec
import platformdirs

_CONTENTS, _DRAFT, _LOCK = ".contents.json", ".building-", ".lock-"
_END_BYTES = 4096


def cache_root() -> Path:
    chosen = os.environ.get("DCABENCH_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("dcabench")


def cached_folder(name: str, build: Callable[[Path], None]) -> Path:
    """Return the cache's folder `name`, which `build` fills first if it is missing or damaged."""
    folder = cache_root() / name
    if _is_whole(folder):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _lock(folder):
            if not _is_whole(folder):  # another process may have built it while we waited
                _build(folder, build)
    except OSError as error:
        raise _naming(folder, error) from None
    return folder


def _lock(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder.with_name(_LOCK + folder.name))


def _build(folder: Path, build: Callable[[Path], None]) -> None:
    if folder.exists():
        print(f"The cache's {folder} is damaged; building it again.", file=sys.stderr)
        shutil.rmtree(folder)
    for left in folder.parent.glob(f"{_DRAFT}*"):  # a killed build's lock died with it
        owner = left.with_name(left.name.removeprefix(_DRAFT))
        if owner == folder:
            shutil.rmtree(left)
        else:
            with suppress(filelock.Timeout, OSError), _lock(owner).acquire(blocking=False):
                shutil.rmtree(left)
    draft = folder.with_name(_DRAFT + folder.name)
    draft.mkdir()
    try:
        build(draft)
        files = sorted(path for path in draft.rglob("*") if path.is_file())
        contents = {path.relative_to(draft).as_posix(): _signature(path) for path in files}
        (draft / _CONTENTS).write_bytes(msgspec.json.encode(contents))
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _is_whole(folder: Path) -> bool:
    try:
        listing = (folder / _CONTENTS).read_bytes()
        contents = msgspec.json.decode(listing, type=dict[str, tuple[int, int]])
        return all(_signature(folder / name) == found for name, found in contents.items())
    except (OSError, msgspec.DecodeError):
        return False


def _signature(path: Path) -> tuple[int, int]:
    """A file's size and a checksum of its two ends. Hashing gigabytes at each use would be slow."""
    with path.open("rb") as file:
        head = file.read(_END_BYTES)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _END_BYTES))
        return size, zlib.crc32(head + file.read())


def _naming(folder: Path, error: OSError) -> OSError:
    """Make a failed write name the cache folder, rather than a temporary file or none at all."""
    path = error.filename and Path(os.fsdecode(error.filename))
    ours = path and (path.is_relative_to(cache_root()) or folder.is_relative_to(path))
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    short = error.errno is None and "written" in str(error)  # NumPy's words for a full disk
    if not (ours or full or short):
        return error
    cause = error.strerror or os.strerror(errno.ENOSPC)
    return OSError(error.errno, f"{cause}; DCABENCH_CACHE moves the cache", str(folder))
