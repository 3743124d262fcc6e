"""The one place where a user's text file becomes lines."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from dcabench.core.errors import InputError

MAX_LINE_BYTES = 1 << 20


def numbered_lines(path: Path, max_line_bytes: int = MAX_LINE_BYTES) -> Iterator[tuple[int, str]]:
    """Every line, blank ones too, numbered from 1, without its ending or a byte-order mark."""
    try:
        # Decoded line by line: a text stream decodes ahead, and cannot say where a bad byte is.
        with path.open("rb") as file:
            for number, raw in enumerate(iter(partial(file.readline, max_line_bytes + 1), b""), 1):
                if len(raw) > max_line_bytes:
                    problem = f"line is longer than the limit of {max_line_bytes:,} bytes"
                    raise InputError(path, problem, number)
                try:
                    line = raw.decode("utf-8-sig")
                except UnicodeDecodeError:
                    raise InputError(path, "not UTF-8; save the file as UTF-8", number) from None
                yield number, line.rstrip("\r\n")
    except OSError as error:
        raise InputError(path, error.strerror or str(error)) from None
