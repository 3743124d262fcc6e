"""Compare two runs, and fail on a regression in time, start-up, memory, operations or accuracy."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcabench.cli import DONE, FAILED, run_command
from dcabench.core.options import Options, Prices, choice, option, path, real, takes

if TYPE_CHECKING:
    from pandas import DataFrame

    from dcabench.analysis.comparison import Comparison, Thresholds

percentage = real(0, 10_000, "%")


def threshold(default: float, change: str, metavar: str = "PERCENT", **declared: Any) -> Any:
    """Declare the option for how far a quantity may move."""
    text = f"the {change} that still passes"
    return option(default, text, parse=percentage, metavar=metavar, **declared)


@dataclass(frozen=True, kw_only=True)
class VerdictOptions(Options):
    """How two versions are judged, and how the verdict is printed. `duel` shares these."""

    format: str = option(
        "text", "text, markdown or json", parse=choice("text", "markdown", "json"), stored=None
    )
    memory_threshold: float = threshold(10.0, "rise in memory", stored=None)
    operations_threshold: float = threshold(2.0, "rise in operations", stored=None)
    accuracy_threshold: float = threshold(0.5, "fall in accuracy", "POINTS", stored=None)

    def thresholds(self, time: float) -> "Thresholds":
        from dcabench.analysis.comparison import Thresholds

        return Thresholds(
            time=time,
            memory=self.memory_threshold,
            operations=self.operations_threshold,
            accuracy=self.accuracy_threshold,
        )


@dataclass(frozen=True, kw_only=True)
class CompareOptions(Prices, VerdictOptions):
    old: Path = option(
        help="the run folder to compare against", parse=path, form="positional", metavar="OLD"
    )
    new: Path = option(help="the run folder to judge", parse=path, form="positional", metavar="NEW")
    time_threshold: float = threshold(10.0, "rise in time")
    machine_independent: bool = option(
        False, "leave time out; allow unlike hardware", form="switch"
    )


@takes(CompareOptions)
def compare_runs(options: CompareOptions) -> "DataFrame":
    """Compare two run folders, and return one row for each point and quantity.

    Thresholds are in percent, and accuracy's in percentage points. The result's `attrs` hold
    `passed` and `notes`. Runs that cannot be compared fairly raise `UsageError`.
    """
    return as_frame(_compare(options))


def _compare(options: CompareOptions) -> "Comparison":
    from dcabench.analysis.comparison import judge_runs
    from dcabench.analysis.metrics import with_prices
    from dcabench.store import load_run

    old, new = with_prices([load_run(options.old), load_run(options.new)], options)
    independent = options.machine_independent
    return judge_runs(
        old, new, options.thresholds(options.time_threshold), machine_independent=independent
    )


def as_frame(comparison: "Comparison") -> "DataFrame":
    import pandas as pd

    from dcabench.analysis.comparison_tables import rows

    numbers = dict.fromkeys(["old", "new", "ratio", "ratio_low", "ratio_high"], "float64")
    frame = pd.DataFrame(rows(comparison)).astype({"mentions": "Int64", **numbers})
    frame.attrs = {"passed": comparison.passed, "notes": comparison.notes}
    return frame


def show(comparison: "Comparison", form: str) -> int:
    """Print a comparison in the format `form`, and return the exit code."""
    from dcabench.analysis.comparison_tables import as_json, as_markdown, as_text

    print({"text": as_text, "markdown": as_markdown, "json": as_json}[form](comparison))
    return DONE if comparison.passed else FAILED


def _command(options: CompareOptions) -> int:
    return show(_compare(options), options.format)


def main(argv: Sequence[str] | None = None) -> int:
    epilog = (
        "Exits with 1 on a regression or a missing or failed point, "
        "and with 2 if the runs cannot be compared."
    )
    return run_command("compare", __doc__, CompareOptions, _command, argv, epilog)


if __name__ == "__main__":
    sys.exit(main())
