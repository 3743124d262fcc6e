"""Check coreference's speed and memory targets on this machine: `python bench/coref_targets.py`.

The two sides of each ratio take turns in one process, on one thread, and are timed in CPU seconds.
Memory comes from the sweep's own meter. Exits with 1 if a target is missed.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from dcabench.core.interfaces import REFERENCE, TUNED, Runtime, Selection
from dcabench.coref.synthetic import Synthetic
from dcabench.coref.task import Coreference
from dcabench.meters.machine import describe_machine
from dcabench.registry import load_method
from dcabench.sweep import run_sweep

METHODS, CANDIDATES = Coreference.default_methods, Coreference.usual_candidates
USUAL, SHORT, LONG = 300, 1000, 10_000  # mentions
LEAST_SPEED_UP, MOST_GROWTH = 5, 12


class Row(NamedTuple):
    what: str
    ratio: float
    met: bool
    note: str


def one_pass(name: str, backend: str, mentions: int, documents: int) -> Callable[[], object]:
    data = Synthetic().load(
        Selection(candidates=CANDIDATES, mentions=mentions, documents=documents)
    )
    method = load_method(name)
    model = method.build(data, method.settings(), 0)
    return partial(method.load(model, data, Runtime(backend=backend)), data.documents)


def race(above: Callable[[], object], below: Callable[[], object], rounds: int) -> float:
    """The median ratio of their times, after one round of warming up."""

    def seconds(call: Callable[[], object]) -> float:
        start = time.process_time()
        call()
        return time.process_time() - start

    return statistics.median([seconds(above) / seconds(below) for _ in range(1 + rounds)][1:])


def speed_ups() -> Iterator[Row]:
    for name in ("centralized", "decentralized"):
        ratio = race(one_pass(name, REFERENCE, USUAL, 3), one_pass(name, TUNED, USUAL, 3), 5)
        what = f"{name}, reference / tuned time, {USUAL} mentions"
        yield Row(what, ratio, ratio >= LEAST_SPEED_UP, f"at least {LEAST_SPEED_UP}")


def growth(name: str, quantity: str, ratio: float) -> Row:
    what = f"{name} tuned, {quantity}, {LONG:,} / {SHORT:,} mentions"
    return Row(what, ratio, ratio <= MOST_GROWTH, f"at most {MOST_GROWTH}")


def time_growth() -> Iterator[Row]:
    documents = LONG // SHORT  # so that both sides read as much text
    for name in METHODS:
        ratio = race(one_pass(name, TUNED, LONG, 1), one_pass(name, TUNED, SHORT, documents), 41)
        yield growth(name, "time", documents * ratio)


def memory_growth() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as out:
        frame = run_sweep(
            task="coref",
            backends=TUNED,
            candidates=CANDIDATES,
            mentions=[SHORT, LONG],
            documents=1,
            device="cpu",
            quick=True,
            processes=1,
            out=out,
            progress=False,
        )
    peaks = frame.set_index(["method", "mentions"])["peak_memory_bytes"].astype(float)
    for name in METHODS:
        short, long = peaks[name, SHORT], peaks[name, LONG]
        row = growth(name, "memory", long / short)
        yield row._replace(note=f"{row.note}; {long / 2**20:.2f} / {short / 2**20:.2f} MiB")


def main() -> int:
    threadpool_limits(1)
    print(f"{describe_machine(None).cpu}; {CANDIDATES} antecedents per mention")
    missed = False
    for group in (speed_ups, time_growth, memory_growth):
        for what, ratio, met, note in group():
            missed |= not met
            print(f"{'met' if met else 'MISSED':7}{what:56}{ratio:7.1f}×  {note}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
