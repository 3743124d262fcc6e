"""pyperf benchmarks of the CPU kernels: `python bench/hot_kernels.py -o kernels.json`.

Two such files go to `python -m pyperf compare_to`. `--only NAME` picks one benchmark.
"""

from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from time import perf_counter

import numpy as np
import pyperf

from dcabench.core.interfaces import TUNED, Runtime, Selection
from dcabench.core.stages import recording
from dcabench.registry import load_method, load_task

_LINKING = Selection(candidates=35, mentions=100, documents=1)
_COREFERENCE = Selection(candidates=20, mentions=300, documents=1)
_WIDTH = 300

Timer = Callable[[int], float]  # from loops to seconds


def products() -> Timer:
    """The dot products that every tuned linker shares, with their operands in the cache."""
    from dcabench_baselines.lbp.mention_kernels import multiply

    left, right = np.ones((24, _WIDTH), np.float32), np.ones((400, _WIDTH), np.float32)

    def timer(loops: int) -> float:
        start = perf_counter()
        for _ in range(loops):
            multiply(left, right)
        return perf_counter() - start

    return timer


def stage(name: str, selection: Selection, wanted: str) -> Timer:
    """One stage of a tuned backend, on the inputs that the stages before it give."""
    method = load_method(name)
    data = load_task(method.task).open("synthetic").load(selection)
    answer = method.load(method.build(data, method.settings(), 0), data, Runtime(backend=TUNED))

    def timer(loops: int) -> float:
        with recording() as seconds:
            for _ in range(loops):
                answer(data.documents)
        return seconds[wanted]

    return timer


BENCHMARKS: dict[str, Callable[[], Timer]] = {
    "products": products,
    "local-attention": partial(stage, "local", _LINKING, "local scores"),
    "history": partial(stage, "dca", _LINKING, "history"),
    "deep-ed-table": partial(stage, "deep-ed", _LINKING, "pair table"),
    "rel-norm-table": partial(stage, "rel-norm", _LINKING, "pair table"),  # always whole
    "ment-norm-table": partial(stage, "ment-norm", _LINKING, "pair table"),
    "max-product": partial(stage, "ment-norm", _LINKING, "messages"),
    "coref-features": partial(stage, "pairwise", _COREFERENCE, "features"),
    "sum-product": partial(stage, "decentralized", _COREFERENCE, "inference"),
}


def _forward(command: list[str], arguments: Namespace) -> None:
    command += ["--only", arguments.only] if arguments.only else []


def main() -> None:
    runner = pyperf.Runner(processes=5, add_cmdline_args=_forward)
    runner.argparser.add_argument("--only", choices=BENCHMARKS)
    only = runner.parse_args().only
    for name in [only] if only else BENCHMARKS:
        make = cache(BENCHMARKS[name])  # a worker sets up only the benchmark that it runs
        runner.bench_time_func(name, lambda loops, make=make: make()(loops))


if __name__ == "__main__":
    main()
