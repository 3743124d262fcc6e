"""What a run or a study found, in a few sentences that need no claim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from dcabench.analysis.comparison import accuracy_gap, outcome, speed_up
from dcabench.analysis.findings.capacity import capacity_sentences
from dcabench.analysis.findings.crossovers import Crossover, crossovers, has_intervals
from dcabench.analysis.findings.trials import accuracy, arms
from dcabench.analysis.formatting import (
    FAILURES,
    MIB,
    SeriesKey,
    counted,
    listed,
    one_line,
    ordered_series,
    size_label,
    size_of,
    study_label,
    with_interval,
)
from dcabench.analysis.metrics import ACCURACY, PEAK, TIME, TOTAL_MEMORY, group_share
from dcabench.analysis.names import system_title
from dcabench.analysis.setups import AXES, OTHER_AXIS, Setup, accuracy_cautions, study_cautions
from dcabench.core.declarations import GLOBAL_INFERENCE, TRANSFORMER
from dcabench.core.records import Record, Run
from dcabench.core.rivals import podium, same_size
from dcabench.core.scoring import Outcome, gap_outcome
from dcabench.core.studies import Study

_RIVALS = 3  # beyond these, only the slowest is named
_AGAINST: dict[Outcome, str] = {
    "better": "faster than",
    "worse": "slower than",
    "tie": "tied with",
    "unclear": "not clearly faster or slower than",
}
_IN_ACCURACY: dict[Outcome, str] = {
    "better": "more accurate than",
    "tie": "tied with",
    "unclear": "not clearly more accurate than",
}


@dataclass(frozen=True, slots=True)
class Headline:
    name: str
    source: Run | Study
    text: str
    cautions: Sequence[str] = ()  # of the accuracy that it gives


def run_headline(setup: Setup) -> Headline:
    if setup.point.rate:
        doubt = doubt_sentences(setup.records)
        return Headline(setup.label, setup.run, " ".join([*capacity_sentences(setup), *doubt]))
    racers, sentences = final_race(setup), [speed_answer(setup)]
    sentences += _memories(setup, racers)
    if scored := [record for record in racers if record.accuracy is not None]:
        sentences.append(_accuracies(setup, scored))
    if untrained := [r for r in racers if r.untrained]:
        whose = f" of {listed(map(setup.model, untrained))}" * (len(untrained) < len(racers))
        sentences.append(f"The weights{whose} are untrained, so they give costs and no accuracy.")
    sentences += doubt_sentences(racers)
    if racers:
        sentences += _failures(setup, [record for record in setup.ranked if not record.diagnostic])
    cautions = accuracy_cautions(scored, brief=True)
    return Headline(setup.label, setup.run, one_line(" ".join(sentences)), cautions)


def doubt_sentences(records: Sequence[Record]) -> list[str]:
    return ["Some of these measurements are doubtful."] * any(r.warnings for r in records)


def final_race(setup: Setup) -> list[Record]:
    """Each model on its fastest backend, in order, at the largest size that two finished."""

    def merit(racers: list[Record]) -> tuple[bool, int, tuple[int, int]]:
        candidates, mentions = size = size_of(racers[0].point)
        return len(racers) > 1, candidates * (mentions or 1), size

    return max(filter(None, map(podium, same_size(setup.records))), key=merit, default=[])


def speed_answer(setup: Setup) -> str:
    """Say which method is the fastest in the final race, and from what size on."""
    if racers := final_race(setup):
        return one_line(" ".join([_speeds(setup, racers), *_crossovers(setup, racers)]))
    failed = all(record.status != "ok" for record in setup.records)
    return "Every measurement failed." if failed else "No measurement can be ranked."


def study_headline(study: Study, studies: Sequence[Study]) -> Headline:
    means = {arm.system: accuracy(study, arm) for arm in arms(study) if not arm.variant}
    ranked = sorted(((m, name) for name, m in means.items() if m), key=lambda pair: -pair[0].value)
    scores = "; ".join(
        f"{system_title(study.claims, name)} {with_interval(mean, 2)}" for mean, name in ranked
    )
    at = counted(study.trained_candidates, "candidate")
    text = f"Accuracy in percent at {at}, the best first: {scores or 'none yet'}."
    cautions = study_cautions(study, brief=True)
    return Headline(study_label(study, studies), study, one_line(text), cautions)


def _speeds(setup: Setup, racers: Sequence[Record]) -> str:
    training = setup.training
    fastest, *rivals = racers
    time = f"{TIME.text(TIME.value(fastest))} ms per document"
    start = f"At {size_label(fastest.point)}, {setup.series(fastest)}"
    if not rivals:
        return f"{start} takes {time}{' to train' * training}."
    named = rivals if len(rivals) <= _RIVALS + 1 else [*rivals[:_RIVALS], rivals[-1]]
    ratios = [
        f"{setup.series(rival)} takes {with_interval(ratio)} times as long"
        for rival in named
        if (ratio := speed_up(fastest, rival))
    ]
    if len(named) < len(rivals):
        ratios[-1] = f"the slowest of {len(racers)}, {ratios[-1].replace(') takes', '), takes')}"
    text = f"{start} is the fastest{' in training' * training}, at {time}; {'; '.join(ratios)}."
    lead = outcome(fastest, rivals[0], TIME)
    if lead == "tie":
        return f"{text} The first two tie."
    return text if lead == "better" else f"{text} Its lead is unclear, and may be noise."


def _memories(setup: Setup, racers: Sequence[Record]) -> list[str]:
    """The racers' working memory, the least first, and the range of their totals."""
    peaks = [(peak, setup.model(r)) for r in racers if (peak := PEAK.value(r)) is not None]
    totals = sorted(total for r in racers if (total := TOTAL_MEMORY.value(r)) is not None)
    if not peaks:
        return []
    *least, (most, largest) = sorted(peaks)
    largest += f", the largest of {len(peaks)}" * (len(least) > _RIVALS + 1)
    named = [*least[: _RIVALS + 1], (most, largest)]
    each = listed(f"{PEAK.text(peak)} MiB for {name}" for peak, name in named)
    ends = dict.fromkeys(f"{total / MIB:.0f}" for total in [*totals[:1], *totals[-1:]])
    whole = f"; total memory is {' to '.join(ends)} MiB" * bool(totals)
    return [f"At {size_label(racers[0].point)}, working memory is {each}{whole}."]


def _crossovers(setup: Setup, racers: Sequence[Record]) -> Iterator[str]:
    """A sentence for each swept axis, on the curves that pass through the final race."""
    series, point = [SeriesKey.of(record.point) for record in racers], racers[0].point
    found = [
        crossover
        for crossover in crossovers(setup)
        if crossover.metric is TIME and {crossover.curve.series, crossover.rival} <= set(series)
    ]
    for axis in AXES if has_intervals(setup) else ():
        held = getattr(point, OTHER_AXIS[axis])
        along = [c for c in found if (c.curve.axis, c.curve.fixed) == (axis, held)]
        if along := [c for c in along if c.curve.series == along[0].curve.series][:_RIVALS]:
            name = setup.names[along[0].curve.series]
            yield f"By {axis}, {name} is {'; '.join(map(_crossover_clause, along))}."


def _crossover_clause(crossover: Crossover) -> str:
    """What holds at the largest sizes and, if that is otherwise, at the smallest."""
    outcomes, rival = crossover.outcomes, crossover.curve.setup.names[crossover.rival]
    first, *later = (
        (found, list(sizes)) for found, sizes in groupby(outcomes, outcomes.__getitem__)
    )
    if not later:
        return f"{_AGAINST[first[0]]} {rival} at every size"
    found, sizes = later[-1]
    clause = f"{_AGAINST[found]} {rival} {'from' if sizes[1:] else 'at'} {sizes[0]}"
    if first[0] not in ("better", "worse"):
        return clause
    where = f"up to {first[1][-1]}" if first[1][1:] else f"at {first[1][0]}"
    word = "also" if first[0] == found else "faster" if first[0] == "better" else "slower"
    return f"{clause}, and {word} {where}"


def accuracy_answer(setup: Setup) -> str:
    """Test the most accurate of the final race against its nearest rivals. It may be empty."""
    scored = [record for record in final_race(setup) if record.slices]
    scored.sort(key=lambda record: -(record.accuracy or 0))
    names = list(map(setup.model, scored))
    clauses = [
        f"{_IN_ACCURACY[gap_outcome(gap)]} {name}, {with_interval(gap.scaled(100), 2)}"
        for name, rival in zip(names[1 : _RIVALS + 1], scored[1:], strict=False)
        if (gap := accuracy_gap(scored[0], rival))
    ]
    if not clauses:
        return ""
    return one_line(f"Paired by document, in points, {names[0]} is {'; '.join(clauses)}.")


def _accuracies(setup: Setup, scored: Sequence[Record]) -> str:
    best = max(scored, key=lambda record: record.accuracy or 0)
    share = ACCURACY.shown(best)
    which = "the best" if scored[1:] else "the only"
    text = f"There, {setup.series(best)} has {which} {setup.labels.accuracy}, {best.accuracy:.2%}"
    if share is None or share.low is None or share.high is None:
        return f"{text}."
    if paired := accuracy_answer(setup):
        return f"{text} ({share.low:.2f} to {share.high:.2f}). {paired}"
    close = [r for r in scored if r is not best and outcome(r, best, ACCURACY) != "worse"]
    within = f", with {counted(len(close), 'other')} inside that interval" * bool(close)
    return f"{text} ({share.low:.2f} to {share.high:.2f}){within}."


def _failures(setup: Setup, records: Sequence[Record]) -> list[str]:
    """Each method's smallest failure."""
    first: dict[str, Record] = {}
    for record in sorted(records, key=lambda record: size_of(record.point)):
        if record.status != "ok":
            first.setdefault(setup.series(record), record)
    failures = [f"{n} at {size_label(r.point)} ({FAILURES[r.status]})" for n, r in first.items()]
    return [f"First failures: {'; '.join(failures)}."] if failures else []


def staged_records(setup: Setup) -> list[Record]:
    """Each series at its largest size with stages, if a transformer runs in any of them."""
    series = ordered_series(record.point for record in setup.ranked)
    staged = ([r for r in setup.of(one) if r.status == "ok" and r.stage_shares] for one in series)
    largest = [records[-1] for records in staged if records]
    read = any(group_share(setup.run.manifest, record, TRANSFORMER) for record in largest)
    return largest if read else []


def global_share_sentences(setup: Setup) -> list[str]:
    """One for each size at which a series with both a transformer and global inference ends."""
    by_size: dict[str, list[str]] = {}
    for record in staged_records(setup):
        share = group_share(setup.run.manifest, record, GLOBAL_INFERENCE)
        if share is not None and group_share(setup.run.manifest, record, TRANSFORMER):
            words = f"{share:.1%} for {setup.series(record)}"
            by_size.setdefault(size_label(record.point), []).append(words)
    return [
        setup.about(
            f"Once a transformer reads the text, global inference's share of the time at {size} "
            f"is {'; '.join(shares)}."
        )
        for size, shares in by_size.items()
    ]
