"""Decides which benchmarks regressed. It measures through the functions that it is given."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from gating.suite import Result

RETRIES = 2
OPERATIONS_BOUND = 1.02  # DCA's count follows its decisions, and rounding can turn a near tie

Results = Mapping[str, Result]
# Times the named benchmarks again: on the recorded code, if that is at hand, and on today's.
Remeasure = Callable[[Collection[str]], tuple[Results, Results]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Bounds:
    time: float
    memory: float
    slack_bytes: int


# Against figures from the same platform, and against figures from another.
TIGHT = Bounds(time=1.2, memory=1.05, slack_bytes=256)
WIDE = Bounds(time=2.5, memory=1.15, slack_bytes=16 * 1024)


@dataclass(frozen=True, slots=True, kw_only=True)
class GateResult:
    name: str
    faults: list[str]  # of "time", "memory", "operations", "missing" and "new"
    time: float | None = None  # today's figure over the baseline's
    memory: float | None = None
    operations: float | None = None
    attempts: int = 1
    wide: bool = False

    @property
    def improved(self) -> bool:
        """By clearly more than noise."""
        return not self.wide and ((self.time or 1) < 2 / 3 or (self.memory or 1) < 0.9)


def judge(
    recorded: Results, today: Results, rerun: Results, remeasure: Remeasure, *, alike: bool
) -> list[GateResult]:
    """`rerun` is what the recorded code gave in this job; `alike`, whether platforms match."""
    verdicts = {name: GateResult(name=name, faults=["missing"]) for name in recorded}
    for name, result in today.items():
        if name in recorded:
            verdicts[name] = _compare(name, rerun, recorded, result, alike=alike)
        else:
            verdicts[name] = GateResult(name=name, faults=["new"])
    # Noise strikes one attempt; a regression is there in all of them.
    for attempt in range(2, 2 + RETRIES):
        suspects = [name for name, verdict in verdicts.items() if verdict.faults == ["time"]]
        if not suspects:
            break
        old, new = remeasure(suspects)
        for name in suspects:
            if name in new:
                again = _compare(name, old, recorded, new[name], alike=alike)
                verdicts[name] = replace(
                    verdicts[name], faults=again.faults, time=again.time, attempts=attempt
                )
    return sorted(verdicts.values(), key=lambda verdict: verdict.name)


def _compare(
    name: str, rerun: Results, recorded: Results, new: Result, *, alike: bool
) -> GateResult:
    old = rerun.get(name, recorded[name])
    bounds = TIGHT if alike or name in rerun else WIDE
    time = new.time_ratio / old.time_ratio
    faults = ["time"] * (time > bounds.time)
    memory = operations = None
    if old.peak_bytes is not None and new.peak_bytes is not None:
        memory = new.peak_bytes / max(old.peak_bytes, 1)
        if new.peak_bytes > old.peak_bytes * bounds.memory + bounds.slack_bytes:
            faults.append("memory")
    if old.operations and new.operations is not None:
        operations = new.operations / old.operations
    if old.operations and (operations is None or operations > OPERATIONS_BOUND):
        faults.append("operations")
    return GateResult(
        name=name,
        faults=faults,
        time=time,
        memory=memory,
        operations=operations,
        wide=bounds is WIDE,
    )
