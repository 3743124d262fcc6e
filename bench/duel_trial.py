"""Count how often `duel` and quick `compare` runs are right, with another processor kept busy.

Each result is stored as it comes, so the same command resumes.
"""

import argparse
import itertools
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any

import msgspec
from trials.neighbour import loaded_core

from dcabench import compare_runs
from dcabench.analysis.comparison import ANSWERS, FAILING
from dcabench.analysis.metrics import TIME
from dcabench.cli import DONE, FAILED, Parser
from dcabench.core.errors import UsageError
from dcabench.core.files import write_atomically
from dcabench.duel import DuelOptions, judge
from dcabench.measure.duel import Duel
from dcabench.measure.versions import find_source
from dcabench.meters.machine import processor_name

ROOT = Path(__file__).resolve().parents[1]
_VERSIONS = {
    "old": (1.0, False),
    "unchanged": (1.0, False),
    "slower": (1.05, False),
    "twofold": (2.0, False),
    "negated": (1.0, True),
}
_POINT: dict[str, Any] = {"methods": "planted_dca:PlantedDca", "backends": "tuned", "device": "cpu"}
_TRIALS = {"unchanged": 40, "slower": 20}
_BATCH = 10  # trials that share their imports, and with them one draw of the interpreters' luck
_MOST_POINT_S, _COMPARE_S = 30, 180
# A quick sweep, less its figures and report, which take longer than it does.
_SWEEP = f"""
import sys
from dcabench import sweep
sweep._publish = lambda *given, **named: None
sweep.run_sweep(**{_POINT!r}, candidates="8,20,35", quick=True, out=sys.argv[1], progress=False)
"""


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    version: str
    failing: list[str]  # quantities
    verdict: str  # on time
    ratio: float | None
    seconds: float
    with_imports: bool


class Trials:
    def __init__(self, work: Path) -> None:
        self._work, self._log = work, work / "trials.json"
        stored = self._log.read_bytes() if self._log.exists() else b"[]"
        self.done = msgspec.json.decode(stored, type=list[Trial])
        code = (ROOT / "bench" / "trials" / "planted_dca.py").read_text()
        for name, constants in _VERSIONS.items():
            planted = code.replace("= 1.0, False", "= {}, {}".format(*constants))
            write_atomically(work / name / "planted_dca.py", planted.encode())

    def of(self, version: str) -> list[Trial]:
        return [trial for trial in self.done if trial.version == version]

    def duel(self, share: float) -> None:
        if not self.of("negated"):
            self._whole_command("negated")
        wanted = {version: round(count * share) for version, count in _TRIALS.items()}
        while left := {v: n - len(self.of(v)) for v, n in wanted.items() if n > len(self.of(v))}:
            version = max(left, key=lambda one: left[one] / wanted[one])
            self._batch(version, min(_BATCH, left[version]))

    def sweep(self) -> None:
        """As many as fit in the time. Every fourth is twice as slow."""
        start, longest = time.monotonic(), 0.0
        for number in range(len(self.runs("*")), 28):
            if (begun := time.monotonic()) + longest > start + _COMPARE_S:
                break
            version, draft = "twofold" if number % 4 == 2 else "old", self._work / "draft"
            shutil.rmtree(draft, ignore_errors=True)
            command = [sys.executable, "-c", _SWEEP, str(draft)]
            subprocess.run(command, cwd=self._work / version, check=True)
            draft.rename(self._work / f"run-{number:02}-{version}")
            longest = max(longest, time.monotonic() - begun)

    def runs(self, version: str) -> list[Path]:
        return sorted(self._work.glob(f"run-*-{version}"))

    def _whole_command(self, version: str) -> None:
        start, flags = time.monotonic(), [f"--{key}={value}" for key, value in _POINT.items()]
        command = [sys.executable, "-m", "dcabench", "duel", "old", version, "--format=json"]
        done = subprocess.run([*command, *flags], cwd=self._work, capture_output=True, text=True)
        if not done.stdout:
            raise UsageError(f"the duel did not finish: {done.stderr.strip()}")
        rows = json.loads(done.stdout)["rows"]
        found = [(row["quantity"], row["verdict"], row["ratio"]) for row in rows]
        self._add(version, found, start, with_imports=True)

    def _batch(self, version: str, count: int) -> None:
        start, old, new = time.monotonic(), str(self._work / "old"), str(self._work / version)
        options = DuelOptions(old=old, new=new, progress=False, **_POINT)
        with closing(Duel(find_source(old), find_source(new), options)) as sides:
            for number in range(count):
                pairs = list(sides.measure(options.threshold, options.max_time))
                found = [(f.quantity, f.verdict, f.ratio) for f in judge(pairs, options).findings]
                self._add(version, found, start, with_imports=number == 0)
                start = time.monotonic()

    def _add(
        self,
        version: str,
        found: list[tuple[str, str, float | None]],
        start: float,
        with_imports: bool,
    ) -> None:
        _, verdict, ratio = next((one for one in found if one[0] == TIME.column), found[0])
        trial = Trial(
            version=version,
            failing=[name for name, verdict, _ in found if verdict in FAILING],
            verdict=verdict,
            ratio=ratio,
            seconds=time.monotonic() - start,
            with_imports=with_imports,
        )
        print(trial, file=sys.stderr)
        self.done.append(trial)
        write_atomically(self._log, msgspec.json.encode(self.done))


def _duel_lines(trials: Trials) -> Iterator[tuple[str, bool]]:
    unchanged, slower, negated = map(trials.of, ("unchanged", "slower", "negated"))
    alarms = sum(bool(trial.failing) for trial in unchanged)
    met = 40 * alarms <= len(unchanged) and len(unchanged) >= _TRIALS["unchanged"]
    yield f"duel, unchanged: {alarms} false alarms in {len(unchanged)} (target: 1 in 40)", met
    caught = sum(TIME.column in trial.failing for trial in slower)
    met = len(slower) >= _TRIALS["slower"] and 20 * caught >= 18 * len(slower)
    yield f"duel, 5% slower: caught in {caught} of {len(slower)} (target: 18 of 20)", met
    for name, group in {"unchanged": unchanged, "5% slower": slower}.items():
        if len(ratios := [trial.ratio for trial in group if trial.ratio]) > 1:
            unclear = sum(trial.verdict == "unclear" for trial in group)
            spread = f"mean {fmean(ratios) - 1:+.2%}, SD {stdev(ratios):.2%}"
            yield f"  {name}: {spread}; unclear in {unclear}", True
    caught = sum(ANSWERS in trial.failing for trial in negated)
    yield f"duel, scores negated, untrained: caught in {caught} of {len(negated)}", caught > 0
    for with_imports, name in {True: "with", False: "without"}.items():
        if seconds := [one.seconds for one in trials.done if one.with_imports == with_imports]:
            taken = f"median {median(seconds):.1f} s, longest {max(seconds):.1f} s"
            met = max(seconds) <= _MOST_POINT_S
            yield f"duel, a point {name} imports: {taken} (target: {_MOST_POINT_S} s)", met


def _compare_lines(trials: Trials) -> Iterator[tuple[str, bool]]:
    plain, slow = trials.runs("old"), trials.runs("twofold")

    def failures(pairs: Iterator[tuple[Path, ...]]) -> tuple[int, int]:
        failed = [not compare_runs(*pair[:2]).attrs["passed"] for pair in pairs]
        return sum(failed), len(failed)

    failed, count = failures(itertools.permutations(plain, 2))
    text = f"failed {failed} of the {count} ordered pairs of {len(plain)} quick runs"
    yield f"compare, unchanged: {text} (target: 1 in 20)", count >= 20 and 20 * failed <= count
    failed, count = failures(itertools.product(plain, slow))
    text = f"failed {failed} of {count} pairs, from {len(slow)} slow runs"
    yield f"compare, twice as slow: {text} (target: 9 in 10)", 0 < 9 * count <= 10 * failed


def _command(arguments: argparse.Namespace) -> int:
    trials = Trials(arguments.work.resolve())
    with loaded_core():
        if "duel" in arguments.parts:
            trials.duel(arguments.share)
        if "compare" in arguments.parts:
            trials.sweep()
    lines = [*_duel_lines(trials)] if trials.done else []
    lines += _compare_lines(trials) if trials.runs("*") else []
    heading = f"Tuned DCA as a plug-in, on {processor_name()}, with another processor kept busy"
    text = "\n".join([heading, *(line + "  NOT MET" * (not met) for line, met in lines)])
    print(text)
    write_atomically(arguments.out, f"{text}\n".encode())
    return DONE if all(met for _, met in lines) else FAILED


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("duel_trial", __doc__)
    parser.prog = "bench/duel_trial.py"
    add, parts = parser.add_argument, ["duel", "compare"]
    add("--parts", nargs="*", choices=parts, default=parts, help="none: only write the results")
    add("--share", type=float, default=1, help="of the 60 duels (default: 1)")
    work = ROOT / "runs" / "duel_trial"
    add("--work", type=Path, default=work, metavar="DIR", help="delete it to start afresh")
    add("--out", type=Path, default=ROOT / "results" / "duel_trial.txt", metavar="FILE")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
