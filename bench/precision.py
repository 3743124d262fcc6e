"""Measure how well sweeps repeat on this machine, and write results/precision.txt.

Each part keeps its work in the folder, so the same command goes on after an interruption. The file
covers whatever is there. Exits with 1 if a target is missed.
"""

import argparse
import contextlib
import io
import json
import math
import os
import random
import shutil
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean, geometric_mean, median, stdev
from typing import Any, TypeVar

from dcabench.runner.failures import Failure
from dcabench.runner.local_sweep import LocalSweep
from dcabench.runner.plan import make_plan
from dcabench.runner.pool import Pool
from dcabench.runner.timed_point import TimedPoint, Visit
from scoreboard import Row, show
from slow_linker import CALL_LOG

from dcabench.analysis.claims import gather, judge_claims
from dcabench.analysis.comparison import speed_up
from dcabench.analysis.metrics import TIME
from dcabench.cli import Parser
from dcabench.core.errors import UsageError
from dcabench.core.files import write_atomically
from dcabench.core.records import Run
from dcabench.core.statistics import Estimate, samples_per_doc
from dcabench.meters.timing import NORMAL
from dcabench.runner.options import Options
from dcabench.store import load_run

Result = TypeVar("Result")

ROOT = Path(__file__).parents[1]
PARTS = ("sweeps", "margin", "alone", "slow")


def sweep(folder: Path, *flags: str, **environment: str) -> None:
    """Run it whole, since its duration counts, unless that has been done."""
    if (done := folder.with_suffix(".json")).exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    print(f"Sweeping into {folder}", file=sys.stderr)
    command = [sys.executable, "-m", "dcabench.sweep", "--device", "cpu", *flags]
    start = time.perf_counter()
    said = subprocess.check_output([*command, "--out", folder], env=os.environ | environment)
    write_atomically(done, json.dumps({"seconds": time.perf_counter() - start}).encode())
    write_atomically(folder.with_suffix(".txt"), said)


def slow_sweep(folder: Path) -> None:
    if not (folder / "slow.json").exists():
        write_atomically(log := folder / "slow-calls.txt", b"")
        path = os.pathsep.join([str(ROOT / "bench"), *sys.path])
        flags = "--methods slow_linker:Slow --candidates 8 --documents 1 --quick --processes 1"
        sweep(folder / "slow", *flags.split(), PYTHONPATH=path, **{CALL_LOG: str(log.absolute())})


def crowd_effects(rounds: int) -> dict[str, list[float]]:
    """By point, a turn's time after other workers over that of its third turn in a row.

    The two are a moment apart, whereas a separate sweep of the point alone would show the drift.
    """
    options = Options(
        task="linking",
        methods=["dca", "deep-ed", "ment-norm"],
        backends=None,
        candidates=list(range(5, 36, 5)),
        mentions=None,
        documents=None,
        batch_size=1,
        workload="synthetic",
        split="test",
        settings={},
        checkpoints=[],
        phase="infer",
        input=None,
        device="cpu",
        threads=1,
        processes=1,
        seed=0,
        quick=False,
        timeout=None,
        memory_limit=None,
        executor="local",
    )
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(contextlib.closing(Pool(1, None)))
        plan, workers = make_plan(options, pool), {}
        LocalSweep(plan, pool).preload()
        for _, job in plan.all_jobs("cpu"):
            worker = stack.enter_context(contextlib.closing(pool.shared.start()))
            _sound(
                worker.hold(TimedPoint, Visit(job=job, effort=NORMAL, costs_s=None, companions=0))
            )
            _sound(worker.call(TimedPoint.first_pass, None))
            workers[f"{job.point.method} {job.point.backend} {job.point.candidates}"] = worker
        tuned = [name for name in workers if " tuned " in name]
        references = [name for name in workers if name not in tuned]
        timed, processor = set(), None
        for number in range(rounds):
            names = [*tuned, references[number % len(references)]]  # one of the slow ones
            timed.update(names)
            for name in random.sample(names, len(names)):
                for _ in range(3):
                    processor = _sound(workers[name].call(TimedPoint.turn, (0, 1, processor)))
        effects = {}
        for name in sorted(timed):
            found = _sound(workers[name].call(TimedPoint.findings, 0))
            times = list(map(sum, found.timing.samples_s))
            effects[name] = [a / b for a, b in zip(times[::3], times[2::3], strict=True)]
        return effects


def _sound(result: Result | Failure) -> Result:
    if isinstance(result, Failure):
        raise UsageError(f"a worker failed: {result.detail}")
    return result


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
    done = sorted(folder.glob("sweep-*.json"))
    if len(done) < 2:
        return
    runs = [load_run(path.with_suffix("")) for path in done]
    seconds = [_stored(path)["seconds"] for path in done]
    yield Row("default sweeps", len(runs), "", at_least=10)
    yield Row("the longest, compiling included", max(seconds), "s", at_most=180)
    yield Row("the median", median(seconds), "s")
    scatter = math.sqrt(fmean(one**2 for run in runs for one in round_scatters(run)))
    yield Row("one round's ratio, SD", 100 * scatter, "%")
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


def rows(folder: Path) -> Iterator[Row]:
    yield from sweep_rows(folder)
    if (path := folder / "margin.json").exists():
        widest = max(map(_reach, tuned_ratios(load_run(folder / "margin")).values()))
        yield Row("--margin 2%, widest interval", widest, "± %", at_most=2)
        yield Row("--margin 2%, time", _stored(path)["seconds"], "s", at_most=600)
    if (path := folder / "alone.json").exists():
        effects = _stored(path)
        for backend in ("tuned", "reference"):
            own = {name: found for name, found in effects.items() if f" {backend} " in name}
            pooled = 100 * abs(median(one for found in own.values() for one in found) - 1)
            yield Row(f"among others against alone, {backend}", pooled, "%", at_most=5)
        tuned = {name: median(found) - 1 for name, found in effects.items() if " tuned " in name}
        worst = max(tuned, key=lambda name: abs(tuned[name]))
        note = f"{worst}: {tuned[worst]:+.1%}"
        yield Row("the same, worst tuned point", 100 * abs(tuned[worst]), "%", 5, note=note)
    if (folder / "slow.json").exists():
        calls = len((folder / "slow-calls.txt").read_text().splitlines())
        yield Row("calls of a point that takes over 10 s", calls, "", at_most=3)


def _command(arguments: argparse.Namespace) -> int:
    folder: Path = arguments.folder

    def sweeps() -> None:
        cache = folder.absolute() / "cache"  # the first sweep finds it empty, and compiles
        if not (folder / "sweep-01.json").exists():
            shutil.rmtree(cache, ignore_errors=True)
        for number in range(1, arguments.sweeps + 1):
            sweep(folder / f"sweep-{number:02}", DCABENCH_CACHE=str(cache))

    def alone() -> None:
        if not (path := folder / "alone.json").exists():
            write_atomically(path, json.dumps(crowd_effects(arguments.rounds)).encode())

    parts: dict[str, Callable[[], None]] = {
        "sweeps": sweeps,
        "margin": lambda: sweep(folder / "margin", "--backends", "tuned", "--margin", "2%"),
        "alone": alone,
        "slow": lambda: slow_sweep(folder),
    }
    for part in arguments.only or PARTS:
        parts[part]()
    with contextlib.redirect_stdout(io.StringIO()) as text:
        code = show("python bench/precision.py", rows(folder))
    write_atomically(arguments.out, text.getvalue().encode())
    print(text.getvalue(), end="")
    return code


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("precision", __doc__)
    parser.prog, add = "bench/precision.py", parser.add_argument
    add("--only", action="append", choices=PARTS, help="a part to run; may be repeated")
    add("--sweeps", type=int, default=10, metavar="N", help="default sweeps (10)")
    add("--rounds", type=int, default=84, metavar="N", help="of the part `alone` (84)")
    add("--folder", type=Path, default=ROOT / "runs" / "precision", help="keeps the work")
    add("--out", type=Path, default=ROOT / "results" / "precision.txt", metavar="FILE")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
