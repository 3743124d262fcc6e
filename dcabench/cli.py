"""What the commands share: one-line errors, exit codes and the syntax of `--set`."""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from dcabench.core.assignments import parse_assignments as parse_assignments
from dcabench.core.errors import UsageError

DONE, FAILED, BAD_USAGE, INTERRUPTED = 0, 1, 2, 130


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None) -> None:
        # Without abbreviations, a new flag can never change what an old script means.
        super().__init__(f"dcabench {command}", description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see --help for what is valid")

    def add_words(self, flag: str, metavar: str, help: str) -> None:
        """A value that the shell may have split at its spaces, as in `5, 8, 35`."""
        # Only the shell's own words tell `run='prog a=1'` from `run=prog a=1`.
        action = "extend" if flag == "--set" else _Join
        self.add_argument(flag, nargs="+", action=action, metavar=metavar, help=help)

    def run(self, command: Callable[[argparse.Namespace], int], argv: Sequence[str] | None) -> int:
        try:
            return command(self.parse_args(argv))
        except UsageError as error:
            problem = str(error)
        except OSError as error:
            problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        except KeyboardInterrupt:
            print(f"{self.prog}: interrupted", file=sys.stderr)
            return INTERRUPTED
        print(f"{self.prog}: {problem}", file=sys.stderr)
        return BAD_USAGE


class _Join(argparse.Action):
    def __call__(self, parser: object, namespace: object, values: object, _: object = None) -> None:
        assert isinstance(values, list)
        earlier = getattr(namespace, self.dest, None)
        setattr(namespace, self.dest, (f"{earlier}, " if earlier else "") + " ".join(values))
