"""Check coreference's speed and memory targets on this machine: `python bench/coref_targets.py`.

The two sides of each ratio take turns in one process, on one thread. Memory is counted
allocations: at 1,000 mentions it is too small for the sweep's meter. Exits with 1 on a miss.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from scoreboard import Row, race, show
from suite.counts import allocated_peak
from threadpoolctl import threadpool_limits

from dcabench.core.interfaces import REFERENCE, TUNED, Runtime, Selection
from dcabench.coref.data.synthetic import Synthetic
from dcabench.coref.task import Coreference
from dcabench.registry import load_method

METHODS, CANDIDATES = Coreference.default_methods, Coreference.usual_candidates
USUAL, SHORT, LONG = 300, 1000, 10_000  # mentions
LEAST_SPEED_UP, MOST_GROWTH = 5, 12


def one_pass(name: str, backend: str, mentions: int, documents: int) -> Callable[[], object]:
    data = Synthetic().load(
        Selection(candidates=CANDIDATES, mentions=mentions, documents=documents)
    )
    method = load_method(name)
    model = method.build(data, method.settings(), 0)
    return partial(method.load(model, data, Runtime(backend=backend)), data.documents)


def speed_ups() -> Iterator[Row]:
    for name in ("centralized", "decentralized"):
        reference, tuned = race(*(one_pass(name, one, USUAL, 3) for one in (REFERENCE, TUNED)))
        what = f"{name} tuned, {USUAL} mentions"
        yield Row(what, reference / tuned, "× as fast", at_least=LEAST_SPEED_UP)


def growth(name: str, quantity: str, ratio: float, note: str) -> Row:
    what = f"{name} tuned, {quantity} of {LONG:,}"
    return Row(what, ratio, f"× {SHORT:,}'s", at_most=MOST_GROWTH, note=note)


def time_growth() -> Iterator[Row]:
    documents = LONG // SHORT  # so that both sides read as much text
    for name in METHODS:
        calls = one_pass(name, TUNED, LONG, 1), one_pass(name, TUNED, SHORT, documents)
        long, short = race(*calls, rounds=41)
        yield growth(name, "time", documents * long / short, f"{long * 1e3:.1f} ms")


def memory_growth() -> Iterator[Row]:
    for name in METHODS:
        one_pass(name, TUNED, SHORT, 1)()  # pays the libraries' one-off costs
        short, long = (allocated_peak(one_pass(name, TUNED, n, 1)) for n in (SHORT, LONG))
        note = f"{long / 2**20:.2f} against {short / 2**20:.2f} MiB"
        yield growth(name, "memory", long / short, note)


def main() -> int:
    threadpool_limits(1)
    rows = chain(speed_ups(), time_growth(), memory_growth())
    return show(f"{CANDIDATES} antecedents per mention", rows)


if __name__ == "__main__":
    sys.exit(main())
