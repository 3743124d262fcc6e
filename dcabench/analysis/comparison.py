"""Two runs, point by point: what got worse, and whether the runs may be compared at all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace

from dcabench.analysis.accounts import MODEL_MEMORY, TOTAL_MEMORY, Account, accounts
from dcabench.analysis.cautions import accuracy_cautions
from dcabench.analysis.comparison_times import Timed, time_verdict, was_busy
from dcabench.analysis.formatting import (
    FAILURES,
    MIB,
    SeriesKey,
    counted,
    distinct,
    one_line,
    size_label,
)
from dcabench.analysis.setups import unmetered_notes, unranked_notes
from dcabench.core.errors import UsageError
from dcabench.core.records import Point, Record, Run, hardware_differences
from dcabench.core.statistics import process_values, ratio, seconds_per_doc

TIME, MEMORY, GPU_MEMORY = "seconds_per_doc", "peak_memory_bytes", "gpu_peak_bytes"
OPERATIONS, ACCURACY, STATUS = "flops_per_doc", "accuracy", "status"
ANSWERS = "same_answers"  # only in a duel
FAILING = ("regression", "missing", "failed")

_SLACK = {MEMORY: MIB}  # the host meter's stated error; GPU tensors are counted exactly
# Whole processes vary with the libraries' pages that they happen to touch.
PROCESS_SLACK = 32 * MIB
_RESIDENT = TOTAL_MEMORY, MODEL_MEMORY
_ROUNDING = 1e-9  # so that a change of exactly the threshold passes


@dataclass(frozen=True, slots=True, kw_only=True)
class Thresholds:
    """The changes that a comparison allows: in percent, and for accuracy in percentage points."""

    time: float
    memory: float
    operations: float
    accuracy: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """The verdict on one quantity at one point or, under STATUS, on whether the point ran."""

    point: Point
    quantity: str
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
    old: str  # the folders' names
    new: str
    thresholds: Thresholds
    machine_independent: bool
    findings: list[Finding]
    notes: list[str]
    unclear: str  # what that verdict means here, and what would settle it

    @property
    def passed(self) -> bool:
        return not any(finding.verdict in FAILING for finding in self.findings)


def compare(
    old: Run,
    new: Run,
    thresholds: Thresholds,
    *,
    machine_independent: bool,
    price_per_hour: float | None = None,
) -> Comparison:
    before, after = ({record.point: record for record in run.records} for run in (old, new))
    pairs = [(record, after[point]) for point, record in before.items() if point in after]
    _check_work(old, new, pairs)
    hardware = hardware_differences(old.manifest.machine, new.manifest.machine)
    if hardware and not machine_independent:
        raise UsageError(
            f"the runs were made on unlike hardware ({distinct(hardware)}); "
            "valid: --machine-independent, which leaves time out"
        )
    findings: list[Finding] = []
    busy = was_busy(old), was_busy(new)
    for point in dict.fromkeys([*old.manifest.points, *new.manifest.points]):
        one, other = before.get(point), after.get(point)
        if one and other and one.status == other.status == "ok":
            if not machine_independent:
                findings += _time(one, other, thresholds.time, busy)
            findings += amounts(one, other, thresholds)
            timed = not (machine_independent or one.unranked or other.unranked)
            findings += totals(
                one, other, accounts(price_per_hour) if timed else _RESIDENT, thresholds
            )
        else:
            findings.append(fate(point, one, other))
    notes = [f"Unlike hardware: {distinct(hardware)}."] if hardware else []
    return Comparison(
        old=old.name,
        new=new.name,
        thresholds=thresholds,
        machine_independent=machine_independent,
        findings=findings,
        notes=[*notes, *map(one_line, _notes(old, new, pairs))],
        unclear="past the threshold, but within the noise between runs. `duel` can tell.",
    )


def _check_work(old: Run, new: Run, pairs: list[tuple[Record, Record]]) -> None:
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
    for first, second in [] if found else pairs:
        found += [
            f"{first.point.method}'s {key}: {value} against {second.settings[key]}"
            for key, value in first.settings.items()
            if second.settings.get(key, value) != value
        ]
        if first.calls and second.calls and first.calls != second.calls:
            counts = [sum(call.documents for call in one.calls) for one in (first, second)]
            same = counts[0] == counts[1]
            found.append("documents' sizes" if same else "documents: {} against {}".format(*counts))
    if found:
        raise UsageError(
            f"the runs measured different work ({distinct(found)}); "
            "valid: two runs with the same data, seed and settings"
        )
    if not old.records:
        raise UsageError(f"no point of {one_line(old.name)} has finished; valid: resume it first")


def _notes(old: Run, new: Run, pairs: list[tuple[Record, Record]]) -> Iterator[str]:
    """Yield notes on differences that may explain a change, but leave the comparison fair."""
    a, b = old.manifest.machine.versions, new.manifest.machine.versions
    if changed := [
        f"{name} {a[name]} to {b[name]}" for name in a if b.get(name, a[name]) != a[name]
    ]:
        yield f"Versions changed: {distinct(changed)}."
    before, now = old.manifest.conditions, new.manifest.conditions
    for flag in ("--memory-limit", "--quick", "--processes"):
        if flag in before.keys() & now.keys() and before[flag] != now[flag]:
            yield f"{flag} changed from {before[flag]} to {now[flag]}."
    ran = [(one, other) for one, other in pairs if one.status == other.status == "ok"]
    if methods := [one.point.method for one, other in ran if one.checkpoint != other.checkpoint]:
        yield f"The weights differ: {distinct(methods)}."
    if keys := [key for one, other in ran for key in sorted(one.settings.keys() ^ other.settings)]:
        yield f"Settings that only one run has: {distinct(keys)}."
    if one_sided := [
        account.column
        for account in accounts()
        if any((account.read(one) is None) != (account.read(other) is None) for one, other in ran)
    ]:
        yield f"Not compared where only one run has them: {', '.join(one_sided)}."
    yield from accuracy_cautions((record for pair in ran for record in pair), brief=True)
    for run in (old, new):
        for note in (*unranked_notes(run.records), *unmetered_notes(run.records)):
            yield f"{run.name}: {note}"
        if doubtful := [record for record in run.records if record.warnings]:
            point = doubtful[0].point
            yield (
                f"{run.name} has warnings at {counted(len(doubtful), 'point')}, such as "
                f"{SeriesKey.of(point).label}, {size_label(point)}: {doubtful[0].warnings[0]}"
            )


def fate(point: Point, old: Record | None, new: Record | None) -> Finding:
    """Judge a point that lacks measurements in one run or both."""
    if new is None:
        verdict, detail = "missing", "the new run has no record of it"
    elif new.status == "ok":
        verdict, detail = ("improvement", f"was: {FAILURES[old.status]}") if old else ("new", "")
    else:
        # Sweeps push methods until they hit a limit; hitting the same one again is no news.
        known = new.status != "error" and (old is None or old.status == new.status)
        verdict = "limit" if known else "failed"
        detail = ": ".join(filter(None, [FAILURES[new.status], one_line(new.detail)]))
    return Finding(point=point, quantity=STATUS, verdict=verdict, detail=detail)


def _time(old: Record, new: Record, percent: float, busy: Sequence[bool]) -> Iterator[Finding]:
    before, after = seconds_per_doc(old), seconds_per_doc(new)
    if before is None or after is None:
        yield from _one_sided(old.point, TIME, *(t.value if t else None for t in (before, after)))
        return
    if old.unranked or new.unranked:
        # A change that makes the time unfair must not pass as a speed-up.
        yield Finding(
            point=old.point,
            quantity=TIME,
            verdict="unranked" if old.unranked else "missing",
            old=before.value,
            new=after.value,
            detail=f"not ranked: {distinct(new.unranked or old.unranked)}",
        )
        return
    change, bound = ratio(process_values(new), process_values(old)), 1 + percent / 100 + _ROUNDING
    verdict = time_verdict(Timed(old, busy[0]), Timed(new, busy[1]), bound)
    yield Finding(
        point=old.point,
        quantity=TIME,
        verdict=verdict,
        old=before.value,
        new=after.value,
        ratio=change.value,
        ratio_low=change.low,
        ratio_high=change.high,
        detail="one process gives no interval" if change.low is None else "",
    )


def amounts(old: Record, new: Record, thresholds: Thresholds) -> Iterator[Finding]:
    """Compare the quantities that are measured once: peak memory, operations and accuracy."""
    after = _values(new)
    for quantity, was in _values(old).items():
        now = after[quantity]
        if was is None or now is None:
            yield from _one_sided(old.point, quantity, was, now)
            continue
        if quantity == ACCURACY:
            loss, allowed = was - now, thresholds.accuracy / 100
        else:
            percent = thresholds.operations if quantity == OPERATIONS else thresholds.memory
            loss, allowed = now - was, max(min(was, now) * percent / 100, _SLACK.get(quantity, 0))
        moved = "regression" if loss > 0 else "improvement"
        finding = Finding(
            point=old.point,
            quantity=quantity,
            verdict=moved if abs(loss) > allowed + _ROUNDING * was else "same",
            old=was,
            new=now,
            ratio=now / was if was else None,
        )
        meters = [record.memory.host_source for record in (old, new) if record.memory]
        if quantity == MEMORY and meters[0] != meters[1]:
            detail = "unlike meters: {} against {}".format(*meters)
            finding = replace(finding, verdict="missing", ratio=None, detail=detail)
        yield finding


def totals(
    old: Record, new: Record, chosen: Sequence[Account], thresholds: Thresholds
) -> Iterator[Finding]:
    """Compare the `chosen` costs. Only memory can fail, since these times have no interval."""
    for account in chosen:
        was, now = account.read(old), account.read(new)
        if was is None or now is None:
            continue
        if account in _RESIDENT:
            allowed = max(min(was, now) * thresholds.memory / 100, PROCESS_SLACK)
            moved = "regression" if now > was else "improvement"
        else:
            allowed = min(was, now) * thresholds.time / 100
            moved = "higher" if now > was else "lower"
        yield Finding(
            point=old.point,
            quantity=account.column,
            verdict=moved if abs(now - was) > allowed + _ROUNDING * was else "same",
            old=was,
            new=now,
            ratio=now / was if was else None,
        )


def _values(record: Record) -> dict[str, float | None]:
    return {
        MEMORY: record.memory.host_peak_bytes if record.memory else None,
        GPU_MEMORY: record.memory.gpu_peak_bytes if record.memory else None,
        OPERATIONS: record.flops_per_doc,
        ACCURACY: record.accuracy,
    }


def _one_sided(point: Point, name: str, old: float | None, new: float | None) -> Iterator[Finding]:
    if old is not None:
        detail = "the new run did not measure it"
        yield Finding(point=point, quantity=name, verdict="missing", old=old, detail=detail)
    elif new is not None:
        yield Finding(point=point, quantity=name, verdict="new", new=new)
