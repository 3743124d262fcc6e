"""Score linkers or stored answers against gold labels, and compare each with the first."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dcabench.analysis.evaluation import evaluation_text, page_notes, rates
from dcabench.cli import DONE, run_command
from dcabench.core.errors import UsageError
from dcabench.core.files import refuse_among_inputs, write_unless_edited
from dcabench.core.interfaces import INPUTS, RAW, Dataset, Runtime, Selection, Tally, Task, Workload
from dcabench.core.options import (
    MOST_DOCUMENTS,
    choice,
    each,
    method_name,
    option,
    path,
    takes,
    text,
    whole,
    word,
)
from dcabench.core.scoring import (
    SLICES_CAUTION,
    SLICES_RECALL,
    bootstrap,
    gap_outcome,
    is_cut_short,
    paired_difference,
    slice_scores,
)
from dcabench.core.settings import publishable
from dcabench.loading import ChosenMethod, RunOptions, check_detector, choose_methods
from dcabench.registry import load_task

if TYPE_CHECKING:
    from dcabench.linking.task import Linking

_LINKER_FLAGS = ("--checkpoint", "--method", "--answers")


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(RunOptions):
    checkpoint: list[Path] | None = option(
        None,
        "a folder that train wrote; repeat this or the next two to compare with the first",
        parse=each(path),
        metavar="DIR",
        form="repeated",
    )
    method: list[str] | None = option(
        None,
        "a method that needs no training, or module:Class",
        parse=each(method_name),
        metavar="NAME",
        form="repeated",
    )
    answers: list[str] | None = option(
        None,
        "stored answers to score as from raw text: elevant:FILE or jsonl:FILE",
        parse=each(text),
        metavar="FORMAT:FILE",
        form="repeated",
    )
    workload: str = option("synthetic", "the data to score on", parse=text, metavar="W")
    split: str = option(
        "test", "train, dev, test, or the data's own name", parse=word, metavar="NAME"
    )
    input: str | None = option(
        None,
        "start from ids, text, spans or raw (default: the first that all methods can read)",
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
    errors: Path | None = option(
        None,
        "write a page of the mistakes there; it quotes the documents",
        parse=path,
        metavar="FILE.html",
    )


@dataclass(frozen=True, kw_only=True)
class _Flags(EvaluateOptions):
    json: bool = option(False, "print one JSON object", form="switch")


class _Entrant(NamedTuple):
    """A method with its runtime, or else a value of `--answers`."""

    name: str
    method: tuple[ChosenMethod, Runtime] | None = None
    stored: str = ""


class _Scored(NamedTuple):
    answers: Sequence[Any]
    tally: Tally | None
    result: dict[str, Any]


@takes(EvaluateOptions)
def evaluate_checkpoint(options: EvaluateOptions) -> dict[str, Any]:
    """Score a checkpoint or a method against gold labels; return what `evaluate --json` prints.

    Each rate runs from 0 to 1, and `NAME_low` and `NAME_high` give its 95% interval.

    The keywords are the command's flags; `settings` is `--set`. `checkpoint`, `method` and
    `answers` may be lists, and are compared in that order. Data without gold labels gives
    `predictions` and no metrics. Bad arguments raise `UsageError`.
    """
    return _evaluate(options)


def _evaluate(options: EvaluateOptions, order: Sequence[str] = ()) -> dict[str, Any]:
    """`order` has one of _LINKER_FLAGS for each of their values, as on the command line."""
    entrants = _entrants(options, order)
    methods = [entrant.method[0] for entrant in entrants if entrant.method]
    task = methods[0].task if methods else load_task("linking")
    if len(tasks := {chosen.method.task for chosen in methods}) > 1:
        raise UsageError(f"these methods are for {' and '.join(sorted(tasks))}; valid: one task")
    _check_outputs(options, entrants, task)
    source = task.open(options.workload)
    trained = [chosen.usual_candidates for chosen in methods if chosen.checkpoint]
    selection = Selection(
        candidates=options.candidates or max(trained, default=task.usual_candidates),
        documents=options.documents,
        split=options.split,
    )
    data = source.load(selection)
    # Stored answers come first, so that a bad file is refused before any linker runs.
    stored_first = sorted(entrants, key=lambda entrant: not entrant.stored)
    by_name = {one.name: _score(one, task, source, selection, data) for one in stored_first}
    scored = [by_name[entrant.name] for entrant in entrants]
    if options.predictions is not None:
        content = task.predictions(source, selection, data, scored[0].answers)
        write_unless_edited(options.predictions, "--predictions", content)
    if not rates(scored[0].result) and (options.predictions is None or options.errors):
        raise UsageError(f"split {options.split!r} has no gold labels; valid: --predictions FILE")
    if options.errors is not None:
        write_unless_edited(options.errors, "--errors", _mistakes_page(scored, data))
    return _compared(scored, data) if scored[1:] else scored[0].result


def _entrants(options: EvaluateOptions, order: Sequence[str]) -> list[_Entrant]:
    given: list[list[Any]] = [options.checkpoint or [], options.method or [], options.answers or []]
    values = {flag: iter(own) for flag, own in zip(_LINKER_FLAGS, given, strict=True)}
    order = order or [flag for flag, own in zip(_LINKER_FLAGS, given, strict=True) for _ in own]
    asked = [(flag, next(values[flag])) for flag in order]
    if not asked:
        raise UsageError(
            "no method; valid: --checkpoint DIR, --method for one with no training, or --answers"
        )
    named = {place: value for place, (flag, value) in enumerate(asked) if flag != "--answers"}
    methods = choose_methods(named, options.settings)
    check_detector(options.detector, methods.values())
    start = _input(options, list(methods.values()))
    entrants = []
    for place, (flag, value) in enumerate(asked):
        if chosen := methods.get(place):
            where = options.backend, options.device, options.threads
            runtime = chosen.runtime(*where, start, options.detector)
            entrants.append(_Entrant(chosen.name, (chosen, runtime)))
        elif flag == "--answers":
            file = Path(_place(value)).name
            entrants.append(_Entrant(file.partition(".")[0] or file, stored=value))
    return _told_apart(entrants)


def _input(options: EvaluateOptions, methods: Sequence[ChosenMethod]) -> str | None:
    """None lets each start from ids or text, which give the same accuracy."""
    if options.answers and options.input not in (None, RAW):
        raise UsageError(f"--answers are scored as from raw text; valid: --input {RAW}")
    needs_raw = (chosen.method.input_kinds(chosen.settings)[0] == RAW for chosen in methods)
    return options.input or (RAW if options.answers or any(needs_raw) else None)


def _told_apart(entrants: Sequence[_Entrant]) -> list[_Entrant]:
    """Add to a name that several have its checkpoint's or whole file's, and then its place."""

    def with_source(place: int, entrant: _Entrant) -> str:
        if entrant.method is None:
            return Path(_place(entrant.stored)).name
        checkpoint = entrant.method[0].checkpoint
        return f"{entrant.name} [{checkpoint.name}]" if checkpoint else entrant.name

    for longer in with_source, lambda place, entrant: f"{entrant.name} ({place})":
        uses = Counter(entrant.name for entrant in entrants)
        entrants = [
            entrant._replace(name=longer(place, entrant)) if uses[entrant.name] > 1 else entrant
            for place, entrant in enumerate(entrants, 1)
        ]
    return list(entrants)


def _linking(task: Task, flag: str) -> "Linking":
    from dcabench.linking.task import Linking

    if not isinstance(task, Linking):
        raise UsageError(f"{flag} is for entity linking; valid: leave it out")
    return task


def _score(
    entrant: _Entrant, task: Task, source: Workload, selection: Selection, data: Any
) -> _Scored:
    result: dict[str, Any] = {
        "method": entrant.name,
        "workload": source.name,
        "split": selection.split,
        "candidates": selection.candidates,
        "documents": len(data.documents),
        "whole_split": not is_cut_short(source, selection),
    }
    answers: Sequence[Any]
    tally: Tally | None
    if entrant.method:
        chosen, runtime = entrant.method
        method, model, settings = chosen.method, chosen.model(data), chosen.settings
        answers = method.answer_all(model, data, runtime)
        tally = method.review(model, data, runtime, answers)
        result |= {"input": runtime.input, "diagnostic": method.sees_gold(settings)}
    else:
        read = _linking(task, "--answers").stored_answers
        (answers, tally), settings = read(entrant.stored, data, result["whole_split"]), None
        result |= {"input": RAW, "diagnostic": False}
    if tally and tally.unknown:
        result["warning"] = publishable(tally.unknown, settings, quotes_ids=True)
    if tally and (scores := bootstrap(tally)):
        for name, score in scores.items():
            result |= {name: score.value, f"{name}_low": score.low, f"{name}_high": score.high}
        result |= dict(zip(tally.totals, map(round, tally.counts.sum(axis=0)), strict=False))
        if entrant.method:  # it is about the workload's candidates, which a file did not use
            result["audit"] = asdict(source.audit(selection))
    return _Scored(task.publishable(data, answers, settings), tally, result)


def _compared(scored: Sequence[_Scored], data: Dataset) -> dict[str, Any]:
    mentions = sum(document.mentions for document in data.documents)
    first, *others = (slice_scores(one.tally, mentions) if one.tally else {} for one in scored)
    differences = []
    for one, slices in zip(scored[1:], others, strict=True):
        for name in filter(slices.__contains__, first):
            gap = paired_difference((slices[name], first[name]))
            differences.append(
                {
                    "method": one.result["method"],
                    "against": scored[0].result["method"],
                    "slice": name,
                    "mentions": first[name].mentions,
                    "difference": gap.value,
                    "low": gap.low,
                    "high": gap.high,
                    "outcome": gap_outcome(gap),
                }
            )
    notes = [SLICES_CAUTION, *[SLICES_RECALL] * (scored[0].result["input"] == RAW)]
    return {
        "methods": [one.result for one in scored],
        "differences": differences,
        "notes": notes if len(first) > 1 else [],
    }


def _mistakes_page(scored: Sequence[_Scored], data: Any) -> bytes:
    from dcabench.analysis.page import mistakes_page
    from dcabench.linking.pipeline.mistakes import find_mistakes

    answers = {one.result["method"]: one.answers for one in scored}
    results = [one.result for one in scored]
    subject = "{workload}, {split}".format_map(results[0])
    return mistakes_page(subject, page_notes(results), find_mistakes(data, answers)).encode()


def _check_outputs(options: EvaluateOptions, entrants: Sequence[_Entrant], task: Task) -> None:
    places = map(_place, [options.workload, *(options.answers or ())])
    inputs = [*(options.checkpoint or ()), *places]
    if options.predictions is not None:
        if entrants[1:]:
            raise UsageError("--predictions holds one linker's answers; valid: one linker")
        refuse_among_inputs(options.predictions, "--predictions", inputs)
    if options.errors is not None:
        _linking(task, "--errors")
        refuse_among_inputs(options.errors, "--errors", inputs)
        if options.predictions and options.predictions.resolve() == options.errors.resolve():
            raise UsageError("--errors and --predictions name one file; valid: two")


def _place(argument: str) -> str:
    """The path in KIND:PATH."""
    return argument.partition(":")[2].strip()


def _command(order: Sequence[str], flags: _Flags) -> int:
    found = _evaluate(flags, order)
    print(json.dumps(found) if flags.json else evaluation_text(found))
    return DONE


def main(argv: Sequence[str] | None = None) -> int:
    flags = (word.partition("=")[0] for word in (sys.argv[1:] if argv is None else argv))
    order = [flag for flag in flags if flag in _LINKER_FLAGS]
    return run_command("evaluate", __doc__, _Flags, partial(_command, order), argv)


if __name__ == "__main__":
    sys.exit(main())
