"""Measures both sides of a duel at each point, and judges them."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from statistics import geometric_mean

import numpy as np

from dcabench.analysis import comparison
from dcabench.analysis.cautions import accuracy_cautions
from dcabench.analysis.comparison import (
    ANSWERS,
    STATUS,
    Comparison,
    Finding,
    Thresholds,
)
from dcabench.analysis.formatting import SeriesKey, counted, distinct, one_line, size_label
from dcabench.analysis.metrics import ACCURACY, TIME
from dcabench.core.errors import UsageError
from dcabench.core.records import Point, Record
from dcabench.core.statistics import documents
from dcabench.duels import stopping
from dcabench.duels.inside import Answers, Entry
from dcabench.duels.side import Side, SideFailedError
from dcabench.duels.sources import Source
from dcabench.duels.turns import idlest_processors, time_pair
from dcabench.runner.options import Options

_TURNS_SHARE = 1 / 32  # of a point's time, for the turns of one pair of processes


@dataclass(frozen=True, slots=True, kw_only=True)
class Rules:
    thresholds: Thresholds
    answers_percent: float
    max_time_s: float  # for timing one point
    pairs: int | None = None  # a fixed number, instead of stopping when the answer is clear


@contextmanager
def open_duel(old: Source, new: Source, options: Options, rules: Rules) -> Iterator["Referee"]:
    """Start a duel's two sides. Raise UsageError if they cannot be compared."""
    with ExitStack() as stack:
        # One seed for both, or their sets and dicts would differ in order and in collisions.
        if "PYTHONHASHSEED" not in os.environ:
            os.environ["PYTHONHASHSEED"] = str(options.seed)
            stack.callback(os.environ.pop, "PYTHONHASHSEED", None)
        before = stack.enter_context(closing(Side("OLD", old, new, options)))
        after = stack.enter_context(closing(Side("NEW", new, old, options)))
        yield Referee(before, after, rules)


class Referee:
    def __init__(self, old: Side, new: Side, rules: Rules) -> None:
        self._old, self._new, self._rules = old, new, rules
        first = old.plan(None)
        second = new.plan(first.device)
        if first.workload_hash != second.workload_hash:
            raise _different_work("data hash")
        self._before, self._after = (
            {entry.record.point: entry for entry in one.entries} for one in (first, second)
        )
        if not self._before.keys() & self._after.keys():
            raise _different_work("no point in common")
        self._random = np.random.default_rng()  # a fixed order could beat with the machine's own

    def judge(self, *, progress: bool = False) -> Comparison:
        points = list(self._before | self._after)
        by_point: dict[Point, list[Finding]] = {}
        records: list[tuple[Record, Record]] = []
        # A backend at a time, since each has its own servers.
        for number, point in enumerate(sorted(points, key=lambda p: (p.method, p.backend)), 1):
            if progress:
                label = f"{SeriesKey.of(point).label}, {size_label(point)}"
                print(f"{number} of {len(points)}: {one_line(label)}", file=sys.stderr)
            by_point[point] = self._point(point, records)
        return Comparison(
            old=self._old.source.name,
            new=self._new.source.name,
            thresholds=self._rules.thresholds,
            machine_independent=False,
            findings=[finding for point in points for finding in by_point[point]],
            notes=list(map(one_line, self._notes(records))),
            unclear="the interval does not settle it. A longer --max-time may.",
        )

    def _point(self, point: Point, records: list[tuple[Record, Record]]) -> list[Finding]:
        old, new = self._before.get(point), self._after.get(point)
        if old is None or new is None:
            verdict, detail = ("missing", "only OLD has it") if old else ("new", "")
            return [Finding(point=point, quantity=STATUS, verdict=verdict, detail=detail)]
        examined: dict[Side, tuple[Record, Answers]] = {}
        failed: dict[Side, Record] = {}
        for side, entry in ((self._old, old), (self._new, new)):
            try:
                examined[side] = side.examine(entry)
            except SideFailedError as error:
                failed[side] = self._failed(entry, error)
        if not failed:
            (was, said), (now, says) = examined.values()
            if was.calls != now.calls:
                raise _different_work("documents' sizes")
            records.append((was, now))
            thresholds = self._rules.thresholds
            try:
                return [
                    self._time(old, new, was),
                    *comparison.judge_pair(point, was, now, thresholds, timed=False),
                    *self._answers(
                        old, said, says, scored=None not in (was.accuracy, now.accuracy)
                    ),
                ]
            except SideFailedError as error:
                failed[error.side] = self._failed(old if error.side is self._old else new, error)
        ends = failed.get(self._old, old.record), failed.get(self._new, new.record)
        return comparison.judge_pair(point, *ends, self._rules.thresholds)

    def _failed(self, entry: Entry, error: SideFailedError) -> Record:
        side, failure = error.side, error.side.publishable(entry, error.failure)
        # Against an old side that does not run, anything would pass.
        if failure.refusal or (side is self._old and failure.status == "error"):
            raise side.refusal(failure)
        return replace(entry.record, status=failure.status, detail=failure.detail)

    def _time(self, old: Entry, new: Entry, record: Record) -> Finding:
        rules, point = self._rules, record.point
        percent, sides = rules.thresholds.time, [(self._old, old), (self._new, new)]
        processors = idlest_processors(point.threads + (point.device != "cpu"))
        deadline, seconds = time.monotonic() + rules.max_time_s, rules.max_time_s * _TURNS_SHARE
        pairs: list[stopping.PassTimes] = []
        while (
            len(pairs) < rules.pairs
            if rules.pairs
            else not stopping.is_settled(pairs, percent, out_of_time=time.monotonic() > deadline)
        ):
            pairs.append(time_pair(sides, len(record.calls), processors, seconds, self._random))
        change = stopping.paired_ratio(pairs, 1 if rules.pairs else len(stopping.LOOKS))
        before, after = (geometric_mean(x) / documents(record) for x in zip(*pairs, strict=True))
        finding = Finding(
            point=point,
            quantity=TIME.column,
            verdict=stopping.verdict(change, percent),
            old=before,
            new=after,
            ratio=change.value,
            ratio_low=change.low,
            ratio_high=change.high,
            detail=f"{counted(len(pairs), 'pair')} of processes",
        )
        # A change that makes the time unfair must not pass as a speed-up.
        faster = finding.verdict == "improvement" and point.phase == "infer"
        if faster and (cause := self._new.remembers(new)):
            return replace(finding, verdict="missing", detail=f"not ranked: {cause}")
        return finding

    def _answers(
        self, old: Entry, said: Answers, says: Answers, *, scored: bool
    ) -> Iterator[Finding]:
        if not said.choices:
            return
        point, allowed = old.record.point, self._rules.answers_percent / 100
        changed, verdict, detail = _share_changed(said, says), "same", ""
        if changed > allowed:
            if scored and not point.workload.startswith("synthetic"):  # whose labels are made up
                verdict, detail = "changed", f"{ACCURACY.column} decides"
            elif changed <= allowed + (own := 2 * _share_changed(said, self._old.answers(old))):
                verdict, detail = "changed", f"OLD changes {own / 2:.0%} of its own between runs"
            else:
                verdict = "regression"
                detail = "if this is intended, give --answers-threshold 100"
        yield Finding(
            point=point, quantity=ANSWERS, verdict=verdict, old=1, new=1 - changed, detail=detail
        )

    def _notes(self, records: list[tuple[Record, Record]]) -> Iterator[str]:
        yield (
            f"Up to {self._rules.answers_percent:g}% of the answers may change, "
            "or any number where there is an accuracy on real data."
        )
        if any(side.source.holds_dcabench for side in (self._old, self._new)):
            yield "A side's own dcabench gives its tasks and methods; one harness measures both."
        if changed := [
            f"{was.point.method}'s {key}"
            for was, now in records
            for key in was.settings | now.settings
            if was.settings.get(key) != now.settings.get(key)
        ]:
            yield f"Settings whose defaults differ: {distinct(changed)}."
        yield from accuracy_cautions((record for pair in records for record in pair), brief=True)


def _share_changed(one: Answers, other: Answers) -> float:
    if len(one.choices) != len(other.choices):
        return 1
    return sum(a != b for a, b in zip(one.choices, other.choices, strict=True)) / len(one.choices)


def _different_work(cause: str) -> UsageError:
    return UsageError(
        f"the sides would do different work ({cause}); "
        "valid: two versions that read the same data and have a backend in common"
    )
