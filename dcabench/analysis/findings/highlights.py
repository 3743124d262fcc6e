"""What a page of many runs leads with. Each run is chosen by its design, never by its results."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from dcabench.analysis.findings.capacity import capacity_sentences
from dcabench.analysis.findings.frontier import advise, frontier
from dcabench.analysis.findings.headlines import doubt_sentences, final_race
from dcabench.analysis.findings.slices import SliceGaps, slice_gaps
from dcabench.analysis.formatting import counted, listed, one_line, size_label, with_interval
from dcabench.analysis.metrics import TIME, group_share
from dcabench.analysis.setups import Setup, accuracy_cautions
from dcabench.core.declarations import GLOBAL_INFERENCE, ONE_PASS
from dcabench.core.interfaces import IDS, INPUTS, RAW
from dcabench.core.records import ALL, Record
from dcabench.core.scoring import gap_outcome
from dcabench.core.statistics import documents

_STAGES = 3  # that a sentence names


@dataclass(frozen=True, slots=True)
class Highlight:
    topic: str
    setup: Setup
    text: str
    figure: str  # the stem of the figure that shows it
    scored: Sequence[Record] = ()  # whose accuracies it quotes


def highlights(setups: Sequence[Setup]) -> Iterator[Highlight]:
    """The frontier, the time by stage, the gains by slice and the load, where each was measured."""
    timed = [setup for setup in setups if not setup.training and not setup.point.rate]
    timed.sort(key=_breadth, reverse=True)
    if setup := next((s for s in timed if len(_scored(s)) > 1), None):
        yield _frontier(setup)
    pipelines = (s for s in timed if s.point.input != IDS)
    if setup := next((s for s in pipelines if any(r.stage_shares for r in final_race(s))), None):
        yield _stages(setup)
    # From raw text a slice gives only recall.
    found = filter(None, map(slice_gaps, timed))
    if sliced := [one for one in found if any(len(gaps) > 1 for _, gaps in one.gaps)]:
        yield _gains(max(sliced, key=lambda one: (one.setup.point.input != RAW, one.sizes[ALL])))
    for setup in (setup for setup in setups if setup.point.rate):
        sentences = [*capacity_sentences(setup), *doubt_sentences(setup.records)]
        text = f"{_where(setup)}, {' '.join(sentences)}"
        yield Highlight("Under load", setup, text, "latency_vs_rate")


def highlight_cautions(found: Iterable[Highlight]) -> list[str]:
    """The cautions about the quoted accuracies, once for each split."""
    splits: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for one in found:
        manifest = one.setup.run.manifest
        splits[manifest.workload_hash, manifest.split] += one.scored
    lines = (line for own in splits.values() for line in accuracy_cautions(own, brief=True))
    return list(dict.fromkeys(lines))


def _breadth(setup: Setup) -> tuple[int, int, str]:
    """Sorts by how much of the pipeline is timed, and then by linkers times documents."""
    answers = len(set(setup.names.values())) * max(map(documents, setup.records))
    return INPUTS.index(setup.point.input), answers, setup.run.name


def _scored(setup: Setup) -> list[Record]:
    return [record for record in final_race(setup) if record.accuracy is not None]


def _where(setup: Setup, size: str = "") -> str:
    start = {IDS: "", RAW: " from raw text"}.get(setup.point.input, f" from {setup.point.input}")
    count = counted(max(map(documents, setup.records)), "document")
    details = f" ({', '.join(filter(None, [count, size]))})" * (not setup.point.rate)
    return one_line(f"On {setup.data}{start}{details}")


def _subjects(records: Sequence[Record]) -> list[Record]:
    """Those of the one-pass method or, without one, the first."""
    return [record for record in records if record.traits.role == ONE_PASS] or [records[0]]


def _frontier(setup: Setup) -> Highlight:
    mentions = _scored(setup)[0].point.mentions
    records = [record for record in setup.ranked if record.point.mentions == mentions]
    front, swept = frontier(records, TIME.value), setup.sweeps("candidates")

    def name(record: Record) -> str:
        return setup.model(record) + f" at {size_label(record.point)}" * swept

    # Of a model's candidate counts, only its most accurate is named.
    steps = {setup.model(record): record for record in front}
    points = "; ".join(
        f"{name(record)}, {record.accuracy:.1%} in {TIME.text(TIME.value(record))} ms"
        for record in front
        if steps[setup.model(record)] is record
    )
    where = _where(setup, "" if swept else size_label(front[0].point))
    sentences = [
        f"{where}, nothing faster has the {setup.labels.accuracy} of: {points} a document."
    ]
    (advice,) = (one for one in advise(setup, {}) if one.mentions == mentions)
    if advice.thrifty:
        sentences.append(f"{name(advice.thrifty)} is not clearly less accurate than the last.")
    text = one_line(" ".join([*sentences, *doubt_sentences(front)]))
    return Highlight("The frontier", setup, text, "accuracy_vs_time", records)


def _stages(setup: Setup) -> Highlight:
    records = _subjects([record for record in final_race(setup) if record.stage_shares])
    sentences = []
    for record in records:
        largest = sorted(record.stage_shares.items(), key=lambda stage: -stage[1])[:_STAGES]
        stages = listed(f"{share:.0%} {name}" for name, share in largest if share >= 0.01)
        joint = group_share(setup.run.manifest, record, GLOBAL_INFERENCE)
        sentences.append(
            f"{setup.model(record)} takes {TIME.text(TIME.value(record))} ms per document, of "
            f"which {stages}{'' if joint is None else f'; global inference is {joint:.1%}'}."
        )
    where = _where(setup, size_label(records[0].point))
    text = one_line(" ".join([f"{where},", *sentences, *doubt_sentences(records)]))
    return Highlight("Where the time goes", setup, text, "time_by_stage")


def _gains(found: SliceGaps) -> Highlight:
    gaps = {record.point: own for record, own in found.gaps if ALL in own}
    records = [record for record, _ in found.gaps if record.point in gaps]
    overall = listed(f"{found.name(r)} {with_interval(gaps[r.point][ALL], 2)}" for r in records)
    sentences = [
        f"{_where(found.setup, size_label(found.baseline.point))}, the gain over "
        f"{found.name(found.baseline)} in points is: {overall}."
    ]
    subject = _subjects(records)[0]
    for outcome, word in (("better", "ahead"), ("worse", "behind")):
        parts = [
            f"“{part}”, {with_interval(gap, 2)}"
            for part, gap in gaps[subject.point].items()
            if part != ALL and gap_outcome(gap.scaled(0.01)) == outcome
        ]
        if parts or outcome == "better":
            where = "; ".join(parts) or "no slice"
            sentences.append(f"{found.name(subject)} is clearly {word} on {where}.")
    text = one_line(
        " ".join([*sentences, "The slices' intervals are not corrected for their number."])
    )
    collective = subject.traits.role != found.baseline.traits.role
    topic = "Where global inference pays" if collective else "Where the linkers differ"
    return Highlight(topic, found.setup, text, "accuracy_by_slice", [found.baseline])
