"""Score a checkpoint, or a method that needs no training, against gold labels, with intervals."""

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from dcabench.cli import DONE, Parser, parse_assignments
from dcabench.core.audit_text import audit_lines
from dcabench.core.errors import UsageError
from dcabench.core.records import DIAGNOSTIC, Audit
from dcabench.runner.options import MOST_CANDIDATES, MOST_DOCUMENTS, check_range


def evaluate_checkpoint(
    *,
    checkpoint: str | PathLike[str] | None = None,
    workload: str = "synthetic",
    split: str = "test",
    candidates: int | None = None,
    documents: int | None = None,
    settings: Mapping[str, object] | None = None,
    method: str | None = None,
    backend: str | None = None,
    device: str = "cpu",
    threads: int = 1,
    predictions: str | PathLike[str] | None = None,
) -> dict[str, Any]:
    """Score a checkpoint or a method against gold labels; return what `evaluate --json` prints.

    Each metric runs from 0 to 1, and `NAME_low` and `NAME_high` give its 95% interval.

    The arguments are the command's flags; `settings` is `--set`. Data without gold labels gives
    `predictions` and no metrics. Bad arguments raise `UsageError`.
    """
    from dcabench.core.files import write_atomically
    from dcabench.core.interfaces import Selection
    from dcabench.core.scoring import bootstrap, is_cut_short
    from dcabench.core.settings import publishable
    from dcabench.loading import choose_method

    check_range("--candidates", candidates, 1, MOST_CANDIDATES)
    check_range("--documents", documents, 1, MOST_DOCUMENTS)
    check_range("--threads", threads, 1, 1024)
    chosen = choose_method(checkpoint, method, settings)
    if predictions is not None:
        predictions = Path(predictions).expanduser()
        _protect(predictions, checkpoint or "", workload.partition(":")[2].strip())
    owner, task, runtime = chosen.method, chosen.task, chosen.runtime(backend, device, threads)
    source = task.open(workload)
    selection = Selection(
        candidates=candidates or chosen.usual_candidates,
        documents=documents,
        split=split.strip().lower(),
    )
    data = source.load(selection)
    model = chosen.model(data)
    answers = owner.answer_all(model, data, runtime)
    tally = owner.review(model, data, runtime, answers)
    if predictions is not None:
        write_atomically(predictions, task.predictions(source, selection, data, answers))
    scores = bootstrap(tally)
    if predictions is None and not scores:
        raise UsageError(f"split {split!r} has no gold labels; valid: --predictions FILE")
    result: dict[str, Any] = {
        "method": chosen.name,
        "workload": source.name,
        "split": selection.split,
        "candidates": selection.candidates,
        "documents": len(data.documents),
        "whole_split": not is_cut_short(source, selection),
        "diagnostic": owner.sees_gold(chosen.settings),
    }
    if tally and tally.unknown:
        result["warning"] = publishable(tally.unknown, chosen.settings)
    for name, score in scores.items():
        result |= {name: score.value, f"{name}_low": score.low, f"{name}_high": score.high}
    if scores:
        result["audit"] = asdict(source.audit(selection))
    return result


def _protect(file: Path, *inputs: str | PathLike[str]) -> None:
    """Refuse a predictions file that would replace an input, or later be read as one."""
    target = file.resolve()
    for given in (Path(one).expanduser().resolve() for one in inputs if one):
        # By the start of each suffix: one reader takes x.conll, x.conllu and x.conll.gz alike.
        alike = (one for one in given.rglob("*") if _kinds(one) & _kinds(target))
        if target.is_relative_to(given) and (target.exists() or any(alike)):
            raise UsageError(f"--predictions {file} is among the inputs; valid: outside {given}")


def _kinds(path: Path) -> set[str]:
    return {suffix.lower()[:6] for suffix in path.suffixes} or {""}


def _command(arguments: argparse.Namespace) -> int:
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    as_json, settings = given.pop("json"), parse_assignments(given.pop("set", None))
    result = evaluate_checkpoint(settings=settings, **given)
    if as_json:
        print(json.dumps(result))
        return DONE
    title = "{method} on {workload}, {split}; documents: {documents}, candidates: {candidates}"
    taken = result["documents"] if result["whole_split"] else f"the first {result['documents']}"
    print(title.format_map(result | {"documents": taken}))
    for name, value in result.items():
        if f"{name}_low" in result and (value or name != "unknown_answers"):
            low, high = result[f"{name}_low"], result[f"{name}_high"]
            interval = "" if low is None else f"   95% interval {low:.2%} to {high:.2%}"
            print(f"{name:18}{value:8.2%}{interval}")
    if "warning" in result:
        print(f"warning: {result['warning']}")
    if "audit" in result:
        print(*audit_lines(Audit(**result["audit"])), sep="\n")
    if result["diagnostic"]:
        print(DIAGNOSTIC)
    return DONE


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("evaluate", __doc__)
    add = parser.add_argument
    add("--checkpoint", metavar="DIR", help="a folder that train wrote")
    add("--workload", metavar="W", help="the data to score on (default: synthetic)")
    add("--split", metavar="NAME", help="train, dev, test (default), or the data's own name")
    add(
        "--candidates",
        type=int,
        metavar="N",
        help="per mention (default: as in training, or else 8)",
    )
    add("--documents", type=int, metavar="N", help="score the first N documents (default: all)")
    parser.add_words("--set", "KEY=VALUE", "change a setting that no weight's shape depends on")
    add("--predictions", metavar="FILE", help="write every mention's answer there")
    add("--json", action="store_true", help="print one JSON object")
    add("--method", metavar="NAME", help="a method that needs no training, or module:Class")
    add("--backend", metavar="NAME", help="default: tuned")
    add("--device", help="cpu (default), cuda, cuda:N or auto")
    add("--threads", type=int, metavar="N", help="CPU threads (default: 1)")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
