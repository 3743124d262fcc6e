"""What the commands share: parsing their options, one-line errors and exit codes."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import MISSING
from typing import Any, NoReturn, TextIO, TypeVar, cast

from dcabench.core.errors import UsageError, WrongAnswerError
from dcabench.core.options import Options

Chosen = TypeVar("Chosen", bound=Options)

DONE, FAILED, BAD_USAGE, INTERRUPTED = 0, 1, 2, 130


def run_command(
    name: str,
    description: str | None,
    kind: type[Chosen],
    command: Callable[[Chosen], int],
    argv: Sequence[str] | None,
    epilog: str | None = None,
) -> int:
    """Parse a command line into the options `kind`, run `command`, and return the exit code."""
    parser = Parser(name, description)
    parser.epilog = epilog
    for field, flag, default, declared in kind.declarations():
        if declared.form == "keyword":
            continue
        how: dict[str, Any] = _FORMS[declared.form] | {"help": declared.help.replace("%", "%%")}
        if declared.form != "switch":
            how["metavar"] = declared.metavar
            if isinstance(default, str | int | float):
                how["help"] += (
                    f" (default: {default if isinstance(default, str) else f'{default:g}'})"
                )
        if declared.form.startswith("positional"):
            if default is not MISSING:
                how["nargs"] = "*" if declared.form == "positionals" else "?"
            parser.add_argument(field, **how)
        else:
            flags = declared.flags or [flag]
            parser.add_argument(*flags, dest=field, required=default is MISSING, **how)
    return parser.run(lambda arguments: command(kind(**vars(arguments))), argv)


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None) -> None:
        # Without abbreviations, a new flag can never change what an old script means.
        super().__init__(f"dcabench {command}", description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see --help for what is valid")

    def run(self, command: Callable[[argparse.Namespace], int], argv: Sequence[str] | None) -> int:
        try:
            with _quiet_once_unread():
                return command(self.parse_args(argv))
        except UsageError as error:
            problem = str(error)
        except OSError as error:
            problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        except WrongAnswerError as error:
            print(f"{self.prog}: wrong answer: {error}", file=sys.stderr)
            return FAILED
        except KeyboardInterrupt:
            print(f"{self.prog}: interrupted", file=sys.stderr)
            return INTERRUPTED
        print(f"{self.prog}: {problem}", file=sys.stderr)
        return BAD_USAGE


@contextmanager
def _quiet_once_unread() -> Iterator[None]:
    """Discard output once stdout's pipe closes (`| head`), so the command keeps its exit code."""
    stream = _Unread(sys.stdout)
    try:
        with redirect_stdout(cast(TextIO, stream)):
            yield
    finally:
        stream.flush()


class _Unread:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._try(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._try(self._stream.flush)

    def _try(self, action: Callable[[], object]) -> None:
        try:
            action()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


class _Join(argparse.Action):
    def __call__(self, parser: object, namespace: object, values: object, _: object = None) -> None:
        assert isinstance(values, list)
        earlier = getattr(namespace, self.dest, None)
        setattr(namespace, self.dest, (f"{earlier}, " if earlier else "") + " ".join(values))


class _Once(argparse.Action):
    """Refuses a second value, which would silently replace the first."""

    def __call__(
        self, parser: object, namespace: object, value: object, flag: object = None
    ) -> None:
        if getattr(namespace, self.dest) not in (None, value):
            raise UsageError(f"{flag} is given twice; valid: one value")
        setattr(namespace, self.dest, value)


_FORMS: dict[str, dict[str, Any]] = {
    "value": {"action": _Once},
    "words": {"action": _Join, "nargs": "+"},
    "list": {"action": "extend", "nargs": "+"},
    "repeated": {"action": "append"},
    "switch": {"action": "store_true"},
    "positional": {},
    "positionals": {"nargs": "+"},
}
