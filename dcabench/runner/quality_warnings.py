"""Warnings about doubtful measurements. Each is its kind, a colon, and the particulars."""

from collections.abc import Iterator, Sequence

from dcabench.core.records import Energy, Record
from dcabench.core.statistics import seconds_per_doc
from dcabench.meters.tree import Load

_BUSY_SHARE = 0.25
_LEAST_BUSY_S = 0.05  # the kernel counts in hundredths of a second
_WIDEST = 1.25  # the factor between a time and either end of its interval
_LEAST_GPU_WINDOW_S = 4.0
_GPU_TICK_S = 0.1


def quality_warnings(record: Record, loads: Sequence[Load]) -> Iterator[str]:
    others = sum(load.others_s for load in loads)
    capacity = sum(load.capacity_s for load in loads)
    if others > max(_LEAST_BUSY_S, _BUSY_SHARE * capacity):
        yield f"busy machine: other programs took {others / capacity:.0%} of the processors"
    time = seconds_per_doc(record)
    if time and time.high and (reach := time.high / time.value) > _WIDEST:
        yield f"wide interval: the time is known only to a factor of {reach:.3g}"
    if (most := max(call.documents for call in record.calls)) < record.point.batch_size:
        yield f"small batch: no call had over {most} of {record.point.batch_size} documents"
    if record.energy is not None:
        yield from _energy_warnings(record.energy)


def _energy_warnings(energy: Energy) -> Iterator[str]:
    if energy.gpu_sharing == "shared":
        yield "shared GPU: another process was on the card"
    if not (window := energy.window_s):
        return
    if any(reason.startswith("window too short") for reason in energy.missing.values()):
        yield f"short energy window: {window:.2g} s gave no reading"
    elif "gpu" in energy.readings and window < _LEAST_GPU_WINDOW_S:
        share = _GPU_TICK_S / window
        yield f"short energy window: one tick of the GPU's sensor is {share:.0%} of it"
