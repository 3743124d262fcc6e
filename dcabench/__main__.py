"""`dcabench COMMAND ...`, which is the same as `python -m dcabench.COMMAND ...`."""

import importlib
import sys
from collections.abc import Sequence
from importlib.metadata import version

from dcabench.cli import BAD_USAGE, DONE
from dcabench.core.errors import unknown

_COMMANDS = (
    "sweep",
    "prepare",
    "verify",
    "train",
    "evaluate",
    "link",
    "ablate",
    "plot",
    "report",
    "compare",
    "duel",
)


def main(argv: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in _COMMANDS:
        return int(importlib.import_module(f"dcabench.{command}").main(rest))
    if command == "--version":
        print(version("dcabench"))
    elif command in ("-h", "--help"):
        print("usage: dcabench COMMAND [--help] ...\n")
        for name in _COMMANDS:
            print(f"  {name:10}{importlib.import_module(f'dcabench.{name}').__doc__}")
    else:
        print(f"dcabench: {unknown('command', command, _COMMANDS)}", file=sys.stderr)
        return BAD_USAGE
    return DONE


if __name__ == "__main__":
    sys.exit(main())
