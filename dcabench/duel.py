"""Run two versions of a method side by side, and fail on a regression."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from dcabench.cli import run_command
from dcabench.compare import VerdictOptions, as_frame, percentage, show
from dcabench.core.options import duration, option, takes, text, whole
from dcabench.measure.options import PointOptions

if TYPE_CHECKING:
    from pandas import DataFrame

    from dcabench.analysis.comparison import Comparison, Finding
    from dcabench.measure.duel import Pair
    from dcabench.measure.measurement import Measurement

_MAX_TIME_S, _QUICK_TIME_S = 12.0, 4.0
_EPILOG = (
    "Exits with 1 on a regression or a missing or failed point, "
    "and with 2 if the two cannot be compared."
)


@dataclass(frozen=True, kw_only=True)
class DuelOptions(PointOptions, VerdictOptions):
    old: str = option(
        help="the folder or git revision to compare against",
        metavar="OLD",
        parse=text,
        form="positional",
    )
    new: str = option(
        help="the folder or git revision to judge", metavar="NEW", parse=text, form="positional"
    )
    threshold: float = option(
        3.0,
        "the rise in time that still passes",
        parse=percentage,
        metavar="PERCENT",
        flags=("--threshold", "--time-threshold"),
    )
    answers_threshold: float = option(
        5.0, "the share of answers that may change", parse=percentage, metavar="PERCENT"
    )
    max_time: float = option(
        None,
        f"for timing a point (default: {_MAX_TIME_S:g}s, or {_QUICK_TIME_S:g}s with --quick)",
        parse=duration,
        metavar="TIME",
    )
    processes: int | None = option(
        None,
        "to time on each side (default: until the verdict is clear)",
        parse=whole(2, 1000),
        metavar="N",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        usual = _QUICK_TIME_S if self.quick else _MAX_TIME_S
        object.__setattr__(self, "max_time", self.max_time or usual)
        kind, _, path = (part.strip() for part in self.workload.partition(":"))
        if path and kind.lower() != "synthetic":  # each side works in its own folder
            object.__setattr__(self, "workload", f"{kind}:{Path(path).expanduser().absolute()}")


@takes(DuelOptions)
def run_duel(options: DuelOptions) -> "DataFrame":
    """Time two folders or git revisions side by side, and return rows like `compare_runs`.

    The keywords are the command's flags; `settings` is `--set`.
    """
    return as_frame(duel(options))


def duel(options: DuelOptions, *, memory: bool = True, confirmations: int = 1) -> "Comparison":
    """Measure every point from both sources, and judge the new against the old."""
    from dcabench.measure.duel import Duel
    from dcabench.measure.versions import find_source

    with closing(Duel(find_source(options.old), find_source(options.new), options)) as sides:
        pairs = sides.measure(
            options.threshold,
            options.max_time,
            options.processes,
            memory=memory,
            confirmations=confirmations,
        )
        return judge(list(pairs), options)


def judge(pairs: Sequence["Pair"], options: DuelOptions) -> "Comparison":
    from dcabench.analysis.comparison import judge_records
    from dcabench.measure.timing.stopping import confidence

    before, after = ([one.record for one in side if one] for side in zip(*pairs, strict=True))
    found = judge_records(
        before,
        after,
        options.thresholds(options.threshold),
        names=(options.old, options.new),
        paired_confidence=confidence(options.processes),
        notes=list(_notes(pairs, options)),
    )
    answers = [_judge_answers(old, new, options) for old, new in pairs if old and new]
    findings = [*found.findings, *filter(None, answers)]
    points = list(dict.fromkeys(finding.point for finding in findings))
    return replace(
        found,
        findings=sorted(findings, key=lambda finding: points.index(finding.point)),
        unclear="the interval does not settle it. A longer --max-time may.",
    )


def _judge_answers(
    old: "Measurement", new: "Measurement", options: DuelOptions
) -> "Finding | None":
    """Fail on changed answers, which catches a broken method that has no accuracy to lose."""
    from dcabench.analysis.comparison import ANSWERS, Finding
    from dcabench.measure.answers import share_changed

    if old.failure or new.failure or not old.judgements:
        return None
    changed = share_changed(old.judgements[0].choices, new.judgements[0].choices)
    allowed, own = options.answers_threshold / 100, old.record.changed_answers or 0
    scored = None not in (old.record.accuracy, new.record.accuracy)
    if changed <= allowed:
        verdict, detail = "same", ""
    elif scored and not old.point.workload.startswith("synthetic"):  # whose labels are made up
        verdict, detail = "changed", "accuracy decides"
    elif changed <= allowed + 2 * own:
        verdict, detail = "changed", f"OLD changes {own:.0%} of its own between passes"
    else:
        verdict, detail = "regression", "if this is intended, give --answers-threshold 100"
    return Finding(
        point=old.point, quantity=ANSWERS, verdict=verdict, old=1, new=1 - changed, detail=detail
    )


def _notes(pairs: Sequence["Pair"], options: DuelOptions) -> Iterator[str]:
    from dcabench.analysis.formatting import distinct

    yield (
        f"Up to {options.answers_threshold:g}% of the answers may change, "
        "or any number where there is an accuracy on real data."
    )
    sources = {one.job.source for pair in pairs for one in pair if one}
    if any(source and source.holds_dcabench for source in sources):
        yield "A side's own dcabench gives its tasks and methods; one harness measures both."
    if changed := [
        f"{old.point.method}'s {key}"
        for old, new in pairs
        if old and new
        for key, value in old.record.settings.items()
        if new.record.settings.get(key, value) != value
    ]:
        yield f"Settings whose defaults differ: {distinct(changed)}."


def main(argv: Sequence[str] | None = None) -> int:
    def command(options: DuelOptions) -> int:
        return show(duel(options), options.format)

    return run_command("duel", __doc__, DuelOptions, command, argv, _EPILOG)


if __name__ == "__main__":
    sys.exit(main())
