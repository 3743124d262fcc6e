"""Count the gate's false alarms on unchanged code, and its catches of planted regressions."""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import msgspec
from gating.history import recorded_code
from gating.neighbour import loaded_core
from gating.suite import describe_platform

from dcabench.cli import DONE, FAILED, Parser
from dcabench.core.errors import UsageError
from dcabench.core.files import write_atomically
from gate import ROOT, Report, load_baseline

_CAUGHT_AT_LEAST = 19 / 20


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    plant: str | None
    right: bool  # it passed or, with a plant, failed for that reason alone
    faults: list[str]
    planted_ratio: float | None  # what the gate measured for the plant
    retimed: list[str]
    seconds: float


def attempt(plant: str | None) -> Attempt:
    """One run of the gate's own command."""
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "report.json")
        command = [sys.executable, str(ROOT / "bench" / "gate.py"), "--json", str(path)]
        command += ["--plant", plant] if plant else []
        done = subprocess.run(command, capture_output=True, text=True)
        if not path.exists():
            raise UsageError(f"the gate did not finish: {done.stderr.strip()}")
        verdicts = msgspec.json.decode(path.read_bytes(), type=Report).verdicts
    faults = [f"{fault}:{one.name}" for one in verdicts for fault in one.faults]
    kind, _, name = (plant or "").partition(":")
    result = Attempt(
        plant=plant,
        right=(done.returncode, faults) == ((FAILED, [plant]) if plant else (DONE, [])),
        faults=faults,
        planted_ratio=next((getattr(one, kind) for one in verdicts if one.name == name), None),
        retimed=[one.name for one in verdicts if one.attempts > 1],
        seconds=round(time.perf_counter() - start, 1),
    )
    print(result, file=sys.stderr)
    return result


def _command(arguments: argparse.Namespace) -> int:
    runs: int = arguments.runs
    if runs < 2:
        raise UsageError(f"bad --runs {runs}; valid: 2 or more")
    names = list(itertools.islice(itertools.cycle(load_baseline().benchmarks), runs))
    groups = {"unchanged, quiet": [attempt(None) for _ in range(runs - runs // 2)]}
    with loaded_core():
        groups["unchanged, other core loaded"] = [attempt(None) for _ in range(runs // 2)]
    needed = {label: float(len(attempts)) for label, attempts in groups.items()}
    with ThreadPoolExecutor(2) as pair:  # each is the other's load
        for kind, label in (("time", "1.5× slowdown"), ("memory", "25% more memory")):
            groups[label] = list(pair.map(attempt, [f"{kind}:{name}" for name in names]))
            needed[label] = _CAUGHT_AT_LEAST * runs

    right = {label: sum(one.right for one in attempts) for label, attempts in groups.items()}
    results = {
        "command": f"python bench/gate_trial.py --runs {runs} --out FILE",
        "platform": describe_platform(),
        "git_has_baseline_commit": recorded_code(ROOT) is not None,
        "counts": {label: {"right": right[label], "runs": len(groups[label])} for label in groups},
        "attempts": groups,
    }
    write_atomically(arguments.out, msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    print("| Code | Right verdicts | Runs |\n|---|--:|--:|")
    for label, attempts in groups.items():
        print(f"| {label} | {right[label]} | {len(attempts)} |")
    return DONE if all(right[label] >= needed[label] for label in groups) else FAILED


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("gate_trial", __doc__)
    parser.prog = "bench/gate_trial.py"
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="for the JSON")
    parser.add_argument("--runs", type=int, default=20, metavar="N", help="of each kind (20)")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
