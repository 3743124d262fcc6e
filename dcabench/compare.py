"""Compare two runs, and fail on a regression in time, memory, operations or accuracy."""

import argparse
import sys
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from dcabench.cli import DONE, FAILED, Parser
from dcabench.core.errors import UsageError

if TYPE_CHECKING:
    from pandas import DataFrame

    from dcabench.analysis.comparison import Comparison

THRESHOLDS = {"time": 10.0, "memory": 10.0, "operations": 2.0, "accuracy": 0.5}
_MOST_PERCENT = 10_000


def compare_runs(
    old: str | PathLike[str],
    new: str | PathLike[str],
    *,
    time_threshold: float = THRESHOLDS["time"],
    memory_threshold: float = THRESHOLDS["memory"],
    operations_threshold: float = THRESHOLDS["operations"],
    accuracy_threshold: float = THRESHOLDS["accuracy"],
    machine_independent: bool = False,
    price_per_hour: float | str | None = None,
) -> "DataFrame":
    """Compare two run folders, and return one row for each point and quantity.

    Thresholds are in percent, and accuracy's in percentage points. The result's `attrs` hold
    `passed` and `notes`. Runs that cannot be compared fairly raise `UsageError`.
    """
    given = (time_threshold, memory_threshold, operations_threshold, accuracy_threshold)
    thresholds = dict(zip(THRESHOLDS, given, strict=True))
    return as_frame(_compare(old, new, thresholds, machine_independent, price_per_hour))


def as_frame(comparison: "Comparison") -> "DataFrame":
    import pandas as pd

    from dcabench.analysis.comparison_tables import rows

    numbers = dict.fromkeys(["old", "new", "ratio", "ratio_low", "ratio_high"], "float64")
    frame = pd.DataFrame(rows(comparison)).astype({"mentions": "Int64", **numbers})
    frame.attrs = {"passed": comparison.passed, "notes": comparison.notes}
    return frame


def _compare(
    old: str | PathLike[str],
    new: str | PathLike[str],
    thresholds: Mapping[str, float],
    machine_independent: bool,
    price_per_hour: float | str | None,
) -> "Comparison":
    check_percentages({f"--{name}-threshold": value for name, value in thresholds.items()})

    from dcabench.analysis.accounts import parse_price
    from dcabench.analysis.comparison import Thresholds, compare
    from dcabench.store import load_run

    price = parse_price(price_per_hour)
    before, after = (load_run(Path(folder).expanduser()) for folder in (old, new))
    return compare(
        before,
        after,
        Thresholds(**thresholds),
        machine_independent=machine_independent,
        price_per_hour=price,
    )


def check_percentages(by_flag: Mapping[str, float]) -> None:
    for flag, value in by_flag.items():
        if not (isinstance(value, Real) and 0 <= float(value) <= _MOST_PERCENT):
            raise UsageError(f"bad {flag} {value!r}; valid: 0 to {_MOST_PERCENT:,}")


def _command(arguments: argparse.Namespace) -> int:
    thresholds = {name: getattr(arguments, f"{name}_threshold") for name in THRESHOLDS}
    comparison = _compare(
        arguments.old,
        arguments.new,
        thresholds,
        arguments.machine_independent,
        arguments.price_per_hour,
    )
    return show(comparison, arguments.format)


def show(comparison: "Comparison", form: str) -> int:
    """Print a comparison in the format `form`, and return the exit code."""
    from dcabench.analysis.comparison_tables import as_json, as_markdown, as_text

    print({"text": as_text, "markdown": as_markdown, "json": as_json}[form](comparison))
    return DONE if comparison.passed else FAILED


def percentage(text: str) -> float:  # argparse quotes this name when it refuses a value
    return float(text.strip().removesuffix("%"))


def add_verdict_flags(parser: Parser, thresholds: Iterable[str]) -> None:
    add = parser.add_argument
    add("--format", type=str.lower, choices=("text", "markdown", "json"), default="text")
    for name in thresholds:
        default = THRESHOLDS[name]
        metavar, change = ("POINTS", "fall") if name == "accuracy" else ("PERCENT", "rise")
        text = f"the {change} that still passes (default: {default:g})"
        add(f"--{name}-threshold", type=percentage, default=default, metavar=metavar, help=text)


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("compare", __doc__)
    parser.epilog = (
        "Exits with 1 on a regression or a missing or failed point, "
        "and with 2 if the runs cannot be compared."
    )
    add = parser.add_argument
    add("old", metavar="OLD", help="the run folder to compare against")
    add("new", metavar="NEW", help="the run folder to judge")
    add_verdict_flags(parser, THRESHOLDS)
    add("--machine-independent", action="store_true", help="leave time out; allow unlike hardware")
    add("--price-per-hour", metavar="PRICE", help="also show the cost of a million documents")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
