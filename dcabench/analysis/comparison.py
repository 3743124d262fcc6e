"""Compare two records, and judge two versions point by point.

`compare` says which of two records is better in one metric. `judge_pair` adds thresholds, to say
what got worse at a point, and `judge_records` and `judge_runs` do that for every point.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from statistics import median
from typing import NamedTuple

from dcabench.analysis.formatting import (
    FAILURES,
    SeriesKey,
    counted,
    distinct,
    one_line,
    size_label,
)
from dcabench.analysis.metrics import (
    ACCURACY,
    FIRST_PASS,
    HOST_PEAK,
    METRICS,
    STARTUP,
    TIME,
    Metric,
    counters,
    startup_parts,
)
from dcabench.analysis.setups import accuracy_cautions, unmetered_notes, unranked_notes
from dcabench.core.errors import UsageError
from dcabench.core.records import ALL, NoticeKind, Point, Record, Run, hardware_differences
from dcabench.core.scoring import Outcome, gap_outcome, paired_difference
from dcabench.core.statistics import (
    Estimate,
    documents,
    paired_verdict,
    process_values,
    ratio,
    samples_per_doc,
    time_ratio,
)

TIE = 0.1  # two points tie only if they are known to be within this share of each other
_UNLIKE_MEMORY = 15  # percent; tuned backends pad to the vector width, which adds up to 13
STATUS = "status"  # the quantity of a finding on whether a point ran
ANSWERS = "same_answers"  # only in a duel
FAILING = ("regression", "missing", "failed")

# A run's interval shows only the noise within it. The machine's speed also drifts between runs, so
# a time must clear its threshold by one of these factors.
_DRIFT, _QUICK_DRIFT, _BUSY_DRIFT = 1.15, 1.35, 1.5
# A start-up is timed once a worker, with no turns, and waits for files as well as processors.
_SINGLE_START_DRIFT, _BUSY_START_DRIFT = 1.5, 3
_ENOUGH_PROCESSES = 4
_ROUNDING = 1e-9  # so that a change of exactly the threshold passes


class Difference(NamedTuple):
    outcome: Outcome  # of the first record against the second
    ratio: Estimate | None = None  # first over second; None if one failed or is too small to read


def compare(a: Record, b: Record, metric: Metric) -> Difference | None:
    """Compare two records in one metric. None if nothing is known.

    Times differ if their ratio's 95% interval excludes 1; it is paired where the points took turns.
    Accuracies differ if their difference's interval excludes 0; it is paired by document.
    Other metrics are read once, and must differ by over 10% and by more than the meter's rounding.
    """
    first, second = metric.value(a), metric.value(b)
    if first is None or second is None:
        if first is not None and b.status in metric.defeats:
            return Difference("better")
        return Difference("worse") if second is not None and a.status in metric.defeats else None
    if metric is TIME and (times := time_ratio(a, b)):
        return Difference(_time_outcome(times), times)
    step = max(metric.resolution(a), metric.resolution(b))
    readable = min(first, second) >= step and second > 0
    quotient = Estimate(first / second) if readable else None
    if metric is ACCURACY:
        return Difference(_accuracy_outcome(a, b), quotient)
    if abs(first - second) <= max(2 * step, TIE * max(first, second)):
        return Difference("tie", quotient)
    ahead = (first < second) == (metric.better == "lower")
    return Difference("better" if ahead else "worse", quotient)


def outcome(a: Record, b: Record, metric: Metric) -> Outcome | None:
    found = compare(a, b, metric)
    return found.outcome if found else None


def speed_up(ours: Record, theirs: Record) -> Estimate | None:
    """How many times as fast `ours` is."""
    found = compare(theirs, ours, TIME)
    return found.ratio if found else None


def accuracy_gap(ours: Record, theirs: Record, part: str = ALL) -> Estimate | None:
    """How far `ours` is ahead on a slice. None unless both were scored on the same documents."""
    first, second = ours.slices.get(part), theirs.slices.get(part)
    if not (first and second) or ours.point.mentions != theirs.point.mentions:
        return None
    return paired_difference((first, second)) if len(first.earned) == len(second.earned) else None


def _accuracy_outcome(a: Record, b: Record) -> Outcome:
    """Records that hold no scores by document differ if one is below the other's interval."""
    if gap := accuracy_gap(a, b):
        return gap_outcome(gap)
    behind, ahead = sorted((a, b), key=lambda record: record.accuracy or 0)
    if not ahead.accuracy_interval or (behind.accuracy or 0) >= ahead.accuracy_interval[0]:
        return "unclear"
    return "better" if ahead is a else "worse"


def _time_outcome(times: Estimate) -> Outcome:
    if times.low is None or times.high is None:
        return "unclear"
    if not times.low <= 1 <= times.high:
        return "better" if times.value < 1 else "worse"
    return "tie" if max(1 / times.low, times.high) <= 1 + TIE else "unclear"


@dataclass(frozen=True, slots=True, kw_only=True)
class Thresholds:
    """The changes that a comparison allows: in percent, and for accuracy in percentage points."""

    time: float
    memory: float
    operations: float
    accuracy: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """The verdict on one metric at one point or, under STATUS, on whether the point ran."""

    point: Point
    quantity: str  # a metric's column, STATUS or ANSWERS
    # One of FAILING, or same, improvement, unclear, new, limit, unranked, higher, lower, changed.
    verdict: str
    old: float | None = None
    new: float | None = None
    ratio: float | None = None  # new over old
    ratio_low: float | None = None  # its 95% interval, for time
    ratio_high: float | None = None
    detail: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    old: str  # the versions' names
    new: str
    thresholds: Thresholds
    machine_independent: bool
    findings: list[Finding]
    notes: list[str]
    # What that verdict means here, and what would settle it.
    unclear: str = "past the threshold, but within the noise between runs. `duel` can tell."

    @property
    def passed(self) -> bool:
        return not any(finding.verdict in FAILING for finding in self.findings)


class _Side(NamedTuple):
    record: Record
    busy: bool  # its run was made on a busy machine


def judge_runs(
    old: Run, new: Run, thresholds: Thresholds, *, machine_independent: bool = False
) -> Comparison:
    """Judge two stored runs. Raise UsageError if they cannot be compared fairly."""
    _check_work(old, new)
    hardware = distinct(hardware_differences(old.manifest.machine, new.manifest.machine))
    if hardware and not machine_independent:
        raise UsageError(
            f"the runs were made on unlike hardware ({hardware}); "
            "valid: --machine-independent, which leaves time out"
        )
    notes = [f"Unlike hardware: {hardware}."] if hardware else []
    if hardware:
        thresholds = replace(thresholds, memory=thresholds.memory + _UNLIKE_MEMORY)
    return judge_records(
        old.records,
        new.records,
        thresholds,
        names=(old.name, new.name),
        planned=[*old.manifest.points, *new.manifest.points],
        machine_independent=machine_independent,
        notes=[*notes, *_run_notes(old, new)],
    )


def judge_records(
    old: Sequence[Record],
    new: Sequence[Record],
    thresholds: Thresholds,
    *,
    names: tuple[str, str],
    planned: Iterable[Point] = (),
    machine_independent: bool = False,
    paired_confidence: float | None = None,
    notes: Iterable[str] = (),
) -> Comparison:
    """Judge every point that is `planned`, or that either version has a record of.

    Versions that took turns give the confidence of their times' intervals. These then decide
    alone, with no allowance for drift.
    """
    before, after = ({record.point: record for record in records} for records in (old, new))
    busy = _was_busy(old), _was_busy(new)
    findings = []
    for point in dict.fromkeys([*planned, *before, *after]):
        pair = before.get(point), after.get(point)
        findings += judge_pair(point, *pair, thresholds, timed=not machine_independent, busy=busy)
    if paired_confidence:
        findings = [
            _paired(one, before[one.point], after[one.point], thresholds.time, paired_confidence)
            if one.quantity == TIME.column and one.ratio
            else one
            for one in findings
        ]
    return Comparison(
        old=names[0],
        new=names[1],
        thresholds=thresholds,
        machine_independent=machine_independent,
        findings=findings,
        notes=[*map(one_line, [*notes, *_record_notes(old, new, names, not machine_independent)])],
    )


def judge_pair(
    point: Point,
    old: Record | None,
    new: Record | None,
    thresholds: Thresholds,
    *,
    timed: bool = True,
    busy: tuple[bool, bool] = (False, False),
) -> list[Finding]:
    """All the findings at one point. Either record may be missing, or a failure.

    Without `timed`, only what does not depend on the machine's speed is judged. `busy` says of
    each version whether any of its points met a busy machine.
    """
    if old is None or new is None or old.status != new.status or not _has_readings(old, new):
        return [_judge_status(point, old, new, timed)]
    sides = _Side(old, busy[0] or _was_busy([old])), _Side(new, busy[1] or _was_busy([new]))
    found = (
        _judge_metric(metric, *sides, getattr(thresholds, metric.threshold))
        for metric in (*METRICS, *(one for one in counters([old]) if one in counters([new])))
        if metric.threshold and (timed or metric.threshold != "time")
    )
    return [finding for finding in found if finding]


def _paired(time: Finding, old: Record, new: Record, percent: float, confidence: float) -> Finding:
    change = time_ratio(new, old, confidence)
    assert change
    return replace(
        time,
        verdict=paired_verdict(change, percent),
        ratio_low=change.low,
        ratio_high=change.high,
        detail=f"{counted(len(new.timings), 'pair')} of processes",
    )


def _was_busy(records: Iterable[Record]) -> bool:
    """Whether any point saw a busy machine. A short point may have missed the load."""
    kinds = (notice.kind for record in records for notice in record.notices)
    return NoticeKind.BUSY_MACHINE in kinds


def _has_readings(*records: Record) -> bool:
    """An overloaded point has some too, if it was tried."""
    return all(record.status == "ok" or record.serving for record in records)


def _judge_status(point: Point, old: Record | None, new: Record | None, timed: bool) -> Finding:
    if new is None:
        verdict, detail = "missing", "the new run has no record of it"
    elif new.status == "ok":
        verdict, detail = ("improvement", f"was: {FAILURES[old.status]}") if old else ("new", "")
    else:
        # Sweeps push methods until they hit a limit; hitting the same one again is no news.
        known = new.status != "error" and (old is None or old.status == new.status)
        known |= new.status == "overloaded" and not timed  # that depends on the machine's speed
        verdict = "limit" if known else "failed"
        detail = ": ".join(filter(None, [FAILURES[new.status], one_line(new.detail)]))
    return Finding(point=point, quantity=STATUS, verdict=verdict, detail=detail)


def _judge_metric(metric: Metric, old: _Side, new: _Side, threshold: float) -> Finding | None:
    before, after = old.record, new.record
    was, now = metric.value(before), metric.value(after)
    finding = Finding(point=before.point, quantity=metric.column, verdict="same", old=was, new=now)
    if was is None or now is None:
        if not metric.required or was == now:
            return None
        if was is None:
            return replace(finding, verdict="new")
        return replace(finding, verdict="missing", detail="the new run did not measure it")
    if metric.threshold == "time" and (reasons := after.unranked or before.unranked):
        # A change that makes the time unfair must not pass as a speed-up.
        verdict = "unranked" if before.unranked else "missing"
        unfair = replace(finding, verdict=verdict, detail=f"not ranked: {distinct(reasons)}")
        return unfair if metric is TIME else None
    meters = [record.memory.host_source for record in (before, after) if record.memory]
    if metric is HOST_PEAK and meters[0] != meters[1]:
        detail = "unlike meters: {} against {}".format(*meters)
        return replace(finding, verdict="missing", detail=detail)
    if metric is STARTUP:
        return _judge_startup(finding, old, new, threshold)

    difference = compare(after, before, metric)
    if difference and (change := difference.ratio) and max(was, now) >= metric.slack:
        finding = replace(finding, ratio=change.value, ratio_low=change.low, ratio_high=change.high)
    if metric is TIME:
        detail = "one process gives no interval" if finding.ratio_low is None else ""
        finding = replace(finding, verdict=_time_verdict(old, new, threshold), detail=detail)
    else:
        finding = replace(finding, verdict=_amount_verdict(metric, was, now, threshold))
    if metric.threshold == "time" and not _define_time_alike(before, after):
        verdict = "same" if finding.verdict == "same" else "unclear"
        detail = "the runs define time differently" if metric is TIME else ""
        return replace(finding, verdict=verdict, detail=detail)
    return finding


def _amount_verdict(metric: Metric, was: float, now: float, threshold: float) -> str:
    """Judge a metric that has no interval."""
    allowed = threshold / 100 * (1 if metric is ACCURACY else min(was, now))
    if abs(now - was) <= max(allowed, metric.slack) + _ROUNDING * abs(was):
        return "same"
    if metric.threshold == "time":  # too noisy to fail on
        return "higher" if now > was else "lower"
    return "improvement" if (now < was) == (metric.better == "lower") else "regression"


def _define_time_alike(a: Record, b: Record) -> bool:
    """The two older definitions both leave pauses out, and so agree with each other."""
    return (a.time_definition == "mean") == (b.time_definition == "mean")


def _time_verdict(old: _Side, new: _Side, threshold: float) -> str:
    bound = 1 + threshold / 100 + _ROUNDING
    if _is_slower(new, old.record, bound):
        return "regression"
    if _is_slower(old, new.record, bound):
        return "improvement"
    change = time_ratio(new.record, old.record)
    return "same" if change and 1 / bound <= change.value <= bound else "unclear"


def _is_slower(suspect: _Side, other: Record, bound: float) -> bool:
    records = suspect.record, other
    if (change := time_ratio(*records)) is None or change.value <= bound:
        return False
    above, below = map(samples_per_doc, records)
    processes = min(len(process_values(record)) for record in records)
    drift = _DRIFT if processes >= _ENOUGH_PROCESSES else _QUICK_DRIFT
    if suspect.busy:
        # Processor time leaves out the wait for a processor, but a neighbour slows even that.
        drift, used = _BUSY_DRIFT, [_processor_seconds(record) for record in records]
        if all(used):
            change, (above, below) = ratio(*used), ([seconds] for seconds in used)
    # Few processes, or one disturbed, give a wide interval even when no two samples come close.
    apart = min(map(min, above)) > max(map(max, below)) * bound
    return change.value > bound * drift and (apart or (change.low or 0) > bound)


def _processor_seconds(record: Record) -> list[float]:
    """Processor seconds per document, for each process. Empty for a GPU, whose work they miss."""
    timings = record.timings if record.point.device == "cpu" else []
    return [timing.cpu_s / documents(record) for timing in timings if timing.cpu_s]


def _judge_startup(finding: Finding, old: _Side, new: _Side, threshold: float) -> Finding:
    """Judge the parts that both records have by their sum, so that moving work is no change."""
    before, after = startup_parts(old.record), startup_parts(new.record)
    parts = {part: (median(before[part]), median(after[part])) for part in before if part in after}
    was, now = (sum(seconds[side] for seconds in parts.values()) for side in (0, 1))
    readable = max(was, now) >= STARTUP.slack and was > 0
    finding = replace(finding, old=was, new=now, ratio=now / was if readable else None)
    if _amount_verdict(STARTUP, was, now, threshold) == "same":
        return finding
    pick, slow, fast, verdict = (
        (max, new, old, "regression") if now > was else (min, old, new, "improvement")
    )
    part = pick(parts, key=lambda part: parts[part][1] - parts[part][0])
    detail = "{}: {:.2f} s to {:.2f} s".format(part, *parts[part])
    clear = _starts_slower(slow, fast.record, part)
    return replace(finding, verdict=verdict if clear else "unclear", detail=detail)


def _starts_slower(suspect: _Side, other: Record, part: str) -> bool:
    """Whether a part of the start-up is slower in every worker, by more than the machine varies."""
    slow, fast = (startup_parts(record)[part] for record in (suspect.record, other))
    drift = _DRIFT if min(len(slow), len(fast)) >= _ENOUGH_PROCESSES else _SINGLE_START_DRIFT
    if suspect.busy:
        drift = _BUSY_START_DRIFT
    # The first pass's extra time is a difference, whose noise is that of the whole pass.
    usual = median(fast)
    whole = (FIRST_PASS.value(other) or 0) * documents(other) if part == "first pass" else usual
    return min(slow) - usual > max((drift - 1) * whole, STARTUP.slack / 2)


def _both_ran(old: Sequence[Record], new: Sequence[Record]) -> list[tuple[Record, Record]]:
    return [(a, b) for a, b in _same_points(old, new) if a.status == b.status == "ok"]


def _same_points(old: Sequence[Record], new: Sequence[Record]) -> list[tuple[Record, Record]]:
    after = {record.point: record for record in new}
    return [(record, after[record.point]) for record in old if record.point in after]


def _check_work(old: Run, new: Run) -> None:
    """Refuse runs that were not given the same work."""
    a, b = old.manifest, new.manifest
    found = [
        f"{label}: {getattr(a, name)} against {getattr(b, name)}"
        for name, label in {
            "workload": "workload",
            "workload_hash": "data hash",
            "split": "split",
            "seed": "seed",
        }.items()
        if getattr(a, name) != getattr(b, name)
    ]
    if not set(a.points) & set(b.points):
        found.append("no point in common")
        for name in (field.name for field in fields(Point)):
            one, other = ({str(getattr(p, name)): None for p in m.points} for m in (a, b))
            if not one.keys() & other.keys():
                found.append(
                    f"{name}: {', '.join(one) or 'none'} against {', '.join(other) or 'none'}"
                )
    for first, second in [] if found else _same_points(old.records, new.records):
        found += [
            f"{first.point.method}'s {key}: {value} against {second.settings[key]}"
            for key, value in first.settings.items()
            if second.settings.get(key, value) != value
        ]
        if first.calls and second.calls and first.calls != second.calls:
            counts = [documents(first), documents(second)]
            same = counts[0] == counts[1]
            found.append("documents' sizes" if same else "documents: {} against {}".format(*counts))
    if found:
        raise UsageError(
            f"the runs measured different work ({distinct(found)}); "
            "valid: two runs with the same data, seed and settings"
        )
    if not old.records:
        raise UsageError(f"no point of {one_line(old.name)} has finished; valid: resume it first")


def _run_notes(old: Run, new: Run) -> Iterator[str]:
    """Yield notes on differences that may explain a change, but leave the comparison fair."""
    a, b = old.manifest.machine.versions, new.manifest.machine.versions
    if changed := [
        f"{name} {a[name]} to {b[name]}" for name in a if b.get(name, a[name]) != a[name]
    ]:
        yield f"Versions changed: {distinct(changed)}."
    before, now = old.manifest.conditions, new.manifest.conditions
    for flag in ("--memory-limit", "--quick", "--once", "--processes"):
        if flag in before.keys() & now.keys() and before[flag] != now[flag]:
            yield f"{flag} changed from {before[flag]} to {now[flag]}."


def _record_notes(
    old: Sequence[Record], new: Sequence[Record], names: tuple[str, str], timed: bool
) -> Iterator[str]:
    ran = _both_ran(old, new)
    if timed and (unlike := [pair for pair in ran if not _define_time_alike(*pair)]):
        first, second = (record.time_definition for record in unlike[0])
        yield (
            f"The runs define time differently: {names[0]} by the {first}, and {names[1]} by the "
            f"{second}. Only the mean counts a method's pauses, so a change in time is at most "
            "unclear. Measure both with one release, or use `duel`."
        )
    if methods := [a.point.method for a, b in ran if a.checkpoint != b.checkpoint]:
        yield f"The weights differ: {distinct(methods)}."
    if keys := [key for a, b in ran for key in sorted(a.settings.keys() ^ b.settings)]:
        yield f"Settings that only one run has: {distinct(keys)}."
    if one_sided := [
        metric.column
        for metric in METRICS
        if metric.threshold and not metric.required
        if any((metric.value(a) is None) != (metric.value(b) is None) for a, b in ran)
    ] + sorted({one.short for a, b in ran for one in {*counters([a])} ^ {*counters([b])}}):
        yield f"Not compared where only one run has them: {', '.join(one_sided)}."
    yield from accuracy_cautions((record for pair in ran for record in pair), brief=True)
    for name, records in zip(names, (old, new), strict=True):
        for note in (*unranked_notes(records), *unmetered_notes(records)):
            yield f"{name}: {note}"
        if doubtful := [record for record in records if record.warnings]:
            point = doubtful[0].point
            yield (
                f"{name} has warnings at {counted(len(doubtful), 'point')}, such as "
                f"{SeriesKey.of(point).label}, {size_label(point)}: {doubtful[0].warnings[0]}"
            )
