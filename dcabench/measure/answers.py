"""The one judgement of a point's answers, which are those of its timed calls.

Each worker keeps what its calls returned, and judges that after its turns. The parent then joins
the workers' judgements, and says if answers changed between passes or workers.
"""

import hashlib
import itertools
import math
import pickle
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcabench.core.errors import WrongAnswerError
from dcabench.core.interfaces import Tally
from dcabench.core.records import Audit, DocumentScores, Notice, NoticeKind, Record
from dcabench.core.scoring import bootstrap, mean_scores, metrics, slice_scores
from dcabench.core.statistics import Estimate
from dcabench.measure.plan.job import LoadedPoint
from dcabench.measure.workers.failures import safe

Choices = list[list[Any]]  # [document][mention]
_Pass = tuple[bytes, ...]  # each call's answers, pickled

_MOST_PASSES = 16  # of different ones, that are reviewed
# A change in accuracy counts if it is this large, and this many times what sampling explains.
_MATERIAL, _BEYOND_CHANCE = 0.01, 5


@dataclass(frozen=True, slots=True, kw_only=True)
class Judgement:
    """What one worker found. The accuracies are also given for weights that mean nothing."""

    digest: str  # of its answers, if they never changed
    passes: int  # that were timed
    choices: Choices  # of its first pass; only a point's first worker keeps them
    changed: float  # the share of its timed answers that differ from those choices
    counts: list[list[float]] = field(default_factory=list)  # that pass's Tally, kept likewise
    # From pass to pass, the mean sum of squares of the documents' gains in accuracy, and of losses.
    gains: float = 0
    losses: float = 0
    first_accuracy: float | None = None
    accuracy: float | None = None  # of the timed passes
    score: Estimate | None = None  # the same with its interval, if it may be published
    slices: dict[str, DocumentScores] = field(default_factory=dict)  # given with `score`
    unknown: float | None = None
    audit: Audit | None = None
    notices: list[Notice] = field(default_factory=list)


class AnswerLog:
    """The answers of every call that a worker makes. Equal ones are kept once."""

    def __init__(self) -> None:
        self._calls: list[bytes] = []
        self._distinct: dict[bytes, bytes] = {}

    def keep(self, place: int, answers: object) -> None:
        copy = pickle.dumps(answers)  # a backend may reuse its buffers
        self._calls.append(self._distinct.setdefault(copy, copy))

    def extend(self, other: "AnswerLog") -> None:
        """Add another worker's calls after these."""
        self._calls += [self._distinct.setdefault(copy, copy) for copy in other._calls]

    def judge(
        self,
        loaded: LoadedPoint,
        first_calls: Sequence[int],
        timed_calls: Sequence[Sequence[int]],
        earlier: Judgement | None,
    ) -> Judgement:
        """Judge the passes made of these calls. `earlier` is from the point's first worker."""
        first = tuple(self._calls[number] for number in first_calls)
        timed = [tuple(self._calls[number] for number in numbers) for numbers in timed_calls]
        digest = hashlib.sha256(b"".join(first)).hexdigest() if set(timed) == {first} else ""
        if earlier and digest and digest == earlier.digest:
            return replace(earlier, passes=len(timed), choices=[], counts=[])
        passes = timed
        if len(set(timed)) > _MOST_PASSES:
            passes = [timed[at] for at in np.linspace(0, len(timed) - 1, _MOST_PASSES, dtype=int)]
        tallies, choices = {}, {}
        for one in dict.fromkeys([first, *passes]):
            answers = _unpack(one, loaded)
            tallies[one] = loaded.method.review(loaded.model, loaded.data, loaded.runtime, answers)
            choices[one] = list(map(_choices, answers))

        baseline, counts = earlier.choices if earlier else choices[first], Counter(passes)
        shares = [share_changed(baseline, choices[one]) for one in counts]
        judgement = Judgement(
            digest=digest,
            passes=len(timed),
            choices=[] if earlier else baseline,
            changed=fmean(shares, counts.values()),
        )
        found = [tally for one in (first, *passes) if (tally := tallies[one])]
        if not found:
            return judgement
        counted = [tally.counts for tally in found]
        if earlier is None:
            judgement = replace(judgement, counts=counted[0].tolist())
        elif first_calls == timed_calls[0]:  # its only pass can be set against another worker's
            counted[0] = np.array(earlier.counts)
        gains, losses = _movement(found[0], counted)
        return _scored(replace(judgement, gains=gains, losses=losses), loaded, found[0], found[1:])


def with_answers(record: Record, judgements: Sequence[Judgement]) -> Record:
    """Give a record the accuracy of all its timed answers, and the notices on them."""
    if not judgements:
        return record
    weights = [one.passes for one in judgements]
    changed = fmean([one.changed for one in judgements], weights)
    notices = {notice.kind: notice for one in judgements for notice in one.notices}
    record = replace(
        record,
        changed_answers=changed,
        notices=[*record.notices, *_changes(judgements, changed), *notices.values()],
    )
    if unknown := [(one.unknown, one.passes) for one in judgements if one.unknown is not None]:
        record = replace(record, unknown_answers=_mean(*zip(*unknown, strict=True)))
    scores = [one.score for one in judgements if one.score]
    if len(scores) < len(judgements):
        return record
    ends = [end for score in scores for end in (score.low, score.high) if end is not None]
    return replace(
        record,
        accuracy=_mean([score.value for score in scores], weights),
        accuracy_interval=(min(ends), max(ends)) if ends else None,
        slices=mean_scores([one.slices for one in judgements], weights),
        audit=judgements[0].audit,
    )


def share_changed(one: Choices, other: Choices) -> float:
    if one == other:
        return 0.0
    pairs = [pair for a, b in zip(one, other, strict=True) for pair in itertools.zip_longest(a, b)]
    return sum(a != b for a, b in pairs) / len(pairs)


def _changes(judgements: Sequence[Judgement], changed: float) -> Iterator[Notice]:
    if not changed:
        return
    said = f"{100 * changed:.3g}% of the timed answers differ from those of the first pass"
    firsts = [one.first_accuracy for one in judgements if one.first_accuracy is not None]
    timed = [one.accuracy for one in judgements if one.accuracy is not None]
    if len(timed) < len(judgements):
        yield Notice(NoticeKind.ANSWERS_VARY, said)
        return
    passes = [one.passes for one in judgements]
    overall = fmean(timed, passes)
    # Chance moves a pass's accuracy both ways, where a spent quota moves it only down.
    noise = math.sqrt(np.mean([(one.gains, one.losses) for one in judgements], axis=0).min())

    def is_material(accuracy: float, count: int) -> bool:
        chance = _BEYOND_CHANCE * noise * math.sqrt(1 / count + 1 / sum(passes))
        return abs(accuracy - overall) > max(_MATERIAL, chance)

    if any(map(is_material, timed, passes)):
        spread = f"workers disagree, and score from {min(timed):.1%} to {max(timed):.1%}"
        yield Notice(NoticeKind.ACCURACY_CHANGES, f"{said}; {spread}")
    elif is_material(fmean(firsts), len(firsts)):
        drop = f"they score {overall:.1%}, where that pass scored {fmean(firsts):.1%}"
        yield Notice(NoticeKind.ACCURACY_CHANGES, f"{said}; {drop}")
    else:
        yield Notice(NoticeKind.ANSWERS_VARY, said)


def _scored(
    judgement: Judgement, loaded: LoadedPoint, first: Tally, timed: Sequence[Tally]
) -> Judgement:
    counts = np.mean([tally.counts for tally in timed], axis=0)  # [documents, k]
    tally = replace(timed[-1], counts=counts)
    values = metrics(replace(tally, incomplete=""))
    notices = []
    if unknown := next((one.unknown for one in timed if one.unknown), ""):
        notices.append(Notice(NoticeKind.UNKNOWN_ANSWERS, safe(unknown, quotes_ids=True)))
    if tally.incomplete and loaded.series.scored:
        notices.append(
            Notice(NoticeKind.NO_ACCURACY, tally.incomplete.removeprefix("no accuracy: "))
        )
    score = next(iter(bootstrap(tally).values()), None) if loaded.series.scored else None
    return replace(
        judgement,
        first_accuracy=next(iter(metrics(replace(first, incomplete="")).values()), None),
        accuracy=next(iter(values.values()), None),
        score=score,
        slices=_slices(timed, loaded) if score else {},
        unknown=values.get("unknown_answers"),
        audit=loaded.workload.audit(loaded.job.selection) if score else None,
        notices=notices,
    )


def _slices(timed: Sequence[Tally], loaded: LoadedPoint) -> dict[str, DocumentScores]:
    mentions = sum(size.mentions for size in loaded.sizes)
    distinct = {id(tally): tally for tally in timed}  # equal passes share one
    passes = [slice_scores(tally, mentions) for tally in distinct.values()]
    return mean_scores(passes, list(Counter(map(id, timed)).values()))


def _unpack(calls: _Pass, loaded: LoadedPoint) -> list[Any]:
    """A pass's answers, one for each document."""
    batches = [pickle.loads(call) for call in calls]
    for batch, size in zip(batches, loaded.sizes, strict=True):
        if not isinstance(batch, Sequence) or len(batch) != size.documents:
            raise WrongAnswerError("expected a list with one answer for each document")
    return [answer for batch in batches for answer in batch]


def _choices(answer: object) -> list[Any]:
    """An answer is a choice for each mention, or a tuple that starts with those."""
    return list(np.asarray(answer[0] if isinstance(answer, tuple) else answer, object).flat)


def _movement(tally: Tally, passes: Sequence[NDArray[np.float64]]) -> tuple[float, float]:
    """`Judgement.gains` and `losses`. If passes differ by chance, each is a pass's variance."""
    steps = []
    with np.errstate(invalid="ignore", divide="ignore"):
        for before, after in itertools.pairwise(passes):  # each [documents, k]
            total = before.sum(axis=0)
            sums = np.vstack([total, total + after - before])  # with one document changed
            accuracies = next(iter(tally.metrics(sums).values()))
            steps.append(accuracies[1:] - accuracies[0])
    changes = np.array(steps)  # [steps, documents]
    gains, losses = (np.square(changes[way]).sum() for way in (changes > 0, changes < 0))
    return float(gains) / len(steps), float(losses) / len(steps)


def _mean(values: Sequence[float], weights: Sequence[float]) -> float:
    return values[0] if len(set(values)) == 1 else fmean(values, weights)  # with no rounding
