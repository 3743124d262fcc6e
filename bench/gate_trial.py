"""Count the gate's false alarms on unchanged code, and its catches of a planted 5% slowdown.

An attempt times one of the gate's benchmarks, each in its turn. Each result is stored as it comes,
so the same command resumes.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import msgspec
from suite.counts import Benchmark, benchmarks, describe_platform, pin_instructions
from trials.neighbour import loaded_core

from dcabench.analysis.comparison import FAILING
from dcabench.cli import DONE, FAILED, Parser
from dcabench.core.errors import UsageError
from dcabench.core.files import write_atomically
from gate import ROOT, timings

_UNCHANGED, _SLOWER = "unchanged", "5% slower"
_RIGHT_AT_LEAST = {_UNCHANGED: 39 / 40, _SLOWER: 18 / 20}
# The classes that load every bundled backend. They hold no kernel, so nothing compiles again.
_LOADERS = {
    "dcabench/linking/linker.py": "Linker",
    "dcabench/coref/models/methods.py": "CoreferenceMethod",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    code: str
    benchmark: str
    loaded: bool  # another processor was kept busy
    verdict: str
    ratio: float | None
    seconds: float

    @property
    def right(self) -> bool:
        return self.verdict == "regression" if self.code == _SLOWER else self.verdict not in FAILING


def copy_tree(folder: Path, *, planted: bool) -> Path:
    for package in ("dcabench", "baselines"):
        shutil.copytree(ROOT / package, folder / package)
    shutil.copy(ROOT / "pyproject.toml", folder)
    plant = (ROOT / "bench" / "trials" / "planted_delay.py").read_text(encoding="utf-8")
    for module, loader in _LOADERS.items() if planted else ():
        with (folder / module).open("a", encoding="utf-8") as file:
            file.write(f"{plant}\nplant_delay({loader})\n")
    return folder


def attempt(old: Path, new: Path, code: str, benchmark: Benchmark, *, loaded: bool) -> Attempt:
    start = time.perf_counter()
    with loaded_core() if loaded else nullcontext():
        (found,) = timings(old, new, [benchmark])
    return Attempt(
        code=code,
        benchmark=benchmark.name,
        loaded=loaded,
        verdict=found.verdict,
        ratio=found.ratio,
        seconds=round(time.perf_counter() - start, 1),
    )


def _write(attempts: Sequence[Attempt], out: Path) -> None:
    counts = {}
    for code in _RIGHT_AT_LEAST:
        right = [one.right for one in attempts if one.code == code]
        counts[code] = {"right": sum(right), "runs": len(right)}
    results = {
        "command": f"python bench/gate_trial.py --runs {len(attempts) // 2} --out FILE",
        "platform": describe_platform(),
        "counts": counts,
        "attempts": attempts,
    }
    write_atomically(out, msgspec.json.format(msgspec.json.encode(results)) + b"\n")


def _show(attempts: Sequence[Attempt]) -> int:
    print("| Code | Right verdicts | Runs | Median change |\n|---|--:|--:|--:|")
    met = True
    for code, share in _RIGHT_AT_LEAST.items():
        own = [one for one in attempts if one.code == code]
        right, ratios = sum(one.right for one in own), [one.ratio for one in own if one.ratio]
        change = f"{median(ratios) - 1:+.1%}" if ratios else ""
        print(f"| {code} | {right} | {len(own)} | {change} |")
        met &= right / len(own) >= share
    return DONE if met else FAILED


def _command(arguments: argparse.Namespace) -> int:
    if arguments.runs < 1:
        raise UsageError(f"bad --runs {arguments.runs}; valid: 1 or more")
    pin_instructions()
    log, every = arguments.work / "attempts.json", benchmarks()
    attempts = msgspec.json.decode(log.read_bytes() if log.exists() else b"[]", type=list[Attempt])
    wanted = [(number, code) for number in range(arguments.runs) for code in _RIGHT_AT_LEAST]
    with tempfile.TemporaryDirectory() as scratch:
        old = copy_tree(Path(scratch, "old"), planted=False)
        new = {
            _UNCHANGED: copy_tree(Path(scratch, "same"), planted=False),
            _SLOWER: copy_tree(Path(scratch, "slower"), planted=True),
        }
        for number, code in wanted[len(attempts) :]:
            lap, place = divmod(number, len(every))
            loaded = (lap + place // 2) % 2 == 1  # neighbours are one method's two backends
            attempts.append(attempt(old, new[code], code, every[place], loaded=loaded))
            print(attempts[-1], file=sys.stderr)
            write_atomically(log, msgspec.json.encode(attempts))
            _write(attempts, arguments.out)
    _write(attempts, arguments.out)
    return _show(attempts)


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("gate_trial", __doc__)
    parser.prog, add = "bench/gate_trial.py", parser.add_argument
    add("--out", type=Path, required=True, metavar="FILE", help="for the JSON")
    add("--runs", type=int, default=20, metavar="N", help="of each kind (20)")
    work = ROOT / "runs" / "gate_trial"
    add("--work", type=Path, default=work, metavar="DIR", help="delete it to start afresh")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
