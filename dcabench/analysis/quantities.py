"""The quantities that get a curve, and why a point may lack one."""

from collections.abc import Callable
from dataclasses import dataclass

from dcabench.analysis.energy import on_gpu, total_joules
from dcabench.analysis.formatting import MIB
from dcabench.core.records import Record
from dcabench.core.statistics import Estimate, seconds_per_doc

RESOLVED_BYTES = MIB  # from here on, the resolution is a small part of a peak
FEATURES = "features"  # a stage that every method of a task shares
_NO_READING = "the record holds no reading"


@dataclass(frozen=True, slots=True, kw_only=True)
class Quantity:
    stem: str  # of the file's name
    name: str
    label: str
    caption: str
    read: Callable[[Record], Estimate | None]  # from an ok record, in the label's unit
    applies: Callable[[Record], bool] = lambda record: True
    reason: Callable[[Record], str] = lambda record: _NO_READING
    source: Callable[[Record], str] = lambda record: ""  # unlike sources never share an axis
    floor: float = 0.0  # smaller values go in a strip under the logarithmic axis


def peak_bytes(record: Record) -> int | None:
    """The peak memory of the device that did the work."""
    if record.status != "ok" or record.memory is None:
        return None
    return record.memory.gpu_peak_bytes if on_gpu(record) else record.memory.host_peak_bytes


def resolution(record: Record) -> int:
    """The resolution of a record's peak memory, in bytes."""
    return record.memory.host_resolution_bytes if record.memory else 0


def operations(record: Record) -> float | None:
    """Operations per document, or None for training, whose operations are not counted."""
    return record.flops_per_doc if record.point.phase == "infer" else None


def _time(record: Record) -> Estimate | None:
    time = seconds_per_doc(record)
    return time.scaled(1e3) if time else None


def share_without_features(record: Record) -> float:
    """The share of the time outside the features stage, or 0 if there is no such stage."""
    return 1 - record.stage_shares.get(FEATURES, 1)


def _time_without_features(record: Record) -> Estimate | None:
    time, rest = _time(record), share_without_features(record)
    return time.scaled(rest) if time and rest > 0 else None


def floor_seconds(record: Record) -> float | None:
    """The seconds per document if all its operations ran at the device's matrix rate."""
    count, rate = operations(record), record.matrix_flops_per_s
    return count / rate if count is not None and rate else None


def share_of_limit(record: Record) -> float | None:
    floor, time = floor_seconds(record), seconds_per_doc(record)
    return None if floor is None or time is None else floor / time.value


def matrix_share(record: Record) -> Estimate | None:
    """The percentage of the device's matrix rate that a point reaches.

    The time's interval is symmetric in its logarithm, so it serves for the inverse too.
    """
    share, time = share_of_limit(record), seconds_per_doc(record)
    return time.scaled(100 * share / time.value) if share and time else None


def _host_memory(record: Record) -> Estimate | None:
    return Estimate(record.memory.host_peak_bytes / MIB) if record.memory else None


def _gpu_memory(record: Record) -> Estimate | None:
    peak = record.memory.gpu_peak_bytes if record.memory else None
    return None if peak is None else Estimate(peak / MIB)


def _energy(record: Record) -> Estimate | None:
    gross = total_joules(record).gross_per_doc
    return None if gross is None else Estimate(gross)


QUANTITIES = (
    Quantity(
        stem="time",
        name="Time",
        label="Time per document (ms)",
        caption="Geometric mean over worker processes.",
        read=_time,
    ),
    Quantity(
        stem="time_without_features",
        name="Time without features",
        label="Time per document, less features (ms)",
        caption="The time, less the share of the feature stage, whose own error is not shown.",
        read=_time_without_features,
        applies=lambda record: FEATURES in record.stage_shares,
    ),
    Quantity(
        stem="memory",
        name="Host memory",
        label="Peak host memory (MiB)",
        caption="Peak resident memory over one pass, above the loaded model and data.",
        read=_host_memory,
        reason=lambda record: record.unmetered or _NO_READING,
        floor=0.1,
    ),
    Quantity(
        stem="gpu_memory",
        name="GPU memory",
        label="Peak GPU memory (MiB)",
        caption="Peak allocated GPU memory over one pass, above the loaded model and data.",
        read=_gpu_memory,
        reason=lambda record: record.unmetered or _NO_READING,
        applies=on_gpu,
        floor=0.1,
    ),
    Quantity(
        stem="energy",
        name="Energy",
        label="Energy per document (J)",
        caption="Energy of the whole card or socket, idle power included.",
        read=_energy,
        reason=lambda record: total_joules(record).source,
        source=lambda record: total_joules(record).source,
    ),
    Quantity(
        stem="matrix_share",
        name="Share of the matrix limit",
        label="Share of the matrix limit (%)",
        caption="The algorithm's operations per second, over the device's rate on large matrices.",
        read=matrix_share,
        applies=lambda record: bool(operations(record) and record.matrix_flops_per_s),
    ),
)
