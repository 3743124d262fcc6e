"""Finding, opening and hashing a user's files. Any of them may be gzipped, as `NAME.gz`."""

import gzip
import hashlib
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

from dcabench.core.errors import InputError, UsageError

MAX_TEXT_BYTES = 1 << 30
_CHUNK_BYTES = 1 << 20


def wrong_folder(kind: str, path: Path, valid: str, lacks: str) -> UsageError:
    """The error for a PATH that is not a folder or, if it is one, `lacks` what a reader needs."""
    problem = lacks
    if not path.is_dir():
        problem = "is a file; if it is an archive, unpack it" if path.exists() else "does not exist"
    return UsageError(f"{kind}:{path} {problem}; valid: {valid}")


def find_file(path: Path) -> Path | None:
    """Find `path` or its gzipped form, or return None."""
    found = [each for each in (path, path.with_name(f"{path.name}.gz")) if each.is_file()]
    if len(found) > 1:
        raise InputError(path, f"is there both plain and as {found[1].name}; remove one")
    return found[0] if found else None


def require_file(path: Path) -> Path:
    if (found := find_file(path)) is None:
        raise InputError(path, "is missing, and the workload needs it")
    return found


def too_large(path: Path, max_bytes: int) -> InputError:
    size = f"{max_bytes >> 30} GiB" if max_bytes >> 30 else f"{max_bytes / 2**20:g} MiB"
    return InputError(path, f"larger than the limit of {size} a file")


def check_size(path: Path, max_bytes: int) -> None:
    if path.stat().st_size > max_bytes:
        raise too_large(path, max_bytes)


@contextmanager
def unpacked(path: Path) -> Iterator[BufferedIOBase]:
    """Open a file, unpacking it if it is gzipped. A failure to read it becomes an InputError."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(path, f"damaged, or not gzip: {error}") from None
    except OSError as error:
        raise InputError(path, error.strerror or str(error)) from None


def chunks(path: Path, max_bytes: int) -> Iterator[bytes]:
    with unpacked(path) as file:
        while chunk := file.read(_CHUNK_BYTES):
            if file.tell() > max_bytes:
                raise too_large(path, max_bytes)
            yield chunk


def read_whole(path: Path, max_bytes: int) -> bytearray:
    content = bytearray()
    for chunk in chunks(path, max_bytes):
        content += chunk
    return content


def hash_files(files: Mapping[str, tuple[Path, int]], recipe: int) -> str:
    """Hash the recipe and the content of `files`, role -> (path, most bytes), to 16 hex digits."""
    for path, max_bytes in files.values():
        check_size(path, max_bytes)  # all of them first, so that a refusal is quick
    digest = hashlib.sha256(f"recipe {recipe}\n".encode())
    for role, (path, max_bytes) in sorted(files.items()):
        content = hashlib.sha256()
        for chunk in chunks(path, max_bytes):
            content.update(chunk)
        digest.update(f"{role!a} {content.hexdigest()}\n".encode())
    return digest.hexdigest()[:16]


def read_text(path: Path, max_bytes: int) -> str:
    """Read a UTF-8 file, keeping its byte-order mark and line ends, which offsets may count."""
    try:
        return read_whole(path, max_bytes).decode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(path, "not UTF-8; save the file as UTF-8", line) from None


@contextmanager
def needs_extra(format_: str) -> Iterator[None]:
    """Turn an ImportError in this block into advice to install the `prepare` extra."""
    try:
        yield
    except ImportError as error:
        problem = f"the format {format_} needs {error.name}: pip install 'dcabench[prepare]'"
        raise UsageError(problem) from None
