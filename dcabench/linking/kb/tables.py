"""Reads a table with a header, as spreadsheets, databases and data frames export it."""

import csv
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from dcabench.core.errors import InputError
from dcabench.linking.data.formats.files import MAX_LINE_BYTES, numbered_lines
from dcabench.linking.data.names import canonical

HEADER_LINES = 200  # the header is among this many first lines

_SEPARATORS = "\t,;|"
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_OPEN_QUOTE = re.compile(r'(?:^|\t)"(?:[^"\t]|"")*+$')
_QUOTED_TAB = re.compile(r'(?:^|\t)"(?:[^"\t]|"")*+\t(?:[^"]|"")*+(?:"\t|"?$)')


class Table:
    """A file's rows, which can be read many times. Lines above the header are skipped."""

    def __init__(
        self,
        path: Path,
        key: Callable[[str], str | None],
        required: Collection[str],
        wanted: str,
        has_comments: bool = False,
    ) -> None:
        """`key` maps a column's name, in small letters and digits, to its key in a row, if any.

        `wanted` describes the `required` keys' columns, for a file that lacks them.
        """
        self.path, self._has_comments = path, has_comments
        if not path.is_file():
            raise InputError(path, "is not a file; give one table, and no folder or pipe")
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        self._keys: dict[int, str] = {}  # by column
        with closing(numbered_lines(path)) as lines:
            # The line that names the most columns, since a title above it may name one.
            for number, line in islice(lines, HEADER_LINES):
                for separator in _SEPARATORS:
                    names = _names(line, separator)
                    plain = (re.sub(r"[\W_]", "", name.lower()) for name in names)
                    keys = {at: found for at, name in enumerate(plain) if (found := key(name))}
                    if len(keys) > len(self._keys) and set(required) <= set(keys.values()):
                        self._keys, self._names = keys, names
                        self.header_line, self.separator = number, separator
        if not self._keys:
            raise InputError(path, f"has no header with {wanted}")
        first: dict[str, int] = {}
        for at, found in self._keys.items():
            if first.setdefault(found, at) != at:
                problem = f"the columns {first[found] + 1} and {at + 1} are both {found}; keep one"
                raise InputError(path, problem, self.header_line)
        self._fewest = max(first[name] for name in required) + 1
        self.keys = first.keys()
        self.ignored = [
            name for at, name in enumerate(self._names) if name and at not in self._keys
        ]

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row's line number and cells, by key. Empty rows and repeated headers are skipped."""
        lines, width = islice(numbered_lines(self.path), self.header_line, None), len(self._names)
        for number, line in lines:
            if self._has_comments and line.lstrip('" ').startswith("#"):
                continue
            try:
                fields = _fields(line, self.separator, lines, width)
            except csv.Error as error:
                raise InputError(self.path, f"bad quoting: {error}", number) from None
            if not any(fields) or fields == self._names:
                continue
            if any(fields[width:]) or len(fields) < self._fewest:
                problem = f"has {len(fields)} fields, and the header {width}"
                raise InputError(self.path, problem, number)
            fields += [""] * (width - len(fields))
            yield number, {key: fields[at] for at, key in self._keys.items()}


def items(cell: str) -> tuple[str, ...]:
    """The distinct items of a cell, which bars separate."""
    return tuple(dict.fromkeys(filter(None, map(str.strip, cell.split("|"))))) if cell else ()


def _names(line: str, separator: str) -> list[str]:
    try:
        return _fields(line.lstrip("# "), separator, iter(()), 0)
    except csv.Error:
        return []


def _fields(
    line: str, separator: str, following: Iterator[tuple[int, str]], width: int
) -> list[str]:
    """Split the row that begins with `line`. A quoted cell may go on in the `following` lines."""
    if '"' not in line:
        fields = line.split(separator)
    elif (
        separator != "\t"
        or _OPEN_QUOTE.search(line)
        or (line.count("\t") + 1 != width and _QUOTED_TAB.search(line))
    ):
        lines = (f"{text}\n" for _, text in chain([(0, line)], following))
        fields = next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    else:  # a database's TSV quotes nothing, and a field may start with a quote
        fields = [
            quoted[1].replace('""', '"') if (quoted := _QUOTED.fullmatch(one)) else one
            for one in line.split("\t")
        ]
    return list(map(canonical, fields))
