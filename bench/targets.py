"""Check the linkers' speed and memory targets on this machine: `python bench/targets.py`.

Every time comes from a sweep. Exits with 1 if a target is missed. Name groups, such as `floors`, to
run only those.
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from checking.scoreboard import Row, show
from checking.sweeps import measure, pick, ratio, seconds
from checking.worst_case import WorstCase

from dcabench.analysis.metrics import floor_seconds
from dcabench.cli import Parser
from dcabench.core.errors import unknown
from dcabench.core.interfaces import IDS, REFERENCE, TEXT, TUNED
from dcabench.linking.data.workloads.synthetic import open_synthetic

METHODS = ("dca", "deep-ed", "ment-norm")
FLOORS: dict[tuple[int, int], dict[str, float]] = {
    (100, 35): {"local": 5, "dca": 2, "deep-ed": 3, "ment-norm": 3},
    (20, 35): {"dca": 2.5, "deep-ed": 4, "ment-norm": 4},
}

# The authors' code on one thread that multiplies matrices at 82 GFLOP/s, in ms per document, by
# mentions and candidates. DCA's is without the CNN whose result that code discards.
AUTHORS_RATE = 82e9
AUTHORS_MS = {
    (20, 5): {"dca": 48, "ment-norm": 17},
    (20, 8): {"dca": 50, "ment-norm": 21},
    (20, 35): {"dca": 59, "ment-norm": 190},
    (100, 8): {"dca": 575, "ment-norm": 872},
    (100, 35): {"dca": 1017, "ment-norm": 8658},
}


def floors() -> Iterator[Row]:
    for (mentions, candidates), limits in FLOORS.items():
        size = {"mentions": mentions, "candidates": candidates, "documents": 200 // mentions}
        records = measure(methods=list(limits), backends=TUNED, **size)
        for name, limit in limits.items():
            record = pick(records, method=name)
            taken, rate = seconds(record), record.matrix_flops_per_s or np.nan
            note = f"{taken * 1e3:.1f} ms; {rate / 1e9:.0f} GFLOP/s"
            note += "; the aim is under 1" * (mentions == 100 and name in METHODS)
            what, floor = f"{name} tuned, {mentions} × {candidates}", floor_seconds(record)
            yield Row(what, taken / (floor or np.nan), "× floor", at_most=limit, note=note)


def references() -> Iterator[Row]:
    data = WorstCase(open_synthetic().folder)
    for (mentions, candidates), timings in AUTHORS_MS.items():
        size = {"mentions": mentions, "candidates": candidates, "documents": 1}
        records = measure(data, methods=list(timings), backends=REFERENCE, **size)
        for name, theirs in timings.items():
            record = pick(records, method=name)
            taken = 1e3 * seconds(record)
            scaled = theirs * AUTHORS_RATE / (record.matrix_flops_per_s or np.nan)
            what = f"{name} reference, {mentions} × {candidates}"
            note = f"{taken:.0f} ms against {scaled:.0f}"
            yield Row(what, taken / scaled, "× authors'", at_most=1, note=note)


def overhead() -> Iterator[Row]:
    records = measure(methods=METHODS, mentions=20, candidates=8, documents=10)
    for name in METHODS:
        gain, note = ratio(*(pick(records, method=name, backend=b) for b in (REFERENCE, TUNED)))
        yield Row(f"{name} tuned, 20 × 8", gain, "× as fast", at_least=4, note=note)


def threads() -> Iterator[Row]:
    """A sweep has one number of threads, so these ratios are between two sweeps."""
    size = {"candidates": 35, "documents": 64, "batch_size": 64}
    sweeps = [measure(methods=METHODS, backends=TUNED, threads=count, **size) for count in (1, 2)]
    for name in METHODS:
        gain, note = ratio(*(pick(records, method=name) for records in sweeps))
        yield Row(f"{name}, 2 threads, 64 documents", gain, "× as fast", at_least=1.6, note=note)


def smoothness() -> Iterator[Row]:
    """A step would stand out from the parabola that the operation counts follow."""
    counts = list(range(5, 36))
    records = measure(methods=METHODS, backends=TUNED, mentions=20, candidates=counts, documents=10)
    for name in METHODS:
        taken = np.array([seconds(pick(records, method=name, candidates=one)) for one in counts])
        misfit = np.abs(taken / np.polyval(np.polyfit(counts, taken, 2, w=1 / taken), counts) - 1)
        note = f"at {counts[misfit.argmax()]} candidates"
        yield Row(f"{name}, 20 × 5..35:1", 100 * misfit.max(), "% off curve", at_most=10, note=note)


def length() -> Iterator[Row]:
    dca = {"methods": "dca", "backends": TUNED, "candidates": 8, "documents": 1}
    records = measure(mentions=[1000, 10_000], settings={"history_limit": 20}, **dca)
    growth, note = ratio(pick(records, mentions=10_000), pick(records, mentions=1000))
    yield Row("dca, history_limit=20, 10,000 × 8", growth, "× 1,000's", at_most=12, note=note)
    (record,) = measure(mentions=10_000, quick=True, processes=1, **dca)
    yield Row("dca, no limit, 10,000 × 8", seconds(record), "s")


def memory() -> Iterator[Row]:
    point = {"methods": "ment-norm", "backends": TUNED, "candidates": 35, "documents": 1}
    for mentions, most, limit in ((100, 100, None), (1000, 1024, "1GiB")):
        (record,) = measure(mentions=mentions, memory_limit=limit, quick=True, processes=1, **point)
        peak, note = np.inf, record.detail
        if record.status == "ok" and record.memory:
            peak, note = record.memory.host_peak_bytes / 2**20, f"{seconds(record):.2f} s"
        yield Row(f"ment-norm tuned, {mentions:,} × 35", peak, "MiB", at_most=most, note=note)


def text(prepared: str | None) -> Iterator[Row]:
    """A sweep has one kind of input, so this ratio is between two sweeps."""
    if prepared is None:
        print("left out: DCA from text, which needs --prepared", flush=True)
        return
    dca = {"methods": "dca", "backends": TUNED, "candidates": 35, "workload": f"jsonl:{prepared}"}
    (words,), (ids,) = (measure(input=kind, **dca) for kind in (TEXT, IDS))
    cost, note = ratio(words, ids)
    yield Row("dca from text, AIDA-B × 35", cost, "× from ids", at_most=2, note=note)


_GROUPS = (floors, references, overhead, threads, smoothness, length, memory)


def _command(arguments: argparse.Namespace) -> int:
    groups: dict[str, Callable[[], Iterator[Row]]] = {"text": lambda: text(arguments.prepared)}
    groups |= {group.__name__: group for group in _GROUPS}
    if strangers := sorted(set(arguments.groups) - set(groups)):
        raise unknown("group", strangers[0], groups)
    rows = (row for name in arguments.groups or groups for row in groups[name]())
    return show("sizes are mentions × candidates", rows)


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("targets", __doc__)
    parser.prog, add = "bench/targets.py", parser.add_argument
    names = ", ".join(group.__name__ for group in (text, *_GROUPS))
    add("groups", nargs="*", metavar="GROUP", help=f"{names} (default: all)")
    add("--prepared", metavar="PATH", help="AIDA with text, from `dcabench prepare`, for `text`")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
