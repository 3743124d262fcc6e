"""Pairs the brackets that mark mentions, in either file format."""

from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from dcabench.core.errors import InputError

MAX_MENTION_WORDS = 1000

Label = TypeVar("Label", int, str)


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
        if left := [(one.line, label) for label, ones in self.opened.items() for one in ones]:
            line, label = min(left)
            problem = f"'({label}' opens a mention that never closes"
            raise self._stray or InputError(self.path, problem, line)
