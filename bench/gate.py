"""Fail if a bundled method got slower, or needs more memory or operations.

The suite in bench/suite checks the exact counts against bench/baseline.json. Then the working tree
meets the commit that recorded that baseline, or the one given by --against, in a duel.
"""

import itertools
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from suite.counts import (
    BASELINE,
    RECORD,
    Baseline,
    Benchmark,
    benchmarks,
    count,
    describe_platform,
    pin_instructions,
)

from dcabench.analysis.comparison import FAILING, STATUS, Finding
from dcabench.analysis.metrics import TIME
from dcabench.cli import DONE, FAILED, run_command
from dcabench.core.files import write_atomically
from dcabench.core.options import Options, option, text
from dcabench.duel import DuelOptions, duel
from dcabench.measure.versions import git, unpack_revision

ROOT = Path(__file__).resolve().parents[1]
_MEASURED = ("dcabench", "baselines")
_MAX_TIME_S = 8  # for a point
_CONFIRMATIONS = 2  # one more than a duel's, since there are many benchmarks


@dataclass(frozen=True, kw_only=True)
class GateOptions(Options):
    record: bool = option(False, f"write a new {BASELINE.name}", form="switch")
    against: str | None = option(
        None, "the revision to time against (default: the baseline's)", parse=text, metavar="REV"
    )


def baseline_commit(root: Path) -> str | None:
    """The last commit that changed the baseline, or None if git does not have it."""
    file = str(BASELINE.relative_to(ROOT))
    try:
        commit = git(root, "log", "-1", "--format=%H", "--", file)
        # A shallow clone's oldest commit seems to have added every file, whoever really did.
        git(root, "rev-parse", "--verify", f"{commit}^")
    except (subprocess.CalledProcessError, FileNotFoundError):  # no repository, or no git
        return None
    return commit or None


def timings(old: Path, new: Path, chosen: Sequence[Benchmark]) -> Iterator[Finding]:
    """Duel the benchmarks' times, together where they have one size."""

    def size(one: Benchmark) -> tuple[str, str]:
        return one.task, one.backend

    for _, alike in itertools.groupby(sorted(chosen, key=size), size):
        yield from _duel(old, new, list(alike))


def _duel(old: Path, new: Path, alike: Sequence[Benchmark]) -> list[Finding]:
    options = DuelOptions(
        old=str(old),
        new=str(new),
        task=alike[0].task,
        methods=[one.method for one in alike],
        backends=[alike[0].backend],
        candidates=[alike[0].candidates],
        mentions=[alike[0].mentions],
        documents=alike[0].documents,
        device="cpu",
        max_time=_MAX_TIME_S,
        progress=False,
    )
    findings = duel(options, memory=False, confirmations=_CONFIRMATIONS).findings
    return [one for one in findings if one.quantity in (TIME.column, STATUS)]


def _times_pass(against: str | None) -> bool:
    if (commit := against or baseline_commit(ROOT)) is None:
        print(
            "Only the counts were checked: timing needs the baseline's commit, from a full clone."
        )
        return True
    if not git(ROOT, "diff", "--name-only", commit, "--", *_MEASURED):
        print(f"The methods' code is that of {commit[:12]}, so there is nothing to time against.")
        return True
    print(f"Time against {commit[:12]}")
    passed = True
    for one in timings(unpack_revision(ROOT, commit), ROOT, benchmarks()):
        change = f"{one.ratio - 1:+7.1%}" if one.ratio else " " * 7
        print(f"  {one.point.method:15}{one.point.backend:11}{change}  {one.verdict} {one.detail}")
        passed &= one.verdict not in FAILING
    return passed


def _record() -> int:
    baseline = Baseline(
        recorded=datetime.now(UTC).isoformat(timespec="seconds"),
        platform=describe_platform(),
        counts={one.name: count(one) for one in benchmarks()},
    )
    write_atomically(BASELINE, msgspec.json.format(msgspec.json.encode(baseline)) + b"\n")
    print(f"Recorded {len(baseline.counts)} benchmarks. Commit the baseline with its code.")
    return DONE


def _command(options: GateOptions) -> int:
    pin_instructions()
    if options.record:
        return _record()
    suite = subprocess.run([sys.executable, "-m", "pytest", "-q", ROOT / "bench" / "suite"])
    passed = _times_pass(options.against) and suite.returncode == 0
    print("Passed." if passed else f"FAILED. If the change is intended, run: {RECORD}")
    return DONE if passed else FAILED


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("gate", __doc__, GateOptions, _command, argv)


if __name__ == "__main__":
    sys.exit(main())
