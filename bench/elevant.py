"""Score the answers that ELEVANT publishes, and check the counts against ELEVANT's own.

    git clone https://github.com/ad-freiburg/elevant && git -C elevant checkout 8df933fa
    ./run bench/elevant.py elevant

It exits with 1 if a check fails.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from dcabench import evaluate_checkpoint, prepare_workload

# The points of F1 by which each benchmark may differ. 0 asks for the very same counts.
TOLERANCES = {"aida-conll-test": 0, "kore50": 0, "msnbc": 1, "news-fair-v2-no-coref": 1}
COUNTS = ("true_positives", "false_positives", "false_negatives")


def check(clone: Path, benchmark: str, folder: Path) -> bool:
    """Print a line for each file of answers, and return whether all agree."""
    corpus = clone / "benchmarks" / f"{benchmark}.benchmark.jsonl"
    prepare_workload(corpus=f"elevant:{corpus}", vectors="none", out=folder, progress=False)
    files = sorted(clone.glob(f"evaluation-results/*/*.{benchmark}.linked_articles.jsonl"))
    print(f"{benchmark:22}{'TP, FP, FN':>20}{'ELEVANT':>20}{'F1':>8}{'ELEVANT':>8}")
    passed = bool(files)
    for file in files:
        ours = evaluate_checkpoint(workload=f"jsonl:{folder}", answers=f"elevant:{file}")
        published = file.with_name(file.name.replace("linked_articles.jsonl", "eval_results.json"))
        theirs = json.loads(published.read_bytes())["IGNORED"]["mention_types"]["all"]
        counts = [", ".join(str(side[name]) for name in COUNTS) for side in (ours, theirs)]
        f1 = 100 * ours["f1"], 100 * theirs["f1"]
        agrees = counts[0] == counts[1] or abs(f1[0] - f1[1]) < TOLERANCES[benchmark]
        print(
            f"  {file.parent.name:20}{counts[0]:>20}{counts[1]:>20}{f1[0]:8.2f}{f1[1]:8.2f}"
            + ("" if agrees else "  differs")
        )
        passed &= agrees
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clone", type=Path, help="a clone of ELEVANT")
    clone = parser.parse_args().clone
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DCABENCH_CACHE"] = scratch
        passed = [check(clone, name, Path(scratch, name)) for name in TOLERANCES]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
