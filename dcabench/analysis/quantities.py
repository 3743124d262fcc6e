"""The quantities that get a curve, and why a point may lack one."""

from collections.abc import Callable
from dataclasses import dataclass

from dcabench.analysis.energy import on_gpu, total_joules
from dcabench.analysis.statistics import Estimate, seconds_per_doc
from dcabench.analysis.wording import MIB
from dcabench.core.records import Record

HOST_RESOLUTION = 128 * 1024  # bytes: the kernel counts resident pages in batches
RESOLVED_BYTES = MIB  # from here on, the resolution is a small part of a peak
FEATURES = "features"  # a stage that every method of a task shares


@dataclass(frozen=True, slots=True, kw_only=True)
class Quantity:
    stem: str  # of the file's name
    name: str
    label: str
    caption: str
    read: Callable[[Record], Estimate | None]  # from an ok record, in the label's unit
    applies: Callable[[Record], bool] = lambda record: True
    reason: Callable[[Record], str] = lambda record: "the record holds no reading"
    source: Callable[[Record], str] = lambda record: ""  # unlike sources never share an axis
    floor: float = 0.0  # smaller values go in a strip under the logarithmic axis


def peak_bytes(record: Record) -> int | None:
    """The peak memory of the device that did the work."""
    if record.status != "ok" or record.memory is None:
        return None
    return record.memory.gpu_peak_bytes if on_gpu(record) else record.memory.host_peak_bytes


def operations(record: Record) -> float | None:
    """Per document. Methods count those of inference only."""
    return record.flops_per_doc if record.point.phase == "infer" else None


def _time(record: Record) -> Estimate | None:
    time = seconds_per_doc(record)
    return time.scaled(1e3) if time else None


def _time_without_features(record: Record) -> Estimate | None:
    time, rest = _time(record), 1 - record.stage_shares.get(FEATURES, 1)
    return time.scaled(rest) if time and rest > 0 else None


def matrix_share(record: Record) -> Estimate | None:
    """In percent: the operations' time at the device's matrix rate, over the measured time."""
    time, count = seconds_per_doc(record), operations(record)
    if not (time and count and record.matrix_flops_per_s):
        return None
    floor = 100 * count / record.matrix_flops_per_s
    if time.low is None or time.high is None:
        return Estimate(floor / time.value)
    return Estimate(floor / time.value, floor / time.high, floor / time.low)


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
        floor=0.1,
    ),
    Quantity(
        stem="gpu_memory",
        name="GPU memory",
        label="Peak GPU memory (MiB)",
        caption="Peak allocated GPU memory over one pass, above the loaded model and data.",
        read=_gpu_memory,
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
