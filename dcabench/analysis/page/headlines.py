"""What a run or a study found, in a few sentences that need no claim."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dcabench.analysis.cautions import accuracy_cautions, study_cautions
from dcabench.analysis.findings.crossovers import SPEED, speed_up
from dcabench.analysis.findings.trials import accuracy, arms
from dcabench.analysis.formatting import (
    FAILURES,
    SeriesKey,
    counted,
    one_line,
    rounded,
    size_label,
    size_of,
    study_label,
    with_interval,
)
from dcabench.analysis.page.names import model_name
from dcabench.analysis.setups import Setup
from dcabench.core.records import Record, Run
from dcabench.core.statistics import Estimate
from dcabench.core.studies import Study

_RIVALS = 3  # beyond these, only the slowest is named


@dataclass(frozen=True, slots=True)
class Headline:
    name: str
    source: Run | Study
    text: str
    cautions: Sequence[str] = ()  # of the accuracy that it gives


def run_headline(setup: Setup) -> Headline:
    """At the largest size that two methods finished, each on its fastest backend."""
    fair = [record for record in setup.ranked if not record.diagnostic]
    by_size: dict[tuple[int, int], dict[str, Record]] = defaultdict(dict)
    for record in sorted(filter(SPEED.cost, fair), key=lambda record: SPEED.cost(record) or 0):
        by_size[size_of(record.point)].setdefault(SeriesKey.of(record.point).model, record)
    if not by_size:
        failed = all(record.status != "ok" for record in setup.records)
        text = "Every measurement failed." if failed else "No measurement can be ranked."
        return Headline(setup.label, setup.run, text)
    size = max(by_size, key=lambda size: (len(by_size[size]) > 1, size[0] * (size[1] or 1), size))
    racers = list(by_size[size].values())
    sentences = [_speeds(setup, racers), *_failures(setup, fair)]
    if any(record.warnings for record in racers):
        sentences.insert(1, "Some of these times are doubtful.")
    if scored := [record for record in racers if record.accuracy is not None]:
        sentences.insert(1, _accuracies(setup, scored))
    cautions = accuracy_cautions(scored, brief=True)
    return Headline(setup.label, setup.run, one_line(" ".join(sentences)), cautions)


def study_headline(study: Study, studies: Sequence[Study]) -> Headline:
    means = {arm.system: accuracy(study, arm) for arm in arms(study) if not arm.variant}
    ranked = sorted(((m, name) for name, m in means.items() if m), key=lambda pair: -pair[0].value)
    scores = "; ".join(f"{name} {with_interval(mean, 2)}" for mean, name in ranked)
    at = counted(study.trained_candidates, "candidate")
    text = f"Accuracy in percent at {at}, the best first: {scores or 'none yet'}."
    cautions = study_cautions(study, brief=True)
    return Headline(study_label(study, studies), study, one_line(text), cautions)


def _name(setup: Setup, record: Record) -> str:
    return f"{model_name(setup.run, SeriesKey.of(record.point))} ({record.point.backend})"


def _speeds(setup: Setup, racers: Sequence[Record]) -> str:
    training = setup.training
    fastest, *rivals = racers
    time = f"{rounded(1e3 * (SPEED.cost(fastest) or 0))} ms per document"
    start = f"At {size_label(fastest.point)}, {_name(setup, fastest)}"
    if not rivals:
        return f"{start} takes {time}{' to train' * training}."
    named = rivals if len(rivals) <= _RIVALS + 1 else [*rivals[:_RIVALS], rivals[-1]]
    ratios = [
        f"{_name(setup, rival)} takes {with_interval(ratio)} times as long"
        for rival in named
        if (ratio := speed_up(fastest, rival))
    ]
    if len(named) < len(rivals):
        ratios[-1] = f"the slowest of {len(racers)}, {ratios[-1].replace(') takes', '), takes')}"
    text = f"{start} is the fastest{' in training' * training}, at {time}; {'; '.join(ratios)}."
    clear = SPEED.compare(fastest, rivals[0]) == 1
    return text if clear else f"{text} Its lead may be noise."


def _accuracies(setup: Setup, scored: Sequence[Record]) -> str:
    best = max(scored, key=lambda record: record.accuracy or 0)
    share = Estimate(best.accuracy or 0, *best.accuracy_interval or ()).scaled(100)
    text = f"There, {_name(setup, best)} has the best {setup.labels.accuracy}, {best.accuracy:.2%}"
    if share.low is None or share.high is None:
        return f"{text}."
    close = [r for r in scored if r is not best and 100 * (r.accuracy or 0) >= share.low]
    within = f", with {counted(len(close), 'other')} inside that interval" * bool(close)
    return f"{text} ({share.low:.2f} to {share.high:.2f}){within}."


def _failures(setup: Setup, records: Sequence[Record]) -> list[str]:
    """Each method's smallest failure."""
    first: dict[str, Record] = {}
    for record in sorted(records, key=lambda record: size_of(record.point)):
        if record.status != "ok":
            first.setdefault(_name(setup, record), record)
    failures = [f"{n} at {size_label(r.point)} ({FAILURES[r.status]})" for n, r in first.items()]
    return [f"First failures: {'; '.join(failures)}."] if failures else []
