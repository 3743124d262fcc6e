"""Train on AIDA with its running text, and score there and on three cross-domain sets.

Prints the tables of docs/prepare.md. The same command resumes. Exits with 1 on a missed target.
"""

import argparse
import json
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from dcabench import evaluate_checkpoint, prepare_workload, train_method
from dcabench.core.files import write_atomically

METHODS = ("local", "dca", "deep-ed", "ment-norm")
CANDIDATES = 35
TARGETS = {"local": 0.925, "dca": 0.933, "ment-norm": 0.933}  # on AIDA-B
# By GENRE's name: the table's, and those that the whole documents' folder goes by.
SETS = {
    "msnbc": ("MSNBC", "msnbc"),
    "aquaint": ("AQUAINT", "aquaint"),
    "ace2004": ("ACE2004", "ace2004", "ace"),
}

Columns = dict[str, tuple[str, str]]  # workload and split, by heading


def prepared(folder: Path, corpus: list[str], kb: list[str], vectors: str | None = None) -> str:
    if not folder.exists():  # it is whole or absent
        prepare_workload(corpus=corpus, kb=kb, vectors=vectors, out=folder)
    return f"jsonl:{folder}"


def prepare_all(arguments: argparse.Namespace) -> tuple[Columns, Columns]:
    """The whole documents, and GENRE's own files."""
    corpora = [f"aida:{file}" for file in arguments.aida]
    aida = prepared(arguments.work / "aida", corpora, [f"pprforned:{arguments.pprforned}"])
    whole, genre = {"AIDA-A": (aida, "dev"), "AIDA-B": (aida, "test")}, {}
    for name, (heading, *spellings) in SETS.items():
        lists = f"kilt:{next(arguments.genre.glob(f'{name}*.jsonl'), arguments.genre / name)}"
        folders = [arguments.wned / one for one in spellings]
        documents = f"wned:{next(filter(Path.exists, folders), folders[0])}"
        whole[heading] = prepared(arguments.work / name, [documents], [aida, lists]), "test"
        genre[heading] = prepared(arguments.work / f"genre-{name}", [lists], [], "none"), "test"
    return whole, genre


def score(columns: Columns, metric: str = "accuracy", **linker: Any) -> dict[str, float]:
    run = partial(evaluate_checkpoint, candidates=CANDIDATES, **linker)
    return {name: run(workload=one[0], split=one[1])[metric] for name, one in columns.items()}


def train_and_score(columns: Columns, folder: Path, method: str, seed: int) -> dict[str, float]:
    out = folder / f"{method}-{seed}"
    train_method(method=method, workload=columns["AIDA-A"][0], seed=seed, out=out, progress=False)
    scores = score(columns, checkpoint=out)
    print(out.name, *(f"{name} {value:.2%}" for name, value in scores.items()), file=sys.stderr)
    return scores


def table(rows: dict[str, list[dict[str, float]]], headings: list[str]) -> str:
    def cell(runs: list[dict[str, float]], heading: str) -> str:
        values = [100 * run[heading] for run in runs]
        spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
        return f"{statistics.mean(values):.1f}{spread}"

    lines = [["In-KB %", *headings], ["---"] * (1 + len(headings))]
    for name, runs in rows.items():
        if runs[0].keys() >= set(headings):
            lines.append([name, *(cell(runs, heading) for heading in headings)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    path = partial(parser.add_argument, type=Path, required=True, metavar="PATH")
    path("--aida", nargs="+", help="the AIDA-YAGO TSV, as one file or several")
    path("--pprforned", help="a copy of PPRforNED")
    path("--wned", help="the folder that holds msnbc/, aquaint/ and ace2004/")
    path("--genre", help="the folder of GENRE's msnbc, aquaint and ace2004 files")
    path("--work", help="where the workloads go")
    path("--checkpoints", required=False, help="default: WORK/checkpoints")
    path("--out", required=False, default=Path("results/text_accuracy.json"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--processes", type=int, default=1)
    arguments = parser.parse_args()

    whole, genre = prepare_all(arguments)
    rows = {
        "prior, on GENRE's own files": [score(genre, method="prior")],
        "gold recall": [score(whole, "gold_recall", method="prior")],
        "prior": [score(whole, method="prior")],
    }
    trial = partial(train_and_score, whole, arguments.checkpoints or arguments.work / "checkpoints")
    jobs = [(method, seed) for seed in range(arguments.seeds) for method in METHODS]
    with ProcessPoolExecutor(arguments.processes, get_context("spawn")) as pool:
        for (method, _), scores in zip(
            jobs, pool.map(trial, *zip(*jobs, strict=True)), strict=True
        ):
            rows.setdefault(method, []).append(scores)
    figures = {"candidates": CANDIDATES, "by_seed": rows}
    write_atomically(arguments.out, json.dumps(figures, indent=1).encode() + b"\n")

    print(table(rows, ["AIDA-A", "AIDA-B"]), table(rows, list(genre)), sep="\n")
    means = {name: statistics.mean(run["AIDA-B"] for run in rows[name]) for name in TARGETS}
    for name, target in TARGETS.items():
        verdict = "met" if means[name] >= target else "MISSED"
        print(f"{name} on AIDA-B: {means[name]:.2%}, target {target:.1%}: {verdict}")
    return int(any(means[name] < target for name, target in TARGETS.items()))


if __name__ == "__main__":
    sys.exit(main())
