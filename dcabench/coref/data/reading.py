"""What the CoNLL and CoNLL-U readers share: a file's lines, its words, and mentions' brackets."""

import bz2
import gzip
import lzma
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from dcabench.core.errors import InputError

MAX_LINE_BYTES = 1 << 16

_QUOTED_CELL = re.compile(r'"(?:[^"]|"")+"')
_QUOTED_MARKS = {'"': '""""', ",": '","'}
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

MAX_MENTION_WORDS = 1000

Label = TypeVar("Label", int, str)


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


class Opening(NamedTuple):
    word: int
    line: int


class Brackets(Generic[Label]):
    """The open brackets of one document. A closing one pairs with the latest of its label.

    OntoGUM has a mention that opens as `(2` and closes as `3)`. So once in a document, a bracket
    may close the only open mention whatever its label, and `warning` then says so.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.opened: dict[Label, list[Opening]] = {}  # in order of appearance
        self.warning = ""
        self._stray: InputError | None = None

    def open(self, label: Label, word: int, line: int) -> None:
        self.opened.setdefault(label, []).append(Opening(word, line))

    def close(self, label: Label, word: int, line: int) -> tuple[Label, int]:
        """Close a mention, and return its opening bracket's label and word."""
        if not self.opened.get(label):
            unclosed = [other for other, ones in self.opened.items() for _ in ones]
            stray = InputError(self.path, f"'{label})' closes no open mention", line)
            if self._stray or len(unclosed) != 1:
                raise self._stray or stray
            self._stray, label = stray, unclosed[0]
            self.warning = f"{stray}; read as '{label})', since only that one is open"
        opening = self.opened[label].pop()
        self.check_length(label, opening, word)
        return label, opening.word

    def check_length(self, label: Label, opening: Opening, last_word: int) -> None:
        if last_word - opening.word >= MAX_MENTION_WORDS:
            problem = f"'({label}' opens a mention of over {MAX_MENTION_WORDS:,} words"
            raise InputError(self.path, f"{problem}, which is the limit", opening.line)

    def check_closed(self) -> None:
        if left := [
            (opening.line, label) for label, ones in self.opened.items() for opening in ones
        ]:
            line, label = min(left)
            problem = f"'({label}' opens a mention that never closes"
            raise self._stray or InputError(self.path, problem, line)
