"""Fail if a method got slower, or needs more memory or operations, than the recorded baseline."""

import argparse
import statistics
import sys
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from gating.history import BASELINE, recorded_code
from gating.suite import Outcome, Result, describe_platform, run_suite
from gating.verdicts import OPERATIONS_BOUND, TIGHT, WIDE, GateResult, Results, judge

from dcabench.cli import DONE, FAILED, Parser
from dcabench.core.errors import InputError, UsageError, unknown
from dcabench.core.files import write_atomically

ROOT = Path(__file__).resolve().parents[1]
_RECORDINGS = 5
_REFRESH = "python bench/gate.py --record"
_RETRY = ["--time-only", "--rounds=21"]
_FAULTS = {
    "time": "SLOWER",
    "memory": "MORE MEMORY",
    "operations": "MORE OPERATIONS",
    "missing": "MISSING OR FAILED",
    "new": "NOT IN THE BASELINE",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Baseline:
    platform: dict[str, str]
    benchmarks: dict[str, Result]


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    passed: bool
    verdicts: list[GateResult]


def load_baseline() -> Baseline:
    try:
        return msgspec.json.decode((ROOT / BASELINE).read_bytes(), type=Baseline)
    except (FileNotFoundError, msgspec.DecodeError) as error:
        raise InputError(BASELINE, f"unusable ({error}); write it with: {_REFRESH}") from None


def _record() -> int:
    runs = []
    for _ in range(_RECORDINGS):
        outcome = run_suite(ROOT)
        if outcome.errors:
            print(f"{outcome.errors}\nThe baseline was left as it was.", file=sys.stderr)
            return FAILED
        runs.append(outcome.results)
    benchmarks = {
        name: replace(last, time_ratio=statistics.median(run[name].time_ratio for run in runs))
        for name, last in runs[-1].items()
    }
    _write(ROOT / BASELINE, Baseline(platform=describe_platform(), benchmarks=benchmarks))
    print(f"Recorded {len(benchmarks)} benchmarks. Commit {BASELINE} with the code it measured.")
    return DONE


def _check(plant: str | None) -> Report:
    baseline, platform = load_baseline(), describe_platform()
    planted = _plant_flags(plant, baseline)
    unlike = [key for key in platform if baseline.platform.get(key) != platform[key]]
    old_code = recorded_code(ROOT)

    def measure(old: Path | None, names: Collection[str], flags: list[str]) -> list[Outcome]:
        """Side by side, so that both versions meet the same noise and compile at once."""
        with ThreadPoolExecutor(1) as thread:
            before = thread.submit(run_suite, old, names, flags) if old else None
            after = run_suite(ROOT, names, flags + planted)
            return [before.result() if before else Outcome({}), after]

    def remeasure(names: Collection[str]) -> tuple[Results, Results]:
        print(f"Timing again: {', '.join(names)}", file=sys.stderr)
        before, after = measure(old_code, names, _RETRY)
        return before.results, after.results

    if unlike:
        differences = ", ".join(f"{key} is {platform[key]!r}" for key in unlike)
        action = "measuring its commit too" if old_code else "and git lacks its commit"
        print(f"Unlike the baseline's platform ({differences}), {action}.", file=sys.stderr)
    rerun, today = measure(old_code if unlike else None, (), [])
    if rerun.errors:
        print(f"The baseline's commit no longer runs in full:\n{rerun.errors}", file=sys.stderr)
    if today.errors:
        print(today.errors, file=sys.stderr)
    verdicts = judge(baseline.benchmarks, today.results, rerun.results, remeasure, alike=not unlike)
    passed = not today.errors and not any(verdict.faults for verdict in verdicts)
    return Report(passed=passed, verdicts=verdicts)


def _plant_flags(plant: str | None, baseline: Baseline) -> list[str]:
    if plant is None:
        return []
    kind, _, name = plant.partition(":")
    if kind not in ("time", "memory"):
        raise unknown("plant", plant, ["time:BENCHMARK", "memory:BENCHMARK"])
    if name not in baseline.benchmarks:
        raise unknown("benchmark", name, baseline.benchmarks)
    return ["-p", "gating.plants", f"--plant={plant}"]


def _print(report: Report) -> None:
    print(f"{'Against the baseline':28}{'time':>8}{'memory':>8}{'operations':>12}")
    for one in report.verdicts:
        time, memory, operations = (
            "" if x is None else f"{x:.2f}x" for x in (one.time, one.memory, one.operations)
        )
        remarks = [_FAULTS[fault] for fault in one.faults] + ["wide bounds"] * one.wide
        remarks += [f"timed {one.attempts} times"] * (one.attempts > 1)
        print(f"{one.name:28}{time:>8}{memory:>8}{operations:>12}  {', '.join(remarks)}".rstrip())
    for wide in sorted({one.wide for one in report.verdicts}):
        label, bounds = ("Wide bounds", WIDE) if wide else ("Bounds", TIGHT)
        print(f"{label:28}{bounds.time:7.2f}x{bounds.memory:7.2f}x{OPERATIONS_BOUND:11.2f}x")
    if gains := [one.name for one in report.verdicts if one.improved]:
        print(f"Better than the baseline, which will not guard the gain: {', '.join(gains)}")
    print("Passed." if report.passed else f"FAILED. If the change is intended, run: {_REFRESH}")


def _write(path: Path, content: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(content)) + b"\n")


def _command(arguments: argparse.Namespace) -> int:
    if arguments.record:
        if arguments.plant or arguments.json:
            raise UsageError("--record takes no other flag")
        return _record()
    report = _check(arguments.plant)
    _print(report)
    if arguments.json:
        _write(arguments.json, report)
    return DONE if report.passed else FAILED


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("gate", __doc__)
    parser.prog = "bench/gate.py"
    parser.add_argument("--record", action="store_true", help=f"write a new {BASELINE}")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the verdicts here")
    parser.add_argument(
        "--plant",
        metavar="KIND:BENCHMARK",
        help="time:dca-tuned adds 50%% to its time, memory:dca-tuned 25%% to its memory",
    )
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
