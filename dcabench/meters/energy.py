"""Energy per pass, from whichever sensors the machine has. With no sensor there is no figure."""

import os
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from dcabench.core.records import Energy
from dcabench.meters import rapl
from dcabench.meters.clock import Clock
from dcabench.meters.device import is_cuda, synchronizer
from dcabench.meters.sensor import Sensor, SensorError
from dcabench.meters.window import WindowLengths, measure_window

if TYPE_CHECKING:
    from dcabench.meters.nvml import Card

# NVML's counter ticks about every 100 ms, and RAPL's every millisecond.
GPU = WindowLengths(settle_s=1.0, idle_s=2.0, window_s=5.0)
GPU_QUICK = WindowLengths(settle_s=0.5, idle_s=1.0, window_s=2.0)
RAPL_ONLY = WindowLengths(settle_s=0.05, idle_s=0.15, window_s=1.05)


@dataclass(slots=True)
class _Found:
    sensors: dict[str, Sensor] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    card: "Card | None" = None


def measure_energy(
    run_pass: Callable[[], object],
    device: str,
    *,
    quick: bool,
    companions: int = 0,
    powercap: Path = rapl.POWERCAP,
    clock: Clock | None = None,
) -> Energy:
    """Read idle power, then run whole passes until the window is full. Warm up first.

    `companions` counts our own other workers on the card, which are suspended.
    """
    clock = clock or Clock()
    synchronize = synchronizer(device)

    def run_and_wait() -> None:
        run_pass()
        synchronize()

    with ExitStack() as stack:
        found = _find_sensors(device, powercap, clock, stack)
        if not found.sensors:
            return Energy(missing=found.missing)
        schedule = (GPU_QUICK if quick else GPU) if "gpu" in found.sensors else RAPL_ONLY
        synchronize()
        before = found.card.processes() if found.card else {}
        energy = measure_window(run_and_wait, found.sensors, schedule, clock)
        after = found.card.processes() if found.card else {}
    return replace(
        energy,
        missing=found.missing | energy.missing,
        gpu_sharing=_sharing(companions, before, after) if is_cuda(device) else None,
    )


def _find_sensors(device: str, powercap: Path, clock: Clock, stack: ExitStack) -> _Found:
    found = _Found()
    if is_cuda(device):
        from dcabench.meters.nvml import open_card

        try:
            found.card = stack.enter_context(open_card(device))
            found.sensors["gpu"] = found.card.energy_sensor(clock.now)
        except SensorError as error:
            found.missing["gpu"] = str(error)
    for domain in rapl.ZONE_NAMES:
        try:
            found.sensors[domain] = rapl.open_sensor(domain, powercap)
        except SensorError as error:
            found.missing[domain] = str(error)
    return found


def _sharing(
    companions: int, *listings: Collection[int]
) -> Literal["exclusive", "shared", "unknown"]:
    """Tell from a card's pids if it is shared. In a container, a lone unknown pid may be ours."""
    if any(len(pids) > 1 + companions for pids in listings):
        return "shared"
    return "exclusive" if all(os.getpid() in pids for pids in listings) else "unknown"
