"""Word vectors from a GloVe or word2vec text file: a word and its numbers a line."""

import re
import unicodedata
from collections.abc import Iterator, Set
from functools import cached_property
from pathlib import Path

import numpy as np
from tqdm import tqdm

from dcabench.core.errors import InputError
from dcabench.linking.data.formats.files import check_size, hash_files
from dcabench.linking.data.formats.lines import numbered_lines
from dcabench.linking.features.ragged import Floats
from dcabench.linking.features.tokens import WORDS
from dcabench.linking.features.vectors import MAX_ARRAY_BYTES

MAX_WIDTH = 3072  # leaves room for the graph's columns in a workload's arrays

_HEADER = re.compile(r"([0-9]{1,12})\s+([0-9]{1,12})")  # word2vec's: rows and columns
_WORD, _GAP = re.compile(WORDS), re.compile(r"[ \t]+")


class VectorFile:
    model: str | None = None

    def __init__(self, path: Path) -> None:
        self._path = path
        if ".bin" in path.suffixes or path.suffix == ".zip":
            raise InputError(path, "is binary; valid: vectors saved as text, plain or gzipped")
        check_size(path, MAX_ARRAY_BYTES)
        number, line = next(self._lines(), (1, ""))
        header, cells = _HEADER.fullmatch(line), _fields(line)[1:]
        self._promised = int(header[1]) if header else None
        self._width = int(header[2]) if header else len(cells)
        if not 1 <= self._width <= MAX_WIDTH:
            valid = f"a word and 1 to {MAX_WIDTH:,} numbers, separated by spaces or tabs"
            raise InputError(path, f"each line needs {valid}, got {line[:40]!r}", number)
        # A data frame's export numbers its columns, and may give the words' column no name.
        if not header and _counts_columns(_fields(line)):
            self._width += 1
        self._has_header = bool(header) or _counts_columns(_fields(line)[-self._width :])
        if not self._has_header:
            self._row(number, line)

    @cached_property
    def digest(self) -> str:
        return hash_files({"vectors": (self._path, MAX_ARRAY_BYTES)}, recipe=1)

    def vectors(self, tokens: Set[str], common: int) -> tuple[list[str], Floats]:
        """Read the tokens' vectors, and those of the file's first `common` (frequent) words.

        A repeated word keeps its first row.
        """
        wanted, lines = {*tokens, *map(str.lower, tokens)}, self._lines()
        if self._has_header:
            next(lines)
        rows: dict[str, Floats] = {}
        count, has_words = 0, False
        for number, line in tqdm(lines, self._path.name, self._promised, False, disable=None):
            count += 1
            # Other white space can be part of a word, or all of it.
            word = unicodedata.normalize("NFC", _GAP.split(line, maxsplit=1)[0])
            has_words = has_words or not _is_number(word)
            needed = word in wanted or (count <= common and _WORD.fullmatch(word))
            if needed and word not in rows and (row := self._row(number, line)) is not None:
                rows[word] = row
        if self._promised not in (None, count):
            problem = f"its first line promises {self._promised:,} words, but {count:,} follow"
            raise InputError(self._path, problem)
        if not has_words:
            raise InputError(self._path, "holds no words; each line must begin with its word")
        return list(rows), np.array(list(rows.values()), np.float32).reshape(-1, self._width)

    def _lines(self) -> Iterator[tuple[int, str]]:
        lines = numbered_lines(self._path)
        return ((number, text) for number, line in lines if (text := line.strip(" \t")).strip())

    def _row(self, number: int, line: str) -> Floats | None:
        """Parse a line's vector. None for a phrase, such as GloVe's "at name@domain.com"."""
        word, *cells = _fields(line)
        extra = len(cells) - self._width
        if extra > 0 and not _is_number(cells[extra - 1]):
            return None
        row = _finite(cells)
        if row is not None and not extra:
            return None if " " in word else row
        found = f"{len(cells):,}"
        if row is None:
            found = repr(next(cell for cell in cells if _finite([cell]) is None)[:40])
        problem = f"needs a word and {self._width} finite numbers, as the first line sets out"
        valid = "numbers such as -0.25 or 1e-3, without quotes, and no title above them"
        raise InputError(self._path, f"{problem}, but has {found}; valid: {valid}", number)


def _fields(line: str) -> list[str]:
    """A line's word and its numbers. A word that ends in a tab may hold spaces."""
    word, _, numbers = line.partition("\t" if "\t" in line else " ")
    return [word.rstrip(" "), *filter(None, _GAP.split(numbers))]


def _counts_columns(cells: list[str]) -> bool:
    return len(cells) > 2 and cells == [str(column) for column in range(len(cells))]


def _finite(cells: list[str]) -> Floats | None:
    try:
        with np.errstate(over="ignore"):
            row = np.array(cells, np.float32)
    except ValueError:
        return None
    return row if np.isfinite(row).all() else None


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
