"""Check the speed and memory targets on this machine: `python bench/targets.py`.

Calls and a large matrix product take turns in one process, so a machine whose speed drifts
changes both sides of each ratio. Exits with 1 if a target is missed.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from dcabench.core.interfaces import Runtime, Selection
from dcabench.core.records import Point
from dcabench.linking.documents import Corpus
from dcabench.linking.ragged import Ragged
from dcabench.linking.synthetic import ENTITIES, NEIGHBOURS, WORDS, open_synthetic
from dcabench.meters.machine import describe_machine
from dcabench.registry import load_method
from dcabench.runner.passes import Job, memory_pass
from dcabench.runner.server import Failure
from dcabench.runner.workers import Workers

ROUNDS, MATRIX = 9, 1024
FLOORS = {(100, 35): {"local": 5, "dca": 5, "deep-ed": 5, "ment-norm": 5}}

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


class Row(NamedTuple):
    what: str
    value: float
    limit: float
    unit: str
    note: str = ""


def corpus(mentions: int, candidates: int, documents: int) -> Corpus:
    selection = Selection(candidates=candidates, mentions=mentions, documents=documents)
    return open_synthetic().load(selection)


def worst_case(mentions: int, candidates: int) -> Corpus:
    """The input of the authors' timings: no entity recurs, and neighbours are drawn uniformly."""
    data, rng = corpus(mentions, candidates, 1), np.random.default_rng(0)
    words = rng.integers(1, WORDS, (ENTITIES + 1, NEIGHBOURS), np.int32)
    ids = 1 + rng.choice(ENTITIES, (mentions, candidates), replace=False).astype(np.int32)
    document = replace(data.documents[0], candidates=Ragged.from_padded(ids))
    return Corpus(replace(data.kb, neighbours=Ragged.from_padded(words)), [document])


def load(name: str, backend: str, data: Corpus) -> tuple[Callable[[], object], float]:
    """One pass over the documents, and its operations."""
    method = load_method(name)
    model = method.build(data, method.settings(), 0)
    call = partial(method.load(model, data, Runtime(backend=backend)), data.documents)
    return call, method.flops(model, data) or 0


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def race(call: Callable[[], object], rounds: int = ROUNDS) -> tuple[float, float]:
    """The call's median seconds, and the matrix rate meanwhile: the better of two libraries'."""
    array = np.ones((MATRIX, MATRIX), np.float32)
    tensor = torch.from_numpy(array)
    calls = (call, lambda: array @ array, lambda: tensor @ tensor)
    samples = [[seconds(one) for one in calls] for _ in range(1 + rounds)][1:]
    own, *products = map(statistics.median, zip(*samples, strict=True))
    return own, 2 * MATRIX**3 / min(products)


def floors() -> Iterator[Row]:
    for (mentions, candidates), limits in FLOORS.items():
        data = corpus(mentions, candidates, 200 // mentions)
        for name, limit in limits.items():
            call, flops = load(name, "tuned", data)
            taken, rate = race(call)
            note = f"{taken / len(data.documents) * 1e3:.1f} ms; {rate / 1e9:.0f} GFLOP/s"
            what = f"{name} tuned, {mentions} × {candidates}"
            yield Row(what, taken * rate / flops, limit, "× floor", note)


def references() -> Iterator[Row]:
    for (mentions, candidates), timings in AUTHORS_MS.items():
        data = worst_case(mentions, candidates)
        for name, theirs in timings.items():
            taken, rate = race(load(name, "reference", data)[0], rounds=3)
            scaled = theirs * AUTHORS_RATE / rate
            what = f"{name} reference, {mentions} × {candidates}"
            note = f"{taken * 1e3:.0f} ms against {scaled:.0f}"
            yield Row(what, taken * 1e3 / scaled, 1, "× authors'", note)


def memory() -> Iterator[Row]:
    point = Point(
        task="linking",
        method="ment-norm",
        backend="tuned",
        device="cpu",
        threads=1,
        batch_size=1,
        workload="synthetic",
        candidates=35,
        mentions=100,
    )
    job = Job(
        point=point,
        settings=load_method(point.method).settings(),
        workload=open_synthetic(),
        selection=Selection(candidates=35, mentions=100),
    )
    with closing(Workers(threads=1)) as workers:
        peak = workers.run(memory_pass, job)
    if isinstance(peak, Failure):
        raise RuntimeError(peak.detail)
    yield Row("ment-norm tuned, 100 × 35", peak.host_peak_bytes / 2**20, 100, "MiB")


def main() -> int:
    threadpool_limits(1)
    torch.set_num_threads(1)
    print(f"{describe_machine(None).cpu}; sizes are mentions × candidates")
    missed = 0
    for group in (floors, references, memory):
        for what, value, limit, unit, note in group():
            missed += value > limit
            verdict = "MISSED" if value > limit else "met"
            print(
                f"{verdict:7}{what:38}{value:8.2f} {unit:11} at most {limit:<6g}{note}", flush=True
            )
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
