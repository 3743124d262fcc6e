"""The numbered lines of a text file, which may be compressed."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from dcabench.core.errors import InputError

MAX_LINE_BYTES = 1 << 16

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def uncompressed(path: Path) -> Path:
    """The name that the file would have once unpacked."""
    return path.with_suffix("") if path.suffix.lower() in _OPENERS else path


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            for number, raw in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), b""), 1):
                if b"\r" in raw.rstrip(b"\r\n") and b"\0" not in raw:  # UTF-16 is named below
                    raise InputError(path, "lines end in CR alone; save with LF or CRLF", number)
                if len(raw) > MAX_LINE_BYTES:
                    problem = f"line is longer than the limit of {MAX_LINE_BYTES:,} bytes"
                    raise InputError(path, problem, number)
                try:
                    yield number, raw.decode().removeprefix("\ufeff").rstrip("\r\n")
                except UnicodeDecodeError:
                    raise InputError(path, "not UTF-8; save the file as UTF-8", number) from None
    except OSError as error:
        raise InputError(path, error.strerror or str(error)) from None
    except (EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(path, f"cannot be unpacked: {error}") from None
