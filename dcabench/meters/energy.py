"""Energy per pass, from whichever sensors the machine has. With no sensor there is no figure."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from dcabench.core.records import Energy, Reading
from dcabench.meters.clock import Clock
from dcabench.meters.device import is_cuda, synchronizer
from dcabench.meters.sensors import POWERCAP, ZONE_NAMES, Sensor, SensorError, open_rapl

if TYPE_CHECKING:
    from dcabench.meters.nvml import Card

MIN_WINDOW_S = 1.0

T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class WindowLengths:
    settle_s: float  # for clocks to fall and thread pools to stop spinning
    idle_s: float
    window_s: float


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
    powercap: Path = POWERCAP,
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
    for domain in ZONE_NAMES:
        try:
            found.sensors[domain] = open_rapl(domain, powercap)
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


def measure_window(
    run_pass: Callable[[], object],
    sensors: Mapping[str, Sensor],
    schedule: WindowLengths,
    clock: Clock,
) -> Energy:
    """Read one or more sensors, by domain. `run_pass` must wait for its device."""
    idle, busy = _Window(sensors, clock), _Window(sensors, clock)
    lag_s = max(sensor.lag_s for sensor in sensors.values())
    clock.sleep(max(schedule.settle_s, lag_s))
    idle.measure(lambda: clock.sleep(schedule.idle_s))
    _repeat(run_pass, lag_s, clock)  # until a lagging sensor has forgotten the idle spell
    passes = busy.measure(lambda: _repeat(run_pass, schedule.window_s, clock))

    if busy.elapsed_s < MIN_WINDOW_S:
        reason = f"window too short: {busy.elapsed_s:.3g} s, and {MIN_WINDOW_S:g} s is the least"
        return Energy(
            window_s=busy.elapsed_s, passes=passes, missing=dict.fromkeys(sensors, reason)
        )
    readings = {
        domain: Reading(source=sensors[domain].source, gross_j=joules, idle_w=idle.watts(domain))
        for domain, joules in busy.joules.items()
    }
    return Energy(window_s=busy.elapsed_s, passes=passes, readings=readings, missing=busy.missing)


def _repeat(run_pass: Callable[[], object], seconds: float, clock: Clock) -> int:
    deadline = clock.now() + seconds
    passes = 0
    while clock.now() < deadline:
        run_pass()
        passes += 1
    return passes


class _Window:
    """One span of time. A sensor that fails drops out of it, and the others carry on."""

    def __init__(self, sensors: Mapping[str, Sensor], clock: Clock) -> None:
        self.joules: dict[str, float] = {}
        self.missing: dict[str, str] = {}
        self.elapsed_s = 0.0
        self._sensors = sensors
        self._clock = clock

    def measure(self, work: Callable[[], T]) -> T:
        interval_s = min(sensor.poll_s for sensor in self._sensors.values())
        self._each(lambda _, sensor: sensor.start())
        started = self._clock.now()
        # From a thread, since one pass can outlast a counter's range.
        with self._clock.every(interval_s, lambda: self._each(lambda _, sensor: sensor.poll())):
            result = work()
        self.elapsed_s = self._clock.now() - started
        self._each(lambda domain, sensor: self.joules.update({domain: sensor.stop()}))
        return result

    def watts(self, domain: str) -> float | None:
        return self.joules[domain] / self.elapsed_s if domain in self.joules else None

    def _each(self, action: Callable[[str, Sensor], object]) -> None:
        for domain, sensor in self._sensors.items():
            if domain not in self.missing:
                try:
                    action(domain, sensor)
                except SensorError as error:
                    self.missing[domain] = str(error)
