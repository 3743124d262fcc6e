"""Score a checkpoint, or a method that needs no training, against gold labels, with intervals."""

import itertools
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dcabench.cli import DONE, run_command
from dcabench.core.audit_text import audit_lines
from dcabench.core.errors import UsageError
from dcabench.core.files import is_replaceable, write_remembered
from dcabench.core.interfaces import INPUTS, Selection
from dcabench.core.options import MOST_DOCUMENTS, choice, option, path, takes, text, whole, word
from dcabench.core.records import DIAGNOSTIC, Audit
from dcabench.core.scoring import bootstrap, is_cut_short
from dcabench.core.settings import publishable
from dcabench.loading import ModelOptions, choose_method


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(ModelOptions):
    workload: str = option("synthetic", "the data to score on", parse=text, metavar="W")
    split: str = option(
        "test", "train, dev, test, or the data's own name", parse=word, metavar="NAME"
    )
    input: str | None = option(
        None,
        "start from ids, text, spans or raw (default: the first that the method can read)",
        parse=choice(*INPUTS),
        metavar="KIND",
    )
    documents: int | None = option(
        None,
        "score the first N documents (default: all)",
        parse=whole(1, MOST_DOCUMENTS),
        metavar="N",
    )
    predictions: Path | None = option(
        None, "write every mention's answer there", parse=path, metavar="FILE"
    )


@dataclass(frozen=True, kw_only=True)
class _Flags(EvaluateOptions):
    json: bool = option(False, "print one JSON object", form="switch")


@takes(EvaluateOptions)
def evaluate_checkpoint(options: EvaluateOptions) -> dict[str, Any]:
    """Score a checkpoint or a method against gold labels; return what `evaluate --json` prints.

    Each metric runs from 0 to 1, and `NAME_low` and `NAME_high` give its 95% interval.

    The keywords are the command's flags; `settings` is `--set`. Data without gold labels gives
    `predictions` and no metrics. Bad arguments raise `UsageError`.
    """
    return _evaluate(options)


def _evaluate(options: EvaluateOptions) -> dict[str, Any]:
    chosen = choose_method(options.checkpoint, options.method, options.settings)
    method, task, file = chosen.method, chosen.task, options.predictions
    if file is not None:
        _protect(file, options.checkpoint or "", options.workload.partition(":")[2].strip())
    runtime = chosen.runtime(
        options.backend, options.device, options.threads, options.input, options.detector
    )
    source = task.open(options.workload)
    selection = Selection(
        candidates=options.candidates or chosen.usual_candidates,
        documents=options.documents,
        split=options.split,
    )
    data = source.load(selection)
    model = chosen.model(data)
    answers = method.answer_all(model, data, runtime)
    tally = method.review(model, data, runtime, answers)
    if file is not None:
        _write_predictions(file, task.predictions(source, selection, data, answers))
    scores = bootstrap(tally)
    if file is None and not scores:
        raise UsageError(f"split {options.split!r} has no gold labels; valid: --predictions FILE")
    result: dict[str, Any] = {
        "method": chosen.name,
        "workload": source.name,
        "split": selection.split,
        "candidates": selection.candidates,
        "documents": len(data.documents),
        "whole_split": not is_cut_short(source, selection),
        "diagnostic": method.sees_gold(chosen.settings),
    }
    if tally and tally.unknown:
        result["warning"] = publishable(tally.unknown, chosen.settings, quotes_ids=True)
    for name, score in scores.items():
        result |= {name: score.value, f"{name}_low": score.low, f"{name}_high": score.high}
    if scores:
        result["audit"] = asdict(source.audit(selection))
    return result


def _protect(file: Path, *inputs: str | Path) -> None:
    """Refuse a predictions file that would replace an input, or later be read as one."""
    target = file.resolve()
    for given in (Path(one).expanduser().resolve() for one in inputs if one):
        # By the start of each suffix: one reader takes x.conll, x.conllu and x.conll.gz alike.
        alike = (one for one in given.rglob("*") if _kinds(one) & _kinds(target))
        if target.is_relative_to(given) and (target.exists() or any(alike)):
            raise UsageError(f"--predictions {file} is among the inputs; valid: outside {given}")
    if file.is_dir():
        raise UsageError(f"--predictions {file} is a folder; valid: a file")


def _write_predictions(file: Path, content: bytes) -> None:
    """Write them, unless that would lose a user's own file or edits. Then lose neither."""
    others = (file.with_stem(f"{file.stem}_{number}") for number in itertools.count(2))
    free = (one for one in itertools.chain([file], others) if is_replaceable(one, content))
    write_remembered(chosen := next(free), content)
    if chosen != file:
        raise UsageError(
            f"--predictions {file} was edited, or not written by evaluate on this machine, so it "
            f"was kept and the predictions are in {chosen}; valid: another name"
        )


def _kinds(path: Path) -> set[str]:
    return {suffix.lower()[:6] for suffix in path.suffixes} or {""}


def _command(flags: _Flags) -> int:
    result = _evaluate(flags)
    if flags.json:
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
    return run_command("evaluate", __doc__, _Flags, _command, argv)


if __name__ == "__main__":
    sys.exit(main())
