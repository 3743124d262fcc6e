"""Energy per pass, from whichever sensors the machine has. With no sensor there is no figure."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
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
    """The three phases of an energy measurement."""

    settle_s: float  # for clocks to fall and thread pools to stop spinning
    idle_s: float
    window_s: float


# NVML's counter ticks about every 100 ms, and RAPL's every millisecond.
GPU = WindowLengths(settle_s=1.0, idle_s=2.0, window_s=5.0)
GPU_QUICK = WindowLengths(settle_s=0.5, idle_s=1.0, window_s=2.0)
RAPL_ONLY = WindowLengths(settle_s=0.05, idle_s=0.15, window_s=1.05)


@dataclass(slots=True)
class _Sensors:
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
        power_limit_w = found.card.power_limit_w() if found.card else None
    return replace(
        energy,
        missing=found.missing | energy.missing,
        gpu_sharing=_sharing(companions, before, after) if is_cuda(device) else None,
        gpu_power_limit_w=power_limit_w,
    )


def _find_sensors(device: str, powercap: Path, clock: Clock, stack: ExitStack) -> _Sensors:
    found = _Sensors()
    if is_cuda(device):
        from dcabench.meters.nvml import open_card

        try:
            found.card = stack.enter_context(open_card(device))
            found.sensors["gpu"] = found.card.energy_sensor(clock)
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
    """Read sensors, by domain, at idle and then over repeated passes.

    `run_pass` must wait for its device. A sensor that waits for a tick must come first.
    """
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
    readings = {}
    for domain in (domain for domain in sensors if domain in busy.joules):
        idle_w = idle.watts(domain)
        gross_j = busy.work_joules(domain, idle_w)
        readings[domain] = Reading(source=sensors[domain].source, gross_j=gross_j, idle_w=idle_w)
    return Energy(window_s=busy.elapsed_s, passes=passes, readings=readings, missing=busy.missing)


def _repeat(run_pass: Callable[[], object], seconds: float, clock: Clock) -> int:
    deadline = clock.now() + seconds
    passes = 0
    while clock.now() < deadline:
        run_pass()
        passes += 1
    return passes


class _Window:
    """Some work, and the energy that it took. A sensor that fails drops out; the others go on."""

    def __init__(self, sensors: Mapping[str, Sensor], clock: Clock) -> None:
        self.elapsed_s = 0.0  # of the work
        self.joules: dict[str, float] = {}
        self.missing: dict[str, str] = {}
        self._sensors, self._clock = sensors, clock
        self._started: dict[str, float] = {}
        self._spans_s: dict[str, float] = {}  # that the joules cover, from tick to tick

    def measure(self, work: Callable[[], T]) -> T:
        interval_s = min(sensor.poll_s for sensor in self._sensors.values())
        self._each(self._start, self._sensors)
        started = self._clock.now()
        # From a thread, since one pass can outlast a counter's range.
        with self._clock.every(interval_s, lambda: self._each(self._poll, self._sensors)):
            result = work()
        self.elapsed_s = self._clock.now() - started
        self._each(self._stop, reversed(list(self._sensors)))  # the one that waits is last
        return result

    def watts(self, domain: str) -> float | None:
        return self.joules[domain] / self._spans_s[domain] if domain in self.joules else None

    def work_joules(self, domain: str, idle_w: float | None) -> float:
        """The energy of the work alone, without the idle wait for the closing tick."""
        joules, span_s = self.joules[domain], self._spans_s[domain]
        if idle_w is None:
            return joules * self.elapsed_s / span_s
        return joules - idle_w * (span_s - self.elapsed_s)

    def _start(self, domain: str) -> None:
        self._sensors[domain].start()
        self._started[domain] = self._clock.now()

    def _poll(self, domain: str) -> None:
        self._sensors[domain].poll()

    def _stop(self, domain: str) -> None:
        self.joules[domain] = self._sensors[domain].stop()
        self._spans_s[domain] = self._clock.now() - self._started[domain]

    def _each(self, action: Callable[[str], None], domains: Iterable[str]) -> None:
        for domain in domains:
            if domain not in self.missing:
                try:
                    action(domain)
                except SensorError as error:
                    self.missing[domain] = str(error)
