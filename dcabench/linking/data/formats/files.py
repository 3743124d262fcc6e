"""Finds, hashes and reads a user's files: whole, as lines of text, or as a pickle of plain data.

Any of them may be compressed, as `NAME.gz` or `NAME.bz2`. A fault is an `InputError`.
"""

import bz2
import gzip
import hashlib
import pickle
import re
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import msgspec

from dcabench.core.cache import cache_root
from dcabench.core.errors import InputError, UsageError

MAX_TEXT_BYTES = 1 << 30
MAX_LINE_BYTES = 1 << 20
MAX_PICKLE_ITEMS = 200_000_000  # in all its lists, which may be one list many times over

_CHUNK_BYTES = 1 << 20
_REMEMBERED_BYTES = 8 << 20  # hashing it takes longer than a tick of a file system's clock
_PACKINGS: dict[str, tuple[str | None, Callable[[Path], BufferedIOBase]]] = {
    ".gz": ("gzip", gzip.GzipFile),
    ".bz2": ("bzip2", bz2.BZ2File),
}
_NUMBER = re.compile(r"[-+]?\d{1,15}(?:\.\d*)?(?:[eE]\+?0?\d)?")
_NOT_JSON = re.compile(r"[:,[]\s*(-?Infinity|NaN)\s*[],}]")  # Python's `json` writes these
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_CELL = rf'{_QUOTED.pattern}|[^"\t]*+'
_SPREADSHEET_ROW = re.compile(rf"(?:{_CELL})(?:\t(?:{_CELL}))*+")

Parsed = TypeVar("Parsed")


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


def _open_plain(path: Path) -> BufferedIOBase:
    return path.open("rb")


@contextmanager
def unpacked(path: Path) -> Iterator[BufferedIOBase]:
    """Open a file, unpacking it if it is compressed. A failure to read it becomes an InputError."""
    packing, opener = _PACKINGS.get(path.suffix.lower(), (None, _open_plain))
    try:
        with opener(path) as file:
            yield file
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None)  # only the system's errors have one
        problem = f"damaged, or not {packing}: {error}" if packing else str(error)
        raise InputError(path, cause or problem) from None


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
        digest.update(f"{role!a} {file_digest(path, max_bytes)}\n".encode())
    return digest.hexdigest()[:16]


def file_digest(path: Path, max_bytes: int) -> str:
    """The SHA-256 of a file's content. A large file's is remembered until the file changes."""
    if (memo := _memo(path)) is not None:
        with suppress(OSError):
            if re.fullmatch("[0-9a-f]{64}", found := memo.read_text(errors="replace")):
                return found
    content = hashlib.sha256()
    for chunk in chunks(path, max_bytes):
        content.update(chunk)
    if memo == _memo(path):  # or else it changed while it was read
        remember_digest(path, content.hexdigest())
    return content.hexdigest()


def remember_digest(path: Path, digest: str) -> None:
    if (memo := _memo(path)) is not None:
        with suppress(OSError):  # the cache may be read-only
            memo.parent.mkdir(parents=True, exist_ok=True)
            memo.write_text(digest)


def _memo(path: Path) -> Path | None:
    status = path.stat()
    stamp = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    is_large = status.st_size >= _REMEMBERED_BYTES
    return cache_root() / "digests" / "-".join(map(str, stamp)) if is_large else None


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


class BadLineError(Exception):
    """A fault in a line. The reader adds the file and line number, to make an InputError."""


def numbered_lines(
    path: Path, max_line_bytes: int = MAX_LINE_BYTES
) -> Generator[tuple[int, str], None, None]:
    """Every line, blank ones too, numbered from 1, without its ending or a byte-order mark."""
    # Decoded line by line: a text stream decodes ahead, and cannot say where a bad byte is.
    with unpacked(path) as file:
        for number, raw in enumerate(iter(partial(file.readline, max_line_bytes + 1), b""), 1):
            if len(raw) > max_line_bytes:
                problem = f"line is longer than the limit of {max_line_bytes:,} bytes"
                raise InputError(path, problem, number)
            try:
                line = raw.decode("utf-8-sig").rstrip("\r\n")
            except UnicodeDecodeError:
                raise InputError(path, "not UTF-8; save the file as UTF-8", number) from None
            if "\0" in line:
                raise InputError(path, "holds a NUL byte; save the file as UTF-8 text", number)
            if "\r" in line:
                raise InputError(path, "holds a lone CR; lines end in LF or CRLF", number)
            yield number, line


def tab_fields(line: str) -> list[str]:
    """Split a line at tabs, and undo a spreadsheet's quoting.

    The formats themselves quote nothing, so quotes stay unless a spreadsheet would have written
    them all: around quotes, around commas, or around every text.
    """
    fields = line.split("\t")
    if '"' not in line or not all(_QUOTED.fullmatch(one) for one in fields if '"' in one):
        return fields
    quoted = "".join(one[1:-1] for one in fields if '"' in one)
    bare = "".join(one for one in fields if '"' not in one)
    if '"' in quoted or ("," in quoted and "," not in bare) or not any(map(str.isalpha, bare)):
        return [one[1:-1].replace('""', '"') if '"' in one else one for one in fields]
    return fields


def refuse_quoted_tab(line: str) -> None:
    """Refuse a spreadsheet's cell that holds a tab, which would shift the columns after it."""
    if '"' in line and _SPREADSHEET_ROW.fullmatch(line):
        for cell in _QUOTED.findall(line):
            if "\t" in cell:
                raise BadLineError(
                    f"the quoted cell {cell[:60]!r} holds a tab, and this format has no quoting; "
                    "replace that tab with a space"
                )


def whole_number(text: str | None) -> int | None:
    """Parse a whole number, also as data frames and spreadsheets write it: `3.0` or `3.0E+01`."""
    if text is None or not _NUMBER.fullmatch(text.strip()) or not float(text).is_integer():
        return None
    return int(float(text))


def parse_lines(
    path: Path, parse: Callable[[str], Parsed], max_line_bytes: int = MAX_LINE_BYTES
) -> Iterator[tuple[int, Parsed]]:
    """The number and value of each line that is not blank. `parse` may raise BadLineError."""
    for number, line in numbered_lines(path, max_line_bytes):
        if line.strip():
            try:
                parsed = parse(line)
            except BadLineError as error:
                raise InputError(path, str(error), number) from None
            yield number, parsed


def decode_line(line: str, decoder: "msgspec.json.Decoder[Parsed]") -> Parsed:
    """Decode a line of a JSON Lines file into a checked object."""
    try:
        return decoder.decode(line)
    except msgspec.ValidationError as error:
        # It may quote one of the user's keys.
        problem = re.sub(r"\s", " ", str(error))[:300]
        if line.lstrip().startswith("["):
            problem = "is a JSON array; write JSON Lines, with one object a line"
        raise BadLineError(problem) from None
    except (msgspec.DecodeError, RecursionError) as error:
        if number := _NOT_JSON.search(line):
            raise BadLineError(f"{number[1]} is not JSON; write a number or null") from None
        raise BadLineError(f"{error}; each line must be one whole JSON object") from None


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        # The only door to a callable, so every opcode that calls something has nothing to call.
        raise pickle.UnpicklingError(f"it asks for {f'{module}.{name}'[:80]!r}")


def load_pickled_lists(path: Path) -> dict[Any, list[Any] | tuple[Any, ...]]:
    """Load a pickled dict of lists, without running code. The caller checks its contents."""
    with unpacked(path) as file:
        try:
            found = _PlainUnpickler(file, encoding="utf-8").load()
        except Exception as error:  # a damaged pickle can raise anything
            cause = " ".join(str(error).split())[:120] or type(error).__name__
            problem = f"not a pickle of plain dicts, lists, strings and numbers: {cause}"
            raise InputError(path, problem) from None
    if not isinstance(found, dict) or not all(isinstance(v, list | tuple) for v in found.values()):
        raise InputError(path, "must hold a dict whose values are lists")
    if sum(map(len, found.values())) > MAX_PICKLE_ITEMS:
        raise InputError(path, f"its lists hold more than the limit of {MAX_PICKLE_ITEMS:,} items")
    return found
