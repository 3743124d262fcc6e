"""Measure how well sweeps repeat on this machine, and write results/precision.txt.

Each part keeps its work in the folder, so the same command goes on after an interruption. The file
is written after each sweep, and covers whatever is there. Exits with 1 if a target is missed.
"""

import argparse
import contextlib
import io
import json
import math
import os
import shutil
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, geometric_mean, median, stdev, variance
from typing import Any

from calibration.slow_linker import CALL_LOG
from checking.scoreboard import Row, show

from dcabench.analysis.claims import gather, judge_claims
from dcabench.analysis.comparison import speed_up
from dcabench.analysis.metrics import TIME
from dcabench.cli import Parser
from dcabench.core.errors import UsageError
from dcabench.core.files import write_atomically
from dcabench.core.records import Run
from dcabench.core.statistics import Estimate, samples_per_doc
from dcabench.store import load_run

ROOT = Path(__file__).resolve().parents[1]
PARTS = ("sweeps", "margin", "slow")
_README = ("--candidates", "5..35")
_SIDES = ("this", "other")  # checkouts


@dataclass(frozen=True, slots=True)
class Sweep:
    folder: Path
    flags: Sequence[str]
    cache: Path
    cold: bool = False  # it finds the cache empty, and compiles
    checkout: Path = ROOT
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def done(self) -> bool:
        return self.folder.with_suffix(".json").exists()

    def run(self) -> None:
        """Run it whole, since its duration counts."""
        for stale in (self.folder, self.cache) if self.cold else (self.folder,):
            shutil.rmtree(stale, ignore_errors=True)
        print(f"Sweeping into {self.folder}", file=sys.stderr)
        python = self.checkout / "run"
        subprocess.run([python, "-c", ""], check=True)  # any setting up stays outside the clock
        start = time.perf_counter()
        said = subprocess.check_output(
            [python, "-m", "dcabench.sweep", *self.flags, "--out", self.folder],
            cwd=self.checkout,
            env={**os.environ, "DCABENCH_CACHE": str(self.cache), **self.environment},
        )
        taken = {"seconds": time.perf_counter() - start}
        write_atomically(self.folder.with_suffix(".txt"), said)
        write_atomically(self.folder.with_suffix(".json"), json.dumps(taken).encode())


def part_sweeps(part: str, folder: Path, count: int) -> Iterator[Sweep]:
    cache, cpu = folder / "cache", ["--device", "cpu"]
    if part == "sweeps":
        for number in range(1, count + 1):
            yield Sweep(folder / f"sweep-{number:02}", cpu, cache, cold=number == 1)
    elif part == "margin":
        yield Sweep(folder / "margin", [*cpu, "--backends", "tuned", "--margin", "2%"], cache)
    elif not (folder / "slow.json").exists():
        write_atomically(log := folder / "slow-calls.txt", b"")
        flags = "--methods calibration.slow_linker:Slow --candidates 8 --documents 1 --quick"
        variables = {"PYTHONPATH": str(ROOT / "bench"), CALL_LOG: str(log)}
        yield Sweep(
            folder / "slow", [*cpu, *flags.split(), "--processes=1"], cache, environment=variables
        )


def alternating_sweeps(other: Path, folder: Path, readme: int, tuned: int) -> Iterator[Sweep]:
    """Pairs of sweeps from two checkouts, which take turns to go first."""
    sides = list(zip(_SIDES, (ROOT, other), strict=True))
    kinds = [("readme", _README, readme), ("tuned", (*_README, "--backends", "tuned"), tuned)]
    for kind, flags, pairs in kinds:
        for number in range(1, pairs + 1):
            sides.reverse()
            for side, checkout in sides:
                cold, own = (kind, number) == ("readme", 1), folder / side
                yield Sweep(own / f"{kind}-{number:02}", flags, own / "cache", cold, checkout)


def tuned_ratios(run: Run) -> dict[tuple[str, int], Estimate]:
    """Each baseline's time over DCA's."""
    tuned = {
        (r.point.method, r.point.candidates): r for r in run.records if r.point.backend == "tuned"
    }
    return {
        (method, size): found
        for (method, size), record in tuned.items()
        if method != "dca" and (found := speed_up(tuned["dca", size], record))
    }


def round_scatters(run: Run) -> Iterator[float]:
    """The machine's noise: the SD of a tuned ratio's logarithm from round to round, in each set."""
    tuned = [record for record in run.records if record.point.backend == "tuned"]
    dca = {r.point.candidates: samples_per_doc(r) for r in tuned if r.point.method == "dca"}
    for record in (one for one in tuned if one.point.method != "dca"):
        for above, below in zip(samples_per_doc(record), dca[record.point.candidates], strict=True):
            if len(above) == len(below) > 1:
                yield stdev(math.log(a / b) for a, b in zip(above, below, strict=True))


def _reach(found: Estimate) -> float:
    return 100 * ((found.high or math.inf) / found.value - 1)


def _holds(found: Estimate, value: float) -> bool:
    return (found.low or math.inf) <= value <= (found.high or 0)


def _stored(path: Path) -> Any:
    return json.loads(path.read_text())


def sweep_rows(folder: Path) -> Iterator[Row]:
    done = sorted(folder.glob("sweep-*.json")) or sorted(folder.glob("this/readme-*.json"))
    if len(done) < 2:
        return
    runs = [load_run(path.with_suffix("")) for path in done]
    seconds = [_stored(path)["seconds"] for path in done]
    yield Row("default sweeps", len(runs), "", at_least=10)
    yield Row("the longest, compiling included", max(seconds), "s", at_most=180)
    yield Row("the median", median(seconds), "s")
    if scatters := [one**2 for run in runs for one in round_scatters(run)]:
        yield Row("one round's ratio, SD", 100 * math.sqrt(fmean(scatters)), "%")
    yield from _ratio_rows([tuned_ratios(run) for run in runs])
    exponents: dict[tuple[str, str], list[float]] = defaultdict(list)
    verdicts = defaultdict(list)
    for facts in (gather([run]) for run in runs):
        for one in facts.scalings:
            if (one.curve.axis, one.metric) == ("candidates", TIME):
                found = exponents[one.curve.series.backend, one.curve.series.method]
                found += [one.growth.exponent.value] if one.growth.exponent else []
        for verdict in judge_claims(facts):
            verdicts[verdict.claim.key].append(verdict.outcome)
    for (backend, method), values in sorted(exponents.items(), reverse=True):
        yield Row(
            f"exponent's SD, {method} {backend}",
            stdev(values) if len(values) == len(runs) else math.inf,
            "",
            at_most=0.07 if backend == "tuned" else None,
            note=f"median {median(values or [math.nan]):.2f}, in {len(values)} sweeps",
        )
    changing = {key: Counter(found) for key, found in verdicts.items() if len(set(found)) > 1}
    note = "; ".join(f"{key}: {dict(counts)}" for key, counts in changing.items())
    yield Row("claims whose verdict changes", len(changing), f"of {len(verdicts)}", 0, note=note)


def _ratio_rows(sweeps: Sequence[dict[tuple[str, int], Estimate]]) -> Iterator[Row]:
    contests = [[one[key] for one in sweeps] for key in sweeps[0]]
    spreads = [100 * stdev(math.log(one.value) for one in repeats) for repeats in contests]
    yield Row("tuned ratios' SD, median", median(spreads), "%", at_most=2.5)
    yield Row("tuned ratios' SD, worst", max(spreads), "%")
    yield Row("their intervals, median", median(_reach(one) for c in contests for one in c), "± %")
    held = [
        _holds(one, geometric_mean(other.value for other in repeats if other is not one))
        for repeats in contests
        for one in repeats
    ]
    yield Row("intervals that hold the others' mean", 100 * sum(held) / len(held), "%", at_least=90)
    outcomes = [
        {0 if _holds(one, 1) else math.copysign(1, one.value - 1) for one in c} for c in contests
    ]
    unit = f"of {len(contests)}"
    yield Row(
        "contests that are a tie at times", sum(0 in o and len(o) > 1 for o in outcomes), unit
    )
    yield Row("contests that each side has won", sum({1, -1} <= o for o in outcomes), unit, 0)


def _paired(folder: Path, kind: str) -> list[list[Path]]:
    """The finished sweeps of a kind that both checkouts have, [side][pair]."""
    ours, theirs = ({one.name for one in (folder / s).glob(f"{kind}-*.json")} for s in _SIDES)
    return [[folder / side / name for name in sorted(ours & theirs)] for side in _SIDES]


def pooled_spread(groups: Sequence[Sequence[Path]]) -> float:
    """The SD of a tuned ratio between sweeps of one kind, in percent, pooled over the ratios."""
    variances, freedoms = [], []
    for group in groups:
        sweeps = [tuned_ratios(load_run(path.with_suffix(""))) for path in group]
        for key in sweeps[0]:
            variances.append(variance(math.log(one[key].value) for one in sweeps))
            freedoms.append(len(sweeps) - 1)
    return 100 * math.sqrt(fmean(variances, freedoms))


def beside_rows(folder: Path) -> Iterator[Row]:
    readme, tuned = _paired(folder, "readme"), _paired(folder, "tuned")
    ours, theirs = ([_stored(path)["seconds"] for path in side] for side in readme)
    for cache, pairs in {"empty": slice(1), "full": slice(1, None)}.items():
        if count := len(ours[pairs]):
            here, there = fmean(ours[pairs]), fmean(theirs[pairs])
            note = f"{here:.0f} s over {there:.0f} s; pairs: {count}"
            yield Row(f"time over the other's, {cache} cache", here / there, "", 0.65, note=note)
    if kinds := [kind for kind in (readme, tuned) if len(kind[0]) > 1]:
        here, there = (pooled_spread(groups) for groups in zip(*kinds, strict=True))
        note = f"{sum(len(kind[0]) for kind in kinds)} sweeps each"
        yield Row("tuned ratios' pooled SD, this checkout", here, "%", note=note)
        yield Row("tuned ratios' pooled SD, the other", there, "%")
        yield Row("this SD over the other's", here / there, "", at_most=1)


def rows(folder: Path) -> Iterator[Row]:
    yield from sweep_rows(folder)
    yield from beside_rows(folder)
    if (path := folder / "margin.json").exists():
        widest = max(map(_reach, tuned_ratios(load_run(folder / "margin")).values()))
        yield Row("--margin 2%, widest interval", widest, "± %", at_most=2)
        yield Row("--margin 2%, time", _stored(path)["seconds"], "s", at_most=600)
    if (folder / "slow.json").exists():
        calls = len((folder / "slow-calls.txt").read_text().splitlines())
        yield Row("calls of a point that takes over 10 s", calls, "", at_most=3)


def _write(folder: Path, out: Path) -> int:
    with contextlib.redirect_stdout(io.StringIO()) as text:
        code = show("python bench/precision.py", rows(folder))
    write_atomically(out, text.getvalue().encode())
    return code


def _command(arguments: argparse.Namespace) -> int:
    folder, other = arguments.folder.absolute(), arguments.beside
    wanted: list[Sweep] = []
    if other:
        if not (other / "run").is_file():
            raise UsageError(f"bad --beside {other}; valid: a checkout, with its own ./run")
        wanted += alternating_sweeps(other.absolute(), folder, arguments.pairs, arguments.tuned)
    for part in arguments.only or (() if other else PARTS):
        wanted += part_sweeps(part, folder, arguments.sweeps)
    for sweep in wanted:
        if not sweep.done:
            sweep.run()
            _write(folder, arguments.out)
    code = _write(folder, arguments.out)
    print(arguments.out.read_text(encoding="utf-8"), end="")
    return code


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("precision", __doc__)
    parser.prog, add = "bench/precision.py", parser.add_argument
    add("--only", action="append", choices=PARTS, help="a part to run; may be repeated")
    add("--sweeps", type=int, default=10, metavar="N", help="default sweeps (10)")
    add("--beside", type=Path, metavar="FOLDER", help="alternate with another checkout's sweeps")
    add("--pairs", type=int, default=3, metavar="N", help="of the README's sweep, beside it (3)")
    add("--tuned", type=int, default=4, metavar="N", help="further pairs, tuned only (4)")
    add("--folder", type=Path, default=ROOT / "runs" / "precision", help="keeps the work")
    add("--out", type=Path, default=ROOT / "results" / "precision.txt", metavar="FILE")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
