"""Errors that a command reports in one line."""

from collections.abc import Iterable
from pathlib import Path


class UsageError(ValueError):
    """A bad argument or input. Commands print it and exit with 2."""


class InputError(UsageError):
    """A fault in a user's file."""

    def __init__(self, path: Path | str, problem: str, line: int | None = None) -> None:
        super().__init__(path, problem, line)  # all of them, so that it survives pickling

    def __str__(self) -> str:
        path, problem, line = self.args
        return f"{path}: {problem}" if line is None else f"{path}:{line}: {problem}"


class WrongAnswerError(Exception):
    """A backend disagrees with the reference, or with a conformance case."""


def unknown(kind: str, given: str, valid: Iterable[str]) -> UsageError:
    return UsageError(f"unknown {kind} {given!r}; valid: {', '.join(valid)}")
