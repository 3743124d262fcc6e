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
from dcabench.linking.features.documents import NO_CHOICE
from dcabench.linking.features.entities import Entities
from dcabench.linking.task import Linking

CANDIDATES = 30
DUMP, ENTITIES = "enwiki-sample.xml.bz2", "entities.jsonl.gz"
LINKERS = ("local", "deep-ed", "ment-norm", "dca")  # all but the first are global
SETS = {"MSNBC": "msnbc", "AQUAINT": "aquaint", "ACE2004": "ace", "CWEB": "clueweb"}
SETS |= {"WIKI": "wikipedia"}  # each set, and its folder
SENTENCE = "[[Japan]] beat [[Syria]] in the [[Asian Cup]].\n"
ROUNDS = 7

# A child's peak of memory starts from its parent's size, so a small process stands between.
_LAUNCHER = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss)
sys.exit(code)
"""


def run(*arguments: object, given: str = "") -> dict[str, float]:
    """Run a command on one thread, and return its processor seconds and its peak of memory."""
    done = subprocess.run(
        [sys.executable, "-c", _LAUNCHER, sys.executable, "-m", "dcabench", *map(str, arguments)],
        input=given.encode(),
        stdout=subprocess.PIPE,
        env=os.environ | {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"},
    )
    if done.returncode:
        sys.exit(f"dcabench {arguments[0]} failed")
    return dict(zip(("seconds", "bytes"), map(float, done.stdout.split()), strict=True))


class Bench:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.work = arguments, arguments.work
        self.figures: dict[str, Any] = {}
        self.work.mkdir(parents=True, exist_ok=True)

    def made(self, name: str, *command: object) -> dict[str, float]:
        """Run a command into the folder `name`, unless an earlier run did, and return its cost."""
        cost: dict[str, float] = self.kept(name, partial(run, *command, "--out", self.work / name))
        return cost

    def kept(self, name: str, compute: Callable[[], object]) -> Any:
        if not (record := self.work / f"{name}.json").exists():
            write_atomically(record, json.dumps(compute()).encode())
        return json.loads(record.read_bytes())

    def scores(self, workload: str, split: str, methods: Sequence[str], trained_on: str) -> Any:
        models = [self.trained(method, trained_on) for method in methods]
        compare = partial(_compare, self.workload(workload), split, models)
        return self.kept(f"{workload}-{split}-scores", compare)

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
        flags = "--workload", self.workload(workload)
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
        own = self.figures["dump"] = self.scores("dump", "test", ["dca"], "dump")
        gain, low, high = own["over_prior"]["dca"]
        note = f"{low} to {high}; {_listed(own)}, ceiling {own['gold_recall']:.1f}"
        yield Row("dump: DCA over the prior", gain, "points", at_least=0.01, note=note)

    def starting(self) -> Iterator[Row]:
        self.prepared_aida()
        link = ["link", "--checkpoint", self.trained("dca"), "--candidates", CANDIDATES]
        link += ["--workload", self.workload("aida")]
        plain = SENTENCE.replace("[", "").replace("]", "")
        for kind, text in (("marked", SENTENCE), ("raw", plain)):
            costs = [run(*link, given=text) for _ in range(4)][1:]  # after filling caches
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
        corpus += [f"{name.lower()}=wned:{self.arguments.wned / at}" for name, at in SETS.items()]
        self.made("others", "prepare", "--corpus", *corpus, "--kb", self.workload("aida"))
        sets = {"AIDA-A": ("aida", "dev"), "AIDA-B": ("aida", "test")}
        sets |= {name: ("others", name.lower()) for name in SETS}
        scores = self.figures["accuracy"] = {
            name: self.scores(at, split, LINKERS, "aida") for name, (at, split) in sets.items()
        }
        for name, own in scores.items():
            least = 92 if name == "AIDA-B" else None
            yield Row(f"{name}: recall at 30", own["gold_recall"], "%", None, least, _listed(own))
        test = {linker: value for linker, (value, _, _) in scores["AIDA-B"]["accuracy"].items()}
        yield Row("AIDA-B: first candidate", test["prior"], "%", at_least=67)
        yield Row("AIDA-B: DCA", test["dca"], "%", at_least=81)
        yield Row("AIDA-B: the best linker", max(test.values()), "%", at_least=81)
        # Choosing it anew on each test set would let those labels choose.
        best = max(LINKERS[1:], key=scores["AIDA-A"]["accuracy"].get)
        ahead = sum(scores[name]["over_prior"][best][0] > 0 for name in SETS)
        note = f"{best}, the best global linker on AIDA-A"
        yield Row("cross-domain: ahead of the prior", ahead, "sets", at_least=4, note=note)
        training = self.scores("aida", "train", [], "aida")
        dependent = max(own["gold_dependent_lists"] for own in [training, *scores.values()])
        yield Row("gold-dependent lists, in any split", dependent, "%", 0)

    def ncbi(self) -> Iterator[Row]:
        files = {"train": "NCBItrainset", "dev": "NCBIdevelopset", "test": "NCBItestset"}
        found = {
            key: next(self.arguments.ncbi.rglob(f"{stem}_corpus.txt"))
            for key, stem in files.items()
        }
        corpus = [f"{split}=pubtator:{file}" for split, file in found.items()]
        kb = f"ctd:{self.arguments.medic}"
        self.made("ncbi", "prepare", "--corpus", *corpus, "--kb", kb, "--vectors", "none")
        scores = _compare(self.workload("ncbi"), "test", [], 35)
        yield Row("NCBI Disease: first candidate", scores["accuracy"]["prior"][0], "%", None, 84.6)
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


def _compare(
    workload: str, split: str, checkpoints: Sequence[Path], candidates: int = CANDIDATES
) -> dict[str, Any]:
    """A split's size and ceiling, and each linker's accuracy and gain, with intervals, in %."""
    source, selection = Linking().open(workload), Selection(candidates=candidates, split=split)
    documents, audit = source.load(selection).documents, source.audit(selection).figures
    evaluate = partial(evaluate_checkpoint, workload=workload, split=split, candidates=candidates)
    scored, over_prior = [evaluate(method="prior")], {}
    for checkpoint in checkpoints:
        found = evaluate(checkpoint=checkpoint, method="prior")
        scored.append(own := found["methods"][0])
        behind = next(one for one in found["differences"] if one["slice"] == "all")
        over_prior[own["method"]] = [
            _percent(-behind[key]) for key in ("difference", "high", "low")
        ]
    return {
        "documents": len(documents),
        "mentions": sum(int((one.gold != NO_CHOICE).sum()) for one in documents),
        "gold_recall": _percent(audit["gold_recall"]),
        "gold_dependent_lists": _percent(audit.get("gold_dependent_lists", 0)),
        "accuracy": {
            one["method"]: [_percent(one[f"accuracy{end}"]) for end in ("", "_low", "_high")]
            for one in scored
        },
        "over_prior": over_prior,
    }


def _percent(share: float | None) -> float | None:
    return share and round(100 * share, 2)  # a single document gives no interval


def _listed(scores: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value:.1f}" for name, (value, _, _) in scores["accuracy"].items())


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
