"""Measure the pipeline's targets on a prepared workload, and exit 1 if a required one is missed.

The first checkpoint, which should be DCA's, is the one that the targets are about.
"""

import argparse
import json
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from checking.scoreboard import Row, show
from checking.sweeps import measure, pick, ratio, seconds

from dcabench.checkpoints import load_checkpoint
from dcabench.cli import Parser
from dcabench.core.declarations import GLOBAL_INFERENCE
from dcabench.core.interfaces import IDS, RAW, TUNED, Runtime, Selection
from dcabench.core.records import Record
from dcabench.core.scoring import metrics
from dcabench.linking.corpus import Corpus
from dcabench.linking.pipeline.detectors import open_detector
from dcabench.linking.pipeline.dictionary import WHOLE_NAME
from dcabench.linking.pipeline.scoring import tally_spans
from dcabench.linking.pipeline.words import UPPER, split_text
from dcabench.linking.task import Linking

_CANDIDATES, _MIB = 30, 2**20
_LONGEST_NAME = 8  # tokens, for Aho-Corasick

# A user's program, which imports nothing else. It reads the texts from standard input.
_LOOP = """
import json, sys, time
from dcabench import load_linker
texts = json.load(sys.stdin)
linker = load_linker(sys.argv[1], sys.argv[2], candidates=int(sys.argv[3]))
start = time.perf_counter()
for text in texts:
    linker(text)
seconds = (time.perf_counter() - start) / len(texts)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([seconds, 1024 * int(peak.split()[1]), time.process_time()]))
"""


def _sweep(
    arguments: argparse.Namespace, checkpoints: Sequence[Path], **flags: Any
) -> list[Record]:
    names = [load_checkpoint(path).origin.method for path in checkpoints]
    flags = {"input": RAW, "quick": True, "processes": arguments.processes} | flags
    return measure(
        workload=arguments.workload,
        checkpoint=checkpoints,
        methods=[*names, *flags.pop("methods", [])],
        backends=TUNED,
        candidates=_CANDIDATES,
        **flags,
    )


def _total_bytes(record: Record) -> int:
    return (record.memory and record.memory.total_bytes) or 0


def _f1(record: Record, what: str, least: float | None = None) -> Row:
    total = _total_bytes(record)
    cost = f"{seconds(record) * 1e3:.3g} ms" + f", {total / _MIB:.0f} MiB" * bool(total)
    return Row(f"F1, {what}", 100 * (record.accuracy or 0), "%", at_least=least, note=cost)


def costs(arguments: argparse.Namespace, data: Corpus) -> Iterator[Row]:
    first, name = arguments.checkpoints[0], load_checkpoint(arguments.checkpoints[0]).origin.method
    records = _sweep(arguments, arguments.checkpoints, methods=["prior"])
    main = next(record for record in records if record.point.method == name)
    for record in records:
        yield _f1(record, record.point.method, 68 if record is main else None)
    (from_ids,) = _sweep(arguments, [first], input=IDS)
    cost, note = ratio(main, from_ids)
    yield Row(f"{name} from raw", cost, "× from ids", at_most=4, note=note)
    for stage, share in main.stage_shares.items():
        yield Row(f"  {stage}", 100 * share, "% of it")
    contested = [stage.name for stage in Linking.stages if stage.group == GLOBAL_INFERENCE]
    for record in records:
        if share := sum(record.stage_shares.get(stage, 0) for stage in contested):
            yield Row(f"global inference in {record.point.method}", 100 * share, "% from raw")

    texts = [one.document.text for one in data.text.labelled]
    loop_s, peak, _ = _users_loop(arguments, texts)
    for what, theirs, ours in (
        ("time", loop_s, seconds(main)),
        ("memory", peak, _total_bytes(main)),
    ):
        off = 100 * (theirs / ours - 1)
        yield Row(f"load_linker's {what}, off the sweep's", abs(off), "%", 30, note=f"{off:+.0f}%")
    _, peak, cpu_s = _users_loop(arguments, texts[:1])
    yield Row("from the start to a first answer", cpu_s, "processor s", at_most=5)
    yield Row("  its memory", peak / _MIB, "MiB", at_most=1024)


def _users_loop(arguments: argparse.Namespace, texts: list[str]) -> list[float]:
    """Seconds a text, peak bytes and processor seconds of a fresh program, with caches filled."""
    words = [str(arguments.checkpoints[0]), arguments.workload, str(_CANDIDATES)]
    for given in texts[:1], texts:
        done = subprocess.run(
            [sys.executable, "-c", _LOOP, *words],
            input=json.dumps(given).encode(),
            stdout=subprocess.PIPE,
            check=True,
        )
    found: list[float] = json.loads(done.stdout)
    return found


def peers(arguments: argparse.Namespace, data: Corpus) -> Iterator[Row]:
    """Slow pipelines link each document once, beside the first checkpoint on the same ones."""
    first = arguments.checkpoints[:1]
    slow = {"documents": arguments.slow_documents, "once": True, "quick": False, "processes": None}
    if arguments.spacy:
        settings = {"run": arguments.spacy}
        records = _sweep(arguments, first, methods=["command"], settings=settings, **slow)
        spacy = pick(records, method="command")
        (ours,) = (record for record in records if record is not spacy)
        speed, note = ratio(spacy, ours)
        yield Row("speed over spaCy's pipeline", speed, "×", at_least=10, note=note)
        yield _f1(spacy, "spaCy")
        yield _f1(ours, "ours on the same documents", round(100 * (spacy.accuracy or 0), 2))
    if arguments.detector:
        detectors = ["dictionary", arguments.detector]
        for record in _sweep(arguments, first, detector=detectors, **slow):
            yield _f1(record, f"with {record.detector}")


def length(arguments: argparse.Namespace, data: Corpus) -> Iterator[Row]:
    """One text through all the stages at once, which `link` would cut into passages."""
    from dcabench.linking.api import TextDocument
    from dcabench.registry import load_method

    prior, texts = load_method("prior"), cycle(one.document.text for one in data.text.labelled)
    model = prior.build(data, prior.settings(), 0)
    link, text = prior.load(model, data, Runtime(backend=TUNED, input=RAW)), ""
    while len(text) < 10**6:
        text += next(texts) + "\n"
    costs = []
    for size in 10**5, 10**6:
        documents = [TextDocument("long", text[:size], ())]
        tracemalloc.start()
        link(documents)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        costs.append((_best_s(lambda: link(documents)), peak))  # noqa: B023 (called at once)
    (short_s, short_bytes), (long_s, long_bytes) = costs
    yield Row("time of 1 MB over 100 kB", long_s / short_s, "×", 12, note=f"{long_s:.2f} s")
    note = f"{long_bytes / _MIB:.0f} MiB"
    yield Row("memory of 1 MB over 100 kB", long_bytes / short_bytes, "×", 12, note=note)


def detectors(arguments: argparse.Namespace, data: Corpus) -> Iterator[Row]:
    """Aho-Corasick gets only the known names that the texts hold: the same matches, but faster."""
    from ahocorasick_rs import AhoCorasick, MatchKind

    documents = data.text.labelled
    texts = [one.document.text for one in documents]
    runs = sorted({name for text in texts for name in _capitalised_runs(text)})
    known = data.text.entities.names.evidence(runs)[:, WHOLE_NAME].any(axis=1)
    names = [runs[at] for at in np.flatnonzero(known)]
    automaton = AhoCorasick(names, matchkind=MatchKind.LeftmostLongest)
    built_in = open_detector(data, Runtime(backend=TUNED))

    def matched(text: str) -> list[tuple[int, int]]:
        return [
            (start, end)
            for _, start, end in automaton.find_matches_as_indexes(text)
            if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())
        ]

    finders: dict[str, Callable[[str], Any]] = {
        "the default detector": lambda text: built_in(text).spans.tolist(),
        f"Aho-Corasick, {len(names):,} names": matched,
    }
    for name, find in finders.items():
        answers = [[(start, end, None) for start, end in find(text)] for text in texts]
        f1 = metrics(tally_spans(documents, answers))["mention_f1"]
        each_s = _best_s(lambda: list(map(find, texts))) / len(texts)  # noqa: B023
        yield Row(name, 100 * f1, "% mention F1", note=f"{each_s * 1e3:.3g} ms")


def _capitalised_runs(text: str) -> Iterator[str]:
    tokens = split_text(text)
    spans = tokens.spans.tolist()
    for first in (tokens.cases >= UPPER).nonzero()[0].tolist():
        for _, end in spans[first : first + _LONGEST_NAME]:
            if text[end - 1].isalnum() and "\n" not in (name := text[spans[first][0] : end]):
                yield name


def _best_s(run: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


_GROUPS = {group.__name__: group for group in (costs, length, detectors, peers)}


def _command(arguments: argparse.Namespace) -> int:
    data = Linking().open(arguments.workload).load(Selection(candidates=_CANDIDATES))
    rows = (row for name in arguments.only or _GROUPS for row in _GROUPS[name](arguments, data))
    return show(f"the test split, at {_CANDIDATES} candidates", rows)


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("pipeline", __doc__)
    parser.prog, add = "bench/pipeline.py", parser.add_argument
    add("workload", metavar="WORKLOAD", help="as in jsonl:aida")
    add("checkpoints", metavar="CHECKPOINT", nargs="+", type=Path)
    add("--only", nargs="+", choices=list(_GROUPS), help="default: all")
    add("--spacy", metavar="COMMAND", help="runs spaCy's pipeline, as for --set run=")
    add("--detector", metavar="NAME", help="a token classifier, such as dslim/bert-base-NER")
    add("--slow-documents", type=int, metavar="N", help="for those two (default: all)")
    add("--processes", type=int, default=2, metavar="N", help="timed per point (default: 2)")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
