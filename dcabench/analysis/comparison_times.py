"""Whether a point's time differs between two runs by more than separate runs do anyway.

A run's own interval shows only the noise within it. The machine's speed also drifts from one run
to the next, so a change must clear the threshold by an allowance for that.
"""

from typing import NamedTuple

from dcabench.core.records import NoticeKind, Record, Run
from dcabench.core.statistics import documents, process_values, ratio, samples_per_doc

# Factors. A neighbour on the same core or cache slows even processor time.
DRIFT, QUICK_DRIFT, BUSY_DRIFT = 1.15, 1.35, 1.5
_ENOUGH_PROCESSES = 4


class Timed(NamedTuple):
    record: Record
    busy: bool  # its run was made on a busy machine


def was_busy(run: Run) -> bool:
    """Whether any point of a run saw a busy machine. A short point may have missed the load."""
    return any(n.kind is NoticeKind.BUSY_MACHINE for one in run.records for n in one.notices)


def time_verdict(old: Timed, new: Timed, bound: float) -> str:
    """Classify the change in a point's time. `bound` is the threshold, as a factor."""
    if _is_slower(new, old.record, bound):
        return "regression"
    if _is_slower(old, new.record, bound):
        return "improvement"
    change = ratio(process_values(new.record), process_values(old.record)).value
    return "same" if 1 / bound <= change <= bound else "unclear"


def _is_slower(suspect: Timed, other: Record, bound: float) -> bool:
    records = suspect.record, other
    above, below = map(samples_per_doc, records)
    values = [process_values(record) for record in records]
    drift = DRIFT if min(map(len, values)) >= _ENOUGH_PROCESSES else QUICK_DRIFT
    if suspect.busy:
        if ratio(*values).value <= bound:
            return False
        drift, used = BUSY_DRIFT, [_processor_seconds(record) for record in records]
        if all(used):  # it leaves out the wait for a processor
            values, (above, below) = used, ([one] for one in used)
    change = ratio(*values)
    # Few processes, or one disturbed, give a wide interval even when no two samples come close.
    apart = min(map(min, above)) > max(map(max, below)) * bound
    return change.value > bound * drift and (apart or (change.low or 0) > bound)


def _processor_seconds(record: Record) -> list[float]:
    """Processor seconds per document, for each process. Empty for a GPU, whose work they miss."""
    timings = record.timings if record.point.device == "cpu" else []
    return [timing.cpu_s / documents(record) for timing in timings if timing.cpu_s]
