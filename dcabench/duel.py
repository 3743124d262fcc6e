"""Run two versions of a method side by side, and fail on a regression."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcabench.cli import Parser, parse_assignments
from dcabench.compare import VerdictOptions, as_frame, percentage, show
from dcabench.runner.options import (
    Options,
    check_range,
)
from dcabench.runner.sizes import parse_duration

if TYPE_CHECKING:
    from pandas import DataFrame

    from dcabench.analysis.comparison import Comparison
    from dcabench.duels.referee import Rules

_TIME, _ANSWERS = 3.0, 5.0
_MAX_TIME_S, _QUICK_TIME_S = 12.0, 4.0
_SHARED = ("memory", "operations", "accuracy")  # thresholds
_WORDS = {
    "--mentions": "SPEC",
    "--methods": "NAMES",
    "--backends": "NAMES",
    "--set": "KEY=VALUE",
    "--memory-limit": "SIZE",
}
_VALUES = {
    **dict.fromkeys(["--task", "--phase", "--input", "--workload", "--split", "--device"], str),
    **dict.fromkeys(["--documents", "--batch-size", "--threads", "--seed"], int),
    "--timeout": float,
}
_Place = str | PathLike[str]


def run_duel(old: _Place, new: _Place, *, progress: bool = True, **flags: Any) -> "DataFrame":
    """Time two folders or git revisions side by side, and return rows like `compare_runs`.

    The keywords are the command's flags, less `--format`; `settings` is `--set`.
    """
    return as_frame(_duel(old, new, progress, flags))


def _duel(old: _Place, new: _Place, progress: bool, flags: Mapping[str, Any]) -> "Comparison":
    options, rules = read_flags(**flags)

    from dcabench.duels.referee import open_duel
    from dcabench.duels.sources import find_source

    with open_duel(find_source(old), find_source(new), options, rules) as referee:
        return referee.judge(progress=progress)


def read_flags(
    *,
    threshold: float = _TIME,
    answers_threshold: float = _ANSWERS,
    max_time: float | str | None = None,
    **flags: Any,
) -> tuple["Options", "Rules"]:
    """Turn a duel's flags into the options to measure with and the rules to judge by."""
    limits = {f"{name}_threshold": flags.pop(f"{name}_threshold", None) for name in _SHARED}
    verdicts = VerdictOptions(time_threshold=percentage(threshold, "--threshold"), **limits)
    answers_threshold = percentage(answers_threshold, "--answers-threshold")
    if max_time is None:
        max_time = _QUICK_TIME_S if flags.get("quick") else _MAX_TIME_S
    max_time_s = parse_duration(max_time, "--max-time")
    options = _options(**flags)

    from dcabench.duels.referee import Rules

    return options, Rules(
        thresholds=verdicts.thresholds(),
        answers_percent=answers_threshold,
        max_time_s=max_time_s,
        pairs=flags.get("processes"),
    )


def _options(*, workload: str = "synthetic", processes: int | None = None, **flags: Any) -> Options:
    from dcabench.runner.flags import make_options

    if unsupported := {"executor", "margin"} & flags.keys():
        raise TypeError(f"a duel takes no argument {unsupported.pop()!r}")
    kind, _, path = (part.strip() for part in str(workload).partition(":"))
    if path and kind.lower() != "synthetic":  # each side works in its own folder
        workload = f"{kind}:{Path(path).expanduser().absolute()}"
    check_range("--processes", processes, 2, 1000)
    return make_options(swept=False, processes=processes or 1, workload=workload, **flags)


def _command(arguments: argparse.Namespace) -> int:
    flags = {name: value for name, value in vars(arguments).items() if value is not None}
    old, new, form = (flags.pop(name) for name in ("old", "new", "format"))
    flags["settings"] = parse_assignments(flags.pop("set", None))
    return show(_duel(old, new, True, flags), form)


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("duel", __doc__)
    parser.epilog = (
        "Exits with 1 on a regression or a missing or failed point, "
        "and with 2 if the two cannot be compared."
    )
    add = parser.add_argument
    add("old", metavar="OLD", help="the folder or git revision to compare against")
    add("new", metavar="NEW", help="the folder or git revision to judge")
    text = f"the rise in time that still passes (default: {_TIME:g})"
    add("--threshold", "--time-threshold", metavar="PERCENT", help=text)
    add("--format", type=str.lower, choices=("text", "markdown", "json"), default="text")
    for name in _SHARED:
        add(f"--{name}-threshold", metavar="PERCENT", help="as for compare")
    text = f"the share of answers that may change (default: {_ANSWERS:g})"
    add("--answers-threshold", metavar="PERCENT", help=text)
    add("--max-time", metavar="TIME", help=f"time limit for a point (default: {_MAX_TIME_S:g}s)")
    add("--quick", action="store_true", help=f"the same as --max-time {_QUICK_TIME_S:g}s")
    add(
        "--processes",
        type=int,
        metavar="N",
        help="processes to time on each side (default: until the verdict is clear)",
    )
    as_in_sweep = "as for sweep"
    parser.add_words("--candidates", "SPEC", "per mention (default for linking: 8)")
    for flag, metavar in _WORDS.items():
        parser.add_words(flag, metavar, as_in_sweep)
    for flag, kind in _VALUES.items():
        add(flag, type=kind, help=as_in_sweep)
    add("--checkpoint", action="append", metavar="DIR", help=as_in_sweep)
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
