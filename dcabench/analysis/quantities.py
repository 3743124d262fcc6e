"""The quantities that get a curve, and why a point may lack one."""

from collections.abc import Callable
from dataclasses import dataclass

from dcabench.analysis.energy import on_gpu, total_joules
from dcabench.analysis.statistics import Estimate, seconds_per_doc
from dcabench.analysis.wording import MIB
from dcabench.core.records import Record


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


def _time(record: Record) -> Estimate | None:
    time = seconds_per_doc(record)
    if time is None:
        return None
    if time.low is None or time.high is None:
        return Estimate(time.value * 1e3)
    return Estimate(time.value * 1e3, time.low * 1e3, time.high * 1e3)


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
)
