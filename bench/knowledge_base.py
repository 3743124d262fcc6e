"""Measure a knowledge base of Wikipedia's size against its targets: cost, look-up and accuracy.

Exits with 1 on a missed target. Folders and checkpoints stay in --work, so a second run resumes.
"""

import argparse
import bz2
import gzip
import json
import os
import re
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from checking.scoreboard import Row, show

from dcabench import evaluate_checkpoint
from dcabench.core.files import write_atomically
from dcabench.core.interfaces import Selection
from dcabench.linking.corpus import Corpus
from dcabench.linking.features.entities import Entities
from dcabench.linking.task import Linking

CANDIDATES = 30
DUMP, ENTITIES = "enwiki-sample.xml.bz2", "entities.jsonl.gz"
LINKERS = ("local", "deep-ed", "ment-norm", "dca")  # all but the first are global
SETS = {"msnbc": "msnbc", "aquaint": "aquaint", "ace2004": "ace", "cweb": "clueweb"}
SETS |= {"wiki": "wikipedia"}  # each set's split, and its folder
SENTENCE = "[[Japan]] beat [[Syria]] in the [[Asian Cup]].\n"
ROUNDS = 7


def run(*arguments: object, given: str = "") -> dict[str, float]:
    """Run a command on one thread, and return its processor seconds and its peak of memory."""
    command = [sys.executable, "-m", "dcabench", *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sys.stderr, env=environment)
    assert child.stdin
    with child.stdin:
        child.stdin.write(given.encode())
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        sys.exit(f"dcabench {arguments[0]} failed")
    return {"seconds": usage.ru_utime + usage.ru_stime, "bytes": 1024 * usage.ru_maxrss}


class Bench:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.work = arguments, arguments.work
        self.figures: dict[str, Any] = {}
        self.work.mkdir(parents=True, exist_ok=True)

    def made(self, name: str, *command: object) -> dict[str, float]:
        """Run a command into the folder `name`, unless an earlier run did, and return its cost."""
        if not (record := self.work / f"{name}.json").exists():
            write_atomically(record, json.dumps(run(*command, "--out", self.work / name)).encode())
        cost: dict[str, float] = json.loads(record.read_bytes())
        return cost

    def workload(self, name: str) -> str:
        return f"jsonl:{self.work / name}"

    def prepared_aida(self) -> dict[str, float]:
        corpus = [f"aida:{file}" for file in self.arguments.aida]
        kb = _sources(self.arguments.wikipedia)
        return self.made("aida", "prepare", "--corpus", *corpus, "--kb", *kb)

    def prepared_tenth(self) -> dict[str, float]:
        """The knowledge base alone, of every tenth page and entity."""
        if not (folder := self.work / "tenth-files").exists():
            _write_tenth(self.arguments.wikipedia, draft := self.work / "unfinished")
            draft.rename(folder)
        return self.made("tenth", "prepare", "--kb", *_sources(folder))

    def trained(self, method: str, workload: str = "aida") -> Path:
        flags = "--workload", self.workload(workload), "--candidates", CANDIDATES
        self.made(name := f"{workload}-{method}", "train", "--method", method, *flags)
        return Path(self.work / name)

    def aida_b(self) -> Corpus:
        self.prepared_aida()
        return Linking().open(self.workload("aida")).load(Selection(candidates=CANDIDATES))

    def preparing(self) -> Iterator[Row]:
        whole, tenth = self.prepared_aida(), self.prepared_tenth()
        disk = sum(path.stat().st_size for path in (self.work / "aida").rglob("*"))
        entities = len(self.aida_b().text.entities)
        yield Row(
            "prepare: memory", whole["bytes"] / 2**30, "GiB", 6, note=f"{entities:,} entities"
        )
        yield Row("prepare: time", whole["seconds"] / 60, "minutes", 30)
        yield Row("prepare: disk", disk / 1e9, "GB", 6)
        yield Row("ten times the size: time", whole["seconds"] / tenth["seconds"], "times", 12)
        yield Row("ten times the size: memory", whole["bytes"] / tenth["bytes"], "times", 3)

    def dump(self) -> Iterator[Row]:
        """The sample dump alone, as its own corpus."""
        self.prepared_tenth()
        costs = {}
        for name, folder in (
            ("dump", self.arguments.wikipedia),
            ("dump-tenth", self.work / "tenth-files"),
        ):
            dump = _sources(folder)[0]
            costs[name] = self.made(name, "prepare", "--corpus", dump, "--kb", dump)
        for what, key, most in (("time", "seconds", 12), ("memory", "bytes", 3)):
            ratio = costs["dump"][key] / costs["dump-tenth"][key]
            yield Row(f"ten times the pages: {what}", ratio, "times", most)
        score = partial(_score, self.workload("dump"), "test")
        prior, dca = score(method="prior"), score(checkpoint=self.trained("dca", "dump"))
        self.figures["dump"] = {"prior": prior, "dca": dca}
        note = f"DCA {dca['accuracy']:.1f}, ceiling {dca['gold_recall']:.1f}"
        gain = dca["accuracy"] - prior["accuracy"]
        yield Row("dump: DCA over the prior", gain, "points", at_least=0.01, note=note)

    def starting(self) -> Iterator[Row]:
        self.prepared_aida()
        flags = "--checkpoint", self.trained("dca"), "--workload", self.workload("aida")
        plain = SENTENCE.replace("[", "").replace("]", "")
        for kind, text in (("marked", SENTENCE), ("raw", plain)):
            costs = [run("link", *flags, given=text) for _ in range(4)][1:]  # after filling caches
            seconds, memory = (median(one[key] for one in costs) for key in ("seconds", "bytes"))
            yield Row(f"link, {kind} text: time", seconds, "s", 5)
            yield Row(f"link, {kind} text: memory", memory / 2**20, "MiB", 1024)

    def looking_up(self) -> Iterator[Row]:
        data = self.aida_b()
        entities, documents = data.text.entities, [one.document for one in data.text.labelled]
        spans = [[(one.start, one.end) for one in document.mentions] for document in documents]
        texts, names = [one.text for one in documents], entities.names
        database = _sqlite_of(entities, {one.text for each in documents for one in each.mentions})
        select = "SELECT row, prior FROM lists WHERE name = ? ORDER BY rank"

        def ours(spans: Sequence[Sequence[tuple[int, int]]]) -> None:
            for text, own in zip(texts, spans, strict=True):
                names.look_up(text, own, CANDIDATES)

        def sqlite(spans: Sequence[Sequence[tuple[int, int]]]) -> None:
            for text, own in zip(texts, spans, strict=True):
                for name in {text[start:end] for start, end in own}:
                    database.execute(select, (name,)).fetchall()

        # SQLite is handed the near matches ready-made, which it could not be for new text.
        known = [
            [span for span in own if names.evidence([text[slice(*span)]]).any()]
            for text, own in zip(texts, spans, strict=True)
        ]
        for what, chosen, least in (("known names", known, 1), ("all names", spans, None)):
            mine, theirs = _times(partial(ours, chosen), partial(sqlite, chosen))
            note = f"{1e6 * mine / sum(map(len, chosen)):.1f} microseconds a mention"
            yield Row(f"speed over SQLite: {what}", theirs / mine, "times", None, least, note)

        self.prepared_tenth()
        tenth = Linking().open(self.workload("tenth")).for_new_text(CANDIDATES).text.entities
        misspelt, right = _misspelt(tenth, entities)
        searches = (partial(_firsts, each, misspelt) for each in (entities, tenth))
        whole_time, tenth_time = _times(*searches)
        found = np.mean([a == b for a, b in zip(_firsts(entities, misspelt), right, strict=True)])
        note = f"{found:.0%} of {len(misspelt)} misspelt titles are put right"
        yield Row("near match: time", 1e3 * whole_time / len(misspelt), "ms", note=note)
        yield Row("near match: ten times the size", whole_time / tenth_time, "times", 3)

    def accuracy(self) -> Iterator[Row]:
        self.prepared_aida()
        corpus = [f"train=jsonl:{self.work / 'aida/splits/train.jsonl'}"]
        corpus += [f"{name}=wned:{self.arguments.wned / folder}" for name, folder in SETS.items()]
        self.made("others", "prepare", "--corpus", *corpus, "--kb", self.workload("aida"))
        sets = {"aida-a": ("aida", "dev"), "aida-b": ("aida", "test")}
        sets |= {name: ("others", name) for name in SETS}
        linkers = {"prior": {"method": "prior"}}
        linkers |= {name: {"checkpoint": str(self.trained(name))} for name in LINKERS}
        scores = self.figures["accuracy"] = {
            name: {key: _score(self.workload(at), split, **one) for key, one in linkers.items()}
            for name, (at, split) in sets.items()
        }
        best = {
            name: max(own[one]["accuracy"] for one in LINKERS[1:]) for name, own in scores.items()
        }
        for name, own in scores.items():
            note = ", ".join(f"{linker} {one['accuracy']:.1f}" for linker, one in own.items())
            least = 92 if name == "aida-b" else None
            yield Row(f"{name}: recall at 30", own["prior"]["gold_recall"], "%", None, least, note)
        yield Row("aida-b: first candidate", scores["aida-b"]["prior"]["accuracy"], "%", None, 67)
        yield Row("aida-b: DCA", scores["aida-b"]["dca"]["accuracy"], "%", at_least=81)
        yield Row("aida-b: the best global linker", best["aida-b"], "%", at_least=81)
        ahead = sum(best[name] > scores[name]["prior"]["accuracy"] for name in SETS)
        yield Row("cross-domain: ahead of the prior", ahead, "sets", at_least=4)
        dependent = max(
            Linking()
            .open(self.workload(at))
            .audit(Selection(candidates=CANDIDATES, split=split))
            .figures.get("gold_dependent_lists", 0)
            for at, split in [("aida", "train"), *sets.values()]
        )
        yield Row("gold-dependent lists, in any split", 100 * dependent, "%", 0)

    def ncbi(self) -> Iterator[Row]:
        files = {"train": "NCBItrainset", "dev": "NCBIdevelopset", "test": "NCBItestset"}
        found = {
            key: next(self.arguments.ncbi.rglob(f"{stem}_corpus.txt"))
            for key, stem in files.items()
        }
        corpus = [f"{split}=pubtator:{file}" for split, file in found.items()]
        kb = f"ctd:{self.arguments.medic}"
        self.made("ncbi", "prepare", "--corpus", *corpus, "--kb", kb, "--vectors", "none")
        scores = _score(self.workload("ncbi"), "test", method="prior", candidates=35)
        yield Row("NCBI Disease: first candidate", scores["accuracy"], "%", at_least=84.6)
        yield Row("NCBI Disease: recall at 35", scores["gold_recall"], "%", at_least=96.8)


PARTS = ("preparing", "starting", "looking_up", "accuracy", "dump", "ncbi")


def _sources(folder: Path) -> list[str]:
    return [f"mediawiki:{folder / DUMP}", f"jsonl:{folder / ENTITIES}"]


def _write_tenth(source: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    with gzip.open(source / ENTITIES) as lines, gzip.open(folder / ENTITIES, "wb", 3) as out:
        out.writelines(islice(lines, 0, None, 10))
    head, *pages = re.split(b"(?=<page>)", bz2.decompress((source / DUMP).read_bytes()))
    (folder / DUMP).write_bytes(bz2.compress(b"".join([head, *pages[:-1:10], pages[-1]])))


def _score(workload: str, split: str, **linker: Any) -> dict[str, float]:
    linker = {"candidates": CANDIDATES} | linker
    scores = evaluate_checkpoint(workload=workload, split=split, **linker)
    names = ("accuracy", "accuracy_low", "accuracy_high", "gold_recall")
    return {name: round(100 * scores[name], 2) for name in names}


def _sqlite_of(entities: Entities, names: set[str]) -> sqlite3.Connection:
    """A table in memory, clustered by name, that holds only these names' lists."""
    database = sqlite3.connect(":memory:")
    database.execute(
        "CREATE TABLE lists (name TEXT, rank INTEGER, row INTEGER, prior REAL, "
        "PRIMARY KEY (name, rank)) WITHOUT ROWID"
    )
    for name in sorted(names):
        rows, priors = entities.names.look_up(name, [(0, len(name))], CANDIDATES)
        listed = enumerate(zip(rows.ids.tolist(), priors.tolist(), strict=True))
        values = [(name, rank, *pair) for rank, pair in listed]
        database.executemany("INSERT INTO lists VALUES (?, ?, ?, ?)", values)
    return database


def _misspelt(small: Entities, large: Entities) -> tuple[list[str], list[str]]:
    """Titles of both knowledge bases with one letter changed, and the titles as they were."""
    rng = np.random.default_rng(0)
    titles = small.titles(rng.integers(1, len(small), 1000, dtype=np.int32))
    pairs = []
    for title in (one for one in titles if len(one) >= 10 and one.replace(" ", "").isalpha()):
        at = int(rng.integers(len(title)))
        wrong = f"{title[:at]}{chr(int(rng.integers(97, 123)))}{title[at + 1 :]}"
        if not large.names.evidence([wrong]).any():
            pairs.append((wrong, title))
    return [wrong for wrong, _ in pairs], [title for _, title in pairs]


def _firsts(entities: Entities, names: Sequence[str]) -> list[str | None]:
    return [next((one.title for one in entities.candidates(name, 1)), None) for name in names]


def _times(*calls: Callable[[], object]) -> list[float]:
    """Each call's median processor time, from rounds in which they take turns."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, own in zip(calls, times, strict=True):
            start = time.process_time()
            call()
            own.append(time.process_time() - start)
    return list(map(median, times))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    path = partial(parser.add_argument, type=Path, required=True, metavar="PATH")
    path("--wikipedia", help="the folder that bench/wikipedia.py wrote")
    path("--aida", nargs="+", help="the AIDA-YAGO TSV")
    path("--wned", help=f"the folder that holds {', '.join(SETS.values())}")
    path("--ncbi", help="the folder of NCBI Disease")
    path("--medic", help="CTD_diseases.tsv.gz")
    path("--work", help="where the workloads and checkpoints go")
    path("--out", required=False, help="write the accuracies there, with their intervals, as JSON")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    bench = Bench(arguments := parser.parse_args())
    rows = chain.from_iterable(getattr(bench, part)() for part in arguments.only)
    missed = show(f"processor time, {CANDIDATES} candidates, one seed", rows)
    if arguments.out:
        write_atomically(arguments.out, json.dumps(bench.figures, indent=1).encode() + b"\n")
    return missed


if __name__ == "__main__":
    sys.exit(main())
