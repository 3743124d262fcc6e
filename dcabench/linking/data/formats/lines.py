"""Reads a user's text file as numbered lines."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

from dcabench.core.errors import InputError
from dcabench.linking.data.formats.files import unpacked

MAX_LINE_BYTES = 1 << 20

Parsed = TypeVar("Parsed")

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


class BadLineError(Exception):
    """A fault in a line. The reader adds the file and line number, to make an InputError."""


def numbered_lines(path: Path, max_line_bytes: int = MAX_LINE_BYTES) -> Iterator[tuple[int, str]]:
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
    if (
        '"' not in line
        or line == '""'
        or not all(_QUOTED.fullmatch(one) for one in fields if '"' in one)
    ):
        return fields
    quoted = "".join(one[1:-1] for one in fields if '"' in one)
    bare = "".join(one for one in fields if '"' not in one)
    if '"' in quoted or ("," in quoted and "," not in bare) or not any(map(str.isalpha, bare)):
        return [one[1:-1].replace('""', '"') if '"' in one else one for one in fields]
    return fields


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
