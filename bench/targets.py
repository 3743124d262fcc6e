"""Check the linkers' speed and memory targets on this machine: `python bench/targets.py`.

The two sides of each ratio take turns, so a machine whose speed drifts changes both. Exits with 1
if a target is missed. Name groups, such as `floors`, to run only those.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import fields, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gains import METHODS, Versus, gains, repeats
from scoreboard import Call, Row, race, seconds, show
from threadpoolctl import threadpool_limits

from dcabench import run_sweep
from dcabench.core.errors import UsageError, unknown
from dcabench.core.interfaces import Runtime, Selection
from dcabench.linking.corpus import Corpus
from dcabench.linking.features.documents import KnowledgeBase
from dcabench.linking.features.ragged import Ragged
from dcabench.linking.workloads.synthetic import ENTITIES, NEIGHBOURS, WORDS, open_synthetic
from dcabench.registry import load_method, load_task

ROUNDS, MATRIX = 9, 1024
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


def corpus(mentions: int | None, candidates: int, documents: int) -> Corpus:
    selection = Selection(candidates=candidates, mentions=mentions, documents=documents)
    return open_synthetic().load(selection)


def worst_case(mentions: int, candidates: int) -> Corpus:
    """The input of the authors' timings: no entity recurs, and neighbours are drawn uniformly."""
    data, rng = corpus(mentions, candidates, 1), np.random.default_rng(0)
    words = rng.integers(1, WORDS, (ENTITIES + 1, NEIGHBOURS), np.int32)
    ids = 1 + rng.choice(ENTITIES, (mentions, candidates), replace=False).astype(np.int32)
    document = replace(data.documents[0], candidates=Ragged.from_padded(ids))
    tables = {field.name: getattr(data.kb, field.name) for field in fields(KnowledgeBase)}
    tables["neighbours"] = Ragged.from_padded(words)
    return Corpus(KnowledgeBase(**tables), [document])


def load(name: str, backend: str, data: Corpus, threads: int = 0, **settings: object) -> Call:
    """One pass: a document a call or, with `threads`, all of them in one call."""
    method = load_method(name)
    model = method.build(data, method.settings(**settings), 0)
    link = method.load(model, data, Runtime(backend=backend, threads=threads or 1))
    if threads:
        return partial(link, data.documents)
    return lambda: [link([document]) for document in data.documents]


def race_matrix(call: Call, rounds: int = ROUNDS) -> tuple[float, float]:
    """The call's seconds, and the matrix rate meanwhile: the better of two libraries'."""
    array = np.ones((MATRIX, MATRIX), np.float32)
    tensor = torch.from_numpy(array)
    own, *products = race(call, lambda: array @ array, lambda: tensor @ tensor, rounds=rounds)
    return own, 2 * MATRIX**3 / min(products)


def floors() -> Iterator[Row]:
    for (mentions, candidates), limits in FLOORS.items():
        data = corpus(mentions, candidates, 200 // mentions)
        for name, limit in limits.items():
            method = load_method(name)
            flops = method.flops(method.build(data, method.settings(), 0), data) or 0
            taken, rate = race_matrix(load(name, "tuned", data))
            note = f"{taken / len(data.documents) * 1e3:.1f} ms; {rate / 1e9:.0f} GFLOP/s"
            note += "; the aim is under 1" * (mentions == 100 and name in METHODS)
            what = f"{name} tuned, {mentions} × {candidates}"
            yield Row(what, taken * rate / flops, "× floor", at_most=limit, note=note)


def references() -> Iterator[Row]:
    for (mentions, candidates), timings in AUTHORS_MS.items():
        data = worst_case(mentions, candidates)
        for name, theirs in timings.items():
            taken, rate = race_matrix(load(name, "reference", data), rounds=3)
            scaled = theirs * AUTHORS_RATE / rate
            what = f"{name} reference, {mentions} × {candidates}"
            note = f"{taken * 1e3:.0f} ms against {scaled:.0f}"
            yield Row(what, taken * 1e3 / scaled, "× authors'", at_most=1, note=note)


def overhead() -> Iterator[Row]:
    data = corpus(20, 8, 10)
    for name in METHODS:
        tuned, reference = race(*(load(name, b, data) for b in ("tuned", "reference")), rounds=41)
        note = f"{tuned * 100:.2f} ms against {reference * 100:.2f}"
        yield Row(f"{name} tuned, 20 × 8", reference / tuned, "× as fast", at_least=4, note=note)


def threads() -> Iterator[Row]:
    data = corpus(None, 35, 64)
    for name in METHODS:
        one, two = race(load(name, "tuned", data, 1), load(name, "tuned", data, 2))
        yield Row(f"{name}, 2 threads, 64 documents", one / two, "× as fast", at_least=1.6)


def smoothness() -> Iterator[Row]:
    """A step would stand out from the parabola that the operation counts follow."""
    counts = np.arange(5, 36)
    corpora = [corpus(20, int(count), 10) for count in counts]
    for name in METHODS:
        taken = np.array(race(*(load(name, "tuned", data) for data in corpora), rounds=9))
        misfit = np.abs(taken / np.polyval(np.polyfit(counts, taken, 2, w=1 / taken), counts) - 1)
        note = f"at {counts[misfit.argmax()]} candidates"
        yield Row(f"{name}, 20 × 5..35:1", 100 * misfit.max(), "% off curve", at_most=10, note=note)


def length() -> Iterator[Row]:
    short, long = corpus(1000, 8, 10), corpus(10_000, 8, 1)
    ten, one = race(*(load("dca", "tuned", d, history_limit=20) for d in (short, long)), rounds=3)
    what = "dca, history_limit=20, 10,000 × 8"
    yield Row(what, 10 * one / ten, "× 1,000's", at_most=12, note=f"{one:.2f} s")
    yield Row("dca, no limit, 10,000 × 8", seconds(load("dca", "tuned", long)), "s")


def memory() -> Iterator[Row]:
    """Through the sweep, whose limit stops a worker that passes it."""
    cases: list[tuple[str, int, int, dict[str, Any]]] = [
        ("ment-norm", 100, 100, {}),
        ("ment-norm", 1000, 1024, {"memory_limit": "1GiB"}),
    ]
    for name, mentions, limit, flags in cases:
        with tempfile.TemporaryDirectory() as out:
            (row,) = run_sweep(
                methods=name,
                backends="tuned",
                candidates=35,
                mentions=mentions,
                documents=1,
                device="cpu",
                quick=True,
                processes=1,
                out=out,
                progress=False,
                **flags,
            ).to_dict("records")
        ok = row["status"] == "ok"
        peak = row["peak_memory_bytes"] / 2**20 if ok else np.inf
        note = f"{row['seconds_per_doc']:.2f} s" if ok else row["detail"]
        yield Row(f"{name} tuned, {mentions:,} × 35", peak, "MiB", at_most=limit, note=note)


def text(prepared: str | None) -> Iterator[Row]:
    if prepared is None:
        print("left out: DCA from text, which needs --prepared", flush=True)
        return
    data = load_task("linking").open(f"jsonl:{prepared}").load(Selection(candidates=35))
    method = load_method("dca")
    model = method.build(data, method.settings(), 0)

    def one_pass(kind: str) -> Call:
        runtime = Runtime(backend="tuned", input=kind)
        link, inputs = method.load(model, data, runtime), method.inputs(model, data, runtime)
        return lambda: [link([document]) for document in inputs]

    words, ids = np.array(race(one_pass("text"), one_pass("ids"), rounds=3)) / len(data.documents)
    note = f"{words * 1e3:.2f} ms against {ids * 1e3:.2f}"
    yield Row("dca from text, AIDA-B × 35", words / ids, "× from ids", at_most=2, note=note)


def main() -> int:
    groups: dict[str, Callable[[], Iterator[Row]]] = {
        "gains": lambda: gains(versus(), given.aida),
        "repeats": lambda: repeats(versus(), given.figure),
        "text": lambda: text(given.prepared),
        **{g.__name__: g for g in (floors, references, overhead, threads, smoothness, length)},
        "memory": memory,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help=f"{', '.join(groups)} (default: all)")
    add("--release", default="704ed27", metavar="COMMIT", help="what `gains` are measured against")
    add("--aida", metavar="PATH", help="as in --workload aida:PATH, for `gains`")
    add("--prepared", metavar="PATH", help="AIDA with text, from `dcabench prepare`, for `text`")
    add("--figure", type=Path, metavar="FILE", help="where `repeats` draws its curve")
    given = parser.parse_args()
    if strangers := sorted(set(given.groups) - set(groups)):
        parser.error(str(unknown("group", strangers[0], groups)))
    threadpool_limits(1)
    torch.set_num_threads(1)
    with ExitStack() as processes:
        versus = cache(lambda: Versus(given.release, processes))
        rows = (row for name in given.groups or groups for row in groups[name]())
        try:
            return show("sizes are mentions × candidates", rows)
        except UsageError as error:
            parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
