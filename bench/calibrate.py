"""Sweep methods of known cost, and report the meters' errors and the intervals' coverage."""

import argparse
import itertools
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
from calibration import queueing
from calibration.known_loads import BUSY_S, FAST_S, SLOW_S
from scipy.special import stdtr, stdtrit

from dcabench import run_sweep
from dcabench.cli import DONE, FAILED, Parser
from dcabench.core.errors import UsageError
from dcabench.core.files import write_atomically
from dcabench.core.records import Record
from dcabench.core.statistics import Estimate, seconds_per_doc
from dcabench.meters.machine import describe_machine
from dcabench.store import load_run

KIB, MIB = 2**10, 2**20
LIBRARIES = ("torch", "numpy", "numba")
SIZES_KIB = (300, 2_000, 30_000, 500_000)  # not whole batches of the kernel's page counter
MICROSECONDS, KILOSTEPS = (100, 1000, 10_000), (100, 1000, 10_000)
PROCESSES = 4  # a sweep's default
LOADS_MIB = (50, 500)
PLACES = ("model", "forked-model", "child", "grandchild", "brief-child", "brief-grandchild")
_DIRECT_STEPS = 10**8


@dataclass(frozen=True, slots=True, kw_only=True)
class MemoryRow:
    library: str
    known_bytes: int
    measured_bytes: int
    within_target: bool  # of 2% or 1 MiB


@dataclass(frozen=True, slots=True, kw_only=True)
class TimeRow:
    work: str
    known_s: float
    measured: Estimate


@dataclass(frozen=True, slots=True, kw_only=True)
class CoverageRow:
    series: str
    estimates: list[Estimate]  # one from each repeat
    repeats_inside: int  # ordered pairs in which one repeat's value is in the other's interval
    pairs: int
    means_inside: int  # intervals that hold the geometric mean of all the other repeats


@dataclass(frozen=True, slots=True, kw_only=True)
class AccountRow:
    quantity: str  # with its unit
    where: str
    known: float
    measured: float
    tolerance: float = 0.05

    @property
    def within_target(self) -> bool:
        return abs(self.measured - self.known) <= self.tolerance * self.known


def sweep(
    methods: Sequence[str],
    settings: Mapping[str, object],
    processes: int = PROCESSES,
    documents: int = 2,
) -> list[Record]:
    with tempfile.TemporaryDirectory() as folder:
        run_sweep(
            methods=methods,
            settings=settings,
            candidates=8,
            documents=documents,
            device="cpu",
            processes=processes,
            out=folder,
            progress=False,
        )
        records = load_run(Path(folder)).records
    for record in records:
        if record.status != "ok":
            raise UsageError(f"{record.point.method} ended in {record.status}: {record.detail}")
    return records


def memory_errors(sizes_kib: Sequence[int] = SIZES_KIB) -> list[MemoryRow]:
    rows = []
    for record in sweep(
        ["calibration.known_costs:Allocate"], {"library": LIBRARIES, "kib": sizes_kib}, 1
    ):
        assert record.memory is not None
        known, measured = int(str(record.settings["kib"])) * KIB, record.memory.host_peak_bytes
        rows.append(
            MemoryRow(
                library=str(record.settings["library"]),
                known_bytes=known,
                measured_bytes=measured,
                within_target=abs(measured - known) <= max(0.02 * known, MIB),
            )
        )
    return rows


def load_errors(
    loads_mib: Sequence[int] = LOADS_MIB, places: Sequence[str] = PLACES
) -> list[AccountRow]:
    """Each reading is less that of the same linker with no load, whose interpreters count too."""
    records = sweep(["calibration.known_loads:Hold"], {"place": places, "mib": [0, *loads_mib]}, 1)
    for one in records:
        if one.memory is None or one.memory.total_bytes is None:
            raise UsageError(f"{one.point.variant} has no total memory: {one.notices}")
    found = {(one.settings["place"], one.settings["mib"]): one.memory for one in records}
    rows = []
    for place, mib in itertools.product(places, loads_mib):
        part = ("peak", "host_peak_bytes") if "brief" in place else ("model", "model_bytes")
        for name, field in (("total", "total_bytes"), part):
            added = getattr(found[place, mib], field) - getattr(found[place, 0], field)
            rows.append(
                AccountRow(
                    quantity=f"{name} memory, MiB", where=place, known=mib, measured=added / MIB
                )
            )
    return rows


def processor_errors(processes: int = PROCESSES) -> list[AccountRow]:
    places = {"place": ("model", "child", "grandchild")}
    return [
        AccountRow(
            quantity="processor time, ms",
            where=str(record.settings["place"]),
            known=1e3 * BUSY_S,
            measured=1e3 * statistics.median(t.cpu_s or 0 for t in record.timings) / 2,
        )
        for record in sweep(["calibration.known_loads:Busy"], places, processes)
    ]


def latency_errors() -> list[AccountRow]:
    (record,) = sweep(["calibration.known_loads:Uneven"], {}, documents=100)
    known = {"p50": FAST_S, "p95": SLOW_S, "p99": SLOW_S}
    return [
        AccountRow(
            quantity=f"{name}, ms",
            where="model",
            known=1e3 * seconds,
            measured=1e3 * record.latency_s[name],
        )
        for name, seconds in known.items()
    ]


def queue_errors() -> list[AccountRow]:
    """A linker of a fixed cost against queueing theory, under our generator and under MLPerf's."""
    mean_s, ceiling = queueing.measure_fixed_cost()
    latency = partial(
        AccountRow, quantity="mean latency at 50 a second, ms", known=1e3 * queueing.MEAN_LATENCY_S
    )
    return [
        latency(where="sweep", measured=1e3 * mean_s, tolerance=0.1),
        latency(where="LoadGen", measured=1e3 * queueing.loadgen_mean_latency_s(), tolerance=0.1),
        AccountRow(
            quantity="ceiling, documents a second",
            where="sweep",
            known=1 / queueing.COST_S,
            measured=ceiling,
        ),
    ]


def accounts_markdown(rows: Sequence[AccountRow]) -> str:
    lines = ["| Quantity | Where | Known | Measured | Error |", "|---|---|--:|--:|--:|"]
    for row in rows:
        cells = f"{row.known:g} | {row.measured:.4g} | {row.measured / row.known - 1:+.1%}"
        lines.append(f"| {row.quantity} | {row.where} | {cells} |")
    return "\n".join(lines)


def _step_seconds() -> float:
    """Timed in one long call, with no harness around it."""
    from calibration.known_costs import chain

    start = time.perf_counter()
    chain(_DIRECT_STEPS)
    return (time.perf_counter() - start) / _DIRECT_STEPS


def _time(record: Record) -> Estimate:
    estimate = seconds_per_doc(record)
    assert estimate is not None
    return estimate


def time_errors() -> list[TimeRow]:
    direct = [_step_seconds() for _ in range(4)]
    records = sweep(
        ["calibration.known_costs:Spin", "calibration.known_costs:Compute"],
        {"microseconds": MICROSECONDS, "kilosteps": KILOSTEPS},
    )
    step_s = statistics.median(direct + [_step_seconds() for _ in range(4)])
    known = [(f"spin for {us / 1000:g} ms", us / 1e6) for us in MICROSECONDS]
    known += [(f"{k * 1000:,} dependent steps", k * 1000 * step_s) for k in KILOSTEPS]
    return [
        TimeRow(work=work, known_s=seconds, measured=_time(record))
        for (work, seconds), record in zip(known, records, strict=True)
    ]


def count_coverage(series: str, estimates: Sequence[Estimate]) -> CoverageRow:
    def holds(interval: Estimate, value: float) -> bool:
        assert interval.low is not None
        assert interval.high is not None
        return interval.low <= value <= interval.high

    pairs = list(itertools.permutations(estimates, 2))
    values = [estimate.value for estimate in estimates]
    means = [statistics.geometric_mean(values[:i] + values[i + 1 :]) for i in range(len(values))]
    return CoverageRow(
        series=series,
        estimates=list(estimates),
        repeats_inside=sum(holds(one, other.value) for one, other in pairs),
        pairs=len(pairs),
        means_inside=sum(map(holds, estimates, means)),
    )


def expected_coverage(others: int, processes: int = PROCESSES) -> float:
    """How often a right 95% interval holds the mean of `others` repeats, which is noisy itself."""
    reach = stdtrit(processes - 1, 0.975) / math.sqrt(1 + 1 / others)
    return float(2 * stdtr(processes - 1, reach) - 1)


def coverage(repeats: int) -> list[CoverageRow]:
    sweeps = []
    for repeat in range(repeats):
        print(f"Repeat {repeat + 1} of {repeats}", file=sys.stderr)
        sweeps.append(sweep(["calibration.known_costs:Compute", "dca", "ment-norm"], {}))
    return [
        count_coverage(f"{same[0].point.method} {same[0].point.backend}", list(map(_time, same)))
        for same in zip(*sweeps, strict=True)
    ]


def markdown(memory: list[MemoryRow], times: list[TimeRow], covered: list[CoverageRow]) -> str:
    lines = ["| Library | Allocated, KiB | Measured, KiB | Error, KiB | Within 2% or 1 MiB |"]
    lines += ["|---|--:|--:|--:|---|"]
    for row in memory:
        known, measured = row.known_bytes // KIB, row.measured_bytes // KIB
        cells = f"{known:,} | {measured:,} | {measured - known:+,}"
        lines.append(f"| {row.library} | {cells} | {'yes' if row.within_target else 'NO'} |")

    lines += ["", "| Work | Known, ms | Measured, ms | Error |", "|---|--:|--:|--:|"]
    for one in times:
        cells = f"{one.known_s * 1e3:.4g} | {one.measured.value * 1e3:.4g}"
        lines.append(f"| {one.work} | {cells} | {one.measured.value / one.known_s - 1:+.1%} |")

    def shares(label: str, rows: list[CoverageRow]) -> str:
        counts = [
            (sum(r.repeats_inside for r in rows), sum(r.pairs for r in rows)),
            (sum(r.means_inside for r in rows), sum(len(r.estimates) for r in rows)),
        ]
        cells = " | ".join(
            f"{inside} of {total} ({inside / total:.0%})" for inside, total in counts
        )
        reach = statistics.median(e.high / e.value for r in rows for e in r.estimates if e.high)
        return f"| {label} | {cells} | ±{reach - 1:.1%} |"

    others = len(covered[0].estimates) - 1
    lines += ["", "| Series | Holds another repeat | Holds the others' mean | Median interval |"]
    lines += ["|---|--:|--:|--:|", *(shares(f"`{row.series}`", [row]) for row in covered)]
    lines.append(shares("All", covered))
    lines.append(f"| Expected | {expected_coverage(1):.0%} | {expected_coverage(others):.0%} | |")
    return "\n".join(lines)


def _command(arguments: argparse.Namespace) -> int:
    repeats: int = arguments.repeats
    if repeats < 2:
        raise UsageError(f"bad --repeats {repeats}; valid: 2 or more")
    flag = f"--only {arguments.only}" if arguments.only else f"--repeats {repeats}"
    accounts, gains = list[AccountRow](), dict[str, float]()
    if arguments.only != "load":
        accounts += load_errors() + processor_errors() + latency_errors()
    if arguments.only != "accounts":
        accounts += queue_errors()
        gains = queueing.gains_of_a_second_worker()
    print(accounts_markdown(accounts))
    for name, gain in gains.items():
        print(f"\nTwo workers of {name} carry {gain:.2f} times the load of one.")
    results: dict[str, object] = {
        "command": f"python bench/calibrate.py {flag} --out FILE",
        "machine": describe_machine(None),
        "accounts": accounts,
        "gains_of_a_second_worker": gains,
    }
    memory: list[MemoryRow] = []
    if not arguments.only:
        memory, times, covered = memory_errors(), time_errors(), coverage(repeats)
        results |= {
            "memory": memory,
            "time": times,
            "coverage": covered,
            "expected_coverage": {
                "repeats_inside": expected_coverage(1),
                "means_inside": expected_coverage(repeats - 1),
            },
        }
        print("", markdown(memory, times, covered), sep="\n")
    write_atomically(arguments.out, msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    met = [row.within_target for row in memory] + [row.within_target for row in accounts]
    met += [gains[queueing.DCA] >= queueing.LEAST_GAIN] if gains else []
    return DONE if all(met) else FAILED


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("calibrate", __doc__)
    parser.prog = "bench/calibrate.py"
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="for the JSON")
    parser.add_argument("--repeats", type=int, default=10, metavar="N", help="of one sweep (10)")
    parser.add_argument(
        "--only",
        choices=["accounts", "load"],
        help="only total memory, processor time and latency, or only points under load",
    )
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
