"""Check coreference's speed and memory targets on this machine: `python bench/coref_targets.py`.

Times come from sweeps. Memory is counted allocations: at 1,000 mentions it is too small for the
sweep's meter. Exits with 1 on a miss.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from checking.scoreboard import Row, show
from checking.sweeps import measure, pick, ratio
from suite.counts import allocated_peak
from threadpoolctl import threadpool_limits

from dcabench.core.interfaces import REFERENCE, TUNED, Runtime, Selection
from dcabench.coref.data.synthetic import Synthetic
from dcabench.coref.task import Coreference
from dcabench.registry import load_method

METHODS, CANDIDATES = Coreference.default_methods, Coreference.usual_candidates
USUAL, SHORT, LONG = 300, 1000, 10_000  # mentions
LEAST_SPEED_UP, MOST_GROWTH = 5, 12


def one_call(name: str, mentions: int) -> Callable[[], object]:
    data = Synthetic().load(Selection(candidates=CANDIDATES, mentions=mentions, documents=1))
    method = load_method(name)
    model = method.build(data, method.settings(), 0)
    return partial(method.load(model, data, Runtime(backend=TUNED)), data.documents)


def speed_ups() -> Iterator[Row]:
    names = ["centralized", "decentralized"]
    records = measure(task="coref", methods=names, mentions=USUAL, documents=3)
    for name in names:
        gain, note = ratio(*(pick(records, method=name, backend=b) for b in (REFERENCE, TUNED)))
        what = f"{name} tuned, {USUAL} mentions"
        yield Row(what, gain, "× as fast", at_least=LEAST_SPEED_UP, note=note)


def growth(name: str, quantity: str, factor: float, note: str) -> Row:
    what = f"{name} tuned, {quantity} of {LONG:,}"
    return Row(what, factor, f"× {SHORT:,}'s", at_most=MOST_GROWTH, note=note)


def time_growth() -> Iterator[Row]:
    records = measure(task="coref", backends=TUNED, mentions=[SHORT, LONG], documents=2)
    for name in METHODS:
        long, short = (pick(records, method=name, mentions=n) for n in (LONG, SHORT))
        yield growth(name, "time", *ratio(long, short))


def memory_growth() -> Iterator[Row]:
    for name in METHODS:
        one_call(name, SHORT)()  # pays the libraries' one-off costs
        short, long = (allocated_peak(one_call(name, n)) for n in (SHORT, LONG))
        note = f"{long / 2**20:.2f} against {short / 2**20:.2f} MiB"
        yield growth(name, "memory", long / short, note)


def main() -> int:
    threadpool_limits(1)
    rows = chain(speed_ups(), time_growth(), memory_growth())
    return show(f"{CANDIDATES} antecedents per mention", rows)


if __name__ == "__main__":
    sys.exit(main())
