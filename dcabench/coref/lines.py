"""The numbered lines of a text file, which may be compressed."""

import bz2
import gzip
import lzma
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from dcabench.core.errors import InputError

MAX_LINE_BYTES = 1 << 16

_QUOTED_CELL = re.compile(r'"(?:[^"]|"")+"')
_QUOTED_MARKS = {'"': '""""', ",": '","'}
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def uncompressed(path: Path) -> Path:
    """The name that the file would have once unpacked."""
    return path.with_suffix("") if path.suffix.lower() in _OPENERS else path


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            for number, raw in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), b""), 1):
                if b"\0" in raw:
                    raise InputError(path, "holds a NUL byte; save the file as UTF-8 text", number)
                if b"\r" in raw.rstrip(b"\r\n"):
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


def clean_words(words: list[str]) -> list[str]:
    """Compose a document's accents, and undo the quoting that a spreadsheet adds to its words."""
    # One quoted word may be a real token, but not in a document that never has the plain mark.
    if any(quoted in words and mark not in words for mark, quoted in _QUOTED_MARKS.items()):
        words = [w[1:-1].replace('""', '"') if _QUOTED_CELL.fullmatch(w) else w for w in words]
    return [unicodedata.normalize("NFC", word) for word in words]


def quoting_hint(line: str) -> str:
    """What to add to the error for a line, if all its cells are in quotes."""
    quoted = all(cell[:1] == '"' == cell[-1:] for cell in line.strip().split("\t")[:2])
    return "; save the file without quotes around its cells" if quoted else ""
