"""Score a study's models, trained on AIDA with its text, there and on three cross-domain sets.

Also counts each data set, as the paper's Table 1 does. Exits with 1 on a missed target.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from typing import Any

from checking.scoreboard import Row, show

from dcabench import evaluate_checkpoint, prepare_workload
from dcabench.core.files import write_atomically
from dcabench.core.interfaces import Selection
from dcabench.linking.features.documents import NO_CHOICE
from dcabench.linking.task import Linking

SYSTEMS = ("local", "deep-ed", "ment-norm", "dca-sl", "dca-rl")
CANDIDATES = 35
TARGETS = {"local": 92.5, "dca-sl": 93.3, "ment-norm": 93.3}  # on AIDA-B
# For each of GENRE's files: the set's name, then the names that its documents' folder may have.
SETS = {
    "msnbc": ("MSNBC", "msnbc"),
    "aquaint": ("AQUAINT", "aquaint"),
    "ace2004": ("ACE2004", "ace2004", "ace"),
}

Splits = dict[str, tuple[str, str]]  # workload and split, by data set


def prepared(folder: Path, corpus: list[str], kb: list[str], vectors: str | None = None) -> str:
    if not folder.exists():  # an interrupted `prepare` leaves no folder
        prepare_workload(corpus=corpus, kb=kb, vectors=vectors, out=folder)
    return f"jsonl:{folder}"


def prepare_all(arguments: argparse.Namespace) -> tuple[Splits, Splits]:
    """The sets as whole documents, and as GENRE's own files of one mention a line."""
    whole, genre = {"AIDA-A": (arguments.workload, "dev")}, {}
    whole["AIDA-B"] = arguments.workload, "test"
    for name, (heading, *spellings) in SETS.items():
        lists = f"kilt:{next(arguments.genre.glob(f'{name}*.jsonl'), arguments.genre / name)}"
        folders = [arguments.wned / one for one in spellings]
        documents = f"wned:{next(filter(Path.exists, folders), folders[0])}"
        extended = prepared(arguments.work / name, [documents], [arguments.workload, lists])
        whole[heading] = extended, "test"
        genre[heading] = prepared(arguments.work / f"genre-{name}", [lists], [], "none"), "test"
    return whole, genre


def count(workload: str, split: str) -> dict[str, Any]:
    """As in the paper, only mentions with a gold entity count."""
    source = Linking().open(workload)
    selection = Selection(candidates=CANDIDATES, split=split)
    documents, audit = source.load(selection).documents, source.audit(selection)
    return {
        "documents": len(documents),
        "mentions": sum(int((one.gold != NO_CHOICE).sum()) for one in documents),
        "gold_recall": audit.figures["gold_recall"],
        "warnings": audit.warnings,
    }


def score(splits: Splits, linker: dict[str, Any]) -> dict[str, float]:
    run = partial(evaluate_checkpoint, candidates=CANDIDATES, **linker)
    return {name: run(workload=one[0], split=one[1])["accuracy"] for name, one in splits.items()}


def targets(by_seed: dict[str, list[dict[str, float]]]) -> Iterator[Row]:
    for system, target in TARGETS.items():
        mean = 100 * fmean(seed["AIDA-B"] for seed in by_seed[system])
        yield Row(f"{system} on AIDA-B", mean, "%", at_least=target)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", required=True, help="AIDA with its text, as jsonl:DIR")
    path = partial(parser.add_argument, type=Path, required=True, metavar="PATH")
    path("--study", help="the folder that `dcabench ablate` wrote for that workload")
    path("--wned", help="the folder that holds msnbc/, aquaint/ and ace2004/")
    path("--genre", help="the folder of GENRE's msnbc, aquaint and ace2004 files")
    path("--work", help="where the new workloads go")
    path("--out", required=False, default=Path("results/cross_domain.json"))
    parser.add_argument("--processes", type=int, default=1)
    arguments = parser.parse_args()

    whole, genre = prepare_all(arguments)
    counted = {"AIDA-train": (arguments.workload, "train"), **whole}
    by_seed = {"prior": [score(whole, {"method": "prior"})]}
    with ProcessPoolExecutor(arguments.processes, get_context("spawn")) as pool:
        for system in SYSTEMS:
            folders = sorted(arguments.study.glob(f"checkpoints/seed-*/{system}"))
            linkers = [{"checkpoint": folder} for folder in folders]
            by_seed[system] = list(pool.map(partial(score, whole), linkers))
    figures = {
        "candidates": CANDIDATES,
        "data_sets": {name: count(*split) for name, split in counted.items()},
        "prior_on_genre_files": score(genre, {"method": "prior"}),
        "accuracy_by_seed": by_seed,
    }
    write_atomically(arguments.out, json.dumps(figures, indent=1).encode() + b"\n")
    return show(f"{len(by_seed['local'])} seeds", targets(by_seed))


if __name__ == "__main__":
    sys.exit(main())
