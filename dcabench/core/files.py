"""Writing files atomically, and without harming a user's own."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from dcabench.core.cache import cache_root


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that readers see its old content or its new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:  # a full disk names no file, and other faults name the draft
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def drafts_of(folder: Path, pattern: str) -> list[Path]:
    """What a killed `write_atomically` left of the files in `folder` that match `pattern`."""
    written = Path(pattern)
    found = (folder / written.parent).glob(f".{written.name}.*.tmp")
    return [draft for draft in found if draft.suffixes[-2][1:].isdigit()]


def write_remembered(path: Path, content: bytes) -> None:
    """Write to a place that a user chose, and note in the cache that the content is ours."""
    if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
        path.write_bytes(content)
    else:
        write_atomically(path, content)
    with suppress(OSError):  # the file then passes for a user's own, which is safe
        write_atomically(_receipt(hashlib.sha256(content).hexdigest()), b"")


def is_replaceable(path: Path, content: bytes) -> bool:
    """Whether writing `content` there would lose nothing but what `write_remembered` wrote."""
    if not path.is_file() or not path.stat().st_size:
        return not path.is_dir()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return _receipt(digest).exists() or digest == hashlib.sha256(content).hexdigest()


def _receipt(digest: str) -> Path:
    return cache_root() / "written" / digest[:32]
