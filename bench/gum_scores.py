"""Train and score the coreference methods on GUM's own split: `python bench/gum_scores.py GUM`.

GUM is a clone of github.com/amir-zeldes/gum. First the reader's mentions in each edition are
checked against a count of opening brackets. Exits with 1 if they differ.
"""

import argparse
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from dcabench.cli import DONE, FAILED, Parser
from dcabench.core.files import write_atomically
from dcabench.coref.data.workload import open_conll
from dcabench.coref.task import Coreference
from dcabench.evaluate import evaluate_checkpoint
from dcabench.train import train_method

EDITIONS = ("dep", "coref/gum/conll", "coref/ontogum/conll")
# coref/gum/conll is dep's annotation without the sentence breaks, so it is only counted.
SCORED = ("dep", "coref/ontogum/conll")
TEST_SPLITS = ("test", "test2")
RESULTS = Path(__file__).parents[1] / "results" / "gum_scores.json"


def count_brackets(file: Path) -> tuple[int, int]:
    """Opening brackets, and how many of them repeat a span. Shares no code with the readers."""
    cells = [line.split("\t")[-1] for line in file.read_text("utf-8").split("\n") if "\t" in line]
    if file.suffix == ".conllu":  # GUM has no discontinuous mention
        cells = ["".join(re.findall(r"(?:^|\|)Entity=([^|]*)", cell)) for cell in cells]
    starts, spans = defaultdict(list), []
    for at, cell in enumerate(cells):
        for opens, entity, closes in re.findall(r"(\(?)(?:[a-z]+-)?(\d+)[^()]*(\)?)", cell):
            if opens:
                starts[entity].append(at)
            if closes and starts[entity]:
                spans.append((starts[entity].pop(), at))
    return sum(cell.count("(") for cell in cells), len(spans) - len(set(spans))


def counts(folder: Path) -> dict[str, Any]:
    workload = open_conll(folder)
    read = {entry.file.name: entry.mentions for entry in workload.splits["all"]}
    brackets = {file.name: count_brackets(file) for file in folder.glob("*.conll*")}
    return {
        "content_hash": workload.content_hash,
        "documents": {name: len(split) for name, split in workload.splits.items()},
        "mentions": {name: sum(e.mentions for e in one) for name, one in workload.splits.items()},
        "opening_brackets": sum(opened for opened, _ in brackets.values()),
        "repeated_spans": sum(repeats for _, repeats in brackets.values()),
        "files_that_differ": sum(read.get(name) != a - b for name, (a, b) in brackets.items()),
    }


def scores(folder: Path, method: str) -> dict[str, dict[str, float]]:
    workload, found = f"conll:{folder}", {}
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        dev = train_method(method=method, workload=workload, out=model, progress=False)
        found["dev"] = {"conll_f1": dev["conll_f1"]}
        for split in TEST_SPLITS:
            result = evaluate_checkpoint(checkpoint=model, workload=workload, split=split)
            found[split] = {name: value for name, value in result.items() if "_f1" in name}
    return found


def _command(arguments: argparse.Namespace) -> int:
    results: dict[str, Any] = {name: counts(arguments.gum / name) for name in EDITIONS}
    for name, one in results.items():
        expected = one["opening_brackets"] - one["repeated_spans"]
        print(f"{name}: {one['mentions']['all']:,} mentions read, {expected:,} counted")
    if any(one["files_that_differ"] for one in results.values()):
        return FAILED
    for name in SCORED:
        for method in Coreference.default_methods:
            found = scores(arguments.gum / name, method)
            results[name].setdefault("scores", {})[method] = found
            figures = (f"{split} {one['conll_f1']:.2%}" for split, one in found.items())
            print(name, method, *figures, sep="  ", flush=True)
    results = {"command": "python bench/gum_scores.py GUM", **results}
    write_atomically(arguments.out, msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    return DONE


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("gum_scores", __doc__)
    parser.prog = "bench/gum_scores.py"
    parser.add_argument("gum", type=Path, metavar="GUM", help="the folder that holds splits.md")
    parser.add_argument(
        "--out", type=Path, default=RESULTS, metavar="FILE", help="default: results/gum_scores.json"
    )
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
